//! Stored formats: old ones are opened whole, newer ones refused, and malformed ones survived.

use std::io::read_to_string;
use std::path::Path;
use std::process::Command;

use stoplog_api::{Activation, FlowFile, StateScope};
use stoplog_framework::offline::{Role, Verdict};
use stoplog_framework::{ApplyOptions, Node};
use stoplog_scenarios::{Rig, fixture, take_one};
use stoplog_storage::FileFormat;
use stoplog_storage::sim::{SimDisk, Survival};

use crate::damage::{bytes_of, files, offline};

pub(crate) fn rig_on(disk: SimDisk) -> Rig {
    let mut rig = Rig::new(0);
    rig.move_to(disk);
    rig.define("Picky", Activation::Input, |context, _| {
        context.yield_for(std::time::Duration::from_hours(24));
        Ok(())
    });
    rig
}

/// Takes and drops FlowFiles, which must come in this order and with their content.
fn take(rig: &Rig, hand: &str, numbers: impl IntoIterator<Item = u64>) -> Vec<FlowFile> {
    let (mut session, mut taken) = (rig.session(hand), Vec::new());
    for number in numbers {
        let flowfile = take_one(&mut *session);
        assert_eq!(flowfile.attribute("n"), Some(&*number.to_string()));
        assert_eq!(
            read_to_string(session.read(&flowfile).unwrap()).unwrap(),
            fixture::content(number)
        );
        session.remove(flowfile.clone()).unwrap();
        taken.push(flowfile);
    }
    session.commit_durably().unwrap();
    taken
}

fn assert_opens_whole(directory: &Path) {
    let mut rig = rig_on(fixture::load(directory));
    let report = offline(&rig).verify().unwrap();
    assert_eq!(
        (report.verdict, &*report.flow_name, report.state_keys),
        (Verdict::Clean, "Fixture", 2)
    );
    let mut queues: Vec<_> =
        report.queues.iter().map(|q| (&*q.name, q.role, q.flowfiles)).collect();
    queues.sort_by_key(|queue| queue.0);
    let expected = [
        ("Backlog", Role::Connection, 48),
        ("Done", Role::Connection, 1),
        ("Moved", Role::Connection, 11),
        ("Parked", Role::Connection, 6),
        ("Picky", Role::DeadLetters, 1),
        ("Retired", Role::Orphans, 3),
        ("Suspects", Role::Connection, 0),
    ];
    assert_eq!(queues, expected);
    assert!(report.queues.iter().any(|queue| queue.swapped > 20));

    rig.restart();
    take(&rig, "First", 12..60);
    let moved = [take(&rig, "Second", 1..12), take(&rig, "Out", [0])].concat();
    assert!(moved.iter().all(|flowfile| flowfile.attribute("stage") == Some("first")));
    let parked = take(&rig, "Idle", [97, 98, 99, 101, 102, 103]);
    assert!(parked[3].attribute("heavy") == Some(&fixture::heavy_value()));
    let state = |key| rig.session("In").state(StateScope::Own, key).unwrap().unwrap();
    assert_eq!((state("listed"), state("cursor")), (b"until noon".to_vec(), vec![0, 255]));

    let picky = rig.processor("Picky").identifier;
    let mut reasons = Vec::new();
    let note = |letter: &FlowFile| {
        reasons.extend(letter.attribute(Node::FAILURE_REASON).map(str::to_owned))
    };
    rig.node().visit_flowfiles(&picky, note).unwrap();
    assert!(matches!(&reasons[..], [reason] if reason.contains("it is odd")), "{reasons:?}");
    assert_eq!(rig.node().requeue_dead_letters(&picky).unwrap(), 1);
    assert_eq!(take(&rig, "Picky", [201])[0].attribute("note"), Some("\u{1b}[2J\u{9b}é\n"));

    rig.node().apply(rig.flow(fixture::FLOW), ApplyOptions::default()).unwrap();
    take(&rig, "Older", 301..304);
    rig.assert_back_at_baseline();
}

/// A fixture must have one of everything to prove anything.
fn assert_has_every_form(directory: &Path) {
    let files = fixture::files(directory);
    let of_kind = |kind: &str| -> Vec<_> {
        let is_of_kind = |path: &Path| path.extension().is_some_and(|extension| extension == kind);
        files.iter().filter(|(path, _)| is_of_kind(path)).map(|(_, bytes)| bytes).collect()
    };
    // A manifest starts with the checkpoint that it adds to, and a compacted pack has bit 63 set.
    let is_increment: Vec<_> = of_kind("checkpoint").iter().map(|bytes| bytes[32] > 0).collect();
    let is_compacted: Vec<_> = of_kind("pack").iter().map(|bytes| bytes[19] > 127).collect();
    assert_eq!((is_increment, is_compacted), (vec![false, true], vec![true, false]));
    assert!(of_kind("swap")[0].len() > 3 * 4096);
    assert!(files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < 100_000);
}

fn formats(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_formats")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_fixture_of_every_version_opens_whole() {
    assert!(fixture::all().contains(&fixture::current()));
    for directory in fixture::all() {
        assert_has_every_form(&directory);
        assert_opens_whole(&directory);
    }
}

#[test]
fn a_fixture_that_is_written_now_opens_whole_and_has_the_versions_of_the_last() {
    let directory = tempfile::tempdir().unwrap();
    formats(&["fixture", directory.path().to_str().unwrap()]);
    assert_has_every_form(directory.path());
    assert_opens_whole(directory.path());
    let versions = |directory| -> std::collections::BTreeSet<_> {
        let files = fixture::files(directory).into_iter();
        files
            .filter_map(|(_, bytes)| {
                bytes.first_chunk::<12>().map(|start| start.escape_ascii().to_string())
            })
            .collect()
    };
    let advice = "a format is new or has a new version: run `cargo xtask formats fixture`";
    assert_eq!(versions(directory.path()), versions(&fixture::current()), "{advice}");
}

#[test]
fn a_newer_version_of_any_kind_of_file_is_refused_by_name_and_nothing_is_touched() {
    let base = fixture::load(&fixture::current());
    let last_pack = files(&base, "pack").pop();
    let others = base
        .files_under("/data")
        .into_iter()
        .filter(|path| path.extension().is_some_and(|kind| kind != "pack"));
    for path in others.chain(last_pack) {
        let mut rig = rig_on(base.image(Survival::Everything));
        let old = rig.disk.read(&path);
        let identity = u64::from_le_bytes(*old[12..].first_chunk().unwrap());
        let newer = FileFormat { magic: *old.first_chunk().unwrap(), version: 1000 };
        rig.disk.overwrite(&path, 0, &newer.header(identity));
        let before = bytes_of(&rig.disk);

        let named = format!("{} has format version 1000", path.display());
        let by_node = rig.open().err().expect(&named).to_string();
        let data = stoplog_framework::offline::DataDirectory::open(&rig.settings);
        let by_repair = data.and_then(|data| data.repair()).unwrap_err().to_string();
        assert!(
            by_node.starts_with(&named) && by_repair.starts_with(&named),
            "{by_node}\n{by_repair}"
        );
        assert!(bytes_of(&rig.disk) == before, "{named}, and a file was changed or added");
    }
}

#[test]
fn malformed_data_behind_right_checksums_causes_no_panic_hang_or_huge_allocation() {
    let summary = formats(&["fuzz", "1500"]);
    assert_eq!(summary.matches(" inputs, ").count(), 9, "{summary}");
    assert!(!summary.contains(" 0 refused") && summary.ends_with("\n0 faults\n"), "{summary}");
}
