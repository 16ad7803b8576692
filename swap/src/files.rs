//! The swap files, which all queues share: where batches go, and freeing their space.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_storage::{Disk, DiskFile, FileFormat, OpenMode, StorageError};

use crate::batch::ALIGNMENT;
use crate::{Batch, BatchId};

pub(crate) const FORMAT: FileFormat = FileFormat { magic: *b"SLOGSWAP", version: 1 };
pub(crate) const EXTENSION: &str = "swap";
const FILE_LEN: u64 = BatchId::OFFSET_LIMIT / 4;
/// So little may be read back soon, and is left in the cache.
const CACHED_LEN: u64 = 32 << 20;
const LARGEST_CACHE_PIECE: u64 = 2 << 20;
const OPEN_FILES: usize = 32;

/// The file that batches are being added to.
pub(crate) struct WritableFile {
    pub(crate) file: DiskFile,
    number: u64,
    name_is_durable: AtomicBool,
    /// Set by a failed sync, after which no later one vouches for what had been written.
    failure: Mutex<Option<StorageError>>,
}

struct Layout {
    /// The offset and length of every batch that is still needed, by file.
    files: BTreeMap<u64, BTreeMap<u64, u64>>,
    current: Option<(Arc<WritableFile>, u64)>,
    next_number: u64,
    /// Files of an earlier run, which may hold batches that are yet to be claimed.
    inherited: BTreeSet<u64>,
    /// The directory may be another store's by now, so nothing in it is freed.
    closed: bool,
}

pub(crate) struct Files {
    disk: Disk,
    directory: PathBuf,
    layout: Mutex<Layout>,
    readers: Mutex<VecDeque<(u64, Arc<DiskFile>)>>,
    pub(crate) bytes: AtomicU64,
    pub(crate) bytes_written: AtomicU64,
}

impl Files {
    pub(crate) fn open(disk: Disk, directory: PathBuf) -> Result<Self, StorageError> {
        let numbers = disk.list_numbered(&directory, EXTENSION)?;
        Self::with(disk, directory, numbers)
    }

    pub(crate) fn check_is_there(&self, number: u64) -> Result<(), StorageError> {
        if !self.layout.lock().files.contains_key(&number) {
            let path = Disk::numbered_path(&self.directory, number, EXTENSION);
            self.disk.open_needed(&path, OpenMode::Read)?;
        }
        Ok(())
    }

    pub(crate) fn with(
        disk: Disk,
        directory: PathBuf,
        numbers: Vec<u64>,
    ) -> Result<Self, StorageError> {
        let inherited = BTreeSet::from_iter(numbers);
        for number in &inherited {
            // Any other trouble with a file concerns only those who read it.
            let file =
                disk.open(&Disk::numbered_path(&directory, *number, EXTENSION), OpenMode::Read);
            if let Ok(Err(newer @ StorageError::NewerFormat { .. })) =
                file.map(|file| FORMAT.read_header(&file))
            {
                return Err(newer);
            }
        }
        let files = inherited.iter().map(|number| (*number, BTreeMap::new())).collect();
        let next_number = inherited.last().map_or(1, |last| last + 1);
        let layout =
            Mutex::new(Layout { files, current: None, next_number, inherited, closed: false });
        let (bytes, bytes_written) = Default::default();
        Ok(Self { disk, directory, layout, readers: Mutex::default(), bytes, bytes_written })
    }

    pub(crate) fn count(&self) -> usize {
        self.layout.lock().files.len()
    }

    fn path(&self, number: u64) -> PathBuf {
        Disk::numbered_path(&self.directory, number, EXTENSION)
    }

    /// Notes a batch of an earlier run as needed.
    pub(crate) fn claim(&self, id: BatchId, len: u64) {
        let mut layout = self.layout.lock();
        layout.next_number = layout.next_number.max(id.file() + 1);
        if layout.files.entry(id.file()).or_default().insert(id.offset(), len).is_none() {
            self.bytes.fetch_add(len, Relaxed);
        }
    }

