//! A group as a flow definition, and a definition as a new group.

use std::collections::{BTreeMap, HashMap, HashSet};

use axum::body::Bytes;
use axum::extract::Multipart;
use axum::extract::multipart::MultipartRejection;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_api::flow::{
    Component, ComponentKind as Kind, FlowSnapshot, Position, VersionedParameterContext,
};
use stoplog_framework::Edit;
use stoplog_versioned_flow::{read_flow, strip_secrets, write_json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::components::{Flag, new_identifier};
use super::dto::{Entity, RevisionDto, required};
use super::groups::ProcessGroupDto;
use super::parameters::lineage;
use super::properties::values_mut;
use super::scene::{Call, Scene};
use super::scheduling::{is_disabled, set_disabled};
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State};

const EXTERNAL: &str = "externalControllerServices";

/// A group as a flow of its own, which behaves as the group does where it is.
fn definition(scene: &Scene<'_>, id: &str, with_services: bool) -> ApiResult<FlowSnapshot> {
    let (view, top) = (&scene.view, &scene.part(Kind::Group, id)?.component);
    let Component::Group(mut root) = top.clone() else {
        return Err(ApiError::not_found(Kind::Group, id));
    };
    let inherited = scene.inherited(top);
    root.default_back_pressure_object_threshold.get_or_insert(inherited.count);
    root.default_back_pressure_data_size_threshold.get_or_insert(inherited.size);
    root.default_flow_file_expiration.get_or_insert(inherited.expiration);
    if inherited.budget_from.is_some() {
        root.default_metadata_heap_swap_budget.get_or_insert(inherited.budget);
    }
    let mut other =
        root.group_identifier.take().map_or_else(|| view.rest().other.clone(), |_| BTreeMap::new());
    let mut components = vec![Component::Group(root)];
    components.extend(view.descendants(top.identifier()).iter().map(|it| it.component.clone()));

    let mut present: HashSet<_> = components.iter().map(|it| it.identifier().to_owned()).collect();
    let mut next = 0;
    while let Some(user) = components.get(next) {
        for service in scene.services_of(user) {
            let id = service.identifier();
            if !present.insert(id.to_owned()) {
            } else if with_services {
                let mut service = service.clone();
                service.set_group_identifier(top.identifier());
                components.push(service);
            } else if let Value::Object(external) =
                other.entry(EXTERNAL.to_owned()).or_insert(json!({}))
            {
                external.insert(id.to_owned(), json!({"identifier": id, "name": service.name()}));
            }
        }
        next += 1;
    }
    let bound = components.iter().filter_map(|it| match it {
        Component::Group(group) => view.context(group.parameter_context_name.as_ref()?),
        _ => None,
    });
    let bound: BTreeMap<_, _> = bound.map(|(_, context)| (&context.name, context)).collect();
    let contexts: BTreeMap<_, _> =
        bound.values().flat_map(|it| lineage(view, it)).map(|it| (&it.name, it)).collect();
    let parameter_contexts =
        contexts.into_iter().map(|(name, it)| (name.clone(), it.clone())).collect();
    let flow = FlowSnapshot::from_components(components).map_err(ApiError::internal)?;
    Ok(strip_secrets(FlowSnapshot { parameter_contexts, other, ..flow }, scene.registry()))
}

/// A flow file, to be saved under the flow's name.
pub(super) fn attachment(flow: &FlowSnapshot, extension: &str, text: String) -> Response {
    let is_safe = |it: char| it.is_ascii_alphanumeric() || "-_".contains(it);
    let name = flow.flow_contents.name.chars().map(|it| if is_safe(it) { it } else { '_' });
    let name = Some(String::from_iter(name.take(100))).filter(|name| !name.is_empty());
    let disposition =
        format!("attachment; filename=\"{}.{extension}\"", name.as_deref().unwrap_or("flow"));
    ([(CONTENT_TYPE, format!("application/{extension}")), (CONTENT_DISPOSITION, disposition)], text)
        .into_response()
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Download {
    /// Whether services outside the group that it uses are copied into it.
    #[param(value_type = Option<bool>)]
    include_referenced_services: Option<Flag>,
}

/// Writes a group as the flow definition that NiFi imports, without its secrets.
#[utoipa::path(get, path = "/process-groups/{id}/download", tag = "processGroups",
    params(("id" = String, Path), Download), responses((status = 200, body = Value)))]
async fn download_group(
    call: Call,
    Path(id): Path<String>,
    Query(it): Query<Download>,
) -> ApiResult<Response> {
    call.read(move |scene| {
        let flow = definition(scene, &id, Flag::is_set(it.include_referenced_services))?;
        Ok(attachment(&flow, "json", write_json(&flow, scene.registry())))
    })
    .await
}

#[derive(Default, ToSchema)]
#[schema(rename_all = "camelCase")]
struct Upload {
    /// A flow file of any supported format.
    #[schema(value_type = String, format = Binary)]
    file: Option<Bytes>,
    /// Without it, the group is named as in the file.
    group_name: Option<String>,
    #[schema(required = false)]
    position_x: f64,
    #[schema(required = false)]
    position_y: f64,
    client_id: Option<String>,
}

impl Upload {
    async fn read(mut form: Multipart) -> ApiResult<Self> {
        let mut upload = Self::default();
        while let Some(field) = form.next_field().await? {
            let name = field.name().unwrap_or_default().to_owned();
            let number = |text: String| {
                let number = text.trim().parse().ok().filter(|it: &f64| it.is_finite());
                number.ok_or_else(|| ApiError::bad_field(&name, "it must be a number"))
            };
            match name.as_str() {
                "file" => upload.file = Some(field.bytes().await?),
                "groupName" => upload.group_name = Some(field.text().await?),
                "positionX" => upload.position_x = number(field.text().await?)?,
                "positionY" => upload.position_y = number(field.text().await?)?,
                "clientId" => upload.client_id = Some(field.text().await?),
                _ => {}
            }
        }
        Ok(upload)
    }
}

