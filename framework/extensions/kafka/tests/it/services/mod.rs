//! Against librdkafka's mock cluster, with kcat as the other client.

mod consume;
mod publish;

use std::io::Write;
use std::process::{Command, Stdio};

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use crate::*;

/// A child that is being started holds every socket, so that a broker could not bind its port anew.
static CHILDREN: parking_lot::RwLock<()> = parking_lot::RwLock::new(());

struct Cluster {
    mock: MockCluster<'static, DefaultProducerContext>,
    servers: String,
    setup: Setup,
}

impl Cluster {
    /// With the topic `t`.
    fn new(partitions: i32) -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("t", partitions, 1).unwrap();
        let mut this = Self { servers: mock.bootstrap_servers(), mock, setup: Setup::default() };
        this.serve(&[]);
        enable(&mut this.setup, "json", "JsonTreeReader", &[]);
        enable(
            &mut this.setup,
            "lines",
            "JsonRecordSetWriter",
            &[("Output Grouping", "output-oneline")],
        );
        this
    }

    fn serve(&mut self, more: Pairs) {
        let own = [
            ("bootstrap.servers", &*self.servers),
            ("security.protocol", "PLAINTEXT"),
            ("ack.wait.time", "50 sec"),
            // The mock waits nearly this long for a member that has left.
            ("session.timeout.ms", "4000"),
            ("heartbeat.interval.ms", "200"),
            ("reconnect.backoff.max.ms", "200"),
            ("fetch.wait.max.ms", "50"),
        ];
        enable(&mut self.setup, "kafka", "Kafka3ConnectionService", &[&own, more].concat());
    }

    fn stop_broker(&self) {
        let _none = CHILDREN.write();
        self.mock.broker_down(1).unwrap();
    }

    fn kcat(&self, arguments: &[&str], input: &[u8]) -> String {
        let _child = CHILDREN.read();
        let mut command = Command::new("kcat");
        command.args(["-b", &self.servers, "-t", "t", "-q", "-m", "60"]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    }

    /// Every message, in kcat's format.
    fn read(&self, format: &str) -> String {
        self.kcat(&["-C", "-e", "-Z", "-X", "fetch.wait.max.ms=10", "-f", format], b"")
    }

    /// A message for each line, with its key before a `=`.
    fn write(&self, more: &[&str], lines: impl AsRef<[u8]>) {
        self.kcat(&[&["-P", "-Z", "-K", "="], more].concat(), lines.as_ref());
    }
}

fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}
