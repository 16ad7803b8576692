//! `api` and `http`: the node as its clients see it, over loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use stoplog_framework::{Edit, Node, Settings};
use stoplog_web::{LocalAccess, Logins, Server};

use crate::engine::{self, MEASURED, PIPELINE, REQUESTS, WARM_UP};
use crate::harness::{Benchmark, Contender, Sample, Verdict};
use crate::load;

const CONNECTIONS: usize = 1000;
const IDLE: &str = "ms idle";
const LOADED: &str = "ms under load";
const PAGE: &str = "ms a page";
const TIMED_REQUESTS: usize = 101;
const PAUSE: Duration = Duration::from_millis(20);

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let api = Benchmark {
        name: "api".to_owned(),
        contenders: vec![
            Contender::new("status", status),
            Contender::new("100 queued", |dir| first_page(dir, 100)),
            Contender::new("10 million", |dir| first_page(dir, 10_000_000)),
        ],
        judge: Box::new(|results| {
            let loaded = results.median(|it| it.get("status", LOADED) / it.get("status", IDLE));
            let long = results.ratio(PAGE, "10 million", "100 queued");
            vec![
                Verdict::at_most("times the idle latency of the status", loaded, 5.0),
                Verdict::at_most("times the first page of a queue of 100", long, 2.0),
            ]
        }),
    };
    let http = Benchmark {
        name: "http".to_owned(),
        contenders: vec![
            Contender::new("Stoplog", |dir| engine::http(dir, false)),
            Contender::new("bare axum", |_| {
                Ok(vec![(REQUESTS, load::rate(&load::bare_server()?, WARM_UP, MEASURED)?)])
            }),
        ],
        judge: Box::new(|results| {
            let ratio = results.ratio(REQUESTS, "Stoplog", "bare axum");
            vec![Verdict::at_least("of the rate of a bare server", ratio, 0.5)]
        }),
    };
    [api, http].into_iter()
}

/// A node with its REST API, and the operator's token.
struct Served {
    node: &'static Arc<Node>,
    access: LocalAccess,
    _server: Server,
}

impl Served {
    fn start(dir: &Path, flow: &str) -> Result<Self> {
        let mut settings = Settings::new(dir);
        settings.http_port = Some(0);
        let node = engine::start(settings.clone(), flow)?;
        let (server, _) = Server::start(&settings, &Logins::from_environment()?)?;
        server.serve(Some(Arc::clone(node)));
        let access = LocalAccess::find(&settings)?.context("the API cannot be found")?;
        Ok(Self { node, access, _server: server })
    }

    /// The median time, in ms, to a whole reply that has `word` in it `times` times.
    fn latency(
        &self,
        (method, path, body): (&str, &str, &str),
        word: &str,
        times: usize,
    ) -> Result<f64> {
        let (address, token) = (self.access.url.trim_start_matches("http://"), &self.access.token);
        let request = format!(
            "{method} /nifi-api{path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\
             Authorization: Bearer {token}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut latencies, mut reply) = (Vec::new(), String::new());
        for _ in 0..TIMED_REQUESTS {
            std::thread::sleep(PAUSE);
            reply.clear();
            let began = Instant::now();
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(request.as_bytes())?;
            stream.read_to_string(&mut reply)?;
            latencies.push(began.elapsed());
            ensure!(reply.matches(word).count() == times, "{path} answers {reply:.500}");
        }
        latencies.sort();
        Ok(latencies[TIMED_REQUESTS / 2].as_secs_f64() * 1000.0)
    }
}

fn status(dir: &Path) -> Result<Sample> {
    let more = CONNECTIONS - PIPELINE.matches("source:").count();
    let link = |at| format!("    - {{source: F{at}, destination: F{}}}\n", at + 1);
    let links: String = (0..more).map(link).collect();
    let funnels: String = (0..=more).map(|at| format!("    - {{name: F{at}}}\n")).collect();
    let served = Served::start(dir, &format!("{PIPELINE}{links}  funnels:\n{funnels}"))?;
    let request = ("GET", "/flow/process-groups/root/status?recursive=true", "");
    let latency = || served.latency(request, "\"connectionStatusSnapshot\"", CONNECTIONS);

    std::thread::sleep(WARM_UP);
    let (began, before) = (Instant::now(), engine::processor(served.node, "Read")?.taken);
    let loaded = latency()?;
    let read = engine::processor(served.node, "Read")?.taken - before;
    let rate = read as f64 / 1000.0 / began.elapsed().as_secs_f64();
    ensure!(read > 0, "there was no load");

    served.node.edit([Edit::Stop(engine::processor(served.node, "Make")?.identifier)])?;
    while !served.node.is_idle() {
        std::thread::sleep(PAUSE);
    }
    std::thread::sleep(WARM_UP);
    Ok(vec![(IDLE, latency()?), (LOADED, loaded), ("thousand FlowFiles/s meanwhile", rate)])
}

fn first_page(dir: &Path, queued: u64) -> Result<Sample> {
    let flow = format!(
        "
flowContents:
  processors: [{{name: Fill, type: GenerateFlowFile, properties: {{Batch Size: 100}}}}]
  funnels: [{{name: Parked}}]
  connections:
    - identifier: queue
      source: Fill
      destination: Parked
      selectedRelationships: [success]
      backPressureObjectThreshold: {queued}
"
    );
    let served = Served::start(dir, &flow)?;
    loop {
        let status = served.node.status();
        let paused = status.processors.iter().find(|it| it.paused);
        ensure!(paused.is_none(), "the volume is too small for the queue");
        if status.connections.iter().all(|it| it.count >= queued && !it.queue.busy) {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    std::thread::sleep(WARM_UP);
    let request = ("POST", "/flowfile-queues/queue/search", r#"{"limit": 100}"#);
    Ok(vec![(PAGE, served.latency(request, "\"position\"", 100)?)])
}
