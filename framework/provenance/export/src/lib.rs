#![doc = include_str!("../README.md")]

mod cursor;
mod export;
mod record;
#[cfg(feature = "s3")]
mod s3;
mod schedule;
mod target;

pub use export::{Export, Exported};
pub use record::{Change, Record};
#[cfg(feature = "s3")]
pub use s3::{Bucket, BucketAccess};
pub use schedule::{Schedule, ScheduleStatus};
pub use target::{Directory, Target};

/// Why events could not be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The store could not be searched.
    #[error(transparent)]
    Provenance(#[from] stoplog_provenance::ProvenanceError),
    /// A directory, or the cursor, could not be read or written.
    #[error(transparent)]
    Storage(#[from] stoplog_storage::StorageError),
    /// Object storage refused, could not be reached, or is not set up right.
    #[error("{0}")]
    Bucket(String),
    /// Compressing failed, or a thread could not be started.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
