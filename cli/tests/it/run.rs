//! `stoplog run`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use stoplog_scenarios::{Item, Process, Signal, eventually};

use crate::place::Place;

const INGEST: &str = "
flowContents:
  name: Ingest
  processors:
    - name: Receive
      type: ListenHTTP
      properties: {Listening Port: 0, HTTP Headers for Attributes: priority|x-.*}
    - {name: Name, type: UpdateAttribute, properties: {filename: '${\"x-id\"}.json'}}
    - name: Store
      type: PutFile
      scheduledState: ENABLED
      properties: {Directory: out, Conflict Resolution Strategy: replace}
      autoTerminatedRelationships: [success]
      retriedRelationships: [failure]
  funnels: [{name: Parked}]
  connections:
    - {source: Receive, destination: Name, selectedRelationships: [success]}
    - source: Name
      destination: Store
      selectedRelationships: [success]
      prioritizers: [PriorityAttributePrioritizer]
    - {source: Store, destination: Parked, selectedRelationships: [failure]}
";

const MOVE: &str = "
flowContents:
  processors:
    - {name: Get, type: GetFile, properties: {Input Directory: in}}
    - name: Put
      type: PutFile
      properties: {Directory: out}
      autoTerminatedRelationships: [success]
      penaltyDuration: 10 ms
  funnels: [{name: Parked}]
  connections:
    - {source: Get, destination: Put, selectedRelationships: [success]}
    - {source: Put, destination: Parked, selectedRelationships: [failure]}
";

fn place_with(flow: &str) -> Place {
    let place = Place::new();
    place.write("flow.yaml", flow);
    place
}

/// The files in a directory that are not hidden, with their content.
fn files(place: &Place, directory: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(place.path(directory)).into_iter().flatten().map(Result::unwrap);
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    let visible = named.filter(|(name, _)| !name.starts_with('.'));
    visible.map(|(name, path)| (name, fs::read(path).unwrap())).collect()
}

/// Posts these items, and returns the files that they should become.
fn post(process: &Process, numbers: std::ops::Range<u64>) -> BTreeMap<String, Vec<u8>> {
    let mut client = process.connect("Receive");
    let post = |number: u64| {
        let (id, body) = (number.to_string(), Item::content(number, number.pow(4) as usize));
        let answer = client.post(&[("x-id", &id), ("priority", &id)], &body).unwrap();
        assert_eq!(answer.status, 200, "{answer:?}");
        (format!("{id}.json"), body)
    };
    numbers.map(post).collect()
}

#[track_caller]
fn assert_says(log: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(log.contains(word), "{word:?} is not in:\n{log}"));
}

#[test]
fn posts_become_files_also_after_a_kill() {
    let place = place_with(&INGEST.replace("ENABLED", "DISABLED"));
    let mut process = place.start("run flow.yaml");
    let mut expected = post(&process, 0..20);
    process.kill();

    place.write("flow.yaml", INGEST);
    let mut process = place.start("run flow.yaml");
    expected.extend(post(&process, 20..30));
    eventually("all files are written", || files(&place, "out").len() == 30);
    assert!(files(&place, "out") == expected);
    process.wait_for(&["the flow \"Ingest\" is running"]);
    assert_eq!(process.stop().code(), Some(0));
    let words = ["recovered 20 FlowFiles", "0 components added, 1 changed", "with 0 FlowFiles"];
    assert_says(&process.log(), &words);
    assert!(!process.log().contains('\u{1b}'));
}

#[test]
fn either_signal_stops_the_node_and_keeps_what_is_queued() {
    let place = place_with(&INGEST.replace("ENABLED", "DISABLED"));
    for (signal, command, queued) in [(Signal::INT, "run flow.yaml", 3), (Signal::TERM, "run", 6)] {
        let mut process = place.start(command);
        post(&process, 0..3);
        process.signal(signal);
        assert_eq!(process.wait().code(), Some(0));
        assert_says(&process.log(), &[&format!("stopped, with {queued} FlowFiles queued")]);
    }
}

/// Begins an upload that never ends, which keeps the listener from stopping for three seconds.
fn stall(process: &Process) -> TcpStream {
    let url = process.url("Receive");
    let mut stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let head = "POST /contentListener HTTP/1.1\r\nHost: here\r\nContent-Length: 1000000\r\n";
    write!(stream, "{head}Expect: 100-continue\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100".len()]).unwrap();
    stream
}

#[test]
fn a_stop_waits_for_no_longer_than_the_grace_period() {
    let place = place_with(INGEST);
    let grace = "nifi.flowcontroller.graceful.shutdown.period=50ms";
    let mut process = place.start(&format!("run flow.yaml --set {grace}"));
    let _upload = stall(&process);
    assert_eq!(process.stop().code(), Some(0));
    assert_says(&process.log(), &["Receive has not stopped within 50", "with 0 FlowFiles queued"]);
}

