//! Reading side records back from the journal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::journal::Point;
use crate::journal::frame::FrameReader;
use crate::op::{Op, OpReader};
use crate::shared::{Shared, State};
use crate::{Record, WalError};

/// About the most journal that one call reads.
const READ_LIMIT: u64 = 4 << 20;

/// The one consumer of side records, which are numbered from 0 in commit order.
///
/// It sees only durable commits. A checkpoint discards side records, so it first waits for the
/// follower to [`release`](Self::release) them, but only for a bounded time; the follower is then
/// told how many it missed. The consumer stores its own cursor, and gives it to
/// [`Recovery::follow`](crate::Recovery::follow) at the next start.
pub struct Follower<R: Record> {
    shared: Arc<Shared<R>>,
    /// The position of the next frame to read.
    position: u64,
    /// The side records in the frames before that.
    passed: u64,
    cursor: u64,
}

/// What one [`Follower::read`] found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Followed {
    /// Side records that were discarded unread, just before those that were delivered.
    pub missed: u64,
    /// Side records that were delivered.
    pub delivered: u64,
    /// A checkpoint is waiting for those read so far to be released.
    pub release_wanted: bool,
}

impl<R: Record> Follower<R> {
    pub(crate) fn new(shared: Arc<Shared<R>>, cursor: u64) -> Self {
        let mut state = shared.state.lock();
        state.released = Some(cursor);
        // Nothing is journaled during recovery, so the active segment is still empty.
        let active = &mut state.journal.active;
        active.start.side_records = active.start.side_records.max(cursor);
        active.end = active.start;
        drop(state);
        Self { shared, position: 0, passed: 0, cursor }
    }

    /// The number of the next side record to be delivered.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Waits up to `timeout` for durable side records, and gives some to `visit` with their
    /// numbers. Once the log is closed and all have been read, it fails with
    /// [`WalError::Closed`].
    pub fn read(
        &mut self,
        timeout: Duration,
        mut visit: impl FnMut(u64, &[u8]),
    ) -> Result<Followed, WalError> {
        let deadline = Instant::now().checked_add(timeout);
        let shared = Arc::clone(&self.shared);
        let mut state = shared.state.lock();
        let (mut point, end) = loop {
            if let Some(unread) = self.unread(&state) {
                break unread;
            }
            state.check_not_stopped()?;
            let release_wanted = self.release_wanted(&state);
            match deadline {
                _ if release_wanted => {
                    return Ok(Followed { release_wanted, ..Followed::default() });
                }
                Some(deadline) if deadline <= Instant::now() => return Ok(Followed::default()),
                Some(deadline) => drop(shared.changed.wait_until(&mut state, deadline)),
                None => shared.changed.wait(&mut state),
            }
        };
        let journal = Arc::clone(&state.journal.files[point.file]);
        drop(state);

        let missed = point.side_records.saturating_sub(self.cursor);
        self.cursor += missed;
        let first = self.cursor;
        let mut frames = FrameReader::expecting(&journal, end.saturating_sub(point.position));
        while point.position < end {
            let Some((header, payload)) = frames.read(point.offset, point.position)? else {
                let state = shared.state.lock();
                if state.journal.segments().any(|segment| segment.start.position <= point.position)
                {
                    let reason = "a synced commit fails its checksum";
                    return Err(journal.file.damaged(point.offset, reason).into());
                }
                // The file has been reused under the reader. The next call counts the gap.
                break;
            };
            let mut ops = OpReader::new(payload);
            while let Some(op) = ops.next().map_err(|e| journal.file.damaged(point.offset, e))? {
                if let Op::Side(record) = op {
                    if point.side_records == self.cursor {
                        visit(self.cursor, record);
                        self.cursor += 1;
                    }
                    point.side_records += 1;
                }
            }
            point.advance(header.len, 0);
            (self.position, self.passed) = (point.position, point.side_records);
        }
        let release_wanted = self.release_wanted(&shared.state.lock());
        Ok(Followed { missed, delivered: self.cursor - first, release_wanted })
    }

    /// Says that all side records delivered so far are safe, so the log may discard them.
    pub fn release(&self) {
        self.release_before(self.cursor);
    }

    /// Says that of all side records before this number. It is for a consumer that is told of
    /// commits as they happen, and after a crash [retraces](crate::Recovery::retrace) them.
    pub fn release_before(&self, cursor: u64) {
        self.shared.state.lock().released = Some(cursor);
        self.shared.changed.notify_all();
    }

    fn release_wanted(&self, state: &State<R>) -> bool {
        state.released < Some(state.release_wanted) && state.release_wanted <= self.cursor
    }

    /// Where to read from, and the position at which to stop.
    fn unread(&self, state: &State<R>) -> Option<(Point, u64)> {
        let journal = &state.journal;
        let segment = journal.segments().find(|segment| segment.end.side_records > self.cursor)?;
        let mut point = segment.start;
        if self.position > point.position {
            point.advance((self.position - point.position) as usize, 0);
            point.side_records = self.passed;
        }
        let end = segment.end.position.min(journal.synced).min(point.position + READ_LIMIT);
        (point.position < end || point.side_records > self.cursor).then_some((point, end))
    }
}

impl<R: Record> Drop for Follower<R> {
    fn drop(&mut self) {
        self.shared.state.lock().released = None;
        self.shared.changed.notify_all();
    }
}
