//! The sender's side of a hand-over: one connection's turn on a link to a peer.

use std::collections::VecDeque;
use std::io::{self, BufRead};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stoplog_api::flow::LoadBalanceCompression;
use stoplog_api::{FlowFile, Placement};
use stoplog_content::ContentError;
use stoplog_provenance::EventType;
use stoplog_swap::{Limit, Readiness, Taken};

use super::moving::{Lot, Mover, give_back};
use super::transit::Load;
use super::{Grant, Offer};
use crate::connection::{Connection, Lane, Partition, Spread, expire};
use crate::engine::Engine;
use crate::repository::{Queued, Transaction};
use crate::{NodeError, clock};

const MOST_FLOWFILES: u64 = 2000;
/// The bounds on a batch's heap. Two batches are less than an outbox would swap out.
const HEAP: (u64, u64) = (32 << 10, 480 << 10);
/// No batch is begun later than this in a turn, so that other connections get theirs.
const TURN: Duration = Duration::from_millis(100);
/// The bounds on the pause before a peer that takes nothing is asked again.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// FlowFiles to send, which are durable in the outbox.
pub struct Batch {
    /// The mark that the receiver must have. If it has another, an earlier batch has failed.
    pub previous: u64,
    /// The mark that it has after committing these.
    pub last: u64,
    /// In order.
    pub flowfiles: Vec<FlowFile>,
}

/// A turn. Tell the peer the [`offer`](Self::offer), [`begin`](Self::begin) with its answer, and
/// then send [batches](Self::next_batch) and pass on the [answer](Self::answered) to each.
/// Dropping it at any point loses and doubles nothing.
pub struct Dispatch {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    spread: Arc<Spread>,
    lane: Arc<Lane>,
    began: Instant,
    /// The peer's last answer.
    grant: Grant,
    /// The mark that the peer has once it has committed all that was sent.
    sent: u64,
    in_flight: VecDeque<Lot>,
    load: Load,
    failure: Option<String>,
}

fn payload(lot: &Lot) -> u64 {
    lot.iter().map(|taken| taken.receipt.payload).sum()
}

/// What encoding them takes. They themselves are charged to the outbox.
fn heap(lot: &Lot) -> usize {
    2 * lot.iter().map(|taken| taken.item.0.heap_size()).sum::<usize>()
}

fn last_of(lot: &Lot) -> u64 {
    lot.last().map_or(0, |taken| taken.item.0.placement.index)
}

impl Dispatch {
    /// The caller has taken the connection's turn with this lane's peer.
    pub(super) fn new(
        engine: Arc<Engine>,
        connection: Arc<Connection>,
        (spread, lane): (Arc<Spread>, Arc<Lane>),
    ) -> Self {
        let (began, (grant, sent, in_flight, failure)) = (Instant::now(), Default::default());
        let load = engine.cluster.outgoing.join(&engine);
        Self { engine, connection, spread, lane, began, grant, sent, in_flight, load, failure }
    }

    /// What the peer is to be told first.
    pub fn offer(&self) -> Offer {
        Offer {
            connection: self.connection.number(),
            identifier: self.connection.settings().identifier.clone(),
            digest: self.spread.digest(),
            wanted: self.lane.notes.lock().wanted,
        }
    }

    /// What the connection asks to have compressed.
    pub fn compression(&self) -> LoadBalanceCompression {
        self.connection.settings().balance.compression
    }

    fn mover<'a>(&'a self, from: &'a Partition) -> Mover<'a> {
        Mover { engine: &self.engine, connection: &self.connection, from }
    }

    /// Settles what earlier turns have left in the outbox.
    pub fn begin(&mut self, grant: Grant) -> Result<(), NodeError> {
        self.began = Instant::now();
        self.engine.make_recovery_durable()?;
        // A journal that has been restored or repaired may be behind what the peer has seen.
        self.engine.repository.skip_ids_through(grant.mark);
        self.lane.set_limits(grant.limits);
        self.sent = grant.mark;
        self.hear(grant);

        let (outbox, mut lot) = (&self.lane.outbox, Lot::new());
        let all = Limit { items: usize::MAX, heap: usize::MAX, wait: true };
        let read = loop {
            // One call stops at FlowFiles that are being swapped out.
            match (lot.len(), outbox.queue.take(clock::now(), all, &mut lot)) {
                (before, Ok(())) if lot.len() > before => {}
                (_, result) => break result,
            }
        };
        let arrived = lot.extract_if(.., |taken| taken.item.0.placement.index <= self.sent);
        let arrived = Vec::from_iter(arrived);
        if let Err(error) = self.complete(arrived).and(read.map_err(NodeError::from)) {
            give_back(outbox, lot);
            return Err(error);
        }
        let lot = self.sift(outbox, lot)?;
        if lot.is_empty() {
            // It may not be asked to take as much again.
            self.lane.notes.lock().wanted /= 2;
        }
        give_back(outbox, lot);
        Ok(())
    }

