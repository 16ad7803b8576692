//! Gives MiNiFi's `config.yml`, of any version and either agent, the field names of NiFi's JSON.

use std::collections::HashSet;

use stoplog_api::{ExtensionRegistry, TimePeriod};

use crate::diagnostics::{Report, Severity};
use crate::nifi::fields::{REMOTE_GROUPS, UNSUPPORTED};
use crate::tree::{Body, Entry, Node};
use crate::wording::Quoted;

const VERSION: &str = "MiNiFi Config Version";
const CONTROLLER: &str = "Flow Controller";

/// MiNiFi's names and NiFi's, for any kind of component.
const NAMES: &[(&str, &str)] = &[
    ("id", "identifier"),
    ("comment", "comments"),
    ("class", "type"),
    ("Properties", "properties"),
    ("annotation data", "annotationData"),
    ("max concurrent tasks", "concurrentlySchedulableTaskCount"),
    ("scheduling strategy", "schedulingStrategy"),
    ("scheduling period", "schedulingPeriod"),
    ("penalization period", "penaltyDuration"),
    ("yield period", "yieldDuration"),
    ("bulletin level", "bulletinLevel"),
    ("auto-terminated relationships list", "autoTerminatedRelationships"),
    ("source relationship names", "selectedRelationships"),
    ("source relationship name", "selectedRelationships"),
    ("max work queue size", "backPressureObjectThreshold"),
    ("max work queue data size", "backPressureDataSizeThreshold"),
    ("flowfile expiration", "flowFileExpiration"),
    ("queue prioritizer class", "prioritizers"),
    ("url", "targetUris"),
    ("timeout", "communicationsTimeout"),
    ("transport protocol", "transportProtocol"),
    ("local network interface", "localNetworkInterface"),
    ("proxy host", "proxyHost"),
    ("proxy port", "proxyPort"),
    ("proxy user", "proxyUser"),
    ("proxy password", "proxyPassword"),
    ("use compression", "useCompression"),
    ("Parameter Context Name", "parameterContextName"),
    ("Parameters", "parameters"),
    ("inherits", "inheritedParameterContexts"),
];

/// The lists of a group or a remote group.
const LISTS: &[(&str, &str)] = &[
    ("Processors", "processors"),
    ("Controller Services", "controllerServices"),
    ("Connections", "connections"),
    ("Funnels", "funnels"),
    ("Input Ports", "inputPorts"),
    ("Output Ports", "outputPorts"),
    ("Process Groups", "processGroups"),
    ("Remote Process Groups", REMOTE_GROUPS),
    ("Remote Processing Groups", REMOTE_GROUPS),
];

/// InvokeHTTP's relationships in the C++ agent, and in NiFi.
const HTTP_RELATIONSHIPS: [(&str, &str); 5] = [
    ("success", "Original"),
    ("response", "Response"),
    ("retry", "Retry"),
    ("no retry", "No Retry"),
    ("failure", "Failure"),
];

/// The sections that configure the agent, not its flow.
const AGENT_SETTINGS: [&str; 7] = [
    "Component Status Repository",
    "Content Repository",
    "Core Properties",
    "FlowFile Repository",
    "NiFi Properties Overrides",
    "Provenance Repository",
    "Security Properties",
];

pub(crate) fn is_config(tree: &Node<'_>) -> bool {
    let has = |key| tree.get(key).is_some();
    !has("flowContents")
        && (has(VERSION) || has(CONTROLLER) || (has("Processors") && has("Connections")))
}

pub(crate) fn to_nifi<'t>(
    mut root: Node<'t>,
    registry: &ExtensionRegistry,
    report: &mut Report,
) -> Node<'t> {
    root.take(VERSION);
    root.retain(|Entry { key, key_span, value }| {
        let is_setting = AGENT_SETTINGS.contains(&&**key);
        if is_setting && !value.is_empty() {
            let message = format!("{} is about the agent, and is not read", Quoted(key));
            let help = Some("a node takes its settings from --properties and --set".to_owned());
            report.say(Severity::Note, *key_span, message, help, None);
        }
        !is_setting
    });
    if let Some(mut controller) = root.take(CONTROLLER) {
        for field in ["id", "name", "comment"] {
            controller.take(field).into_iter().for_each(|value| root.put(field, value));
        }
    }
    let mut flow = Node::map(root.span, []);
    let mut tasks = Vec::new();
    for section in ["Reporting Tasks", "Provenance Reporting"] {
        let mut section_tasks = root.take(section).unwrap_or_default();
        for task in section_tasks.items_mut().iter_mut().filter(|task| !task.is_empty()) {
            rename(task);
            if task.get("name").is_none() {
                task.put("name", Node::string(task.span, section));
            }
            tasks.push(std::mem::take(task));
        }
    }
    let span = tasks.first().map_or(root.span, |task| task.span);
    flow.put("reportingTasks", Node::list_of(span, tasks));
    if let Some(mut contexts) = root.take("Parameter Contexts") {
        contexts.items_mut().iter_mut().for_each(rename);
        flow.put("parameterContexts", contexts);
    }
    component(&mut root, "processGroups", registry);
    flow.put("flowContents", root);
    flow
}

