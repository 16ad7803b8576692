//! A cluster of real `stoplog` processes on a real ZooKeeper, all on loopback.

mod gate;
pub mod torture;
mod zookeeper;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use stoplog_api::package::{PackageReader, PackageWriter};
use stoplog_api::{Attributes, SizeLimits};

use crate::{Answer, Client, Item, Process, eventually};
pub use gate::{Gate, Passage};
pub use zookeeper::ZooKeeper;

/// The secret of a cluster that only this machine can reach, and that lasts for one test.
pub const SECRET: &str = "a secret for one test only";

/// One node, which may be running.
pub struct Host {
    /// The way to it.
    pub gate: Gate,
    /// Settings for its next start, as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// Its process.
    pub process: Option<Process>,
}

/// Three nodes. Each has its data in `node-N` under the directory.
pub struct Site {
    /// By number.
    pub hosts: [Host; 3],
    /// Their ZooKeeper.
    pub zookeeper: ZooKeeper,
    stoplog: PathBuf,
    directory: PathBuf,
}

impl Site {
    /// Starts ZooKeeper, and no node yet.
    pub fn new(stoplog: &Path, directory: &Path) -> Result<Self> {
        let zookeeper = ZooKeeper::start(&directory.join("zookeeper"))?;
        let hosts =
            [(); 3].map(|()| Host { gate: Gate::default(), settings: Vec::new(), process: None });
        Ok(Self { hosts, zookeeper, stoplog: stoplog.to_owned(), directory: directory.to_owned() })
    }

    /// A node's data directory.
    pub fn data(&self, node: usize) -> PathBuf {
        self.directory.join(format!("node-{node}"))
    }

    /// Gives every node a setting for its next start.
    pub fn set(&mut self, setting: &str) {
        self.hosts.iter_mut().for_each(|host| host.settings.push(setting.to_owned()));
    }

