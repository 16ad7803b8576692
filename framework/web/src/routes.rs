//! All routes, and the OpenAPI document that describes them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, MatchedPath, Request};
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, Object, OpenApi, ResponseBuilder, Type};
use utoipa_axum::router::OpenApiRouter;

use crate::access::{Access, operations};
use crate::server::front::open_routes;
use crate::{ApiError, Role, State, about, flow, observe, queues};

const SCHEMES: [(&str, HttpAuthScheme); 2] =
    [("bearer", HttpAuthScheme::Bearer), ("basic", HttpAuthScheme::Basic)];

fn of_the_node() -> (Router<State>, OpenApi) {
    let routes = flow::routes().merge(observe::routes()).merge(queues::routes());
    OpenApiRouter::new()
        .nest("/nifi-api", routes.merge(about::routes()).merge(crate::cluster::routes()))
        .split_for_parts()
}

/// The OpenAPI document. Each operation's `x-stoplog-access` says who may call it.
pub fn openapi() -> OpenApi {
    let mut document = of_the_node().1.merge_from(open_routes().into_openapi());
    document.info = Info::new("Stoplog", env!("CARGO_PKG_VERSION"));
    for (name, scheme) in SCHEMES {
        let components = document.components.get_or_insert_default();
        components.add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
    }
    let refusal = ResponseBuilder::new().description("Why it was refused or has failed");
    let text = Content::new(Some(Object::with_type(Type::String)));
    let refusal = refusal.content("text/plain", text).build();
    for (path, item) in &mut document.paths.paths {
        for (method, operation) in operations(item) {
            let access = Access::of(&method, path, operation);
            access.mark(operation);
            if access != Access::Open {
                let ways = SCHEMES.map(|(name, _)| SecurityRequirement::new(name, [""; 0]));
                operation.security = Some(ways.into());
            }
            // Handlers in different modules may have one name.
            let words = path.split(['/', '{', '}', '-', '.']).filter(|word| !word.is_empty());
            let words = words.skip(2).collect::<Vec<_>>().join("_");
            operation.operation_id = Some(format!("{}_{words}", method.as_str().to_lowercase()));
            operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        }
    }
    document
}

/// The routes of one node. A request has to carry its caller's [`Role`] as an extension; logging
/// in and limiting the size of bodies are the [`Server`](crate::Server)'s work.
pub fn router(state: State) -> Router {
    let (router, mut document) = of_the_node();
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
        let role = request.extensions().get::<Role>().copied();
        async move {
            if role == Some(Role::Operator) || role.is_some() && access == Some(Access::ReadOnly) {
                return Ok(next.run(request).await);
            }
            let problem = "the read-only login can change nothing, and cannot see into FlowFiles";
            Err(ApiError::new(StatusCode::FORBIDDEN, problem))
        }
    };
    let unknown = async |uri: Uri| ApiError::not_found("endpoint", uri.path());
    let finish = |router: Router<State>, state| {
        let router = router.route_layer(from_fn(authorize.clone())).fallback(unknown);
        router.layer(DefaultBodyLimit::disable()).with_state(state)
    };
    let gatherer = state.node.membership().and_then(|membership| {
        crate::cluster::Gatherer::new(
            membership,
            finish(router.clone(), state.alone()),
            state.clone(),
        )
    });
    let Some(gatherer) = gatherer else { return finish(router, state) };
    let gather = move |request: Request, next: Next| Arc::clone(&gatherer).intercept(request, next);
    finish(router.route_layer(from_fn(gather)), state)
}
