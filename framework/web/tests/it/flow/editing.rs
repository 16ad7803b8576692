//! Revisions, states and status codes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use serde_json::json;
use stoplog_api::{Activation, StateScope};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::sim::Survival;
use stoplog_web::Role;

use super::{BACKLOG, ONE_QUEUE, started};
use crate::harness::Api;

const LABELS: &str = "/process-groups/root/labels";

#[test]
fn a_change_needs_the_present_revision_or_the_last_writer() {
    let (mut rig, api) = started(ONE_QUEUE);
    let body = |version: u64, client: &str| json!({"revision": {"version": version, "clientId": client}, "component": {"label": client}});
    api.post(LABELS, body(1, "a")).refuses(400, "revision.version");
    api.post(LABELS, json!({"component": {}})).refuses(400, "revision");
    api.add(LABELS, json!({"id": "mine"})).refuses(400, "component.id");
    api.add("/process-groups/in/labels", json!({})).refuses(404, "process group 'in'");
    let label = api.post(LABELS, body(0, "a")).json(201);
    assert_eq!(label["revision"], json!({"version": 1, "clientId": "a"}));

    let path = format!("/labels/{}", label["id"].as_str().unwrap());
    assert_eq!(api.put(&path, body(0, "a")).json(200)["revision"]["version"], 2);
    api.put(&path, body(1, "b")).refuses(400, "not the most up-to-date revision");
    api.change(&path, json!({"id": "other"})).refuses(400, "component.id");
    api.delete(&format!("{path}?version=1&clientId=b")).refuses(400, "up-to-date");
    api.delete(&path).refuses(400, "version");
    let statuses = std::thread::scope(|scope| {
        let (api, path, body) = (&api, &path, &body);
        let racers =
            ["b", "c", "d", "e"].map(|it| scope.spawn(move || api.put(path, body(2, it)).status));
        racers.map(|racer| racer.join().unwrap())
    });
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 1, "{statuses:?}");

    let before = api.read(&path);
    drop(api);
    rig.crash(Survival::Nothing);
    rig.restart();
    let api = Api::new(&rig);
    assert_eq!(api.read(&path), before);
    assert_eq!(api.remove(&path).json(200)["id"], label["id"]);
    api.get(&path).refuses(404, "label");
    api.get("/funnels/in").refuses(404, "funnel");
}

#[test]
fn what_is_sent_back_as_it_was_read_changes_nothing_even_while_it_runs() {
    let (rig, api) = started(
        "
parameterContexts: {Main: {parameters: [{name: key, sensitive: true, value: hunter2}]}}
flowContents:
  parameterContextName: Main
  controllerServices: [{name: Shared, type: Pool, properties: {Password: '#{key}'}}]
  processors: [{name: C, type: Client, properties: {Password: swordfish, Pool: Shared, z: a, a: z}}]
  funnels: [{name: F}]
  labels: [{label: Note}]
  connections: [{source: F, destination: G/I}]
  processGroups: [{name: G, inputPorts: [{name: I}], outputPorts: [{name: O}]}]
",
    );
    let before = rig.node().flow();
    let mut entities = vec![api.read("/process-groups/root")];
    entities.push(api.read("/flow/parameter-contexts")["parameterContexts"][0].clone());
    for kind in "process-groups processors connections funnels labels input-ports output-ports controller-services".split(' ') {
        let list = api.read(&format!("/process-groups/root/{kind}?includeDescendantGroups=True"));
        entities.push(list.as_object().unwrap().values().next().unwrap()[0].clone());
    }
    for entity in entities {
        let path = entity["uri"].as_str().unwrap().split_once("/nifi-api").unwrap().1.to_owned();
        api.put(&path, entity).json(200);
    }
    assert_eq!(rig.node().flow(), before);
    assert_eq!(rig.node().versions().unwrap().len(), 1);
}

