//! Parameter contexts. A change restarts what uses a changed parameter, and nothing else.

mod form;
mod usage;

use std::collections::{BTreeMap, VecDeque};

use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_framework::Edit;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::components::{Deletion, Flag, Reply, new_identifier};
use super::dto::{Change, Entity, RevisionDto, check_id};
use super::groups::bind;
use super::scene::{Call, Scene};
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State, format};
pub(super) use form::ContextReference;
use form::ParameterContextDto;
use usage::Bindings;
pub(super) use usage::lineage;

/// A client that never deletes its requests loses the oldest.
const MOST_REQUESTS: usize = 1000;

/// The update requests that have not been deleted. Each is complete before it is answered.
#[derive(Default)]
pub(super) struct UpdateRequests(Mutex<VecDeque<UpdateRequest>>);

#[derive(Clone)]
struct UpdateRequest {
    id: String,
    context: String,
    time: jiff::Timestamp,
}

fn entity(scene: &Scene<'_>, id: &str, with_inherited: bool) -> Reply<ParameterContextDto> {
    Ok(Json(scene.context_entity(scene.context(id)?, &Bindings::new(&scene.view), with_inherited)))
}

fn update<'a>(
    call: &'a Call,
    id: &str,
    change: Change<ParameterContextDto>,
) -> ApiResult<Scene<'a>> {
    let Change { revision, component, .. } = change;
    call.commit(revision.client()?, |scene| {
        let (mark, old) = scene.context(id)?;
        check_id("component.id", &component.id, id)?;
        revision.check(mark.revision, &mark.client)?;
        component.edits(scene, Some(old))
    })
}

/// Lists the parameter contexts.
#[utoipa::path(get, path = "/flow/parameter-contexts", tag = "parameterContexts",
    responses((status = 200, body = BTreeMap<String, Vec<Entity<ParameterContextDto>>>)))]
async fn list_contexts(
    call: Call,
) -> ApiResult<Json<BTreeMap<&'static str, Vec<Entity<ParameterContextDto>>>>> {
    call.read(|scene| {
        let bindings = Bindings::new(&scene.view);
        let all = scene.view.contexts().map(|it| scene.context_entity(it, &bindings, false));
        Ok(Json([("parameterContexts", all.collect())].into()))
    })
    .await
}

/// Adds a parameter context.
#[utoipa::path(post, path = "/parameter-contexts", tag = "parameterContexts", request_body = Change<ParameterContextDto>,
    responses((status = 201, body = Entity<ParameterContextDto>)))]
async fn create_context(
    call: Call,
    Json(change): Json<Change<ParameterContextDto>>,
) -> ApiResult<(StatusCode, Json<Entity<ParameterContextDto>>)> {
    call.edit(move |call| {
        let Change { revision, component, .. } = change;
        let name = component.name.clone().unwrap_or_default();
        revision.check_new(&component.id)?;
        let scene = call.commit(revision.client()?, |scene| component.edits(scene, None))?;
        let id = scene.view.context(&name).map_or("", |(mark, _)| &mark.identifier);
        Ok((StatusCode::CREATED, entity(&scene, id, false)?))
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Inheritance {
    #[param(value_type = Option<bool>)]
    include_inherited_parameters: Option<Flag>,
}

/// Reads a parameter context.
#[utoipa::path(get, path = "/parameter-contexts/{id}", tag = "parameterContexts",
    params(("id" = String, Path), Inheritance), responses((status = 200, body = Entity<ParameterContextDto>)))]
async fn get_context(
    call: Call,
    Path(id): Path<String>,
    Query(it): Query<Inheritance>,
) -> Reply<ParameterContextDto> {
    call.read(move |scene| entity(scene, &id, Flag::is_set(it.include_inherited_parameters))).await
}

/// Changes a parameter context.
#[utoipa::path(put, path = "/parameter-contexts/{id}", tag = "parameterContexts", params(("id" = String, Path)),
    request_body = Change<ParameterContextDto>, responses((status = 200, body = Entity<ParameterContextDto>)))]
async fn update_context(
    call: Call,
    Path(id): Path<String>,
    Json(change): Json<Change<ParameterContextDto>>,
) -> Reply<ParameterContextDto> {
    call.edit(move |call| entity(&update(call, &id, change)?, &id, false)).await
}

/// Deletes a parameter context that nothing inherits or runs with. Its groups are left without one.
#[utoipa::path(delete, path = "/parameter-contexts/{id}", tag = "parameterContexts",
    params(("id" = String, Path), Deletion), responses((status = 200, body = Entity<ParameterContextDto>)))]
