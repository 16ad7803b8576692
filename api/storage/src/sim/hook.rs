//! Watching, stalling and failing operations.

use std::io;
use std::panic::Location;
use std::path::PathBuf;

use rustix::io::Errno;

/// What an operation does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OpKind {
    /// Opens an existing file.
    Open,
    /// Creates a file.
    Create,
    /// Reads or maps a range.
    Read,
    /// Writes a range.
    Write,
    /// Changes a file's length to [`Operation::len`].
    SetSize,
    /// Syncs a file.
    Sync,
    /// Frees a range.
    PunchHole,
    /// Renames something to [`Operation::path`].
    Rename,
    /// Removes a file.
    Remove,
    /// Creates a directory.
    CreateDirectory,
    /// Syncs a directory.
    SyncDirectory,
    /// Lists a directory.
    List,
    /// Asks about a file, a directory or a volume.
    Inspect,
    /// Sets permissions, owner or time, which the simulated disk makes durable at once.
    ChangeMetadata,
    /// Locks a file.
    Lock,
}

impl OpKind {
    /// Whether it can change what a power cut leaves. Syncs do.
    pub fn changes_disk(self) -> bool {
        !matches!(self, Self::Open | Self::Read | Self::List | Self::Inspect | Self::Lock)
    }
}

/// An operation that is about to happen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operation {
    /// How many operations this disk was asked for before this one.
    pub number: u64,
    /// What it does.
    pub kind: OpKind,
    /// An absolute path. For an open file, the one under which it was opened.
    pub path: PathBuf,
    /// The start of its range, or 0.
    pub offset: u64,
    /// The length of its range, or 0.
    pub len: u64,
    /// For a sync of a file or a directory, the place in the source that asks for it.
    pub caller: Option<&'static Location<'static>>,
}

/// An error of the operating system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    NoSpace,
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Io => Errno::IO.into(),
            Fault::NoSpace => Errno::NOSPC.into(),
        }
    }
}

/// What a hook wants to become of an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It happens.
    Proceed,
    /// It fails and does nothing. A failed sync of a file also forgets the unsynced writes, as
    /// Linux does: they can still be read, but no later sync makes them durable.
    Fail(Fault),
    /// A write takes at most this many bytes and says so. Other operations proceed.
    ShortWrite(usize),
    /// A write takes at most this many bytes and then fails. Other operations just fail.
    PartialWrite(usize, Fault),
    /// It reports success and does nothing, like a call that is missing from the code.
    /// Operations that must return something proceed.
    Ignore,
}
