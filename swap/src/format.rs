//! A batch on disk: a table of its blocks, and then the blocks, each in a frame of its own.

use std::ops::Range;

use stoplog_api::codec::{Decoder, Encode};
use stoplog_storage::block::{self, Compressor, Decompressor};
use stoplog_storage::{DiskFile, StorageError, frame};

use crate::batch::{Bound, lower_bound};
use crate::entry::Entry;
use crate::ranges::Ranges;
use crate::{Batch, BatchId, DecodeError, Item, Origin, SwapError};

/// Small, because a merge holds one block of every run in memory.
const BLOCK_LEN: usize = 32 * 1024;
/// Ends a block of items that take far more room in memory than on disk.
const BLOCK_HEAP: usize = 80 * 1024;
const KEPT_CAPACITY: usize = 2 << 20;
/// Enough for the table of any ordinary batch, which then takes one read.
const TABLE_GUESS: usize = 4096;
const LONGEST_TABLE: usize = 1 << 20;

#[derive(Debug, Clone)]
pub(crate) struct BlockInfo {
    pub(crate) indices: Range<u32>,
    pub(crate) payload: u64,
    pub(crate) first: Bound,
    /// From the start of the batch.
    pub(crate) bytes: Range<u64>,
}

/// Turns sorted entries into a batch. Using one again saves allocations.
pub(crate) struct BatchEncoder {
    compressor: Compressor,
    items: Vec<u8>,
    table: Vec<u8>,
    blocks: Vec<u8>,
}

impl Default for BatchEncoder {
    fn default() -> Self {
        let (items, table, blocks) = Default::default();
        Self { compressor: Compressor::paced(), items, table, blocks }
    }
}

impl BatchEncoder {
    /// Compresses the entries and returns the batch's length.
    pub(crate) fn compress<T: Item>(&mut self, entries: &[Entry<T>]) -> Result<u64, SwapError> {
        for buffer in [&mut self.items, &mut self.table, &mut self.blocks] {
            buffer.clear();
        }
        self.table.resize(frame::HEADER_LEN, 0);
        let (mut block_start, mut payload, mut sequence, mut heap) = (0, 0, 0, 0);
        for (index, entry) in entries.iter().enumerate() {
            self.items.put_step(sequence, entry.sequence());
            let len = self.items.put_filled(|out| entry.item.encode(out));
            if self.items.len() > block::MAX_LEN {
                self.items = Vec::new();
                return Err(SwapError::ItemTooLarge(len));
            }
            sequence = entry.sequence();
            payload += entry.item.payload_size();
            heap += entry.heap_size();
            if self.items.len() >= BLOCK_LEN || heap >= BLOCK_HEAP || index + 1 == entries.len() {
                let start = self.blocks.len();
                self.blocks.extend_from_slice(&[0; frame::HEADER_LEN]);
                self.compressor.append(&self.items, &mut self.blocks);
                let frame_len = self.blocks.len() - start;
                let payload_len = (frame_len - frame::HEADER_LEN) as u32;
                self.blocks[start..start + 4].copy_from_slice(&payload_len.to_le_bytes());
                self.table.put_varint((index + 1 - block_start) as u64);
                self.table.put_varint(frame_len as u64);
                self.table.put_varint(payload);
                self.table.put_bytes(&lower_bound(&entries[block_start].key));
                self.items.clear();
                (block_start, payload, sequence, heap) = (index + 1, 0, 0, 0);
            }
        }
        Ok((self.table.len() + self.blocks.len()) as u64)
    }

    /// Writes what was compressed at the place that `id` names, to which its checksums are bound.
    pub(crate) fn write(&mut self, file: &DiskFile, id: BatchId) -> Result<(), StorageError> {
        frame::seal(&mut self.table, frame::seed(id.number(), 0));
        let mut start = 0;
        while let Ok(len) = frame::claimed_len(&self.blocks[start..]) {
            let seed = frame::seed(id.number(), (self.table.len() + start) as u64);
            frame::seal(&mut self.blocks[start..start + len], seed);
            start += len;
        }
        file.write_all_at(&self.table, id.offset())?;
        let written = file.write_all_at(&self.blocks, id.offset() + self.table.len() as u64);
        for buffer in [&mut self.items, &mut self.blocks] {
            buffer.clear();
            buffer.shrink_to(KEPT_CAPACITY);
        }
        written
    }
}

