//! Running a program between two streams.

use std::collections::HashSet;
use std::io::{self, BufRead, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStderr, ChildStdin, Command, Stdio};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use parking_lot::Mutex;
use stoplog_api::ProcessError;

const KEPT_ERRORS: usize = 4000;

/// The programs that are running. Each leads a process group, and is not reaped while it is here,
/// so that its number cannot have gone to another.
#[derive(Default)]
pub(super) struct Children(Mutex<HashSet<Pid>>);

pub(super) struct Ending {
    pub(super) status: i32,
    /// The start of its standard error.
    pub(super) errors: Vec<u8>,
}

/// Reads to the end, and keeps only the start.
pub(super) fn start_of(mut stream: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.by_ref().take(most).read_to_end(&mut start)?;
    io::copy(&mut stream, &mut io::sink())?;
    Ok(start)
}

/// The start of standard error. What the program leaves running may keep that open for ever, so
/// once `ended` is closed, only what is there already is read.
fn listen(mut stderr: ChildStderr, ended: &PipeReader) -> io::Result<Vec<u8>> {
    let (mut start, mut block) = (Vec::new(), [0; 16 << 10]);
    loop {
        let mut pipes =
            [stderr.as_fd(), ended.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
        match poll(&mut pipes, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let [is_ready, has_ended] = pipes.map(|it| it.any().unwrap_or(true));
        let length = if is_ready { stderr.read(&mut block)? } else { 0 };
        start.extend_from_slice(&block[..length.min(KEPT_ERRORS - start.len())]);
        if length == 0 || has_ended && start.len() == KEPT_ERRORS {
            return Ok(start);
        }
    }
}

/// Waits for the program's end, and leaves it to be reaped.
fn await_end(program: Pid) {
    while waitid(Id::Pid(program), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR)
    {
    }
}

fn kill(group: Pid) {
    // It fails only if all have ended.
    let _ = killpg(group, Signal::SIGKILL);
}

/// A program is free to stop reading. If the content fails, the program is killed before its
/// input is closed, so that it cannot take a part for the whole.
fn feed(mut input: impl BufRead, mut stdin: ChildStdin, group: Pid) -> io::Result<()> {
    loop {
        let block = input.fill_buf().inspect_err(|_| kill(group))?;
        let length = block.len();
        if length == 0 || stdin.write_all(block).is_err() {
            return Ok(());
        }
        input.consume(length);
    }
}

pub(super) fn spawn(command: &mut Command, has_input: bool) -> io::Result<Child> {
    let stdin = if has_input { Stdio::piped() } else { Stdio::null() };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()
}

impl Children {
    pub(super) fn kill_all(&self) {
        self.0.lock().iter().copied().for_each(kill);
    }

    /// Feeds the program, hands its output to `consume`, and waits for its end.
    pub(super) fn attend<T>(
        &self,
        mut child: Child,
        input: impl BufRead + Send,
        consume: impl FnOnce(&mut dyn Read) -> Result<T, ProcessError>,
    ) -> Result<(T, Ending), ProcessError> {
        let group = Pid::from_raw(child.id().cast_signed());
        self.0.lock().insert(group);
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let outcome = std::thread::scope(|scope| {
            let work = || {
                let thread = || std::thread::Builder::new().name("command".to_owned());
                let feeder = stdin
                    .map(|stdin| thread().spawn_scoped(scope, move || feed(input, stdin, group)))
                    .transpose()?;
                let (ended, running) = io::pipe()?;
                let listener = stderr
                    .map(|it| thread().spawn_scoped(scope, move || listen(it, &ended)))
                    .transpose()?;
                let output = consume(&mut stdout.ok_or(ProcessError::Terminated)?)?;
                await_end(group);
                drop(running);
                let panicked = |_| io::Error::other("a thread that served the command panicked");
                feeder.map(|it| it.join().map_err(panicked)?).transpose()?;
                let errors = listener.map(|it| it.join().map_err(panicked)?).transpose()?;
                Ok::<_, ProcessError>((output, errors.unwrap_or_default()))
            };
            work().inspect_err(|_| kill(group))
        });
        await_end(group);
        self.0.lock().remove(&group);
        let (status, (output, errors)) = (child.wait()?, outcome?);
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        Ok((output, Ending { status, errors }))
    }
}
