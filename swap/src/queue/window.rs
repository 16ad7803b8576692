//! The items of a lane that come next after a bookmark, gathered in bounded memory.

use std::collections::BTreeMap;

use stoplog_storage::StorageError;

use super::Limit;
use super::browse::Bookmark;
use super::lane::Lane;
use crate::batch::lower_bound;
use crate::entry::{Entry, sequence_of};
use crate::run::Part;
use crate::store::Shared;
use crate::{Batch, Item, Key, Order};

/// How many batches of each run a window looks into, besides those that its start may be in.
const BATCHES_AHEAD: usize = 2;

pub(super) struct Found<T> {
    pub(super) item: T,
    /// Its batch among the window's and its number there, unless it was in memory.
    pub(super) place: Option<(usize, u32)>,
}

/// A part of a batch that could not be read, because it is damaged or has been freed meanwhile.
pub(super) struct Damage {
    pub(super) batch: Batch,
    pub(super) part: Part,
    pub(super) cause: StorageError,
}

/// Once it is read, it has every item from its start up to its ceiling. Each item too many lowers
/// the ceiling, and so spares reading what lies above.
pub(super) struct Window<T> {
    pub(super) start: Bookmark,
    pub(super) ceiling: Option<Key>,
    pub(super) found: BTreeMap<Key, Found<T>>,
    pub(super) batches: Vec<Batch>,
    order: Order<T>,
    limit: Limit,
    heap: usize,
}

impl<T: Item> Window<T> {
    /// Notes what the lane holds from `start` on. `None` if the very next item may be behind a
    /// fence, or in a batch that is about to be sorted.
    pub(super) fn open(
        lane: &Lane<T>,
        start: &Bookmark,
        limit: Limit,
        can_sort: bool,
    ) -> Option<Self>
    where
        T: Clone,
    {
        let (from, order, ceiling) = (&start.from, lane.order.clone(), lane.first_fence().cloned());
        if ceiling.as_ref().is_some_and(|it| it <= from) || (can_sort && !lane.unsorted.is_empty())
        {
            return None;
        }
        let (found, batches) = (BTreeMap::new(), lane.unsorted.clone());
        let mut window =
            Self { start: start.clone(), ceiling, found, batches, order, limit, heap: 0 };
        for (key, item) in lane.pool.starting_at(from) {
            if !window.reaches(key) {
                break;
            }
            window.add(key.clone(), Found { item: item.clone(), place: None });
        }
        let bound = lower_bound(from);
        for run in lane.runs.iter() {
            let batches = run.batches();
            let first = batches.partition_point(|batch| batch.last < bound);
            let end = batches.partition_point(|batch| batch.first[..] <= from[..]).max(first);
            let end = batches.len().min(end + BATCHES_AHEAD);
            if let Some(next) = batches.get(end).filter(|next| window.reaches(&next.first)) {
                window.lower_ceiling(Key::from_slice(&next.first));
            }
            let wanted = batches.range(first..end).filter(|batch| window.reaches(&batch.first));
            let wanted = Vec::from_iter(wanted.cloned());
            window.batches.extend(wanted);
        }
        window.batches.sort_by(|a, b| a.first.cmp(&b.first));
        Some(window)
    }

    /// Whether all keys from this one on are of items that arrived after the look began, which
    /// can be told only where they are in order of arrival.
    pub(super) fn is_past_horizon(&self, key: &[u8]) -> bool {
        let horizon = self.start.horizon.filter(|_| self.order.is_fifo());
        horizon.is_some_and(|horizon| *key >= horizon.to_be_bytes()[..])
    }

    fn reaches(&self, key: &[u8]) -> bool {
        self.ceiling.as_ref().is_none_or(|ceiling| *key < ceiling[..]) && !self.is_past_horizon(key)
    }

    fn lower_ceiling(&mut self, ceiling: Key) {
        while let Some(last) = self.found.last_entry().filter(|last| *last.key() >= ceiling) {
            self.heap -= Entry::<T>::OVERHEAD + last.remove().item.heap_size();
        }
        self.ceiling = Some(ceiling);
    }

    fn add(&mut self, key: Key, found: Found<T>) {
        let is_late = self.start.horizon.is_some_and(|horizon| sequence_of(&key) >= horizon);
        if is_late || key < self.start.from || !self.reaches(&key) {
            return;
        }
        self.heap += Entry::<T>::OVERHEAD + found.item.heap_size();
        self.found.insert(key, found);
        while self.found.len() > 1
            && (self.found.len() > self.limit.items || self.heap > self.limit.heap)
            && let Some((last, _)) = self.found.last_key_value()
        {
            self.lower_ceiling(last.clone());
        }
    }

    /// Adds what the batches hold, unless a part of one cannot be read.
    pub(super) fn read(&mut self, shared: &Shared<T>) -> Result<Option<Damage>, StorageError> {
        let batches = std::mem::take(&mut self.batches);
        for (place, batch) in batches.iter().enumerate() {
            let mut part = Part::whole(batch);
            match self.read_batch(shared, (place, batch), &mut part) {
                Err(cause @ StorageError::Damaged { .. }) => {
                    return Ok(Some(Damage { batch: batch.clone(), part, cause }));
                }
                result => result?,
            }
        }
        self.batches = batches;
        Ok(None)
    }

    /// Leaves `part` at what it was reading.
    fn read_batch(
        &mut self,
        shared: &Shared<T>,
        (place, batch): (usize, &Batch),
        part: &mut Part,
    ) -> Result<(), StorageError> {
        let (is_sorted, bound) = (batch.order == self.order.id, lower_bound(&self.start.from));
        if is_sorted && !self.reaches(&batch.first) {
            return Ok(());
        }
        shared.read(batch.id, |reader, file| {
            let table = reader.table(file, batch.id)?;
            let passed = if is_sorted { table.partition_point(|it| it.first < bound) } else { 0 };
            for block in &table[passed.saturating_sub(1)..] {
                if is_sorted && !self.reaches(&block.first) {
                    break;
                }
                if block.indices.clone().all(|it| it >= batch.count || batch.gone.contains(it)) {
                    continue;
                }
                *part = Part::of(block);
                reader.block((file, batch.id), block, &batch.gone, |index, sequence, item| {
                    let key = self.order.key(&item, sequence);
                    let goes_on = index < batch.count && (!is_sorted || self.reaches(&key));
                    if goes_on {
                        self.add(key, Found { item, place: Some((place, index)) });
                    }
                    goes_on
                })?;
            }
            Ok(())
        })
    }
}
