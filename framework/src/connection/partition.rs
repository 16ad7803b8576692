//! The parts into which a connection's FlowFiles are divided, by where they are bound.

use std::time::Duration;

use stoplog_api::FlowFile;
use stoplog_api::flow::Prioritizer;
use stoplog_swap::{QueueStats, Receipt, SwapQueue};

use crate::repository::{Queued, Repository};

/// What a connection asks of each of its partitions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub(crate) budget: u64,
    pub(crate) prioritizers: Vec<Prioritizer>,
    pub(crate) expiration: Option<Duration>,
}

/// What a queue number says. A local partition has the number of its connection. Any other has
/// the top bit set, then a bit for an outbox, ten for the peer's slot and twenty for the connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) connection: u32,
    /// 0 is the rebalancing partition, which has no peer.
    pub(crate) slot: u32,
    pub(crate) is_outbox: bool,
}

impl Address {
    pub(crate) const FIRST: u32 = 1 << 31;
    pub(crate) const CONNECTIONS: u32 = 1 << 20;
    pub(crate) const SLOTS: u32 = 1 << 10;
    const OUTBOX: u32 = 1 << 30;

    /// `None` for a local partition.
    pub(crate) fn of(number: u32) -> Option<Self> {
        (number >= Self::FIRST).then_some(Self {
            connection: number % Self::CONNECTIONS,
            slot: number / Self::CONNECTIONS % Self::SLOTS,
            is_outbox: number & Self::OUTBOX != 0,
        })
    }

    /// The number of the connection that any queue belongs to.
    pub(crate) fn home(number: u32) -> u32 {
        Self::of(number).map_or(number, |address| address.connection)
    }

    pub(crate) fn is_outbox(number: u32) -> bool {
        Self::of(number).is_some_and(|address| address.is_outbox)
    }

    pub(crate) fn number(self) -> u32 {
        let outbox = if self.is_outbox { Self::OUTBOX } else { 0 };
        Self::FIRST + outbox + self.slot * Self::CONNECTIONS + self.connection
    }
}

/// A durable swapping queue for the FlowFiles of one connection that are bound for one place.
#[derive(Clone)]
pub(crate) struct Partition {
    /// The queue number that a FlowFile is committed with in order to be here.
    pub(crate) number: u32,
    pub(crate) queue: SwapQueue<Queued>,
}

impl Partition {
    pub(crate) fn new(repository: &Repository, number: u32) -> Self {
        Self { number, queue: repository.queue(number) }
    }

    /// Adds those of these committed FlowFiles that were committed to it.
    pub(crate) fn claim(&self, flowfiles: &mut Vec<FlowFile>) {
        let own = flowfiles.extract_if(.., |flowfile| flowfile.placement.queue == self.number);
        self.queue.extend(own.map(Queued::arriving));
    }

    pub(crate) fn requeue(&self, flowfiles: impl IntoIterator<Item = (FlowFile, Receipt)>) {
        let items = flowfiles.into_iter().map(|(flowfile, receipt)| (Queued(flowfile), receipt));
        self.queue.requeue(items);
    }

    /// The FlowFiles that it holds, and the bytes of their content.
    #[inline]
    pub(crate) fn size(&self) -> (u64, u64) {
        (self.queue.len(), self.queue.payload())
    }

    /// Applies the connection's settings, with this partition's share of its budget.
    pub(crate) fn configure(&self, settings: &QueueSettings, budget: u64) {
        self.queue.set_order(Queued::order(&settings.prioritizers));
        self.queue.set_expiration(settings.expiration);
        self.queue.set_budget(usize::try_from(budget).unwrap_or(usize::MAX));
    }
}

pub(super) fn add_stats(sum: &mut QueueStats, more: &QueueStats) {
    sum.budget = sum.budget.saturating_add(more.budget);
    sum.items += more.items;
    sum.payload += more.payload;
    sum.active_heap += more.active_heap;
    sum.overflow_heap += more.overflow_heap;
    sum.read_ahead_heap += more.read_ahead_heap;
    sum.taken_items += more.taken_items;
    sum.swapped_items += more.swapped_items;
    sum.swapped_payload += more.swapped_payload;
    sum.swapped_batches += more.swapped_batches;
    sum.lost_items += more.lost_items;
    sum.busy |= more.busy;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_number_gives_its_address_back() {
        for (connection, slot, is_outbox) in [(1, 0, false), ((1 << 20) - 1, 1023, true)] {
            let address = Address { connection, slot, is_outbox };
            assert_eq!(Address::of(address.number()), Some(address));
            assert_eq!(Address::home(address.number()), connection);
        }
        assert_eq!((Address::of(7), Address::home(1 << 25)), (None, 1 << 25));
    }
}
