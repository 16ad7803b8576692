//! What is kept in memory, and in a journal, about a batch on disk.

use std::num::NonZeroU64;
use std::ops::Range;

use smallvec::SmallVec;
use stoplog_api::codec::{Decoder, Encode};

use crate::ranges::Ranges;
use crate::{DecodeError, Key, Millis};

/// Batches start at multiples of this, so that each one's space can be freed alone.
pub(crate) const ALIGNMENT: u64 = 4096;
const OFFSET_BITS: u32 = 16;
/// Only this much of a key is stored as a bound, which keeps a summary's size fixed.
const BOUND_LEN: usize = 32;

/// Names a batch by where it lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BatchId(NonZeroU64);

impl BatchId {
    /// No batch starts at this offset or a later one.
    pub(crate) const OFFSET_LIMIT: u64 = ALIGNMENT << OFFSET_BITS;

    /// Files are numbered from 1.
    pub(crate) fn at(file: u64, offset: u64) -> Self {
        Self(
            NonZeroU64::new((file << OFFSET_BITS) | (offset / ALIGNMENT))
                .unwrap_or(NonZeroU64::MAX),
        )
    }

    /// The id whose [`number`](Self::number) this is.
    pub fn from_number(number: u64) -> Result<Self, DecodeError> {
        NonZeroU64::new(number).map(Self).ok_or(DecodeError("no batch has the number 0"))
    }

    /// The id as a number, to be stored.
    pub fn number(self) -> u64 {
        self.0.get()
    }

    pub(crate) fn file(self) -> u64 {
        self.number() >> OFFSET_BITS
    }

    pub(crate) fn offset(self) -> u64 {
        self.number() % (1 << OFFSET_BITS) * ALIGNMENT
    }
}

/// An item's place in a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    /// The batch.
    pub batch: BatchId,
    /// The item's number in it.
    pub index: u32,
}

/// The start of a key.
pub(crate) type Bound = SmallVec<[u8; BOUND_LEN]>;

/// Bytes that are not greater than `key`.
pub(crate) fn lower_bound(key: &[u8]) -> Bound {
    Bound::from_slice(&key[..key.len().min(BOUND_LEN)])
}

/// The summary of a sorted batch of items on disk, and which of them have left it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Batch {
    pub(crate) id: BatchId,
    pub(crate) len: u64,
    pub(crate) order: u64,
    pub(crate) count: u32,
    pub(crate) first: Bound,
    pub(crate) last: Bound,
    pub(crate) oldest: Millis,
    /// The highest number of arrival in it.
    pub(crate) last_sequence: u64,
    pub(crate) gone: Ranges,
    pub(crate) items_left: u32,
    pub(crate) payload_left: u64,
}

impl Batch {
    /// Its id.
    pub fn id(&self) -> BatchId {
        self.id
    }

    /// The bytes that it takes on disk.
    pub fn disk_bytes(&self) -> u64 {
        self.len
    }

    /// The items that it still holds.
    pub fn items(&self) -> u64 {
        self.items_left.into()
    }

    /// Their payload.
    pub fn payload(&self) -> u64 {
        self.payload_left
    }

    /// Notes that the items with these numbers, whose payload is `payload`, have left. Returns
    /// how many of them it still held.
    #[inline]
    pub fn remove(&mut self, indices: Range<u32>, payload: u64) -> u32 {
        let removed = self.gone.insert(indices.start..indices.end.min(self.count));
        self.items_left -= removed;
        self.payload_left = self.payload_left.saturating_sub(payload);
        removed
    }

    /// Appends the stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        [
            self.id.number(),
            self.len,
            self.order,
            self.count.into(),
            self.oldest,
            self.last_sequence,
            self.payload_left,
        ]
        .into_iter()
        .for_each(|field| out.put_varint(field));
        out.put_bytes(&self.first);
        out.put_bytes(&self.last);
        out.put_varint(self.gone.as_slice().len() as u64);
        for range in self.gone.as_slice() {
            out.put_varint(range.start.into());
            out.put_varint(range.end.into());
        }
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (id, len) = (BatchId::from_number(input.varint()?)?, input.narrow::<u32>()?.into());
        let (order, count) = (input.varint()?, input.narrow()?);
        let (oldest, last_sequence, payload_left) =
            (input.varint()?, input.varint()?, input.varint()?);
        let (first, last) = (lower_bound(input.bytes()?), lower_bound(input.bytes()?));
        let (gone, items_left) = (Ranges::default(), count);
        let mut batch = Self {
            id,
            len,
            order,
            count,
            first,
            last,
            oldest,
            last_sequence,
            gone,
            items_left,
            payload_left,
        };
        for _ in 0..input.varint()? {
            batch.remove(input.narrow()?..input.narrow()?, 0);
        }
        Ok(batch)
    }

    /// Bytes that are not less than its last key; `None` if the summary allows no such bound.
    pub(crate) fn upper_bound(&self) -> Option<Key> {
        let mut bound = Key::from_slice(&self.last);
        if bound.len() == BOUND_LEN {
            bound.truncate(bound.iter().rposition(|byte| *byte < u8::MAX)? + 1);
            *bound.last_mut()? += 1;
        }
        Some(bound)
    }
}
