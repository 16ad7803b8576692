//! The engine as the rest of a cluster node sees it.

use std::io::{self, Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::figures::{API, FIGURES, Figures};
use super::{
    ApiHandler, ClusterError, Coordinator, Delivery, Dispatch, Holdings, Member, Offer, Peer,
    Roster, Standing,
};
use crate::controller::Controller;
use crate::engine::Engine;
use crate::{NodeError, NodeStatus};

/// A node's membership of its cluster. Clones share it.
#[derive(Clone)]
pub struct Membership {
    pub(crate) engine: Arc<Engine>,
    pub(crate) controller: Arc<Controller>,
}

/// For whoever keeps in touch with ZooKeeper and with the other nodes.
impl Membership {
    /// The node's settings.
    pub fn settings(&self) -> &crate::Settings {
        &self.engine.settings
    }

    /// Makes the node's id durable, and has it use `coordinator` until it is [`detach`]ed.
    ///
    /// [`detach`]: Self::detach
    pub fn attach(&self, coordinator: Arc<dyn Coordinator>) -> Result<(), NodeError> {
        self.engine.store_seat(&self.roster().members)?;
        *self.engine.cluster.coordinator.write() = Some(coordinator);
        Ok(())
    }

    /// Stops the flow, so that primary-only processors can still share their state, and then lets
    /// go of the coordinator.
    pub fn detach(&self) {
        self.controller.set_running(false);
        *self.engine.cluster.coordinator.write() = None;
    }

    /// Takes over the cluster's flow, or gives it this node's if it has none.
    pub fn follow_flow(&self) -> Result<(), ClusterError> {
        self.controller.follow()
    }

    /// Brings partitions and processors in line with a roster.
    pub fn set_roster(&self, roster: Roster) -> Result<(), NodeError> {
        self.controller.set_roster(roster)
    }

    /// Whether the node is being offloaded and has durably nothing left. It also sets going what
    /// has been queued since the offload began.
    pub fn is_offloaded(&self) -> Result<bool, NodeError> {
        let (engine, live) = (&self.engine, self.controller.live());
        if !engine.cluster.is_leaving() || !live.runs().all(|run| run.await_stop(Instant::now())) {
            return Ok(false);
        }
        // A FlowFile that moves between two partitions is in both for a moment, never in neither,
        // but the count may pass each at the wrong time. No batch is committed meanwhile either.
        let (turns, journal) = (engine.cluster.turns.lock(), engine.repository.journal());
        let before = journal.position();
        let is_empty = (0..2).all(|_| engine.holdings(&live).count == 0);
        let is_empty = is_empty && journal.position() == before;
        drop(turns);
        if is_empty {
            journal.sync_to(before)?;
        } else if engine
            .connections
            .lock()
            .values()
            .any(|it| !it.is_empty() && it.spread().is_none())
        {
            self.controller.spread();
        }
        Ok(is_empty)
    }

    /// The other members, and those that have been removed since the node was opened.
    pub fn peers(&self) -> Vec<Arc<Peer>> {
        self.engine.cluster.peers.lock().values().cloned().collect()
    }

    /// Waits for a connection that has something to settle with a peer: until `deadline`, or until
    /// `stop` is set and the peer is [interrupted](Peer::interrupt).
    pub fn next_turn(
        &self,
        peer: &Peer,
        deadline: Option<Instant>,
        stop: &AtomicBool,
    ) -> Option<Dispatch> {
        loop {
            let number = peer.take(deadline, stop)?;
            let connection = self.engine.connection(number);
            let spread = connection.spread().filter(|_| peer.member().is_some());
            let lane = spread.as_ref().and_then(|spread| spread.lane(peer.slot)).cloned();
            if let Some(way) = spread.zip(lane) {
                return Some(Dispatch::new(Arc::clone(&self.engine), connection, way));
            }
            peer.give_back(number, None, None);
            connection.spread().into_iter().for_each(|spread| spread.rebalancer.review());
        }
    }

    /// A way to count a link's buffers against the node's memory budget.
    pub fn charge(&self) -> stoplog_swap::Charge {
        self.engine.repository.swap().charge()
    }

    /// Opens the turn of the node with the id `sender`.
    pub fn accept(&self, sender: &str, offer: Offer) -> Delivery {
        Delivery::open(&self.engine, sender, offer)
    }

    /// Answers another node's [call](Coordinator::call).
    pub fn answer(&self, request: &[u8], out: &mut dyn Write) -> io::Result<()> {
        match request.split_first() {
            Some((&FIGURES, _)) => {
                let live = self.controller.live();
                let figures = Figures::of(&self.engine, &live, self.own_status());
                Ok(serde_json::to_writer(out, &figures)?)
            }
            Some((&API, request)) => {
                let handler = self.engine.cluster.api.read().as_ref().and_then(Weak::upgrade);
                let absent = || io::Error::other("it is starting, recovering or stopping");
                handler.ok_or_else(absent)?.answer(request, out)
            }
            _ => Err(io::Error::other("the request is of an unknown kind")),
        }
    }
}

/// For the REST API.
impl Membership {
    /// This node's id.
    pub fn id(&self) -> &str {
        &self.engine.cluster.id
    }

    /// The cluster as this node last saw it.
    pub fn roster(&self) -> Arc<Roster> {
        self.engine.cluster.roster.read().clone()
    }

    fn own_status(&self) -> NodeStatus {
        let live = self.controller.live();
        self.engine.status(&live, &self.engine.measurement(&live))
    }

    /// [`Node::glance`](crate::Node::glance), with the groups, processors and connections summed
    /// over the nodes that answer.
    pub fn glance(&self) -> NodeStatus {
        let ((_, answers), mut status) = (self.engine.gather(Instant::now()), self.own_status());
        for (member, answer) in answers.iter() {
            answer.iter().for_each(|figures| figures.add_to(&mut status, member));
        }
        status
    }

    /// What this node and each of the other live members holds, by id.
    pub fn holdings(&self) -> Vec<(String, Result<Holdings, ClusterError>)> {
        let (_, answers) = self.engine.gather(Instant::now());
        let others = answers.iter().map(|(member, answer)| {
            let holdings = answer.as_ref().map(|figures| figures.holdings.clone());
            (member.id.clone(), holdings.map_err(Clone::clone))
        });
        let own = self.engine.holdings(&self.controller.live());
        others.chain([(self.id().to_owned(), Ok(own))]).collect()
    }

    /// Changes a member's standing if it is one of `from`. `None` removes it from the cluster.
    pub fn set_standing(
        &self,
        id: &str,
        from: &[Standing],
        to: Option<Standing>,
    ) -> Result<(), ClusterError> {
        self.engine.cluster.coordinator()?.set_standing(id, from, to)
    }

    /// Has `handler` answer other nodes for as long as it lives.
    pub fn serve_api(&self, handler: Weak<dyn ApiHandler>) {
        *self.engine.cluster.api.write() = Some(handler);
    }

    /// Sends a request to the [`ApiHandler`] of another node.
    pub fn call_api(&self, member: &Member, request: &[u8]) -> io::Result<Box<dyn Read + Send>> {
        let coordinator = self.engine.cluster.coordinator().map_err(io::Error::other)?;
        let patience = self.engine.settings.cluster_timeout.duration();
        coordinator.call(member, &[&[API], request].concat(), patience.max(Duration::from_secs(30)))
    }
}
