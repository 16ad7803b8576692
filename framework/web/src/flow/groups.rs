//! NiFi's form of a process group, and of all that is drawn in one.

use axum::response::Response;
use serde::Serialize;
use serde_json::{Value, json};
use stoplog_api::flow::{Component, ComponentKind as Kind, OtherFields, VersionedProcessGroup};
use stoplog_framework::{Edit, Part};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::canvas::{FunnelDto, LabelDto, PortDto};
use super::components::{Dto, Entities};
use super::connections::ConnectionDto;
use super::dto::{
    Entity, Fields, PositionDto, dto, fields, null_clears, required, set, set_optional, text,
};
use super::limits::{InheritedDto, Limits, LimitsDto, set_limit, set_parsed_limit};
use super::parameters::ContextReference;
use super::processors::ProcessorDto;
use super::scene::{Call, Scene};
use crate::error::ApiResult;
use crate::extract::Path;
use crate::{ApiError, State, format};

dto! {
    /// A process group. Its defaults apply at once to the connections that set nothing themselves.
    ProcessGroupDto {
        id: String,
        parent_group_id: String,
        name: String,
        comments: String,
        position: PositionDto,
        /// One without an `id` leaves the group without a context.
        parameter_context: ContextReference,
        default_back_pressure_object_threshold: u64,
        default_back_pressure_data_size_threshold: String,
        default_flow_file_expiration: String,
        /// Those of the last three that it sets itself. One that is left out is inherited again.
        own_limits: LimitsDto,
        /// Absent while it is inherited. Null or an empty text unsets it, and the next two.
        #[serde(deserialize_with = "null_clears")]
        default_metadata_heap_swap_budget: String,
        #[serde(deserialize_with = "null_clears")]
        storage_quota: String,
        #[serde(deserialize_with = "null_clears")]
        provenance_retention: String,
        flowfile_concurrency: String,
        flowfile_outbound_policy: String,
        execution_engine: String,
    }
    reply {
        effective_default_metadata_heap_swap_budget: String,
        inherited_default_metadata_heap_swap_budget: InheritedDto,
        inherited_limits: LimitsDto,
        running_count: usize,
        stopped_count: usize,
        invalid_count: usize,
        disabled_count: usize,
        input_port_count: usize,
        output_port_count: usize,
    }
}

/// Settings of NiFi's of which only some values can be honoured: the name in a flow, that in the
/// API, and those values, the default first.
const FIXED: [(&str, &str, &[&str]); 3] = [
    ("flowFileConcurrency", "flowfileConcurrency", &["UNBOUNDED"]),
    ("flowFileOutboundPolicy", "flowfileOutboundPolicy", &["STREAM_WHEN_AVAILABLE"]),
    ("executionEngine", "executionEngine", &["INHERITED", "STANDARD"]),
];

fn fixed(other: &OtherFields) -> [Option<String>; 3] {
    FIXED.map(|(key, _, honoured)| {
        text(other.get(key).and_then(Value::as_str).unwrap_or(honoured[0]))
    })
}

fn write_fixed(given: [Option<String>; 3], other: &mut OtherFields) -> ApiResult<()> {
    for ((given, shown), (key, field, honoured)) in given.into_iter().zip(fixed(other)).zip(FIXED) {
        match given.filter(|given| Some(given) != shown.as_ref()) {
            Some(value) if value == honoured[0] => drop(other.remove(key)),
            Some(value) if honoured.contains(&&*value) => {
                drop(other.insert(key.into(), value.into()))
            }
            Some(_) => {
                let problem = format!("only {} is supported", honoured.join(" or "));
                return Err(ApiError::bad_field(format_args!("component.{field}"), problem));
            }
            None => {}
        }
    }
    Ok(())
}

fn limits(it: &VersionedProcessGroup) -> Limits {
    (
        it.default_back_pressure_object_threshold,
        it.default_back_pressure_data_size_threshold,
        it.default_flow_file_expiration,
    )
}

