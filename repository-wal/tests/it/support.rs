//! A record with deltas, a companion store, and ways to watch and stall the disk.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use stoplog_api::codec::{Decoder, Encode};
use stoplog_repository_wal::{
    Commit, Companion, CompanionError, DecodeError, Durability, Options, Position, Record, Wal,
    WalError,
};
use stoplog_storage::sim::{OpKind, Operation, SimDisk, Survival, Verdict};
use stoplog_storage::{DiskFile, OpenMode, StorageError, frame};

pub(crate) const JOURNALS: &str = "/log/journals";
pub(crate) const CHECKPOINTS: &str = "/log/checkpoints";
pub(crate) const STORE: &str = "/store";
pub(crate) const CAP: u64 = 64 * 1024;
/// Longer than any wait that ends, even on a loaded machine.
pub(crate) const AGES: Duration = Duration::from_secs(120);

/// The first byte of a delta. Adding is not idempotent, so a delta applied twice shows.
pub(crate) const ADD: u8 = 1;
pub(crate) const ADD_TO_BLANK: u8 = 2;
const REPLACE: u8 = 3;
pub(crate) const MALFORMED: u8 = 4;
pub(crate) const PANIC: u8 = 5;

thread_local!(pub(crate) static DECODED: Cell<usize> = const { Cell::new(0) });

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Item {
    pub(crate) body: Arc<[u8]>,
    pub(crate) tally: u64,
}

pub(crate) type Items = BTreeMap<u64, Item>;

impl Item {
    /// Incompressible, and the same for the same arguments.
    pub(crate) fn new(seed: u64, len: usize) -> Self {
        let mut body = vec![0; len];
        fastrand::Rng::with_seed(seed).fill(&mut body);
        Self { body: body.into(), tally: 0 }
    }

    pub(crate) fn plus(&self, amount: u64) -> Self {
        Self { body: self.body.clone(), tally: self.tally.wrapping_add(amount) }
    }
}

impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}B#{:x}+{}", self.body.len(), crc32c::crc32c(&self.body), self.tally)
    }
}

impl Record for Item {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.tally);
        out.extend_from_slice(&self.body);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        DECODED.set(DECODED.get() + 1);
        let mut input = Decoder::new(bytes);
        Ok(Self { tally: input.varint()?, body: input.rest().into() })
    }

    fn heap_size(&self) -> usize {
        self.body.len() + 16
    }

    fn encode_delta(&self, earlier: &Self, out: &mut Vec<u8>) {
        if self.body == earlier.body {
            out.push(ADD);
            out.put_varint(self.tally.wrapping_sub(earlier.tally));
        } else {
            out.push(REPLACE);
            self.encode(out);
        }
    }

    fn apply_delta(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        let mut input = Decoder::new(delta);
        *self = match input.byte()? {
            ADD | ADD_TO_BLANK => self.plus(input.varint()?),
            REPLACE => Self::decode(input.rest())?,
            PANIC => std::panic::resume_unwind(Box::new("a patch panics")),
            _ => return Err(DecodeError("an unknown delta")),
        };
        Ok(())
    }

    fn blank(delta: &[u8]) -> Option<Self> {
        (delta[0] == ADD_TO_BLANK).then(Self::default)
    }
}

/// Checksummed blobs in one file of the same disk, so that a power cut hits both stores at once.
pub(crate) struct Store {
    file: DiskFile,
    end: AtomicU64,
    pub(crate) checkpointed: Mutex<Position>,
}

impl Store {
    /// Each `life` writes to a region of its own, so that a lost blob stays lost.
    pub(crate) fn open(sim: &SimDisk, life: u64) -> Arc<Self> {
        let (disk, path) = (sim.disk(), Path::new(STORE));
        let file =
            disk.open(path, OpenMode::CreateNew).or_else(|_| disk.open(path, OpenMode::Write));
        disk.sync_directory(Path::new("/")).unwrap();
        let end = AtomicU64::new(life << 32);
        Arc::new(Self { file: file.unwrap(), end, checkpointed: Mutex::default() })
    }

    /// Writes without syncing, and returns the locator.
    pub(crate) fn add(&self, item: &Item) -> Result<Vec<u8>, StorageError> {
        let mut blob = Vec::new();
        frame::append(&mut blob, 1, |out| item.encode(out));
        let offset = self.end.fetch_add(blob.len() as u64, SeqCst);
        self.file.write_all_at(&blob, offset)?;
        let mut locator = Vec::new();
        locator.put_varint(offset);
        locator.put_varint(blob.len() as u64);
        Ok(locator)
    }

    pub(crate) fn remove(&self, locator: &[u8]) -> Result<(), StorageError> {
        let (offset, len) = Self::range(locator);
        self.file.punch_hole(offset, len).map(drop)
    }

    fn range(locator: &[u8]) -> (u64, u64) {
        let mut input = Decoder::new(locator);
        (input.varint().unwrap(), input.varint().unwrap())
    }
}

impl Companion<Item> for Store {
    fn sync(&self) -> Result<(), CompanionError> {
        Ok(self.file.sync()?)
    }

    fn is_present(&self, requirement: &[u8]) -> Result<bool, CompanionError> {
        Ok(self.fetch(requirement)?.is_some())
    }

