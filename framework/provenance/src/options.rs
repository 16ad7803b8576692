use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::FlowFile;
use stoplog_storage::{Disk, OpenMode, StorageError};

use crate::{ProvenanceError, ProvenanceStore, catalog, segment};

/// The journal whose commits the store describes, and the node around both. `()` has neither.
pub trait Host: Send + Sync {
    /// Makes every commit that has been recorded durable, and says whether it could.
    fn sync(&self) -> bool {
        true
    }

    /// The store will not ask again for events before `cursor`.
    fn release(&self, cursor: u64) {
        let _ = cursor;
    }

    /// The bytes that the volume has to spare. The store takes no more than it leaves.
    fn room(&self) -> u64 {
        u64::MAX
    }
}

impl Host for () {}

/// How to open a store.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// The directory, which is created if need be.
    pub directory: PathBuf,
    /// The file system. Default: the real one.
    pub disk: Disk,
    /// The most bytes on disk, index included. Default: 10 GiB.
    pub max_size: u64,
    /// The age at which events go. Default: 30 days.
    pub max_time: Duration,
    /// The characters that are kept of an attribute's value, at least 36. Default: 65,536.
    pub max_attribute_length: usize,
    /// The attributes that are indexed besides `uuid` and `filename`.
    pub indexed_attributes: Vec<String>,
    /// How long commits wait for a store that makes no progress, before their events are given up
    /// as a gap. Default: 5 seconds.
    pub patience: Duration,
}

impl Options {
    /// The defaults, for a store in `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            disk: Disk::real(),
            max_size: 10 << 30,
            max_time: Duration::from_hours(30 * 24),
            max_attribute_length: 65_536,
            indexed_attributes: Vec::new(),
            patience: Duration::from_secs(5),
        }
    }

    /// Locks the directory, and discards what was written past the cursor.
    pub fn open(mut self, host: Arc<dyn Host>) -> Result<ProvenanceStore, ProvenanceError> {
        self.max_attribute_length = self.max_attribute_length.clamp(36, 1 << 30);
        self.indexed_attributes.extend([FlowFile::UUID, FlowFile::FILENAME].map(String::from));
        self.indexed_attributes.sort_unstable();
        self.indexed_attributes.dedup();
        ProvenanceStore::open(self, host)
    }

    /// Fails if a newer build has written any file of the store. It changes nothing.
    pub fn check_versions(&self) -> Result<(), StorageError> {
        let segments = match self.disk.list_numbered(&self.directory, segment::EXTENSION) {
            Err(error) if error.is_not_found() => return Ok(()),
            numbers => numbers?.into_iter(),
        };
        let segments =
            segments.map(|it| Disk::numbered_path(&self.directory, it, segment::EXTENSION));
        let catalog = (self.directory.join(catalog::NAME), catalog::FORMAT);
        for (path, format) in segments.map(|path| (path, segment::FORMAT)).chain([catalog]) {
            let header =
                self.disk.open(&path, OpenMode::Read).and_then(|file| format.read_header(&file));
            if let Err(newer @ StorageError::NewerFormat { .. }) = header {
                return Err(newer);
            }
        }
        Ok(())
    }

    /// Space is given back a segment at a time.
    pub(crate) fn segment_size(&self) -> u64 {
        (self.max_size / 16).min(64 << 20)
    }
}
