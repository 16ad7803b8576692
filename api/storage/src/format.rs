//! The header with which every file says what it is.

use crate::{DiskFile, StorageError};

/// A kind of file and the version of it that this build writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileFormat {
    /// The first eight bytes.
    pub magic: [u8; 8],
    /// Raised whenever an older build could misread the file.
    pub version: u32,
}

impl FileFormat {
    /// The length of a header.
    pub const HEADER_LEN: usize = 24;

    /// The header for a file. `identity` is the store's to choose, such as the file's number.
    pub fn header(&self, identity: u64) -> [u8; Self::HEADER_LEN] {
        let mut header = [0; Self::HEADER_LEN];
        header[..8].copy_from_slice(&self.magic);
        header[8..12].copy_from_slice(&self.version.to_le_bytes());
        header[12..20].copy_from_slice(&identity.to_le_bytes());
        let checksum = crc32c::crc32c(&header[..20]);
        header[20..].copy_from_slice(&checksum.to_le_bytes());
        header
    }

    /// What is wrong with a file's header, if it is damaged. A newer version is an error.
    pub fn header_damage(&self, file: &DiskFile) -> Result<Option<StorageError>, StorageError> {
        match self.read_header(file) {
            Ok(_) => Ok(None),
            Err(damage) if damage.is_damage() => Ok(Some(damage)),
            Err(error) => Err(error),
        }
    }

    /// Writes a header over a damaged one, and syncs it.
    pub fn mend_header(&self, file: &DiskFile, identity: u64) -> Result<(), StorageError> {
        file.write_all_at(&self.header(identity), 0)?;
        file.sync()
    }

    /// Checks a file's header and returns its identity.
    pub fn read_header(&self, file: &DiskFile) -> Result<u64, StorageError> {
        let mut header = [0; Self::HEADER_LEN];
        file.read_exact_at(&mut header, 0)?;
        if header[..8] != self.magic {
            return Err(file.damaged(0, "it does not start as a file of its kind does"));
        }
        if header[20..] != crc32c::crc32c(&header[..20]).to_le_bytes() {
            return Err(file.damaged(0, "its header fails its checksum"));
        }
        let found = u32::from_le_bytes(std::array::from_fn(|index| header[8 + index]));
        if found > self.version {
            let path = file.path().to_owned();
            return Err(StorageError::NewerFormat { path, found, supported: self.version });
        }
        Ok(u64::from_le_bytes(std::array::from_fn(|index| header[12 + index])))
    }
}
