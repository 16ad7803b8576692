//! Where a connection's back pressure comes from.

use foldhash::{HashMap, HashSet};
use stoplog_api::counted;
use stoplog_api::flow::ComponentKind;

use super::alerts::Culprit;
use crate::{ConnectionStatus, NodeStatus, ProcessorState, ProcessorStatus};

/// Follows back pressure downstream, visiting each processor once however many chains share it.
pub(super) struct Causes<'a> {
    processors: HashMap<&'a str, &'a ProcessorStatus>,
    /// Those that have an outgoing connection.
    sources: HashSet<&'a str>,
    /// For each processor that is held back, its full connection.
    held_by: HashMap<&'a str, &'a ConnectionStatus>,
    /// For each that has been passed, the last connection of its chain.
    found: HashMap<&'a str, &'a ConnectionStatus>,
}

/// Whether it is other nodes of the cluster, and not its destination on this one, that it waits for.
fn waits_for_peers(connection: &ConnectionStatus) -> bool {
    connection.for_other_nodes > connection.count / 2
}

impl<'a> Causes<'a> {
    pub(super) fn new(status: &'a NodeStatus) -> Self {
        let processors: HashMap<_, _> =
            status.processors.iter().map(|it| (it.identifier.as_str(), it)).collect();
        // One that does not run would take nothing even if there were room downstream.
        let runs =
            |it: &str| processors.get(it).is_some_and(|p| p.state == ProcessorState::Running);
        let full = status.connections.iter().filter(|it| it.pressed_for.is_some());
        let full = full.filter(|it| it.source != it.destination && runs(&it.source));
        let held_by = full.map(|it| (it.source.as_str(), it)).collect();
        let sources = status.connections.iter().map(|it| it.source.as_str()).collect();
        Self { processors, sources, held_by, found: HashMap::default() }
    }

    /// What holds it up, and why, to follow "which".
    pub(super) fn of(&mut self, connection: &'a ConnectionStatus) -> Option<(Culprit, String)> {
        let last = self.last_of_chain(connection);
        let blame = |id: &String, name: &String| Culprit { id: id.clone(), name: name.clone() };
        if waits_for_peers(last) {
            let flowfiles = counted(last.for_other_nodes, "FlowFile");
            let why = format!("holds {flowfiles} that other nodes have not taken");
            return Some((blame(&last.identifier, &last.name), why));
        }
        let cause = self.processors.get(last.destination.as_str())?;
        let is_dead_end =
            cause.kind != ComponentKind::Processor && !self.sources.contains(&*cause.identifier);
        let why =
            if is_dead_end { "has no outgoing connection".to_owned() } else { explain(cause) };
        Some((blame(&cause.identifier, &cause.name), why))
    }

    fn last_of_chain(&mut self, mut at: &'a ConnectionStatus) -> &'a ConnectionStatus {
        let mut passed = Vec::new();
        // Each step is used up, so the walk also ends in a loop.
        while !waits_for_peers(at) {
            let processor = at.destination.as_str();
            let Some(next) = self.held_by.remove(processor) else {
                at = self.found.get(processor).copied().unwrap_or(at);
                break;
            };
            passed.push(processor);
            at = next;
        }
        self.found.extend(passed.into_iter().map(|processor| (processor, at)));
        at
    }
}

/// Why a processor does not keep up.
fn explain(processor: &ProcessorStatus) -> String {
    let longest = processor.tasks.iter().max().filter(|time| time.as_secs() >= 10);
    match (processor.state, longest, &processor.waiting) {
        (ProcessorState::Stopped, ..) => "is stopped".to_owned(),
        (ProcessorState::Disabled, ..) => "is disabled".to_owned(),
        (ProcessorState::Invalid, ..) => "is invalid".to_owned(),
        (ProcessorState::FailedToStart, ..) => "cannot start".to_owned(),
        (_, Some(time), _) => format!("has been in one task for {}", super::alerts::span(*time)),
        (_, _, Some(reason)) => format!("waits because {reason}"),
        _ => "takes FlowFiles more slowly than they come".to_owned(),
    }
}
