//! A segment file: a head, blocks of events and, once it is sealed, an index.

use std::path::{Path, PathBuf};

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_storage::block::Compressor;
use stoplog_storage::{Disk, DiskFile, FileFormat, StorageError, frame};

use crate::block::Extent;
use crate::index::BlockInfo;

pub(crate) const FORMAT: FileFormat = FileFormat { magic: *b"SLOGPROV", version: 1 };
pub(crate) const EXTENSION: &str = "events";
/// Starts each block, so that those behind a damaged one can be found without the index.
const BLOCK_MARK: &[u8; 4] = b"EVNT";

/// The events that share segments, and so are given up together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct StreamKey {
    pub(crate) source: u32,
    pub(crate) retained_by: u32,
}

/// How a segment was written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) key: StreamKey,
    /// A value of more characters than this has been cut, to one more than this.
    pub(crate) longest_value: usize,
    pub(crate) indexed: Vec<String>,
}

impl Head {
    fn encode(&self, out: &mut Vec<u8>) {
        let StreamKey { source, retained_by } = self.key;
        let counts = [self.longest_value, self.indexed.len()].map(|count| count as u64);
        [source.into(), retained_by.into()]
            .into_iter()
            .chain(counts)
            .for_each(|n| out.put_varint(n));
        self.indexed.iter().for_each(|name| out.put_bytes(name.as_bytes()));
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let key = StreamKey { source: input.narrow()?, retained_by: input.narrow()? };
        let (longest_value, mut indexed) = (input.narrow()?, Vec::new());
        for _ in 0..input.varint()? {
            indexed.push(input.text()?.to_owned());
        }
        Ok(Self { key, longest_value, indexed })
    }

    /// The first bytes of a segment.
    pub(crate) fn write(&self, number: u64, out: &mut Vec<u8>) {
        out.extend_from_slice(&FORMAT.header(number));
        frame::append(out, frame::seed(number, out.len() as u64), |out| self.encode(out));
    }

    /// Only a store that has lost its catalog needs it from the segment.
    pub(crate) fn read(file: &DiskFile, number: u64) -> Result<Self, StorageError> {
        FORMAT.read_header(file)?;
        let offset = FileFormat::HEADER_LEN as u64;
        let head = Self::decode(&mut Decoder::new(&read_frame(file, number, offset)?));
        head.map_err(|cause| file.damaged(offset, cause))
    }
}

/// What the catalog knows of a segment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) number: u64,
    pub(crate) head: Head,
    pub(crate) extent: Extent,
    pub(crate) blocks_end: u64,
    /// With the index, even if that has yet to be written.
    pub(crate) len: u64,
    /// How many filters its index has; `None` if that has not been written.
    pub(crate) filters: Option<u64>,
}

impl Summary {
    pub(crate) fn path(&self, directory: &Path) -> PathBuf {
        Disk::numbered_path(directory, self.number, EXTENSION)
    }

    /// The space that it takes on a usual file system.
    pub(crate) fn disk_bytes(&self) -> u64 {
        self.len.min(1 << 48).next_multiple_of(4096)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let filters = self.filters.map_or(0, |filters| filters + 1);
        [self.number, self.blocks_end, self.len, filters]
            .into_iter()
            .for_each(|n| out.put_varint(n));
        self.head.encode(out);
        self.extent.encode(out);
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (number, blocks_end, len) = (input.varint()?, input.varint()?, input.varint()?);
        let (filters, head) = (input.varint()?.checked_sub(1), Head::decode(input)?);
        Ok(Self { number, head, extent: Extent::decode(input)?, blocks_end, len, filters })
    }
}

/// Appends the frame of a block that will lie at its `offset` in the segment with this number.
pub(crate) fn append_block(
    (number, info): (u64, &BlockInfo),
    block: &[u8],
    compressor: &mut Compressor,
    out: &mut Vec<u8>,
) {
    frame::append(out, frame::seed(number, info.offset), |out| {
        out.extend_from_slice(BLOCK_MARK);
        info.encode(out);
        compressor.append(block, out);
    });
}

/// What a block's frame says of it, and its compressed bytes.
pub(crate) fn split_block(offset: u64, payload: &[u8]) -> Result<(BlockInfo, &[u8]), DecodeError> {
    let payload =
        payload.strip_prefix(BLOCK_MARK).ok_or(DecodeError("it is no block of events"))?;
    let mut input = Decoder::new(payload);
    Ok((BlockInfo::decode(offset, &mut input)?, input.rest()))
}

/// The payload of the frame at `offset` in the file with this number.
pub(crate) fn read_frame(
    file: &DiskFile,
    number: u64,
    offset: u64,
) -> Result<Vec<u8>, StorageError> {
    let mut bytes = vec![0; frame::HEADER_LEN];
    file.read_exact_at(&mut bytes, offset)?;
    let len = frame::claimed_len(&bytes).map_err(|cause| file.damaged(offset, cause))?;
    bytes.resize(len.min(file.size()?.saturating_sub(offset) as usize), 0);
    file.read_exact_at(&mut bytes, offset)?;
    frame::split(&bytes, frame::seed(number, offset))
        .map_err(|cause| file.damaged(offset, cause))?;
    bytes.drain(..frame::HEADER_LEN);
    Ok(bytes)
}

/// Finds the intact blocks that start before `end`, and where the last of them ends.
pub(crate) fn find_blocks(
    file: &DiskFile,
    number: u64,
    end: u64,
) -> Result<(Vec<BlockInfo>, u64), StorageError> {
    const MARKED: usize = frame::HEADER_LEN + BLOCK_MARK.len();
    let (mut blocks, mut offset, mut last_end, mut window) = (Vec::new(), 0, 0, [0; 4096]);
    while offset < end {
        let read = file.read_at(&mut window, offset)?;
        let Some(marked) = window[..read].windows(MARKED).position(|w| w.ends_with(BLOCK_MARK))
        else {
            offset = if read < window.len() { end } else { offset + (read - MARKED + 1) as u64 };
            continue;
        };
        offset += marked as u64;
        let payload = match read_frame(file, number, offset) {
            Err(StorageError::Damaged { .. }) => Vec::new(),
            payload => payload?,
        };
        match split_block(offset, &payload) {
            Ok((info, _)) if offset < end => {
                blocks.push(info);
                offset += (frame::HEADER_LEN + payload.len()) as u64;
                last_end = offset;
            }
            _ => offset += 1,
        }
    }
    Ok((blocks, last_end))
}
