//! Streaming a range of one item out.

use std::fmt;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

use stoplog_api::{ContentClaim, ContentRange};
use stoplog_storage::{StorageError, frame};

use crate::ContentError;
use crate::blocks::{self, BATCH, BlockId, FRAME};
use crate::pack_file::PackFile;
use crate::store::Shared;

const BLOCK: u64 = blocks::BLOCK as u64;
/// Past any file's end, and low enough that no offset overflows.
const MAX_LENGTH: u64 = 1 << 62;

/// Reads a range of one item in 256 KiB of memory, and hands out only verified bytes.
///
/// [`ContentError::within`] finds the cause in the errors that it returns.
pub struct ItemReader {
    claim: ContentClaim,
    /// The bytes of the item that are still to be handed out.
    remaining: Range<u64>,
    /// The frames of the blocks in `loaded`.
    buffer: Vec<u8>,
    loaded: Range<u64>,
    /// The pack and the item's place in it, until the last block is loaded.
    source: Option<(Arc<PackFile>, u64)>,
}

impl ItemReader {
    fn unloaded(range: ContentRange) -> Result<Self, ContentError> {
        let ContentRange { claim, start, size } = range;
        let end = start.checked_add(size).filter(|end| *end <= claim.length.min(MAX_LENGTH));
        let remaining = start..end.ok_or(ContentError::OutOfRange(range))?;
        Ok(Self { claim, remaining, buffer: Vec::new(), loaded: 0..0, source: None })
    }

    pub(crate) fn in_file(pack: Arc<PackFile>, range: ContentRange) -> Result<Self, ContentError> {
        let (mut reader, offset) = (Self::unloaded(range)?, pack.locate(range.claim)?);
        reader.source = Some((pack, offset));
        reader.load()?;
        Ok(reader)
    }

    /// Verifies every block of a range.
    pub(crate) fn check(pack: Arc<PackFile>, range: ContentRange) -> Result<(), ContentError> {
        let mut reader = Self::in_file(pack, range)?;
        while !reader.remaining.is_empty() {
            reader.next_bytes()?;
            reader.consume(usize::MAX);
        }
        Ok(())
    }

    pub(crate) fn open(store: &Shared, range: ContentRange) -> Result<Self, ContentError> {
        let (mut reader, claim) = (Self::unloaded(range)?, range.claim);
        if range.size == 0 {
            return Ok(reader);
        }
        let (blocks, part) = reader.next_batch();
        let Some(frames) = store.appender.unflushed(claim, part) else {
            return Self::in_file(store.open_packs.get(&store.directory, claim.pack)?, range);
        };
        (reader.buffer, reader.loaded) = (frames, blocks);
        Ok(reader)
    }

    /// The blocks to load next, and where they are among the item's stored bytes.
    fn next_batch(&self) -> (Range<u64>, Range<u64>) {
        let first = self.remaining.start / BLOCK;
        let end = self.remaining.end.div_ceil(BLOCK).min(first + BATCH as u64);
        let payload = self.claim.length.min(end * BLOCK) - first * BLOCK;
        let start = first * FRAME as u64;
        let len = payload + (end - first) * frame::HEADER_LEN as u64;
        (first..end, start..start + len)
    }

    fn load(&mut self) -> Result<(), StorageError> {
        let Some((pack, item_offset)) = &self.source else { return Ok(()) };
        let (blocks, part) = self.next_batch();
        let offset = item_offset + part.start;
        self.loaded = 0..0;
        self.buffer.resize((part.end - part.start) as usize, 0);
        pack.file.read_exact_at(&mut self.buffer, offset)?;
        for (block, bytes) in blocks.clone().zip(self.buffer.chunks(FRAME)) {
            let id = BlockId { pack: self.claim.pack, index: self.claim.index, block };
            let offset = offset + (block - blocks.start) * FRAME as u64;
            let len = id.verify(bytes).map_err(|cause| pack.file.damaged(offset, cause))?;
            if len + frame::HEADER_LEN != bytes.len() {
                return Err(pack.file.damaged(offset, "an item is shorter than its claim"));
            }
        }
        if blocks.end * BLOCK >= self.remaining.end {
            self.source = None;
        }
        self.loaded = blocks;
        Ok(())
    }

    pub(crate) fn next_bytes(&mut self) -> Result<&[u8], ContentError> {
        if !self.loaded.contains(&(self.remaining.start / BLOCK)) {
            self.load()?;
        }
        Ok(self.available())
    }

    /// The verified bytes from the position to the end of its block.
    fn available(&self) -> &[u8] {
        let (block, within) = (self.remaining.start / BLOCK, self.remaining.start % BLOCK);
        if !self.loaded.contains(&block) {
            return &[];
        }
        let len = (BLOCK - within).min(self.remaining.end - self.remaining.start);
        let payload = (block - self.loaded.start) as usize * FRAME + frame::HEADER_LEN;
        &self.buffer[payload + within as usize..][..len as usize]
    }
}

impl BufRead for ItemReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.next_bytes()?)
    }

    fn consume(&mut self, amount: usize) {
        self.remaining.start += amount.min(self.available().len()) as u64;
    }
}

impl Read for ItemReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }

    fn read_to_end(&mut self, out: &mut Vec<u8>) -> io::Result<usize> {
        let total =
            usize::try_from(self.remaining.end - self.remaining.start).unwrap_or(usize::MAX);
        out.try_reserve(total)?;
        while let bytes @ [_, ..] = self.fill_buf()? {
            out.extend_from_slice(bytes);
            self.consume(usize::MAX);
        }
        Ok(total)
    }
}

impl fmt::Debug for ItemReader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ItemReader");
        fields.field("claim", &self.claim).field("remaining", &self.remaining).finish()
    }
}
