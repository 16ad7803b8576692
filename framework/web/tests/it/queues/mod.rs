//! Queues, dead letters, orphans and provenance.

mod provenance;

use serde_json::{Value, json};
use stoplog_api::{Activation, DataSize};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_web::Role;

use crate::harness::{Api, Reply};

const Q: &str = "/flowfile-queues/q";

/// The queue `q` leads from the door `In` to `Out`, which is of this type. It swaps early.
fn start(mut rig: Rig, consumer: &str) -> (Api, Rig) {
    rig.set("stoplog.storage.reserve", "1 MB");
    rig.set("nifi.queue.metadata.heap.swap.budget", "8 KB");
    rig.settings.swap_batch_size = DataSize::from_kb(16);
    rig.start(&format!(
        "flowContents:
  processors:
    - {{name: In, type: Door, autoTerminatedRelationships: [failure]}}
    - {{name: Out, identifier: out, type: {consumer}, penaltyDuration: 1 ms, yieldDuration: 1 ms,
       autoTerminatedRelationships: [success, failure]}}
  connections: [{{identifier: q, source: In, destination: Out, selectedRelationships: [success]}}]"
    ));
    (Api::new(&rig), rig)
}

/// Polls a request, which its reply has under `key`, to its end, and deletes it.
#[track_caller]
fn finish(api: &Api, submitted: &Value, key: &str) -> Value {
    let path = submitted[key]["uri"].as_str().unwrap().strip_prefix("/nifi-api").unwrap();
    eventually("the request ends", || api.get(path).json(200)[key]["finished"] == true);
    let request = api.delete(path).json(200)[key].take();
    api.get(path).text(404);
    request
}

fn column<'a>(rows: &'a Value, pointer: &str) -> Vec<&'a str> {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row.pointer(pointer).unwrap().as_str().unwrap()).collect()
}

fn post_nothing(api: &Api, path: &str) -> Reply {
    api.send("POST", path, "application/json", "")
}

#[test]
fn nifis_listing_download_and_drop_work_on_a_swapped_queue() {
    let (api, rig) = start(Rig::new(1), "Hand");
    let name = "../\"é\r\nSet-Cookie: a;.html";
    rig.feed(
        "In",
        (0..500).map(|n| Item::new(n).with("filename", name).with("mime.type", "text/html")),
    );
    let listing = post_nothing(&api, &format!("{Q}/listing-requests")).json(202);
    let listing = finish(&api, &listing, "listingRequest");
    assert_eq!(listing["queueSize"], json!({"objectCount": 500, "byteCount": 10_000}));
    let (summaries, last) = (&listing["flowFileSummaries"], &listing["flowFileSummaries"][99]);
    assert_eq!(column(summaries, "/filename"), [name; 100]);
    assert_eq!((&last["position"], last.get("attributes")), (&json!(100), None));

    let path = format!("{Q}/flowfiles/{}", last["uuid"].as_str().unwrap());
    assert_eq!(api.get(&path).json(200)["flowFile"]["attributes"]["n"], "99");
    let content = api.get(&format!("{path}/content"));
    assert_eq!(content.body, Item::content(99, 20));
    assert_eq!(content.headers["content-type"], "application/octet-stream");
    assert_eq!(content.headers["x-content-type-options"], "nosniff");
    assert_eq!(
        content.headers["content-disposition"],
        "attachment; filename=\"_____Set-Cookie_ a_.html\"; filename*=UTF-8''_%22%C3%A9__Set-Cookie%3A%20a%3B.html"
    );

    let drop =
        finish(&api, &post_nothing(&api, &format!("{Q}/drop-requests")).json(202), "dropRequest");
    let figures = ["state", "droppedCount", "dropped", "currentCount"].map(|name| &drop[name]);
    assert_eq!(json!(figures), json!(["Completed successfully", 500, "500 / 9.77 KB", 0]));
    api.get(&path).text(404);
    post_nothing(&api, "/flowfile-queues/none/listing-requests").text(404);
    rig.assert_back_at_baseline();
}

