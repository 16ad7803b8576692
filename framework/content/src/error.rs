use std::error::Error;
use std::io;
use std::sync::Arc;

use stoplog_api::ContentRange;
use stoplog_storage::StorageError;

/// Why content could not be stored, read or freed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ContentError {
    /// The disk failed, or what is on it is damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// A sync has failed, so the store takes no more writes until it is opened again.
    #[error("the content repository stopped writing after a failed sync: {0}")]
    SyncFailed(StorageError),
    /// The store was closed.
    #[error("the content repository is closed")]
    Closed,
    /// The range does not lie within its item.
    #[error("{} bytes from offset {} are not within content of {} bytes", .0.size, .0.start, .0.claim.length)]
    OutOfRange(ContentRange),
    /// Nothing was freed, because the commits that released it could not be made durable.
    #[error("cannot free content before its release is durable: {0}")]
    NotDurable(Arc<dyn Error + Send + Sync>),
}

impl ContentError {
    /// The error inside one that a reader or a writer of this crate returned.
    pub fn within(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether stored bytes are wrong or missing, so that trying again cannot help.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Storage(StorageError::Damaged { .. }))
    }

    /// Whether the volume is full.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Storage(cause) | Self::SyncFailed(cause) if cause.is_full())
    }
}

impl From<ContentError> for io::Error {
    fn from(error: ContentError) -> Self {
        let kind = match &error {
            ContentError::Storage(cause) | ContentError::SyncFailed(cause) => cause.io_kind(),
            ContentError::OutOfRange(_) => Some(io::ErrorKind::InvalidInput),
            ContentError::NotDurable(_) | ContentError::Closed => Some(io::ErrorKind::Other),
        };
        Self::new(kind.unwrap_or(io::ErrorKind::InvalidData), error)
    }
}
