//! A JSON Schema for flow files, made from the same tables that read them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use stoplog_api::flow::{
    BackoffMechanism, BulletinLevel, Choice, ComponentKind, ConnectableComponent, ConnectableType,
    ExecutionNode, FlowSnapshot, LoadBalanceCompression, LoadBalanceStrategy, OtherFields,
    Prioritizer, PropertyValues, ScheduledState, SchedulingStrategy, VersionedConnection,
    VersionedControllerService, VersionedFunnel, VersionedLabel, VersionedParameterContext,
    VersionedPort, VersionedProcessGroup, VersionedProcessor,
};
use stoplog_api::{
    DataSize, ExtensionRegistry, Properties, PropertyDescriptor, PropertyKind, TimePeriod,
};

use super::fields::{CHILDREN, Record};

const NUMBER: &str = r"[0-9.,]*[0-9]\.?\s*";
const SIZE_UNIT: &str = "(kb|mb|gb|tb|kib|mib|gib|tib|b|bytes?)";
const PERIOD_UNIT: &str = "(ns|nanos?|nanoseconds?|ms|msecs?|millis?|milliseconds?|s|secs?|seconds?|m|\
                           mins?|minutes?|h|hrs?|hours?|d|days?|w|wks?|weeks?)";

/// A JSON Schema (draft 7) for flow files in YAML, with the properties of the registry's types.
pub fn json_schema(registry: &ExtensionRegistry) -> Value {
    let name_of = |kind: ComponentKind| kind.to_string().replace(' ', "-");
    let processors =
        registry.processors().iter().map(|it| (it.type_name, it.description, it.properties));
    let services =
        registry.services().iter().map(|it| (it.type_name, it.description, it.properties));
    let (processors, services) = (Vec::from_iter(processors), Vec::from_iter(services));

    let mut group = VersionedProcessGroup::schema();
    let mut definitions = json!({
        "text": { "type": ["string", "number", "boolean", "null"] },
        "size": measure(SIZE_UNIT, "a size, such as 10 MB"),
        "period": measure(PERIOD_UNIT, "a period, such as 30 sec"),
        "placeholder": { "type": "string", "pattern": r"[$#]\{" },
    });
    for (list, kind) in CHILDREN {
        group["properties"][list] = list_of(defined(&name_of(kind)));
        definitions[name_of(kind)] = match kind {
            ComponentKind::Group => continue,
            ComponentKind::Processor => typed(VersionedProcessor::schema(), &processors),
            ComponentKind::Service => typed(VersionedControllerService::schema(), &services),
            ComponentKind::InputPort | ComponentKind::OutputPort => VersionedPort::schema(),
            ComponentKind::Funnel => VersionedFunnel::schema(),
            ComponentKind::Label => VersionedLabel::schema(),
            ComponentKind::Connection => connection(),
        };
    }
    definitions[name_of(ComponentKind::Group)] = group;

    let mut file = FlowSnapshot::schema();
    file["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    file["title"] = "A Stoplog flow".into();
    file["properties"]["flowContents"] = defined(&name_of(ComponentKind::Group));
    file["required"] = json!(["flowContents"]);
    file["definitions"] = definitions;
    file
}

fn defined(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}

/// JSON Schema's patterns have no flag for ignoring case.
fn in_any_case(pattern: &str) -> String {
    let either = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase()),
        false => c.to_string(),
    };
    pattern.chars().map(either).collect()
}

fn measure(unit: &str, description: &str) -> Value {
    let pattern = format!(r"^\s*{NUMBER}{}\s*$", in_any_case(unit));
    json!({ "description": description, "type": ["string", "null"], "pattern": pattern })
}

/// A single item needs no brackets.
fn list_of(item: Value) -> Value {
    json!({ "if": { "type": ["array", "null"] }, "then": { "items": item }, "else": item })
}

fn connection() -> Value {
    let mut schema = VersionedConnection::schema();
    let by_fields = ConnectableComponent::schema();
    for end in VersionedConnection::links() {
        let by_name = json!({ "type": ["string", "number", "boolean"] });
        schema["properties"][end] =
            json!({ "if": { "type": "object" }, "then": by_fields, "else": by_name });
    }
    schema["required"] = VersionedConnection::links().collect();
    schema
}

