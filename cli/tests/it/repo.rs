//! `stoplog repo`, on a copy of the fixture of the current formats.

use std::fs;

use serde_json::Value;
use stoplog_scenarios::fixture;

use crate::place::Place;

fn place_with_fixture() -> Place {
    let place = Place::new();
    for (name, bytes) in fixture::files(&fixture::current()) {
        place.write(&format!("data/{}", name.display()), bytes);
    }
    place
}

/// Runs a command, checks its exit code and returns its standard output.
#[track_caller]
fn output(place: &Place, arguments: &str, code: i32) -> String {
    let [text, _] = place.output(arguments, code);
    assert!(
        !text.contains(|character: char| character.is_control() && character != '\n'),
        "{text:?}"
    );
    text
}

#[track_caller]
fn json(place: &Place, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&output(place, &format!("{arguments} --json"), code)).unwrap()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        phrases.iter().all(|phrase| words.contains(phrase)),
        "not all of {phrases:?} are in:\n{text}"
    );
}

/// Flips a bit in the last file of a kind that holds `mark`, `distance` bytes after it.
fn damage(place: &Place, kind: &str, mark: &[u8], distance: usize) {
    let data = place.path("data");
    for (name, mut bytes) in fixture::files(&data).into_iter().rev() {
        let at = bytes.windows(mark.len()).position(|window| window == mark);
        if let Some(at) = at.filter(|_| name.extension().is_some_and(|extension| extension == kind))
        {
            bytes[at + distance] ^= 1;
            return fs::write(data.join(name), bytes).unwrap();
        }
    }
    panic!("no {kind} has the mark");
}

#[test]
fn inspecting_and_verifying_say_what_is_held_and_change_nothing() {
    let place = place_with_fixture();
    assert_has(
        &output(&place, "repo inspect", 0),
        &[
            "'Fixture' holds 70 FlowFiles and 2 keys",
            "Backlog 48",
            "DEAD LETTERS OF",
            "Picky 1",
            "Retired 3",
            "LARGEST heavy 1",
        ],
    );
    assert_has(&output(&place, "repo verify", 0), &["No damage found in 70 FlowFiles"]);
    assert_has(&output(&place, "repo repair --yes", 0), &["No damage found"]);
    assert_eq!(json(&place, "repo inspect", 0)["attributes"][0]["largest"], 240_000);
    assert_eq!(output(&place, "repo inspect --list Backlog --json", 0).lines().count(), 48);
    assert!(fixture::files(&place.path("data")) == fixture::files(&fixture::current()));
}

#[test]
fn dead_letters_are_listed_with_their_text_escaped_and_are_requeued() {
    let place = place_with_fixture();
    assert_has(
        &output(&place, "repo inspect --list Picky", 0),
        &["it is odd", r"note = \u{1b}[2J\u{9b}é\n"],
    );
    let letter = json(&place, "repo inspect --list Picky", 0);
    assert_eq!(letter["attributes"]["note"], "\u{1b}[2J\u{9b}é\n");
    assert_has(
        &place.run("repo requeue Backlog", 1),
        &["no processor with dead letters is called", "Picky ("],
    );
    assert_has(&output(&place, "repo requeue Picky", 0), &["Requeued 1 dead letter for Picky"]);
    let requeued = json(&place, "repo inspect --list Suspects", 0);
    assert_eq!(requeued["attributes"]["uuid"], letter["attributes"]["uuid"]);
    assert_has(&place.run("repo requeue Picky", 1), &["there is no processor with dead letters"]);
    output(&place, "repo verify", 0);
}

#[test]
fn a_run_that_meets_damage_points_to_verify_and_a_repair_needs_consent() {
    let place = place_with_fixture();
    damage(&place, "journal", b"cursor", 0);
    damage(&place, "pack", b"<item 301>", 0);
    let before = fixture::files(&place.path("data"));
    assert_has(
        &place.run("run", 1),
        &[".journal is damaged at offset", "stoplog repo verify --data-dir data"],
    );
    let said = [
        "2.pack is damaged at offset",
        "content of 1 FlowFile in Retired",
        "would keep 69",
        "repair --yes",
    ];
    assert_has(&output(&place, "repo verify", 3), &said);
    assert_has(&output(&place, "repo repair", 3), &said);
    assert_has(&output(&place, "repo inspect", 3), &["There is damage"]);
    let report = json(&place, "repo verify", 3);
    assert_eq!(
        (&report["verdict"], &report["damage"][0]["cost"]["kind"]),
        (&"repairable".into(), &"commits".into())
    );
    assert!(fixture::files(&place.path("data")) == before, "a file changed");

    assert_has(
        &output(&place, "repo repair --yes", 0),
        &["Repaired: kept 69", "quarantine/repair-1"],
    );
    output(&place, "repo verify", 0);
    let mut node = place.start("run");
    node.wait_for(&["recovered 69 FlowFiles"]);
    node.wait_for(&["is running"]);
    for command in ["inspect", "verify", "repair --yes", "requeue Picky"] {
        assert_has(&place.run(&format!("repo {command}"), 1), &["is in use; stop the node first"]);
    }
    assert!(node.stop().success());
}

#[test]
fn damage_that_cannot_be_repaired_points_to_a_backup() {
    let place = place_with_fixture();
    damage(&place, "checkpoint", b"SLOGCKPT", 100);
    let before = fixture::files(&place.path("data"));
    for command in ["repo verify", "repo repair --yes"] {
        assert_has(&output(&place, command, 4), &["out of date", "from a backup"]);
    }
    assert!(fixture::files(&place.path("data")) == before, "a file changed");
}

#[test]
fn what_is_no_data_directory_is_refused_and_left_alone() {
    let place = Place::new();
    place.write("photos/cat.jpg", "meow");
    for command in ["inspect", "verify", "repair --yes", "requeue Picky"] {
        for directory in ["photos", "absent"] {
            let refusal = place.run(&format!("repo {command} --data-dir {directory}"), 1);
            assert_has(&refusal, &[&format!("{directory} is not a node's data directory")]);
        }
    }
    assert_eq!(
        fs::read_dir(place.path(""))
            .unwrap()
            .chain(fs::read_dir(place.path("photos")).unwrap())
            .count(),
        2
    );
}

/// This needs root.
mod services {
    use super::*;

    #[test]
    fn root_may_read_the_data_of_another_user_but_writes_nothing_there() {
        let place = place_with_fixture();
        place.write("data/flowfile_repository/lock", "");
        let mut chown = std::process::Command::new("chown");
        assert!(chown.args(["-R", "4242"]).arg(place.path("data")).status().unwrap().success());
        let before = fixture::files(&place.path("data"));
        for command in ["run --until-idle", "repo repair --yes", "provenance search"] {
            let [_, refusal] = place.output(command, 1);
            assert_has(&refusal, &["flowfile_repository belongs to user 4242", "runuser"]);
        }
        output(&place, "repo verify", 0);
        assert_eq!(fixture::files(&place.path("data")), before);
    }
}
