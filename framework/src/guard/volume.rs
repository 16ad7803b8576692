//! One volume that repositories are on: how much room it has, and its ballast.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::DataSize;
use stoplog_storage::{Disk, OpenMode, Space, StorageError};

use crate::VolumeStatus;

const LARGEST_RESERVE: u64 = 2 << 30;
const LARGEST_BALLAST: u64 = 256 << 20;
/// Ballast is given up in this many steps, so that whatever filled the volume cannot take it all.
const BALLAST_STEPS: u64 = 8;
const BALLAST_FILE: &str = "ballast";
/// How long a measurement is trusted, as others write to the volume too.
const FRESH: Duration = Duration::from_millis(10);

pub(super) struct Volume {
    disk: Disk,
    directory: PathBuf,
    pub(super) id: u64,
    pub(super) total: u64,
    pub(super) reserve: u64,
    /// The room above the reserve that no source's share reaches into, from which those that hold
    /// little are served.
    pub(super) headroom: u64,
    gauge: Mutex<Gauge>,
}

struct Gauge {
    available: u64,
    ballast: u64,
    /// `None` if it must be measured again.
    measured: Option<Instant>,
    written_since: u64,
}

/// The reserve that a volume of this size has by default.
pub(super) fn default_reserve(total: u64) -> u64 {
    (total / 10).min(LARGEST_RESERVE)
}

impl Volume {
    pub(super) fn new(disk: &Disk, directory: &Path, space: Space, set: Option<DataSize>) -> Self {
        let Space { volume: id, total, available } = space;
        let ballast = disk.metadata(&directory.join(BALLAST_FILE)).map_or(0, |file| file.len);
        let headroom = default_reserve(total);
        Self {
            disk: disk.clone(),
            directory: directory.to_owned(),
            id,
            total,
            reserve: set.map_or(headroom, DataSize::bytes),
            headroom,
            gauge: Mutex::new(Gauge { available, ballast, measured: None, written_since: 0 }),
        }
    }

    /// The bytes that are free above the reserve, of which the ballast is a part.
    #[inline]
    pub(super) fn room(&self) -> i64 {
        self.room_after(0)
    }

    /// Like [`room`](Self::room), once `bytes` more have been written.
    pub(super) fn room_after(&self, bytes: u64) -> i64 {
        let mut gauge = self.gauge.lock();
        let fresh = gauge.measured.is_some_and(|measured| measured.elapsed() < FRESH);
        if !fresh || gauge.written_since > self.headroom / 64 {
            self.measure(&mut gauge);
        }
        gauge.written_since += bytes;
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        signed(gauge.available.saturating_add(gauge.ballast))
            .saturating_sub(signed(gauge.written_since.saturating_add(self.reserve)))
    }

    /// Measures again, because something has happened that the estimate does not know of.
    pub(super) fn refresh(&self) {
        self.measure(&mut self.gauge.lock());
    }

    fn measure(&self, gauge: &mut Gauge) {
        // A volume that cannot be measured will fail the next write with a better message.
        let available = || self.disk.space(&self.directory).map(|space| space.available);
        let Ok(free) = available() else { return };
        let full_ballast = (self.reserve / 2).min(LARGEST_BALLAST);
        let step = full_ballast / BALLAST_STEPS;
        let wanted = if free < step {
            gauge.ballast.saturating_sub(step.max(gauge.ballast / BALLAST_STEPS))
        } else if free + gauge.ballast > self.reserve + self.headroom / 2 {
            full_ballast
        } else {
            gauge.ballast.min(full_ballast)
        };
        gauge.available = free;
        if wanted != gauge.ballast && self.resize_ballast(gauge.ballast, wanted).is_ok() {
            if wanted < gauge.ballast.min(full_ballast) {
                let directory = self.directory.display();
                tracing::warn!("the volume of {directory} is full; giving up ballast to drain");
            }
            (gauge.ballast, gauge.available) = (wanted, available().unwrap_or(free));
        }
        (gauge.measured, gauge.written_since) = (Some(Instant::now()), 0);
    }

    fn resize_ballast(&self, from: u64, to: u64) -> Result<(), StorageError> {
        let path = self.directory.join(BALLAST_FILE);
        let file = match self.disk.open(&path, OpenMode::Write) {
            Err(error) if error.is_not_found() => self.disk.open(&path, OpenMode::CreateNew),
            file => file,
        }?;
        if to < from { file.set_size(to) } else { file.allocate(to) }
            .inspect_err(|_| _ = file.set_size(from.min(to)))
    }

    pub(super) fn status(&self) -> VolumeStatus {
        self.room();
        let gauge = self.gauge.lock();
        VolumeStatus {
            directory: self.directory.clone(),
            total: self.total,
            available: gauge.available,
            reserve: self.reserve,
            ballast: gauge.ballast,
        }
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }
}
