//! Status, diagnostics, metrics and alerts.

mod bulletins;
mod diagnostics;
pub(crate) mod dto;
mod exposition;
mod history;
mod metrics;
mod outlook;
mod status;
mod statuses;

use std::sync::Arc;
use std::time::Instant;

use stoplog_framework::Node;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::State;
pub(crate) use bulletins::entity as bulletin_entity;
pub(crate) use statuses::Statuses;

/// What these routes keep between requests, for as long as the node is open.
pub(crate) struct Shared {
    started: Instant,
    /// The machine's name, for the metrics.
    instance: String,
}

impl Shared {
    pub(crate) fn new(_node: &Arc<Node>) -> Self {
        let instance = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { started: Instant::now(), instance }
    }
}

pub(crate) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(status::controller))
        .routes(routes!(status::group))
        .routes(routes!(status::processor))
        .routes(routes!(status::input_port))
        .routes(routes!(status::output_port))
        .routes(routes!(status::connection))
        .routes(routes!(history::group))
        .routes(routes!(history::processor))
        .routes(routes!(history::connection))
        .routes(routes!(bulletins::board))
        .routes(routes!(bulletins::alerts))
        .routes(routes!(diagnostics::diagnostics))
        .routes(routes!(outlook::outlook))
        .routes(routes!(outlook::readings))
        .routes(routes!(metrics::prometheus))
}
