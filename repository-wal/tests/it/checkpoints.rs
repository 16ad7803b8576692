//! When checkpoints run, what they replace, and how they fail.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_repository_wal::{CheckpointCause, Wal, WalError};
use stoplog_storage::FileFormat;
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::support::*;

/// What the checkpoints alone hold.
fn checkpointed_items(sim: &SimDisk) -> Items {
    let image = sim.image(Survival::Nothing);
    for journal in image.files_under(JOURNALS) {
        image.truncate(journal, FileFormat::HEADER_LEN as u64);
    }
    durable_items(&image)
}

#[test]
fn a_timed_checkpoint_replaces_the_journal() {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).checkpoint_interval(Duration::from_millis(5)));
    for key in 0..3 {
        put_lazily(&wal, key, 20).unwrap();
        eventually(|| wal.stats().checkpoints(CheckpointCause::Time) == key + 1);
        assert_eq!(checkpointed_items(&sim), numbered(0..=key, 20));
    }
}

#[test]
fn a_full_journal_forces_a_checkpoint() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..6, 10_000);
    assert_eq!(checkpointed_items(&sim), Items::new());
    put(&wal, 6, 10_000).unwrap();
    eventually(|| wal.stats().checkpoints(CheckpointCause::Size) == 1);
    assert_eq!(checkpointed_items(&sim), numbered(0..7, 10_000));
}

#[test]
fn recovery_ends_in_a_checkpoint() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..6, 20);
    let sim = sim.power_cut(Survival::Nothing);
    let wal = options::<Item>(&sim).open().unwrap();
    eventually(|| wal.stats().checkpoints(CheckpointCause::Recovery) == 1);
    assert_eq!(checkpointed_items(&sim), numbered(0..6, 20));
}

#[test]
fn a_long_journal_of_few_records_is_checkpointed_early() {
    let wal = start(options(&SimDisk::new(0)).max_journal_size(256 << 20));
    for _ in 0..33 {
        put_lazily(&wal, 1, 1 << 20).unwrap();
    }
    eventually(|| wal.stats().checkpoints(CheckpointCause::Cheap) == 1);
}

#[test]
fn checkpoints_shrink_to_nothing_after_a_drain() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..1000, 1000);
    lazily(&wal, |commit| (0..1000).for_each(|key| commit.delete(key))).unwrap();
    wal.checkpoint().unwrap();
    assert_eq!(sim.used_bytes_under(CHECKPOINTS), 4096);
    assert_eq!(durable_items(&sim), Items::new());
}

/// What power cuts would leave before each change that `work` makes to the disk, and after all.
fn cuts_during(sim: &SimDisk, work: impl FnOnce()) -> (Vec<SimDisk>, Vec<OpKind>) {
    let images = |sim: &SimDisk, seed: u64| {
        [Survival::Nothing, Survival::Everything, Survival::Random(seed)].map(|s| sim.image(s))
    };
    let cuts = Arc::new(Mutex::new((Vec::new(), Vec::new())));
    let (disk, found) = (sim.clone(), Arc::clone(&cuts));
    sim.set_hook(move |op| {
        if op.kind.changes_disk() && op.kind != OpKind::CreateDirectory {
            let mut found = found.lock();
            found.0.extend(images(&disk, op.number));
            found.1.push(op.kind);
        }
        Verdict::Proceed
    });
    work();
    sim.clear_hook();
    let mut cuts = std::mem::take(&mut *cuts.lock());
    cuts.0.extend(images(sim, 0));
    cuts
}

/// Opens the log, outwaits the checkpoint of its recovery, and closes it.
fn recover(sim: &SimDisk) -> Wal<Item> {
    let wal = options(sim).open().unwrap();
    eventually(|| wal.stats().checkpoints(CheckpointCause::Recovery) == 1);
    wal.close().unwrap();
    wal
}

// J5
#[test]
fn a_cut_at_any_step_of_a_checkpoint_and_again_of_recovery_changes_nothing() {
    // The first makes an increment, the second a full snapshot, and the third an empty one.
    for (deleted, is_full) in [(1, false), (60, true), (100, true)] {
        let sim = SimDisk::new(deleted);
        let wal = start(options(&sim).max_journal_size(1 << 20));
        put_each(&wal, 0..100, 3000);
        wal.checkpoint().unwrap();
        lazily(&wal, |commit| (0..deleted).for_each(|key| commit.delete(key))).unwrap();
        wal.sync_to(wal.position()).unwrap();
        let (expected, snapshots) = (numbered(deleted..100, 3000), wal.stats().full_snapshots);

        let (cuts, steps) = cuts_during(&sim, || wal.checkpoint().unwrap());
        assert_eq!(wal.stats().full_snapshots - snapshots, u64::from(is_full));
        for step in [OpKind::Create, OpKind::Write, OpKind::Rename, OpKind::Remove] {
            assert!(steps.contains(&step));
        }
        for cut in cuts {
            let (again, _) = cuts_during(&cut, || assert_eq!(items(&recover(&cut)), expected));
            assert!(!is_full || cut.used_bytes_under(CHECKPOINTS) < 200_000, "an old one is left");
            for cut in again {
                assert_eq!(items(&options(&cut).open().unwrap()), expected);
            }
        }
    }
}

