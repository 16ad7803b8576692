//! Random commits, faults and crashes, held to a list of maps.
//!
//! A seed fixes the commits, the options and the faults, but not how the log's threads interleave
//! with them, so replaying a failure may take several runs.

mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use stoplog_repository_wal::{
    Commit, Companion, Durability, Follower, Options, Position, Wal, WalError,
};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::support::{AGES, CHECKPOINTS, Item, Items, JOURNALS, Store, is, options};
use workload::{COUNTER, Draft, SPILLED, spill};

const SEEDS: u64 = 200;
const LIVES: u64 = 6;

/// What is true after some number of commits. Spilled records count as if they were resident.
#[derive(Clone, Default)]
struct Snapshot {
    items: Items,
    sides: Vec<Vec<u8>>,
    /// Blobs in the store that the commits require.
    required: Vec<Vec<u8>>,
}

/// What the follower has been given, over all lives.
#[derive(Default)]
struct Seen {
    sides: BTreeMap<u64, Vec<u8>>,
    missed: u64,
}

impl Seen {
    fn cursor(&self) -> u64 {
        self.sides.len() as u64 + self.missed
    }

    fn read(&mut self, follower: &mut Follower<Item>, timeout: Duration) -> Result<(), WalError> {
        let (first, mut delivered) = (self.cursor(), Vec::new());
        let result = follower.read(timeout, |number, side| delivered.push((number, side.to_vec())));
        let missed = follower.cursor() - first - delivered.len() as u64;
        assert!(delivered.iter().map(|side| side.0).eq(first + missed..follower.cursor()));
        if let Ok(followed) = &result {
            assert_eq!((followed.missed, followed.delivered), (missed, delivered.len() as u64));
        }
        self.missed += missed;
        self.sides.extend(delivered);
        follower.release();
        result.map(drop)
    }
}

struct World {
    rng: Rng,
    sim: SimDisk,
    /// One more than there have been commits.
    history: Vec<Snapshot>,
    /// The commits that must survive a power cut.
    durable: usize,
    /// Those that must survive a kill.
    written: usize,
    seen: Seen,
    /// A keen follower has a thread and is waited for; the other kind is hardly ever.
    keen: bool,
}

/// Names the seed if the test fails.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the seed was {}", self.0);
        }
    }
}

#[test]
fn after_any_crash_the_state_is_a_prefix_with_every_acknowledged_commit() {
    let (mut commits, mut delivered, mut missed) = (0, 0, 0);
    for seed in (0..SEEDS).map(Seed) {
        let mut world = World {
            rng: Rng::with_seed(seed.0),
            sim: SimDisk::new(seed.0),
            history: vec![Snapshot::default()],
            durable: 0,
            written: 0,
            seen: Seen::default(),
            keen: seed.0 % 2 == 0,
        };
        (0..LIVES).for_each(|life| world.live_and_crash(life));
        world.live(LIVES, &Store::open(&world.sim, LIVES)).unwrap();
        world.check_recovery();
        assert_eq!(world.seen.cursor(), world.latest().sides.len() as u64);
        assert!(!world.keen || world.seen.missed == 0);
        commits += world.history.len();
        delivered += world.seen.sides.len();
        missed += world.seen.missed;
    }
    assert!(commits as u64 > 50 * SEEDS && delivered > 0 && missed > 0, "the workload is idle");
}

impl World {
    fn latest(&self) -> &Snapshot {
        self.history.last().unwrap()
    }

    fn options(&mut self, store: &Arc<Store>) -> Options<Item> {
        let rng = &mut self.rng;
        let millisecond = Duration::from_millis(1);
        let options = options(&self.sim)
            .companion(store.clone())
            .max_journal_size([4096, 5000, 20_000, 200_000][rng.usize(..4)])
            .recovery_memory([0, 2000, 1 << 20][rng.usize(..3)])
            .checkpoint_interval([millisecond, AGES][rng.usize(..2)])
            .follower_patience(if self.keen { AGES } else { Duration::ZERO });
        if rng.u8(..4) == 0 { options.sync_interval(millisecond) } else { options }
    }

