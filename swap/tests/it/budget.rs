//! What stays in memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use stoplog_storage::sim::SimDisk;
use stoplog_swap::{DecodeError, Item, Options, Order, Readiness, SwapQueue};

use crate::rig::{DIRECTORY, Job, Setup, ids_by_priority};

fn resident(queue: &SwapQueue<Job>) -> usize {
    let stats = queue.stats();
    stats.active_heap + stats.overflow_heap + stats.read_ahead_heap
}

#[test]
fn a_queue_keeps_to_its_budget_as_that_changes() {
    let rig = Setup { batch_bytes: 10_000, queue_budget: 200_000, ..Setup::default() }.open();
    rig.fill(0, 0..1_000, 1_000);
    for budget in [200_000, 50_000, 0] {
        rig.queues[0].set_budget(budget);
        rig.settle();
        let heap = resident(&rig.queues[0]);
        assert!((budget.saturating_sub(2_000)..budget + 10_000).contains(&heap), "{heap} bytes");
    }
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..1_000));
    rig.assert_empty();
}

#[test]
fn ten_thousand_items_make_a_batch_however_small() {
    let rig = Setup { batch_bytes: usize::MAX, ..Setup::default() }.open();
    rig.fill(0, 0..25_000, 0);
    rig.settle();
    let stats = rig.queues[0].stats();
    assert_eq!((stats.swapped_batches, stats.swapped_items), (2, 20_000));
}

#[test]
fn the_coldest_queues_give_way_first_down_to_nothing() {
    let setup = Setup { memory_budget: 1_320_000, batch_bytes: 20_000, ..Setup::default() };
    let rig = Setup { queue_budget: usize::MAX, queues: 4, ..setup }.open();
    for queue in 0..4 {
        rig.fill(queue, queue as u64 * 170..queue as u64 * 170 + 170, 1_000);
    }
    let coldest_first = [2, 0, 3, 1];
    for queue in coldest_first {
        rig.acknowledge(queue, &rig.take(queue, 0, 1).0);
    }
    let (full, mut charge, mut emptied) = (resident(&rig.queues[0]), rig.store.charge(), 0);
    while emptied < 4 {
        charge.set(charge.bytes() + 10_000);
        rig.store.wait_for_room().unwrap();
        rig.settle();
        let heaps = coldest_first.map(|queue| resident(&rig.queues[queue]));
        emptied = heaps.iter().take_while(|heap| **heap == 0).count();
        assert!(heaps.iter().skip(emptied + 1).all(|heap| *heap == full), "{heaps:?}");
        assert!(rig.store.stats().memory_used <= 1_320_000, "{heaps:?}");
    }

    // Every queue can still get its items, with all of the budget gone elsewhere.
    charge.set(2_000_000);
    (0..4).for_each(|queue| assert_eq!(rig.drain(queue, 0).len(), 169));
    drop(charge);
    rig.assert_empty();
}

// S1
#[test]
fn many_queues_share_one_budget() {
    let setup = Setup { memory_budget: 2_000_000, queue_budget: 10 << 20, ..Setup::default() };
    let rig = Setup { queues: 100, ..setup }.open();
    let mut peak = 0;
    for id in 0..10_000 {
        rig.fill(id as usize % 100, id..id + 1, 2_000);
        peak = peak.max(rig.store.stats().memory_used);
    }
    for id in 0..10_000 {
        let queue = id as usize % 100;
        assert_eq!(rig.acknowledge(queue, &rig.take(queue, 0, 1).0), [id]);
        peak = peak.max(rig.store.stats().memory_used);
    }
    assert!(peak < 2_100_000, "{peak} bytes");
    rig.assert_empty();
}

// S6
#[test]
fn swapped_and_overflow_items_drain_past_penalized_ones() {
    const HOUR: u64 = 3_600_000;
    let rig = Setup { batch_bytes: 10_000, queue_budget: 50_000, ..Setup::default() }.open();
    rig.fill(0, 0..505, 1_000);
    rig.settle();
    let (queue, stats) = (&rig.queues[0], rig.queues[0].stats());
    assert!(stats.swapped_items > 400 && stats.overflow_heap > 0, "{stats:?}");

    let (taken, _) = rig.take(0, 0, 43);
    assert!(taken.len() == 43 && taken.iter().all(|one| one.receipt.origin.is_none()));
    queue.requeue(taken.into_iter().map(|t| (Job { hidden_until: HOUR, ..t.item }, t.receipt)));
    assert_eq!(rig.drain(0, 0), Vec::from_iter(43..505));
    assert_eq!(queue.readiness(HOUR - 1), Readiness::HiddenUntil(HOUR));
    assert_eq!(rig.drain(0, HOUR), Vec::from_iter(0..43));

    let written = rig.store.stats().bytes_written;
    rig.fill(0, 505..530, 1_000);
    assert_eq!(rig.drain(0, HOUR).len(), 25);
    assert_eq!(rig.store.stats().bytes_written, written, "the queue still swaps");
    rig.assert_empty();
}

