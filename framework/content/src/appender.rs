//! The open pack, to which small items are added.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use stoplog_api::ContentClaim;
use stoplog_storage::{DiskFile, zeros};

use crate::blocks::{self, BATCH, BlockId, FRAME, MAX_ITEMS};
use crate::directory::PackDirectory;
use crate::pack_file;
use crate::pin::Pins;
use crate::{ContentError, Written};

const MAX_PACK_BYTES: u64 = 16 << 20;
/// More than this is written without waiting for a flush.
const MAX_UNFLUSHED: u64 = (BATCH * FRAME) as u64;
/// Syncing an overwrite takes half as long as syncing an append, which must also record the new
/// length. So a pack that has been synced this often gets zeros ahead of its items.
const SYNCS_BEFORE_ZEROS: u32 = 32;
const ZEROS_AHEAD: u64 = 1 << 20;

struct OpenPack {
    file: Arc<DiskFile>,
    pins: Arc<Pins>,
    items: u32,
    flushed: u64,
    /// The bytes from `flushed` on. A failed write leaves them here, and the next repeats it, so
    /// that no item ever lies behind a gap and no place in a pack is given out twice.
    unflushed: Vec<u8>,
    /// About how often it has been synced.
    syncs: u32,
    zeros_end: u64,
}

impl OpenPack {
    fn end(&self) -> u64 {
        self.flushed + self.unflushed.len() as u64
    }
}

#[derive(Default)]
pub(crate) struct Appender {
    open: Mutex<Option<OpenPack>>,
    /// Copies from `open`, so that a reader of flushed items need not wait for a writer.
    open_number: AtomicU64,
    open_flushed: AtomicU64,
    /// How far below the most that a pack is full.
    pack_shortfall: AtomicU64,
}

impl Appender {
    pub(crate) fn set_pack_size(&self, bytes: u64) {
        self.pack_shortfall.store(MAX_PACK_BYTES.saturating_sub(bytes), SeqCst);
    }

    fn pack_size(&self) -> u64 {
        MAX_PACK_BYTES - self.pack_shortfall.load(SeqCst)
    }

    /// Adds an item of `length` bytes, whose unsealed frames `fill` appends.
    pub(crate) fn append(
        &self,
        directory: &PackDirectory,
        length: u64,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Written, ContentError> {
        directory.check_writable()?;
        let (stored, mut guard) = (blocks::stored_len(length), self.open.lock());
        if let Some(open) = &mut *guard {
            let full = open.items == MAX_ITEMS || open.end() + stored > self.pack_size();
            if full || open.unflushed.len() as u64 + stored > MAX_UNFLUSHED {
                self.write(directory, open)?;
            }
            if full {
                *guard = None;
            }
        }
        let (pin, open) = match &mut *guard {
            Some(open) => (open.pins.pin(), open),
            none => {
                let (file, pin) = directory.create()?;
                self.open_flushed.store(0, SeqCst);
                self.open_number.store(pin.pack(), SeqCst);
                let (file, pins) = (Arc::new(file), pin.pins());
                let unflushed = pack_file::new_header(pin.pack()).to_vec();
                let (items, flushed, syncs, zeros_end) = Default::default();
                let open = OpenPack { file, pins, items, flushed, unflushed, syncs, zeros_end };
                (pin, none.insert(open))
            }
        };
        let (index, offset, start) = (open.items, open.end() as u32, open.unflushed.len());
        fill(&mut open.unflushed);
        blocks::begin_block(&mut open.unflushed, start);
        BlockId::first(pin.pack(), index).seal(&mut open.unflushed[start..]);
        open.items += 1;
        drop(guard);
        if index == 0 {
            directory.limit_unsynced_files()?;
        }
        Ok(Written::new(pin, index, offset, length))
    }

    pub(crate) fn flush(&self, directory: &PackDirectory) -> Result<(), ContentError> {
        directory.check_writable()?;
        self.open.lock().as_mut().map_or(Ok(()), |open| self.write(directory, open))
    }

    fn write(&self, directory: &PackDirectory, open: &mut OpenPack) -> Result<(), ContentError> {
        if !open.unflushed.is_empty() {
            directory.append(open.pins.pack, &open.file, &open.unflushed, open.flushed)?;
            let was_synced = directory.sync_later(open.pins.pack, &open.file, open.flushed == 0);
            open.syncs += u32::from(was_synced);
            open.flushed = open.end();
            open.unflushed.clear();
            self.open_flushed.store(open.flushed, SeqCst);
            self.write_zeros_ahead(directory, open);
        }
        Ok(())
    }

    /// It only saves time, so a failure is left for an item to meet.
    fn write_zeros_ahead(&self, directory: &PackDirectory, open: &mut OpenPack) {
        // No more than it holds already, so that a trickle of items takes little room.
        let ahead = ZEROS_AHEAD.min(open.flushed);
        if open.syncs < SYNCS_BEFORE_ZEROS || open.zeros_end > open.flushed + ahead / 16 {
            return;
        }
        let start = open.zeros_end.max(open.flushed);
        open.zeros_end = self.pack_size().min(open.flushed + ahead);
        let _ = zeros(start..open.zeros_end, 64 << 10).try_for_each(|(zeros, offset)| {
            directory.append(open.pins.pack, &open.file, zeros, offset)
        });
    }

    /// A part of an item's stored bytes, if the item is not in its file yet.
    pub(crate) fn unflushed(&self, claim: ContentClaim, part: Range<u64>) -> Option<Vec<u8>> {
        let offset = u64::from(claim.offset);
        if claim.pack != self.open_number.load(SeqCst) || offset < self.open_flushed.load(SeqCst) {
            return None;
        }
        let guard = self.open.lock();
        let open = guard.as_ref().filter(|open| open.pins.pack == claim.pack)?;
        let item = open.unflushed.get(offset.checked_sub(open.flushed)? as usize..)?;
        Some(item.get(part.start as usize..part.end as usize)?.to_vec())
    }

    /// The number of items in `pack`, if that is the open one.
    pub(crate) fn items(&self, pack: u64) -> Option<u32> {
        self.open.lock().as_ref().filter(|open| open.pins.pack == pack).map(|open| open.items)
    }

    /// Seals a pack that had no pins when it had `items` items, unless it has more now. What is
    /// unflushed was never committed, and is dropped.
    pub(crate) fn seal(&self, pack: u64, items: u32) -> bool {
        self.open.lock().take_if(|open| open.pins.pack == pack && open.items == items).is_some()
    }
}
