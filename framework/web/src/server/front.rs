//! What every request passes before it reaches the node's routes, and the two routes that need no
//! login. It outlives the node, which is reopened after a failed sync.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{self, AUTHORIZATION};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use serde::Deserialize;
use stoplog_api::{DataSize, TimePeriod};
use tokio::sync::{Semaphore, SemaphorePermit};
use tower_service::Service;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::connections::{Peer, Standing};
use super::hosts::Hosts;
use crate::access::{Access, Restrict};
use crate::error::ApiResult;
use crate::extract::url_encoded;
use crate::login::{Authenticator, WRONG_LOGIN};
use crate::{ApiError, Role};

/// The most that anyone but the operator may send, and that needs none of the places below.
const SMALL_BODY: DataSize = DataSize::from_kb(64);
/// How many larger bodies are in memory at once.
pub(super) const LARGE_BODIES: usize = 2;

type Place<'a> = Option<SemaphorePermit<'a>>;

pub(crate) struct Front {
    pub(super) hosts: Hosts,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) node: Mutex<Option<Router>>,
    pub(super) max_body: DataSize,
    pub(super) large_bodies: Semaphore,
    pub(super) patience: TimePeriod,
}

pub(crate) fn open_routes() -> OpenApiRouter<Arc<Front>> {
    OpenApiRouter::new()
        .routes(routes!(log_in).with_access(Access::Open))
        .routes(routes!(health).with_access(Access::Open))
}

pub(super) fn router(front: Arc<Front>) -> Router {
    let router = Router::from(open_routes()).fallback(pass_on);
    let router = router.layer(from_fn_with_state(Arc::clone(&front), screen));
    router.with_state(front).merge(super::ui::routes())
}

async fn screen(State(front): State<Arc<Front>>, request: Request, next: Next) -> Response {
    let had_token =
        request.headers().get(AUTHORIZATION).is_some_and(|it| it.as_bytes().starts_with(b"Bearer"));
    let has_body = !request.body().is_end_stream();
    let mut reply = match front.hosts.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let challenge = if had_token { "Bearer" } else { r#"Basic realm="Stoplog", charset="UTF-8""# };
    let challenge = (reply.status() == StatusCode::UNAUTHORIZED)
        .then_some((header::WWW_AUTHENTICATE, challenge));
    // These leave the body unread, so the client must not count on the connection.
    let is_unread =
        has_body && matches!(reply.status().as_u16(), 401 | 403 | 405 | 408 | 413 | 421);
    let farewell = is_unread.then_some((header::CONNECTION, "close"));
    // A FlowFile's content may be a page, and must never run as one of ours.
    let always = [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in always.into_iter().chain(challenge).chain(farewell) {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

async fn pass_on(
    State(front): State<Arc<Front>>,
    Extension(peer): Extension<Arc<Peer>>,
    request: Request,
) -> ApiResult<Response> {
    let (mut head, body) = request.into_parts();
    let proof = head.headers.remove(AUTHORIZATION);
    let role = front.authenticator.identify(proof.as_ref(), peer.address).await?;
    peer.standing.fetch_max(Standing::LoggedIn as u8, Relaxed);
    head.extensions.insert(role);
    head.extensions.insert(front.authenticator.username(role));
    let limit = if role == Role::Operator { front.max_body } else { SMALL_BODY };
    let (body, _place) = front.receive(body, limit).await?;
    let Ok(reply) = front.node()?.call(Request::from_parts(head, Body::from(body))).await;
    Ok(reply)
}

impl Front {
    fn node(&self) -> ApiResult<Router> {
        let router = self.node.lock().clone();
        router.ok_or_else(|| ApiError::unavailable("the node is starting, recovering or stopping"))
    }

    /// A large body comes with its place, which is to be kept for as long as the body.
    async fn receive(&self, body: Body, limit: DataSize) -> ApiResult<(Bytes, Place<'_>)> {
        let too_large = || {
            let whose = match limit == self.max_body {
                true => "(nifi.web.max.content.size)",
                false => "for all but the operator",
            };
            let problem = format!("the request's body is over the limit of {limit} {whose}");
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem)
        };
        if body.size_hint().lower() > limit.bytes() {
            return Err(too_large());
        }
        // Copied as it comes: kept in pieces, each byte could pin a whole buffer.
        let (mut body, mut bytes) = (Limited::new(body, limit.bytes() as usize), Vec::new());
        let mut place = None;
        let whole = async {
            while let Some(frame) = body.frame().await {
                bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
                if place.is_none() && bytes.len() as u64 > SMALL_BODY.bytes() {
                    place = Some(self.large_bodies.acquire().await?);
                }
            }
            Ok::<_, axum::BoxError>(())
        };
        match tokio::time::timeout(self.patience.duration(), whole).await {
            Ok(Ok(())) => Ok((bytes.into(), place)),
            Ok(Err(cause)) if cause.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(cause)) => Err(ApiError::bad_field("the request's body", cause)),
            Err(_) => Err(ApiError::new(
                StatusCode::REQUEST_TIMEOUT,
                format!(
                    "the request's body took over {} (nifi.web.request.timeout)",
                    self.patience
                ),
            )),
        }
    }
}

#[derive(Deserialize, utoipa::ToSchema)]
struct LoginForm {
    username: String,
    #[schema(format = Password)]
    password: String,
}

/// Exchanges a username and a password for a bearer token.
#[utoipa::path(
    post,
    path = "/nifi-api/access/token",
    tag = "Access",
    request_body(content = LoginForm, content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = 201, description = "The token", body = String),
        (status = 400, description = "The login is wrong", body = String),
    ),
)]
async fn log_in(
    State(front): State<Arc<Front>>,
    Extension(peer): Extension<Arc<Peer>>,
    body: Body,
) -> ApiResult<(StatusCode, String)> {
    let form: LoginForm = url_encoded(&front.receive(body, SMALL_BODY).await?.0, "the form")?;
    let role = front.authenticator.check(&form.username, &form.password, peer.address).await?;
    let role = role.ok_or_else(|| ApiError::bad_request(WRONG_LOGIN))?;
    Ok((StatusCode::CREATED, front.authenticator.token(role)))
}

/// Says whether the node is open, for a load balancer or a container's probe.
#[utoipa::path(
    get,
    path = "/nifi-api/health",
    tag = "Access",
    responses(
        (status = 200, description = "OK", body = String),
        (status = 503, description = "It is starting, recovering or stopping", body = String),
    ),
)]
async fn health(State(front): State<Arc<Front>>) -> ApiResult<&'static str> {
    front.node().map(|_| "OK")
}
