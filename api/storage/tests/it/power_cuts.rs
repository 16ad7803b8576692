use std::collections::BTreeSet;

use stoplog_storage::OpenMode;
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use crate::{durable_file, path, synced_file};

/// Every file, as `path=contents`.
fn describe(sim: &SimDisk) -> String {
    let files = sim.files_under("/").into_iter();
    let files = files.map(|file| format!("{}={}", file.display(), sim.read(&file).escape_ascii()));
    files.collect::<Vec<_>>().join(" ")
}

fn random_images(sim: &SimDisk) -> impl Iterator<Item = SimDisk> {
    (0..500).map(|seed| sim.image(Survival::Random(seed)))
}

#[track_caller]
fn assert_outcomes(sim: &SimDisk, expected: &[&str]) {
    let outcomes: BTreeSet<_> = random_images(sim).map(|image| describe(&image)).collect();
    assert_eq!(outcomes, expected.iter().map(|outcome| outcome.to_string()).collect());
}

#[test]
fn a_name_needs_its_directory_synced_and_so_does_that_directory() {
    let sim = SimDisk::new(1);
    stoplog_storage::FileSystem::create_directory(&sim, path("d")).unwrap();
    synced_file(&sim, "d/f", b"x");
    sim.disk().sync_directory(path("/d")).unwrap();
    assert_eq!(describe(&sim.image(Survival::Nothing)), "");
    assert_outcomes(&sim, &["", "/d/f=x"]);
    sim.disk().sync_directory(path(".")).unwrap();
    assert_outcomes(&sim, &["/d/f=x"]);
}

#[test]
fn a_synced_name_does_not_sync_the_bytes() {
    let sim = SimDisk::new(1);
    sim.disk().open(path("/f"), OpenMode::CreateNew).unwrap().write_all_at(b"x", 0).unwrap();
    sim.disk().sync_directory(path("/")).unwrap();
    assert_outcomes(&sim, &["/f=", "/f=\\x00", "/f=x"]);
}

#[test]
fn a_rename_is_atomic() {
    let sim = SimDisk::new(1);
    durable_file(&sim, "/f", b"old");
    synced_file(&sim, "/t", b"new");
    sim.disk().rename(path("/t"), path("/f")).unwrap();
    assert_outcomes(&sim, &["/f=old", "/f=old /t=new", "/f=new"]);
    sim.disk().create_directories(path("/d")).unwrap();
    sim.disk().rename(path("/f"), path("/d/f")).unwrap();
    synced_file(&sim, "/f", b"next");
    assert_outcomes(&sim, &["/f=new", "/d/f=new", "/d/f=new /f=next"]);
    sim.disk().sync_directory(path("/d")).unwrap();
    assert_outcomes(&sim, &["/d/f=new", "/d/f=new /f=next"]);
}

#[test]
fn unrelated_names_survive_in_any_order() {
    let sim = SimDisk::new(1);
    durable_file(&sim, "/a", b"1");
    synced_file(&sim, "/b", b"2");
    sim.disk().remove_file(path("/a")).unwrap();
    assert_outcomes(&sim, &["/a=1", "/a=1 /b=2", "/b=2", ""]);
    assert_eq!(sim.image(Survival::Nothing).used_bytes(), 4096);
}

#[test]
fn truncations_and_holes_may_be_undone() {
    let sim = SimDisk::new(1);
    let file = durable_file(&sim, "/f", b"abc");
    file.set_size(2).unwrap();
    file.punch_hole(0, 1).unwrap();
    assert_outcomes(&sim, &["/f=abc", "/f=ab", "/f=\\x00bc", "/f=\\x00b"]);
    file.sync().unwrap();
    assert_outcomes(&sim, &["/f=\\x00b"]);
}

