//! The fields of each kind of mapping, in the order in which they are written.

use std::collections::BTreeMap;

use serde_yaml::{Mapping, Value};
use stoplog_api::flow::{
    Bundle, ComponentKind, ConnectableComponent, FlowSnapshot, Position, VersionedConnection,
    VersionedControllerService, VersionedFunnel, VersionedLabel, VersionedParameter,
    VersionedParameterContext, VersionedPort, VersionedProcessGroup, VersionedProcessor,
};

use super::values::FieldValue;
use crate::diagnostics::{Report, Span};
use crate::nifi::fields::OTHER;
use crate::tree::{Body, Entry, Node};
use crate::wording::{Quoted, did_you_mean};

pub(crate) struct Field<T> {
    pub name: &'static str,
    pub schema: fn() -> serde_json::Value,
    read: fn(&mut T, &Node<'_>, &mut Report),
    /// The value in the first, unless there is a second that has the same.
    write: fn(&T, Option<&T>) -> Option<Value>,
}

/// Something that is written as a mapping.
pub(crate) trait Record: Default + PartialEq + 'static {
    const NOUN: &str;
    const FIELDS: &[Field<Self>];

    /// Fields that the caller reads and writes, as they involve other components.
    fn links() -> impl Iterator<Item = &'static str> + Clone;
}

macro_rules! records {
    ($($type:ty, $noun:literal, $links:expr, { $($name:tt => $member:ident,)+ })+) => {$(
        impl Record for $type {
            const NOUN: &str = $noun;
            const FIELDS: &[Field<Self>] = &[$(Field {
                name: $name,
                schema: || super::schema::of_member(|record: &Self| &record.$member),
                read: |record, node, report| record.$member.update(node, report),
                write: |it, default| {
                    let differs = default.is_none_or(|default| it.$member != default.$member);
                    differs.then(|| it.$member.write())
                },
            }),+];

            fn links() -> impl Iterator<Item = &'static str> + Clone {
                $links.into_iter()
            }
        }
    )+};
}

/// A group's lists of children.
pub(crate) const CHILDREN: [(&str, ComponentKind); 8] = [
    ("controllerServices", ComponentKind::Service),
    ("inputPorts", ComponentKind::InputPort),
    ("processors", ComponentKind::Processor),
    ("funnels", ComponentKind::Funnel),
    ("outputPorts", ComponentKind::OutputPort),
    ("processGroups", ComponentKind::Group),
    ("connections", ComponentKind::Connection),
    ("labels", ComponentKind::Label),
];

records! {
    FlowSnapshot, "a flow file", ["flowContents"], {
        "parameterContexts" => parameter_contexts,
        OTHER => other,
    }
    VersionedProcessGroup, "a process group", CHILDREN.map(|(list, _)| list), {
        "name" => name,
        "identifier" => identifier,
        "comments" => comments,
        "parameterContextName" => parameter_context_name,
        "variables" => variables,
        "defaultBackPressureObjectThreshold" => default_back_pressure_object_threshold,
        "defaultBackPressureDataSizeThreshold" => default_back_pressure_data_size_threshold,
        "defaultFlowFileExpiration" => default_flow_file_expiration,
        "defaultMetadataHeapSwapBudget" => default_metadata_heap_swap_budget,
        "storageQuota" => storage_quota,
        "provenanceRetention" => provenance_retention,
        "position" => position,
        OTHER => other,
    }
    VersionedProcessor, "a processor", [], {
        "name" => name,
        "type" => type_name,
        "identifier" => identifier,
        "comments" => comments,
        "scheduledState" => scheduled_state,
        "properties" => properties,
        "sensitiveDynamicPropertyNames" => sensitive_dynamic_property_names,
        "annotationData" => annotation_data,
        "schedulingStrategy" => scheduling_strategy,
        "schedulingPeriod" => scheduling_period,
        "executionNode" => execution_node,
        "concurrentlySchedulableTaskCount" => concurrently_schedulable_task_count,
        "runDurationMillis" => run_duration_millis,
        "penaltyDuration" => penalty_duration,
        "yieldDuration" => yield_duration,
        "bulletinLevel" => bulletin_level,
        "autoTerminatedRelationships" => auto_terminated_relationships,
        "retriedRelationships" => retried_relationships,
        "retryCount" => retry_count,
        "backoffMechanism" => backoff_mechanism,
        "maxBackoffPeriod" => max_backoff_period,
        "bundle" => bundle,
        "position" => position,
        OTHER => other,
    }
    VersionedControllerService, "a controller service", [], {
        "name" => name,
        "type" => type_name,
        "identifier" => identifier,
        "comments" => comments,
        "scheduledState" => scheduled_state,
        "properties" => properties,
        "sensitiveDynamicPropertyNames" => sensitive_dynamic_property_names,
        "annotationData" => annotation_data,
        "bulletinLevel" => bulletin_level,
        "bundle" => bundle,
        OTHER => other,
    }
    VersionedConnection, "a connection", ["source", "destination"], {
        "selectedRelationships" => selected_relationships,
        "name" => name,
        "identifier" => identifier,
        "comments" => comments,
        "backPressureObjectThreshold" => back_pressure_object_threshold,
        "backPressureDataSizeThreshold" => back_pressure_data_size_threshold,
        "flowFileExpiration" => flow_file_expiration,
        "metadataHeapSwapBudget" => metadata_heap_swap_budget,
        "prioritizers" => prioritizers,
        "loadBalanceStrategy" => load_balance_strategy,
        "partitioningAttribute" => partitioning_attribute,
        "loadBalanceCompression" => load_balance_compression,
        "bends" => bends,
        "labelIndex" => label_index,
        "zIndex" => z_index,
        OTHER => other,
    }
    VersionedPort, "a port", [], {
        "name" => name,
        "identifier" => identifier,
        "comments" => comments,
        "scheduledState" => scheduled_state,
        "concurrentlySchedulableTaskCount" => concurrently_schedulable_task_count,
        "position" => position,
        OTHER => other,
    }
    VersionedFunnel, "a funnel", [], {
        "name" => name,
        "identifier" => identifier,
        "comments" => comments,
        "position" => position,
        OTHER => other,
    }
    VersionedLabel, "a label", [], {
        "name" => name,
        "identifier" => identifier,
        "label" => label,
        "comments" => comments,
        "position" => position,
        "width" => width,
        "height" => height,
        "zIndex" => z_index,
        OTHER => other,
    }
    VersionedParameterContext, "a parameter context", [], {
        "name" => name,
        "description" => description,
        "inheritedParameterContexts" => inherited_parameter_contexts,
        "parameters" => parameters,
        OTHER => other,
    }
    VersionedParameter, "a parameter", [], {
        "name" => name,
        "description" => description,
        "sensitive" => sensitive,
        "value" => value,
        "fromEnvironment" => from_environment,
        "fromFile" => from_file,
        OTHER => other,
    }
    ConnectableComponent, "the end of a connection", [], {
        "id" => id,
        "type" => kind,
        "groupId" => group_id,
    }
    Bundle, "a bundle", [], {
        "group" => group,
        "artifact" => artifact,
        "version" => version,
    }
    Position, "a position", [], {
        "x" => x,
        "y" => y,
    }
}

