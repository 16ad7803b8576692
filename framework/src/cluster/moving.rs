//! Moving taken FlowFiles between a connection's partitions, or out of its way.

use stoplog_api::{FlowFile, LogLevel, Placement};
use stoplog_provenance::{EventType, Step};
use stoplog_swap::Taken;

use crate::connection::{Connection, Partition};
use crate::engine::Engine;
use crate::repository::{Kept, Queued, Transaction};
use crate::session::{CONNECTION_ATTRIBUTE, REASON_ATTRIBUTE};
use crate::{NodeError, clock};

pub(super) type Lot = Vec<Taken<Queued>>;

pub(super) fn give_back(from: &Partition, lot: Lot) {
    from.requeue(lot.into_iter().map(|taken| (taken.item.0, taken.receipt)));
}

/// One partition of a connection, as the place that FlowFiles have been taken from.
pub(super) struct Mover<'a> {
    pub(super) engine: &'a Engine,
    pub(super) connection: &'a Connection,
    pub(super) from: &'a Partition,
}

impl Mover<'_> {
    /// Commits what `fill` does with a lot, and has `put` queue the result. After an error the lot
    /// is back where it was.
    pub(super) fn commit<T>(
        &self,
        lot: Lot,
        fill: impl FnOnce(&Lot, &mut Transaction) -> T,
        put: impl FnOnce(T),
    ) -> Result<(), NodeError> {
        if lot.is_empty() {
            return Ok(());
        }
        let mut transaction = Transaction::default();
        let result = fill(&lot, &mut transaction);
        if let Err(error) = self.engine.commit(&mut transaction) {
            give_back(self.from, lot);
            return Err(error);
        }
        put(result);
        self.connection.acknowledge_in(self.from, lot.iter().map(|taken| taken.receipt));
        Ok(())
    }

    /// Moves each to the partition that `choose` names. They keep their order of arrival.
    pub(super) fn relocate(
        &self,
        mut lot: Lot,
        mut choose: impl FnMut(&FlowFile) -> u32,
    ) -> Result<(), NodeError> {
        let mut targets = Vec::with_capacity(lot.len());
        let staying = Vec::from_iter(lot.extract_if(.., |taken| {
            let target = choose(&taken.item.0);
            targets.extend((target != self.from.number).then_some(target));
            target == self.from.number
        }));
        give_back(self.from, staying);
        // An offload does not wait for penalties.
        let is_leaving = self.engine.cluster.is_leaving();
        let fill = |lot: &Lot, transaction: &mut Transaction| {
            Vec::from_iter(lot.iter().zip(targets).map(|(taken, queue)| {
                let (earlier, mut next) = (&taken.item.0, taken.item.0.clone());
                let placement = &mut next.edit().placement;
                placement.queue = queue;
                if is_leaving {
                    placement.penalized_until = 0;
                }
                transaction.update(earlier, taken.receipt, next)
            }))
        };
        self.commit(lot, fill, |mut moved| self.connection.put(&mut moved))
    }

    /// Sends one that can never reach its node to the destination's `failure` on this node, if it
    /// `may_fail` and there is one, or else to the destination's dead letters.
    pub(super) fn divert(
        &self,
        taken: Taken<Queued>,
        reason: &str,
        may_fail: bool,
    ) -> Result<(), NodeError> {
        let (engine, settings, now) = (self.engine, self.connection.settings(), clock::now());
        let failure = settings.balance.failure.filter(|_| may_fail);
        let number = failure.or(settings.balance.dead_letters).unwrap_or(self.connection.number());
        let (to, relationship) =
            (engine.connection(number), if failure.is_some() { "failure" } else { "dead letters" });
        let uuid = taken.item.0.attribute(FlowFile::UUID).unwrap_or_default().to_owned();
        let fill = |lot: &Lot, transaction: &mut Transaction| {
            let Taken { item: Queued(earlier), receipt, .. } = &lot[0];
            let (mut next, index) = (earlier.clone(), engine.repository.new_ids(1));
            let origin = failure.is_none().then_some(&*settings.identifier);
            let marks = [(CONNECTION_ATTRIBUTE, origin), (REASON_ATTRIBUTE, Some(reason))];
            let record = next.edit();
            record.attributes = record.attributes.with_changes(&marks);
            record.placement = Placement { queue: number, index, date: now, ..Default::default() };
            let after = transaction.update(earlier, *receipt, next);
            let (kind, before) = (EventType::Route, Some(earlier));
            let step = Step { kind, before, after: &after, relationship, detail: reason };
            let kept = [Kept::Earlier(receipt.origin), Kept::Now];
            transaction.event((&settings.place, now), step, kept);
            after
        };
        self.commit(vec![taken], fill, |after| to.put(&mut vec![after]))?;
        if self.connection.may_complain() {
            let label = &settings.label;
            let message = format!("{label}: {reason}; the FlowFile {uuid} goes to {relationship}");
            tracing::error!("{message}");
            engine.monitor.board.post("Node", "", LogLevel::Error, &message);
        }
        Ok(())
    }
}
