//! Handing items out, which may mean reading from disk off the queue's lock.

use std::sync::atomic::Ordering::Relaxed;

use super::lane::{HIDDEN, READY, Step};
use super::state::Locked;
use super::{Limit, Readiness};
use crate::entry::Entry;
use crate::runs::Run;
use crate::{Batch, Item, Millis, Origin, SwapError, Taken};

impl<T: Item> Locked<'_, T> {
    /// When the first hidden item falls due, or an earlier time.
    #[inline]
    fn first_due(&self) -> Option<Millis> {
        let bound = self.lanes[HIDDEN].bound()?;
        Some(bound.first_chunk().map_or(0, |time| Millis::from_be_bytes(*time)))
    }

    pub(crate) fn readiness(&mut self, now: Millis) -> Readiness {
        self.chain_restored();
        let due = self.first_due();
        let lane = &self.lanes[if due.is_some_and(|due| due <= now) { HIDDEN } else { READY }];
        if lane.must_wait(self.shared.memory.fan_in()) {
            Readiness::Sorting
        } else if lane.bound().is_some() {
            Readiness::Ready
        } else {
            due.map_or(Readiness::Empty, Readiness::HiddenUntil)
        }
    }

    pub(crate) fn take(
        &mut self,
        now: Millis,
        limit: Limit,
        out: &mut Vec<Taken<T>>,
    ) -> Result<(), SwapError> {
        let (shared, fan_in) = (self.shared, self.shared.memory.fan_in());
        let (mut items, mut heap) = (0, 0);
        while items < limit.items && heap < limit.heap.max(1) {
            self.chain_restored();
            // Whatever has fallen due may come first, so it all changes lanes before any goes out.
            let lane = if self.first_due().is_some_and(|due| due <= now) { HIDDEN } else { READY };
            let state = &mut **self;
            let step = state.lanes[lane].step(fan_in, &mut state.spent);
            if let Step::Swapped(entry) = &step {
                state.note_unswapped(entry);
            }
            match step {
                Step::Resident(entry) | Step::Swapped(entry) => {
                    if lane == READY {
                        (items, heap) = (items + 1, heap + entry.heap_size());
                        out.push(self.hand_out(entry, now));
                        continue;
                    }
                    self.readmit(READY, [entry]);
                    if shared.memory.is_backlogged() || shared.paused.load(Relaxed) {
                        self.unlocked(|| shared.wait_for_room())?;
                    }
                }
                Step::Load(run) => self.load(lane, run)?,
                Step::Wait if items == 0 && limit.wait => {
                    match self.unlocked(|| shared.failure()) {
                        Some(failure) => return Err(failure),
                        None if self.lanes[lane].must_wait(fan_in) => self.wait(),
                        None => {}
                    }
                }
                Step::Wait | Step::Empty => break,
            }
        }
        if items > 0 {
            self.last_taken = shared.clock.fetch_add(1, Relaxed);
            self.lanes.iter_mut().for_each(|lane| lane.pool.trim());
        }
        Ok(())
    }

    #[inline]
    fn hand_out(&mut self, entry: Entry<T>, now: Millis) -> Taken<T> {
        let receipt = entry.receipt();
        self.taken_items += 1;
        self.taken_heap += receipt.heap;
        Taken { expired: self.is_expired(entry.item.created(), now), item: entry.item, receipt }
    }

    fn is_expired(&self, created: Millis, now: Millis) -> bool {
        self.expiration.is_some_and(|lifetime| created.saturating_add(lifetime) <= now)
    }

    fn load(&mut self, lane: usize, mut run: Box<Run<T>>) -> Result<(), SwapError> {
        let (shared, queue, order) = (self.shared, self.queue, self.lanes[lane].order.clone());
        let fence = self.lanes[lane].fence(lane, order.id, run.bound());
        let mut spent = Vec::new();
        let loaded = self.unlocked(|| {
            // Now, because it may drop this queue's read-ahead too.
            shared.relieve();
            let loaded = run.load(shared, &order, &mut spent);
            loaded.inspect(|loss| loss.iter().for_each(|loss| queue.report(shared, loss)))
        });
        self.put_back(fence, [run].into_iter());
        self.lanes[lane].runs.limit_buffers(shared.memory.read_ahead(), 1);
        let loss = loaded?;
        self.note_read(spent, loss.as_slice());
        match loss {
            Some(loss) if shared.options.ledger.is_none() => Err(loss.cause.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn take_expired(
        &mut self,
        now: Millis,
        mut deliver: impl FnMut(Vec<Taken<T>>) -> bool,
    ) -> Result<(), SwapError> {
        let Some(lifetime) = self.expiration else { return Ok(()) };
        let is_expired = |created: Millis| created.saturating_add(lifetime) <= now;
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
        let taken: Vec<_> = entries.into_iter().map(|entry| self.hand_out(entry, now)).collect();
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
        let (state, mut entries, mut result) = (&mut **self, Vec::new(), Ok(()));
        state.lanes[lane].runs.change_batch(batch, &mut state.spent, |batch| {
            result = read.map(|()| batch.oldest = oldest);
            for (index, entry) in found {
                if !batch.gone.contains(index) {
                    batch.remove(index..index + 1, entry.item.payload_size());
                    entries.push(entry);
                }
            }
        });
        entries.iter().for_each(|entry| state.note_unswapped(entry));
        match result {
            Err(error) if entries.is_empty() && error.io_kind().is_some() => Err(error.into()),
            // Damage is left for whoever takes the items, who sets it aside.
            _ => Ok(entries),
        }
    }
}