#[test]
fn a_second_signal_ends_the_process_at_once() {
    let place = place_with(INGEST);
    let mut process = place.start("run flow.yaml");
    let _upload = stall(&process);
    process.signal(Signal::TERM);
    process.signal(Signal::INT);
    assert!(matches!(process.wait().code(), Some(130 | 143)), "{}", process.log());
}

#[test]
fn a_batch_job_says_by_its_exit_code_whether_all_is_done() {
    let place = place_with(MOVE);
    (0..50).for_each(|number| place.write(&format!("in/{number}"), Item::content(number, 3000)));
    let given = files(&place, "in");
    assert_says(&place.run("run flow.yaml --until-idle", 0), &["nothing is left to do"]);
    assert!(files(&place, "out") == given && files(&place, "in").is_empty());

    place.write("in/7", "a name that is taken");
    assert_says(&place.run("run --until-idle", 3), &["Put → Parked: 1 FlowFile remains"]);
}

#[test]
fn a_batch_job_whose_source_cannot_look_fails_and_says_why() {
    let log = place_with(MOVE).run("run flow.yaml --until-idle", 3);
    assert_says(log.lines().last().unwrap(), &["Get: ", "Input Directory"]);
}

#[test]
fn a_batch_job_that_is_interrupted_does_not_pass_for_done() {
    let place = place_with(&MOVE.replace("10 ms", "1 hour"));
    ["in/name", "out/name"].iter().for_each(|name| place.write(name, "text"));
    let looped = fs::read_to_string(place.path("flow.yaml")).unwrap();
    place.write("flow.yaml", looped.replace("destination: Parked", "destination: Put"));
    let mut process = place.start("run flow.yaml --until-idle");
    process.wait_for(&["is running"]);
    assert_eq!(process.stop().code(), Some(3));
}

#[test]
fn a_flow_that_would_strand_data_is_refused_and_the_ways_out_work() {
    let stopped = MOVE.replace("penaltyDuration: 10 ms", "scheduledState: DISABLED");
    let place = place_with(&stopped);
    place.write("in/name", "text");
    place.run("run flow.yaml --until-idle", 3);

    place.write("renamed.yaml", MOVE.replace("name: Put", "name: Save").replace(" Put,", " Save,"));
    let refusal = place.run("run renamed.yaml --until-idle", 1);
    let ways = ["former names", "without FLOW", "--allow-orphans"];
    assert_says(&refusal, &[&["the connection 'Get → Put', which holds 1"], &ways[..]].concat());
    let log = place.run("run renamed.yaml --until-idle --allow-orphans", 3);
    assert_says(&log, &["1 FlowFile is kept for the connection 'Get → Put'"]);

    place.write("flow.yaml", MOVE);
    place.run("run flow.yaml --until-idle", 0);
    assert_eq!(files(&place, "out")["name"], b"text");
}

#[test]
fn a_flow_that_would_undo_edits_is_refused_and_the_ways_out_work() {
    let place = place_with(MOVE);
    fs::create_dir(place.path("in")).unwrap();
    place.run("run flow.yaml --until-idle", 0);
    let (settings, types) = (stoplog_framework::Settings::new(place.path("data")), <_>::default());
    let node = stoplog_framework::Node::open(settings, types, |_| {}).unwrap();
    let root = node.flow().into_components().remove(0);
    node.edit([stoplog_framework::Edit::put(root)]).unwrap();
    drop(node);

    place.write("flow.yaml", MOVE.replace("10 ms", "20 ms"));
    let refusal = place.run("run flow.yaml --until-idle", 1);
    assert_says(&refusal, &["edited on this node", "without FLOW", "--overwrite-edits"]);
    place.run("run --until-idle", 0);
    assert_says(&place.run("run flow.yaml --until-idle --overwrite-edits", 0), &["1 changed"]);
}

#[test]
fn a_second_node_on_one_directory_is_refused() {
    let place = place_with(INGEST);
    let first = place.start("run flow.yaml");
    first.wait_for(&["is running"]);
    assert_says(&place.run("run flow.yaml", 1), &["is in use by another process"]);
    let expected = post(&first, 1..2);
    eventually("the first carries on", || files(&place, "out") == expected);
}

#[test]
fn a_mistake_starts_nothing() {
    let place = place_with(&MOVE.replace("type: PutFile", "type: PutFiles"));
    place.write("in/name", "text");
    place.write("good.yaml", MOVE);
    for (command, words) in [
        ("run flow.yaml", &["flow.yaml:6:13", "did you mean 'PutFile'?"][..]),
        ("run missing.yaml", &["cannot read missing.yaml"]),
        ("run --until-idle", &["holds no flow to resume", "stoplog run FLOW"]),
        ("run good.yaml --set stoplog.memory.budget=lots", &["stoplog.memory.budget", "lots"]),
    ] {
        assert_says(&place.run(command, 1), words);
    }
    assert!(place.path("in/name").exists() && !place.path("data").exists());
}
