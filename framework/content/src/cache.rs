//! The packs that were read last, kept open.

use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_storage::StorageError;

use crate::directory::PackDirectory;
use crate::pack_file::PackFile;

const CAPACITY: usize = 32;

#[derive(Default)]
struct Recent {
    /// The most recently used is first.
    files: Vec<(u64, Arc<PackFile>)>,
    evictions: u64,
}

impl Recent {
    fn position(&self, pack: u64) -> Option<usize> {
        self.files.iter().position(|(number, _)| *number == pack)
    }
}

/// Files are opened and closed outside its lock.
#[derive(Default)]
pub(crate) struct OpenPacks(Mutex<Recent>);

impl OpenPacks {
    pub(crate) fn get(
        &self,
        directory: &PackDirectory,
        pack: u64,
    ) -> Result<Arc<PackFile>, StorageError> {
        self.get_or(pack, || PackFile::open(&directory.disk, &directory.path_of(pack), pack))
    }

    pub(crate) fn get_or(
        &self,
        pack: u64,
        open: impl FnOnce() -> Result<PackFile, StorageError>,
    ) -> Result<Arc<PackFile>, StorageError> {
        let evictions = {
            let mut recent = self.0.lock();
            if let Some(position) = recent.position(pack) {
                recent.files[..=position].rotate_right(1);
                return Ok(recent.files[0].1.clone());
            }
            recent.evictions
        };
        let file = Arc::new(open()?);
        let mut recent = self.0.lock();
        // If a pack was replaced meanwhile, this may be the old file, whose space it would hold.
        if recent.evictions == evictions && recent.position(pack).is_none() {
            let oldest = if recent.files.len() == CAPACITY { recent.files.pop() } else { None };
            recent.files.insert(0, (pack, file.clone()));
            drop((recent, oldest));
        }
        Ok(file)
    }

    /// Forgets a pack that has been removed or replaced.
    pub(crate) fn evict(&self, pack: u64) {
        let mut recent = self.0.lock();
        recent.evictions += 1;
        let evicted = recent.position(pack).map(|position| recent.files.remove(position));
        drop((recent, evicted));
    }
}
