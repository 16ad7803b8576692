//! Each sync is needed: every test here holds with it, and fails when the disk ignores it.

use std::sync::Arc;
use std::time::Duration;

use stoplog_repository_wal::{Companion, Durability, Wal, WalError};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::follower::{follow, note, read};
use crate::support::*;

/// Runs `holds` on a new disk twice, with the verdict that it is to give the sync in question.
fn assert_needed(holds: impl Fn(&SimDisk, Verdict) -> bool) {
    assert!(holds(&SimDisk::new(0), Verdict::Proceed), "it fails even with the sync");
    assert!(!holds(&SimDisk::new(0), Verdict::Ignore), "it holds without the sync");
}

/// The log after a power cut, if it opens.
fn after_cut(sim: &SimDisk) -> Option<(Wal<Item>, Arc<Store>)> {
    let image = sim.image(Survival::Nothing);
    let store = Store::open(&image, 1);
    Some((options(&image).companion(store.clone()).open().ok()?, store))
}

fn survives(sim: &SimDisk, key: u64) -> bool {
    after_cut(sim).is_some_and(|(wal, _)| wal.get(key).is_some())
}

/// A running log, and a blob that its unsynced commit of key 1 requires.
fn log_with_requirement(sim: &SimDisk) -> (Wal<Item>, Arc<Store>, Vec<u8>) {
    let store = Store::open(sim, 0);
    let wal = start(options(sim).companion(store.clone()));
    let blob = store.add(&Item::default()).unwrap();
    lazily(&wal, |commit| {
        commit.put(1, Item::default());
        commit.require(|out| out.extend_from_slice(&blob));
    })
    .unwrap();
    (wal, store, blob)
}

#[test]
fn new_journal_files_and_the_directories_that_hold_them() {
    let syncs = [
        (OpKind::Sync, "/log/journals/1.journal"),
        (OpKind::SyncDirectory, JOURNALS),
        (OpKind::SyncDirectory, "/log"),
        (OpKind::SyncDirectory, "/"),
    ];
    for (kind, path) in syncs {
        assert_needed(|sim, verdict| {
            let is_it =
                move |op: &stoplog_storage::sim::Operation| op.kind == kind && op.path == *path;
            sim.set_hook(move |op| if is_it(op) { verdict } else { Verdict::Proceed });
            let wal = options(sim).open().unwrap();
            put(&wal, 1, 20).unwrap();
            survives(sim, 1)
        });
    }
}

#[test]
fn both_journal_files_when_a_commit_follows_a_rotation() {
    for file in ["/log/journals/0.journal", "/log/journals/1.journal"] {
        assert_needed(|sim, verdict| {
            let wal = start(options(sim));
            put_lazily(&wal, 1, 20).unwrap();
            let stall = Stall::next(sim, OpKind::Create, CHECKPOINTS);
            wal.request_checkpoint();
            stall.wait();
            always(sim, OpKind::Sync, file, verdict);
            put(&wal, 2, 20).unwrap();
            survives(sim, 2)
        });
    }
}

#[test]
fn a_checkpoint_and_its_name() {
    for kind in [OpKind::Sync, OpKind::SyncDirectory] {
        assert_needed(|sim, verdict| {
            let wal = start(options(sim));
            put_lazily(&wal, 1, 20).unwrap();
            always(sim, kind, CHECKPOINTS, verdict);
            wal.checkpoint().unwrap();
            survives(sim, 1)
        });
    }
}

#[test]
fn the_name_of_a_checkpoint_that_a_killed_process_left() {
    assert_needed(|sim, verdict| {
        let wal = start(options(sim));
        put_lazily(&wal, 1, 20).unwrap();
        let stall = Stall::next(sim, OpKind::SyncDirectory, CHECKPOINTS);
        wal.request_checkpoint();
        stall.wait();
        let killed = sim.image(Survival::Everything);
        always(&killed, OpKind::SyncDirectory, CHECKPOINTS, verdict);
        let recovery = options::<Item>(&killed).recover(|_| {}).unwrap();
        recovery.wal().sync_to(recovery.wal().position()).unwrap();
        survives(&killed, 1)
    });
}

#[test]
fn the_companion_before_a_journal_sync_and_before_a_checkpoint() {
    let by_sync = |wal: &Wal<Item>| wal.sync_to(wal.position());
    for make_durable in [by_sync, Wal::checkpoint] {
        assert_needed(|sim, verdict| {
            let (wal, _, blob) = log_with_requirement(sim);
            always(sim, OpKind::Sync, STORE, verdict);
            make_durable(&wal).unwrap();
            let (wal, store) = after_cut(sim).unwrap();
            wal.get(1).is_some() && store.is_present(&blob).unwrap()
        });
    }
}

#[test]
fn the_mark_that_settles_a_requirement() {
    assert_needed(|sim, verdict| {
        let (wal, store, blob) = log_with_requirement(sim);
        wal.sync_to(wal.position()).unwrap();
        always(sim, OpKind::Sync, JOURNALS, verdict);
        wal.settle().unwrap();
        store.remove(&blob).unwrap();
        store.sync().unwrap();
        survives(sim, 1)
    });
}

#[test]
fn the_journal_before_a_checkpoint_waits_for_the_follower() {
    assert_needed(|sim, verdict| {
        let (wal, mut follower) = follow(options(sim).follower_patience(AGES), 0);
        put_lazily(&wal, 1, 20).unwrap();
        note(&wal, "a");
        always(sim, OpKind::Sync, JOURNALS, verdict);
        wal.request_checkpoint();
        assert_eq!(read(&mut follower, Duration::MAX).1, ["0 a"]);
        survives(sim, 1)
    });
}

#[test]
fn the_mark_that_erases_a_failed_append() {
    assert_needed(|sim, verdict| {
        let wal = start(options(sim));
        put(&wal, 0, 20).unwrap();
        // The zeros that lie ahead in the file stand in for those that are not written.
        let zeros = Item { body: vec![0; 2000].into(), tally: 0 };
        sim.set_hook(move |op| match op.kind {
            OpKind::Write if op.len > 2000 => Verdict::PartialWrite(100, Fault::Io),
            OpKind::Sync => verdict,
            _ => Verdict::Proceed,
        });
        let refused = commit(&wal, Durability::PowerLoss, |commit| commit.put(1, zeros));
        assert!(matches!(refused, Err(WalError::Storage(_))));
        (0..200).all(|seed| durable_items(&sim.image(Survival::Random(seed))).len() == 1)
    });
}
