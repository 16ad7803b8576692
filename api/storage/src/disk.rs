//! The seam with whole reads and writes, and with errors that name the file.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::real::RealFileSystem;
use crate::{
    DirEntry, EntryKind, File, FileSystem, Metadata, MetadataChange, OpenMode, Space, StorageError,
    Window,
};

const LOCK_FILE: &str = "lock";
const CHANGE_METADATA: &str = "set the permissions, owner or time of";

/// A shared handle to a file system.
#[derive(Debug, Clone)]
pub struct Disk(Arc<dyn FileSystem>);

/// Keeps others out of a directory until it is dropped or the process dies.
#[derive(Debug)]
pub struct DirectoryLock {
    _file: DiskFile,
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StorageError {
    move |cause| StorageError::Io { action, path: path.to_owned(), cause: Arc::new(cause) }
}

fn parent_of(path: &Path) -> Option<&Path> {
    path.parent().map(|parent| if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
}

fn numbered_name(number: u64, extension: &str) -> String {
    format!("{number:012}.{extension}")
}

impl Default for Disk {
    fn default() -> Self {
        Self::real()
    }
}

impl Disk {
    /// The operating system's file system.
    pub fn real() -> Self {
        Self(Arc::new(RealFileSystem))
    }

    /// Any other file system.
    pub fn new(file_system: Arc<dyn FileSystem>) -> Self {
        Self(file_system)
    }

    /// See [`FileSystem::open`].
    pub fn open(&self, path: &Path, mode: OpenMode) -> Result<DiskFile, StorageError> {
        let action = if mode == OpenMode::CreateNew { "create" } else { "open" };
        let file = self.0.open(path, mode).map_err(failed(action, path))?;
        Ok(DiskFile { path: path.to_owned(), file })
    }

    /// Removes a file; one that is already gone is no error.
    pub fn remove_file(&self, path: &Path) -> Result<(), StorageError> {
        match self.0.remove_file(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(failed("remove", path)),
        }
    }

    /// Renames atomically, replacing `to`.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<(), StorageError> {
        self.0.rename(from, to, true).map_err(failed("rename a file to", to))
    }

    /// Renames atomically, or fails with `AlreadyExists`.
    pub fn rename_new(&self, from: &Path, to: &Path) -> Result<(), StorageError> {
        self.0.rename(from, to, false).map_err(failed("rename a file to", to))
    }

    /// Gives a small file these bytes, durably. A crash leaves it as it was or as it is to be, and
    /// perhaps a hidden file beside it, which the next call removes. `mode` is its permissions.
    pub fn replace_file(
        &self,
        path: &Path,
        bytes: &[u8],
        mode: Option<u32>,
    ) -> Result<(), StorageError> {
        let name = path.file_name().unwrap_or_default().display();
        let unfinished = path.with_file_name(format!(".{name}.tmp"));
        self.remove_file(&unfinished)?;
        let file = self.open(&unfinished, OpenMode::CreateNew)?;
        let write = || {
            if mode.is_some() {
                file.change_metadata(&MetadataChange { mode, ..MetadataChange::default() })?;
            }
            file.write_all_at(bytes, 0)?;
            file.sync_all()?;
            self.rename(&unfinished, path)
        };
        write().inspect_err(|_| drop(self.remove_file(&unfinished)))?;
        self.sync_directory(parent_of(path).unwrap_or(path))
    }

    /// Makes a directory that only its owner can enter, so that nobody else can open a new file in
    /// it before that has its own permissions.
    pub fn create_private_directory(&self, path: &Path) -> Result<(), StorageError> {
        self.create_directories(path)?;
        self.change_metadata(path, &MetadataChange { mode: Some(0o700), ..Default::default() })
    }

    /// See [`FileSystem::link`].
    pub fn link(&self, from: &Path, to: &Path) -> Result<(), StorageError> {
        self.0.link(from, to).map_err(failed("link a file to", to))
    }

    /// Makes sure that a directory and its parents exist and would survive a power cut.
    pub fn create_directories(&self, path: &Path) -> Result<(), StorageError> {
        let Some(parent) = parent_of(path) else { return Ok(()) };
        let refused = failed("create the directory", path);
        match self.0.metadata(path) {
            // Whoever created it may have died before syncing. A parent that this process cannot
            // open or write is not one in which it created anything.
            Ok(found) if found.kind == EntryKind::Directory => {
                use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
                self.sync_directory(parent).or_else(|error| match error.io_kind() {
                    Some(PermissionDenied | ReadOnlyFilesystem | InvalidInput) => Ok(()),
                    _ => Err(error),
                })
            }
            Ok(_) => Err(refused(ErrorKind::NotADirectory.into())),
            // Each level is durable before the next is made, so only the deepest is ever in doubt.
            Err(cause) if cause.kind() == ErrorKind::NotFound && parent != path => {
                self.create_directories(parent)?;
                match self.0.create_directory(path) {
                    Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(refused(cause)),
                    _ => self.sync_directory(parent),
                }
            }
            Err(cause) => Err(refused(cause)),
        }
    }

    /// See [`FileSystem::list`].
    pub fn list(
        &self,
        path: &Path,
    ) -> Result<impl Iterator<Item = Result<DirEntry, StorageError>> + Send + use<>, StorageError>
    {
        let entries = self.0.list(path).map_err(failed("list", path))?;
        let path = path.to_owned();
        Ok(entries.map(move |entry| entry.map_err(failed("list", &path))))
    }

    /// The numbers of the files that [`numbered_path`](Self::numbered_path) names, in rising order.
    pub fn list_numbered(&self, path: &Path, extension: &str) -> Result<Vec<u64>, StorageError> {
        let mut numbers = Vec::new();
        for entry in self.list(path)? {
            let name = entry?.name;
            let number = name.to_str().and_then(|name| name.split_once('.')?.0.parse().ok());
            // A stray `7.log` is not file 7, which could then not be opened.
            numbers.extend(number.filter(|number| name == *numbered_name(*number, extension)));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The path of a file that [`list_numbered`](Self::list_numbered) finds.
    pub fn numbered_path(directory: &Path, number: u64, extension: &str) -> PathBuf {
        directory.join(numbered_name(number, extension))
    }

    /// See [`FileSystem::metadata`].
    pub fn metadata(&self, path: &Path) -> Result<Metadata, StorageError> {
        self.0.metadata(path).map_err(failed("inspect", path))
    }

    /// See [`FileSystem::change_metadata`].
    pub fn change_metadata(
        &self,
        path: &Path,
        change: &MetadataChange,
    ) -> Result<(), StorageError> {
        self.0.change_metadata(path, change).map_err(failed(CHANGE_METADATA, path))
    }

    /// See [`FileSystem::check_writable`].
    pub fn check_writable(&self, path: &Path) -> Result<(), StorageError> {
        self.0.check_writable(path).map_err(failed("add or remove files in", path))
    }

    /// See [`FileSystem::sync_directory`].
    #[track_caller]
    pub fn sync_directory(&self, path: &Path) -> Result<(), StorageError> {
        self.0.sync_directory(path).map_err(failed("sync the directory", path))
    }

    /// See [`FileSystem::space`].
    pub fn space(&self, path: &Path) -> Result<Space, StorageError> {
        self.0.space(path).map_err(failed("measure the volume of", path))
    }

    /// Creates a directory if need be and locks it, or fails with [`StorageError::Locked`].
    pub fn lock_directory(&self, path: &Path) -> Result<DirectoryLock, StorageError> {
        self.create_directories(path)?;
        let lock_path = path.join(LOCK_FILE);
        let file = match self.open(&lock_path, OpenMode::CreateNew) {
            Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => {
                self.open(&lock_path, OpenMode::Write)
            }
            result => result,
        }?;
        DirectoryLock::take(file, path)
    }

    /// Locks a directory without creating anything. One that has no lock file is not in use.
    pub fn lock_existing(&self, path: &Path) -> Result<Option<DirectoryLock>, StorageError> {
        let lock_path = path.join(LOCK_FILE);
        // NFS grants the lock only to a writer, and a read-only volume has none.
        let file = self.open(&lock_path, OpenMode::Write);
        match file.or_else(|_| self.open(&lock_path, OpenMode::Read)) {
            Err(error) if error.is_not_found() => Ok(None),
            file => DirectoryLock::take(file?, path).map(Some),
        }
    }

    /// Opens a file that other records refer to, so that its absence is damage.
    pub fn open_needed(&self, path: &Path, mode: OpenMode) -> Result<DiskFile, StorageError> {
        self.open(path, mode).map_err(|error| match error.is_not_found() {
            true => {
                let (path, reason) = (path.to_owned(), "the file is missing".to_owned());
                StorageError::Damaged { path, offset: 0, reason }
            }
            false => error,
        })
    }
}

impl DirectoryLock {
    fn take(file: DiskFile, directory: &Path) -> Result<Self, StorageError> {
        match file.file.try_lock().map_err(failed("lock", &file.path))? {
            true => Ok(Self { _file: file }),
            false => Err(StorageError::Locked(directory.to_owned())),
        }
    }
}

/// An open file that knows its path.
#[derive(Debug)]
pub struct DiskFile {
    path: PathBuf,
    file: Box<dyn File>,
}

impl DiskFile {
    /// The path under which it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills `buffer` from `offset`, or as much of it as the file holds, and says how much.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, StorageError> {
        // No file reaches this far, and the kernel calls such an offset invalid, not past the end.
        if i64::try_from(offset.saturating_add(buffer.len() as u64)).is_err() {
            return Ok(0);
        }
        let mut filled = 0;
        while filled < buffer.len() {
            match self.file.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(failed("read", &self.path)(cause)),
            }
        }
        Ok(filled)
    }

    /// Fills `buffer` from `offset`. A file that ends before that is damaged.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), StorageError> {
        if self.read_at(buffer, offset)? < buffer.len() {
            return Err(self.damaged(offset, "the file ends early"));
        }
        Ok(())
    }

