//! NiFi's form of a controller service.

use std::collections::BTreeMap;

use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{
    Component, ComponentKind as Kind, ScheduledState, VersionedControllerService,
};
use stoplog_framework::Part;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::components::{Dto, Flag};
use super::dto::{Entity, RevisionDto, dto, required, set, set_optional, set_parsed, text};
use super::properties::PropertiesDto;
use super::scene::{Call, Scene};
use super::types::{bundle, interfaces, unknown_type};
use crate::State;
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};

dto! {
    /// A controller service. A new one is disabled, and only a disabled one can change.
    ControllerServiceDto {
        id: String,
        parent_group_id: String,
        name: String,
        /// Only for a new one.
        #[serde(rename = "type")]
        type_name: String,
        comments: String,
        state: String,
        properties: PropertiesDto,
        sensitive_dynamic_property_names: Vec<String>,
        annotation_data: String,
        bulletin_level: String,
    }
    reply {
        bundle: Value,
        controller_service_apis: Vec<Value>,
        descriptors: BTreeMap<String, Value>,
        referencing_components: Vec<Value>,
        persists_state: bool,
        extension_missing: bool,
        validation_status: String,
        validation_errors: Vec<String>,
    }
}

impl Scene<'_> {
    /// A processor or a service, as a service or a parameter lists its users. NiFi names the two
    /// kinds differently in each list.
    pub(super) fn user(&self, user: &Part, [processor, service]: [&str; 2]) -> Value {
        let (id, group) = (user.component.identifier(), user.component.group_identifier());
        json!({
            "id": id,
            "revision": RevisionDto::of(user.revision, &user.client),
            "permissions": self.call.permissions(),
            "component": {
                "id": id,
                "groupId": group,
                "processGroupId": group,
                "name": user.component.name(),
                "state": self.state(user),
                "referenceType": if user.component.kind() == Kind::Service { service } else { processor },
            },
        })
    }
}

impl Dto for ControllerServiceDto {
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Service(it) = &part.component else { return None };
        let known = scene.registry().service(&it.type_name);
        let (validation_status, validation_errors) = scene.validation(&it.identifier);
        let users = scene.users_of(&it.identifier);
        let users = users.map(|user| scene.user(user, ["Processor", "ControllerService"]));
        let more = json!({
            "parentGroupId": it.group_identifier,
            "status": {"runStatus": scene.state(part), "validationStatus": validation_status},
        });
        let dto = Self {
            name: text(&it.name),
            type_name: text(&it.type_name),
            comments: text(&it.comments),
            state: text(scene.state(part)),
            properties: Some(PropertiesDto::of(&part.component, scene.registry())),
            sensitive_dynamic_property_names: Some(it.sensitive_dynamic_property_names.clone()),
            annotation_data: it.annotation_data.clone(),
            bulletin_level: text(it.bulletin_level),
            bundle: Some(bundle(it.bundle.as_ref())),
            controller_service_apis: known.map(interfaces),
            descriptors: Some(scene.descriptors(&part.component)),
            referencing_components: Some(users.collect()),
            persists_state: Some(scene.call.node().state_keys(&it.identifier) > 0),
            extension_missing: Some(known.is_none()),
            validation_status,
            validation_errors,
            ..Self::default()
        };
        Some((dto, more))
    }

    fn write(self, scene: &Scene<'_>, kind: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Service(it)) => it.clone(),
            _ => {
                let wanted = required("component.type", self.type_name)?;
                let known = scene.registry().service(&wanted);
                let type_name = known.ok_or_else(|| unknown_type(kind, &wanted))?.type_name;
                VersionedControllerService {
                    name: ExtensionRegistry::short_name(type_name).to_owned(),
                    type_name: type_name.to_owned(),
                    scheduled_state: ScheduledState::Disabled,
                    ..Default::default()
                }
            }
        };
        set(&mut it.name, self.name);
        set(&mut it.comments, self.comments);
        set(&mut it.sensitive_dynamic_property_names, self.sensitive_dynamic_property_names);
        set_optional(&mut it.annotation_data, "annotationData", self.annotation_data)?;
        set_parsed(&mut it.bulletin_level, "bulletinLevel", self.bulletin_level)?;
        let mut new = Component::Service(it);
        self.properties.unwrap_or_default().write(&mut new, scene.registry());
        old.filter(|old| new != old.component).map_or(Ok(()), |old| scene.check_at_rest(old))?;
        Ok(new)
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }

    fn take_state(&mut self) -> Option<String> {
        self.state.take()
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Reach {
    /// True unless it is given.
    #[param(value_type = Option<bool>)]
    include_ancestor_groups: Option<Flag>,
    #[param(value_type = Option<bool>)]
    include_descendant_groups: Option<Flag>,
}

/// Lists the services that a group can use.
#[utoipa::path(get, path = "/flow/process-groups/{id}/controller-services", tag = "controllerServices",
    params(("id" = String, Path), Reach),
    responses((status = 200, body = BTreeMap<String, Vec<Entity<ControllerServiceDto>>>)))]
async fn list_services(
    call: Call,
    Path(id): Path<String>,
    Query(reach): Query<Reach>,
) -> ApiResult<Response> {
    call.overview(&id, move |scene, group, out| {
        let mut parts = match Flag::is_set(reach.include_descendant_groups) {
            true => scene.view.descendants(group),
            false => scene.view.children(group).collect(),
        };
        if reach.include_ancestor_groups.is_none() || Flag::is_set(reach.include_ancestor_groups) {
            let outer = scene.services_around(group).into_iter();
            parts.extend(outer.filter(|it| it.component.group_identifier() != Some(group)));
        }
        let entities = scene.entities::<ControllerServiceDto>(Kind::Service, parts);
        serde_json::to_writer(out, &BTreeMap::from([("controllerServices", entities)]))
    })
    .await
}

/// An empty list: every service belongs to a group. NiFi's clients ask for it to find one by name.
#[utoipa::path(get, path = "/flow/controller/controller-services", tag = "controllerServices",
    responses((status = 200, body = Value)))]
async fn list_controller_level_services() -> Json<Value> {
    Json(json!({"controllerServices": []}))
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(list_services))
        .routes(routes!(list_controller_level_services))
}
