//! The disk as Stoplog's stores see it.
//!
//! Every store does its I/O through a [`Disk`], so that tests can put a simulated one in its
//! place, and keeps its bytes in checksummed [`frame`]s behind a [`FileFormat`] header.
//!
//! ```
//! use stoplog_storage::{Disk, OpenMode, frame};
//!
//! # let dir = tempfile::tempdir()?;
//! let disk = Disk::real();
//! let _lock = disk.lock_directory(dir.path())?;
//! let file = disk.open(&dir.path().join("greeting"), OpenMode::CreateNew)?;
//! let mut bytes = Vec::new();
//! frame::append(&mut bytes, 7, |payload| payload.extend_from_slice(b"hello"));
//! file.write_all_at(&bytes, 0)?;
//! file.sync()?;
//! disk.sync_directory(dir.path())?;
//! assert_eq!(frame::split(&bytes, 7)?.0, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod block;
mod disk;
mod error;
mod format;
pub mod frame;
mod real;
mod seam;
#[cfg(feature = "sim")]
pub mod sim;

pub use disk::{DirectoryLock, Disk, DiskFile};
pub use error::StorageError;
pub use format::FileFormat;
pub use seam::{
    DirEntry, EntryKind, File, FileSystem, Metadata, MetadataChange, OpenMode, Space, Window, zeros,
};
