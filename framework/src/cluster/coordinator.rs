//! What the engine needs from the rest of the cluster.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::{Member, Standing};
use crate::NodeError;

/// Why something that involves the cluster could not be done.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ClusterError {
    /// Nothing was changed.
    #[error("the node is not in touch with ZooKeeper: {0}")]
    Unavailable(String),
    /// The request went out, and no answer came.
    #[error("ZooKeeper did not answer, so the change may or may not have been made: {0}")]
    Unknown(String),
    /// Nothing was changed, and trying again may help.
    #[error("another node changed it at the same moment; try again")]
    Conflict,
    /// Another election has been held.
    #[error("this node is no longer the primary node")]
    Deposed,
    /// Another node did not answer.
    #[error("node {node} cannot be reached: {cause}")]
    Unreachable {
        /// Its [name](Member::name).
        node: String,
        /// What went wrong.
        cause: String,
    },
    /// Trying again cannot help.
    #[error("{0}")]
    Refused(String),
    /// A repository failed.
    #[error(transparent)]
    Node(#[from] NodeError),
}

/// Tells one version of a shared document from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub i64);

/// A shared document, as of a moment after it was asked for.
#[derive(Debug)]
pub enum Fetched {
    /// It has never been written.
    Missing,
    /// It has the stamp that the caller knew.
    Unchanged,
    /// Its stamp and its bytes.
    Changed(Stamp, Vec<u8>),
}

/// What must hold at the moment that a shared document is replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// It has this stamp, or else is missing.
    Replacing(Option<Stamp>),
    /// No election has been held since this epoch's.
    InEpoch(u64),
    /// Nothing.
    Always,
}

/// The cluster's shared store, and the way to its other nodes. Every call returns in bounded time.
pub trait Coordinator: Send + Sync {
    /// Reads a document of any size.
    fn read(&self, name: &str, known: Option<Stamp>) -> Result<Fetched, ClusterError>;

    /// Replaces one, all or nothing.
    fn write(&self, name: &str, bytes: &[u8], only_if: Condition) -> Result<Stamp, ClusterError>;

    /// Fails if an election has been held since this epoch's, or that cannot be known.
    fn check_epoch(&self, epoch: u64) -> Result<(), ClusterError>;

    /// Changes a member's standing if it is one of `from`. `None` removes the member.
    fn set_standing(
        &self,
        id: &str,
        from: &[Standing],
        to: Option<Standing>,
    ) -> Result<(), ClusterError>;

    /// Has another node [answer](super::Membership::answer) a request. `patience` is for each
    /// read and write.
    fn call(
        &self,
        member: &Member,
        request: &[u8],
        patience: Duration,
    ) -> io::Result<Box<dyn Read + Send>>;
}

/// Answers what other nodes' REST APIs [ask](super::Membership::call_api) of this one's.
pub trait ApiHandler: Send + Sync {
    /// Writes the answer. An error breaks it off in a way that the caller sees.
    fn answer(&self, request: &[u8], out: &mut dyn Write) -> io::Result<()>;
}
