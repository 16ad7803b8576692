//! Status, diagnostics, metrics and alerts.

mod alerts;
mod metrics;
mod outlook;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use stoplog_api::{Activation, DynamicProperties, LogLevel, Transit};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::sim::Verdict;
use stoplog_web::Role;

use crate::harness::Api;

const NESTED: &str = "
flowContents:
  identifier: top
  name: Top
  processors:
    - {identifier: in, name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {identifier: out, name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  processGroups:
    - identifier: inner
      name: Inner
      inputPorts: [{identifier: entry, name: Entry}]
      outputPorts: [{identifier: exit, name: Exit}]
      processors:
        - {identifier: pass, name: Pass, type: Pass, autoTerminatedRelationships: [failure]}
      connections:
        - {source: Entry, destination: Pass}
        - {source: Pass, destination: Exit, selectedRelationships: [success]}
  connections:
    - {source: In, destination: Inner/Entry, selectedRelationships: [success]}
    - identifier: last
      source: Inner/Exit
      destination: Out
      backPressureObjectThreshold: 200
      metadataHeapSwapBudget: 64 KB
";

/// A rig that measures itself often.
fn watchful() -> Rig {
    let mut rig = Rig::new(1);
    rig.set("stoplog.status.sample.interval", "20 ms");
    rig.set("nifi.components.status.snapshot.frequency", "20 ms");
    rig
}

/// Runs [`NESTED`] until 100 FlowFiles of 1,000 bytes have passed through and 40 have left.
fn nested(rig: &mut Rig) -> Api {
    rig.start(NESTED);
    rig.feed(
        "In",
        (0..100).map(|number| Item::new(number).sized(1000).with("bulk", "x".repeat(300))),
    );
    let api = Api::new(rig);
    eventually("all have passed", || {
        let group = snapshot(&api, "process-groups/inner");
        (&group["flowFilesOut"], &group["flowFilesQueued"]) == (&json!(100), &json!(0))
            && snapshot(&api, "processors/pass")["flowFilesOut"] == 100
            && group["flowFilesIn"] == 100
    });
    rig.drain("Out", 40);
    api
}

/// The aggregate snapshot of a component such as `processors/ID`.
fn snapshot(api: &Api, component: &str) -> Value {
    let entity = api.get(&format!("/flow/{component}/status")).json(200);
    let status = entity.as_object().unwrap().values().find(|value| value.is_object());
    status.unwrap()["aggregateSnapshot"].clone()
}

#[track_caller]
fn assert_has(found: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&found[key], value, "{key} in {found:#}");
    }
}

fn bulletins(api: &Api, query: &str) -> Vec<Value> {
    let board = api.get(&format!("/flow/bulletin-board?{query}")).json(200);
    let all = board["bulletinBoard"]["bulletins"].as_array().unwrap().iter();
    all.map(|entity| entity["bulletin"].clone()).collect()
}

#[test]
fn the_figures_are_those_of_what_was_committed() {
    let mut rig = watchful();
    let api = nested(&mut rig);
    let mut session = rig.session("Out");
    let sent = stoplog_scenarios::take_one(&mut *session);
    session.report(&sent, Transit::Send, "test:");
    session.remove(sent).unwrap();
    session.commit().unwrap();
    let undone = stoplog_scenarios::take_one(&mut *session);
    session.read(&undone).unwrap();
    drop(session);

    let source = json!({"output": "100 (97.66 KB)", "bytesWritten": 100_000, "flowFilesIn": 0});
    assert_has(&snapshot(&api, "processors/in"), source);
    let sink =
        json!({"flowFilesIn": 41, "bytesRead": 40_000, "runStatus": "Running", "type": "Hand"});
    assert_has(&snapshot(&api, "processors/out"), sink);
    assert_has(
        &snapshot(&api, "input-ports/entry"),
        json!({"bytesIn": 100_000, "groupId": "inner"}),
    );
    let queue = snapshot(&api, "connections/last");
    assert_has(
        &queue,
        json!({"flowFilesIn": 100, "bytesOut": 41_000, "queued": "59 (57.62 KB)", "sourceName": "Exit",
            "percentUseCount": 29, "metadataHeapSwapBudgetBytes": 65_536, "backPressure": false}),
    );
    assert!(queue["estimatedHeapBytes"].as_u64().unwrap() > 59 * 300);
    assert_eq!(queue["heaviestAttributes"]["attributes"][0]["name"], "bulk");
    let root = snapshot(&api, "process-groups/root");
    assert_has(
        &root,
        json!({"id": "top", "flowFilesIn": 0, "flowFilesQueued": 59, "flowFilesTransferred": 341,
            "sent": "1 (1,000 bytes)"}),
    );
    let inner =
        "/processGroupStatusSnapshots/0/processGroupStatusSnapshot/processorStatusSnapshots";
    assert_eq!(root.pointer(inner), Some(&json!([])));
    let deep = api.get("/flow/process-groups/top/status?recursive=True").json(200);
    let pass = &deep["processGroupStatus"]["aggregateSnapshot"].pointer(inner).unwrap()[0];
    assert!(pass["processorStatusSnapshot"]["taskCount"].as_u64() > Some(0));
    let all = &api.get("/flow/status").json(200)["controllerStatus"];
    assert_has(all, json!({"queued": "59 / 57.62 KB", "runningCount": 5, "invalidCount": 0}));

    for (component, field, value) in [
        ("connections/last", "queuedCount", 59),
        ("processors/out", "flowFilesRemoved", 41),
        ("process-groups/inner", "inputBytes", 100_000),
        ("process-groups/root", "queuedBytes", 59_000),
    ] {
        eventually(&format!("the history has {field}"), || {
            let history = api.get(&format!("/flow/{component}/status/history")).json(200);
            let points = history["statusHistory"]["aggregateSnapshots"].as_array().unwrap();
            points.last().is_some_and(|point| point["statusMetrics"][field] == value)
        });
    }
    for wrong in
        ["processors/last/status", "output-ports/entry/status", "connections/x/status/history"]
    {
        api.get(&format!("/flow/{wrong}")).text(404);
    }
    assert!(api.get("/flow/process-groups/top/status?recursive=2").text(400).contains("recursive"));
}

