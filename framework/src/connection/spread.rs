//! Which node of a cluster each of a connection's FlowFiles is bound for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stoplog_api::FlowFile;
use stoplog_api::flow::LoadBalanceCompression;

use super::{Address, ConnectionSettings, Lane, Partition};
use crate::cluster::Rebalancing;

/// Round robin lets at most this many FlowFiles wait for one peer, whatever the back pressure.
const MOST_WAITING: u64 = 10_000;
/// The overflow of all peers' partitions together, and the least of one: a swap batch smaller
/// than that costs more than it frees.
const OVERFLOW: (usize, usize) = (1 << 20, 32 << 10);

/// A load-balancing strategy.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Rule {
    #[default]
    Local,
    RoundRobin,
    Attribute(String),
    SingleNode,
}

/// What a connection does in a cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Balance {
    pub(crate) rule: Rule,
    pub(crate) compression: LoadBalanceCompression,
    /// The queues for what cannot be sent: the destination's dead letters, and its connection
    /// for `failure` if there is exactly one that leads elsewhere.
    pub(crate) dead_letters: Option<u32>,
    pub(crate) failure: Option<u32>,
}

/// A connection's partitions other than the local one, and the rule for choosing among them. It is
/// replaced when the flow or the membership changes.
pub(crate) struct Spread {
    pub(crate) rule: Rule,
    /// In the order of their slots.
    pub(crate) lanes: Vec<Arc<Lane>>,
    /// For FlowFiles that no node can be found for just now.
    pub(crate) rebalancing: Partition,
    /// The seeds of the members that own keys, each with its place in `lanes` unless it is this node.
    pub(crate) owners: Vec<(u64, Option<usize>)>,
    /// Whether this node is being offloaded, and so keeps nothing.
    pub(crate) is_leaving: bool,
    /// The FlowFiles, and bytes, that are one node's part of the back-pressure limits.
    pub(crate) share: (u64, u64),
    pub(crate) turn: AtomicUsize,
    pub(crate) rebalancer: Arc<Rebalancing>,
}

