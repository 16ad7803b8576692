//! `growth`: shapes of work that nothing was tuned for, each at one size and at ten times that.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use stoplog_api::Activation;
use stoplog_framework::{Edit, Figure, Node, Settings};

use crate::data::alphanumerics;
use crate::engine::{self, WARM_UP, processor};
use crate::harness::{Benchmark, Contender, Verdict, peak_rss};

const RATE: &str = "rate";
const BLOCK: usize = 256 << 10;
const MEASURED: Duration = Duration::from_secs(2);
/// The node's budget, and its allowance over that.
const MOST_RSS: f64 = 256.0 + 64.0;

/// The rate of work at some size, in any unit that does not depend on that.
type Trial = fn(&Path, u64) -> Result<f64>;

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let shapes: [(&str, u64, Trial); 7] = [
        ("attribute-count", 80, |dir, count| Ok(backlog(dir, 20_000, count, 20)? * count as f64)),
        ("attribute-size", 64, |dir, kb| Ok(backlog(dir, 2000, 1, kb << 10)? * kb as f64)),
        ("backlog", 300_000, |dir, flowfiles| backlog(dir, flowfiles, 4, 40)),
        ("fan-out", 100, fan_out),
        ("chain", 100, chain),
        ("flows", 100, flows),
        ("file", 400, file),
    ];
    shapes.into_iter().map(|(shape, size, trial)| {
        let contender = |name, size| {
            Contender::new(name, move |dir| Ok(vec![(RATE, trial(dir, size)?), peak_rss()?]))
        };
        Benchmark {
            name: format!("growth/{shape}"),
            contenders: vec![contender("usual", size), contender("ten times", 10 * size)],
            judge: Box::new(|results| {
                let ratio = results.ratio(RATE, "ten times", "usual");
                vec![
                    Verdict::at_least("of the rate at a tenth of the size", ratio, 0.5),
                    Verdict::at_most("MB RSS", results.highest("ten times", "MB RSS"), MOST_RSS),
                ]
            }),
        }
    })
}

