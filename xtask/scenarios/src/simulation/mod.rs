//! The crash simulation: a whole node on the simulated disk, against a model.
//!
//! A *story* follows one data directory through several *lives* of the node. In each life a random
//! workload runs through real process sessions, perhaps on a failing disk, and the disk is recorded
//! before every operation that changes it. Some of those moments are then *cut*: a node recovers
//! from what a power cut would have left, and must hold what the model allows. The next life starts
//! from one of the moments, after a power cut or a `kill -9`. The last life drains the node.
//! One story in eight is about damage instead: the node's quarantine, or an offline repair.
//!
//! A story's seed fixes its settings, workload, faults, cuts, and what survives them. It does not
//! fix UUIDs, times and salts, which change the size of compressed blocks by a few bytes, nor how
//! the checkpoint and swap threads interleave within one step. Three stories in four wait for those
//! threads after each step; the others let them race, along with timed syncs and reclaim.

mod cuts;
mod damage;
mod events;
mod files;
mod model;
mod node;
mod recorder;
mod repair;
mod story;
pub mod syncs;
mod workload;

use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use self::syncs::Site;

/// What to simulate.
#[derive(Debug, Clone, Copy)]
pub struct Simulation {
    /// The seed of the first story. The others count up from it.
    pub seed: u64,
    /// No story is begun once this many power cuts have been checked.
    pub cuts: u64,
    /// How many stories run at once.
    pub threads: usize,
    /// A sync that does nothing, as if it were missing from the code.
    pub without: Option<Site>,
}

/// What a simulation has been through.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The stories that it began.
    pub stories: u64,
    /// The power cuts after which a recovered node was checked.
    pub cuts: u64,
    /// Those of them that came while the node was starting.
    pub cuts_in_recovery: u64,
    /// Those that came in a life that began with a kill.
    pub cuts_after_kills: u64,
    /// Those that came after an operation had failed.
    pub cuts_after_faults: u64,
    /// The lives in which swap batches were merged.
    pub lives_with_merges: u64,
    /// The places in the source that asked for a sync.
    pub syncs: BTreeSet<Site>,
    /// The first story that failed.
    pub failure: Option<Failure>,
}

/// A broken promise.
#[derive(Debug, Clone)]
pub struct Failure {
    /// The seed of the story.
    pub seed: u64,
    /// Where in the story it was, and what was wrong.
    pub text: String,
}

impl Simulation {
    /// Runs stories until there have been enough cuts, or one fails.
    pub fn run(&self, progress: impl Fn(&Report) + Sync) -> Report {
        let total = Mutex::new(Report::default());
        let next_seed = || {
            let mut total = total.lock();
            (total.cuts < self.cuts && total.failure.is_none()).then(|| {
                total.stories += 1;
                self.seed.wrapping_add(total.stories - 1)
            })
        };
        std::thread::scope(|scope| {
            for _ in 0..self.threads {
                scope.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let (story, mut total) = (run_story(seed, self.without), total.lock());
                        total.add(story);
                        progress(&total);
                    }
                });
            }
        });
        total.into_inner()
    }
}

/// Runs the one story that has this seed.
pub fn run_story(seed: u64, without: Option<Site>) -> Report {
    let mut report = Report { stories: 1, ..Report::default() };
    let tell = match seed % 16 {
        0 => damage::tell,
        8 => repair::tell,
        _ => story::tell,
    };
    let text = match catch_unwind(AssertUnwindSafe(|| tell(seed, without, &mut report))) {
        Ok(result) => result.err().map(|error| format!("{error:#}")),
        Err(panic) => Some(panic.downcast::<String>().map_or("a panic".into(), |text| *text)),
    };
    Report { failure: text.map(|text| Failure { seed, text }), ..report }
}

impl Report {
    fn add(&mut self, story: Self) {
        self.cuts += story.cuts;
        self.cuts_in_recovery += story.cuts_in_recovery;
        self.cuts_after_kills += story.cuts_after_kills;
        self.cuts_after_faults += story.cuts_after_faults;
        self.lives_with_merges += story.lives_with_merges;
        self.syncs.extend(story.syncs);
        self.failure = self.failure.take().or(story.failure);
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "story {}: {}", self.seed, self.text)
    }
}

/// A number that follows from all of its parts, so that one choice does not depend on how many
/// were made before it.
fn mix(parts: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}
