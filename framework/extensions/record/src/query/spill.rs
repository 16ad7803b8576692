//! The files to which SQLite spills a sort or an intermediate table, held to a limit.
//!
//! SQLite has no setting for that, so it is given a file system of these files alone.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Once;

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file};
use stoplog_api::ProcessError;

pub(crate) const PROPERTY: &str = "Maximum Spill Size";
const NAME: &CStr = c"stoplog-spill";
/// The volume's free space is looked at again after this many bytes.
const BETWEEN_LOOKS: u64 = 1 << 20;

/// What the running query has spilled. SQLite does all of a query's work on the calling thread.
#[derive(Default)]
struct Account {
    limit: u64,
    used: u64,
    since_look: u64,
    /// Why a file failed, which SQLite could pass on only as a code.
    error: Option<ProcessError>,
}

thread_local!(static ACCOUNT: RefCell<Account> = RefCell::default());

/// Not `/tmp`, which is often memory.
fn directory() -> PathBuf {
    std::env::var_os("TMPDIR").map_or_else(|| "/var/tmp".into(), PathBuf::from)
}

impl Account {
    /// A query leaves as much free as it takes, so that no number of them can fill the volume.
    fn charge(
        &mut self,
        bytes: u64,
        free: impl FnOnce() -> io::Result<u64>,
    ) -> Result<(), ProcessError> {
        (self.used, self.since_look) = (self.used + bytes, self.since_look + bytes);
        let over =
            |what| Err(ProcessError::OverLimit(format!("the query spills more than {what}")));
        if self.used > self.limit {
            return over(format!("{} bytes ({PROPERTY})", self.limit));
        } else if self.since_look >= BETWEEN_LOOKS {
            self.since_look = 0;
            if self.used > free()? {
                let (used, directory) = (self.used, directory());
                return over(format!(
                    "{used} bytes, half of what is free in {directory:?} (TMPDIR)"
                ));
            }
        }
        Ok(())
    }
}

/// Runs a query that may spill `limit` bytes at once.
pub(super) fn within<T>(limit: u64, query: impl FnOnce() -> T) -> Result<T, ProcessError> {
    ACCOUNT.set(Account { limit, ..Account::default() });
    let result = query();
    ACCOUNT.take().error.map_or(Ok(result), Err)
}

/// The name by which a connection asks for these files.
pub(super) fn file_system() -> &'static CStr {
    static REGISTERED: Once = Once::new();
    // SAFETY: the system's own file system lives for ever, as its copy does. The methods that the
    // copy inherits, for time and randomness, do not depend on which of the two they are given.
    REGISTERED.call_once(|| unsafe {
        if let Some(system) = ffi::sqlite3_vfs_find(std::ptr::null()).as_ref() {
            let own = ffi::sqlite3_vfs {
                szOsFile: size_of::<Spill>() as c_int,
                zName: NAME.as_ptr(),
                xOpen: Some(open),
                ..*system
            };
            ffi::sqlite3_vfs_register(Box::leak(Box::new(own)), 0);
        }
    });
    NAME
}

#[repr(C)]
struct Spill {
    base: sqlite3_file,
    /// It has no name, so not even a crash leaves it behind.
    file: File,
    size: u64,
}

impl Spill {
    fn resize(&mut self, size: u64) -> Result<(), ProcessError> {
        let (old, file) = (std::mem::replace(&mut self.size, size), &self.file);
        let free = || Ok(rustix::fs::fstatvfs(file).map(|it| it.f_bavail * it.f_frsize)?);
        ACCOUNT.with_borrow_mut(|account| {
            account.used = account.used.saturating_sub(old.saturating_sub(size));
            if size > old { account.charge(size - old, free) } else { Ok(()) }
        })
    }
}

fn code(result: Result<(), ProcessError>) -> c_int {
    let error = match result {
        Ok(()) => return SQLITE_OK,
        Err(ProcessError::Io(cause)) => {
            let directory = directory();
            io::Error::other(format!("the query cannot spill to {directory:?} (TMPDIR): {cause}"))
                .into()
        }
        Err(other) => other,
    };
    ACCOUNT.with_borrow_mut(|account| _ = account.error.get_or_insert(error));
    ffi::SQLITE_IOERR
}

