//! Parameters, and the secrets in them and in properties.

use serde_json::{Value, json};
use stoplog_scenarios::eventually;

use super::{Logins, rig_with_clients};
use crate::harness::Api;

const MASK: &str = "********";

#[track_caller]
fn await_login(logins: &Logins, expected: &str) {
    eventually("it has started", || !logins.lock().is_empty());
    assert_eq!(std::mem::take(&mut *logins.lock()), [expected]);
}

#[track_caller]
fn assert_nothing_shows(api: &Api, more: &[&str]) {
    let everywhere = [
        "/flow/process-groups/root",
        "/flow/parameter-contexts",
        "/process-groups/root/download",
        "/flow/definition",
        "/flow/definition?version=2",
        "/flow/versions",
        "/flow/versions/1/diff/3",
    ];
    for path in everywhere.iter().chain(more) {
        let text = api.get(path).text(200);
        assert!(!text.contains("hunter") && !text.contains("enc{"), "{path}: {text}");
    }
}

#[test]
fn a_secret_never_comes_back_and_its_mask_leaves_it_as_it_is() {
    let (mut rig, logins) = rig_with_clients();
    rig.start("flowContents: {name: Empty}");
    let api = Api::new(&rig);
    let config = json!({
        "properties": {"Password": "hunter2", "Token": "hunter3"},
        "sensitiveDynamicPropertyNames": ["Token"],
    });
    let (path, _) =
        api.added("/process-groups/root/processors", json!({"type": "Client", "config": config}));
    let config = json!({"properties": {"Host": "db", "Password": MASK}, "sensitiveDynamicPropertyNames": []});
    let shown = api.change(&path, json!({"config": config})).json(200);
    assert_eq!(
        shown["component"]["config"]["properties"],
        json!({"Host": "db", "Password": MASK, "Pool": null, "Token": MASK})
    );
    assert_nothing_shows(&api, &[&path]);
    api.schedule(&path, "RUNNING").json(200);
    await_login(&logins, "db hunter2");

    let export = api.get("/flow/definition").text(200);
    assert_eq!(api.import("", &export).json(200)["changed"], 0);
    assert_eq!(api.import("", &export.replace("Host: db", "Host: other")).json(200)["changed"], 1);
    await_login(&logins, "other hunter2");
    api.schedule(&path, "STOPPED").json(200);
    api.change(&path, json!({"state": "RUNNING", "config": {"properties": {"Password": null}}}))
        .json(200);
    await_login(&logins, "other");
}

fn parameters(list: Value) -> Value {
    let list = list.as_array().unwrap().iter().map(|it| json!({"parameter": it}));
    json!({"parameters": Vec::from_iter(list)})
}

