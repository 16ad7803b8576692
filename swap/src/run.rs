//! A chain of batches that do not overlap, and what has been read ahead from it.

use std::collections::VecDeque;
use std::ops::Range;

use stoplog_storage::StorageError;

use crate::entry::{Entry, key_heap};
use crate::format::BlockInfo;
use crate::store::Shared;
use crate::{Batch, BatchId, Item, Key, Loss, Order, Origin};

pub(crate) struct Run<T> {
    /// Never empty while the run is among [`Runs`](crate::runs::Runs).
    batches: VecDeque<Batch>,
    /// No key in the run is greater; `None` if nothing can be said.
    last: Option<Key>,
    /// No key in the run is less. While `buffer` has entries, its first is more exact.
    bound: Key,
    /// The items that were ever added.
    weight: u64,
    /// The heap that the batches take to remember scattered items that have left.
    gap_bytes: usize,
    /// Of the first batch.
    table: Vec<BlockInfo>,
    /// The next entries, read ahead from one block.
    buffer: VecDeque<Entry<T>>,
    buffer_bytes: usize,
}

/// What is given up if a read finds damage.
pub(crate) struct Part {
    indices: Range<u32>,
    pub(crate) bytes: Range<u64>,
    payload: u64,
}

impl Part {
    pub(crate) fn whole(batch: &Batch) -> Self {
        Self { indices: 0..batch.count, bytes: 0..batch.len, payload: u64::MAX }
    }

    pub(crate) fn of(block: &BlockInfo) -> Self {
        Self { indices: block.indices.clone(), bytes: block.bytes.clone(), payload: block.payload }
    }

    pub(crate) fn give_up(self, batch: &mut Batch, cause: StorageError) -> Loss {
        let (share, before) = (self.indices.len() as u128, batch.payload_left);
        let items = batch.remove(self.indices.clone(), 0);
        let payload = match batch.items_left {
            0 => before,
            _ => ((u128::from(self.payload) * u128::from(items) / share) as u64).min(before),
        };
        batch.payload_left -= payload;
        Loss { batch: batch.id, indices: self.indices, items: items.into(), payload, cause }
    }
}

impl<T> Run<T> {
    pub(crate) fn batches(&self) -> &VecDeque<Batch> {
        &self.batches
    }
}

impl<T: Item> Run<T> {
    pub(crate) fn new(batch: Batch, last: Option<Key>) -> Box<Self> {
        let (batches, table, buffer, (weight, gap_bytes, buffer_bytes)) = Default::default();
        let bound = Key::from_slice(&batch.first);
        let mut run =
            Self { batches, last: None, bound, weight, gap_bytes, table, buffer, buffer_bytes };
        run.append(batch, last);
        Box::new(run)
    }

    pub(crate) fn append(&mut self, batch: Batch, last: Option<Key>) {
        self.weight += batch.items();
        self.gap_bytes += batch.gone.heap_size();
        self.batches.push_back(batch);
        self.last = last;
    }

    #[inline]
    pub(crate) fn bound(&self) -> &Key {
        self.buffer.front().map_or(&self.bound, |entry| &entry.key)
    }

    pub(crate) fn last(&self) -> Option<&Key> {
        self.last.as_ref()
    }

    /// The size class. Merging `fan_in` runs of one gives a run of a higher one, however small
    /// their batches are.
    pub(crate) fn tier(&self, fan_in: usize) -> u32 {
        self.weight.max(1).ilog(fan_in as u64)
    }

    /// The heap that [`discard_read_ahead`](Self::discard_read_ahead) frees.
    #[inline]
    pub(crate) fn read_ahead_bytes(&self) -> usize {
        self.buffer_bytes + self.table.capacity() * size_of::<BlockInfo>()
    }

    /// The heap that it needs besides that and the summaries of its batches.
    #[inline]
    pub(crate) fn fixed_bytes(&self) -> usize {
        let keys = key_heap(&self.bound) + self.last.as_ref().map_or(0, key_heap);
        size_of::<Self>() + keys + self.gap_bytes
    }

    pub(crate) fn into_batches(self) -> VecDeque<Batch> {
        self.batches
    }

