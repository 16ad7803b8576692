//! Content streams that fail on demand.

use std::io::{self, Read, Write};
use std::sync::Arc;

use stoplog_api::{ContentRange, ContentWriter, ProcessError};

use crate::context::Context;

pub(crate) struct Writer {
    pub(crate) context: Arc<Context>,
    pub(crate) bytes: Vec<u8>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut node = self.context.node.lock();
        if let Some(kind) = node.conditions.fail_writes {
            return Err(io::Error::new(kind, "the content repository failed"));
        }
        node.observed.bytes_written += bytes.len() as u64;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ContentWriter for Writer {
    fn finish(self: Box<Self>) -> Result<Option<ContentRange>, ProcessError> {
        Ok(self.context.node.lock().store(&self.bytes))
    }
}

/// The part of some content that cannot be read.
pub(crate) struct Damage;

impl Read for Damage {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(io::ErrorKind::InvalidData, "the content is damaged"))
    }
}
