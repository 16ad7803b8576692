//! Random work, faults and crashes, against a journal that is a list in memory.

use std::error::Error;
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};

use fastrand::Rng;
use stoplog_content::{ContentError, ContentStore, Written};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::node::{DIRECTORY, Item, KIB, Node, Usage, noise, read};

#[derive(Default)]
struct Commit {
    added: Vec<Item>,
    removed: Vec<Item>,
    /// The items that recovery must verify.
    unsynced: Vec<Item>,
}

#[derive(Default)]
struct Journal {
    commits: Vec<Commit>,
    durable: usize,
    live: Vec<Item>,
    usage: Usage,
}

impl Journal {
    fn append(&mut self, commit: Commit) {
        self.usage.commit(&commit.added, &commit.removed);
        self.live.extend(&commit.added);
        for item in &commit.removed {
            self.live.swap_remove(self.live.iter().position(|live| live == item).unwrap());
        }
        self.commits.push(commit);
    }

    fn sync(&mut self, store: &ContentStore) -> Result<(), ContentError> {
        store.sync().map(|()| self.durable = self.commits.len())
    }

    /// Keeps the durable commits and, of the first `written`, those whose content came through.
    fn recover(self, store: &ContentStore, written: usize) -> Self {
        let mut recovered = Self { durable: self.durable, ..Self::default() };
        for (number, commit) in self.commits.into_iter().enumerate().take(written) {
            let whole = |item: &Item| store.verify(item.claim).unwrap();
            if number >= self.durable && !commit.unsynced.iter().all(whole) {
                break;
            }
            recovered.append(commit);
        }
        recovered.live.iter().for_each(|item| store.reserve_numbers_through(item.claim.pack));
        recovered
    }
}

struct Run<'a> {
    store: &'a ContentStore,
    journal: &'a mut Journal,
    rng: &'a mut Rng,
    /// Written by sessions that are still open, and so committed in any order.
    pending: Vec<(Written, u64)>,
}

impl Run<'_> {
    fn step(&mut self) -> Result<(), Box<dyn Error>> {
        let Self { store, journal, rng, pending } = self;
        match rng.u8(..100) {
            0..35 => {
                let most = [200, 200, 5000, 5000, 5000, 5000, 70 * KIB, 400 * KIB][rng.usize(..8)];
                let (seed, mut writer) = (rng.u64(..), store.writer());
                writer.write_all(&noise(seed, rng.usize(1..most)))?;
                if rng.u8(..10) > 0 {
                    pending.extend(writer.finish()?.map(|written| (written, seed)));
                }
            }
            35..55 if !pending.is_empty() => {
                rng.shuffle(pending);
                let (session, mut commit) =
                    (pending.split_off(pending.len() / 2), Commit::default());
                for (written, seed) in &session {
                    let item = Item { claim: written.claim(), seed: *seed };
                    commit.added.push(item);
                    commit.unsynced.extend((!written.is_durable()).then_some(item));
                }
                if rng.u8(..5) > 0 {
                    store.flush()?;
                    journal.append(commit);
                }
            }
            55..82 if !journal.live.is_empty() => {
                let item = journal.live[rng.usize(..journal.live.len())];
                if rng.u8(..8) == 0 {
                    journal.append(Commit { added: vec![item], ..Commit::default() });
                } else {
                    match read(store, item.range()) {
                        Ok(bytes) => assert!(bytes == item.bytes()),
                        Err(error) => assert!(!ContentError::within(&error).unwrap().is_damage()),
                    }
                    journal.append(Commit { removed: vec![item], ..Commit::default() });
                    store.note_released(item.claim.pack);
                }
            }
            82..86 => journal.sync(store)?,
            _ => {
                let usage = journal.usage.clone();
                store.reclaim(|pack| usage.0.get(&pack).cloned(), || journal.sync(store))?;
            }
        }
        Ok(())
    }
}

/// Fails some operations, and at one of them cuts the power and leaves the image.
fn plan_trouble(sim: &SimDisk, mut rng: Rng, survival: Survival) -> Arc<OnceLock<SimDisk>> {
    let (image, disk) = (Arc::new(OnceLock::new()), sim.clone());
    let (left, last) = (image.clone(), sim.operations() + rng.u64(..200));
    let (fault_odds, rng) = ([0.0, 0.03][rng.usize(..2)], Mutex::new(rng));
    sim.set_hook(move |op| {
        let rng = &mut *rng.lock().unwrap();
        if op.number >= last || (op.kind == OpKind::Rename && rng.u8(..8) == 0) {
            left.set(disk.power_cut(survival)).unwrap();
        }
        let (count, fault) =
            (rng.usize(..=op.len as usize), [Fault::Io, Fault::NoSpace][rng.usize(..2)]);
        match rng.f64() < fault_odds {
            true if rng.u8(..4) == 0 => Verdict::ShortWrite(count),
            true => Verdict::PartialWrite(count, fault),
            false => Verdict::Proceed,
        }
    });
    image
}

fn survive_crashes(seed: u64) {
    let (mut rng, mut journal) = (Rng::with_seed(seed), Journal::default());
    let mut node = Node::new();
    for _ in 0..8 {
        let survival = match rng.u8(..4) {
            0 => Survival::Nothing,
            1 => Survival::Everything,
            _ => Survival::Random(rng.u64(..)),
        };
        let image = plan_trouble(&node.sim, rng.fork(), survival);
        let mut run =
            Run { store: &node.store, journal: &mut journal, rng: &mut rng, pending: vec![] };
        while image.get().is_none() {
            if run.step().is_err() {
                // The cut must come even if the store has stopped touching the disk.
                _ = node.sim.disk().metadata(DIRECTORY.as_ref());
            }
        }
        node = node.on(image.get().unwrap().clone());
        let (all, killed) = (journal.commits.len(), survival == Survival::Everything);
        let written = if killed || rng.bool() { all } else { rng.usize(journal.durable..=all) };
        journal = journal.recover(&node.store, written);
        assert!(!killed || journal.commits.len() == all, "a kill lost a commit");
        node.assert_whole(&journal.live);
    }
    node.usage = journal.usage;
    node.settle();
    node.assert_whole(&journal.live);
    node.release(&journal.live);
    node.settle();
    node.assert_at_baseline();
}

#[test]
fn committed_content_survives_faults_and_crashes_and_the_rest_is_freed() {
    for seed in 0..150 {
        let outcome = std::panic::catch_unwind(|| survive_crashes(seed));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}
