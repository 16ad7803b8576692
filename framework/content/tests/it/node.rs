//! A store with the least that its owner must do around it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;

use fastrand::Rng;
use stoplog_api::{ContentClaim, ContentRange};
use stoplog_content::{ContentError, ContentStore, PackUsage, Reclaimed, UsageChanges};
use stoplog_storage::Disk;
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

pub(crate) const DIRECTORY: &str = "/data/content";
pub(crate) const KIB: usize = 1 << 10;

/// An item, and the seed of its bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Item {
    pub(crate) claim: ContentClaim,
    pub(crate) seed: u64,
}

pub(crate) fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Item {
    pub(crate) fn bytes(self) -> Vec<u8> {
        noise(self.seed, self.claim.length as usize)
    }

    pub(crate) fn range(self) -> ContentRange {
        ContentRange { claim: self.claim, start: 0, size: self.claim.length }
    }

    pub(crate) fn path(self) -> PathBuf {
        Disk::numbered_path(DIRECTORY.as_ref(), self.claim.pack, "pack")
    }
}

pub(crate) fn read(store: &ContentStore, range: ContentRange) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    store.read(range)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(Default, Clone)]
pub(crate) struct Usage(pub(crate) BTreeMap<u64, PackUsage>);

impl Usage {
    pub(crate) fn commit(&mut self, added: &[Item], removed: &[Item]) {
        let mut changes = UsageChanges::default();
        added.iter().for_each(|item| changes.add(item.claim));
        removed.iter().for_each(|item| changes.remove(item.claim));
        changes.for_each_pack(|pack, delta| self.0.entry(pack).or_default().apply(delta).unwrap());
    }
}

pub(crate) struct Node {
    pub(crate) sim: SimDisk,
    pub(crate) store: ContentStore,
    pub(crate) usage: Usage,
    next_seed: u64,
}

impl Node {
    pub(crate) fn new() -> Self {
        let sim = SimDisk::new(1);
        let store = ContentStore::open(sim.disk(), DIRECTORY).unwrap();
        Self { sim, store, usage: Usage::default(), next_seed: 0 }
    }

    /// The same references on another disk.
    pub(crate) fn on(&self, sim: SimDisk) -> Self {
        let store = ContentStore::open(sim.disk(), DIRECTORY).unwrap();
        Self { sim, store, usage: self.usage.clone(), next_seed: self.next_seed }
    }

    pub(crate) fn after_power_cut(&self) -> Self {
        self.on(self.sim.image(Survival::Nothing))
    }

    /// Commits one new item.
    pub(crate) fn add(&mut self, len: usize) -> Item {
        self.next_seed += 1;
        let written = self.store.put(&noise(self.next_seed, len)).unwrap().unwrap();
        let item = Item { claim: written.claim(), seed: self.next_seed };
        self.store.flush().unwrap();
        self.usage.commit(&[item], &[]);
        item
    }

    /// Commits and syncs new items.
    pub(crate) fn add_many(&mut self, count: usize, len: usize) -> Vec<Item> {
        let items = (0..count).map(|_| self.add(len)).collect();
        self.store.sync().unwrap();
        items
    }

    pub(crate) fn release(&mut self, items: &[Item]) {
        self.usage.commit(&[], items);
        items.iter().for_each(|item| self.store.note_released(item.claim.pack));
    }

    /// Releases all but every `nth` item, and returns those.
    pub(crate) fn keep_every(&mut self, nth: usize, items: &[Item]) -> Vec<Item> {
        items.chunks(nth).for_each(|chunk| self.release(&chunk[1..]));
        items.iter().copied().step_by(nth).collect()
    }

    pub(crate) fn round(&self) -> Result<Reclaimed, ContentError> {
        self.store.reclaim(|pack| self.usage.0.get(&pack).cloned(), || self.store.sync())
    }

    /// Reclaims until no more is asked for, and checks the count of bytes.
    pub(crate) fn settle(&self) {
        assert!((0..20).any(|_| !self.round().unwrap().again), "reclaim never comes to rest");
        let length = |path: &PathBuf| self.sim.disk().metadata(path).unwrap().len;
        let on_disk: u64 = self.sim.files_under(DIRECTORY).iter().map(length).sum();
        assert_eq!(self.store.disk_bytes(), on_disk);
    }

    #[track_caller]
    pub(crate) fn assert_whole(&self, items: &[Item]) {
        for item in items {
            assert!(read(&self.store, item.range()).unwrap() == item.bytes(), "{item:?}");
        }
    }

    #[track_caller]
    pub(crate) fn assert_at_baseline(&self) {
        assert_eq!(self.sim.files_under(DIRECTORY), [PathBuf::from(DIRECTORY).join("lock")]);
        assert_eq!((self.sim.used_bytes(), self.store.disk_bytes()), (0, 0));
        assert_eq!((self.sim.open_files(), self.store.packs()), (1, vec![]));
    }

    pub(crate) fn fail_each(&self, kind: OpKind, fault: Fault) {
        let verdict = Verdict::PartialWrite(10, fault);
        self.sim.set_hook(move |op| if op.kind == kind { verdict } else { Verdict::Proceed });
    }
}
