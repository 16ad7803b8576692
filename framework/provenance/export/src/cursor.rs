//! How far an export has come.

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_storage::{FileFormat, OpenMode, StorageError, frame};

use crate::Directory;

const FORMAT: FileFormat = FileFormat { magic: *b"SLOGPEXP", version: 1 };
const NAME: &str = "export.cursor";

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cursor {
    /// Random, and part of each file's name, so that another node, or this one with its data
    /// wiped, overwrites nothing.
    pub(crate) series: u32,
    pub(crate) next_id: u64,
    /// All events that were ever missed.
    pub(crate) missed: u64,
}

impl Cursor {
    pub(crate) fn new(next_id: u64) -> Self {
        Self { series: fastrand::u32(..), next_id, missed: 0 }
    }

    pub(crate) fn read(Directory { disk, path }: &Directory) -> Result<Option<Self>, StorageError> {
        let file = match disk.open(&path.join(NAME), OpenMode::Read) {
            Err(error) if error.is_not_found() => return Ok(None),
            file => file?,
        };
        let (series, offset, mut bytes) =
            (FORMAT.read_header(&file)?, FileFormat::HEADER_LEN as u64, [0; 32]);
        file.read_at(&mut bytes, offset)?;
        let (payload, _) = frame::split(&bytes, 0).map_err(|cause| file.damaged(offset, cause))?;
        let mut input = Decoder::new(payload);
        let mut decode = || -> Result<_, DecodeError> {
            Ok(Self { series: series as u32, next_id: input.varint()?, missed: input.varint()? })
        };
        decode().map(Some).map_err(|cause| file.damaged(offset, cause))
    }

    pub(crate) fn write(&self, directory: &Directory) -> Result<(), StorageError> {
        let mut bytes = FORMAT.header(self.series.into()).to_vec();
        frame::append(&mut bytes, 0, |out| [self.next_id, self.missed].map(|n| out.put_varint(n)));
        directory.disk.replace_file(&directory.path.join(NAME), &bytes, None)
    }
}
