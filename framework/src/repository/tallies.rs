//! Durable sums about FlowFiles, which cover the swapped ones without reading them.

use foldhash::HashMap;
use parking_lot::Mutex;

use super::entry::Kind;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Tally {
    /// The bytes of attributes in the FlowFiles that came from this source.
    Metadata(u32),
    /// The bytes of their content.
    Content(u32),
    /// The FlowFiles that were lost to damaged swap files.
    Lost,
}

impl Tally {
    /// Whether this is the key of what some source is charged.
    pub(crate) fn is_charge(key: u64) -> bool {
        let source = (Kind::number_of(key) >> 2) as u32;
        [Self::Metadata(source), Self::Content(source)].map(Self::key).contains(&key)
    }

    pub(crate) fn key(self) -> u64 {
        let (component, variant) = match self {
            Self::Metadata(source) => (source, 0),
            Self::Content(source) => (source, 1),
            Self::Lost => (0, 2),
        };
        Kind::Tally.key(u64::from(component) << 2 | variant)
    }
}

/// A copy of the journal's tallies that can be read without its lock, which a stalled disk holds.
/// Concurrent commits may update it out of order, so a sum may be negative for a moment.
#[derive(Default)]
pub(crate) struct Tallies(Mutex<HashMap<u64, i64>>);

impl Tallies {
    pub(super) fn restore(&self, key: u64, sum: u64) {
        *self.0.lock().entry(key).or_default() += sum as i64;
    }

    pub(super) fn add(&self, changes: &[(Tally, i64)]) {
        if !changes.is_empty() {
            let mut sums = self.0.lock();
            changes
                .iter()
                .for_each(|(tally, amount)| *sums.entry(tally.key()).or_default() += amount);
        }
    }

    pub(crate) fn get(&self, tally: Tally) -> u64 {
        self.0.lock().get(&tally.key()).map_or(0, |sum| (*sum).max(0) as u64)
    }
}
