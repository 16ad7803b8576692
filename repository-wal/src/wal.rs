//! The handle through which the log is used.

use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use crate::error::contain;
use crate::shared::{Phase, Shared};
use crate::{CheckpointCause, Commit, Record, Stats, WalError};

/// What a commit has survived by the time that it returns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// A power cut: it has been synced, together with every earlier commit.
    #[default]
    PowerLoss,
    /// The death of this process: it has reached the operating system.
    ProcessCrash,
}

/// A commit's place in the log. Later commits have greater ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub(crate) u64);

impl Position {
    /// A position that only a later commit reaches.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// An open log. Clones share it, and dropping the last one [closes](Self::close) it.
pub struct Wal<R: Record> {
    pub(crate) shared: Arc<Shared<R>>,
    owner: Arc<Owner<R>>,
}

/// Apart from [`Shared`], which the threads themselves keep alive.
struct Owner<R: Record> {
    shared: Arc<Shared<R>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl<R: Record> Clone for Wal<R> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), owner: Arc::clone(&self.owner) }
    }
}

impl<R: Record> Wal<R> {
    pub(crate) fn new(shared: Shared<R>) -> Self {
        let shared = Arc::new(shared);
        let owner = Owner { shared: Arc::clone(&shared), threads: Mutex::default() };
        Self { shared, owner: Arc::new(owner) }
    }

    pub(crate) fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Shared<R>) + Send + 'static,
    ) -> Result<(), WalError> {
        let shared = Arc::clone(&self.shared);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            if let Err(panic) = contain("a thread of the journal", || work(&shared)) {
                shared.poison(panic);
            }
        });
        self.owner.threads.lock().push(thread.map_err(|cause| WalError::Thread(cause.into()))?);
        Ok(())
    }

    /// Commits, and returns once that would survive a power cut. Concurrent calls share a sync.
    pub fn commit(&self, commit: &mut Commit<R>) -> Result<Position, WalError> {
        self.commit_with(commit, Durability::PowerLoss)
    }

    /// Commits, waiting first if the journal is full. After [`WalError::Poisoned`] or
    /// [`WalError::Closed`] the commit may or may not be recovered; after any other error the log
    /// is as it was and can be used again.
    #[inline]
    pub fn commit_with(
        &self,
        commit: &mut Commit<R>,
        durability: Durability,
    ) -> Result<Position, WalError> {
        let position = self.shared.write(commit, false)?;
        if durability == Durability::PowerLoss {
            self.sync_to(position)?;
        }
        Ok(position)
    }

    /// Commits a change that only moves records to another store, and so loses nothing if it is
    /// itself lost. Unlike other commits it is taken during
    /// [`Recovery::replay`](crate::Recovery::replay), so that survivors need not all fit in memory.
    /// It must then leave alone the keys that have yet to be handed out, and is not journaled: it
    /// is durable with the first checkpoint, and its side records are dropped.
    pub fn spill(&self, commit: &mut Commit<R>) -> Result<Position, WalError> {
        self.shared.write(commit, true)
    }

    /// Returns once the commit at `position`, and so every earlier one, would survive a power cut.
    pub fn sync_to(&self, position: Position) -> Result<(), WalError> {
        self.shared.sync_to(position.0)
    }

    /// Like [`sync_to`](Self::sync_to), but returns at once and has the log's own thread call
    /// `callback`, which must not block.
    pub fn on_durable(
        &self,
        position: Position,
        callback: impl FnOnce(Result<(), &WalError>) + Send + 'static,
    ) {
        let mut callbacks = self.shared.sync.callbacks.lock();
        if let Some(callbacks) = callbacks.as_mut() {
            callbacks.push((position.0, Box::new(callback)));
            let _ = self.shared.wake_syncer.try_send(());
        } else {
            drop(callbacks);
            callback(self.sync_to(position).as_ref().copied());
        }
    }

    /// Makes all commits so far durable, and so surely that recovery will not ask whether what
    /// they [required](Commit::require) is present. Call it before deleting any such thing.
    pub fn settle(&self) -> Result<(), WalError> {
        self.shared.settle()
    }

    /// The position of the last commit.
    pub fn position(&self) -> Position {
        Position(self.shared.state.lock().journal.last_commit)
    }

    /// The record for `key`, as of the last commit, durable or not.
    pub fn get(&self, key: u64) -> Option<R> {
        self.shared.state.lock().table.get(key).cloned()
    }

    /// Every record, in order of key.
    pub fn records(&self) -> Vec<(u64, R)> {
        let state = self.shared.state.lock();
        let mut records: Vec<_> = state.table.iter().map(|(k, r)| (k, r.clone())).collect();
        drop(state);
        records.sort_unstable_by_key(|(key, _)| *key);
        records
    }

    /// Whether a checkpoint is running or about to, which includes one that waits to be retried.
    pub fn is_checkpointing(&self) -> bool {
        let checkpoints = &self.shared.state.lock().checkpoints;
        checkpoints.wanted.is_some() || checkpoints.finished < checkpoints.started
    }

    /// Has a checkpoint of all commits so far run in the background.
    pub fn request_checkpoint(&self) {
        self.shared.want_checkpoint(&mut self.shared.state.lock(), CheckpointCause::Request);
    }

    /// Returns once a checkpoint holds all commits so far.
    pub fn checkpoint(&self) -> Result<(), WalError> {
        let mut state = self.shared.state.lock();
        if let Phase::Recovering = state.phase {
            return Err(WalError::Recovering);
        }
        let awaited = state.checkpoints.started + 1;
        self.shared.want_checkpoint(&mut state, CheckpointCause::Request);
        while state.checkpoints.finished < awaited {
            state.check_not_stopped()?;
            self.shared.changed.wait(&mut state);
        }
        state.checkpoints.failure.as_deref().cloned().map_or(Ok(()), Err)
    }

    /// What the log holds and has done.
    pub fn stats(&self) -> Stats {
        let state = self.shared.state.lock();
        Stats {
            records: state.table.len(),
            record_bytes: state.table.bytes(),
            journal_file_bytes: state.journal.file_bytes(),
            bytes_since_checkpoint: state.journal.end().position - state.checkpoints.last_cut,
            is_checkpoint_failing: state.checkpoints.failure.is_some(),
            ..state.stats
        }
    }

    /// Why the log takes no more commits, if it does not.
    pub fn failure(&self) -> Option<WalError> {
        self.shared.state.lock().check_not_stopped().err()
    }

    /// Syncs, ends the background threads and unlocks the directory. Other handles then get
    /// [`WalError::Closed`].
    pub fn close(&self) -> Result<(), WalError> {
        self.owner.close()
    }
}

impl<R: Record> Owner<R> {
    fn close(&self) -> Result<(), WalError> {
        let phase = self.shared.state.lock().phase.clone();
        let result = match phase {
            Phase::Running => self.shared.settle(),
            Phase::Stopped(reason @ WalError::Poisoned(_)) => Err(reason),
            _ => Ok(()),
        };
        self.shared.stop(WalError::Closed);
        let threads = std::mem::take(&mut *self.threads.lock());
        for thread in threads {
            // A callback may have held the last handle.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
        self.shared.lock.lock().take();
        result
    }
}

impl<R: Record> Drop for Owner<R> {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
