//! Making a data directory that has one of everything.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use stoplog_api::{Activation, DataSize, ProcessError, StateScope};
use stoplog_framework::ApplyOptions;
use stoplog_scenarios::{Rig, eventually, fixture, take_one, take_some};

use crate::layout;

/// Replaces the repositories in `directory`.
pub(crate) fn write(directory: &Path) -> ExitCode {
    let rig = run_node();
    for repository in fs::read_dir(directory).into_iter().flatten().map(Result::unwrap) {
        if repository.file_name().to_string_lossy().ends_with("_repository") {
            fs::remove_dir_all(repository.path()).unwrap();
        }
    }
    let mut total = 0;
    for file in rig.disk.files_under("/data").iter().filter(|file| !file.ends_with("ballast")) {
        let mut bytes = rig.disk.read(file);
        if file.extension().is_some_and(|extension| extension == "journal") {
            // What follows is zeros, or frames of an earlier use.
            bytes.truncate(layout::journal_frames(&bytes).last().unwrap().end);
        }
        let path = directory.join(file.strip_prefix("/data").unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &bytes).unwrap();
        total += bytes.len();
    }
    println!("wrote {total} bytes to {}", directory.display());
    ExitCode::SUCCESS
}

fn run_node() -> Rig {
    let mut rig = Rig::new(1);
    rig.settings.swap_batch_size = DataSize::from_kb(4);
    rig.set("nifi.flowfile.repository.checkpoint.interval", "1 hour");
    rig.define("Picky", Activation::Input, |_, session| match session.get()? {
        Some(_) => Err(ProcessError::Damaged("it is odd".to_owned())),
        None => Ok(()),
    });
    rig.start(fixture::FLOW);
    let repository = rig.node().repository();
    compact_a_pack(&rig);
    feed(&rig, "Side", 101..102, &[("heavy", &fixture::heavy_value())]);
    feed(&rig, "Odd", 201..202, &[("note", "\u{1b}[2J\u{9b}é\n")]);
    eventually("there is a dead letter", || !rig.node().status().dead_letters.is_empty());
    feed(&rig, "Old", 301..304, &[]);
    let kept: Vec<_> = fixture::FLOW.lines().filter(|line| !line.ends_with("# retired")).collect();
    let options = ApplyOptions { allow_orphans: true, ..ApplyOptions::default() };
    rig.node().apply(rig.flow(&kept.join("\n")), options).unwrap();
    for first in (0..60).step_by(10) {
        feed(&rig, "In", first..first + 10, &[]);
        rig.swapped("Backlog");
    }
    set_state(&rig, "listed", b"until noon");
    let snapshots = || repository.journal().stats().full_snapshots;
    let before = snapshots();
    while snapshots() == before {
        repository.journal().checkpoint().unwrap();
    }
    feed(&rig, "Side", 102..103, &[]);
    repository.journal().checkpoint().unwrap();

    // The journal gets each kind of operation.
    let mut session = rig.session("First");
    for _ in 0..12 {
        let mut flowfile = take_one(&mut *session);
        session.put_attribute(&mut flowfile, "stage", "first").unwrap();
        session.transfer(flowfile, "success").unwrap();
    }
    session.commit_durably().unwrap();
    let mut session = rig.session("Second");
    let original = take_one(&mut *session);
    let clone = session.clone_flowfile(&original).unwrap();
    session.transfer(clone, "success").unwrap();
    session.remove(original).unwrap();
    session.commit_durably().unwrap();
    drop(session);
    feed(&rig, "Side", 103..104, &[]);
    set_state(&rig, "cursor", &[0, 255]);
    rig.stop();
    rig
}

fn compact_a_pack(rig: &Rig) {
    let mut session = rig.session("Side");
    let mut junk = session.create(&[]).unwrap();
    session.write(&mut junk, &[0; 200_000]).unwrap();
    session.transfer(junk, "success").unwrap();
    session.commit_durably().unwrap();
    feed(rig, "Side", 97..100, &[]);
    let mut session = rig.session("Idle");
    take_some(&mut *session, 1).into_iter().for_each(|junk| session.remove(junk).unwrap());
    session.commit_durably().unwrap();
    eventually("the pack is compacted", || rig.node().status().content_bytes < 1000);
}

fn feed(rig: &Rig, door: &str, numbers: std::ops::Range<u64>, more: &[(&str, &str)]) {
    let mut session = rig.session(door);
    for number in numbers {
        let mut flowfile =
            session.create(&[&[("n", &*number.to_string())], more].concat()).unwrap();
        session.write(&mut flowfile, fixture::content(number).as_bytes()).unwrap();
        session.transfer(flowfile, "success").unwrap();
    }
    session.commit_durably().unwrap();
}

fn set_state(rig: &Rig, key: &str, value: &[u8]) {
    let mut session = rig.session("In");
    session.set_state(StateScope::Own, key, Some(value)).unwrap();
    session.commit_durably().unwrap();
}
