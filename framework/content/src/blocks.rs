//! An item as it is stored: full blocks, then one that is short or empty, each in a frame.

use stoplog_storage::frame::{self, FrameError, HEADER_LEN};

/// The payload of a full block.
pub(crate) const BLOCK: usize = 64 << 10;
/// A full block with its frame.
pub(crate) const FRAME: usize = HEADER_LEN + BLOCK;
/// How many blocks are read or written at once.
pub(crate) const BATCH: usize = 4;
/// The largest item that shares a pack.
pub(crate) const SMALL_ITEM: u64 = (BATCH * BLOCK) as u64;
/// The most items in a pack.
pub(crate) const MAX_ITEMS: u32 = 1 << 14;

/// The one place where a block belongs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BlockId {
    pub(crate) pack: u64,
    pub(crate) index: u32,
    pub(crate) block: u64,
}

impl BlockId {
    pub(crate) fn first(pack: u64, index: u32) -> Self {
        Self { pack, index, block: 0 }
    }

    fn seed(self) -> u32 {
        frame::seed(self.pack, self.block << MAX_ITEMS.ilog2() | u64::from(self.index))
    }

    /// Verifies the frame at the start of `bytes` as this block, and returns its payload's length.
    pub(crate) fn verify(self, bytes: &[u8]) -> Result<usize, FrameError> {
        Ok(frame::split(bytes, self.seed())?.0.len())
    }

    /// Checksums the frames that [`extend`] laid out, of which this is the first.
    pub(crate) fn seal(mut self, frames: &mut [u8]) {
        for frame in frames.chunks_mut(FRAME) {
            frame::seal(frame, self.seed());
            self.block += 1;
        }
    }
}

/// The bytes that an item of this length takes in its pack.
pub(crate) fn stored_len(length: u64) -> u64 {
    length + (length / BLOCK as u64 + 1) * HEADER_LEN as u64
}

/// Adds `bytes` to the unsealed frames in `out[start..]`.
pub(crate) fn extend(out: &mut Vec<u8>, start: usize, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        begin_block(out, start);
        let room = FRAME - (out.len() - start) % FRAME;
        let (now, later) = bytes.split_at(room.min(bytes.len()));
        out.extend_from_slice(now);
        bytes = later;
    }
}

/// Begins a block if the last is full. After an item's last byte, that gives it its short block.
pub(crate) fn begin_block(out: &mut Vec<u8>, start: usize) {
    if (out.len() - start).is_multiple_of(FRAME) {
        out.extend_from_slice(&[0; HEADER_LEN]);
    }
}
