//! The packs that exist, their sizes, and what of them is not durable yet.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_storage::{DirectoryLock, Disk, DiskFile, OpenMode, StorageError};

use crate::ContentError;
use crate::pack_file::PackFile;
use crate::pin::{Candidates, Pin, Pins};

pub(crate) const PACK: &str = "pack";
const COMPACTING: &str = "compacting";
/// A file stays open until it is synced, or the kernel might report its failure to nobody.
const MAX_UNSYNCED_FILES: usize = 16;

#[derive(Default)]
struct Ledger {
    sizes: HashMap<u64, u64>,
    /// The packs that have pins or may get some.
    pins: HashMap<u64, Arc<Pins>>,
    unsynced_files: Vec<(u64, Arc<DiskFile>)>,
    unsynced_names: bool,
}

pub(crate) struct PackDirectory {
    pub(crate) disk: Disk,
    pub(crate) candidates: Arc<Candidates>,
    path: PathBuf,
    next_number: AtomicU64,
    bytes: AtomicU64,
    ledger: Mutex<Ledger>,
    /// Syncs take turns, so that none returns while another has its work, or its error, in hand.
    sync_turn: Mutex<()>,
    name_sync_turn: Mutex<()>,
    failed_sync: OnceLock<StorageError>,
    closed: AtomicBool,
    lock: Mutex<Option<DirectoryLock>>,
}

