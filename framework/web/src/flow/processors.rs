//! NiFi's form of a processor.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stoplog_api::flow::{Component, ComponentKind, VersionedProcessor};
use stoplog_api::{Activation, ExtensionRegistry, RelationshipDescriptor};
use stoplog_framework::Part;
use stoplog_versioned_flow::Schedule;

use super::components::Dto;
use super::dto::{
    PositionDto, Style, dto, required, set, set_optional, set_parsed, style_of, text, write_style,
};
use super::properties::PropertiesDto;
use super::scene::Scene;
use super::types::{bundle, unknown_type};
use crate::ApiError;
use crate::error::ApiResult;

dto! {
    /// A processor. While it runs, only its position, style and state can change.
    ProcessorDto {
        id: String,
        parent_group_id: String,
        name: String,
        /// Only for a new one.
        #[serde(rename = "type")]
        type_name: String,
        position: PositionDto,
        style: Style,
        state: String,
        config: ProcessorConfigDto,
    }
    reply {
        bundle: Value,
        relationships: Vec<Value>,
        input_requirement: String,
        supports_batching: bool,
        supports_parallel_processing: bool,
        supports_sensitive_dynamic_properties: bool,
        persists_state: bool,
        extension_missing: bool,
        validation_status: String,
        validation_errors: Vec<String>,
    }
}

dto! {
    /// A processor's properties and schedule.
    ProcessorConfigDto {
        properties: PropertiesDto,
        sensitive_dynamic_property_names: Vec<String>,
        comments: String,
        annotation_data: String,
        scheduling_strategy: String,
        scheduling_period: String,
        execution_node: String,
        concurrently_schedulable_task_count: u32,
        run_duration_millis: u64,
        penalty_duration: String,
        yield_duration: String,
        bulletin_level: String,
        auto_terminated_relationships: Vec<String>,
        retried_relationships: Vec<String>,
        retry_count: u32,
        backoff_mechanism: String,
        max_backoff_period: String,
    }
    reply {
        descriptors: BTreeMap<String, Value>,
    }
}

/// `None` if the node lacks its type.
pub(super) fn relationships(
    processor: &VersionedProcessor,
    registry: &ExtensionRegistry,
) -> Option<Vec<RelationshipDescriptor>> {
    let known = registry.processor(&processor.type_name)?;
    Some((known.relationships)(&Vec::from_iter(processor.properties.iter())))
}

impl Dto for ProcessorDto {
    fn read(scene: &Scene<'_>, part: &Part) -> Option<(Self, Value)> {
        let Component::Processor(it) = &part.component else { return None };
        let known = scene.registry().processor(&it.type_name);
        let relationships = relationships(it, scene.registry()).into_iter().flatten().map(|way| {
            json!({
                "name": way.name,
                "description": way.description,
                "autoTerminate": it.auto_terminated_relationships.contains(&way.name),
                "retry": it.retried_relationships.contains(&way.name),
            })
        });
        let input = match known.map(|known| known.activation) {
            Some(Activation::Input) => "INPUT_REQUIRED",
            Some(Activation::InputOrSchedule) | None => "INPUT_ALLOWED",
            Some(_) => "INPUT_FORBIDDEN",
        };
        let (validation_status, validation_errors) = scene.validation(&it.identifier);
        let dynamic = known.and_then(|known| known.properties.dynamic);
        let dto = Self {
            name: text(&it.name),
            type_name: text(&it.type_name),
            position: PositionDto::of(it.position),
            style: style_of(&it.other),
            state: text(scene.state(part)),
            config: Some(ProcessorConfigDto::of(scene, &part.component, it)),
            bundle: Some(bundle(it.bundle.as_ref())),
            relationships: Some(relationships.collect()),
            input_requirement: text(input),
            supports_batching: known.map(|known| known.supports_batching),
            supports_parallel_processing: known.map(|known| !known.serial),
            supports_sensitive_dynamic_properties: Some(
                dynamic.is_some_and(|it| it.may_be_sensitive),
            ),
            persists_state: Some(scene.call.node().state_keys(&it.identifier) > 0),
            extension_missing: Some(known.is_none()),
            validation_status,
            validation_errors,
            ..Self::default()
        };
        let more = json!({"position": dto.position, "inputRequirement": input});
        Some((dto, more))
    }

