//! The one flow of a cluster. An edit is made on the node that is asked, and counts once it has
//! replaced the cluster's copy; the other nodes take that copy over whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};
use stoplog_api::flow::{Component, ExecutionNode, LoadBalanceStrategy, VersionedConnection};

use super::plan::{Plan, Problems};
use super::{Controller, Editor, Flow, Head, Live, Part};
use crate::cluster::{ClusterError, Condition, Fetched, Roster, Stamp};
use crate::connection::{Address, Balance, Rule};
use crate::{EditError, NodeError};

const DOCUMENT: &str = "flow";

#[derive(Serialize, Deserialize)]
struct Shared {
    head: Head,
    parts: Vec<Arc<Part>>,
    versions: BTreeMap<u32, Arc<String>>,
}

pub(crate) fn is_primary_only(component: &Component) -> bool {
    matches!(component, Component::Processor(it) if it.execution_node == ExecutionNode::Primary)
}

fn connections(flow: &Flow) -> impl Iterator<Item = (u32, &VersionedConnection)> {
    flow.present().filter_map(|part| match &part.component {
        Component::Connection(connection) => Some((part.number, connection)),
        _ => None,
    })
}

/// What a connection does in a cluster.
pub(super) fn balance(flow: &Flow, connection: &VersionedConnection) -> Balance {
    let destination = &connection.destination.id;
    let rule = match connection.load_balance_strategy {
        LoadBalanceStrategy::DoNotLoadBalance => Rule::Local,
        LoadBalanceStrategy::RoundRobin => Rule::RoundRobin,
        LoadBalanceStrategy::SingleNode => Rule::SingleNode,
        LoadBalanceStrategy::PartitionByAttribute => {
            Rule::Attribute(connection.partitioning_attribute.clone().unwrap_or_default())
        }
    };
    let is_failure = |(_, it): &(u32, &VersionedConnection)| {
        it.source.id == *destination && it.selected_relationships.iter().any(|it| it == "failure")
    };
    let failures = (rule != Rule::Local).then(|| connections(flow).filter(is_failure).collect());
    let failure = match failures.unwrap_or_else(Vec::new)[..] {
        [(number, only)] if only.destination.id != *destination => Some(number),
        _ => None,
    };
    let dead_letters = flow.get(destination).map(|part| part.number);
    Balance { rule, compression: connection.load_balance_compression, dead_letters, failure }
}

/// What arrived for a primary-only processor on any other node would stay there.
pub(super) fn add_problems(flow: &Flow, problems: &mut Problems) {
    for (_, connection) in connections(flow).filter(|(_, it)| it.source.id != it.destination.id) {
        let destination = flow.get(&connection.destination.id);
        if let Some(part) = destination.filter(|part| is_primary_only(&part.component)) {
            problems.entry(connection.destination.id.clone()).or_insert_with(|| {
                vec![format!(
                    "{}: a processor with an incoming connection cannot run on the primary node \
                     alone; set its executionNode to ALL, and the connection's \
                     loadBalanceStrategy to SINGLE_NODE",
                    flow.label(part)
                )]
            });
        }
    }
}

