//! Dropping queued FlowFiles, and returning dead letters and orphans to the flow.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::flow::Component;
use stoplog_api::{FlowFile, Millis, Placement};
use stoplog_provenance::{EventType, Step};
use stoplog_swap::Taken;

use super::queue::{LOT, Queue, QueueError, QueueKind, Selection};
use super::{Bookmark, Node};
use crate::connection::{Address, Connection};
use crate::repository::{Kept, Queued, Transaction};
use crate::session::{CONNECTION_ATTRIBUTE, REASON_ATTRIBUTE};
use crate::{NodeError, clock};

/// How often, and after what pause, a commit that found the volume full is tried again. Each
/// failure gives up some of the ballast.
const TRIES_WHEN_FULL: (u32, Duration) = (50, Duration::from_millis(100));

/// FlowFiles that have been dropped or moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Removed {
    /// How many.
    pub count: u64,
    /// The bytes of their content.
    pub bytes: u64,
}

/// FlowFiles that are committed to other connections and are yet to be put there.
type Arrivals = Vec<(Arc<Connection>, FlowFile)>;

impl Queue {
    /// Drops the selected FlowFiles among those that are queued now, with a DROP event that gives
    /// `reason`, and returns once that is durable. Those that a processor has taken stay.
    ///
    /// `progress` hears of the sum after each lot, and may end it there. What has been dropped
    /// stays dropped, also after an error.
    pub fn drop_flowfiles(
        &self,
        selection: &Selection,
        reason: &str,
        progress: impl FnMut(Removed) -> ControlFlow<()>,
    ) -> Result<Removed, QueueError> {
        self.remove(selection, progress, |lot, transaction, now| {
            for Taken { item: Queued(flowfile), receipt, .. } in lot {
                transaction.discard(
                    (&self.place, now),
                    flowfile,
                    *receipt,
                    (EventType::Drop, reason),
                );
            }
            Vec::new()
        })
    }

    /// Takes the selected FlowFiles a lot at a time, and commits what `settle` does with each lot.
    fn remove(
        &self,
        selection: &Selection,
        mut progress: impl FnMut(Removed) -> ControlFlow<()>,
        mut settle: impl FnMut(&[Taken<Queued>], &mut Transaction, Millis) -> Arrivals,
    ) -> Result<Removed, QueueError> {
        let (engine, connection) = (&self.engine, &self.connection);
        let (mut removed, mut next) = (Removed::default(), Some(Bookmark::default()));
        while let Some(from) = next.filter(|_| !selection.is_exhausted_by(removed.count)) {
            let select = |Queued(flowfile): &Queued| selection.matches(flowfile);
            // What may have reached another node already is not this one's to drop.
            let partition = from.find(connection).filter(|it| !Address::is_outbox(it.number));
            let Some(partition) = partition else { break };
            let page = partition.queue.take_where(clock::now(), &from.within, LOT, select)?;
            let lot = page.items;
            if !lot.is_empty() {
                match self.commit(|transaction| settle(&lot, transaction, clock::now())) {
                    Ok(moved) => moved.into_iter().for_each(|(to, it)| to.put(&mut vec![it])),
                    Err(error) => {
                        connection.requeue_in(
                            &partition,
                            lot.into_iter().map(|it| (it.item.0, it.receipt)),
                        );
                        return Err(error.into());
                    }
                }
                connection.acknowledge_in(&partition, lot.iter().map(|taken| taken.receipt));
                removed.count += lot.len() as u64;
                removed.bytes += lot.iter().map(|taken| taken.receipt.payload).sum::<u64>();
                engine.guard.keep_up(&engine.repository);
            }
            next = Bookmark::after(connection, &partition, page.next);
            if progress(removed).is_break() {
                break;
            }
        }
        let journal = engine.repository.journal();
        journal.sync_to(journal.position()).map_err(NodeError::from)?;
        Ok(removed)
    }

    fn commit(
        &self,
        mut fill: impl FnMut(&mut Transaction) -> Arrivals,
    ) -> Result<Arrivals, NodeError> {
        let (mut tries_left, pause) = TRIES_WHEN_FULL;
        loop {
            let mut transaction = Transaction::default();
            let arrivals = fill(&mut transaction);
            if !arrivals.is_empty() {
                // They stay in memory, where those that were swapped had no place.
                self.engine.repository.swap().wait_for_room()?;
            }
            match self.engine.commit(&mut transaction) {
                Err(error) if error.is_full() && tries_left > 0 => tries_left -= 1,
                result => return result.map(|_| arrivals),
            }
            std::thread::sleep(pause);
        }
    }
}

