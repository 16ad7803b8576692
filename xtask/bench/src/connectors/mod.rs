//! `connectors`: many small items and one large one, beside each protocol's own tool.

mod database;
mod kafka;
mod transfers;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use stoplog_framework::{Edit, Node, Settings};

use crate::engine::{self, processor};
use crate::harness::Benchmark;

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    transfers::benchmarks().chain(database::benchmarks()).chain(kafka::benchmarks())
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(())
}

fn sync(dir: &Path) -> Result<()> {
    run(Command::new("sync").arg("--file-system").arg(dir))
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
}

/// `Work`, after any `Feed`, leads to `Discard`.
fn start(
    dir: &Path,
    feed: Option<String>,
    work: &str,
    ways: &str,
    services: &str,
) -> Result<&'static Node> {
    let mut registry = engine::registry();
    stoplog_database::register(&mut registry);
    stoplog_file_transfer::register(&mut registry);
    #[cfg(feature = "kafka")]
    stoplog_kafka::register(&mut registry);
    stoplog_s3::register(&mut registry);
    let mut flow = format!(
        "flowContents:
  processors:
    - {{name: Work, {work}, autoTerminatedRelationships: [{ways}]}}
    - {{name: Discard, type: Discard, autoTerminatedRelationships: [success]}}
"
    );
    flow.extend(feed.as_ref().map(|feed| format!("    - {{name: Feed, {feed}}}\n")));
    flow += "  connections:\n    - {source: Work, destination: Discard, selectedRelationships: [success]}\n";
    if feed.is_some() {
        flow += "    - {source: Feed, destination: Work, selectedRelationships: [success]}\n";
    }
    if !services.is_empty() {
        flow = format!("{flow}  controllerServices:\n{services}\n");
    }
    Ok(engine::start_with(registry, Settings::new(dir.join("data")), &flow)?)
}

fn wait(node: &Node, is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        let problem = processor(node, "Work")?.problem;
        ensure!(began.elapsed() < Duration::from_mins(1), "it does not end: {problem:?}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The seconds in which a processor sends what is queued for it. `make` fills `files` with that,
/// and counts them.
fn send_queued(
    dir: &Path,
    make: impl FnOnce(&Path) -> Result<u64>,
    work: &str,
    ways: &str,
    services: &str,
) -> Result<f64> {
    let input = dir.join("input");
    fs::create_dir(&input)?;
    let feed = format!(
        "type: GetFile, properties: {{Input Directory: {input:?}, Batch Size: 1000, Polling Interval: 0 sec}}"
    );
    let node = start(dir, Some(feed), work, ways, services)?;
    let work = processor(node, "Work")?.identifier;
    node.edit([Edit::Stop(work.clone())])?;
    let count = make(dir)?;
    fs::rename(dir.join("files"), input.join("files"))?;
    wait(node, || Ok(fs::read_dir(input.join("files"))?.next().is_none()))?;
    sync(dir)?;
    time(|| {
        node.edit([Edit::Start(work)])?;
        wait(node, || Ok(processor(node, "Discard")?.taken == count))
    })
}
