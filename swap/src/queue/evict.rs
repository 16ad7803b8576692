//! Choosing what to swap out, and taking in the result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::lane::{HIDDEN, READY};
use super::state::Locked;
use crate::entry::Entry;
use crate::writer::Job;
use crate::{Batch, Item};

/// The most items in one batch.
pub(crate) const BATCH_ITEMS: usize = 10_000;

impl<T: Item> Locked<'_, T> {
    /// Writes out what is over the budget, once that makes a whole batch. It takes all of it and no
    /// more, so that the next batch of a FIFO queue has no item from before this one.
    #[inline]
    pub(crate) fn spill_overflow(&mut self) {
        let overflow = self.resident_heap().saturating_sub(self.budget);
        let batch = || self.most_in_a_batch().min(self.shared.options.batch_bytes);
        if overflow > 0 && overflow >= batch().min(self.overflow_limit) {
            self.evict(overflow);
        }
    }

    /// About the heap of [`BATCH_ITEMS`] of these items.
    #[inline]
    fn most_in_a_batch(&self) -> usize {
        let items = self.lanes[READY].pool.len() + self.lanes[HIDDEN].pool.len();
        (self.resident_heap() / items.max(1)).saturating_mul(BATCH_ITEMS).max(1)
    }

    /// Frees about `wanted` bytes for other queues, or all it can, and says how many.
    pub(crate) fn give_way(&mut self, wanted: usize) -> usize {
        let (dropped, batch) = (self.read_ahead_heap(), self.shared.options.batch_bytes);
        self.lanes.iter_mut().for_each(|lane| lane.runs.limit_read_ahead(0, 0));
        dropped + self.evict(wanted.saturating_sub(dropped).div_ceil(batch).saturating_mul(batch))
    }

    /// Swaps out the entries that are needed last, in batches of equal size, and returns their heap.
    fn evict(&mut self, wanted: usize) -> usize {
        let (batch, mut lots, mut evicted) = (self.shared.options.batch_bytes, Vec::new(), 0);
        while self.resident_heap() > 0 && !self.shared.paused.load(Relaxed) && evicted < wanted {
            let left = wanted - evicted;
            let batches =
                (left.saturating_add(batch / 2) / batch).max(left.div_ceil(self.most_in_a_batch()));
            let limit = left.div_ceil(batches);
            let [ready, hidden] = self.lanes.each_ref().map(|lane| lane.pool.bytes());
            let lane = if hidden >= limit.min(ready).max(1) { HIDDEN } else { READY };
            let (entries, heap) = self.lanes[lane].pool.split_off_last(limit, BATCH_ITEMS);
            evicted += heap;
            lots.push((lane, entries, heap));
        }
        // In rising order they make one run, not one each.
        for (lane, entries, heap) in lots.into_iter().rev() {
            self.swap_out(lane, self.lanes[lane].order.id, entries, heap);
        }
        evicted
    }

    /// Hands sorted entries to the writer, or keeps them if the store has closed.
    pub(crate) fn swap_out(
        &mut self,
        lane: usize,
        order: u64,
        entries: Vec<Entry<T>>,
        heap: usize,
    ) {
        let Some(first) = entries.first() else { return };
        let fence = self.lanes[lane].fence(lane, order, &first.key);
        self.writing_heap += heap;
        let job = Job { queue: Arc::clone(self.queue), fence, entries, heap };
        if let Some(refused) = self.shared.writer.submit(job) {
            self.land(refused, None);
        }
    }

    /// Ends a job with the batch that it became, or else takes its entries back. Returns the
    /// entries that are no longer needed, to be freed off the lock.
    pub(crate) fn land(&mut self, job: Job<T>, batch: Option<Batch>) -> Vec<Entry<T>> {
        let Job { fence, mut entries, heap, .. } = job;
        self.writing_heap -= heap;
        if let Some(batch) = &batch {
            self.note_swapped(batch);
        }
        let lane = &mut self.lanes[fence.lane];
        match batch.zip(entries.first()).zip(entries.last()) {
            Some(((batch, first), last)) if fence.order == lane.order.id => {
                lane.runs.add(batch, &first.key, Some(last.key.clone()));
            }
            Some(((batch, _), _)) => lane.unsorted.push(batch),
            None => entries.drain(..).for_each(|e| lane.pool.insert(e.reordered(&lane.order))),
        }
        self.lift(fence);
        entries
    }

    /// Takes up again what a failing disk had interrupted.
    pub(crate) fn resume(&mut self) {
        self.spill_overflow();
        self.ask_for_chore();
    }
}