    fn live_and_crash(&mut self, life: u64) {
        let store = Store::open(&self.sim, life);
        let survival = match self.rng.u8(..5) {
            0 => Survival::Nothing,
            1 | 2 => Survival::Everything,
            _ => Survival::Random(self.rng.u64(..)),
        };
        let span = [60, 400][self.rng.usize(..2)];
        let last_operation = self.sim.operations() + self.rng.u64(..span);
        let faults = self.rng.bool().then(|| Mutex::new(self.rng.fork()));
        let (sim, image) = (self.sim.clone(), Arc::new(Mutex::new(None)));
        let left = Arc::clone(&image);
        self.sim.set_hook(move |op| {
            if op.number >= last_operation {
                left.lock().get_or_insert_with(|| sim.power_cut(survival));
            }
            let exposed = op.kind.changes_disk() && op.path.starts_with("/log");
            let Some(rng) = faults.as_ref().filter(|_| exposed) else { return Verdict::Proceed };
            let mut rng = rng.lock();
            match rng.u8(..100) {
                0 => Verdict::Fail(Fault::Io),
                1..4 if op.path.starts_with(CHECKPOINTS) => Verdict::Fail(Fault::NoSpace),
                1 | 2 if is(op, OpKind::Write, JOURNALS) => {
                    Verdict::PartialWrite(rng.usize(..=op.len as usize), Fault::NoSpace)
                }
                4..9 => Verdict::ShortWrite(rng.usize(1..100)),
                _ => Verdict::Proceed,
            }
        });
        if let Err(error) = self.live(life, &store) {
            let text = error.to_string();
            assert!(text.contains("os error"), "no injected fault explains this: {text}");
        }
        self.sim = image.lock().take().unwrap_or_else(|| self.sim.power_cut(survival));
        if survival != Survival::Everything {
            self.written = self.durable;
        }
        self.check_recovery();
        if survival != Survival::Everything {
            self.durable = self.written;
        }
    }

    /// Recovers a copy of the disk, checks it, and forgets the commits that were lost.
    fn check_recovery(&mut self) {
        let copy = self.sim.image(Survival::Everything);
        let store = Store::open(&copy, 0);
        let items = logical(&options(&copy).companion(store.clone()).open().unwrap(), &store);
        let items = items.unwrap();
        let commits = items.get(&COUNTER).map_or(0, |counter| counter.tally as usize);
        assert!(commits >= self.written, "{commits} commits are left of {}", self.written);
        self.history.truncate(commits + 1);
        self.written = commits;

        let expected = self.latest();
        assert_eq!(items, expected.items);
        assert!(expected.required.iter().all(|blob| store.is_present(blob).unwrap()));
        assert!(self.seen.cursor() <= expected.sides.len() as u64, "a lost commit was followed");
        for (number, side) in &self.seen.sides {
            assert_eq!(side, &expected.sides[*number as usize]);
        }
    }

    /// Opens the log, works, and closes it, unless the disk fails first.
    fn live(&mut self, life: u64, store: &Arc<Store>) -> Result<(), WalError> {
        let recovery = self.options(store).recover(|_| {})?;
        let (mut follower, early) = (recovery.follow(self.seen.cursor()), recovery.wal().clone());
        let odds = self.rng.u8(..3);
        let wal = recovery.replay(|key, item| {
            if key != COUNTER && key < SPILLED && self.rng.u8(..4) < odds {
                let mut commit = Commit::new();
                spill(&mut commit, key, &store.add(&item)?);
                early.spill(&mut commit)?;
            }
            Ok::<_, WalError>(())
        })?;
        assert_eq!(logical(&wal, store)?, self.latest().items, "in life {life}");

        let (mut seen, started) = (std::mem::take(&mut self.seen), Instant::now());
        let result = std::thread::scope(|scope| {
            // It owns the follower, so that no checkpoint waits for one whose disk has died.
            let seen = &mut seen;
            let mut drain = move |timeout| seen.read(&mut follower, timeout);
            if self.keen {
                scope.spawn(move || while drain(AGES).is_ok() {});
                let _closes = Closes(&wal);
                self.work(&wal, store, || Ok(()))
            } else {
                let result = self.work(&wal, store, || drain(Duration::ZERO));
                let _ = wal.close();
                while drain(Duration::ZERO).is_ok() {}
                result
            }
        });
        assert!(started.elapsed() < AGES, "a wake-up was lost");
        self.seen = seen;
        result
    }

