//! A copy of a queue's figures that can be read without its lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::state::State;
use super::{QueueStats, SwapQueue};
use crate::Item;
use crate::memory::Footprint;

/// Written whenever the lock is released, with plain stores.
#[derive(Default)]
pub(crate) struct Gauges {
    budget: AtomicUsize,
    resident_heap: AtomicUsize,
    writing_heap: AtomicUsize,
    read_ahead_heap: AtomicUsize,
    taken_items: AtomicU64,
    swapped_items: AtomicU64,
    swapped_payload: AtomicU64,
    swapped_batches: AtomicUsize,
    lost_items: AtomicU64,
    busy: AtomicBool,
}

impl Gauges {
    pub(super) fn new(budget: usize) -> Self {
        Self { budget: budget.into(), ..Self::default() }
    }

    #[inline]
    pub(super) fn set<T>(&self, state: &State<T>, footprint: Footprint) {
        self.budget.store(state.budget, Relaxed);
        self.resident_heap.store(footprint.resident, Relaxed);
        self.writing_heap.store(footprint.writing, Relaxed);
        self.read_ahead_heap.store(footprint.read_ahead, Relaxed);
        self.taken_items.store(state.taken_items, Relaxed);
        self.swapped_items.store(state.swapped_items, Relaxed);
        self.swapped_payload.store(state.swapped_payload, Relaxed);
        self.swapped_batches.store(state.swapped_batches, Relaxed);
        self.lost_items.store(state.lost_items, Relaxed);
        self.busy.store(state.has_chore || state.writing_heap > 0 || state.freeing > 0, Release);
    }
}

impl<T: Item> SwapQueue<T> {
    /// Like [`stats`](Self::stats), but it never waits. While the queue is being changed, the
    /// figures may be one change apart from each other.
    pub fn glance(&self) -> QueueStats {
        let gauges = &self.queue.gauges;
        let busy = gauges.busy.load(Acquire);
        let (budget, resident) = (gauges.budget.load(Relaxed), gauges.resident_heap.load(Relaxed));
        let swapped_items = gauges.swapped_items.load(Relaxed);
        let swapped_payload = gauges.swapped_payload.load(Relaxed);
        QueueStats {
            items: self.len(),
            payload: self.payload(),
            budget,
            active_heap: resident.min(budget),
            overflow_heap: resident.saturating_sub(budget) + gauges.writing_heap.load(Relaxed),
            read_ahead_heap: gauges.read_ahead_heap.load(Relaxed),
            taken_items: gauges.taken_items.load(Relaxed),
            swapped_items,
            // The payload of a loss is an estimate, which may leave a rest.
            swapped_payload: if swapped_items == 0 { 0 } else { swapped_payload },
            swapped_batches: gauges.swapped_batches.load(Relaxed),
            lost_items: gauges.lost_items.load(Relaxed),
            busy,
        }
    }
}
