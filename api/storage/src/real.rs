//! The operating system's file system.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{Access, AtFlags, CWD, RenameFlags};
use rustix::io::Errno;

use crate::{
    DirEntry, EntryKind, File, FileSystem, Metadata, MetadataChange, OpenMode, Space, Window,
};

#[derive(Debug)]
pub(crate) struct RealFileSystem;

impl FileSystem for RealFileSystem {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn File>> {
        let mut options = fs::File::options();
        options.read(true).write(mode != OpenMode::Read).create_new(mode == OpenMode::CreateNew);
        Ok(Box::new(options.open(path)?))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(from, to);
        }
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS lacks the flag, but a link refuses an existing name just as atomically.
            Err(Errno::INVAL | Errno::NOSYS) => {
                fs::hard_link(from, to).and_then(|()| fs::remove_file(from))
            }
            result => Ok(result?),
        }
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(
        &self,
        path: &Path,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<DirEntry>> + Send>> {
        Ok(Box::new(fs::read_dir(path)?.map(|entry| {
            let entry = entry?;
            Ok(DirEntry { kind: kind(entry.file_type()?), name: entry.file_name() })
        })))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let metadata = fs::metadata(path)?;
        Ok(Metadata {
            kind: kind(metadata.file_type()),
            len: metadata.len(),
            allocated: metadata.blocks() * 512,
            modified: metadata.modified()?,
            changed: UNIX_EPOCH
                + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32),
            accessed: metadata.accessed()?,
            created: metadata.created().ok(),
            identity: (metadata.dev(), metadata.ino()),
            mode: metadata.mode() & 0o7777,
            owner: metadata.uid(),
            group: metadata.gid(),
        })
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let volume = rustix::fs::statvfs(path)?;
        Ok(Space {
            volume: fs::metadata(path)?.dev(),
            total: volume.f_blocks.saturating_mul(volume.f_frsize),
            available: volume.f_bavail.saturating_mul(volume.f_frsize),
        })
    }

    fn change_metadata(&self, path: &Path, change: &MetadataChange) -> io::Result<()> {
        fs::File::open(path)?.change_metadata(change)
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::accessat(CWD, path, Access::WRITE_OK | Access::EXEC_OK, AtFlags::EACCESS)?)
    }
}

fn kind(file_type: fs::FileType) -> EntryKind {
    if file_type.is_file() {
        EntryKind::File
    } else if file_type.is_dir() {
        EntryKind::Directory
    } else if file_type.is_symlink() {
        EntryKind::Link
    } else {
        EntryKind::Other
    }
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        // Not through libc, whose thread cancellation points show in a one-record commit.
        Ok(rustix::io::pwrite(self, bytes, offset)?)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn identity(&self) -> io::Result<(u64, u64)> {
        self.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, size) {
            Err(Errno::OPNOTSUPP) => crate::seam::write_zeros(self, size),
            result => Ok(result?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn punch_hole(&self, offset: u64, len: u64) -> io::Result<()> {
        use rustix::fs::FallocateFlags;
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(self, flags, offset, len)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn punch_hole(&self, _offset: u64, _len: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[allow(unsafe_code)]
    fn map(&self, offset: u64, len: usize) -> io::Result<Window> {
        if offset.saturating_add(len as u64) > self.size()? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range lies within the file, and only sealed files are mapped: their store
        // never changes them, and its directory lock keeps other nodes away.
        Ok(Box::new(unsafe { memmap2::MmapOptions::new().offset(offset).len(len).map(self)? }))
    }

    fn change_metadata(&self, change: &MetadataChange) -> io::Result<()> {
        if let Some(modified) = change.modified {
            self.set_modified(modified)?;
        }
        if let Some(mode) = change.mode {
            self.set_permissions(fs::Permissions::from_mode(mode))?;
        }
        // Last, since a file that was given away may no longer be this process's to change.
        if change.owner.is_some() || change.group.is_some() {
            std::os::unix::fs::fchown(self, change.owner, change.group)?;
        }
        Ok(())
    }

    fn sync_all(&self) -> io::Result<()> {
        fs::File::sync_all(self)
    }

    #[cfg(target_os = "linux")]
    fn start_sync(&self) {
        // Linux answers this advice by starting to write the dirty pages. The sync reports errors.
        self.uncache(0, 0);
    }

    #[cfg(target_os = "linux")]
    fn uncache(&self, offset: u64, len: u64) {
        let _ =
            rustix::fs::fadvise(self, offset, len.try_into().ok(), rustix::fs::Advice::DontNeed);
    }

    fn try_lock(&self) -> io::Result<bool> {
        match fs::File::try_lock(self) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}
