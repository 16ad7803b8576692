//! Exports from a store on the simulated disk.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stoplog_api::{Attributes, FlowFile, FlowFileRecord, now};
use stoplog_provenance::{EventType, Options, ProvenanceStore, Query, Step, Steps};
use stoplog_provenance_export::{Directory, Export, ExportError, Record, Schedule, Target};
use stoplog_storage::sim::{Fault, SimDisk, Survival, Verdict};

fn open(disk: &SimDisk, max_size: u64) -> ProvenanceStore {
    let mut options = Options::new("/provenance");
    (options.disk, options.max_size, options.patience) =
        (disk.disk(), max_size, Duration::from_secs(120));
    options.open(Arc::new(())).unwrap()
}

fn record(store: &ProvenanceStore, kind: EventType, count: u64) {
    let (first, mut steps) = (store.cursor(), Steps::new(Arc::default(), now()));
    for id in first..first + count {
        let mut rng = fastrand::Rng::with_seed(id);
        let padding: String = std::iter::repeat_with(|| rng.alphanumeric()).take(100).collect();
        let attributes = Attributes::from_iter([
            ("uuid", &*id.to_string()),
            ("gone", &padding),
            ("kept", "\"\n"),
        ]);
        let changed = attributes.with_changes(&[("gone", None), ("new", Some("1"))]);
        let [before, after] = [attributes, changed]
            .map(|attributes| FlowFile::from(FlowFileRecord { attributes, ..Default::default() }));
        steps.push(Step {
            kind,
            before: Some(&before),
            after: &after,
            relationship: "",
            detail: "there",
        });
    }
    store.record(first, steps);
}

fn export(store: &ProvenanceStore, disk: &SimDisk, types: &[EventType]) -> Export {
    let target = Directory { disk: disk.disk(), path: "/out".into() };
    Export::continuing(
        store.clone(),
        Query { types: types.to_vec(), ..Query::default() },
        Box::new(target),
    )
}

fn lines(disk: &SimDisk) -> Vec<Value> {
    let files =
        disk.files_under("/out").into_iter().filter(|file| file.extension().unwrap() == "zst");
    let text = files.flat_map(|file| zstd::decode_all(&*disk.read(file)).unwrap()).collect();
    String::from_utf8(text)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn ids(disk: &SimDisk) -> Vec<u64> {
    lines(disk).iter().filter_map(|line| line["eventId"].as_u64()).collect()
}

#[test]
fn the_cursor_passes_events_that_do_not_match() {
    let disk = SimDisk::new(1);
    let store = open(&disk, 1 << 30);
    record(&store, EventType::Route, 50_000);
    let first = export(&store, &disk, &[EventType::Send]).run().unwrap();
    assert_eq!((first.next_id, first.files), (50_000, 0));

    record(&store, EventType::Send, 1);
    let read = disk.bytes_read_under("/");
    assert_eq!(export(&store, &disk, &[EventType::Send]).run().unwrap().events, 1);
    assert!(disk.bytes_read_under("/") - read < 10_000);
    let sent: Record = serde_json::from_value(lines(&disk).remove(0)).unwrap();
    assert_eq!(
        (sent.event_id, &*sent.event_type, sent.transit_uri.as_deref()),
        (50_000, "SEND", Some("there"))
    );
    let changes: Vec<_> =
        sent.changes().map(|(name, before, after)| (name, before.map(str::len), after)).collect();
    let uuid = ("uuid", Some(5), Some("50000"));
    assert_eq!(
        changes,
        [
            ("gone", Some(100), None),
            ("kept", Some(2), Some("\"\n")),
            ("new", None, Some("1")),
            uuid
        ]
    );
}

#[test]
fn a_power_cut_at_any_step_leaves_each_event_exported_once() {
    let (disk, images) = (SimDisk::new(1), Arc::new(std::sync::Mutex::new(Vec::new())));
    record(&open(&disk, 1 << 30), EventType::Send, 20);
    let (store, watched, taken) = (open(&disk, 1 << 30), disk.clone(), Arc::clone(&images));
    disk.set_hook(move |operation| {
        let cuts = [
            Survival::Nothing,
            Survival::Random(operation.number),
            Survival::Random(!operation.number),
        ];
        taken.lock().unwrap().extend(cuts.map(|survival| watched.image(survival)));
        Verdict::Proceed
    });
    export(&store, &disk, &[]).run().unwrap();
    disk.clear_hook();
    assert_eq!(ids(&disk.image(Survival::Nothing)).len(), 20);
    for image in images.lock().unwrap().iter() {
        let store = open(image, 1 << 30);
        record(&store, EventType::Send, 5);
        export(&store, image, &[]).run().unwrap();
        assert_eq!(ids(image), Vec::from_iter(0..25));
    }
}

#[test]
fn what_leaves_while_the_target_is_dead_is_reported_as_a_gap() {
    let (disk, out) = (SimDisk::new(1), SimDisk::new(2));
    let store = open(&disk, 1 << 20);
    let mut export = export(&store, &out, &[]);
    record(&store, EventType::Send, 10);
    out.set_hook(|_| Verdict::Fail(Fault::Io));
    assert!(export.run().unwrap_err().to_string().contains("/out"));
    record(&store, EventType::Send, 20_000);
    out.clear_hook();

    let exported = export.run().unwrap();
    assert!(exported.missed > 5000);
    assert_eq!(ids(&out), Vec::from_iter(exported.missed..20_010));
    assert_eq!(lines(&out)[0]["gap"]["events"], exported.missed);
}

#[test]
fn a_schedule_ends_without_waiting_for_a_hung_target() {
    struct Hung(std::sync::mpsc::Sender<()>);
    impl Target for Hung {
        fn put(&self, _: &str, _: Vec<u8>) -> Result<(), ExportError> {
            self.0.send(()).unwrap();
            loop {
                std::thread::park();
            }
        }
    }
    let (disk, (called, call)) = (SimDisk::new(1), std::sync::mpsc::channel());
    let store = open(&disk, 1 << 30);
    let hung = Export::continuing(store.clone(), Query::default(), Box::new(Hung(called)));
    let schedule = Schedule::start(hung, Duration::from_millis(1)).unwrap();
    record(&store, EventType::Send, 1);
    call.recv().unwrap();
    drop(schedule);
    store.close();
    assert_eq!(export(&open(&disk, 1 << 30), &disk, &[]).run().unwrap().events, 1);
}
