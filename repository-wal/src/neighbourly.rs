//! A hash that keeps neighbouring keys in neighbouring buckets.
//!
//! Keys tend to be counted up, so a commit then touches a few lines of the cache and not one or two
//! for each record.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

/// Keys that differ only in this many low bits are neighbours.
const NEAR_BITS: u32 = 6;

#[derive(Clone, Default)]
pub(crate) struct Neighbourly(RandomState);

pub(crate) struct KeyHasher {
    state: RandomState,
    key: u64,
}

impl BuildHasher for Neighbourly {
    type Hasher = KeyHasher;

    #[inline]
    fn build_hasher(&self) -> KeyHasher {
        KeyHasher { state: self.0.clone(), key: 0 }
    }
}

impl Hasher for KeyHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.key = self.state.hash_one((self.key, bytes));
    }

    #[inline]
    fn write_u64(&mut self, key: u64) {
        self.key = key;
    }

    #[inline]
    fn finish(&self) -> u64 {
        // The lowest three bits count last, since they may be a tag and not part of the count.
        let place = (self.key >> 3 & 7) | (self.key & 7) << 3;
        // The table takes the bucket from the low bits, and tells neighbours apart by the high ones.
        self.state.hash_one(self.key >> NEAR_BITS).wrapping_add(place | place << 57)
    }
}
