//! What a node knows of its cluster, and what of that it keeps in its journal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use stoplog_repository_wal::Position;

use super::delivery::Turns;
use super::figures::Gathered;
use super::transit::Transit;
use super::{ApiHandler, ClusterError, Coordinator, Member, Peer, Rebalancing, Roster};
use crate::connection::{Address, Connection, Lane, Partition, Rule, Spread, hash};
use crate::engine::Engine;
use crate::repository::{Repository, StateKey, Transaction};
use crate::{NodeError, Settings};

/// The owner of the node's own keys in the state table. No component has this identifier.
const OWNER: &str = "\0cluster";
const SEAT: &str = "seat";

/// Kept so that a node can go on sending when it starts without ZooKeeper.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    id: String,
    members: Vec<Member>,
    slots: BTreeMap<u32, String>,
}

#[derive(Default)]
pub(crate) struct Seat {
    pub(crate) id: String,
    pub(super) roster: RwLock<Arc<Roster>>,
    /// By slot.
    pub(super) peers: Mutex<BTreeMap<u32, Arc<Peer>>>,
    pub(super) coordinator: RwLock<Option<Arc<dyn Coordinator>>>,
    pub(super) api: RwLock<Option<Weak<dyn ApiHandler>>>,
    /// The epoch in which this node is primary; 0 if it is not.
    tenure: AtomicU64,
    is_leaving: AtomicBool,
    /// No FlowFile is moved in a node that is only opened.
    pub(super) is_running: AtomicBool,
    /// Whether a commit has been synced since the node was opened, or since one last failed.
    pub(super) is_settled: AtomicBool,
    pub(super) turns: Turns,
    pub(super) incoming: Transit,
    pub(super) outgoing: Transit,
    /// Held while state is shared: the processors whose last commit is yet to be.
    pub(super) unshared: Mutex<BTreeSet<Arc<str>>>,
    pub(super) gathered: Mutex<Option<Gathered>>,
    /// The other members that it had when it was opened without its cluster's settings.
    pub(crate) former_peers: usize,
}

pub(super) fn own_key(key: &str) -> StateKey {
    (OWNER.into(), key.into())
}

pub(super) fn recall_number(repository: &Repository, key: &StateKey) -> Option<u64> {
    let entry = repository.state().get(key).cloned()?;
    entry.value.first_chunk().copied().map(u64::from_le_bytes)
}

impl Seat {
    pub(crate) fn load(repository: &Repository, settings: &Settings) -> Result<Self, NodeError> {
        let Stored { mut id, mut members, slots } = stored(repository)?;
        let mut seat = Self::default();
        if !settings.is_cluster_node {
            seat.former_peers = members.drain(..).filter(|member| member.id != id).count();
        } else if id.is_empty() {
            id = uuid::Uuid::new_v4().to_string();
        }
        // Until ZooKeeper says otherwise, each is worth a try.
        members.iter_mut().for_each(|member| member.is_live = true);
        let held = repository.queues().into_iter().filter(|(_, queue)| !queue.is_empty());
        let held = BTreeSet::from_iter(held.filter_map(|it| Some(Address::of(it.0)?.slot)));
        let is_member = |id: &String| members.iter().any(|member| member.id == *id);
        let needed = slots.iter().filter(|(_, id)| is_member(id)).map(|(slot, _)| slot);
        for slot in needed.chain(&held).filter(|slot| **slot > 0) {
            let peer = Peer::new(slots.get(slot).cloned().unwrap_or_default(), *slot);
            seat.peers.get_mut().insert(*slot, Arc::new(peer));
        }
        seat.id = id;
        seat.install(Roster { members, ..Roster::default() });
        Ok(seat)
    }

    fn install(&self, roster: Roster) {
        self.peers.lock().values().for_each(|peer| peer.set_member(roster.member(&peer.id)));
        let own = roster.member(&self.id);
        let is_removed = own.is_none() && !roster.members.is_empty();
        self.is_leaving.store(is_removed || own.is_some_and(|it| it.standing.is_leaving()), SeqCst);
        *self.roster.write() = Arc::new(roster);
    }

    /// Takes effect at once on what a primary-only processor may commit.
    pub(crate) fn note_tenure(&self, roster: &Roster) {
        let is_primary = roster.is_current && roster.primary.as_ref() == Some(&self.id);
        self.tenure.store(if is_primary { roster.epoch } else { 0 }, SeqCst);
    }

    pub(crate) fn tenure(&self) -> Option<u64> {
        Some(self.tenure.load(SeqCst)).filter(|epoch| *epoch > 0)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(SeqCst)
    }

    /// Has the next look at the other nodes ask them anew.
    pub(crate) fn forget_figures(&self) {
        *self.gathered.lock() = None;
    }

    pub(crate) fn coordinator(&self) -> Result<Arc<dyn Coordinator>, ClusterError> {
        let unjoined = || ClusterError::Unavailable("it is starting or stopping".to_owned());
        self.coordinator.read().clone().ok_or_else(unjoined)
    }
}

fn stored(repository: &Repository) -> Result<Stored, NodeError> {
    let Some(entry) = repository.state().get(&own_key(SEAT)).cloned() else {
        return Ok(Stored::default());
    };
    let malformed = stoplog_api::codec::DecodeError("the cluster's members cannot be read");
    Ok(serde_json::from_slice(&entry.value).map_err(|_| malformed)?)
}

impl Engine {
    /// Commits a transaction together with one of the node's own keys.
    pub(super) fn commit_with_key(
        &self,
        transaction: &mut Transaction,
        key: StateKey,
        value: &[u8],
    ) -> Result<Position, NodeError> {
        let mut table = self.repository.state();
        let new_number = || self.repository.new_ids(1);
        let change = table.stage(transaction, key, Some(value.into()), new_number);
        let position = self.commit(transaction)?;
        table.install(change);
        Ok(position)
    }

