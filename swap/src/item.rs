//! What a user of the queue provides.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use stoplog_storage::StorageError;

use crate::{Batch, BatchId, DecodeError, Millis, Receipt};

/// A value in a queue. Its methods must give the same answers for as long as it is queued.
pub trait Item: Sized + Send + Sync + 'static {
    /// Appends the stored form.
    fn encode(&self, out: &mut Vec<u8>);

    /// Reads exactly what [`encode`](Self::encode) wrote.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;

    /// An estimate of the heap that it keeps alive. The queue adds its own overhead.
    fn heap_size(&self) -> usize;

    /// The size of whatever it stands for, such as content kept elsewhere. The queue sums it.
    fn payload_size(&self) -> u64 {
        0
    }

    /// The time from which its expiration counts. By default it never expires.
    fn created(&self) -> Millis {
        Millis::MAX
    }

    /// The time before which it is not handed out; 0 if there is none.
    fn hidden_until(&self) -> Millis {
        0
    }
}

impl Item for Vec<u8> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(bytes.to_vec())
    }

    fn heap_size(&self) -> usize {
        self.capacity()
    }
}

impl Item for String {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        String::from_utf8(bytes.to_vec()).map_err(|_| DecodeError("text is not UTF-8"))
    }

    fn heap_size(&self) -> usize {
        self.capacity()
    }
}

/// Bytes by which items are sorted, lowest first.
pub type Key = SmallVec<[u8; 24]>;

type KeyWriter<T> = dyn Fn(&T, &mut Key) + Send + Sync;

/// The order in which a queue hands out its items. Ties go by arrival.
pub struct Order<T> {
    pub(crate) id: u64,
    key: Option<Arc<KeyWriter<T>>>,
}

impl<T> Clone for Order<T> {
    fn clone(&self) -> Self {
        Self { id: self.id, key: self.key.clone() }
    }
}

impl<T: Item> Order<T> {
    pub(crate) const HIDDEN: u64 = 1;

    /// First in, first out.
    pub fn fifo() -> Self {
        Self { id: 0, key: None }
    }

    /// By the bytes that `key` appends, none of which may be a proper prefix of another's.
    /// Batches on disk remember `id`, and are sorted again if the queue's order has another.
    pub fn by_key(id: u32, key: impl Fn(&T, &mut Key) + Send + Sync + 'static) -> Self {
        Self { id: u64::from(id) + 2, key: Some(Arc::new(key)) }
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.key.is_none()
    }

    /// By when hidden items fall due.
    pub(crate) fn hidden() -> Self {
        let key = |item: &T, key: &mut Key| key.extend(item.hidden_until().to_be_bytes());
        Self { id: Self::HIDDEN, key: Some(Arc::new(key)) }
    }

    #[inline]
    pub(crate) fn key(&self, item: &T, sequence: u64) -> Key {
        let mut key = Key::new();
        if let Some(write) = &self.key {
            write(item, &mut key);
        }
        key.extend_from_slice(&sequence.to_be_bytes());
        key
    }
}

/// A [`Ledger`]'s failure.
pub type LedgerError = Box<dyn std::error::Error + Send + Sync>;

/// Items that were lost to damage in a swap file.
#[derive(Debug, Clone)]
pub struct Loss {
    /// The batch that held them.
    pub batch: BatchId,
    /// Their numbers in it, some of which may have left it before.
    pub indices: Range<u32>,
    /// How many were still queued.
    pub items: u64,
    /// Their payload, or an estimate if some had left.
    pub payload: u64,
    /// Where the damage is.
    pub cause: StorageError,
}

/// The journal that makes a store's queues durable.
pub trait Ledger<T>: Send + Sync {
    /// Records atomically that `batch`, which is durable, now holds `items`, and that each has
    /// left the journal or, if its receipt has an origin, that other batch.
    ///
    /// After an error the items stay in memory, and the batch is the ledger's to release.
    fn swapped_out(
        &self,
        queue: u64,
        batch: &Batch,
        items: &mut dyn Iterator<Item = (&T, Receipt)>,
    ) -> Result<(), LedgerError>;

    /// Records a loss. The damaged bytes have been copied to the `quarantine` directory.
    fn lost(&self, queue: u64, loss: &Loss);
}
