//! Killing the real program while clients post to it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sha2::{Digest, Sha256};
use stoplog_api::package::PackageWriter;

use crate::{Client, Item, Process};

/// While `Stamp` is disabled, a backlog builds up in swap files. Its stamp puts the attribute, too,
/// to the test.
const FLOW: &str = "
flowContents:
  processors:
    - {name: Listen, type: ListenHTTP, properties: {Listening Port: 0}}
    - name: Stamp
      type: UpdateAttribute
      scheduledState: STATE
      properties:
        filename: ${filename}.${padding:replaceNull(''):hash('SHA-256')}
    - name: Write
      type: PutFile
      properties: {Directory: out, Conflict Resolution Strategy: replace}
      autoTerminatedRelationships: [success]
  connections:
    - source: Listen
      destination: Stamp
      selectedRelationships: [success]
      backPressureObjectThreshold: 2000
      prioritizers: [PriorityAttributePrioritizer]
    - {source: Stamp, destination: Write, selectedRelationships: [success]}
    - {source: Write, destination: Write, selectedRelationships: [failure]}
";

const SETTINGS: [&str; 5] = [
    "nifi.web.http.port=0",
    "nifi.queue.metadata.heap.swap.budget=64 KB",
    "nifi.flowfile.repository.checkpoint.max.journal.size=512 KB",
    "nifi.flowfile.repository.checkpoint.interval=100 ms",
    "stoplog.storage.reserve=8 MB",
];

/// What one client posts. It is the remainder of an item's number by three.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Plain,
    Large,
    Packaged,
}

const KINDS: [Kind; 3] = [Kind::Plain, Kind::Large, Kind::Packaged];

/// What a series of kills has been through.
#[derive(Debug, Clone, Copy, Default)]
pub struct Report {
    /// The processes that were killed.
    pub kills: u64,
    /// The FlowFiles whose post was answered with 200.
    pub acknowledged: u64,
    /// The bytes of content that came out.
    pub bytes: u64,
    /// The files that came out again after they had been collected.
    pub repeats: u64,
}

struct Trial<'a> {
    stoplog: &'a Path,
    directory: &'a Path,
    posts: AtomicU64,
    /// What has come out, and what is acknowledged and has yet to.
    delivered: BTreeSet<u64>,
    owed: BTreeSet<u64>,
    report: Report,
}

/// Kills `stoplog` this often, with its data in an empty `directory`, and then lets it drain.
/// The seed fixes the pauses, but not what the program has done by their end.
pub fn run(
    stoplog: &Path,
    directory: &Path,
    kills: u64,
    seed: u64,
    progress: impl Fn(&Report),
) -> Result<Report> {
    let (posts, delivered, owed, report) = Default::default();
    let mut trial = Trial { stoplog, directory, posts, delivered, owed, report };
    let mut rng = Rng::with_seed(seed);
    for kill in 1..=kills {
        trial.live_and_die(&mut rng).with_context(|| format!("kill {kill}"))?;
        trial.collect().with_context(|| format!("after kill {kill}"))?;
        progress(&trial.report);
    }
    let mut process = trial.start(true, &["--until-idle"])?;
    ensure!(process.wait().success(), "the node does not drain:\n{}", process.log());
    trial.collect()?;
    let (count, first) = (trial.owed.len(), trial.owed.first());
    ensure!(count == 0, "{count} acknowledged FlowFiles are lost, the first being {first:?}");
    ensure!(fs::read_dir(directory.join("out"))?.next().is_none(), "a temporary file is left");
    Ok(trial.report)
}

/// The padding and the content of an item.
fn item(number: u64) -> (String, Vec<u8>) {
    let mut rng = Rng::with_seed(number);
    let (padding, size) = match KINDS[(number % 3) as usize] {
        Kind::Plain => (0, rng.usize(..8000)),
        Kind::Large => (0, rng.usize(60_000..700_000)),
        Kind::Packaged => (rng.usize(1000..60_000), rng.usize(..2000)),
    };
    (Item::padding(number, padding), Item::content(number, size))
}