/// The summary of sorted entries that were written at `id`.
pub(crate) fn summarize<T: Item>(entries: &[Entry<T>], id: BatchId, len: u64, order: u64) -> Batch {
    let bound = |entry: Option<&Entry<T>>| lower_bound(entry.map_or(&[], |entry| &entry.key));
    Batch {
        id,
        len,
        order,
        count: entries.len() as u32,
        first: bound(entries.first()),
        last: bound(entries.last()),
        oldest: entries.iter().map(|entry| entry.item.created()).min().unwrap_or(u64::MAX),
        last_sequence: entries.iter().map(Entry::sequence).max().unwrap_or(0),
        gone: Ranges::default(),
        items_left: entries.len() as u32,
        payload_left: entries.iter().map(|entry| entry.item.payload_size()).sum(),
    }
}

/// Reads batches. Using one again saves allocations.
#[derive(Default)]
pub(crate) struct BatchReader {
    decompressor: Decompressor,
    frame: Vec<u8>,
}

impl BatchReader {
    pub(crate) fn table(
        &mut self,
        file: &DiskFile,
        id: BatchId,
    ) -> Result<Vec<BlockInfo>, StorageError> {
        let damaged = |cause: &dyn std::fmt::Display| file.damaged(id.offset(), cause);
        self.frame.resize(TABLE_GUESS, 0);
        let read = file.read_at(&mut self.frame, id.offset())?;
        self.frame.truncate(read);
        let len = frame::claimed_len(&self.frame).map_err(|cause| damaged(&cause))?;
        if (read + 1..=LONGEST_TABLE).contains(&len) {
            self.frame.resize(len, 0);
            file.read_exact_at(&mut self.frame, id.offset())?;
        }
        let table = frame::split(&self.frame, frame::seed(id.number(), 0));
        decode_table(table.map_err(|cause| damaged(&cause))?.0, len as u64).map_err(|e| damaged(&e))
    }

    pub(crate) fn item<T: Item>(
        &mut self,
        file: &DiskFile,
        origin: Origin,
    ) -> Result<T, StorageError> {
        let (Origin { batch, index }, mut earlier, mut found) = (origin, Ranges::default(), None);
        earlier.insert(0..index);
        if let Some(block) = self.table(file, batch)?.iter().find(|b| b.indices.end > index) {
            self.block((file, batch), block, &earlier, |_, _, item| {
                found = Some(item);
                false
            })?;
        }
        found.ok_or_else(|| file.damaged(batch.offset(), "it has too few items"))
    }

    /// Gives `visit` the number, sequence and value of each item in a block that is not `gone`,
    /// for as long as it returns `true`.
    pub(crate) fn block<T: Item>(
        &mut self,
        (file, id): (&DiskFile, BatchId),
        block: &BlockInfo,
        gone: &Ranges,
        visit: impl FnMut(u32, u64, T) -> bool,
    ) -> Result<(), StorageError> {
        let offset = id.offset() + block.bytes.start;
        let damaged = |cause: &dyn std::fmt::Display| file.damaged(offset, cause);
        file.read_into(&mut self.frame, offset, (block.bytes.end - block.bytes.start) as usize)?;
        let seed = frame::seed(id.number(), block.bytes.start);
        let (compressed, _) = frame::split(&self.frame, seed).map_err(|cause| damaged(&cause))?;
        let items = self.decompressor.expand(compressed).map_err(|cause| damaged(&cause))?;
        let decoded = decode_block(items, block.indices.clone(), gone, visit);
        self.decompressor.trim();
        if self.frame.capacity() > KEPT_CAPACITY {
            self.frame = Vec::new();
        }
        decoded.map_err(|cause| damaged(&cause))
    }
}

fn decode_block<T: Item>(
    items: &[u8],
    indices: Range<u32>,
    gone: &Ranges,
    mut visit: impl FnMut(u32, u64, T) -> bool,
) -> Result<(), DecodeError> {
    let (mut input, mut sequence) = (Decoder::new(items), 0);
    for index in indices {
        sequence = input.step(sequence)?;
        let bytes = input.bytes()?;
        if !gone.contains(index) && !visit(index, sequence, T::decode(bytes)?) {
            break;
        }
    }
    Ok(())
}

fn decode_table(table: &[u8], mut offset: u64) -> Result<Vec<BlockInfo>, DecodeError> {
    let (mut input, mut blocks, mut index) = (Decoder::new(table), Vec::new(), 0_u32);
    while !input.is_empty() {
        let indices = index..index.saturating_add(input.narrow()?);
        let bytes = offset..offset + u64::from(input.narrow::<u32>()?);
        (index, offset) = (indices.end, bytes.end);
        let (payload, first) = (input.varint()?, lower_bound(input.bytes()?));
        blocks.push(BlockInfo { indices, payload, first, bytes });
    }
    Ok(blocks)
}
