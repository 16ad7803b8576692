//! The flow: its components, parameters and versions.

mod canvas;
mod components;
mod connections;
mod definitions;
mod dto;
mod groups;
mod limits;
mod parameters;
mod processors;
mod properties;
mod removal;
mod scene;
mod scheduling;
mod services;
mod types;
mod versions;

use std::sync::Arc;

use stoplog_framework::Node;
use utoipa_axum::router::OpenApiRouter;

use crate::State;

/// What these routes keep between requests, for as long as the node is open.
pub(crate) struct Shared {
    updates: parameters::UpdateRequests,
}

impl Shared {
    pub(crate) fn new(_node: &Arc<Node>) -> Self {
        Self { updates: Default::default() }
    }
}

pub(crate) fn routes() -> OpenApiRouter<State> {
    components::routes()
        .merge(definitions::routes())
        .merge(groups::routes())
        .merge(parameters::routes())
        .merge(scheduling::routes())
        .merge(services::routes())
        .merge(types::routes())
        .merge(versions::routes())
}
