//! The disk and memory that one process session has been granted since its last commit.

use std::sync::atomic::Ordering::Relaxed;

use stoplog_api::ProcessError;

use super::account::{Load, Strictness};
use super::ballast::Need;
use super::size;
use crate::run::Run;

/// After a write that was judged, this many bytes pass unjudged, which keeps small ones cheap.
const ON_TRUST: u64 = 32 * 1024;

/// It must be [released](Self::release).
#[derive(Default)]
pub(crate) struct Claim {
    /// All content that has been admitted and not discarded.
    content: u64,
    /// The part of that which nobody else has been told of.
    unjudged: u64,
    is_trusted: bool,
    /// What the processor's account includes of it, by [`Load`].
    booked: [u64; 2],
    /// The content that it would have had with the last write that was refused.
    wanted: u64,
    /// What it adds to the heap of all large sessions.
    memory: u64,
}

impl Claim {
    pub(crate) fn content(&self) -> u64 {
        self.content
    }

    pub(crate) fn wanted(&self) -> u64 {
        self.wanted
    }

    /// Lets `bytes` more be written of an item that then has `item` bytes, or says why not.
    /// `at_source` is whether it enters the flow here, and is not made from what is already in it.
    #[inline]
    pub(crate) fn admit_content(
        &mut self,
        run: &Run,
        at_source: bool,
        (item, bytes): (u64, u64),
    ) -> Result<(), ProcessError> {
        if !self.is_trusted || self.unjudged + bytes > ON_TRUST {
            self.is_trusted = false;
            self.judge_content(run, at_source, item, bytes)?;
            self.is_trusted = true;
        } else {
            self.unjudged += bytes;
        }
        self.content += bytes;
        Ok(())
    }

    fn judge_content(
        &mut self,
        run: &Run,
        at_source: bool,
        item: u64,
        bytes: u64,
    ) -> Result<(), ProcessError> {
        let (guard, source) = (&run.engine.guard, at_source.then_some(&run.account));
        guard.size_limits(run.engine.size_limits, source).check_sizes(0, 0, item)?;
        let (volume, earlier) = (guard.content_volume(), std::mem::take(&mut self.unjudged));
        volume.expect(earlier + bytes);
        let verdict = if at_source {
            self.book(run, Load::Content, earlier);
            self.bring_in(run, Load::Content, bytes)
        } else if volume.has_room_to_work(self.content + bytes) {
            Ok(())
        } else {
            Err(ProcessError::NoRoom(volume.too_full()))
        };
        verdict.inspect_err(|_| {
            self.wanted = self.content + bytes;
            // Other sources are not to pay for bytes that will never be written.
            volume.refresh(Need::Nothing);
        })
    }

    /// Lets a source bring in `bytes` more of attributes, or says why not.
    pub(crate) fn admit_attributes(&mut self, run: &Run, bytes: u64) -> Result<(), ProcessError> {
        self.bring_in(run, Load::Metadata, bytes)
    }

    /// Books first, so that sessions that are judged at the same moment count each other.
    fn bring_in(&mut self, run: &Run, load: Load, bytes: u64) -> Result<(), ProcessError> {
        let (engine, source) = (&run.engine, &run.account);
        self.book(run, load, bytes);
        let refusal = engine.guard.over_limits(&engine.repository, source, Strictness::Exact);
        let Some(reason) = refusal else { return Ok(()) };
        self.unbook(run, load, bytes);
        source.paused.store(true, Relaxed);
        Err(ProcessError::NoRoom(reason))
    }

    fn book(&mut self, run: &Run, load: Load, bytes: u64) {
        self.booked[load as usize] += bytes;
        run.account.uncommitted[load as usize].fetch_add(bytes, Relaxed);
        if load == Load::Metadata {
            run.engine.guard.metadata_volume().unwritten.fetch_add(bytes, Relaxed);
        }
    }

    fn unbook(&mut self, run: &Run, load: Load, bytes: u64) {
        let bytes = bytes.min(self.booked[load as usize]);
        if bytes == 0 {
            return;
        }
        self.booked[load as usize] -= bytes;
        run.account.uncommitted[load as usize].fetch_sub(bytes, Relaxed);
        if load == Load::Metadata {
            run.engine.guard.metadata_volume().unwritten.fetch_sub(bytes, Relaxed);
        }
    }

    /// Takes back content that was admitted and has been thrown away.
    pub(crate) fn discard_content(&mut self, run: &Run, bytes: u64) {
        self.content = self.content.saturating_sub(bytes);
        self.unbook(run, Load::Content, bytes);
    }

    /// Lets a large session hold this much heap, unless all such would then hold three quarters of
    /// the node's budget. Queues can give way down to nothing, but sessions cannot.
    pub(crate) fn admit_memory(&mut self, run: &Run, heap: u64) -> Result<(), ProcessError> {
        let all = &run.engine.guard.large_sessions;
        let limit = run.engine.settings.memory_budget.bytes() / 4 * 3;
        let own = std::mem::take(&mut self.memory);
        // One that is refused stops counting at once, so that its rivals are not refused too.
        let replace = |all: u64| Some(all - own + if all - own + heap <= limit { heap } else { 0 });
        let (Ok(before) | Err(before)) = all.fetch_update(Relaxed, Relaxed, replace);
        if before - own + heap > limit {
            let (own, others, limit) = (size(heap), size(before - own), size(limit));
            return Err(ProcessError::NoRoom(format!(
                "this process session takes {own} and other large ones {others}, over the limit \
                 of {limit} for all (three quarters of stoplog.memory.budget)"
            )));
        }
        self.memory = heap;
        Ok(())
    }

    /// Ends it with the commit or the rollback.
    pub(crate) fn release(&mut self, run: &Run) {
        let guard = &run.engine.guard;
        for load in Load::ALL {
            self.unbook(run, load, u64::MAX);
        }
        if self.unjudged > 0 {
            guard.content_volume().expect(self.unjudged);
        }
        if self.memory > 0 {
            guard.large_sessions.fetch_sub(self.memory, Relaxed);
        }
        *self = Self::default();
    }
}
