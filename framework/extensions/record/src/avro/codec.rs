//! The compression of a file's blocks.

use std::io::{self, Read, Write};

use crate::limits::RECORD_SIZE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

pub(super) fn too_large() -> String {
    format!("a block is larger than {RECORD_SIZE}")
}

impl Codec {
    pub(super) const ALL: [Self; 4] = [Self::Null, Self::Deflate, Self::Snappy, Self::Zstandard];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstandard => "zstandard",
        }
    }

    /// Replaces `block` by its compressed form.
    pub(super) fn compress(self, block: &mut Vec<u8>) -> io::Result<()> {
        *block = match self {
            Self::Null => return Ok(()),
            Self::Deflate => {
                let mut deflate =
                    flate2::write::DeflateEncoder::new(Vec::new(), Default::default());
                deflate.write_all(block)?;
                deflate.finish()?
            }
            Self::Snappy => {
                let mut compressed = snap::raw::Encoder::new().compress_vec(block)?;
                compressed.extend(crc32fast::hash(block).to_be_bytes());
                compressed
            }
            Self::Zstandard => zstd::bulk::compress(block, 0)?,
        };
        Ok(())
    }

    /// Replaces `block` by what it holds.
    pub(super) fn decompress(self, block: &mut Vec<u8>) -> io::Result<()> {
        let (mut plain, most) = (Vec::new(), RECORD_SIZE.bytes());
        let size = match self {
            Self::Null => return Ok(()),
            Self::Deflate => flate2::bufread::DeflateDecoder::new(&block[..])
                .take(most + 1)
                .read_to_end(&mut plain)?,
            Self::Zstandard => {
                let mut zstd = zstd::Decoder::with_buffer(&block[..])?;
                zstd.window_log_max(25)?;
                zstd.take(most + 1).read_to_end(&mut plain)?
            }
            Self::Snappy => {
                let (data, sum) = block.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
                let size = snap::raw::decompress_len(data)?;
                if size as u64 <= most {
                    plain = snap::raw::Decoder::new().decompress_vec(data)?;
                    if crc32fast::hash(&plain).to_be_bytes() != *sum {
                        return Err(io::Error::other("its checksum is wrong"));
                    }
                }
                size
            }
        };
        *block = plain;
        if size as u64 > most { Err(io::Error::other(too_large())) } else { Ok(()) }
    }
}
