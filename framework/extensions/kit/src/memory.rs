//! What is remembered from one listing to the next.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use sha2::{Digest, Sha256};
use stoplog_api::{ComponentContext, LogLevel, ProcessError, ProcessSession, StateScope};

use crate::Escaped;

/// A set of digests that forgets those which a whole listing did not meet.
#[derive(Default)]
pub struct Memory {
    /// Whether the current listing has met each.
    met: BTreeMap<u64, bool>,
    changed: bool,
}

/// A digest that holds within one build.
pub fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// A digest for stored state, which is the same in every build.
pub fn fingerprint(parts: &[&[u8]]) -> u64 {
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update).finalize();
    digest.first_chunk().copied().map_or(0, u64::from_le_bytes)
}

impl Memory {
    /// How many digests make it full.
    pub const CAPACITY: usize = 10_000;

    /// Reads what was [saved](Self::save) under this key of the processor's state.
    pub fn load(session: &mut dyn ProcessSession, key: &str) -> Result<Self, ProcessError> {
        let bytes = session.state(StateScope::Own, key)?.unwrap_or_default();
        let digests = bytes.as_chunks().0.iter().map(|digest| (u64::from_le_bytes(*digest), false));
        Ok(Self { met: digests.collect(), changed: false })
    }

    /// Has it stored with the session's next commit, if it has changed.
    pub fn save(
        &mut self,
        session: &mut dyn ProcessSession,
        key: &str,
    ) -> Result<(), ProcessError> {
        if !std::mem::take(&mut self.changed) {
            return Ok(());
        }
        let digests: Vec<_> = self.met.keys().flat_map(|digest| digest.to_le_bytes()).collect();
        session.set_state(StateScope::Own, key, Some(&digests[..]).filter(|it| !it.is_empty()))
    }

    /// Whether no more should be remembered.
    pub fn is_full(&self) -> bool {
        self.met.len() >= Self::CAPACITY
    }

    /// Whether it has this digest, which the current listing has then met.
    pub fn recalls(&mut self, digest: u64) -> bool {
        self.met.get_mut(&digest).map(|met| *met = true).is_some()
    }

    /// Adds a digest.
    pub fn remember(&mut self, digest: u64) {
        self.changed |= self.met.insert(digest, true).is_none();
    }

    /// Logs a trouble once for as long as it lasts.
    pub fn tell(&mut self, context: &dyn ComponentContext, trouble: String) {
        let digest = digest(&trouble);
        if self.recalls(digest) || self.is_full() {
            return;
        }
        self.remember(digest);
        let more = if self.is_full() { " (further such files are not named)" } else { "" };
        context.log(LogLevel::Warn, &format_args!("{}{more}", Escaped(trouble)));
    }

    /// Forgets what this listing did not meet.
    pub fn end_listing(&mut self) {
        let before = self.met.len();
        self.met.retain(|_, met| std::mem::take(met));
        self.changed |= self.met.len() < before;
    }
}