    /// `stoplog` with these arguments, for one node.
    pub fn command(&self, node: usize, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.stoplog);
        command.current_dir(&self.directory).args(arguments).arg("--data-dir").arg(self.data(node));
        command
    }

    /// The command that runs a node as one of the cluster.
    pub fn run_command(&self, node: usize, arguments: &[&str]) -> Command {
        let settings = [
            "nifi.cluster.is.node=true".to_owned(),
            "nifi.cluster.load.balance.port=0".to_owned(),
            "nifi.web.http.port=0".to_owned(),
            // A busy machine must not pass for a dead node.
            "nifi.zookeeper.session.timeout=60 sec".to_owned(),
            "nifi.zookeeper.connect.timeout=60 sec".to_owned(),
            format!("nifi.zookeeper.connect.string={}", self.zookeeper.address()),
            format!("stoplog.cluster.advertised.port={}", self.hosts[node].gate.port()),
            format!("stoplog.cluster.secret={SECRET}"),
        ];
        let mut command = self.command(node, &[&["run"], arguments].concat());
        command
            .args(settings.iter().chain(&self.hosts[node].settings).flat_map(|it| ["--set", it]));
        command
    }

    /// Starts these nodes at once, with a flow or to resume, and waits until they run.
    pub fn start(&mut self, nodes: &[usize], flow: Option<&str>) {
        flow.into_iter().for_each(|flow| self.write_flow(flow));
        for node in nodes {
            let mut command = self.run_command(*node, flow.map(|_| "flow.yaml").as_slice());
            self.hosts[*node].process = Some(Process::start(&mut command));
        }
        for node in nodes {
            let line = self.process(*node).wait_for(&["listens for other nodes on"]);
            self.hosts[*node].gate.lead_to(line.rsplit(':').next().unwrap().parse().ok());
        }
        nodes
            .iter()
            .for_each(|node| drop(self.process(*node).wait_for(&["the flow", "is running"])));
    }

    /// Starts all with this flow, and waits until each sees the others.
    pub fn start_all(&mut self, flow: &str) {
        self.start(&[0, 1, 2], Some(flow));
        self.await_members(&[0, 1, 2]);
    }

    /// Waits until each of these nodes sees exactly as many connected.
    pub fn await_members(&self, nodes: &[usize]) {
        for node in nodes {
            let connected =
                |it: &&Value| it["status"] == "CONNECTED" && it["flowRevision"].is_u64();
            self.await_nodes(*node, "the nodes see each other", |all| {
                all.iter().filter(connected).count() == nodes.len()
            });
        }
    }

    /// A running node's process.
    pub fn process(&self, node: usize) -> &Process {
        self.hosts[node].process.as_ref().expect("the node runs")
    }

    /// Ends a node with SIGKILL or SIGTERM, and returns its log.
    pub fn end(&mut self, node: usize, kill: bool) -> String {
        let mut process = self.hosts[node].process.take().expect("the node runs");
        self.hosts[node].gate.lead_to(None);
        let status = if kill { process.kill() } else { process.stop() };
        assert_eq!(status.code(), (!kill).then_some(0), "{}", process.log());
        process.log()
    }

    fn write_flow(&self, flow: &str) {
        std::fs::write(self.directory.join("flow.yaml"), flow).unwrap();
    }

    /// Runs a command that talks to a node, and returns what it has written.
    #[track_caller]
    pub fn output(&self, node: usize, arguments: &[&str], code: i32) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.command(node, arguments).output().unwrap();
        let [out, errors] =
            [&stdout, &stderr].map(|it| String::from_utf8_lossy(&it[..it.len().min(4000)]));
        assert_eq!(status.code(), Some(code), "{arguments:?}: {out}{errors}");
        if code == 1 { stderr } else { stdout }
    }

    /// The same as text: of its standard error for the code 1, or else of its standard output.
    #[track_caller]
    pub fn text(&self, node: usize, arguments: &[&str], code: i32) -> String {
        String::from_utf8(self.output(node, arguments, code)).unwrap()
    }

    /// Has a node turn the cluster's flow into this one, and returns the command that does it.
    pub fn import(&self, node: usize, flow: &str) -> Command {
        self.write_flow(flow);
        self.command(node, &["flow", "import", "flow.yaml", "--allow-orphans"])
    }

    /// The members as a node shows them.
    pub fn nodes(&self, node: usize) -> Vec<Value> {
        let status = self.output(node, &["cluster", "status", "--json"], 0);
        serde_json::from_slice::<Value>(&status).unwrap()["nodes"].as_array().unwrap().clone()
    }

    /// Waits until the members, as a node shows them, are so.
    #[track_caller]
    pub fn await_nodes(&self, node: usize, what: &str, is_so: impl Fn(&[Value]) -> bool) {
        eventually(what, || {
            is_so(&self.nodes(node)) || {
                std::thread::sleep(Duration::from_millis(100));
                false
            }
        });
    }

    /// The FlowFiles of a queue on all nodes, which must be [items](post) with whole contents.
    pub fn export(&self, node: usize, queue: &str) -> Vec<(u64, Attributes)> {
        let (package, mut items) = (self.output(node, &["queue", "export", queue], 0), Vec::new());
        let mut reader = PackageReader::new(&*package, SizeLimits::default());
        while let Some(record) = reader.next_record().unwrap() {
            let attributes = Attributes::from_iter(record.attributes);
            let number = |name| attributes.get(name).unwrap().parse::<u64>().unwrap();
            let (number, size, mut content) = (number("n"), number("size"), Vec::new());
            reader.read_to_end(&mut content).unwrap();
            assert!(content == Item::content(number, size as usize), "item {number} has changed");
            items.push((number, attributes));
        }
        items
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for (node, host) in self.hosts.iter().enumerate().filter(|_| std::thread::panicking()) {
            eprintln!(
                "node {node}:\n{}",
                host.process.as_ref().map(Process::log).unwrap_or_default()
            );
        }
    }
}

/// Posts items with these numbers and sizes in one request. Each has its number in `n`, that
/// modulo 16 in `key`, and its number and `padding` in `padding`.
pub fn post(
    client: &mut Client,
    items: impl IntoIterator<Item = (u64, usize)>,
    padding: &str,
) -> std::io::Result<Answer> {
    let mut writer = PackageWriter::new(Vec::new());
    for (number, size) in items {
        let values = [number, size as u64, number % 16].map(|it| it.to_string());
        let padding = format!("{number}{padding}");
        let values = values.iter().chain([&padding]).map(String::as_str);
        let attributes = ["n", "size", "key", "padding"].into_iter().zip(values).collect();
        writer.write_record(&attributes, size as u64, &*Item::content(number, size))?;
    }
    client.post(&[("Content-Type", "application/flowfile-v3")], &writer.into_inner())
}
