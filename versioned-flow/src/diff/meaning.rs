//! Brings a component into the one form that all ways of writing it share.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use stoplog_api::flow::{
    Choice, Component, FlowSnapshot, VersionedConnection, VersionedParameterContext,
};
use stoplog_api::{DataSize, ExtensionRegistry, PropertyKind, TimePeriod};

use super::fields::reference;
use crate::index::{Index, properties_of};
use crate::outline::{DEFAULT_COUNT, DEFAULT_SIZE, Limits, path};

const DRAWING: [&str; 7] =
    ["position", "bends", "labelIndex", "zIndex", "width", "height", "style"];
/// Fields that say where a file came from, or that follow from others.
const BOOKKEEPING: [&str; 7] = [
    "identifier",
    "instanceIdentifier",
    "groupIdentifier",
    "componentType",
    "bundle",
    "propertyDescriptors",
    "controllerServiceApis",
];
const SETS: [&str; 4] = [
    "selectedRelationships",
    "autoTerminatedRelationships",
    "retriedRelationships",
    "sensitiveDynamicPropertyNames",
];

pub(super) struct Meaning {
    pub fields: Value,
    pub drawing: Map<String, Value>,
}

/// One of the two flows.
pub(super) struct Side<'a> {
    pub index: &'a Index<'a>,
    pub registry: &'a ExtensionRegistry,
    /// For the first flow: each component's identifier in the second, and that flow.
    pub partners: Option<(&'a HashMap<&'a str, &'a str>, &'a Index<'a>)>,
}

impl<'a> Side<'a> {
    pub(super) fn meaning(&self, component: &'a Component) -> Meaning {
        let mut meaning = plain_meaning(component, Limits::of(component, self.index));
        let fields = &mut meaning.fields;
        fields["group"] = component.group_identifier().map(|group| self.reference(group)).into();
        if let Component::Connection(it) = component {
            fields["source"] = self.reference(&it.source.id);
            fields["destination"] = self.reference(&it.destination.id);
        }
        if let Some((values, known)) = properties_of(component, self.registry) {
            let set = values.iter().filter_map(|(name, value)| {
                let declared = known.and_then(|known| known.find(name));
                let spelt = |value| respelt(value, declared.map(|it| it.kind));
                let meant = match self.index.get(value) {
                    Some(Component::Service(_)) => self.reference(value),
                    _ => spelt(value).into(),
                };
                let default = declared.and_then(|it| it.default).map(spelt);
                default.is_none_or(|default| meant != default).then_some((name, meant))
            });
            fields["properties"] = set.collect();
        }
        meaning
    }

    /// The fields that are not at their defaults, and that the component's path does not give.
    pub(super) fn set_fields(&self, component: &'a Component) -> Value {
        let blank = match component {
            Component::Group(_) => Component::Group(Default::default()),
            Component::Service(_) => Component::Service(Default::default()),
            Component::Processor(_) => Component::Processor(Default::default()),
            Component::InputPort(_) | Component::OutputPort(_) => {
                Component::InputPort(Default::default())
            }
            Component::Funnel(_) => Component::Funnel(Default::default()),
            Component::Label(_) => Component::Label(Default::default()),
            Component::Connection(_) => Component::Connection(VersionedConnection::default()),
        };
        let defaults = plain_meaning(&blank, Limits::default()).fields;
        let fields = into_fields(self.meaning(component).fields).into_iter();
        let is_in_path = |name: &str| matches!(name, "name" | "group" | "source" | "destination");
        fields.filter(|(name, value)| !is_in_path(name) && defaults[name] != *value).collect()
    }

    fn reference(&self, identifier: &str) -> Value {
        let name = self.index.get(identifier).map(|it| path(it, self.index));
        let name = name.unwrap_or_else(|| identifier.to_owned());
        match self
            .partners
            .map(|(partners, other)| (partners.get(identifier), other.get(identifier)))
        {
            Some((Some(partner), _)) => reference(partner, &name),
            // The other flow uses the identifier for something else.
            Some((None, Some(_))) => reference(&format!("\0{identifier}"), &name),
            _ => reference(identifier, &name),
        }
    }
}

