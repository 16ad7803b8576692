//! Killing, freezing and cutting off the nodes of a cluster while clients post to them all.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::{Passage, Site, post};
use crate::{Client, Signal};

/// Each FlowFile may cross twice, and then stays in `parked`.
const FLOW: &str = "
flowContents:
  defaultBackPressureObjectThreshold: 0
  defaultBackPressureDataSizeThreshold: 0 B
  processors:
    - {name: Listen, type: ListenHTTP, properties: {Listening Port: 0}}
    - {name: Stamp, type: UpdateAttribute, properties: {stamp: '${n}'}}
  funnels: [{name: Park}]
  connections:
    - name: spread
      source: Listen
      destination: Stamp
      selectedRelationships: [success]
      loadBalanceStrategy: STRATEGY
      loadBalanceCompression: COMPRESS_ATTRIBUTES_AND_CONTENT
    - name: parked
      source: Stamp
      destination: Park
      selectedRelationships: [success]
      loadBalanceStrategy: PARTITION_BY_ATTRIBUTE
      partitioningAttribute: key
";

const SETTINGS: [&str; 6] = [
    "nifi.zookeeper.session.timeout=3 sec",
    "nifi.cluster.load.balance.comms.timeout=2 sec",
    "nifi.queue.metadata.heap.swap.budget=64 KB",
    "nifi.flowfile.repository.checkpoint.max.journal.size=512 KB",
    "nifi.flowfile.repository.checkpoint.interval=200 ms",
    "stoplog.storage.reserve=8 MB",
];

/// What is done to the cluster in one round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    Kill,
    /// A node loses its answers, and then it and another are killed.
    KillInDoubt,
    Freeze,
    Cut,
    ZooKeeper,
    Strategy,
    Offload,
}

const FAULTS: [Fault; 7] = {
    use Fault::*;
    [Kill, KillInDoubt, Freeze, Cut, ZooKeeper, Strategy, Offload]
};

/// What a cluster has been through.
#[derive(Debug, Clone, Copy, Default)]
pub struct Report {
    /// The rounds, each with one fault.
    pub faults: u64,
    /// The FlowFiles whose post was answered with 200.
    pub acknowledged: u64,
    /// Those that are queued at the end, which includes some whose answer was lost.
    pub queued: u64,
}

/// Goes through all kinds of fault in random orders, with the data in an empty `directory`, and
/// checks that every acknowledged FlowFile is then queued exactly once, and no other twice.
pub fn run(
    stoplog: &Path,
    directory: &Path,
    faults: u64,
    seed: u64,
    progress: impl Fn(&Report),
) -> Result<Report> {
    let (mut site, mut rng) = (Site::new(stoplog, directory)?, Rng::with_seed(seed));
    SETTINGS.iter().for_each(|setting| site.set(setting));
    site.start_all(&FLOW.replace("STRATEGY", "ROUND_ROBIN"));
    let (mut report, mut owed, posts) = (Report::default(), BTreeSet::new(), AtomicU64::new(0));
    let mut order = FAULTS;
    while report.faults < faults {
        let place = (report.faults % 7) as usize;
        if place == 0 {
            rng.shuffle(&mut order);
        }
        let (clients, is_over) =
            ([0, 1, 2].map(|n| site.process(n).connect("Listen")), AtomicBool::new(false));
        let acknowledged = std::thread::scope(|scope| {
            let posters =
                clients.map(|client| scope.spawn(|| keep_posting(client, &posts, &is_over)));
            let outcome = inflict(&mut site, order[place], &mut rng, &is_over);
            is_over.store(true, Relaxed);
            outcome.map(|()| posters.map(|poster| poster.join().unwrap()))
        });
        let context = || format!("fault {}, {:?}", report.faults, order[place]);
        owed.extend(acknowledged.with_context(context)?.into_iter().flatten());
        (report.faults, report.acknowledged) = (report.faults + 1, owed.len() as u64);
        progress(&report);
    }

    // The nodes are asked one after another, so the end is when the export finds all at rest.
    site.await_members(&[0, 1, 2]);
    let is_settled = |node: &Value| node["waiting"].as_array().is_some_and(Vec::is_empty);
    let mut earlier = Vec::new();
    let parked = loop {
        site.await_nodes(0, "nothing waits for another node", |all| all.iter().all(is_settled));
        let (spread, parked) = (site.export(0, "spread"), site.export(0, "parked"));
        if spread.is_empty() && parked == earlier {
            break parked;
        }
        earlier = parked;
    };
    for (number, attributes) in &parked {
        ensure!(attributes.get("stamp") == attributes.get("n"), "{number} has lost its stamp");
    }
    let queued = BTreeSet::from_iter(parked.iter().map(|(number, _)| *number));
    ensure!(
        queued.len() == parked.len(),
        "{} FlowFiles are queued twice",
        parked.len() - queued.len()
    );
    let lost = Vec::from_iter(owed.difference(&queued));
    ensure!(lost.is_empty(), "{} acknowledged FlowFiles are lost, first {}", lost.len(), lost[0]);
    ensure!(queued.last() < Some(&posts.load(Relaxed)), "a FlowFile was never posted");
    (0..3).try_for_each(|node| end(&mut site, node, false))?;
    Ok(Report { queued: queued.len() as u64, ..report })
}