    /// Finds a place for a batch of `len` bytes.
    pub(crate) fn allocate(&self, len: u64) -> Result<(Arc<WritableFile>, BatchId), StorageError> {
        let mut layout = self.layout.lock();
        let usable = |(file, end): &(Arc<WritableFile>, u64)| {
            *end < FILE_LEN && file.failure.lock().is_none()
        };
        let (file, offset) = match layout.current.take().filter(usable) {
            Some(current) => current,
            None => {
                layout.next_number += 1;
                (self.create(layout.next_number - 1)?, ALIGNMENT)
            }
        };
        layout.files.entry(file.number).or_default().insert(offset, len);
        layout.current = Some((Arc::clone(&file), end_of(offset, len)));
        self.bytes.fetch_add(len, Relaxed);
        self.bytes_written.fetch_add(len, Relaxed);
        let id = BatchId::at(file.number, offset);
        Ok((file, id))
    }

    fn create(&self, number: u64) -> Result<Arc<WritableFile>, StorageError> {
        let file = self.disk.open(&self.path(number), OpenMode::CreateNew)?;
        if let Err(error) = file.write_all_at(&FORMAT.header(number), 0) {
            let _ = self.disk.remove_file(file.path());
            return Err(error);
        }
        let (name_is_durable, failure) = Default::default();
        Ok(Arc::new(WritableFile { file, number, name_is_durable, failure }))
    }

    /// Makes all that has been written to `file` durable. Only one thread calls it.
    pub(crate) fn sync(&self, file: &WritableFile) -> Result<(), StorageError> {
        if let Some(failure) = file.failure.lock().clone() {
            return Err(failure);
        }
        let mut result = file.file.sync();
        if result.is_ok() && !file.name_is_durable.swap(true, Relaxed) {
            result = self.disk.sync_directory(&self.directory);
        }
        *file.failure.lock() = result.clone().err();
        result
    }

    /// Takes a batch that has been synced, or read to its end, out of the system's cache. A long
    /// backlog would otherwise push out all that is in use, and every page of it is one to allocate.
    pub(crate) fn uncache(&self, file: &DiskFile, batch: &Batch) {
        if self.bytes.load(Relaxed) > CACHED_LEN {
            // The cache is in pieces that may reach over a batch's start, and only whole ones go.
            let start = batch.id.offset().saturating_sub(LARGEST_CACHE_PIECE);
            file.uncache(start, end_of(batch.id.offset(), batch.len) - start);
        }
    }

    /// The file that holds a batch. One that is missing is damaged.
    pub(crate) fn reader(&self, id: BatchId) -> Result<Arc<DiskFile>, StorageError> {
        let number = id.file();
        if let Some((_, file)) = self.readers.lock().iter().find(|(open, _)| *open == number) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(self.disk.open_needed(&self.path(number), OpenMode::Read)?);
        // Damage there is no matter: each batch proves for itself that it belongs where it lies.
        FORMAT.header_damage(&file)?;
        let layout = self.layout.lock();
        if layout.files.contains_key(&number) {
            let mut readers = self.readers.lock();
            readers.truncate(OPEN_FILES - 1);
            readers.push_front((number, Arc::clone(&file)));
        }
        Ok(file)
    }

