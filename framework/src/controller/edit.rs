//! The edits of which every change to a flow consists, be it from a file or from a caller.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use stoplog_api::flow::{Component, FlowSnapshot, ScheduledState, VersionedParameterContext};

use super::flow::{ContextMark, Flow, Part};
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
    /// The same, but it is refused if a connection or a processor's dead letters hold FlowFiles.
    RemoveEmpty(String),
    /// Starts a processor or a port, also after later restarts of the node.
    Start(String),
    /// Stops one, once its tasks have returned.
    Stop(String),
    /// Adds a parameter context, or changes the one with its name, and reads its files again.
    /// What uses a parameter whose value changes is restarted. A sensitive parameter that is given
    /// no value keeps the one that it has.
    PutParameterContext(Box<VersionedParameterContext>),
    /// The same, but a sensitive parameter that is given no value then has none.
    SetParameterContext(Box<VersionedParameterContext>),
    /// Removes the parameter context with this name, which no group or context may be using.
    RemoveParameterContext(String),
    /// Gives the parameter context with the first name the second, also wherever it is used.
    RenameParameterContext(String, String),
}

/// Who makes an edit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Author {
    /// The name that the flow's history shows.
    pub user: Option<String>,
    /// What the program calls itself, so that it can tell its own changes from others'.
    pub client: Option<String>,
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Applied {
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
}

impl Applied {
    pub(super) fn count_contexts(&mut self, before: &FlowSnapshot, after: &FlowSnapshot) {
        let (old, new) = (&before.parameter_contexts, &after.parameter_contexts);
        self.removed += old.keys().filter(|name| !new.contains_key(*name)).count();
        self.added += new.keys().filter(|name| !old.contains_key(*name)).count();
        self.changed +=
            new.iter().filter(|(name, it)| old.get(*name).is_some_and(|old| old != *it)).count();
    }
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

pub(super) fn not_found(kind: &'static str, identifier: &str) -> EditError {
    EditError::NotFound { kind, identifier: identifier.to_owned() }
}

impl Flow {
    /// Makes an edit. `earlier` is the flow before the series that the edit is part of.
    pub(super) fn edit(
        &mut self,
        edit: Edit,
        earlier: &Self,
        author: &Author,
    ) -> Result<(), EditError> {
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
                let (revision, client, removed_as) = Default::default();
                Part { number, revision, client, component: *component, started, removed_as }
            }
            Edit::Remove(id) | Edit::RemoveEmpty(id) => {
                let part = self.get(&id).ok_or_else(|| not_found("component", &id))?;
                let removed_as = Some(earlier.label(part));
                Part { started: false, removed_as, ..Part::clone(part) }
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
                Part { started, ..Part::clone(part) }
            }
            Edit::PutParameterContext(context) | Edit::SetParameterContext(context) => {
                self.head.rest.parameter_contexts.insert(context.name.clone(), *context);
                return Ok(());
            }
            Edit::RemoveParameterContext(name) => return self.remove_context(&name),
            Edit::RenameParameterContext(from, to) => {
                let mut edits = self.rename_context(&from, &to)?.into_iter();
                return edits.try_for_each(|edit| self.edit(edit, earlier, author));
            }
        };
        let revision = earlier.parts.get(&part.number).map_or(0, |it| it.revision) + 1;
        self.set(Part { revision, client: author.client.clone(), ..part });
        Ok(())
    }

    /// Returns the edits that the groups need.
    fn rename_context(&mut self, from: &String, to: &String) -> Result<Vec<Edit>, EditError> {
        let contexts = &mut self.head.rest.parameter_contexts;
        let context = contexts.remove(from).ok_or_else(|| not_found("parameter context", from))?;
        let renamed = VersionedParameterContext { name: to.clone(), ..context };
        if contexts.insert(to.clone(), renamed).is_some() {
            return Err(EditError::Invalid(vec![format!("a parameter context is called {to:?}")]));
        }
        let inherited = contexts.values_mut().flat_map(|it| &mut it.inherited_parameter_contexts);
        inherited.filter(|name| *name == from).for_each(|name| name.clone_from(to));
        let mark = self.head.contexts.remove(from);
        self.head.contexts.extend(mark.map(|mark| (to.clone(), mark)));
        let users = self.present().filter_map(|part| match &part.component {
            Component::Group(it) if it.parameter_context_name.as_ref() == Some(from) => {
                let mut group = it.clone();
                group.parameter_context_name = Some(to.clone());
                Some(Edit::put(Component::Group(group)))
            }
            _ => None,
        });
        Ok(users.collect())
    }

    /// Gives new parameter contexts an identifier, and changed ones their next revision.
    pub(super) fn mark_contexts(&mut self, earlier: &Self, author: &Author) {
        let (contexts, marks) = (&self.head.rest.parameter_contexts, &mut self.head.contexts);
        marks.retain(|name, _| contexts.contains_key(name));
        for (name, context) in contexts {
            let mark = marks.entry(name.clone()).or_insert_with(|| {
                let seed = format!("{} {name}", self.head.revision);
                let identifier = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, seed.as_bytes());
                ContextMark { identifier: identifier.to_string(), revision: 0, client: None }
            });
            if earlier.head.rest.parameter_contexts.get(name) != Some(context) {
                (mark.revision, mark.client) = (mark.revision + 1, author.client.clone());
            }
        }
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
        applied.count_contexts(&self.head.rest, rest);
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
