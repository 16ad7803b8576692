//! Taking chosen items from anywhere in a queue. The others keep their places, and no batch is
//! written again.

use std::collections::BTreeMap;

use super::browse::{Bookmark, Page};
use super::state::Locked;
use super::window::{Damage, Found};
use super::{Limit, SwapQueue};
use crate::entry::Entry;
use crate::{Batch, Item, Key, Millis, Origin, SwapError, Taken};

impl<T: Item + Clone> SwapQueue<T> {
    /// Looks at a page, as [`browse`](Self::browse) does, and takes the items on it that `select`
    /// picks, hidden or not. `select` runs off the queue's lock, and may see an item twice. If the
    /// queue's order has changed, it goes on from the start of the new one. Unless others take
    /// items meanwhile, successive pages give theirs in exact order.
    pub fn take_where(
        &self,
        now: Millis,
        from: &Bookmark,
        limit: Limit,
        mut select: impl FnMut(&T) -> bool,
    ) -> Result<Page<Taken<T>>, SwapError> {
        let (mut from, last_taken) = (from.clone(), self.lock().last_taken);
        let window = match self.look(now, &mut from, limit) {
            Err(SwapError::Reordered) => {
                let order = self.lock().lanes[from.lane].order.id;
                return Ok(Page::again(Bookmark { order, ..from.at(Default::default()) }));
            }
            window => window?,
        };
        let Some(window) = window else { return Ok(Page::again(from)) };
        let (next, batches) = (window.next(), window.batches);
        let mut chosen = Vec::from_iter(window.found.into_iter().filter(|it| select(&it.1.item)));

        let (mut state, wanted) = (self.lock(), chosen.len());
        let lane = &state.lanes[from.lane];
        if lane.order.id != from.order {
            return Ok(Page::again(from));
        }
        // None may overtake an item that is being written or merged. But with a consumer at work
        // the first is always gone, and to stop there would be never to take any.
        if state.last_taken == last_taken {
            let held = Vec::from_iter(batches.iter().map(|batch| lane.batch(batch)));
            let has_moved = |(key, found): &(Key, Found<T>)| match found.place {
                Some((batch, index)) => held[batch].is_none_or(|it| it.gone.contains(index)),
                None => !lane.pool.contains(key),
            };
            chosen.truncate(chosen.iter().position(has_moved).unwrap_or(wanted));
        }
        let (mut resident, mut swapped) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (key, Found { item, place }) in chosen {
            let Some((batch, index)) = place else {
                resident.push(key);
                continue;
            };
            let origin = Some(Origin { batch: batches[batch].id, index });
            swapped.entry(batch).or_default().push((index, Entry { key, item, origin }));
        }
        let mut entries = state.lanes[from.lane].pool.remove(&resident);
        for (batch, found) in swapped {
            entries.extend(state.unswap(from.lane, &batches[batch], found));
        }
        entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        // What was missed has been taken or has moved, and a second look tells which.
        let next = if entries.len() < wanted { Some(from) } else { next };
        Ok(Page { items: entries.into_iter().map(|it| state.hand_out(it, now)).collect(), next })
    }

    /// Gives up a part that could not be read, unless its batch had merely been used up.
    pub(super) fn set_aside(&self, lane: usize, damage: Damage) -> Result<(), SwapError> {
        let (Damage { batch, part, cause }, shared) = (damage, &self.store.shared);
        if self.lock().lanes[lane].batch(&batch).is_none() {
            return Ok(());
        }
        shared.files.quarantine(batch.id, part.bytes.clone())?;
        let (mut state, mut loss) = (self.lock(), None);
        state.change_batch(lane, &batch, |batch| loss = Some(part.give_up(batch, cause)));
        state.note_read(Vec::new(), loss.as_slice());
        drop(state);
        loss.iter().filter(|loss| loss.items > 0).for_each(|loss| self.queue.report(shared, loss));
        self.queue.wake();
        Ok(())
    }
}

impl<T: Item> Locked<'_, T> {
    /// Lets `change` remove items from the batch that `like` is a copy of, if that is in the lane.
    pub(super) fn change_batch(
        &mut self,
        lane: usize,
        like: &Batch,
        change: impl FnOnce(&mut Batch),
    ) {
        let state = &mut **self;
        let lane = &mut state.lanes[lane];
        let Some(place) = lane.unsorted.iter().position(|batch| batch.id == like.id) else {
            return lane.runs.change_batch(like, &mut state.spent, change);
        };
        change(&mut lane.unsorted[place]);
        if lane.unsorted[place].items() == 0 {
            state.spent.push(lane.unsorted.swap_remove(place).id);
            self.queue.changed.notify_all();
        }
    }

    /// Removes entries that were read from a batch, and returns those that it still held.
    pub(super) fn unswap(
        &mut self,
        lane: usize,
        like: &Batch,
        found: Vec<(u32, Entry<T>)>,
    ) -> Vec<Entry<T>> {
        let mut entries = Vec::new();
        self.change_batch(lane, like, |batch| {
            for (index, entry) in found {
                if !batch.gone.contains(index) {
                    batch.remove(index..index + 1, entry.item.payload_size());
                    entries.push(entry);
                }
            }
        });
        entries.iter().for_each(|entry| self.note_unswapped(entry));
        entries
    }
}
