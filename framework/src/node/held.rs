//! Looking into queues, and returning dead letters to the flow.

use stoplog_api::flow::Component;
use stoplog_api::{FlowFile, Placement};
use stoplog_swap::{Limit, Taken};

use super::Node;
use crate::repository::{Queued, Transaction};
use crate::session::{CONNECTION_ATTRIBUTE, REASON_ATTRIBUTE};
use crate::{EditError, NodeError, clock};

const LOT: Limit = Limit { items: 1000, heap: 1 << 20, wait: true };

impl Node {
    /// The attribute that says why the engine sent a FlowFile to `failure` or to the dead letters.
    pub const FAILURE_REASON: &str = REASON_ATTRIBUTE;

    fn queue_number(&self, identifier: &str) -> Result<u32, EditError> {
        let (kind, live) = ("connection or processor", self.controller.live());
        let number = live.flow.known(identifier).map(|part| part.number);
        number.ok_or_else(|| EditError::NotFound { kind, identifier: identifier.to_owned() })
    }

    /// Shows `visit` each FlowFile, swapped or not and in no particular order, that a connection
    /// holds or that is a dead letter of a processor. Those that are on the move may be missed.
    pub fn visit_flowfiles(
        &self,
        identifier: &str,
        mut visit: impl FnMut(&FlowFile),
    ) -> Result<(), EditError> {
        let repository = &self.engine.repository;
        let (mut resident, mut batches) = (Vec::new(), Vec::new());
        repository.swap().flush();
        let queue = repository.queue(self.queue_number(identifier)?);
        queue
            .inspect(|queued| resident.push(queued.0.clone()), |batch| batches.push(batch.clone()));
        resident.into_iter().for_each(|flowfile| visit(&flowfile));
        for batch in batches {
            let read = repository.swap().read_batch(&batch, |Queued(flowfile)| visit(&flowfile));
            read.map_err(NodeError::from)?;
        }
        Ok(())
    }

    /// Returns a processor's dead letters to the connections that it took them from, or to another
    /// that leads to it if those have gone. Says how many there were.
    pub fn requeue_dead_letters(&self, processor: &str) -> Result<u64, EditError> {
        let (engine, flow) = (&self.engine, &self.controller.live().flow);
        let inputs = flow.present().filter(|part| {
            matches!(&part.component, Component::Connection(c) if c.destination.id == processor)
        });
        let inputs: Vec<_> = inputs.map(|part| engine.connection(part.number)).collect();
        let kind = "connection that leads to the processor";
        let none = || EditError::NotFound { kind, identifier: processor.to_owned() };
        let (fallback, letters) = (inputs.first().ok_or_else(none)?, self.queue_number(processor)?);
        let letters = engine.connection(letters);
        // Counted first, so that those that fail again at once are not chased for ever.
        let (total, mut done) = (letters.size().0, 0);
        while done < total {
            let (mut lot, now) = (Vec::new(), clock::now());
            let limit = Limit { items: LOT.items.min((total - done) as usize), ..LOT };
            let read = letters.queue().take(now, limit, &mut lot).map_err(NodeError::from);
            let (mut transaction, mut moved) = (Transaction::default(), Vec::new());
            for (index, taken) in (engine.repository.new_ids(lot.len())..).zip(&lot) {
                let (earlier, mut flowfile) = (&taken.item.0, taken.item.0.clone());
                let home = earlier.attribute(CONNECTION_ATTRIBUTE);
                let home = inputs.iter().find(|input| Some(&*input.settings().identifier) == home);
                let home = home.unwrap_or(fallback);
                let (queue, record) = (home.partition_for(earlier).number(), flowfile.edit());
                record.placement = Placement { queue, index, date: now, ..Placement::default() };
                let marks = [(CONNECTION_ATTRIBUTE, None), (REASON_ATTRIBUTE, None)];
                record.attributes = record.attributes.with_changes(&marks);
                moved.push((home, transaction.update(earlier, taken.receipt, flowfile)));
            }
            if let Err(error) = read.and_then(|()| engine.commit(&mut transaction)) {
                letters
                    .requeue(lot.into_iter().map(|Taken { item, receipt, .. }| (item.0, receipt)));
                return Err(error.into());
            }
            moved.into_iter().for_each(|(home, flowfile)| home.put(&mut vec![flowfile]));
            letters.acknowledge(lot.iter().map(|taken| taken.receipt));
            if lot.is_empty() {
                break;
            }
            done += lot.len() as u64;
            let _ = engine.repository.swap().wait_for_room();
        }
        let journal = engine.repository.journal();
        journal.sync_to(journal.position()).map_err(NodeError::from)?;
        Ok(done)
    }
}
