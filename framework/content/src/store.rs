//! The store's handle.

use std::fmt;
use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{ContentClaim, ContentRange};
use stoplog_storage::{Disk, DiskFile, OpenMode, StorageError};

use crate::appender::Appender;
use crate::archive::Archive;
use crate::blocks::{self, SMALL_ITEM};
use crate::cache::OpenPacks;
use crate::directory::PackDirectory;
use crate::pack_file::FIRST_OFFSET;
use crate::reclaim::Watched;
use crate::{ContentError, ItemReader, ItemWriter, Written};

/// A shared handle to a directory of packs. It runs no thread of its own.
///
/// The directory stays locked until it is [closed](Self::close), or until the last handle and the
/// last [`ItemWriter`] are dropped.
#[derive(Clone)]
pub struct ContentStore(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) directory: PackDirectory,
    pub(crate) archive: Archive,
    pub(crate) appender: Appender,
    pub(crate) open_packs: OpenPacks,
    pub(crate) watched: Mutex<Watched>,
    /// Verified items that a full volume has kept from being written again.
    unadopted: Mutex<Vec<ContentClaim>>,
}

impl ContentStore {
    /// Locks the directory, creating it if need be, and deletes what unfinished compactions left.
    /// No pack that is found is ever appended to.
    pub fn open(disk: Disk, directory: impl AsRef<Path>) -> Result<Self, ContentError> {
        let directory = PackDirectory::open(disk.clone(), directory.as_ref())?;
        let archive = Archive::open(disk, directory.path())?;
        directory.reserve_numbers_through(archive.newest_pack().unwrap_or(0));
        Ok(Self(Arc::new(Shared {
            directory,
            archive,
            appender: Appender::default(),
            open_packs: OpenPacks::default(),
            watched: Mutex::default(),
            unadopted: Mutex::default(),
        })))
    }

    /// Refuses all further writes and unlocks the directory, even if handles remain.
    pub fn close(&self) {
        self.0.directory.close();
    }

    /// Why the store takes no more writes, if it does not.
    pub fn failure(&self) -> Option<ContentError> {
        self.0.directory.check_writable().err()
    }

    /// Lowers the size at which a pack of small items is full from its default of 16 MiB. Space is
    /// freed a pack at a time, so a small volume needs small packs.
    pub fn set_pack_size(&self, bytes: u64) {
        self.0.appender.set_pack_size(bytes);
    }

    /// The numbers of all packs, in rising order.
    pub fn packs(&self) -> Vec<u64> {
        self.0.directory.packs()
    }

    /// Gives no new pack this number or a lower one. Call it before the first write, with the
    /// highest number that anything refers to, since that pack may be gone.
    pub fn reserve_numbers_through(&self, pack: u64) {
        self.0.directory.reserve_numbers_through(pack);
    }

    /// The lengths of all packs together.
    pub fn disk_bytes(&self) -> u64 {
        self.0.directory.bytes()
    }

    /// The length of one pack; 0 if there is none of that number.
    pub fn pack_bytes(&self, pack: u64) -> u64 {
        self.0.directory.size(pack).unwrap_or(0)
    }

    /// Begins an item.
    pub fn writer(&self) -> ItemWriter {
        ItemWriter::new(self.clone())
    }

    /// Stores an item that is already in memory; `None` if it is empty.
    pub fn put(&self, bytes: &[u8]) -> Result<Option<Written>, ContentError> {
        if bytes.len() as u64 <= SMALL_ITEM {
            return self.append(bytes.len() as u64, |out| blocks::extend(out, out.len(), bytes));
        }
        let mut writer = self.writer();
        writer.push(bytes)?;
        writer.finish()
    }

    pub(crate) fn append(
        &self,
        length: u64,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Option<Written>, ContentError> {
        (length > 0).then(|| self.0.appender.append(&self.0.directory, length, fill)).transpose()
    }

    /// Streams a range of a finished item, flushed or not. The first 256 KiB are read and verified
    /// at once. The reader outlives a compaction of its pack.
    pub fn read(&self, range: ContentRange) -> Result<ItemReader, ContentError> {
        ItemReader::open(&self.0, range)
    }

    /// Hands every finished item to the operating system. It must succeed before a commit refers
    /// to a new item. After an error the items are kept, and the next flush tries again.
    pub fn flush(&self) -> Result<(), ContentError> {
        self.0.appender.flush(&self.0.directory)
    }

    /// Makes durable all that was flushed or verified before the call, while writers carry on.
    /// Once an fsync has failed, so does every write, flush and sync until the store is reopened.
    pub fn sync(&self) -> Result<(), ContentError> {
        let mut unadopted = self.0.unadopted.lock();
        while let Some(claim) = unadopted.last() {
            self.adopt(*claim)?;
            unadopted.pop();
        }
        drop(unadopted);
        self.0.directory.sync()
    }

    /// Whether [`sync`](Self::sync) has a file to sync.
    pub fn has_unsynced(&self) -> bool {
        self.0.directory.has_unsynced_files()
    }

    /// Whether an item that may not have been synced came through a crash whole. If it did, the
    /// next [`sync`](Self::sync) makes it durable. It is for recovery, before the first
    /// [`reclaim`](Self::reclaim). An item that was reclaimed before the crash is not whole.
    pub fn verify(&self, claim: ContentClaim) -> Result<bool, ContentError> {
        self.reserve_numbers_through(claim.pack);
        match self.read_through(claim) {
            Err(error) if error.is_damage() => return Ok(false),
            result => result?,
        }
        let Shared { directory, open_packs, .. } = &*self.0;
        if claim.length <= SMALL_ITEM && open_packs.get(directory, claim.pack)?.runs.is_none() {
            match self.adopt(claim) {
                // A copy-on-write file system needs space even for this, and a full node must start.
                Err(error) if error.is_full() => self.0.unadopted.lock().push(claim),
                result => result?,
            }
        }
        Ok(true)
    }

    fn read_through(&self, claim: ContentClaim) -> Result<(), ContentError> {
        let mut reader = self.read(ContentRange { claim, start: 0, size: claim.length })?;
        while !reader.next_bytes()?.is_empty() {
            reader.consume(usize::MAX);
        }
        Ok(())
    }

    fn adopt(&self, claim: ContentClaim) -> Result<(), ContentError> {
        let directory = &self.0.directory;
        let file = match directory.unsynced_file(claim.pack) {
            Some(file) => file,
            None => {
                directory.limit_unsynced_files()?;
                let file = directory.disk.open(&directory.path_of(claim.pack), OpenMode::Write)?;
                write_again(&file, 0, FIRST_OFFSET.into())?;
                Arc::new(file)
            }
        };
        write_again(&file, claim.offset.into(), blocks::stored_len(claim.length))?;
        directory.sync_later(claim.pack, &file, false);
        Ok(())
    }
}

/// Pages whose fsync failed can still be read, but no fsync stores them until they are written.
fn write_again(file: &DiskFile, offset: u64, len: u64) -> Result<(), StorageError> {
    let mut bytes = vec![0; len as usize];
    let count = file.read_at(&mut bytes, offset)?;
    file.write_all_at(&bytes[..count], offset)
}

impl fmt::Debug for ContentStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ContentStore").field(&self.0.directory.path()).finish()
    }
}