impl Trial<'_> {
    fn start(&self, delivers: bool, options: &[&str]) -> Result<Process> {
        let flow = FLOW.replace("STATE", if delivers { "ENABLED" } else { "DISABLED" });
        fs::write(self.directory.join("flow.yaml"), flow)?;
        fs::create_dir_all(self.directory.join("out"))?;
        let mut command = Command::new(self.stoplog);
        command.current_dir(self.directory).args(["run", "flow.yaml"]).args(options);
        Ok(Process::start(command.args(SETTINGS.iter().flat_map(|setting| ["--set", setting]))))
    }

    fn live_and_die(&mut self, rng: &mut Rng) -> Result<()> {
        let mut process = self.start(rng.u8(..4) > 0, &[])?;
        // With no clients to wait for, the kill comes during the recovery.
        let (kinds, longest) = match rng.u8(..6) {
            0 => (&[][..], 40_000),
            _ => (&[Kind::Plain, Kind::Plain, Kind::Large, Kind::Packaged][..], 300_000),
        };
        let clients: Vec<_> = kinds.iter().map(|kind| (*kind, process.connect("Listen"))).collect();
        let (status, acknowledged) = std::thread::scope(|scope| {
            let post = |(kind, client)| {
                let trial = &*self;
                scope.spawn(move || trial.keep_posting(kind, client))
            };
            let clients: Vec<_> = clients.into_iter().map(post).collect();
            std::thread::sleep(Duration::from_micros(rng.u64(..longest)));
            let status = process.kill();
            (status, clients.into_iter().map(|client| client.join().unwrap()).collect::<Vec<_>>())
        });
        let log = process.log();
        ensure!(status.code().is_none(), "the node ended by itself:\n{log}");
        ensure!(!log.contains("ERROR"), "the node complains:\n{log}");
        self.report.kills += 1;
        for numbers in acknowledged {
            let numbers = numbers?;
            self.report.acknowledged += numbers.len() as u64;
            self.owed.extend(numbers);
        }
        Ok(())
    }

    /// Posts until the connection ends, and returns the items that were acknowledged.
    fn keep_posting(&self, kind: Kind, mut client: Client) -> Result<Vec<u64>> {
        let (mut acknowledged, next) =
            (Vec::new(), || self.posts.fetch_add(1, Relaxed) * 3 + kind as u64);
        loop {
            let mut numbers = vec![next()];
            let answer = if kind == Kind::Packaged {
                numbers.extend((0..numbers[0] % 13).map(|_| next()));
                client.post(&[("Content-Type", "application/flowfile-v3")], &package(&numbers)?)
            } else {
                client.post(&[("filename", &numbers[0].to_string())], &item(numbers[0]).1)
            };
            let Ok(answer) = answer else { return Ok(acknowledged) };
            ensure!([200, 503].contains(&answer.status), "a post is refused: {answer:?}");
            if answer.status == 200 {
                acknowledged.extend(numbers);
            }
            if answer.closes {
                return Ok(acknowledged);
            }
            // This keeps the backlog to what the next lives can deliver.
            std::thread::sleep(Duration::from_millis(if kind == Kind::Plain { 1 } else { 10 }));
        }
    }

    /// Checks and removes the files that have come out.
    fn collect(&mut self) -> Result<()> {
        for entry in fs::read_dir(self.directory.join("out"))? {
            let path = entry?.path();
            let name = path.file_name().unwrap().to_string_lossy();
            if name.starts_with('.') {
                continue;
            }
            let (number, stamp) = name.split_once('.').unwrap_or_default();
            let number = number.parse::<u64>().ok().filter(|n| n / 3 < self.posts.load(Relaxed));
            let number = number.with_context(|| format!("{name} was never posted"))?;
            let (padding, content) = item(number);
            let digest: String =
                Sha256::digest(padding).iter().map(|b| format!("{b:02x}")).collect();
            ensure!(stamp == digest, "the attributes of {name} have changed");
            ensure!(fs::read(&path)? == content, "the content of {name} has changed");
            fs::remove_file(&path)?;
            self.owed.remove(&number);
            self.report.bytes += content.len() as u64;
            self.report.repeats += u64::from(!self.delivered.insert(number));
        }
        Ok(())
    }
}

fn package(numbers: &[u64]) -> Result<Vec<u8>> {
    let mut writer = PackageWriter::new(Vec::new());
    for number in numbers {
        let (padding, content) = item(*number);
        let (name, priority) = (number.to_string(), (number % 7).to_string());
        let attributes = [("filename", &*name), ("priority", &*priority), ("padding", &*padding)];
        writer.write_record(&attributes.into_iter().collect(), content.len() as u64, &*content)?;
    }
    Ok(writer.into_inner())
}
