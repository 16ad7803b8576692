//! What is queued, and provenance.

mod download;
mod events;
mod flowfiles;
mod lineage;
mod listing;
pub mod records;
mod removal;
mod requests;
mod search;
mod selection;
mod terms;

use std::sync::Arc;

use axum::http::StatusCode;
use stoplog_framework::{Node, QueueError};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::access::Restrict;
use crate::{ApiError, State};
use requests::Requests;

/// What these routes keep between requests, for as long as the node is open.
pub(crate) struct Shared {
    listings: Requests<listing::Listing>,
    drops: Requests<removal::Removal>,
    requeues: Requests<removal::Removal>,
    searches: Requests<search::Search>,
    lineages: Requests<lineage::Graph>,
}

impl Shared {
    pub(crate) fn new(_node: &Arc<Node>) -> Self {
        // Fewer are kept of those whose results are large.
        Self {
            listings: Requests::new("listing request", 32),
            drops: Requests::new("drop request", 100),
            requeues: Requests::new("requeue request", 100),
            searches: Requests::new("provenance search", 10),
            lineages: Requests::new("lineage request", 10),
        }
    }
}

pub(crate) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(flowfiles::list_queues).allow_read_only())
        .routes(routes!(flowfiles::search_queue))
        .routes(routes!(flowfiles::export_queue))
        .routes(routes!(flowfiles::get_flowfile))
        .routes(routes!(flowfiles::download_flowfile))
        .routes(routes!(listing::create_listing))
        .routes(routes!(listing::get_listing, listing::delete_listing))
        .routes(routes!(removal::create_drop))
        .routes(routes!(removal::get_drop, removal::delete_drop))
        .routes(routes!(removal::create_requeue))
        .routes(routes!(removal::get_requeue, removal::delete_requeue))
        .routes(routes!(search::submit_provenance))
        .routes(routes!(search::get_provenance, search::delete_provenance))
        .routes(routes!(terms::get_search_options))
        .routes(routes!(lineage::submit_lineage))
        .routes(routes!(lineage::get_lineage, lineage::delete_lineage))
        .routes(routes!(events::get_event))
        .routes(routes!(events::download_input))
        .routes(routes!(events::download_output))
        .routes(routes!(events::submit_replay))
        .routes(routes!(records::search_records))
        .routes(routes!(records::get_record))
        .routes(routes!(records::trace_records))
        .routes(routes!(records::export_records))
}

impl From<QueueError> for ApiError {
    fn from(error: QueueError) -> Self {
        match error {
            QueueError::NotFound(_) | QueueError::Left => Self::new(StatusCode::NOT_FOUND, error),
            QueueError::Unsuitable(_) => Self::conflict(error),
            QueueError::Node(cause) => cause.into(),
            _ => Self::internal(error),
        }
    }
}

/// The path of something in a queue.
fn queue_uri(queue: &str, collection: &str, member: &str) -> String {
    let [queue, member] = [queue, member].map(download::percent_encoded);
    format!("/nifi-api/flowfile-queues/{queue}/{collection}/{member}")
}
