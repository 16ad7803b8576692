//! Where exported files go.

use std::path::PathBuf;

use stoplog_storage::Disk;

use crate::ExportError;

/// A place for files.
pub trait Target: Send {
    /// Stores a whole file durably, in place of any with this name.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), ExportError>;
}

/// A directory, which is created if need be.
#[derive(Debug, Clone)]
pub struct Directory {
    /// The file system.
    pub disk: Disk,
    /// The directory.
    pub path: PathBuf,
}

impl Target for Directory {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), ExportError> {
        self.disk.create_directories(&self.path)?;
        Ok(self.disk.replace_file(&self.path.join(name), &bytes, None)?)
    }
}
