use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use stoplog_storage::StorageError;

use crate::{CompanionError, DecodeError};

/// Why the log could not do something.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum WalError {
    /// The disk failed, or what is on it is damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The [`Companion`](crate::Companion) failed.
    #[error(transparent)]
    Companion(Arc<dyn Error + Send + Sync>),
    /// A commit changes or forks a key that has no record. Nothing of it was written.
    #[error("the log has no record with the key {0}")]
    NoSuchKey(u64),
    /// A patch does not apply to its record. Nothing of the commit was written.
    #[error("the patch for the key {0} does not apply: {1}")]
    BadPatch(u64, DecodeError),
    /// A commit is larger than any may be. Nothing of it was written.
    #[error("a commit of {size} bytes is over the limit of {limit} bytes")]
    CommitTooLarge {
        /// Its encoded size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The journal has no room until a checkpoint succeeds. The log keeps trying.
    #[error("the journal needs a checkpoint, and the last one failed: {0}")]
    NeedsCheckpoint(Arc<WalError>),
    /// A sync failed, so the disk may have dropped what it was given, or a background thread
    /// panicked. Nothing more is written until the log is opened again.
    #[error("the journal takes no more writes until it is opened again: {0}")]
    Poisoned(Arc<WalError>),
    /// Code that the log called panicked.
    #[error("{0} panicked")]
    Panicked(&'static str),
    /// The log has not finished its recovery.
    #[error("the journal is still recovering")]
    Recovering,
    /// A spill during recovery set a key whose own record had yet to be handed out. What is stored
    /// has not changed.
    #[error("a spill used the key {0} before its record was recovered")]
    SpilledOver(u64),
    /// The log was closed.
    #[error("the journal is closed")]
    Closed,
    /// An option is out of range.
    #[error("{0}")]
    InvalidOption(String),
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<std::io::Error>),
}

impl WalError {
    pub(crate) fn companion(cause: CompanionError) -> Self {
        Self::Companion(cause.into())
    }
}

/// Runs the user's code, whose panic must not leave others waiting or a commit half applied.
#[inline]
pub(crate) fn contain<T>(what: &'static str, work: impl FnOnce() -> T) -> Result<T, WalError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| WalError::Panicked(what))
}
