//! Which processor a connection's back pressure comes from.

use foldhash::HashMap;

use crate::{ConnectionStatus, NodeStatus, ProcessorState, ProcessorStatus};

/// Follows back pressure downstream, visiting each processor once however many chains share it.
pub(super) struct Causes<'a> {
    processors: HashMap<&'a str, &'a ProcessorStatus>,
    /// For each processor that is held back, the one behind its full connection.
    held_by: HashMap<&'a str, &'a str>,
    found: HashMap<&'a str, &'a str>,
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
        let held_by = full.map(|it| (it.source.as_str(), it.destination.as_str())).collect();
        Self { processors, held_by, found: HashMap::default() }
    }

    pub(super) fn of(&mut self, connection: &'a ConnectionStatus) -> Option<&'a ProcessorStatus> {
        let (mut at, mut passed) = (connection.destination.as_str(), Vec::new());
        // Each step is used up, so the walk also ends in a loop.
        while let Some(next) = self.held_by.remove(at) {
            passed.push(std::mem::replace(&mut at, next));
        }
        let cause = self.found.get(at).copied().unwrap_or(at);
        self.found.extend(passed.into_iter().map(|processor| (processor, cause)));
        self.processors.get(cause).copied()
    }
}

/// Why a processor does not keep up, to follow "which".
pub(super) fn explain(processor: &ProcessorStatus) -> String {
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