#[test]
fn what_runs_or_holds_flowfiles_is_neither_reconfigured_nor_deleted() {
    let (rig, api) = started(ONE_QUEUE);
    let (source, sink, queue) = ("/processors/in", "/processors/out", "/connections/backlog");
    rig.feed("Intake/In", (0..3).map(Item::new));
    api.change(sink, json!({"name": "Other"})).refuses(409, "'Intake/Out' is running");
    api.schedule(sink, "DISABLED").refuses(409, "is running");
    api.schedule(sink, "ASLEEP").refuses(400, "state");
    api.change(sink, json!({"position": {"x": 1.5, "y": 2}})).json(200);
    api.change(queue, json!({"destination": {"id": "in"}})).refuses(409, "is running");
    api.change(queue, json!({"source": {"id": "out"}})).refuses(400, "component.source.id");
    for path in [source, queue, "/process-groups/intake"] {
        api.remove(path).refuses(409, "is running");
    }

    api.schedule_all("root", "STOPPED");
    for path in [source, queue, "/process-groups/intake"] {
        api.remove(path).refuses(409, "holds 3 FlowFiles");
    }
    api.remove(sink).refuses(409, "has the connection");
    api.remove("/process-groups/root").refuses(409, "root");
    api.change(queue, json!({"selectedRelationships": ["sucess"]}))
        .refuses(400, "selectedRelationships");
    api.change(sink, json!({"config": {"schedulingPeriod": "often"}}))
        .refuses(400, "schedulingPeriod");
    assert_eq!(api.schedule(sink, "DISABLED").json(200)["component"]["state"], "DISABLED");
    api.schedule(sink, "RUNNING").refuses(409, "is disabled");
    api.schedule_all("intake", "ENABLED");
    api.change(sink, json!({"state": "RUNNING"})).json(200);
    eventually("it runs", || api.read(sink)["status"]["runStatus"] == "Running");
    assert_eq!(rig.drain("Intake/Out", 3), [0, 1, 2]);

    api.schedule(sink, "STOPPED").json(200);
    api.remove(source).json(200);
    api.get(queue).text(404);
    api.remove("/process-groups/intake").json(200);
    api.get(sink).text(404);
}

#[test]
fn an_invalid_processor_says_why_and_a_group_starts_without_it() {
    let (_rig, api) = started(ONE_QUEUE);
    let processors = "/process-groups/intake/processors";
    api.add(processors, json!({"type": "Nonesuch"})).refuses(400, "component.type");
    let (lonely, _) = api.added(processors, json!({"type": "Pass", "surplus": 1}));
    assert_eq!(api.read(&lonely)["component"]["validationStatus"], "INVALID");
    api.schedule(&lonely, "RUNNING").refuses(409, "success");
    api.schedule(&lonely, "RUN_ONCE").refuses(409, "success");
    api.schedule_all("root", "STOPPED");
    api.schedule_all("root", "RUNNING");
    let flow = &api.read("/flow/process-groups/root")["processGroupFlow"]["flow"];
    let group = &flow["processGroups"][0];
    assert_eq!((&group["runningCount"], &group["invalidCount"]), (&json!(2), &json!(1)));
    let unsupported = json!({"executionEngine": "STATELESS"});
    api.change("/process-groups/intake", unsupported).refuses(400, "executionEngine");
}

#[test]
fn run_once_triggers_once_and_state_can_be_seen_and_cleared() {
    let (mut rig, triggers) = (Rig::new(1), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&triggers);
    rig.define("Count", Activation::Generate, move |_, session| {
        let count = counter.fetch_add(1, SeqCst) + 1;
        session.set_state(StateScope::Own, "count", Some(count.to_string().as_bytes()))
    });
    rig.allow_batching("Count");
    rig.start(ONE_QUEUE);
    let mut api = Api::new(&rig);
    let config = json!({"autoTerminatedRelationships": ["success", "failure"]});
    let (path, _) =
        api.added("/process-groups/root/processors", json!({"type": "Count", "config": config}));
    for round in 1..=2 {
        api.schedule(&path, "RUN_ONCE").json(200);
        eventually("it has stopped", || api.read(&path)["component"]["state"] == "STOPPED");
        assert_eq!(triggers.load(SeqCst), round);
    }
    let (state, clear) = (format!("{path}/state"), format!("{path}/state/clear-requests"));
    let local = |api: &Api| api.read(&state)["componentState"]["localState"].clone();
    assert_eq!(local(&api)["state"], json!([{"key": "count", "value": "2", "bytes": 1}]));
    api.post("/processors/in/state/clear-requests", json!({})).refuses(409, "is running");
    api.post(&clear, json!({})).json(200);
    api.role = Role::ReadOnly;
    api.get(&state).text(403);

    drop(api);
    rig.crash(Survival::Nothing);
    rig.restart();
    let api = Api::new(&rig);
    assert_eq!(local(&api)["totalEntryCount"], 0);
    assert_eq!(
        (&api.read(&path)["component"]["state"], triggers.load(SeqCst)),
        (&json!("STOPPED"), 2)
    );
}

