//! Items in one order, wherever they are: in memory, on disk or on their way between the two.

use crate::entry::Entry;
use crate::pool::Pool;
use crate::run::Run;
use crate::runs::{Next, Runs};
use crate::{Batch, BatchId, Item, Key, Order};

/// The lane of items that may be handed out, in the queue's order.
pub(crate) const READY: usize = 0;
/// The lane of items that are hidden, by when they fall due.
pub(crate) const HIDDEN: usize = 1;

/// Stands for items that a thread has taken away to write, read or merge, off the queue's lock.
/// The lane knows a lower bound on their keys, and hands out nothing that might come after them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fence {
    pub(crate) lane: usize,
    /// The order that the items were in when they were taken away.
    pub(crate) order: u64,
    id: u64,
}

pub(crate) enum Step<T> {
    Resident(Entry<T>),
    Swapped(Entry<T>),
    Load(Box<Run<T>>),
    /// The next item may be behind a fence, or the batches need merging or sorting first.
    Wait,
    Empty,
}

pub(crate) struct Lane<T> {
    pub(crate) order: Order<T>,
    pub(crate) pool: Pool<T>,
    pub(crate) runs: Runs<T>,
    /// Batches that are sorted in some other order.
    pub(crate) unsorted: Vec<Batch>,
    /// Batches of an earlier run, which are chained into runs together at the first use.
    pub(crate) restored: Vec<Batch>,
    /// There are so many runs that reading them would cost a block for every few items, and the
    /// merger has been asked to see to it.
    pub(crate) awaits_merge: bool,
    /// By falling bound.
    fences: Vec<(u64, Key)>,
    fences_made: u64,
}

impl<T: Item> Lane<T> {
    pub(crate) fn new(order: Order<T>) -> Self {
        let (pool, runs, unsorted, restored, fences) = Default::default();
        Self { order, pool, runs, unsorted, restored, awaits_merge: false, fences, fences_made: 0 }
    }

    /// Puts up a fence for items in `order` whose keys are at least `bound`.
    pub(crate) fn fence(&mut self, lane: usize, order: u64, bound: &[u8]) -> Fence {
        self.fences_made += 1;
        let fence = Fence { lane, order, id: self.fences_made };
        self.place_fence(fence, bound);
        fence
    }

    /// Moves a fence, and says whether its order is still the lane's.
    pub(crate) fn place_fence(&mut self, fence: Fence, bound: &[u8]) -> bool {
        self.remove_fence(fence);
        let in_order = fence.order == self.order.id;
        let bound = if in_order { Key::from_slice(bound) } else { Key::new() };
        let place = self.fences.partition_point(|(_, other)| *other > bound);
        self.fences.insert(place, (fence.id, bound));
        in_order
    }

    pub(crate) fn remove_fence(&mut self, fence: Fence) {
        self.fences.retain(|(id, _)| *id != fence.id);
    }

    /// The batch that `like` is a copy of, as it is now, unless it is used up or behind a fence.
    pub(crate) fn batch(&self, like: &Batch) -> Option<&Batch> {
        let in_a_run = self.runs.iter().find_map(|run| run.batches().get(run.position(like)?));
        in_a_run.or_else(|| self.unsorted.iter().find(|batch| batch.id == like.id))
    }

    /// A lower bound on the keys behind all fences.
    pub(crate) fn first_fence(&self) -> Option<&Key> {
        self.fences.last().map(|(_, bound)| bound)
    }

    /// A lower bound on the first key.
    pub(crate) fn bound(&self) -> Option<&[u8]> {
        if !self.unsorted.is_empty() || !self.restored.is_empty() {
            return Some(&[]);
        }
        [self.pool.first_key(), self.runs.bound(), self.first_fence()]
            .into_iter()
            .flatten()
            .min()
            .map(|k| &k[..])
    }

    #[inline]
    fn first_is_on_disk(&self) -> bool {
        self.runs.bound().is_some_and(|bound| self.pool.first_key().is_none_or(|key| bound <= key))
    }

    #[inline]
    pub(crate) fn must_wait(&self) -> bool {
        let first = || self.pool.first_key().into_iter().chain(self.runs.bound()).min();
        !self.unsorted.is_empty()
            || self.fences.last().is_some_and(|(_, fence)| first().is_none_or(|key| fence <= key))
            || (self.awaits_merge && self.first_is_on_disk())
    }

    #[inline]
    pub(crate) fn step(&mut self, spent: &mut Vec<BatchId>) -> Step<T> {
        if self.must_wait() {
            return Step::Wait;
        }
        if self.first_is_on_disk() {
            return match self.runs.next(spent) {
                Some(Next::Entry(entry)) => Step::Swapped(entry),
                Some(Next::Load(run)) => Step::Load(run),
                None => Step::Empty,
            };
        }
        self.pool.pop_first().map_or(Step::Empty, Step::Resident)
    }

    /// Adds a batch whose keys are known only from its summary.
    pub(crate) fn add_summarized(&mut self, batch: Batch) {
        if batch.order == self.order.id {
            let (first, last) = (batch.first.clone(), batch.upper_bound());
            self.runs.add(batch, &first, last);
        } else {
            self.unsorted.push(batch);
        }
    }

    pub(crate) fn chain_restored(&mut self) {
        let mut batches = std::mem::take(&mut self.restored);
        batches.sort_by(|a, b| a.first.cmp(&b.first));
        batches.into_iter().for_each(|batch| self.add_summarized(batch));
    }

    pub(crate) fn set_order(&mut self, order: Order<T>) {
        self.order = order;
        let mut pool = std::mem::take(&mut self.pool);
        while let Some(entry) = pool.pop_first() {
            self.pool.insert(entry.reordered(&self.order));
        }
        self.fences.iter_mut().for_each(|(_, bound)| bound.clear());
        self.restored.append(&mut self.unsorted);
        let runs = std::mem::take(&mut self.runs).into_runs();
        self.restored.extend(runs.flat_map(|run| run.into_batches()));
    }
}

impl<T> Lane<T> {
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.runs.batches().chain(&self.unsorted).chain(&self.restored)
    }
}
