//! What the node is, who the caller is, and what the API offers.

use axum::Extension;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::ApiResult;
use crate::extract::Json;
use crate::login::Username;
use crate::{Role, State};

/// Clients choose their calls by NiFi's version, and read no further than a hyphen.
const VERSION: &str = concat!("2.12.0-stoplog.", env!("CARGO_PKG_VERSION"));

pub(crate) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(about))
        .routes(routes!(current_user))
        .routes(routes!(document))
}

#[derive(Serialize, ToSchema)]
struct AboutEntity {
    about: AboutDto,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AboutDto {
    title: &'static str,
    /// The version of NiFi whose API this follows, then Stoplog's own.
    version: &'static str,
    stoplog_version: &'static str,
    timezone: String,
}

/// The product and its version.
#[utoipa::path(get, path = "/flow/about", tag = "Access", responses((status = 200, body = AboutEntity)))]
async fn about() -> Json<AboutEntity> {
    let timezone = jiff::ZonedDateTime::now().strftime("%Z").to_string();
    let stoplog_version = env!("CARGO_PKG_VERSION");
    Json(AboutEntity {
        about: AboutDto { title: "Stoplog", version: VERSION, stoplog_version, timezone },
    })
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct UserPermissions {
    can_read: bool,
    can_write: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CurrentUserEntity {
    identity: Option<String>,
    anonymous: bool,
    logout_supported: bool,
    can_version_flows: bool,
    controller_permissions: UserPermissions,
    parameter_context_permissions: UserPermissions,
    provenance_permissions: UserPermissions,
    system_permissions: UserPermissions,
}

/// The caller, and what it may do.
#[utoipa::path(
    get,
    path = "/flow/current-user",
    tag = "Access",
    responses((status = 200, body = CurrentUserEntity)),
)]
async fn current_user(role: Role, name: Option<Extension<Username>>) -> Json<CurrentUserEntity> {
    let can_write = role == Role::Operator;
    let usual = UserPermissions { can_read: true, can_write };
    Json(CurrentUserEntity {
        identity: name.map(|Extension(Username(name))| name),
        anonymous: false,
        logout_supported: false,
        can_version_flows: false,
        controller_permissions: usual,
        parameter_context_permissions: usual,
        provenance_permissions: UserPermissions { can_read: can_write, can_write },
        system_permissions: usual,
    })
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "Access", responses((status = 200, body = Object)))]
async fn document(state: State) -> ApiResult<Json<utoipa::openapi::OpenApi>> {
    state.read(|_| Ok(Json(crate::openapi()))).await
}
