//! Messages to and from librdkafka's mock cluster, beside `kcat`.
//!
//! Both have the same guarantees: transactions with every replica's acknowledgement one way,
//! checked sums and synced output the other.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use stoplog_framework::Figure;

use super::{run, send_queued, start, sync, time, wait};
use crate::data::alphanumerics;
use crate::engine::processor;
use crate::harness::{Benchmark, Contender, Sample, Verdict, megabytes, peak_rss};

const RATE: &str = "MB/s";
/// The mock gives a topic four partitions, and keeps only the last 5 MiB of each.
const PARTITIONS: u64 = 4;
const PARTITION_BYTES: u64 = 4 << 20;
/// How long the mock keeps a new group waiting for more members. Neither is charged for it.
const JOINING_SECONDS: f64 = 3.0;

#[derive(Clone, Copy)]
struct Load {
    messages: u64,
    /// Of each message, with its line break if it has one.
    size: u64,
    /// Whether the messages are the lines of a file. Otherwise each is a FlowFile.
    is_lines: bool,
}

type Trial = fn(&Path, &Cluster, Load) -> Result<f64>;

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let small = |messages| Load { messages, size: 4096, is_lines: false };
    let large = |messages| Load { messages, size: 1024, is_lines: true };
    let cases: [(&str, Load, Trial, Trial); 4] = [
        // As many as a connection holds.
        ("publish/small", small(10_000), publish, publish_with_kcat),
        ("publish/large", large(1 << 19), publish, publish_with_kcat),
        ("consume/small", small(1 << 16), consume, consume_with_kcat),
        ("consume/large", large(1 << 18), consume, consume_with_kcat),
    ];
    cases.into_iter().map(|(case, load, ours, theirs)| {
        let contender = |name: &'static str, trial: Trial| {
            Contender::new(name, move |dir| -> Result<Sample> {
                let seconds = trial(&std::path::absolute(dir)?, &Cluster::start()?, load)?;
                Ok(vec![(RATE, megabytes(load.bytes()) / seconds), peak_rss()?])
            })
        };
        Benchmark {
            name: format!("connectors/kafka/{case}"),
            contenders: vec![contender("Stoplog", ours), contender("kcat", theirs)],
            judge: Box::new(|results| {
                let ratio = results.ratio(RATE, "Stoplog", "kcat");
                vec![Verdict::at_least("of the tool's rate", ratio, 0.8)]
            }),
        }
    })
}

impl Load {
    fn bytes(self) -> u64 {
        self.messages * self.size
    }

    fn write_lines(self, path: &Path, count: u64) -> Result<()> {
        let line = alphanumerics(&mut fastrand::Rng::with_seed(1), self.size as usize - 1) + "\n";
        let mut file = BufWriter::new(File::create(path)?);
        (0..count).try_for_each(|_| file.write_all(line.as_bytes()))?;
        Ok(file.flush()?)
    }

    /// Fills `files`, and says how many there are.
    fn make_files(self, dir: &Path) -> Result<u64> {
        let count = if self.is_lines { 1 } else { self.messages };
        fs::create_dir(dir.join("files"))?;
        for number in 0..count {
            self.write_lines(&dir.join(format!("files/{number}")), self.messages / count)?;
        }
        sync(dir).map(|()| count)
    }
}

struct Cluster {
    mock: Child,
    address: String,
}

impl Cluster {
    /// The mock lives in a producer that waits for input.
    fn start() -> Result<Self> {
        let mut mock = Command::new("kcat");
        mock.args(["-P", "-b", "unused", "-t", "unused", "-X", "test.mock.num.brokers=1"]);
        let mock = mock.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut this = Self { mock: mock.spawn()?, address: String::new() };
        let mut line = String::new();
        BufReader::new(this.mock.stderr.as_mut().context("no output")?).read_line(&mut line)?;
        let (_, address) = line.split_once("replaced with ").with_context(|| line.clone())?;
        this.address = address.trim().to_owned();
        Ok(this)
    }

    fn kcat(&self) -> Command {
        let mut kcat = Command::new("kcat");
        kcat.args(["-q", "-b", &self.address]);
        kcat
    }

    fn service(&self) -> String {
        format!(
            "    - {{name: Kafka, type: Kafka3ConnectionService, \
             properties: {{bootstrap.servers: '{}', security.protocol: PLAINTEXT}}}}\n",
            self.address
        )
    }