pub(crate) fn has_field<T: Record>(name: &str) -> bool {
    T::FIELDS.iter().any(|field| field.name == name) || T::links().any(|link| link == name)
}

/// Where a record and its fields are in the file.
pub(super) struct Place<'n> {
    pub span: Span,
    pub fields: Vec<(&'static str, &'n Entry<'n>)>,
}

impl<'n> Place<'n> {
    pub(super) fn get(&self, name: &str) -> Option<&'n Entry<'n>> {
        self.fields.iter().find(|(known, _)| *known == name).map(|(_, entry)| *entry)
    }
}

/// Reads a record. A field with a mistake keeps its default, so that checking can go on.
pub(super) fn read_record<'n, T: Record>(
    node: &'n Node<'n>,
    report: &mut Report,
) -> Option<(T, Place<'n>)> {
    let entries = node.entries(report)?;
    let names = T::FIELDS.iter().map(|field| field.name).chain(T::links());
    let mut place = Place { span: node.span, fields: Vec::with_capacity(entries.len()) };
    let mut unknown = Vec::new();
    for entry in entries {
        match names.clone().find(|name| *name == entry.key) {
            Some(name) => place.fields.push((name, entry)),
            None => unknown.push(entry),
        }
    }
    for entry in unknown {
        let near = report.speller.nearest(&entry.key, names.clone());
        let help = near.map(did_you_mean).or_else(|| misplaced::<T>(&entry.key));
        report.add(
            entry.key_span,
            format!("{} has no field {}", T::NOUN, Quoted(&entry.key)),
            help,
        );
        // Read as what was meant, it causes no further mistakes.
        place
            .fields
            .extend(near.filter(|near| place.get(near).is_none()).map(|near| (near, entry)));
    }
    let mut record = T::default();
    for field in T::FIELDS {
        if let Some(entry) = place.get(field.name) {
            (field.read)(&mut record, &entry.value, report);
        }
    }
    if let Some(Body::Map(others)) = place.get(OTHER).map(|entry| &entry.value.body) {
        let is_known = |key| key == "groupIdentifier" || names.clone().any(|name| name == key);
        for entry in others.iter().filter(|entry| is_known(&*entry.key)) {
            let message = format!("{} does not belong in {OTHER}", Quoted(&entry.key));
            report.add(entry.key_span, message, None);
        }
    }
    Some((record, place))
}

/// Help for a key that would be right at another level of indentation.
fn misplaced<T: Record>(key: &str) -> Option<String> {
    let takes_properties = T::FIELDS.iter().any(|field| field.name == "properties");
    if T::NOUN == FlowSnapshot::NOUN
        && (key == "name" || CHILDREN.iter().any(|(list, _)| *list == key))
    {
        Some("it belongs under 'flowContents'".to_owned())
    } else if takes_properties && key.starts_with(char::is_uppercase) {
        Some("a property belongs under 'properties'".to_owned())
    } else {
        None
    }
}

/// The fields of a record that differ from the default; of a position, both.
pub(super) fn write_record<T: Record>(record: &T) -> Mapping {
    let default = (T::NOUN != Position::NOUN).then(T::default);
    let written =
        |field: &Field<T>| Some((field.name.into(), (field.write)(record, default.as_ref())?));
    T::FIELDS.iter().filter_map(written).collect()
}

impl<T: Record> FieldValue for T {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        read_record(node, report).map(|(record, _)| record)
    }

    fn write(&self) -> Value {
        write_record(self).into()
    }
}

/// Each context is named by its key, unless it says otherwise.
impl FieldValue for BTreeMap<String, VersionedParameterContext> {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        let contexts = node.entries(report)?.iter().filter_map(|Entry { key, value, .. }| {
            let (mut context, place) = read_record::<VersionedParameterContext>(value, report)?;
            if place.get("name").is_none() {
                context.name = key.to_string();
            }
            Some((key.to_string(), context))
        });
        Some(contexts.collect())
    }

    fn write(&self) -> Value {
        let contexts = self.iter().map(|(key, context)| {
            let mut fields = write_record(context);
            if context.name == *key {
                fields.shift_remove("name");
            } else {
                fields.insert("name".into(), context.name.write());
            }
            (key.write(), fields.into())
        });
        Mapping::from_iter(contexts).into()
    }
}
