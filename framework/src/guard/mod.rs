//! The storage guard: a stuck flow always leaves room on disk for the rest, with no tuning.
//!
//! Each FlowFile's bytes are charged to the source that it came from. A source may hold four times
//! what is still free above the reserve and the headroom, so each flow that gets stuck leaves a
//! fifth of what it found. Sources that hold little are served from the headroom by the same kind
//! of rule, so that never runs out either.

mod account;
mod ballast;
mod claim;
mod growth;
mod tenants;
mod volume;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stoplog_api::{DataSize, FlowFile, SizeLimits, TooLarge};
use stoplog_content::ContentStore;

use crate::repository::{Repository, Tally};
use crate::{NodeError, Settings, VolumeStatus};
pub(crate) use account::{Account, Quota};
use account::{Load, Strictness};
use ballast::Need;
pub(crate) use claim::Claim;
pub(crate) use growth::Pile;
pub(crate) use tenants::{archive_limits, kept_for_flows};
use volume::Volume;

const VOLUME_SETTING: &str = "what the content repository's volume can take";

pub(crate) struct Guard {
    /// Those on which something is charged to sources.
    volumes: Vec<Volume>,
    /// The place in `volumes` of the one that holds each kind of load.
    metadata_volume: usize,
    content_volume: usize,
    /// The heap of all process sessions that are large.
    large_sessions: AtomicU64,
}

fn size(bytes: u64) -> String {
    DataSize::from_bytes(bytes).approximate()
}

impl Guard {
    /// Finds the volumes, and shrinks the settings that would not fit them. It writes nothing
    /// until it has [taken over](Self::take_over).
    pub(crate) fn survey(settings: &mut Settings) -> Result<Self, NodeError> {
        let mut volumes = tenants::settle(settings)?;
        volumes.retain(|volume| !volume.loads.is_empty());
        let place = |load| volumes.iter().position(|v| v.loads.contains(&load)).unwrap_or(0);
        let (metadata_volume, content_volume) = (place(Load::Metadata), place(Load::Content));
        Ok(Self { volumes, metadata_volume, content_volume, large_sessions: AtomicU64::new(0) })
    }

    /// Begins to keep the ballast, once the directories are locked and their formats are known.
    /// On a full volume it all goes at once, as nothing can drain before recovery's checkpoint.
    pub(crate) fn take_over(&self) {
        self.volumes.iter().for_each(Volume::take_over);
    }

    /// Has the store's archive count as free space, and give way before any write needs that.
    pub(crate) fn count_as_free(&self, content: &ContentStore) {
        let _ = self.content_volume().archive.set(content.clone());
        self.content_volume().refresh(Need::Nothing);
    }

    /// Why a copy of this FlowFile must not be added to its flow just now, if that is so.
    pub(crate) fn refusal_to_add(
        &self,
        repository: &Repository,
        flowfile: &FlowFile,
    ) -> Option<String> {
        let added = [flowfile.heap_size() as u64, flowfile.size()];
        self.refusal_to_take(repository, flowfile.source, added)
    }

    /// Why a source must not be charged this much more heap and content just now, if that is so.
    pub(crate) fn refusal_to_take(
        &self,
        repository: &Repository,
        source: u32,
        added: [u64; 2],
    ) -> Option<String> {
        let held = |load: Load| load.held(repository, source) + added[load as usize];
        self.volumes.iter().find_map(|volume| volume.over_share(held, Strictness::Exact))
    }

    /// Leaves the ballast alone from now on, as the directories are about to be unlocked.
    pub(crate) fn close(&self) {
        self.volumes.iter().for_each(Volume::close);
    }

    fn metadata_volume(&self) -> &Volume {
        &self.volumes[self.metadata_volume]
    }

    fn content_volume(&self) -> &Volume {
        &self.volumes[self.content_volume]
    }

    /// The size at which a file of small items is full. Space is freed a file at a time.
    pub(crate) fn pack_size(&self) -> u64 {
        self.content_volume().headroom / 32
    }

    /// The most content that a process session should write for one commit.
    pub(crate) fn commit_size(&self) -> u64 {
        (self.content_volume().headroom / 32).min(16 << 20)
    }

