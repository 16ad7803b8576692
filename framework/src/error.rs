use std::sync::Arc;

use stoplog_api::ProcessError;
use stoplog_api::codec::DecodeError;
use stoplog_content::ContentError;
use stoplog_provenance::ProvenanceError;
use stoplog_repository_wal::WalError;
use stoplog_storage::StorageError;
use stoplog_swap::SwapError;

use crate::cluster::ClusterError;
use crate::{SecretsError, SettingsError};

/// Why a node could not be opened, or its repositories could not do something.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum NodeError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Journal(#[from] WalError),
    #[error(transparent)]
    Swap(#[from] SwapError),
    #[error(transparent)]
    Content(#[from] ContentError),
    #[error(transparent)]
    Provenance(#[from] ProvenanceError),
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Secrets(#[from] SecretsError),
    #[error(
        "{repository} has no journal, but {other} holds a node's data, which a start would \
         discard. If a volume is not mounted or a directory is set wrongly, mend that; to start \
         afresh, empty that directory too"
    )]
    MissingLog { repository: std::path::PathBuf, other: std::path::PathBuf },
    #[error(
        "{0} holds no content, but queued FlowFiles need some. If a volume is not mounted or a \
         directory is set wrongly, mend that; if the content is lost, run `stoplog repo repair`"
    )]
    MissingContent(std::path::PathBuf),
    #[error("the stored flow cannot be read: {0}")]
    StoredFlow(Arc<serde_json::Error>),
    #[error("cannot start a thread: {0}")]
    Thread(Arc<std::io::Error>),
}

impl NodeError {
    /// Whether stored bytes are wrong or missing.
    pub fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Storage(cause)
            | Self::Journal(WalError::Storage(cause))
            | Self::Swap(SwapError::Storage(cause))
            | Self::Content(ContentError::Storage(cause)) if cause.is_damage()
        )
    }

    /// Whether a volume is full, so that trying again later may help.
    pub fn is_full(&self) -> bool {
        match self {
            Self::Storage(cause)
            | Self::Secrets(SecretsError::Storage(cause))
            | Self::Provenance(ProvenanceError::Storage(cause))
            | Self::Journal(WalError::Storage(cause))
            | Self::Swap(SwapError::Storage(cause))
            | Self::Content(ContentError::Storage(cause) | ContentError::SyncFailed(cause)) => {
                cause.is_full()
            }
            Self::Journal(WalError::Poisoned(cause) | WalError::NeedsCheckpoint(cause)) => {
                Self::Journal(WalError::clone(cause)).is_full()
            }
            Self::Journal(WalError::Companion(cause)) => {
                cause.downcast_ref().is_some_and(ContentError::is_full)
                    || matches!(cause.downcast_ref(), Some(SwapError::Storage(c)) if c.is_full())
            }
            _ => false,
        }
    }
}

impl From<NodeError> for ProcessError {
    fn from(error: NodeError) -> Self {
        Self::repository(error)
    }
}

/// Why the flow was left as it was.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum EditError {
    /// No component has this identifier, or it is not of the kind that was needed.
    #[error("the flow has no {kind} '{identifier}'")]
    NotFound {
        /// What was looked for.
        kind: &'static str,
        /// Its identifier.
        identifier: String,
    },
    /// The flow would not hold together, or a component that should start is invalid.
    #[error("{}", .0.join("\n"))]
    Invalid(Vec<String>),
    /// Applying the flow would undo edits that were made on the node.
    #[error("the flow has been edited on this node since a file was last applied")]
    WouldDiscardEdits,
    /// These removed components hold FlowFiles or state.
    #[error("the new flow no longer has:\n{}", .0.iter().map(|what| format!("  {what}")).collect::<Vec<_>>().join("\n"))]
    WouldStrand(Vec<String>),
    /// The edit could not be shared with the cluster.
    #[error("the flow cannot be edited: {0}")]
    Cluster(#[from] ClusterError),
    /// The edit could not be stored.
    #[error(transparent)]
    Node(#[from] NodeError),
}
