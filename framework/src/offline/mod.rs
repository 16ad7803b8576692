//! Inspecting, verifying and repairing the data directory of a stopped node.
//!
//! All three are one pass over the log that follows each record into the swap files and the
//! content. It keeps sums, and no FlowFile.

mod audit;
mod counts;
mod findings;
mod repair;
mod report;
mod stores;
mod weights;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stoplog_api::FlowFile;
use stoplog_repository_wal::{Offline, Options, WalError};
use stoplog_storage::StorageError;

use crate::repository::Entry;
use crate::{NodeError, Settings};
use audit::{Audit, Depth, Seen};
pub use repair::Repaired;
pub use report::{AttributeWeight, Cost, Example, Finding, QueueReport, Report, Role, Verdict};
use stores::Stores;
pub(crate) use weights::Weights;

/// Why a data directory could not be read or repaired. Damage is no error: it is in the [`Report`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OfflineError {
    /// The FlowFile repository is not where the settings say.
    #[error("{} is not a node's data directory: there is no journal in {}", .data.display(), .repository.display())]
    NoRepository {
        /// The data directory.
        data: PathBuf,
        /// Where the FlowFile repository was looked for.
        repository: PathBuf,
    },
    /// A node, or another of these operations, has the directory locked.
    #[error("{} is in use; stop the node first", .0.display())]
    InUse(PathBuf),
    /// A file could not be read or written, or is of a newer format.
    #[error(transparent)]
    Node(NodeError),
    /// Two passes of a repair found different damage.
    #[error("the disk gave different bytes when it was read again, so nothing was repaired")]
    Unsteady,
    /// The caller's visitor failed.
    #[error(transparent)]
    Visitor(io::Error),
}

impl From<StorageError> for OfflineError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Locked(directory) => Self::InUse(directory),
            other => Self::Node(other.into()),
        }
    }
}

impl From<WalError> for OfflineError {
    fn from(error: WalError) -> Self {
        match error {
            WalError::Storage(cause) => cause.into(),
            other => Self::Node(other.into()),
        }
    }
}

/// The data of a stopped node, which cannot start until this is dropped. Nothing but
/// [`repair`](Self::repair) changes a byte of it.
pub struct DataDirectory {
    settings: Settings,
    log: Offline<Entry>,
    stores: Arc<Stores>,
}

impl DataDirectory {
    /// Locks the repositories that these settings name.
    pub fn open(settings: &Settings) -> Result<Self, OfflineError> {
        let (data, repository) = (settings.data_directory.clone(), settings.flowfile_path());
        let options = Options::new(&repository).disk(settings.disk.clone());
        let mut log = options.offline()?;
        if !log.exists()? {
            return Err(OfflineError::NoRepository { data, repository });
        }
        let stores = Arc::new(Stores::open(settings)?);
        log.set_companion(stores.clone());
        Ok(Self { settings: settings.clone(), log, stores })
    }

    /// Reports what the queues hold. It reads no content, and so finds no damage in any.
    pub fn inspect(&self) -> Result<Report, OfflineError> {
        Ok(Audit::run(self, Depth::Attributes, &mut |_| Ok(()))?.report)
    }

    /// Also verifies all content that a FlowFile refers to, and reports what a repair would do.
    pub fn verify(&self) -> Result<Report, OfflineError> {
        Ok(Audit::run(self, Depth::Content, &mut |_| Ok(()))?.report)
    }

    /// Shows `visit` each FlowFile of the queue with this [number](QueueReport::number), swapped or
    /// not, in no particular order.
    pub fn list(
        &self,
        queue: u32,
        mut visit: impl FnMut(&FlowFile) -> io::Result<()>,
    ) -> Result<(), OfflineError> {
        let audit = Audit::run(self, Depth::Queue(queue), &mut |seen| match seen {
            Seen::Held(flowfile)
                if crate::connection::Address::home(flowfile.placement.queue) == queue =>
            {
                visit(flowfile).map_err(OfflineError::Visitor)
            }
            _ => Ok(()),
        });
        audit.map(drop)
    }
}