    /// The seconds that `publish` reports, if the topic `out` then has had every message once.
    fn check_published(&self, load: Load, publish: impl FnOnce() -> Result<f64>) -> Result<f64> {
        run(self.kcat().args(["-L", "-t", "out"]))?;
        let seconds = publish()?;
        let ends = (0..PARTITIONS).map(|partition| format!("-tout:{partition}:-1"));
        let ends = String::from_utf8(self.kcat().arg("-Q").args(ends).output()?.stdout)?;
        let count: u64 = ends.split_whitespace().filter_map(|word| word.parse::<u64>().ok()).sum();
        ensure!(count == load.messages, "the topic has had {count} messages");
        Ok(seconds)
    }

    /// Fills as many topics as the load needs, and names them.
    fn fill(&self, dir: &Path, load: Load) -> Result<Vec<String>> {
        let lines = dir.join("lines");
        load.write_lines(&lines, PARTITION_BYTES / load.size)?;
        let count = load.bytes() / (PARTITIONS * PARTITION_BYTES);
        let topics = Vec::from_iter((0..count).map(|number| format!("in{number}")));
        for topic in &topics {
            for partition in 0..PARTITIONS {
                let place = ["-t", topic, "-p", &partition.to_string()];
                run(self.kcat().arg("-P").args(place).arg("-l").arg(&lines))?;
            }
        }
        sync(dir).map(|()| topics)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = (self.mock.kill(), self.mock.wait());
    }
}

fn publish(dir: &Path, cluster: &Cluster, load: Load) -> Result<f64> {
    let more = if load.is_lines { r#", Message Demarcator: "\n""# } else { "" };
    let work = format!(
        "type: PublishKafka, properties: {{Kafka Connection Service: Kafka, Topic Name: out{more}}}"
    );
    let make = |dir: &Path| load.make_files(dir);
    cluster.check_published(load, || send_queued(dir, make, &work, "failure", &cluster.service()))
}

fn publish_with_kcat(dir: &Path, cluster: &Cluster, load: Load) -> Result<f64> {
    let (count, mut kcat) = (load.make_files(dir)?, cluster.kcat());
    kcat.args(["-P", "-t", "out", "-X", "acks=all", "-X", "transactional.id=kcat"]);
    kcat.args(load.is_lines.then_some("-l")).args((0..count).map(|number| number.to_string()));
    kcat.current_dir(dir.join("files"));
    cluster.check_published(load, || time(|| run(&mut kcat)))
}

fn consume(dir: &Path, cluster: &Cluster, load: Load) -> Result<f64> {
    let topics = cluster.fill(dir, load)?.join(",");
    let shared = r#", Processing Strategy: DEMARCATOR, Message Demarcator: "\n""#;
    let work = format!(
        "type: ConsumeKafka, properties: {{Kafka Connection Service: Kafka, Group ID: group, \
         Topics: '{topics}', auto.offset.reset: earliest{}}}",
        if load.is_lines { shared } else { "" }
    );
    let node = start(dir, None, &work, "", &cluster.service())?;
    // A FlowFile's last message has no line break.
    let received = || {
        let (flowfiles, bytes) = processor(node, "Discard")?.total.pair(Figure::In);
        anyhow::Ok(bytes + flowfiles)
    };
    let seconds = time(|| {
        wait(node, || Ok(received()? >= load.bytes()))?;
        sync(dir)
    })?;
    ensure!(received()? == load.bytes(), "messages have come twice");
    Ok(seconds - JOINING_SECONDS)
}

/// It writes one file, whatever the load.
fn consume_with_kcat(dir: &Path, cluster: &Cluster, load: Load) -> Result<f64> {
    let (topics, output, mut kcat) = (cluster.fill(dir, load)?, dir.join("out"), cluster.kcat());
    kcat.args(["-G", "group", "-c", &load.messages.to_string()]);
    kcat.args(["-X", "auto.offset.reset=earliest", "-X", "check.crcs=true"]);
    // It would rest for a second whenever its queue is full.
    kcat.args(["-X", "queued.max.messages.kbytes=1000000", "-X", "queued.min.messages=1000000"]);
    kcat.args(topics).stdout(File::create(&output)?);
    let seconds = time(|| {
        ensure!(kcat.status()?.success(), "{kcat:?} failed");
        sync(dir)
    })?;
    ensure!(output.metadata()?.len() == load.bytes(), "not all messages have come");
    Ok(seconds - JOINING_SECONDS)
}
