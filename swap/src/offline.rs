//! Reading the swap files of a store that is not open.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use stoplog_storage::{Disk, OpenMode, StorageError};

use crate::files::{EXTENSION, FORMAT, Files};
use crate::format::BatchReader;
use crate::{Batch, Item, Loss, Origin};

/// The batches in a directory, which the caller keeps others out of. Only
/// [`mend_header`](Self::mend_header) writes.
pub struct OfflineBatches {
    disk: Disk,
    directory: PathBuf,
    files: Files,
    reader: Mutex<BatchReader>,
    numbers: Vec<u64>,
}

impl OfflineBatches {
    /// Finds the swap files. A directory that is missing has none.
    pub fn open(disk: Disk, directory: &Path) -> Result<Self, StorageError> {
        let numbers = match disk.list_numbered(directory, EXTENSION) {
            Err(error) if error.is_not_found() => Vec::new(),
            numbers => numbers?,
        };
        let directory = directory.to_owned();
        let files = Files::with(disk.clone(), directory.clone(), numbers.clone())?;
        Ok(Self { disk, directory, files, reader: Mutex::default(), numbers })
    }

    /// The numbers of the swap files.
    pub fn files(&self) -> &[u64] {
        &self.numbers
    }

    /// The number of the file that holds a batch.
    pub fn file_of(batch: &Batch) -> u64 {
        batch.id.file()
    }

    /// The path of a file.
    pub fn path(&self, file: u64) -> PathBuf {
        Disk::numbered_path(&self.directory, file, EXTENSION)
    }

    /// What is wrong with a file's header, which costs no item.
    pub fn header_damage(&self, file: u64) -> Result<Option<StorageError>, StorageError> {
        FORMAT.header_damage(&self.disk.open(&self.path(file), OpenMode::Read)?)
    }

    /// Gives a file a sound header.
    pub fn mend_header(&self, file: u64) -> Result<(), StorageError> {
        FORMAT.mend_header(&self.disk.open(&self.path(file), OpenMode::Write)?, file)
    }

    /// Reads the item at `origin`.
    pub fn read_item<T: Item>(&self, origin: Origin) -> Result<T, StorageError> {
        self.reader.lock().item(&*self.files.reader(origin.batch)?, origin)
    }

    /// Shows `keep` each item that a batch still holds, a block at a time. Those that it refuses,
    /// and those that damage has taken, are removed from the summary; the latter are returned.
    pub fn sift<T: Item, E: From<StorageError>>(
        &self,
        batch: &mut Batch,
        mut keep: impl FnMut(T) -> Result<bool, E>,
    ) -> Result<Vec<Loss>, E> {
        let (id, mut losses, mut kept_payload) = (batch.id, Vec::new(), 0_u64);
        let mut give_up =
            |batch: &mut Batch, indices: std::ops::Range<u32>, payload, cause: StorageError| {
                if !cause.is_damage() {
                    return Err(cause);
                }
                let items = batch.remove(indices.clone(), 0).into();
                losses.extend((items > 0).then_some(Loss {
                    batch: id,
                    indices,
                    items,
                    payload,
                    cause,
                }));
                Ok(())
            };
        let opened = self.files.reader(id);
        match opened.and_then(|file| Ok((self.reader.lock().table(&file, id)?, file))) {
            Err(cause) => give_up(batch, 0..batch.count, batch.payload_left, cause)?,
            Ok((table, file)) => {
                for block in &table {
                    let (mut items, indices) = (Vec::new(), block.indices.clone());
                    let read = self.reader.lock().block(
                        (&file, id),
                        block,
                        &batch.gone,
                        |index, _, item: T| {
                            items.extend((index < batch.count).then_some((index, item)));
                            true
                        },
                    );
                    if let Err(cause) = read {
                        give_up(batch, indices, block.payload, cause)?;
                        continue;
                    }
                    for (index, item) in items {
                        let payload = item.payload_size();
                        match keep(item)? {
                            true => kept_payload = kept_payload.saturating_add(payload),
                            false => _ = batch.remove(index..index + 1, 0),
                        }
                    }
                }
                let absent = table.last().map_or(0, |block| block.indices.end)..batch.count;
                give_up(batch, absent, 0, file.damaged(id.offset(), "it has too few items"))?;
            }
        }
        batch.payload_left = kept_payload;
        Ok(losses)
    }
}
