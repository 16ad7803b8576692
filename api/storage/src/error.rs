use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::Errno;

/// A failure of the disk, or of what is on it. It always names the file.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The operating system refused or failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was tried, such as `write`.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },
    /// Stored bytes are not the ones that were written.
    #[error("{} is damaged at offset {offset}: {reason}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where the bad frame or header starts.
        offset: u64,
        /// What is wrong there.
        reason: String,
    },
    /// The file was written in a format that this build does not know.
    #[error(
        "{} has format version {found}, but this build reads up to version {supported}; \
         open it with the newer Stoplog that wrote it",
        path.display()
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The newest version that this build reads.
        supported: u32,
    },
    /// Another process, or another store in this one, is using the directory.
    #[error("{} is in use by another process; stop that one or use another directory", .0.display())]
    Locked(PathBuf),
}

impl StorageError {
    /// The operating system's kind of error, if that is where it came from.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }

    /// Whether the file or directory does not exist.
    pub fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }

    /// Whether stored bytes are wrong or missing.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    /// Whether the process or the system has too many open files.
    pub fn is_out_of_descriptors(&self) -> bool {
        let Self::Io { cause, .. } = self else { return false };
        matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE))
    }

    /// Whether the volume or the user's quota is full.
    pub fn is_full(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }
}

impl From<StorageError> for io::Error {
    fn from(error: StorageError) -> Self {
        Self::new(error.io_kind().unwrap_or(io::ErrorKind::InvalidData), error)
    }
}