#[test]
fn an_update_request_restarts_what_uses_a_parameter() {
    let (mut rig, logins) = rig_with_clients();
    rig.start("flowContents: {processGroups: [{name: G, identifier: g}]}");
    let api = Api::new(&rig);
    let mut context = parameters(json!([
        {"name": "host", "value": "one"},
        {"name": "key", "value": "hunter2", "sensitive": true},
        {"name": "spare", "value": ""},
    ]));
    context["name"] = "Main".into();
    let (path, id) = api.added("/parameter-contexts", context.clone());
    api.add("/parameter-contexts", context).refuses(409, "already");
    let heir = json!({"name": "Heir", "inheritedParameterContexts": [{"id": id}]});
    let (heir, heir_id) = api.added("/parameter-contexts", heir);
    let binding = json!({
        "revision": {"version": 1},
        "component": {"parameterContext": {"id": heir_id}},
        "processGroupUpdateStrategy": "CURRENT_GROUP_WITH_CHILDREN",
    });
    api.put("/process-groups/root", binding).json(200);
    let config = json!({"properties": {"Host": "#{host}", "Password": "#{key}"}});
    let (user, user_id) =
        api.added("/process-groups/g/processors", json!({"type": "Client", "config": config}));
    api.schedule(&user, "RUNNING").json(200);
    await_login(&logins, "one hunter2");

    let mut change = parameters(
        json!([{"name": "host", "value": "two"}, {"name": "key", "value": MASK}, {"name": "spare"}]),
    );
    change["name"] = "Renamed".into();
    let (requests, body) = (
        format!("{path}/update-requests"),
        json!({"revision": {"version": 1}, "component": change}),
    );
    let request = api.post(&requests, body.clone()).json(200);
    await_login(&logins, "two hunter2");
    api.post(&requests, body).refuses(400, "up-to-date");
    let request = format!("{requests}/{}", request["request"]["requestId"].as_str().unwrap());
    let inherited = format!("{heir}?includeInheritedParameters=true");
    assert_nothing_shows(&api, &[&path, &request, &inherited]);
    assert_eq!(api.delete(&request).json(200)["request"]["complete"], true);
    api.get(&request).text(404);
    let shown = api.read(&inherited)["component"]["parameters"].clone();
    assert_eq!(
        (shown.as_array().unwrap().len(), &shown[1]["parameter"]["value"]),
        (2, &json!(MASK))
    );
    assert_eq!(shown[0]["parameter"]["referencingComponents"][0]["id"], user_id);

    api.change(&path, parameters(json!([{"name": "key", "sensitive": false}])))
        .refuses(409, "sensitive");
    api.change(&path, parameters(json!([{"name": "host"}])))
        .refuses(409, "uses the parameter 'host'");
    api.change(&path, parameters(json!([{"name": "a/b", "value": ""}]))).refuses(400, "a/b");
    api.change(&path, json!({"inheritedParameterContexts": [{"id": heir_id}]}))
        .refuses(400, "itself");
    api.remove(&path).refuses(409, "'Heir' inherits it");
    api.remove(&heir).refuses(409, "stop it first");
    api.schedule(&user, "STOPPED").json(200);
    api.change(&path, parameters(json!([{"name": "key", "valueRemoved": true}]))).json(200);
    api.schedule(&user, "RUNNING").refuses(409, "has no value");
    api.remove(&heir).json(200);
    assert_eq!(api.read("/process-groups/g")["parameterContext"], Value::Null);
}

#[test]
fn an_old_versions_secret_stays_encrypted_and_follows_a_new_key() {
    let (mut rig, logins) = rig_with_clients();
    let flow =
        "flowContents: {processors: [{name: C, type: Client, properties: {Password: hunter2}}]}";
    rig.start(flow);
    await_login(&logins, "localhost hunter2");
    rig.apply(&flow.replace("hunter2", "hunter3"));
    await_login(&logins, "localhost hunter3");
    rig.set("nifi.sensitive.props.key", "a key of the operator's");
    rig.open().unwrap();
    rig.stop();
    let disk = rig.disk.disk();
    let names = |path: &std::path::Path| {
        Vec::from_iter(disk.list(path).unwrap().flatten().map(|it| path.join(it.name)))
    };
    names(&rig.settings.secrets_path()).iter().for_each(|key| disk.remove_file(key).unwrap());
    let mut pending = names(&rig.settings.flowfile_path());
    while let Some(path) = pending.pop() {
        let metadata = disk.metadata(&path).unwrap();
        if metadata.kind != stoplog_storage::EntryKind::File {
            pending.extend(names(&path));
            continue;
        }
        let mut bytes = vec![0; metadata.len as usize];
        disk.open(&path, stoplog_storage::OpenMode::Read)
            .unwrap()
            .read_exact_at(&mut bytes, 0)
            .unwrap();
        assert!(!bytes.windows(6).any(|window| window == b"hunter"), "{}", path.display());
    }

    rig.restart();
    await_login(&logins, "localhost hunter3");
    let api = Api::new(&rig);
    assert_eq!(api.read("/flow/versions/1/diff/2")["changes"][0]["fields"][0]["after"], "secret");
    api.post("/flow/versions/1/rollback", json!({})).json(200);
    await_login(&logins, "localhost hunter2");
    assert_eq!(api.read("/flow/versions/1/diff/3")["changes"], json!([]));
}
