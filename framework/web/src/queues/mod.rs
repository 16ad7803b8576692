//! What is queued, and provenance.

use std::sync::Arc;

use stoplog_framework::Node;
use utoipa_axum::router::OpenApiRouter;

use crate::State;

/// What these routes keep between requests, for as long as the node is open.
pub(crate) struct Shared {}

impl Shared {
    pub(crate) fn new(_node: &Arc<Node>) -> Self {
        Self {}
    }
}

pub(crate) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
}