// J5
#[test]
fn a_cut_at_any_step_of_the_first_start_leaves_a_log_that_starts() {
    let sim = SimDisk::new(0);
    for cut in cuts_during(&sim, || drop(recover(&sim))).0 {
        put(&options(&cut).open().unwrap(), 1, 20).unwrap();
        assert_eq!(durable_items(&cut), numbered([1], 20));
    }
}

// J7
#[test]
fn a_stalled_checkpoint_slows_writers_and_is_never_overtaken() {
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).checkpoint_interval(Duration::from_millis(5)));
    let before = sim.files_under(CHECKPOINTS);
    std::thread::scope(|scope| {
        let stall = Stall::next(&sim, OpKind::Rename, CHECKPOINTS);
        put(&wal, 0, 1000).unwrap();
        stall.wait();
        let writer = scope.spawn(|| put_each(&wal, 1..1000, 1000));
        eventually(|| wal.stats().journal_bytes_written > CAP - 1000);
        linger();
        assert!(!writer.is_finished());
        assert!(sim.used_bytes_under(JOURNALS) <= 2 * CAP);
        let mut finished = sim.files_under(CHECKPOINTS);
        finished.retain(|path| path.extension().unwrap() != "tmp");
        assert_eq!(finished, before);
        let killed = sim.image(Survival::Everything);
        assert_eq!(items(&options(&killed).open().unwrap()), items(&wal));
    });
    let killed = sim.power_cut(Survival::Everything);
    assert_eq!(items(&options(&killed).open().unwrap()), numbered(0..1000, 1000));
}

#[test]
fn a_checkpoint_holds_the_records_as_they_were_at_its_cut() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..4, 2000);
    let stall = Stall::next(&sim, OpKind::Create, CHECKPOINTS);
    wal.request_checkpoint();
    stall.wait();
    let refused = lazily(&wal, |commit| {
        commit.delete(3);
        commit.patch(0, |out| out.push(MALFORMED));
    });
    assert!(matches!(refused, Err(WalError::BadPatch(0, _))));
    lazily(&wal, |commit| {
        commit.patch(0, |out| out.extend([ADD, 1]));
        commit.delete(1);
        commit.put(2, Item::default());
        commit.put(4, Item::default());
    })
    .unwrap();
    let finished = wal.stats().checkpoints(CheckpointCause::Request);
    drop(stall);
    eventually(|| wal.stats().checkpoints(CheckpointCause::Request) > finished);
    assert_eq!(checkpointed_items(&sim), numbered(0..4, 2000));
    wal.checkpoint().unwrap();
    assert_eq!(checkpointed_items(&sim), items(&wal));
}

#[test]
fn a_checkpoint_that_fails_at_any_step_is_retried_as_the_increment_that_it_was() {
    use OpKind::{Create, Rename, Sync, SyncDirectory, Write};
    for step in [Create, Write, Sync, Rename, SyncDirectory] {
        let (sim, wal) = fresh();
        put(&wal, 1000, 2 << 20).unwrap();
        put_each(&wal, 0..2, 1000);
        wal.checkpoint().unwrap();
        let written = wal.stats().checkpoint_bytes_written;

        always(&sim, step, CHECKPOINTS, Verdict::Fail(Fault::NoSpace));
        lazily(&wal, |commit| {
            commit.delete(0);
            commit.patch(1, |out| out.extend([ADD, 1]));
        })
        .unwrap();
        assert!(matches!(wal.checkpoint(), Err(WalError::Storage(error)) if error.is_full()));
        let error = (2..).find_map(|key| put_lazily(&wal, key, 1000).err()).unwrap();
        assert!(matches!(error, WalError::NeedsCheckpoint(_)), "{error}");
        assert!(error.to_string().contains("No space left"), "{error}");
        assert!(wal.failure().is_none());

        sim.clear_hook();
        eventually(|| put(&wal, 999, 1000).is_ok());
        assert_eq!(durable_items(&sim), items(&wal));
        assert!(wal.stats().checkpoint_bytes_written - written < 2 * CAP, "at {step:?}");
    }
}

#[test]
fn a_log_that_starts_on_a_full_disk_can_be_read_and_resumes_unaided() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..10, 1000);
    let sim = sim.power_cut(Survival::Nothing);
    sim.set_capacity(sim.used_bytes());
    let wal = options(&sim).open().unwrap();
    assert_eq!(items(&wal), numbered(0..10, 1000));
    assert!(matches!(put(&wal, 10, 1000), Err(WalError::NeedsCheckpoint(_))));
    sim.set_capacity(1 << 30);
    eventually(|| put(&wal, 10, 1000).is_ok());
    assert_eq!(durable_items(&sim), numbered(0..11, 1000));
}