async fn delete_context(
    call: Call,
    Path(id): Path<String>,
    Query(at): Query<Deletion>,
) -> Reply<ParameterContextDto> {
    call.edit(move |call| {
        let (revision, mut deleted) =
            (RevisionDto::from(at), Err(ApiError::not_found("parameter context", &id)));
        call.commit(revision.client()?, |scene| {
            let (mark, old) = scene.context(&id)?;
            revision.check(mark.revision, &mark.client)?;
            let mut all = scene.view.contexts().map(|(_, context)| context);
            if let Some(heir) = all.find(|it| it.inherited_parameter_contexts.contains(&old.name)) {
                return Err(ApiError::conflict(format!(
                    "the parameter context '{}' inherits it",
                    heir.name
                )));
            }
            scene.check_still_supplied(old, None)?;
            deleted = entity(scene, &id, false);
            let bindings = Bindings::new(&scene.view);
            let unbound = bindings.groups(&old.name).iter().filter_map(|group| bind(group, None));
            Ok(unbound.chain([Edit::RemoveParameterContext(old.name.clone())]).collect())
        })?;
        deleted
    })
    .await
}

impl UpdateRequest {
    fn reply(&self, scene: &Scene<'_>) -> Json<Value> {
        let (context, time) =
            (entity(scene, &self.context, false).ok(), format::date_time_millis(self.time));
        let context = context.map(|Json(entity)| entity);
        Json(json!({
            "parameterContextRevision": context.as_ref().map(|it| &it.revision),
            "request": {
                "requestId": self.id,
                "uri": scene.call.uri(format_args!("parameter-contexts/{}/update-requests/{}", self.context, self.id)),
                "submissionTime": time,
                "lastUpdated": time,
                "complete": true,
                "percentCompleted": 100,
                "state": "Complete",
                "updateSteps": [],
                "parameterContext": context.as_ref().map(|it| &it.component),
            },
        }))
    }
}

/// Changes a parameter context. The request is complete when it is answered.
#[utoipa::path(post, path = "/parameter-contexts/{id}/update-requests", tag = "parameterContexts",
    params(("id" = String, Path)), request_body = Change<ParameterContextDto>, responses((status = 200, body = Value)))]
async fn submit_context_update(
    call: Call,
    Path(id): Path<String>,
    Json(change): Json<Change<ParameterContextDto>>,
) -> ApiResult<Json<Value>> {
    call.edit(move |call| {
        let scene = update(call, &id, change)?;
        let request =
            UpdateRequest { id: new_identifier(), context: id, time: jiff::Timestamp::now() };
        let reply = request.reply(&scene);
        let mut all = call.shared().updates.0.lock();
        all.push_front(request);
        all.truncate(MOST_REQUESTS);
        Ok(reply)
    })
    .await
}

fn find_request(
    scene: &Scene<'_>,
    (context, id): &(String, String),
    forget: bool,
) -> ApiResult<Json<Value>> {
    let mut all = scene.call.shared().updates.0.lock();
    let place = all.iter().position(|it| (&it.context, &it.id) == (context, id));
    let request =
        place.and_then(|place| if forget { all.remove(place) } else { all.get(place).cloned() });
    drop(all);
    Ok(request.ok_or_else(|| ApiError::not_found("update request", id))?.reply(scene))
}

/// Reads an update request.
#[utoipa::path(get, path = "/parameter-contexts/{id}/update-requests/{requestId}", tag = "parameterContexts",
    params(("id" = String, Path), ("requestId" = String, Path)), responses((status = 200, body = Value)))]
async fn get_context_update(
    call: Call,
    Path(ids): Path<(String, String)>,
) -> ApiResult<Json<Value>> {
    call.read(move |scene| find_request(scene, &ids, false)).await
}

/// Forgets an update request.
#[utoipa::path(delete, path = "/parameter-contexts/{id}/update-requests/{requestId}", tag = "parameterContexts",
    params(("id" = String, Path), ("requestId" = String, Path)), responses((status = 200, body = Value)))]
async fn delete_context_update(
    call: Call,
    Path(ids): Path<(String, String)>,
) -> ApiResult<Json<Value>> {
    call.read(move |scene| find_request(scene, &ids, true)).await
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(list_contexts))
        .routes(routes!(create_context))
        .routes(routes!(get_context, update_context, delete_context))
        .routes(routes!(submit_context_update))
        .routes(routes!(get_context_update, delete_context_update))
}
