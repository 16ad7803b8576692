//! A process session's streams, which outlive any borrow of the session.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use stoplog_api::{ContentClaim, ContentRange, ContentWriter, ProcessError};
use stoplog_content::{ContentError, ItemReader, ItemWriter, Written};

use crate::guard::Writing;
use crate::run::Run;

/// What the streams of one commit have done.
pub(super) struct ContentLog {
    run: Arc<Run>,
    bytes: AtomicU64,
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
        Arc::new(Self { run: Arc::clone(run), bytes: AtomicU64::new(0), state: Mutex::default() })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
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
        self.run.account.uncommitted.fetch_sub(self.bytes.swap(0, Relaxed), Relaxed);
    }

    /// Stores an item that is already in memory.
    pub(super) fn put(
        &self,
        bytes: &[u8],
        at_source: bool,
    ) -> Result<Option<ContentRange>, ProcessError> {
        self.admit(Writing { at_source, written: 0 }, bytes.len())?;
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
    fn admit(&self, item: Writing, bytes: usize) -> Result<(), ProcessError> {
        let (run, bytes) = (&self.run, bytes as u64);
        run.check_not_fenced()?;
        run.engine.size_limits.check_sizes(0, 0, item.written + bytes)?;
        run.engine.guard.admit_write(&run.engine.repository, &run.account, item, bytes)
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
        self.bytes.fetch_add(range.size, Relaxed);
        self.run.account.uncommitted.fetch_add(range.size, Relaxed);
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
    /// The bytes that the guard has allowed, and that the account includes.
    admitted: u64,
}

impl Writer {
    /// Small writes are admitted together, as asking costs more than copying them does.
    const ADMITTED_AT_ONCE: u64 = 64 * 1024;

    fn admit_through(&mut self, end: u64) -> Result<(), ProcessError> {
        let (item, more) =
            (Writing { at_source: self.at_source, written: self.admitted }, end - self.admitted);
        self.log.admit(item, more as usize)?;
        self.log.run.account.uncommitted.fetch_add(more, Relaxed);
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
        self.log.keep(std::mem::replace(&mut self.inner, unused).finish())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.log.run.account.uncommitted.fetch_sub(self.admitted, Relaxed);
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
