//! Handing items out, which may mean reading from disk off the queue's lock.

use std::sync::atomic::Ordering::Relaxed;

use super::lane::{HIDDEN, READY, Step};
use super::state::Locked;
use super::{Limit, Readiness};
use crate::entry::Entry;
use crate::run::Run;
use crate::{Batch, Item, Millis, Origin, SwapError, Taken};

impl<T: Item> Locked<'_, T> {
    /// When the first hidden item falls due, or an earlier time.
    #[inline]
    pub(super) fn first_due(&self) -> Option<Millis> {
        let bound = self.lanes[HIDDEN].bound()?;
        Some(bound.first_chunk().map_or(0, |time| Millis::from_be_bytes(*time)))
    }

    pub(crate) fn readiness(&mut self, now: Millis) -> Readiness {
        self.chain_restored();
        let due = self.first_due();
        let lane = &self.lanes[if due.is_some_and(|due| due <= now) { HIDDEN } else { READY }];
        if lane.must_wait() {
            self.turned_away = true;
            Readiness::Sorting
        } else if lane.bound().is_some() {
            Readiness::Ready
        } else {
            due.map_or(Readiness::Empty, Readiness::HiddenUntil)
        }
    }

    /// Sets `has_read` if it put up a fence, which may have turned others away.
    pub(crate) fn take(
        &mut self,
        now: Millis,
        limit: Limit,
        out: &mut Vec<Taken<T>>,
        has_read: &mut bool,
    ) -> Result<(), SwapError> {
        let (mut items, mut heap) = (0, 0);
        while items < limit.items && heap < limit.heap.max(1) {
            if let Some(damage) = self.unreported_damage.take() {
                return Err(damage);
            }
            self.chain_restored();
            // Whatever has fallen due may come first, so it all changes lanes before any goes out.
            let lane = if self.first_due().is_some_and(|due| due <= now) { HIDDEN } else { READY };
            let state = &mut **self;
            let step = state.lanes[lane].step(&mut state.spent);
            if let Step::Swapped(entry) = &step {
                state.note_unswapped(entry);
            }
            match step {
                Step::Resident(entry) | Step::Swapped(entry) if lane == READY => {
                    (items, heap) = (items + 1, heap + entry.heap_size());
                    out.push(self.hand_out(entry, now));
                }
                Step::Resident(entry) | Step::Swapped(entry) => self.readmit(READY, [entry]),
                Step::Load(run) => {
                    *has_read = true;
                    self.load(lane, run)?;
                }
                Step::Wait if items == 0 && limit.wait => {
                    // Every fence is lifted sooner or later, but sorting needs a working disk.
                    if !self.lanes[lane].unsorted.is_empty()
                        && let Some(failure) = self.shared.failure().or(self.chore_failure.clone())
                    {
                        return Err(failure);
                    }
                    self.wait();
                }
                Step::Wait => {
                    self.turned_away = true;
                    break;
                }
                Step::Empty => break,
            }
        }
        if items > 0 {
            self.last_taken = self.shared.clock.fetch_add(1, Relaxed);
            self.lanes.iter_mut().for_each(|lane| lane.pool.trim());
        }
        Ok(())
    }

    #[inline]
    pub(super) fn hand_out(&mut self, entry: Entry<T>, now: Millis) -> Taken<T> {
        let receipt = entry.receipt();
        self.taken_items += 1;
        self.taken_heap += receipt.heap;
        let expired =
            self.expiration.is_some_and(|life| has_expired(entry.item.created(), life, now));
        Taken { expired, item: entry.item, receipt }
    }

    pub(super) fn load(&mut self, lane: usize, mut run: Box<Run<T>>) -> Result<(), SwapError> {
        let (shared, queue, order) = (self.shared, self.queue, self.lanes[lane].order.clone());
        let read_ahead = shared.memory.read_ahead_limit();
        let allowance = self.lanes[lane].runs.allowance(read_ahead);
        let fence = self.lanes[lane].fence(lane, order.id, run.bound());
        let mut spent = Vec::new();
        let loaded = self.unlocked(|| {
            // Before reading, because it may drop this queue's read-ahead too.
            if lane == HIDDEN {
                // These are read to stay in the queue, so they need room as new ones do.
                shared.wait_for_room()?;
            } else if shared.memory.used() > shared.memory.budget {
                // What gives way is in memory until it is written. If it cannot be, taking items
                // is the cure, so that is no reason to fail.
                let _ = shared.wait_for_room();
            } else {
                shared.relieve();
            }
            let loss = run.load(shared, &order, allowance, &mut spent)?;
            loss.iter().for_each(|loss| queue.report(shared, loss));
            Ok::<_, SwapError>(loss)
        });
        self.put_back(fence, [run].into_iter());
        self.lanes[lane].runs.limit_read_ahead(read_ahead, 1);
        self.note_read(spent, loaded?.as_slice());
        Ok(())
    }

    pub(crate) fn take_expired(
        &mut self,
        now: Millis,
        mut deliver: impl FnMut(Vec<Taken<T>>) -> bool,
    ) -> Result<(), SwapError> {
        let Some(lifetime) = self.expiration else { return Ok(()) };
        let is_expired = |created| has_expired(created, lifetime, now);
        self.chain_restored();
        for lane in [READY, HIDDEN] {
            let resident = self.lanes[lane].pool.extract(|item| is_expired(item.created()));
            if !self.deliver(resident, now, &mut deliver) {
                return Ok(());
            }
            let batches = self.lanes[lane].runs.batches().filter(|batch| is_expired(batch.oldest));
            for batch in batches.cloned().collect::<Vec<_>>() {
                let swapped = self.extract(lane, &batch, is_expired)?;
                if !self.deliver(swapped, now, &mut deliver) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn deliver(
        &mut self,
        entries: Vec<Entry<T>>,
        now: Millis,
        deliver: &mut impl FnMut(Vec<Taken<T>>) -> bool,
    ) -> bool {
        // The expiration may have been changed since they were picked.
        let expired = |entry| Taken { expired: true, ..self.hand_out(entry, now) };
        let taken: Vec<_> = entries.into_iter().map(expired).collect();
        taken.is_empty() || self.unlocked(|| deliver(taken))
    }

    /// Takes the expired entries out of a batch, unless it has gone or is being read meanwhile.
    fn extract(
        &mut self,
        lane: usize,
        batch: &Batch,
        is_expired: impl Fn(Millis) -> bool,
    ) -> Result<Vec<Entry<T>>, SwapError> {
        let (shared, order) = (self.shared, self.lanes[lane].order.clone());
        let (mut found, mut oldest) = (Vec::new(), Millis::MAX);
        let read = self.unlocked(|| {
            shared.read_batch(batch, |index, sequence, item| match item.created() {
                created if is_expired(created) => {
                    let origin = Origin { batch: batch.id, index };
                    found.push((index, Entry::new(&order, item, sequence, Some(origin))));
                }
                created => oldest = oldest.min(created),
            })
        });
        let mut result = Ok(());
        self.change_batch(lane, batch, |batch| result = read.map(|()| batch.oldest = oldest));
        let entries = self.unswap(lane, batch, found);
        match result {
            Err(error) if entries.is_empty() && error.io_kind().is_some() => Err(error.into()),
            // Damage is left for whoever takes the items, who sets it aside.
            _ => Ok(entries),
        }
    }
}

#[inline]
fn has_expired(created: Millis, lifetime: Millis, now: Millis) -> bool {
    created != Millis::MAX && now.checked_sub(created).is_some_and(|age| age >= lifetime)
}