fn rename(node: &mut Node<'_>) {
    // MiNiFi's own tools write '' for a field that is not set.
    node.retain(|field| !(field.value.is_null() || field.value.is_empty()) || field.key == "name");
    for (theirs, ours) in NAMES.iter().chain(LISTS) {
        if node.get(ours).is_none() {
            node.rename(theirs, ours);
        }
    }
}

fn component(node: &mut Node<'_>, list: &str, registry: &ExtensionRegistry) {
    rename(node);
    match list {
        "processors" | "controllerServices" => configuration(node, list == "processors", registry),
        "connections" => connection(node),
        REMOTE_GROUPS if node.get("identifier").is_none() => {
            let name = node.str("name").or(node.str("targetUris")).unwrap_or_default().to_owned();
            node.put("identifier", Node::string(node.span, name));
        }
        _ => {}
    }
    let mut lists = Vec::from_iter(LISTS.iter().map(|(_, list)| *list));
    lists.dedup();
    for list in lists {
        node.list_mut(list).iter_mut().for_each(|child| component(child, list, registry));
    }
    rename_relationships(node);
}

fn rename_relationships(group: &mut Node<'_>) {
    let rename = |names: &mut [Node<'_>]| {
        for name in names {
            let known = HTTP_RELATIONSHIPS.iter().find(|(theirs, _)| name.as_str() == Some(theirs));
            known.into_iter().for_each(|(_, ours)| *name = Node::string(name.span, *ours));
        }
    };
    let mut callers = HashSet::new();
    for processor in group.list_mut("processors") {
        if processor.str("type").map(ExtensionRegistry::short_name) == Some("InvokeHTTP") {
            let ends = ["identifier", "name"].into_iter().filter_map(|field| processor.str(field));
            callers.extend(ends.map(str::to_owned));
            rename(processor.list_mut("autoTerminatedRelationships"));
        }
    }
    for connection in group.list_mut("connections") {
        let source = connection.get("source").and_then(|end| end.str("id").or(end.as_str()));
        if source.is_some_and(|source| callers.contains(source)) {
            rename(connection.list_mut("selectedRelationships"));
        }
    }
}

fn configuration(node: &mut Node<'_>, is_processor: bool, registry: &ExtensionRegistry) {
    let span = node.span;
    // The bundle says where the component came from.
    node.put("bundle", Node::map(span, [("group", Node::string(span, "org.apache.nifi.minifi"))]));
    // The C++ agent has packages of its own, and goes by the last part of a name alone.
    if let Some(class) = node.get_mut("type")
        && let Some(name) = class.as_str().filter(|name| name.starts_with("org.apache.nifi."))
    {
        let short = ExtensionRegistry::short_name(name);
        let known = match is_processor {
            true => registry.processor(short).map(|known| known.type_name),
            false => registry.service(short).map(|known| known.type_name),
        };
        known.into_iter().for_each(|known| *class = Node::string(class.span, known));
    }
    if let Some(properties) = node.get_mut("properties") {
        properties.retain(|property| !property.value.is_null());
        for Entry { value, .. } in properties.entries_mut() {
            // The C++ agent also takes a list of `value:` entries.
            if let Body::List(values) = &mut value.body
                && let [only] = &mut values[..]
                && let Some(only) = only.take("value")
            {
                *value = only;
            }
        }
    }
    // NiFi does not know all of MiNiFi's units.
    if let Some(period) = node.get_mut("schedulingPeriod")
        && let Some(Ok(parsed)) = period.as_str().map(str::parse::<TimePeriod>)
    {
        *period = Node::string(period.span, parsed.to_string());
    }
    if let Some(nanos) = node.take("run duration nanos") {
        let millis = nanos.as_str().and_then(|text| text.parse::<u64>().ok());
        let millis = millis.map(|it| Node::string(nanos.span, (it / 1_000_000).to_string()));
        node.put("runDurationMillis", millis.unwrap_or(nanos));
    }
}

fn connection(node: &mut Node<'_>) {
    for (role, by_identifier, by_name) in [
        ("source", "source id", "source name"),
        ("destination", "destination id", "destination name"),
    ] {
        let identified = node.take(by_identifier).map(|id| Node::map(id.span, [("id", id)]));
        identified.or(node.take(by_name)).into_iter().for_each(|end| node.put(role, end));
    }
    match node.str("drop empty") {
        Some(value) if value.eq_ignore_ascii_case("true") => {
            node.move_into(UNSUPPORTED, "drop empty")
        }
        _ => drop(node.take("drop empty")),
    }
}
