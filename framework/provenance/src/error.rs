use std::sync::Arc;

use stoplog_storage::StorageError;

/// Why the store could not do something.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ProvenanceError {
    /// The disk failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// A query makes no sense.
    #[error("{0}")]
    BadQuery(String),
    /// A search was cancelled.
    #[error("the search was cancelled")]
    Cancelled,
    /// A background thread could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(Arc<std::io::Error>),
}