impl Controller {
    /// Keeps other edits on this node out, with the flow as the cluster now has it.
    pub(super) fn begin_edit(&self) -> Result<MutexGuard<'_, Editor>, EditError> {
        let mut editor = self.editor.lock();
        if self.engine.settings.is_cluster_node {
            self.catch_up(&mut editor)?;
            self.engine.cluster.forget_figures();
        }
        Ok(editor)
    }

    pub(crate) fn follow(&self) -> Result<(), ClusterError> {
        self.catch_up(&mut self.editor.lock())
    }

    fn catch_up(&self, editor: &mut Editor) -> Result<(), ClusterError> {
        match self.engine.cluster.coordinator()?.read(DOCUMENT, editor.stamp)? {
            Fetched::Unchanged => {}
            Fetched::Changed(stamp, bytes) => {
                self.adopt(editor, &bytes)?;
                editor.stamp = Some(stamp);
            }
            Fetched::Missing => {
                let flow = Arc::clone(&self.live().flow);
                editor.stamp = None;
                if flow.head.revision > 0 {
                    editor.stamp = self.publish(editor, &flow)?;
                }
            }
        }
        Ok(())
    }

    /// Replaces the cluster's flow, if that is still the one that this node has.
    pub(super) fn publish(
        &self,
        editor: &Editor,
        flow: &Flow,
    ) -> Result<Option<Stamp>, ClusterError> {
        if !self.engine.settings.is_cluster_node {
            return Ok(None);
        } else if flow.head.last_number >= Address::CONNECTIONS {
            let most = Address::CONNECTIONS - 1;
            let problem = format!("a cluster's flow cannot have had more than {most} components");
            return Err(ClusterError::Refused(problem));
        }
        let (head, versions) = (flow.head.clone(), flow.versions.clone());
        let shared = Shared { head, parts: flow.parts.values().cloned().collect(), versions };
        let bytes = serde_json::to_vec(&shared).map_err(|it| NodeError::StoredFlow(it.into()))?;
        let only_if = Condition::Replacing(editor.stamp);
        self.engine.cluster.coordinator()?.write(DOCUMENT, &bytes, only_if).map(Some)
    }

    fn adopt(&self, editor: &mut Editor, bytes: &[u8]) -> Result<(), ClusterError> {
        let shared = serde_json::from_slice(bytes).map_err(|it| NodeError::StoredFlow(it.into()));
        let (Shared { head, parts, versions }, live) = (shared?, self.live());
        let (earlier, mut flow) = (&*live.flow, Flow::default());
        flow.head = head;
        // What has not changed is not stored again.
        for part in parts {
            flow.share(earlier.parts.get(&part.number).filter(|it| **it == part).unwrap_or(&part));
        }
        for (version, json) in versions {
            let known = earlier.versions.get(&version).filter(|known| **known == json);
            flow.versions.insert(version, known.cloned().unwrap_or(json));
        }
        if (&flow.head, &flow.parts, &flow.versions)
            == (&earlier.head, &earlier.parts, &earlier.versions)
        {
            return Ok(());
        }
        self.check_queues_carry_over(earlier, &flow)?;
        if self.sealer(editor).count_closed(&flow) > 0 {
            tracing::error!(
                "some of the flow's sensitive values cannot be decrypted, so what needs them does \
                 not start on this node; give all nodes the same nifi.sensitive.props.key"
            );
        }
        for (name, context) in &flow.head.rest.parameter_contexts {
            if flow.head.contexts.get(name) != earlier.head.contexts.get(name) {
                editor.sources.forget(context);
            }
        }
        self.store(&flow, earlier)?;
        let (plan, _) = Plan::new(flow, &[], &live.recipes, (editor, &self.engine));
        self.reconcile(editor, plan);
        Ok(())
    }

    /// Queues go by number, and a flow that this node had on its own may have numbered otherwise.
    fn check_queues_carry_over(&self, own: &Flow, shared: &Flow) -> Result<(), ClusterError> {
        let queues = self.engine.repository.queues().into_iter();
        for (number, queue) in queues.filter(|(_, queue)| !queue.is_empty()) {
            let number = Address::home(number);
            let [before, after] = [own, shared].map(|flow| flow.parts.get(&number));
            let [was, is] = [before, after].map(|part| Some(part?.component.identifier()));
            if was != is || number > shared.head.last_number {
                let name = before.map_or_else(|| format!("queue-{number}"), |it| own.label(it));
                return Err(ClusterError::Refused(format!(
                    "this node holds {} FlowFiles in {name}, of a flow that is not the cluster's; \
                     run it alone until they have drained, or join with an empty data directory",
                    queue.len()
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn set_roster(&self, roster: Roster) -> Result<(), NodeError> {
        let seat = &self.engine.cluster;
        seat.note_tenure(&roster);
        let mut editor = self.editor.lock();
        // A node that cannot store the roster must still stop what a primary runs.
        let result = self.engine.set_roster(roster);
        let role = (seat.tenure(), seat.is_leaving());
        if std::mem::replace(&mut editor.role, role) != role {
            let Live { flow, problems, recipes, .. } = Live::clone(&self.live());
            self.reconcile(&mut editor, Plan { flow, problems, recipes });
            if seat.is_leaving() {
                self.await_stops(self.live().runs());
            }
        }
        self.engine.spread(editor.running);
        result
    }

    pub(crate) fn spread(&self) {
        self.engine.spread(self.editor.lock().running);
    }

    /// The epoch that a component would run in, if it runs on the primary node alone.
    pub(super) fn tenure_for(&self, component: &Component) -> Option<u64> {
        let is_bound = self.engine.settings.is_cluster_node && is_primary_only(component);
        is_bound.then(|| self.engine.cluster.tenure().unwrap_or(0))
    }

    /// Whether this node is one of those that run a component.
    pub(super) fn runs_here(&self, component: &Component) -> bool {
        !self.engine.cluster.is_leaving() && self.tenure_for(component) != Some(0)
    }
}
