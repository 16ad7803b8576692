//! The queue as its users see it.

mod browse;
mod chore;
mod evict;
mod gauges;
mod lane;
mod pick;
mod state;
mod take;
mod window;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use crate::entry::Entry;
use crate::{Batch, Item, Millis, Order, Origin, Receipt, SwapError, SwapStore, Taken};
pub use browse::{Bookmark, Page};
pub(crate) use chore::Chore;
pub(crate) use evict::BATCH_ITEMS;
pub(crate) use lane::Fence;
use lane::{HIDDEN, READY};
use state::Locked;
pub(crate) use state::Queue;

/// A queue of any length in bounded memory. Clones share it.
///
/// The items that come first, up to the budget, are its active queue. The rest of those in memory
/// are its overflow, which is written out whenever it makes a batch.
pub struct SwapQueue<T: Item> {
    pub(crate) queue: Arc<Queue<T>>,
    store: SwapStore<T>,
}

/// How much one [`SwapQueue::take`] hands out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limit {
    /// The most items.
    pub items: usize,
    /// It stops once their estimated heap has reached this, but not before it has one.
    pub heap: usize,
    /// Whether to wait if the first item is [being sorted](Readiness::Sorting).
    pub wait: bool,
}

/// Whether a queue has something to hand out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    /// It has.
    Ready,
    /// It holds nothing but what has been taken.
    Empty,
    /// All its items are hidden, until this time at least.
    HiddenUntil(Millis),
    /// The first item may be among some that are being written, read or sorted. The
    /// [waker](SwapQueue::set_waker) is called when that changes.
    Sorting,
}

/// What a queue holds. Heap sizes are estimates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStats {
    /// All items: in memory, on disk, and taken but not acknowledged.
    pub items: u64,
    /// Their payload.
    pub payload: u64,
    /// The budget of the active queue.
    pub budget: usize,
    /// The heap of the active queue.
    pub active_heap: usize,
    /// The heap of the overflow, with what is being written.
    pub overflow_heap: usize,
    /// The heap of items that have been read ahead.
    pub read_ahead_heap: usize,
    /// Items that are taken but not acknowledged.
    pub taken_items: u64,
    /// Items on disk.
    pub swapped_items: u64,
    /// Their payload.
    pub swapped_payload: u64,
    /// The batches that hold them.
    pub swapped_batches: usize,
    /// Items that were lost to damage since the queue was made.
    pub lost_items: u64,
    /// Whether batches are being written, merged, sorted or freed.
    pub busy: bool,
}

impl<T: Item> Clone for SwapQueue<T> {
    fn clone(&self) -> Self {
        Self { queue: Arc::clone(&self.queue), store: self.store.clone() }
    }
}

impl<T: Item> SwapQueue<T> {
    pub(crate) fn new(store: SwapStore<T>, id: u64) -> Self {
        Self { queue: Arc::new(Queue::new(id, &store.shared)), store }
    }

