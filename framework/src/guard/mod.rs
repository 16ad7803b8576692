//! The storage guard: a stuck flow always leaves room on disk for the rest, with no tuning.
//!
//! Each FlowFile's bytes are charged to the source that it came from. A source may hold four times
//! what is still free above the reserve and the headroom, so each flow that gets stuck leaves a
//! fifth of what it found. Sources that hold little are served from the headroom by the same kind
//! of rule, so that never runs out either.

mod volume;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_api::{DataSize, ProcessError, TooLarge};

use crate::repository::{Repository, Tally};
use crate::{NodeError, Settings, VolumeStatus};
use volume::{Volume, default_reserve};

/// An item up to this size is let through once its source has admitted it.
const SMALL_ITEM: u64 = 256 * 1024;

pub(crate) struct Guard {
    /// That of the FlowFile repository, and that of the content repository if it is another.
    volumes: Vec<Volume>,
}

/// What the guard keeps about one processor.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) number: u32,
    /// Content that has been written and not yet committed.
    pub(crate) uncommitted: AtomicU64,
    paused: AtomicBool,
    /// The quotas of the groups around it.
    pub(crate) quotas: Mutex<Vec<Quota>>,
}

impl Account {
    pub(crate) fn new(number: u32) -> Self {
        Self { number, ..Self::default() }
    }
}

/// The most that the sources in one process group may hold together.
#[derive(Clone)]
pub(crate) struct Quota {
    pub(crate) group: String,
    pub(crate) limit: u64,
    pub(crate) sources: std::sync::Arc<[u32]>,
}

/// One item of content while it is written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Writing {
    /// Whether it enters the flow here, as opposed to being made from what is already in it.
    pub(crate) at_source: bool,
    pub(crate) written: u64,
}

fn size(bytes: u64) -> String {
    DataSize::from_bytes(bytes).approximate()
}

impl Guard {
    /// Finds the volumes, and shrinks the settings that would not fit them.
    pub(crate) fn open(settings: &mut Settings) -> Result<Self, NodeError> {
        let mut volumes = Vec::<Volume>::new();
        for directory in [settings.flowfile_path(), settings.content_path()] {
            settings.disk.create_directories(&directory)?;
            let space = settings.disk.space(&directory)?;
            if volumes.iter().all(|known| known.id != space.volume) {
                volumes.push(Volume::new(
                    &settings.disk,
                    &directory,
                    space,
                    settings.storage_reserve,
                ));
            }
        }
        let guard = Self { volumes };
        guard.alarm();
        shrink_to_fit(settings, guard.volumes[0].total);
        Ok(guard)
    }

    fn content_volume(&self) -> &Volume {
        &self.volumes[self.volumes.len() - 1]
    }

    /// The size at which a file of small items is full. Space is freed a file at a time.
    pub(crate) fn pack_size(&self) -> u64 {
        self.content_volume().headroom / 32
    }

    /// The most content that a process session should write for one commit.
    pub(crate) fn commit_size(&self) -> u64 {
        (self.content_volume().headroom / 32).min(16 << 20)
    }

    /// The most content that could ever be taken in as one FlowFile.
    pub(crate) fn largest_content(&self) -> u64 {
        let volume = self.content_volume();
        volume.total.saturating_sub(volume.reserve + volume.headroom) / 10 * 7
    }

    /// Why a source must take nothing in just now, if that is so.
    pub(crate) fn pause_reason(&self, repository: &Repository, source: &Account) -> Option<String> {
        // A paused source resumes only well inside its limit, so that it does not flap.
        let was_paused = source.paused.load(Relaxed);
        let uncommitted = source.uncommitted.load(Relaxed);
        let reason = (self.over_share(repository, source.number, uncommitted, was_paused))
            .or_else(|| over_quota(repository, source, uncommitted, was_paused));
        if reason.is_some() != was_paused {
            source.paused.store(reason.is_some(), Relaxed);
        }
        reason
    }

    /// Why what came from this source must not grow, if that is so.
    pub(crate) fn over_share(
        &self,
        repository: &Repository,
        source: u32,
        uncommitted: u64,
        with_margin: bool,
    ) -> Option<String> {
        let metadata = repository.tally(Tally::Metadata(source));
        let content = repository.tally(Tally::Content(source)) + uncommitted;
        let held = match self.volumes.len() {
            1 => [metadata + content, 0],
            _ => [metadata, content],
        };
        self.volumes.iter().zip(held).find_map(|(volume, held)| {
            let margin = if with_margin { volume.headroom / 16 } else { 0 };
            let room = u64::try_from(volume.room()).unwrap_or(0).saturating_sub(margin);
            let floor = room.min(volume.headroom) / 4;
            let share = room.saturating_sub(volume.headroom).saturating_mul(4).max(floor);
            let directory = volume.directory().display();
            if room == 0 {
                let reserve = size(volume.reserve);
                Some(format!("the volume of {directory} is down to its reserve of {reserve}"))
            } else if held + if with_margin { held / 8 } else { 0 } >= share {
                let (held, room) = (size(held), size(room));
                Some(format!(
                    "its flow holds its share of the volume of {directory}: {held}, with {room} \
                     free above the reserve"
                ))
            } else {
                None
            }
        })
    }

