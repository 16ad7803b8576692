//! Requests that take FlowFiles out of a queue: NiFi's drop requests, and requeue requests.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use stoplog_framework::{Queue, Removed, Selection};
use utoipa::ToSchema;

use super::listing::QueueRequestDTO;
use super::requests::{Job, Status};
use super::selection::{OptionalJson, SelectionDTO};
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{State, format};

#[derive(Clone)]
pub(super) struct Removal {
    original: (u64, u64),
    current: (u64, u64),
    removed: Removed,
}

impl Removal {
    fn new(queue: &Queue) -> Self {
        let size = queue.size();
        Self { original: size, current: size, removed: Removed::default() }
    }

    fn percent(&self) -> u64 {
        self.removed.count * 100 / self.original.0.max(1)
    }
}

fn report(job: &Job<Removal>, queue: &Queue, removed: Removed) -> ControlFlow<()> {
    job.update(|removal| (removal.removed, removal.current) = (removed, queue.size()));
    if job.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DropOrderDTO {
    select: SelectionDTO,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct RequeueOrderDTO {
    select: SelectionDTO,
    /// Where they go. Without it, dead letters return to where they were taken from.
    connection_id: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct DropRequestEntity {
    drop_request: DropRequestDTO,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct DropRequestDTO {
    #[serde(flatten)]
    request: QueueRequestDTO,
    original_count: u64,
    original_size: u64,
    original: String,
    current_count: u64,
    current_size: u64,
    current: String,
    dropped_count: u64,
    dropped_size: u64,
    dropped: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RequeueRequestEntity {
    requeue_request: RequeueRequestDTO,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RequeueRequestDTO {
    #[serde(flatten)]
    request: QueueRequestDTO,
    requeued_count: u64,
    requeued_size: u64,
}

fn drop_entity(status: Status<Removal>) -> Json<DropRequestEntity> {
    let Removal { original, current, removed } = status.value;
    let text = |(count, bytes)| format!("{} / {}", format::count(count), format::size(bytes));
    let drop_request = DropRequestDTO {
        request: QueueRequestDTO::new(
            &status,
            ("drop-requests", "Dropping FlowFiles"),
            status.value.percent(),
        ),
        original_count: original.0,
        original_size: original.1,
        original: text(original),
        current_count: current.0,
        current_size: current.1,
        current: text(current),
        dropped_count: removed.count,
        dropped_size: removed.bytes,
        dropped: text((removed.count, removed.bytes)),
    };
    Json(DropRequestEntity { drop_request })
}

fn requeue_entity(status: Status<Removal>) -> Json<RequeueRequestEntity> {
    let names = ("requeue-requests", "Requeuing FlowFiles");
    let requeue_request = RequeueRequestDTO {
        request: QueueRequestDTO::new(&status, names, status.value.percent()),
        requeued_count: status.value.removed.count,
        requeued_size: status.value.removed.bytes,
    };
    Json(RequeueRequestEntity { requeue_request })
}

/// Starts to drop the FlowFiles that are in a queue now: all, or those that the body selects.
#[utoipa::path(post, path = "/flowfile-queues/{id}/drop-requests", tag = "queues", params(("id" = String, Path)),
    request_body = Option<DropOrderDTO>, responses((status = 202, body = DropRequestEntity)))]
pub(super) async fn create_drop(
    state: State,
    Path(id): Path<String>,
    OptionalJson(order): OptionalJson<DropOrderDTO>,
) -> ApiResult<(StatusCode, Json<DropRequestEntity>)> {
    let (queue, selection) = (state.node.queue(&id)?, Selection::from(order.select));
    let status = state.queues.drops.submit(&id, Removal::new(&queue), move |job| {
        let reason = "an operator dropped it from the queue";
        let dropped = queue.drop_flowfiles(&selection, reason, |sum| report(job, &queue, sum))?;
        tracing::info!("an operator dropped {} FlowFiles from {}", dropped.count, queue.name);
        Ok(())
    });
    Ok((StatusCode::ACCEPTED, drop_entity(status.await?)))
}

/// Says how far a drop has come. Once it has finished without a failure, it is durable.
#[utoipa::path(get, path = "/flowfile-queues/{id}/drop-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = DropRequestEntity)))]
pub(super) async fn get_drop(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<DropRequestEntity>> {
    state.queues.drops.get(&id, &request).map(drop_entity)
}

/// Cancels a drop, and forgets it. What has been dropped stays dropped.
#[utoipa::path(delete, path = "/flowfile-queues/{id}/drop-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = DropRequestEntity)))]
pub(super) async fn delete_drop(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<DropRequestEntity>> {
    state.queues.drops.delete(&id, &request).await.map(drop_entity)
}

/// Starts to return dead letters or orphans to the flow.
#[utoipa::path(post, path = "/flowfile-queues/{id}/requeue-requests", tag = "queues", params(("id" = String, Path)),
    request_body = Option<RequeueOrderDTO>, responses((status = 202, body = RequeueRequestEntity)))]
pub(super) async fn create_requeue(
    state: State,
    Path(id): Path<String>,
    OptionalJson(order): OptionalJson<RequeueOrderDTO>,
) -> ApiResult<(StatusCode, Json<RequeueRequestEntity>)> {
    let (node, queue) = (Arc::clone(&state.node), state.node.queue(&id)?);
    let (selection, to) = (Selection::from(order.select), order.connection_id);
    node.check_requeue(&queue, to.as_deref())?;
    let status = state.queues.requeues.submit(&id, Removal::new(&queue), move |job| {
        let moved =
            node.requeue(&queue, &selection, to.as_deref(), |sum| report(job, &queue, sum))?;
        tracing::info!("an operator requeued {} FlowFiles of {}", moved.count, queue.name);
        Ok(())
    });
    Ok((StatusCode::ACCEPTED, requeue_entity(status.await?)))
}

/// Says how far a requeue has come. Once it has finished without a failure, it is durable.
#[utoipa::path(get, path = "/flowfile-queues/{id}/requeue-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = RequeueRequestEntity)))]
pub(super) async fn get_requeue(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<RequeueRequestEntity>> {
    state.queues.requeues.get(&id, &request).map(requeue_entity)
}

/// Cancels a requeue, and forgets it. What has been moved stays moved.
#[utoipa::path(delete, path = "/flowfile-queues/{id}/requeue-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = RequeueRequestEntity)))]
pub(super) async fn delete_requeue(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<RequeueRequestEntity>> {
    state.queues.requeues.delete(&id, &request).await.map(requeue_entity)
}
