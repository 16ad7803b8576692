//! Servers that die or fall silent in the middle of a transfer.

use stoplog_api::ProcessError;
use stoplog_testing::{Relay, eventually};

use super::*;

const SIZE: usize = 24 << 20;

/// A server whose transfers can be kept from ending: SSH's by a relay, and FTP's by a low rate.
struct Shaky {
    remote: Remote,
    relay: Relay,
    port: String,
}

impl Shaky {
    fn new(remote: Remote) -> Self {
        let relay = Relay::to(remote.port).unwrap();
        if remote.program == Program::OpenSsh {
            remote.trust("host", relay.port());
        }
        Self { port: relay.port().to_string(), remote, relay }
    }

    fn start(&self, verb: &str, properties: Pairs) -> TestRunner {
        self.remote.start(verb, &[&[("Port", &*self.port)], properties].concat())
    }

    /// Kills the server and starts it again during a trigger, once some content has moved.
    fn interrupt(&mut self, runner: &TestRunner) -> Result<(), ProcessError> {
        match self.remote.program {
            Program::OpenSsh => self.relay.allow(Some(SIZE / 4)),
            Program::Pyftpdlib => self.remote.restart("65536"),
            Program::Vsftpd => self.remote.restart("anon_max_rate=65536"),
        }
        std::thread::scope(|scope| {
            let trigger = scope.spawn(|| runner.trigger());
            let uploaded = || fs::metadata(self.remote.path("out/.a")).map_or(0, |it| it.len());
            eventually("content moves", || runner.observed().bytes_written + uploaded() > 0);
            self.remote.restart("");
            self.relay.allow(None);
            trigger.join().unwrap()
        })
    }
}

on_each_server!(
    each_processor_survives_a_restart_in_mid_transfer,
    a_connection_is_kept_until_it_is_lost
);

fn each_processor_survives_a_restart_in_mid_transfer(remote: Remote) {
    let (mut shaky, content) = (Shaky::new(remote), noise(SIZE));
    shaky.remote.write("in/a", &content);
    let named = [("path", "in"), ("filename", "a")];

    let fetch = shaky.start("Fetch", &[]);
    fetch.enqueue(&named, b"");
    shaky.interrupt(&fetch).unwrap();
    assert!(fetch.take_one("comms.failure").content.is_empty());
    assert!(fetch.process(&named, "").take_one("success").content == content);

    let get = shaky.start("Get", &[]);
    assert_has(shaky.interrupt(&get).unwrap_err(), &format!("127.0.0.1:{}", shaky.port));
    assert!(get.take("success").is_empty());
    get.run().unwrap();
    assert!(get.take_one("success").content == content && shaky.remote.names("in").is_empty());

    let put = shaky.start("Put", &[]);
    put.enqueue(&named, &content);
    shaky.interrupt(&put).unwrap();
    assert!(put.take_one("failure").penalized);
    assert_eq!(shaky.remote.names("out"), [".a"]);
    put.process(&named, &content).take_one("success");
    assert!(shaky.remote.read("out/a") == content && shaky.remote.names("out") == ["a"]);
}

fn a_connection_is_kept_until_it_is_lost(remote: Remote) {
    let mut shaky = Shaky::new(remote);
    let put = shaky.start("Put", &[]);
    (0..10).for_each(|_| drop(put.process(&[], "text").take_one("success")));
    assert_eq!(shaky.relay.connections(), 1);
    shaky.remote.restart("");
    put.process(&[], "text").take_one("success");
    assert_eq!(shaky.relay.connections(), 2);

    // A file whose deletion the restart prevented is not taken twice.
    shaky.remote.write("in/a", "once");
    let get = shaky.start("Get", &[]);
    get.set(|it| it.hold_syncs = true);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| get.run());
        get.wait_until(|seen| !seen.commits.is_empty());
        shaky.remote.restart("");
        get.set(|it| it.hold_syncs = false);
        run.join().unwrap().unwrap();
    });
    assert_eq!(
        (get.take_texts("success"), shaky.remote.names("in")),
        (vec!["once".into()], vec![])
    );
}

#[test]
fn a_slow_link_is_not_taken_for_silence() {
    let (shaky, content) = (Shaky::new(Remote::new(Program::OpenSsh, "")), noise(4 << 20));
    shaky.remote.write("in/a", &content);
    let get = shaky.start("Get", &[("Data Timeout", "2 sec")]);
    shaky.relay.allow(Some(128 << 10));
    std::thread::scope(|scope| {
        let trigger = scope.spawn(|| get.trigger());
        while !trigger.is_finished() {
            std::thread::sleep(Duration::from_millis(100));
            shaky.relay.allow(Some(128 << 10));
        }
        trigger.join().unwrap().unwrap();
    });
    assert!(get.take_one("success").content == content);
}

#[test]
fn a_server_that_falls_silent_is_given_up_on() {
    let shaky = Shaky::new(Remote::new(Program::OpenSsh, ""));
    shaky.remote.write("in/a", noise(SIZE));
    let patience = [("Data Timeout", "1 sec")];
    shaky.relay.allow(Some(1 << 20));
    assert_has(shaky.start("Get", &patience).run().unwrap_err(), "did not answer within");
    shaky.relay.allow(Some(1 << 20));
    shaky.start("Put", &patience).process(&[], noise(SIZE)).take_failure("did not answer within");

    // At this rate the server pauses for seconds after each block.
    let remote = Remote::new(Program::Vsftpd, "anon_max_rate=100");
    remote.write("in/a", noise(SIZE));
    let get = remote.start("Fetch", &patience);
    get.process(&[("path", "in"), ("filename", "a")], "").take_one("comms.failure");
    assert_has(get.log(), "did not answer within");
    remote.start("Put", &patience).process(&[], noise(SIZE)).take_failure("did not answer within");
}
