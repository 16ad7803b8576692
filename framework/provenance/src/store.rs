//! The store's handle.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_storage::DirectoryLock;

use crate::catalog::Catalog;
use crate::inbox::{Delivery, Inbox};
use crate::keeper::Keeper;
use crate::writer::Writer;
use crate::{Host, Options, ProvenanceError, Stats, Steps};

/// An open provenance repository. Clones share it, and dropping the last [closes](Self::close) it.
#[derive(Clone)]
pub struct ProvenanceStore {
    pub(crate) shared: Arc<Shared>,
    owner: Arc<Owner>,
}

/// Apart from [`Shared`], which the threads themselves keep alive.
struct Owner {
    shared: Arc<Shared>,
    running: Mutex<Option<(Vec<JoinHandle<()>>, DirectoryLock)>>,
}

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) inbox: Inbox,
    pub(crate) keeper: Keeper,
    pub(crate) catalog: Mutex<Catalog>,
    /// Held while an index is made again.
    pub(crate) indexing: Mutex<()>,
    /// The events before this id are written, and their commits are durable.
    readable: AtomicU64,
}

impl Shared {
    /// The id before which events can be read, which is brought up to date if it is below `wanted`.
    pub(crate) fn readable_end(&self, wanted: u64) -> u64 {
        let readable = self.readable.load(SeqCst);
        if readable < wanted.min(self.inbox.end()) {
            let flushed = self.inbox.flush();
            if self.host.sync() {
                return self.readable.fetch_max(flushed, SeqCst).max(flushed);
            }
        }
        readable
    }
}

impl ProvenanceStore {
    pub(crate) fn open(options: Options, host: Arc<dyn Host>) -> Result<Self, ProvenanceError> {
        let lock = options.disk.lock_directory(&options.directory)?;
        options.check_versions()?;
        let (catalog, cursor) = Catalog::recover(&options)?;
        let (first, is_stored) = (catalog.encode(cursor), catalog.is_stored);
        let (stored, unstored) = if is_stored { (first, None) } else { (Vec::new(), Some(first)) };

        let (inbox, catalog) = (Inbox::new(cursor, options.patience), Mutex::new(catalog));
        let ((keeper, indexing), readable) = (Default::default(), AtomicU64::new(cursor));
        let shared = Arc::new(Shared { options, host, inbox, keeper, catalog, indexing, readable });
        let running = Mutex::new(Some((Vec::new(), lock)));
        let store =
            Self { owner: Arc::new(Owner { shared: Arc::clone(&shared), running }), shared };
        store.spawn("provenance", move |shared| {
            Writer::run(shared, cursor, unstored);
            shared.keeper.end();
        })?;
        store.spawn("provenance-sync", move |shared| shared.keeper.run(shared, stored))?;
        Ok(store)
    }

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Shared) + Send + 'static,
    ) -> Result<(), ProvenanceError> {
        let shared = Arc::clone(&self.shared);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&shared));
        let thread = thread.map_err(|cause| ProvenanceError::Thread(cause.into()))?;
        if let Some((threads, _)) = &mut *self.owner.running.lock() {
            threads.push(thread);
        }
        Ok(())
    }

    /// What it was opened with.
    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// The id after the highest that it has been given. At first that is the one to start from.
    pub fn cursor(&self) -> u64 {
        self.shared.inbox.end()
    }

    /// Takes the steps of a commit, which have the ids from `first_id` on. Commits may come in any
    /// order, but every id must come once. It never waits: see
    /// [`wait_for_room`](Self::wait_for_room).
    pub fn record(&self, first_id: u64, steps: Steps) {
        self.shared.inbox.leave(first_id, Delivery::Steps(steps));
    }

    /// Counts the events with these ids as a gap.
    pub fn record_gap(&self, ids: std::ops::Range<u64>, cause: &'static str) {
        let missing = Delivery::Missing(ids.end.saturating_sub(ids.start), cause);
        self.shared.inbox.leave(ids.start, missing);
    }

    /// Waits while a few megabytes of steps are still to be written. If the store does not move
    /// for its [patience](Options::patience), nobody waits until it does, and steps become a gap.
    pub fn wait_for_room(&self) {
        self.shared.inbox.wait_for_room();
    }

    /// Has the events before `cursor` made durable in the background, and then
    /// [released](Host::release).
    pub fn settle(&self, cursor: u64) {
        self.shared.inbox.want_settled(cursor);
    }

    /// Keeps the events of these [groups](crate::Component::retained_by) for a shorter time than
    /// the store's own. It applies to what is stored, too.
    pub fn set_retention(&self, groups: impl IntoIterator<Item = (u32, Duration)>) {
        let (retention, mut catalog) = (groups.into_iter().collect(), self.shared.catalog.lock());
        if catalog.retention != retention {
            catalog.retention = retention;
            self.shared.inbox.note_expiry_changed();
        }
    }

    /// What it holds, apart from the last few events.
    pub fn stats(&self) -> Stats {
        let next_id = self.cursor();
        self.shared.catalog.lock().stats(next_id)
    }

    /// Makes all events durable, ends the threads and unlocks the directory.
    pub fn close(&self) {
        self.owner.close();
    }
}

impl Owner {
    fn close(&self) {
        self.shared.inbox.close();
        let Some((threads, _lock)) = self.running.lock().take() else { return };
        for thread in threads {
            // The host may have held the last handle.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}
