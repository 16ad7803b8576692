//! A FlowFile's content as an archive library wants it.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, Read, Seek, SeekFrom};

use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use stoplog_kit::{Watch, copy};

/// A step forwards up to this long is read through, as opening anew would read as much.
const NEAR: u64 = 64 << 10;

/// The session, which both the reading of an archive and the writing of its entries need.
pub(super) type Shared<'s> = RefCell<&'s mut dyn ProcessSession>;

pub(super) struct Input<'a, 's> {
    session: &'a Shared<'s>,
    flowfile: &'a FlowFile,
    watch: &'a Watch,
    /// How much more may be read. The libraries keep all that describes the entries in memory.
    allowance: &'a Cell<u64>,
    position: u64,
    /// With its position.
    stream: Option<(Box<dyn BufRead + Send>, u64)>,
}

impl<'a, 's> Input<'a, 's> {
    pub(super) fn new(
        session: &'a Shared<'s>,
        flowfile: &'a FlowFile,
        watch: &'a Watch,
        allowance: &'a Cell<u64>,
    ) -> Self {
        Self { session, flowfile, watch, allowance, position: 0, stream: None }
    }

    fn fetch(&mut self, buffer: &mut [u8]) -> Result<usize, ProcessError> {
        let (position, size) = (self.position.min(self.flowfile.size()), self.flowfile.size());
        let mut stream =
            match self.stream.take().filter(|(_, at)| (*at..=at + NEAR).contains(&position)) {
                Some((mut stream, at)) => {
                    copy(&mut (&mut stream).take(position - at), &mut io::sink()).map(|_| stream)?
                }
                None => self.session.borrow_mut().read_range(self.flowfile, position..size)?,
            };
        let length = stream.read(buffer)?;
        let too_much = || {
            ProcessError::OverLimit(
                "the archive's directory or a header is over the size limit".to_owned(),
            )
        };
        self.allowance.set(self.allowance.get().checked_sub(length as u64).ok_or_else(too_much)?);
        self.position += length as u64;
        self.stream = Some((stream, position + length as u64));
        Ok(length)
    }
}

impl Read for Input<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fetch(buffer).map_err(|cause| self.watch.note(cause))
    }
}

impl Seek for Input<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.flowfile.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position =
            position.filter(|it| *it <= i64::MAX as u64).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
