//! The references that one commit adds and removes, and their stored form.

use stoplog_api::ContentClaim;
use stoplog_api::codec::{DecodeError, Decoder, Encode};

use crate::blocks::MAX_ITEMS;

const REMOVES: u64 = 1;
const HAS_COUNT: u64 = 2;
const HAS_LENGTH: u64 = 4;
const FLAG_BITS: u32 = 3;

/// Gathers the references that one commit adds and removes. It is meant to be used again.
#[derive(Debug, Default)]
pub struct UsageChanges {
    changes: Vec<(ContentClaim, i64)>,
    delta: Vec<u8>,
}

impl UsageChanges {
    /// Counts one more reference to an item.
    #[inline]
    pub fn add(&mut self, claim: ContentClaim) {
        self.push(claim, 1);
    }

    /// Counts one less.
    #[inline]
    pub fn remove(&mut self, claim: ContentClaim) {
        self.push(claim, -1);
    }

    /// Merging neighbours keeps a split into a million parts at one entry.
    #[inline]
    fn push(&mut self, claim: ContentClaim, by: i64) {
        match self.changes.last_mut() {
            Some((last, net)) if *last == claim && *net == -by => drop(self.changes.pop()),
            Some((last, net)) if *last == claim => *net += by,
            _ => self.changes.push((claim, by)),
        }
    }

    /// Forgets all changes and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.changes.clear();
    }

    /// Whether nothing is gathered. If something is, it may still cancel out.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Gives each pack with a net change, in rising order, the delta for
    /// [`PackUsage::apply`](crate::PackUsage::apply). The changes stay gathered.
    pub fn for_each_pack(&mut self, mut visit: impl FnMut(u64, &[u8])) {
        self.changes.sort_unstable_by_key(|(claim, _)| (claim.pack, claim.index));
        for pack in self.changes.chunk_by(|a, b| a.0.pack == b.0.pack) {
            self.delta.clear();
            let (mut next_index, mut last_length) = (0, 0);
            for item in pack.chunk_by(|a, b| a.0.index == b.0.index) {
                let by: i64 = item.iter().map(|(_, by)| by).sum();
                if by == 0 {
                    continue;
                }
                let (ContentClaim { index, length, .. }, count) = (item[0].0, by.unsigned_abs());
                let flags = (u64::from(by < 0) * REMOVES)
                    | (u64::from(count > 1) * HAS_COUNT)
                    | (u64::from(length != last_length) * HAS_LENGTH);
                self.delta.put_varint((u64::from(index) - next_index) << FLAG_BITS | flags);
                if flags & HAS_COUNT != 0 {
                    self.delta.put_varint(count);
                }
                if flags & HAS_LENGTH != 0 {
                    self.delta.put_varint(length);
                }
                (next_index, last_length) = (u64::from(index) + 1, length);
            }
            if !self.delta.is_empty() {
                visit(pack[0].0.pack, &self.delta);
            }
        }
    }
}

/// One entry of a delta.
pub(crate) struct ItemChange {
    pub(crate) index: u32,
    pub(crate) length: u64,
    count: u64,
    removes: bool,
}

impl ItemChange {
    /// Visits the entries of a delta, whose indexes always rise.
    #[inline]
    pub(crate) fn for_each(
        delta: &[u8],
        mut visit: impl FnMut(Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let (mut input, mut next_index, mut length) = (Decoder::new(delta), 0, 0);
        while !input.is_empty() {
            let head = input.varint()?;
            let index = next_index + (head >> FLAG_BITS);
            if index >= u64::from(MAX_ITEMS) {
                return Err(DecodeError("an item's number is out of range"));
            }
            let count = if head & HAS_COUNT != 0 { input.varint()? } else { 1 };
            if head & HAS_LENGTH != 0 {
                length = input.varint()?;
            }
            visit(Self { index: index as u32, length, count, removes: head & REMOVES != 0 })?;
            next_index = index + 1;
        }
        Ok(())
    }

    /// The item's references after this change.
    #[inline]
    pub(crate) fn applied_to(&self, references: u64) -> Result<u64, DecodeError> {
        if self.removes {
            references.checked_sub(self.count).ok_or(DecodeError("content is released too often"))
        } else {
            references.checked_add(self.count).ok_or(DecodeError("content has too many references"))
        }
    }
}
