//! How large the journal gets, and how much checkpoints write.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_repository_wal::{CheckpointCause, Durability, Wal, WalError};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::support::*;

#[test]
fn the_journals_never_pass_twice_the_cap_plus_one_commit() {
    const SMALL_CAP: u64 = 8192;
    for largest in [500, 8000, 40_000] {
        let sim = SimDisk::new(0);
        let watch = Arc::new(Mutex::new((BTreeMap::new(), 0)));
        let watched = Arc::clone(&watch);
        sim.set_hook(move |op| {
            let (sizes, peak) = &mut *watched.lock();
            if is(op, OpKind::SetSize, JOURNALS) {
                sizes.insert(op.path.clone(), op.len);
            } else if is(op, OpKind::Write, JOURNALS) {
                let size = sizes.entry(op.path.clone()).or_default();
                *size = (op.offset + op.len).max(*size);
                *peak = sizes.values().sum::<u64>().max(*peak);
                if op.len > SMALL_CAP && op.number % 3 == 0 {
                    return Verdict::PartialWrite(op.len as usize, Fault::Io);
                }
            }
            Verdict::Proceed
        });
        let wal = &start(options(&sim).max_journal_size(SMALL_CAP));
        std::thread::scope(|scope| {
            for key in 0..6 {
                scope.spawn(move || {
                    let mut rng = fastrand::Rng::with_seed(key);
                    for _ in 0..200 {
                        let len = if rng.u8(..8) == 0 { largest } else { rng.usize(..500) };
                        let outcome = [put, put_lazily][rng.usize(..2)](wal, key, len);
                        assert!(matches!(outcome, Ok(_) | Err(WalError::Storage(_))));
                    }
                });
            }
        });
        wal.checkpoint().unwrap();
        let (sizes, peak) = watch.lock().clone();
        let one_commit = largest as u64 + 40;
        let allowance = if one_commit > SMALL_CAP { one_commit } else { 0 };
        assert!(peak > SMALL_CAP && peak <= 2 * SMALL_CAP + allowance, "{peak} with {largest}");
        assert_eq!(sizes.values().sum::<u64>(), wal.stats().journal_file_bytes);
        assert!(wal.stats().journal_file_bytes <= 2 * SMALL_CAP);
        assert_eq!(durable_items(&sim), items(wal));
    }
}

#[test]
fn an_oversized_commit_that_fails_leaves_no_long_file() {
    let (sim, wal) = fresh();
    once(&sim, OpKind::Write, JOURNALS, |op| Verdict::PartialWrite(op.len as usize - 1, Fault::Io));
    put(&wal, 1, 1 << 20).unwrap_err();
    wal.checkpoint().unwrap();
    assert!(sim.used_bytes_under(JOURNALS) <= 2 * CAP);
}

/// Checkpoint bytes for each journaled byte, while `megabytes` of incompressible updates pass by
/// `resident` megabytes that do not change. No key changes twice between two checkpoints, which is
/// the worst case. Also returns the number of full snapshots.
fn write_amplification(resident: u64, megabytes: u64) -> (f64, u64) {
    const LEN: usize = 4096;
    const PER_MEGABYTE: u64 = 256;
    let sim = SimDisk::new(0);
    let wal = start(options(&sim).max_journal_size(1 << 20));
    let first_moving = resident * PER_MEGABYTE;
    put_each(&wal, 0..first_moving, LEN);
    wal.checkpoint().unwrap();
    let before = wal.stats();
    for update in 0..megabytes * PER_MEGABYTE {
        let key = first_moving + update % (2 * PER_MEGABYTE);
        lazily(&wal, |commit| commit.put(key, Item::new(!update, LEN))).unwrap();
    }
    wal.checkpoint().unwrap();
    let after = wal.stats();
    let forced = |stats: stoplog_repository_wal::Stats| stats.checkpoints(CheckpointCause::Size);
    assert!(forced(after) - forced(before) >= megabytes / 2);
    assert!(sim.used_bytes_under(CHECKPOINTS) <= 2 * after.record_bytes as u64);
    assert!(durable_items(&sim) == items(&wal));
    let written = after.checkpoint_bytes_written - before.checkpoint_bytes_written;
    let journaled = after.journal_bytes_written - before.journal_bytes_written;
    (written as f64 / journaled as f64, after.full_snapshots - before.full_snapshots)
}

// J6: at most 1.1 times the updates.
#[test]
fn a_small_cap_over_a_large_live_set_causes_no_snapshot_storm() {
    let (multiple, snapshots) = write_amplification(200, 100);
    assert!(multiple <= 1.1 && snapshots == 0, "{multiple} times, {snapshots} snapshots");
}

// J6, for long enough that the increments outgrow the live set: at most 2.2 times the updates.
#[test]
fn full_snapshots_add_about_as_much_as_the_increments_that_they_replace() {
    let (multiple, snapshots) = write_amplification(10, 80);
    assert!(multiple <= 2.2 && snapshots >= 3, "{multiple} times, {snapshots} snapshots");
}

// L3
#[test]
fn a_record_larger_than_the_journal_is_stored_and_recovered_without_a_checkpoint_loop() {
    const LEN: usize = 16 << 20;
    let open = |sim: &SimDisk| -> Wal<Item> {
        options(sim).max_journal_size(4096).recovery_memory(1024).open().unwrap()
    };
    let sim = SimDisk::new(0);
    let wal = open(&sim);
    wal.settle().unwrap();
    let stall = Stall::next(&sim, OpKind::Create, CHECKPOINTS);
    put(&wal, 1, LEN).unwrap();
    let only_journaled = sim.image(Survival::Nothing);
    drop(stall);
    eventually(|| wal.stats().checkpoints(CheckpointCause::Size) == 1);
    assert!(sim.used_bytes_under(JOURNALS) <= 2 * 4096);
    linger();
    assert!(wal.stats().checkpoint_bytes_written < LEN as u64 + 4096);

    for image in [only_journaled, sim.image(Survival::Nothing)] {
        let wal = open(&image);
        assert!(items(&wal) == numbered([1], LEN));
        for _ in 0..500 {
            lazily(&wal, |commit| commit.patch(1, |out| out.extend([ADD, 1]))).unwrap();
        }
        assert!(wal.stats().checkpoint_bytes_written < LEN as u64 + 20_000);
        commit(&wal, Durability::PowerLoss, |commit| commit.delete(1)).unwrap();
        wal.checkpoint().unwrap();
        assert!(image.used_bytes() <= 3 * 4096);
    }
}

// L3
#[test]
fn an_unusable_cap_is_refused_before_anything_is_created() {
    for cap in [0, 4095, u64::MAX] {
        let sim = SimDisk::new(0);
        let error = options::<Item>(&sim).max_journal_size(cap).open().err().unwrap().to_string();
        assert!(error.contains(&format!("is {cap} bytes, but must be from 4096")), "{error}");
        assert_eq!(sim.operations(), 0);
    }
}
