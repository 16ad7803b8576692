//! The batches of a queue, chained into sorted runs and merged as they are read.
//!
//! Batches that do not overlap form one run, so a FIFO queue has a single run however long it is.
//! A run is read only when the lower bound on its next key is the least of all.

use std::collections::VecDeque;
use std::ops::Range;

use stoplog_storage::StorageError;

use crate::entry::Entry;
use crate::format::BlockInfo;
use crate::store::Shared;
use crate::{Batch, BatchId, Item, Key, Loss, Order, Origin};

pub(crate) struct Run<T> {
    /// Never empty while the run is among [`Runs`].
    batches: VecDeque<Batch>,
    /// No key in the run is greater; `None` if nothing can be said.
    last: Option<Key>,
    /// No key in the run is less. While `buffer` has entries, its first is more exact.
    bound: Key,
    /// Of the first batch.
    table: Vec<BlockInfo>,
    /// The next entries, read ahead from one block. Dropping them loses nothing.
    buffer: VecDeque<Entry<T>>,
    buffer_bytes: usize,
}

impl<T: Item> Run<T> {
    pub(crate) fn new(batch: Batch, last: Option<Key>) -> Box<Self> {
        let (bound, batches) = (Key::from_slice(&batch.first), VecDeque::from([batch]));
        let (table, buffer) = Default::default();
        Box::new(Self { batches, last, bound, table, buffer, buffer_bytes: 0 })
    }

    #[inline]
    pub(crate) fn bound(&self) -> &Key {
        self.buffer.front().map_or(&self.bound, |entry| &entry.key)
    }

    pub(crate) fn into_batches(self) -> VecDeque<Batch> {
        self.batches
    }

    /// Reads the next block into the empty buffer. A damaged one is set aside and skipped.
    pub(crate) fn load(
        &mut self,
        shared: &Shared<T>,
        order: &Order<T>,
        spent: &mut Vec<BatchId>,
    ) -> Result<Option<Loss>, StorageError> {
        let Some(batch) = self.batches.front_mut() else { return Ok(None) };
        let (id, next) = (batch.id, batch.gone.first_absent());
        let mut part = Part { indices: 0..batch.count, bytes: 0..batch.len, payload: u64::MAX };
        let result = shared.read(id, |reader, file| {
            if self.table.is_empty() {
                self.table = reader.table(file, id)?;
            }
            let block = self.table.iter().find(|block| block.indices.contains(&next));
            let block = block.ok_or_else(|| file.damaged(id.offset(), "it has too few items"))?;
            let (indices, bytes) = (block.indices.clone(), block.bytes.clone());
            part = Part { indices, bytes, payload: block.payload };
            self.buffer.reserve_exact(block.indices.len());
            reader.block((file, id), block, &batch.gone, |index, sequence, item| {
                let entry = Entry::new(order, item, sequence, Some(Origin { batch: id, index }));
                self.buffer_bytes += entry.heap_size();
                self.buffer.push_back(entry);
            })
        });
        let Err(cause) = result else { return Ok(None) };
        (self.buffer, self.buffer_bytes) = Default::default();
        if !matches!(cause, StorageError::Damaged { .. }) {
            return Err(cause);
        }
        shared.files.quarantine(id, part.bytes)?;
        let (share, before) = (part.indices.len() as u128, batch.payload_left);
        let items = batch.remove(part.indices.clone(), 0);
        let payload = match batch.items_left {
            0 => before,
            _ => ((u128::from(part.payload) * u128::from(items) / share) as u64).min(before),
        };
        batch.payload_left -= payload;
        self.move_on(spent);
        Ok(Some(Loss { batch: id, indices: part.indices, items: items.into(), payload, cause }))
    }

    #[inline]
    pub(crate) fn pop(&mut self, spent: &mut Vec<BatchId>) -> Option<Entry<T>> {
        let entry = self.buffer.pop_front()?;
        self.buffer_bytes -= entry.heap_size();
        if let Some((batch, origin)) = self.batches.front_mut().zip(entry.origin) {
            batch.remove(origin.index..origin.index + 1, entry.item.payload_size());
        }
        if self.buffer.is_empty() {
            self.bound.clone_from(&entry.key);
            self.move_on(spent);
        }
        Some(entry)
    }

