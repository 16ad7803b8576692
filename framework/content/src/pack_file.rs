//! A pack's header and, once it is compacted, its index.

use std::path::Path;

use stoplog_api::ContentClaim;
use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_storage::{Disk, DiskFile, FileFormat, OpenMode, StorageError, frame};

use crate::blocks::MAX_ITEMS;

pub(crate) const FORMAT: FileFormat = FileFormat { magic: *b"STOPPACK", version: 1 };
/// Set beside the pack's number in the header's identity.
pub(crate) const COMPACTED: u64 = 1 << 63;
const MAX_INDEX_LEN: usize = 16 * MAX_ITEMS as usize;
/// Where the first item of a new pack starts.
pub(crate) const FIRST_OFFSET: u32 = FileFormat::HEADER_LEN as u32;

/// Items that were neighbours when they were written, and still are.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub(crate) first_index: u32,
    /// The offset that the first item's claim names.
    pub(crate) origin: u32,
    /// Where that item is in this file.
    pub(crate) offset: u32,
    pub(crate) len: u32,
}

/// One version of a pack, open for reading.
#[derive(Debug)]
pub(crate) struct PackFile {
    pub(crate) file: DiskFile,
    /// `None` while every item is where its claim says.
    pub(crate) runs: Option<Vec<Run>>,
}

pub(crate) fn new_header(pack: u64) -> [u8; FileFormat::HEADER_LEN] {
    FORMAT.header(pack)
}

/// The header and the index of a compacted pack. The bytes of the runs follow them.
pub(crate) fn compacted_head(pack: u64, runs: &[Run]) -> Vec<u8> {
    let mut head = FORMAT.header(pack | COMPACTED).to_vec();
    frame::append(&mut head, index_seed(pack), |out| {
        let (mut index, mut end) = (0, 0);
        for run in runs {
            out.put_varint((run.first_index - index).into());
            out.put_varint((run.origin - end).into());
            out.put_varint(run.len.into());
            (index, end) = (run.first_index, run.origin + run.len);
        }
    });
    head
}

fn index_seed(pack: u64) -> u32 {
    frame::seed(pack, u64::MAX)
}

fn read_index(file: &DiskFile, pack: u64) -> Result<Vec<Run>, StorageError> {
    let start = u64::from(FIRST_OFFSET);
    let damaged = |reason: &dyn std::fmt::Display| file.damaged(start, format!("index: {reason}"));
    let mut bytes = vec![0; frame::HEADER_LEN];
    file.read_exact_at(&mut bytes, start)?;
    let len = frame::claimed_len(&bytes).map_err(|cause| damaged(&cause))?;
    bytes.resize(len.min(MAX_INDEX_LEN), 0);
    file.read_exact_at(&mut bytes, start)?;
    let (payload, _) = frame::split(&bytes, index_seed(pack)).map_err(|cause| damaged(&cause))?;
    decode_runs(payload, FIRST_OFFSET + len as u32).map_err(|cause| damaged(&cause))
}

fn decode_runs(payload: &[u8], mut offset: u32) -> Result<Vec<Run>, DecodeError> {
    let add = |a: u32, b: u32| a.checked_add(b).ok_or(DecodeError("a run is out of range"));
    let (mut input, mut runs) = (Decoder::new(payload), Vec::new());
    let (mut first_index, mut end) = (0, 0);
    while !input.is_empty() {
        first_index = add(first_index, input.narrow()?)?;
        let (origin, len) = (add(end, input.narrow()?)?, input.narrow()?);
        runs.push(Run { first_index, origin, offset, len });
        (end, offset) = (add(origin, len)?, add(offset, len)?);
    }
    Ok(runs)
}

impl PackFile {
    pub(crate) fn open(disk: &Disk, path: &Path, pack: u64) -> Result<Self, StorageError> {
        let file = disk.open_needed(path, OpenMode::Read)?;
        let runs = match FORMAT.read_header(&file) {
            Ok(identity) if identity == pack => None,
            Ok(identity) if identity == pack | COMPACTED => Some(read_index(&file, pack)?),
            Ok(other) => return Err(file.damaged(0, format!("it is pack {}", other & !COMPACTED))),
            // Every item has checksums of its own, so none need be lost with the header.
            Err(damage @ StorageError::Damaged { .. }) => {
                if file.size()? > u64::from(FIRST_OFFSET) {
                    tracing::warn!("{damage}; its intact items can still be read");
                }
                match read_index(&file, pack) {
                    Err(StorageError::Damaged { .. }) => None,
                    result => Some(result?),
                }
            }
            Err(error) => return Err(error),
        };
        Ok(Self { file, runs })
    }

    /// Where an item starts in this version of the pack.
    pub(crate) fn locate(&self, claim: ContentClaim) -> Result<u64, StorageError> {
        let Some(runs) = &self.runs else { return Ok(claim.offset.into()) };
        match runs[..runs.partition_point(|run| run.origin <= claim.offset)].last() {
            Some(run) if claim.offset - run.origin < run.len => {
                Ok((run.offset + (claim.offset - run.origin)).into())
            }
            _ => {
                let reason = format!("its index does not have item {}", claim.index);
                Err(self.file.damaged(FIRST_OFFSET.into(), reason))
            }
        }
    }
}
