//! Torn tails are trimmed; anything else is reported and left as it is.

use std::path::{Path, PathBuf};

use stoplog_repository_wal::WalError;
use stoplog_storage::sim::{OpKind, SimDisk, Survival};
use stoplog_storage::{FileFormat, StorageError};

use crate::support::*;

/// Why opening fails, which an offline check must agree with and neither may change a file for.
fn refusal(sim: &SimDisk) -> StorageError {
    let before = contents(sim);
    let Err(WalError::Storage(error)) = options::<Item>(sim).open() else { panic!("it opened") };
    let checked = options::<Item>(sim).recover(|_| {}).err().unwrap();
    assert_eq!(checked.to_string(), error.to_string());
    assert!(contents(sim) == before, "a file changed");
    error
}

fn damage(sim: &SimDisk) -> (PathBuf, u64) {
    match refusal(sim) {
        StorageError::Damaged { path, offset, .. } => (path, offset),
        other => panic!("{other}"),
    }
}

fn with_flipped_bit(sim: &SimDisk, path: &Path, bit: u64) -> SimDisk {
    let copy = sim.image(Survival::Everything);
    copy.flip_bit(path, bit);
    copy
}

/// A hundred synced commits, and where each lies.
fn hundred_commits() -> (SimDisk, Vec<(PathBuf, u64, u64)>) {
    let (sim, wal) = fresh();
    let places = (0..100).map(|key| locate(&sim, || put(&wal, key, 20).unwrap())).collect();
    (sim.power_cut(Survival::Everything), places)
}

// J1
#[test]
fn a_commit_torn_at_any_byte_is_wholly_absent() {
    let (sim, wal) = fresh();
    put_each(&wal, 0..100, 20);
    let (path, offset, len) = locate(&sim, || {
        lazily(&wal, |commit| {
            commit.delete(7);
            commit.put(100, Item::new(100, 20));
            commit.patch(8, |out| out.extend([ADD, 1]));
        })
    });
    for (kept, zeros) in (0..len).flat_map(|kept| [(kept, 0), (kept, 4096)]) {
        let torn = sim.image(Survival::Everything);
        torn.truncate(&path, offset + kept);
        torn.overwrite(&path, offset + kept, &vec![0; zeros]);
        let wal = options(&torn).open().unwrap();
        assert_eq!(items(&wal), numbered(0..100, 20), "{kept} bytes and {zeros} zeros");
        put(&wal, 200, 20).unwrap();
        assert_eq!(durable_items(&torn), numbered((0..100).chain([200]), 20));
    }
}

// J2
#[test]
fn any_flipped_bit_in_a_synced_commit_is_reported_with_its_place() {
    let (sim, places) = hundred_commits();
    for (path, offset, len) in [&places[0], &places[9], &places[99]] {
        for bit in offset * 8..(offset + len) * 8 {
            assert_eq!(damage(&with_flipped_bit(&sim, path, bit)), (path.clone(), *offset));
        }
    }
}

// J2
#[test]
fn salvage_says_what_it_gives_up_before_it_acts() {
    let (sim, places) = hundred_commits();
    let (path, offset, len) = &places[9];
    for byte in [0, len - 1] {
        let sim = with_flipped_bit(&sim, path, (offset + byte) * 8);
        let (before, refused) = (contents(&sim), refusal(&sim));
        let recovery = options::<Item>(&sim).salvage().recover(|_| {}).unwrap();
        let loss = recovery.loss().unwrap();
        assert_eq!((loss.damage.to_string(), loss.later_commits), (refused.to_string(), 90));
        assert!(loss.bytes >= 91 * len);
        assert!(contents(&sim) == before);

        let wal = recovery.replay(|_, _| Ok::<_, WalError>(())).unwrap();
        put(&wal, 200, 20).unwrap();
        assert_eq!(durable_items(&sim), numbered((0..9).chain([200]), 20));
    }
    assert!(options::<Item>(&sim).salvage().recover(|_| {}).unwrap().loss().is_none());
}

