//! Committing a process session: one transaction, and only then the queues.

use std::cell::Cell;
use std::sync::Arc;

use stoplog_api::{FlowFile, Millis, Placement, ProcessError, TooLarge};
use stoplog_repository_wal::Position;

use super::events::{Chronicle, Outcome};
use super::work::{Decision, Fate, Record, Work};
use super::{Session, count, new_version_of, retry, roll_back};
use crate::connection::Connection;
use crate::repository::{Stored, Tally, Transaction};
use crate::run::{Run, Wiring};
use crate::{Activity, Figure, clock};

/// A thread keeps its transaction's buffers for the next commit, up to this size.
const KEPT_CAPACITY: usize = 512 * 1024;

thread_local!(static SPARE: Cell<Option<Transaction>> = const { Cell::new(None) });

impl Session {
    /// Returns the commit's position, if there was anything to commit.
    pub(super) fn commit_work(&self) -> Result<Option<Position>, ProcessError> {
        let (run, mut work) = (&*self.run, self.work()?);
        if work.is_empty() {
            work.reset();
            return Ok(None);
        }
        let _waiting = run.engine.scheduler.in_repositories();
        let mut transaction = SPARE.take().unwrap_or_default();
        let tenure = run.config.tenure.filter(|_| !work.state_writes.is_empty());
        let result = tenure
            .map_or(Ok(()), |epoch| run.engine.check_tenure(&run.identifier, epoch))
            .map_err(|cause| {
                ProcessError::Failed(format!("its state cannot be committed: {cause}"))
            })
            .and_then(|()| commit(run, &mut work, &mut transaction));
        if transaction.capacity() <= KEPT_CAPACITY {
            transaction.clear();
            SPARE.set(Some(transaction));
        }
        let callbacks = std::mem::take(&mut work.callbacks);
        let position = match result {
            Ok(position) => position,
            Err(error) => {
                roll_back(work);
                callbacks.into_iter().for_each(|callback| callback(Err(&error)));
                return Err(error);
            }
        };
        let repository = &run.engine.repository;
        if !callbacks.is_empty() {
            repository.journal().on_durable(position, |result| {
                let failure = result.err().map(|error| ProcessError::repository(error.clone()));
                callbacks.into_iter().for_each(|call| call(failure.as_ref().map_or(Ok(()), Err)));
            });
        }
        work.reset();
        drop(work);
        if let Some(Err(cause)) = tenure.map(|it| run.engine.share_state(&run.identifier, it)) {
            tracing::warn!(
                "{}: the cluster does not have its last state yet: {cause}",
                run.label()
            );
        }
        run.engine.guard.keep_up(repository);
        // If swapping is failing, that is what holds the sources back.
        let _ = repository.swap().wait_for_room();
        Ok(Some(position))
    }
}

fn commit(
    run: &Run,
    work: &mut Work,
    transaction: &mut Transaction,
) -> Result<Position, ProcessError> {
    work.savepoint()?;
    let (wiring, now) = (run.wiring(), clock::now());
    if let Some(policy) = &run.config.retry {
        retry::apply(run, policy, work, now);
    }
    let (outputs, mut done) = (Vec::new(), Activity::default());
    work.count_content(&mut done);
    let mut writer = Writer { run, wiring: &wiring, transaction, now, outputs, done };
    writer.write(work)?;
    let Writer { outputs, mut done, .. } = writer;
    if let Some(content) = &work.content {
        content.for_each_unsynced(|claim| transaction.require(claim));
    }
    let grown = transaction.tallies().iter().filter(|(_, bytes)| *bytes > 0).map(|t| t.0);
    let grown = grown.filter_map(|tally| match tally {
        Tally::Metadata(source) | Tally::Content(source) => Some(source),
        Tally::Lost => None,
    });
    run.note_growth(grown.filter(|_| work.taken > 0));

    let position = match work.state_reads.is_empty() && work.state_writes.is_empty() {
        true => run.engine.commit(transaction)?,
        false => commit_with_state(run, work, transaction)?,
    };
    let sources = work.sources.iter().enumerate();
    sources.for_each(|(place, source)| work.count_taken(place, source, &mut done));
    // In this order, no observer finds a FlowFile in neither queue.
    for (connection, mut flowfiles) in outputs {
        // Dead letters are kept under the processor's own number, and are no output.
        if connection.number() != run.account.number {
            let queued = count::sum(flowfiles.iter());
            connection.meter.add_pair(Figure::In, queued);
            done.add(Figure::Out, queued);
        }
        connection.put(&mut flowfiles);
    }
    for (place, source) in work.sources.iter().enumerate() {
        let inputs = work.records.iter().filter_map(Record::input);
        source.acknowledge(inputs.filter(|input| input.source == place).map(|i| i.receipt));
    }
    run.note_commit(work.taken, work.records.len() - work.taken, &done);
    Ok(position)
}

