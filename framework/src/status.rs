//! What a node shows of itself.

use std::path::PathBuf;
use std::time::Duration;

/// A node at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The name of the root group.
    pub flow_name: String,
    /// Every processor, port and funnel.
    pub processors: Vec<ProcessorStatus>,
    /// Every connection.
    pub connections: Vec<ConnectionStatus>,
    /// The FlowFiles that are kept for connections that have left the flow.
    pub orphans: Vec<HeldStatus>,
    /// The FlowFiles that processors could not work on, by processor.
    pub dead_letters: Vec<HeldStatus>,
    /// FlowFiles that have been lost to damaged swap files, ever.
    pub lost: u64,
    /// The journal.
    pub journal: stoplog_repository_wal::Stats,
    /// The swap files, and the node's memory against its budget.
    pub swap: stoplog_swap::StoreStats,
    /// The bytes of all content files.
    pub content_bytes: u64,
    /// The bytes of archived content, which count as free.
    pub archived_bytes: u64,
    /// What provenance holds, and its gaps.
    pub provenance: stoplog_provenance::Stats,
    /// The volumes that the repositories are on.
    pub volumes: Vec<VolumeStatus>,
}

impl NodeStatus {
    /// All FlowFiles on the node: queued, orphaned and dead letters.
    pub fn flowfiles(&self) -> u64 {
        let held = self.orphans.iter().chain(&self.dead_letters).map(|held| held.count);
        self.connections.iter().map(|connection| connection.count).chain(held).sum()
    }
}

/// Where a processor is between its start and its stop.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ProcessorState {
    /// It is not running.
    #[default]
    Stopped,
    /// The flow says that it must not run.
    Disabled,
    /// It cannot run as it is configured.
    Invalid,
    /// It is being started.
    Starting,
    /// It could not be started, and will be tried again.
    FailedToStart,
    /// It runs.
    Running,
    /// It waits for its tasks to return.
    Stopping,
}

/// One processor, port or funnel.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ProcessorStatus {
    /// Its identifier.
    pub identifier: String,
    /// Its name, after those of the groups around it.
    pub name: String,
    /// Its state.
    pub state: ProcessorState,
    /// How long each of its active tasks has run.
    pub tasks: Vec<Duration>,
    /// What holds it back, other than having no input.
    pub waiting: Option<String>,
    /// Why it is invalid, or else its last warning or error.
    pub problem: Option<String>,
    /// What it listens on.
    pub urls: Vec<String>,
    /// The FlowFiles that it has taken and committed since it started.
    pub taken: u64,
    /// Those that it has created.
    pub created: u64,
    /// The bytes, of attributes and content, in the queued FlowFiles that came from it.
    pub charged: u64,
}

/// One connection.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectionStatus {
    /// Its identifier.
    pub identifier: String,
    /// Its name, or else its ends.
    pub name: String,
    /// Its FlowFiles: in memory, swapped and being worked on.
    pub count: u64,
    /// The live bytes of their content.
    pub bytes: u64,
    /// An estimate of the bytes of content files that it keeps on disk: its live bytes, less if
    /// clones share them, and a share, by count, of the dead bytes that are not yet freed. The
    /// estimates of all queues add up to the content files.
    pub pinned_bytes: u64,
    /// The count at which it is full; 0 if there is none.
    pub max_count: u64,
    /// The bytes at which it is full; 0 if there are none.
    pub max_bytes: u64,
    /// Whether it holds its source back.
    pub back_pressure: bool,
    /// Its heap against its budget, and what is swapped.
    pub queue: stoplog_swap::QueueStats,
}

/// FlowFiles that are kept outside the flow.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldStatus {
    /// The identifier of the connection or processor that they are kept for.
    pub identifier: String,
    /// Its name.
    pub name: String,
    /// How many there are.
    pub count: u64,
    /// The bytes of their content.
    pub bytes: u64,
}

/// One volume, in bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct VolumeStatus {
    /// The first repository that is on it.
    pub directory: PathBuf,
    /// Its size.
    pub total: u64,
    /// What is free.
    pub available: u64,
    /// What sources must leave free, the ballast included.
    pub reserve: u64,
    /// What the ballast file holds of that.
    pub ballast: u64,
}