fn wait(is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        ensure!(began.elapsed() < Duration::from_mins(5), "it does not end");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// FlowFiles of random priority and random values fill a prioritized queue, which is then drained.
fn backlog(dir: &Path, flowfiles: u64, attributes: u64, length: u64) -> Result<f64> {
    let (mut registry, made) = (engine::registry(), AtomicU64::new(0));
    let (length, text) = (length as usize, alphanumerics(&mut Rng::with_seed(1), 16 << 20));
    let names = Vec::from_iter((0..attributes).map(|number| format!("attribute.{number}")));
    engine::add(&mut registry, "Feed", Activation::Poll, move |session| {
        let number = made.load(Relaxed);
        if number == flowfiles {
            return Ok(());
        }
        let mut rng = Rng::with_seed(number);
        let priority = rng.u32(..).to_string();
        let values = names.iter().map(|it| (&**it, &text[rng.usize(..15 << 20)..][..length]));
        let flowfile = session.create(&Vec::from_iter(values.chain([("priority", &*priority)])))?;
        made.store(number + 1, Relaxed);
        session.transfer(flowfile, "success")
    });
    let flow = "flowContents:
  processors:
    - {name: Feed, type: Feed}
    - {name: Discard, type: Discard, autoTerminatedRelationships: [success]}
  connections:
    - source: Feed
      destination: Discard
      selectedRelationships: [success]
      backPressureObjectThreshold: 0
      prioritizers: [PriorityAttributePrioritizer]
";
    let (node, began) = (engine::start_with(registry, Settings::new(dir), flow)?, Instant::now());
    let discard = processor(node, "Discard")?.identifier;
    node.edit([Edit::Stop(discard.clone())])?;
    wait(|| Ok(processor(node, "Feed")?.created == flowfiles))?;
    node.edit([Edit::Start(discard)])?;
    // The total, as it may have taken some before it was stopped.
    wait(|| Ok(processor(node, "Discard")?.total.pair(Figure::In).0 == flowfiles))?;
    Ok(flowfiles as f64 / began.elapsed().as_secs_f64())
}

/// The FlowFiles a second that are taken from all queues. Each processor's type is its name
/// without the number, and each connection a pair of names.
fn hops(dir: &Path, connections: Vec<(String, String)>) -> Result<f64> {
    let mut names = Vec::from_iter(connections.iter().flat_map(|(from, to)| [from, to]));
    names.sort_unstable();
    names.dedup();
    let mut flow = "flowContents:\n  processors:\n".to_owned();
    for name in names {
        let kind = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let ended = if kind == "Discard" { "success" } else { "" };
        writeln!(
            flow,
            "  - {{name: {name}, type: {kind}, autoTerminatedRelationships: [{ended}]}}"
        )?;
    }
    flow += "  connections:\n";
    for (from, to) in &connections {
        writeln!(
            flow,
            "  - {{source: {from}, destination: {to}, selectedRelationships: [success]}}"
        )?;
    }
    let node: &Node = engine::start(Settings::new(dir), &flow)?;
    let taken = || node.status().processors.iter().map(|it| it.taken).sum::<u64>();
    std::thread::sleep(WARM_UP);
    let (began, before) = (Instant::now(), taken());
    std::thread::sleep(MEASURED);
    Ok((taken() - before) as f64 / began.elapsed().as_secs_f64())
}

fn fan_out(dir: &Path, queues: u64) -> Result<f64> {
    hops(dir, (0..queues).map(|it| ("Make".to_owned(), format!("Discard{it}"))).collect())
}

fn flows(dir: &Path, queues: u64) -> Result<f64> {
    hops(dir, (0..queues).map(|it| (format!("Make{it}"), format!("Discard{it}"))).collect())
}

fn chain(dir: &Path, queues: u64) -> Result<f64> {
    let name = |place| match place {
        0 => "Make".to_owned(),
        _ if place == queues => "Discard".to_owned(),
        _ => format!("UpdateAttribute{place}"),
    };
    hops(dir, (0..queues).map(|place| (name(place), name(place + 1))).collect())
}

/// One file of this many megabytes is written, and then read. A disk is slower once its cache is
/// full, so the rate is a share of that of a bare write, sync and read.
fn file(dir: &Path, size: u64) -> Result<f64> {
    let (mut registry, made) = (engine::registry(), AtomicU64::new(0));
    engine::add(&mut registry, "Feed", Activation::Poll, move |session| {
        if made.fetch_add(1, Relaxed) > 0 {
            return Ok(());
        }
        let (mut flowfile, mut writer) = (session.create(&[])?, session.new_content()?);
        io::copy(&mut ones(size), &mut writer)?;
        session.set_content(&mut flowfile, writer.finish()?)?;
        session.transfer(flowfile, "success")
    });
    engine::add(&mut registry, "Scan", Activation::Input, |session| {
        let Some(flowfile) = session.get()? else { return Ok(()) };
        io::copy(&mut session.read(&flowfile)?, &mut io::sink())?;
        session.transfer(flowfile, "success")
    });
    let flow = "flowContents:
  processors: [{name: Feed, type: Feed}, {name: Scan, type: Scan, autoTerminatedRelationships: [success]}]
  connections: [{source: Feed, destination: Scan, selectedRelationships: [success]}]
";
    // A virtual machine's memory is slow at first touch, which only the first to run would pay for.
    bare_file(dir, size)?;
    let bare = bare_file(dir, size)?;
    let (node, began) = (engine::start_with(registry, Settings::new(dir), flow)?, Instant::now());
    wait(|| Ok(processor(node, "Scan")?.taken == 1))?;
    Ok(bare.div_duration_f64(began.elapsed()))
}

fn bare_file(dir: &Path, size: u64) -> Result<Duration> {
    let (path, began) = (dir.join("bare"), Instant::now());
    let mut file = File::create(&path)?;
    io::copy(&mut ones(size), &mut file).and_then(|_| file.sync_data())?;
    io::copy(&mut io::BufReader::with_capacity(BLOCK, File::open(&path)?), &mut io::sink())?;
    let took = began.elapsed();
    Ok(std::fs::remove_file(path).map(|()| took)?)
}

fn ones(megabytes: u64) -> impl Read {
    io::BufReader::with_capacity(BLOCK, io::repeat(1).take(megabytes << 20))
}
