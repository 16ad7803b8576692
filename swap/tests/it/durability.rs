//! Power cuts, restarts and failed syncs.

use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_storage::StorageError;
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};
use stoplog_swap::{Options, Origin, SwapError};

use crate::ledger::Book;
use crate::rig::{DIRECTORY, Job, Rig, Setup, by_priority, eventually, ids_by_priority};

// S2
#[test]
fn an_urgent_item_overtakes_a_swapped_backlog_across_a_restart() {
    let setup = Setup { batch_bytes: 350_000, queue_budget: 350_000, ..Setup::default() };
    let rig = Setup { order: by_priority, ..setup }.open();
    let job = |id| Job { priority: Job::new(id, 0).priority % 500 + 1, ..Job::new(id, 40) };
    (0..1_000).for_each(|lot| rig.add(0, (lot * 100..lot * 100 + 100).map(job)));
    rig.settle();
    assert!(rig.queues[0].stats().swapped_batches >= 50, "{:?}", rig.queues[0].stats());
    rig.add(0, [Job { priority: 0, ..job(100_000) }]);

    let rig = rig.restart(Survival::Nothing);
    let mut expected = Vec::from_iter(0..100_000);
    expected.sort_by_cached_key(|id| job(*id).priority);
    expected.insert(0, 100_000);
    assert!(rig.drain(0, 0) == expected);
    rig.assert_empty();
}

/// How many batches a power cut inside the ledger's callback would lose, if the disk ignored
/// operations of one kind.
fn batches_lost_in_the_callback(ignored: Option<OpKind>) -> usize {
    let rig = Setup { batch_bytes: 5_000, ..Setup::default() }.open();
    rig.sim.set_hook(move |operation| match Some(operation.kind) == ignored {
        true => Verdict::Ignore,
        false => Verdict::Proceed,
    });
    let cuts = Arc::new(Mutex::new(Vec::new()));
    let (sim, seen) = (rig.sim.clone(), Arc::clone(&cuts));
    *rig.ledger.observer.lock() = Some(Box::new(move |batch| {
        seen.lock().push((sim.image(Survival::Nothing), batch.clone()));
        Ok(())
    }));
    // Each drain removes the file, so that the next round has to make a new name durable.
    for round in 0..3 {
        rig.fill(0, round * 200..round * 200 + 200, 100);
        rig.drain(0, 0);
    }
    let cuts = std::mem::take(&mut *cuts.lock());
    assert!(cuts.len() > 20);
    let lost = cuts.into_iter().filter(|(image, batch)| {
        let (after, mut items) = (rig.setup.open_on(image.clone(), Book::default()), 0);
        after.store.read_batch(batch, |_| items += 1).is_err() || items != batch.items()
    });
    lost.count()
}

// S3
#[test]
fn a_batch_is_durable_before_the_ledger_hears_of_it() {
    assert_eq!(batches_lost_in_the_callback(None), 0);
}

#[test]
fn a_batch_needs_the_sync_of_its_file_and_of_its_directory() {
    assert!(batches_lost_in_the_callback(Some(OpKind::Sync)) > 0);
    assert!(batches_lost_in_the_callback(Some(OpKind::SyncDirectory)) > 0);
}

// S3
#[test]
fn a_power_cut_at_any_step_leaves_each_item_once() {
    let setup = Setup { memory_budget: 1 << 20, batch_bytes: 2_500, ..Setup::default() };
    let rig = Setup { order: by_priority, ..setup }.open();
    let cuts = Arc::new(Mutex::new(Vec::new()));
    let (sim, ledger, seen) = (rig.sim.clone(), Arc::clone(&rig.ledger), Arc::clone(&cuts));
    rig.sim.set_hook(move |operation| {
        if operation.kind.changes_disk() {
            let book = ledger.book.lock();
            let survivals = [Survival::Nothing, Survival::Random(operation.number)];
            seen.lock().extend(survivals.map(|survival| (sim.image(survival), book.clone())));
        }
        Verdict::Proceed
    });
    rig.fill(0, 0..200, 100);
    rig.settle();
    assert!(rig.store.stats().bytes_written > 200 * 150, "nothing was merged");
    let order = rig.drain(0, 0);
    rig.sim.clear_hook();
    assert_eq!(order, ids_by_priority(0..200));

    let cuts = std::mem::take(&mut *cuts.lock());
    assert!(cuts.len() > 100);
    for (image, book) in cuts {
        let swapped = book.batches.values().map(|(_, batch, _)| batch.items() as usize);
        let count = swapped.sum::<usize>() + book.resident.len();
        let after = rig.setup.recover(image, book);
        // The cut came while filling or while draining.
        let ids = after.drain(0, 0);
        assert!(ids == ids_by_priority(0..count as u64) || ids == order[200 - count..]);
        after.assert_empty();
    }
}

#[test]
fn a_file_is_not_trusted_after_a_failed_sync() {
    let rig = Setup { batch_bytes: 5_000, ..Setup::default() }.open();
    rig.fill(0, 0..100, 100);
    rig.settle();
    let fault = Mutex::new(Some(Verdict::Fail(Fault::Io)));
    rig.sim.set_hook(move |operation| match operation.kind {
        OpKind::Sync => fault.lock().take().unwrap_or(Verdict::Proceed),
        _ => Verdict::Proceed,
    });
    rig.add(0, (100..1_000).map(|id| Job::new(id, 100)));
    eventually("all is swapped out", || rig.queues[0].stats().swapped_items > 950);
    assert_eq!(rig.swap_files().len(), 2);

    let rig = rig.restart(Survival::Nothing);
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..1_000));
    rig.assert_empty();
}