#[test]
fn a_queue_is_paged_searched_exported_and_thinned_by_attribute() {
    let (api, rig) = start(Rig::new(1), "Hand");
    rig.feed("In", (0..500).map(|n| Item::new(n).with("k&", format!("v={}", n % 5))));
    let select = json!({"attributes": {"k&": "v=3"}});
    let (mut search, mut seen) = (json!({"select": select, "limit": 30}), Vec::new());
    loop {
        let page = api.post(&format!("{Q}/search"), search.clone()).json(200);
        for flowfile in page["flowFiles"].as_array().unwrap() {
            seen.push(flowfile["attributes"]["n"].as_str().unwrap().parse::<u64>().unwrap());
            assert_eq!(flowfile["position"], seen.last().unwrap() + 1);
        }
        let Some(next) = page.get("next") else { break };
        search["after"] = next.clone();
    }
    assert_eq!(seen, Vec::from_iter((3..500).step_by(5)));
    let package = api.get(&format!("{Q}/export?attribute=k%26%3Dv%3D3")).body;
    assert_eq!(package.windows(7).filter(|bytes| bytes == b"NiFiFF3").count(), 100);
    assert!(package.ends_with(&Item::content(498, 20)));

    let drops = format!("{Q}/drop-requests");
    let nothing = api.post(&drops, json!({"select": {"uuids": []}})).json(202);
    assert_eq!(finish(&api, &nothing, "dropRequest")["droppedCount"], 0);
    let some = api.post(&drops, json!({"select": select})).json(202);
    assert_eq!(finish(&api, &some, "dropRequest")["droppedCount"], 100);
    assert_eq!(rig.drain("Out", 400), Vec::from_iter((0..500).filter(|n| n % 5 != 3)));
}

#[test]
fn a_condition_that_is_not_understood_drops_nothing() {
    let (api, rig) = start(Rig::new(1), "Hand");
    rig.feed("In", [Item::new(0)]);
    for (path, body, named) in [
        ("drop-requests", json!({"uuids": ["a"]}), "uuids"),
        ("drop-requests", json!({"select": {"uuid": "a"}}), "select.uuid"),
        ("drop-requests", json!({"select": {"uuids": null}}), "select.uuids"),
        ("drop-requests", json!({"select": null}), "select"),
        ("drop-requests", json!({"select": []}), "select"),
        ("drop-requests?uuid=a", json!({}), "uuid"),
        ("search", json!({"after": "AAk"}), "after"),
        ("search", json!({"limit": 0}), "limit"),
    ] {
        let refusal = api.post(&format!("{Q}/{path}"), body).text(400);
        assert!(refusal.starts_with(&format!("{named}: ")), "{refusal}");
    }
    api.get(&format!("{Q}/export?attribute=k")).text(400);
    post_nothing(&api, &format!("{Q}/requeue-requests")).text(409);
    assert_eq!(rig.drain("Out", 1), [0]);
}

#[test]
fn a_client_that_deletes_no_request_is_never_locked_out() {
    let (api, _rig) = start(Rig::new(1), "Hand");
    let paths = Vec::from_iter((0..33).map(|_| {
        let listing = post_nothing(&api, &format!("{Q}/listing-requests")).json(202);
        let path =
            format!("{Q}/listing-requests/{}", listing["listingRequest"]["id"].as_str().unwrap());
        eventually("it ends", || api.get(&path).json(200)["listingRequest"]["finished"] == true);
        path
    }));
    assert_eq!([0, 1].map(|index| api.get(&paths[index]).status), [404, 200]);
}

#[test]
fn dead_letters_are_listed_and_requeued_and_monitoring_sees_only_counts() {
    let (mut rig, is_mended) = (Rig::new(1), std::sync::Arc::new(std::sync::OnceLock::new()));
    let mended = is_mended.clone();
    rig.define("Fragile", Activation::Input, move |_, session| {
        let Some(flowfile) = session.get()? else { return Ok(()) };
        assert!(mended.get().is_some(), "it is broken");
        session.remove(flowfile)
    });
    let (mut api, rig) = start(rig, "Fragile");
    rig.feed("In", [Item::new(0)]);
    eventually("it is set aside", || rig.node().status().dead_letters.len() == 1);
    let letter = post_nothing(&api, "/flowfile-queues/out/search").json(200)["flowFiles"][0].take();
    assert_eq!(letter["attributes"]["stoplog.failure.connection"], "q");

    api.role = Role::ReadOnly;
    let queues = api.get("/flowfile-queues").json(200)["queues"].take();
    let letters =
        json!({"id": "out", "name": "Out", "kind": "deadLetters", "count": 1, "bytes": 20});
    assert!(queues.as_array().unwrap().contains(&letters), "{queues}");
    let flowfile = letter["uri"].as_str().unwrap().strip_prefix("/nifi-api").unwrap();
    let events =
        ["", "/record", "/content/output"].map(|rest| format!("/provenance-events/0{rest}"));
    let others = [flowfile, "/flowfile-queues/out/export", "/provenance/records/export"];
    for path in events.iter().map(String::as_str).chain(others) {
        api.get(path).text(403);
    }
    post_nothing(&api, "/flowfile-queues/out/search").text(403);

    api.role = Role::Operator;
    is_mended.set(()).unwrap();
    let requeue = post_nothing(&api, "/flowfile-queues/out/requeue-requests").json(202);
    assert_eq!(finish(&api, &requeue, "requeueRequest")["requeuedCount"], 1);
    rig.assert_back_at_baseline();
}
