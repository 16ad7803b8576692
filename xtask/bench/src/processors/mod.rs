//! `processors`: each one in the whole engine, on small FlowFiles and on one large file.

mod cases;
mod input;

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stoplog_api::{Activation, ExtensionRegistry};
use stoplog_framework::{Edit, Node, Settings};

use self::cases::{CASES, Case};
use self::input::Input;
use crate::data::{self, Size};
use crate::engine::{self, FLOWFILES, WARM_UP, processor};
use crate::harness::{Benchmark, Contender, Sample, Verdict, megabytes, peak_rss};
use crate::load;

const SMALL: u64 = 1024;
const LARGE: u64 = 1 << 30;
const MEASURED: Duration = Duration::from_millis(1500);
const FAN_OUT: &str = "sent on for each";
const BYTES: &str = "MB/s";
const LISTED_FILES: u64 = 50_000;
/// Stands for `pipeline` on a large file: the engine reads it and writes it anew.
const COPY: Case =
    Case { processor: "Copy", properties: "", large: Some(""), input: Input::Lines, library: None };

/// The target is half the rate of the slower of the two others. Where one FlowFile becomes
/// several, `pipeline` has to move as many.
fn benchmark(name: String, figure: &'static str, contenders: Vec<Contender>) -> Benchmark {
    let judge = Box::new(move |results: &crate::harness::Results| {
        let ratio = results.median(|it| {
            let pipeline = it.get("pipeline", figure) / it.get("Stoplog", FAN_OUT).max(1.0);
            it.get("Stoplog", figure) / pipeline.min(it.get("library", figure))
        });
        let memory = results.highest("Stoplog", "MB RSS");
        vec![
            Verdict::at_least("of the slower of library and pipeline", ratio, 0.5),
            Verdict::at_most("MB RSS", memory, 320.0),
        ]
    });
    Benchmark { name, contenders, judge }
}

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let pipeline = || Contender::new("pipeline", |dir| engine::pipeline_for(dir, MEASURED));
    let copy = || Contender::new("pipeline", |dir| large(COPY, dir));
    let on_small = CASES.iter().map(move |&case| {
        let library =
            case.library.map(|_| Contender::new("library", move |_| small_in_library(case)));
        let contenders = [Contender::new("Stoplog", move |dir| small(case, dir)), pipeline()]
            .into_iter()
            .chain(library);
        benchmark(format!("processors/small/{}", case.processor), FLOWFILES, contenders.collect())
    });
    let on_large = CASES.iter().filter(|case| case.large.is_some()).map(move |&case| {
        let library =
            case.library.map(|_| Contender::new("library", move |dir| large_in_library(case, dir)));
        let contenders = [Contender::new("Stoplog", move |dir| large(case, dir)), copy()]
            .into_iter()
            .chain(library);
        benchmark(format!("processors/large/{}", case.processor), BYTES, contenders.collect())
    });
    let listing = vec![
        Contender::new("Stoplog", list),
        pipeline(),
        Contender::new("library", list_in_library),
    ];
    let exchanges = vec![
        Contender::new("Stoplog", exchange),
        pipeline(),
        Contender::new("library", |_| {
            Ok(vec![(FLOWFILES, load::rate(&load::bare_server()?, WARM_UP, MEASURED)?)])
        }),
    ];
    let sources = [
        benchmark("processors/small/HandleHttpRequest".to_owned(), FLOWFILES, exchanges),
        benchmark("processors/small/ListFile".to_owned(), FLOWFILES, listing),
        benchmark(
            "processors/large/TailFile".to_owned(),
            BYTES,
            vec![Contender::new("Stoplog", tail), copy()],
        ),
    ];
    on_small.chain(on_large).chain(sources)
}