    fn write(
        self,
        scene: &Scene<'_>,
        kind: ComponentKind,
        old: Option<&Part>,
    ) -> ApiResult<Component> {
        let mut it = match old.map(|part| &part.component) {
            Some(Component::Processor(it)) => it.clone(),
            _ => {
                let wanted = required("component.type", self.type_name)?;
                let known = scene.registry().processor(&wanted);
                let type_name = known.ok_or_else(|| unknown_type(kind, &wanted))?.type_name;
                let name = ExtensionRegistry::short_name(type_name).to_owned();
                VersionedProcessor { name, type_name: type_name.to_owned(), ..Default::default() }
            }
        };
        PositionDto::write(self.position, &mut it.position);
        write_style(self.style, &mut it.other);
        let only_moved = Component::Processor(it.clone());
        set(&mut it.name, self.name);
        let new = self.config.unwrap_or_default().write(it, scene.registry())?;
        old.filter(|_| new != only_moved).map_or(Ok(()), |old| scene.check_at_rest(old))?;
        Ok(new)
    }

    fn ids(&mut self) -> [&mut Option<String>; 2] {
        [&mut self.id, &mut self.parent_group_id]
    }

    fn take_state(&mut self) -> Option<String> {
        self.state.take()
    }
}

impl ProcessorConfigDto {
    fn of(scene: &Scene<'_>, component: &Component, it: &VersionedProcessor) -> Self {
        Self {
            properties: Some(PropertiesDto::of(component, scene.registry())),
            sensitive_dynamic_property_names: Some(it.sensitive_dynamic_property_names.clone()),
            comments: text(&it.comments),
            annotation_data: it.annotation_data.clone(),
            scheduling_strategy: text(it.scheduling_strategy),
            scheduling_period: text(&it.scheduling_period),
            execution_node: text(it.execution_node),
            concurrently_schedulable_task_count: Some(it.concurrently_schedulable_task_count),
            run_duration_millis: Some(it.run_duration_millis),
            penalty_duration: text(it.penalty_duration),
            yield_duration: text(it.yield_duration),
            bulletin_level: text(it.bulletin_level),
            auto_terminated_relationships: Some(it.auto_terminated_relationships.clone()),
            retried_relationships: Some(it.retried_relationships.clone()),
            retry_count: Some(it.retry_count),
            backoff_mechanism: text(it.backoff_mechanism),
            max_backoff_period: text(it.max_backoff_period),
            descriptors: Some(scene.descriptors(component)),
        }
    }

    fn write(
        self,
        mut it: VersionedProcessor,
        registry: &ExtensionRegistry,
    ) -> ApiResult<Component> {
        let earlier = (it.scheduling_strategy, it.scheduling_period.clone());
        set(&mut it.sensitive_dynamic_property_names, self.sensitive_dynamic_property_names);
        set(&mut it.comments, self.comments);
        set(&mut it.scheduling_period, self.scheduling_period);
        set(&mut it.concurrently_schedulable_task_count, self.concurrently_schedulable_task_count);
        set(&mut it.run_duration_millis, self.run_duration_millis);
        set(&mut it.auto_terminated_relationships, self.auto_terminated_relationships);
        set(&mut it.retried_relationships, self.retried_relationships);
        set(&mut it.retry_count, self.retry_count);
        set_optional(&mut it.annotation_data, "config.annotationData", self.annotation_data)?;
        set_parsed(
            &mut it.scheduling_strategy,
            "config.schedulingStrategy",
            self.scheduling_strategy,
        )?;
        set_parsed(&mut it.execution_node, "config.executionNode", self.execution_node)?;
        set_parsed(&mut it.penalty_duration, "config.penaltyDuration", self.penalty_duration)?;
        set_parsed(&mut it.yield_duration, "config.yieldDuration", self.yield_duration)?;
        set_parsed(&mut it.bulletin_level, "config.bulletinLevel", self.bulletin_level)?;
        set_parsed(&mut it.backoff_mechanism, "config.backoffMechanism", self.backoff_mechanism)?;
        set_parsed(&mut it.max_backoff_period, "config.maxBackoffPeriod", self.max_backoff_period)?;
        let is_new = (earlier.0, &earlier.1) != (it.scheduling_strategy, &it.scheduling_period);
        if is_new && !it.scheduling_period.contains("#{") {
            let bad = |cause| ApiError::bad_field("component.config.schedulingPeriod", cause);
            Schedule::of(&it).map_err(bad)?;
        }
        let mut component = Component::Processor(it);
        self.properties.unwrap_or_default().write(&mut component, registry);
        Ok(component)
    }
}
