//! Gives NiFi's tree the shape of Stoplog's YAML: no noise, a fixed order, and the fields that the
//! model does not name set apart. Anything of an unexpected shape is left for the reader to report.

use stoplog_api::flow::{
    Choice, ComponentKind as Kind, FlowSnapshot, Prioritizer, VersionedConnection,
    VersionedControllerService, VersionedFunnel, VersionedLabel, VersionedParameter,
    VersionedParameterContext, VersionedPort, VersionedProcessGroup, VersionedProcessor,
};
use stoplog_api::{ExtensionRegistry, Properties, TimePeriod};

use super::fields::{self, Defaults, OTHER, UNSUPPORTED};
use super::references;
use crate::Format;
use crate::sensitive::MARKED;
use crate::tree::{Body, Entry, Node, without_point};
use crate::yaml::{CHILDREN, Record, has_field};

pub(crate) fn adapt(flow: &mut Node<'_>, format: Format, registry: &ExtensionRegistry) {
    if let Some(root) = flow.get_mut("flowContents") {
        references::resolve(root);
        Adapter { format, registry }.component(root, Kind::Group);
    }
    // A flow.json has lists where a definition has maps.
    key_by(flow.get_mut("parameterContexts"), "name");
    key_by(flow.get_mut("parameterProviders"), "identifier");
    for context in flow.get_mut("parameterContexts").map_or(&mut [][..], Node::entries_mut) {
        let parameters = context.value.list_mut("parameters");
        sort_by_name(parameters);
        for parameter in parameters {
            set_apart::<VersionedParameter>(parameter, fields::PARAMETER_DEFAULTS);
        }
        set_apart::<VersionedParameterContext>(&mut context.value, &[]);
    }
    set_apart::<FlowSnapshot>(flow, fields::ENVELOPE_DEFAULTS);
}

fn key_by(list: Option<&mut Node<'_>>, key: &str) {
    if let Some(list) = list
        && let Body::List(items) = &mut list.body
    {
        let entries = items.drain(..).map(|value| Entry {
            key: value.str(key).unwrap_or_default().to_owned().into(),
            key_span: value.span,
            value,
        });
        list.body = Body::Map(entries.collect());
    }
}

/// NiFi keeps these in hash sets, so their order in a file means nothing and may vary.
fn sort_by_name(nodes: &mut [Node<'_>]) {
    nodes.sort_by_cached_key(|node| {
        let name = node.as_str().or(node.str("name"));
        [name, node.str("identifier")].map(|text| text.map(str::to_owned))
    });
}

struct Adapter<'a> {
    format: Format,
    registry: &'a ExtensionRegistry,
}

impl Adapter<'_> {
    fn component(&self, node: &mut Node<'_>, kind: Kind) {
        let set_apart = match kind {
            Kind::Group => {
                self.group(node);
                set_apart::<VersionedProcessGroup>
            }
            Kind::Service => {
                self.service(node);
                set_apart::<VersionedControllerService>
            }
            Kind::Processor => {
                self.processor(node);
                set_apart::<VersionedProcessor>
            }
            Kind::Connection => {
                connection(node);
                set_apart::<VersionedConnection>
            }
            Kind::InputPort | Kind::OutputPort => set_apart::<VersionedPort>,
            Kind::Funnel => set_apart::<VersionedFunnel>,
            Kind::Label => set_apart::<VersionedLabel>,
        };
        for field in ["annotationData", "parameterContextName", "partitioningAttribute"] {
            if node.str(field) == Some("") {
                node.take(field);
            }
        }
        set_apart(node, fields::defaults(kind));
    }

    fn group(&self, group: &mut Node<'_>) {
        let is_empty = CHILDREN.iter().all(|(list, _)| group.list(list).is_empty());
        if is_empty && group.get(fields::COORDINATES).is_some() {
            group.put(fields::POINTER_ONLY, Node::literal(group.span, "true"));
        }
        for (list, kind) in CHILDREN {
            let children = group.list_mut(list);
            if kind != Kind::Connection {
                sort_by_name(children);
            }
            children.iter_mut().for_each(|child| self.component(child, kind));
        }
    }

    fn service(&self, service: &mut Node<'_>) {
        let known = service.str("type").and_then(|name| self.registry.service(name));
        configuration(service, known.map(|known| known.properties));
        // An export calls every service disabled, whatever its state was.
        if service.take(fields::KEEP_DISABLED).is_none() && self.format != Format::FlowJson {
            service.take("scheduledState");
        }
    }

    fn processor(&self, processor: &mut Node<'_>) {
        let known = processor.str("type").and_then(|name| self.registry.processor(name));
        configuration(processor, known.map(|known| known.properties));
        sort_by_name(processor.list_mut("autoTerminatedRelationships"));
        sort_by_name(processor.list_mut("retriedRelationships"));
        if processor.str("schedulingStrategy") == Some("PRIMARY_NODE_ONLY") {
            processor.take("schedulingStrategy");
            processor.put("executionNode", Node::string(processor.span, "PRIMARY"));
        }
        // These may be references to parameters.
        for field in ["penaltyDuration", "yieldDuration", "maxBackoffPeriod"] {
            if processor.str(field).is_some_and(|text| text.parse::<TimePeriod>().is_err()) {
                processor.move_into(UNSUPPORTED, field);
            }
        }
    }
}

