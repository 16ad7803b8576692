//! Packs that nothing refers to any more, kept for as long as there is room.
//!
//! Nothing here is synced: whatever a power cut does to it, checksums tell.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use stoplog_api::ContentRange;
use stoplog_storage::{Disk, MetadataChange, OpenMode, StorageError};

use crate::directory::PACK;
use crate::pack_file::PackFile;
use crate::{ContentError, ContentStore, ItemReader};

/// Bounds the memory of the list, and the time that a start takes to make it.
const MOST_PACKS: usize = 100_000;

/// How much content is kept once nothing refers to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ArchiveLimits {
    /// For how long. Zero keeps nothing.
    pub max_age: Duration,
    /// The bytes that the archive leaves free on the volume.
    pub keep_free: u64,
}

struct Archived {
    pack: u64,
    bytes: u64,
    since: SystemTime,
}

pub(crate) struct Archive {
    disk: Disk,
    path: PathBuf,
    bytes: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The oldest first.
    packs: VecDeque<Archived>,
    /// Until they are set, nothing is added or removed.
    limits: Option<ArchiveLimits>,
    has_directory: bool,
}

impl Archive {
    pub(crate) fn open(disk: Disk, repository: &Path) -> Result<Self, StorageError> {
        let (path, mut packs) = (repository.join("archive"), Vec::new());
        let numbers = match disk.list_numbered(&path, PACK) {
            Err(error) if error.is_not_found() => Vec::new(),
            numbers => numbers?,
        };
        for pack in numbers {
            let file = disk.metadata(&Disk::numbered_path(&path, pack, PACK))?;
            packs.push(Archived { pack, bytes: file.allocated, since: file.modified });
        }
        packs.sort_by_key(|archived| archived.since);
        let bytes = AtomicU64::new(packs.iter().map(|archived| archived.bytes).sum());
        Ok(Self {
            disk,
            path,
            bytes,
            state: Mutex::new(State { packs: packs.into(), ..State::default() }),
        })
    }

    pub(crate) fn newest_pack(&self) -> Option<u64> {
        self.state.lock().packs.iter().map(|archived| archived.pack).max()
    }

    fn path_of(&self, pack: u64) -> PathBuf {
        Disk::numbered_path(&self.path, pack, PACK)
    }

    /// Has `place` give a pack its name in the archive, unless the archive is off. A pack that is
    /// there already is a fuller one from before a compaction, so `place` must not replace it.
    pub(crate) fn add(&self, pack: u64, place: impl FnOnce(&Path) -> Result<(), StorageError>) {
        let (mut state, path, since) = (self.state.lock(), self.path_of(pack), SystemTime::now());
        if state.limits.is_none_or(|limits| limits.max_age.is_zero()) {
            return;
        }
        state.has_directory =
            state.has_directory || self.disk.create_directories(&self.path).is_ok();
        if let Ok(file) = place(&path).and_then(|()| self.disk.metadata(&path)) {
            let change = MetadataChange { modified: Some(since), ..MetadataChange::default() };
            let _ = self.disk.change_metadata(&path, &change);
            // It is seldom read again, and would push what is in use out of the cache.
            let _ = self.disk.open(&path, OpenMode::Read).map(|file| file.uncache(0, 0));
            state.packs.push_back(Archived { pack, bytes: file.allocated, since });
            self.bytes.fetch_add(file.allocated, Relaxed);
        }
    }

    fn trim(&self) -> Result<Option<Duration>, StorageError> {
        let mut state = self.state.lock();
        let Some(ArchiveLimits { max_age, keep_free }) = state.limits else { return Ok(None) };
        let mut free =
            if state.packs.is_empty() { 0 } else { self.disk.space(&self.path)?.available };
        while let Some(oldest) = state.packs.front() {
            let time_left = max_age.saturating_sub(oldest.since.elapsed().unwrap_or_default());
            if !time_left.is_zero() && free >= keep_free && state.packs.len() <= MOST_PACKS {
                return Ok(Some(time_left));
            }
            self.disk.remove_file(&self.path_of(oldest.pack))?;
            free += oldest.bytes;
            self.bytes.fetch_sub(oldest.bytes, Relaxed);
            state.packs.pop_front();
        }
        Ok(None)
    }
}

impl ContentStore {
    /// Has [`reclaim`](Self::reclaim) move packs to the archive instead of deleting them.
    pub fn set_archive_limits(&self, limits: ArchiveLimits) {
        self.0.archive.state.lock().limits = Some(limits);
    }

    /// The space that the archive takes, all of which it gives up when asked.
    pub fn archived_bytes(&self) -> u64 {
        self.0.archive.bytes.load(Relaxed)
    }

    /// Brings the archive within its limits, oldest first, and says when the next pack expires.
    pub fn trim_archive(&self) -> Result<Option<Duration>, ContentError> {
        self.0.directory.check_writable()?;
        Ok(self.0.archive.trim()?)
    }

    /// Like [`read`](Self::read), for an item that nothing may refer to any more. `None` if it has
    /// gone.
    pub fn read_past(&self, range: ContentRange) -> Result<Option<ItemReader>, ContentError> {
        let (archive, pack) = (&self.0.archive, range.claim.pack);
        // In the order in which a pack moves, so that one on its way is not missed.
        let found = self.read(range).or_else(|error| match error.is_damage() {
            true => {
                let file = PackFile::open(&archive.disk, &archive.path_of(pack), pack)?;
                ItemReader::in_file(file.into(), range)
            }
            false => Err(error),
        });
        match found {
            Err(gone) if gone.is_damage() => Ok(None),
            found => found.map(Some),
        }
    }
}
