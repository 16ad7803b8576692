//! `metadataHeapSwapBudget`.

use serde_json::{Value, json};
use stoplog_scenarios::{Item, eventually};
use stoplog_storage::sim::Survival;

use super::{BACKLOG, ONE_QUEUE, started};
use crate::harness::Api;

const QUEUE: &str = "/connections/backlog";

#[test]
fn lowering_a_full_queues_budget_swaps_it_out_while_the_flow_runs_and_survives_a_restart() {
    let (mut rig, api) = started(ONE_QUEUE);
    api.change(QUEUE, json!({"backPressureObjectThreshold": 3000})).json(200);
    rig.feed("Intake/In", (0..3000).map(|number| Item::new(number).padded(2000)));
    assert!(rig.connection(BACKLOG).back_pressure);
    assert_eq!(rig.swapped(BACKLOG), 0);

    api.change(QUEUE, json!({"metadataHeapSwapBudget": "100 KB"})).json(200);
    eventually("most of it is on disk", || rig.swapped(BACKLOG) > 2400);
    assert!(rig.connection(BACKLOG).queue.active_heap <= 100 << 10);
    assert_eq!(api.read("/process-groups/root")["runningCount"], 2);
    assert_eq!(rig.drain("Intake/Out", 500), Vec::from_iter(0..500));

    api.change(QUEUE, json!({"metadataHeapSwapBudget": "50 KB"})).json(200);
    drop(api);
    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(Api::new(&rig).read(QUEUE)["component"]["metadataHeapSwapBudget"], "50 KB");
    assert_eq!(rig.connection(BACKLOG).queue.budget, 50 << 10);
    assert_eq!(rig.drain("Intake/Out", 2500), Vec::from_iter(500..3000));
}

#[test]
fn a_budget_is_inherited_until_it_is_set_and_again_once_it_is_cleared() {
    let (rig, api) = started(ONE_QUEUE);
    let assert_budget = |own: Value, kilobytes: usize, inherited: Value| {
        let shown = &api.read(QUEUE)["component"];
        assert_eq!(shown["metadataHeapSwapBudget"], own);
        assert_eq!(shown["inheritedMetadataHeapSwapBudget"], inherited);
        let effective = if own.is_null() { &inherited["value"] } else { &own };
        assert_eq!(shown["effectiveMetadataHeapSwapBudget"], *effective);
        assert_eq!(rig.connection(BACKLOG).queue.budget, kilobytes << 10);
    };
    let of_node = json!({"value": "10 MB", "source": "NODE"});
    assert_budget(Value::Null, 10_240, of_node.clone());

    let default = json!({"name": "Top", "defaultMetadataHeapSwapBudget": "2 MB"});
    let root = api.change("/process-groups/root", default).json(200);
    let of_root =
        json!({"value": "2 MB", "source": "GROUP", "groupId": root["id"], "groupName": "Top"});
    assert_budget(Value::Null, 2048, of_root.clone());
    for clear in [Value::Null, json!("")] {
        api.change(QUEUE, json!({"metadataHeapSwapBudget": "64 KB"})).json(200);
        api.change(QUEUE, json!({"labelIndex": 1, "flowFileExpiration": null})).json(200);
        assert_budget(json!("64 KB"), 64, of_root.clone());
        api.change(QUEUE, json!({"metadataHeapSwapBudget": clear})).json(200);
        assert_budget(Value::Null, 2048, of_root.clone());
    }
    for bad in [json!("much"), json!("-1 MB"), json!("10"), json!(10)] {
        api.change(QUEUE, json!({"metadataHeapSwapBudget": bad}))
            .refuses(400, "component.metadataHeapSwapBudget");
        let default = json!({"defaultMetadataHeapSwapBudget": bad});
        api.change("/process-groups/root", default)
            .refuses(400, "component.defaultMetadataHeapSwapBudget");
    }
    api.change("/process-groups/root", json!({"defaultMetadataHeapSwapBudget": null})).json(200);
    assert_budget(Value::Null, 10_240, of_node);
}

#[test]
fn a_budget_is_in_every_export_and_comes_back_with_an_upload() {
    let (_rig, api) = started(ONE_QUEUE);
    api.change("/process-groups/root", json!({"defaultMetadataHeapSwapBudget": "2 MB"})).json(200);
    let second = json!({
        "source": {"id": "in"},
        "destination": {"id": "out"},
        "selectedRelationships": ["failure"],
        "metadataHeapSwapBudget": "300 KB",
    });
    api.added("/process-groups/intake/connections", second);
    for export in
        ["/flow/definition", "/flow/definition?format=json", "/process-groups/intake/download"]
    {
        let text = api.get(export).text(200);
        assert!(text.contains("300 KB") && text.contains("2 MB"), "{text}");
    }

    let definition = api.get("/process-groups/intake/download").text(200);
    api.change("/process-groups/root", json!({"defaultMetadataHeapSwapBudget": ""})).json(200);
    let copy = api.upload("root", "Copy", &definition).json(201);
    let all = api.read(&format!("/process-groups/{}/connections", copy["id"].as_str().unwrap()));
    let all = all["connections"].as_array().unwrap().iter();
    let mut budgets =
        Vec::from_iter(all.map(|it| it["component"]["effectiveMetadataHeapSwapBudget"].as_str()));
    budgets.sort();
    assert_eq!(budgets, [Some("2 MB"), Some("300 KB")]);
}

#[test]
fn a_limit_is_inherited_again_once_it_is_left_out_of_the_own_ones() {
    let (rig, api) = started(ONE_QUEUE);
    let group = "/process-groups/intake";
    let shown = |path: &str, field: &str| api.read(path)["component"][field].clone();
    let in_force = || (rig.connection(BACKLOG).max_count, rig.connection(BACKLOG).max_bytes);
    api.change(group, json!({"ownLimits": {"objectThreshold": 7}})).json(200);
    assert_eq!(shown(group, "defaultBackPressureObjectThreshold"), 7);
    assert_eq!(
        shown(QUEUE, "inheritedLimits"),
        json!({"objectThreshold": 7, "dataSizeThreshold": "1 GB", "expiration": "0 sec"})
    );

    let own = json!({"objectThreshold": 7, "dataSizeThreshold": "2 KB"});
    api.change(QUEUE, json!({"ownLimits": own})).json(200);
    api.change(group, json!({"ownLimits": {}})).json(200);
    assert_eq!((shown(QUEUE, "ownLimits"), in_force()), (own.clone(), (7, 2048)));
    api.change(QUEUE, json!({"ownLimits": own, "backPressureObjectThreshold": 9})).json(200);
    assert_eq!(in_force(), (9, 2048), "a client of NiFi's sends back all that it has read");
    api.change(QUEUE, json!({"ownLimits": {"expiration": "soon"}}))
        .refuses(400, "component.ownLimits.expiration");
    api.change(QUEUE, json!({"ownLimits": {"dataSizeThreshold": ""}})).json(200);
    assert_eq!((shown(QUEUE, "ownLimits"), in_force()), (json!({}), (10_000, 1 << 30)));
}
