//! What the processors need of a protocol.

use std::fmt::{self, Display};
use std::io::{BufRead, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, UNIX_EPOCH};

use jiff::tz::TimeZone;
use stoplog_api::{Millis, ProcessError, PropertyDescriptor as Property, TimePeriod};
use stoplog_kit::files::{format_mode, format_time, in_uri};
use stoplog_kit::{Context, Escaped};

pub(crate) struct Protocol {
    /// As in a URI.
    pub(crate) scheme: &'static str,
    pub(crate) port: &'static str,
    /// Whether it has keys to log in with, and owners that can be set.
    pub(crate) is_ssh: bool,
    pub(crate) properties: &'static [Property],
    pub(crate) connector: fn(&Context, Timeouts) -> Result<Connector, ProcessError>,
}

pub(crate) type Connector = Box<dyn Fn(&Login) -> Result<Box<dyn Connection>, Fault> + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) connection: Duration,
    pub(crate) data: Duration,
}

/// Whom to connect to, and as whom. It is not `Debug`, as it holds secrets.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Login {
    pub(crate) scheme: &'static str,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    pub(crate) password: Option<String>,
    pub(crate) key_path: Option<String>,
    pub(crate) passphrase: Option<String>,
}

impl Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port, .. } = self;
        match host.contains(':') {
            true => write!(f, "{scheme}://[{host}]:{port}"),
            false => write!(f, "{scheme}://{host}:{port}"),
        }
    }
}

impl Login {
    pub(crate) fn uri(&self, path: &str) -> String {
        format!("{self}/{}", in_uri(path.trim_start_matches('/').as_bytes()))
    }

    /// Tries each address of the host for this long.
    pub(crate) fn dial(&self, timeout: Duration) -> Result<TcpStream, Fault> {
        let addresses = (&*self.host, self.port).to_socket_addrs();
        let mut outcome = Err(std::io::ErrorKind::AddrNotAvailable.into());
        for address in addresses.map_err(|it| Fault::Lost(format!("cannot find the host: {it}")))? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        outcome
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|cause| Fault::Lost(format!("cannot connect: {cause}")))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Denied(String),
    /// The server has any other reason not to do one thing.
    #[error("{0}")]
    Refused(String),
    #[error("it changed while it was read")]
    Changed,
    /// There is no connection, or no longer one.
    #[error("{0}")]
    Lost(String),
    /// One side does not accept who the other is, so trying again at once would do harm.
    #[error("{0}")]
    Login(String),
    #[error(transparent)]
    Node(#[from] ProcessError),
}

impl Fault {
    pub(crate) fn silence(limit: Duration) -> Self {
        let limit = TimePeriod::from_millis(limit.as_millis() as u64);
        Self::Lost(format!("the server did not answer within {limit}"))
    }

    /// The failure of a session's stream.
    pub(crate) fn content(cause: std::io::Error) -> Self {
        Self::Node(cause.into())
    }

    pub(crate) fn is_of_the_server(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Login(_))
    }

    /// Says which file it is about, unless it is about more than that.
    pub(crate) fn about(self, path: &str) -> Self {
        match self {
            Self::NotFound(why) => Self::NotFound(format!("'{path}': {why}")),
            Self::Denied(why) => Self::Denied(format!("'{path}': {why}")),
            Self::Refused(why) => Self::Refused(format!("'{path}': {why}")),
            Self::Changed => Self::Refused(format!("'{path}': {self}")),
            other => other,
        }
    }