/// Any type is accepted, as a flow may hold those that Stoplog lacks. Known ones are suggested.
fn typed(mut schema: Value, types: &[(&str, &str, Properties)]) -> Value {
    let short = ExtensionRegistry::short_name;
    let suggested =
        types.iter().map(|(name, about, _)| json!({ "const": short(name), "description": about }));
    schema["properties"]["type"] =
        json!({ "anyOf": Value::from_iter(suggested.chain([json!({ "type": "string" })])) });
    schema["required"] = json!(["type"]);
    let cases = types.iter().map(|(name, _, properties)| {
        json!({
            "if": { "properties": { "type": { "enum": [short(name), name] } }, "required": ["type"] },
            "then": { "properties": { "properties": properties_of_type(properties) } },
        })
    });
    if !types.is_empty() {
        schema["allOf"] = cases.collect();
    }
    schema
}

fn properties_of_type(properties: &Properties) -> Value {
    let mut by_name = Map::new();
    for declared in properties.declared {
        by_name.insert(declared.name.to_owned(), property(declared));
        let former =
            json!({ "description": format!("Now '{}'", declared.name), "doNotSuggest": true });
        by_name
            .extend(declared.former_names.iter().map(|name| ((*name).to_owned(), former.clone())));
    }
    json!({ "properties": by_name, "additionalProperties": properties.dynamic.is_some() })
}

fn property(declared: &PropertyDescriptor) -> Value {
    let literal = match declared.kind {
        PropertyKind::Boolean => {
            Some(json!({ "type": ["boolean", "string"], "pattern": in_any_case("^(true|false)$") }))
        }
        PropertyKind::Integer(least, most) => Some(json!({
            "type": ["integer", "string"], "pattern": "^[-+]?[0-9]+$", "minimum": least, "maximum": most,
        })),
        PropertyKind::DataSize => Some(DataSize::schema()),
        PropertyKind::TimePeriod => Some(TimePeriod::schema()),
        PropertyKind::OneOf(choices) => {
            // Without quotes, YAML makes booleans and numbers of some.
            let unquoted = choices.iter().filter_map(|choice| serde_json::from_str(choice).ok());
            Some(
                json!({ "enum": Value::from_iter(choices.iter().map(|it| json!(it)).chain(unquoted)) }),
            )
        }
        _ => None,
    };
    let mut schema = json!({ "description": declared.description });
    if let Some(literal) = literal.filter(|_| !declared.sensitive) {
        schema["anyOf"] = json!([literal, defined("placeholder"), { "enum": ["", null] }]);
    }
    if let Some(default) = declared.default {
        schema["default"] = default.into();
    }
    schema
}

/// A type of field that can say what it accepts. Any field may be left blank.
pub(super) trait Described {
    fn schema() -> Value;
}

/// The schema of whichever member a closure picks.
pub(super) fn of_member<R, T: Described>(_: fn(&R) -> &T) -> Value {
    T::schema()
}

impl<T: Record> Described for T {
    fn schema() -> Value {
        let fields = Value::from_iter(T::FIELDS.iter().map(|field| (field.name, (field.schema)())));
        json!({ "description": T::NOUN, "type": "object", "properties": fields, "additionalProperties": false })
    }
}

impl<T: Described> Described for Option<T> {
    fn schema() -> Value {
        T::schema()
    }
}

impl<T: Described> Described for Vec<T> {
    fn schema() -> Value {
        list_of(T::schema())
    }
}

fn mapping_of(value: Value) -> Value {
    json!({ "type": ["object", "null"], "additionalProperties": value })
}

fn choice<T: Choice>() -> Value {
    let full = T::ALL.iter().map(|it| it.as_str()).filter(|name| name.contains('.'));
    let names = T::ALL.iter().map(|it| it.short_name()).chain(full);
    json!({ "enum": Value::from_iter(names.map(Value::from).chain([Value::Null])) })
}

macro_rules! described {
    ($($($type:ty),+ => $schema:expr;)+) => {$($(
        impl Described for $type {
            fn schema() -> Value {
                $schema
            }
        }
    )+)+};
}

described! {
    String => defined("text");
    DataSize => defined("size");
    TimePeriod => defined("period");
    bool => json!({ "type": ["boolean", "null"] });
    f64 => json!({ "type": ["number", "null"] });
    i64 => json!({ "type": ["integer", "null"] });
    u32, u64 => json!({ "type": ["integer", "null"], "minimum": 0 });
    PropertyValues, BTreeMap<String, String> => mapping_of(String::schema());
    BTreeMap<String, VersionedParameterContext> => mapping_of(VersionedParameterContext::schema());
    OtherFields => mapping_of(true.into());
    BackoffMechanism, BulletinLevel, ConnectableType, ExecutionNode, LoadBalanceCompression,
        LoadBalanceStrategy, Prioritizer, ScheduledState, SchedulingStrategy => choice::<Self>();
}