/// FNV-1a. Every node, of any version, must find the same.
pub(crate) fn hash(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    mix(text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

/// SplitMix64's finalizer.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Rendezvous hashing: a key is with the owner that scores highest for it, so one that comes or
/// goes moves only its own keys, and the order of the owners does not matter.
fn owner<T: Copy>(key: &str, owners: &[(u64, T)]) -> Option<T> {
    let key = hash(key);
    owners.iter().max_by_key(|(seed, _)| mix(key ^ seed)).map(|(_, owner)| *owner)
}

impl Spread {
    /// Equal on two nodes exactly when they agree on where every FlowFile belongs.
    pub(crate) fn digest(&self) -> u64 {
        let owners = || self.owners.iter().fold(0, |sum, (seed, _)| sum ^ mix(*seed));
        match &self.rule {
            Rule::Local => 0,
            Rule::RoundRobin => 1,
            Rule::Attribute(name) => hash(name) ^ owners(),
            Rule::SingleNode => owners(),
        }
    }

    pub(crate) fn is_keyed(&self) -> bool {
        matches!(self.rule, Rule::Attribute(_) | Rule::SingleNode)
    }

    /// Whether any node will do.
    pub(crate) fn takes_turns(&self) -> bool {
        self.rule == Rule::RoundRobin || self.rule == Rule::Local && self.is_leaving
    }

    pub(crate) fn lane(&self, slot: u32) -> Option<&Arc<Lane>> {
        self.lanes.get(self.lanes.binary_search_by_key(&slot, |lane| lane.peer.slot).ok()?)
    }

    /// In the order of their numbers.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        let (waiting, outboxes) = (self.lanes.iter(), self.lanes.iter());
        let peers = waiting.map(|lane| &lane.waiting).chain(outboxes.map(|lane| &lane.outbox));
        std::iter::once(&self.rebalancing).chain(peers)
    }

    /// Adds committed FlowFiles that are not for the local partition.
    pub(super) fn put(&self, connection: u32, flowfiles: &mut Vec<FlowFile>) {
        flowfiles.sort_by_key(|flowfile| flowfile.placement.queue);
        while let Some(number) = flowfiles.last().map(|flowfile| flowfile.placement.queue) {
            let first = flowfiles.partition_point(|flowfile| flowfile.placement.queue < number);
            let mut own = flowfiles.split_off(first);
            match Address::of(number).and_then(|address| self.lane(address.slot)) {
                Some(lane) => {
                    lane.waiting.claim(&mut own);
                    lane.peer.ring(connection);
                }
                None => self.rebalancing.claim(&mut own),
            }
        }
    }

    pub(super) fn ring(&self, Address { connection, slot, .. }: Address) {
        self.lane(slot).into_iter().for_each(|lane| lane.peer.ring(connection));
    }

    /// Whether the node that a partition is for owns any keys.
    pub(crate) fn is_for_an_owner(&self, number: u32) -> bool {
        self.owners.iter().any(|(_, lane)| match lane {
            Some(lane) => self.lanes[*lane].waiting.number == number,
            None => Address::of(number).is_none(),
        })
    }

    /// The number of the partition for a FlowFile.
    pub(crate) fn choose(&self, local: &Partition, flowfile: &FlowFile) -> u32 {
        let key = match &self.rule {
            Rule::Attribute(name) => flowfile.attribute(name).unwrap_or_default(),
            Rule::SingleNode => "",
            _ if self.takes_turns() => return self.next_in_turn(local, flowfile, true),
            _ => return local.number,
        };
        match owner(key, &self.owners) {
            Some(Some(lane)) => self.lanes[lane].waiting.number,
            Some(None) => local.number,
            None => self.rebalancing.number,
        }
    }

    /// The next node that can take it. With `within_shares`, one that has its share is passed over.
    pub(crate) fn next_in_turn(
        &self,
        local: &Partition,
        flowfile: &FlowFile,
        within_shares: bool,
    ) -> u32 {
        let is_candidate = |place: usize| match self.lanes.get(place) {
            Some(lane) => {
                let has_room = if within_shares { self.has_room(lane) } else { lane.is_open() };
                (has_room && lane.check_size(flowfile).is_ok()).then_some(lane.waiting.number)
            }
            None => {
                let has_room = !within_shares || is_below(local.size(), self.share);
                (has_room && !self.is_leaving).then_some(local.number)
            }
        };
        let (first, places) = (self.turn.fetch_add(1, Relaxed), self.lanes.len() + 1);
        for passed in 0..places {
            if let Some(number) = is_candidate(first.wrapping_add(passed) % places) {
                // Or the node after one that is passed over would get two turns.
                self.turn.fetch_add(passed, Relaxed);
                return number;
            }
        }
        if self.is_leaving { self.rebalancing.number } else { local.number }
    }

    pub(crate) fn has_room(&self, lane: &Lane) -> bool {
        let share = (self.share.0.min(MOST_WAITING), self.share.1);
        lane.is_open() && is_below(lane.waiting.size(), share)
    }

    /// Whether a FlowFile that waits for a peer is still to go there.
    pub(crate) fn belongs(&self, local: &Partition, lane: &Lane, flowfile: &FlowFile) -> bool {
        match self.takes_turns() {
            true => !lane.is_stalled() && lane.check_size(flowfile).is_ok(),
            false => self.choose(local, flowfile) == lane.waiting.number,
        }
    }

    /// Gives the peers' partitions half of the budget, and returns what is left for the local one.
    pub(crate) fn configure(&self, settings: &ConnectionSettings) -> u64 {
        let (queue, peers) = (&settings.queue, self.lanes.len().max(1));
        let is_used = self.rule != Rule::Local || self.is_leaving;
        let each = if is_used { queue.budget / 2 / peers as u64 } else { 0 };
        self.rebalancing.configure(queue, 0);
        for lane in &self.lanes {
            lane.waiting.queue.set_overflow_limit((OVERFLOW.0 / peers).max(OVERFLOW.1));
            lane.waiting.configure(queue, each);
        }
        queue.budget - each * self.lanes.len() as u64
    }
}

fn is_below(size: (u64, u64), limit: (u64, u64)) -> bool {
    size.0 < limit.0 && size.1 < limit.1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners_of_keys(nodes: impl Iterator<Item = usize>) -> Vec<usize> {
        let owners = Vec::from_iter(nodes.map(|node| (hash(&format!("node {node}")), node)));
        (0..10_000).map(|key| owner(&key.to_string(), &owners).unwrap()).collect()
    }

    #[test]
    fn keys_are_spread_evenly_and_only_those_of_a_node_that_comes_or_goes_move() {
        let (four, five) = (owners_of_keys(0..4), owners_of_keys(0..5));
        assert_eq!(five, owners_of_keys((0..5).rev()));
        assert!(four.iter().zip(&five).all(|(before, after)| before == after || *after == 4));
        for node in 0..5 {
            let keys = five.iter().filter(|owner| **owner == node).count();
            assert!((1850..2150).contains(&keys), "node {node} has {keys}");
        }
    }
}