impl Dto for ProcessGroupDto {
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Group(it) = &part.component else { return None };
        let (view, inherited) = (&scene.view, scene.inherited(&part.component));
        let [mut running, mut stopped, mut invalid, mut disabled] = [0; 4];
        for part in view.descendants(&it.identifier) {
            if matches!(part.component.kind(), Kind::Processor | Kind::InputPort | Kind::OutputPort)
            {
                *match scene.state(part) {
                    "DISABLED" => &mut disabled,
                    _ if !view.problems(part.component.identifier()).is_empty() => &mut invalid,
                    "RUNNING" => &mut running,
                    _ => &mut stopped,
                } += 1;
            }
        }
        let count = |kind| {
            Some(view.children(&it.identifier).filter(|it| it.component.kind() == kind).count())
        };
        let [flowfile_concurrency, flowfile_outbound_policy, execution_engine] = fixed(&it.other);
        let budget = it.default_metadata_heap_swap_budget;
        let dto = Self {
            name: text(&it.name),
            comments: text(&it.comments),
            position: PositionDto::of(it.position),
            parameter_context: scene.context_reference(it.parameter_context_name.as_deref()),
            default_back_pressure_object_threshold: it
                .default_back_pressure_object_threshold
                .or(Some(inherited.count)),
            default_back_pressure_data_size_threshold: text(
                it.default_back_pressure_data_size_threshold.unwrap_or(inherited.size),
            ),
            default_flow_file_expiration: text(
                it.default_flow_file_expiration.unwrap_or(inherited.expiration),
            ),
            default_metadata_heap_swap_budget: budget.and_then(text),
            storage_quota: it.storage_quota.and_then(text),
            provenance_retention: it.provenance_retention.and_then(text),
            flowfile_concurrency,
            flowfile_outbound_policy,
            execution_engine,
            effective_default_metadata_heap_swap_budget: text(budget.unwrap_or(inherited.budget)),
            inherited_default_metadata_heap_swap_budget: inherited.budget_dto(),
            own_limits: LimitsDto::of(limits(it)),
            inherited_limits: inherited.limits_dto(),
            running_count: Some(running),
            stopped_count: Some(stopped),
            invalid_count: Some(invalid),
            disabled_count: Some(disabled),
            input_port_count: count(Kind::InputPort),
            output_port_count: count(Kind::OutputPort),
            ..Self::default()
        };
        let more = json!({
            "position": dto.position,
            "parameterContext": dto.parameter_context,
            "runningCount": running,
            "stoppedCount": stopped,
            "invalidCount": invalid,
            "disabledCount": disabled,
            "inputPortCount": dto.input_port_count,
            "outputPortCount": dto.output_port_count,
        });
        Some((dto, more))
    }

    fn write(self, scene: &Scene<'_>, _: Kind, old: Option<&Part>) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Group(it)) => it.clone(),
            _ => VersionedProcessGroup {
                name: required("component.name", self.name.clone())?,
                ..Default::default()
            },
        };
        set(&mut it.name, self.name);
        set(&mut it.comments, self.comments);
        PositionDto::write(self.position, &mut it.position);
        if let Some(reference) = self.parameter_context {
            it.parameter_context_name = reference.name(scene, "component.parameterContext")?;
        }
        let own_limits = LimitsDto::other_than(self.own_limits, limits(&it))?;
        let inherited = old.map(|old| scene.inherited(&old.component));
        let inherited = inherited.as_ref();
        let count = self
            .default_back_pressure_object_threshold
            .or(it.default_back_pressure_object_threshold);
        set_limit(
            &mut it.default_back_pressure_object_threshold,
            count,
            inherited.map(|it| it.count),
        );
        set_parsed_limit(
            &mut it.default_back_pressure_data_size_threshold,
            inherited.map(|it| it.size),
            "defaultBackPressureDataSizeThreshold",
            self.default_back_pressure_data_size_threshold,
        )?;
        set_parsed_limit(
            &mut it.default_flow_file_expiration,
            inherited.map(|it| it.expiration),
            "defaultFlowFileExpiration",
            self.default_flow_file_expiration,
        )?;
        if let Some(own) = own_limits {
            (
                it.default_back_pressure_object_threshold,
                it.default_back_pressure_data_size_threshold,
                it.default_flow_file_expiration,
            ) = own;
        }
        let budget = self.default_metadata_heap_swap_budget;
        set_optional(
            &mut it.default_metadata_heap_swap_budget,
            "defaultMetadataHeapSwapBudget",
            budget,
        )?;
        set_optional(&mut it.storage_quota, "storageQuota", self.storage_quota)?;
        set_optional(
            &mut it.provenance_retention,
            "provenanceRetention",
            self.provenance_retention,
        )?;
        write_fixed(
            [self.flowfile_concurrency, self.flowfile_outbound_policy, self.execution_engine],
            &mut it.other,
        )?;
        Ok(Component::Group(it))
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }
}

