//! One TLS connection between two nodes, and the frames on it.
//!
//! A frame is a byte for its kind, four for its length, and its payload. A *message* is one frame
//! of JSON. A *section* is any number of bytes, in frames that may each be compressed, and then a
//! frame that ends it or breaks it off. So a receiver can always skip to what follows. TLS
//! authenticates every byte, which is a stronger check than any checksum.

use std::borrow::BorrowMut;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::net::TcpStream;

use serde::{Deserialize, Serialize};
use stoplog_framework::cluster::{Grant, Offer};
use stoplog_swap::Charge;

use super::sockets::Registration;

/// Nodes that differ in this exchange nothing.
pub(super) const PROTOCOL: u32 = 1;
const BLOCK: usize = 64 << 10;
/// What the node's budget is charged for a link: its own buffers, those of TLS, and its thread.
const LINK_HEAP: usize = 6 * BLOCK;
/// And what for zstd's two contexts, once they are needed.
const ZSTD_HEAP: [usize; 2] = [6 * BLOCK, 2 * BLOCK];

const MESSAGE: u8 = 0;
const PLAIN: u8 = 1;
const PACKED: u8 = 2;
const END: u8 = 3;
const BROKEN_OFF: u8 = 4;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// The first on a link, with the ids of its two ends. It has no answer.
    Hello {
        protocol: u32,
        from: String,
        to: String,
    },
    Offer(Offer),
    /// Two sections follow: the FlowFiles, in `heading` bytes, and their contents.
    Batch {
        previous: u64,
        last: u64,
        heading: usize,
    },
    Grant(Grant),
    /// A section follows, and one comes back.
    Call,
}

/// Buffered, as TLS would read 4 KB at a time.
pub(super) struct Socket(BufReader<TcpStream>);

impl Socket {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self(BufReader::with_capacity(BLOCK, stream))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.get_mut().write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub(super) struct Link {
    stream: Box<dyn Stream>,
    /// Frames that are yet to be sent.
    frames: Vec<u8>,
    /// The bytes of a section that are in no frame yet, or the payload that was last read.
    block: Vec<u8>,
    packer: Option<zstd::bulk::Compressor<'static>>,
    unpacker: Option<zstd::bulk::Decompressor<'static>>,
    charge: Charge,
    _registration: Registration,
}

pub(super) fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the other node sent {what}"))
}

fn put_frame(frames: &mut Vec<u8>, kind: u8, payload: &[u8]) {
    frames.push(kind);
    frames.extend_from_slice(&(payload.len() as u32).to_le_bytes());
    frames.extend_from_slice(payload);
}

impl Link {
    pub(super) fn new(
        stream: impl Stream + 'static,
        _registration: Registration,
        mut charge: Charge,
    ) -> Self {
        charge.set(LINK_HEAP);
        let (frames, block, packer, unpacker) = Default::default();
        Self { stream: Box::new(stream), frames, block, packer, unpacker, charge, _registration }
    }

    /// It goes out with the next [`flush`](Self::flush), if not before.
    pub(super) fn put_message(&mut self, message: &Message) -> io::Result<()> {
        put_frame(&mut self.frames, MESSAGE, &serde_json::to_vec(message)?);
        self.block.clear();
        Ok(())
    }