/// What processors and services have in common.
fn configuration<'t>(component: &mut Node<'t>, known: Option<Properties>) {
    let is = |(key, value): &(&str, &str)| {
        component.get("bundle").and_then(|it| it.str(key)) == Some(value)
    };
    if fields::NO_BUNDLE.iter().all(is) {
        component.take("bundle");
    }
    let properties = component.get_mut("properties").map_or(&mut [][..], Node::entries_mut);
    properties.sort_by(|a, b| a.key.cmp(&b.key));

    let Some(mut descriptors) = component.take("propertyDescriptors") else { return };
    let properties = component.get_mut("properties").map_or(&mut [][..], Node::entries_mut);
    let is_set = |name: &str| {
        let found = properties.binary_search_by(|property| (*property.key).cmp(name));
        found.is_ok_and(|at| !properties[at].value.is_blank())
    };
    // Loading has kept only the descriptors of sensitive properties.
    descriptors.retain(|Entry { key, value, .. }| match known.map(|known| known.find(key)) {
        None => true,
        Some(Some(declared)) => !declared.sensitive && is_set(key),
        Some(None) => is_set(key) || value.str("dynamic") == Some("true"),
    });
    let is_listed = |name: &str| properties.binary_search_by(|it| (*it.key).cmp(name)).is_ok();
    let unlisted = descriptors.entries_mut().iter().filter(|it| !is_listed(&it.key));
    let blank = |it: &Entry<'t>| Entry { key: it.key.clone(), value: Node::default(), ..*it };
    let blanks = Vec::from_iter(unlisted.map(blank));
    // Or else their marks could be taken for misspellings.
    if let Some(Node { body: Body::Map(properties), .. }) = component.get_mut("properties") {
        properties.extend(blanks);
    }
    let names =
        descriptors.entries_mut().iter().map(|it| Node::string(it.key_span, it.key.clone()));
    let mut names = Vec::from_iter(names);
    if !names.is_empty() {
        sort_by_name(&mut names);
        component.put(MARKED, Node::list_of(descriptors.span, names));
    }
}

fn connection(connection: &mut Node<'_>) {
    sort_by_name(connection.list_mut("selectedRelationships"));
    if connection.list("bends").is_empty() {
        connection.take("labelIndex");
    }
    let mut prioritizers = connection.list("prioritizers").iter().filter_map(Node::as_str);
    if prioritizers.any(|name| Prioritizer::named(name).is_err()) {
        connection.move_into(UNSUPPORTED, "prioritizers");
    }
}

/// Drops the fields that say nothing, and moves those that `T` lacks under [`OTHER`].
fn set_apart<T: Record>(record: &mut Node<'_>, defaults: Defaults) {
    let span = record.span;
    let Body::Map(entries) = &mut record.body else { return };
    entries.retain(|Entry { key, value, .. }| {
        let is_default = |(name, json): &(&str, &str)| {
            name == key && value.as_str().map(without_point) == Some(json.trim_matches('"'))
        };
        !(value.is_blank()
            || fields::NOISE.contains(&&**key)
            || defaults.iter().any(is_default)
            || (value.is_empty() && fields::is_recognized(key)))
    });
    let mut others = Vec::from_iter(entries.extract_if(.., |entry| !has_field::<T>(&entry.key)));
    if !others.is_empty() {
        if let Some(Node { body: Body::Map(more), .. }) = record.take(OTHER) {
            others.extend(more);
        }
        record.put(OTHER, Node { span, body: Body::Map(others) });
    }
}