/// The edit that gives a part this parameter context, if it is a group.
pub(super) fn bind(part: &Part, context: Option<&String>) -> Option<Edit> {
    let Component::Group(group) = &part.component else { return None };
    let group = VersionedProcessGroup { parameter_context_name: context.cloned(), ..group.clone() };
    Some(Edit::put(Component::Group(group)))
}

/// The edits that hand a group's parameter context down, if the strategy asks for that.
pub(super) fn cascade(scene: &Scene<'_>, new: &Component, strategy: Option<&str>) -> Vec<Edit> {
    let (Component::Group(group), Some("CURRENT_GROUP_WITH_CHILDREN")) = (new, strategy) else {
        return Vec::new();
    };
    let inside = scene.view.descendants(&group.identifier).into_iter();
    inside.filter_map(|part| bind(part, group.parameter_context_name.as_ref())).collect()
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ProcessGroupFlowEntity<'a> {
    permissions: Value,
    process_group_flow: ProcessGroupFlowDto<'a>,
}

/// Also has `uri`, `parentGroupId`, `parameterContext`, `breadcrumb` and `lastRefreshed`.
#[derive(Serialize, ToSchema)]
struct ProcessGroupFlowDto<'a> {
    id: String,
    flow: FlowDto<'a>,
    #[serde(flatten)]
    #[schema(ignore)]
    more: Fields,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FlowDto<'a> {
    #[schema(value_type = Vec<Entity<ProcessGroupDto>>)]
    process_groups: Entities<'a, ProcessGroupDto>,
    remote_process_groups: Vec<Value>,
    #[schema(value_type = Vec<Entity<ProcessorDto>>)]
    processors: Entities<'a, ProcessorDto>,
    #[schema(value_type = Vec<Entity<PortDto>>)]
    input_ports: Entities<'a, PortDto>,
    #[schema(value_type = Vec<Entity<PortDto>>)]
    output_ports: Entities<'a, PortDto>,
    #[schema(value_type = Vec<Entity<ConnectionDto>>)]
    connections: Entities<'a, ConnectionDto>,
    #[schema(value_type = Vec<Entity<LabelDto>>)]
    labels: Entities<'a, LabelDto>,
    #[schema(value_type = Vec<Entity<FunnelDto>>)]
    funnels: Entities<'a, FunnelDto>,
}

fn flow_of<'a>(scene: &'a Scene<'a>, id: &str) -> Option<ProcessGroupFlowEntity<'a>> {
    let component = &scene.view.get(id)?.component;
    let Component::Group(group) = component else { return None };
    let (id, permissions) = (&group.identifier, scene.call.permissions());
    let path = Vec::from_iter([group].into_iter().chain(scene.view.groups_around(component)));
    let breadcrumb = path.iter().rev().fold(Value::Null, |parent, it| {
        let own = json!({"id": it.identifier, "name": it.name});
        let crumb = json!({"id": it.identifier, "permissions": permissions, "breadcrumb": own, "parentBreadcrumb": parent});
        fields(crumb).into()
    });
    let children = || scene.view.children(id);
    let flow = FlowDto {
        process_groups: scene.entities(Kind::Group, children()),
        remote_process_groups: Vec::new(),
        processors: scene.entities(Kind::Processor, children()),
        input_ports: scene.entities(Kind::InputPort, children()),
        output_ports: scene.entities(Kind::OutputPort, children()),
        connections: scene.entities(Kind::Connection, children()),
        labels: scene.entities(Kind::Label, children()),
        funnels: scene.entities(Kind::Funnel, children()),
    };
    let more = fields(json!({
        "uri": scene.call.uri(format_args!("flow/process-groups/{id}")),
        "parentGroupId": group.group_identifier,
        "parameterContext": scene.context_reference(group.parameter_context_name.as_deref()),
        "breadcrumb": breadcrumb,
        "lastRefreshed": format::time(jiff::Timestamp::now()),
    }));
    Some(ProcessGroupFlowEntity {
        permissions,
        process_group_flow: ProcessGroupFlowDto { id: id.clone(), flow, more },
    })
}

/// Reads all that is drawn in a group.
#[utoipa::path(get, path = "/flow/process-groups/{id}", tag = "processGroups", params(("id" = String, Path)),
    responses((status = 200, body = ProcessGroupFlowEntity)))]
async fn get_flow(call: Call, Path(id): Path<String>) -> ApiResult<Response> {
    call.overview(&id, |scene, group, out| serde_json::to_writer(out, &flow_of(scene, group))).await
}

pub(super) fn routes() -> OpenApiRouter<State> {
    OpenApiRouter::new().routes(routes!(get_flow))
}
