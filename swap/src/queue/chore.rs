//! What a queue asks of the merger.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::lane::Fence;
use super::state::Locked;
use crate::runs::Runs;
use crate::{Batch, Item, Order, SwapError};

pub(crate) enum Chore<T> {
    Merge(Runs<T>),
    Sort(Batch),
}

impl<T: Item> Locked<'_, T> {
    pub(crate) fn ask_for_chore(&mut self) {
        let (fan_in, can_write) = (self.shared.memory.fan_in(), !self.shared.paused.load(Relaxed));
        // A merge that cannot be done must not keep the queue from draining, however slowly.
        let can_merge = can_write && self.chore_failure.is_none();
        let mut needs_one = false;
        for lane in &mut self.lanes {
            let is_crowded = lane.runs.crowded_tier(fan_in).is_some();
            lane.awaits_merge = can_merge && is_crowded && lane.runs.len() > 2 * fan_in;
            needs_one |= is_crowded || !lane.unsorted.is_empty();
        }
        if needs_one && can_write && !self.has_chore {
            self.has_chore = self.shared.merges.send(Some(Arc::clone(self.queue))).is_ok();
        }
    }

    pub(crate) fn take_chore(&mut self) -> Option<(Chore<T>, Fence, Order<T>)> {
        let fan_in = self.shared.memory.fan_in();
        self.lanes.iter_mut().enumerate().find_map(|(index, lane)| {
            let (chore, bound) = match lane.unsorted.pop() {
                Some(batch) => (Chore::Sort(batch), Default::default()),
                None => {
                    let runs = lane.runs.take_crowded(fan_in)?;
                    let bound = runs.bound()?.clone();
                    (Chore::Merge(runs), bound)
                }
            };
            Some((chore, lane.fence(index, lane.order.id, &bound), lane.order.clone()))
        })
    }

    /// Also wakes those who wait for a chore that turned out not to be needed.
    pub(crate) fn end_chore(&mut self, failure: Option<SwapError>) {
        (self.has_chore, self.chore_failure) = (false, failure);
        self.ask_for_chore();
        self.queue.changed.notify_all();
    }
}
