//! What the parameters, variables and services that a component names stand for.

mod contexts;
mod surroundings;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use stoplog_api::flow::{Component, ComponentKind, PropertyValues, VersionedProcessor};
use stoplog_api::{DataSize, ExtensionRegistry, PropertyKind};
use stoplog_expression::{ParameterValue, Parameters, Template, Variables, substitute_parameters};

use crate::index::{properties_of, set_properties};
use crate::names::{Found, Names};
use crate::validate::is_disabled;
pub(crate) use contexts::Lineage;
pub use contexts::check_context;
pub(crate) use surroundings::{Definition, Outsider, Value};
pub use surroundings::{Source, Surroundings};

/// The most text that parameters may add to a flow, as each use repeats the value.
const MOST_FILLED_IN: DataSize = DataSize::from_mb(64);

/// Finds what the components of one flow refer to.
pub struct Binder<'a> {
    pub(crate) surroundings: &'a Surroundings,
    registry: &'a ExtensionRegistry,
    /// Of the groups and services only.
    names: Names<'a>,
    /// By the name of a context that a group uses.
    lineages: HashMap<&'a str, Lineage<'a>>,
    /// By the identifier of a group that has some.
    variables: HashMap<&'a str, Arc<BTreeMap<String, String>>>,
    filled_in: Cell<u64>,
}

/// A component as it runs. Two are equal if it would run in the same way.
#[derive(Clone, PartialEq)]
pub struct Bound {
    /// Its properties have their current names and give services by identifier. Parameters are
    /// filled in, except in the properties that may hold expressions.
    pub component: Component,
    /// The identifiers of the services that it uses.
    pub services: Vec<String>,
    parameters: BTreeMap<String, Definition>,
    variables: Variables,
}

/// The parameters of one component, and a record of those that have been asked for.
pub(crate) struct Lookup<'b> {
    binder: &'b Binder<'b>,
    pub lineage: Option<&'b Lineage<'b>>,
    pub used: RefCell<Vec<(String, Option<&'b Definition>)>>,
}

impl<'a> Binder<'a> {
    /// For a whole flow, given as its components in any order.
    pub fn new(
        components: impl IntoIterator<Item = &'a Component>,
        surroundings: &'a Surroundings,
        registry: &'a ExtensionRegistry,
    ) -> Self {
        let is_named =
            |it: &&Component| matches!(it.kind(), ComponentKind::Group | ComponentKind::Service);
        let names = Names::new(components.into_iter().filter(is_named));
        let (mut lineages, mut variables) = (HashMap::new(), HashMap::new());
        for &component in &names.index.all {
            let Component::Group(group) = component else { continue };
            if let Some(name) = group.parameter_context_name.as_deref() {
                lineages.entry(name).or_insert_with(|| Lineage::of(name, surroundings));
            }
            if !group.variables.is_empty() {
                variables.insert(&*group.identifier, Arc::new(group.variables.clone()));
            }
        }
        Self { surroundings, registry, names, lineages, variables, filled_in: Cell::new(0) }
    }

    /// A component with all that it refers to. What is [not valid](crate::validate()) is left as
    /// it was written.
    pub fn bind(&self, user: &'a Component) -> Bound {
        let (lookup, mut component) = (self.lookup(user), user.clone());
        let (mut services, mut has_expressions) = (Vec::new(), false);
        if let Some((values, Some(known))) = properties_of(user, self.registry) {
            let mut bound = PropertyValues::default();
            for (name, text) in values.iter() {
                let declared = known.find(name);
                let descriptor = declared.copied().unwrap_or_else(|| known.added());
                let mut text = Cow::from(text);
                if !descriptor.expressions {
                    text = lookup.fill_in(&text).into_owned().into();
                } else if text.contains("#{") {
                    let template = Template::compile_with(&text, &lookup);
                    has_expressions |= template.is_ok_and(|it| it.constant().is_none());
                } else {
                    has_expressions |= text.contains("${");
                }
                if let Found::One(service) = self.referred_to(user, descriptor.kind, &text) {
                    text = service.identifier().into();
                    services.push(text.to_string());
                }
                bound.insert(declared.map_or(name, |declared| declared.name), text);
            }
            for port in
                known.declared.iter().filter(|it| matches!(it.kind, PropertyKind::PortOf(_)))
            {
                if let (None, Some(default)) = (bound.get(port.name), port.default)
                    && let Found::One(service) = self.referred_to(user, port.kind, default)
                {
                    bound.insert(port.name, service.identifier());
                    services.push(service.identifier().to_owned());
                }
            }
            set_properties(&mut component, bound);
            if let Component::Processor(VersionedProcessor {
                annotation_data: Some(data), ..
            }) = user
            {
                for text in known.rule_expressions(data).and_then(Result::ok).unwrap_or_default() {
                    has_expressions |= Template::compile_with(&text, &lookup).is_ok();
                }
            }
            let may_evaluate = |text: &str| text.contains("${");
            has_expressions |= known.declared.iter().filter_map(|it| it.default).any(may_evaluate);
        }
        if let Component::Processor(VersionedProcessor { scheduling_period, .. }) = &mut component {
            *scheduling_period = lookup.fill_in(scheduling_period).into_owned();
        }
        let used = lookup.used.into_inner().into_iter();
        let groups = self.names.index.ancestors(user).filter(|_| has_expressions);
        Bound {
            component,
            services,
            parameters: used.filter_map(|(name, found)| Some((name, found?.clone()))).collect(),
            variables: groups.filter_map(|group| self.variables.get(group).cloned()).collect(),
        }
    }

