//! The batches of a queue, chained into sorted runs and merged as they are read.
//!
//! Batches that do not overlap form one run, so a FIFO queue has a single run however long it is.
//! A run is read only when the lower bound on its next key is the least of all.

use crate::entry::Entry;
use crate::run::Run;
use crate::{Batch, BatchId, Item, Key};

/// The next thing to do for the first entry of some runs.
pub(crate) enum Next<T> {
    Entry(Entry<T>),
    /// This run has been taken out, to be loaded and put back.
    Load(Box<Run<T>>),
}

pub(crate) struct Runs<T> {
    /// By falling bound, so that the next to be read is the last. Boxed, as they move often.
    #[allow(clippy::vec_box)]
    runs: Vec<Box<Run<T>>>,
    heap: Heap,
}

/// Sums over runs. Each is taken out of them while it changes.
#[derive(Default)]
struct Heap {
    read_ahead: usize,
    fixed: usize,
}

impl Heap {
    #[inline]
    fn add<T: Item>(&mut self, run: &Run<T>) {
        self.read_ahead += run.read_ahead_bytes();
        self.fixed += run.fixed_bytes();
    }

    #[inline]
    fn subtract<T: Item>(&mut self, run: &Run<T>) {
        self.read_ahead -= run.read_ahead_bytes();
        self.fixed -= run.fixed_bytes();
    }
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), heap: Heap::default() }
    }
}

impl<T> Runs<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Run<T>> {
        self.runs.iter().map(|run| &**run)
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.runs.iter().flat_map(|run| run.batches())
    }
}

impl<T: Item> Runs<T> {
    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }

    pub(crate) fn read_ahead_bytes(&self) -> usize {
        self.heap.read_ahead
    }

    pub(crate) fn fixed_bytes(&self) -> usize {
        self.heap.fixed
    }

    /// How much of `read_ahead` a run that has been taken out may load. With equal shares, runs
    /// that are read in turn do not displace each other at every item.
    pub(crate) fn allowance(&self, read_ahead: usize) -> usize {
        read_ahead / (self.len() + 1)
    }

    #[inline]
    pub(crate) fn bound(&self) -> Option<&Key> {
        self.runs.last().map(|run| run.bound())
    }

    /// Adds a batch, whose keys lie from `first` to `last`, to the run that it continues best.
    pub(crate) fn add(&mut self, batch: Batch, first: &[u8], last: Option<Key>) {
        let precedes = |run: &&mut Box<Run<T>>| run.last().is_some_and(|last| last[..] < *first);
        match self.runs.iter_mut().filter(precedes).max_by(|a, b| a.last().cmp(&b.last())) {
            Some(run) => {
                self.heap.subtract(run);
                run.append(batch, last);
                self.heap.add(run);
            }
            None => self.put(Run::new(batch, last)),
        }
    }

    #[inline]
    pub(crate) fn put(&mut self, run: Box<Run<T>>) {
        if !run.batches().is_empty() {
            self.heap.add(&run);
            let place = self.runs.partition_point(|other| other.bound() >= run.bound());
            self.runs.insert(place, run);
        }
    }

    #[inline]
    pub(crate) fn next(&mut self, spent: &mut Vec<BatchId>) -> Option<Next<T>> {
        let mut run = self.runs.pop()?;
        self.heap.subtract(&run);
        let Some(entry) = run.pop(spent) else { return Some(Next::Load(run)) };
        self.put(run);
        Some(Next::Entry(entry))
    }

    /// Drops read-ahead, that which is needed last first, down to `limit` bytes or to that of the
    /// `spared` runs that come next.
    pub(crate) fn limit_read_ahead(&mut self, limit: usize, spared: usize) {
        let candidates = self.runs.len().saturating_sub(spared);
        for run in &mut self.runs[..candidates] {
            if self.heap.read_ahead <= limit {
                break;
            }
            self.heap.subtract(run);
            run.discard_read_ahead();
            self.heap.add(run);
        }
    }

    /// The lowest size class, if any, that has `fan_in` runs. Merging only runs of like size
    /// rewrites each item once for every `fan_in`-fold growth of the queue.
    pub(crate) fn crowded_tier(&self, fan_in: usize) -> Option<u32> {
        if self.runs.len() < fan_in {
            return None;
        }
        let mut counts = [0; u64::BITS as usize];
        self.runs.iter().for_each(|run| counts[run.tier(fan_in) as usize] += 1);
        (0..).zip(counts).find_map(|(tier, count)| (count >= fan_in).then_some(tier))
    }

    /// Takes out the runs that should be merged, if any should.
    pub(crate) fn take_crowded(&mut self, fan_in: usize) -> Option<Self> {
        let tier = self.crowded_tier(fan_in)?;
        let mut taken = Self::default();
        for run in self.runs.extract_if(.., |run| run.tier(fan_in) == tier).take(fan_in) {
            self.heap.subtract(&run);
            taken.put(run);
        }
        Some(taken)
    }

    pub(crate) fn into_runs(self) -> impl Iterator<Item = Box<Run<T>>> {
        self.runs.into_iter()
    }

    /// Lets `change` remove items from the batch that `like` is a copy of, if that is here.
    pub(crate) fn change_batch(
        &mut self,
        like: &Batch,
        spent: &mut Vec<BatchId>,
        change: impl FnOnce(&mut Batch),
    ) {
        let mut runs = self.runs.iter().enumerate();
        let found = runs.find_map(|(place, run)| Some((place, run.position(like)?)));
        let Some((place, position)) = found else { return };
        let mut run = self.runs.remove(place);
        self.heap.subtract(&run);
        run.change_batch(position, spent, change);
        self.put(run);
    }
}
