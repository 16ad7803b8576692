//! What is remembered from one listing to the next.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use stoplog_api::{ComponentContext, LogLevel};
use stoplog_kit::Escaped;

/// A set of digests that forgets those which a whole listing did not meet.
#[derive(Default)]
pub(crate) struct Memory {
    /// Whether the current listing has met each.
    met: BTreeMap<u64, bool>,
    changed: bool,
}

pub(crate) fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Memory {
    pub(crate) const CAPACITY: usize = 10_000;

    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let digests = bytes.as_chunks().0.iter().map(|digest| (u64::from_le_bytes(*digest), false));
        Self { met: digests.collect(), changed: false }
    }

    /// The stored form, if it has changed since this was last asked.
    pub(crate) fn take_changes(&mut self) -> Option<Vec<u8>> {
        let encode = || self.met.keys().flat_map(|digest| digest.to_le_bytes()).collect();
        std::mem::take(&mut self.changed).then(encode)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.met.len() >= Self::CAPACITY
    }

    pub(crate) fn recalls(&mut self, digest: u64) -> bool {
        self.met.get_mut(&digest).map(|met| *met = true).is_some()
    }

    pub(crate) fn remember(&mut self, digest: u64) {
        self.changed |= self.met.insert(digest, true).is_none();
    }

    /// Logs a trouble once for as long as it lasts.
    pub(crate) fn tell(&mut self, context: &dyn ComponentContext, trouble: String) {
        let digest = digest(&trouble);
        if self.recalls(digest) || self.is_full() {
            return;
        }
        self.remember(digest);
        let more = if self.is_full() { " (further such files are not named)" } else { "" };
        context.log(LogLevel::Warn, &format_args!("{}{more}", Escaped(trouble)));
    }

    pub(crate) fn end_listing(&mut self) {
        let before = self.met.len();
        self.met.retain(|_, met| std::mem::take(met));
        self.changed |= self.met.len() < before;
    }
}
