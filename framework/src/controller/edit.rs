//! The edits of which every change to a flow consists, be it from a file or from a caller.

use foldhash::HashSet;
use stoplog_api::flow::{Component, FlowSnapshot, ScheduledState};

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
}

/// What [`Node::apply`](crate::Node::apply) may do that it otherwise refuses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// Undo edits that were made on the node.
    pub overwrite_edits: bool,
    /// Remove components that hold FlowFiles or state, which are kept until they return.
    pub allow_orphans: bool,
}

/// How many components [`Node::apply`](crate::Node::apply) has added, changed and removed.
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

    pub(super) fn changes_the_design(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Remove(_))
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
        };
        self.set(part);
        Ok(())
    }

    /// The edits that turn this flow into the one with these components.
    pub(super) fn edits_towards(&self, components: &[Component]) -> (Vec<Edit>, Applied) {
        let (mut edits, mut applied) = (Vec::new(), Applied::default());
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

/// Tells one flow from another, however their files are laid out or commented.
pub(super) fn digest(flow: &FlowSnapshot) -> String {
    let json = serde_json::to_vec(flow).unwrap_or_default();
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, &json).to_string()
}
