//! Looking through a queue in its order, a page at a time.
//!
//! Nothing is kept between pages but a key. Each page notes, under the lock, the items in memory
//! and the few batches that may hold what comes next, and reads those off the lock.

use std::time::{Duration, Instant};

use stoplog_api::codec::{Decoder, Encode};

use super::lane::{HIDDEN, READY, Step};
use super::state::Locked;
use super::window::Window;
use super::{Limit, SwapQueue};
use crate::{DecodeError, Item, Key, Millis, Order, SwapError};

/// How long one page waits for items that are being written, read or merged.
const PATIENCE: Duration = Duration::from_millis(100);
/// How many items that have fallen due change lanes under one hold of the lock.
const MOST_PROMOTED: usize = 1000;

/// A place in a queue's order. It stays valid whatever enters and leaves.
///
/// The default is the start. A look that begins there covers what was queued at its first page.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bookmark {
    pub(super) lane: usize,
    pub(super) order: u64,
    /// Items with this number of arrival or a later one are left out; `None` at the start.
    pub(super) horizon: Option<u64>,
    /// The least key that has not been passed.
    pub(super) from: Key,
}

impl Bookmark {
    /// Appends the stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let horizon = self.horizon.map_or(0, |horizon| horizon.saturating_add(1));
        [self.lane as u64, self.order, horizon].into_iter().for_each(|it| out.put_varint(it));
        out.put_bytes(&self.from);
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (lane, order, horizon) = (input.narrow()?, input.varint()?, input.varint()?);
        if lane > HIDDEN {
            return Err(DecodeError("a queue has no such part"));
        }
        let from = Key::from_slice(input.bytes()?);
        Ok(Self { lane, order, horizon: horizon.checked_sub(1), from })
    }

    pub(super) fn at(&self, from: Key) -> Self {
        Self { from, lane: self.lane, order: self.order, horizon: self.horizon }
    }
}

/// Some of a queue's items, in its order.
#[derive(Debug)]
pub struct Page<V> {
    /// There may be fewer than the limit, or none, although more follow.
    pub items: Vec<V>,
    /// Where to go on; `None` at the end of the queue.
    pub next: Option<Bookmark>,
}

impl<V> Page<V> {
    pub(super) fn again(from: Bookmark) -> Self {
        Self { items: Vec::new(), next: Some(from) }
    }
}

impl<T: Item + Clone> SwapQueue<T> {
    /// Copies the items from a bookmark on, each with its own bookmark: first those that are not
    /// hidden at the time `now`, in the order in which they would be taken, then the others as
    /// they fall due. Items that are taken are not among them.
    ///
    /// It reads only the blocks that the page needs. Damage that it finds is set aside, as by
    /// [`take`](Self::take). It fails with [`SwapError::Reordered`] if the queue's order is no
    /// longer the bookmark's.
    pub fn browse(
        &self,
        now: Millis,
        from: &Bookmark,
        limit: Limit,
    ) -> Result<Page<(Bookmark, T)>, SwapError> {
        let mut from = from.clone();
        let Some(window) = self.look(now, &mut from, limit)? else { return Ok(Page::again(from)) };
        let next = window.next();
        let items = window.found.into_iter().map(|(key, found)| (from.at(key), found.item));
        Ok(Page { items: items.collect(), next })
    }

    /// Copies of up to `count` items, spread over those in memory. Only if none is there does it
    /// read from disk. It does not wait, and a queue that is being written may give nothing.
    pub fn sample(&self, count: usize) -> Vec<T> {
        let state = self.lock();
        let fuller = state.lanes.iter().max_by_key(|lane| lane.pool.len());
        let mut items =
            Vec::from_iter(fuller.into_iter().flat_map(|it| it.pool.sample(count)).cloned());
        let mut batches = state.lanes.iter().flat_map(|lane| lane.batches());
        let Some(batch) = batches.next().filter(|_| items.is_empty()).cloned() else {
            return items;
        };
        drop(batches);
        drop(state);
        // The batch may have been freed meanwhile, and damage is reported by whoever needs it.
        let _ = self.store.shared.read(batch.id, |reader, file| {
            let (table, next) = (reader.table(file, batch.id)?, batch.gone.first_absent());
            table.iter().find(|block| block.indices.contains(&next)).map_or(Ok(()), |block| {
                reader.block((file, batch.id), block, &batch.gone, |_, _, item| {
                    items.push(item);
                    items.len() < count
                })
            })
        });
        items
    }

    /// The next items, or `None` if the caller is to try again from `from`.
    pub(super) fn look(
        &self,
        now: Millis,
        from: &mut Bookmark,
        limit: Limit,
    ) -> Result<Option<Window<T>>, SwapError> {
        let (mut state, deadline) = (self.lock(), Instant::now() + PATIENCE);
        state.chain_restored();
        if from.horizon.is_none() {
            // What has fallen due has its place among the others, though no take has come yet.
            if let Some(is_done) = state.promote_due(now, deadline) {
                drop(state);
                self.queue.wake();
                if !is_done {
                    return Ok(None);
                }
                state = self.lock();
            }
            let (order, horizon) = (state.lanes[READY].order.id, Some(state.next_sequence));
            *from = Bookmark { lane: READY, order, horizon, from: Key::new() };
        }
        let mut window = loop {
            state.chain_restored();
            if state.lanes[from.lane].order.id != from.order {
                return Err(SwapError::Reordered);
            }
            // Dropping items is the cure for a full disk, so that must not wait for a sort.
            let can_sort = state.shared.failure().is_none() && state.chore_failure.is_none();
            match Window::open(&state.lanes[from.lane], from, limit, can_sort) {
                Some(window) => break window,
                None if limit.wait && state.wait_until(deadline) => {}
                None => return Ok(None),
            }
        };
        drop(state);
        match window.read(&self.store.shared)? {
            None => Ok(Some(window)),
            Some(damage) => self.set_aside(from.lane, damage).map(|()| None),
        }
    }
}

impl<T: Item> Locked<'_, T> {
    /// Moves some of the items that have fallen due, and says whether that was all that can be
    /// moved. `None` if there were none.
    fn promote_due(&mut self, now: Millis, deadline: Instant) -> Option<bool> {
        self.first_due().filter(|due| *due <= now)?;
        for _ in 0..MOST_PROMOTED {
            // They need room in memory, which a failing disk cannot make.
            if self.first_due().is_none_or(|due| due > now) || self.shared.failure().is_some() {
                return Some(true);
            }
            let state = &mut **self;
            match state.lanes[HIDDEN].step(&mut state.spent) {
                Step::Resident(entry) => self.readmit(READY, [entry]),
                Step::Swapped(entry) => {
                    self.note_unswapped(&entry);
                    self.readmit(READY, [entry]);
                }
                Step::Load(run) => {
                    if self.load(HIDDEN, run).is_err() {
                        return Some(true);
                    }
                }
                Step::Wait if self.wait_until(deadline) => {}
                Step::Wait => break,
                Step::Empty => return Some(true),
            }
        }
        Some(false)
    }
}

impl<T: Item> Window<T> {
    /// Where the page after this one starts.
    pub(super) fn next(&self) -> Option<Bookmark> {
        match &self.ceiling {
            Some(ceiling) if !self.is_past_horizon(ceiling) => Some(self.start.at(ceiling.clone())),
            _ => (self.start.lane == READY).then(|| Bookmark {
                lane: HIDDEN,
                order: Order::<T>::HIDDEN,
                ..self.start.at(Key::new())
            }),
        }
    }
}
