//! Several threads on a queue: waking, closing and load.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};
use fastrand::Rng;
use parking_lot::Mutex;
use stoplog_storage::sim::{OpKind, Survival};
use stoplog_swap::{Limit, Order, Readiness, SwapError, SwapQueue};

use crate::rig::{Job, PATIENCE, Rig, Setup, Stall, by_priority, eventually};

fn wakes(queue: &SwapQueue<Job>) -> Receiver<()> {
    let (wake, woken) = bounded(1);
    queue.set_waker(move || _ = wake.try_send(()));
    woken
}

/// Queues with 100 items each, most of them swapped out, and no waker yet to be called.
fn swapped(queues: usize) -> Rig {
    let rig = Setup { batch_bytes: 5_000, queues, ..Setup::default() }.open();
    (0..queues as u64)
        .for_each(|queue| rig.fill(queue as usize, queue * 100..queue * 100 + 100, 100));
    rig.settle();
    rig.restart(Survival::Nothing)
}

#[test]
fn nothing_overtakes_a_batch_that_is_being_written() {
    let rig = Setup { batch_bytes: 5_000, ..Setup::default() }.open();
    let (woken, stall) = (wakes(&rig.queues[0]), Stall::new(&rig.sim, OpKind::Sync));
    rig.fill(0, 0..1, 5_000);
    stall.wait_until_reached();
    rig.fill(0, 1..2, 10);
    assert_eq!(rig.queues[0].readiness(0), Readiness::Sorting);
    let mut taken = Vec::new();
    rig.queues[0].take(0, Limit { items: 9, heap: 9_999, wait: false }, &mut taken).unwrap();
    assert!(taken.is_empty() && woken.is_empty());

    drop(stall);
    woken.recv_timeout(PATIENCE).unwrap();
    assert_eq!(rig.drain(0, 0), [0, 1]);
}

#[test]
fn a_take_that_was_reading_wakes_those_it_kept_waiting() {
    let rig = swapped(1);
    let (woken, stall) = (wakes(&rig.queues[0]), Stall::new(&rig.sim, OpKind::Read));
    thread::scope(|scope| {
        scope.spawn(|| rig.take(0, 0, 1));
        stall.wait_until_reached();
        assert_eq!(rig.queues[0].readiness(0), Readiness::Sorting);
        drop(stall);
    });
    assert_eq!(woken.try_recv(), Ok(()));
    assert_eq!(rig.queues[0].readiness(0), Readiness::Ready);
}

/// Has `interfere` called while a take on queue 1 waits for a sort that the merger, being stalled
/// on queue 0, has not begun.
fn take_behind_a_sort(interfere: impl FnOnce(&Rig, Stall)) -> Result<Vec<u64>, SwapError> {
    let rig = Arc::new(swapped(2));
    let stall = Stall::new(&rig.sim, OpKind::Read);
    rig.queues[0].set_order(by_priority());
    stall.wait_until_reached();
    rig.queues[1].set_order(by_priority());
    let ((answer, answered), taker) = (bounded(1), rig.clone());
    thread::spawn(move || answer.send(taker.take(1, 0, 1)).is_ok());
    assert!(answered.recv_timeout(Duration::from_millis(50)).is_err());
    interfere(&rig, stall);
    let (taken, result) = answered.recv_timeout(PATIENCE).unwrap();
    result.map(|()| taken.iter().map(|one| one.item.id).collect())
}

#[test]
fn changing_the_order_back_frees_a_waiting_take() {
    let taken = take_behind_a_sort(|rig, _stall| rig.queues[1].set_order(Order::fifo()));
    assert_eq!(taken.unwrap(), [100]);
}

#[test]
fn closing_frees_a_waiting_take() {
    let taken = take_behind_a_sort(|rig, stall| {
        thread::scope(|scope| {
            scope.spawn(|| rig.store.close());
            eventually("it is closing", || rig.store.failure().is_some());
            drop(stall);
        });
    });
    assert!(matches!(taken, Err(SwapError::Closed)), "{taken:?}");
}

