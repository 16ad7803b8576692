//! Looking through a queue, and taking chosen items out of it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};
use stoplog_swap::{Bookmark, Limit, Millis, Order, SwapError};

use crate::rig::{DIRECTORY, Job, Rig, Setup, Stall, by_priority, eventually, ids_by_priority};

const SMALL: Setup = Setup {
    memory_budget: 1 << 20,
    batch_bytes: 8000,
    queue_budget: 5000,
    queues: 1,
    durable: true,
    order: Order::fifo,
};

fn limit(items: usize) -> Limit {
    Limit { items, heap: usize::MAX, wait: true }
}

fn browse(rig: &Rig, now: Millis, from: Bookmark, items: usize) -> Vec<u64> {
    let (mut ids, mut next) = (Vec::new(), Some(from));
    while let Some(from) = next {
        let page = rig.queues[0].browse(now, &from, limit(items)).unwrap();
        assert!(page.items.len() <= items);
        ids.extend(page.items.iter().map(|(_, job)| job.id));
        next = page.next;
    }
    ids
}

fn take_where(rig: &Rig, now: Millis, select: impl Fn(u64) -> bool) -> Vec<u64> {
    let (mut ids, mut next) = (Vec::new(), Some(Bookmark::default()));
    while let Some(from) = next {
        let page = rig.queues[0].take_where(now, &from, limit(70), |job| select(job.id)).unwrap();
        ids.extend(rig.acknowledge(0, &page.items));
        next = page.next;
    }
    ids
}

/// Its keys are alike for longer than a summary keeps of them.
fn by_long_key() -> Order<Job> {
    Order::by_key(1, |job: &Job, key| {
        key.extend([7; 40].into_iter().chain(job.priority.to_be_bytes()))
    })
}

#[test]
fn pages_and_picks_agree_with_a_sorted_list() {
    for seed in 0..12 {
        let (mut rng, kind) = (Rng::with_seed(seed), seed as usize % 3);
        let mut rig =
            Setup { order: [Order::fifo, by_priority, by_long_key][kind], ..SMALL }.open();
        let (mut model, mut next_id) = (Vec::new(), 0);
        for now in [100, 200, 300, 400] {
            for _ in 0..rng.usize(100..500) {
                let hidden_until = if rng.u8(..4) == 0 { rng.u64(now..500) } else { 0 };
                model.push(Job { hidden_until, ..Job::new(next_id, 50) });
                rig.add(0, model.last().cloned());
                next_id += 1;
            }
            if rng.u8(..3) == 0 {
                rig = rig.restart(Survival::Nothing);
            }
            model.sort_by_key(|job| match job.hidden_until > now {
                true => (job.hidden_until, 0, job.id),
                false => (0, if kind == 0 { 0 } else { job.priority }, job.id),
            });
            let ids = Vec::from_iter(model.iter().map(|job| job.id));
            assert_eq!(
                browse(&rig, now, Bookmark::default(), rng.usize(20..300)),
                ids,
                "seed {seed}"
            );

            let every = rng.u64(2..9);
            let picked = Vec::from_iter(ids.iter().copied().filter(|id| id % every == 0));
            assert_eq!(take_where(&rig, now, |id| id % every == 0), picked, "seed {seed}");
            model.retain(|job| job.id % every != 0);
            let first = Vec::from_iter(model.drain(..10).map(|job| job.id));
            let mut taken = Vec::new();
            while taken.len() < 10 {
                taken.extend(rig.acknowledge(0, &rig.take(0, now, 10 - taken.len()).0));
            }
            assert_eq!((taken, rig.queues[0].len()), (first, model.len() as u64), "seed {seed}");
        }
        assert_eq!(take_where(&rig, 400, |_| true).len(), model.len());
        rig.assert_empty();
    }
}

#[test]
fn a_page_reads_only_its_blocks_and_a_whole_look_reads_each_about_once() {
    let rig = Setup { batch_bytes: 200_000, ..Setup::default() }.open();
    rig.fill(0, 0..40_000, 100);
    rig.settle();
    let (read, stored) = (|| rig.sim.bytes_read_under(DIRECTORY), rig.store.stats().disk_bytes);
    let page = rig.queues[0].browse(0, &Bookmark::default(), limit(100)).unwrap();
    assert!(page.items.iter().map(|(_, job)| job.id).eq(0..100));
    assert!(read() < 50_000 && stored > 4_000_000, "{} of {stored}", read());
    assert_eq!(browse(&rig, 0, page.next.unwrap(), 2000), Vec::from_iter(100..40_000));
    assert!(read() < stored * 3 / 2, "{} of {stored}", read());
}

