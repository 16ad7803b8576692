//! NiFi's status objects. Their figures are those of the last five minutes.

use serde::Serialize;
use stoplog_framework::{Activity, Figure};
use utoipa::ToSchema;

use crate::format;

/// Declares objects of the API, whose fields are written in camel case and left out if unset.
macro_rules! objects {
    ($($(#[$doc:meta])* $name:ident { $($(#[$more:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, serde::Serialize, utoipa::ToSchema)]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name {
            $($(#[$more])* pub(crate) $field: $type,)+
        }
    )+};
}

pub(crate) use objects;

/// NiFi's words for a processor's or port's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = StatusRunStatus)]
pub(crate) enum RunStatus {
    Running,
    Stopped,
    Disabled,
    Invalid,
}

objects! {
    /// What went in and out.
    Throughput {
        flow_files_in: u64,
        bytes_in: u64,
        input: String,
        flow_files_out: u64,
        bytes_out: u64,
        output: String,
    }

    /// The content that was read and written.
    ContentTraffic {
        bytes_read: u64,
        read: String,
        bytes_written: u64,
        written: String,
    }

    /// What is queued now.
    Backlog {
        flow_files_queued: u64,
        bytes_queued: u64,
        queued: String,
        queued_count: String,
        queued_size: String,
    }

    /// What a component is called, and where it is.
    StatusIdentity {
        id: String,
        group_id: String,
        name: String,
    }

    /// The ends of a connection.
    StatusEnds {
        source_id: String,
        source_name: String,
        destination_id: String,
        destination_name: String,
    }

    ProcessorStatusDto {
        #[serde(flatten)]
        identity: StatusIdentity,
        #[serde(rename = "type")]
        type_name: String,
        run_status: RunStatus,
        stats_last_refreshed: String,
        aggregate_snapshot: ProcessorStatusSnapshot,
    }

    ProcessorStatusSnapshot {
        #[serde(flatten)]
        common: PortStatusSnapshot,
        #[serde(rename = "type")]
        type_name: String,
        execution_node: &'static str,
        #[serde(flatten)]
        content: ContentTraffic,
        task_count: u64,
        tasks: String,
        tasks_duration_nanos: u64,
        tasks_duration: String,
        terminated_thread_count: usize,
        /// How long each task that has not returned has run.
        running_task_millis: Vec<u64>,
        /// What holds it back, other than having no input.
        #[serde(skip_serializing_if = "Option::is_none")]
        waiting: Option<String>,
        /// Why it is invalid or cannot start.
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    }

    PortStatusDto {
        #[serde(flatten)]
        identity: StatusIdentity,
        run_status: RunStatus,
        stats_last_refreshed: String,
        aggregate_snapshot: PortStatusSnapshot,
    }

    PortStatusSnapshot {
        #[serde(flatten)]
        identity: StatusIdentity,
        run_status: RunStatus,
        active_thread_count: usize,
        #[serde(flatten)]
        throughput: Throughput,
    }

    ConnectionStatusDto {
        #[serde(flatten)]
        identity: StatusIdentity,
        #[serde(flatten)]
        ends: StatusEnds,
        stats_last_refreshed: String,
        aggregate_snapshot: ConnectionStatusSnapshot,
    }

    ConnectionStatusSnapshot {
        #[serde(flatten)]
        identity: StatusIdentity,
        #[serde(flatten)]
        ends: StatusEnds,
        #[serde(flatten)]
        throughput: Throughput,
        #[serde(flatten)]
        backlog: Backlog,
        #[serde(skip_serializing_if = "Option::is_none")]
        percent_use_count: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        percent_use_bytes: Option<u64>,
        /// The limits in force; 0 is none.
        back_pressure_object_threshold: u64,
        back_pressure_bytes_threshold: u64,
        /// The estimated heap of the active queue.
        estimated_heap_bytes: usize,
        /// That of what is about to be swapped out or has been read ahead.
        transient_heap_bytes: usize,
        /// The budget in force, whether its own or inherited.
        metadata_heap_swap_budget_bytes: usize,
        flow_files_swapped: u64,
        bytes_swapped: u64,
        /// The batches on disk. Several may share a file.
        swap_batches: usize,
        /// Those that wait to go to another node of the cluster.
        flow_files_for_other_nodes: u64,
        /// An estimate of the bytes of content files that it keeps on disk.
        pinned_content_bytes: u64,
        back_pressure: bool,
        /// How long the present spell of back pressure has lasted.
        back_pressure_millis: u64,
        /// All the time that it has been full since the node started.
        total_back_pressure_millis: u64,
        /// Only in the status of one connection.
        #[serde(skip_serializing_if = "Option::is_none")]
        heaviest_attributes: Option<HeaviestAttributes>,
    }

    /// The attribute names that weigh most in a sample of the FlowFiles in memory.
    HeaviestAttributes {
        sampled_flow_files: u64,
        attributes: Vec<HeavyAttribute>,
    }

    HeavyAttribute {
        name: String,
        /// In the whole sample.
        bytes: u64,
    }

    ProcessGroupStatusDto {
        id: String,
        name: String,
        stats_last_refreshed: String,
        aggregate_snapshot: ProcessGroupStatusSnapshot,
    }

    ProcessGroupStatusSnapshot {
        id: String,
        name: String,
        #[serde(flatten)]
        throughput: Throughput,
        #[serde(flatten)]
        content: ContentTraffic,
        #[serde(flatten)]
        backlog: Backlog,
        flow_files_transferred: u64,
        bytes_transferred: u64,
        transferred: String,
        flow_files_received: u64,
        bytes_received: u64,
        received: String,
        flow_files_sent: u64,
        bytes_sent: u64,
        sent: String,
        active_thread_count: usize,
        terminated_thread_count: usize,
        processing_nanos: u64,
        #[serde(flatten)]
        members: StatusMembers,
    }

    /// What is directly in a group. The lists are empty if they were not asked for.
    #[derive(Default)]
    StatusMembers {
        connection_status_snapshots: Vec<ConnectionStatusSnapshotEntity>,
        processor_status_snapshots: Vec<ProcessorStatusSnapshotEntity>,
        process_group_status_snapshots: Vec<ProcessGroupStatusSnapshotEntity>,
        input_port_status_snapshots: Vec<PortStatusSnapshotEntity>,
        output_port_status_snapshots: Vec<PortStatusSnapshotEntity>,
        /// Always empty.
        remote_process_group_status_snapshots: Vec<StatusIdentity>,
    }

    ConnectionStatusSnapshotEntity {
        id: String,
        can_read: bool,
        connection_status_snapshot: ConnectionStatusSnapshot,
    }

    ProcessorStatusSnapshotEntity {
        id: String,
        can_read: bool,
        processor_status_snapshot: ProcessorStatusSnapshot,
    }

    PortStatusSnapshotEntity {
        id: String,
        can_read: bool,
        port_status_snapshot: PortStatusSnapshot,
    }

    ProcessGroupStatusSnapshotEntity {
        id: String,
        can_read: bool,
        #[schema(no_recursion)]
        process_group_status_snapshot: ProcessGroupStatusSnapshot,
    }
}

/// A count, its bytes, and both in words.
pub(super) fn amount(activity: &Activity, count: Figure) -> (u64, u64, String) {
    let (flowfiles, bytes) = activity.pair(count);
    (flowfiles, bytes, format::queued(flowfiles, bytes))
}

impl From<&Activity> for Throughput {
    fn from(activity: &Activity) -> Self {
        let (flow_files_in, bytes_in, input) = amount(activity, Figure::In);
        let (flow_files_out, bytes_out, output) = amount(activity, Figure::Out);
        Self { flow_files_in, bytes_in, input, flow_files_out, bytes_out, output }
    }
}

impl From<&Activity> for ContentTraffic {
    fn from(activity: &Activity) -> Self {
        let [bytes_read, bytes_written] =
            [Figure::BytesRead, Figure::BytesWritten].map(|figure| activity[figure]);
        let [read, written] = [bytes_read, bytes_written].map(format::size);
        Self { bytes_read, read, bytes_written, written }
    }
}

impl From<&Activity> for Backlog {
    fn from(activity: &Activity) -> Self {
        let (flow_files_queued, bytes_queued, queued) = amount(activity, Figure::Queued);
        let (queued_count, queued_size) =
            (format::count(flow_files_queued), format::size(bytes_queued));
        Self { flow_files_queued, bytes_queued, queued, queued_count, queued_size }
    }
}
