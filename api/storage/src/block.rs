//! Blocks compressed with zstd, for the payload of a [`frame`](crate::frame).
//!
//! A block is its original length as a little-endian `u32`, then a zstd frame. Where zstd gains
//! nothing the original bytes stand in the frame's place, which their length gives away.

use std::io::Cursor;
use std::time::Instant;

use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

const LEVEL: i32 = 1;
/// Several times as fast, and finds only long repeats.
const HURRIED_LEVEL: i32 = -1000;
/// A paced compressor hurries over what is beyond this many bytes a second, which take about a
/// sixteenth of a core, and beyond a burst of [`PACED_BURST`].
const PACED_RATE: f64 = 24e6;
const PACED_BURST: f64 = 2e6;
/// Buffers that one large block has grown past this are not kept for the next.
const KEPT_CAPACITY: usize = 1 << 20;
/// The most that a block may expand to.
pub const MAX_LEN: usize = 1 << 30;

/// A block that passed its frame's checksum but does not expand to its stated length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a compressed block is malformed")]
pub struct BlockError;

/// Compresses blocks. Using one again saves setting it up.
#[derive(Default)]
pub struct Compressor {
    context: CCtx<'static>,
    /// The bytes that it may still take its time over, and when that was so.
    allowance: Option<(f64, Instant)>,
}

impl Compressor {
    /// A compressor tuned for speed.
    pub fn new() -> Self {
        Self::default()
    }

    /// One for a writer that others wait for. In a flood it compresses less instead of making
    /// them wait; a slow disk holds the flood back, and so gets the smaller blocks.
    pub fn paced() -> Self {
        Self { allowance: Some((PACED_BURST, Instant::now())), ..Self::default() }
    }

    fn level_for(&mut self, len: usize) -> i32 {
        let Some((bytes, then)) = &mut self.allowance else { return LEVEL };
        let passed = std::mem::replace(then, Instant::now()).elapsed();
        *bytes = PACED_BURST.min(*bytes + PACED_RATE * passed.as_secs_f64());
        if *bytes <= 0.0 {
            return HURRIED_LEVEL;
        }
        *bytes -= len as f64;
        LEVEL
    }

    /// Appends the block for `original`, which is at most [`MAX_LEN`] bytes.
    pub fn append(&mut self, original: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&(original.len() as u32).to_le_bytes());
        let start = out.len();
        out.reserve(compress_bound(original.len()));
        let mut tail = Cursor::new(&mut *out);
        tail.set_position(start as u64);
        let level = self.level_for(original.len());
        if !self.context.compress(&mut tail, original, level).is_ok_and(|len| len < original.len())
        {
            out.truncate(start);
            out.extend_from_slice(original);
        }
    }
}

/// Expands blocks into a buffer of its own.
#[derive(Default)]
pub struct Decompressor {
    context: DCtx<'static>,
    buffer: Vec<u8>,
}

impl Decompressor {
    /// A decompressor with an empty buffer.
    pub fn new() -> Self {
        Self::default()
    }

    /// The original bytes of `block`.
    pub fn expand(&mut self, block: &[u8]) -> Result<&[u8], BlockError> {
        let (len, body) = block.split_first_chunk().ok_or(BlockError)?;
        let len = u32::from_le_bytes(*len) as usize;
        let zstd_agrees = || matches!(zstd::zstd_safe::get_frame_content_size(body), Ok(Some(n)) if n == len as u64);
        if body.len() != len && !zstd_agrees() {
            return Err(BlockError);
        }
        self.buffer.clear();
        self.buffer.shrink_to(len.max(KEPT_CAPACITY));
        if len > MAX_LEN || self.buffer.try_reserve_exact(len).is_err() {
            return Err(BlockError);
        }
        if body.len() == len {
            self.buffer.extend_from_slice(body);
        } else if self.context.decompress(&mut self.buffer, body) != Ok(len) {
            return Err(BlockError);
        }
        Ok(&self.buffer)
    }

    /// Frees the buffer if a large block has grown it.
    pub fn trim(&mut self) {
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_CAPACITY);
    }
}

/// Whether these first bytes could begin a block of `len` bytes. It is a quick test for one who
/// searches damaged bytes for the next frame.
pub fn could_begin(start: &[u8], len: usize) -> bool {
    let Some((original, body)) = start.split_first_chunk() else { return false };
    let original = u32::from_le_bytes(*original) as usize;
    original + 4 == len
        || (original + 4 > len && body.starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()))
}
