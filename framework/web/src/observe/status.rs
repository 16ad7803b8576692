//! The status of the flow and of its components.

use serde::Deserialize;
use stoplog_api::flow::ComponentKind;
use stoplog_framework::Figure;
use utoipa::IntoParams;

use super::Statuses;
use super::dto::*;
use super::statuses::run_status;
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State};

objects! {
    ControllerStatusEntity {
        controller_status: ControllerStatus,
    }

    ControllerStatus {
        active_thread_count: usize,
        terminated_thread_count: usize,
        queued: String,
        flow_files_queued: u64,
        bytes_queued: u64,
        running_count: usize,
        stopped_count: usize,
        invalid_count: usize,
        disabled_count: usize,
        active_remote_port_count: usize,
        inactive_remote_port_count: usize,
    }

    ProcessGroupStatusEntity {
        can_read: bool,
        process_group_status: ProcessGroupStatusDto,
    }

    ProcessorStatusEntity {
        can_read: bool,
        processor_status: ProcessorStatusDto,
    }

    PortStatusEntity {
        can_read: bool,
        port_status: PortStatusDto,
    }

    ConnectionStatusEntity {
        can_read: bool,
        connection_status: ConnectionStatusDto,
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Depth {
    /// Whether to list what is in the groups inside it too.
    recursive: Option<String>,
}

/// Answers with what `pick` finds, or with 404.
async fn find<T: Send + 'static>(
    state: State,
    (kind, id): (ComponentKind, String),
    pick: impl FnOnce(&State, &Statuses, &str) -> Option<T> + Send + 'static,
) -> ApiResult<T> {
    let look = move |state: &State| {
        pick(state, &Statuses::new(state.glance()), &id)
            .ok_or_else(|| ApiError::not_found(kind, &id))
    };
    state.read(look).await
}

/// The totals of the whole flow.
#[utoipa::path(get, path = "/flow/status", tag = "status", operation_id = "getControllerStatus",
    responses((status = 200, body = ControllerStatusEntity)))]
pub(super) async fn controller(state: State) -> ApiResult<Json<ControllerStatusEntity>> {
    let status = state.read(|state| Ok(state.glance())).await?;
    let root = status.groups.first().cloned().unwrap_or_default();
    let (flow_files_queued, bytes_queued, queued) = amount(&root.recent, Figure::Queued);
    let counted = || status.processors.iter().filter(|it| it.kind != ComponentKind::Funnel);
    let count = |wanted| counted().filter(|it| run_status(it.state) == wanted).count();
    let controller_status = ControllerStatus {
        active_thread_count: root.active_tasks,
        terminated_thread_count: root.terminated_tasks,
        queued: queued.replacen(" (", " / ", 1).replacen(')', "", 1),
        flow_files_queued,
        bytes_queued,
        running_count: count(RunStatus::Running),
        stopped_count: count(RunStatus::Stopped),
        invalid_count: count(RunStatus::Invalid),
        disabled_count: count(RunStatus::Disabled),
        active_remote_port_count: 0,
        inactive_remote_port_count: 0,
    };
    Ok(Json(ControllerStatusEntity { controller_status }))
}

/// The status of a process group, or of `root`, and of what is in it.
#[utoipa::path(get, path = "/flow/process-groups/{id}/status", tag = "status",
    operation_id = "getProcessGroupStatus", params(("id" = String, Path), Depth),
    responses((status = 200, body = ProcessGroupStatusEntity), (status = 404)))]
pub(super) async fn group(
    state: State,
    Path(id): Path<String>,
    Query(Depth { recursive }): Query<Depth>,
) -> ApiResult<Json<ProcessGroupStatusEntity>> {
    // Python's clients write `True`.
    let levels = match recursive.map(|text| text.to_lowercase()).as_deref() {
        None | Some("false") => 1,
        Some("true") => usize::MAX,
        Some(_) => return Err(ApiError::bad_field("recursive", "it is neither true nor false")),
    };
    let found = find(state, (ComponentKind::Group, id), move |_, all, id| all.group(id, levels));
    Ok(Json(ProcessGroupStatusEntity { can_read: true, process_group_status: found.await? }))
}

/// The status of a processor, with how long each of its tasks has run.
#[utoipa::path(get, path = "/flow/processors/{id}/status", tag = "status",
    operation_id = "getProcessorStatus", params(("id" = String, Path)),
    responses((status = 200, body = ProcessorStatusEntity), (status = 404)))]
pub(super) async fn processor(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<ProcessorStatusEntity>> {
    let found = find(state, (ComponentKind::Processor, id), |_, all, id| all.processor(id));
    Ok(Json(ProcessorStatusEntity { can_read: true, processor_status: found.await? }))
}

async fn port(state: State, kind: ComponentKind, id: String) -> ApiResult<Json<PortStatusEntity>> {
    let found = find(state, (kind, id), move |_, all, id| {
        all.runnable(id).filter(|port| port.kind == kind).and_then(|_| all.port(id))
    });
    Ok(Json(PortStatusEntity { can_read: true, port_status: found.await? }))
}

/// The status of an input port.
#[utoipa::path(get, path = "/flow/input-ports/{id}/status", tag = "status",
    operation_id = "getInputPortStatus", params(("id" = String, Path)),
    responses((status = 200, body = PortStatusEntity), (status = 404)))]
pub(super) async fn input_port(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<PortStatusEntity>> {
    port(state, ComponentKind::InputPort, id).await
}

/// The status of an output port.
#[utoipa::path(get, path = "/flow/output-ports/{id}/status", tag = "status",
    operation_id = "getOutputPortStatus", params(("id" = String, Path)),
    responses((status = 200, body = PortStatusEntity), (status = 404)))]
pub(super) async fn output_port(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<PortStatusEntity>> {
    port(state, ComponentKind::OutputPort, id).await
}

/// The status of a connection, with its heap, its swapped part and its heaviest attributes.
#[utoipa::path(get, path = "/flow/connections/{id}/status", tag = "status",
    operation_id = "getConnectionStatus", params(("id" = String, Path)),
    responses((status = 200, body = ConnectionStatusEntity), (status = 404)))]
pub(super) async fn connection(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<ConnectionStatusEntity>> {
    let found = find(state, (ComponentKind::Connection, id), |state, all, id| {
        let (mut status, sample) = (all.connection(id)?, state.node.heaviest_attributes(id));
        let heaviest = sample.heaviest.into_iter();
        status.aggregate_snapshot.heaviest_attributes = Some(HeaviestAttributes {
            sampled_flow_files: sample.flowfiles,
            attributes: heaviest
                .map(|it| HeavyAttribute { name: it.name, bytes: it.bytes })
                .collect(),
        });
        Some(status)
    });
    Ok(Json(ConnectionStatusEntity { can_read: true, connection_status: found.await? }))
}
