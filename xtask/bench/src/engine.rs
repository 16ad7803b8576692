//! `pipeline`, `provenance` and `stall`: the whole engine.

use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use stoplog_api::{
    Activation, DataSize, ExtensionRegistry, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, RelationshipDescriptor,
};
use stoplog_framework::{ApplyOptions, Edit, Node, ProcessorStatus, Settings};
use stoplog_provenance::Query;

use crate::data::{self, Size};
use crate::harness::{Benchmark, Contender, Sample, Verdict, disk_use, peak_rss};
use crate::load;

pub const WARM_UP: Duration = Duration::from_millis(500);
pub const MEASURED: Duration = Duration::from_secs(4);
pub const FLOWFILES: &str = "thousand FlowFiles/s";
const EVENTS: u64 = 10_000_000;
const EVENT_BYTES: &str = "bytes an event";
const SCAN: &str = "ms a scan";
const LOOK_UP: &str = "ms by uuid";
const BESIDE_A_SCAN: &str = "thousand/s beside a scan";
pub const REQUESTS: &str = "thousand requests/s";

pub const PIPELINE: &str = "
flowContents:
  processors:
    - {name: Make, type: Make}
    - {name: First, type: UpdateAttribute, properties: {step.1: 0123456789abcdef}}
    - {name: Second, type: UpdateAttribute, properties: {step.2: '${k1:substring(0, 16)}'}}
    - {name: Read, type: Read, autoTerminatedRelationships: [success]}
  connections:
    - {source: Make, destination: First, selectedRelationships: [success]}
    - {source: First, destination: Second, selectedRelationships: [success]}
    - {source: Second, destination: Read, selectedRelationships: [success]}
";

const HTTP: &str = "
flowContents:
  processors:
    - {name: Receive, type: ListenHTTP, properties: {Listening Port: 0}}
    - {name: Discard, type: Discard, autoTerminatedRelationships: [success]}
    - {name: Stuck, type: ListenHTTP, properties: {Listening Port: 0}}
    - {name: Hang, type: Hang, autoTerminatedRelationships: [success]}
  connections:
    - {source: Receive, destination: Discard, selectedRelationships: [success]}
    - source: Stuck
      destination: Hang
      selectedRelationships: [success]
      backPressureObjectThreshold: 0
      backPressureDataSizeThreshold: 0 B
";

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let pipeline = Benchmark {
        name: "pipeline".to_owned(),
        contenders: vec![
            Contender::new("Stoplog", pipeline),
            Contender::new("RocksDB", crate::hop::rocksdb_in_batches),
        ],
        judge: Box::new(|results| {
            let ratio = results
                .median(|r| r.get("Stoplog", FLOWFILES) / r.get("RocksDB", "thousand records/s"));
            vec![Verdict::at_least("FlowFiles for each of RocksDB's records", ratio, 0.2)]
        }),
    };
    let stall = Benchmark {
        name: "stall".to_owned(),
        contenders: vec![
            Contender::new("beside a stall", |dir| http(dir, true)),
            Contender::new("alone", |dir| http(dir, false)),
        ],
        judge: Box::new(|results| {
            vec![Verdict::at_least(
                "of its rate alone",
                results.ratio(REQUESTS, "beside a stall", "alone"),
                0.8,
            )]
        }),
    };
    let provenance = Benchmark {
        name: "provenance".to_owned(),
        contenders: vec![Contender::new("Stoplog", provenance)],
        judge: Box::new(|results| {
            let median = |figure| results.median(|round| round.get("Stoplog", figure));
            let ratio = |a, b| results.median(|r| r.get("Stoplog", a) / r.get("Stoplog", b));
            vec![
                Verdict::at_most(EVENT_BYTES, median(EVENT_BYTES), 100.0),
                Verdict::at_least("times as fast by uuid as a scan", ratio(SCAN, LOOK_UP), 100.0),
                Verdict::at_least(
                    "of its rate during a scan",
                    ratio(BESIDE_A_SCAN, FLOWFILES),
                    0.6,
                ),
            ]
        }),
    };
    [pipeline, provenance, stall].into_iter()
}

pub fn pipeline(dir: &Path) -> Result<Sample> {
    pipeline_for(dir, MEASURED)
}

pub fn pipeline_for(dir: &Path, measured: Duration) -> Result<Sample> {
    let node = start(Settings::new(dir), PIPELINE)?;
    Ok(vec![(FLOWFILES, pipeline_rate(node, measured)?), peak_rss()?])
}

fn pipeline_rate(node: &Node, measured: Duration) -> Result<f64> {
    std::thread::sleep(WARM_UP);
    let (began, before) = (Instant::now(), processor(node, "Read")?.taken);
    std::thread::sleep(measured);
    let read = processor(node, "Read")?.taken - before;
    ensure!(node.status().provenance.lost_events == 0, "provenance has a gap");
    Ok(read as f64 / 1000.0 / began.elapsed().as_secs_f64())
}

