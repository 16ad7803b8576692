//! Committing: shared syncs, callbacks, and writes or syncs that fail.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::unbounded;
use stoplog_repository_wal::{
    CheckpointCause, Commit, Companion, CompanionError, Durability, WalError,
};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::support::*;

#[test]
fn commits_that_arrive_during_a_sync_share_the_next() {
    let (sim, wal) = fresh();
    let (wal, before) = (&wal, wal.stats().syncs);
    std::thread::scope(|scope| {
        let stall = Stall::next(&sim, OpKind::Sync, JOURNALS);
        let mut writers = vec![scope.spawn(|| put(wal, 0, 20).unwrap())];
        stall.wait();
        writers.extend((1..16).map(|key| scope.spawn(move || put(wal, key, 20).unwrap())));
        eventually(|| wal.stats().records == 16);
        assert!(!writers.iter().any(|writer| writer.is_finished()));
    });
    assert_eq!(wal.stats().syncs - before, 2);
    assert_eq!(durable_items(&sim), numbered(0..16, 20));
}

#[test]
fn threads_lose_no_acknowledged_commit_and_no_patch() {
    for seed in 0..20 {
        let sim = SimDisk::new(seed);
        let wal = start(options(&sim).max_journal_size(4096));
        let acknowledged = AtomicU64::new(0);
        let add = |commit: &mut Commit<Item>| {
            [1, 2]
                .into_iter()
                .for_each(|key| commit.patch(key, |out| out.extend([ADD_TO_BLANK, 1])));
        };
        let image = std::thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    while commit(&wal, Durability::PowerLoss, add).is_ok() {
                        acknowledged.fetch_add(1, SeqCst);
                    }
                });
            }
            eventually(|| acknowledged.load(SeqCst) > 300);
            sim.power_cut(Survival::Random(seed))
        });
        let (items, least) = (durable_items(&image), acknowledged.into_inner());
        assert_eq!(items[&1], items[&2]);
        assert!((least..=least + 6).contains(&items[&1].tally), "{items:?} after {least}");
    }
}

// J3
#[test]
fn a_half_written_commit_is_overwritten_and_can_be_retried() {
    let sim = SimDisk::new(0);
    let wal = &start(options(&sim).max_journal_size(1 << 20));
    put_each(wal, 0..400, 100);
    let (writes, failures) = (AtomicU64::new(0), &AtomicU64::new(0));
    let (report, offsets) = unbounded();
    sim.set_hook(move |op| {
        if !is(op, OpKind::Write, JOURNALS) {
            return Verdict::Proceed;
        }
        let is_commit = (25..1000).contains(&op.len);
        let fails = is_commit && writes.fetch_add(1, SeqCst) == 200;
        report.send((op.offset, fails)).unwrap();
        if fails { Verdict::PartialWrite(op.len as usize / 2, Fault::Io) } else { Verdict::Proceed }
    });
    std::thread::scope(|scope| {
        for keys in (0..8).map(|thread| thread * 50..(thread + 1) * 50) {
            scope.spawn(move || {
                for (key, input) in numbered(keys, 100) {
                    let hop = |commit: &mut Commit<Item>| commit.update(key, &input, input.plus(1));
                    while let Err(error) = commit(wal, Durability::PowerLoss, hop) {
                        assert!(matches!(error, WalError::Storage(_)), "{error}");
                        assert_eq!(wal.get(key), Some(input.clone()));
                        failures.fetch_add(1, SeqCst);
                    }
                }
            });
        }
    });
    assert_eq!(failures.load(SeqCst), 1);
    let mut from_failure = offsets.try_iter().skip_while(|(_, failed)| !failed);
    assert_eq!(from_failure.next().unwrap().0, from_failure.next().unwrap().0);
    let hopped: Items = numbered(0..400, 100).into_iter().map(|(k, v)| (k, v.plus(1))).collect();
    assert_eq!(durable_items(&sim), hopped);
}

#[test]
fn a_full_disk_refuses_commits_only_while_it_is_full() {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).max_journal_size(8 << 20));
    sim.set_capacity(sim.used_bytes());
    let refused = (0..).find(|key| put(&wal, *key, 50_000).is_err()).unwrap();
    assert!(matches!(put(&wal, refused, 50_000), Err(WalError::Storage(error)) if error.is_full()));
    sim.set_capacity(1 << 30);
    put(&wal, 1000, 50_000).unwrap();
    assert_eq!(durable_items(&sim), numbered((0..refused).chain([1000]), 50_000));
}

