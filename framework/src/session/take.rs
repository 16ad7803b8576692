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

    /// Gives up the FlowFiles that were taken last, for the run to hold.
    pub(super) fn hand_to_run(&self, count: usize) -> Result<(), ProcessError> {
        let mut guard = self.work()?;
        let Work { records, by_id, sources, taken, taken_heap, heap, .. } = &mut *guard;
        let inputs = records.drain(records.len().saturating_sub(count)..).filter_map(|record| {
            let Birth::Taken(Input { flowfile, receipt, source }) = record.birth else {
                return None;
            };
            by_id.remove(&flowfile.id);
            *taken -= 1;
            *taken_heap -= flowfile.heap_size();
            *heap -= record.heap;
            Some((flowfile, receipt, Arc::clone(&sources[source])))
        });
        self.run.hold(inputs);
        sources.iter().for_each(|source| source.departures.wake_all());
        Ok(())
    }

    pub(super) fn take_from_run(&self, held: &FlowFile) -> Result<(), ProcessError> {
        let mut work = self.work()?;
        let not_held =
            || ProcessError::Misuse("a FlowFile that is not held was resumed".to_owned());
        let (flowfile, receipt, connection) =
            self.run.stop_holding(held.id).ok_or_else(not_held)?;
        let source = work.source(&connection);
        work.taken += 1;
        work.taken_heap += flowfile.heap_size();
        work.add(held, Birth::Taken(Input { flowfile, receipt, source }), 0);
        self.account(&mut work)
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
            result = expire(&self.run.engine, connection, connection.local(), expired).and(result);
        }
        if taken.is_empty() {
            // FlowFiles that turn out to be lost make room too, and no commit says so.
            connection.departures.wake_all();
        } else {
            let source = work.source(connection);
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
