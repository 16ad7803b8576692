//! `cluster`: three nodes in one process, on a real ZooKeeper and real links.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use stoplog_api::flow::Component;
use stoplog_cluster::{Cluster, Credential};
use stoplog_framework::{ApplyOptions, Edit, Node, Settings};

use crate::engine::{self, FLOWFILES, MEASURED, PIPELINE, WARM_UP, processor};
use crate::harness::{Benchmark, Contender, Sample, Verdict, megabytes, peak_rss};
use zookeeper::ZooKeeper;

#[path = "../../scenarios/src/cluster/zookeeper.rs"]
mod zookeeper;

const SECRET: &str = "a secret for one benchmark only";
const RATE: &str = "MB/s";
const FILE: u64 = 100 << 20;
/// Round robin sends two thirds of them.
const FILES: u64 = 12;

const LARGE: &str = "
flowContents:
  processors: [{name: Make, type: GenerateFlowFile, properties: {File Size: 100 MB, Data Format: Binary, Unique FlowFiles: 'true'}}]
  funnels: [{name: Park}]
  connections:
    - source: Make
      destination: Park
      selectedRelationships: [success]
      backPressureDataSizeThreshold: 0 B
";

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let small = Benchmark {
        name: "cluster small".to_owned(),
        contenders: vec![
            Contender::new("three nodes", pipeline),
            Contender::new("one node", engine::pipeline),
        ],
        judge: Box::new(|results| {
            let ratio = results.ratio(FLOWFILES, "three nodes", "one node");
            vec![Verdict::at_least("of one node's rate on the same cores", ratio, 0.34)]
        }),
    };
    let large = Benchmark {
        name: "cluster large".to_owned(),
        contenders: vec![Contender::new("Stoplog", large_files), Contender::new("TLS copy", copy)],
        judge: Box::new(|results| {
            let ratio = results.ratio(RATE, "Stoplog", "TLS copy");
            vec![Verdict::at_least("of the rate of a TLS copy to a synced file", ratio, 0.5)]
        }),
    };
    [small, large].into_iter()
}

/// The nodes leave before their ZooKeeper ends.
struct Three {
    _clusters: Vec<Cluster>,
    nodes: Vec<Node>,
    _zookeeper: ZooKeeper,
}

impl Three {
    fn start(dir: &Path, flow: &str) -> Result<Self> {
        let zookeeper = ZooKeeper::start(&dir.join("zookeeper"))?;
        let (mut nodes, mut clusters) = (Vec::new(), Vec::new());
        for number in 0..3 {
            let mut settings = Settings::new(dir.join(format!("node-{number}")));
            (settings.is_cluster_node, settings.load_balance_port) = (true, 0);
            settings.zookeeper = Some(zookeeper.address());
            settings.set("stoplog.cluster.secret", SECRET, "the benchmark")?;
            let node = Node::open(settings, engine::registry(), |_| {})?;
            clusters.push(Cluster::join(node.membership().context("it is alone")?, number)?);
            let flow = stoplog_versioned_flow::read_yaml("flow", flow, node.extensions())?;
            node.apply(flow, ApplyOptions::default())?;
            nodes.push(node);
        }
        let live = |node: &Node| {
            let roster = node.membership().map(|it| it.roster()).unwrap_or_default();
            roster.members.iter().filter(|member| member.is_live).count()
        };
        until(|| nodes.iter().all(|node| live(node) == 3))?;
        Ok(Self { _clusters: clusters, nodes, _zookeeper: zookeeper })
    }
}

