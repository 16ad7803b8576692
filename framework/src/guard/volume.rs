//! One volume that repositories are on: how much room it has, and who may take it.

use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::DataSize;
use stoplog_content::ContentStore;
use stoplog_storage::{Disk, Space, StorageError};

use super::account::{Load, Strictness};
use super::ballast::{Ballast, Need};
use super::size;
use super::tenants::{Allowance, Tenant};
use crate::{Settings, VolumeStatus};

pub(super) const LARGEST_RESERVE: u64 = 2 << 30;
/// How long a measurement is trusted, as others write to the volume too.
const FRESH: Duration = Duration::from_millis(10);

pub(super) struct Volume {
    disk: Disk,
    /// The name and directory of the first repository that is on it.
    first: &'static str,
    directory: PathBuf,
    pub(super) id: u64,
    total: u64,
    reserve: u64,
    /// The room above the reserve that no source's share reaches into, from which those that hold
    /// little are served.
    pub(super) headroom: u64,
    pub(super) loads: Vec<Load>,
    pub(super) allowances: Vec<Allowance>,
    /// What open sessions have been granted and will write only when they commit.
    pub(super) unwritten: AtomicU64,
    /// Whether, when it was last measured, less was free than the ballast is meant to hold.
    pub(super) is_nearly_full: AtomicBool,
    /// The content store, if it is on this volume.
    pub(super) archive: OnceLock<ContentStore>,
    gauge: Mutex<Gauge>,
}

struct Gauge {
    available: u64,
    /// `None` while the directory may be another process's.
    ballast: Option<Ballast>,
    /// What the repositories have yet to take of their allowances.
    promised: u64,
    measured: Option<Instant>,
    written_since: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Level {
    /// The bytes that are free above the reserve, of which the ballast is a part.
    room: i64,
    /// The part of that which sources may divide among them.
    pub(super) usable: u64,
}

/// What messages call a volume: by its repository, unless both that hold FlowFiles are on it.
struct VolumeName(Option<&'static str>);

impl fmt::Display for VolumeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(repository) => write!(f, "the {repository} repository's volume"),
            None => f.write_str("the repositories' volume"),
        }
    }
}

/// The reserve that a volume of this size has by default.
pub(super) fn default_reserve(total: u64) -> u64 {
    (total / 10).min(LARGEST_RESERVE)
}

fn signed(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}

impl Gauge {
    fn ballast(&self) -> u64 {
        self.ballast.as_ref().map_or(0, |ballast| ballast.len)
    }
}

impl Volume {
    pub(super) fn new(settings: &Settings, first: &Tenant, space: Space) -> Self {
        let (Space { volume: id, total, available }, headroom) =
            (space, default_reserve(space.total));
        let (ballast, promised, measured, written_since) = Default::default();
        Self {
            disk: settings.disk.clone(),
            first: first.name,
            directory: first.directory.clone(),
            id,
            total,
            reserve: settings.storage_reserve.map_or(headroom, DataSize::bytes),
            headroom,
            loads: Vec::new(),
            allowances: Vec::new(),
            unwritten: AtomicU64::new(0),
            is_nearly_full: AtomicBool::new(false),
            archive: OnceLock::new(),
            gauge: Mutex::new(Gauge { available, ballast, promised, measured, written_since }),
        }
    }

    pub(super) fn take_over(&self) {
        let mut gauge = self.gauge.lock();
        gauge.ballast = Some(Ballast::find(&self.disk, &self.directory, self.reserve));
        self.measure(&mut gauge, Need::All);
    }

    pub(super) fn close(&self) {
        let mut gauge = self.gauge.lock();
        if gauge.ballast.is_some() {
            self.measure(&mut gauge, Need::NoMore);
        }
        gauge.ballast = None;
    }

    /// What FlowFiles could take if nothing else were on it, short of the headroom.
    pub(super) fn capacity(&self) -> u64 {
        let limits = self.allowances.iter().map(|allowance| allowance.limit);
        limits.chain([self.reserve, self.headroom]).fold(self.total, u64::saturating_sub)
    }