/// `Feed`, if there is such a type, leads to the stopped `Work`, and all but its failures to `Discard`.
fn start(
    mut registry: ExtensionRegistry,
    dir: &Path,
    name: &str,
    properties: &str,
) -> Result<&'static Node> {
    engine::add(&mut registry, COPY.processor, Activation::Input, |session| {
        let Some(mut flowfile) = session.get()? else { return Ok(()) };
        let mut writer = session.new_content()?;
        io::copy(&mut session.read(&flowfile)?, &mut writer)?;
        session.set_content(&mut flowfile, writer.finish()?)?;
        session.transfer(flowfile, "success")
    });
    let mut properties = properties.replace("#FILE", &dir.join("input").display().to_string());
    if properties.contains("#URL") {
        properties = properties.replace("#URL", &load::bare_server()?);
    }
    let given: Vec<_> = properties.split(", ").filter_map(|pair| pair.split_once(": ")).collect();
    let ways = (registry.processor(name).context("no such type")?.relationships)(&given);
    let ways: Vec<_> = ways.into_iter().map(|way| way.name).collect();
    let (failures, others): (Vec<_>, Vec<_>) =
        ways.iter().partition(|way| way.eq_ignore_ascii_case("failure"));
    let mut processors = format!(
        "{{name: Work, type: {name}, properties: {{{properties}}}}}, \
         {{name: Discard, type: Discard, autoTerminatedRelationships: [success]}}"
    );
    let mut connections =
        format!("{{source: Work, destination: Discard, selectedRelationships: {others:?}}}");
    if !failures.is_empty() {
        write!(
            connections,
            ", {{source: Work, destination: Failed, selectedRelationships: {failures:?}}}"
        )?;
    }
    if registry.processor("Feed").is_some() {
        write!(processors, ", {{name: Feed, type: Feed}}")?;
        write!(
            connections,
            ", {{source: Feed, destination: Work, selectedRelationships: [success]}}"
        )?;
    }
    let flow = format!(
        "flowContents:\n  processors: [{processors}]\n  connections: [{connections}]\n  funnels: [{{name: Failed}}]\n  \
         controllerServices: [{{name: Server, type: MapCacheServer}}, {{name: Cache, type: MapCacheClientService}}, \
         {{name: Rows, type: CSVReader}}, {{name: New rows, type: CSVRecordSetWriter}}, {{name: Objects, type: JsonRecordSetWriter}}, \
         {{name: Table, type: SimpleKeyValueLookupService, properties: {{a: b}}}}]\n"
    );
    let node = engine::start_with(registry, Settings::new(dir.join("data")), &flow)?;
    node.edit([Edit::Stop(processor(node, "Work")?.identifier)])?;
    Ok(node)
}

fn begin_work(node: &Node) -> Result<Instant> {
    let began = Instant::now();
    node.edit([Edit::Start(processor(node, "Work")?.identifier)])?;
    Ok(began)
}

fn check(node: &Node) -> Result<()> {
    let (status, work) = (node.status(), processor(node, "Work")?);
    ensure!(
        processor(node, "Failed")?.taken == 0 && status.dead_letters.is_empty(),
        "FlowFiles have failed"
    );
    ensure!(
        work.problem.is_none() && processor(node, "Discard")?.taken > 0,
        "nothing came out: {:?}",
        work.problem
    );
    Ok(())
}

