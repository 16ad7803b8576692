//! `stoplog flow convert` and `validate`, and running what came from NiFi.

use std::fs;

use serde_json::{Value, json};

use crate::place::Place;

/// GetFile feeds PutFile, a processor that Stoplog lacks, and a remote port.
fn definition() -> String {
    let processor = |name: &str, class: &str, properties: Value| {
        json!({
            "identifier": name, "name": name, "type": format!("org.apache.nifi.processors.{class}"),
            "bundle": {"group": "org.apache.nifi", "artifact": "nar", "version": "2.6.0"},
            "properties": properties, "autoTerminatedRelationships": ["success", "failure"],
        })
    };
    let to = |id: &str, kind: &str| {
        json!({
            "identifier": format!("to-{id}"), "name": format!("to-{id}"), "source": {"id": "Get"},
            "destination": {"id": id, "type": kind, "groupId": "far"},
            "selectedRelationships": ["success"],
        })
    };
    let flow = json!({"flowContents": {
        "identifier": "root",
        "processors": [
            processor("Get", "standard.GetFile", json!({"Input Directory": "in"})),
            processor("Put", "standard.PutFile", json!({"Directory": "out"})),
            processor("Mail", "email.Unheard", json!({"Password": "hunter2"})),
        ],
        "remoteProcessGroups": [{"identifier": "far", "name": "Central", "inputPorts": [{"identifier": "port"}]}],
        "connections": [to("Put", "PROCESSOR"), to("Mail", "PROCESSOR"), to("port", "REMOTE_INPUT_PORT")],
    }});
    format!("{flow:#}")
}

#[test]
fn an_imported_flow_runs_as_far_as_it_can_and_keeps_the_rest_queued() {
    for file in ["flow.json", "flow.yaml"] {
        let place = Place::new();
        place.write("flow.json", definition());
        place.write("flow.yaml", &place.output("flow convert flow.json", 0)[0]);
        place.write("in/a", "data");
        let log = place.run(&format!("run {file} --until-idle"), 3);
        assert_eq!(fs::read_to_string(place.path("out/a")).unwrap(), "data");
        let (start, end) = log.split_once("the flow is running").unwrap();
        for said in ["email.Unheard', which is not supported", "'Central' is not run"] {
            assert_eq!(start.matches(said).count(), 1, "{said}: {log}");
        }
        assert!(
            end.contains("to-Mail: 1 FlowFile") && end.contains("to-port: 1 FlowFile"),
            "{log}"
        );
    }
}

#[test]
fn a_misspelling_in_converted_yaml_starts_nothing() {
    let place = Place::new();
    place.write("flow.json", definition());
    let [yaml, _] = place.output("flow convert flow.json", 0);
    place.write("flow.yaml", yaml.replace(" Directory: out", " Directroy: out"));
    assert!(place.run("run flow.yaml", 1).contains("did you mean 'Directory'?"));
    assert!(!place.path("data").exists());
}

#[test]
fn convert_leaves_secrets_out_and_says_so() {
    let place = Place::new();
    place.write("flow.json", definition());
    for format in ["yaml", "json"] {
        let [flow, said] = place.output(&format!("flow convert flow.json --to {format}"), 0);
        assert!(flow.contains("Unheard") && !flow.contains("hunter2"), "{flow}");
        assert!(said.contains("left out 1 sensitive value;"), "{said}");
    }
}

#[test]
fn validate_tells_the_three_outcomes_apart() {
    let place = Place::new();
    place.write("whole", "flowContents: {funnels: {name: Parked}}");
    place.write("partial", definition());
    place.write("broken", "flowContents: {funels: [], lables: []}");
    for (file, code, outcome, findings, summary) in [
        ("whole", 0, "runs", 0, "whole: the whole flow can run\n"),
        ("partial", 3, "partial", 2, "2 warnings; 1 component cannot start, and the rest can\n"),
        ("broken", 1, "refused", 2, "broken: 2 errors; nothing would start\n"),
    ] {
        let [text, _] = place.output(&format!("flow validate {file}"), code);
        assert!(text.ends_with(summary), "{text}");
        let [json, _] = place.output(&format!("flow validate {file} --json"), code);
        let json: Value = json.parse().unwrap();
        assert_eq!(json["outcome"], outcome);
        assert_eq!(json["findings"].as_array().unwrap().len(), findings);
    }
}

#[test]
fn validate_says_when_an_imported_listener_is_on_loopback() {
    let place = Place::new();
    let listener = json!({
        "type": "org.apache.nifi.processors.standard.ListenHTTP",
        "properties": {"Listening Port": "8081"}, "autoTerminatedRelationships": ["success"],
    });
    place.write("flow.json", json!({"flowContents": {"processors": [listener]}}).to_string());
    let says_so = |options| {
        let [text, _] = place.output(&format!("flow validate flow.json {options}"), 0);
        text.contains("will listen on 127.0.0.1")
    };
    assert!(says_so("") && !says_so("--set stoplog.listen.host=0.0.0.0"));
}
