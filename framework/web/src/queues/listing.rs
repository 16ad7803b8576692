//! NiFi's listing requests: the first hundred FlowFiles of a queue.

use axum::http::StatusCode;
use serde::Serialize;
use stoplog_framework::Bookmark;
use utoipa::ToSchema;

use super::flowfiles::FlowFileDTO;
use super::queue_uri;
use super::requests::Status;
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{State, format};

const MAX_RESULTS: usize = 100;

#[derive(Clone)]
pub(super) struct Listing {
    size: (u64, u64),
    summaries: Vec<FlowFileDTO>,
}

/// What every request about a queue says of itself.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueueRequestDTO {
    id: String,
    uri: String,
    submission_time: String,
    last_updated: String,
    percent_completed: u64,
    finished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<String>,
    state: &'static str,
}

impl QueueRequestDTO {
    /// `running` is its state until it finishes.
    pub(super) fn new<T>(
        status: &Status<T>,
        (collection, running): (&str, &'static str),
        percent: u64,
    ) -> Self {
        Self {
            id: status.id.clone(),
            uri: queue_uri(&status.owner, collection, &status.id),
            submission_time: format::date_time_millis(status.submitted),
            last_updated: format::time(status.updated),
            percent_completed: if status.finished { 100 } else { percent.min(99) },
            finished: status.finished,
            failure_reason: status.failure.clone(),
            state: status.state(running),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListingRequestEntity {
    listing_request: ListingRequestDTO,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ListingRequestDTO {
    #[serde(flatten)]
    request: QueueRequestDTO,
    max_results: usize,
    queue_size: QueueSizeDTO,
    flow_file_summaries: Vec<FlowFileDTO>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct QueueSizeDTO {
    object_count: u64,
    byte_count: u64,
}

fn entity(status: Status<Listing>) -> Json<ListingRequestEntity> {
    let request =
        QueueRequestDTO::new(&status, ("listing-requests", "Calculating list of FlowFiles"), 0);
    let Listing { size: (object_count, byte_count), summaries } = status.value;
    let listing_request = ListingRequestDTO {
        request,
        max_results: MAX_RESULTS,
        queue_size: QueueSizeDTO { object_count, byte_count },
        flow_file_summaries: summaries,
    };
    Json(ListingRequestEntity { listing_request })
}

/// Starts to list the first hundred FlowFiles of a queue.
#[utoipa::path(post, path = "/flowfile-queues/{id}/listing-requests", tag = "queues",
    params(("id" = String, Path)), responses((status = 202, body = ListingRequestEntity)))]
pub(super) async fn create_listing(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<(StatusCode, Json<ListingRequestEntity>)> {
    let queue = state.node.queue(&id)?;
    let listing = Listing { size: queue.size(), summaries: Vec::new() };
    let status = state.queues.listings.submit(&id, listing, move |job| {
        let seen =
            queue.browse(Bookmark::default(), MAX_RESULTS).take_while(|_| !job.is_cancelled());
        let mut summaries = Vec::new();
        for (position, listed) in (1..).zip(seen.filter_map(Result::transpose).take(MAX_RESULTS)) {
            summaries.push(FlowFileDTO::summary(&queue, &listed?.flowfile, position));
        }
        job.update(|listing| listing.summaries = summaries);
        Ok(())
    });
    Ok((StatusCode::ACCEPTED, entity(status.await?)))
}

/// Gives a listing as far as it has come.
#[utoipa::path(get, path = "/flowfile-queues/{id}/listing-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = ListingRequestEntity)))]
pub(super) async fn get_listing(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<ListingRequestEntity>> {
    state.queues.listings.get(&id, &request).map(entity)
}

/// Cancels a listing, and forgets it.
#[utoipa::path(delete, path = "/flowfile-queues/{id}/listing-requests/{request}", tag = "queues",
    params(("id" = String, Path), ("request" = String, Path)), responses((status = 200, body = ListingRequestEntity)))]
pub(super) async fn delete_listing(
    state: State,
    Path((id, request)): Path<(String, String)>,
) -> ApiResult<Json<ListingRequestEntity>> {
    state.queues.listings.delete(&id, &request).await.map(entity)
}
