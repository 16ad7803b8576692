//! The operations that a file system must offer.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

/// How to open a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenMode {
    /// An existing file, to read.
    Read,
    /// An existing file, to read and write.
    Write,
    /// A file that must not exist yet, to read and write.
    CreateNew,
}

/// What a name in a directory stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Link,
    /// A device, socket or pipe.
    Other,
}

/// One name in a directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DirEntry {
    /// The name, without its directory.
    pub name: OsString,
    /// What it stands for.
    pub kind: EntryKind,
}

/// What is known about a file or directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metadata {
    /// What it is.
    pub kind: EntryKind,
    /// Its length in bytes.
    pub len: u64,
    /// The bytes that it takes on the volume, which holes do not.
    pub allocated: u64,
    /// When its content last changed.
    pub modified: SystemTime,
    /// When its content or anything else about it last changed. No program can set this back.
    pub changed: SystemTime,
    /// When it was last read, as far as the file system keeps track.
    pub accessed: SystemTime,
    /// When it was created, if the file system knows.
    pub created: Option<SystemTime>,
    /// Its volume and inode: equal for all names of one file.
    pub identity: (u64, u64),
    /// Its permission bits, such as `0o644`.
    pub mode: u32,
    /// The number of its owner.
    pub owner: u32,
    /// The number of its group.
    pub group: u32,
}

/// The parts of [`Metadata`] to set. What is `None` stays as it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MetadataChange {
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    pub modified: Option<SystemTime>,
}

/// The size of a volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Space {
    /// Equal for all paths on one volume.
    pub volume: u64,
    /// All its bytes.
    pub total: u64,
    /// The bytes that this process could still write.
    pub available: u64,
}

/// A part of a file, in memory until it is dropped.
pub type Window = Box<dyn AsRef<[u8]> + Send + Sync>;

/// A file system. A new, renamed or removed name survives a power cut only after
/// [`sync_directory`](Self::sync_directory) on the directory that holds it.
pub trait FileSystem: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn File>>;
    /// Removes a file's name. Open handles keep working.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Renames atomically. If `to` exists it is replaced, or else `AlreadyExists` is returned.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;
    /// Creates one directory in an existing one.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(
        &self,
        path: &Path,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<DirEntry>> + Send>>;
    /// Gives a file a second name, which must be free. May be `Unsupported`.
    fn link(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Describes what `path` leads to, following links.
    fn metadata(&self, path: &Path) -> io::Result<Metadata>;
    /// Makes a directory's names durable.
    #[track_caller]
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Measures the volume that holds `path`.
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// Like [`File::change_metadata`], for a directory.
    fn change_metadata(&self, _path: &Path, _change: &MetadataChange) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Fails if this process may not add and remove names in a directory.
    fn check_writable(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// An open file. Written bytes survive a power cut only after [`sync`](Self::sync).
pub trait File: Debug + Send + Sync {
    /// Reads some bytes at `offset`; none at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes some bytes at `offset`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Its [`Metadata::identity`].
    fn identity(&self) -> io::Result<(u64, u64)>;
    /// Cuts the file short, or extends it with zeros.
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Takes space on the volume for the first `size` bytes, extending the file with zeros.
    fn allocate(&self, size: u64) -> io::Result<()> {
        write_zeros(self, size)
    }
    /// Makes the bytes and the length durable. After a failure, unsynced bytes may be gone even
    /// though a later call succeeds.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Frees the space of a range, which then reads as zeros. May be `Unsupported`.
    fn punch_hole(&self, offset: u64, len: u64) -> io::Result<()>;
    /// Maps a range of a sealed file: one that nothing will write to or cut short again.
    fn map(&self, offset: u64, len: usize) -> io::Result<Window>;
    /// Takes an exclusive lock until the file is closed; `false` if another holds it.
    fn try_lock(&self) -> io::Result<bool>;
    /// Sets permissions, owner, group or modification time.
    fn change_metadata(&self, _change: &MetadataChange) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Like [`sync`](Self::sync), and also makes changed metadata durable.
    #[track_caller]
    fn sync_all(&self) -> io::Result<()> {
        self.sync()
    }
    /// Hints that the file is complete, will be synced soon and will not be read. Files that all
    /// got this hint before the first sync share much of the cost.
    fn start_sync(&self) {}
    /// Says that a synced range will not be read soon, so that the system need not cache it. A
    /// length of 0 reaches to the end.
    fn uncache(&self, _offset: u64, _len: u64) {}
}

/// The writes that fill a range of a file with zeros, each as its bytes and offset. They end at
/// multiples of `piece`, which is at most 64 KiB.
pub fn zeros(range: Range<u64>, piece: u64) -> impl Iterator<Item = (&'static [u8], u64)> {
    static ZEROS: [u8; 64 << 10] = [0; _];
    let (mut start, piece) = (range.start, piece.clamp(1, ZEROS.len() as u64));
    std::iter::from_fn(move || {
        let len = (piece - start % piece).min(range.end.saturating_sub(start));
        start += len;
        (len > 0).then(|| (&ZEROS[..len as usize], start - len))
    })
}

/// Allocates where the file system has no quicker way.
pub(crate) fn write_zeros(file: &(impl File + ?Sized), size: u64) -> io::Result<()> {
    let (zeros, mut end) = (vec![0; 1 << 20], file.size()?);
    while end < size {
        match file.write_at(&zeros[..(size - end).min(1 << 20) as usize], end)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => end += written as u64,
        }
    }
    Ok(())
}
