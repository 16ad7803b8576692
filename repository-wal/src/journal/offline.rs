//! Journal files whose header may be damaged.

use std::path::Path;
use std::sync::Arc;

use stoplog_storage::{Disk, FileFormat, OpenMode, StorageError};

use super::frame::FrameReader;
use super::{FIRST_OFFSET, FORMAT, JournalFile, NO_CHECKPOINT};
use crate::{Cost, Damage};

impl JournalFile {
    /// Opens a file only to read it. No frame can be verified without the header's salt, which is
    /// still known if one bit has flipped or if the damage is elsewhere in the header.
    pub(crate) fn open_to_read(
        disk: &Disk,
        path: &Path,
    ) -> Result<(Arc<Self>, Option<Damage>), StorageError> {
        let file = disk.open_needed(path, OpenMode::Read)?;
        let cause = FORMAT.header_damage(&file)?;
        let mut header = [0; FileFormat::HEADER_LEN];
        file.read_at(&mut header, 0)?;
        let stored = u64::from_le_bytes(std::array::from_fn(|index| header[12 + index]));
        let fits = |salt: &u64| {
            let bytes = FORMAT.header(*salt).into_iter().zip(header);
            bytes.map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() <= 1
        };
        let salt = [stored].into_iter().chain((0..64).map(|bit| stored ^ 1 << bit)).find(fits);
        let journal = Self { file, salt: salt.unwrap_or(stored) };
        let is_known = salt.is_some() || FrameReader::new(&journal).header(FIRST_OFFSET)?.is_some();
        let cost = if is_known { Cost::Nothing } else { Cost::Journal };
        Ok((Arc::new(journal), cause.map(|cause| Damage { cause, cost })))
    }

    /// Fails unless the file is as a log without a checkpoint leaves it.
    pub(crate) fn check_unused(disk: &Disk, path: &Path) -> Result<(), StorageError> {
        let file = match disk.open(path, OpenMode::Read) {
            Err(error) if error.is_not_found() => return Ok(()),
            file => file?,
        };
        FORMAT.header_damage(&file)?;
        if file.size()? > FIRST_OFFSET { Err(file.damaged(0, NO_CHECKPOINT)) } else { Ok(()) }
    }

    /// Empties a file whose frames are no longer needed, and gives it a sound header.
    pub(crate) fn reset(disk: &Disk, path: &Path) -> Result<(), StorageError> {
        let file = disk.open(path, OpenMode::Write)?;
        file.set_size(FIRST_OFFSET)?;
        FORMAT.mend_header(&file, fastrand::u64(..))
    }
}
