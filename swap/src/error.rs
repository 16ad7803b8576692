use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use stoplog_storage::StorageError;

/// Why a queue could not do something.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SwapError {
    /// The disk failed, in which case nothing is lost and the call can be repeated, or a swap
    /// file is damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The [`Ledger`](crate::Ledger) failed.
    #[error(transparent)]
    Ledger(Arc<dyn std::error::Error + Send + Sync>),
    /// An item's stored form is larger than a swap file can hold.
    #[error("an item of {0} bytes is too large to swap out")]
    ItemTooLarge(usize),
    /// The queue was given another order since a [`Bookmark`](crate::Bookmark) was made.
    #[error("the queue's order has changed since this look through it began")]
    Reordered,
    /// The named code of the caller's panicked on one of the store's threads. Nothing is lost.
    #[error("{0} panicked")]
    Panicked(&'static str),
    /// The store was closed.
    #[error("the swap store is closed")]
    Closed,
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<std::io::Error>),
}

/// A thread that died with a batch would leave all who wait for it hanging.
pub(crate) fn contain<T>(
    what: &'static str,
    work: impl FnOnce() -> Result<T, SwapError>,
) -> Result<T, SwapError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(SwapError::Panicked(what)))
}