    #[inline]
    fn lock(&self) -> Locked<'_, T> {
        self.queue.lock(&self.store.shared)
    }

    /// Sets the estimated heap, in bytes, that the active queue keeps to, with effect at once.
    pub fn set_budget(&self, budget: usize) {
        let mut state = self.lock();
        state.budget = budget;
        state.spill_overflow();
    }

    /// Has the overflow written out at this estimated heap, if that is less than a batch. It is for
    /// many queues that share one budget.
    pub fn set_overflow_limit(&self, heap: usize) {
        self.lock().overflow_limit = heap;
    }

    /// Sets the order. Batches on disk are sorted again in the background.
    pub fn set_order(&self, order: Order<T>) {
        let mut state = self.lock();
        if state.lanes[READY].order.id != order.id {
            state.lanes[READY].set_order(order);
            state.chain_restored();
        }
    }

    /// Sets how long after they were [created](Item::created) items expire.
    pub fn set_expiration(&self, lifetime: Option<Duration>) {
        self.lock().expiration = lifetime.map(millis);
    }

    /// Has `waker` called whenever writing, merging or another thread's reading may have changed
    /// the queue's [`readiness`](Self::readiness). It runs on the store's threads and at the end
    /// of a [`take`](Self::take), and must not block. Only the first call has an effect.
    pub fn set_waker(&self, waker: impl Fn() + Send + Sync + 'static) {
        let _ = self.queue.waker.set(Box::new(waker));
    }

    /// Adds an item, after waiting for room. If that fails, the item is dropped.
    pub fn push(&self, item: T) -> Result<(), SwapError> {
        self.store.wait_for_room()?;
        let mut state = self.lock();
        let sequence = state.next_sequence;
        state.admit(item, sequence, None);
        state.spill_overflow();
        Ok(())
    }

    /// Removes the first item that is not hidden, dropping any expired ones before it.
    pub fn pop(&self) -> Result<Option<T>, SwapError> {
        let now = millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let mut one = Vec::with_capacity(1);
        loop {
            self.take(now, Limit { items: 1, heap: 0, wait: true }, &mut one)?;
            let Some(Taken { item, receipt, expired }) = one.pop() else { return Ok(None) };
            self.acknowledge([receipt]);
            if !expired {
                return Ok(Some(item));
            }
        }
    }

    /// Adds items with the numbers, each used only once, that give their order of arrival. It
    /// cannot fail and does not wait, so call [`SwapStore::wait_for_room`] before or after.
    pub fn extend(&self, items: impl IntoIterator<Item = (u64, T)>) {
        let mut state = self.lock();
        items.into_iter().for_each(|(sequence, item)| state.admit(item, sequence, None));
        state.spill_overflow();
    }

    /// Appends the first items that are not hidden at the time `now` to `out`. Some may have been
    /// appended even if it fails. Damaged items are reported to the ledger and skipped; without
    /// a ledger they fail the call, and the next goes on behind them. While the store is over its
    /// budget, it lets the writing catch up before it reads.
    pub fn take(
        &self,
        now: Millis,
        limit: Limit,
        out: &mut Vec<Taken<T>>,
    ) -> Result<(), SwapError> {
        let (mut state, mut has_read) = (self.lock(), false);
        let result = state.take(now, limit, out, &mut has_read);
        if has_read && std::mem::take(&mut state.turned_away) {
            drop(state);
            self.queue.wake();
        }
        result
    }

    /// Takes the items that have expired at the time `now`, wherever they are in the queue, and
    /// gives them to `deliver` in lots for as long as it returns `true`. Those that are being
    /// written or merged are left to a later call.
    pub fn take_expired(
        &self,
        now: Millis,
        deliver: impl FnMut(Vec<Taken<T>>) -> bool,
    ) -> Result<(), SwapError> {
        self.lock().take_expired(now, deliver)
    }

    /// Forgets taken items.
    pub fn acknowledge(&self, receipts: impl IntoIterator<Item = Receipt>) {
        let mut state = self.lock();
        receipts.into_iter().for_each(|receipt| state.forget(receipt));
    }

    /// Returns taken items to the places that they had. They may have been hidden meanwhile.
    pub fn requeue(&self, items: impl IntoIterator<Item = (T, Receipt)>) {
        let mut state = self.lock();
        for (item, receipt) in items {
            state.admit(item, receipt.sequence, receipt.origin);
            state.forget(receipt);
        }
        state.spill_overflow();
    }

    /// Adds a batch of an earlier run, as the ledger remembers it. It is not read until needed.
    pub fn restore(&self, batch: Batch) {
        self.store.shared.files.claim(batch.id, batch.len);
        if batch.items() > 0 {
            let mut state = self.lock();
            state.count(batch.items(), batch.payload());
            state.note_swapped(&batch);
            let lane = if batch.order == Order::<T>::HIDDEN { HIDDEN } else { READY };
            state.lanes[lane].restored.push(batch);
        }
    }

    /// Whether [`take`](Self::take) would hand something out at the time `now`.
    pub fn readiness(&self, now: Millis) -> Readiness {
        self.lock().readiness(now)
    }

    /// The number of items, with those that are taken but not acknowledged. It takes no lock.
    #[inline]
    pub fn len(&self) -> u64 {
        self.queue.items.load(Relaxed)
    }

    /// Whether [`len`](Self::len) is 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The payload of those items. It takes no lock.
    #[inline]
    pub fn payload(&self) -> u64 {
        self.queue.payload.load(Relaxed)
    }

    /// Shows `resident` each item in memory and `swapped` each batch, in no particular order and
    /// under the queue's lock. Items that are taken, or being written, read or merged, are missed.
    pub fn inspect(&self, mut resident: impl FnMut(&T), mut swapped: impl FnMut(&Batch)) {
        for lane in &self.lock().lanes {
            lane.pool.items().for_each(&mut resident);
            lane.batches().for_each(&mut swapped);
        }
    }

    /// What the queue holds.
    pub fn stats(&self) -> QueueStats {
        let _unchanging = self.lock();
        self.glance()
    }
}

impl<T: Item> Locked<'_, T> {
    #[inline]
    fn admit(&mut self, item: T, sequence: u64, origin: Option<Origin>) {
        self.count(1, item.payload_size());
        self.next_sequence = self.next_sequence.max(sequence.saturating_add(1));
        let lane = &mut self.lanes[if item.hidden_until() == 0 { READY } else { HIDDEN }];
        lane.pool.insert(Entry::new(&lane.order, item, sequence, origin));
    }

    #[inline]
    fn forget(&mut self, receipt: Receipt) {
        self.uncount(1, receipt.payload);
        self.taken_items = self.taken_items.saturating_sub(1);
        self.taken_heap = self.taken_heap.saturating_sub(receipt.heap);
    }
}

fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}
