//! Moving FlowFiles, swapped or not, to the partitions where they now belong.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_api::FlowFile;
use stoplog_swap::{Bookmark, Limit};

use super::moving::Mover;
use super::seat::{own_key, recall_number};
use crate::connection::{Address, Connection, Partition, Rule, Spread};
use crate::engine::Engine;
use crate::repository::{Queued, StateKey, Transaction};
use crate::scheduler::{Next, Task, TaskHandle};
use crate::{NodeError, clock};

const LOT: Limit = Limit { items: 1000, heap: 1 << 20, wait: true };
const RETRY: Duration = Duration::from_secs(1);

/// What a connection's rebalancer has been asked to do.
#[derive(Default)]
pub(crate) struct Rebalancing {
    handle: OnceLock<TaskHandle>,
    /// A FlowFile whose order of arrival is below this may have been placed by an earlier rule.
    changed_at: AtomicU64,
    wishes: Mutex<Wishes>,
}

#[derive(Default)]
struct Wishes {
    /// That of the rule in force, or at first that of the last sort that was finished.
    digest: u64,
    /// Every partition is to be looked through. Round robin deals out what arrived below this.
    sort: Option<u64>,
    /// Only those that are to be emptied are.
    review: bool,
}

/// Where the digest is kept that a connection has been sorted for, so that a restart in the middle
/// of a sort begins it again and any other restart reads nothing.
fn sorted_key(connection: u32) -> StateKey {
    own_key(&format!("sorted/{connection}"))
}

impl Rebalancing {
    pub(super) fn start(engine: &Arc<Engine>, connection: &Arc<Connection>) -> Arc<Self> {
        let shared = Arc::new(Self::default());
        let sorted = recall_number(&engine.repository, &sorted_key(connection.number()));
        shared.wishes.lock().digest = sorted.unwrap_or(0);
        let (own, connection) = (Arc::clone(engine), Arc::clone(connection));
        let task = Rebalancer { engine: own, connection, pass: Mutex::default() };
        let _ = shared.handle.set(engine.scheduler.add(Arc::new(task), 1));
        shared
    }

    /// Call it once a spread is in force, with a number of arrival that was drawn since.
    pub(super) fn note_change(&self, spread: &Spread, now: u64) {
        self.changed_at.store(now, SeqCst);
        let mut wishes = self.wishes.lock();
        if std::mem::replace(&mut wishes.digest, spread.digest()) != spread.digest() {
            wishes.sort = Some(now);
        }
        drop(wishes);
        self.review();
    }

    pub(crate) fn review(&self) {
        self.wishes.lock().review = true;
        self.handle.get().into_iter().for_each(TaskHandle::wake);
    }

    /// Returns what to call once these FlowFiles are in their partitions. A commit that was under
    /// way when the rule changed may put them there after the sort has passed.
    pub(crate) fn watch<'a>(
        &'a self,
        connection: &'a Connection,
        flowfiles: &[FlowFile],
    ) -> impl FnOnce() + use<'a> {
        let oldest = flowfiles.iter().map(|flowfile| flowfile.placement.index).min();
        let seen = self.changed_at.load(SeqCst);
        let (is_misplaced, is_homeless) = connection.spread().map_or((false, false), |spread| {
            let mut old = flowfiles.iter().filter(|flowfile| flowfile.placement.index < seen);
            let is_misplaced = |it| spread.choose(connection.local(), it) != it.placement.queue;
            let is_homeless = |it: &FlowFile| it.placement.queue == spread.rebalancing.number;
            (
                spread.is_keyed() && old.any(is_misplaced),
                spread.is_leaving || flowfiles.iter().any(is_homeless),
            )
        });
        move || {
            let changed_at = self.changed_at.load(SeqCst);
            if is_misplaced || changed_at != seen {
                // Round robin has nothing to deal out below 0.
                self.wishes.lock().sort.get_or_insert(0);
            }
            if is_homeless || oldest.is_some_and(|oldest| oldest < changed_at) {
                self.review();
            }
        }
    }
}

struct Rebalancer {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    pass: Mutex<Pass>,
}

#[derive(Default)]
struct Pass {
    partitions: VecDeque<Partition>,
    /// How far it is in the first of them.
    bookmark: Bookmark,
    /// If it is a sort: for which digest, and below which number round robin deals out.
    sort: Option<(u64, u64)>,
    is_failing: bool,
}

