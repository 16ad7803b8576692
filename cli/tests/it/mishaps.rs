//! What an operator's slips and a tight volume must not cost.

use std::fs;

use crate::place::Place;

const MOVE: &str = "
flowContents:
  processors:
    - {name: Get, type: GetFile, properties: {Input Directory: in}}
    - {name: Sort, type: RouteOnAttribute, properties: {any: '${filename:isEmpty():not()}'}, autoTerminatedRelationships: [unmatched]}
    - name: Put
      type: PutFile
      scheduledState: ENABLED
      properties: {Directory: out}
      autoTerminatedRelationships: [success, failure]
  connections:
    - {source: Get, destination: Sort, selectedRelationships: [success]}
    - {source: Sort, destination: Put, selectedRelationships: [any], metadataHeapSwapBudget: 64 KB}
";

fn place_with(flow: &str, files: usize, size: usize) -> Place {
    let place = Place::new();
    place.write("flow.yaml", flow);
    (0..files).for_each(|number| place.write(&format!("in/{number}"), vec![b'x'; size]));
    place
}

fn delivered(place: &Place) -> usize {
    fs::read_dir(place.path("out")).unwrap().count()
}

#[test]
fn a_start_without_a_part_of_the_data_is_refused_and_costs_nothing() {
    let place = place_with(&MOVE.replace("ENABLED", "DISABLED"), 2000, 10);
    place.run("run flow.yaml --until-idle", 3);
    place.write("flow.yaml", MOVE);
    for (part, cause) in [
        ("data/flowfile_repository", "has no journal, but"),
        ("data/flowfile_repository/swap", "the file is missing"),
        ("data/content_repository", "holds no content, but"),
    ] {
        fs::rename(place.path(part), place.path("away")).unwrap();
        let log = place.run("run flow.yaml --until-idle", 1);
        assert!(log.contains(cause), "{log}");
        let _ = fs::remove_dir_all(place.path(part));
        fs::rename(place.path("away"), place.path(part)).unwrap();
    }
    place.run("run flow.yaml --until-idle", 0);
    assert_eq!(delivered(&place), 2000);
    let [routes, _] = place.output("provenance search --type ROUTE --limit 0 --json", 0);
    assert_eq!(routes.lines().count(), 2000);
}

#[test]
fn get_file_never_takes_the_nodes_own_files() {
    let place = place_with(MOVE, 1, 10);
    let log = place.run("run flow.yaml --until-idle --data-dir in/data", 0);
    assert!(log.contains("it holds the node's own data"), "{log}");
    assert_eq!(delivered(&place), 1);

    place.write("flow.yaml", MOVE.replace(": in}", ": in/data/flowfile_repository/journals}"));
    let log = place.run("run flow.yaml --until-idle --data-dir in/data", 3);
    assert!(log.contains("journals holds the node's own data"), "{log}");
    place.output("repo verify --data-dir in/data", 0);
}

#[test]
fn a_batch_job_that_leaves_a_file_is_not_done() {
    let place = place_with(MOVE, 1, 2 << 20);
    let log = place.run("run flow.yaml --until-idle --set stoplog.flowfile.max.size=1MB", 3);
    assert!(log.lines().last().unwrap().contains("is left where it is"), "{log}");
}

#[test]
fn a_batch_job_larger_than_its_quota_is_done_piece_by_piece() {
    let flow = MOVE.replace("flowContents:", "flowContents:\n  storageQuota: 3 MB");
    let place = place_with(&flow, 6, 2 << 20);
    place.run("run flow.yaml --until-idle", 0);
    assert_eq!(delivered(&place), 6);
}

#[test]
fn an_export_that_cannot_work_is_found_before_anything_runs() {
    let (place, setting) =
        (place_with(MOVE, 1, 10), "--set stoplog.provenance.export.target=gs://a");
    assert!(place.output(&format!("config check {setting}"), 1)[0].contains("not to gs://"));
    assert!(place.run(&format!("run flow.yaml {setting}"), 1).contains("not to gs://"));
    assert!(!place.path("data").exists());
}

#[test]
fn a_flow_that_logs_its_failures_as_errors_gets_every_one() {
    let flow = "
flowContents:
  processors:
    - {name: Get, type: GetFile, properties: {Input Directory: in}}
    - {name: Say, type: LogMessage, properties: {Log Level: error, Log Message: given up}}
    - {name: Show, type: LogAttribute, properties: {Log Level: warn}, autoTerminatedRelationships: [success]}
  connections:
    - {source: Get, destination: Say, selectedRelationships: [success]}
    - {source: Say, destination: Show, selectedRelationships: [success]}
";
    let log = place_with(flow, 30, 1).run("run flow.yaml --until-idle", 0);
    assert_eq!(["given up", "logging for FlowFile"].map(|it| log.matches(it).count()), [30, 30]);
}
