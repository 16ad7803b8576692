//! Swap files that rot, vanish or cannot be read.

use std::ops::Range;
use std::path::PathBuf;

use parking_lot::Mutex;
use stoplog_storage::StorageError;
use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};
use stoplog_swap::{Item, SwapError};

use crate::rig::{Job, Rig, Setup, by_priority, eventually, ids_by_priority};

const QUARANTINE: &str = "/swap/quarantine";

/// A queue of five batches, each in a file of its own, and the ids in each.
fn five_batches() -> (Rig, Vec<Range<u64>>) {
    let (mut rig, mut next) = (Setup { batch_bytes: 100_000, ..Setup::default() }.open(), 0);
    let mut batches = Vec::new();
    for _ in 0..5 {
        let first = next;
        rig.add_batch(0, &mut next, 1_000);
        batches.push(first..next);
        rig = rig.restart(Survival::Nothing);
    }
    (rig, batches)
}

/// Drains in spite of errors, and returns the ids and the errors.
fn drain_through_errors(rig: &Rig) -> (Vec<u64>, Vec<SwapError>) {
    let (mut ids, mut errors) = (Vec::new(), Vec::new());
    loop {
        let (taken, result) = rig.take(0, 0, 10);
        ids.extend(rig.acknowledge(0, &taken));
        match result {
            Ok(()) if taken.is_empty() => return (ids, errors),
            result => errors.extend(result.err()),
        }
        assert!(errors.len() < 10, "{errors:?}");
    }
}

fn fail_next_read(rig: &Rig, file: PathBuf) {
    let fault = Mutex::new(Some(Verdict::Fail(Fault::Io)));
    rig.sim.set_hook(move |operation| {
        let is_next = operation.kind == OpKind::Read && operation.path == file;
        is_next.then(|| fault.lock().take()).flatten().unwrap_or(Verdict::Proceed)
    });
}

// S4
#[test]
fn a_truncated_batch_is_set_aside_and_a_failed_read_is_repeated() {
    let (rig, batches) = five_batches();
    let files = rig.swap_files();
    rig.sim.truncate(&files[1], 4_096 + 20);
    fail_next_read(&rig, files[2].clone());

    let (ids, errors) = drain_through_errors(&rig);
    assert_eq!(ids, Vec::from_iter((0..batches[4].end).filter(|id| !batches[1].contains(id))));
    assert!(matches!(errors[..], [SwapError::Storage(StorageError::Io { .. })]), "{errors:?}");
    let losses = rig.ledger.book.lock().losses.clone();
    let [loss] = &losses[..] else { panic!("{losses:?}") };
    let payload = batches[1].clone().map(|id| Job::new(id, 0).payload_size()).sum();
    assert_eq!((loss.items, loss.payload), (batches[1].end - batches[1].start, payload));
    assert_eq!(rig.queues[0].stats().lost_items, loss.items);
    assert!(matches!(&loss.cause, StorageError::Damaged { path, .. } if *path == files[1]));
    assert_eq!(rig.sim.read(&rig.sim.files_under(QUARANTINE)[0]).len(), 20);
    assert!(rig.sim.operations() < 200, "{} operations", rig.sim.operations());
    rig.assert_empty();
}

#[test]
fn a_flipped_bit_costs_one_block_and_a_bad_header_nothing() {
    let (rig, batches) = five_batches();
    let files = rig.swap_files();
    rig.sim.flip_bit(&files[0], 3);
    rig.sim.flip_bit(&files[2], 8 * 50_000);

    let ids = rig.drain(0, 0);
    let losses = rig.ledger.book.lock().losses.clone();
    let [loss] = &losses[..] else { panic!("{losses:?}") };
    let id = |index| batches[2].start + u64::from(index);
    let lost = id(loss.indices.start)..id(loss.indices.end);
    assert!((1..40).contains(&loss.items) && loss.items == lost.end - lost.start, "{loss:?}");
    assert_eq!(ids, Vec::from_iter((0..batches[4].end).filter(|id| !lost.contains(id))));
    rig.assert_empty();
}

#[test]
fn a_missing_file_is_a_counted_loss_also_when_sorting_finds_it() {
    let (rig, batches) = five_batches();
    rig.sim.disk().remove_file(&rig.swap_files()[3]).unwrap();
    let rig = rig.restart(Survival::Everything);
    rig.queues[0].set_order(by_priority());

    let mut expected = ids_by_priority(0..batches[4].end);
    expected.retain(|id| !batches[3].contains(id));
    assert_eq!(rig.drain(0, 0), expected);
    assert_eq!(rig.queues[0].stats().lost_items, batches[3].end - batches[3].start);
    rig.assert_empty();
}

#[test]
fn without_a_ledger_damage_fails_one_take_whoever_finds_it() {
    for found_by_sorting in [false, true] {
        let rig = Setup { batch_bytes: 10_000, durable: false, ..Setup::default() }.open();
        rig.fill(0, 0..200, 100);
        rig.settle();
        rig.sim.flip_bit(&rig.swap_files()[0], 8 * 5_000);
        if found_by_sorting {
            rig.queues[0].set_order(by_priority());
        }
        let (ids, errors) = drain_through_errors(&rig);
        assert!(matches!(errors[..], [SwapError::Storage(StorageError::Damaged { .. })]));
        assert_eq!(ids.len() as u64 + rig.queues[0].stats().lost_items, 200);
        rig.assert_empty();
    }
}

#[test]
fn a_take_that_waits_for_a_failing_sort_hears_why() {
    let (rig, batches) = five_batches();
    rig.sim.set_hook(|operation| match operation.kind {
        OpKind::Read => Verdict::Fail(Fault::Io),
        _ => Verdict::Proceed,
    });
    rig.queues[0].set_order(by_priority());
    assert!(rig.take(0, 0, 1).1.unwrap_err().to_string().starts_with("cannot read /swap/"));

    rig.sim.clear_hook();
    eventually("sorting ends unaided", || !rig.queues[0].stats().busy);
    assert_eq!(rig.drain(0, 0), ids_by_priority(0..batches[4].end));
    rig.assert_empty();
}

#[test]
fn the_quarantined_copy_outlives_a_power_cut_thanks_to_both_syncs() {
    let kept_bytes = |ignored: Option<OpKind>| {
        let (rig, _) = five_batches();
        rig.sim.flip_bit(&rig.swap_files()[0], 8 * 5_000);
        rig.sim.set_hook(move |operation| {
            let is_ignored = Some(operation.kind) == ignored;
            let is_ignored = is_ignored && operation.path.starts_with(QUARANTINE);
            if is_ignored { Verdict::Ignore } else { Verdict::Proceed }
        });
        rig.take(0, 0, 1).1.unwrap();
        rig.sim.image(Survival::Nothing).used_bytes_under(QUARANTINE)
    };
    assert!(kept_bytes(None) > 30_000);
    assert_eq!(kept_bytes(Some(OpKind::Sync)), 0);
    assert_eq!(kept_bytes(Some(OpKind::SyncDirectory)), 0);
}
