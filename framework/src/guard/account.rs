//! What one processor is charged, and the quotas of the groups around it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_api::SizeLimits;

use super::growth::Growth;
use super::size;
use crate::repository::{Repository, Tally};

/// A kind of bytes that sources are charged for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    /// Attributes and records, whether in the journal or in swap files.
    Metadata,
    Content,
}

impl Load {
    pub(super) const ALL: [Self; 2] = [Self::Metadata, Self::Content];

    /// The committed bytes of the FlowFiles that came from a source.
    pub(super) fn held(self, repository: &Repository, source: u32) -> u64 {
        repository.tally(match self {
            Self::Metadata => Tally::Metadata(source),
            Self::Content => Tally::Content(source),
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Strictness {
    Exact,
    /// A paused source resumes only well inside its limit, so that it does not flap.
    ToResume,
}

impl Strictness {
    pub(super) fn weigh(self, held: u64) -> u64 {
        if self == Self::ToResume { held + held / 8 } else { held }
    }
}

/// What the guard keeps about one processor.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) number: u32,
    /// What its open process sessions have brought in, by [`Load`].
    pub(super) uncommitted: [AtomicU64; 2],
    pub(super) paused: AtomicBool,
    /// The quotas of the groups around it.
    pub(crate) quotas: Mutex<Vec<Quota>>,
    pub(crate) growth: Growth,
}

/// The most that the sources in one process group may hold together.
#[derive(Clone)]
pub(crate) struct Quota {
    pub(crate) group: String,
    pub(crate) limit: u64,
    pub(crate) sources: Arc<[u32]>,
}

impl Account {
    pub(crate) fn new(number: u32) -> Self {
        Self { number, ..Self::default() }
    }

    pub(super) fn uncommitted(&self, load: Load) -> u64 {
        self.uncommitted[load as usize].load(Relaxed)
    }

    pub(super) fn within_quotas(&self, limits: SizeLimits) -> SizeLimits {
        // A FlowFile is charged a little more than its size.
        let setting = "seven eighths of the process group's storageQuota";
        let lower =
            |limits: SizeLimits, quota: &Quota| limits.at_most(quota.limit / 8 * 7, setting);
        self.quotas.lock().iter().fold(limits, lower)
    }

    pub(super) fn over_quota(
        &self,
        repository: &Repository,
        strictness: Strictness,
    ) -> Option<String> {
        self.quotas.lock().iter().find_map(|Quota { group, limit, sources }| {
            let of_load = |load: Load| {
                let committed = sources.iter().map(|source| load.held(repository, *source));
                self.uncommitted(load) + committed.sum::<u64>()
            };
            let held = Load::ALL.into_iter().map(of_load).sum();
            (strictness.weigh(held) > *limit).then(|| {
                format!("the group '{group}' holds {} of its quota of {}", size(held), size(*limit))
            })
        })
    }
}
