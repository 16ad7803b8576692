//! What opening a log reads, decodes and allows.

use stoplog_repository_wal::{Commit, Durability, Options, Progress, Wal, WalError};
use stoplog_storage::StorageError;
use stoplog_storage::sim::{SimDisk, Survival};

use crate::support::*;

#[test]
fn a_second_open_is_refused_until_the_first_is_closed() {
    let (sim, directory) = (SimDisk::new(0), tempfile::tempdir().unwrap());
    let real = || Options::new(directory.path());
    for options in [&real as &dyn Fn() -> Options<Item>, &|| options(&sim)] {
        let first = options().open().unwrap();
        put(&first, 1, 20).unwrap();
        assert!(matches!(options().open(), Err(WalError::Storage(StorageError::Locked(_)))));
        first.close().unwrap();
        assert_eq!(items(&options().open().unwrap()), numbered([1], 20));
    }
}

#[test]
fn only_survivors_are_decoded() {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).max_journal_size(8 << 20));
    put_each(&wal, 0..2000, 500);
    wal.checkpoint().unwrap();
    put_each(&wal, 1000..3000, 500);
    let dropped = (0..3000).filter(|key| key % 100 != 0);
    commit(&wal, Durability::PowerLoss, |commit| dropped.for_each(|k| commit.delete(k))).unwrap();

    let mut reports = Vec::new();
    let recovery = options(&sim.image(Survival::Nothing)).recover(|report| reports.push(report));
    assert_eq!(DECODED.get(), 0);
    let wal = recovery.unwrap().replay(|_, _| Ok::<_, WalError>(())).unwrap();
    assert_eq!(items(&wal), numbered((0..3000).step_by(100), 500));
    assert_eq!(DECODED.get(), 30);
    assert!(matches!(reports[0], Progress::Reading { bytes: 1.. }));
    assert_eq!(reports.last(), Some(&Progress::Restoring { done: 30, total: 30 }));
}

#[test]
fn half_rebuilt_records_stay_within_the_recovery_memory() {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).max_journal_size(8 << 20));
    put_each(&wal, 0..500, 1000);
    // Every record is begun before any is finished.
    let patch = |commit: &mut Commit<Item>| {
        (0..500).for_each(|key| commit.patch(key, |out| out.extend([ADD, 1])));
    };
    commit(&wal, Durability::PowerLoss, patch).unwrap();

    let (mut handed_out, mut most_pending) = (Items::new(), 0);
    let options = options(&sim.image(Survival::Nothing)).recovery_memory(20_000);
    let replayed = options.recover(|_| {}).unwrap().replay(|key, item| {
        most_pending = most_pending.max(DECODED.get() - handed_out.len());
        assert!(handed_out.insert(key, item).is_none());
        Ok::<_, WalError>(())
    });
    replayed.unwrap();
    assert_eq!(handed_out, items(&wal));
    assert_eq!(most_pending, 20);
}

#[test]
fn an_adopted_record_is_updated_and_forked_and_outlives_its_source() {
    let sim = SimDisk::new(0);
    let open = |sim: &SimDisk| options(sim).companion(Store::open(sim, 1)).open().unwrap();
    let store = Store::open(&sim, 0);
    let wal = start(options(&sim).companion(store.clone()));
    let versions = [0, 1, 2, 3].map(|tally| Item::new(1, 5000).plus(tally));
    let locator = store.add(&versions[0]).unwrap();
    let position = commit(&wal, Durability::PowerLoss, |commit| {
        commit.adopt(1, &locator, &versions[0], versions[1].clone());
        commit.update(1, &versions[1], versions[2].clone());
        commit.fork(2, 1, &versions[2], versions[3].clone());
        commit.delete(1);
    });
    let expected = Items::from([(2, versions[3].clone())]);
    assert_eq!(items(&open(&sim.image(Survival::Nothing))), expected);
    assert!(*store.checkpointed.lock() < position.clone().unwrap());
    wal.checkpoint().unwrap();
    assert!(*store.checkpointed.lock() >= position.unwrap());
    store.remove(&locator).unwrap();
    wal.checkpoint().unwrap();
    assert_eq!(items(&open(&sim.image(Survival::Nothing))), expected);
}

#[test]
fn a_record_whose_source_is_lost_stays_lost_and_harms_no_other() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..3, 100_000);
    wal.checkpoint().unwrap();
    let (store, item) = (Store::open(&sim, 0), Item::default());
    let locator = store.add(&item).unwrap();
    lazily(&wal, |commit| commit.adopt(1, &locator, &item, item.clone())).unwrap();
    drop(wal);
    let error = options::<Item>(&sim).open().err().unwrap();
    assert!(error.to_string().contains("no companion"), "{error}");

    store.remove(&locator).unwrap();
    let wal = start(options(&sim).companion(store));
    assert_eq!(items(&wal), numbered([0, 2], 100_000));
    assert_eq!(durable_items(&sim), numbered([0, 2], 100_000));
}

#[test]
fn recovery_ends_before_a_commit_whose_requirement_is_missing() {
    let sim = SimDisk::new(0);
    let store = Store::open(&sim, 0);
    let wal = start(options(&sim).companion(store.clone()));
    let blobs = [0, 1, 2].map(|key| {
        let blob = store.add(&Item::new(key, 20)).unwrap();
        lazily(&wal, |commit| {
            commit.put(key, Item::new(key, 20));
            commit.require(|out| out.extend_from_slice(&blob));
        })
        .unwrap();
        blob
    });
    store.remove(&blobs[1]).unwrap();
    let sim = sim.power_cut(Survival::Everything);
    let wal = options(&sim).companion(Store::open(&sim, 1)).open().unwrap();
    put(&wal, 5, 20).unwrap();
    assert_eq!(durable_items(&sim), numbered([0, 5], 20));
}

/// Recovers two records, and lets `spill` fill a commit when the first is handed out.
fn spilling(sim: &SimDisk, spill: impl Fn(&mut Commit<Item>)) -> Result<Wal<Item>, WalError> {
    let recovery = options(sim).recover(|_| {})?;
    let wal = recovery.wal().clone();
    recovery.replay(|key, _| {
        assert!(matches!(put(&wal, 9, 20), Err(WalError::Recovering)));
        let mut commit = Commit::new();
        if key == 0 {
            spill(&mut commit);
        }
        wal.spill(&mut commit).map(drop)
    })
}

#[test]
fn a_spill_during_replay_is_checkpointed_unless_it_takes_a_survivors_key() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..2, 20);
    drop(wal);
    let clash = spilling(&sim, |commit| commit.put(1, Item::default()));
    assert!(matches!(clash, Err(WalError::SpilledOver(1))));
    assert_eq!(durable_items(&sim), numbered(0..2, 20));

    let wal = spilling(&sim, |commit| {
        commit.delete(0);
        commit.put(7, Item::new(7, 20));
    });
    wal.unwrap().settle().unwrap();
    assert_eq!(durable_items(&sim), numbered([1, 7], 20));
}
