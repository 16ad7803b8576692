//! A queue under its lock: admitting, evicting and counting. Nothing here does I/O.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::lane::{Fence, HIDDEN, Lane, READY};
use crate::entry::Entry;
use crate::files::Files;
use crate::memory::{Footprint, Memory};
use crate::runs::{Run, Runs};
use crate::store::Shared;
use crate::writer::Job;
use crate::{Batch, BatchId, Item, Loss, Millis, Order};

/// The most items in one batch.
pub(crate) const BATCH_ITEMS: usize = 10_000;
const DEFAULT_BUDGET: usize = 10 << 20;
/// A batch's summary here and in the ledger, and its place in the map of the files.
const BATCH_OVERHEAD: usize = 3 * size_of::<Batch>();

pub(crate) struct Queue<T> {
    pub(crate) id: u64,
    state: Mutex<State<T>>,
    /// Signals that a fence has moved or gone.
    pub(crate) changed: Condvar,
    /// Both include what has been taken and not yet acknowledged, and need no lock to read.
    pub(crate) items: AtomicU64,
    pub(crate) payload: AtomicU64,
    pub(crate) waker: OnceLock<Box<dyn Fn() + Send + Sync>>,
    memory: Arc<Memory>,
    /// Set if there is no ledger, so that the batches go when the queue does.
    files: Option<Arc<Files>>,
}

pub(crate) struct State<T> {
    pub(crate) lanes: [Lane<T>; 2],
    pub(crate) budget: usize,
    pub(crate) expiration: Option<Millis>,
    pub(crate) next_sequence: u64,
    pub(crate) last_taken: u64,
    pub(crate) taken_items: u64,
    pub(crate) taken_heap: usize,
    pub(crate) writing_heap: usize,
    pub(crate) swapped_items: u64,
    pub(crate) swapped_payload: u64,
    pub(crate) swapped_batches: usize,
    pub(crate) lost_items: u64,
    /// Batches that have been read to their end and that the counts still include.
    pub(crate) spent: Vec<BatchId>,
    /// The merger has been told of this queue and has not finished with it.
    has_chore: bool,
    /// What the store's memory counters include for this queue.
    charged: Footprint,
}

pub(crate) enum Chore<T> {
    Merge(Runs<T>),
    Sort(Batch),
}

impl<T: Item> Queue<T> {
    pub(crate) fn new(id: u64, shared: &Shared<T>) -> Self {
        let state = State {
            lanes: [Lane::new(Order::fifo()), Lane::new(Order::hidden())],
            budget: DEFAULT_BUDGET,
            expiration: None,
            next_sequence: 0,
            last_taken: 0,
            taken_items: 0,
            taken_heap: 0,
            writing_heap: 0,
            swapped_items: 0,
            swapped_payload: 0,
            swapped_batches: 0,
            lost_items: 0,
            spent: Vec::new(),
            has_chore: false,
            charged: Footprint::default(),
        };
        let (changed, items, payload, waker) = Default::default();
        let (state, memory) = (Mutex::new(state), Arc::clone(&shared.memory));
        let files = shared.options.ledger.is_none().then(|| Arc::clone(&shared.files));
        Self { id, state, changed, items, payload, waker, memory, files }
    }

    #[inline]
    pub(crate) fn lock<'a>(self: &'a Arc<Self>, shared: &'a Shared<T>) -> Locked<'a, T> {
        Locked { queue: self, shared, state: self.state.lock() }
    }

    /// Tells the owner that items may have become ready without a push.
    pub(crate) fn wake(&self) {
        if let Some(waker) = self.waker.get() {
            waker();
        }
    }

    pub(crate) fn report(&self, shared: &Shared<T>, loss: &Loss) {
        match &shared.options.ledger {
            Some(ledger) => ledger.lost(self.id, loss),
            None => tracing::error!("{} queued items are lost: {}", loss.items, loss.cause),
        }
    }
}

impl<T> Drop for Queue<T> {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        self.memory.replace(state.charged, Footprint::default());
        if let Some(files) = &self.files {
            let batches = state.lanes.iter().flat_map(Lane::batches);
            if let Err(error) = files.release(&batches.map(Batch::id).collect::<Vec<_>>()) {
                tracing::warn!("{error}");
            }
        }
    }
}

impl<T: Item> State<T> {
    /// The active and overflow queues together.
    #[inline]
    pub(crate) fn resident_heap(&self) -> usize {
        self.lanes[READY].pool.bytes() + self.lanes[HIDDEN].pool.bytes()
    }

    #[inline]
    pub(crate) fn read_ahead_heap(&self) -> usize {
        self.lanes[READY].runs.buffer_bytes() + self.lanes[HIDDEN].runs.buffer_bytes()
    }

