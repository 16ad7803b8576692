//! The flow's history.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;
use stoplog_api::Activation;
use stoplog_framework::{ApplyOptions, EditError, ProcessorState};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::sim::Survival;

use super::{ONE_QUEUE, started};
use crate::harness::Api;

fn versions(api: &Api) -> Vec<(u64, String)> {
    let all = api.read("/flow/versions");
    let all = all["versions"].as_array().unwrap().iter();
    all.map(|it| (it["version"].as_u64().unwrap(), it["summary"].as_str().unwrap().into()))
        .collect()
}

#[test]
fn an_export_with_an_unfinished_processor_imports_but_a_new_mistake_does_not() {
    let (_rig, api) = started(ONE_QUEUE);
    let draft = json!({"revision": {"version": 0}, "component": {"type": "PutFile"}});
    let path = "/process-groups/root/processors";
    api.send("POST", path, "application/json", draft.to_string()).json(201);
    let export = api.get("/flow/definition?format=yaml").text(200);
    assert_eq!(api.import("", &export).json(200)["changed"], 0);
    api.import("", &export.replace("type: PutFile", "type: GetFile")).refuses(400, "Directory");
}

#[test]
fn a_rollback_brings_back_what_was_removed_with_its_flowfiles() {
    let (mut rig, api) = started(ONE_QUEUE);
    rig.feed("Intake/In", (0..5).map(Item::new));
    api.schedule("/processors/in", "STOPPED").json(200);
    api.change("/processors/in", json!({"position": {"x": 5, "y": 5}})).json(200);
    api.change("/connections/backlog", json!({"metadataHeapSwapBudget": "1 MB"})).json(200);
    api.import("", "flowContents: {funels: []}").refuses(400, "funels");
    api.import("", "flowContents: {name: Empty}").refuses(409, "holds 5 FlowFiles");
    assert_eq!(
        api.import("allowOrphans=true", "flowContents: {name: Empty}").json(200)["removed"],
        4
    );

    drop(api);
    rig.crash(Survival::Nothing);
    let other_file = rig.flow("flowContents: {name: Other}");
    let refusal = rig.open().unwrap().apply(other_file, ApplyOptions::default());
    assert!(matches!(refusal, Err(EditError::WouldDiscardEdits)), "{refusal:?}");
    rig.restart();
    let api = Api::new(&rig);
    let expected = [
        (1, "applied a file"),
        (2, "changed the connection Intake/Backlog"),
        (3, "imported a flow"),
    ];
    assert_eq!(versions(&api), expected.map(|(version, summary)| (version, summary.to_owned())));
    let diff = api.read("/flow/versions/1/diff/2");
    assert_eq!(diff["changes"][0]["fields"][0]["field"], json!(["metadataHeapSwapBudget"]));
    api.post("/flow/versions/4/rollback", json!({})).refuses(404, "version '4'");

    assert_eq!(api.post("/flow/versions/2/rollback", json!({})).json(200)["version"], 4);
    assert_eq!(
        api.get("/flow/definition").text(200),
        api.get("/flow/definition?version=2").text(200)
    );
    assert_eq!(api.read("/processors/in")["component"]["state"], "STOPPED");
    assert_eq!(rig.drain("Intake/Out", 5), [0, 1, 2, 3, 4]);
}

#[test]
fn a_batch_that_is_on_its_way_to_a_replaced_connection_is_not_stranded() {
    let (mut rig, [is_busy, may_end]) = (Rig::new(1), <[Arc<AtomicBool>; 2]>::default());
    let flags = [&is_busy, &may_end].map(Arc::clone);
    rig.define("Slow", Activation::Generate, move |_, session| {
        if flags[0].swap(true, SeqCst) {
            return Ok(());
        }
        eventually("it may end", || flags[1].load(SeqCst));
        let flowfile = session.create(&[])?;
        session.transfer(flowfile, "success")
    });
    let flow = ONE_QUEUE.replace("Door", "Slow");
    rig.start(&flow);
    eventually("it is in a task", || is_busy.load(SeqCst));

    let (api, replaced) = (Api::new(&rig), flow.replace("identifier: backlog", "identifier: new"));
    let state = || rig.processor("Intake/In").state;
    std::thread::scope(|scope| {
        let import = scope.spawn(|| api.import("", &replaced));
        eventually("it waits", || state() == ProcessorState::Stopping || import.is_finished());
        may_end.store(true, SeqCst);
        import.join().unwrap().refuses(409, "holds 1 FlowFile");
    });
    eventually("it runs on", || state() == ProcessorState::Running);
    assert_eq!(rig.connection("Intake/Backlog").count, 1);
}

#[test]
fn the_history_is_bounded_and_a_version_costs_what_changed() {
    let labels =
        String::from_iter((0..300).map(|it| format!("{{identifier: l{it}, label: text {it}}},")));
    let (mut rig, api) = started(&format!("flowContents: {{labels: [{labels}]}}"));
    let journal = || rig.node().repository().journal().stats().journal_bytes_written;
    let before = journal();
    for round in 2..=110 {
        api.change("/labels/l7", json!({"label": format!("version {round}")})).json(200);
    }
    assert!(journal() - before < 109 * 2000, "{} bytes", journal() - before);

    drop(api);
    rig.restart();
    let api = Api::new(&rig);
    assert_eq!(Vec::from_iter(versions(&api).iter().map(|it| it.0)), Vec::from_iter(11..=110));
    assert!(api.get("/flow/definition?version=11").text(200).contains("version 11\n"));
    api.get("/flow/definition?version=10").text(404);

    for letter in ["a", "b", "c", "d"] {
        api.change("/labels/l7", json!({"label": letter.repeat(3 << 19)})).json(200);
        api.change("/labels/l8", json!({"label": letter.repeat(3 << 19)})).json(200);
    }
    assert_eq!(versions(&api).len(), 5);
}