    fn work(
        &mut self,
        wal: &Wal<Item>,
        store: &Store,
        mut follow: impl FnMut() -> Result<(), WalError>,
    ) -> Result<(), WalError> {
        let mut adopted: Vec<(Position, Vec<u8>)> = Vec::new();
        let mut commit = Commit::new();
        let laziness = self.rng.u8(1..=10);
        for _ in 0..self.rng.u32(..80) {
            match self.rng.u8(..40) {
                0 | 1 => wal.request_checkpoint(),
                2 => self.acknowledge(wal.checkpoint())?,
                3 => self.acknowledge(wal.sync_to(wal.position()))?,
                4 => self.acknowledge(wal.settle())?,
                5..9 => follow()?,
                _ => {
                    let lazy = self.rng.u8(..10) < laziness;
                    let durability = [Durability::PowerLoss, Durability::ProcessCrash];
                    adopted.extend(self.commit(
                        wal,
                        store,
                        &mut commit,
                        durability[usize::from(lazy)],
                    )?);
                }
            }
            let checkpointed = *store.checkpointed.lock();
            for (_, blob) in adopted.extract_if(.., |(position, _)| *position <= checkpointed) {
                store.remove(&blob)?;
            }
        }
        self.acknowledge(wal.settle())
    }

    /// Returns the blobs that were adopted.
    fn commit(
        &mut self,
        wal: &Wal<Item>,
        store: &Store,
        commit: &mut Commit<Item>,
        durability: Durability,
    ) -> Result<Vec<(Position, Vec<u8>)>, WalError> {
        let (next, before) = (self.latest().clone(), (wal.records(), wal.stats().record_bytes));
        let draft = Draft::random(&mut self.rng, next, &before.0, store, commit)?;
        let result = wal.commit_with(commit, durability);
        assert!(commit.is_empty());
        match result {
            Ok(position) => {
                assert!(!draft.is_invalid, "an invalid commit was taken");
                self.history.push(draft.next);
                self.written = self.history.len() - 1;
                if durability == Durability::PowerLoss {
                    self.durable = self.written;
                }
                assert_eq!(logical(wal, store)?, self.latest().items);
                return Ok(draft.adopted.into_iter().map(|blob| (position, blob)).collect());
            }
            Err(WalError::NoSuchKey(_) | WalError::BadPatch(..) | WalError::Panicked(_)) => {
                assert!(draft.is_invalid, "a valid commit was refused");
            }
            Err(WalError::NeedsCheckpoint(_)) => std::thread::sleep(Duration::from_millis(1)),
            Err(WalError::Storage(_)) if erased(wal) => {}
            Err(error) => {
                self.history.push(draft.next);
                return Err(error);
            }
        }
        assert_eq!((wal.records(), wal.stats().record_bytes), before);
        Ok(Vec::new())
    }

    fn acknowledge(&mut self, result: Result<(), WalError>) -> Result<(), WalError> {
        match result {
            Ok(()) => self.durable = self.written,
            Err(WalError::Storage(_) | WalError::NeedsCheckpoint(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Ends the follower's thread even if the test fails.
struct Closes<'a>(&'a Wal<Item>);

impl Drop for Closes<'_> {
    fn drop(&mut self) {
        let _ = self.0.close();
    }
}

/// The records, with the spilled ones read back.
fn logical(wal: &Wal<Item>, store: &Store) -> Result<Items, WalError> {
    let mut items = Items::new();
    for (key, mut item) in wal.records() {
        if key >= SPILLED {
            let fetched = store.fetch(&item.body).map_err(|e| WalError::Companion(e.into()))?;
            item = fetched.unwrap_or_else(|| panic!("the spilled record {key} is lost"));
        }
        assert!(items.insert(key % SPILLED, item).is_none(), "{key} is there twice");
    }
    Ok(items)
}

/// Whether a failed append is surely gone. A second fault, such as the end of the disk, can keep
/// the log from erasing it; then it is once something else has been synced in its place.
fn erased(wal: &Wal<Item>) -> bool {
    let mut nothing = Commit::new();
    nothing.delete(u64::MAX);
    wal.commit(&mut nothing).is_ok()
}