impl Node {
    /// The attribute that says why the engine sent a FlowFile to `failure` or to the dead letters.
    pub const FAILURE_REASON: &str = REASON_ATTRIBUTE;

    /// Shows `visit` each FlowFile that a [look](Queue::browse) through a queue finds.
    pub fn visit_flowfiles(
        &self,
        identifier: &str,
        mut visit: impl FnMut(&FlowFile),
    ) -> Result<(), QueueError> {
        let mut browser = self.queue(identifier)?.browse(Bookmark::default(), LOT.items);
        browser.try_for_each(|listed| listed.map(|it| it.iter().for_each(|it| visit(&it.flowfile))))
    }

    /// [Requeues](Self::requeue) all of a processor's dead letters, and says how many there were.
    pub fn requeue_dead_letters(&self, processor: &str) -> Result<u64, QueueError> {
        let (letters, all) = (self.queue(processor)?, Selection::default());
        Ok(self.requeue(&letters, &all, None, |_| ControlFlow::Continue(()))?.count)
    }

    /// Whether [`requeue`](Self::requeue) knows where to put the FlowFiles of this queue.
    pub fn check_requeue(&self, from: &Queue, to: Option<&str>) -> Result<(), QueueError> {
        self.homes(from, to).map(drop)
    }

    /// Moves the selected dead letters or orphans, in order, to the end of the connection `to`,
    /// whatever its back pressure. Without one, dead letters return to the connections that they
    /// were taken from, or to another that leads to their processor if those have gone.
    ///
    /// `progress` is as for [`Queue::drop_flowfiles`].
    pub fn requeue(
        &self,
        from: &Queue,
        selection: &Selection,
        to: Option<&str>,
        progress: impl FnMut(Removed) -> ControlFlow<()>,
    ) -> Result<Removed, QueueError> {
        let homes = self.homes(from, to)?;
        let details = Vec::from_iter(homes.iter().map(|home| format!("requeued to {}", home.name)));
        from.remove(selection, progress, |lot, transaction, now| {
            let mut arrivals = Vec::new();
            for (index, taken) in (self.engine.repository.new_ids(lot.len())..).zip(lot) {
                let (earlier, mut flowfile) = (&taken.item.0, taken.item.0.clone());
                let home = earlier.attribute(CONNECTION_ATTRIBUTE);
                let home = homes.iter().position(|it| Some(&*it.identifier) == home).unwrap_or(0);
                let (connection, detail) = (&homes[home].connection, &*details[home]);
                let (queue, record) = (connection.partition_for(earlier), flowfile.edit());
                record.placement = Placement { queue, index, date: now, ..Placement::default() };
                if from.kind == QueueKind::DeadLetters {
                    let marks = [(CONNECTION_ATTRIBUTE, None), (REASON_ATTRIBUTE, None)];
                    record.attributes = record.attributes.with_changes(&marks);
                }
                let after = transaction.update(earlier, taken.receipt, flowfile);
                let (kind, before) = (EventType::Route, Some(earlier));
                let step = Step { kind, before, after: &after, relationship: "", detail };
                let kept = [Kept::Earlier(taken.receipt.origin), Kept::Now];
                transaction.event((&from.place, now), step, kept);
                arrivals.push((Arc::clone(connection), after));
            }
            arrivals
        })
    }

    /// The connections that FlowFiles may be requeued to. There is at least one.
    fn homes(&self, from: &Queue, to: Option<&str>) -> Result<Vec<Queue>, QueueError> {
        let (flow, name) = (&self.controller.live().flow, &from.name);
        let is_home = |component: &Component| match (component, to) {
            (Component::Connection(_), Some(to)) => component.identifier() == to,
            (Component::Connection(input), None) => input.destination.id == from.identifier,
            _ => false,
        };
        let homes = flow.present().filter(|part| is_home(&part.component));
        let homes = Vec::from_iter(homes.map(|part| self.numbered_queue(flow, part.number)));
        Err(QueueError::Unsuitable(match (from.kind, to) {
            (QueueKind::Connection, _) => {
                format!(
                    "{name} is a connection in the flow; only dead letters and orphans are requeued"
                )
            }
            _ if !homes.is_empty() => return Ok(homes),
            (_, Some(to)) => format!("the flow has no connection {to:?} to requeue to"),
            (QueueKind::Orphans, None) => {
                format!("name the connection that the orphans of {name} go to")
            }
            (QueueKind::DeadLetters, None) => {
                format!("no connection leads to {name}; name one that its dead letters go to")
            }
        }))
    }
}
