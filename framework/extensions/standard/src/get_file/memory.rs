//! What GetFile remembers from one listing to the next.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A set of digests that forgets those which a whole listing did not meet.
#[derive(Default)]
pub(super) struct Memory {
    /// Whether the current listing has met each.
    met: BTreeMap<u64, bool>,
    changed: bool,
}

pub(super) fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Memory {
    pub(super) const CAPACITY: usize = 10_000;

    pub(super) fn decode(bytes: &[u8]) -> Self {
        let digests = bytes.as_chunks().0.iter().map(|digest| (u64::from_le_bytes(*digest), false));
        Self { met: digests.collect(), changed: false }
    }

    /// The stored form, if it has changed since this was last asked.
    pub(super) fn take_changes(&mut self) -> Option<Vec<u8>> {
        let encode = || self.met.keys().flat_map(|digest| digest.to_le_bytes()).collect();
        std::mem::take(&mut self.changed).then(encode)
    }

    pub(super) fn is_full(&self) -> bool {
        self.met.len() >= Self::CAPACITY
    }

    pub(super) fn recalls(&mut self, digest: u64) -> bool {
        self.met.get_mut(&digest).map(|met| *met = true).is_some()
    }

    pub(super) fn remember(&mut self, digest: u64) {
        self.changed |= self.met.insert(digest, true).is_none();
    }

    pub(super) fn end_listing(&mut self) {
        let before = self.met.len();
        self.met.retain(|_, met| std::mem::take(met));
        self.changed |= self.met.len() < before;
    }
}
