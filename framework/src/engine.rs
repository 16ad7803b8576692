//! What every running part of a node shares.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use stoplog_api::{ExtensionRegistry, SizeLimits};
use stoplog_repository_wal::Position;

use crate::cluster::Seat;
use crate::connection::Connection;
use crate::guard::Guard;
use crate::monitor::Monitor;
use crate::repository::{Repository, Transaction};
use crate::scheduler::Scheduler;
use crate::{NodeError, Settings};

pub(crate) struct Engine {
    pub(crate) settings: Settings,
    pub(crate) size_limits: SizeLimits,
    pub(crate) registry: ExtensionRegistry,
    pub(crate) repository: Repository,
    pub(crate) guard: Guard,
    pub(crate) cluster: Seat,
    pub(crate) monitor: Monitor,
    pub(crate) scheduler: Scheduler,
    pub(crate) connections: Mutex<BTreeMap<u32, Arc<Connection>>>,
    /// Counts commits, so that an observer can tell that nothing has moved.
    pub(crate) commits: AtomicU64,
    /// The heap of the FlowFiles that processors keep between triggers.
    pub(crate) held_heap: AtomicU64,
}

impl Engine {
    pub(crate) fn connection(&self, number: u32) -> Arc<Connection> {
        let make =
            || Arc::new(Connection::new(&self.repository, number, self.monitor.meter(number)));
        Arc::clone(self.connections.lock().entry(number).or_insert_with(make))
    }

    /// Why nothing more can be committed, if a sync has failed.
    pub(crate) fn failure(&self) -> Option<NodeError> {
        let journal = self.repository.journal().failure().map(NodeError::from);
        journal.or_else(|| self.repository.content().failure().map(NodeError::from))
    }

    /// Journals a transaction, and waits for its sync if the settings ask for that. An error
    /// means that it had no effect in memory.
    pub(crate) fn commit(&self, transaction: &mut Transaction) -> Result<Position, NodeError> {
        self.guard.before_commit(transaction.tallies());
        let position = self.repository.commit(transaction).inspect_err(|_| self.guard.alarm())?;
        self.commits.fetch_add(1, SeqCst);
        if self.settings.always_sync() {
            // A failure stops the journal, which is how everyone comes to know of it.
            let _ = self.repository.journal().sync_to(position);
        }
        Ok(position)
    }
}
