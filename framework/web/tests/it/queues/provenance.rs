//! NiFi's provenance endpoints.

use serde_json::{Value, json};
use stoplog_scenarios::{Item, Rig, take_one};

use super::{column, finish, start};
use crate::harness::Api;

fn search(api: &Api, request: Value) -> Value {
    let submitted = api.post("/provenance", json!({"provenance": {"request": request}})).json(201);
    finish(api, &submitted, "provenance")["results"].take()
}

#[test]
fn searches_take_nifis_terms() {
    let (api, rig) = start(Rig::new(1), "Hand");
    rig.feed(
        "In",
        (0..300).map(|n| Item::new(n).sized(n as usize).with("filename", format!("{n}.csv"))),
    );
    rig.drain("Out", 2);
    let term = |name: &str, value: &str| json!({"searchTerms": {name: {"value": value}}});
    for (request, expected) in [
        (term("Filename", "1.csv"), &["301", "1"][..]),
        (term("filename", "?00.*"), &["200", "100"]),
        (term("EventType", "drop"), &["301", "300"]),
        (term("ProcessorID", "out"), &["301", "300"]),
        (term("n", "7"), &["7"]),
        (
            json!({"searchTerms": {"EventType": {"value": "CREATE", "inverse": true}}}),
            &["301", "300"],
        ),
        (json!({"minimumFileSize": "5 B", "maximumFileSize": "6 B"}), &["6", "5"]),
        (json!({"endDate": "01/01/2020 00:00:00 UTC"}), &[]),
    ] {
        let results = search(&api, request.clone());
        assert_eq!(column(&results["provenanceEvents"], "/id"), expected, "{request}");
    }
    let results = search(&api, json!({"maxResults": 2, "summarize": true}));
    assert_eq!(
        (&results["total"], results["provenanceEvents"][0].get("attributes")),
        (&json!("2+"), None)
    );

    for (request, field) in [
        (term("EventType", "LOST"), "searchTerms.EventType"),
        (json!({"startDate": "yesterday"}), "startDate"),
        (json!({"minimumFileSize": "big"}), "minimumFileSize"),
        (json!({"maxResults": 0}), "maxResults"),
    ] {
        let refusal =
            api.post("/provenance", json!({"provenance": {"request": request}})).text(400);
        assert!(refusal.starts_with(field), "{refusal}");
    }
}

#[test]
fn an_event_is_shown_downloaded_replayed_and_traced() {
    let mut rig = Rig::new(1);
    rig.settings.archive_enabled = true;
    let (api, rig) = start(rig, "Hand");
    rig.feed("In", [Item::new(0)]);
    let mut session = rig.session("Out");
    let mut flowfile = take_one(&mut *session);
    let uuid = flowfile.attribute("uuid").unwrap().to_owned();
    session.write(&mut flowfile, b"new").unwrap();
    session.put_attribute(&mut flowfile, "size", "3").unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.commit_durably().unwrap();

    let event = api.get("/provenance-events/1").json(200)["provenanceEvent"].take();
    let fields = ["eventType", "contentEqual", "replayAvailable", "sourceConnectionIdentifier"];
    assert_eq!(
        json!(fields.map(|name| &event[name])),
        json!(["CONTENT_MODIFIED", false, true, "q"])
    );
    let change = json!({"name": "size", "value": "3", "previousValue": "20"});
    assert!(event["attributes"].as_array().unwrap().contains(&change), "{event}");
    assert_eq!(api.get("/provenance-events/99").text(404), "event 99 has not happened");
    api.get("/provenance-events/0/content/input").text(404);

    let replay = api.post("/provenance-events/replays", json!({"eventId": 1})).json(201);
    let (copy, event) = (replay["flowFileUuid"].as_str().unwrap(), &replay["provenanceEvent"]);
    assert_eq!(
        json!([event["eventId"], event["parentUuids"], event["childUuids"]]),
        json!([3, [uuid], [copy]])
    );
    assert_eq!(rig.drain("Out", 1), [0]);

    let trace = |request: Value| {
        let submitted = api.post("/provenance/lineage", json!({"lineage": {"request": request}}));
        let links = finish(&api, &submitted.json(201), "lineage")["results"]["links"].take();
        let ends = column(&links, "/sourceId").into_iter().zip(column(&links, "/targetId"));
        let links = Vec::from_iter(ends.map(|(source, target)| format!("{source}>{target}")));
        links.join(" ").replace(&uuid, "old").replace(copy, "new")
    };
    let whole = trace(json!({"lineageRequestType": "FLOWFILE", "uuid": uuid}));
    assert_eq!(whole, "0>old old>1 1>2 2>3 3>new new>4");
    assert_eq!(
        trace(json!({"lineageRequestType": "PARENTS", "eventId": 3})),
        "0>old old>1 1>2 2>3 3>new"
    );
    assert_eq!(trace(json!({"lineageRequestType": "CHILDREN", "eventId": 3})), "3>new new>4");
    let request = json!({"lineageRequestType": "CHILDREN", "eventId": 1});
    api.post("/provenance/lineage", json!({"lineage": {"request": request}})).text(400);

    assert_eq!(api.get("/provenance-events/1/content/input").body, Item::content(0, 20));
    assert_eq!(api.get("/provenance-events/1/content/output").text(200), "new");
}
