//! The journal's frames.
//!
//! Journal files are overwritten in place, so a frame must prove that it is the one expected and
//! not a leftover. Its header carries its position in the log, which is never used twice, and has
//! a checksum of its own that binds it to its file and offset. The header also says how far the
//! log had been synced, which is what tells damage from a torn tail.

use stoplog_storage::{DiskFile, StorageError};

use super::JournalFile;

pub(crate) const HEADER_LEN: usize = 24;
/// The most bytes in one frame.
pub(crate) const MAX_LEN: usize = 1 << 30;
pub(crate) const READ_AHEAD: usize = 256 * 1024;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// With the header.
    pub(crate) len: usize,
    payload_checksum: u32,
    pub(crate) position: u64,
    /// The log was durable up to here when the frame was written.
    pub(crate) synced: u64,
}

/// Fills in what depends on the payload alone, which needs no lock.
pub(crate) fn prepare(frame: &mut [u8]) {
    let (header, payload) = frame.split_at_mut(HEADER_LEN);
    header[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[4..8].copy_from_slice(&crc32c::crc32c(payload).to_le_bytes());
}

/// Fills in the rest of a prepared frame's header.
pub(crate) fn place(frame: &mut [u8], salt: u64, offset: u64, position: u64, synced: u64) {
    let lag = u32::try_from(position - synced).unwrap_or(u32::MAX);
    frame[8..16].copy_from_slice(&position.to_le_bytes());
    frame[16..20].copy_from_slice(&lag.to_le_bytes());
    let checksum = header_checksum(frame, salt, offset);
    frame[20..HEADER_LEN].copy_from_slice(&checksum.to_le_bytes());
}

fn header_checksum(header: &[u8], salt: u64, offset: u64) -> u32 {
    // One aligned call: for so few bytes, the call costs more than the bytes do.
    #[repr(align(8))]
    struct Aligned([u8; 32]);
    let mut covered = Aligned([0; 32]);
    covered.0[..20].copy_from_slice(&header[..20]);
    covered.0[24..].copy_from_slice(&salt.wrapping_add(offset).to_le_bytes());
    crc32c::crc32c(&covered.0)
}

impl Header {
    /// The header at the start of `bytes`, if one was written there at a position before `limit`.
    #[inline]
    fn parse(bytes: &[u8], salt: u64, offset: u64, limit: u64) -> Option<Self> {
        let header: &[u8; HEADER_LEN] = bytes.first_chunk()?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| header[at + index]));
        let position = u64::from(word(8)) | u64::from(word(12)) << 32;
        let len = word(0) as usize + HEADER_LEN;
        let plausible = (1..limit).contains(&position) && len <= MAX_LEN;
        (plausible && word(20) == header_checksum(header, salt, offset)).then(|| Self {
            len,
            payload_checksum: word(4),
            position,
            synced: if word(16) == u32::MAX { 0 } else { position.saturating_sub(word(16).into()) },
        })
    }
}

/// Reads frames through a buffer. Journal files are reused, so they are never mapped.
pub(crate) struct FrameReader<'a> {
    file: &'a DiskFile,
    salt: u64,
    buffer: Vec<u8>,
    read_ahead: usize,
    /// The part of the file that the buffer holds.
    start: u64,
    filled: usize,
}

impl<'a> FrameReader<'a> {
    pub(crate) fn new(journal: &'a JournalFile) -> Self {
        Self::expecting(journal, u64::MAX)
    }

    /// A reader that will be asked for about `len` bytes, and so reads no further ahead.
    pub(crate) fn expecting(JournalFile { file, salt }: &'a JournalFile, len: u64) -> Self {
        let read_ahead = len.min(READ_AHEAD as u64) as usize;
        Self { file, salt: *salt, buffer: Vec::new(), read_ahead, start: 0, filled: 0 }
    }

    /// The header and payload at `offset`, if a whole frame for `position` is there.
    pub(crate) fn read(
        &mut self,
        offset: u64,
        position: u64,
    ) -> Result<Option<(Header, &[u8])>, StorageError> {
        let header = self.header(offset)?.filter(|header| header.position == position);
        let Some(header) = header else { return Ok(None) };
        let payload = self.bytes(offset, header.len)?.get(HEADER_LEN..header.len);
        let intact = payload.filter(|bytes| crc32c::crc32c(bytes) == header.payload_checksum);
        Ok(intact.map(|payload| (header, payload)))
    }

    pub(crate) fn header(&mut self, offset: u64) -> Result<Option<Header>, StorageError> {
        let salt = self.salt;
        Ok(Header::parse(self.bytes(offset, HEADER_LEN)?, salt, offset, u64::MAX))
    }

    /// The first header at or after `offset` with a position before `limit`, and its offset.
    pub(crate) fn find_header(
        &mut self,
        mut offset: u64,
        limit: u64,
    ) -> Result<Option<(u64, Header)>, StorageError> {
        let salt = self.salt;
        loop {
            let bytes = self.bytes(offset, HEADER_LEN)?;
            if bytes.len() < HEADER_LEN {
                return Ok(None);
            }
            for candidate in bytes.windows(HEADER_LEN) {
                if let Some(header) = Header::parse(candidate, salt, offset, limit) {
                    return Ok(Some((offset, header)));
                }
                offset += 1;
            }
        }
    }

    /// At least `len` bytes from `offset`, unless the file ends first.
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8], StorageError> {
        if offset < self.start || offset + len as u64 > self.start + self.filled as u64 {
            let mut wanted = len.max(self.read_ahead);
            if wanted > READ_AHEAD {
                wanted = self.file.size()?.saturating_sub(offset).min(wanted as u64) as usize;
            }
            if self.buffer.len() < wanted {
                self.buffer.resize(wanted, 0);
            }
            self.filled = 0;
            self.filled = self.file.read_at(&mut self.buffer[..wanted], offset)?;
            self.start = offset;
        }
        Ok(&self.buffer[(offset - self.start) as usize..self.filled])
    }
}
