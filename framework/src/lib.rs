//! Stoplog's engine: configuration, queues, process sessions and scheduling.
//!
//! A [`Node`] owns a data directory and runs one flow in it. Fill an
//! [`ExtensionRegistry`](stoplog_api::ExtensionRegistry) with the processors that the flow uses.
//!
//! ```
//! use stoplog_api::ExtensionRegistry;
//! use stoplog_framework::{ApplyOptions, Node, Settings};
//!
//! # let dir = tempfile::tempdir()?;
//! let registry = ExtensionRegistry::default();
//! let flow = stoplog_versioned_flow::read_yaml(
//!     "flow.yaml",
//!     "flowContents: {name: Empty, funnels: [{name: Parked}]}",
//!     &registry,
//! )?;
//!
//! let node = Node::open(Settings::new(dir.path()), registry, |_progress| {})?;
//! node.apply(flow, ApplyOptions::default())?;
//! node.resume();
//! assert!(node.status().connections.is_empty());
//! node.shut_down()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod clock;
pub mod cluster;
mod connection;
mod controller;
mod engine;
mod error;
mod guard;
mod monitor;
mod node;
pub mod offline;
pub mod repository;
mod run;
mod scheduler;
mod secrets;
mod session;
mod settings;
mod status;

pub use controller::{Applied, ApplyOptions, Author, ContextMark, Edit, FlowVersion, Part};
pub use error::{EditError, NodeError};
pub use monitor::{
    Activity, Alert, AlertKind, Bulletin, Culprit, ExportStatus, Figure, Reading, Severity,
    Snapshot,
};
pub use node::{
    AttributeSample, Browser, Listed, Queue, QueueError, QueueKind, Removed, Selection,
};
pub use node::{Bookmark, Whereabouts};
pub use node::{ComponentState, FlowView, Node, PastError, Side};
pub use secrets::SecretsError;
pub use settings::{
    IgnoredKey, Names, Percentage, SecretSetting, Setting, Settings, SettingsError, Survey,
    SurveyedVolume, UrlSetting,
};
pub use settings::{SensitiveAlgorithm, SensitiveKey};
pub use status::{
    ConnectionStatus, HeldStatus, NodeStatus, ProcessorState, ProcessorStatus, VolumeStatus,
};
pub use status::{GroupStatus, RepositoryStatus};
pub use stoplog_repository_wal::{CheckpointCause, Progress};
