//! Looking for a few bytes in 16 at a time.

use wide::u8x16;

pub(super) const CHUNK: usize = 16;

/// Up to `N` bytes.
#[derive(Clone, Copy)]
pub(super) struct ByteSet<const N: usize>([u8x16; N]);

impl<const N: usize> ByteSet<N> {
    pub(super) fn new(bytes: [u8; N]) -> Self {
        Self(bytes.map(u8x16::splat))
    }

    /// A bit for each byte of `chunk` that is in the set, the lowest for the first.
    #[inline(always)]
    pub(super) fn places(&self, chunk: &[u8; CHUNK]) -> u32 {
        let chunk = u8x16::from_array(*chunk);
        self.0.iter().fold(u8x16::splat(0), |found, byte| found | chunk.simd_eq(*byte)).to_bitmask()
    }

    /// `None` if `text` is shorter than a chunk.
    #[inline(always)]
    pub(super) fn occurs_in(&self, text: &[u8]) -> Option<bool> {
        let last = self.places(text.last_chunk()?);
        Some(text.as_chunks().0.iter().fold(last, |found, chunk| found | self.places(chunk)) != 0)
    }
}

/// Whether it may begin or end with white space.
#[inline(always)]
pub(super) fn is_padded(text: &[u8]) -> bool {
    text.first().zip(text.last()).is_some_and(|(first, last)| *first.min(last) <= b' ')
}
