//! An item inside a queue, and on its way out of one.

use crate::{Item, Key, Order, Origin};

pub(crate) struct Entry<T> {
    /// Ends in the sequence number, so no two are equal.
    pub(crate) key: Key,
    pub(crate) item: T,
    pub(crate) origin: Option<Origin>,
}

/// What a queue needs to know of an item that it has handed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) sequence: u64,
    pub(crate) heap: usize,
    /// The item's payload size when it was taken.
    pub payload: u64,
    /// Its place in a batch, if that and not the journal is where it is stored.
    pub origin: Option<Origin>,
}

/// An item that counts as queued, and against the memory budget, until it is
/// [acknowledged](crate::SwapQueue::acknowledge) or [requeued](crate::SwapQueue::requeue).
#[derive(Debug)]
pub struct Taken<T> {
    /// The item.
    pub item: T,
    /// Its receipt.
    pub receipt: Receipt,
    /// Whether it has outlived the queue's expiration, and is only handed out to be dropped.
    pub expired: bool,
}

impl<T: Item> Entry<T> {
    /// A slot, in a collection that is two thirds full.
    pub(crate) const OVERHEAD: usize = size_of::<Self>() * 3 / 2;

    #[inline]
    pub(crate) fn new(order: &Order<T>, item: T, sequence: u64, origin: Option<Origin>) -> Self {
        Self { key: order.key(&item, sequence), item, origin }
    }

    pub(crate) fn reordered(self, order: &Order<T>) -> Self {
        let sequence = self.sequence();
        Self::new(order, self.item, sequence, self.origin)
    }

    #[inline]
    pub(crate) fn sequence(&self) -> u64 {
        sequence_of(&self.key)
    }

    #[inline]
    pub(crate) fn heap_size(&self) -> usize {
        Self::OVERHEAD + key_heap(&self.key) + self.item.heap_size()
    }

    #[inline]
    pub(crate) fn receipt(&self) -> Receipt {
        let (sequence, heap, payload) =
            (self.sequence(), self.heap_size(), self.item.payload_size());
        Receipt { sequence, heap, payload, origin: self.origin }
    }
}

#[inline]
pub(crate) fn sequence_of(key: &Key) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

#[inline]
pub(crate) fn key_heap(key: &Key) -> usize {
    if key.spilled() { key.capacity() } else { 0 }
}