fn provenance(dir: &Path) -> Result<Sample> {
    let node = start(Settings::new(dir), PIPELINE)?;
    let (store, alone, source) =
        (node.provenance(), pipeline_rate(node, MEASURED)?, processor(node, "Make")?.identifier);
    while store.cursor() < EVENTS {
        std::thread::sleep(Duration::from_millis(10));
    }
    node.edit([Edit::Stop(source.clone())])?;
    while node.status().flowfiles() > 0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    let timed = |query: Query, expected| -> Result<f64> {
        let (began, found) = (Instant::now(), store.search(&Query { ids: 0..EVENTS, ..query })?);
        ensure!(found.events.len() == expected, "a search finds {} events", found.events.len());
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    let scan = || {
        timed(Query { attributes: vec![("k1".into(), "nothing".into())], ..Query::default() }, 0)
    };
    let look_up = |place: u64| {
        let uuid = store.event(EVENTS / 21 * place)?.map(|event| event.uuid().to_owned());
        timed(Query { uuid, ..Query::default() }, 4)
    };
    let look_up = (0..20).map(look_up).sum::<Result<f64>>()? / 20.0;
    let (scan_time, events) = (scan()?, store.cursor());
    store.search(&Query { limit: 1, ..Query::default() })?;
    let bytes = disk_use(&node.settings().provenance_path()) as f64 / events as f64;

    node.edit([Edit::Start(source)])?;
    let beside_a_scan = std::thread::scope(|scope| -> Result<f64> {
        let rate = scope.spawn(|| pipeline_rate(node, MEASURED));
        while !rate.is_finished() {
            scan()?;
        }
        rate.join().expect("the measuring panicked")
    })?;
    Ok(vec![
        (EVENT_BYTES, bytes),
        (SCAN, scan_time),
        (LOOK_UP, look_up),
        (FLOWFILES, alone),
        (BESIDE_A_SCAN, beside_a_scan),
    ])
}

pub fn http(dir: &Path, stalled: bool) -> Result<Sample> {
    // A reserve so large that the stuck flow's share of this volume is about half a gigabyte.
    let space = stoplog_storage::Disk::real().space(dir)?;
    let headroom = (space.total / 10).min(2 << 30);
    let mut settings = Settings::new(dir);
    let reserve = space.available.saturating_sub(headroom + (640 << 20));
    settings.storage_reserve = Some(DataSize::from_bytes(reserve));
    let node = start(settings, HTTP)?;
    let url = |name| processor(node, name)?.urls.first().cloned().context("it does not listen");
    if stalled {
        load::fill_and_keep_trying(&url("Stuck")?)?;
    }
    let rate = load::rate(&url("Receive")?, WARM_UP, MEASURED)?;
    let stuck = processor(node, "Stuck")?;
    ensure!(
        stuck.waiting.is_some_and(|why| why.contains("share")) == stalled,
        "the stall is not as meant"
    );
    Ok(vec![(REQUESTS, rate)])
}

pub fn processor(node: &Node, name: &str) -> Result<ProcessorStatus> {
    node.status()
        .processors
        .into_iter()
        .find(|known| known.name == name)
        .context("no such processor")
}

/// The node is never shut down, as its hung processor would make that wait.
pub fn start(settings: Settings, flow: &str) -> Result<&'static Arc<Node>> {
    start_with(registry(), settings, flow)
}

pub fn registry() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    stoplog_standard::register(&mut registry);
    stoplog_text::register(&mut registry);
    stoplog_json::register(&mut registry);
    stoplog_archive::register(&mut registry);
    stoplog_record::register(&mut registry);
    stoplog_http::register(&mut registry);
    add(&mut registry, "Make", Activation::Generate, make());
    add(&mut registry, "Read", Activation::Input, |session| consume(session, true));
    add(&mut registry, "Discard", Activation::Input, |session| consume(session, false));
    add(&mut registry, "Hang", Activation::Input, |session| {
        session.get()?;
        loop {
            std::thread::park();
        }
    });
    registry
}

pub fn start_with(
    registry: ExtensionRegistry,
    settings: Settings,
    flow: &str,
) -> Result<&'static Arc<Node>> {
    let flow = stoplog_versioned_flow::read_yaml("flow", flow, &registry)?;
    let node = Box::leak(Box::new(Arc::new(Node::open(settings, registry, |_| {})?)));
    node.apply(flow, ApplyOptions::default())?;
    node.resume();
    Ok(node)
}

type Outcome = Result<(), ProcessError>;

/// Small FlowFiles with 1 KiB of content each.
fn make() -> impl Fn(&mut dyn ProcessSession) -> Outcome {
    let mut rng = Rng::with_seed(1);
    let item = |number| {
        (data::attributes(&mut rng, Size::Small, number), data::alphanumerics(&mut rng, 1024))
    };
    let (stock, next): (Vec<_>, _) = ((0..4099).map(item).collect(), AtomicUsize::new(0));
    move |session| {
        let number = next.fetch_add(1, Relaxed);
        let (attributes, content) = &stock[number % stock.len()];
        let filename = format!("{number:019}.json");
        let named = |(name, value)| (name, if name == "filename" { &*filename } else { value });
        let mut flowfile = session.create(&attributes.iter().map(named).collect::<Vec<_>>())?;
        session.write(&mut flowfile, content.as_bytes())?;
        session.transfer(flowfile, "success")
    }
}

fn consume(session: &mut dyn ProcessSession, read: bool) -> Outcome {
    for flowfile in session.get_batch(100)? {
        if read && session.read(&flowfile)?.fill_buf()?.len() != 1024 {
            return Err(ProcessError::Failed("the content is not whole".to_owned()));
        }
        session.transfer(flowfile, "success")?;
    }
    Ok(())
}

struct Scripted<F>(Arc<F>);

impl<F: Fn(&mut dyn ProcessSession) -> Outcome + Send + Sync> Processor for Scripted<F> {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Outcome {
        (self.0)(session)
    }
}

pub fn add(
    registry: &mut ExtensionRegistry,
    type_name: &'static str,
    activation: Activation,
    trigger: impl Fn(&mut dyn ProcessSession) -> Outcome + Send + Sync + 'static,
) {
    let trigger = Arc::new(trigger);
    registry.add_processor(ProcessorDescriptor {
        type_name,
        description: "",
        properties: Properties { declared: &[], dynamic: None },
        relationships: |_| vec![RelationshipDescriptor::new("success", "")],
        activation,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(move |_| Ok(Box::new(Scripted(Arc::clone(&trigger))))),
    });
}
