//! What the log's handles and its background threads share, and the path of a commit.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex, MutexGuard};
use stoplog_storage::DirectoryLock;

use crate::error::contain;
use crate::journal::{Journal, frame};
use crate::sync::{Errand, SyncState};
use crate::table::Table;
use crate::{CheckpointCause, Commit, Options, Position, Record, Stats, WalError};

/// Commits wait for the running checkpoint once they have handed it this many bytes of records.
const HANDED_OVER_LIMIT: usize = 2 << 20;
/// A journal this long is checkpointed early if it is [`CHEAP_RATIO`] times the live records,
/// which keeps recovery short and the journal's pages few.
const CHEAP_JOURNAL: u64 = 32 << 20;
const CHEAP_RATIO: u64 = 4;

#[derive(Debug, Clone)]
pub(crate) enum Phase {
    /// Survivors are still being handed out.
    Recovering,
    /// The first checkpoint has yet to claim the positions at which this run will write.
    Starting,
    Running,
    Stopped(WalError),
}

pub(crate) struct State<R> {
    pub(crate) phase: Phase,
    pub(crate) table: Table<R>,
    pub(crate) journal: Journal,
    pub(crate) stats: Stats,
    pub(crate) checkpoints: CheckpointState,
    /// When the oldest commit that no sync has begun for was written.
    pub(crate) unsynced_since: Option<Instant>,
    /// Side records before this number are safe with the follower, if there is one.
    pub(crate) released: Option<u64>,
    /// A checkpoint is waiting for the follower to release those before this number.
    pub(crate) release_wanted: u64,
}

#[derive(Default)]
pub(crate) struct CheckpointState {
    pub(crate) wanted: Option<CheckpointCause>,
    /// When the oldest commit after the last cut was written.
    pub(crate) dirty_since: Option<Instant>,
    pub(crate) last_cut: u64,
    pub(crate) started: u64,
    pub(crate) finished: u64,
    /// Why the last one failed, if it did.
    pub(crate) failure: Option<Arc<WalError>>,
}

pub(crate) struct Shared<R> {
    pub(crate) options: Options<R>,
    pub(crate) state: Mutex<State<R>>,
    /// Signals any change of `state` that a writer, a checkpoint or the follower waits for.
    pub(crate) changed: Condvar,
    pub(crate) sync: SyncState,
    pub(crate) wake_checkpointer: Sender<()>,
    pub(crate) wake_syncer: Sender<()>,
    /// `None` ends that thread.
    pub(crate) ask_assistant: Sender<Option<Errand>>,
    /// Shared with the checkpoint thread, which a close from one of two threads does not outwait.
    pub(crate) lock: Mutex<Option<Arc<DirectoryLock>>>,
}

impl<R: Record> Shared<R> {
    /// Applies and journals a commit, or does neither. Only a spill is taken during recovery.
    pub(crate) fn write(&self, commit: &mut Commit<R>, spill: bool) -> Result<Position, WalError> {
        let result = self.write_uncleared(commit, spill);
        commit.clear();
        result.map(Position)
    }

    fn write_uncleared(&self, commit: &mut Commit<R>, spill: bool) -> Result<u64, WalError> {
        let size = commit.size();
        if size > frame::MAX_LEN {
            return Err(WalError::CommitTooLarge { size, limit: frame::MAX_LEN });
        }
        if commit.is_empty() {
            return Ok(self.state.lock().journal.last_commit);
        }
        frame::prepare(&mut commit.ops.bytes);

        let mut guard = self.state.lock();
        let journaled = !(spill && matches!(guard.phase, Phase::Recovering));
        if journaled {
            self.wait_for_room(&mut guard, size)?;
        }
        let state = &mut *guard;
        let savepoint = state.table.savepoint();
        let Commit { ops, changes, side_records, first_side_record, displaced } = commit;
        *first_side_record = state.journal.end().side_records;
        let apply = |(key, change)| {
            displaced.push((key, state.table.apply(key, change, &ops.bytes)?));
            Ok(())
        };
        if let Err(error) = contain("a patch", || changes.drain(..).try_for_each(apply)).flatten() {
            state.table.undo(savepoint, displaced);
            return Err(error);
        }
        if journaled {
            if let Err(error) = state.journal.append(&mut ops.bytes, *side_records) {
                state.table.undo(savepoint, displaced);
                self.erase_fragment(guard)?;
                return Err(error.into());
            }
            self.after_append(state, size);
        }
        Ok(state.journal.last_commit)
    }