#[test]
fn the_status_answers_while_the_disk_hangs() {
    let mut rig = watchful();
    let api = nested(&mut rig);
    let [hangs, is_held] = [true, false].map(|at_first| Arc::new(AtomicBool::new(at_first)));
    let (hook_hangs, hook_holds) = (hangs.clone(), is_held.clone());
    let mut session = rig.session("Out");
    let taken = stoplog_scenarios::take_one(&mut *session);
    session.remove(taken).unwrap();
    rig.disk.set_hook(move |_| {
        hook_holds.store(true, SeqCst);
        eventually("the disk is let go", || !hook_hangs.load(SeqCst));
        Verdict::Proceed
    });
    let commit = std::thread::spawn(move || session.commit());
    eventually("the measuring hangs", || {
        let all = api.get("/system-diagnostics").json(200);
        all["systemDiagnostics"]["aggregateSnapshot"]["measuredMillisAgo"].as_u64() > Some(300)
            && is_held.load(SeqCst)
    });
    assert_eq!(snapshot(&api, "connections/last")["flowFilesQueued"], 60);
    for path in ["status", "alerts", "metrics/prometheus", "bulletin-board"] {
        api.get(&format!("/flow/{path}")).text(200);
    }
    assert!(!commit.is_finished());
    hangs.store(false, SeqCst);
    commit.join().unwrap().unwrap();
}

#[test]
fn bulletins_honour_their_level_and_hold_no_secret() {
    let mut rig = Rig::new(1);
    rig.define("Leak", Activation::Generate, |context, _| {
        let secret = context.dynamic_properties()[0].1.constant().unwrap().to_owned();
        context.log(LogLevel::Info, &format_args!("trying {secret}"));
        context.yield_for(std::time::Duration::from_hours(1));
        std::panic::resume_unwind(Box::new(format!("{secret} was refused")))
    });
    let mut leak = rig.registry.processor("Leak").unwrap().clone();
    leak.properties.dynamic =
        Some(DynamicProperties { may_be_sensitive: true, ..DynamicProperties::new("") });
    rig.registry.add_processor(leak);
    let processor = |level: &str| {
        format!(
            "{{identifier: {level}, name: {level}, type: Leak, bulletinLevel: {level}, \
             properties: {{key: '#{{password}}'}}, sensitiveDynamicPropertyNames: [key], \
             autoTerminatedRelationships: [success, failure]}}"
        )
    };
    rig.start(&format!(
        "parameterContexts: {{c: {{parameters: [{{name: password, sensitive: true, value: hunter2}}]}}}}\n\
         flowContents: {{identifier: top, parameterContextName: c, processors: [{}]}}",
        ["INFO", "WARN", "NONE"].map(processor).join(", ")
    ));
    let mut api = Api::new(&rig);
    eventually("all have failed", || {
        rig.processor("NONE").problem.is_some() && bulletins(&api, "groupId=top").len() >= 3
    });
    let messages =
        |query| Vec::from_iter(bulletins(&api, query).iter().map(|b| b["message"].clone()));
    let failure = "the processor panicked: ******** was refused";
    assert_eq!(messages("sourceId=INFO"), ["trying ********", failure]);
    assert_eq!(messages("sourceId=WARN"), [failure]);
    assert!(messages("sourceId=NONE").is_empty() && messages("groupId=other").is_empty());
    let all = bulletins(&api, "");
    assert_eq!(bulletins(&api, &format!("after={}", all[0]["id"])), all[1..]);
    assert_eq!(bulletins(&api, "limit=1"), all[2..]);
    assert_has(&all[2], json!({"level": "ERROR", "sourceType": "PROCESSOR"}));
    api.role = Role::ReadOnly;
    assert_eq!((bulletins(&api, "").len(), bulletins(&api, "message=refused").len()), (3, 0));
}
