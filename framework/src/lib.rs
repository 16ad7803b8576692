#![doc = include_str!("../README.md")]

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