/// All that can be told from the component alone.
fn plain_meaning(component: &Component, limits: Limits) -> Meaning {
    let tagged = into_fields(json!(component));
    let mut fields = tagged.into_iter().map(|(_, it)| into_fields(it)).next().unwrap_or_default();
    let drawing = DRAWING.iter().filter_map(|name| fields.remove_entry(*name)).collect();
    let mut fields = tidied(fields.into());
    for name in SETS {
        if let Some(Value::Array(items)) = fields.get_mut(name) {
            items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
            items.dedup();
        }
    }
    // A node starts whatever a file does not disable.
    if fields["scheduledState"] == "RUNNING" {
        fields["scheduledState"] = "ENABLED".into();
    }
    // NiFi's files state every limit, and hand-written ones only those that are unusual.
    let mut state_limits = |[count, size, expiration, budget]: [&str; 4]| {
        fields[count] = limits.count.unwrap_or(DEFAULT_COUNT).into();
        fields[size] = json!(limits.size.unwrap_or(DEFAULT_SIZE));
        fields[expiration] = json!(limits.expiration.unwrap_or_default());
        fields[budget] = json!(limits.budget);
    };
    match component {
        Component::Group(_) => state_limits([
            "defaultBackPressureObjectThreshold",
            "defaultBackPressureDataSizeThreshold",
            "defaultFlowFileExpiration",
            "defaultMetadataHeapSwapBudget",
        ]),
        Component::Connection(it) => {
            state_limits([
                "backPressureObjectThreshold",
                "backPressureDataSizeThreshold",
                "flowFileExpiration",
                "metadataHeapSwapBudget",
            ]);
            fields["prioritizers"] = it.prioritizers.iter().map(|it| it.short_name()).collect();
        }
        Component::Processor(it) => {
            let period = respelt(&it.scheduling_period, Some(PropertyKind::TimePeriod));
            fields["schedulingPeriod"] = period.into();
            fields["type"] = type_name(&it.type_name).into();
        }
        Component::Service(it) => fields["type"] = type_name(&it.type_name).into(),
        _ => {}
    }
    Meaning { fields, drawing }
}

/// NiFi's own classes are known by their short names, and some have moved between packages.
fn type_name(name: &str) -> &str {
    if name.starts_with("org.apache.nifi.") { ExtensionRegistry::short_name(name) } else { name }
}

fn respelt(value: &str, kind: Option<PropertyKind>) -> String {
    let respelt = match kind {
        Some(PropertyKind::DataSize) => value.parse::<DataSize>().ok().map(|it| it.to_string()),
        Some(PropertyKind::TimePeriod) => value.parse::<TimePeriod>().ok().map(|it| it.to_string()),
        Some(PropertyKind::Integer(..)) => {
            value.trim().parse::<i64>().ok().map(|it| it.to_string())
        }
        Some(PropertyKind::Boolean) => {
            value.trim().to_ascii_lowercase().parse::<bool>().ok().map(|it| it.to_string())
        }
        _ => None,
    };
    respelt.unwrap_or_else(|| value.to_owned())
}

/// What can be compared of two drawings. A file that gives a component no place has not moved it.
pub(super) fn comparable(before: Map<String, Value>, after: Map<String, Value>) -> (Value, Value) {
    let shared = |own: &Map<_, Value>, other: &Map<String, _>| {
        let fields = own.iter().filter(|(name, _)| other.contains_key(*name));
        fields.map(|(name, value): (&String, _)| (name.clone(), points(value))).collect()
    };
    (shared(&before, &after), shared(&after, &before))
}

fn points(value: &Value) -> Value {
    match (value, value["x"].as_f64(), value["y"].as_f64()) {
        (Value::Array(items), ..) => items.iter().map(points).collect(),
        (_, Some(x), Some(y)) => format!("({}, {})", x.round() + 0.0, y.round() + 0.0).into(),
        _ => value.clone(),
    }
}

pub(super) fn of_context(context: &VersionedParameterContext) -> Value {
    let mut fields = into_fields(tidied(json!(context)));
    fields.remove("name");
    fields.into()
}

pub(super) fn of_file(flow: &FlowSnapshot) -> Value {
    const ORIGIN: [&str; 6] =
        ["snapshotMetadata", "flow", "bucket", "latest", "flowEncodingVersion", "encodingVersion"];
    let fields = flow.other.iter().filter(|(name, _)| !ORIGIN.contains(&name.as_str()));
    tidied(fields.map(|(name, value)| (name.clone(), value.clone())).collect())
}

fn into_fields(value: Value) -> Map<String, Value> {
    if let Value::Object(fields) = value { fields } else { Map::new() }
}

/// Drops bookkeeping and empty fields, and turns lists of named things into mappings, so that
/// their order does not matter. Keys and values that users choose stay as they are.
fn tidied(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter_map(|(name, value)| match name.as_str() {
                "properties" | "variables" | "value" => Some((name, value)),
                _ if BOOKKEEPING.contains(&name.as_str()) || DRAWING.contains(&name.as_str()) => {
                    None
                }
                _ if value == "" || value.as_array().is_some_and(Vec::is_empty) => None,
                _ => Some((name, tidied(value))),
            });
            kept.collect()
        }
        Value::Array(items) => {
            let names = HashSet::<_>::from_iter(items.iter().filter_map(|it| it["name"].as_str()));
            if names.len() < items.len() {
                return items.into_iter().map(tidied).collect();
            }
            let named = items.into_iter().map(into_fields).filter_map(|mut fields| {
                Some((fields.remove("name")?.as_str()?.to_owned(), tidied(fields.into())))
            });
            named.collect()
        }
        other => other,
    }
}