fn commit_with_state(
    run: &Run,
    work: &mut Work,
    transaction: &mut Transaction,
) -> Result<Position, ProcessError> {
    let repository = &run.engine.repository;
    let mut table = repository.state();
    for (key, seen) in &work.state_reads {
        if table.get(key).map(Arc::as_ptr) != seen.as_ref().map(Arc::as_ptr) {
            return Err(ProcessError::StateConflict(key.1.to_string()));
        }
    }
    let (mut changes, mut size) = (Vec::new(), table.heap_size() as u64);
    for (place, (key, value)) in std::mem::take(&mut work.state_writes).into_iter().enumerate() {
        if work.last_writes.get(&key) == Some(&place) {
            let earlier = table.get(&key).map(|entry| entry.value.len());
            let needed = value.as_ref().map(|value| value.len()).filter(|new| Some(*new) > earlier);
            let limit = run.engine.settings.memory_budget.bytes() / 2;
            size += needed.map_or(0, |len| (key.1.len() + len) as u64);
            if needed.is_some() && size > limit {
                let what = "the state of all processors and services takes";
                let setting = "half of stoplog.memory.budget";
                return Err(TooLarge { what, size, limit, setting }.into());
            }
            changes.push(table.stage(transaction, key, value, || repository.new_ids(1)));
        }
    }
    let position = run.engine.commit(transaction)?;
    changes.into_iter().for_each(|change| table.install(change));
    Ok(position)
}

/// Turns a session's decisions into a transaction and the FlowFiles that each connection gets.
struct Writer<'a> {
    run: &'a Run,
    wiring: &'a Wiring,
    transaction: &'a mut Transaction,
    now: Millis,
    outputs: Vec<(Arc<Connection>, Vec<FlowFile>)>,
    done: Activity,
}

