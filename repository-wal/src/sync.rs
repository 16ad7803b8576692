//! Group commit: the first thread that needs a sync does it for all that are waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender, bounded};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::contain;
use crate::journal::JournalFile;
use crate::journal::frame::HEADER_LEN;
use crate::shared::{Phase, Shared};
use crate::{Record, WalError};

/// The longest that a sync is held back for the rest of its group, however slow the disk.
const LONGEST_GATHERING: Duration = Duration::from_millis(1);

pub(crate) type Callback = Box<dyn FnOnce(Result<(), &WalError>) + Send>;
/// Files to sync, and where to say how that went.
pub(crate) type Errand = (Vec<Arc<JournalFile>>, Sender<Result<(), WalError>>);

#[derive(Default)]
pub(crate) struct SyncState {
    group: Mutex<Group>,
    finished: Condvar,
    /// Threads that have asked for a sync since the last one began.
    arrivals: AtomicUsize,
    /// A copy of the journal's, for threads that wake from a sync.
    synced: AtomicU64,
    /// `None` once the thread that calls them has ended.
    pub(crate) callbacks: Mutex<Option<Vec<(u64, Callback)>>>,
}

#[derive(Default)]
struct Group {
    has_leader: bool,
    /// The threads that were served by the last sync or arrived during it.
    expected: usize,
    last_duration: Duration,
}

impl<R: Record> Shared<R> {
    /// Returns once everything before `position` is durable.
    pub(crate) fn sync_to(&self, position: u64) -> Result<(), WalError> {
        let sync = &self.sync;
        if sync.synced.load(Relaxed) >= position {
            return Ok(());
        }
        sync.arrivals.fetch_add(1, Relaxed);
        let mut group = sync.group.lock();
        while sync.synced.load(Relaxed) < position {
            if group.has_leader {
                sync.finished.wait(&mut group);
                continue;
            }
            group.has_leader = true;
            let (expected, patience) = (group.expected, group.last_duration);
            let (served, started, result) = MutexGuard::unlocked(&mut group, || {
                sync.gather(expected, patience.min(LONGEST_GATHERING));
                (sync.arrivals.swap(0, Relaxed), Instant::now(), self.sync_files())
            });
            let expected = served + sync.arrivals.load(Relaxed);
            *group = Group { has_leader: false, expected, last_duration: started.elapsed() };
            drop(group);
            sync.finished.notify_all();
            return result;
        }
        Ok(())
    }

    /// Syncs all that has been written so far. Only the group's leader calls it.
    fn sync_files(&self) -> Result<(), WalError> {
        let mut state = self.state.lock();
        state.check_not_stopped()?;
        state.unsynced_since = None;
        if let Phase::Running = state.phase {
            state.journal.write_zeros_ahead();
        } else if let Err(cause) = state.journal.rewrite_recovered() {
            drop(state);
            return Err(self.poison(cause.into()));
        }
        let journal = &state.journal;
        let (end, last_commit) = (journal.end().position, journal.last_commit);
        let unsynced = journal.segments().filter(|segment| segment.end.position > journal.synced);
        let files: Vec<_> = unsynced.map(|s| Arc::clone(&journal.files[s.start.file])).collect();
        drop(state);

        // Their order does not matter: the system may write the journal at any time, which is why
        // recovery asks the companion about every commit that no later frame says was synced.
        if self.options.companion.has_unsynced() {
            let (reply, outcome) = bounded(1);
            drop(self.ask_assistant.send(Some((files, reply))));
            self.sync_companion()?;
            sleep_on(&outcome, None).unwrap_or_else(|| Err(self.stop(WalError::Closed)))?;
        } else {
            self.sync_companion()?;
            self.sync_journals(&files)?;
        }

        let mut state = self.state.lock();
        state.stats.syncs += 1;
        state.journal.synced = state.journal.synced.max(end);
        self.sync.synced.store(end, Relaxed);
        // Until a later frame says that these were synced, damage to them looks like a torn tail.
        if let Phase::Running = state.phase
            && state.journal.announced < last_commit
            && state.journal.has_room(HEADER_LEN)
        {
            let _ = state.journal.append_mark();
        }
        self.changed.notify_all();
        Ok(())
    }

    fn sync_journals(&self, files: &[Arc<JournalFile>]) -> Result<(), WalError> {
        let synced = files.iter().try_for_each(|journal| journal.file.sync());
        synced.map_err(|cause| self.poison(cause.into()))
    }

    /// The thread that syncs the journal while the group's leader syncs the companion.
    pub(crate) fn run_assistant(&self, errands: Receiver<Option<Errand>>) {
        while let Some(Some((files, reply))) = sleep_on(&errands, None) {
            let _ = reply.send(self.sync_journals(&files));
        }
    }

    pub(crate) fn sync_companion(&self) -> Result<(), WalError> {
        let sync = || self.options.companion.sync().map_err(WalError::companion);
        contain("the sync of another store", sync).flatten().map_err(|cause| self.poison(cause))
    }

    /// Makes durable not only the commits so far but also the knowledge that they are.
    pub(crate) fn settle(&self) -> Result<(), WalError> {
        let last_commit = self.state.lock().journal.last_commit;
        self.sync_to(last_commit)?;
        let mut state = self.state.lock();
        if state.journal.announced < last_commit {
            self.wait_for_room(&mut state, HEADER_LEN)?;
            state.journal.append_mark()?;
        }
        let end = state.journal.announcement_end;
        drop(state);
        self.sync_to(end)
    }

    /// The thread that syncs for callbacks, and for commits that nobody waits for.
    pub(crate) fn run_syncer(&self, wake: &Receiver<()>) {
        loop {
            let state = self.state.lock();
            let stopped = state.check_not_stopped().is_err();
            let due = state.unsynced_since.zip(self.options.sync_interval);
            let due = due.and_then(|(since, interval)| since.checked_add(interval));
            let last_commit = state.journal.last_commit;
            drop(state);

            let next = (!stopped).then(Vec::new);
            let callbacks = std::mem::replace(&mut *self.sync.callbacks.lock(), next);
            let callbacks = callbacks.unwrap_or_default();
            let overdue = due.is_some_and(|due| due <= Instant::now());
            if overdue {
                // A failure has stopped the log, which the next turn of the loop sees.
                let _ = self.sync_to(last_commit);
            }
            for (position, callback) in callbacks {
                let synced = self.sync_to(position);
                if let Err(panic) = contain("a callback", || callback(synced.as_ref().copied())) {
                    tracing::error!("{panic}");
                }
            }
            if stopped {
                return;
            }
            if !overdue {
                sleep_on(wake, due);
            }
        }
    }
}

/// Receives by way of `Select`, which goes to sleep at once. `recv` first yields its core, and
/// then queues behind the busy threads, where one that is woken from sleep goes ahead of them.
fn sleep_on<T>(channel: &Receiver<T>, deadline: Option<Instant>) -> Option<T> {
    let mut select = Select::new();
    select.recv(channel);
    let ready = match deadline {
        Some(deadline) => select.select_deadline(deadline).ok()?,
        None => select.select(),
    };
    ready.recv(channel).ok()
}

impl SyncState {
    /// Threads that commit in a loop come back just after the sync that served them. Starting the
    /// next at once would split them into two groups that take turns, at half the rate. So the
    /// leader lets them run first, for at most the time that a sync of their own would take.
    fn gather(&self, expected: usize, patience: Duration) {
        let started = Instant::now();
        while self.arrivals.load(Relaxed) < expected && started.elapsed() < patience {
            std::thread::yield_now();
        }
    }
}
