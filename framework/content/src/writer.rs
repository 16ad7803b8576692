//! Streaming one item in.

use std::fmt;
use std::io::{self, Write};

use stoplog_storage::{DiskFile, frame};

use crate::blocks::{self, BATCH, BlockId, FRAME, SMALL_ITEM};
use crate::pack_file::{self, FIRST_OFFSET};
use crate::pin::Pin;
use crate::{ContentError, ContentStore, Written};

const BUFFER_LEN: usize = BATCH * FRAME;

/// Writes one item of any size in 256 KiB of memory. Dropping it discards the item, and so does
/// any error.
pub struct ItemWriter {
    store: ContentStore,
    /// Unsealed frames that are in no file yet.
    buffer: Vec<u8>,
    written: u64,
    own_pack: Option<OwnPack>,
    failure: Option<ContentError>,
}

/// The pack of an item that is too large to share one.
struct OwnPack {
    file: DiskFile,
    pin: Pin,
    blocks: u64,
}

impl ItemWriter {
    pub(crate) fn new(store: ContentStore) -> Self {
        Self { store, buffer: Vec::new(), written: 0, own_pack: None, failure: None }
    }

    /// The number of bytes taken so far.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Ends the item; `None` if it is empty. A large item is durable when this returns.
    pub fn finish(mut self) -> Result<Option<Written>, ContentError> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if self.written <= SMALL_ITEM {
            return self.store.append(self.written, |out| out.extend_from_slice(&self.buffer));
        }
        self.buffer.reserve_exact(frame::HEADER_LEN);
        blocks::begin_block(&mut self.buffer, 0);
        self.spill()?.sync()?;
        self.store.0.directory.sync_names()?;
        Ok(self.own_pack.take().map(|own| Written::new(own.pin, 0, FIRST_OFFSET, self.written)))
    }

    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Result<(), ContentError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        while !bytes.is_empty() {
            if self.buffer.len() == BUFFER_LEN
                && let Err(error) = self.spill()
            {
                self.discard();
                return Err(self.failure.insert(error).clone());
            }
            let room = (SMALL_ITEM - self.written % SMALL_ITEM) as usize;
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.reserve(now.len() + BATCH * frame::HEADER_LEN);
            blocks::extend(&mut self.buffer, 0, now);
            self.written += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    /// Grows by doubling, but never past what the buffer can use.
    fn reserve(&mut self, additional: usize) {
        let (len, capacity) = (self.buffer.len(), self.buffer.capacity());
        if len + additional > capacity {
            self.buffer.reserve_exact((len + additional).max(2 * capacity).min(BUFFER_LEN) - len);
        }
    }

    /// Moves the buffer to the item's own pack.
    fn spill(&mut self) -> Result<&DiskFile, ContentError> {
        let directory = &self.store.0.directory;
        let own = match &mut self.own_pack {
            Some(own) => own,
            none => {
                let (file, pin) = directory.create()?;
                none.insert(OwnPack { file, pin, blocks: 0 })
            }
        };
        let pack = own.pin.pack();
        if own.blocks == 0 {
            directory.append(pack, &own.file, &pack_file::new_header(pack), 0)?;
        }
        BlockId { pack, index: 0, block: own.blocks }.seal(&mut self.buffer);
        let offset = u64::from(FIRST_OFFSET) + own.blocks * FRAME as u64;
        directory.append(pack, &own.file, &self.buffer, offset)?;
        own.blocks += BATCH as u64;
        self.buffer.clear();
        Ok(&own.file)
    }

    fn discard(&mut self) {
        if let Some(own) = self.own_pack.take()
            && let Err(error) = self.store.0.directory.remove(own.pin.pack())
        {
            tracing::warn!("{error}; reclaim will try again");
        }
    }
}

impl Write for ItemWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes)?;
        Ok(bytes.len())
    }

    /// Does nothing: no reader can see an item before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for ItemWriter {
    fn drop(&mut self) {
        self.discard();
    }
}

impl fmt::Debug for ItemWriter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ItemWriter").field("written", &self.written).finish_non_exhaustive()
    }
}
