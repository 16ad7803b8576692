//! FlowFiles that a processor keeps between triggers, such as those in a bin.
//!
//! They are taken but not acknowledged, so a crash finds them where they were.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use stoplog_api::FlowFile;
use stoplog_swap::Receipt;

use super::Run;
use crate::connection::Connection;

type Taken = (FlowFile, Receipt, Arc<Connection>);

#[derive(Default)]
pub(super) struct Held {
    by_id: HashMap<u64, Taken>,
    heap: u64,
}

/// With its place here and in the processor.
fn heap_of(flowfile: &FlowFile) -> u64 {
    (flowfile.heap_size() + 4 * size_of::<Taken>()) as u64
}

impl Run {
    pub(crate) fn hold(&self, flowfiles: impl Iterator<Item = Taken>) {
        let mut held = self.held.lock();
        for (flowfile, receipt, connection) in flowfiles {
            held.heap += heap_of(&flowfile);
            self.engine.held_heap.fetch_add(heap_of(&flowfile), Relaxed);
            connection.note_held(&flowfile, true);
            held.by_id.insert(flowfile.id, (flowfile, receipt, connection));
        }
        drop(held);
        if self.check_not_fenced().is_err() {
            self.return_held();
        }
    }

    pub(crate) fn is_holding(&self, flowfile: &FlowFile) -> bool {
        self.held.lock().by_id.get(&flowfile.id).is_some_and(|(held, ..)| held == flowfile)
    }

    pub(crate) fn stop_holding(&self, id: u64) -> Option<Taken> {
        let mut held = self.held.lock();
        let (flowfile, receipt, connection) = held.by_id.remove(&id)?;
        held.heap -= heap_of(&flowfile);
        self.engine.held_heap.fetch_sub(heap_of(&flowfile), Relaxed);
        connection.note_held(&flowfile, false);
        Some((flowfile, receipt, connection))
    }

    /// What is held cannot be swapped out. One processor may hold an eighth of the node's budget,
    /// but only a little once all together hold a quarter.
    pub(crate) fn holds_too_much(&self) -> bool {
        let (own, budget) = (self.held.lock().heap, self.engine.settings.memory_budget.bytes());
        own > budget / 8 || own > budget / 256 && self.engine.held_heap.load(Relaxed) > budget / 4
    }

    pub(super) fn return_held(&self) {
        let ids: Vec<_> = self.held.lock().by_id.keys().copied().collect();
        let mut all: Vec<_> = ids.into_iter().filter_map(|id| self.stop_holding(id)).collect();
        while let Some(connection) = all.first().map(|taken| Arc::clone(&taken.2)) {
            let own = all.extract_if(.., |taken| Arc::ptr_eq(&taken.2, &connection));
            connection.requeue(own.map(|(flowfile, receipt, _)| (flowfile, receipt)));
        }
    }
}
