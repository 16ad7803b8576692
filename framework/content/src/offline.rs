//! Checking the packs of a store that is not open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stoplog_api::ContentRange;
use stoplog_storage::{DirectoryLock, Disk, OpenMode, StorageError, frame};

use crate::blocks::BLOCK;
use crate::cache::OpenPacks;
use crate::directory::PACK;
use crate::pack_file::{COMPACTED, FIRST_OFFSET, FORMAT, PackFile};
use crate::{ContentError, ItemReader, PackUsage};

/// The packs in a locked directory. Only [`mend_header`](Self::mend_header) writes.
pub struct OfflinePacks {
    disk: Disk,
    directory: PathBuf,
    sizes: BTreeMap<u64, u64>,
    open: OpenPacks,
    _lock: Option<DirectoryLock>,
}

impl OfflinePacks {
    /// Locks the directory and finds the packs.
    pub fn open(disk: Disk, directory: &Path) -> Result<Self, StorageError> {
        let (_lock, mut sizes) = (disk.lock_existing(directory)?, BTreeMap::new());
        for pack in disk.list_numbered(directory, PACK)? {
            sizes.insert(pack, disk.metadata(&Disk::numbered_path(directory, pack, PACK))?.len);
        }
        Ok(Self { disk, directory: directory.to_owned(), sizes, open: OpenPacks::default(), _lock })
    }

    /// The length of each pack, by number.
    pub fn sizes(&self) -> &BTreeMap<u64, u64> {
        &self.sizes
    }

    /// The path of a pack.
    pub fn path(&self, pack: u64) -> PathBuf {
        Disk::numbered_path(&self.directory, pack, PACK)
    }

    /// Verifies every block of a range.
    pub fn check(&self, range: ContentRange) -> Result<(), StorageError> {
        let pack = range.claim.pack;
        let file = self.open.get_or(pack, || PackFile::open(&self.disk, &self.path(pack), pack))?;
        ItemReader::check(file.clone(), range).map_err(|error| match error {
            ContentError::Storage(cause) => cause,
            other => file.file.damaged(range.claim.offset.into(), other),
        })
    }

    /// Whether a pack may hold more than the items that `usage` counts.
    pub fn holds_more_than(&self, pack: u64, usage: &PackUsage) -> bool {
        // The frames of several items cannot be told from their sum, but each has at least one.
        let frames = match usage.live_items() {
            1 => usage.live_bytes() / BLOCK as u64 + 1,
            items => items.into(),
        };
        let stored = usage.live_bytes().saturating_add(frames * frame::HEADER_LEN as u64);
        self.sizes.get(&pack).is_some_and(|size| size.saturating_sub(FIRST_OFFSET.into()) > stored)
    }

    /// What is wrong with a pack's header, which costs no item.
    pub fn header_damage(&self, pack: u64) -> Result<Option<StorageError>, StorageError> {
        FORMAT.header_damage(&self.disk.open(&self.path(pack), OpenMode::Read)?)
    }

    /// Gives a pack a sound header.
    pub fn mend_header(&self, pack: u64) -> Result<(), StorageError> {
        let path = self.path(pack);
        let form = PackFile::open(&self.disk, &path, pack)?.runs.map_or(0, |_| COMPACTED);
        FORMAT.mend_header(&self.disk.open(&path, OpenMode::Write)?, pack | form)
    }
}
