//! The recent past of the journal and the volumes.

use std::collections::VecDeque;

use stoplog_api::Millis;

use super::Measurement;
use crate::clock;

/// An hour at the default interval.
const MOST_READINGS: usize = 720;

/// What one measurement of the repositories found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// When it was taken.
    pub time: Millis,
    /// The journal.
    pub journal: stoplog_repository_wal::Stats,
    /// What was free for each repository, with the archive; `None` if it could not be measured.
    pub free: [Option<u64>; 3],
}

/// The oldest first.
#[derive(Default)]
pub(crate) struct Readings(pub(crate) VecDeque<Reading>);

impl Readings {
    pub(super) fn add(&mut self, Measurement { journal, repositories, .. }: &Measurement) {
        if self.0.len() == MOST_READINGS {
            self.0.pop_front();
        }
        let free = repositories.each_ref().map(|it| it.problem.is_none().then(|| it.free()));
        self.0.push_back(Reading { time: clock::now(), journal: *journal, free });
    }
}