/// The seconds until `Work` has done all that there is.
fn time_until(node: &Node, is_done: impl Fn() -> Result<bool>) -> Result<f64> {
    let began = begin_work(node)?;
    while !is_done()? {
        ensure!(
            began.elapsed() < Duration::from_mins(5),
            "it does not end: {:?}",
            processor(node, "Work")?.problem
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = began.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_millis(100));
    check(node).map(|()| seconds)
}

fn small(case: Case, dir: &Path) -> Result<Sample> {
    let (mut registry, mut content, next) = (engine::registry(), Vec::new(), AtomicU64::new(0));
    case.input.write(SMALL, &mut content)?;
    std::fs::write(dir.join("input"), &content)?;
    let attributes = data::attributes(&mut fastrand::Rng::with_seed(1), Size::Small, 0);
    engine::add(&mut registry, "Feed", Activation::Generate, move |session| {
        let filename = format!("{:019}.json", next.fetch_add(1, Relaxed));
        let mut flowfile =
            session.create(&Vec::from_iter(attributes.iter().chain([("filename", &*filename)])))?;
        session.write(&mut flowfile, &content)?;
        session.transfer(flowfile, "success")
    });
    let node = start(registry, dir, case.processor, case.properties)?;
    begin_work(node)?;
    std::thread::sleep(WARM_UP);
    let (began, before) = (Instant::now(), processor(node, "Work")?.taken);
    std::thread::sleep(MEASURED);
    let taken = processor(node, "Work")?.taken;
    let rate = (taken - before) as f64 / 1000.0 / began.elapsed().as_secs_f64();
    let fan_out = (processor(node, "Discard")?.taken as f64 / taken as f64).round();
    check(node).and_then(|()| Ok(vec![(FLOWFILES, rate), (FAN_OUT, fan_out), peak_rss()?]))
}

fn small_in_library(case: Case) -> Result<Sample> {
    let (mut library, mut content) = (case.library.context("no library")?()?, Vec::new());
    case.input.write(SMALL, &mut content)?;
    let (began, mut calls) = (Instant::now(), 0);
    while began.elapsed() < MEASURED / 2 {
        (0..20).try_for_each(|_| library(&mut &content[..]))?;
        calls += 20;
    }
    Ok(vec![(FLOWFILES, f64::from(calls) / 1000.0 / began.elapsed().as_secs_f64())])
}

fn write_large(input: Input, dir: &Path) -> Result<File> {
    let file = File::create(dir.join("input"))?;
    input.write(LARGE, &file).and_then(|()| file.sync_all())?;
    Ok(File::open(dir.join("input"))?)
}

fn large(case: Case, dir: &Path) -> Result<Sample> {
    let (mut registry, is_fed) = (engine::registry(), AtomicBool::new(false));
    let properties = case.large.context("it does not stream")?;
    let fetches = properties.contains("#FILE");
    if fetches {
        write_large(case.input, dir)?;
    }
    engine::add(&mut registry, "Feed", Activation::Poll, move |session| {
        if is_fed.swap(true, Relaxed) {
            return Ok(());
        }
        let (mut flowfile, mut writer) = (session.create(&[])?, session.new_content()?);
        case.input.write(if fetches { SMALL } else { LARGE }, &mut writer)?;
        session.set_content(&mut flowfile, writer.finish()?)?;
        session.transfer(flowfile, "success")
    });
    let node = start(registry, dir, case.processor, properties)?;
    let waiting = || {
        node.status()
            .connections
            .iter()
            .filter(|it| it.name.starts_with("Feed"))
            .map(|it| it.count)
            .sum::<u64>()
    };
    let began = Instant::now();
    while waiting() == 0 {
        ensure!(began.elapsed() < Duration::from_mins(5), "the file does not arrive");
        std::thread::sleep(Duration::from_millis(20));
    }
    let seconds = time_until(node, || Ok(waiting() == 0))?;
    Ok(vec![(BYTES, megabytes(LARGE) / seconds), peak_rss()?])
}

fn large_in_library(case: Case, dir: &Path) -> Result<Sample> {
    let (mut library, file) =
        (case.library.context("no library")?()?, write_large(case.input, dir)?);
    let began = Instant::now();
    library(&mut BufReader::with_capacity(256 << 10, file))?;
    Ok(vec![(BYTES, megabytes(LARGE) / began.elapsed().as_secs_f64())])
}

fn tail(dir: &Path) -> Result<Sample> {
    let node = start(engine::registry(), dir, "TailFile", "Files to Tail: '#FILE'")?;
    let size = write_large(Input::Lines, dir)?.metadata()?.len();
    let seconds = time_until(node, || Ok(processor(node, "Work")?.created > size / (64 << 20)))?;
    Ok(vec![(BYTES, megabytes(size) / seconds), peak_rss()?])
}

fn make_files(dir: &Path) -> io::Result<()> {
    std::fs::create_dir_all(dir.join("input"))?;
    (0..LISTED_FILES)
        .try_for_each(|number| File::create(dir.join(format!("input/{number}.json"))).map(drop))
}

fn list(dir: &Path) -> Result<Sample> {
    std::fs::create_dir(dir.join("input"))?;
    let node = start(engine::registry(), dir, "ListFile", "Input Directory: '#FILE'")?;
    make_files(dir)?;
    let seconds = time_until(node, || Ok(processor(node, "Work")?.created >= LISTED_FILES))?;
    Ok(vec![(FLOWFILES, LISTED_FILES as f64 / 1000.0 / seconds), peak_rss()?])
}

fn list_in_library(dir: &Path) -> Result<Sample> {
    make_files(dir)?;
    let began = Instant::now();
    std::fs::read_dir(dir.join("input"))?
        .try_for_each(|entry| entry?.path().metadata().map(drop))?;
    Ok(vec![(FLOWFILES, LISTED_FILES as f64 / 1000.0 / began.elapsed().as_secs_f64())])
}

/// Posts that are answered with no body, on many connections.
fn exchange(dir: &Path) -> Result<Sample> {
    let flow = "flowContents:
  controllerServices: [{name: Waiting, type: StandardHttpContextMap}]
  processors:
    - {name: Ask, type: HandleHttpRequest, properties: {Listening Port: 0, HTTP Context Map: Waiting}}
    - {name: Empty, type: Empty}
    - name: Answer
      type: HandleHttpResponse
      properties: {HTTP Status Code: 200, HTTP Context Map: Waiting}
      autoTerminatedRelationships: [success, failure]
  connections:
    - {source: Ask, destination: Empty, selectedRelationships: [success]}
    - {source: Empty, destination: Answer, selectedRelationships: [success]}
";
    let mut registry = engine::registry();
    engine::add(&mut registry, "Empty", Activation::Input, |session| {
        let Some(mut flowfile) = session.get()? else { return Ok(()) };
        session.set_content(&mut flowfile, None)?;
        session.transfer(flowfile, "success")
    });
    let node = engine::start_with(registry, Settings::new(dir), flow)?;
    let url = processor(node, "Ask")?.urls.first().cloned().context("it does not listen")?;
    Ok(vec![(FLOWFILES, load::rate(&url, WARM_UP, MEASURED)?), peak_rss()?])
}