#[test]
fn a_hung_processor_is_terminated_and_what_it_took_returns() {
    let mut rig = Rig::new(1);
    let ((entered, hangs), (_release, released)) =
        (crossbeam_channel::unbounded(), crossbeam_channel::bounded::<()>(0));
    rig.define("Hang", Activation::Input, move |_, session| {
        session.get_batch(1)?;
        let _ = (entered.send(()), released.recv());
        Ok(())
    });
    rig.start(&ONE_QUEUE.replace("Hand", "Hang"));
    let api = Api::new(&rig);
    rig.feed("Intake/In", [Item::new(0)]);
    hangs.recv().unwrap();
    api.delete("/processors/out/threads").refuses(409, "stop it first");
    let stopping = api.schedule("/processors/out", "STOPPED").json(200);
    assert_eq!(stopping["status"]["aggregateSnapshot"]["activeThreadCount"], 1);
    api.change("/processors/out", json!({"name": "Other"})).refuses(409, "active threads");

    let terminated = api.delete("/processors/out/threads").json(200);
    assert_eq!(terminated["status"]["aggregateSnapshot"]["activeThreadCount"], 0);
    let queue = rig.connection(BACKLOG);
    assert_eq!((queue.count, queue.queue.taken_items), (1, 0));
    api.change("/processors/out", json!({"name": "Other"})).json(200);
}

#[test]
fn a_service_is_changed_while_disabled_and_is_found_again_by_an_upload() {
    let (_rig, api) = started("flowContents: {processGroups: [{name: G, identifier: g}]}");
    let (service, id) =
        api.added("/process-groups/root/controller-services", json!({"type": "Pool"}));
    let config = json!({"properties": {"Pool": id}});
    let (user, user_id) =
        api.added("/process-groups/g/processors", json!({"type": "Client", "config": config}));
    let choices = &api.read(&user)["component"]["config"]["descriptors"]["Pool"]["allowableValues"];
    assert_eq!(choices[0]["allowableValue"], json!({"value": id, "displayName": "Pool"}));
    api.schedule(&user, "RUNNING").refuses(409, "is disabled");
    let enabled = api.schedule(&service, "ENABLED").json(200);
    assert_eq!(enabled["component"]["referencingComponents"][0]["id"], user_id);
    api.schedule(&user, "RUNNING").json(200);
    api.change(&service, json!({"properties": {"Host": "db"}})).refuses(409, "disable it first");
    api.remove(&service).refuses(409, "disable it first");
    api.schedule(&service, "DISABLED").refuses(409, "is in use");

    for (query, own_services) in [("", 0), ("?includeReferencedServices=true", 1)] {
        let definition = api.get(&format!("/process-groups/g/download{query}")).text(200);
        let copy = api.upload("root", "Copy", &definition).json(201);
        let group = format!("/process-groups/{}", copy["id"].as_str().unwrap());
        let services =
            api.read(&format!("/flow{group}/controller-services"))["controllerServices"].clone();
        assert_eq!(services.as_array().unwrap().len(), 1 + own_services);
        let user = &api.read(&format!("{group}/processors"))["processors"][0]["component"];
        assert_eq!(user["config"]["properties"]["Pool"], services[0]["id"]);
        assert!(user["id"] != user_id && user["state"] == "STOPPED");
    }
    api.upload("root", "Copy", "{\"a\": 1}").refuses(400, "holds no flow");
    api.schedule_all("g", "STOPPED");
    api.put("/flow/process-groups/root/controller-services", json!({"state": "DISABLED"}))
        .json(200);
    api.change(&service, json!({"properties": {"Host": "db"}})).json(200);
    api.remove(&service).json(200);
}

#[test]
fn a_component_without_a_place_is_told_from_one_at_the_origin() {
    let (_rig, api) = started(ONE_QUEUE);
    let moved = |position| {
        api.change("/processors/in", json!({"position": position})).json(200)["position"].clone()
    };
    assert_eq!(moved(json!({"x": 0, "y": 0})), json!({"x": 0.0, "y": 0.0, "unplaced": true}));
    assert_eq!(moved(json!({"x": 0, "y": 0, "unplaced": false})), json!({"x": 0.0, "y": 0.0}));
}
