//! The whole flow: its export and import, and the versions that the node keeps of it.

use std::collections::HashSet;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{FlowSnapshot, PropertyValues};
use stoplog_framework::{Applied, FlowView, Node};
use stoplog_versioned_flow::sensitive::Sensitivity;
use stoplog_versioned_flow::{Diagnostics, Severity, read_flow, write_json, write_yaml};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::components::Flag;
use super::definitions::attachment;
use super::properties::{values_mut, values_of};
use super::scene::Call;
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State};

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FlowFormat {
    #[default]
    Yaml,
    Json,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Export {
    /// Without it, the present one.
    version: Option<u32>,
    #[param(inline)]
    format: Option<FlowFormat>,
}

/// Writes the whole flow, without its secrets.
#[utoipa::path(get, path = "/flow/definition", tag = "versions", params(Export),
    responses((status = 200, content((String = "application/yaml"), (Value = "application/json")))))]
async fn export_flow(state: State, Query(export): Query<Export>) -> ApiResult<Response> {
    state
        .scan(move |State { node, .. }| {
            let flow =
                export.version.map_or_else(|| Ok(node.export()), |it| node.export_version(it))?;
            Ok(match export.format.unwrap_or_default() {
                FlowFormat::Yaml => attachment(&flow, "yaml", write_yaml(&flow, node.extensions())),
                FlowFormat::Json => attachment(&flow, "json", write_json(&flow, node.extensions())),
            })
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Replacement {
    /// Whether what holds FlowFiles or state may be removed. They are kept until it returns.
    #[param(value_type = Option<bool>)]
    allow_orphans: Option<Flag>,
}

/// An export has no secrets, so a file that leaves one out does not mean to remove it.
fn with_kept_secrets(
    mut file: FlowSnapshot,
    view: &FlowView,
    registry: &ExtensionRegistry,
) -> ApiResult<FlowSnapshot> {
    let flow_contents = std::mem::take(&mut file.flow_contents);
    let mut components = FlowSnapshot { flow_contents, ..Default::default() }.into_components();
    for new in &mut components {
        let Some(old) = view.get(new.identifier()).map(|it| &it.component) else { continue };
        let (before, now) = (Sensitivity::of(old, registry), Sensitivity::of(new, registry));
        let is_kept = |(name, value): &(&str, &str)| {
            let is_unmarked = before.is_sensitive(name) && !now.is_sensitive(name);
            before.is_secret(name, value) && !is_unmarked
        };
        let values: PropertyValues =
            match values_of(old).filter(|it| !is_kept(it)).eq(values_of(new)) {
                // In their old order, or it would count as changed and be restarted.
                true => values_of(old).collect(),
                false => values_of(old).filter(is_kept).chain(values_of(new)).collect(),
            };
        values_mut(new).into_iter().for_each(|own| own.clone_from(&values));
    }
    let assembled = FlowSnapshot::from_components(components).map_err(ApiError::bad_request)?;
    Ok(FlowSnapshot { flow_contents: assembled.flow_contents, ..file })
}

/// A component that is unfinished on the node is so in its export too, which must import.
fn has_new_mistake(flow: &FlowSnapshot, diagnostics: &Diagnostics, view: &FlowView) -> bool {
    let errors = diagnostics.list().iter().filter(|it| it.severity == Severity::Error);
    let subjects = errors.map(|it| it.subject.as_ref()?.component.as_deref());
    let Some(mut mistaken) = subjects.collect::<Option<HashSet<_>>>() else { return true };
    if mistaken.is_empty() {
        return false;
    }
    for new in flow.clone().into_components() {
        let is_same = view.get(new.identifier()).is_some_and(|old| old.component == new);
        if is_same && !view.problems(new.identifier()).is_empty() {
            mistaken.remove(new.identifier());
        }
    }
    !mistaken.is_empty()
}

fn outcome(node: &Node, applied: Applied) -> ApiResult<Value> {
    let mut outcome = json!(applied);
    outcome["version"] = node.versions()?.last().map(|it| it.version).into();
    Ok(outcome)
}

/// Turns the flow into that of a file, of any supported format, and starts what is new in it.
#[utoipa::path(put, path = "/flow/definition", tag = "versions", params(Replacement),
    request_body(content = String, content_type = "application/octet-stream"), responses((status = 200, body = Value)))]
async fn import_flow(
    call: Call,
    Query(it): Query<Replacement>,
    file: Result<Bytes, BytesRejection>,
) -> ApiResult<Json<Value>> {
    let file = file.map_err(|cause| ApiError::new(cause.status(), cause.body_text()))?;
    call.edit(move |call| {
        let (node, registry) = (call.node(), call.node().extensions());
        let document = read_flow("the file", &file[..], registry).map_err(ApiError::bad_request)?;
        let diagnostics = document.check(registry, None).diagnostics;
        let decide = |view: &FlowView| {
            let flow = with_kept_secrets(document.flow, view, registry)?;
            match has_new_mistake(&flow, &diagnostics, view) {
                true => Err(ApiError::bad_request(diagnostics)),
                false => Ok(flow),
            }
        };
        let applied = node.replace(&call.author(None), Flag::is_set(it.allow_orphans), decide)?;
        let (mut outcome, view) = (outcome(node, applied)?, node.view());
        let problems = view.parts().flat_map(|part| view.problems(part.component.identifier()));
        outcome["problems"] = json!(Vec::from_iter(problems));
        Ok(Json(outcome))
    })
    .await
}

/// Lists the versions that the node keeps, oldest first. The last is the present one.
#[utoipa::path(get, path = "/flow/versions", tag = "versions", responses((status = 200, body = Value)))]
async fn list_versions(state: State) -> ApiResult<Json<Value>> {
    state.read(|state| Ok(Json(json!({"versions": state.node.versions()?})))).await
}

/// Compares two versions by what they mean. `text` says the same for people.
#[utoipa::path(get, path = "/flow/versions/{version}/diff/{other}", tag = "versions",
    params(("version" = u32, Path), ("other" = u32, Path)), responses((status = 200, body = Value)))]
async fn diff_versions(
    state: State,
    Path((before, after)): Path<(u32, u32)>,
) -> ApiResult<Json<Value>> {
    // It needs the node's keys, and so may wait for an edit.
    state
        .edit(move |state| {
            let diff = state.node.diff_versions(before, after)?;
            let mut reply = json!(diff);
            reply["text"] = diff.to_string().into();
            Ok(Json(reply))
        })
        .await
}

/// Makes a new version that is like an earlier one.
#[utoipa::path(post, path = "/flow/versions/{version}/rollback", tag = "versions",
    params(("version" = u32, Path), Replacement), responses((status = 200, body = Value)))]
async fn roll_back(
    call: Call,
    Path(version): Path<u32>,
    Query(it): Query<Replacement>,
) -> ApiResult<Json<Value>> {
    call.edit(move |call| {
        let applied =
            call.node().roll_back(version, &call.author(None), Flag::is_set(it.allow_orphans))?;
        outcome(call.node(), applied).map(Json)
    })
    .await
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(export_flow, import_flow))
        .routes(routes!(list_versions))
        .routes(routes!(diff_versions))
        .routes(routes!(roll_back))
}
