//! Freeing disk space, and running out of it.

use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};
use stoplog_swap::SwapError;

use crate::ledger::Book;
use crate::rig::{Job, Rig, Setup, by_priority, eventually, ids_by_priority};

/// Two queues of ten batches, which alternate in one file.
fn interleaved(durable: bool) -> Rig {
    let rig = Setup { batch_bytes: 100_000, queues: 2, durable, ..Setup::default() }.open();
    let mut next = 0;
    (0..20).for_each(|batch| rig.add_batch(batch % 2, &mut next, 1_000));
    assert_eq!(rig.swap_files().len(), 1);
    rig
}

#[track_caller]
fn assert_about_half(rig: &Rig, full: u64) {
    let used = rig.sim.used_bytes();
    assert!((full * 48..full * 52).contains(&(used * 100)), "{used} of {full} bytes");
}

#[test]
fn released_batches_free_their_space_in_a_shared_file() {
    for durable in [true, false] {
        let rig = interleaved(durable);
        let (full, each) = (rig.sim.used_bytes(), rig.queues[1].len() as usize);
        rig.drain(0, 0);
        assert_about_half(&rig, full);
        assert_eq!(rig.drain(1, 0).len(), each);
        rig.assert_empty();
        eventually("the last thread closes the file", || rig.sim.used_bytes() == 0);
    }
}

#[test]
fn a_dropped_queue_frees_its_batches_unless_a_ledger_has_them() {
    let mut rig = interleaved(false);
    let full = rig.sim.used_bytes();
    rig.queues.pop();
    eventually("the last thread lets go of it", || rig.sim.used_bytes() < full * 52 / 100);
    assert_about_half(&rig, full);

    let mut rig = interleaved(true);
    rig.queues.clear();
    eventually("the last thread lets go of it", || rig.store.stats().memory_used == 0);
    assert_eq!(rig.sim.used_bytes(), full);
}

#[test]
fn a_release_spares_batches_that_are_yet_to_be_restored() {
    let rig = interleaved(true);
    let (full, book) = (rig.sim.used_bytes(), rig.ledger.book.lock().clone());
    let rig = rig.setup.open_on(rig.sim.image(Survival::Nothing), book.clone());
    for queue in 0..2 {
        let batches = book.batches.values().filter(|(owner, ..)| *owner == queue as u64);
        batches.clone().for_each(|(_, batch, _)| rig.queues[queue].restore(batch.clone()));
        let ids = Vec::from_iter(batches.flat_map(|(.., ids)| ids).copied());
        assert_eq!(rig.drain(queue, 0), ids);
        if queue == 0 {
            assert_about_half(&rig, full);
        }
    }
    rig.store.release_unrestored().unwrap();
    rig.assert_empty();
}

#[test]
fn stray_batches_are_freed_at_a_restart() {
    let rig = interleaved(true);
    let (full, mut book) = (rig.sim.used_bytes(), rig.ledger.book.lock().clone());
    book.batches.retain(|_, (queue, ..)| *queue == 0);
    let rig = rig.setup.recover(rig.sim.image(Survival::Nothing), book);
    assert_about_half(&rig, full);
    assert_eq!(rig.queues[0].len(), rig.drain(0, 0).len() as u64);
    rig.assert_empty();
}

#[test]
fn a_closed_store_leaves_the_files_of_its_successor_alone() {
    let mut old = interleaved(false);
    old.store.close();
    old.sim.disk().remove_file(&old.swap_files()[0]).unwrap();
    let new = old.setup.open_on(old.sim.clone(), Book::default());
    new.fill(0, 0..500, 1_000);
    new.settle();
    old.queues.clear();
    assert_eq!(new.drain(0, 0), Vec::from_iter(0..500));
}

// D3
#[test]
fn a_full_disk_refuses_more_loses_nothing_and_resumes_unaided() {
    let rig = Setup { memory_budget: 500_000, batch_bytes: 20_000, ..Setup::default() }.open();
    rig.sim.set_capacity(300_000);
    let mut next = 0;
    let mut offer = || {
        rig.store.wait_for_room()?;
        rig.add(0, [Job::new(next, 1_000)]);
        next += 1;
        Ok(())
    };
    let refusal = (0..2_000).find_map(|_| offer().err());
    assert!(matches!(&refusal, Some(SwapError::Storage(error)) if error.is_full()), "{refusal:?}");

    // The store tries again and again, and that lets nothing in.
    for _ in 0..2 {
        let attempts = rig.sim.no_space_count();
        eventually("it tries again", || offer().is_err() && rig.sim.no_space_count() > attempts);
    }
    assert!(rig.store.stats().memory_used < 510_000, "{:?}", rig.store.stats());

    rig.sim.set_capacity(1 << 30);
    eventually("it resumes", || rig.store.stats().memory_used < 100_000);
    offer().unwrap();
    rig.settle();
    let stats = rig.store.stats();
    assert!(rig.sim.used_bytes() < stats.disk_bytes * 5 / 4, "partial batches remain: {stats:?}");
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..next));
    rig.assert_empty();
}

// D2
#[test]
fn a_queue_that_needs_merging_drains_on_a_full_disk() {
    let rig = Setup { batch_bytes: 10_000, order: by_priority, ..Setup::default() }.open();
    rig.fill(0, 0..2_000, 100);
    rig.settle();
    let (image, book) = (rig.sim.image(Survival::Nothing), rig.ledger.book.lock().clone());
    assert!(book.batches.len() > 40);
    image.set_hook(|operation| match operation.kind {
        OpKind::Write => Verdict::Fail(Fault::NoSpace),
        _ => Verdict::Proceed,
    });
    // A smaller budget reads fewer runs side by side.
    let rig = Setup { memory_budget: 200_000, ..rig.setup }.recover(image, book);
    assert_eq!(rig.drain(0, 0), ids_by_priority(0..2_000));
    assert!(rig.sim.no_space_count() > 0);
    rig.assert_empty();
}
