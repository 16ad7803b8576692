//! The flow as a node stores it: one journal record for each component.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use stoplog_api::flow::{Component, FlowSnapshot, VersionedProcessGroup};

use crate::NodeError;
use crate::repository::Transaction;

/// The number of the record that is about the whole flow.
const HEAD: u32 = 0;
/// The number of a version's record is the version plus this.
const VERSIONS: u32 = 1 << 31;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    pub(crate) last_number: u32,
    /// Grows with each edit.
    pub(crate) revision: u64,
    /// A digest of the file that was last applied.
    pub(crate) applied: Option<String>,
    /// Whether the flow has been changed in another way since.
    pub(crate) edited: bool,
    /// What a flow has beside its components.
    pub(crate) rest: FlowSnapshot,
    /// By the name of the parameter context.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) contexts: BTreeMap<String, ContextMark>,
}

/// What a node knows of a parameter context that a file does not say.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextMark {
    /// It stays the same when the context is renamed.
    pub identifier: String,
    /// How often it has been changed.
    pub revision: u64,
    /// The [client](crate::Author::client) that last changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

/// One component of a node's flow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    /// Never used for another component. It names a connection's queue and a processor's dead
    /// letters, and stands for a source in the FlowFiles that came from it.
    pub(crate) number: u32,
    /// How often it has been changed, started or stopped.
    pub revision: u64,
    /// The [client](crate::Author::client) that last did so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// What it is, with its secrets encrypted.
    pub component: Component,
    /// Whether it should be running.
    pub started: bool,
    /// What it was called, if it has left the flow. It is remembered while it may hold FlowFiles
    /// or state, which are its again if it returns.
    pub(crate) removed_as: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Flow {
    pub(crate) head: Head,
    pub(crate) parts: BTreeMap<u32, Arc<Part>>,
    numbers: HashMap<String, u32>,
    /// The records of its [history](super::history), shared with the journal.
    pub(super) versions: BTreeMap<u32, Arc<String>>,
}

impl Flow {
    pub(crate) fn read(records: BTreeMap<u32, Arc<String>>) -> Result<Self, NodeError> {
        let mut flow = Self::default();
        for (number, json) in records {
            match number {
                HEAD => serde_json::from_str(&json).map(|head| flow.head = head),
                VERSIONS.. => {
                    flow.versions.insert(number - VERSIONS, json);
                    continue;
                }
                _ => serde_json::from_str(&json).map(|part| flow.set(part)),
            }
            .map_err(|cause| NodeError::StoredFlow(cause.into()))?;
        }
        Ok(flow)
    }

    /// Adds to a transaction what turns the stored flow `earlier` into this one.
    pub(crate) fn write(&self, earlier: &Self, out: &mut Transaction) -> Result<(), NodeError> {
        let unwritable = |cause: serde_json::Error| NodeError::StoredFlow(cause.into());
        let head = serde_json::to_string(&self.head).map_err(unwritable)?;
        out.set_component(HEAD, Some(head.into()));
        for (number, part) in &self.parts {
            if !earlier.parts.get(number).is_some_and(|known| Arc::ptr_eq(known, part)) {
                let json = serde_json::to_string(part).map_err(unwritable)?;
                out.set_component(*number, Some(json.into()));
            }
        }
        let forgotten = earlier.parts.keys().filter(|number| !self.parts.contains_key(number));
        forgotten.for_each(|number| out.set_component(*number, None));
        for (version, json) in &self.versions {
            if !earlier.versions.get(version).is_some_and(|known| Arc::ptr_eq(known, json)) {
                out.set_component(VERSIONS + version, Some(Arc::clone(json)));
            }
        }
        let forgotten = earlier.versions.keys().filter(|it| !self.versions.contains_key(it));
        forgotten.for_each(|version| out.set_component(VERSIONS + version, None));
        Ok(())
    }

    pub(crate) fn set(&mut self, part: Part) {
        self.share(&Arc::new(part));
    }

    pub(super) fn share(&mut self, part: &Arc<Part>) {
        self.numbers.insert(part.component.identifier().to_owned(), part.number);
        self.parts.insert(part.number, Arc::clone(part));
    }

    pub(crate) fn forget(&mut self, number: u32) {
        if let Some(part) = self.parts.remove(&number) {
            self.numbers.remove(part.component.identifier());
        }
    }

    /// The part with this identifier, whether it is in the flow or has left it.
    pub(crate) fn known(&self, identifier: &str) -> Option<&Arc<Part>> {
        self.parts.get(self.numbers.get(identifier)?)
    }

    pub(crate) fn get(&self, identifier: &str) -> Option<&Arc<Part>> {
        self.known(identifier).filter(|part| part.removed_as.is_none())
    }

    /// Whether the part with this number is in the flow.
    pub(super) fn has(&self, number: u32) -> bool {
        self.parts.get(&number).is_some_and(|part| part.removed_as.is_none())
    }

    /// The parts that are in the flow.
    pub(crate) fn present(&self) -> impl Iterator<Item = &Arc<Part>> {
        self.parts.values().filter(|part| part.removed_as.is_none())
    }

    /// The groups around a component, innermost first.
    pub(crate) fn groups_around<'a>(
        &'a self,
        component: &'a Component,
    ) -> impl Iterator<Item = &'a VersionedProcessGroup> {
        let parent = |child: &&'a Component| Some(&self.get(child.group_identifier()?)?.component);
        // Counted, because a refused edit may have put a group inside itself.
        let groups = std::iter::successors(Some(component), parent).skip(1).take(self.parts.len());
        groups.filter_map(|group| match group {
            Component::Group(group) => Some(group),
            _ => None,
        })
    }

    /// What messages call a part: its name after those of its groups, or a connection's ends.
    pub(crate) fn label(&self, part: &Part) -> String {
        let end = |identifier: &str| match self.known(identifier) {
            Some(end) if !matches!(end.component, Component::Connection(_)) => self.label(end),
            _ => identifier.to_owned(),
        };
        let component = match (&part.removed_as, &part.component) {
            (Some(label), _) => return label.clone(),
            (_, Component::Connection(unnamed)) if unnamed.name.is_empty() => {
                return format!("{} → {}", end(&unnamed.source.id), end(&unnamed.destination.id));
            }
            (_, component) => component,
        };
        let groups = self.groups_around(component).filter(|g| g.group_identifier.is_some());
        let mut names: Vec<_> = groups.map(|group| group.name.clone()).collect();
        names.reverse();
        names.push(match component.name() {
            "" => format!("{} {}", component.kind(), part.number),
            name => name.to_owned(),
        });
        names.join("/").replace(char::is_control, " ")
    }

    pub(crate) fn name(&self) -> &str {
        let mut components = self.present().map(|part| &part.component);
        components.find(|root| root.group_identifier().is_none()).map_or("", Component::name)
    }

    pub(crate) fn snapshot(&self) -> FlowSnapshot {
        let components = self.present().map(|part| part.component.clone());
        let assembled = FlowSnapshot::from_components(components).unwrap_or_default();
        FlowSnapshot { flow_contents: assembled.flow_contents, ..self.head.rest.clone() }
    }
}
