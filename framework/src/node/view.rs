//! Reading the live flow part by part, without assembling its tree.

use std::sync::Arc;

use stoplog_api::flow::{
    Component, FlowSnapshot, VersionedParameterContext, VersionedProcessGroup,
};

use super::Node;
use crate::controller::{ContextMark, Live, Part};

/// The flow at one moment. Taking it copies nothing and waits for no edit.
///
/// Its secrets are encrypted, and must still not be shown.
#[derive(Clone)]
pub struct FlowView {
    pub(super) live: Arc<Live>,
}

impl Node {
    /// The flow as it is now, for reading its parts.
    pub fn view(&self) -> FlowView {
        FlowView { live: self.controller.live() }
    }
}

impl FlowView {
    /// Grows with each edit of any part.
    pub fn revision(&self) -> u64 {
        self.live.flow.head.revision
    }

    /// The root group, unless the node has never had a flow.
    pub fn root(&self) -> Option<&Part> {
        self.children("").next()
    }

    /// The part with this identifier.
    pub fn get(&self, identifier: &str) -> Option<&Part> {
        self.live.flow.get(identifier).map(Arc::as_ref)
    }

    /// Every part, in the order in which they were added.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.live.flow.present().map(Arc::as_ref)
    }

    /// The parts that lie directly in a group.
    pub fn children<'a>(&'a self, group: &str) -> impl Iterator<Item = &'a Part> + use<'a> {
        self.live.children().get(group).into_iter().flatten().map(Arc::as_ref)
    }

    /// The parts in a group and in the groups inside it, each after its own group.
    pub fn descendants(&self, group: &str) -> Vec<&Part> {
        let (mut found, mut next) = (Vec::from_iter(self.children(group)), 0);
        while let Some(&part) = found.get(next) {
            if let Component::Group(group) = &part.component {
                found.extend(self.children(&group.identifier));
            }
            next += 1;
        }
        found
    }

    /// The groups around a component, innermost first.
    pub fn groups_around<'a>(
        &'a self,
        component: &'a Component,
    ) -> impl Iterator<Item = &'a VersionedProcessGroup> {
        self.live.flow.groups_around(component)
    }

    /// What messages call a part: its name after those of its groups, or a connection's ends.
    pub fn label(&self, part: &Part) -> String {
        self.live.flow.label(part)
    }

    /// Why a component cannot start. One that is disabled is not checked.
    pub fn problems(&self, identifier: &str) -> &[String] {
        self.live.problems.get(identifier).map_or(&[], Vec::as_slice)
    }

    /// Whether nothing of a part runs any more. It waits a moment for one that is stopping.
    pub fn has_stopped(&self, part: &Part) -> bool {
        self.live.has_stopped(part)
    }

    /// Whether a processor is in the middle of a [single run](Node::run_once).
    pub fn is_running_once(&self, part: &Part) -> bool {
        self.live
            .run(part.number)
            .is_some_and(|run| run.config.once && !run.is_stopping_or_stopped())
    }

    /// The parameter contexts, in the order of their names.
    pub fn contexts(&self) -> impl Iterator<Item = (&ContextMark, &VersionedParameterContext)> {
        self.live.flow.head.contexts.keys().filter_map(|name| self.context(name))
    }

    /// The parameter context with this name.
    pub fn context(&self, name: &str) -> Option<(&ContextMark, &VersionedParameterContext)> {
        let head = &self.live.flow.head;
        head.contexts.get(name).zip(head.rest.parameter_contexts.get(name))
    }

    /// What the flow has beside its components.
    pub fn rest(&self) -> &FlowSnapshot {
        &self.live.flow.head.rest
    }
}
