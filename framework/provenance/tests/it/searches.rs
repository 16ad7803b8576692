//! What searches return, and what they cost.

use stoplog_provenance::EventType::*;
use stoplog_provenance::ProvenanceError;

use crate::*;

#[test]
fn a_search_by_an_indexed_value_reads_little() {
    let disk = SimDisk::new(1);
    Rig::open(options(&disk)).create(0..50_000, 100);
    let rig = Rig::open(options(&disk));
    let read_for = |query| {
        let before = disk.bytes_read_under("/");
        assert_eq!(rig.ids(query), [31_000]);
        disk.bytes_read_under("/") - before
    };
    let with = |name: &str, value: String| Query {
        attributes: vec![(name.to_owned(), value)],
        ..Query::default()
    };
    let scan = read_for(with("padding", text(31_000, 100)));
    assert!(read_for(by_uuid("u31000")) < scan / 20);
    assert!(read_for(with("filename", "f31000".to_owned())) < scan / 20);
}

#[test]
fn an_update_stores_only_what_changed() {
    let rig = Rig::open(options(&SimDisk::new(1)));
    let mut version = flowfile(0, 50_000);
    for attempt in 0..10_000 {
        let next = with(&version, "attempt", &attempt.to_string());
        rig.record("Retry", [step(AttributesModified, Some(&version), &next)]);
        version = next;
    }
    let event = rig.store.event(9_000).unwrap().unwrap();
    assert_eq!(event.before.unwrap().attribute("attempt"), Some("8999"));
    assert_eq!(event.after.attributes, with(&flowfile(0, 50_000), "attempt", "9000").attributes);
    assert!(rig.store.stats().bytes < 500_000, "{:?}", rig.store.stats());
}

#[test]
fn a_long_value_is_cut_and_marked() {
    let mut options = options(&SimDisk::new(1));
    options.max_attribute_length = 40;
    let rig = Rig::open(options);
    let fits = with(&flowfile(0, 40), "accents", &"é".repeat(40));
    let (in_base, in_overlay) = (flowfile(1, 41), with(&fits, "accents", &"é".repeat(41)));
    rig.record(
        "A",
        [
            step(Create, None, &fits),
            step(Create, None, &in_base),
            step(Route, Some(&in_overlay), &fits),
        ],
    );

    let events = rig.find(Query::default());
    assert_eq!((&events[0].after, events[0].shortened.len()), (&fits, 0));
    assert_eq!(events[1].after.attribute("padding"), Some(&text(1, 41)[..40]));
    assert_eq!(events[1].shortened, ["padding"]);
    assert_eq!(events[2].before.as_ref(), Some(&fits));
    assert_eq!(events[2].shortened, ["accents"]);
}

#[test]
fn a_page_of_large_events_ends_early() {
    let rig = Rig::open(options(&SimDisk::new(1)));
    rig.create(0..300, 60_000);
    assert!(rig.store.search(&Query::default()).unwrap().events.len() < 150);
    assert_eq!(rig.ids(Query::default()), Vec::from_iter(0..300));
}

#[test]
fn lineage_has_ancestors_and_descendants_but_no_siblings() {
    let rig = Rig::open(options(&SimDisk::new(1)));
    let [root, own, sibling, stranger, merged] = [0, 1, 2, 3, 4].map(|number| flowfile(number, 0));
    rig.record(
        "A",
        [
            step(Receive, None, &root),
            step(Fork, Some(&root), &own),
            step(Fork, Some(&root), &sibling),
            step(Drop, Some(&root), &root),
            step(Receive, None, &stranger),
            step(Join, Some(&own), &merged),
            step(Join, Some(&stranger), &merged),
            step(Send, Some(&merged), &merged),
        ],
    );
    let ids = |uuid, limit| {
        let lineage = rig.store.lineage(uuid, limit).unwrap();
        (Vec::from_iter(lineage.events.iter().map(|event| event.id)), lineage.is_partial)
    };
    assert_eq!(ids("u1", 100), (vec![0, 1, 3, 5, 7], false));
    assert_eq!(ids("u4", 100), (vec![0, 1, 3, 4, 5, 6, 7], false));
    assert_eq!(ids("u1", 2), (vec![1, 5], true));
}

#[test]
fn a_bad_query_names_its_fault_and_a_search_can_be_cancelled() {
    let rig = Rig::open(options(&SimDisk::new(1)));
    rig.create(0..10, 0);
    let refusal = |query| rig.store.search(&query).unwrap_err().to_string();
    let (later, earlier) = (9, 5);
    assert_eq!(
        refusal(Query { times: later..earlier, ..Query::default() }),
        "the time range ends before it starts"
    );
    assert_eq!(refusal(Query { limit: 0, ..Query::default() }), "the limit must be at least 1");
    assert!("sent".parse::<EventType>().unwrap_err().to_string().contains("SEND"));
    assert_eq!("contentmodified".parse::<EventType>().unwrap(), ContentModified);
    let cancelled = Query { cancelled: Arc::new(true.into()), ..Query::default() };
    assert!(matches!(rig.store.search(&cancelled), Err(ProvenanceError::Cancelled)));
}