    /// As in NiFi, a group without a context does not use its parent's.
    pub(crate) fn lookup(&self, user: &Component) -> Lookup<'_> {
        let context = match user.group_identifier().and_then(|group| self.names.index.get(group)) {
            Some(Component::Group(group)) => group.parameter_context_name.as_deref(),
            _ => None,
        };
        let lineage = context.and_then(|name| self.lineages.get(name));
        Lookup { binder: self, lineage, used: RefCell::default() }
    }

    /// The service that a property's value means. An external one is, as in NiFi's import, the
    /// nearest of its name.
    pub(crate) fn service(&self, user: &'a Component, text: &str) -> Found<'a> {
        match (self.names.service(user, text), self.surroundings.outsiders.get(text)) {
            (Found::Nothing, Some(outsider)) => self.names.service(user, &outsider.name),
            (found, _) => found,
        }
    }

    /// The service that the value of a property of this kind refers to, if any.
    pub(crate) fn referred_to(
        &self,
        user: &'a Component,
        kind: PropertyKind,
        text: &str,
    ) -> Found<'a> {
        let interface = match kind {
            PropertyKind::Service(_) => return self.service(user, text),
            PropertyKind::PortOf(interface) => interface,
            _ => return Found::Nothing,
        };
        let has_port = |component: &&'a Component| {
            let Component::Service(service) = component else { return false };
            let Some(known) = self.registry.service(&service.type_name) else { return false };
            let port = service
                .properties
                .get("Port")
                .or(known.properties.find("Port").and_then(|it| it.default));
            known.provides.contains(&interface)
                && !is_disabled(component)
                && port
                    .is_some_and(|port| self.lookup(component).fill_in(port).trim() == text.trim())
        };
        Found::among(&Vec::from_iter(self.names.index.all.iter().copied().filter(has_port)))
    }

    /// Why no more parameters are filled in, once that is so.
    pub(crate) fn exhaustion(&self) -> Option<String> {
        (self.filled_in.get() > MOST_FILLED_IN.bytes())
            .then(|| format!("parameters add more than {MOST_FILLED_IN} of text to the flow"))
    }
}

impl Lookup<'_> {
    /// The text with its parameters, or as it is if one is missing.
    pub(crate) fn fill_in<'t>(&self, text: &'t str) -> Cow<'t, str> {
        substitute_parameters(text, self).unwrap_or(text.into())
    }
}

impl Parameters for Lookup<'_> {
    fn get(&self, name: &str) -> Option<ParameterValue<'_>> {
        let found = self.lineage.and_then(|lineage| lineage.get(name));
        self.used.borrow_mut().push((name.to_owned(), found));
        let parameter = found?.as_parameter();
        let length = parameter.value.map_or(0, str::len) as u64;
        self.binder.filled_in.update(|sum| sum + length);
        (self.binder.filled_in.get() <= MOST_FILLED_IN.bytes()).then_some(parameter)
    }
}

impl Bound {
    /// The values of the sensitive parameters that it uses.
    pub fn sensitive_parameters(&self) -> impl Iterator<Item = &str> {
        self.parameters.values().filter(|it| it.sensitive).filter_map(|it| it.as_parameter().value)
    }
}

/// For [`Template::compile_with`].
impl Parameters for Bound {
    fn get(&self, name: &str) -> Option<ParameterValue<'_>> {
        self.parameters.get(name).map(Definition::as_parameter)
    }

    fn variables(&self) -> Variables {
        self.variables.clone()
    }
}

impl fmt::Debug for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bound").field(&self.component.identifier()).finish()
    }
}
