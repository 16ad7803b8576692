//! A process session's streams, which outlive any borrow of the session.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{ContentClaim, ContentRange, ContentWriter, ProcessError};
use stoplog_content::{ContentError, ItemReader, ItemWriter, Written};

use crate::guard::Claim;
use crate::run::Run;

/// What the streams of one commit have done, and what the guard has granted for it.
pub(super) struct ContentLog {
    run: Arc<Run>,
    claim: Mutex<Claim>,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    /// Keeps new items from being reclaimed until the commit has counted references to them.
    items: Vec<Written>,
    damage: Option<String>,
    closed: bool,
}

impl ContentLog {
    pub(super) fn new(run: &Arc<Run>) -> Arc<Self> {
        Arc::new(Self { run: Arc::clone(run), claim: Mutex::default(), state: Mutex::default() })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.claim.lock().content()
    }

    pub(super) fn wanted(&self) -> u64 {
        self.claim.lock().wanted()
    }

    pub(super) fn admit_attributes(&self, bytes: u64) -> Result<(), ProcessError> {
        self.claim.lock().admit_attributes(&self.run, bytes)
    }

    pub(super) fn admit_memory(&self, heap: u64) -> Result<(), ProcessError> {
        self.claim.lock().admit_memory(&self.run, heap)
    }

    pub(super) fn has_written(&self, range: ContentRange) -> bool {
        let within = range.start.checked_add(range.size).is_some_and(|e| e <= range.claim.length);
        within && self.state.lock().items.iter().rev().any(|item| item.claim() == range.claim)
    }

    pub(super) fn for_each_unsynced(&self, visit: impl FnMut(ContentClaim)) {
        let state = self.state.lock();
        state.items.iter().filter(|item| !item.is_durable()).map(Written::claim).for_each(visit);
    }

    pub(super) fn damage(&self) -> Option<String> {
        self.state.lock().damage.clone()
    }

    pub(super) fn forget_damage(&self) {
        self.state.lock().damage = None;
    }

    /// Ends the log with its commit or rollback. Items that nothing refers to can now go.
    pub(super) fn close(&self) {
        *self.state.lock() = LogState { closed: true, ..LogState::default() };
        self.claim.lock().release(&self.run);
    }

    /// Stores an item that is already in memory.
    pub(super) fn put(
        &self,
        bytes: &[u8],
        at_source: bool,
    ) -> Result<Option<ContentRange>, ProcessError> {
        self.admit(at_source, 0, bytes.len() as u64)?;
        let written = self.run.engine.repository.content().put(bytes);
        self.keep(written)
    }

    pub(super) fn writer(self: &Arc<Self>, at_source: bool) -> Box<dyn ContentWriter> {
        let inner = self.run.engine.repository.content().writer();
        Box::new(Writer { inner, log: Arc::clone(self), at_source, admitted: 0 })
    }

    pub(super) fn reader(self: &Arc<Self>, range: ContentRange) -> Result<Reader, ProcessError> {
        let inner = self.run.engine.repository.content().read(range);
        Ok(Reader { inner: inner.map_err(|cause| self.explain(cause))?, log: Arc::clone(self) })
    }

    #[inline]
    fn admit(&self, at_source: bool, written: u64, more: u64) -> Result<(), ProcessError> {
        self.run.check_not_fenced()?;
        self.claim.lock().admit_content(&self.run, at_source, (written + more, more))
    }

    fn keep(
        &self,
        written: Result<Option<Written>, ContentError>,
    ) -> Result<Option<ContentRange>, ProcessError> {
        let Some(written) = written.map_err(|cause| self.explain(cause))? else { return Ok(None) };
        let (range, mut state) = (written.range(), self.state.lock());
        if state.closed {
            return Err(ProcessError::RolledBack);
        }
        state.items.push(written);
        Ok(Some(range))
    }

    /// Damage is remembered, so that the commit fails even if the processor ignores the error.
    fn explain(&self, cause: ContentError) -> ProcessError {
        if cause.is_damage() {
            self.state.lock().damage = Some(cause.to_string());
            return ProcessError::Damaged(cause.to_string());
        }
        self.run.engine.guard.alarm();
        ProcessError::repository(cause)
    }

    fn explain_io(&self, error: io::Error) -> io::Error {
        match ContentError::within(&error) {
            Some(cause) => io::Error::new(error.kind(), self.explain(cause.clone())),
            None => error,
        }
    }
}

struct Writer {
    inner: ItemWriter,
    log: Arc<ContentLog>,
    at_source: bool,
    /// The bytes that the guard has allowed, until the item is finished.
    admitted: u64,
}

impl Writer {
    /// Small writes are admitted together, as asking costs more than copying them does.
    const ADMITTED_AT_ONCE: u64 = 64 * 1024;

    fn admit_through(&mut self, end: u64) -> Result<(), ProcessError> {
        self.log.admit(self.at_source, self.admitted, end - self.admitted)?;
        self.admitted = end;
        Ok(())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = self.inner.written() + bytes.len() as u64;
        if end >= self.admitted + Self::ADMITTED_AT_ONCE {
            self.admit_through(end).map_err(io::Error::other)?;
        }
        self.inner.write_all(bytes).map_err(|error| self.log.explain_io(error))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ContentWriter for Writer {
    fn finish(mut self: Box<Self>) -> Result<Option<ContentRange>, ProcessError> {
        self.admit_through(self.inner.written().max(self.admitted))?;
        let unused = self.log.run.engine.repository.content().writer();
        let range = self.log.keep(std::mem::replace(&mut self.inner, unused).finish())?;
        self.admitted = 0;
        Ok(range)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.admitted > 0 {
            self.log.claim.lock().discard_content(&self.log.run, self.admitted);
        }
    }
}

pub(super) struct Reader {
    inner: ItemReader,
    log: Arc<ContentLog>,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| self.log.explain_io(error))
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf().map_err(|error| self.log.explain_io(error))
    }

    fn consume(&mut self, amount: usize) {
        self.inner.consume(amount);
    }
}
