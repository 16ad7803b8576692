//! The node's volumes, journal and memory.

use std::collections::BTreeMap;

use jiff::Timestamp;
use stoplog_framework::{CheckpointCause, RepositoryStatus};

use super::dto::objects;
use super::statuses::millis;
use crate::error::ApiResult;
use crate::extract::Json;
use crate::{ApiError, State, format};

pub(super) const CAUSES: [(&str, CheckpointCause); 5] = [
    ("recovery", CheckpointCause::Recovery),
    ("size", CheckpointCause::Size),
    ("time", CheckpointCause::Time),
    ("cheap", CheckpointCause::Cheap),
    ("request", CheckpointCause::Request),
];

objects! {
    SystemDiagnosticsEntity {
        system_diagnostics: SystemDiagnostics,
    }

    SystemDiagnostics {
        aggregate_snapshot: SystemDiagnosticsSnapshot,
    }

    /// The heap is the FlowFile metadata in memory, and its maximum is the node's budget.
    SystemDiagnosticsSnapshot {
        flow_file_repository_storage_usage: StorageUsage,
        content_repository_storage_usage: Vec<StorageUsage>,
        provenance_repository_storage_usage: Vec<StorageUsage>,
        used_heap: String,
        used_heap_bytes: u64,
        free_heap: String,
        free_heap_bytes: u64,
        total_heap: String,
        total_heap_bytes: u64,
        max_heap: String,
        max_heap_bytes: u64,
        heap_utilization: String,
        /// The whole process.
        #[serde(skip_serializing_if = "Option::is_none")]
        resident_bytes: Option<u64>,
        available_processors: usize,
        uptime: String,
        stats_last_refreshed: String,
        /// How long ago the repositories were measured.
        measured_millis_ago: u64,
        journal: JournalDiagnostics,
        swap_files: usize,
        swap_bytes: u64,
        content_bytes: u64,
        provenance_bytes: u64,
        provenance_events_lost: u64,
        flow_files_lost: u64,
    }

    /// A repository's whole volume, as the file system reports it.
    StorageUsage {
        #[serde(skip_serializing_if = "Option::is_none")]
        identifier: Option<String>,
        utilization: String,
        used_space: String,
        used_space_bytes: u64,
        free_space: String,
        free_space_bytes: u64,
        total_space: String,
        total_space_bytes: u64,
        /// The part of the used space that is archived content, which alerts count as free.
        archived_bytes: u64,
    }

    JournalDiagnostics {
        size_bytes: u64,
        /// The size of one journal that forces a checkpoint. There are two.
        max_size_bytes: u64,
        /// Since the node started, by cause.
        checkpoints: BTreeMap<String, u64>,
        checkpoint_failing: bool,
        /// Why nothing more can be committed.
        #[serde(skip_serializing_if = "Option::is_none")]
        failure: Option<String>,
    }
}

/// The process's resident memory, where the system tells.
pub(super) fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}

/// A volume that cannot be measured is an error, as zeros would pass for an empty one.
fn usage(repository: &RepositoryStatus) -> ApiResult<StorageUsage> {
    let RepositoryStatus { name, total, available, archived, problem, .. } = repository;
    if let Some(cause) = problem {
        return Err(ApiError::unavailable(format!(
            "cannot measure the {name} repository: {cause}"
        )));
    }
    Ok(StorageUsage {
        identifier: (*name != "flowfile").then(|| "default".to_owned()),
        utilization: format::utilization(repository.used(), *total),
        used_space: format::size(repository.used()),
        used_space_bytes: repository.used(),
        free_space: format::size(*available),
        free_space_bytes: *available,
        total_space: format::size(*total),
        total_space_bytes: *total,
        archived_bytes: *archived,
    })
}

fn snapshot(state: &State) -> ApiResult<SystemDiagnosticsSnapshot> {
    let status = state.node.glance();
    let (used, budget) = (status.swap.memory_used as u64, status.swap.memory_budget as u64);
    let (free, journal) = (budget.saturating_sub(used), &status.journal);
    let [flowfile, content, provenance] = status.repositories.each_ref().map(usage);
    Ok(SystemDiagnosticsSnapshot {
        flow_file_repository_storage_usage: flowfile?,
        content_repository_storage_usage: vec![content?],
        provenance_repository_storage_usage: vec![provenance?],
        used_heap: format::size(used),
        used_heap_bytes: used,
        free_heap: format::size(free),
        free_heap_bytes: free,
        total_heap: format::size(budget),
        total_heap_bytes: budget,
        max_heap: format::size(budget),
        max_heap_bytes: budget,
        heap_utilization: format::utilization(used, budget),
        resident_bytes: resident_bytes(),
        available_processors: std::thread::available_parallelism().map_or(1, usize::from),
        uptime: format::duration(state.observe.started.elapsed()),
        stats_last_refreshed: format::time(Timestamp::now()),
        measured_millis_ago: millis(status.measured_ago),
        journal: JournalDiagnostics {
            size_bytes: journal.journal_file_bytes,
            max_size_bytes: state.node.settings().max_journal_size.bytes(),
            checkpoints: CAUSES.map(|(name, it)| (name.to_owned(), journal.checkpoints(it))).into(),
            checkpoint_failing: journal.is_checkpoint_failing,
            failure: status.failure.clone(),
        },
        swap_files: status.swap.files,
        swap_bytes: status.swap.disk_bytes,
        content_bytes: status.content_bytes,
        provenance_bytes: status.provenance.bytes,
        provenance_events_lost: status.provenance.lost_events,
        flow_files_lost: status.lost,
    })
}

/// The repositories' volumes, the journal, and memory against its budget.
#[utoipa::path(get, path = "/system-diagnostics", tag = "status",
    operation_id = "getSystemDiagnostics",
    responses((status = 200, body = SystemDiagnosticsEntity)))]
pub(super) async fn diagnostics(state: State) -> ApiResult<Json<SystemDiagnosticsEntity>> {
    let system_diagnostics = SystemDiagnostics { aggregate_snapshot: state.read(snapshot).await? };
    Ok(Json(SystemDiagnosticsEntity { system_diagnostics }))
}
