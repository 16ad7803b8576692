//! The real `stoplog` program as a child process, and a client for its listener.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::PATIENCE;

/// A running `stoplog`, which is killed when this is dropped.
pub struct Process {
    child: Child,
    log: Arc<(Mutex<Log>, Condvar)>,
    log_reader: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Log {
    lines: Vec<String>,
    has_ended: bool,
}

impl Process {
    /// Starts a command such as `stoplog run FLOW --data-dir DIR`, and collects its log.
    pub fn start(command: &mut Command) -> Self {
        let started = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child = started.unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
        let output = BufReader::new(child.stderr.take().unwrap());
        let log = Arc::<(Mutex<Log>, Condvar)>::default();
        let shared = Arc::clone(&log);
        let log_reader = std::thread::spawn(move || {
            let (log, changed) = &*shared;
            for line in output.split(b'\n').map_while(Result::ok) {
                log.lock().lines.push(String::from_utf8_lossy(&line).into_owned());
                changed.notify_all();
            }
            log.lock().has_ended = true;
            changed.notify_all();
        });
        Self { child, log, log_reader: Some(log_reader) }
    }

    /// All that it has logged so far.
    pub fn log(&self) -> String {
        self.log.0.lock().lines.join("\n")
    }

    /// Waits for the first line of the log that holds all these words, and returns it.
    #[track_caller]
    pub fn wait_for(&self, words: &[&str]) -> String {
        let (deadline, mut log, mut read) = (Instant::now() + PATIENCE, self.log.0.lock(), 0);
        loop {
            let is_wanted = |line: &&String| words.iter().all(|word| line.contains(word));
            if let Some(line) = log.lines[read..].iter().find(is_wanted) {
                return line.clone();
            }
            read = log.lines.len();
            let is_hopeless =
                log.has_ended || self.log.1.wait_until(&mut log, deadline).timed_out();
            assert!(!is_hopeless, "{words:?} never came in the log:\n{}", log.lines.join("\n"));
        }
    }

    /// Waits until the processor with this name listens, and returns its URL.
    #[track_caller]
    pub fn url(&self, processor: &str) -> String {
        let line = self.wait_for(&[&format!("{processor} listens on http://")]);
        line.split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned()
    }

    /// Connects to the processor with this name, once it listens.
    #[track_caller]
    pub fn connect(&self, processor: &str) -> Client {
        let url = self.url(processor);
        let (address, path) = url["http://".len()..].split_once('/').unwrap();
        // The port of a process that has ended may be anyone's.
        assert!(!self.log.0.lock().has_ended, "the process has ended:\n{}", self.log());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        let start = format!("POST /{path} HTTP/1.1\r\nHost: {address}\r\n");
        Client { stream: BufReader::new(stream), start }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had resident, in bytes: Linux's `VmHWM`.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kilobytes = line.expect("the process is running").split_whitespace().next();
        kilobytes.unwrap().parse::<u64>().unwrap() * 1024
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) -> ExitStatus {
        self.child.kill().unwrap();
        self.wait()
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Waits for the end, after which the log is complete.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        crate::eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        if let Some(reader) = self.log_reader.take() {
            reader.join().unwrap();
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One HTTP/1.1 connection to a listener. It never reconnects.
pub struct Client {
    stream: BufReader<TcpStream>,
    start: String,
}

/// The answer to a post.
#[derive(Debug)]
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    pub text: String,
    /// Whether the connection is of no more use, as after some refusals.
    pub closes: bool,
}

impl Client {
    /// Posts a body, and waits for the answer.
    pub fn post(&mut self, headers: &[(&str, &str)], body: &[u8]) -> io::Result<Answer> {
        let mut request = format!("{}Content-Length: {}\r\n", self.start, body.len()).into_bytes();
        for (name, value) in headers {
            write!(request, "{name}: {value}\r\n")?;
        }
        request.extend_from_slice(b"\r\n");
        request.extend_from_slice(body);
        // A refusal may come before the whole body has been taken.
        let sent = self.stream.get_mut().write_all(&request);
        self.answer().map_err(|cause| sent.err().unwrap_or(cause))
    }

    fn answer(&mut self) -> io::Result<Answer> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let (length, mut text) = (length.map_or(0, |text| text.parse().unwrap()), String::new());
        self.stream.by_ref().take(length).read_to_string(&mut text)?;
        Ok(Answer { status, text, closes: head.contains("connection: close") })
    }
}
