//! ZooKeeper and three nodes on this machine, to try a cluster out: `cargo xtask cluster`.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use clap::Parser;
use stoplog_scenarios::cluster::ZooKeeper;

/// Starts ZooKeeper and three nodes, and stops them when you press Enter
#[derive(Parser)]
#[command(name = "cargo xtask cluster", args_override_self = true)]
struct Args {
    /// The flow; without it, the cluster resumes the one that it has
    flow: Option<PathBuf>,
    /// The stoplog program to run
    #[arg(long, value_name = "PATH")]
    stoplog: PathBuf,
    /// Where the nodes keep their data
    #[arg(long)]
    dir: PathBuf,
    /// The REST API of the first node; the others take the next two
    #[arg(long, default_value_t = 8081, value_parser = clap::value_parser!(u16).range(1..65_534))]
    port: u16,
}

struct Node(Child);

impl Drop for Node {
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_child(&self.0);
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
        let _ = self.0.wait();
    }
}

fn main() -> Result<()> {
    let Args { flow, stoplog, dir, port } = Args::parse();
    let zookeeper = ZooKeeper::start(&dir.join("zookeeper"))?;
    let secret = dir.join("secret.properties");
    if !secret.exists() {
        let mut options = std::fs::File::options();
        let options =
            std::os::unix::fs::OpenOptionsExt::mode(options.write(true).create(true), 0o600);
        let line = format!("stoplog.cluster.secret={}\n", uuid::Uuid::new_v4());
        std::io::Write::write_all(&mut options.open(&secret)?, line.as_bytes())?;
    }
    let start = |number: u16| -> Result<Node> {
        let data = dir.join(format!("node-{number}"));
        let settings = [
            "nifi.cluster.is.node=true".to_owned(),
            "nifi.cluster.load.balance.port=0".to_owned(),
            format!("nifi.zookeeper.connect.string={}", zookeeper.address()),
            format!("nifi.web.http.port={}", port + number - 1),
            // So that a listening processor can have the same port on each.
            format!("stoplog.listen.host=127.0.0.{number}"),
        ];
        let mut command = Command::new(&stoplog);
        command
            .arg("run")
            .args(&flow)
            .arg("--data-dir")
            .arg(&data)
            .arg("--properties")
            .arg(&secret);
        command.args(settings.iter().flat_map(|setting| ["--set", setting])).stdin(Stdio::null());
        let started = command.stderr(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot run {}", stoplog.display()))?;
        let log = std::io::BufReader::new(child.stderr.take().context("it has no log")?);
        std::thread::spawn(move || {
            let lines = std::io::BufRead::lines(log).map_while(Result::ok);
            lines.for_each(|line| println!("node {number}: {line}"));
        });
        Ok(Node(child))
    };
    let _nodes = (1..=3).map(start).collect::<Result<Vec<_>>>()?;
    let (stoplog, first) = (stoplog.display(), dir.join("node-1"));
    println!(
        "Try: {stoplog} cluster status --data-dir {}\nEnter stops the cluster.",
        first.display()
    );
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}