// J4
#[test]
fn after_a_failed_sync_nothing_is_acknowledged_or_written_until_recovery() {
    let (sim, wal) = fresh();
    put(&wal, 0, 20).unwrap();
    let unsynced = put_lazily(&wal, 1, 20).unwrap();
    once(&sim, OpKind::Sync, JOURNALS, |_| Verdict::Fail(Fault::Io));
    assert!(matches!(put(&wal, 2, 20), Err(WalError::Poisoned(_))));

    let operations = sim.operations();
    let (report, reported) = unbounded();
    wal.on_durable(unsynced, move |result| report.send(result.map_err(Clone::clone)).unwrap());
    let later = [
        put_lazily(&wal, 3, 20).map(drop),
        wal.sync_to(unsynced),
        reported.recv_timeout(AGES).unwrap(),
        wal.settle(),
        wal.checkpoint(),
        wal.failure().map_or(Ok(()), Err),
        wal.close(),
    ];
    for result in later {
        assert!(matches!(&result, Err(WalError::Poisoned(_))), "{result:?}");
        assert!(result.unwrap_err().to_string().contains("cannot sync /log/journals/"));
    }
    assert_eq!(sim.operations(), operations);
    assert_eq!(durable_items(&sim), numbered([0], 20));

    // Without a power cut the lost pages can still be read, so recovery takes them as commits.
    // It must not call them durable on the word of another sync alone.
    let reopened = options(&sim).recover(|_| {}).unwrap();
    reopened.wal().sync_to(reopened.wal().position()).unwrap();
    assert_eq!(durable_items(&sim), numbered(0..3, 20));
    let wal = reopened.replay(|_, _: Item| Ok::<_, WalError>(())).unwrap();
    put(&wal, 4, 20).unwrap();
    assert_eq!(durable_items(&sim), numbered([0, 1, 2, 4], 20));
}

#[test]
fn callbacks_run_once_their_commit_is_durable_even_after_one_has_panicked() {
    let (sim, wal) = fresh();
    let (report, reported) = unbounded();
    wal.on_durable(wal.position(), |_| std::panic::resume_unwind(Box::new(())));
    for key in 0..20 {
        let (sim, report) = (sim.clone(), report.clone());
        wal.on_durable(put_lazily(&wal, key, 20).unwrap(), move |result| {
            report.send((key, result.is_ok(), sim.image(Survival::Nothing))).unwrap();
        });
    }
    for expected in 0..20 {
        let (key, succeeded, image) = reported.recv_timeout(AGES).unwrap();
        assert!(key == expected && succeeded && durable_items(&image).contains_key(&key));
    }
}

#[test]
fn a_companion_that_panics_stops_the_log_and_hangs_nobody() {
    struct Panics(AtomicU64);
    impl Companion<Item> for Panics {
        fn sync(&self) -> Result<(), CompanionError> {
            assert_eq!(self.0.load(SeqCst), 0);
            Ok(())
        }
    }
    let companion = std::sync::Arc::new(Panics(AtomicU64::new(0)));
    let wal = start(options(&SimDisk::new(0)).companion(companion.clone()));
    companion.0.store(1, SeqCst);
    assert!(matches!(put(&wal, 1, 20), Err(WalError::Poisoned(_))));
    assert!(matches!(wal.sync_to(wal.position()), Err(WalError::Poisoned(_))));
}

#[test]
fn an_unawaited_commit_is_synced_by_the_interval_or_by_closing() {
    let (sim, wal) = fresh();
    put_lazily(&wal, 1, 20).unwrap();
    assert_eq!(durable_items(&sim), Items::new());
    wal.close().unwrap();
    assert_eq!(durable_items(&sim), numbered([1], 20));
    assert!(matches!(put(&wal, 2, 20), Err(WalError::Closed)));

    let wal = start(options(&sim).sync_interval(Duration::from_millis(5)));
    for key in 2..5 {
        put_lazily(&wal, key, 20).unwrap();
        eventually(|| durable_items(&sim).contains_key(&key));
    }
}

#[test]
fn an_idle_log_does_no_io() {
    let (sim, tick) = (SimDisk::new(0), Duration::from_millis(1));
    let wal = start(options(&sim).sync_interval(tick).checkpoint_interval(tick));
    put_lazily(&wal, 1, 20).unwrap();
    eventually(|| wal.stats().checkpoints(CheckpointCause::Time) == 1);
    wal.settle().unwrap();
    wal.checkpoint().unwrap();
    let operations = sim.operations();
    linger();
    wal.commit(&mut Commit::new()).unwrap();
    wal.settle().unwrap();
    assert_eq!(sim.operations(), operations);
}