    fn hear(&mut self, mut grant: Grant) {
        if grant.refusal.is_none() && (grant.room.0 == 0 || grant.room.1 == 0) {
            grant.refusal = Some("the connection is full there".to_owned());
        } else if grant.refusal.is_none() {
            self.lane.unblock();
        }
        self.grant = grant;
    }

    /// Drops what the peer has committed.
    fn complete(&self, lot: Lot) -> Result<(), NodeError> {
        let (settings, now) = (self.connection.settings(), clock::now());
        let uri = format!("stoplog://{}", self.lane.peer.name());
        let fill = |lot: &Lot, transaction: &mut Transaction| {
            for Taken { item: Queued(flowfile), receipt, .. } in lot {
                let event = (EventType::Send, &*uri);
                transaction.discard((&settings.place, now), flowfile, *receipt, event);
            }
        };
        self.mover(&self.lane.outbox).commit(lot, fill, drop)?;
        self.engine.guard.keep_up(&self.engine.repository);
        Ok(())
    }

    /// Sees to those that are not to go to this peer, and returns the rest.
    fn sift(&self, from: &Partition, mut lot: Lot) -> Result<Lot, NodeError> {
        let (Self { spread, lane, connection, .. }, mover) = (self, self.mover(from));
        let local = connection.local();
        let damaged = lane.notes.lock().damaged.take();
        let mut hopeless = Vec::from_iter(damaged.and_then(|(id, cause)| {
            let place = lot.iter().position(|taken| taken.item.0.id == id)?;
            Some((lot.remove(place), cause, false))
        }));
        let expired = Vec::from_iter(lot.extract_if(.., |taken| taken.expired));
        let strays = lot.extract_if(.., |taken| !spread.belongs(local, lane, &taken.item.0));
        let strays = Vec::from_iter(strays);
        for taken in lot.extract_if(.., |taken| lane.check_size(&taken.item.0).is_err()) {
            let cause = lane.check_size(&taken.item.0).err().map(|cause| cause.to_string());
            let (peer, cause) = (lane.peer.name(), cause.unwrap_or_default());
            hopeless.push((taken, format!("node {peer} cannot take it: {cause}"), true));
        }

        let mut result = mover.relocate(strays, |flowfile| spread.choose(local, flowfile));
        if !expired.is_empty() {
            result = result.and(expire(&self.engine, connection, from, expired));
        }
        for (taken, reason, may_fail) in hopeless {
            result = result.and(mover.divert(taken, &reason, may_fail));
        }
        match result {
            Ok(()) => Ok(lot),
            Err(error) => {
                give_back(from, lot);
                Err(error)
            }
        }
    }

    /// Takes what fits in one batch: at least one FlowFile, if any is ready.
    fn take(&self, from: &Partition, (count, bytes): (u64, u64)) -> Result<Lot, NodeError> {
        let (budget, (all, all_bytes)) = (self.lane.waiting.queue.glance().budget, from.size());
        let likely = bytes / (all_bytes / all.max(1)).max(1);
        let limit = Limit {
            items: count.min(likely.saturating_add(1)).min(MOST_FLOWFILES) as usize,
            heap: (budget as u64 / 2).clamp(HEAP.0, HEAP.1) as usize,
            wait: from.number == self.lane.outbox.number,
        };
        let mut lot = Lot::new();
        if let Err(error) = from.queue.take(clock::now(), limit, &mut lot) {
            give_back(from, lot);
            return Err(error.into());
        }
        let sums = lot.iter().scan(0, |sum, taken| {
            *sum += taken.receipt.payload;
            Some(*sum)
        });
        let fitting = sums.take_while(|sum| *sum <= bytes).count().max(1);
        give_back(from, lot.split_off(fitting.min(lot.len())));
        Ok(lot)
    }

    /// Moves a batch to the outbox, and takes it from there.
    fn stage(&self, room: (u64, u64)) -> Result<Lot, NodeError> {
        let Lane { waiting, outbox, .. } = &*self.lane;
        let lot = self.sift(waiting, self.take(waiting, room)?)?;
        let first = self.engine.repository.new_ids(lot.len());
        let fill = |lot: &Lot, transaction: &mut Transaction| {
            Vec::from_iter(lot.iter().zip(first..).map(|(taken, index)| {
                let (earlier, mut next) = (&taken.item.0, taken.item.0.clone());
                let (queue, date) = (outbox.number, earlier.placement.date);
                next.edit().placement = Placement { queue, index, date, ..Placement::default() };
                transaction.update(earlier, taken.receipt, next)
            }))
        };
        // Large ones would otherwise be swapped out, only to be read back at once.
        outbox.queue.set_budget(heap(&lot));
        let staged = self.mover(waiting).commit(lot, fill, |mut staged| outbox.claim(&mut staged));
        let lot = staged.and_then(|()| self.take(outbox, room));
        outbox.queue.set_budget(0);
        lot
    }