    /// Adds to a section.
    pub(super) fn put(&mut self, mut bytes: &[u8], pack: bool) -> io::Result<()> {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(BLOCK - self.block.len()));
            self.block.extend_from_slice(now);
            bytes = later;
            if self.block.len() == BLOCK {
                self.close_block(pack)?;
            }
        }
        Ok(())
    }

    pub(super) fn close_block(&mut self, pack: bool) -> io::Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        let packed = match (&mut self.packer, pack) {
            (_, false) => None,
            (Some(packer), _) => Some(packer.compress(&self.block)?),
            (none, _) => {
                self.charge.set(self.charge.bytes() + ZSTD_HEAP[0]);
                Some(none.insert(zstd::bulk::Compressor::new(1)?).compress(&self.block)?)
            }
        };
        match packed.filter(|packed| packed.len() < self.block.len()) {
            Some(packed) => put_frame(&mut self.frames, PACKED, &packed),
            None => put_frame(&mut self.frames, PLAIN, &self.block),
        }
        self.block.clear();
        if self.frames.len() >= BLOCK { self.flush() } else { Ok(()) }
    }

    pub(super) fn end_section(&mut self, pack: bool) -> io::Result<()> {
        self.close_block(pack)?;
        put_frame(&mut self.frames, END, &[]);
        Ok(())
    }

    /// Ends a section, or takes the place of a message, with why there is no more.
    pub(super) fn break_off(&mut self, reason: &str) {
        self.block.clear();
        put_frame(
            &mut self.frames,
            BROKEN_OFF,
            &reason.as_bytes()[..reason.floor_char_boundary(4096)],
        );
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let result = self.stream.write_all(&self.frames).and_then(|()| self.stream.flush());
        self.frames.clear();
        result
    }

    /// Returns its kind, and leaves its payload in `block`.
    fn read_frame(&mut self) -> io::Result<u8> {
        let mut header = [0; 5];
        self.stream.read_exact(&mut header)?;
        let [kind, len @ ..] = header;
        let len = u32::from_le_bytes(len) as usize;
        if len > BLOCK {
            return Err(malformed(format_args!("a frame of {len} bytes")));
        }
        self.block.resize(len, 0);
        self.stream.read_exact(&mut self.block)?;
        if kind == PACKED {
            let unpacker = match &mut self.unpacker {
                Some(unpacker) => unpacker,
                none => {
                    self.charge.set(self.charge.bytes() + ZSTD_HEAP[1]);
                    none.insert(zstd::bulk::Decompressor::new()?)
                }
            };
            self.block = unpacker.decompress(&self.block, BLOCK)?;
        }
        Ok(kind)
    }

    fn reason(&self) -> String {
        String::from_utf8_lossy(&self.block).into_owned()
    }

    pub(super) fn read_message(&mut self) -> io::Result<Message> {
        match self.read_frame()? {
            MESSAGE => Ok(serde_json::from_slice(&self.block)?),
            BROKEN_OFF => Err(io::Error::other(self.reason())),
            _ => Err(malformed("data in place of a message")),
        }
    }
}

/// A section that is being read.
pub(super) struct Section<L: BorrowMut<Link>> {
    link: L,
    /// How much of the link's block has been consumed.
    consumed: usize,
    ending: Option<Ending>,
}

enum Ending {
    Whole,
    BrokenOff(String),
    /// The link is of no more use.
    Failed(io::ErrorKind, String),
}

impl<L: BorrowMut<Link>> Section<L> {
    pub(super) fn new(mut link: L) -> Self {
        link.borrow_mut().block.clear();
        Self { link, consumed: 0, ending: None }
    }

    /// Passes over what is left of it. An error means that the link is of no more use.
    pub(super) fn finish(mut self) -> io::Result<()> {
        while let Ok(bytes @ [_, ..]) = self.fill_buf() {
            self.consumed += bytes.len();
        }
        self.link.borrow_mut().block.clear();
        match self.ending {
            Some(Ending::Failed(kind, cause)) => Err(io::Error::new(kind, cause)),
            _ => Ok(()),
        }
    }

    /// All of it, which must not be more than `most` bytes.
    pub(super) fn read_whole(mut self, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if self.by_ref().take(most + 1).read_to_end(&mut bytes)? as u64 > most {
            return Err(malformed(format_args!("more than {most} bytes at once")));
        }
        self.finish().map(|()| bytes)
    }
}

impl<L: BorrowMut<Link>> BufRead for Section<L> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let link = self.link.borrow_mut();
        while self.ending.is_none() && self.consumed == link.block.len() {
            self.consumed = 0;
            self.ending = match link.read_frame() {
                Ok(PLAIN | PACKED) => None,
                Ok(END) => Some(Ending::Whole),
                Ok(BROKEN_OFF) => Some(Ending::BrokenOff(link.reason())),
                Ok(_) => {
                    let error = malformed("a message within a section");
                    Some(Ending::Failed(error.kind(), error.to_string()))
                }
                Err(error) => Some(Ending::Failed(error.kind(), error.to_string())),
            };
        }
        match &self.ending {
            None => Ok(&link.block[self.consumed..]),
            Some(Ending::Whole) => Ok(&[]),
            Some(Ending::BrokenOff(reason)) => Err(io::Error::other(reason.clone())),
            Some(Ending::Failed(kind, cause)) => Err(io::Error::new(*kind, cause.clone())),
        }
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<L: BorrowMut<Link>> Read for Section<L> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
