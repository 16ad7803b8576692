//! The memory budget that all queues of a store share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most memory that may wait to be written: enough to keep a disk busy during a sync.
const WRITE_WINDOW: usize = 4 << 20;
/// The most that one queue, or one merge, reads ahead.
const READ_AHEAD: usize = 12 << 20;

/// Bytes of heap, by what can be done about them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub(crate) total: usize,
    /// Can be swapped out.
    pub(crate) resident: usize,
    /// Can be dropped.
    pub(crate) read_ahead: usize,
    /// Will be freed once it has been written.
    pub(crate) writing: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub(crate) budget: usize,
    total: AtomicUsize,
    resident: AtomicUsize,
    read_ahead: AtomicUsize,
    writing: AtomicUsize,
}

impl Memory {
    pub(crate) fn new(budget: usize) -> Self {
        Self { budget, ..Self::default() }
    }

    #[inline]
    pub(crate) fn replace(&self, old: Footprint, new: Footprint) {
        shift(&self.total, old.total, new.total);
        shift(&self.resident, old.resident, new.resident);
        shift(&self.read_ahead, old.read_ahead, new.read_ahead);
        shift(&self.writing, old.writing, new.writing);
    }

    pub(crate) fn used(&self) -> usize {
        self.total.load(Relaxed)
    }

    pub(crate) fn writing(&self) -> usize {
        self.writing.load(Relaxed)
    }

    pub(crate) fn read_ahead_limit(&self) -> usize {
        READ_AHEAD.min(self.budget / 8)
    }

    /// How many runs are read side by side before they are merged: as many as have a block each
    /// in the read-ahead.
    pub(crate) fn fan_in(&self) -> usize {
        (self.read_ahead_limit() / (96 * 1024)).clamp(8, 128)
    }

    /// How much should be evicted now. Eviction starts short of the budget, which leaves room for
    /// what is being written and for what the allocator holds back, and goes well below it, so that
    /// it makes batches of a useful size.
    #[inline]
    pub(crate) fn excess(&self, can_write: bool) -> Option<usize> {
        let staying = self.used().saturating_sub(self.writing());
        if staying <= self.budget / 8 * 5 {
            return None;
        }
        let read_ahead = self.read_ahead.load(Relaxed);
        // While nothing can be written, taking items is the way out, and it needs its read-ahead.
        let worthwhile = match can_write {
            true => read_ahead + self.resident.load(Relaxed) > self.budget / 64,
            false => read_ahead > self.read_ahead_limit(),
        };
        worthwhile.then(|| staying - self.budget / 2)
    }

    /// Whether producers should let the writing catch up.
    #[inline]
    pub(crate) fn is_backlogged(&self) -> bool {
        let writing = self.writing();
        writing > WRITE_WINDOW || (writing > 0 && self.used() > self.budget)
    }
}

#[inline]
fn shift(counter: &AtomicUsize, old: usize, new: usize) {
    if old != new {
        counter.fetch_add(new.wrapping_sub(old), Relaxed);
    }
}

/// Memory outside the queues that counts against their budget until this is dropped.
#[derive(Debug)]
pub struct Charge {
    memory: Arc<Memory>,
    bytes: usize,
}

impl Charge {
    pub(crate) fn new(memory: &Arc<Memory>) -> Self {
        Self { memory: Arc::clone(memory), bytes: 0 }
    }

    /// The bytes that are charged.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes them. The queues give way at the next
    /// [`wait_for_room`](crate::SwapStore::wait_for_room).
    #[inline]
    pub fn set(&mut self, bytes: usize) {
        shift(&self.memory.total, std::mem::replace(&mut self.bytes, bytes), bytes);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
