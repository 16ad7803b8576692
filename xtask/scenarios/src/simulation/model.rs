//! What the node should hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use stoplog_api::FlowFile;

use super::events::Events;

/// The processors that take from the three queues.
pub(super) const HANDS: [&str; 3] = ["Middle", "Sorted", "Side"];
/// The queue that is ordered by `priority`.
pub(super) const SORTED: usize = 1;
/// The keys of state that each of the [`HANDS`] keeps.
pub(super) const KEYS: [&str; 2] = ["left", "right"];

/// All that commits change. Whatever else must be a prefix of the commits belongs here: the
/// workload changes it beside each session, and `TestNode::observe` reads it from a recovered node.
#[derive(Clone, Default, PartialEq)]
pub(super) struct State {
    pub(super) has_flow: bool,
    pub(super) queues: [Vec<Arc<Expected>>; HANDS.len()],
    pub(super) keyed: BTreeMap<(usize, &'static str), Vec<u8>>,
    pub(super) events: Events,
    /// Whether provenance has counted a gap, so that `events` is not known.
    pub(super) has_gap: bool,
    /// Whether events are missing that no gap counts.
    pub(super) has_shed: bool,
}

/// A FlowFile without its `uuid`, which the engine chooses.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Expected {
    pub(super) attributes: BTreeMap<String, Arc<str>>,
    pub(super) content: Arc<Vec<u8>>,
}

impl Expected {
    pub(super) fn new(flowfile: &FlowFile, content: Vec<u8>) -> Self {
        let attributes = flowfile.attributes.iter().filter(|(name, _)| *name != FlowFile::UUID);
        let attributes = attributes.map(|(name, value)| (name.to_owned(), value.into())).collect();
        Self { attributes, content: Arc::new(content) }
    }

    pub(super) fn name(&self) -> &str {
        self.attributes.get(FlowFile::FILENAME).map_or("?", |name| name)
    }

    /// One digit, so that text and number sort alike.
    fn priority(&self) -> Option<&Arc<str>> {
        self.attributes.get("priority")
    }
}

impl State {
    pub(super) fn enqueue(&mut self, queue: usize, new: Expected) {
        let ahead = |other: &Arc<Expected>| queue != SORTED || other.priority() <= new.priority();
        let place = self.queues[queue].partition_point(ahead);
        self.queues[queue].insert(place, Arc::new(new));
    }

    pub(super) fn flowfiles(&self) -> usize {
        self.queues.iter().map(Vec::len).sum()
    }

    fn outline(&self) -> String {
        let names = |queue: &Vec<Arc<Expected>>| {
            Vec::from_iter(queue.iter().map(|f| f.name().to_owned())).join(" ")
        };
        let (queues, keys) = (self.queues.each_ref().map(names), self.keyed.keys());
        let events = if self.has_gap { "a gap".to_owned() } else { format!("{:?}", self.events) };
        format!(
            "{}{queues:?}, keys {keys:?}, {events}",
            if self.has_flow { "" } else { "no flow, " }
        )
    }
}

/// The states that a crash may leave, and the files that it may not lose.
#[derive(Clone)]
pub(super) struct History {
    /// That of the last acknowledged commit, and those of all that were begun after it. A commit
    /// that failed is in doubt until a later one is acknowledged, but nothing builds on it.
    states: Vec<Arc<State>>,
    /// That of the last commit that succeeded.
    current: usize,
    /// The names of the files that have been left, durably, for GetFile.
    pub(super) files: Vec<Arc<str>>,
    /// Whether an operation of the provenance repository, or a read in a recovery, has ever failed.
    pub(super) may_have_gap: bool,
    /// Whether provenance has found its volume full, at which it gives up its oldest events.
    pub(super) may_have_shed: bool,
}

impl Default for History {
    fn default() -> Self {
        Self {
            states: vec![Arc::default()],
            current: 0,
            files: Vec::new(),
            may_have_gap: false,
            may_have_shed: false,
        }
    }
}

impl History {
    pub(super) fn current(&self) -> &State {
        &self.states[self.current]
    }

    pub(super) fn begin(&mut self, next: State) {
        self.states.push(Arc::new(next));
    }

    pub(super) fn succeed(&mut self) {
        self.current = self.states.len() - 1;
    }

    pub(super) fn acknowledge(&mut self) {
        self.states.drain(..std::mem::take(&mut self.current));
    }

    /// The history of a node that has recovered `found`. A kill loses no commit that returned, but
    /// makes none durable. What a power cut has left, no second one may change.
    pub(super) fn after_crash(&self, found: State, power_was_cut: bool) -> Result<Self> {
        let first = if power_was_cut { 0 } else { self.current };
        anyhow::ensure!(self.may_have_shed || !found.has_shed, "events are missing with no gap");
        let is_excused = found.has_shed || found.has_gap && self.may_have_gap;
        let is_found = |state: &Arc<State>| match is_excused {
            true => {
                State {
                    events: state.events,
                    has_gap: state.has_gap,
                    has_shed: state.has_shed,
                    ..found.clone()
                } == **state
            }
            false => **state == found,
        };
        let Some(place) = self.states[first..].iter().rposition(is_found) else {
            let [oldest, newest] = [first, self.states.len() - 1].map(|n| self.states[n].outline());
            return Err(anyhow!(
                "the node holds no state that the commits allow\n   found {}\n  oldest {oldest}\n  \
                 newest {newest}",
                found.outline()
            ));
        };
        Ok(match power_was_cut {
            true => Self { states: vec![self.states[place].clone()], current: 0, ..self.clone() },
            false => Self { current: first + place, ..self.clone() },
        })
    }
}