impl Task for Rebalancer {
    fn run(self: Arc<Self>, _: &TaskHandle) -> Next {
        let is_running = self.engine.cluster.is_running.load(SeqCst);
        let Some(spread) = self.connection.spread().filter(|_| is_running) else {
            return Next::Sleep(None);
        };
        let mut pass = self.pass.lock();
        let result = self.step(&spread, &mut pass);
        if let (Err(error), false) = (&result, pass.is_failing) {
            let label = &self.connection.settings().label;
            tracing::warn!("{label}: cannot rebalance, and will keep trying: {error}");
        }
        pass.is_failing = result.is_err();
        result.unwrap_or(Next::Sleep(Some(clock::after(RETRY))))
    }
}

impl Rebalancer {
    fn step(&self, spread: &Spread, pass: &mut Pass) -> Result<Next, NodeError> {
        let mut wishes = spread.rebalancer.wishes.lock();
        if wishes.digest != spread.digest() {
            // The rule is changing just now, and a wake-up will follow.
            return Ok(Next::Sleep(None));
        }
        let sort = wishes.sort.take().map(|below| (wishes.digest, below));
        let is_over = pass.partitions.is_empty() && pass.sort.is_none();
        if sort.is_some() || is_over && std::mem::take(&mut wishes.review) {
            let dealt = pass.sort.map_or(0, |(_, below)| below);
            let sort = sort.map(|(digest, below)| (digest, below.max(dealt)));
            let all = spread.partitions().chain([self.connection.local()]);
            let partitions = all.filter(|it| !it.queue.is_empty()).cloned().collect();
            *pass = Pass { partitions, sort, ..Pass::default() };
        } else if is_over {
            return Ok(Next::Sleep(None));
        }
        drop(wishes);

        if let Some(partition) = pass.partitions.front() {
            match self.move_some(spread, partition, pass)? {
                Some(next) => pass.bookmark = next,
                None => (_, pass.bookmark) = (pass.partitions.pop_front(), Bookmark::default()),
            }
        } else if let Some((digest, _)) = pass.sort {
            let (key, transaction) =
                (sorted_key(self.connection.number()), &mut Transaction::default());
            self.engine.commit_with_key(transaction, key, &digest.to_le_bytes())?;
            pass.sort = None;
        }
        Ok(Next::Again)
    }

    /// Moves a lot, and says where to go on.
    fn move_some(
        &self,
        spread: &Spread,
        from: &Partition,
        pass: &Pass,
    ) -> Result<Option<Bookmark>, NodeError> {
        let (local, address) = (self.connection.local(), Address::of(from.number));
        let lane = address.and_then(|address| spread.lane(address.slot));
        let page = |select: &dyn Fn(&FlowFile) -> bool, choose: &dyn Fn(&FlowFile) -> u32| {
            let (engine, connection) = (&*self.engine, &*self.connection);
            engine.repository.swap().wait_for_room()?;
            let select = |Queued(flowfile): &Queued| select(flowfile);
            let page = from.queue.take_where(clock::now(), &pass.bookmark, LOT, select)?;
            Mover { engine, connection, from }.relocate(page.items, choose)?;
            Ok(page.next)
        };
        let choose = |flowfile: &FlowFile| spread.choose(local, flowfile);

        if let Some(lane) = lane.filter(|_| address.is_some_and(|address| address.is_outbox)) {
            // Nobody is left to say whether these arrived, so they are sent again.
            let number = self.connection.number();
            if lane.peer.member().is_some() || !lane.peer.seize(number) {
                return Ok(None);
            }
            let next = page(&|_| true, &choose);
            lane.peer.give_back(number, None, None);
            return next;
        }
        let has_outlet = || spread.lanes.iter().any(|lane| spread.has_room(lane));
        let fits_a_peer = |flowfile: &FlowFile| {
            spread.lanes.iter().any(|lane| lane.is_open() && lane.check_size(flowfile).is_ok())
        };
        match (address, lane, pass.sort) {
            (_, _, None) if spread.is_keyed() && spread.is_for_an_owner(from.number) => Ok(None),
            _ if spread.is_keyed()
                && spread.owners.is_empty()
                && lane.is_none()
                && address.is_some() =>
            {
                Ok(None)
            }
            _ if spread.is_keyed() => page(&|flowfile| choose(flowfile) != from.number, &choose),
            (_, Some(lane), _) if spread.takes_turns() && !lane.is_stalled() => Ok(None),
            _ if spread.is_leaving && !has_outlet() => Ok(None),
            _ if spread.is_leaving => page(&fits_a_peer, &choose),
            (Some(_), ..) => page(&|_| true, &choose),
            (None, _, Some((_, below @ 1..))) if spread.rule == Rule::RoundRobin => {
                let evenly = |flowfile: &FlowFile| spread.next_in_turn(local, flowfile, false);
                page(&|flowfile| flowfile.placement.index < below, &evenly)
            }
            (None, ..) => Ok(None),
        }
    }
}