#[test]
fn a_hidden_backlog_falls_due_within_the_budget() {
    let rig = Setup { memory_budget: 500_000, batch_bytes: 20_000, ..Setup::default() }.open();
    rig.queues[0].set_budget(usize::MAX);
    for id in 0..5_000 {
        rig.store.wait_for_room().unwrap();
        rig.add(0, [Job { hidden_until: 10_000 - id, ..Job::new(id, 1_000) }]);
    }
    let (first, _) = rig.take(0, 10_000, 1);
    assert!(rig.store.stats().memory_used < 600_000, "{:?}", rig.store.stats());
    assert_eq!(rig.acknowledge(0, &first), [0]);
    assert_eq!(rig.drain(0, 10_000), Vec::from_iter(1..5_000));
    rig.assert_empty();
}

#[test]
fn items_without_a_creation_time_never_expire() {
    let store = Options::new(DIRECTORY).disk(SimDisk::new(1).disk()).open().unwrap();
    let queue = store.queue(0);
    queue.set_expiration(Some(Duration::ZERO));
    queue.push("kept".to_owned()).unwrap();
    queue.take_expired(u64::MAX, |lot| panic!("{lot:?}")).unwrap();
    assert_eq!(queue.pop().unwrap().as_deref(), Some("kept"));
}

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
const FAT: usize = 1 << 20;

/// Counts its own instances, whatever the store believes, and only claims to be fat.
struct Fat(Job);

impl Fat {
    fn new(job: Job) -> Self {
        PEAK.fetch_max(LIVE.fetch_add(FAT, Relaxed) + FAT, Relaxed);
        Self(job)
    }
}

impl Drop for Fat {
    fn drop(&mut self) {
        LIVE.fetch_sub(FAT, Relaxed);
    }
}

impl Item for Fat {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Job::decode(bytes).map(Self::new)
    }

    fn heap_size(&self) -> usize {
        FAT
    }
}

#[test]
fn fat_items_in_many_runs_keep_to_the_budget() {
    const BUDGET: usize = 16 << 20;
    let options = Options::new(DIRECTORY).disk(SimDisk::new(1).disk());
    let store = options.memory_budget(BUDGET).open().unwrap();
    let queue = store.queue(0);
    // With a common prefix, every run has to be read to find which comes first.
    queue.set_order(Order::by_key(0, |fat: &Fat, key| {
        key.extend([0; 40].into_iter().chain(fat.0.priority.to_be_bytes()));
    }));
    (0..5_000).for_each(|id| queue.push(Fat::new(Job::new(id, 0))).unwrap());
    let ids = Vec::from_iter(std::iter::from_fn(|| queue.pop().unwrap()).map(|fat| fat.0.id));
    assert!(ids == ids_by_priority(0..5_000));
    // Beyond the budget: what a merge reads ahead, and an item in each thread's hands.
    assert!(PEAK.load(Relaxed) <= BUDGET + BUDGET / 8 + 6 * FAT, "{} bytes", PEAK.load(Relaxed));
}

#[test]
fn long_keys_count_against_the_budget() {
    let order = || Order::by_key(0, |job: &Job, key| key.extend([job.id as u8 % 2; 50_000]));
    let rig = Setup { batch_bytes: 100_000, order, ..Setup::default() }.open();
    rig.fill(0, 0..1, 0);
    assert!(rig.store.stats().memory_used > 50_000);
    // Nothing is resident now, but a run keeps its last key.
    rig.fill(0, 1..2, 0);
    rig.queues[0].set_budget(0);
    rig.settle();
    assert!(rig.store.stats().memory_used > resident(&rig.queues[0]) + 50_000);
    assert_eq!(rig.drain(0, 0), [0, 1]);
    rig.assert_empty();
}
