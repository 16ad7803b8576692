//! A mixed flow in the real program, for a long time, with a sink that stalls again and again.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::{Client, Process};

/// The sink answers in the first half of each, and hangs in the second.
const CYCLE: Duration = Duration::from_mins(2);
/// How much higher than in the middle third of the run a figure may be in the last.
const TOLERANCE: f64 = 1.15;

/// Posts become records, and get an attribute of some 20 KB that makes their backlog swap. Beside
/// them, generated files are split, merged, compressed, written and collected again.
const FLOW: &str = "
flowContents:
  controllerServices: [{name: Csv, type: CSVReader}, {name: Json, type: JsonRecordSetWriter}]
  processors:
    - {name: Listen, type: ListenHTTP, properties: {Listening Port: 0}}
    - {name: Convert, type: ConvertRecord, properties: {Record Reader: Csv, Record Writer: Json}}
    - {name: Pad, type: UpdateAttribute, properties: {padding: '${uuid:repeat(500, 600)}'}}
    - name: Send
      type: InvokeHTTP
      properties: {HTTP Method: POST, HTTP URL: 'http://SINK/'}
      autoTerminatedRelationships: [Original, Response]
    - name: Make
      type: GenerateFlowFile
      schedulingPeriod: 50 ms
      properties: {Custom Text: \"one\\ntwo\\nthree\\nfour\\nfive\"}
    - name: Split
      type: SplitText
      properties: {Line Split Count: 1}
      autoTerminatedRelationships: [original]
    - name: Merge
      type: MergeContent
      properties: {Minimum Number of Entries: 20}
      autoTerminatedRelationships: [original]
    - {name: Compress, type: CompressContent, properties: {Compression Format: gzip}}
    - name: Write
      type: PutFile
      properties: {Directory: files, Conflict Resolution Strategy: replace}
      autoTerminatedRelationships: [success]
    - name: Collect
      type: GetFile
      properties: {Input Directory: files}
      autoTerminatedRelationships: [success]
  funnels: [{name: Failed}]
  connections:
    - {source: Listen, destination: Convert, selectedRelationships: [success]}
    - {source: Convert, destination: Pad, selectedRelationships: [success]}
    - {source: Pad, destination: Send, selectedRelationships: [success]}
    - {source: Send, destination: Send, selectedRelationships: [Retry, No Retry, Failure]}
    - {source: Make, destination: Split, selectedRelationships: [success]}
    - {source: Split, destination: Merge, selectedRelationships: [splits]}
    - {source: Merge, destination: Compress, selectedRelationships: [merged]}
    - {source: Compress, destination: Write, selectedRelationships: [success]}
    - {source: Convert, destination: Failed, selectedRelationships: [failure]}
    - {source: Split, destination: Failed, selectedRelationships: [failure]}
    - {source: Merge, destination: Failed, selectedRelationships: [failure]}
    - {source: Compress, destination: Failed, selectedRelationships: [failure]}
    - {source: Write, destination: Failed, selectedRelationships: [failure]}
";

/// History is meant to grow up to its limits, so these are low enough to be reached early.
const SETTINGS: [&str; 3] = [
    "nifi.web.http.port=0",
    "nifi.content.repository.archive.max.retention.period=1 min",
    "nifi.provenance.repository.max.storage.size=32 MB",
];

/// The names of the figures in [`Peaks`].
pub const FIGURES: [&str; 4] = ["MB of RSS", "descriptors", "threads", "MB on disk"];

/// The most that the node has used of each thing.
pub type Peaks = [u64; 4];

static ACKNOWLEDGED: AtomicU64 = AtomicU64::new(0);
static DELIVERED: AtomicU64 = AtomicU64::new(0);

/// Runs the flow in an empty `directory`, and fails unless its figures are flat. `progress` gets
/// each cycle's peaks, and the posts that have been acknowledged and delivered so far.
pub fn run(
    stoplog: &Path,
    directory: &Path,
    length: Duration,
    progress: impl Fn(Peaks, u64, u64),
) -> Result<()> {
    let count = length.div_duration_f64(CYCLE) as usize;
    ensure!(count >= 3, "a soak takes at least {:?}", 3 * CYCLE);
    let (sink, began) = (TcpListener::bind("127.0.0.1:0")?, Instant::now());
    fs::write(directory.join("flow.yaml"), FLOW.replace("SINK", &sink.local_addr()?.to_string()))?;
    fs::create_dir(directory.join("files"))?;
    spawn(move || sink.incoming().flatten().for_each(|it| drop(spawn(move || serve(it, began)))));

    let mut command = Command::new(stoplog);
    command.current_dir(directory).args(["run", "flow.yaml"]);
    let node = Process::start(command.args(SETTINGS.iter().flat_map(|it| ["--set", it])));
    let client = node.connect("Listen");
    ensure!(!node.log().contains("not started"), "{}", node.log());
    let poster = spawn(move || post(client));

    let mut cycles = Vec::new();
    for cycle in 1..=count as u32 {
        let (mut peaks, owed) = (Peaks::default(), ACKNOWLEDGED.load(Relaxed));
        while began.elapsed() < cycle * CYCLE {
            peaks = highest(&[peaks, measure(node.id(), &directory.join("data"))?]);
            sleep(Duration::from_secs(1));
        }
        ensure!(!poster.is_finished(), "posting has ended: {:?}\n{}", poster.join(), node.log());
        progress(peaks, ACKNOWLEDGED.load(Relaxed), DELIVERED.load(Relaxed));
        ensure!(DELIVERED.load(Relaxed) >= owed, "the last stall's backlog has not drained");
        cycles.push(peaks);
    }
    let (middle, last) = cycles[count / 3..].split_at(count / 3);
    for ((figure, middle), last) in FIGURES.iter().zip(highest(middle)).zip(highest(last)) {
        ensure!(last as f64 <= middle as f64 * TOLERANCE, "{middle} {figure} have become {last}");
    }
    Ok(())
}

fn highest(all: &[Peaks]) -> Peaks {
    std::array::from_fn(|figure| all.iter().map(|peaks| peaks[figure]).max().unwrap_or(0))
}

fn measure(process: u32, data: &Path) -> Result<Peaks> {
    let count = |what| fs::read_dir(format!("/proc/{process}/{what}")).map(|it| it.count() as u64);
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let resident = status.split("VmRSS:").nth(1).and_then(|it| it.split_whitespace().next());
    let kilobytes: u64 = resident.unwrap_or_default().parse()?;
    Ok([kilobytes >> 10, count("fd")?, count("task")?, disk_use(data) >> 20])
}

fn disk_use(path: &Path) -> u64 {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let own = path.metadata().map_or(0, |it| it.blocks() * 512);
    own + entries.map(|entry| disk_use(&entry.path())).sum::<u64>()
}

/// About a hundred posts a second, none of which may be refused.
fn post(mut client: Client) -> Result<()> {
    loop {
        let rows = (0..50).map(|_| format!("{},{}\n", fastrand::u32(..), fastrand::f32()));
        let answer =
            client.post(&[], format!("id,value\n{}", String::from_iter(rows)).as_bytes())?;
        ensure!(answer.status == 200, "{answer:?}");
        ACKNOWLEDGED.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(10));
    }
}

fn serve(stream: TcpStream, began: Instant) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.and_then(|it| it.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        io::copy(&mut stream.by_ref().take(length), &mut io::sink())?;
        if began.elapsed().div_duration_f64(CYCLE).fract() >= 0.5 {
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        }
        DELIVERED.fetch_add(1, Relaxed);
        stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
    }
}
