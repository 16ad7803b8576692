//! Giving back the space of swap batches and content that nothing needs any more.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use stoplog_repository_wal::Position;
use stoplog_swap::{Batch, BatchId};

use super::entry::{Entry, Kind};
use super::{Stores, Transaction};
use crate::{NodeError, clock};

/// Used-up batches wait for a checkpoint, which is brought forward once they take this much.
const WORTH_A_CHECKPOINT: u64 = 64 << 20;
const ARCHIVE_RETRY: Duration = Duration::from_secs(60);
const CHECKPOINT_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Janitor {
    pub(super) wake: Sender<()>,
    pub(super) stopping: AtomicBool,
    /// Batches that are used up, which the journal up to that position may still refer to.
    retired: Mutex<Vec<(Position, BatchId, u64)>>,
    checkpointed: Mutex<Option<Position>>,
    /// Bytes of content that have been dropped since the last round began.
    pub(super) dropped: AtomicU64,
    /// Held for a round; when a checkpoint was last asked for.
    round: Mutex<Option<Instant>>,
}

impl Janitor {
    pub(super) fn new(wake: Sender<()>) -> Self {
        let (stopping, retired, checkpointed, dropped, round) = Default::default();
        Self { wake, stopping, retired, checkpointed, dropped, round }
    }

    pub(super) fn checkpointed(&self, position: Position) {
        *self.checkpointed.lock() = Some(position);
        let _ = self.wake.try_send(());
    }
}

impl Stores {
    /// Forgets a batch that holds nothing, and frees it after the next checkpoint.
    pub(super) fn retire(&self, batch: &Batch) {
        let mut transaction = Transaction::default();
        transaction.commit.delete(Kind::Batch.key(batch.id().number()));
        // If that fails, a record of an empty batch stays, and is retired again after a restart.
        let position = self.wal.spill(&mut transaction.commit);
        let position = position.unwrap_or_else(|_| self.wal.position().next());
        self.janitor.retired.lock().push((position, batch.id(), batch.disk_bytes()));
        let _ = self.janitor.wake.try_send(());
    }

    pub(super) fn run_janitor(&self, wake: &Receiver<()>, pause: Duration) {
        let (mut again, mut failing, mut expiry) = (true, false, None);
        loop {
            match expiry {
                _ if again => {}
                Some(time_left) => drop(wake.recv_timeout(time_left)),
                None => drop(wake.recv()),
            }
            let rested = clock::after(pause);
            loop {
                if self.janitor.stopping.load(Relaxed) || self.wal.failure().is_some() {
                    return;
                }
                if wake.recv_deadline(rested).is_err() {
                    break;
                }
            }
            let result = self.tidy(false);
            if let (Err(error), false) = (&result, failing) {
                tracing::warn!("freeing disk space failed and will be tried again: {error}");
            }
            (again, failing) = (result.clone().unwrap_or(true), result.is_err());
            expiry = self.content.trim_archive().unwrap_or(Some(ARCHIVE_RETRY));
        }
    }

    /// Runs one round, and says whether another will be needed. An urgent one waits for the
    /// checkpoint that used-up batches need.
    pub(super) fn tidy(&self, urgent: bool) -> Result<bool, NodeError> {
        let mut last_request = self.janitor.round.lock();
        self.janitor.dropped.store(0, Relaxed);
        let content = self.reclaim_content();
        let mut waiting = self.release_batches()?;
        if urgent && waiting > 0 {
            self.wal.checkpoint()?;
            waiting = self.release_batches()?;
        }
        let all_used_up = waiting > 0 && waiting >= self.swap.stats().disk_bytes;
        let wanted = all_used_up || waiting >= WORTH_A_CHECKPOINT;
        if wanted && last_request.is_none_or(|last| last.elapsed() >= CHECKPOINT_PAUSE) {
            *last_request = Some(Instant::now());
            self.wal.request_checkpoint();
        }
        Ok(content? || wanted)
    }

    /// Returns the bytes of the batches that still wait for a checkpoint.
    fn release_batches(&self) -> Result<u64, NodeError> {
        let Some(checkpointed) = *self.janitor.checkpointed.lock() else { return Ok(0) };
        let mut retired = self.janitor.retired.lock();
        let covered = retired.extract_if(.., |(position, ..)| *position <= checkpointed);
        let covered: Vec<_> = covered.map(|(_, batch, _)| batch).collect();
        let waiting = retired.iter().map(|(.., bytes)| bytes).sum();
        drop(retired);
        self.swap.release(&covered).and(self.swap.release_unrestored())?;
        Ok(waiting)
    }

    fn reclaim_content(&self) -> Result<bool, NodeError> {
        let unused = RefCell::new(Vec::new());
        let usage = |pack| match self.wal.get(Kind::Pack.key(pack))? {
            Entry::Pack(usage) if !usage.is_empty() => Some(Arc::unwrap_or_clone(usage)),
            _ => {
                unused.borrow_mut().push(pack);
                None
            }
        };
        let reclaimed = self.content.reclaim(usage, || self.wal.settle());
        let mut transaction = Transaction::default();
        for pack in unused.take().into_iter().filter(|pack| self.content.pack_bytes(*pack) == 0) {
            transaction.commit.delete(Kind::Pack.key(pack));
        }
        self.wal.spill(&mut transaction.commit)?;
        Ok(reclaimed?.again)
    }
}
