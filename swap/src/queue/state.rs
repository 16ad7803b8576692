//! A queue under its lock: its counts, and the fences around work that is done off the lock.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::gauges::Gauges;
use super::lane::{Fence, HIDDEN, Lane, READY};
use crate::entry::Entry;
use crate::files::Files;
use crate::memory::{Footprint, Memory};
use crate::run::Run;
use crate::store::Shared;
use crate::{Batch, BatchId, Item, Loss, Millis, Order, SwapError};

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
    pub(crate) gauges: Gauges,
    pub(crate) waker: OnceLock<Box<dyn Fn() + Send + Sync>>,
    memory: Arc<Memory>,
    /// Set if there is no ledger, so that the batches go when the queue does.
    files: Option<Arc<Files>>,
}

pub(crate) struct State<T> {
    pub(crate) lanes: [Lane<T>; 2],
    pub(crate) budget: usize,
    pub(crate) overflow_limit: usize,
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
    /// How many threads are freeing such batches.
    pub(crate) freeing: usize,
    /// The merger has been told of this queue and has not finished with it.
    pub(crate) has_chore: bool,
    /// Why the last chore failed, if it did.
    pub(crate) chore_failure: Option<SwapError>,
    /// Damage that no ledger has heard of, for the next take to fail with.
    pub(crate) unreported_damage: Option<SwapError>,
    /// Someone was told to wait for the waker, which a take that was reading must then call.
    pub(crate) turned_away: bool,
    /// What the store's memory counters include for this queue.
    charged: Footprint,
}

impl<T: Item> Queue<T> {
    pub(crate) fn new(id: u64, shared: &Shared<T>) -> Self {
        let state = State {
            lanes: [Lane::new(Order::fifo()), Lane::new(Order::hidden())],
            budget: DEFAULT_BUDGET,
            overflow_limit: usize::MAX,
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
            freeing: 0,
            has_chore: false,
            chore_failure: None,
            unreported_damage: None,
            turned_away: false,
            charged: Footprint::default(),
        };
        let (changed, items, payload, waker) = Default::default();
        let (state, memory) = (Mutex::new(state), Arc::clone(&shared.memory));
        let files = shared.options.ledger.is_none().then(|| Arc::clone(&shared.files));
        let gauges = Gauges::new(DEFAULT_BUDGET);
        Self { id, state, changed, items, payload, gauges, waker, memory, files }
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
        self.lanes[READY].runs.read_ahead_bytes() + self.lanes[HIDDEN].runs.read_ahead_bytes()
    }

    #[inline]
    fn footprint(&self) -> Footprint {
        let (resident, read_ahead) = (self.resident_heap(), self.read_ahead_heap());
        let runs = self.lanes[READY].runs.fixed_bytes() + self.lanes[HIDDEN].runs.fixed_bytes();
        let fixed = self.taken_heap + runs + self.swapped_batches * BATCH_OVERHEAD;
        let writing = self.writing_heap;
        Footprint { total: resident + read_ahead + fixed + writing, resident, read_ahead, writing }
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
        self.next_sequence = self.next_sequence.max(batch.last_sequence.saturating_add(1));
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
        self.queue.gauges.set(&self.state, footprint);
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

    /// Like [`wait`](Self::wait). Returns `false` once the deadline has passed.
    pub(crate) fn wait_until(&mut self, deadline: Instant) -> bool {
        self.publish();
        let waited = self.queue.changed.wait_until(&mut self.state, deadline);
        !waited.timed_out() && Instant::now() < deadline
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

    pub(crate) fn lift(&mut self, fence: Fence) {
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
            if self.shared.options.ledger.is_none() {
                self.unreported_damage = Some(loss.cause.clone().into());
            }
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
            return self.publish();
        }
        self.freeing += 1;
        if let Err(error) = self.unlocked(|| shared.files.release(&spent)) {
            tracing::warn!("{error}");
        }
        self.freeing -= 1;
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