    fn fetch(&self, locator: &[u8]) -> Result<Option<Item>, CompanionError> {
        let (offset, len) = Self::range(locator);
        let mut blob = vec![0; len as usize];
        self.file.read_at(&mut blob, offset)?;
        Ok(frame::split(&blob, 1).ok().map(|(bytes, _)| Item::decode(bytes).unwrap()))
    }

    fn checkpointed(&self, position: Position) {
        *self.checkpointed.lock() = position;
    }
}

/// Options under which no checkpoint runs unless the test causes it.
pub(crate) fn options<R: Record>(sim: &SimDisk) -> Options<R> {
    Options::new("/log").disk(sim.disk()).max_journal_size(CAP).checkpoint_interval(Duration::MAX)
}

/// Opens the log and outwaits its first checkpoint, so that the disk is quiet.
pub(crate) fn start<R: Record>(options: Options<R>) -> Wal<R> {
    let wal = options.open().unwrap();
    wal.settle().unwrap();
    wal.checkpoint().unwrap();
    wal
}

/// A running log on a new disk.
pub(crate) fn fresh() -> (SimDisk, Wal<Item>) {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim));
    (sim, wal)
}

pub(crate) fn items(wal: &Wal<Item>) -> Items {
    wal.records().into_iter().collect()
}

/// What the log would hold if the power failed now and took all that is not synced.
pub(crate) fn durable_items(sim: &SimDisk) -> Items {
    items(&options(&sim.image(Survival::Nothing)).open().unwrap())
}

/// The items that [`put`] and [`put_lazily`] store under these keys.
pub(crate) fn numbered(keys: impl IntoIterator<Item = u64>, len: usize) -> Items {
    keys.into_iter().map(|key| (key, Item::new(key, len))).collect()
}

pub(crate) fn commit<R: Record>(
    wal: &Wal<R>,
    durability: Durability,
    fill: impl FnOnce(&mut Commit<R>),
) -> Result<Position, WalError> {
    let mut commit = Commit::new();
    fill(&mut commit);
    wal.commit_with(&mut commit, durability)
}

pub(crate) fn put(wal: &Wal<Item>, key: u64, len: usize) -> Result<Position, WalError> {
    commit(wal, Durability::PowerLoss, |commit| commit.put(key, Item::new(key, len)))
}

/// A commit for each key, and then a sync.
pub(crate) fn put_each(wal: &Wal<Item>, keys: std::ops::Range<u64>, len: usize) {
    let last = keys.map(|key| put_lazily(wal, key, len).unwrap()).max();
    wal.sync_to(last.unwrap()).unwrap();
}

pub(crate) fn put_lazily(wal: &Wal<Item>, key: u64, len: usize) -> Result<Position, WalError> {
    lazily(wal, |commit| commit.put(key, Item::new(key, len)))
}

pub(crate) fn lazily<R: Record>(
    wal: &Wal<R>,
    fill: impl FnOnce(&mut Commit<R>),
) -> Result<Position, WalError> {
    commit(wal, Durability::ProcessCrash, fill)
}

pub(crate) fn is(operation: &Operation, kind: OpKind, under: &str) -> bool {
    operation.kind == kind && operation.path.starts_with(under)
}

/// Gives `verdict` to every operation of this kind under this path.
pub(crate) fn always(sim: &SimDisk, kind: OpKind, under: &'static str, verdict: Verdict) {
    sim.set_hook(move |op| if is(op, kind, under) { verdict } else { Verdict::Proceed });
}

/// Has `decide` judge the next operation of this kind under this path.
pub(crate) fn once(
    sim: &SimDisk,
    kind: OpKind,
    under: &'static str,
    decide: impl Fn(&Operation) -> Verdict + Send + Sync + 'static,
) {
    let done = AtomicBool::new(false);
    sim.set_hook(move |op| match is(op, kind, under) && !done.swap(true, SeqCst) {
        true => decide(op),
        false => Verdict::Proceed,
    });
}

/// The file, offset and length of the first journal write that `work` does.
pub(crate) fn locate<T>(sim: &SimDisk, work: impl FnOnce() -> T) -> (PathBuf, u64, u64) {
    let (sender, place) = bounded(1);
    once(sim, OpKind::Write, JOURNALS, move |op| {
        sender.send((op.path.clone(), op.offset, op.len)).unwrap();
        Verdict::Proceed
    });
    work();
    place.try_recv().unwrap()
}

/// Holds one operation up until it is dropped.
pub(crate) struct Stall {
    reached: Receiver<()>,
    _release: Sender<()>,
}

impl Stall {
    pub(crate) fn next(sim: &SimDisk, kind: OpKind, under: &'static str) -> Self {
        let ((arrive, reached), (_release, released)) = (bounded(1), bounded::<()>(0));
        once(sim, kind, under, move |_| {
            let _ = (arrive.send(()), released.recv());
            Verdict::Proceed
        });
        Self { reached, _release }
    }

    pub(crate) fn wait(&self) {
        self.reached.recv_timeout(AGES).unwrap();
    }
}

#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + AGES;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Every file with its bytes.
pub(crate) fn contents(sim: &SimDisk) -> Vec<(PathBuf, Vec<u8>)> {
    sim.files_under("/").into_iter().map(|path| (path.clone(), sim.read(path))).collect()
}

/// Time in which something that must not happen would.
pub(crate) fn linger() {
    std::thread::sleep(Duration::from_millis(60));
}