    /// Like [`read_exact_at`](Self::read_exact_at), for a length that was read from the disk.
    /// `buffer` grows large only if the file has that much.
    pub fn read_into(
        &self,
        buffer: &mut Vec<u8>,
        offset: u64,
        len: usize,
    ) -> Result<(), StorageError> {
        if len > 1 << 20 && offset.saturating_add(len as u64) > self.size()? {
            return Err(self.damaged(offset, "the file ends early"));
        }
        buffer.resize(len, 0);
        self.read_exact_at(buffer, offset)
    }

    /// Writes all of `bytes` at `offset`. After an error, any part of them may be in the file.
    pub fn write_all_at(&self, mut bytes: &[u8], mut offset: u64) -> Result<(), StorageError> {
        while !bytes.is_empty() {
            match self.file.write_at(bytes, offset) {
                Ok(0) => return Err(failed("write", &self.path)(ErrorKind::WriteZero.into())),
                Ok(count) => (bytes, offset) = (&bytes[count..], offset + count as u64),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(failed("write", &self.path)(cause)),
            }
        }
        Ok(())
    }

    /// See [`File::size`].
    pub fn size(&self) -> Result<u64, StorageError> {
        self.file.size().map_err(failed("inspect", &self.path))
    }

    /// See [`File::identity`].
    pub fn identity(&self) -> Result<(u64, u64), StorageError> {
        self.file.identity().map_err(failed("inspect", &self.path))
    }

