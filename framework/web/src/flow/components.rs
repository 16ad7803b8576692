//! Listing, creating, reading, changing and deleting, which work alike for every kind of component.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use stoplog_api::flow::{Component, ComponentKind as Kind};
use stoplog_framework::{Edit, Part};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::canvas::{FunnelDto, LabelDto, PortDto};
use super::connections::ConnectionDto;
use super::dto::{Change, Entity, RevisionDto, check_id, fields};
use super::groups::{self, ProcessGroupDto};
use super::processors::ProcessorDto;
use super::removal::removal;
use super::scene::{Call, Scene};
use super::scheduling::transition;
use super::services::ControllerServiceDto;
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State};

/// NiFi's form of one kind of component.
pub(super) trait Dto: Sized + Send + 'static {
    /// `None` for a part of another kind. Also returns what its entity has beside it.
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)>;

    /// The component as the request would have it: `old` changed, or else a new one.
    fn write(self, scene: &Scene<'_>, kind: Kind, old: Option<&Part>) -> ApiResult<Component>;

    /// Its `id` and its `parentGroupId`.
    fn ids(&mut self) -> [&mut Option<String>; 2];

    /// The state that a change asks for.
    fn take_state(&mut self) -> Option<String> {
        None
    }
}

fn segment(kind: Kind) -> &'static str {
    match kind {
        Kind::Group => "process-groups",
        Kind::Service => "controller-services",
        Kind::Processor => "processors",
        Kind::InputPort => "input-ports",
        Kind::OutputPort => "output-ports",
        Kind::Funnel => "funnels",
        Kind::Label => "labels",
        Kind::Connection => "connections",
    }
}

/// A list of entities, each of which is made only while it is written.
pub(super) struct Entities<'a, D> {
    scene: &'a Scene<'a>,
    parts: Vec<&'a Part>,
    form: PhantomData<D>,
}

impl<D: Dto + Serialize> Serialize for Entities<'_, D> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.parts.iter().filter_map(|part| self.scene.entity_of::<D>(part)))
    }
}

impl Scene<'_> {
    /// The entities of those parts that are of this kind.
    pub(super) fn entities<'a, D: Dto>(
        &'a self,
        kind: Kind,
        parts: impl IntoIterator<Item = &'a Part>,
    ) -> Entities<'a, D> {
        let parts = parts.into_iter().filter(|part| part.component.kind() == kind).collect();
        Entities { scene: self, parts, form: PhantomData }
    }

    fn entity_of<D: Dto>(&self, part: &Part) -> Option<Entity<D>> {
        let (mut component, more) = D::read(self, part)?;
        let (id, [own, group]) = (part.component.identifier().to_owned(), component.ids());
        (*own, *group) = (Some(id.clone()), part.component.group_identifier().map(Into::into));
        let ((status, bulletins), permissions) = (self.observed(part), self.call.permissions());
        let mut all = fields(json!({
            "permissions": permissions,
            "operatePermissions": permissions,
            "status": status,
            "bulletins": bulletins,
        }));
        all.extend(fields(more));
        let uri = self.call.uri(format_args!("{}/{id}", segment(part.component.kind())));
        let revision = RevisionDto::of(part.revision, &part.client);
        Some(Entity { revision, id, uri, component, more: all })
    }

    pub(super) fn entity<D: Dto>(&self, kind: Kind, id: &str) -> ApiResult<Json<Entity<D>>> {
        let entity = self.entity_of(self.part(kind, id)?);
        entity.map(Json).ok_or_else(|| ApiError::not_found(kind, id))
    }
}

pub(super) fn new_identifier() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn create<D: Dto>(call: &Call, kind: Kind, group: &str, change: Change<D>) -> Reply<D> {
    let (Change { revision, mut component, .. }, id) = (change, new_identifier());
    let scene = call.commit(revision.client()?, |scene| {
        let (group, [own, parent]) = (scene.group(group)?, component.ids());
        revision.check_new(own)?;
        parent
            .take_if(|parent| parent == "root" && scene.group("root").is_ok_and(|it| it == group));
        check_id("component.parentGroupId", parent, group)?;
        let mut new = component.write(scene, kind, None)?;
        new.set_identifier(&id);
        new.set_group_identifier(group);
        Ok(vec![Edit::put(new)])
    })?;
    scene.entity(kind, &id)
}

fn update<D: Dto>(call: &Call, kind: Kind, id: &str, change: Change<D>) -> Reply<D> {
    let Change { revision, mut component, process_group_update_strategy: strategy } = change;
    let scene = call.commit(revision.client()?, |scene| {
        let (old, [own, _]) = (scene.part(kind, id)?, component.ids());
        own.take_if(|own| own == id);
        check_id("component.id", own, old.component.identifier())?;
        revision.check(old.revision, &old.client)?;
        let state = component.take_state();
        let mut new = component.write(scene, kind, Some(old))?;
        let then = state.map(|state| transition(scene, old, &mut new, &state)).transpose()?;
        let mut edits = groups::cascade(scene, &new, strategy.as_deref());
        edits.push(Edit::put(new));
        edits.extend(then.flatten());
        Ok(edits)
    })?;
    scene.entity(kind, id)
}

