//! A file that keeps part of the reserve for the node when something else fills the volume.

use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, OpenMode, StorageError};

const LARGEST: u64 = 256 << 20;
/// It is given up in this many steps, so that whatever filled the volume cannot take it all.
const STEPS: u64 = 8;

/// How much ballast to give up if the volume is nearly full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// None, while a step's worth is free.
    Nothing,
    /// A write has failed. It may have been larger than what its failure has left free.
    Step,
    /// A start needs room for its checkpoint before anything can be freed. Only it gets the last
    /// step.
    All,
    /// The node is stopping, so what the next start will need is taken back.
    NoMore,
}

pub(super) struct Ballast {
    disk: Disk,
    path: PathBuf,
    whole: u64,
    pub(super) len: u64,
}

impl Ballast {
    /// Its size while the volume has room.
    pub(super) fn whole(reserve: u64) -> u64 {
        (reserve / 2).min(LARGEST)
    }

    pub(super) fn find(disk: &Disk, directory: &Path, reserve: u64) -> Self {
        let path = directory.join("ballast");
        let len = disk.metadata(&path).map_or(0, |file| file.len);
        Self { disk: disk.clone(), path, whole: Self::whole(reserve), len }
    }

    /// Grows or shrinks it to suit what is free, and says whether that has changed anything.
    pub(super) fn adjust(&mut self, free: u64, is_above_reserve: bool, need: Need) -> bool {
        let (step, kept) = (self.whole / STEPS, self.len.min(self.whole));
        let one_less = kept.saturating_sub(step).max(kept.min(step));
        let wanted = match need {
            _ if is_above_reserve => self.whole,
            Need::All if free < self.whole => 0,
            Need::NoMore => self.whole.min(kept + free.saturating_sub(step).max(free / 2)),
            Need::Step if free < self.whole => one_less,
            _ if free < step => one_less,
            _ => kept,
        };
        if wanted == self.len || self.resize(wanted).is_err() {
            return false;
        }
        if wanted < kept {
            let (path, left) = (self.path.display(), super::size(wanted));
            tracing::warn!("the volume is full; {path} is cut to {left} so that flows can drain");
        }
        self.len = wanted;
        true
    }

    fn resize(&self, to: u64) -> Result<(), StorageError> {
        let file = match self.disk.open(&self.path, OpenMode::Write) {
            Err(error) if error.is_not_found() => self.disk.open(&self.path, OpenMode::CreateNew),
            file => file,
        }?;
        if to < self.len { file.set_size(to) } else { file.allocate(to) }
            .inspect_err(|_| _ = file.set_size(self.len.min(to)))
    }
}
