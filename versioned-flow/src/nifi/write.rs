//! Writes a flow as the flow definition that NiFi imports.
//!
//! NiFi ignores fields that it does not know, but applies few defaults: it fails on a component
//! with no position or bundle, a connection with no limits, or a group that lacks a list.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use stoplog_api::flow::{ComponentKind as Kind, FlowSnapshot};
use stoplog_api::{ExtensionRegistry, PropertyKind};

use super::fields::{self, Defaults, REMOTE_GROUPS, SHARED_IDENTIFIER};
use super::limits::spell_out_limits;
use crate::yaml::CHILDREN;

/// Writes a flow as JSON, with its keys in order.
///
/// Like [`write_yaml`](crate::write_yaml), it writes the secrets that the flow holds.
pub fn write_json(flow: &FlowSnapshot, registry: &ExtensionRegistry) -> String {
    let mut flow = flow.clone();
    spell_out_limits(&mut flow.flow_contents);
    // Every key in the model is text, so nothing in it can be refused.
    let mut json = serde_json::to_value(flow).unwrap_or_else(|cause| unreachable!("{cause}"));
    fill_in(&mut json, fields::ENVELOPE_DEFAULTS);
    json["flowEncodingVersion"] = "1.0".into();
    for context in json["parameterContexts"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        context["componentType"] = "PARAMETER_CONTEXT".into();
        items(&mut context["parameters"]).for_each(|it| fill_in(it, fields::PARAMETER_DEFAULTS));
    }
    let external = json["externalControllerServices"].as_object().into_iter().flat_map(Map::keys);
    let (services, shared, names) = (external.cloned().collect(), HashMap::new(), HashMap::new());
    let mut writer = Writer { registry, services, shared, names };
    writer.survey(&json["flowContents"], Kind::Group);
    writer.component(&mut json["flowContents"], Kind::Group, 0);
    serde_json::to_string_pretty(&json).unwrap_or_else(|cause| unreachable!("{cause}")) + "\n"
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn or_insert(object: &mut Value, key: &str, value: impl FnOnce() -> Value) {
    if object[key].is_null() {
        object[key] = value();
    }
}

fn fill_in(object: &mut Value, defaults: Defaults) {
    for (key, json) in defaults {
        or_insert(object, key, || json.parse().unwrap_or_default());
    }
}

struct Writer<'a> {
    registry: &'a ExtensionRegistry,
    /// The identifiers of services, in the flow or outside it.
    services: HashSet<String>,
    /// The identifiers that were made unique, and what they were.
    shared: HashMap<String, Value>,
    /// By identifier. NiFi looks for a remote port by its name.
    names: HashMap<String, Value>,
}

