//! A flow's components by identifier, and what its processors and services have in common.

use std::collections::HashMap;
use std::iter::successors;

use stoplog_api::flow::{Bundle, Component, ComponentKind, OtherFields, PropertyValues};
use stoplog_api::{ExtensionRegistry, Properties, PropertyKind};

/// The most groups that may lie one inside another, the root included.
pub(crate) const MAX_GROUP_DEPTH: usize = 50;

pub(crate) struct Index<'a> {
    /// In the order given, which is the order of problems and suggestions.
    pub all: Vec<&'a Component>,
    by_identifier: HashMap<&'a str, &'a Component>,
}

impl<'a> Index<'a> {
    pub(crate) fn new(components: impl IntoIterator<Item = &'a Component>) -> Self {
        let all = Vec::from_iter(components);
        let by_identifier = all.iter().rev().map(|&found| (found.identifier(), found)).collect();
        Self { all, by_identifier }
    }

    /// The first component with this identifier.
    pub(crate) fn get(&self, identifier: &str) -> Option<&'a Component> {
        self.by_identifier.get(identifier).copied()
    }

    /// The group that holds the component with this identifier.
    pub(crate) fn parent(&self, identifier: &str) -> Option<&'a str> {
        self.get(identifier)?.group_identifier()
    }

    /// The groups around a component, innermost first. It ends even if they form a ring.
    pub(crate) fn ancestors(&self, component: &'a Component) -> impl Iterator<Item = &'a str> {
        successors(component.group_identifier(), |group| self.parent(group)).take(MAX_GROUP_DEPTH)
    }
}

/// The properties that a processor or service sets, and those of its type if that is known.
pub(crate) fn properties_of<'a>(
    component: &'a Component,
    registry: &ExtensionRegistry,
) -> Option<(&'a PropertyValues, Option<Properties>)> {
    match component {
        Component::Processor(it) => {
            Some((&it.properties, registry.processor(&it.type_name).map(|known| known.properties)))
        }
        Component::Service(it) => {
            Some((&it.properties, registry.service(&it.type_name).map(|known| known.properties)))
        }
        _ => None,
    }
}

/// The names and values of the properties that refer to services.
pub(crate) fn service_references(
    values: &PropertyValues,
    known: Option<Properties>,
) -> impl Iterator<Item = (&str, &str)> {
    let kind = move |name| Some(known?.find(name)?.kind);
    values.iter().filter(move |(name, _)| matches!(kind(name), Some(PropertyKind::Service(_))))
}

/// Replaces the properties of a processor or service.
pub(crate) fn set_properties(component: &mut Component, properties: PropertyValues) {
    match component {
        Component::Processor(processor) => processor.properties = properties,
        Component::Service(service) => service.properties = properties,
        _ => {}
    }
}

/// The full class name of the known type that `name` means, for a component of this kind.
pub(crate) fn full_type_name(
    kind: ComponentKind,
    name: &str,
    registry: &ExtensionRegistry,
) -> Option<&'static str> {
    match kind {
        ComponentKind::Processor => registry.processor(name).map(|known| known.type_name),
        ComponentKind::Service => registry.service(name).map(|known| known.type_name),
        _ => None,
    }
}

/// The type of a processor or service.
pub(crate) fn type_of(component: &Component) -> Option<&str> {
    match component {
        Component::Processor(it) => Some(&it.type_name),
        Component::Service(it) => Some(&it.type_name),
        _ => None,
    }
}

/// The archive of a processor or service. One that has it came from NiFi, and was not typed.
pub(crate) fn bundle_of(component: &Component) -> Option<&Bundle> {
    match component {
        Component::Processor(it) => it.bundle.as_ref(),
        Component::Service(it) => it.bundle.as_ref(),
        _ => None,
    }
}

pub(crate) fn other_of(component: &Component) -> &OtherFields {
    match component {
        Component::Group(it) => &it.other,
        Component::Service(it) => &it.other,
        Component::Processor(it) => &it.other,
        Component::InputPort(it) | Component::OutputPort(it) => &it.other,
        Component::Funnel(it) => &it.other,
        Component::Label(it) => &it.other,
        Component::Connection(it) => &it.other,
    }
}
