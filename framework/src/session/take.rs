//! Taking FlowFiles from a processor's incoming connections.

use std::sync::Arc;

use stoplog_api::{FlowFile, ProcessError};
use stoplog_swap::{Limit, Taken};

use super::Session;
use super::work::{Birth, Input, Work};
use crate::clock;
use crate::connection::{Connection, expire};
use crate::repository::Queued;

impl Session {
    pub(super) fn take(&self, max: usize) -> Result<Vec<FlowFile>, ProcessError> {
        let (wiring, mut work) = (self.run.wiring(), self.work()?);
        // Taking no more than fits downstream keeps a connection from overshooting by a batch.
        let room = usize::try_from(wiring.room().0).unwrap_or(usize::MAX);
        let max = max.min(room.saturating_sub(work.records.len()).max(1)).min(self.intake.most());
        let (mut flowfiles, heap_before) = (Vec::new(), work.taken_heap);
        // What sessions hold cannot be swapped out, so near the budget each takes less.
        let engine = &self.run.engine;
        let budget = usize::try_from(engine.settings.memory_budget.bytes()).unwrap_or(usize::MAX);
        let spare = budget.saturating_sub(engine.repository.swap().memory_used());
        let (first, most_heap) = (self.run.next_input(), self.full_heap().min(spare / 8).max(1));
        for turn in 0..wiring.inputs.len() {
            let input = &wiring.inputs[(first + turn) % wiring.inputs.len()];
            let heap = most_heap.saturating_sub(work.taken_heap - heap_before);
            if flowfiles.len() == max || heap == 0 {
                break;
            }
            if input.in_loop || !self.intake.loop_only {
                let limit = Limit { items: max - flowfiles.len(), heap, wait: false };
                self.take_from(&input.connection, limit, &mut work, &mut flowfiles)?;
            }
        }
        self.account(&mut work)?;
        Ok(flowfiles)
    }

    fn take_from(
        &self,
        connection: &Arc<Connection>,
        limit: Limit,
        work: &mut Work,
        flowfiles: &mut Vec<FlowFile>,
    ) -> Result<(), ProcessError> {
        let (mut taken, now) = (Vec::new(), clock::now());
        let (mut result, _waiting) = (Ok(()), self.run.engine.scheduler.in_repositories());
        while result.is_ok() && taken.is_empty() {
            result = connection.queue().take(now, limit, &mut taken).map_err(Into::into);
            let expired: Vec<_> = taken.extract_if(.., |taken| taken.expired).collect();
            if expired.is_empty() {
                break;
            }
            result = expire(&self.run.engine, connection, expired).and(result);
        }
        if taken.is_empty() {
            // FlowFiles that turn out to be lost make room too, and no commit says so.
            connection.departures.wake_all();
        } else {
            let known = work.sources.iter().position(|source| Arc::ptr_eq(source, connection));
            let source = known.unwrap_or_else(|| {
                work.sources.push(Arc::clone(connection));
                work.sources.len() - 1
            });
            work.taken += taken.len();
            work.records.reserve(taken.len());
            work.by_id.reserve(taken.len());
            flowfiles.extend(taken.into_iter().map(
                |Taken { item: Queued(flowfile), receipt, .. }| {
                    work.taken_heap += flowfile.heap_size();
                    let input = Input { flowfile: flowfile.clone(), receipt, source };
                    work.add(&flowfile, Birth::Taken(input), 0);
                    flowfile
                },
            ));
        }
        Ok(result?)
    }
}