#[test]
fn a_slow_read_holds_up_nobody_and_its_batch_may_be_freed_meanwhile() {
    let rig = SMALL.open();
    rig.fill(0, 0..1000, 50);
    rig.settle();
    std::thread::scope(|scope| {
        let stall = Stall::new(&rig.sim, OpKind::Read);
        let looker = scope.spawn(|| browse(&rig, 0, Bookmark::default(), 500));
        stall.wait_until_reached();
        rig.sim.clear_hook();
        assert_eq!(rig.drain(0, 0), Vec::from_iter(0..1000));
        drop(stall);
        assert!(looker.join().unwrap().is_sorted());
    });
    assert_eq!(rig.queues[0].stats().lost_items, 0);
    rig.assert_empty();
}

#[test]
fn nothing_is_missed_while_batches_are_written_and_merged() {
    let (rig, is_done) = (Setup { order: by_priority, ..SMALL }.open(), AtomicBool::new(false));
    rig.fill(0, 0..1000, 50);
    std::thread::scope(|scope| {
        scope.spawn(|| (rig.fill(0, 1000..6000, 50), is_done.store(true, SeqCst)));
        loop {
            let seen = browse(&rig, 0, Bookmark::default(), 200);
            assert!(seen == ids_by_priority(0..seen.len().max(1000) as u64));
            if is_done.load(SeqCst) {
                break;
            }
        }
    });
}

#[test]
fn picks_stay_in_order_when_some_are_swapped_out_under_them() {
    let rig = SMALL.open();
    let queue = &rig.queues[0];
    queue.set_budget(0);
    rig.fill(0, 100..200, 200);
    rig.settle();
    queue.set_budget(1 << 20);
    rig.fill(0, 0..50, 200);
    let (mut ids, mut next) = (Vec::new(), Some(Bookmark::default()));
    while let Some(from) = next {
        let swap_out = |_: &Job| {
            queue.set_budget(0);
            true
        };
        let page = queue.take_where(0, &from, limit(500), swap_out).unwrap();
        ids.extend(rig.acknowledge(0, &page.items));
        next = page.next;
    }
    assert_eq!(ids, Vec::from_iter((0..50).chain(100..200)));
}

#[test]
fn a_bookmark_leaves_out_later_arrivals_and_does_not_outlive_its_order() {
    let rig = SMALL.open();
    rig.fill(0, 0..300, 50);
    let next = rig.queues[0].browse(0, &Bookmark::default(), limit(5)).unwrap().next.unwrap();
    rig.fill(0, 300..600, 50);
    assert_eq!(browse(&rig, 0, next.clone(), 50), Vec::from_iter(5..300));
    rig.queues[0].set_order(by_priority());
    assert!(matches!(rig.queues[0].browse(0, &next, limit(5)), Err(SwapError::Reordered)));
    assert_eq!(browse(&rig, 0, Bookmark::default(), 50), ids_by_priority(0..600));
}

#[test]
fn a_queue_that_cannot_be_sorted_for_want_of_a_disk_can_be_emptied() {
    let rig = Setup { memory_budget: 100_000, ..SMALL }.open();
    rig.fill(0, 0..2000, 50);
    rig.settle();
    rig.sim.set_hook(|op| {
        if op.kind == OpKind::Write { Verdict::Fail(Fault::Io) } else { Verdict::Proceed }
    });
    rig.queues[0].set_order(by_priority());
    eventually("writing fails", || rig.store.failure().is_some());
    assert_eq!(take_where(&rig, 0, |_| true), ids_by_priority(0..2000));
    rig.sim.clear_hook();
    rig.assert_empty();
}

#[test]
fn damage_is_set_aside_and_the_rest_is_seen() {
    let rig = SMALL.open();
    rig.fill(0, 0..1000, 50);
    rig.settle();
    rig.sim.flip_bit(&rig.swap_files()[0], (4096 + 500) * 8);
    let (seen, stats) = (browse(&rig, 0, Bookmark::default(), 100), rig.queues[0].stats());
    assert!((1..100).contains(&stats.lost_items), "{stats:?}");
    assert_eq!([seen.len() as u64, stats.items], [1000 - stats.lost_items; 2]);
    assert_eq!(rig.sim.files_under("/swap/quarantine").len(), 1);
    assert_eq!(rig.restart(Survival::Nothing).drain(0, 0), seen);
}
