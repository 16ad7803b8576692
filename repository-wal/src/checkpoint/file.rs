//! A checkpoint on disk: a manifest, compressed blocks of operations, and an empty last frame.

use std::path::Path;

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_storage::block::{self, Compressor, Decompressor};
use stoplog_storage::{Disk, DiskFile, FileFormat, OpenMode, StorageError, frame};

use crate::WalError;
use crate::journal::{FIRST_OFFSET, Point};
use crate::op::OpWriter;

const FORMAT: FileFormat = FileFormat { magic: *b"SLOGCKPT", version: 1 };
pub(crate) const EXTENSION: &str = "checkpoint";
pub(crate) const UNFINISHED: &str = "checkpoint.tmp";
const BLOCK_LEN: usize = 256 * 1024;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Manifest {
    /// The checkpoint that this one adds to; 0 if it is a full snapshot.
    pub(crate) previous: u64,
    /// Where the journal goes on from it.
    pub(crate) cut: Point,
    /// No frame written while this is the last checkpoint has this position or a later one.
    pub(crate) horizon: u64,
    /// The weight of this checkpoint and those that it adds to.
    pub(crate) weight: u64,
}

impl Manifest {
    fn encode(&self, out: &mut Vec<u8>) {
        let Point { file, offset, position, side_records } = self.cut;
        [self.previous, file as u64, offset, position, side_records, self.horizon, self.weight]
            .into_iter()
            .for_each(|field| out.put_varint(field));
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut input = Decoder::new(bytes);
        let previous = input.varint()?;
        let file = usize::from(input.varint()? != 0);
        // Narrowed, so that no sum of them can overflow.
        let mut field = || input.narrow::<i64>().map(i64::unsigned_abs);
        let cut = Point { file, offset: field()?, position: field()?, side_records: field()? };
        let (horizon, weight) = (field()?, field()?);
        if cut.offset < FIRST_OFFSET || !(1..horizon).contains(&cut.position) {
            return Err(DecodeError("its cut is out of range"));
        }
        Ok(Self { previous, cut, horizon, weight })
    }
}

pub(crate) struct CheckpointWriter {
    file: DiskFile,
    number: u64,
    len: u64,
    ops: OpWriter,
    compressor: Compressor,
    frame: Vec<u8>,
}

impl CheckpointWriter {
    pub(crate) fn create(
        disk: &Disk,
        path: &Path,
        number: u64,
        manifest: &Manifest,
    ) -> Result<Self, StorageError> {
        disk.remove_file(path)?;
        let file = disk.open(path, OpenMode::CreateNew)?;
        let mut frame = FORMAT.header(number).to_vec();
        let seed = frame::seed(number, frame.len() as u64);
        frame::append(&mut frame, seed, |out| manifest.encode(out));
        let (ops, compressor) = (OpWriter::default(), Compressor::paced());
        Ok(Self { file, number, len: 0, ops, compressor, frame })
    }

    /// The block to which the next operation is to be added.
    pub(crate) fn ops(&mut self) -> Result<&mut OpWriter, WalError> {
        if self.ops.bytes.len() >= BLOCK_LEN {
            self.end_block()?;
            self.write()?;
        }
        Ok(&mut self.ops)
    }

    /// Syncs the file and returns its length.
    pub(crate) fn finish(mut self) -> Result<u64, WalError> {
        if !self.ops.bytes.is_empty() {
            self.end_block()?;
        }
        let seed = self.next_seed();
        frame::append(&mut self.frame, seed, |_| {});
        self.write()?;
        self.file.sync()?;
        Ok(self.len)
    }

    fn next_seed(&self) -> u32 {
        frame::seed(self.number, self.len + self.frame.len() as u64)
    }

    fn end_block(&mut self) -> Result<(), WalError> {
        // Patches can grow a record past what a commit may hold, and recovery could not read it.
        let (size, limit) = (self.ops.bytes.len(), block::MAX_LEN);
        if size > limit {
            return Err(WalError::CommitTooLarge { size, limit });
        }
        let seed = self.next_seed();
        frame::append(&mut self.frame, seed, |out| self.compressor.append(&self.ops.bytes, out));
        self.ops.reset(0);
        Ok(())
    }

