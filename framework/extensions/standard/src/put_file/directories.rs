//! Output directories that exist and would survive a power cut.

use std::collections::HashSet;
use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, EntryKind, MetadataChange, StorageError};

use super::Reason;
use super::settings::CREATE;

const MOST_REMEMBERED: usize = 1024;

pub(super) struct Directories {
    disk: Disk,
    may_create: bool,
    /// Those whose names, and whose ancestors' names, are known to be durable.
    durable: HashSet<PathBuf>,
}

impl Directories {
    pub(super) fn new(disk: Disk, may_create: bool) -> Self {
        Self { disk, may_create, durable: HashSet::new() }
    }

    /// Directories that this creates get the owner and permissions of the file that needs them.
    pub(super) fn prepare(&mut self, path: &Path, file: &MetadataChange) -> Result<(), Reason> {
        if self.exists(path)? && (!self.may_create || self.durable.contains(path)) {
            return Ok(());
        }
        if !self.may_create {
            return Err(
                format!("{} does not exist, and '{CREATE}' is false", path.display()).into()
            );
        }
        if self.durable.len() > MOST_REMEMBERED {
            self.durable.clear();
        }
        let lineage: Vec<_> = path.ancestors().filter(|path| path.file_name().is_some()).collect();
        for directory in lineage.into_iter().rev() {
            if !self.exists(directory)? {
                self.durable.remove(directory);
                self.create(directory, file)?;
            } else if !self.durable.contains(directory) {
                self.adopt(directory)?;
            }
            self.durable.insert(directory.to_owned());
        }
        Ok(())
    }

    fn exists(&self, path: &Path) -> Result<bool, Reason> {
        match self.disk.metadata(path) {
            Ok(found) if found.kind == EntryKind::Directory => Ok(true),
            Ok(_) => Err(format!("{} is not a directory", path.display()).into()),
            Err(cause) if cause.is_not_found() => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    fn create(&self, directory: &Path, file: &MetadataChange) -> Result<(), StorageError> {
        self.disk.create_directories(directory)?;
        // Whoever may read or write the file must be able to reach it.
        let mode = file.mode.map(|mode| mode | (mode >> 1 | mode >> 2) & 0o111);
        match (MetadataChange { mode, modified: None, ..*file }) {
            change if change == MetadataChange::default() => Ok(()),
            change => self.disk.change_metadata(directory, &change),
        }
    }

    /// An earlier run may have created the directory and died before it synced the name. It did
    /// not do so in a parent that cannot be opened or synced at all.
    fn adopt(&self, directory: &Path) -> Result<(), StorageError> {
        let parent = directory.parent().filter(|parent| !parent.as_os_str().is_empty());
        self.disk.sync_directory(parent.unwrap_or(Path::new("."))).or_else(|cause| {
            match cause.io_kind() {
                Some(PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported) => Ok(()),
                _ => Err(cause),
            }
        })
    }
}