fn until(is_so: impl Fn() -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_so() {
        ensure!(began.elapsed() < Duration::from_secs(300), "the cluster is stuck");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn pipeline(dir: &Path) -> Result<Sample> {
    let spread = "destination: Second, loadBalanceStrategy: ROUND_ROBIN,";
    let three = Three::start(dir, &PIPELINE.replace("destination: Second,", spread))?;
    three.nodes.iter().for_each(Node::resume);
    let sum = |name| -> Result<u64> {
        three.nodes.iter().map(|node| Ok(processor(node, name)?.taken)).sum()
    };
    std::thread::sleep(WARM_UP);
    let (began, before) = (Instant::now(), sum("Read")?);
    std::thread::sleep(MEASURED);
    let rate = (sum("Read")? - before) as f64 / 1000.0 / began.elapsed().as_secs_f64();

    // Round robin passes over a peer that lags, so a rate means little without this.
    let store = three.nodes[0].provenance();
    let ids = store.cursor().saturating_sub(100_000)..store.cursor();
    let count = |kind: &str| -> Result<f64> {
        let types = vec![kind.parse().map_err(|cause| anyhow!("{cause}"))?];
        let mut query = stoplog_provenance::Query {
            ids: ids.clone(),
            types,
            limit: 1000,
            ..Default::default()
        };
        let mut count = 0;
        loop {
            let page = store.search(&query)?;
            count += page.events.len();
            let Some(rest) = page.rest else { return Ok(count as f64) };
            query.ids = rest;
        }
    };
    let crossed = 100.0 * count("SEND")? / count("CREATE")?;
    Ok(vec![(FLOWFILES, rate), ("% sent to another node", crossed), peak_rss()?])
}

/// The files wait on one node, and are dealt out when the connection is given round robin.
fn large_files(dir: &Path) -> Result<Sample> {
    let three = Three::start(dir, LARGE)?;
    let first = &three.nodes[0];
    let make = processor(first, "Make")?.identifier;
    let count = |node: &Node| node.glance().flowfiles();
    first.edit([Edit::Stop(make.clone())])?;
    until(|| three.nodes.iter().all(|node| node.revision() == first.revision()))?;
    three.nodes.iter().for_each(Node::resume);
    for made in 1..=FILES {
        first.run_once(&make)?;
        until(|| count(first) == made)?;
    }
    let view = first.view();
    let connection = view.parts().find_map(|part| match &part.component {
        Component::Connection(connection) => Some(connection.clone()),
        _ => None,
    });
    let mut connection = connection.context("there is no connection")?;
    connection.load_balance_strategy = stoplog_api::flow::LoadBalanceStrategy::RoundRobin;
    let began = Instant::now();
    first.edit([Edit::put(Component::Connection(connection))])?;
    let sent = || three.nodes[1..].iter().map(count).sum::<u64>();
    until(|| {
        sent() > 0
            && count(first) + sent() == FILES
            && first.glance().connections[0].for_other_nodes == 0
    })?;
    Ok(vec![(RATE, megabytes(sent() * FILE) / began.elapsed().as_secs_f64()), peak_rss()?])
}

/// As many files, one after another over one connection with the cluster's own TLS.
fn copy(dir: &Path) -> Result<Sample> {
    let (count, source) = (FILES / 3 * 2, dir.join("source"));
    let mut bytes = vec![0; FILE as usize];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    std::fs::write(&source, bytes)?;
    File::open(&source)?.sync_all()?;
    let ((client, server), listener) =
        (Credential::derive(SECRET)?.tls(), TcpListener::bind("127.0.0.1:0")?);
    let (address, began) = (listener.local_addr()?, Instant::now());
    let sender = std::thread::spawn(move || -> Result<()> {
        let tls = ClientConnection::new(Arc::clone(&client), address.ip().into())?;
        let mut stream = StreamOwned::new(tls, TcpStream::connect(address)?);
        for _ in 0..count {
            std::io::copy(
                &mut BufReader::with_capacity(256 << 10, File::open(&source)?),
                &mut stream,
            )?;
        }
        Ok(stream.flush()?)
    });
    let mut stream = StreamOwned::new(
        ServerConnection::new(server)?,
        Buffered(BufReader::with_capacity(256 << 10, listener.accept()?.0)),
    );
    let mut buffer = vec![0; 256 << 10];
    for number in 0..count {
        let mut file = File::create(dir.join(number.to_string()))?;
        for _ in 0..FILE / buffer.len() as u64 {
            stream.read_exact(&mut buffer)?;
            file.write_all(&buffer)?;
        }
        file.sync_data()?;
    }
    let rate = megabytes(count * FILE) / began.elapsed().as_secs_f64();
    sender.join().map_err(|_| anyhow!("the sender panicked"))??;
    Ok(vec![(RATE, rate)])
}

/// Or TLS would read 4 KB at a time.
struct Buffered(BufReader<TcpStream>);

impl Read for Buffered {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