    /// What has been recovered after a kill may be only in the system's cache, and a commit that
    /// failed may yet be whole on disk. Neither is certain before a later commit has been synced,
    /// and no other node is told anything until then.
    pub(super) fn make_recovery_durable(&self) -> Result<(), NodeError> {
        if !self.cluster.is_settled.load(SeqCst) {
            let position =
                self.commit_with_key(&mut Transaction::default(), own_key("settled"), &[]);
            self.repository.journal().sync_to(position?)?;
            self.cluster.is_settled.store(true, SeqCst);
        }
        Ok(())
    }

    /// Makes the node's id, these members and a slot for each durable, and returns the slots.
    pub(super) fn store_seat(
        &self,
        members: &[Member],
    ) -> Result<BTreeMap<u32, String>, NodeError> {
        let peers = self.cluster.peers.lock().clone();
        let mut slots = BTreeMap::from_iter(peers.iter().map(|(at, peer)| (*at, peer.id.clone())));
        let mut members = members.to_vec();
        members.sort_by(|a, b| a.id.cmp(&b.id));
        for member in &mut members {
            member.is_live = false;
            if member.id != self.cluster.id && !slots.values().any(|id| *id == member.id) {
                let free = (1..Address::SLOTS).find(|slot| !slots.contains_key(slot));
                slots.extend(free.map(|slot| (slot, member.id.clone())));
            }
        }
        let seat = Stored { id: self.cluster.id.clone(), members, slots };
        if seat != stored(&self.repository)? {
            let json = serde_json::to_vec(&seat).unwrap_or_default();
            let position = self.commit_with_key(&mut Transaction::default(), own_key(SEAT), &json);
            self.repository.journal().sync_to(position?)?;
        }
        Ok(seat.slots)
    }

    /// Takes a new roster. It has no effect on connections until they are [spread](Self::spread).
    pub(crate) fn set_roster(&self, roster: Roster) -> Result<(), NodeError> {
        for (slot, id) in self.store_seat(&roster.members)? {
            self.cluster.peers.lock().entry(slot).or_insert_with(|| Arc::new(Peer::new(id, slot)));
        }
        self.cluster.install(roster);
        Ok(())
    }

    /// Brings every connection's partitions in line with its settings and the roster.
    pub(crate) fn spread(self: &Arc<Self>, is_running: bool) {
        let seat = &self.cluster;
        if seat.id.is_empty() {
            return;
        }
        let is_starting = is_running && !seat.is_running.swap(is_running, SeqCst);
        seat.is_running.store(is_running, SeqCst);
        if is_starting
            && seat.former_peers > 0
            && let Err(cause) = self.store_seat(&[])
        {
            tracing::warn!("cannot record that the node has left its cluster: {cause}");
        }
        let held = self.repository.queues().into_iter().filter(|(_, queue)| !queue.is_empty());
        let held = BTreeSet::from_iter(held.filter_map(|it| Some(Address::of(it.0)?.connection)));
        held.iter().for_each(|number| drop(self.connection(*number)));
        for (number, connection) in self.connections.lock().clone() {
            let settings = connection.settings();
            let is_wanted = settings.balance.rule != Rule::Local
                || seat.is_leaving() && !settings.identifier.is_empty() && !connection.is_empty()
                || held.contains(&number)
                || connection.spread().is_some();
            if is_wanted && number < Address::CONNECTIONS {
                self.spread_one(&connection);
            }
        }
    }

    fn spread_one(self: &Arc<Self>, connection: &Arc<Connection>) {
        let (seat, number, earlier) = (&self.cluster, connection.number(), connection.spread());
        let (settings, roster) = (connection.settings(), seat.roster.read().clone());
        let lane = |peer: &Arc<Peer>| {
            let known = earlier.as_ref().and_then(|spread| spread.lane(peer.slot)).cloned();
            known.unwrap_or_else(|| Arc::new(Lane::new(&self.repository, number, peer)))
        };
        let lanes = Vec::from_iter(seat.peers.lock().values().map(lane));
        let owners = roster.members.iter().filter(|member| !member.standing.is_leaving());
        let owners = Vec::from_iter(owners.filter_map(|Member { id, .. }| {
            let place = lanes.iter().position(|lane| lane.peer.id == *id);
            (place.is_some() || *id == seat.id).then(|| (hash(id), place))
        }));
        let share = |limit: u64| match limit {
            0 => u64::MAX,
            limit => limit.div_ceil(owners.len().max(1) as u64),
        };
        let address = Address { connection: number, slot: 0, is_outbox: false };
        let rebalancer = earlier.as_ref().map(|spread| Arc::clone(&spread.rebalancer));
        let spread = Arc::new(Spread {
            rule: settings.balance.rule.clone(),
            rebalancing: Partition::new(&self.repository, address.number()),
            is_leaving: seat.is_leaving(),
            share: (share(settings.max_count), share(settings.max_bytes)),
            turn: AtomicUsize::new(earlier.as_ref().map_or(0, |spread| spread.turn.load(SeqCst))),
            rebalancer: rebalancer.unwrap_or_else(|| Rebalancing::start(self, connection)),
            lanes,
            owners,
        });
        connection.set_spread(Arc::clone(&spread));
        spread.rebalancer.note_change(&spread, self.repository.new_ids(1));
        for lane in &spread.lanes {
            if lane.is_blocked() || !lane.waiting.queue.is_empty() || !lane.outbox.queue.is_empty()
            {
                lane.peer.ring(number);
            }
        }
    }
}
