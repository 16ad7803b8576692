//! A file under its temporary name.

use std::io::ErrorKind;

use stoplog_storage::{Disk, DiskFile, MetadataChange, OpenMode, StorageError};

use super::Reason;
use super::settings::Target;

/// Dropping it removes the temporary file, whatever the reason.
pub(super) struct Staged<'a> {
    disk: &'a Disk,
    file: DiskFile,
    length: u64,
    is_published: bool,
}

impl<'a> Staged<'a> {
    pub(super) fn create(disk: &'a Disk, target: &Target) -> Result<Self, StorageError> {
        let create = || disk.open(&target.temporary, OpenMode::CreateNew);
        let file = match create() {
            Err(cause) if cause.io_kind() == Some(ErrorKind::AlreadyExists) => {
                disk.remove_file(&target.temporary).and_then(|()| create())
            }
            created => created,
        }?;
        let staged = Self { disk, file, length: 0, is_published: false };
        // Before the content, which must never be more widely readable than was asked.
        if let mode @ Some(_) = target.metadata.mode {
            staged.file.change_metadata(&MetadataChange { mode, ..MetadataChange::default() })?;
        }
        Ok(staged)
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn start_sync(&self) {
        self.file.start_sync();
    }

    pub(super) fn sync(&self, target: &Target) -> Result<(), StorageError> {
        if target.metadata == MetadataChange::default() {
            return self.file.sync();
        }
        self.file.change_metadata(&target.metadata)?;
        self.file.sync_all()
    }

    /// Gives the file its name; `false` if that is taken and may not be replaced.
    pub(super) fn publish(mut self, target: &Target, replace: bool) -> Result<bool, Reason> {
        if self.is_taken_over()? {
            return Err(format!("{} has been replaced", target.temporary.display()).into());
        }
        let rename = if replace { Disk::rename } else { Disk::rename_new };
        match rename(self.disk, &target.temporary, &target.path) {
            Ok(()) => self.is_published = true,
            Err(cause) if !replace && cause.io_kind() == Some(ErrorKind::AlreadyExists) => {}
            Err(cause) => return Err(cause.into()),
        }
        Ok(self.is_published)
    }

    /// A task that hung and was terminated may wake while its successor writes under that name.
    fn is_taken_over(&self) -> Result<bool, StorageError> {
        Ok(self.disk.metadata(self.file.path())?.identity != self.file.identity()?)
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        if !self.is_published && !self.is_taken_over().unwrap_or(false) {
            // If this fails too, the FlowFile's next delivery tries again.
            let _ = self.disk.remove_file(self.file.path());
        }
    }
}