    /// See [`File::set_size`].
    pub fn set_size(&self, size: u64) -> Result<(), StorageError> {
        self.file.set_size(size).map_err(failed("resize", &self.path))
    }

    /// See [`File::allocate`].
    pub fn allocate(&self, size: u64) -> Result<(), StorageError> {
        self.file.allocate(size).map_err(failed("take space for", &self.path))
    }

    /// See [`File::sync`].
    #[track_caller]
    pub fn sync(&self) -> Result<(), StorageError> {
        self.file.sync().map_err(failed("sync", &self.path))
    }

    /// See [`File::sync_all`].
    #[track_caller]
    pub fn sync_all(&self) -> Result<(), StorageError> {
        self.file.sync_all().map_err(failed("sync", &self.path))
    }

    /// See [`File::start_sync`].
    pub fn start_sync(&self) {
        self.file.start_sync();
    }

    /// See [`File::uncache`].
    pub fn uncache(&self, offset: u64, len: u64) {
        self.file.uncache(offset, len);
    }

    /// See [`File::change_metadata`].
    pub fn change_metadata(&self, change: &MetadataChange) -> Result<(), StorageError> {
        self.file.change_metadata(change).map_err(failed(CHANGE_METADATA, &self.path))
    }

    /// Frees the space of a range; `false` if the file system cannot.
    pub fn punch_hole(&self, offset: u64, len: u64) -> Result<bool, StorageError> {
        if len == 0 {
            return Ok(true);
        }
        match self.file.punch_hole(offset, len) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => Ok(false),
            Err(cause) => Err(failed("free space in", &self.path)(cause)),
        }
    }

    /// See [`File::map`].
    pub fn map(&self, offset: u64, len: usize) -> Result<Window, StorageError> {
        self.file.map(offset, len).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => self.damaged(offset, "the file ends early"),
            _ => failed("map", &self.path)(cause),
        })
    }

    /// The error for damage at `offset` in this file.
    pub fn damaged(&self, offset: u64, reason: impl Display) -> StorageError {
        StorageError::Damaged { path: self.path.clone(), offset, reason: reason.to_string() }
    }
}