    /// Why a source that holds this much must take no more, if that is so.
    pub(super) fn over_share(
        &self,
        held: impl Fn(Load) -> u64,
        strictness: Strictness,
    ) -> Option<String> {
        let (Level { room, usable }, name) = (self.level(), self.name());
        let margin = if strictness == Strictness::ToResume { self.margin() } else { 0 };
        if room <= signed(margin) {
            let reserve = size(self.reserve);
            return Some(format!("{name} is down to its reserve of {reserve}"));
        }
        let floor = usable.min(self.headroom) / 4;
        let share = usable.saturating_sub(self.headroom + margin).saturating_mul(4).max(floor);
        let held = self.loads.iter().copied().map(held).sum();
        (strictness.weigh(held) > share).then(|| {
            let (held, room) = (size(held), size(room.unsigned_abs()));
            format!(
                "its flow holds its share of {name}: {held}, with {room} free above the reserve"
            )
        })
    }

    /// How far above the reserve the volume must be again before it counts as having recovered.
    fn margin(&self) -> u64 {
        self.headroom / 16
    }

    /// Whether a process session may have written this much from FlowFiles that are already in.
    /// A little may come out of the reserve, since it leads to a drain. But no session may take
    /// the headroom from other flows.
    pub(super) fn has_room_to_work(&self, written: u64) -> bool {
        let Level { room, usable } = self.level();
        match written <= self.headroom / 8 {
            true => room > -signed(self.reserve - Ballast::whole(self.reserve) / 2),
            false => usable >= self.headroom / 2,
        }
    }

    pub(super) fn too_full(&self) -> String {
        format!("{} is too full for this work just now", self.name())
    }

    fn name(&self) -> VolumeName {
        VolumeName((self.loads.len() == 1).then_some(self.first))
    }

    #[inline]
    pub(super) fn level(&self) -> Level {
        self.expect(0)
    }

    /// Counts `bytes` as written, and returns the level with them.
    pub(super) fn expect(&self, bytes: u64) -> Level {
        let mut gauge = self.gauge.lock();
        let fresh = gauge.measured.is_some_and(|measured| measured.elapsed() < FRESH);
        // What has just been announced may not be written yet, so only the next write measures.
        if !fresh || bytes > 0 && gauge.written_since > self.headroom / 64 {
            self.measure(&mut gauge, Need::Nothing);
        }
        gauge.written_since += bytes;
        let taken = gauge.written_since + self.unwritten.load(Relaxed);
        let room = signed(gauge.available.saturating_add(gauge.ballast()))
            .saturating_sub(signed(taken.saturating_add(self.reserve)));
        // Promises alone never close a volume: other files may have made them impossible to keep.
        let free = u64::try_from(room).unwrap_or(0);
        Level { room, usable: free.saturating_sub(gauge.promised).max(free / 8) }
    }

    /// Measures again, because something has happened that the estimate does not know of.
    pub(super) fn refresh(&self, need: Need) {
        self.measure(&mut self.gauge.lock(), need);
    }

    /// What is free, with the archive. If that is in the way, it is cut back first.
    fn available(&self) -> Result<u64, StorageError> {
        let free = || self.disk.space(&self.directory).map(|space| space.available);
        let Some(content) = self.archive.get() else { return free() };
        if content.archived_bytes() > 0 && free()? < self.reserve + self.headroom / 2 {
            // The background reports a failure, and tries again.
            let _ = content.trim_archive();
        }
        Ok(free()?.saturating_add(content.archived_bytes()))
    }

    fn measure(&self, gauge: &mut Gauge, need: Need) {
        // A volume that cannot be measured will fail the next write with a better message.
        let available = || self.available();
        let Ok(free) = available() else { return };
        let is_above_reserve = free.saturating_add(gauge.ballast()) > self.reserve + self.margin();
        let adjust = |ballast: &mut Ballast| ballast.adjust(free, is_above_reserve, need);
        let has_changed = gauge.ballast.as_mut().is_some_and(adjust);
        gauge.available = if has_changed { available().unwrap_or(free) } else { free };
        self.is_nearly_full.store(gauge.available < Ballast::whole(self.reserve), Relaxed);
        let unused = |allowance: &Allowance| allowance.limit.saturating_sub((allowance.used)());
        gauge.promised = self.allowances.iter().map(unused).sum();
        (gauge.measured, gauge.written_since) = (Some(Instant::now()), 0);
    }

    pub(super) fn status(&self) -> VolumeStatus {
        self.level();
        let gauge = self.gauge.lock();
        VolumeStatus {
            directory: self.directory.clone(),
            total: self.total,
            available: gauge.available,
            reserve: self.reserve,
            ballast: gauge.ballast(),
        }
    }
}
