//! The store alone, on the simulated disk.

#![allow(clippy::unwrap_used)]

mod damage;
mod limits;
mod model;
mod searches;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use stoplog_api::{Attributes, FlowFile, FlowFileRecord, Millis, now};
use stoplog_provenance::{
    Component, Event, EventType, Host, Options, ProvenanceStore, Query, Step, Steps,
};
use stoplog_storage::sim::SimDisk;

#[derive(Default)]
struct Journal {
    released: AtomicU64,
}

impl Host for Journal {
    fn release(&self, cursor: u64) {
        self.released.store(cursor, SeqCst);
    }
}

struct Rig {
    store: ProvenanceStore,
    journal: Arc<Journal>,
}

fn options(disk: &SimDisk) -> Options {
    let mut options = Options::new("/provenance");
    (options.disk, options.patience) = (disk.disk(), Duration::from_secs(120));
    options
}

fn component(name: &str) -> Arc<Component> {
    let (identifier, name) = (format!("id-{name}"), name.to_owned());
    Arc::new(Component { identifier, name, type_name: "Test".to_owned(), ..Component::default() })
}

fn text(seed: u64, len: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(|| rng.alphanumeric()).take(len).collect()
}

/// A FlowFile from source 1, with the uuid `u<number>`.
fn flowfile(number: u64, padding: usize) -> FlowFile {
    let (uuid, filename) = (format!("u{number}"), format!("f{number}"));
    let pairs = [("uuid", &*uuid), ("filename", &filename), ("padding", &text(number, padding))];
    FlowFileRecord { source: 1, attributes: Attributes::from_iter(pairs), ..Default::default() }
        .into()
}

fn with(flowfile: &FlowFile, name: &str, value: &str) -> FlowFile {
    FlowFileRecord { attributes: flowfile.attributes.with(name, value), ..**flowfile }.into()
}

fn step<'a>(kind: EventType, before: Option<&'a FlowFile>, after: &'a FlowFile) -> Step<'a> {
    Step { kind, before, after, relationship: "", detail: "" }
}

impl Rig {
    fn open(options: Options) -> Self {
        let journal = Arc::<Journal>::default();
        Self { store: options.open(journal.clone()).unwrap(), journal }
    }

    fn record_at<'a>(
        &self,
        at: (&Arc<Component>, Millis),
        all: impl IntoIterator<Item = Step<'a>>,
    ) {
        let mut steps = Steps::new(Arc::clone(at.0), at.1);
        all.into_iter().for_each(|step| steps.push(step));
        self.store.record(self.store.cursor(), steps);
        self.store.wait_for_room();
    }

    fn record<'a>(&self, name: &str, all: impl IntoIterator<Item = Step<'a>>) {
        self.record_at((&component(name), now()), all);
    }

    /// Records the creation of FlowFiles with these numbers, a hundred to a commit.
    fn create(&self, numbers: std::ops::Range<u64>, padding: usize) {
        let made: Vec<_> = numbers.map(|number| flowfile(number, padding)).collect();
        for lot in made.chunks(100) {
            self.record("Make", lot.iter().map(|made| step(EventType::Create, None, made)));
        }
    }

    fn settle(&self) {
        let cursor = self.store.cursor();
        self.store.settle(cursor);
        eventually(|| self.journal.released.load(SeqCst) == cursor);
    }

    /// All pages.
    fn find(&self, mut query: Query) -> Vec<Event> {
        let mut events = Vec::new();
        loop {
            let page = self.store.search(&query).unwrap();
            assert!(page.events.len() <= query.limit);
            events.extend(page.events);
            match page.rest {
                Some(rest) => query.ids = rest,
                None => return events,
            }
        }
    }

    fn ids(&self, query: Query) -> Vec<u64> {
        self.find(query).iter().map(|event| event.id).collect()
    }
}

fn by_uuid(uuid: &str) -> Query {
    Query { uuid: Some(uuid.to_owned()), ..Query::default() }
}

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