    /// Reads the next block into the empty buffer, or about `allowance` bytes of it but at least
    /// one entry. A damaged block is set aside and skipped.
    pub(crate) fn load(
        &mut self,
        shared: &Shared<T>,
        order: &Order<T>,
        allowance: usize,
        spent: &mut Vec<BatchId>,
    ) -> Result<Option<Loss>, StorageError> {
        let Some(batch) = self.batches.front_mut() else { return Ok(None) };
        let (id, next) = (batch.id, batch.gone.first_absent());
        let mut part = Part::whole(batch);
        let result = shared.read(id, |reader, file| {
            if self.table.is_empty() {
                self.table = reader.table(file, id)?;
            }
            let block = block_of(&self.table, next);
            let block = block.ok_or_else(|| file.damaged(id.offset(), "it has too few items"))?;
            part = Part::of(block);
            let most = allowance / size_of::<Entry<T>>() + 1;
            self.buffer.reserve_exact((next..block.indices.end).len().min(most));
            reader.block((file, id), block, &batch.gone, |index, sequence, item| {
                let entry = Entry::new(order, item, sequence, Some(Origin { batch: id, index }));
                self.buffer_bytes += entry.heap_size();
                self.buffer.push_back(entry);
                // The summary says how many items count, whatever the table claims.
                self.buffer_bytes < allowance && index + 1 < batch.count
            })?;
            if block.indices.end >= batch.count && self.buffer_bytes < allowance {
                shared.files.uncache(file, batch);
            }
            Ok(())
        });
        let Err(cause) = result else { return Ok(None) };
        (self.buffer, self.buffer_bytes) = Default::default();
        if !matches!(cause, StorageError::Damaged { .. }) {
            return Err(cause);
        }
        shared.files.quarantine(id, part.bytes.clone())?;
        let loss = part.give_up(batch, cause);
        self.move_on(spent);
        Ok(Some(loss))
    }

    #[inline]
    pub(crate) fn pop(&mut self, spent: &mut Vec<BatchId>) -> Option<Entry<T>> {
        let entry = self.buffer.pop_front()?;
        self.buffer_bytes -= entry.heap_size();
        if let Some((batch, origin)) = self.batches.front_mut().zip(entry.origin) {
            batch.remove(origin.index..origin.index + 1, entry.item.payload_size());
        }
        if self.buffer.is_empty() {
            self.bound = entry.key.clone();
            self.move_on(spent);
        }
        Some(entry)
    }

    /// With the buffer empty, drops the batches that are used up and raises the bound.
    fn move_on(&mut self, spent: &mut Vec<BatchId>) {
        self.buffer = VecDeque::new();
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.items_left == 0) {
            self.retire(&batch, spent);
            self.table = Vec::new();
        }
        let Some(batch) = self.batches.front() else { return };
        let block = block_of(&self.table, batch.gone.first_absent());
        let first = block.map_or(&batch.first, |block| &block.first);
        if first[..] > self.bound[..] {
            self.bound = Key::from_slice(first);
        }
    }

    fn retire(&mut self, batch: &Batch, spent: &mut Vec<BatchId>) {
        self.gap_bytes = self.gap_bytes.saturating_sub(batch.gone.heap_size());
        spent.push(batch.id);
    }

    /// Loses nothing, and keeps the exact first key, without which runs whose stored bounds are
    /// equal could displace each other for ever.
    pub(crate) fn discard_read_ahead(&mut self) {
        if let Some(entry) = self.buffer.pop_front() {
            self.bound = entry.key;
        }
        (self.table, self.buffer, self.buffer_bytes) = Default::default();
    }

    /// The place of the batch that `like` is a copy of.
    pub(crate) fn position(&self, like: &Batch) -> Option<usize> {
        let from = self.batches.partition_point(|batch| batch.first < like.first);
        let mut alike = self.batches.range(from..).take_while(|batch| batch.first == like.first);
        Some(from + alike.position(|batch| batch.id == like.id)?)
    }

    /// Lets `change` remove items from a batch.
    pub(crate) fn change_batch(
        &mut self,
        position: usize,
        spent: &mut Vec<BatchId>,
        change: impl FnOnce(&mut Batch),
    ) {
        let batch = &mut self.batches[position];
        self.gap_bytes = self.gap_bytes.saturating_sub(batch.gone.heap_size());
        change(batch);
        self.gap_bytes += batch.gone.heap_size();
        if position == 0 {
            self.discard_read_ahead();
            self.move_on(spent);
        } else if batch.items_left == 0
            && let Some(batch) = self.batches.remove(position)
        {
            self.retire(&batch, spent);
        }
    }
}

fn block_of(table: &[BlockInfo], index: u32) -> Option<&BlockInfo> {
    table.get(table.partition_point(|block| block.indices.end <= index))
}