#[test]
fn damage_on_either_side_of_a_rotation_is_placed_in_its_own_file() {
    let (sim, wal) = fresh();
    let places = [0, 1].map(|key| locate(&sim, || put_lazily(&wal, key, 30_000).unwrap()));
    let stall = Stall::next(&sim, OpKind::Create, CHECKPOINTS);
    wal.request_checkpoint();
    stall.wait();
    let first_in_next = &locate(&sim, || put(&wal, 2, 20).unwrap());
    assert_ne!(places[1].0, first_in_next.0);
    for (path, offset, len) in [&places[1], first_in_next] {
        for byte in [0, len - 1] {
            let sim = with_flipped_bit(&sim, path, (offset + byte) * 8);
            assert_eq!(damage(&sim), (path.clone(), *offset));
        }
    }
}

#[test]
fn damage_is_noticed_behind_a_sync_that_another_commit_overtook() {
    let (sim, wal) = fresh();
    let (path, offset, _) = locate(&sim, || put_lazily(&wal, 0, 20).unwrap());
    std::thread::scope(|scope| {
        let stall = Stall::next(&sim, OpKind::Sync, JOURNALS);
        scope.spawn(|| wal.sync_to(wal.position()).unwrap());
        stall.wait();
        put_lazily(&wal, 1, 20).unwrap();
    });
    assert_eq!(damage(&with_flipped_bit(&sim, &path, offset * 8)), (path, offset));
}

#[test]
fn every_byte_of_a_checkpoint_and_of_a_journal_header_is_checked() {
    let (sim, wal) = fresh();
    put(&wal, 1, 200).unwrap();
    wal.checkpoint().unwrap();
    let checkpoints = sim.files_under(CHECKPOINTS).into_iter().map(|p| (sim.read(&p).len(), p));
    let journals = sim.files_under(JOURNALS).into_iter().map(|p| (FileFormat::HEADER_LEN, p));
    for (len, path) in checkpoints.chain(journals) {
        for byte in 0..len as u64 {
            assert_eq!(damage(&with_flipped_bit(&sim, &path, byte * 8 + byte % 8)).0, path);
            let short = sim.image(Survival::Everything);
            short.truncate(&path, byte);
            assert_eq!(damage(&short).0, path);
        }
    }
}

#[test]
fn a_missing_file_is_never_taken_for_an_earlier_state() {
    let (sim, wal) = fresh();
    put(&wal, 1, 200_000).unwrap();
    wal.checkpoint().unwrap();
    drop(wal);
    let wal = options(&sim).open().unwrap();
    put(&wal, 2, 20).unwrap();
    drop(wal);
    let checkpoints = sim.files_under(CHECKPOINTS);
    assert!(checkpoints.len() > 1);
    let singly =
        checkpoints.iter().cloned().chain(sim.files_under(JOURNALS)).map(|path| vec![path]);
    for missing in singly.chain([checkpoints.clone()]) {
        let copy = sim.image(Survival::Everything);
        missing.iter().for_each(|path| copy.disk().remove_file(path).unwrap());
        let error = refusal(&copy).to_string();
        assert!(error.contains("is missing") || error.contains("No such file"), "{error}");
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_untouched() {
    let (sim, wal) = fresh();
    put(&wal, 1, 20).unwrap();
    let unused = SimDisk::new(0);
    drop(options::<Item>(&unused).recover(|_| {}).unwrap());
    let checkpoint = sim.files_under(CHECKPOINTS).pop().unwrap();
    let journal = Path::new(JOURNALS).join("0.journal");
    for (sim, file) in [(&sim, &checkpoint), (&sim, &journal), (&unused, &journal)] {
        let copy = sim.image(Survival::Everything);
        let magic = *copy.read(file).first_chunk().unwrap();
        copy.overwrite(file, 0, &FileFormat { magic, version: 2 }.header(0));
        let error = refusal(&copy);
        assert!(
            matches!(&error, StorageError::NewerFormat { path, found: 2, supported: 1 } if path == file),
            "{error}"
        );
    }
}
