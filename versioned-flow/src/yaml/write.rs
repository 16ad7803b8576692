//! Writes a flow as the shortest YAML that reads back the same.

use std::collections::HashMap;

use serde_yaml::{Mapping, Value};
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ComponentKind, ConnectableComponent, FlowSnapshot};

use super::emit::emit;
use super::fields::{CHILDREN, write_record};
use super::read::name_and_type;
use super::values::FieldValue;
use crate::identity;
use crate::index::{full_type_name, properties_of, service_references, set_properties};
use crate::names::{End, Names, end_name};
use crate::sensitive::MARKED;

/// Writes a flow as YAML: in a fixed order, without defaults, with short type names, and with
/// names in place of identifiers wherever they are unambiguous.
///
/// Any flow that [`parse_yaml`](crate::parse_yaml) can return reads back equal, which means that
/// the values of sensitive properties are written too.
pub fn write_yaml(flow: &FlowSnapshot, registry: &ExtensionRegistry) -> String {
    let components = flow.clone().into_components();
    let mut children = HashMap::<_, Vec<_>>::new();
    for component in &components {
        children
            .entry((component.group_identifier(), component.kind()))
            .or_default()
            .push(component);
    }
    let root = &flow.flow_contents.identifier;
    let mut writer = Writer { names: Names::new(&components), children, root, registry };
    let mut document = Mapping::new();
    document.extend(components.first().map(|root| ("flowContents".into(), writer.component(root))));
    document.extend(write_record(flow));
    emit(&document)
}

struct Writer<'a> {
    names: Names<'a>,
    /// Those not yet written, by group and kind.
    children: HashMap<(Option<&'a str>, ComponentKind), Vec<&'a Component>>,
    root: &'a str,
    registry: &'a ExtensionRegistry,
}

impl<'a> Writer<'a> {
    fn component(&mut self, component: &'a Component) -> Value {
        let mut fields = Mapping::new();
        match &self.shortened(component) {
            Component::Group(group) => {
                fields = write_record(group);
                for (list, kind) in CHILDREN {
                    let Some(children) =
                        self.children.remove(&(Some(component.identifier()), kind))
                    else {
                        continue;
                    };
                    fields.insert(
                        list.into(),
                        children.iter().map(|it| self.component(it)).collect(),
                    );
                }
            }
            Component::Connection(it) => {
                for (end, to) in [(End::Source, &it.source), (End::Destination, &it.destination)] {
                    fields.insert(end.field().into(), self.end(&it.group_identifier, end, to));
                }
                fields.extend(write_record(it));
            }
            Component::Processor(it) => fields = named(&it.name, write_record(it)),
            Component::Service(it) => fields = named(&it.name, write_record(it)),
            Component::InputPort(it) | Component::OutputPort(it) => fields = write_record(it),
            Component::Funnel(it) => fields = write_record(it),
            Component::Label(it) => fields = write_record(it),
        }
        list_marked(&mut fields);
        fields.into()
    }

    /// The component without what reading would fill in.
    fn shortened(&self, component: &'a Component) -> Component {
        let mut short = component.clone();
        if component.identifier() == identity::derive(component, self.root) {
            short.set_identifier("");
        }
        if let Some((_, type_name)) = name_and_type(&mut short) {
            let short_name = ExtensionRegistry::short_name(type_name);
            if full_type_name(component.kind(), short_name, self.registry) == Some(type_name) {
                *type_name = short_name.to_owned();
            }
        }
        if let Some((values, known)) = properties_of(component, self.registry) {
            let mut named = values.clone();
            for (property, identifier) in service_references(values, known) {
                let name = self.names.index.get(identifier).map(Component::name);
                if let Some(name) =
                    name.filter(|it| self.names.service(component, it).is(identifier))
                {
                    named.insert(property, name);
                }
            }
            set_properties(&mut short, named);
        }
        short
    }

    /// The name if that leads to this end, else the identifier if that does, else all its fields.
    fn end(&self, group: &str, end: End, reference: &ConnectableComponent) -> Value {
        let found = self.names.index.get(&reference.id);
        let Some(found) = found.filter(|found| found.as_end().as_ref() == Some(reference)) else {
            return Value::from(Mapping::from_iter([
                ("id".into(), reference.id.write()),
                ("type".into(), reference.kind.write()),
                ("groupId".into(), reference.group_id.write()),
            ]));
        };
        (end_name(&self.names.index, group, found).into_iter().chain([reference.id.clone()]))
            .find(|text| self.names.end(group, end, text).is(&reference.id))
            .map_or_else(
                || Mapping::from_iter([("id".into(), reference.id.write())]).into(),
                Value::from,
            )
    }
}

/// Lists a sensitive property that has no value, or its mark could be taken for a misspelling.
fn list_marked(fields: &mut Mapping) {
    let marks = fields.get(MARKED).and_then(Value::as_sequence).cloned().unwrap_or_default();
    if let Some(Value::Mapping(properties)) = fields.get_mut("properties") {
        marks.into_iter().for_each(|name| _ = properties.entry(name).or_insert(Value::Null));
    }
}

/// Writes even an empty name, which would otherwise be read as the name of the type.
fn named(name: &str, fields: Mapping) -> Mapping {
    [("name".into(), name.into())].into_iter().chain(fields).collect()
}
