use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stoplog_storage::Disk;

use crate::record::NoCompanion;
use crate::{Companion, Offline, Progress, Record, Recovery, Wal, WalError};

/// How to open a log.
pub struct Options<R> {
    pub(crate) directory: PathBuf,
    pub(crate) disk: Disk,
    pub(crate) max_journal_size: u64,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) sync_interval: Option<Duration>,
    pub(crate) follower_patience: Duration,
    pub(crate) recovery_memory: usize,
    pub(crate) salvage: bool,
    pub(crate) companion: Arc<dyn Companion<R>>,
}

impl<R: Record> Options<R> {
    /// The least that [`max_journal_size`](Self::max_journal_size) may be.
    pub const SMALLEST_JOURNAL: u64 = 4096;
    /// The most that it may be.
    pub const LARGEST_JOURNAL: u64 = 1 << 40;

    /// The defaults, for a log in `directory`, which is created if need be.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            disk: Disk::real(),
            max_journal_size: 256 << 20,
            checkpoint_interval: Duration::from_secs(20),
            sync_interval: None,
            follower_patience: Duration::from_secs(5),
            recovery_memory: 32 << 20,
            salvage: false,
            companion: Arc::new(NoCompanion),
        }
    }

    /// The file system. Default: the real one.
    pub fn disk(self, disk: Disk) -> Self {
        Self { disk, ..self }
    }

    /// The journal size, in bytes, that forces a checkpoint. Default: 256 MiB.
    pub fn max_journal_size(self, max_journal_size: u64) -> Self {
        Self { max_journal_size, ..self }
    }

    /// The longest that a commit waits for a checkpoint to begin. Default: 20 seconds.
    pub fn checkpoint_interval(self, checkpoint_interval: Duration) -> Self {
        Self { checkpoint_interval, ..self }
    }

    /// Syncs the journal this long after a commit that did not wait for a sync. By default such
    /// a commit becomes durable with the next one that does, or with the next checkpoint.
    pub fn sync_interval(self, interval: Duration) -> Self {
        Self { sync_interval: Some(interval), ..self }
    }

    /// The longest that a checkpoint waits for the [`Follower`](crate::Follower). After that none
    /// waits until the follower has released more. Default: 5 seconds.
    pub fn follower_patience(self, follower_patience: Duration) -> Self {
        Self { follower_patience, ..self }
    }

    /// The bytes of half-rebuilt records at which recovery leaves the rest to another pass over
    /// the files. Default: 32 MiB.
    pub fn recovery_memory(self, recovery_memory: usize) -> Self {
        Self { recovery_memory, ..self }
    }

    /// The other stores that records point into. Default: none.
    pub fn companion(self, companion: Arc<dyn Companion<R>>) -> Self {
        Self { companion, ..self }
    }

    /// Recovers a damaged journal up to the damage, instead of refusing it. [`Recovery::loss`]
    /// says what that gives up; copy the files first, as [`Recovery::replay`] reuses them. A
    /// damaged checkpoint is still refused: see [`offline`](Self::offline).
    pub fn salvage(self) -> Self {
        Self { salvage: true, ..self }
    }

    /// Locks a log that is not open, to read what damage has left of it and to rewrite it.
    pub fn offline(self) -> Result<Offline<R>, WalError> {
        Offline::new(self.salvage())
    }

    /// Opens the log and recovers every record into it.
    pub fn open(self) -> Result<Wal<R>, WalError> {
        self.recover(|_| {})?.replay(|_, _| Ok::<_, WalError>(()))
    }

    /// Locks the directory and finds which records survive, without changing what is stored. It
    /// verifies every checksum, so dropping the result makes it an offline check.
    /// `progress` is called as the files are read, now and in [`Recovery::replay`].
    pub fn recover<'a>(
        self,
        progress: impl FnMut(Progress) + 'a,
    ) -> Result<Recovery<'a, R>, WalError> {
        let (least, most) = (Self::SMALLEST_JOURNAL, Self::LARGEST_JOURNAL);
        if !(least..=most).contains(&self.max_journal_size) {
            return Err(WalError::InvalidOption(format!(
                "the maximum journal size is {} bytes, but must be from {least} to {most}",
                self.max_journal_size
            )));
        }
        Recovery::start(self, Box::new(progress))
    }
}