    fn write(&mut self) -> Result<(), StorageError> {
        self.file.write_all_at(&self.frame, self.len)?;
        self.len += self.frame.len() as u64;
        self.frame.clear();
        Ok(())
    }
}

/// Maps one frame at a time, so that a long checkpoint does not count against the process's RSS.
pub(crate) struct CheckpointReader {
    pub(crate) file: DiskFile,
    pub(crate) number: u64,
    pub(crate) manifest: Manifest,
    pub(crate) first_block: u64,
    pub(crate) header_damage: Option<StorageError>,
}

impl CheckpointReader {
    pub(crate) fn open(disk: &Disk, directory: &Path, number: u64) -> Result<Self, StorageError> {
        let mut reader = Self::open_despite_header(disk, directory, number)?;
        reader.header_damage.take().map_or(Ok(reader), Err)
    }

    /// Nothing is lost with the header, as each frame proves that it belongs in this file.
    pub(crate) fn open_despite_header(
        disk: &Disk,
        directory: &Path,
        number: u64,
    ) -> Result<Self, StorageError> {
        let path = Disk::numbered_path(directory, number, EXTENSION);
        let file = disk.open_needed(&path, OpenMode::Read)?;
        let header_damage = match FORMAT.read_header(&file) {
            Ok(identity) if identity == number => None,
            Ok(_) => return Err(file.damaged(0, "it was written under another name")),
            Err(damage) if damage.is_damage() => Some(damage),
            Err(error) => return Err(error),
        };
        let offset = FileFormat::HEADER_LEN as u64;
        let (manifest, first_block) = read_frame(&file, number, offset, Manifest::decode)?;
        if manifest.previous >= number {
            return Err(file.damaged(offset, "it claims to add to a later checkpoint"));
        }
        Ok(Self { file, number, manifest, first_block, header_damage })
    }

    /// The operations in the block at `offset` and where the next starts; `None` at the end.
    pub(crate) fn block<'a>(
        &self,
        offset: u64,
        decompressor: &'a mut Decompressor,
    ) -> Result<Option<(&'a [u8], u64)>, StorageError> {
        let (ops, next) = read_frame(&self.file, self.number, offset, |payload| {
            (!payload.is_empty()).then(|| decompressor.expand(payload)).transpose()
        })?;
        Ok(ops.map(|ops| (ops, next)))
    }

    /// The offset of the first whole block after the damaged one at `damaged`, if there is one.
    pub(crate) fn block_after(&self, damaged: u64) -> Result<Option<u64>, StorageError> {
        const TELLING: usize = frame::HEADER_LEN + 8;
        let (mut buffer, mut offset) = (vec![0; BLOCK_LEN], damaged + 1);
        loop {
            let read = self.file.read_at(&mut buffer, offset)?;
            if read < TELLING {
                return Ok(None);
            }
            for start in buffer[..read].windows(TELLING) {
                let len = frame::claimed_len(start).map_or(0, |len| len - frame::HEADER_LEN);
                if block::could_begin(&start[frame::HEADER_LEN..], len) {
                    match read_frame(&self.file, self.number, offset, |_| Ok::<_, DecodeError>(()))
                    {
                        Err(error) if error.is_damage() => {}
                        result => return result.map(|_| Some(offset)),
                    }
                }
                offset += 1;
            }
        }
    }
}

fn read_frame<T, E: std::fmt::Display>(
    file: &DiskFile,
    number: u64,
    offset: u64,
    decode: impl FnOnce(&[u8]) -> Result<T, E>,
) -> Result<(T, u64), StorageError> {
    let mut header = [0; frame::HEADER_LEN];
    file.read_exact_at(&mut header, offset)?;
    let len = frame::claimed_len(&header).map_err(|cause| file.damaged(offset, cause))?;
    let window = file.map(offset, len)?;
    let (payload, _) = frame::split((*window).as_ref(), frame::seed(number, offset))
        .map_err(|cause| file.damaged(offset, cause))?;
    Ok((decode(payload).map_err(|cause| file.damaged(offset, cause))?, offset + len as u64))
}