    /// The error of a source's trigger.
    pub(crate) fn into_error(self) -> ProcessError {
        match self {
            Self::Node(cause) => cause,
            fault => ProcessError::Failed(Escaped(fault).to_string()),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    #[default]
    File,
    Directory,
    Link,
    Other,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stat {
    pub(crate) kind: Kind,
    pub(crate) size: u64,
    /// In whole seconds, by the server's clock. It is 0 if the server does not say.
    pub(crate) modified: Millis,
    pub(crate) mode: Option<u32>,
    pub(crate) owner: Option<Box<str>>,
    pub(crate) group: Option<Box<str>>,
}

impl Stat {
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.kind, self.size, self.modified) == (other.kind, other.size, other.modified)
    }

    /// Judges a download by what a look at the file found afterwards. A mailbox server takes a
    /// file away as soon as it has been read.
    pub(crate) fn confirm(&self, afterwards: Result<Self, Fault>) -> Result<(), Fault> {
        match afterwards {
            Ok(now) if !now.is_like(self) => Err(Fault::Changed),
            Ok(_) | Err(Fault::NotFound(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    pub(crate) fn attributes(&self, zone: &TimeZone) -> Vec<(&'static str, String)> {
        let time = UNIX_EPOCH + Duration::from_millis(self.modified);
        let known = [
            ("file.lastModifiedTime", format_time(time, zone)),
            ("file.permissions", self.mode.map(format_mode)),
            ("file.owner", self.owner.as_deref().map(str::to_owned)),
            ("file.group", self.group.as_deref().map(str::to_owned)),
        ];
        known.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// One line of a directory's listing.
pub(crate) enum Listed<'a> {
    /// A name, and what it is without following a link.
    Exact(&'a [u8], Stat),
    /// The same without a time, and a digest that changes at least with the minute of that time.
    Rough(&'a [u8], Stat, u64),
    Unreadable(&'a [u8]),
}

/// What is to be set on a file.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) modified: Option<Millis>,
    pub(crate) mode: Option<u32>,
    pub(crate) owner: Option<u32>,
    pub(crate) group: Option<u32>,
}

/// A session with a server. A relative path starts where the login did.
pub(crate) trait Connection: Send {
    /// Whether the server still answers.
    fn is_alive(&mut self) -> bool;

    /// Completes what was put off, before a pause.
    fn rest(&mut self) {}

    /// Goes on for as long as `each` says. Names with a leading dot may be left out unless `dotted`.
    fn list(
        &mut self,
        directory: &str,
        dotted: bool,
        each: &mut dyn FnMut(Listed<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault>;

    /// Follows links.
    fn stat(&mut self, path: &str) -> Result<Stat, Fault>;

    /// When a directory's names last changed, by the server's clock, or 0 if it does not say.
    fn last_change(&mut self, _directory: &str) -> Result<Millis, Fault> {
        Ok(0)
    }

    /// The absolute path of a directory, without links or `..`.
    fn resolve(&mut self, directory: &str) -> Result<String, Fault>;

    /// Copies all of a file, unless it turns out to differ from `known`.
    fn download(&mut self, path: &str, known: &Stat, to: &mut dyn Write) -> Result<(), Fault>;

    /// Returns once the server has the file as safely as it can say. Where it can, the server
    /// keeps others to `mode` from the start.
    fn upload(
        &mut self,
        path: &str,
        mode: Option<u32>,
        from: &mut dyn BufRead,
    ) -> Result<(), Fault>;

    fn stamp(&mut self, path: &str, stamp: &Stamp) -> Result<(), Fault>;

    /// Whether a file at `to` is replaced is up to the server, and it is asked to if `replacing`.
    fn rename(&mut self, from: &str, to: &str, replacing: bool) -> Result<(), Fault>;

    fn remove(&mut self, path: &str) -> Result<(), Fault>;

    fn make_directory(&mut self, path: &str) -> Result<(), Fault>;

    /// Has the names in a directory synced, if the server can.
    fn sync_directory(&mut self, _path: &str) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes each file that is still as it was, and adds its outcome, until the connection is lost.
    fn remove_unchanged(
        &mut self,
        files: &[(&str, &Stat)],
        outcomes: &mut Vec<Result<(), Fault>>,
    ) -> Result<(), Fault> {
        for &(path, known) in files {
            outcomes.push(unless_lost(match self.stat(path) {
                Ok(now) if now.is_like(known) => self.remove(path),
                other => other.map(drop),
            })?);
        }
        Ok(())
    }
}

/// Tells the outcome for one file from the end of the connection.
pub(crate) fn unless_lost<T>(outcome: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match outcome {
        Err(fault) if fault.is_of_the_server() => Err(fault),
        outcome => Ok(outcome),
    }
}

impl dyn Connection + '_ {
    pub(crate) fn find(&mut self, path: &str) -> Result<Option<Stat>, Fault> {
        match self.stat(path) {
            Err(Fault::NotFound(_)) => Ok(None),
            found => found.map(Some).map_err(|fault| fault.about(path)),
        }
    }

    /// Renames over any file, also where the server will not do that in one step.
    pub(crate) fn replace(&mut self, from: &str, to: &str) -> Result<(), Fault> {
        match self.rename(from, to, true) {
            Err(Fault::Refused(_) | Fault::Denied(_))
                if self.find(to)?.is_some_and(|it| it.kind == Kind::File)
                    && self.find(from)?.is_some() =>
            {
                self.remove(to).and_then(|()| self.rename(from, to, false))
            }
            outcome => outcome,
        }
    }

    /// Makes a directory and those above it, as far as they are missing.
    pub(crate) fn make_directories(&mut self, path: &str) -> Result<(), Fault> {
        let path = path.trim_end_matches('/');
        let mut missing = Vec::new();
        let above = path.rmatch_indices('/').map(|(end, _)| end);
        for end in std::iter::once(path.len()).chain(above).filter(|end| *end > 0) {
            match unless_lost(self.stat(&path[..end]))? {
                Ok(_) => break,
                // A drop box may let nothing be seen.
                Err(_) => missing.push(&path[..end]),
            }
        }
        for directory in missing.into_iter().rev() {
            match unless_lost(self.make_directory(directory))? {
                // Another task may have been faster.
                Err(fault) if matches!(self.stat(directory), Err(Fault::NotFound(_))) => {
                    return Err(fault.about(directory));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