    /// The node's limits, lowered to the largest FlowFile that the volume, and the quotas if
    /// there is a source, could ever take.
    pub(crate) fn size_limits(&self, node: SizeLimits, source: Option<&Account>) -> SizeLimits {
        // A source alone on the volume may hold eight tenths. The rest allows for checksums.
        let limits = node.at_most(self.content_volume().capacity() / 10 * 7, VOLUME_SETTING);
        source.map_or(limits, |source| source.within_quotas(limits))
    }

    /// Judges work on one FlowFile, whose content and all that is made of it must fit together.
    pub(crate) fn check_fits(&self, size: u64) -> Result<(), TooLarge> {
        let limit = self.content_volume().capacity();
        let what = "the FlowFile and the content that is made from it take";
        if size > limit {
            Err(TooLarge { what, size, limit, setting: VOLUME_SETTING })
        } else {
            Ok(())
        }
    }

    /// Why a source must take nothing in just now, if that is so.
    pub(crate) fn pause_reason(&self, repository: &Repository, source: &Account) -> Option<String> {
        self.help_background(repository);
        let was_paused = source.paused.load(Relaxed);
        let strictness = if was_paused { Strictness::ToResume } else { Strictness::Exact };
        let reason = self.over_limits(repository, source, strictness);
        if reason.is_some() != was_paused {
            source.paused.store(reason.is_some(), Relaxed);
        }
        reason
    }

    fn over_limits(
        &self,
        repository: &Repository,
        source: &Account,
        strictness: Strictness,
    ) -> Option<String> {
        let held = |load: Load| load.held(repository, source.number) + source.uncommitted(load);
        (self.volumes.iter().find_map(|volume| volume.over_share(held, strictness)))
            .or_else(|| source.over_quota(repository, strictness))
    }

    /// Why a processor must not make what came from these sources larger, if that is so.
    pub(crate) fn growth_reason(
        &self,
        repository: &Repository,
        processor: &Account,
        sources: &[u32],
    ) -> Option<String> {
        let over_share = |source: &u32| {
            let held = |load: Load| load.held(repository, *source);
            self.volumes.iter().find_map(|volume| volume.over_share(held, Strictness::Exact))
        };
        (sources.iter().find_map(over_share))
            .or_else(|| processor.over_quota(repository, Strictness::Exact))
    }

    /// Counts content that is about to be written outside a process session.
    pub(crate) fn before_write(&self, bytes: u64) {
        self.content_volume().expect(bytes);
    }

    /// Counts what a commit will add to the journal, and gives up ballast if that is needed.
    #[inline]
    pub(crate) fn before_commit(&self, tallies: &[(Tally, i64)]) {
        let metadata = tallies.iter().filter(|(tally, _)| matches!(tally, Tally::Metadata(_)));
        let bytes = metadata.map(|(_, bytes)| (*bytes).max(0) as u64).sum();
        self.metadata_volume().expect(bytes);
    }

    /// Where room is short, has a flow wait for the reclaim of what it has dropped, so that its
    /// garbage does not get a source refused.
    #[inline]
    pub(crate) fn keep_up(&self, repository: &Repository) {
        self.help_background(repository);
        let (volume, dropped) = (self.content_volume(), repository.dropped_bytes());
        if dropped > volume.headroom / 16 && dropped > volume.level().usable / 8 {
            // The background reports a failure, and tries again.
            match repository.tidy() {
                Ok(_) => volume.refresh(Need::Nothing),
                Err(_) => self.alarm(),
            }
        }
    }

    /// A checkpoint or a swap batch that lacks room removes what it had written, so the volume does
    /// not look full, and nobody else hears of the failure until the journal or memory is full.
    #[inline]
    fn help_background(&self, repository: &Repository) {
        let volume = self.metadata_volume();
        if volume.is_nearly_full.load(Relaxed)
            && (repository.journal().stats().is_checkpoint_failing
                || repository.swap().failure().is_some())
        {
            volume.refresh(Need::Step);
        }
    }

    /// Measures again after a write has failed, and gives up ballast where it may have lacked room.
    pub(crate) fn alarm(&self) {
        self.volumes.iter().for_each(|volume| volume.refresh(Need::Step));
    }

    pub(crate) fn status(&self) -> Vec<VolumeStatus> {
        self.volumes.iter().map(Volume::status).collect()
    }
}
