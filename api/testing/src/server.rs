//! Real servers on loopback, for the tests of connectors.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::runner::PATIENCE;

/// Waits for something on another thread or in another process, and panics after a minute.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A server's process. Dropping it kills that and every process that it has started.
pub struct Server(Child);

impl Server {
    /// A port that is free, and below those that the system hands out, so that it stays so while
    /// its server restarts.
    pub fn free_port() -> u16 {
        loop {
            let port = 10_000 + (uuid::Uuid::new_v4().as_u128() % 20_000) as u16;
            if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
                return port;
            }
        }
    }

    /// Returns once the server listens on this port.
    pub fn start(command: &mut Command, port: u16) -> io::Result<Self> {
        let mut server = Self(command.stdin(Stdio::null()).spawn()?);
        eventually("the server listens", || {
            assert!(matches!(server.0.try_wait(), Ok(None)), "{command:?} has ended");
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        Ok(server)
    }

    /// Its own id, and those of its descendants, which may have left its process group.
    fn family(&self) -> Vec<String> {
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let with_parents = processes.filter_map(|entry| {
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
            Some((stat.split(' ').next()?.to_owned(), parent.to_owned()))
        });
        let mut others: Vec<_> = with_parents.collect();
        let mut family = vec![self.0.id().to_string()];
        while let Some(place) = others.iter().position(|(_, parent)| family.contains(parent)) {
            family.push(others.swap_remove(place).0);
        }
        family
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut kill = Command::new("sh");
        kill.args(["-c", r#"kill -KILL "$@" 2>/dev/null"#, "sh"]).args(self.family());
        let _ = (kill.status(), self.0.kill(), self.0.wait());
    }
}

#[derive(Default)]
struct Flow {
    /// How many more bytes may pass, if that is limited.
    allowance: Option<usize>,
    connections: usize,
    is_closed: bool,
}

/// Stands before a server, and can hold a transfer at a chosen point.
pub struct Relay {
    port: u16,
    flow: Arc<(Mutex<Flow>, Condvar)>,
}

fn pump(mut from: TcpStream, mut to: TcpStream, (flow, changed): &(Mutex<Flow>, Condvar)) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let mut flow = flow.lock();
        flow.allowance = flow.allowance.map(|left| left.saturating_sub(length));
        changed.wait_while(&mut flow, |flow| flow.allowance == Some(0));
        drop(flow);
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

impl Relay {
    /// Passes its connections on to this port.
    pub fn to(server: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let this = Self { port: listener.local_addr()?.port(), flow: Arc::default() };
        let flow = this.flow.clone();
        let connect = move |near: TcpStream, flow: &Arc<(Mutex<Flow>, Condvar)>| {
            let mut state = flow.0.lock();
            state.connections += 1;
            flow.1.wait_while(&mut state, |state| state.allowance == Some(0));
            drop(state);
            let far = TcpStream::connect((Ipv4Addr::LOCALHOST, server))?;
            for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                let flow = flow.clone();
                to.set_nodelay(true)?;
                std::thread::spawn(move || pump(from, to, &flow));
            }
            io::Result::Ok(())
        };
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !flow.0.lock().is_closed) {
                let _ = connect(near, &flow);
            }
        });
        Ok(this)
    }

    /// Where it listens.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections have been made to it.
    pub fn connections(&self) -> usize {
        self.flow.0.lock().connections
    }

    /// Lets this many more bytes pass, in both directions together, or with `None` all of them.
    /// After that, new connections wait too.
    pub fn allow(&self, bytes: Option<usize>) {
        self.flow.0.lock().allowance = bytes;
        self.flow.1.notify_all();
    }

    /// Whether what was allowed has been used up.
    pub fn is_holding(&self) -> bool {
        self.flow.0.lock().allowance == Some(0)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.flow.0.lock().is_closed = true;
        self.allow(None);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

/// Has `openssl` write a key and a certificate for 127.0.0.1, in PEM.
pub fn certify(key: &std::path::Path, certificate: &std::path::Path) -> io::Result<()> {
    let mut openssl = Command::new("openssl");
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split(' '),
    );
    openssl.args([
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]);
    let output = openssl.arg("-keyout").arg(key).arg("-out").arg(certificate).output()?;
    let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr));
    output.status.success().then_some(()).ok_or_else(complaint)
}