    /// With the buffer empty, drops the batches that are used up and raises the bound.
    fn move_on(&mut self, spent: &mut Vec<BatchId>) {
        self.buffer = VecDeque::new();
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.items_left == 0) {
            spent.push(batch.id);
            self.table = Vec::new();
        }
        let Some(batch) = self.batches.front() else { return };
        let next = batch.gone.first_absent();
        let block = self.table.iter().find(|block| block.indices.contains(&next));
        let first = block.map_or(&batch.first, |block| &block.first);
        if first[..] > self.bound[..] {
            self.bound = Key::from_slice(first);
        }
    }

    fn discard_buffer(&mut self) -> usize {
        self.bound = self.bound().clone();
        self.buffer = VecDeque::new();
        std::mem::take(&mut self.buffer_bytes)
    }
}

/// What is given up if a read finds damage.
struct Part {
    indices: Range<u32>,
    bytes: Range<u64>,
    payload: u64,
}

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
    buffer_bytes: usize,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), buffer_bytes: 0 }
    }
}

impl<T> Runs<T> {
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.runs.iter().flat_map(|run| &run.batches)
    }
}

impl<T: Item> Runs<T> {
    pub(crate) fn len(&self) -> usize {
        self.runs.len()
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        self.buffer_bytes
    }

    #[inline]
    pub(crate) fn bound(&self) -> Option<&Key> {
        self.runs.last().map(|run| run.bound())
    }

    /// Adds a batch, whose keys lie from `first` to `last`, to the run that it continues best.
    pub(crate) fn add(&mut self, batch: Batch, first: &[u8], last: Option<Key>) {
        let precedes = |run: &&mut Box<Run<T>>| run.last.as_ref().is_some_and(|l| l[..] < *first);
        match self.runs.iter_mut().filter(precedes).max_by(|a, b| a.last.cmp(&b.last)) {
            Some(run) => {
                run.batches.push_back(batch);
                run.last = last;
            }
            None => self.put(Run::new(batch, last)),
        }
    }

    #[inline]
    pub(crate) fn put(&mut self, run: Box<Run<T>>) {
        if !run.batches.is_empty() {
            self.buffer_bytes += run.buffer_bytes;
            let place = self.runs.partition_point(|other| other.bound() >= run.bound());
            self.runs.insert(place, run);
        }
    }

    #[inline]
    pub(crate) fn next(&mut self, spent: &mut Vec<BatchId>) -> Option<Next<T>> {
        let mut run = self.runs.pop()?;
        self.buffer_bytes -= run.buffer_bytes;
        let Some(entry) = run.pop(spent) else { return Some(Next::Load(run)) };
        self.put(run);
        Some(Next::Entry(entry))
    }

    /// Drops read-ahead, that which is needed last first, down to `limit` bytes or to that of the
    /// `spared` runs that come next.
    pub(crate) fn limit_buffers(&mut self, limit: usize, spared: usize) {
        let candidates = self.runs.len().saturating_sub(spared);
        for run in &mut self.runs[..candidates] {
            if self.buffer_bytes <= limit {
                break;
            }
            self.buffer_bytes -= run.discard_buffer();
        }
    }

    /// The size class, if any, that has `fan_in` runs. Merging only runs of like size rewrites
    /// each item once for every `fan_in`-fold growth of the queue.
    pub(crate) fn crowded_tier(&self, fan_in: usize) -> Option<u32> {
        let is_crowded = |tier: &u32| {
            self.runs.iter().filter(|run| tier_of(run, fan_in) == *tier).count() >= fan_in
        };
        (self.runs.len() >= fan_in).then(|| (0..8).find(is_crowded)).flatten()
    }

    /// Takes out the runs that should be merged, if any should.
    pub(crate) fn take_crowded(&mut self, fan_in: usize) -> Option<Self> {
        let tier = self.crowded_tier(fan_in)?;
        let mut taken = Self::default();
        for run in self.runs.extract_if(.., |run| tier_of(run, fan_in) == tier).take(fan_in) {
            self.buffer_bytes -= run.buffer_bytes;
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
        let found = self.runs.iter().enumerate().find_map(|(place, run)| {
            let from = run.batches.partition_point(|batch| batch.first < like.first);
            let mut alike = run.batches.range(from..).take_while(|batch| batch.first == like.first);
            Some((place, from + alike.position(|batch| batch.id == like.id)?))
        });
        let Some((place, index)) = found else { return };
        let mut run = self.runs.remove(place);
        self.buffer_bytes -= run.discard_buffer();
        change(&mut run.batches[index]);
        if index > 0 && run.batches[index].items_left == 0 {
            spent.extend(run.batches.remove(index).map(|batch| batch.id));
        }
        run.move_on(spent);
        self.put(run);
    }
}

/// A run that has been merged counts as the next tier even after some of it has been read.
fn tier_of<T>(run: &Run<T>, fan_in: usize) -> u32 {
    (run.batches.len() * 4).ilog(fan_in.max(5))
}
