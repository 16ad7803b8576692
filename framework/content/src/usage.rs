//! The reference counts of one pack.

use smallvec::SmallVec;
use stoplog_api::codec::{DecodeError, Decoder, Encode};

use crate::blocks::MAX_ITEMS;
use crate::changes::ItemChange;

/// How often each item of a pack is referred to, in one bit an item unless there are clones.
#[derive(Debug, Clone, Default)]
pub struct PackUsage {
    /// A group of `planes` words for every 64 items. Word `n` of it holds bit `n` of their counts.
    words: SmallVec<[u64; 2]>,
    planes: u32,
    live_items: u32,
    live_bytes: u64,
}

impl PackUsage {
    /// Whether nothing refers to the pack.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.live_items == 0
    }

    /// The number of items that something refers to.
    #[inline]
    pub fn live_items(&self) -> u32 {
        self.live_items
    }

    /// The lengths of those items, each counted once.
    #[inline]
    pub fn live_bytes(&self) -> u64 {
        self.live_bytes
    }

    /// The heap that it owns, beyond its own size.
    #[inline]
    pub fn heap_size(&self) -> usize {
        if self.words.spilled() { self.words.capacity() * size_of::<u64>() } else { 0 }
    }

    /// The number of references to one item.
    #[inline]
    pub fn references(&self, index: u32) -> u64 {
        let group = self.words.get(self.group_of(index)).unwrap_or_default();
        group.iter().rev().fold(0, |count, word| count << 1 | (word >> (index % 64) & 1))
    }

    /// Applies a delta from [`UsageChanges`](crate::UsageChanges), wholly or not at all.
    pub fn apply(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        let (mut live_items, mut live_bytes) = (self.live_items, i128::from(self.live_bytes));
        ItemChange::for_each(delta, |change| {
            let before = self.references(change.index);
            let step = i32::from(change.applied_to(before)? > 0) - i32::from(before > 0);
            live_items = live_items.wrapping_add_signed(step);
            live_bytes += i128::from(step) * i128::from(change.length);
            Ok(())
        })?;
        self.live_bytes = u64::try_from(live_bytes)
            .map_err(|_| DecodeError("content is released with a length that it never had"))?;
        self.live_items = live_items;
        ItemChange::for_each(delta, |change| {
            self.set(change.index, change.applied_to(self.references(change.index))?);
            Ok(())
        })
    }

    /// Appends the stored form, which is the same for equal counts.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let used = |words: &[u64]| words.iter().rposition(|word| *word != 0).map_or(0, |at| at + 1);
        let planes = self.groups().map(used).max().unwrap_or(0);
        let groups = used(&self.words).div_ceil(self.planes.max(1) as usize);
        out.put_varint(self.live_bytes);
        out.put_varint(planes as u64);
        out.put_varint(groups as u64);
        let words = self.groups().take(groups).flat_map(|group| &group[..planes]);
        out.extend(words.flat_map(|word| word.to_le_bytes()));
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (live_bytes, planes, groups) = (input.varint()?, input.narrow()?, input.varint()?);
        if planes > u64::BITS || groups > u64::from(MAX_ITEMS / 64) {
            return Err(DecodeError("a pack's usage is too large"));
        }
        let bytes = input.take(planes as usize * groups as usize * size_of::<u64>())?;
        let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let usage = Self { words, planes, live_items: 0, live_bytes };
        Ok(Self { live_items: usage.live_words().map(u64::count_ones).sum(), ..usage })
    }

    /// The highest index that something refers to.
    pub(crate) fn last_live(&self) -> Option<u32> {
        let (group, word) = self.live_words().enumerate().filter(|(_, word)| *word != 0).last()?;
        Some(group as u32 * 64 + word.ilog2())
    }

    fn groups(&self) -> impl Iterator<Item = &[u64]> {
        self.words.chunks(self.planes.max(1) as usize)
    }

    fn live_words(&self) -> impl Iterator<Item = u64> {
        self.groups().map(|group| group.iter().fold(0, |live, word| live | word))
    }

    #[inline]
    fn group_of(&self, index: u32) -> std::ops::Range<usize> {
        let (group, planes) = (index as usize / 64, self.planes as usize);
        group * planes..(group + 1) * planes
    }

    #[inline]
    fn set(&mut self, index: u32, count: u64) {
        let planes = u64::BITS - count.leading_zeros();
        if planes > self.planes {
            self.widen(planes);
        }
        let (group, bit) = (self.group_of(index), index % 64);
        if self.words.len() < group.end {
            self.words.resize(group.end, 0);
        }
        for (plane, word) in self.words[group].iter_mut().enumerate() {
            *word = *word & !(1 << bit) | (count >> plane & 1) << bit;
        }
    }

    #[cold]
    fn widen(&mut self, planes: u32) {
        let zeros = || std::iter::repeat_n(0, (planes - self.planes) as usize);
        let words = self.groups().flat_map(|group| group.iter().copied().chain(zeros())).collect();
        (self.words, self.planes) = (words, planes);
    }
}

impl PartialEq for PackUsage {
    fn eq(&self, other: &Self) -> bool {
        let same = |index| self.references(index) == other.references(index);
        (self.live_items, self.live_bytes) == (other.live_items, other.live_bytes)
            && self.last_live().is_none_or(|last| (0..=last).all(same))
    }
}

impl Eq for PackUsage {}