impl Writer<'_> {
    fn write(&mut self, work: &mut Work) -> Result<(), ProcessError> {
        let Work { records, decisions, sources, .. } = work;
        // Ids are drawn in the order of the decisions, which becomes the order in the queues.
        // Parents are written before their children, whose attributes then need not be repeated.
        let first_index = self.run.engine.repository.new_ids(decisions.len());
        let mut decided: Vec<_> = (first_index..).zip(decisions.drain(..)).collect();
        if !decided.is_sorted_by_key(|(_, decision)| decision.record) {
            decided.sort_unstable_by_key(|(_, decision)| decision.record);
        }
        let has_children = records.iter().any(|record| record.parent().is_some());
        let mut family = Family(vec![None; if has_children { records.len() } else { 0 }]);
        let (mut outcomes, mut copies) = (Vec::with_capacity(records.len()), Vec::new());

        for (index, Decision { record: place, flowfile, fate }) in decided {
            let record = &records[place];
            let (home, holding);
            let (destinations, relationship): (&[Arc<Connection>], _) = match fate {
                Fate::Transfer(number) => self.wiring.route(number, &self.run.config)?,
                Fate::Requeue | Fate::Retry => {
                    home = record.input().map(|input| Arc::clone(&sources[input.source]));
                    (home.as_slice(), "")
                }
                Fate::DeadLetter => {
                    holding = [self.run.engine.connection(self.run.account.number)];
                    (&holding, "dead letters")
                }
                Fate::Remove | Fate::Discard => (&[], ""),
            };
            let Some((first, others)) = destinations.split_first() else {
                if let Some(input) = record.input() {
                    self.transaction.remove(&input.flowfile, input.receipt);
                }
                if fate != Fate::Discard {
                    self.done.add(Figure::Removed, (1, flowfile.size()));
                }
                outcomes.push(Outcome { flowfile, is_stored: false, fate, relationship });
                continue;
            };
            let placement = match fate {
                Fate::Retry => flowfile.placement,
                _ => Placement { index, ..self.placement(&flowfile, record.penalized) },
            };
            let flowfile = match fate {
                // What a processor puts back stays on its node.
                Fate::Requeue | Fate::Retry => placed_in(flowfile, placement, first.number()),
                _ => placed(flowfile, placement, first),
            };
            let flowfile = match (record.input(), family.basis(records, place)) {
                (Some(input), _) => {
                    self.transaction.update(&input.flowfile, input.receipt, flowfile)
                }
                (None, Some(basis)) => self.transaction.derive(basis, flowfile),
                (None, None) => self.transaction.create(flowfile),
            };
            family.note_stored(records, place, &flowfile);
            for other in others {
                let id = self.run.engine.repository.new_ids(1);
                let clone = placed(new_version_of(&flowfile, id), placement, other);
                let clone =
                    self.transaction.derive(Stored { flowfile: &flowfile, origin: None }, clone);
                self.output(other, clone.clone());
                copies.push((place, clone));
            }
            self.output(first, flowfile.clone());
            outcomes.push(Outcome { flowfile, is_stored: true, fate, relationship });
        }
        for (_, flowfiles) in &mut self.outputs {
            flowfiles.sort_by_key(|flowfile| flowfile.placement.index);
        }
        let (place, can_route) = (&self.wiring.place, self.run.config.relationships.len() > 1);
        let is_router = can_route && self.run.config.routes;
        Chronicle { place, now: self.now, can_route, is_router, outcomes, copies }
            .write(work, self.transaction);
        Ok(())
    }

    fn placement(&self, flowfile: &FlowFile, penalized: bool) -> Placement {
        let penalty = self.run.config.penalty.as_millis() as Millis;
        let penalized_until = match flowfile.placement.penalized_until {
            _ if penalized => self.now.saturating_add(penalty),
            hidden_until if hidden_until > self.now => hidden_until,
            _ => 0,
        };
        Placement { date: self.now, penalized_until, ..Placement::default() }
    }

    #[inline]
    fn output(&mut self, connection: &Arc<Connection>, flowfile: FlowFile) {
        let key = |connection: &Arc<Connection>| (connection.number(), Arc::as_ptr(connection));
        match self.outputs.binary_search_by_key(&key(connection), |(known, _)| key(known)) {
            Ok(place) => self.outputs[place].1.push(flowfile),
            Err(place) => self.outputs.insert(place, (Arc::clone(connection), vec![flowfile])),
        }
    }
}

#[inline]
fn placed(flowfile: FlowFile, placement: Placement, connection: &Connection) -> FlowFile {
    let queue = connection.partition_for(&flowfile);
    placed_in(flowfile, placement, queue)
}

#[inline]
fn placed_in(mut flowfile: FlowFile, placement: Placement, queue: u32) -> FlowFile {
    flowfile.edit().placement = Placement { queue, ..placement };
    flowfile
}

/// For each record, what its children can be journaled as a difference from. It is empty if the
/// session made no children.
struct Family(Vec<Option<FlowFile>>);

impl Family {
    /// A parent that is never stored is stood in for by its first child.
    fn note_stored(&mut self, records: &[Record], place: usize, flowfile: &FlowFile) {
        let Some(member) = self.0.get_mut(place) else { return };
        *member = Some(flowfile.clone());
        if let Some(parent) = records[place].parent() {
            self.0[parent].get_or_insert_with(|| flowfile.clone());
        }
    }

    fn basis<'a>(&'a self, records: &'a [Record], place: usize) -> Option<Stored<'a>> {
        let in_journal =
            |place: usize| Some(Stored { flowfile: self.0[place].as_ref()?, origin: None });
        let parent = records[place].parent()?;
        in_journal(parent).or_else(|| {
            let root = records[place].root?;
            let input = records[root].input()?;
            in_journal(root)
                .or(Some(Stored { flowfile: &input.flowfile, origin: input.receipt.origin }))
        })
    }
}
