//! Watching one life of the node: recording its moments, and making its disk fail.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use stoplog_storage::sim::{Fault, OpKind, Operation, SimDisk, Survival, Verdict};

use super::mix;
use super::model::History;
use super::syncs::Site;

/// The disk at one instant, with all that is unsynced, and what had been promised by then.
pub(super) struct Moment {
    pub(super) disk: SimDisk,
    pub(super) history: History,
    /// What was about to happen, without the numbers that tell one such occasion from another.
    pub(super) occasion: String,
    /// 0 is the node's start.
    pub(super) step: usize,
    pub(super) follows_fault: bool,
    /// The same in every run of the story, however the threads have interleaved.
    pub(super) identity: u64,
}

/// A failure that waits for its operation.
pub(super) struct Trouble {
    kind: OpKind,
    path_part: &'static str,
    /// How many such operations still succeed.
    countdown: u32,
    verdict: Verdict,
    /// Whether all of them fail from then until the end of the step.
    lasts: bool,
    has_struck: bool,
}

impl Trouble {
    pub(super) fn random(rng: &mut Rng) -> Self {
        use OpKind::*;
        let (kinds, path_part): (&[_], _) = match rng.u8(..12) {
            0..3 => (&[Write, Write, Write, Sync], "journals"),
            3..6 => (&[Write, Write, Write, Sync, Sync, SyncDirectory, Create, Read], "content"),
            6..8 => (&[Write, Write, Sync, SyncDirectory, Create, Rename], "checkpoints"),
            8..10 => (&[Write, Write, Sync, Sync, SyncDirectory, Read], "swap"),
            10 => (&[Write, Sync, SyncDirectory, Read], ""),
            _ => (&[Open, Rename, Remove, PunchHole, SetSize, List, Inspect, CreateDirectory], ""),
        };
        let fault = if rng.bool() { Fault::Io } else { Fault::NoSpace };
        let written = if rng.bool() { rng.usize(..64) } else { rng.usize(..5000) };
        Self {
            kind: kinds[rng.usize(..kinds.len())],
            path_part,
            countdown: rng.u32(..6).saturating_sub(3),
            verdict: if rng.bool() {
                Verdict::Fail(fault)
            } else {
                Verdict::PartialWrite(written, fault)
            },
            lasts: rng.u8(..3) == 0,
            has_struck: false,
        }
    }

    fn strikes(&mut self, operation: &Operation) -> bool {
        if operation.kind != self.kind
            || !operation.path.to_string_lossy().contains(self.path_part)
            || self.has_struck && !self.lasts
        {
            return false;
        }
        self.has_struck |= self.countdown == 0;
        self.countdown = self.countdown.saturating_sub(1);
        self.has_struck
    }
}

#[derive(Default)]
pub(super) struct Recording {
    pub(super) history: History,
    pub(super) moments: Vec<Moment>,
    pub(super) syncs: BTreeSet<Site>,
    pub(super) trouble: Option<Trouble>,
    /// The operations that were made to fail. After the first, the node may return errors.
    pub(super) faults: Vec<String>,
    pub(super) has_merged: bool,
    pub(super) writes_short: bool,
    step: usize,
    /// How often each occasion has come in this step.
    counts: HashMap<String, u32>,
}

impl Recording {
    /// Ends a failure that has begun.
    pub(super) fn heal(&mut self) {
        self.trouble.take_if(|trouble| trouble.has_struck);
    }

    pub(super) fn is_failing(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.has_struck)
    }

    /// The caller holds the lock, so no commit begins or is acknowledged meanwhile.
    fn record(&mut self, disk: &SimDisk, occasion: String) {
        let count = self.counts.entry(occasion.clone()).or_default();
        *count += 1;
        self.moments.push(Moment {
            disk: disk.image(Survival::Everything),
            history: self.history.clone(),
            identity: mix((self.step, &occasion, *count)),
            occasion,
            step: self.step,
            follows_fault: !self.faults.is_empty(),
        });
    }

    fn judge(&mut self, disk: &SimDisk, operation: &Operation, without: Option<Site>) -> Verdict {
        let site = operation.caller.map(Site::from);
        self.syncs.extend(site);
        self.has_merged |= std::thread::current().name() == Some("swap-merge");
        if operation.kind.changes_disk() && !operation.path.starts_with(super::files::INPUT)
            || operation.kind == OpKind::Remove
        {
            self.record(disk, occasion(operation));
        }
        if let Some(trouble) = &mut self.trouble
            && trouble.strikes(operation)
        {
            let (step, Operation { kind, path, .. }) = (self.step, operation);
            self.faults
                .push(format!("{:?} for {kind:?} of {path:?} in step {step}", trouble.verdict));
            self.faults.dedup();
            let is_retelling = step == 0 && !kind.changes_disk();
            let is_own = path.starts_with("/data/provenance_repository");
            self.history.may_have_gap |= is_retelling || is_own;
            self.history.may_have_shed |= is_own
                && matches!(
                    trouble.verdict,
                    Verdict::Fail(Fault::NoSpace) | Verdict::PartialWrite(_, Fault::NoSpace)
                );
            trouble.verdict
        } else if site.is_some() && site == without {
            Verdict::Ignore
        } else if self.writes_short && operation.len > 100 {
            Verdict::ShortWrite(operation.len as usize * 3 / 4)
        } else {
            Verdict::Proceed
        }
    }
}

fn occasion(Operation { kind, path, .. }: &Operation) -> String {
    let path = path.to_string_lossy();
    let path = match path.starts_with("/data") {
        true => path.replace(|character: char| character.is_ascii_digit(), ""),
        false => path.chars().take_while(|character| !character.is_ascii_digit()).collect(),
    };
    format!("before {kind:?} of {path}")
}

/// Records a disk until it is dropped.
pub(super) struct Recorder {
    disk: SimDisk,
    recording: Arc<Mutex<Recording>>,
}

impl Recorder {
    pub(super) fn start(disk: &SimDisk, history: History, without: Option<Site>) -> Self {
        let recording = Arc::new(Mutex::new(Recording { history, ..Recording::default() }));
        let (shared, watched) = (Arc::clone(&recording), disk.clone());
        disk.set_hook(move |operation| shared.lock().judge(&watched, operation, without));
        Self { disk: disk.clone(), recording }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock()
    }

    pub(super) fn end_step(&self, name: &str) {
        let mut recording = self.lock();
        recording.record(&self.disk, format!("after {name}"));
        recording.heal();
        recording.step += 1;
        recording.counts.clear();
    }

    pub(super) fn finish(self) -> Recording {
        self.disk.clear_hook();
        std::mem::take(&mut *self.lock())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.disk.clear_hook();
    }
}
