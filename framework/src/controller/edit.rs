//! The edits of which every change to a flow consists, be it from a file or from a caller.

use foldhash::HashSet;
use stoplog_api::flow::{Component, FlowSnapshot, ScheduledState, VersionedParameterContext};

use super::flow::{Flow, Part};
use crate::EditError;

/// One change to a node's flow.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Edit {
    /// Adds a component, or changes the one with its identifier. A running processor whose
    /// configuration changes is restarted; a connection's settings apply to what is queued.
    Put(Box<Component>),
    /// Removes the component with this identifier. A connection's FlowFiles are kept as orphans.
    Remove(String),
    /// Starts a processor or a port, also after later restarts of the node.
    Start(String),
    /// Stops one, once its tasks have returned.
    Stop(String),
    /// Adds a parameter context, or changes the one with its name, and reads its files again.
    /// What uses a parameter whose value changes is restarted. A sensitive parameter that is given
    /// no value keeps the one that it has.
    PutParameterContext(Box<VersionedParameterContext>),
    /// Removes the parameter context with this name, which no group or context may be using.
    RemoveParameterContext(String),
}

/// What [`Node::apply`](crate::Node::apply) may do that it otherwise refuses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// Undo edits that were made on the node.
    pub overwrite_edits: bool,
    /// Remove components that hold FlowFiles or state, which are kept until they return.
    pub allow_orphans: bool,
}

/// How many components and parameter contexts [`Node::apply`](crate::Node::apply) has added, changed and removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Applied {
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
}

impl Edit {
    /// An [`Edit::Put`].
    pub fn put(component: Component) -> Self {
        Self::Put(Box::new(component))
    }

    /// An [`Edit::PutParameterContext`].
    pub fn put_context(context: VersionedParameterContext) -> Self {
        Self::PutParameterContext(Box::new(context))
    }

    pub(super) fn changes_the_design(&self) -> bool {
        !matches!(self, Self::Start(_) | Self::Stop(_))
    }
}

/// Whether a processor or a port is disabled; `None` for a component that is not started by hand.
pub(crate) fn is_disabled(component: &Component) -> Option<bool> {
    match component {
        Component::Processor(processor) => Some(processor.scheduled_state),
        Component::InputPort(port) | Component::OutputPort(port) => Some(port.scheduled_state),
        _ => None,
    }
    .map(|state| state == ScheduledState::Disabled)
}

fn not_found(kind: &'static str, identifier: &str) -> EditError {
    EditError::NotFound { kind, identifier: identifier.to_owned() }
}

impl Flow {
    /// Makes an edit. `earlier` is the flow before the series that the edit is part of.
    pub(super) fn edit(&mut self, edit: Edit, earlier: &Self) -> Result<(), EditError> {
        let revision = self.head.revision;
        let part = match edit {
            Edit::Put(component) => {
                let known = self.known(component.identifier()).cloned();
                let kind = known.as_ref().map_or(component.kind(), |known| known.component.kind());
                if kind != component.kind() {
                    let identifier = component.identifier();
                    let problem = format!("the identifier '{identifier}' is that of a {kind}");
                    return Err(EditError::Invalid(vec![problem]));
                }
                let started = known.as_ref().is_some_and(|known| known.started);
                let started = started && is_disabled(&component) == Some(false);
                let number = known.map_or(self.head.last_number + 1, |known| known.number);
                self.head.last_number = self.head.last_number.max(number);
                Part { number, revision, component: *component, started, removed_as: None }
            }
            Edit::Remove(id) => {
                let part = self.get(&id).ok_or_else(|| not_found("component", &id))?;
                let removed_as = Some(earlier.label(part));
                Part { revision, started: false, removed_as, ..Part::clone(part) }
            }
            Edit::Start(ref id) | Edit::Stop(ref id) => {
                let part = self.get(id).and_then(|p| Some((p, is_disabled(&p.component)?)));
                let (part, disabled) = part.ok_or_else(|| not_found("processor or port", id))?;
                let started = matches!(edit, Edit::Start(_));
                if started && disabled {
                    let problem = format!("{}: it is disabled", self.label(part));
                    return Err(EditError::Invalid(vec![problem]));
                }
                if started == part.started {
                    return Ok(());
                }
                Part { revision, started, ..Part::clone(part) }
            }
            Edit::PutParameterContext(context) => {
                self.head.rest.parameter_contexts.insert(context.name.clone(), *context);
                return Ok(());
            }
            Edit::RemoveParameterContext(name) => return self.remove_context(&name),
        };
        self.set(part);
        Ok(())
    }

    fn remove_context(&mut self, name: &String) -> Result<(), EditError> {
        let removed = self.head.rest.parameter_contexts.remove(name);
        removed.ok_or_else(|| not_found("parameter context", name))?;
        let groups = self.present().filter(|part| {
            matches!(&part.component, Component::Group(it) if it.parameter_context_name.as_ref() == Some(name))
        });
        let groups = groups.map(|part| format!("the process group {:?}", self.label(part)));
        let heirs = self.head.rest.parameter_contexts.values();
        let heirs = heirs.filter(|context| context.inherited_parameter_contexts.contains(name));
        let users = groups.chain(heirs.map(|it| format!("the parameter context {:?}", it.name)));
        let refusals: Vec<_> = users.map(|user| format!("{user} uses {name:?}")).collect();
        if refusals.is_empty() { Ok(()) } else { Err(EditError::Invalid(refusals)) }
    }

    /// The edits that give this flow these components, and all that a file with them changes.
    pub(super) fn edits_towards(
        &self,
        components: &[Component],
        rest: &FlowSnapshot,
    ) -> (Vec<Edit>, Applied) {
        let (mut edits, mut applied) = (Vec::new(), Applied::default());
        let (old, new) = (&self.head.rest.parameter_contexts, &rest.parameter_contexts);
        applied.removed = old.keys().filter(|name| !new.contains_key(*name)).count();
        applied.added = new.keys().filter(|name| !old.contains_key(*name)).count();
        applied.changed =
            new.iter().filter(|(name, it)| old.get(*name).is_some_and(|old| old != *it)).count();
        let wanted: HashSet<_> = components.iter().map(Component::identifier).collect();
        for part in self.present().filter(|part| !wanted.contains(part.component.identifier())) {
            applied.removed += 1;
            edits.push(Edit::Remove(part.component.identifier().to_owned()));
        }
        for component in components {
            match self.get(component.identifier()) {
                Some(part) if part.component == *component => continue,
                Some(_) => applied.changed += 1,
                None => applied.added += 1,
            }
            edits.push(Edit::put(component.clone()));
        }
        (edits, applied)
    }
}

/// Edits that start those of these components that are not disabled.
pub(super) fn starts(components: &[Component]) -> impl Iterator<Item = Edit> {
    let enabled = components.iter().filter(|component| is_disabled(component) == Some(false));
    enabled.map(|component| Edit::Start(component.identifier().to_owned()))
}
