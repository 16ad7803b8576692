//! Writing gzip with compressors that are used again, since making one costs more than
//! compressing a small FlowFile.

use std::io::{self, BufRead, Write};
use std::sync::{Mutex, PoisonError};

use flate2::{Compress, Compression, FlushCompress, Status};

const WINDOW_BITS: u8 = 15;
const BLOCK: usize = 64 << 10;

pub(crate) struct Gzip {
    level: Compression,
    /// At most one for each task, with its buffer.
    idle: Mutex<Vec<(Compress, Vec<u8>)>>,
}

impl Gzip {
    pub(crate) fn new(level: u32) -> Self {
        Self { level: Compression::new(level), idle: Mutex::default() }
    }

    pub(crate) fn compress(
        &self,
        input: &mut dyn BufRead,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let used = idle().pop();
        let (mut compressor, mut buffer) =
            used.unwrap_or_else(|| (Compress::new_gzip(self.level, WINDOW_BITS), vec![0; BLOCK]));
        loop {
            let (block, before) =
                (input.fill_buf()?, (compressor.total_in(), compressor.total_out()));
            let flush = if block.is_empty() { FlushCompress::Finish } else { FlushCompress::None };
            let status = compressor.compress(block, &mut buffer, flush)?;
            input.consume((compressor.total_in() - before.0) as usize);
            output.write_all(&buffer[..(compressor.total_out() - before.1) as usize])?;
            if status == Status::StreamEnd {
                compressor.reset();
                idle().push((compressor, buffer));
                return Ok(());
            }
        }
    }
}