    /// Puts a durable mark over the header that a failed append left, as zeros or old bytes behind
    /// the fragment could make it whole. A disk too full for the mark took no header either.
    #[cold]
    fn erase_fragment(&self, mut state: MutexGuard<'_, State<R>>) -> Result<(), WalError> {
        if state.journal.append_mark().is_err() {
            return Ok(());
        }
        let end = state.journal.end().position;
        drop(state);
        self.sync_to(end)
    }

    pub(crate) fn wait_for_room(
        &self,
        state: &mut MutexGuard<'_, State<R>>,
        size: usize,
    ) -> Result<(), WalError> {
        loop {
            match &state.phase {
                Phase::Running if state.journal.has_room(size) => {
                    if state.table.handed_over_bytes() < HANDED_OVER_LIMIT {
                        return Ok(());
                    }
                    self.changed.wait(state);
                    continue;
                }
                Phase::Running => {
                    if self.rotate(state) {
                        continue;
                    }
                }
                Phase::Starting => {}
                Phase::Recovering => return Err(WalError::Recovering),
                Phase::Stopped(reason) => return Err(reason.clone()),
            }
            if let Some(failure) = &state.checkpoints.failure {
                return Err(WalError::NeedsCheckpoint(Arc::clone(failure)));
            }
            self.changed.wait(state);
        }
    }

    #[inline]
    fn after_append(&self, state: &mut State<R>, size: usize) {
        let end = state.journal.end().position;
        state.journal.last_commit = end;
        state.stats.journal_bytes_written += size as u64;
        if state.checkpoints.dirty_since.is_none() {
            state.checkpoints.dirty_since = Some(Instant::now());
            let _ = self.wake_checkpointer.try_send(());
        }
        if self.options.sync_interval.is_some() && state.unsynced_since.is_none() {
            state.unsynced_since = Some(Instant::now());
            let _ = self.wake_syncer.try_send(());
        }
        let since_cut = end - state.checkpoints.last_cut;
        if state.journal.is_overfull() {
            self.rotate(state);
        } else if since_cut >= CHEAP_JOURNAL.max(CHEAP_RATIO * state.table.bytes() as u64) {
            self.want_checkpoint(state, CheckpointCause::Cheap);
        }
    }

    fn rotate(&self, state: &mut State<R>) -> bool {
        let rotated = state.journal.rotate();
        if rotated {
            state.checkpoints.wanted = None;
            self.want_checkpoint(state, CheckpointCause::Size);
        }
        rotated
    }

    pub(crate) fn want_checkpoint(&self, state: &mut State<R>, cause: CheckpointCause) {
        if state.checkpoints.wanted.is_none() {
            state.checkpoints.wanted = Some(cause);
            let _ = self.wake_checkpointer.try_send(());
        }
    }

    /// Refuses all further writes, and returns the first reason that was given for it.
    pub(crate) fn stop(&self, reason: WalError) -> WalError {
        let mut state = self.state.lock();
        if let Phase::Stopped(first) = &state.phase {
            return first.clone();
        }
        if let WalError::Poisoned(_) = reason {
            tracing::error!("{reason}");
        }
        state.phase = Phase::Stopped(reason.clone());
        self.changed.notify_all();
        let _ = (self.wake_checkpointer.try_send(()), self.wake_syncer.try_send(()));
        let _ = self.ask_assistant.send(None);
        reason
    }

    pub(crate) fn poison(&self, cause: WalError) -> WalError {
        self.stop(WalError::Poisoned(Arc::new(cause)))
    }
}

impl<R> State<R> {
    pub(crate) fn check_not_stopped(&self) -> Result<(), WalError> {
        match &self.phase {
            Phase::Stopped(reason) => Err(reason.clone()),
            _ => Ok(()),
        }
    }
}