#[test]
fn producers_wait_for_a_slow_disk() {
    let rig = Setup { memory_budget: 200_000, batch_bytes: 10_000, ..Setup::default() }.open();
    let stall = Stall::new(&rig.sim, OpKind::Sync);
    thread::scope(|scope| {
        scope.spawn(|| rig.fill(0, 0..2_000, 1_000));
        eventually("the budget is reached", || rig.store.stats().memory_used > 200_000);
        thread::sleep(Duration::from_millis(50));
        assert!(rig.store.stats().memory_used < 202_000);
        drop(stall);
    });
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..2_000));
}

const PRODUCERS: u64 = 3;
const EACH: u64 = 8_000;

/// Takes until the queue has delivered its share, sleeping whenever it is told to expect a wake.
fn consume(rig: &Rig, queue: usize, seed: u64, woken: &Receiver<()>, left: &AtomicU64) -> Vec<u64> {
    let (mut rng, mut ids) = (Rng::with_seed(seed), Vec::new());
    while left.load(Relaxed) > 0 {
        let (limit, mut taken) =
            (Limit { items: rng.usize(1..50), heap: 1 << 20, wait: rng.bool() }, Vec::new());
        rig.queues[queue].take(1, limit, &mut taken).unwrap();
        if taken.is_empty() {
            woken.try_iter().for_each(drop);
            match rig.queues[queue].readiness(1) {
                Readiness::Sorting => woken.recv_timeout(PATIENCE).unwrap(),
                _ => thread::sleep(Duration::from_micros(200)),
            }
        } else if rng.u8(..5) == 0 {
            let penalize = |job| Job { hidden_until: seed % 2, ..job };
            rig.queues[queue].requeue(taken.into_iter().map(|t| (penalize(t.item), t.receipt)));
        } else {
            ids.extend(rig.acknowledge(queue, &taken));
            left.fetch_sub(taken.len() as u64, Relaxed);
        }
    }
    ids
}

/// Queue 0 is FIFO with one consumer. Queue 1 has three, and its order and budget keep changing.
fn stress(durable: bool) {
    let setup = Setup { memory_budget: 1 << 20, batch_bytes: 8_000, ..Setup::default() };
    let rig = &Setup { queue_budget: 20_000, queues: 2, durable, ..setup }.open();
    let left = &[0, 1].map(|_| AtomicU64::new(PRODUCERS * EACH / 2));
    let (wake, woken): (Vec<_>, Vec<_>) = (0..4).map(|_| bounded(1)).unzip();
    for queue in &rig.queues {
        let wake = wake.clone();
        queue.set_waker(move || wake.iter().for_each(|wake| _ = wake.try_send(())));
    }
    let delivered = &Mutex::new([Vec::new(), Vec::new()]);
    thread::scope(|scope| {
        for first in (0..PRODUCERS).map(|producer| producer * EACH) {
            let ids = first..first + EACH;
            scope.spawn(move || ids.for_each(|id| rig.fill(id as usize % 2, id..id + 1, 100)));
        }
        for (seed, woken) in woken.iter().enumerate() {
            let queue = seed.min(1);
            scope.spawn(move || {
                let ids = consume(rig, queue, seed as u64, woken, &left[queue]);
                delivered.lock()[queue].extend(ids);
            });
        }
        for round in 1..=6 {
            let goal = PRODUCERS * EACH / 2 - round * 1_000;
            eventually("the consumers get on", || left[1].load(Relaxed) <= goal);
            rig.queues[1].set_order(if round % 2 == 1 { by_priority() } else { Order::fifo() });
            rig.queues[1].set_budget(round as usize % 3 * 300_000);
        }
    });

    let [fifo, other] = std::mem::take(&mut *delivered.lock());
    for producer in 0..PRODUCERS {
        assert!(fifo.iter().filter(|id| *id / EACH == producer).is_sorted());
    }
    let mut all = [fifo, other].concat();
    all.sort_unstable();
    assert!(all == Vec::from_iter(0..PRODUCERS * EACH));
    assert!(rig.store.stats().bytes_written > 0);
    rig.assert_empty();
}

#[test]
fn producers_and_consumers_pass_each_item_once() {
    stress(true);
    stress(false);
}
