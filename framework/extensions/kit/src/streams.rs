//! Moving content.

use std::cell::RefCell;
use std::io::{self, BufRead, BufWriter, ErrorKind, Read, Write};

use stoplog_api::{ContentRange, ContentWriter, FlowFile, ProcessError, ProcessSession};

use crate::bad_input;

/// Copies from the reader's own buffer, and returns how many bytes there were.
pub fn copy(from: &mut (impl BufRead + ?Sized), to: &mut (impl Write + ?Sized)) -> io::Result<u64> {
    let mut copied = 0;
    loop {
        let block = from.fill_buf()?;
        let length = block.len();
        if length == 0 {
            return Ok(copied);
        }
        to.write_all(block)?;
        from.consume(length);
        copied += length as u64;
    }
}

/// The first `most` bytes of the content, or all of it if it is shorter.
pub fn read_start(
    session: &mut dyn ProcessSession,
    flowfile: &FlowFile,
    most: usize,
) -> Result<Vec<u8>, ProcessError> {
    let size = flowfile.size().min(most as u64);
    let mut bytes = Vec::with_capacity(size as usize);
    copy(&mut session.read_range(flowfile, 0..size)?, &mut bytes)?;
    Ok(bytes)
}

/// New content, which `write` may produce in small pieces. It is about as large as `size_hint`.
pub fn rewrite(
    writer: Box<dyn ContentWriter>,
    size_hint: u64,
    write: impl FnOnce(&mut BufWriter<Box<dyn ContentWriter>>) -> Result<(), ProcessError>,
) -> Result<Option<ContentRange>, ProcessError> {
    let capacity = size_hint.saturating_mul(2).clamp(512, 64 << 10) as usize;
    let mut output = BufWriter::with_capacity(capacity, writer);
    write(&mut output)?;
    output.into_inner().map_err(io::IntoInnerError::into_error)?.finish()
}

/// The bytes after any byte order mark of UTF-8.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Remembers the failure of a session's stream that a library works on. The library may reword
/// that error, and a full disk must not pass for a malformed input.
#[derive(Default)]
pub struct Watch(RefCell<Option<ProcessError>>);

/// A stream under a [`Watch`].
pub struct Watched<'w, S>(&'w Watch, pub S);

impl Watch {
    /// Watches a stream.
    pub fn over<S>(&self, stream: S) -> Watched<'_, S> {
        Watched(self, stream)
    }

    /// Keeps the first failure, and gives the library a stand-in for it.
    pub fn note(&self, cause: impl Into<ProcessError>) -> io::Error {
        self.0.borrow_mut().get_or_insert(cause.into());
        ErrorKind::Other.into()
    }

    /// The failure of a stream if there was one. Any other error of the library's is the input's
    /// fault, and is explained after `complaint`.
    pub fn verdict<T>(&self, complaint: &str, result: io::Result<T>) -> Result<T, ProcessError> {
        self.0.take().map_or(Ok(()), Err)?;
        result.map_err(|cause| bad_input(format!("{complaint}: {cause}")))
    }
}

impl<S: Read> Read for Watched<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|cause| self.0.note(cause))
    }
}

impl<S: BufRead> BufRead for Watched<'_, S> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.1.fill_buf().map_err(|cause| self.0.note(cause))
    }

    fn consume(&mut self, amount: usize) {
        self.1.consume(amount);
    }
}

impl<S: Write> Write for Watched<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes).map_err(|cause| self.0.note(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush().map_err(|cause| self.0.note(cause))
    }
}