/// Answers with the entity as it was.
fn delete<D: Dto>(call: &Call, kind: Kind, id: &str, revision: RevisionDto) -> Reply<D> {
    let (mut entity, mut removed) = (Err(ApiError::not_found(kind, id)), Vec::new());
    call.commit(revision.client()?, |scene| {
        let part = scene.part(kind, id)?;
        revision.check(part.revision, &part.client)?;
        (removed, entity) = (removal(scene, part)?, scene.entity(kind, id));
        Ok(removed.iter().cloned().map(Edit::RemoveEmpty).collect())
    })?;
    // Nothing could reach it again, and it would count against the node's memory for ever.
    for id in removed.iter().filter(|id| call.node().state_keys(id) > 0) {
        call.node().clear_state(id)?;
    }
    entity
}

pub(super) type Reply<D> = ApiResult<Json<Entity<D>>>;

/// The revision of what is to be deleted.
#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(super) struct Deletion {
    version: u64,
    client_id: Option<String>,
}

impl From<Deletion> for RevisionDto {
    fn from(Deletion { version, client_id }: Deletion) -> Self {
        Self { version: Some(version), client_id }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Depth {
    #[param(value_type = Option<bool>)]
    include_descendant_groups: Option<Flag>,
}

/// `true` or `false` in any case, as Python's clients write `True`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Flag(bool);

impl Flag {
    pub(super) fn is_set(flag: Option<Self>) -> bool {
        flag.is_some_and(|flag| flag.0)
    }
}

impl TryFrom<String> for Flag {
    type Error = std::str::ParseBoolError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.to_ascii_lowercase().parse().map(Self)
    }
}

macro_rules! resources {
    ($($module:ident: $kind:ident, $dto:ident, $key:literal, $all:literal, $one:literal;)*) => {
        $(mod $module {
            use super::*;

            /// Lists those in a group.
            #[utoipa::path(get, path = $all, tag = $key,
                params(("id" = String, Path), Depth),
                responses((status = 200, body = BTreeMap<String, Vec<Entity<$dto>>>)))]
            async fn list(call: Call, Path(id): Path<String>, Query(depth): Query<Depth>) -> ApiResult<Response> {
                call.overview(&id, move |scene, group, out| {
                    let parts = match Flag::is_set(depth.include_descendant_groups) {
                        true => scene.view.descendants(group),
                        false => scene.view.children(group).collect(),
                    };
                    let entities = scene.entities::<$dto>(Kind::$kind, parts);
                    serde_json::to_writer(out, &BTreeMap::from([($key, entities)]))
                })
                .await
            }

            /// Adds one to a group.
            #[utoipa::path(post, path = $all, tag = $key,
                params(("id" = String, Path)), request_body = Change<$dto>,
                responses((status = 201, body = Entity<$dto>)))]
            async fn post(call: Call, Path(id): Path<String>, Json(change): Json<Change<$dto>>)
            -> ApiResult<(StatusCode, Json<Entity<$dto>>)> {
                let created = call.edit(move |call| create(call, Kind::$kind, &id, change)).await?;
                Ok((StatusCode::CREATED, created))
            }

            /// Reads one.
            #[utoipa::path(get, path = $one, tag = $key,
                params(("id" = String, Path)), responses((status = 200, body = Entity<$dto>)))]
            async fn get(call: Call, Path(id): Path<String>) -> Reply<$dto> {
                call.read(move |scene| scene.entity(Kind::$kind, &id)).await
            }

            /// Changes the fields that are given.
            #[utoipa::path(put, path = $one, tag = $key,
                params(("id" = String, Path)), request_body = Change<$dto>,
                responses((status = 200, body = Entity<$dto>)))]
            async fn put(call: Call, Path(id): Path<String>, Json(change): Json<Change<$dto>>) -> Reply<$dto> {
                call.edit(move |call| update(call, Kind::$kind, &id, change)).await
            }

            /// Deletes one that is at rest and holds no FlowFiles.
            #[utoipa::path(delete, path = $one, tag = $key,
                params(("id" = String, Path), Deletion), responses((status = 200, body = Entity<$dto>)))]
            async fn remove(call: Call, Path(id): Path<String>, Query(at): Query<Deletion>) -> Reply<$dto> {
                call.edit(move |call| delete(call, Kind::$kind, &id, at.into())).await
            }

            pub(super) fn routes() -> OpenApiRouter<State> {
                OpenApiRouter::new().routes(routes!(list, post)).routes(routes!(get, put, remove))
            }
        })*

        pub(super) fn routes() -> OpenApiRouter<State> {
            OpenApiRouter::new()$(.merge($module::routes()))*
        }
    };
}

resources! {
    process_group: Group, ProcessGroupDto, "processGroups", "/process-groups/{id}/process-groups", "/process-groups/{id}";
    processor: Processor, ProcessorDto, "processors", "/process-groups/{id}/processors", "/processors/{id}";
    connection: Connection, ConnectionDto, "connections", "/process-groups/{id}/connections", "/connections/{id}";
    funnel: Funnel, FunnelDto, "funnels", "/process-groups/{id}/funnels", "/funnels/{id}";
    input_port: InputPort, PortDto, "inputPorts", "/process-groups/{id}/input-ports", "/input-ports/{id}";
    output_port: OutputPort, PortDto, "outputPorts", "/process-groups/{id}/output-ports", "/output-ports/{id}";
    label: Label, LabelDto, "labels", "/process-groups/{id}/labels", "/labels/{id}";
    controller_service: Service, ControllerServiceDto, "controllerServices", "/process-groups/{id}/controller-services", "/controller-services/{id}";
}