    /// Lets `bytes` more of an item be written, or says why not.
    #[inline]
    pub(crate) fn admit_write(
        &self,
        repository: &Repository,
        account: &Account,
        item: Writing,
        bytes: u64,
    ) -> Result<(), ProcessError> {
        let (volume, written) = (self.content_volume(), item.written + bytes);
        let room = volume.room_after(bytes);
        let limit = self.largest_content();
        if written > limit {
            let (what, setting) = ("the FlowFile's content takes", "the size of the volume");
            return Err(TooLarge { what, size: written, limit, setting }.into());
        }
        let refusal = if item.at_source && (written > SMALL_ITEM || room <= 0) {
            let uncommitted = account.uncommitted.load(Relaxed) + bytes;
            (self.over_share(repository, account.number, uncommitted, false))
                .or_else(|| over_quota(repository, account, uncommitted, false))
        } else {
            // Work on what is already in may dip into the reserve, since it leads to a drain. But
            // one endless item may not take the headroom from other flows.
            let large = written > volume.headroom / 4;
            let least =
                if large { volume.headroom as i64 / 2 } else { -(volume.reserve as i64) / 4 };
            let full = || format!("the volume of {} is too full", volume.directory().display());
            (room < least).then(full)
        };
        refusal.map_or(Ok(()), |reason| Err(ProcessError::NoRoom(reason)))
    }

    /// Counts what a commit will add to the journal, and gives up ballast if that is needed.
    #[inline]
    pub(crate) fn before_commit(&self, tallies: &[(Tally, i64)]) {
        let metadata = tallies.iter().filter(|(tally, _)| matches!(tally, Tally::Metadata(_)));
        self.volumes[0].room_after(metadata.map(|(_, bytes)| (*bytes).max(0) as u64).sum());
    }

    /// Where room is short, has a flow wait for the reclaim of what it has dropped, so that its
    /// garbage does not get a source refused.
    #[inline]
    pub(crate) fn keep_up(&self, repository: &Repository) {
        let (volume, dropped) = (self.content_volume(), repository.dropped_bytes());
        if dropped > volume.headroom / 16 && dropped as i64 > volume.room() / 8 {
            // The background reports a failure, and tries again.
            let _ = repository.tidy();
            volume.refresh();
        }
    }

    /// Measures again after a write has failed.
    pub(crate) fn alarm(&self) {
        self.volumes.iter().for_each(Volume::refresh);
    }

    pub(crate) fn status(&self) -> Vec<VolumeStatus> {
        self.volumes.iter().map(Volume::status).collect()
    }
}

fn over_quota(
    repository: &Repository,
    source: &Account,
    uncommitted: u64,
    with_margin: bool,
) -> Option<String> {
    source.quotas.lock().iter().find_map(|Quota { group, limit, sources }| {
        let tallies = sources.iter().flat_map(|n| [Tally::Metadata(*n), Tally::Content(*n)]);
        let held = uncommitted + tallies.map(|tally| repository.tally(tally)).sum::<u64>();
        (held + if with_margin { held / 8 } else { 0 } >= *limit).then(|| {
            format!("the group '{group}' holds {} of its quota of {}", size(held), size(*limit))
        })
    })
}

/// The reserve has to cover both journal files and a checkpoint of all that is resident.
fn shrink_to_fit(settings: &mut Settings, volume: u64) {
    let reserve = default_reserve(volume);
    let shrink = |what: &str, setting: &mut DataSize, most: u64| {
        let most = DataSize::from_kb((most / 1024).max(256));
        // From a reserve of this size on, what the operator has asked for is their own affair.
        if *setting > most && reserve < 2 << 30 {
            let (volume, to) = (size(volume), most.approximate());
            tracing::warn!("{what} is lowered from {setting} to {to} to fit a volume of {volume}");
            *setting = most;
        }
    };
    shrink("the maximum journal size", &mut settings.max_journal_size, reserve / 4);
    shrink("the memory budget", &mut settings.memory_budget, (reserve / 2).max(1 << 20));
    let half_budget = settings.memory_budget.bytes() / 2;
    shrink("the limit on a FlowFile's attributes", &mut settings.max_attributes_size, half_budget);
}