impl Writer<'_> {
    fn survey(&mut self, component: &Value, kind: Kind) {
        let identifier = || text(&component["identifier"]).to_owned();
        self.shared.extend(component.get(SHARED_IDENTIFIER).map(|it| (identifier(), it.clone())));
        if kind == Kind::Service {
            self.services.insert(identifier());
        } else if kind.connectable().is_some() {
            self.names.insert(identifier(), component["name"].clone());
        } else if kind == Kind::Group {
            for (list, kind) in CHILDREN {
                each(&component[list]).for_each(|child| self.survey(child, kind));
            }
            for remote in each(&component[REMOTE_GROUPS]) {
                let ports = each(&remote["inputPorts"]).chain(each(&remote["outputPorts"]));
                ports.for_each(|port| self.survey(port, Kind::InputPort));
            }
        }
    }

    fn restore(&self, reference: Option<&mut Value>) {
        if let Some(reference) = reference
            && let Some(shared) = self.shared.get(text(reference))
        {
            reference.clone_from(shared);
        }
    }

    /// `place` counts the components of its group that have been given a position.
    fn component(&self, component: &mut Value, kind: Kind, place: usize) {
        const COLUMNS: usize = 4;
        if !matches!(kind, Kind::Service | Kind::Connection) {
            let (x, y) = ((place % COLUMNS * 640) as f64, (place / COLUMNS * 280) as f64);
            or_insert(component, "position", || json!({"x": x, "y": y}));
        }
        let component_type = match kind {
            Kind::Group => {
                self.children(component);
                "PROCESS_GROUP"
            }
            Kind::Service => {
                self.configuration(component, kind);
                if component["scheduledState"] == "DISABLED" {
                    component[fields::KEEP_DISABLED] = true.into();
                }
                component["scheduledState"] = "DISABLED".into();
                component["controllerServiceApis"] = json!([]);
                "CONTROLLER_SERVICE"
            }
            Kind::Processor => {
                self.configuration(component, kind);
                "PROCESSOR"
            }
            Kind::Connection => {
                self.ends(component);
                "CONNECTION"
            }
            Kind::Label => {
                fill_in(component, &[("width", "150.0"), ("height", "150.0")]);
                "LABEL"
            }
            Kind::InputPort => "INPUT_PORT",
            Kind::OutputPort => "OUTPUT_PORT",
            Kind::Funnel => "FUNNEL",
        };
        component["componentType"] = component_type.into();
        fill_in(component, fields::defaults(kind));
        self.restore(component.get_mut("identifier"));
        self.restore(component.get_mut("groupIdentifier"));
        remove(component, SHARED_IDENTIFIER);
        remove(component, fields::POINTER_ONLY);
        if let Some(Value::Object(unread)) = remove(component, fields::UNSUPPORTED) {
            unread.into_iter().for_each(|(field, value)| component[field] = value);
        }
    }

    fn children(&self, group: &mut Value) {
        let mut place = 0;
        for (list, kind) in CHILDREN {
            or_insert(group, list, || json!([]));
            for child in items(&mut group[list]) {
                let is_placed = kind == Kind::Service || child.get("position").is_some();
                self.component(child, kind, place);
                place += usize::from(!is_placed && kind != Kind::Connection);
            }
        }
    }

    /// Descriptors are written for the properties of which NiFi asks them something.
    fn configuration(&self, component: &mut Value, kind: Kind) {
        or_insert(component, "bundle", || json!({}));
        for (key, placeholder) in fields::NO_BUNDLE {
            if text(&component["bundle"][key]).is_empty() {
                component["bundle"][key] = placeholder.into();
            }
        }
        let known = match kind {
            Kind::Service => {
                self.registry.service(text(&component["type"])).map(|it| it.properties)
            }
            _ => self.registry.processor(text(&component["type"])).map(|it| it.properties),
        };
        let declared = |name: &str| known?.find(name);
        let marked = remove(component, "sensitiveDynamicPropertyNames").unwrap_or_default();
        let marked: HashSet<_> = each(&marked).map(text).collect();
        let mut descriptors = Map::new();
        let mut describe = |name: &str, is_service: bool| {
            let sensitive = marked.contains(name) || declared(name).is_some_and(|it| it.sensitive);
            if is_service || sensitive {
                let descriptor = json!({
                    "name": name,
                    "displayName": name,
                    "identifiesControllerService": is_service,
                    "sensitive": sensitive,
                    "dynamic": known.is_some() && declared(name).is_none(),
                });
                descriptors.insert(name.to_owned(), descriptor);
            }
        };
        marked.iter().for_each(|name| describe(name, false));
        for (name, value) in component["properties"].as_object_mut().into_iter().flatten() {
            let is_declared_so =
                |it: &stoplog_api::PropertyDescriptor| matches!(it.kind, PropertyKind::Service(_));
            let is_service = declared(name).is_some_and(is_declared_so);
            describe(name, is_service || self.services.contains(text(value)));
            self.restore(Some(value));
        }
        component["propertyDescriptors"] = descriptors.into();
    }

    fn ends(&self, connection: &mut Value) {
        // The one relationship of a port or a funnel has no name.
        if connection["source"]["type"] != "PROCESSOR" {
            connection["selectedRelationships"] = json!([""]);
        }
        for role in ["source", "destination"] {
            let end = &mut connection[role];
            end["name"] = self.names.get(text(&end["id"])).cloned().unwrap_or_else(|| "".into());
            self.restore(end.get_mut("id"));
            self.restore(end.get_mut("groupId"));
        }
    }
}
