//! `stoplog status` and `stoplog check`.

use serde_json::Value;
use stoplog_scenarios::{Process, eventually};

use crate::place::Place;

const STUCK: &str = r#"
flowContents:
  processors:
    - {name: Make, type: GenerateFlowFile, properties: {File Size: 1 KB, Batch Size: 5}}
    - {name: "Store|\u202e", identifier: store, type: PutFile, scheduledState: DISABLED, properties: {Directory: out}}
  connections:
    - {name: Queue, source: Make, destination: store, selectedRelationships: [success], backPressureObjectThreshold: 5}
"#;

/// The machine's own volume may be in any state.
const NODE: &str = "run flow.yaml --set stoplog.status.sample.interval=50ms \
    --set stoplog.alert.free.space.critical=0 --set stoplog.alert.fill.time=0s";

fn start(place: &Place, settings: &[&str]) -> Process {
    place.write("flow.yaml", STUCK);
    let node = place.start(&format!("{NODE} --set {}", settings.join(" --set ")));
    node.wait_for(&["is running"]);
    node
}

fn ask(place: &Place, arguments: &str) -> (i32, String) {
    let output = place.command(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn check_grades_a_node_and_status_shows_why() {
    let (place, check) = (Place::new(), "check --timeout 120");
    let (code, said) = ask(&place, check);
    assert!(code == 2 && said.starts_with("STOPLOG CRITICAL - no node runs"), "{said}");
    assert_eq!(ask(&place, "check --timeout soon").0, 3);
    assert_eq!(ask(&place, "check --url nowhere").0, 3);

    let mut node = start(&place, &["stoplog.alert.free.space.warning=0"]);
    let (code, said) = ask(&place, check);
    assert!(code == 0 && said.starts_with("STOPLOG OK - no alerts | alerts=0 memory="), "{said}");
    node.stop();

    // A file is in the way of the export's directory.
    place.write("taken", "");
    let export = "stoplog.provenance.export.target=taken/events";
    let often = "stoplog.provenance.export.interval=1s";
    let mut node = start(&place, &["stoplog.alert.free.space.warning=0", export, often]);
    eventually("the export fails", || ask(&place, check).0 == 1);
    assert!(ask(&place, check).1.starts_with("STOPLOG WARNING - provenance cannot be exported"));
    node.stop();

    let settings = ["stoplog.alert.free.space.warning=100", "stoplog.alert.backpressure.time=0s"];
    let node = start(&place, &settings);
    node.wait_for(&["alert: Queue has been under back pressure"]);
    let (code, said) = ask(&place, check);
    let blame = r"the cause is Store¦\u{202e}, which is disabled (and 1 more) | alerts=2 ";
    assert!(code == 2 && said.contains(blame) && said.matches('|').count() == 1, "{said}");
    assert!(said.contains("\nWARNING: the volume of the flowfile, content, provenance repo"));

    let (code, table) = ask(&place, "status");
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!((code, &row[..2], row.last()), (0, &["Queue", "5"][..], Some(&"FULL")), "{table}");
    assert!(table.contains("\nCRITICAL: Queue") && !table.contains(['\u{1b}', '\u{202e}']));
    let all: Value = serde_json::from_str(&ask(&place, "status --json").1).unwrap();
    assert_eq!(all["processGroupStatus"]["aggregateSnapshot"]["bytesQueued"], 5 * 1024);
    assert_eq!(all["alerts"][0]["cause"]["id"], "store");
}
