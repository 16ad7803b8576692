//! A cluster's own endpoints, and the answers that are gathered from all its nodes.

mod gather;
mod merge;
mod nodes;
mod queues;
mod relay;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::State;
pub(crate) use gather::Gatherer;

pub(crate) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(nodes::summary))
        .routes(routes!(nodes::cluster))
        .routes(routes!(nodes::get_node, nodes::put_node, nodes::delete_node))
}
