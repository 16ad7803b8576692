//! One connection's way to one peer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::{FlowFile, SizeLimits, TooLarge};

use super::{Address, Partition};
use crate::cluster::Peer;
use crate::repository::Repository;

/// What round robin has given a peer goes elsewhere once the peer has taken nothing for this long.
const STALLED: Duration = Duration::from_secs(1);

pub(crate) struct Lane {
    pub(crate) peer: Arc<Peer>,
    /// The peer's partition.
    pub(crate) waiting: Partition,
    /// The FlowFiles that the peer may have been sent, in the order of sending. Only its word on
    /// how far it has committed, or its removal from the cluster, lets them go anywhere else.
    pub(crate) outbox: Partition,
    is_blocked: AtomicBool,
    /// The peer's size limits, for attributes and in all, as it last told them.
    limits: [AtomicU64; 2],
    pub(crate) notes: Mutex<Notes>,
}

/// What one turn at sending leaves for the next.
#[derive(Default)]
pub(crate) struct Notes {
    blocked_since: Option<Instant>,
    /// Why the peer last took nothing, until it next takes something.
    pub(crate) obstacle: Option<String>,
    /// The bytes of a batch that it had no room for.
    pub(crate) wanted: u64,
    /// A FlowFile in the outbox whose content cannot be read, by id, and why.
    pub(crate) damaged: Option<(u64, String)>,
}

impl Lane {
    pub(crate) fn new(repository: &Repository, connection: u32, peer: &Arc<Peer>) -> Self {
        let [waiting, outbox] = [false, true].map(|is_outbox| {
            let address = Address { connection, slot: peer.slot, is_outbox };
            let (partition, peer) = (Partition::new(repository, address.number()), peer.clone());
            partition.queue.set_waker(move || peer.ring(connection));
            partition
        });
        outbox.queue.set_budget(0);
        let (limits, (is_blocked, notes)) = ([u64::MAX; 2].map(AtomicU64::new), Default::default());
        Self { peer: Arc::clone(peer), waiting, outbox, is_blocked, limits, notes }
    }

    /// Whether the peer is connected and took what it was last offered.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.peer.is_available() && !self.is_blocked.load(Relaxed)
    }

    /// Whether waiting for it is no longer worth while, if there is a choice.
    pub(crate) fn is_stalled(&self) -> bool {
        let since = || self.notes.lock().blocked_since;
        !self.peer.is_available()
            || self.is_blocked.load(Relaxed) && since().is_some_and(|it| it.elapsed() >= STALLED)
    }

    /// Returns for how long it has been blocked.
    pub(crate) fn block(&self, obstacle: String) -> Duration {
        let mut notes = self.notes.lock();
        self.is_blocked.store(true, Relaxed);
        notes.obstacle = Some(obstacle);
        notes.blocked_since.get_or_insert_with(Instant::now).elapsed()
    }

    pub(crate) fn unblock(&self) {
        let mut notes = self.notes.lock();
        self.is_blocked.store(false, Relaxed);
        notes.blocked_since = None;
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.is_blocked.load(Relaxed)
    }

    /// Why nothing goes to the peer just now, if that is so.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let absent = || (!self.peer.is_available()).then(|| "it is not connected".to_owned());
        self.notes.lock().obstacle.clone().or_else(absent)
    }

    pub(crate) fn set_limits(&self, limits: [u64; 2]) {
        self.limits.iter().zip(limits).for_each(|(known, limit)| known.store(limit, Relaxed));
    }

    #[inline]
    pub(crate) fn check_size(&self, flowfile: &FlowFile) -> Result<(), TooLarge> {
        let [attributes, total] = self.limits.each_ref().map(|limit| limit.load(Relaxed));
        let total_setting = "stoplog.flowfile.max.size, or what its volume can take";
        SizeLimits { attributes, total: Some(total), total_setting }
            .check(&flowfile.attributes, flowfile.size())
    }
}
