//! The part of a flow that can run: its processors, and the queues between them.

use std::collections::HashMap;

use stoplog_api::flow::{Component, ScheduledState, VersionedConnection, VersionedProcessor};
use stoplog_api::{DataSize, ExtensionRegistry};

use super::NodeBudgets;
use crate::index::Index;
use crate::outline::Limits;

pub(super) struct Graph<'a> {
    pub index: Index<'a>,
    /// Those that are not disabled.
    pub processors: Vec<Processor<'a>>,
    /// Those whose source is not disabled.
    pub queues: Vec<Queue<'a>>,
    /// The places in `queues` of each component's connections.
    outgoing: HashMap<&'a str, Vec<usize>>,
    incoming: HashMap<&'a str, Vec<usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct Processor<'a> {
    pub component: &'a Component,
    pub model: &'a VersionedProcessor,
    /// Without its package.
    pub type_name: &'a str,
}

/// A connection, with the limits that are in force.
pub(super) struct Queue<'a> {
    pub component: &'a Component,
    pub model: &'a VersionedConnection,
    pub count: u64,
    pub size: DataSize,
    pub budget: DataSize,
    /// What the flow itself says.
    pub limits: Limits,
}

impl<'a> Graph<'a> {
    pub(super) fn new(index: Index<'a>, node: &NodeBudgets) -> Self {
        let all = || index.all.iter().copied();
        let processors = Vec::from_iter(all().filter_map(Processor::of).filter(Processor::is_on));
        let queues = Vec::from_iter(all().filter_map(|component| {
            let Component::Connection(model) = component else { return None };
            let source = index.get(&model.source.id).and_then(Processor::of);
            let limits = Limits::of(component, &index);
            source.is_none_or(|source| source.is_on()).then_some(Queue {
                component,
                model,
                count: limits.count.unwrap_or(node.back_pressure_count),
                size: limits.size.unwrap_or(node.back_pressure_size),
                budget: limits.budget.unwrap_or(node.swap_budget),
                limits,
            })
        }));
        let (mut outgoing, mut incoming) = <(HashMap<_, Vec<_>>, HashMap<_, Vec<_>>)>::default();
        for (place, queue) in queues.iter().enumerate() {
            outgoing.entry(queue.source()).or_default().push(place);
            incoming.entry(queue.destination()).or_default().push(place);
        }
        Self { index, processors, queues, outgoing, incoming }
    }

    pub(super) fn processor(&self, identifier: &str) -> Option<Processor<'a>> {
        self.index.get(identifier).and_then(Processor::of)
    }

    pub(super) fn out_of(&self, identifier: &str) -> impl Iterator<Item = &Queue<'a>> {
        self.outgoing.get(identifier).into_iter().flatten().map(|place| &self.queues[*place])
    }

    pub(super) fn leading_to(&self, identifier: &str) -> impl Iterator<Item = &Queue<'a>> {
        self.incoming.get(identifier).into_iter().flatten().map(|place| &self.queues[*place])
    }
}

impl<'a> Processor<'a> {
    fn of(component: &'a Component) -> Option<Self> {
        let Component::Processor(model) = component else { return None };
        Some(Self { component, model, type_name: ExtensionRegistry::short_name(&model.type_name) })
    }

    fn is_on(&self) -> bool {
        self.model.scheduled_state != ScheduledState::Disabled
    }

    pub(super) fn identifier(&self) -> &'a str {
        &self.model.identifier
    }

    /// The first of these names that has a value, and the value.
    pub(super) fn property(&self, names: &[&'static str]) -> Option<(&'static str, &'a str)> {
        let set = |name: &&'static str| Some((*name, self.model.properties.get(name)?.trim()));
        names.iter().filter_map(set).find(|(_, value)| !value.is_empty())
    }
}

impl<'a> Queue<'a> {
    pub(super) fn source(&self) -> &'a str {
        &self.model.source.id
    }

    pub(super) fn destination(&self) -> &'a str {
        &self.model.destination.id
    }

    pub(super) fn relationships(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.model.selected_relationships.iter().map(String::as_str)
    }

    pub(super) fn carries_only_failures(&self) -> bool {
        self.relationships().next().is_some() && self.relationships().all(is_failure)
    }
}

/// Whether FlowFiles go to a relationship of this name because something went wrong.
pub(super) fn is_failure(relationship: &str) -> bool {
    const NAMES: [&str; 9] = [
        "retry",
        "no retry",
        "error",
        "errors",
        "timeout",
        "nonzero status",
        "not.found",
        "permission.denied",
        "retries_exceeded",
    ];
    let name = relationship.to_ascii_lowercase();
    name.ends_with("failure") || NAMES.contains(&name.as_str())
}