    /// The next batch, unless there is nothing more to send in this turn or before an answer.
    pub fn next_batch(&mut self) -> Result<Option<Batch>, NodeError> {
        let (Grant { room, batch_bytes, refusal, .. }, flying) = (&self.grant, &self.in_flight);
        let count = room.0.saturating_sub(flying.iter().map(|lot| lot.len() as u64).sum());
        let bytes = room.1.saturating_sub(flying.iter().map(payload).sum()).min(*batch_bytes);
        let is_late = !flying.is_empty() && self.began.elapsed() > TURN;
        if refusal.is_some() || self.failure.is_some() || count == 0 || bytes == 0 || is_late {
            return Ok(None);
        }
        // Asked before reading too, so that links which must wait read nothing from disk.
        if !self.reserve(0) {
            return Ok(None);
        }
        let mut lot = self.take(&self.lane.outbox, (count, bytes))?;
        if lot.is_empty() {
            lot = self.stage((count, bytes))?;
        }
        if lot.is_empty() || !self.reserve(heap(&lot)) {
            give_back(&self.lane.outbox, lot);
            return Ok(None);
        }
        let flowfiles = lot.iter().map(|taken| taken.item.0.clone()).collect();
        let batch = Batch { previous: self.sent, last: last_of(&lot), flowfiles };
        self.sent = batch.last;
        self.in_flight.push_back(lot);
        // If swapping is failing, sending is what frees memory.
        let _ = self.engine.repository.swap().wait_for_room();
        let journal = self.engine.repository.journal();
        journal.sync_to(journal.position())?;
        Ok(Some(batch))
    }

    fn reserve(&mut self, heap: usize) -> bool {
        let is_reserved = self.load.try_add(heap);
        if !is_reserved && self.in_flight.is_empty() {
            self.grant.refusal = Some("the sender's memory is taken up by other batches".into());
        }
        is_reserved
    }

    /// Hands a FlowFile's content to `write` piece by piece. `Ok(false)` means that it cannot be
    /// read, and that its batch must be broken off. An error is one of `write`.
    pub fn stream(
        &mut self,
        flowfile: &FlowFile,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<bool> {
        let Some(range) = flowfile.content else { return Ok(true) };
        let (is_damage, cause) = match self.engine.repository.content().read(range) {
            Ok(mut reader) => loop {
                let len = match reader.fill_buf() {
                    Ok([]) => return Ok(true),
                    Ok(bytes) => write(bytes).map(|()| bytes.len())?,
                    Err(error) => {
                        let cause = ContentError::within(&error);
                        break (cause.is_some_and(ContentError::is_damage), error.to_string());
                    }
                };
                reader.consume(len);
            },
            Err(error) => (error.is_damage(), error.to_string()),
        };
        if is_damage {
            self.lane.notes.lock().damaged.get_or_insert((flowfile.id, cause.clone()));
        }
        self.fail(format!("content cannot be read: {cause}"));
        Ok(false)
    }

    /// The batches that have had no answer yet.
    pub fn in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Takes the peer's answer to the oldest of those, and says whether it has committed it.
    pub fn answered(&mut self, grant: Grant) -> Result<bool, NodeError> {
        let Some(lot) = self.in_flight.pop_front() else { return Ok(false) };
        self.load.remove(heap(&lot));
        if grant.mark >= last_of(&lot) {
            let mut notes = self.lane.notes.lock();
            (notes.obstacle, notes.wanted) = (None, 0);
            drop(notes);
            self.hear(grant);
            return self.complete(lot).map(|()| true);
        }
        if self.failure.is_none() {
            self.lane.notes.lock().wanted = payload(&lot);
        }
        self.fail(grant.refusal.unwrap_or_default());
        give_back(&self.lane.outbox, lot);
        Ok(false)
    }

    /// Whether the turn has had its time.
    pub fn is_over(&self) -> bool {
        self.in_flight.is_empty() && self.began.elapsed() > TURN
    }

    /// Notes why the turn cannot go on. The first reason holds.
    pub fn fail(&mut self, reason: String) {
        self.failure.get_or_insert(reason);
    }
}

impl Drop for Dispatch {
    fn drop(&mut self) {
        let (lane, now) = (&self.lane, Instant::now());
        self.in_flight.drain(..).for_each(|lot| give_back(&lane.outbox, lot));
        let least = if self.failure.is_some() { PAUSE_AFTER_FAILURE } else { PAUSES.0 };
        let obstacle = self.failure.take().or(self.grant.refusal.take());
        let pause = obstacle.map(|obstacle| (lane.block(obstacle) / 4).clamp(least, PAUSES.1));
        let due = match lane.waiting.queue.readiness(clock::now()) {
            _ if !lane.outbox.queue.is_empty() => Some(now),
            // Only by asking does round robin learn that the peer takes FlowFiles again.
            _ if lane.is_blocked() && lane.peer.is_available() => Some(now),
            Readiness::Ready => Some(now),
            Readiness::HiddenUntil(time) => Some(clock::instant_of(time)),
            Readiness::Empty | Readiness::Sorting => None,
        };
        lane.peer.give_back(self.connection.number(), due, pause.map(|pause| now + pause));
        if self.spread.is_leaving || lane.is_stalled() {
            self.spread.rebalancer.review();
        }
    }
}
