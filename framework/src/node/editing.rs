//! Changing a running flow on someone's behalf, and its history.

use std::sync::Arc;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::FlowSnapshot;
use stoplog_versioned_flow::diff::FlowDiff;
use stoplog_versioned_flow::strip_secrets;

use super::{FlowView, Node};
use crate::{Applied, Author, Edit, EditError, FlowVersion, NodeError};

/// The first keys of a component's state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ComponentState {
    /// How many keys it has.
    pub total: usize,
    /// In the order of the keys: each key, the start of its value, and the length of the whole.
    pub entries: Vec<(String, Vec<u8>, usize)>,
}

impl Node {
    /// The types that the node's flow can use.
    pub fn extensions(&self) -> &ExtensionRegistry {
        &self.engine.registry
    }

    /// Like [`edit`](Self::edit), with edits that depend on the flow: no other edit comes between
    /// what `decide` sees, such as a revision, and what it asks for. Returns the flow after them.
    pub fn edit_with<E: From<EditError>>(
        &self,
        author: &Author,
        decide: impl FnOnce(&FlowView) -> Result<Vec<Edit>, E>,
    ) -> Result<FlowView, E> {
        let live = self.controller.edit(author, |live| decide(&FlowView { live }))?;
        Ok(FlowView { live })
    }

    /// Turns the whole flow into the one that `decide` gives. Unlike [`apply`](Self::apply) it
    /// counts as an edit made on the node, and starts only what is new or no longer disabled.
    pub fn replace<E: From<EditError>>(
        &self,
        author: &Author,
        allow_orphans: bool,
        decide: impl FnOnce(&FlowView) -> Result<FlowSnapshot, E>,
    ) -> Result<Applied, E> {
        self.controller.replace(author, allow_orphans, |live| decide(&FlowView { live }))
    }

    /// Triggers a stopped processor once, if it has work and room, and stops it again.
    pub fn run_once(&self, identifier: &str) -> Result<(), EditError> {
        self.controller.run_once(identifier)
    }

    /// The FlowFiles in a connection, or the dead letters of a processor, on all nodes that answer.
    pub fn queued(&self, part: &crate::Part) -> u64 {
        self.engine.queued_anywhere(part)
    }

    /// The number of keys that a processor or service remembers.
    pub fn state_keys(&self, identifier: &str) -> usize {
        self.engine.repository.state().keys(identifier)
    }

    /// At most `most` of them, with at most `longest` bytes of each value.
    pub fn state(&self, identifier: &str, most: usize, longest: usize) -> ComponentState {
        let entries = self.engine.repository.state().entries(identifier).cloned().collect();
        let mut entries: Vec<Arc<_>> = entries;
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let first = entries.iter().take(most).map(|it| {
            (it.key.to_string(), it.value[..it.value.len().min(longest)].to_vec(), it.value.len())
        });
        ComponentState { total: entries.len(), entries: first.collect() }
    }

    /// Makes a stopped processor or a disabled service forget it, durably.
    pub fn clear_state(&self, identifier: &str) -> Result<(), EditError> {
        self.controller.clear_state(identifier)
    }

    /// The versions of the flow that the node keeps, oldest first. The last is the present one.
    pub fn versions(&self) -> Result<Vec<FlowVersion>, NodeError> {
        self.controller.live().flow.history()
    }

    /// One of the [`versions`](Self::versions), without its secrets.
    pub fn export_version(&self, version: u32) -> Result<FlowSnapshot, EditError> {
        Ok(strip_secrets(self.controller.live().flow.at(version)?.snapshot(), self.extensions()))
    }

    /// How two versions differ.
    pub fn diff_versions(&self, before: u32, after: u32) -> Result<FlowDiff, EditError> {
        self.controller.diff(before, after)
    }

    /// Makes a new version that is like an earlier one, secrets included. Unless `allow_orphans`,
    /// it refuses to remove what holds FlowFiles or state.
    pub fn roll_back(
        &self,
        version: u32,
        author: &Author,
        allow_orphans: bool,
    ) -> Result<Applied, EditError> {
        self.controller.roll_back(version, author, allow_orphans)
    }
}
