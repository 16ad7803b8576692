//! The types that a flow can use, their properties, and what their instances remember.

use serde::Deserialize;
use serde_json::{Value, json};
use stoplog_api::ServiceDescriptor;
use stoplog_api::flow::{Bundle, Choice, ComponentKind as Kind, Prioritizer};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::components::Flag;
use super::scene::{Call, Scene};
use super::scheduling::as_conflict;
use crate::access::Restrict;
use crate::error::ApiResult;
use crate::extract::{Json, Path, Query};
use crate::{ApiError, State};

/// As in NiFi.
const MOST_STATE_ENTRIES: usize = 500;
const LONGEST_STATE_VALUE: usize = 4096;

/// That which a flow from NiFi names, or else the program's own.
pub(super) fn bundle(named: Option<&Bundle>) -> Value {
    let own =
        || json!({"group": "stoplog", "artifact": "stoplog", "version": env!("CARGO_PKG_VERSION")});
    named.map_or_else(own, |named| json!(named))
}

pub(super) fn interfaces(service: &ServiceDescriptor) -> Vec<Value> {
    service.provides.iter().map(|name| json!({"type": name, "bundle": bundle(None)})).collect()
}

pub(super) fn unknown_type(kind: Kind, name: &str) -> ApiError {
    ApiError::bad_field("component.type", format!("this node has no {kind} type '{name}'"))
}

fn documented(name: &str, description: &str) -> Value {
    json!({"type": name, "bundle": bundle(None), "description": description, "restricted": false, "tags": []})
}

/// Lists the types of processor.
#[utoipa::path(get, path = "/flow/processor-types", tag = "processors", responses((status = 200, body = Value)))]
async fn list_processor_types(state: State) -> Json<Value> {
    let all = state.node.extensions().processors().iter();
    Json(
        json!({"processorTypes": Vec::from_iter(all.map(|it| documented(it.type_name, it.description)))}),
    )
}

/// Lists the types of controller service.
#[utoipa::path(get, path = "/flow/controller-service-types", tag = "controllerServices",
    responses((status = 200, body = Value)))]
async fn list_service_types(state: State) -> Json<Value> {
    let all = state.node.extensions().services().iter().map(|it| {
        let mut about = documented(it.type_name, it.description);
        about["controllerServiceApis"] = interfaces(it).into();
        about
    });
    Json(json!({"controllerServiceTypes": Vec::from_iter(all)}))
}

/// Lists the prioritizers.
#[utoipa::path(get, path = "/flow/prioritizers", tag = "connections", responses((status = 200, body = Value)))]
async fn list_prioritizers() -> Json<Value> {
    let all = Prioritizer::ALL.iter().map(|it| documented(it.as_str(), ""));
    Json(json!({"prioritizerTypes": Vec::from_iter(all)}))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Property {
    property_name: String,
    /// Whether it is to be sensitive, if the type does not declare it.
    #[param(value_type = Option<bool>)]
    sensitive: Option<Flag>,
}

type Plain = ApiResult<Json<Value>>;

fn describe(scene: &Scene<'_>, kind: Kind, id: &str, property: &Property) -> Plain {
    let (component, name) = (&scene.part(kind, id)?.component, &property.property_name);
    let new = || scene.descriptor(component, name, Flag::is_set(property.sensitive));
    Ok(Json(
        json!({"propertyDescriptor": scene.descriptors(component).remove(name).unwrap_or_else(new)}),
    ))
}

fn state(scene: &Scene<'_>, kind: Kind, id: &str) -> Plain {
    scene.part(kind, id)?;
    let state = scene.call.node().state(id, MOST_STATE_ENTRIES, LONGEST_STATE_VALUE);
    let entries = state.entries.iter().map(|(key, value, len)| {
        let shown = match value.utf8_chunks().next() {
            // The cut may have fallen inside a character.
            Some(text)
                if text.valid().len() + 4 * usize::from(*len > value.len()) >= value.len() =>
            {
                text.valid().to_owned()
            }
            _ => hex::encode(value),
        };
        json!({"key": key, "value": shown, "bytes": len})
    });
    let local =
        json!({"scope": "LOCAL", "totalEntryCount": state.total, "state": Vec::from_iter(entries)});
    Ok(Json(json!({"componentState": {"componentId": id, "localState": local}})))
}

fn clear(call: &Call, kind: Kind, id: &str) -> Plain {
    let scene = call.scene(call.node().view());
    scene.check_at_rest(scene.part(kind, id)?)?;
    call.node().clear_state(id).map_err(as_conflict)?;
    state(&scene, kind, id)
}

macro_rules! configurable {
    ($kind:ident, $tag:literal, $describe:ident $descriptors:literal, $show:ident $state:literal, $clear:ident $clearing:literal) => {
        /// Describes one property, which need not be set.
        #[utoipa::path(get, path = $descriptors, tag = $tag, params(("id" = String, Path), Property), responses((status = 200, body = Value)))]
        async fn $describe(
            call: Call,
            Path(id): Path<String>,
            Query(it): Query<Property>,
        ) -> Plain {
            call.read(move |scene| describe(scene, Kind::$kind, &id, &it)).await
        }

        /// Shows the first 500 keys of its state.
        #[utoipa::path(get, path = $state, tag = $tag, params(("id" = String, Path)), responses((status = 200, body = Value)))]
        async fn $show(call: Call, Path(id): Path<String>) -> Plain {
            call.read(move |scene| state(scene, Kind::$kind, &id)).await
        }

        /// Clears the state of one that is at rest.
        #[utoipa::path(post, path = $clearing, tag = $tag, params(("id" = String, Path)), responses((status = 200, body = Value)))]
        async fn $clear(call: Call, Path(id): Path<String>) -> Plain {
            call.edit(move |call| clear(call, Kind::$kind, &id)).await
        }
    };
}

configurable! {
    Processor, "processors",
    describe_processor_property "/processors/{id}/descriptors",
    get_processor_state "/processors/{id}/state",
    clear_processor_state "/processors/{id}/state/clear-requests"
}

configurable! {
    Service, "controllerServices",
    describe_service_property "/controller-services/{id}/descriptors",
    get_service_state "/controller-services/{id}/state",
    clear_service_state "/controller-services/{id}/state/clear-requests"
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new()
        .routes(routes!(list_processor_types))
        .routes(routes!(list_service_types))
        .routes(routes!(list_prioritizers))
        .routes(routes!(describe_processor_property))
        .routes(routes!(describe_service_property))
        // State holds file names, cached content and the like.
        .routes(routes!(get_processor_state).operator_only())
        .routes(routes!(get_service_state).operator_only())
        .routes(routes!(clear_processor_state))
        .routes(routes!(clear_service_state))
}
