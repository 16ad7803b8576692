//! Which contexts a context draws on, and who uses its parameters.

use std::collections::{HashMap, HashSet};

use stoplog_api::flow::{Component, VersionedParameterContext};
use stoplog_expression::parameter_references;
use stoplog_framework::{FlowView, Part};

use crate::flow::properties::values_of;

/// A context and all that it inherits, the strongest first.
pub(in crate::flow) fn lineage<'a>(
    view: &'a FlowView,
    context: &'a VersionedParameterContext,
) -> Vec<&'a VersionedParameterContext> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![context]);
    while let Some(next) = pending.pop() {
        if seen.insert(&next.name) {
            found.push(next);
            let inherited = next.inherited_parameter_contexts.iter().rev();
            pending.extend(inherited.filter_map(|name| Some(view.context(name)?.1)));
        }
    }
    found
}

/// The groups that have a parameter context, by its name.
pub(super) struct Bindings<'a> {
    view: &'a FlowView,
    groups: HashMap<&'a str, Vec<&'a Part>>,
}

impl<'a> Bindings<'a> {
    pub(super) fn new(view: &'a FlowView) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for part in view.parts() {
            if let Component::Group(group) = &part.component
                && let Some(name) = group.parameter_context_name.as_deref()
            {
                groups.entry(name).or_default().push(part);
            }
        }
        Self { view, groups }
    }

    pub(super) fn groups(&self, context: &str) -> &[&'a Part] {
        self.groups.get(context).map_or(&[], Vec::as_slice)
    }

    /// By the name of a parameter, what refers to it where this context is in force.
    pub(super) fn users(&self, context: &str) -> HashMap<&'a str, Vec<&'a Part>> {
        let draws_on_it = |name: &str| {
            let bound = self.view.context(name);
            bound.is_some_and(|(_, it)| lineage(self.view, it).iter().any(|it| it.name == context))
        };
        let groups =
            self.groups.iter().filter(|(name, _)| draws_on_it(name)).flat_map(|(_, it)| it);
        let mut users = HashMap::<_, Vec<_>>::new();
        for part in groups.flat_map(|group| self.view.children(group.component.identifier())) {
            let values = values_of(&part.component).map(|(_, value)| value);
            let period = match &part.component {
                Component::Processor(it) => Some(it.scheduling_period.as_str()),
                _ => None,
            };
            for name in
                HashSet::<&str>::from_iter(values.chain(period).flat_map(parameter_references))
            {
                users.entry(name).or_default().push(part);
            }
        }
        users
    }
}
