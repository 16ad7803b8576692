//! The connections around one processor, and what back pressure on them means for it.

use std::sync::Arc;

use stoplog_api::ProcessError;

use super::RunConfig;
use crate::connection::Connection;
use crate::repository::Place;

/// The copies that one commit makes, which count against the node's budget only once queued.
const MOST_COPIES: u64 = 10_000;

/// It is replaced as a whole when the flow is edited, also while the processor runs.
#[derive(Default)]
pub(crate) struct Wiring {
    pub(crate) inputs: Vec<Incoming>,
    /// By the number of the relationship.
    pub(crate) routes: Vec<Vec<Arc<Connection>>>,
    pub(crate) outputs: Vec<Arc<Connection>>,
    /// The loop that the processor is part of.
    pub(crate) cycle: Option<Arc<Cycle>>,
    /// Whether something other than the processor itself feeds it.
    pub(crate) is_fed: bool,
    /// What provenance records of it.
    pub(crate) place: Place,
}

pub(crate) struct Incoming {
    pub(crate) connection: Arc<Connection>,
    pub(crate) in_loop: bool,
}

/// The connections among processors that can all reach each other, with their ends' numbers.
pub(crate) struct Cycle(pub(crate) Vec<(u32, Arc<Connection>, u32)>);

pub(crate) enum Pressure<'a> {
    Free,
    /// It may work only on what is already in its loop.
    LoopOnly,
    Blocked(&'a Arc<Connection>),
}

impl Wiring {
    /// How many FlowFiles, and bytes, the next commit has room for: what the fullest outgoing
    /// connection takes, and no more than can be copied for all connections of a relationship.
    #[inline]
    pub(crate) fn room(&self) -> (u64, u64) {
        let copies = self.routes.iter().map(Vec::len).max().unwrap_or(0).saturating_sub(1);
        let most = MOST_COPIES.checked_div(copies as u64).unwrap_or(u64::MAX);
        let rooms = self.outputs.iter().map(|output| output.room());
        rooms.fold((most, u64::MAX), |least, room| (least.0.min(room.0), least.1.min(room.1)))
    }

    /// A relationship's connections, of which an auto-terminated one has none, and its name.
    #[inline]
    pub(crate) fn route<'a>(
        &'a self,
        relationship: usize,
        config: &'a RunConfig,
    ) -> Result<(&'a [Arc<Connection>], &'a str), ProcessError> {
        let (name, auto_terminated) = &config.relationships[relationship];
        match self.routes.get(relationship).map_or(&[][..], Vec::as_slice) {
            [] if !auto_terminated => {
                Err(ProcessError::NoRoom(format!("the relationship '{name}' is not connected")))
            }
            connections => Ok((connections, name)),
        }
    }

    /// A loop in which every connection is full would never move again, so its processors ignore
    /// the limits then. In return a loop takes nothing in while any of its connections is full,
    /// which bounds what it holds.
    pub(crate) fn pressure(&self, processor: u32) -> Pressure<'_> {
        let is_jammed = |output: &Arc<Connection>| {
            self.cycle.as_ref().is_some_and(|cycle| cycle.is_full_all_round(output, processor))
        };
        match self.outputs.iter().find(|output| output.is_full() && !is_jammed(output)) {
            Some(output) => Pressure::Blocked(output),
            None if self.cycle.as_ref().is_some_and(|c| c.full().next().is_some()) => {
                Pressure::LoopOnly
            }
            None => Pressure::Free,
        }
    }
}

impl Cycle {
    pub(crate) fn full(&self) -> impl Iterator<Item = &(u32, Arc<Connection>, u32)> {
        self.0.iter().filter(|(_, connection, _)| connection.is_full())
    }

    /// Whether full connections lead from `first` back to the processor that it leaves.
    fn is_full_all_round(&self, first: &Arc<Connection>, processor: u32) -> bool {
        let mut unvisited: Vec<_> = self.full().collect();
        let start = unvisited.iter().find(|(_, connection, _)| Arc::ptr_eq(connection, first));
        let mut reached = Vec::from_iter(start.map(|(.., to)| *to));
        while let Some(at) = reached.pop() {
            if at == processor {
                return true;
            }
            reached.extend(unvisited.extract_if(.., |(from, ..)| *from == at).map(|(.., to)| *to));
        }
        false
    }
}