impl PackDirectory {
    pub(crate) fn open(disk: Disk, path: &Path) -> Result<Self, StorageError> {
        let lock = disk.lock_directory(path)?;
        let packs = disk.list_numbered(path, PACK)?;
        if let Some(&newest) = packs.last() {
            // Any other trouble with a pack concerns only those who read it.
            let opened = PackFile::open(&disk, &Disk::numbered_path(path, newest, PACK), newest);
            if let Err(error @ StorageError::NewerFormat { .. }) = opened {
                return Err(error);
            }
        }
        for pack in disk.list_numbered(path, COMPACTING)? {
            disk.remove_file(&Disk::numbered_path(path, pack, COMPACTING))?;
        }
        // A killed process leaves names unsynced. A pack that it removed must not come back from a
        // power cut after its number has been used again.
        disk.sync_directory(path)?;
        let directory = Self {
            disk,
            candidates: Candidates::new(packs.iter().copied().collect()),
            path: path.to_owned(),
            next_number: AtomicU64::new(1),
            bytes: AtomicU64::new(0),
            ledger: Mutex::default(),
            sync_turn: Mutex::new(()),
            name_sync_turn: Mutex::new(()),
            failed_sync: OnceLock::new(),
            closed: AtomicBool::new(false),
            lock: Mutex::new(Some(lock)),
        };
        for pack in packs {
            directory.set_size(pack, directory.disk.metadata(&directory.path_of(pack))?.len);
            directory.reserve_numbers_through(pack);
        }
        Ok(directory)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn path_of(&self, pack: u64) -> PathBuf {
        Disk::numbered_path(&self.path, pack, PACK)
    }

    pub(crate) fn compacting_path_of(&self, pack: u64) -> PathBuf {
        Disk::numbered_path(&self.path, pack, COMPACTING)
    }

    pub(crate) fn reserve_numbers_through(&self, pack: u64) {
        self.next_number.fetch_max(pack.saturating_add(1), Relaxed);
    }

    pub(crate) fn packs(&self) -> Vec<u64> {
        let mut packs: Vec<_> = self.ledger.lock().sizes.keys().copied().collect();
        packs.sort_unstable();
        packs
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn size(&self, pack: u64) -> Option<u64> {
        self.ledger.lock().sizes.get(&pack).copied()
    }

    pub(crate) fn set_size(&self, pack: u64, size: u64) {
        let former = self.ledger.lock().sizes.insert(pack, size).unwrap_or(0);
        self.bytes.fetch_add(size.wrapping_sub(former), Relaxed);
    }

    /// Creates an empty pack, pinned.
    pub(crate) fn create(&self) -> Result<(DiskFile, Pin), ContentError> {
        self.check_writable()?;
        let pack = self.next_number.fetch_add(1, Relaxed);
        let file = self.disk.open(&self.path_of(pack), OpenMode::CreateNew)?;
        let pin = Pins::new(pack, self.candidates.clone()).pin();
        let mut ledger = self.ledger.lock();
        ledger.sizes.insert(pack, 0);
        ledger.pins.insert(pack, pin.pins());
        Ok((file, pin))
    }

    /// Writes after the items of a pack, and counts the bytes even if only some arrive.
    pub(crate) fn append(
        &self,
        pack: u64,
        file: &DiskFile,
        bytes: &[u8],
        offset: u64,
    ) -> Result<(), ContentError> {
        self.check_writable()?;
        let (result, end) = (file.write_all_at(bytes, offset), offset + bytes.len() as u64);
        let end = if result.is_ok() { end } else { file.size().unwrap_or(end) };
        if self.size(pack).is_none_or(|size| size < end) {
            self.set_size(pack, end);
        }
        Ok(result?)
    }

    pub(crate) fn remove(&self, pack: u64) -> Result<(), StorageError> {
        self.disk.remove_file(&self.path_of(pack))?;
        self.forget_unsynced(pack);
        let mut ledger = self.ledger.lock();
        ledger.pins.remove(&pack);
        self.bytes.fetch_sub(ledger.sizes.remove(&pack).unwrap_or(0), Relaxed);
        Ok(())
    }

    /// Whether the pack is pinned. A sealed pack that is not will never be again.
    pub(crate) fn is_pinned(&self, pack: u64, sealed: bool) -> bool {
        let mut ledger = self.ledger.lock();
        let pinned = ledger.pins.get(&pack).is_some_and(|pins| pins.check());
        if sealed && !pinned {
            ledger.pins.remove(&pack);
        }
        pinned
    }

    /// Has the next [`sync`](Self::sync) cover this file, and its name if that is new. Says
    /// whether it did not already.
    pub(crate) fn sync_later(&self, pack: u64, file: &Arc<DiskFile>, new_name: bool) -> bool {
        let mut ledger = self.ledger.lock();
        ledger.unsynced_names |= new_name;
        let is_new = !ledger.unsynced_files.iter().any(|(number, _)| *number == pack);
        if is_new {
            ledger.unsynced_files.push((pack, file.clone()));
        }
        is_new
    }

    pub(crate) fn has_unsynced_files(&self) -> bool {
        !self.ledger.lock().unsynced_files.is_empty()
    }

    pub(crate) fn unsynced_file(&self, pack: u64) -> Option<Arc<DiskFile>> {
        let ledger = self.ledger.lock();
        let found = ledger.unsynced_files.iter().find(|(number, _)| *number == pack);
        found.map(|(_, file)| file.clone())
    }

    /// Closes a file that is gone, which would otherwise keep its space until the next sync.
    pub(crate) fn forget_unsynced(&self, pack: u64) {
        // The last close frees the file's blocks, which is too slow to do under the lock.
        let _closed_last = self.unsynced_file(pack);
        self.ledger.lock().unsynced_files.retain(|(number, _)| *number != pack);
    }

    pub(crate) fn limit_unsynced_files(&self) -> Result<(), ContentError> {
        let too_many = self.ledger.lock().unsynced_files.len() >= MAX_UNSYNCED_FILES;
        if too_many { self.sync() } else { Ok(()) }
    }

    pub(crate) fn sync(&self) -> Result<(), ContentError> {
        let _turn = self.sync_turn.lock();
        self.check_writable()?;
        let (files, names) = {
            let Ledger { unsynced_files, unsynced_names, .. } = &mut *self.ledger.lock();
            (std::mem::take(unsynced_files), std::mem::take(unsynced_names))
        };
        for (_, file) in files {
            file.sync().map_err(|cause| self.stop_writing(cause))?;
        }
        if names {
            self.sync_names().inspect_err(|_| self.ledger.lock().unsynced_names = true)?;
        }
        Ok(())
    }

    #[track_caller]
    pub(crate) fn sync_names(&self) -> Result<(), ContentError> {
        let _turn = self.name_sync_turn.lock();
        self.check_writable()?;
        match self.disk.sync_directory(&self.path) {
            Ok(()) => Ok(()),
            // The directory could not be opened, so no fsync has failed.
            Err(cause) if cause.is_out_of_descriptors() => Err(cause.into()),
            Err(cause) => Err(self.stop_writing(cause)),
        }
    }

    fn stop_writing(&self, cause: StorageError) -> ContentError {
        ContentError::SyncFailed(self.failed_sync.get_or_init(|| cause).clone())
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.lock.lock().take();
    }

    pub(crate) fn check_writable(&self) -> Result<(), ContentError> {
        if self.closed.load(Relaxed) {
            return Err(ContentError::Closed);
        }
        self.failed_sync.get().map_or(Ok(()), |cause| Err(ContentError::SyncFailed(cause.clone())))
    }
}
