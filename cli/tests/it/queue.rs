//! `stoplog queue`, and `stoplog provenance` on a running and on a stopped node.

use std::process::Output;

use serde_json::Value;
use stoplog_scenarios::{Process, eventually};

use crate::place::Place;

const FLOW: &str = "
flowContents:
  processors:
    - name: Receive
      type: ListenHTTP
      properties: {Listening Port: 0, HTTP Headers for Attributes: x-.*}
    - {name: Name, type: UpdateAttribute, properties: {filename: '${\"x-id\"}.txt'}}
  funnels: [{name: Parked}]
  connections:
    - {source: Receive, destination: Name, selectedRelationships: [success]}
    - {name: Old, source: Name, destination: Parked, selectedRelationships: [success]}
";

fn output(place: &Place, arguments: &str) -> Output {
    place.command(arguments).output().unwrap()
}

#[track_caller]
fn text(place: &Place, arguments: &str) -> String {
    let output = output(place, arguments);
    assert!(output.status.success(), "{arguments}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn filenames(place: &Place, arguments: &str) -> Vec<String> {
    let lines = text(place, &format!("queue list --json {arguments}"));
    let flowfiles = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    flowfiles.map(|flowfile| flowfile["filename"].as_str().unwrap().to_owned()).collect()
}

fn start(place: &Place, flow: &str) -> Process {
    place.write("flow.yaml", flow);
    let node = place.start("run flow.yaml --allow-orphans");
    node.url("Receive");
    eventually("the node answers", || output(place, "queue list").status.success());
    node
}

/// A node that has parked `0.txt` to `2.txt`.
fn parked() -> (Process, Place) {
    let place = Place::new();
    let node = start(&place, FLOW);
    for (count, id) in (1..).zip(["0", "1", "2"]) {
        let answer = node.connect("Receive").post(&[("x-id", id)], format!("body {id}").as_bytes());
        assert_eq!(answer.unwrap().status, 200);
        eventually("it is parked", || filenames(&place, "Old").len() == count);
    }
    (node, place)
}

#[test]
fn flowfiles_are_listed_exported_dropped_and_requeued() {
    let (mut node, place) = parked();
    assert_eq!(filenames(&place, "Old --limit 2"), ["0.txt", "1.txt"]);
    assert!(filenames(&place, "Receive->Name").is_empty());
    let package = text(&place, "queue export Old --attribute x-id=1");
    assert!(package.starts_with("NiFiFF3") && package.ends_with("body 1"), "{package}");

    let asked = output(&place, "queue drop Old --attribute x-id=1");
    let said = String::from_utf8(asked.stdout).unwrap();
    assert_eq!(
        (asked.status.code(), &*said),
        (Some(1), "This would drop 1 FlowFile (6 B) from Old.\n")
    );
    assert_eq!(filenames(&place, "Old").len(), 3);
    assert_eq!(
        text(&place, "queue drop Old --attribute x-id=1 --yes"),
        "Dropped 1 FlowFile (6 B) from Old.\n"
    );
    assert!(place.run("queue drop Olde --yes", 1).contains("are named \"Olde\""));

    node.stop();
    assert!(place.run("queue list", 1).contains("no node runs"));
    let _node = start(&place, &FLOW.replace("Old", "New"));
    assert!(
        text(&place, "queue list")
            .lines()
            .any(|row| row.starts_with("Old") && row.contains("orphans"))
    );
    assert!(place.run("queue requeue Old", 1).contains("--to"));
    assert_eq!(
        text(&place, "queue requeue Old --to New"),
        "Requeued 2 FlowFiles (12 B) from the orphans of Old.\n"
    );
    assert_eq!(filenames(&place, "New"), ["0.txt", "2.txt"]);
}

#[test]
fn provenance_says_the_same_of_a_running_and_a_stopped_node() {
    let (mut node, place) = parked();
    let event: Value = serde_json::from_str(&text(&place, "provenance show 1 --json")).unwrap();
    let lineage = format!("lineage {}", event["flowFileUuid"].as_str().unwrap());
    let ask = |commands: &[&str]| {
        Vec::from_iter(commands.iter().map(|it| output(&place, &format!("provenance {it}"))))
    };
    assert_eq!(text(&place, "provenance download 1 --input"), "body 0");
    assert!(text(&place, "provenance replay 3").starts_with("queued as "));
    eventually("the copy is parked", || filenames(&place, "Old").len() == 4);
    let commands = [
        "search",
        "search --type receive --limit 2 --oldest-first --json",
        "search --filename none",
        "show 1",
        &lineage,
        "export --to audit --type RECEIVE",
        "show 99",
        "lineage none",
        "download 0 --input",
        "replay 0",
    ];
    let running = ask(&commands);
    assert_eq!(running.iter().position(|output| !output.status.success()), Some(6), "{running:?}");
    assert_eq!(running[5].stdout, b"exported 3 events in 1 file\n");
    node.stop();
    assert_eq!(ask(&commands), running);

    let files = std::fs::read_dir(place.path("audit")).unwrap();
    let files = Vec::from_iter(files.map(|file| std::fs::read(file.unwrap().path()).unwrap()));
    assert!(files.len() == 2 && files[0] == files[1]);
    assert_eq!(text(&place, "provenance download 1 --input"), "body 0");
    assert!(text(&place, "provenance replay 3").starts_with("queued as "));
}
