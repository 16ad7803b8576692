//! What a node shows of itself.

use std::path::PathBuf;
use std::time::Duration;

use stoplog_api::flow::ComponentKind;

use crate::monitor::Loss;
use crate::{Activity, ExportStatus};

/// A node at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The name of the root group.
    pub flow_name: String,
    /// Every process group, each before those that are in it.
    pub groups: Vec<GroupStatus>,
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
    /// The FlowFile, content and provenance repositories, in that order.
    pub repositories: [RepositoryStatus; 3],
    /// Why nothing more can be committed, if that is so.
    pub failure: Option<String>,
    /// The export of provenance, if there is one.
    pub export: Option<ExportStatus>,
    /// How long ago the repositories were asked.
    pub measured_ago: Duration,
    /// Of FlowFiles, and of provenance events.
    pub(crate) losses: [Loss; 2],
    pub(crate) cluster_alerts: Vec<crate::Alert>,
}

impl NodeStatus {
    /// All FlowFiles on the node: queued, orphaned and dead letters.
    pub fn flowfiles(&self) -> u64 {
        let held = self.orphans.iter().chain(&self.dead_letters).map(|held| held.count);
        self.connections.iter().map(|connection| connection.count).chain(held).sum()
    }
}

/// One process group, with all that is in it at any depth.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct GroupStatus {
    /// Its identifier.
    pub identifier: String,
    /// Its own name.
    pub name: String,
    /// The identifier of the group that it is in; empty for the root.
    pub group: String,
    /// The tasks that are running.
    pub active_tasks: usize,
    /// The tasks of terminated processors that have not returned.
    pub terminated_tasks: usize,
    /// The last five minutes.
    pub recent: Activity,
    /// All since the node was opened.
    pub total: Activity,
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
    /// Its name alone.
    pub own_name: String,
    /// The identifier of its group.
    pub group: String,
    /// Whether it is a processor, a port or a funnel.
    pub kind: ComponentKind,
    /// A processor's type.
    pub type_name: String,
    /// Whether a cluster runs it on the primary node alone.
    pub is_primary_only: bool,
    /// Its state.
    pub state: ProcessorState,
    /// How long each of its active tasks has run.
    pub tasks: Vec<Duration>,
    /// What holds it back, other than having no input.
    pub waiting: Option<String>,
    /// Whether that is lack of room on disk or in memory.
    pub paused: bool,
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
    /// The last five minutes.
    pub recent: Activity,
    /// All since the node was opened.
    pub total: Activity,
}

impl ProcessorStatus {
    /// The number of its tasks that are running, and of those that hang on after it was terminated.
    pub fn task_counts(&self) -> (usize, usize) {
        use ProcessorState::*;
        match self.state {
            Stopped | Disabled | Invalid => (0, self.tasks.len()),
            // Whoever stops it waits for this to be none, so the stopping itself counts.
            Stopping => (self.tasks.len().max(1), 0),
            Starting | FailedToStart | Running => (self.tasks.len(), 0),
        }
    }
}

/// One connection.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectionStatus {
    /// Its identifier.
    pub identifier: String,
    /// Its name, or else its ends.
    pub name: String,
    /// The identifier of its group.
    pub group: String,
    /// The identifier of its source.
    pub source: String,
    /// That of its destination.
    pub destination: String,
    /// Its FlowFiles: in memory, swapped and being worked on.
    pub count: u64,
    /// The live bytes of their content.
    pub bytes: u64,
    /// An estimate of the bytes of content files that it keeps on disk: its live bytes, less if
    /// clones share them, and a share, by count, of the dead bytes that are not yet freed. The
    /// estimates of all queues add up to the content files.
    pub pinned_bytes: u64,
    /// Those of its FlowFiles that wait to go to another node of the cluster.
    pub for_other_nodes: u64,
    /// The count at which it is full; 0 if there is none.
    pub max_count: u64,
    /// The bytes at which it is full; 0 if there are none.
    pub max_bytes: u64,
    /// Whether it holds its source back.
    pub back_pressure: bool,
    /// How long it has been doing so, with no more than moments of room in between.
    pub pressed_for: Option<Duration>,
    /// All the time that it has been full since the node was opened.
    pub full_time: Duration,
    /// The last five minutes.
    pub recent: Activity,
    /// All since the node was opened.
    pub total: Activity,
    /// Its heap against its budget, and what is swapped.
    pub queue: stoplog_swap::QueueStats,
}

impl ConnectionStatus {
    /// How full it is by count and by bytes, from 0 to 100; `None` where it has no limit.
    pub fn percent_used(&self) -> [Option<u64>; 2] {
        [(self.count, self.max_count), (self.bytes, self.max_bytes)].map(|(used, limit)| {
            Some((u128::from(used) * 100).checked_div(limit.into())?.min(100) as u64)
        })
    }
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

/// The volume that one repository is on, in bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepositoryStatus {
    /// `flowfile`, `content` or `provenance`.
    pub name: &'static str,
    /// Equal for repositories that share a volume.
    pub volume: u64,
    /// Its size.
    pub total: u64,
    /// What the file system says is free.
    pub available: u64,
    /// The archived content on it, which gives way to anything else.
    pub archived: u64,
    /// When it will be full, if it has been filling steadily.
    pub full_in: Option<Duration>,
    /// Why it could not be measured, in which case all else is 0.
    pub problem: Option<String>,
}

impl RepositoryStatus {
    /// What is free, with the archive.
    pub fn free(&self) -> u64 {
        self.available.saturating_add(self.archived).min(self.total)
    }

    /// What is not available.
    pub fn used(&self) -> u64 {
        self.total.saturating_sub(self.available)
    }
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