/// The edits that add a copy of a flow to `parent`, as the group `id`. As in NiFi, all of it is
/// stopped and its services are disabled.
fn adoption(scene: &Scene<'_>, mut flow: FlowSnapshot, parent: &str, id: &str) -> Vec<Edit> {
    let contexts = std::mem::take(&mut flow.parameter_contexts).into_values();
    let mut edits: Vec<_> =
        contexts.filter_map(|it| merged(scene, it)).map(Edit::put_context).collect();
    let (near, external) = (scene.services_around(parent), flow.other.remove(EXTERNAL));
    let mut services = HashMap::new();
    for (theirs, about) in external.iter().filter_map(Value::as_object).flatten() {
        let near = || near.iter().map(|it| &it.component);
        let found = near()
            .find(|it| it.identifier() == theirs)
            .or_else(|| near().find(|it| about["name"] == it.name()));
        services.extend(found.map(|ours| (theirs.clone(), ours.identifier().to_owned())));
    }
    let components = flow.into_components();
    let fresh = std::iter::once(id.to_owned()).chain(std::iter::repeat_with(new_identifier));
    let ids: HashMap<_, _> =
        components.iter().map(|it| it.identifier().to_owned()).zip(fresh).collect();
    let renamed = |old: &str| ids.get(old).map_or(old, String::as_str).to_owned();
    let own = components.iter().filter(|it| it.kind() == Kind::Service).map(Component::identifier);
    services.extend(own.map(|old| (old.to_owned(), renamed(old))));
    for mut it in components {
        it.set_identifier(&renamed(it.identifier()));
        it.set_group_identifier(&it.group_identifier().map_or_else(|| parent.to_owned(), renamed));
        let disabled = it.kind() == Kind::Service || is_disabled(&it) == Some(true);
        // By way of disabled, as a flow.json may say that it is running.
        [true, disabled].into_iter().for_each(|disabled| set_disabled(&mut it, disabled));
        if let Some(values) = values_mut(&mut it) {
            let ours = |(name, value)| (name, services.get(value).map_or(value, String::as_str));
            *values = values.iter().map(ours).collect();
        } else if let Component::Connection(connection) = &mut it {
            for end in [&mut connection.source, &mut connection.destination] {
                (end.id, end.group_id) = (renamed(&end.id), renamed(&end.group_id));
            }
        }
        forget_shared_identifier(&mut it);
        edits.push(Edit::put(it));
    }
    edits
}

/// An export would otherwise give a component the identifier that it had in its file.
fn forget_shared_identifier(component: &mut Component) {
    let other = match component {
        Component::Group(it) => &mut it.other,
        Component::Service(it) => &mut it.other,
        Component::Processor(it) => &mut it.other,
        Component::InputPort(it) | Component::OutputPort(it) => &mut it.other,
        Component::Funnel(it) => &mut it.other,
        Component::Label(it) => &mut it.other,
        Component::Connection(it) => &mut it.other,
    };
    other.remove("sharedIdentifier");
}

/// A context that the node has keeps its values, and gains the parameters that it lacks.
fn merged(
    scene: &Scene<'_>,
    mut theirs: VersionedParameterContext,
) -> Option<VersionedParameterContext> {
    let Some((_, ours)) = scene.view.context(&theirs.name) else { return Some(theirs) };
    let supplied = lineage(&scene.view, ours).into_iter().flat_map(|it| &it.parameters);
    let supplied: HashSet<_> = supplied.map(|it| &it.name).collect();
    theirs.parameters.retain(|it| !supplied.contains(&it.name));
    let mut merged = ours.clone();
    merged.parameters.extend(theirs.parameters);
    if merged.inherited_parameter_contexts.is_empty() {
        merged.inherited_parameter_contexts = theirs.inherited_parameter_contexts;
    }
    (merged != *ours).then_some(merged)
}

/// Adds a flow file to a group, as a new group with new identifiers.
#[utoipa::path(post, path = "/process-groups/{id}/process-groups/upload", tag = "processGroups",
    params(("id" = String, Path)), request_body(content = Upload, content_type = "multipart/form-data"),
    responses((status = 201, body = Entity<ProcessGroupDto>)))]
async fn upload_group(
    call: Call,
    Path(parent): Path<String>,
    form: Result<Multipart, MultipartRejection>,
) -> ApiResult<(StatusCode, Json<Entity<ProcessGroupDto>>)> {
    let upload =
        Upload::read(form.map_err(|cause| ApiError::bad_request(cause.body_text()))?).await?;
    call.edit(move |call| {
        let file = required("file", upload.file)?;
        let mut flow = read_flow("file", &file[..], call.node().extensions())
            .map_err(ApiError::bad_request)?
            .flow;
        let root = &mut flow.flow_contents;
        root.position = Some(Position { x: upload.position_x, y: upload.position_y });
        super::dto::set(&mut root.name, upload.group_name.filter(|name| !name.trim().is_empty()));
        let (client, id) = (RevisionDto::of(0, &upload.client_id).client()?, new_identifier());
        let scene =
            call.commit(client, |scene| Ok(adoption(scene, flow, scene.group(&parent)?, &id)))?;
        Ok((StatusCode::CREATED, scene.entity(Kind::Group, &id)?))
    })
    .await
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new().routes(routes!(download_group)).routes(routes!(upload_group))
}