    /// Copies what can be read of a damaged part of a batch to where an operator can find it.
    pub(crate) fn quarantine(&self, id: BatchId, part: Range<u64>) -> Result<(), StorageError> {
        let offset = id.offset() + part.start;
        let mut bytes = Vec::new();
        let read = match self.reader(id) {
            Ok(file) => {
                let len = (part.end - part.start).min(file.size()?.saturating_sub(offset));
                bytes.resize(len as usize, 0);
                file.read_at(&mut bytes, offset)?
            }
            Err(StorageError::Damaged { .. }) => 0,
            Err(error) => return Err(error),
        };
        let directory = self.directory.join("quarantine");
        self.disk.create_directories(&directory)?;
        let path = Disk::numbered_path(&directory, id.file(), &format!("{EXTENSION}.at-{offset}"));
        self.disk.remove_file(&path)?;
        let copy = self.disk.open(&path, OpenMode::CreateNew)?;
        copy.write_all_at(&bytes[..read], 0)?;
        copy.sync()?;
        self.disk.sync_directory(&directory)
    }

    /// Frees the space of batches.
    pub(crate) fn release(&self, batches: &[BatchId]) -> Result<(), StorageError> {
        let mut holes = BTreeMap::<u64, Vec<Range<u64>>>::new();
        let mut layout = self.layout.lock();
        for id in batches {
            let (number, offset) = (id.file(), id.offset());
            if let Some(len) = layout.files.get_mut(&number).and_then(|f| f.remove(&offset)) {
                self.bytes.fetch_sub(len, Relaxed);
                let (holes, end) = (holes.entry(number).or_default(), end_of(offset, len));
                match holes.last_mut().filter(|hole| hole.end == offset) {
                    Some(hole) => hole.end = end,
                    None => holes.push(offset..end),
                }
            }
        }
        drop(layout);
        self.free_all(holes)
    }

    /// Frees all that an earlier run left and [`claim`](Self::claim) was not told of.
    pub(crate) fn release_unclaimed(&self) -> Result<(), StorageError> {
        let mut layout = self.layout.lock();
        let mut holes = BTreeMap::<u64, Vec<Range<u64>>>::new();
        for number in std::mem::take(&mut layout.inherited) {
            let (gaps, mut end) = (holes.entry(number).or_default(), ALIGNMENT);
            for (offset, len) in layout.files.get(&number).into_iter().flatten() {
                gaps.push(end..*offset);
                end = end_of(*offset, *len);
            }
            gaps.push(end..u64::MAX);
        }
        drop(layout);
        self.free_all(holes)
    }

    /// Stops freeing space, and closes the files.
    pub(crate) fn close(&self) {
        let mut layout = self.layout.lock();
        (layout.closed, layout.current) = (true, None);
        self.readers.lock().clear();
    }

    fn free_all(&self, holes: BTreeMap<u64, Vec<Range<u64>>>) -> Result<(), StorageError> {
        holes.into_iter().map(|(number, holes)| self.free(number, holes)).fold(Ok(()), Result::and)
    }

    /// Removes a file if none of it is needed, or else punches the holes. Nothing is synced: what
    /// a power cut brings back is unclaimed, and is freed again.
    fn free(&self, number: u64, holes: Vec<Range<u64>>) -> Result<(), StorageError> {
        let mut layout = self.layout.lock();
        let Some(batches) = layout.files.get(&number).filter(|_| !layout.closed) else {
            return Ok(());
        };
        if batches.is_empty() && !layout.inherited.contains(&number) {
            layout.files.remove(&number);
            layout.current.take_if(|(file, _)| file.number == number);
            self.readers.lock().retain(|(open, _)| *open != number);
            drop(layout);
            return self.disk.remove_file(&self.path(number));
        }
        drop(layout);

        let file = match self.disk.open(&self.path(number), OpenMode::Write) {
            Err(error) if error.is_not_found() => return Ok(()),
            file => file?,
        };
        let size = file.size()?.next_multiple_of(ALIGNMENT);
        for hole in holes.into_iter().filter(|hole| hole.start < hole.end.min(size)) {
            file.punch_hole(hole.start, hole.end.min(size) - hole.start)?;
        }
        Ok(())
    }
}

/// Where the batch after one of `len` bytes at `offset` may start.
fn end_of(offset: u64, len: u64) -> u64 {
    (offset + len).next_multiple_of(ALIGNMENT)
}
