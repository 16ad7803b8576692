//! What the web UI asks beyond NiFi's status.

use serde_json::json;
use stoplog_scenarios::{Item, eventually};

use super::watchful;
use crate::harness::Api;

const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {identifier: out, name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {identifier: queue, source: In, destination: Out, selectedRelationships: [success], backPressureObjectThreshold: 10}
";

#[test]
fn a_full_connection_is_explained_before_it_raises_an_alert() {
    let mut rig = watchful();
    rig.start(FLOW);
    let api = Api::new(&rig);
    let outlook = || api.get("/flow/outlook").json(200);
    let before = outlook();
    assert_eq!(before["stalls"], json!([]));
    rig.feed("In", (0..10).map(Item::new));
    eventually("it is stalled", || outlook()["stalls"][0]["cause"]["id"] == "out");
    assert_eq!(outlook()["alerts"], json!([]));

    api.put("/flow/process-groups/root", json!({"state": "STOPPED"})).json(200);
    assert!(outlook()["flowRevision"].as_u64() > before["flowRevision"].as_u64());
}

#[test]
fn a_funnel_that_leads_nowhere_is_said_to() {
    let mut rig = watchful();
    let flow = FLOW.replace("destination: Out", "destination: Park");
    let without_sink = Vec::from_iter(flow.lines().filter(|line| !line.contains("Hand")));
    rig.start(&(without_sink.join("\n") + "\n  funnels: [{name: Park}]"));
    rig.feed("In", (0..10).map(Item::new));
    let api = Api::new(&rig);
    eventually("it is explained", || {
        let outlook = api.get("/flow/outlook").json(200);
        let message = outlook["stalls"][0]["message"].as_str().unwrap_or_default();
        message.ends_with("the cause is Park, which has no outgoing connection")
    });
}

#[test]
fn the_history_shows_the_journal_grow() {
    let mut rig = watchful();
    rig.start(FLOW);
    let api = Api::new(&rig);
    let last = || {
        let history = api.get("/system-diagnostics/history").json(200);
        history["readings"].as_array().unwrap().last().unwrap().clone()
    };
    let before = last();
    assert!(before["freeBytes"][2].as_u64() > Some(0));
    rig.feed("In", [Item::new(1).with("bulk", "x".repeat(50_000))]);
    eventually("it has grown", || last()["journalBytesSinceCheckpoint"].as_u64() > Some(50_000));
    assert!(before["journalBytesSinceCheckpoint"].as_u64() < Some(50_000));
}
