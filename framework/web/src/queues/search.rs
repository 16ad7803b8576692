//! NiFi's provenance searches.

use std::sync::Arc;

use axum::http::StatusCode;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use stoplog_framework::Node;
use stoplog_provenance::Query;
use utoipa::ToSchema;

use super::events::ProvenanceEventDTO;
use super::records::Extent;
use super::requests::{Job, Status};
use super::terms::{ProvenanceRequestDTO, Terms};
use crate::error::ApiResult;
use crate::extract::{Json, Path};
use crate::{ApiError, State, format};

const MOST_RESULTS: usize = 1000;
/// A search ends early once its results take this much memory.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Default)]
pub(super) struct Search {
    request: ProvenanceRequestDTO,
    events: Vec<ProvenanceEventDTO>,
    has_more: bool,
    oldest_event: Option<String>,
    /// Why events may be missing.
    warnings: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct ProvenanceSubmissionEntity {
    provenance: ProvenanceSubmissionDTO,
}

#[derive(Deserialize, ToSchema)]
struct ProvenanceSubmissionDTO {
    request: Option<ProvenanceRequestDTO>,
}

/// What every search and lineage request says of itself.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProvenanceProgressDTO {
    id: String,
    uri: String,
    submission_time: String,
    expiration: String,
    percent_completed: u8,
    finished: bool,
}

impl ProvenanceProgressDTO {
    pub(super) fn new<T>(status: &Status<T>, collection: &str) -> Self {
        Self {
            id: status.id.clone(),
            uri: format!("/nifi-api/{collection}/{}", status.id),
            submission_time: format::date_time_millis(status.submitted),
            expiration: format::date_time_millis(status.expiration()),
            percent_completed: if status.finished { 100 } else { 0 },
            finished: status.finished,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ProvenanceEntity {
    provenance: ProvenanceDTO,
}

#[derive(Serialize, ToSchema)]
struct ProvenanceDTO {
    #[serde(flatten)]
    progress: ProvenanceProgressDTO,
    request: ProvenanceRequestDTO,
    results: ProvenanceResultsDTO,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProvenanceResultsDTO {
    /// The newest first.
    provenance_events: Vec<ProvenanceEventDTO>,
    /// Ends in `+` if there are more.
    total: String,
    total_count: usize,
    generated: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    oldest_event: Option<String>,
    /// The node's offset from UTC, in milliseconds.
    time_offset: i32,
    errors: Vec<String>,
    /// Gaps in the history, and a limit that ended the search early.
    warnings: Vec<String>,
}

fn entity(status: Status<Search>) -> Json<ProvenanceEntity> {
    let progress = ProvenanceProgressDTO::new(&status, "provenance");
    let Search { request, events, has_more, oldest_event, warnings } = status.value;
    let results = ProvenanceResultsDTO {
        total: format::count(events.len() as u64) + if has_more { "+" } else { "" },
        total_count: events.len(),
        provenance_events: events,
        generated: format::time(status.updated),
        oldest_event,
        time_offset: TimeZone::system().to_offset(status.updated).seconds() * 1000,
        errors: status.failure.into_iter().collect(),
        warnings,
    };
    Json(ProvenanceEntity { provenance: ProvenanceDTO { progress, request, results } })
}

fn run(
    node: &Node,
    terms: &Terms,
    (limit, is_summary): (usize, bool),
    job: &Job<Search>,
) -> ApiResult<()> {
    let cancelled = Arc::clone(&job.cancelled);
    let mut query = Query { cancelled, limit: (limit + 1).max(100), ..terms.query.clone() };
    let (mut found, mut bytes) = (0, 0);
    loop {
        let page = node.provenance().search(&query)?;
        let events = page.events.iter().take_while(|_| !job.is_cancelled());
        for event in events.filter(|event| terms.matches(event)) {
            if found == limit || bytes > MOST_BYTES {
                let advice =
                    "the results reached their limit of 4 MB; set summarize, or narrow the search";
                job.update(|search| {
                    search.has_more = true;
                    search.warnings.extend((found < limit).then(|| advice.to_owned()));
                });
                return Ok(());
            }
            let event = ProvenanceEventDTO::new(node, event, is_summary);
            (found, bytes) = (found + 1, bytes + event.weight());
            job.update(|search| search.events.push(event));
        }
        let Some(rest) = page.rest else { return Ok(()) };
        query.ids = rest;
    }
}

/// Starts a search for the newest events that meet all conditions.
#[utoipa::path(post, path = "/provenance", tag = "provenance", request_body = ProvenanceSubmissionEntity,
    responses((status = 201, body = ProvenanceEntity)))]
pub(super) async fn submit_provenance(
    state: State,
    Json(submission): Json<ProvenanceSubmissionEntity>,
) -> ApiResult<(StatusCode, Json<ProvenanceEntity>)> {
    let (node, request) =
        (Arc::clone(&state.node), submission.provenance.request.unwrap_or_default());
    let (terms, limit) = (Terms::new(&request)?, request.max_results.unwrap_or(MOST_RESULTS));
    if limit == 0 {
        return Err(ApiError::bad_field("maxResults", "it must be at least 1"));
    }
    let wanted = (limit.min(MOST_RESULTS), request.summarize == Some(true));
    let status =
        state.queues.searches.submit("", Search { request, ..Search::default() }, move |job| {
            let result = run(&node, &terms, wanted, job);
            let extent = Extent::of(node.provenance());
            job.update(|search| {
                let oldest = extent.oldest.map(|(_, time)| format::from_millis(time));
                search.oldest_event = oldest.map(format::date_time);
                search.warnings.extend(extent.gaps.iter().map(|gap| {
                    format!(
                        "{} events from {} to {} are missing: {}",
                        gap.events, gap.first_id, gap.last_id, gap.cause
                    )
                }));
            });
            result
        });
    Ok((StatusCode::CREATED, entity(status.await?)))
}

/// Gives a search with what it has found so far.
#[utoipa::path(get, path = "/provenance/{id}", tag = "provenance", params(("id" = String, Path)),
    responses((status = 200, body = ProvenanceEntity)))]
pub(super) async fn get_provenance(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<ProvenanceEntity>> {
    state.queues.searches.get("", &id).map(entity)
}

/// Cancels a search, and forgets it.
#[utoipa::path(delete, path = "/provenance/{id}", tag = "provenance", params(("id" = String, Path)),
    responses((status = 200, body = ProvenanceEntity)))]
pub(super) async fn delete_provenance(
    state: State,
    Path(id): Path<String>,
) -> ApiResult<Json<ProvenanceEntity>> {
    state.queues.searches.delete("", &id).await.map(entity)
}
