//! The swap files, which all queues share: where batches go, and freeing their space.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_storage::{Disk, DiskFile, FileFormat, OpenMode, StorageError};

use crate::BatchId;
use crate::batch::ALIGNMENT;

const FORMAT: FileFormat = FileFormat { magic: *b"SLOGSWAP", version: 1 };
const EXTENSION: &str = "swap";
const FILE_LEN: u64 = BatchId::OFFSET_LIMIT / 4;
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
    /// Files of an earlier run, which may hold batches that nothing refers to.
    inherited: Vec<u64>,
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
        let inherited = disk.list_numbered(&directory, EXTENSION)?;
        let files = inherited.iter().map(|number| (*number, BTreeMap::new())).collect();
        let next_number = inherited.last().map_or(1, |last| last + 1);
        let layout = Mutex::new(Layout { files, current: None, next_number, inherited });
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
        layout.current = Some((Arc::clone(&file), (offset + len).next_multiple_of(ALIGNMENT)));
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

    /// The file that holds a batch. One that is missing is damaged.
    pub(crate) fn reader(&self, id: BatchId) -> Result<Arc<DiskFile>, StorageError> {
        let number = id.file();
        if let Some((_, file)) = self.readers.lock().iter().find(|(open, _)| *open == number) {
            return Ok(Arc::clone(file));
        }
        let file = match self.disk.open(&self.path(number), OpenMode::Read) {
            Err(error) if error.is_not_found() => {
                let (path, reason) = (self.path(number), "the file is missing".to_owned());
                return Err(StorageError::Damaged { path, offset: 0, reason });
            }
            file => Arc::new(file?),
        };
        match FORMAT.read_header(&file) {
            // Each batch proves for itself that it belongs where it lies.
            Ok(_) | Err(StorageError::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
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
        let mut bytes = vec![0; (part.end - part.start) as usize];
        let read = match self.reader(id) {
            Ok(file) => file.read_at(&mut bytes, offset)?,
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
        let mut touched = BTreeSet::new();
        let mut layout = self.layout.lock();
        for id in batches {
            if let Some(len) = layout.files.get_mut(&id.file()).and_then(|f| f.remove(&id.offset()))
            {
                self.bytes.fetch_sub(len, Relaxed);
                touched.insert(id.file());
            }
        }
        drop(layout);
        self.free_unused(touched)
    }

    /// Frees all that an earlier run left and [`claim`](Self::claim) was not told of.
    pub(crate) fn release_unclaimed(&self) -> Result<(), StorageError> {
        let inherited = std::mem::take(&mut self.layout.lock().inherited);
        self.free_unused(inherited)
    }

    fn free_unused(&self, numbers: impl IntoIterator<Item = u64>) -> Result<(), StorageError> {
        numbers.into_iter().map(|number| self.free_unused_in(number)).fold(Ok(()), Result::and)
    }

    fn free_unused_in(&self, number: u64) -> Result<(), StorageError> {
        let mut layout = self.layout.lock();
        let Some(batches) = layout.files.get(&number) else { return Ok(()) };
        if batches.is_empty() {
            layout.files.remove(&number);
            layout.current.take_if(|(file, _)| file.number == number);
            self.readers.lock().retain(|(open, _)| *open != number);
            drop(layout);
            return self.disk.remove_file(&self.path(number));
        }
        let (mut gaps, mut end) = (Vec::new(), ALIGNMENT);
        for (offset, len) in batches {
            gaps.push(end..*offset);
            end = (offset + len).next_multiple_of(ALIGNMENT);
        }
        let current = layout.current.as_ref().filter(|(file, _)| file.number == number);
        let allocated = current.map(|(_, end)| *end);
        drop(layout);

        let file = self.disk.open(&self.path(number), OpenMode::Write)?;
        gaps.push(end..allocated.map_or_else(|| file.size(), Ok)?.next_multiple_of(ALIGNMENT));
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            file.punch_hole(gap.start, gap.end - gap.start)?;
        }
        Ok(())
    }
}
