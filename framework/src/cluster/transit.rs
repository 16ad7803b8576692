//! A bound on the metadata of the batches that are under way, which no queue can swap out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stoplog_swap::Charge;

use crate::engine::Engine;

/// Each direction may have this part of the node's budget, and one batch.
const PARTS: u64 = 8;

/// The heap of all batches in one direction. The two are apart, so that nodes which are sending
/// to each other can still receive.
#[derive(Default)]
pub(super) struct Transit(Arc<AtomicUsize>);

/// One turn's part of that, which is also charged to the node's budget.
pub(super) struct Load {
    all: Arc<AtomicUsize>,
    most: usize,
    own: Charge,
}

impl Transit {
    pub(super) fn join(&self, engine: &Engine) -> Load {
        let most = engine.settings.memory_budget.bytes() / PARTS;
        let most = usize::try_from(most).unwrap_or(usize::MAX);
        Load { all: Arc::clone(&self.0), most: most.max(1), own: engine.repository.swap().charge() }
    }
}

impl Load {
    /// Whether it succeeds does not depend on `heap`, so small batches cannot starve a large one.
    pub(super) fn try_add(&mut self, heap: usize) -> bool {
        let add = |all: usize| (all < self.most).then_some(all + heap);
        let is_added = self.all.fetch_update(Relaxed, Relaxed, add).is_ok();
        if is_added {
            self.own.set(self.own.bytes() + heap);
        }
        is_added
    }

    pub(super) fn remove(&mut self, heap: usize) {
        self.own.set(self.own.bytes() - heap);
        self.all.fetch_sub(heap, Relaxed);
    }

    pub(super) fn clear(&mut self) {
        self.remove(self.own.bytes());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.clear();
    }
}
