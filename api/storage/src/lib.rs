#![doc = include_str!("../README.md")]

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