#[test]
fn writes_are_torn_and_reordered_but_harm_no_other_byte() {
    let sim = SimDisk::new(1);
    let file = durable_file(&sim, "/f", &[1; 10_000]);
    file.write_all_at(&[2; 3000], 100).unwrap();
    file.write_all_at(&[3; 3000], 6000).unwrap();
    let (mut reordered, mut torn_within_a_sector, mut whole) = (false, false, false);
    for bytes in random_images(&sim).map(|image| image.read("/f")) {
        assert_eq!(bytes.len(), 10_000);
        let written = sim.read("/f");
        assert!(bytes.iter().zip(&written).all(|(left, written)| *left == 1 || left == written));
        reordered |= !bytes.contains(&2) && bytes.contains(&3);
        torn_within_a_sector |= bytes[512] != bytes[1023];
        whole |= bytes == written;
    }
    assert!(reordered && torn_within_a_sector && whole);
    let replay = || sim.image(Survival::Random(77)).read("/f");
    assert_eq!(replay(), replay());
}

#[test]
fn a_kill_keeps_everything_unsynced_and_frees_locks() {
    let sim = SimDisk::new(1);
    let file = durable_file(&sim, "/f", b"a");
    let _lock = sim.disk().lock_directory(path("/")).unwrap();
    file.write_all_at(b"b", 1).unwrap();
    let image = sim.image(Survival::Everything);
    file.write_all_at(b"later", 0).unwrap();
    assert_eq!(describe(&image), "/f=ab /lock=");
    assert_eq!(describe(&image.image(Survival::Nothing)), "/f=a");
    image.disk().lock_directory(path("/")).unwrap();
    image.disk().open(path("/f"), OpenMode::Write).unwrap().sync().unwrap();
    assert_eq!(describe(&image.image(Survival::Nothing)), "/f=ab");
    assert_eq!(describe(&sim.image(Survival::Nothing)), "/f=a");
}

#[test]
fn a_disk_that_lost_power_is_dead() {
    let sim = SimDisk::new(1);
    let file = durable_file(&sim, "/f", b"a");
    let image = sim.power_cut(Survival::Everything);
    assert!(file.sync().is_err() && file.write_all_at(b"b", 0).is_err());
    assert!(file.read_at(&mut [0], 0).is_err() && sim.disk().metadata(path("/f")).is_err());
    assert_eq!(image.disk().metadata(path("/f")).unwrap().len, 1);
}

#[test]
fn a_failed_sync_loses_its_pages_until_they_are_written_again() {
    let sim = SimDisk::new(1);
    let file = durable_file(&sim, "/f", b"abc");
    file.write_all_at(b"XY", 0).unwrap();
    sim.set_hook(|_| Verdict::Fail(Fault::Io));
    assert!(file.sync().is_err());
    sim.clear_hook();
    file.write_all_at(b"Y", 1).unwrap();
    file.sync().unwrap();
    assert_eq!(describe(&sim), "/f=XYc");
    assert_outcomes(&sim, &["/f=aYc"]);
}

#[test]
fn directories_become_durable_wherever_an_earlier_attempt_died() {
    for last_step in 0.. {
        let sim = SimDisk::new(1);
        let verdict = [Verdict::Proceed, Verdict::Fail(Fault::Io)];
        sim.set_hook(move |operation| verdict[usize::from(operation.number > last_step)]);
        let finished = sim.disk().create_directories(path("/a/b/c")).is_ok();
        let disk = sim.image(Survival::Everything);
        disk.disk().create_directories(path("/a/b/c")).unwrap();
        let after_cut = disk.image(Survival::Nothing).disk();
        assert!(after_cut.metadata(path("/a/b/c")).is_ok(), "died after step {last_step}");
        if finished {
            break;
        }
    }
}

#[test]
fn an_ignored_sync_does_nothing() {
    for ignored in [OpKind::Sync, OpKind::SyncDirectory] {
        let sim = SimDisk::new(1);
        sim.set_hook(move |op| if op.kind == ignored { Verdict::Ignore } else { Verdict::Proceed });
        durable_file(&sim, "/f", b"x");
        let expected = if ignored == OpKind::Sync { "/f=" } else { "" };
        assert_eq!(describe(&sim.image(Survival::Nothing)), expected);
    }
}
