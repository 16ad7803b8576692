//! A set of numbers that is small when they are mostly consecutive.

use std::ops::Range;

use smallvec::SmallVec;

/// Sorted, and no two touch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Ranges(SmallVec<[Range<u32>; 2]>);

impl Ranges {
    /// Adds the numbers, and says how many of them are new.
    #[inline]
    pub(crate) fn insert(&mut self, new: Range<u32>) -> u32 {
        if new.is_empty() {
            return 0;
        }
        if let Some(last) = self.0.last_mut().filter(|last| last.end == new.start) {
            last.end = new.end;
            return new.end - new.start;
        }
        let from = self.0.partition_point(|range| range.end < new.start);
        let to = self.0.partition_point(|range| range.start <= new.end);
        let (mut merged, mut known) = (new, 0);
        for range in self.0.drain(from..to) {
            known += range.end - range.start;
            merged = merged.start.min(range.start)..merged.end.max(range.end);
        }
        let added = merged.end - merged.start - known;
        self.0.insert(from, merged);
        added
    }

    #[inline]
    pub(crate) fn contains(&self, number: u32) -> bool {
        let after = self.0.partition_point(|range| range.end <= number);
        self.0.get(after).is_some_and(|range| range.start <= number)
    }

    /// The lowest number that is not in the set.
    pub(crate) fn first_absent(&self) -> u32 {
        self.0.first().filter(|range| range.start == 0).map_or(0, |range| range.end)
    }

    pub(crate) fn heap_size(&self) -> usize {
        if self.0.spilled() { self.0.capacity() * size_of::<Range<u32>>() } else { 0 }
    }

    pub(crate) fn as_slice(&self) -> &[Range<u32>] {
        &self.0
    }
}