#[test]
fn items_stay_queued_while_the_ledger_refuses_them() {
    let rig = Setup { batch_bytes: 5_000, ..Setup::default() }.open();
    *rig.ledger.observer.lock() = Some(Box::new(|_| Err("the journal is full".into())));
    rig.fill(0, 0..100, 100);
    let is_refused = |error: SwapError| error.to_string() == "the journal is full";
    eventually("the failure shows", || rig.store.failure().is_some_and(is_refused));
    assert_eq!(rig.queues[0].stats().swapped_items, 0);

    *rig.ledger.observer.lock() = None;
    eventually("swapping resumes", || rig.queues[0].stats().swapped_items > 50);
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..100));
    rig.assert_empty();
}

// S5
#[test]
fn twenty_thousand_batches_restart_unread_and_drain_with_few_descriptors() {
    const FILES: u64 = 100;
    let setup = Setup { batch_bytes: 1, queues: 10, ..Setup::default() };
    let mut rig = setup.open();
    // Every run starts a file of its own.
    for file in 0..FILES {
        (file * 200..file * 200 + 200).for_each(|id| rig.add(id as usize % 10, [Job::new(id, 9)]));
        rig.store.close();
        let book = std::mem::take(&mut *rig.ledger.book.lock());
        rig = setup.open_on(rig.sim.clone(), book);
    }
    assert_eq!(rig.ledger.book.lock().batches.len(), 20_000);
    assert_eq!(rig.swap_files().len() as u64, FILES);

    let rig = rig.restart(Survival::Nothing);
    rig.settle();
    // Only each file's header, for its version.
    assert_eq!(rig.sim.bytes_read_under(DIRECTORY), 24 * FILES);
    assert!(rig.sim.operations() < 5 * FILES, "{} operations", rig.sim.operations());
    for queue in 0..10 {
        assert_eq!(rig.queues[queue].len(), 2_000);
        assert!(rig.drain(queue, 0) == Vec::from_iter((queue as u64..20_000).step_by(10)));
    }
    assert!(rig.sim.peak_open_files() < 40, "{} descriptors", rig.sim.peak_open_files());
    assert_eq!(rig.store.stats().bytes_written, 0);
    rig.assert_empty();
}

// L3
#[test]
fn an_item_larger_than_every_budget_is_written_once_and_delivered() {
    let setup = Setup { memory_budget: 100_000, batch_bytes: 10_000, ..Setup::default() };
    let rig = Setup { queue_budget: 10_000, ..setup }.open();
    rig.fill(0, 0..1, 3 << 20);
    rig.fill(0, 1..3, 10);
    rig.settle();
    assert!((3 << 20..4 << 20).contains(&rig.store.stats().bytes_written));
    assert!(rig.store.stats().memory_used < 100_000);

    let rig = rig.restart(Survival::Nothing);
    assert_eq!(rig.drain(0, 0), [0, 1, 2]);
    assert!(rig.store.stats().bytes_written < 1_000);
    assert!(rig.sim.bytes_read_under(DIRECTORY) < 4 << 20);
    rig.assert_empty();
}

#[test]
fn a_push_after_a_restore_goes_behind_what_was_restored() {
    let rig = Setup { batch_bytes: 1, ..Setup::default() }.open();
    rig.fill(0, 0..5, 10);
    rig.settle();
    let rig = rig.restart(Survival::Nothing);
    rig.journal(0, &Job::new(5, 10));
    rig.queues[0].push(Job::new(5, 10)).unwrap();
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..6));
}

#[test]
fn any_item_of_a_batch_can_be_read_without_restoring_it() {
    let (rig, mut count) = (Setup { batch_bytes: 200_000, ..Setup::default() }.open(), 0);
    rig.add_batch(0, &mut count, 1_000);
    let batch = *rig.ledger.book.lock().batches.keys().next().unwrap();
    let Rig { store, .. } = rig.setup.open_on(rig.sim.image(Survival::Nothing), Book::default());
    let read = |index| store.read_item(Origin { batch, index });
    (0..count).for_each(|id| assert_eq!(read(id as u32).unwrap(), Job::new(id, 1_000)));
    assert!(read(count as u32).unwrap_err().to_string().contains("too few items"));
}

#[test]
fn without_a_ledger_nothing_is_synced_or_kept() {
    let rig = Setup { batch_bytes: 5_000, durable: false, ..Setup::default() }.open();
    rig.fill(0, 0..100, 100);
    rig.settle();
    assert_eq!(rig.sim.image(Survival::Nothing).used_bytes(), 0);
    assert_eq!(rig.swap_files().len(), 1);
    rig.restart(Survival::Everything).assert_empty();
}

#[test]
fn a_second_store_on_a_directory_is_refused_until_the_first_closes() {
    let sim = SimDisk::new(1);
    let open = || Options::<Job>::new(DIRECTORY).disk(sim.disk()).open();
    let first = open().unwrap();
    assert!(matches!(open(), Err(SwapError::Storage(StorageError::Locked(_)))));
    first.close();
    open().unwrap();
}

#[test]
fn a_panic_in_encoding_is_a_failure_and_loses_nothing() {
    let rig = Setup { batch_bytes: 5_000, ..Setup::default() }.open();
    rig.add(0, (0..100).map(|id| Job { body: Job::UNENCODABLE.to_vec(), ..Job::new(id, 0) }));
    eventually("the failure shows", || matches!(rig.store.failure(), Some(SwapError::Panicked(_))));
    let mut ids = Vec::new();
    eventually("all come out", || {
        ids.extend(rig.acknowledge(0, &rig.take(0, 0, 100).0));
        ids.len() == 100
    });
    assert_eq!(ids, Vec::from_iter(0..100));
}
