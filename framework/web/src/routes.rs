//! All routes, and the OpenAPI document that describes them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use utoipa::openapi::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::access::{Access, operations};
use crate::{ApiError, Role, State, flow, observe, queues};

fn all() -> (Router<State>, OpenApi) {
    let routes = flow::routes().merge(observe::routes()).merge(queues::routes());
    OpenApiRouter::new().nest("/nifi-api", routes).split_for_parts()
}

/// The OpenAPI document.
pub fn openapi() -> OpenApi {
    all().1
}

/// The API of one node. A request has to carry its caller's [`Role`] as an extension.
pub fn router(state: State) -> Router {
    let (router, mut document) = all();
    let mut table = HashMap::new();
    for (path, item) in &mut document.paths.paths {
        for (method, operation) in operations(item) {
            table.insert((method.clone(), path.clone()), Access::of(&method, path, operation));
        }
    }
    let table: Arc<HashMap<(Method, String), Access>> = Arc::new(table);
    let authorize = move |request: Request, next: Next| {
        let path = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let access = table.get(&(request.method().clone(), path.to_owned())).copied();
        async move {
            match (access, request.extensions().get::<Role>()) {
                (Some(Access::Open), _)
                | (Some(Access::ReadOnly), Some(_))
                | (_, Some(Role::Operator)) => Ok(next.run(request).await),
                (_, Some(Role::ReadOnly)) => Err(ApiError::new(StatusCode::FORBIDDEN, "denied")),
                (_, None) => Err(ApiError::new(StatusCode::UNAUTHORIZED, "log in first")),
            }
        }
    };
    router.layer(from_fn(authorize)).layer(DefaultBodyLimit::max(16 << 20)).with_state(state)
}