unsafe extern "C" fn open(
    _: *mut ffi::sqlite3_vfs,
    _: ffi::sqlite3_filename,
    place: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `place` has `szOsFile` bytes, aligned to 8, and `granted` is valid unless it is null.
    // SQLite calls no method on a file whose `pMethods` is null.
    unsafe {
        (*place).pMethods = std::ptr::null();
        granted.as_mut().into_iter().for_each(|granted| *granted = flags);
        code(tempfile::tempfile_in(directory()).map_err(Into::into).map(|file| {
            let base = sqlite3_file { pMethods: &METHODS };
            place.cast::<Spill>().write(Spill { base, file, size: 0 });
        }))
    }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    // SAFETY: `open` put a `Spill` there, and this is SQLite's last use of it.
    code(unsafe { file.cast::<Spill>().read() }.resize(0))
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    to: *mut c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: `open` put a `Spill` there. `to` has `length` bytes, which are initialized here.
    let (spill, buffer) = unsafe {
        to.cast::<u8>().write_bytes(0, length as usize);
        (&*file.cast::<Spill>(), std::slice::from_raw_parts_mut(to.cast::<u8>(), length as usize))
    };
    let there = spill.size.saturating_sub(at as u64).min(length as u64) as usize;
    match code(spill.file.read_exact_at(&mut buffer[..there], at as u64).map_err(Into::into)) {
        SQLITE_OK if there < buffer.len() => ffi::SQLITE_IOERR_SHORT_READ,
        other => other,
    }
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    from: *const c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: `open` put a `Spill` there, which one thread uses, and `from` has `length` bytes.
    let (spill, bytes) = unsafe {
        (&mut *file.cast::<Spill>(), std::slice::from_raw_parts(from.cast::<u8>(), length as usize))
    };
    let charged = spill.resize(spill.size.max(at as u64 + length as u64));
    code(charged.and_then(|()| Ok(spill.file.write_all_at(bytes, at as u64)?)))
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, size: i64) -> c_int {
    // SAFETY: `open` put a `Spill` there, which one thread uses.
    let spill = unsafe { &mut *file.cast::<Spill>() };
    code(spill.resize(size as u64).and_then(|()| Ok(spill.file.set_len(size as u64)?)))
}

unsafe extern "C" fn size(file: *mut sqlite3_file, size: *mut i64) -> c_int {
    // SAFETY: `open` put a `Spill` there, and `size` is valid.
    unsafe { *size = (*file.cast::<Spill>()).size as i64 };
    SQLITE_OK
}

unsafe extern "C" fn is_reserved(_: *mut sqlite3_file, answer: *mut c_int) -> c_int {
    // SAFETY: `answer` is valid.
    unsafe { *answer = 0 };
    SQLITE_OK
}

/// Nobody else sees the file and nothing needs it after a crash, so it is neither locked nor synced.
extern "C" fn needless(_: *mut sqlite3_file, _: c_int) -> c_int {
    SQLITE_OK
}

extern "C" fn control(_: *mut sqlite3_file, _: c_int, _: *mut c_void) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn no_characteristics(_: *mut sqlite3_file) -> c_int {
    0
}

/// Version 1 has no mapping of files, which would count as the node's memory.
static METHODS: ffi::sqlite3_io_methods = ffi::sqlite3_io_methods {
    iVersion: 1,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(needless),
    xFileSize: Some(size),
    xLock: Some(needless),
    xUnlock: Some(needless),
    xCheckReservedLock: Some(is_reserved),
    xFileControl: Some(control),
    xSectorSize: None,
    xDeviceCharacteristics: Some(no_characteristics),
    xShmMap: None,
    xShmLock: None,
    xShmBarrier: None,
    xShmUnmap: None,
    xFetch: None,
    xUnfetch: None,
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_leaves_half_of_the_volume_free() {
        let (mut account, volume) = (Account { limit: u64::MAX, ..Account::default() }, 64 << 20);
        let refusal = (1..=volume / 4096)
            .find_map(|pages| account.charge(4096, || Ok(volume - pages * 4096)).err());
        assert!(refusal.is_some_and(|it| it.to_string().contains("half of what is free")));
        assert_eq!(account.used, volume / 2 + BETWEEN_LOOKS);
    }
}
