//! The HTTP processors in test runners, with clients and servers on plain loopback sockets.
#![allow(clippy::unwrap_used)]

mod client;
mod exchange;
mod forms;
mod invoke;
mod packages;
mod posts;
mod senders;
mod sizes;
mod tls;

use std::io::Write;
use std::ops::Deref;
use std::time::Duration;

use client::{Answer, Client};
use stoplog_api::package::PackageWriter;
use stoplog_api::{ExtensionRegistry, ProcessError, SizeLimits};
use stoplog_http::ListenLimits;
use stoplog_testing::{Setup, TestRunner};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";
const GZIP: &str = "Content-Encoding: gzip\r\n";
const PACKAGE: &str = "Content-Type: application/flowfile-v3\r\n";
const HEADERS: &str = "HTTP Headers for Attributes";
const SHORT: Duration = Duration::from_millis(100);
/// More than the sockets between a client and the listener can hold.
const HUGE: usize = 24 << 20;

struct Listener(TestRunner);

impl Deref for Listener {
    type Target = TestRunner;

    fn deref(&self) -> &TestRunner {
        &self.0
    }
}

/// Limits of time that no test reaches unless it shortens them.
fn patient() -> ListenLimits {
    let long = Duration::from_secs(120);
    ListenLimits { sender_timeout: long, patience: long, ..ListenLimits::default() }
}

fn registry() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    stoplog_http::register_with(&mut registry, patient());
    registry
}

impl Listener {
    fn start(
        limits: ListenLimits,
        sizes: SizeLimits,
        properties: Pairs,
    ) -> Result<Self, ProcessError> {
        let mut registry = ExtensionRegistry::default();
        stoplog_http::register_with(&mut registry, limits);
        let properties = [&[("Listening Port", "0")], properties].concat();
        TestRunner::start_within(sizes, registry.processor("ListenHTTP").unwrap(), &properties)
            .map(Self)
    }

    fn new(properties: Pairs) -> Self {
        Self::start(patient(), SizeLimits::default(), properties).unwrap()
    }

    fn limited(limits: ListenLimits) -> Self {
        Self::start(limits, SizeLimits::default(), &[("Maximum Thread Pool Size", "8")]).unwrap()
    }

    /// The host and port of the URL that was announced in this place.
    fn address(&self, place: usize) -> String {
        self.observed().urls[place].split('/').nth(2).unwrap().to_owned()
    }

    fn connect(&self) -> Client {
        Client::connect(&self.address(0))
    }

    fn post(&self, headers: &str, body: &[u8]) -> Answer {
        self.connect().post(headers, body)
    }

    fn contents(&self) -> Vec<Vec<u8>> {
        self.take("success").into_iter().map(|output| output.content).collect()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        self.wait_until(|observed| observed.open_sessions == 0);
        assert_eq!(self.contents().len(), 0);
    }
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn record(attributes: Pairs, content: &[u8]) -> Vec<u8> {
    let mut writer = PackageWriter::new(Vec::new());
    writer
        .write_record(&attributes.iter().copied().collect(), content.len() as u64, content)
        .unwrap();
    writer.into_inner()
}