/// Posts until the round or the connection ends, and returns the items that were acknowledged.
fn keep_posting(mut client: Client, posts: &AtomicU64, is_over: &AtomicBool) -> Vec<u64> {
    let size =
        |number: u64| if number.is_multiple_of(199) { 300_000 } else { number as usize % 2000 };
    let mut acknowledged = Vec::new();
    while !is_over.load(Relaxed) {
        let first = posts.fetch_add(5, Relaxed);
        let items = (first..first + 5).map(|number| (number, size(number)));
        let Ok(answer) = post(&mut client, items, &"padding ".repeat(100)) else { break };
        acknowledged.extend((first..first + 5).filter(|_| answer.status == 200));
        if answer.closes {
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    acknowledged
}

fn end(site: &mut Site, node: usize, kill: bool) -> Result<()> {
    let log = site.end(node, kill);
    ensure!(!log.contains("ERROR"), "node {node} complains:\n{log}");
    Ok(())
}

fn inflict(site: &mut Site, fault: Fault, rng: &mut Rng, is_over: &AtomicBool) -> Result<()> {
    let (node, mut pauses) = (rng.usize(..3), rng.fork());
    let other = (node + rng.usize(1..3)) % 3;
    let mut pause =
        |longest| std::thread::sleep(Duration::from_millis(pauses.u64(longest / 8..longest)));
    pause(300);
    match fault {
        Fault::Kill => {
            end(site, node, true)?;
            pause(500);
            site.start(&[node], None);
        }
        Fault::KillInDoubt => {
            site.hosts[node].gate.set(Passage::LosesAnswersAfter(4000));
            pause(500);
            end(site, node, true).and(end(site, other, true))?;
            site.hosts[node].gate.set(Passage::Open);
            site.start(&[node, other], None);
        }
        Fault::Freeze => {
            // Some of these outlast its session, and the others' patience.
            site.hosts[node].process.as_mut().unwrap().signal(Signal::STOP);
            pause(5000);
            site.hosts[node].process.as_mut().unwrap().signal(Signal::CONT);
        }
        Fault::Cut => {
            for passage in [Passage::Cut, Passage::Open, Passage::LosesAnswersAfter(4000)] {
                site.hosts[node].gate.set(passage);
                pause(1200);
            }
            site.hosts[node].gate.set(Passage::Open);
        }
        Fault::ZooKeeper => {
            site.zookeeper.kill();
            pause(3000);
            site.zookeeper.restart()?;
        }
        Fault::Strategy => {
            for strategy in [["SINGLE_NODE", "DO_NOT_LOAD_BALANCE"][rng.usize(..2)], "ROUND_ROBIN"]
            {
                // It is refused while the node is still out of touch with ZooKeeper.
                insist(|| site.import(node, &FLOW.replace("STRATEGY", strategy)));
                pause(400);
            }
        }
        Fault::Offload => {
            is_over.store(true, Relaxed);
            insist(|| site.command(node, &["cluster", "offload"]));
            insist(|| site.command(node, &["cluster", "connect"]));
            // Its listener has a new port now, which only a new log tells.
            end(site, node, true)?;
            site.start(&[node], None);
        }
    }
    pause(300);
    Ok(())
}

fn insist(command: impl Fn() -> std::process::Command) {
    crate::eventually("a command succeeds", || command().output().unwrap().status.success());
}