    #[inline]
    pub(crate) fn footprint(&self) -> Footprint {
        let evictable = self.resident_heap() + self.read_ahead_heap();
        let fixed = self.taken_heap + self.swapped_batches * BATCH_OVERHEAD;
        let writing = self.writing_heap;
        Footprint { total: evictable + fixed + writing, evictable, writing }
    }

    /// Notes that an entry has left its batch.
    #[inline]
    pub(crate) fn note_unswapped(&mut self, entry: &Entry<T>) {
        self.swapped_items -= 1;
        self.swapped_payload = self.swapped_payload.saturating_sub(entry.item.payload_size());
    }

    pub(crate) fn note_swapped(&mut self, batch: &Batch) {
        self.swapped_items += batch.items();
        self.swapped_payload += batch.payload();
        self.swapped_batches += 1;
    }
}

/// The lock on a queue. Releasing it brings the store's memory counters up to date.
pub(crate) struct Locked<'a, T: Item> {
    pub(crate) queue: &'a Arc<Queue<T>>,
    pub(crate) shared: &'a Shared<T>,
    state: MutexGuard<'a, State<T>>,
}

impl<T: Item> Locked<'_, T> {
    #[inline]
    fn publish(&mut self) {
        let footprint = self.footprint();
        self.shared.memory.replace(std::mem::replace(&mut self.charged, footprint), footprint);
    }

    pub(crate) fn unlocked<V>(&mut self, work: impl FnOnce() -> V) -> V {
        self.publish();
        MutexGuard::unlocked(&mut self.state, work)
    }

    pub(crate) fn wait(&mut self) {
        self.publish();
        self.queue.changed.wait(&mut self.state);
    }

    /// Writes out what is over the budget, for as long as that makes a whole batch.
    #[inline]
    pub(crate) fn spill_overflow(&mut self) {
        while let Some(overflow) = self.resident_heap().checked_sub(self.budget) {
            let items = self.lanes[READY].pool.len() + self.lanes[HIDDEN].pool.len();
            let by_count = (self.resident_heap() / items.max(1)).saturating_mul(BATCH_ITEMS);
            if overflow < by_count.clamp(1, self.shared.options.batch_bytes) || self.evict() == 0 {
                break;
            }
        }
    }

    /// Frees about `wanted` bytes for other queues, or all it can, and says how many.
    pub(crate) fn give_way(&mut self, wanted: usize) -> usize {
        let mut freed = self.read_ahead_heap();
        self.lanes.iter_mut().for_each(|lane| lane.runs.limit_buffers(0, 0));
        while freed < wanted {
            match self.evict() {
                0 => break,
                evicted => freed += evicted,
            }
        }
        freed
    }

    /// Swaps out one batch of the entries that are needed last, and returns their heap size.
    fn evict(&mut self) -> usize {
        if self.shared.paused.load(Relaxed) {
            return 0;
        }
        let limit = self.shared.options.batch_bytes;
        let [ready, hidden] = self.lanes.each_ref().map(|lane| lane.pool.bytes());
        let lane = if hidden >= limit.min(ready).max(1) { HIDDEN } else { READY };
        let Lane { pool, order, .. } = &mut self.lanes[lane];
        let (before, mut entries) = (pool.bytes(), Vec::new());
        while before - pool.bytes() < limit && entries.len() < BATCH_ITEMS {
            let Some(entry) = pool.pop_last() else { break };
            entries.push(entry);
        }
        entries.reverse();
        pool.trim();
        let (order, heap) = (order.id, before - pool.bytes());
        if self.swap_out(lane, order, entries, heap) { heap } else { 0 }
    }

    /// Hands sorted entries to the writer; `false` if there are none or the store has closed.
    pub(crate) fn swap_out(
        &mut self,
        lane: usize,
        order: u64,
        entries: Vec<Entry<T>>,
        heap: usize,
    ) -> bool {
        let Some(first) = entries.first() else { return false };
        let fence = self.lanes[lane].fence(lane, order, &first.key);
        self.writing_heap += heap;
        let job = Job { queue: Arc::clone(self.queue), fence, entries, heap };
        self.shared.writer.submit(job).map(|refused| self.land(refused, None)).is_none()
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

    /// Takes back entries that were read from disk.
    pub(crate) fn readmit(&mut self, lane: usize, entries: impl IntoIterator<Item = Entry<T>>) {
        let lane = &mut self.lanes[lane];
        entries.into_iter().for_each(|entry| lane.pool.insert(entry.reordered(&lane.order)));
        self.spill_overflow();
    }

    pub(crate) fn put_back(&mut self, fence: Fence, runs: impl Iterator<Item = Box<Run<T>>>) {
        let lane = &mut self.lanes[fence.lane];
        if fence.order != lane.order.id {
            return self.put_back_unsorted(fence, runs.flat_map(|run| run.into_batches()));
        }
        runs.for_each(|run| lane.runs.put(run));
        self.lift(fence);
    }

    pub(crate) fn put_back_unsorted(&mut self, fence: Fence, all: impl IntoIterator<Item = Batch>) {
        all.into_iter().for_each(|batch| self.lanes[fence.lane].add_summarized(batch));
        self.lift(fence);
    }

    fn lift(&mut self, fence: Fence) {
        self.lanes[fence.lane].remove_fence(fence);
        self.queue.changed.notify_all();
        self.ask_for_chore();
    }

    /// Returns whether the items behind the fence are still in the queue's order.
    pub(crate) fn advance_fence(&mut self, fence: Fence, bound: &[u8]) -> bool {
        self.queue.changed.notify_all();
        self.lanes[fence.lane].place_fence(fence, bound)
    }

    /// Notes what reading has used up or found damaged.
    pub(crate) fn note_read(&mut self, spent: Vec<BatchId>, losses: &[Loss]) {
        self.spent.extend(spent);
        for loss in losses {
            self.swapped_items -= loss.items;
            self.swapped_payload = self.swapped_payload.saturating_sub(loss.payload);
            self.lost_items += loss.items;
            self.uncount(loss.items, loss.payload);
        }
    }

    #[inline]
    pub(crate) fn count(&mut self, items: u64, payload: u64) {
        self.queue.items.store(self.queue.items.load(Relaxed) + items, Relaxed);
        self.queue.payload.store(self.queue.payload.load(Relaxed) + payload, Relaxed);
    }

    #[inline]
    pub(crate) fn uncount(&mut self, items: u64, payload: u64) {
        let items = self.queue.items.load(Relaxed).saturating_sub(items);
        // The payload of a loss is an estimate, whose error must not outlive the backlog.
        let payload = self.queue.payload.load(Relaxed).saturating_sub(payload);
        self.queue.items.store(items, Relaxed);
        self.queue.payload.store(if items == 0 { 0 } else { payload }, Relaxed);
    }

    /// Makes restored batches readable.
    #[inline]
    pub(crate) fn chain_restored(&mut self) {
        if self.lanes.iter().any(|lane| !lane.restored.is_empty()) {
            self.lanes.iter_mut().for_each(Lane::chain_restored);
            self.ask_for_chore();
        }
    }

    /// Takes up again what a failing disk had interrupted.
    pub(crate) fn resume(&mut self) {
        self.spill_overflow();
        self.ask_for_chore();
    }

    pub(crate) fn ask_for_chore(&mut self) {
        let fan_in = self.shared.memory.fan_in();
        let needs_one =
            |lane: &Lane<T>| !lane.unsorted.is_empty() || lane.runs.crowded_tier(fan_in).is_some();
        if !self.has_chore && !self.shared.paused.load(Relaxed) && self.lanes.iter().any(needs_one)
        {
            self.has_chore = self.shared.merges.send(Some(Arc::clone(self.queue))).is_ok();
        }
    }

    pub(crate) fn take_chore(&mut self) -> Option<(Chore<T>, Fence, Order<T>)> {
        let fan_in = self.shared.memory.fan_in();
        self.lanes.iter_mut().enumerate().find_map(|(index, lane)| {
            let (chore, bound) = match lane.unsorted.pop() {
                Some(batch) => (Chore::Sort(batch), Default::default()),
                None => {
                    let runs = lane.runs.take_crowded(fan_in)?;
                    let bound = runs.bound()?.clone();
                    (Chore::Merge(runs), bound)
                }
            };
            Some((chore, lane.fence(index, lane.order.id, &bound), lane.order.clone()))
        })
    }

    pub(crate) fn end_chore(&mut self) {
        self.has_chore = false;
        self.ask_for_chore();
    }
}

impl<T: Item> Drop for Locked<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.spent.is_empty() {
            return self.publish();
        }
        let spent = std::mem::take(&mut self.spent);
        self.swapped_batches -= spent.len();
        let shared = self.shared;
        if shared.options.ledger.is_some() {
            self.publish();
        } else if let Err(error) = self.unlocked(|| shared.files.release(&spent)) {
            tracing::warn!("{error}");
        }
    }
}

impl<T: Item> Deref for Locked<'_, T> {
    type Target = State<T>;

    #[inline]
    fn deref(&self) -> &State<T> {
        &self.state
    }
}

impl<T: Item> DerefMut for Locked<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State<T> {
        &mut self.state
    }
}
