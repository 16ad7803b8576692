//! The process session: all that a processor does between two commits.

mod commit;
mod content;
mod count;
mod events;
mod limits;
mod retry;
mod take;
mod work;

use std::io::BufRead;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use stoplog_api::{
    Attributes, ContentRange, ContentWriter, DurableCallback, FlowFile, FlowFileRecord, Millis,
    Placement, ProcessError, ProcessSession, StateScope, Transit,
};
use stoplog_repository_wal::Position;

use crate::clock;
use crate::repository::StateKey;
use crate::run::{Intake, Run};
use content::ContentLog;
pub(crate) use work::Savepoint;
use work::{Birth, Fate, Input, Record, Report, Work};

/// A session is full, and a processor that can should commit, at this many FlowFiles.
const FULL_RECORDS: usize = 1000;
/// Or at this much heap, or a sixty-fourth of the node's budget if that is less.
const FULL_HEAP: usize = 4 << 20;
/// The attribute that says why the engine has sent a FlowFile to `failure` or to dead letters.
pub(crate) const REASON_ATTRIBUTE: &str = "stoplog.failure.reason";
/// The attribute that names the connection to which a dead letter is requeued.
pub(crate) const CONNECTION_ATTRIBUTE: &str = "stoplog.failure.connection";

pub(crate) struct Session {
    run: Arc<Run>,
    work: Arc<SharedWork>,
    intake: Intake,
    savepoint: Savepoint,
    /// FlowFiles that have been taken or created, over all commits.
    handled: usize,
}

/// Shared with the run, so that terminating it can roll the work back under a hung processor.
pub(crate) struct SharedWork(Mutex<Work>);

impl SharedWork {
    /// If the session is in the middle of a call, it rolls itself back at its next.
    pub(crate) fn roll_back_from_outside(&self) {
        if let Some(work) = self.0.try_lock_for(Duration::from_millis(100)) {
            roll_back(work);
        }
    }
}

fn roll_back(mut work: MutexGuard<'_, Work>) {
    let (inputs, callbacks) = work.undo(Savepoint::default());
    work.requeue(inputs, None);
    work.reset();
    drop(work);
    callbacks.into_iter().for_each(|callback| callback(Err(&ProcessError::RolledBack)));
}

/// FlowFiles that a failed trigger had taken, on their way back or elsewhere.
pub(crate) struct Undone(Vec<Input>);

impl Undone {
    pub(crate) fn flowfiles(&self) -> impl ExactSizeIterator<Item = &FlowFile> {
        self.0.iter().map(|input| &input.flowfile)
    }
}

impl Session {
    pub(crate) fn new(run: &Arc<Run>, intake: Intake) -> Self {
        let work =
            Arc::new(SharedWork(Mutex::new(Work::new(run.engine.repository.swap().charge()))));
        run.note_session(&work);
        Self { run: Arc::clone(run), work, intake, savepoint: Savepoint::default(), handled: 0 }
    }

    #[inline]
    fn work(&self) -> Result<MutexGuard<'_, Work>, ProcessError> {
        let work = self.work.0.lock();
        match self.run.check_not_fenced() {
            Ok(()) => Ok(work),
            Err(fenced) => {
                roll_back(work);
                Err(fenced)
            }
        }
    }

    pub(crate) fn handled(&self) -> usize {
        self.handled
    }

    /// Keeps the work so far, even if what follows is undone.
    pub(crate) fn save(&mut self) -> Result<(), ProcessError> {
        let savepoint = self.work()?.savepoint()?;
        self.savepoint = savepoint;
        Ok(())
    }

    /// Undoes the work since the last [`save`](Self::save) or commit.
    pub(crate) fn undo(&mut self) -> Undone {
        let (inputs, callbacks) = self.work.0.lock().undo(self.savepoint);
        callbacks.into_iter().for_each(|callback| callback(Err(&ProcessError::RolledBack)));
        Undone(inputs)
    }

    pub(crate) fn give_back(&mut self, Undone(inputs): Undone, penalized_until: Option<Millis>) {
        let work = self.work.0.lock();
        if work.sources.is_empty() {
            // Terminating the run has emptied the session meanwhile.
            drop(work);
            return self.run.requeue_by_number(inputs.into_iter().map(|i| (i.flowfile, i.receipt)));
        }
        work.requeue(inputs, penalized_until);
    }

    /// Sends FlowFiles, as they were taken, to a relationship or else to the dead letters.
    pub(crate) fn divert(&mut self, undone: Undone, relationship: Option<usize>, reason: &str) {
        let mut work = self.work.0.lock();
        if work.sources.is_empty() {
            drop(work);
            return self.give_back(undone, None);
        }
        for input in undone.0 {
            let mut flowfile = input.flowfile.clone();
            let settings = work.sources[input.source].settings();
            let connection = relationship.is_none().then_some(&*settings.identifier);
            let changes = [(CONNECTION_ATTRIBUTE, connection), (REASON_ATTRIBUTE, Some(reason))];
            flowfile.edit().attributes = flowfile.attributes.with_changes(&changes);
            work.taken += 1;
            work.add(&flowfile, Birth::Taken(input), 0);
            let _ = work.decide(flowfile, relationship.map_or(Fate::DeadLetter, Fate::Transfer));
        }
    }

    fn commit_and_note_growth(&mut self) -> Result<Option<Position>, ProcessError> {
        self.savepoint = Savepoint::default();
        let (piles, position) = (self.piles(), self.commit_work()?);
        piles.into_iter().for_each(|(to, pile)| self.run.account.growth.add(to, pile));
        Ok(position)
    }

    fn full_heap(&self) -> usize {
        FULL_HEAP.min((self.run.engine.settings.memory_budget.bytes() / 64) as usize)
    }

    fn content_log<'a>(&self, work: &'a mut Work) -> &'a Arc<ContentLog> {
        work.content.get_or_insert_with(|| ContentLog::new(&self.run))
    }

    fn derive(
        &mut self,
        parent: &FlowFile,
        birth: fn(usize) -> Birth,
        content: Option<ContentRange>,
    ) -> Result<FlowFile, ProcessError> {
        self.handled += 1;
        let mut work = self.work()?;
        let birth = birth(work.find(parent)?);
        let mut child = new_version_of(parent, self.run.engine.repository.new_ids(1));
        let record = child.edit();
        record.content = content;
        if let Birth::Forked(_) = birth {
            record.entry_date = clock::now();
        }
        let heap = own_heap(&child, Some(parent));
        self.adopt(&mut work, child, birth, heap)
    }

    fn state_key(&self, scope: StateScope<'_>, key: &str) -> StateKey {
        match scope {
            StateScope::Own => (Arc::clone(&self.run.identifier), key.into()),
            StateScope::Shared(service) => (service.identifier().into(), key.into()),
        }
    }

    fn assign_content(
        &self,
        work: &mut Work,
        flowfile: &mut FlowFile,
        content: Option<ContentRange>,
    ) -> Result<(), ProcessError> {
        let record = work.find_undecided(flowfile)?;
        let size = content.map_or(0, |content| content.size);
        self.run.engine.size_limits.check(&flowfile.attributes, size)?;
        work.records[record].content = content;
        flowfile.edit().content = content;
        Ok(())
    }
}

/// A FlowFile with the attributes, content and lineage of `original` and an identity of its own.
pub(crate) fn new_version_of(original: &FlowFile, id: u64) -> FlowFile {
    let attributes = original.attributes.with(FlowFile::UUID, new_uuid(&mut [0; 36]));
    FlowFileRecord { id, attributes, placement: Placement::default(), ..**original }.into()
}

fn new_uuid(buffer: &mut [u8; 36]) -> &str {
    uuid::Uuid::new_v4().hyphenated().encode_lower(buffer)
}

/// The heap of a FlowFile that it does not share with `basis`, counted twice because the commit
/// will hold it too.
#[inline]
fn own_heap(flowfile: &FlowFile, basis: Option<&FlowFile>) -> usize {
    let shared = basis.map_or(0, |basis| flowfile.attributes.heap_shared_with(&basis.attributes));
    2 * (flowfile.heap_size() - shared)
}

impl ProcessSession for Session {
    fn get_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError> {
        let flowfiles = self.take(max)?;
        self.handled += flowfiles.len();
        self.intake.note_taken(flowfiles.len());
        Ok(flowfiles)
    }

    fn hold_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError> {
        let flowfiles = self.get_batch(max)?;
        self.hand_to_run(flowfiles.len()).map(|()| flowfiles)
    }

    fn holds_too_much(&self) -> bool {
        self.run.holds_too_much()
    }

    fn resume(&mut self, held: &FlowFile) -> Result<(), ProcessError> {
        self.handled += 1;
        self.take_from_run(held)
    }

    fn create(&mut self, attributes: &[(&str, &str)]) -> Result<FlowFile, ProcessError> {
        self.handled += 1;
        let mut buffer = [0; 36];
        let uuid = new_uuid(&mut buffer);
        let defaults = [(FlowFile::FILENAME, uuid), (FlowFile::PATH, "./")];
        let given = defaults.into_iter().chain(attributes.iter().copied());
        let attributes = Attributes::from_iter(given.chain([(FlowFile::UUID, uuid)]));
        let engine = &self.run.engine;
        engine.size_limits.check(&attributes, 0)?;
        let (id, now) = (engine.repository.new_ids(1), clock::now());
        let mut work = self.work()?;
        // What is made while working on other FlowFiles is charged to where those came from.
        let taken = (work.taken > 0).then(|| work.records.iter().find_map(Record::input)).flatten();
        let flowfile = FlowFile::from(FlowFileRecord {
            id,
            entry_date: now,
            lineage_start_date: now,
            lineage_start_index: id,
            source: taken.map_or(self.run.account.number, |input| input.flowfile.source),
            attributes,
            ..FlowFileRecord::default()
        });
        let heap = own_heap(&flowfile, None);
        self.adopt(&mut work, flowfile, Birth::Created, heap)
    }

    fn create_child(&mut self, parent: &FlowFile) -> Result<FlowFile, ProcessError> {
        self.derive(parent, Birth::Forked, None)
    }

    fn create_joined(&mut self, parents: &[FlowFile]) -> Result<FlowFile, ProcessError> {
        let none = || ProcessError::Misuse("a join needs a parent".to_owned());
        let id = self.run.engine.repository.new_ids(1);
        let mut child = new_version_of(&FlowFile::joined(parents).ok_or_else(none)?, id);
        child.edit().entry_date = clock::now();
        self.handled += 1;
        let mut work = self.work()?;
        let join = |parent| Ok((work.records.len(), work.find(parent)?));
        let joins = parents.iter().map(join).collect::<Result<Vec<_>, ProcessError>>()?;
        let heap = own_heap(&child, None) + joins.len() * Record::OVERHEAD;
        work.joins.extend(joins);
        self.adopt(&mut work, child, Birth::Joined, heap)
    }

    fn clone_range(
        &mut self,
        original: &FlowFile,
        range: Range<u64>,
    ) -> Result<FlowFile, ProcessError> {
        let birth = if range == (0..original.size()) { Birth::Cloned } else { Birth::Forked };
        self.derive(original, birth, original.content_part(range)?)
    }

    fn read_range(
        &mut self,
        flowfile: &FlowFile,
        range: Range<u64>,
    ) -> Result<Box<dyn BufRead + Send>, ProcessError> {
        let mut work = self.work()?;
        if let Err(unknown) = work.find(flowfile)
            && !self.run.is_holding(flowfile)
        {
            return Err(unknown);
        }
        let Some(range) = flowfile.content_part(range)? else {
            return Ok(Box::new(std::io::empty()));
        };
        let log = Arc::clone(self.content_log(&mut work));
        work.read_bytes += range.size;
        drop(work);
        Ok(Box::new(log.reader(range)?))
    }

    fn new_content(&mut self) -> Result<Box<dyn ContentWriter>, ProcessError> {
        let mut work = self.work()?;
        let at_source = work.taken == 0;
        Ok(self.content_log(&mut work).writer(at_source))
    }

    fn set_content(
        &mut self,
        flowfile: &mut FlowFile,
        content: Option<ContentRange>,
    ) -> Result<(), ProcessError> {
        let mut work = self.work()?;
        if content.is_some_and(|range| !self.content_log(&mut work).has_written(range)) {
            let problem = "the content was not written since this session's last commit";
            return Err(ProcessError::Misuse(problem.to_owned()));
        }
        self.assign_content(&mut work, flowfile, content.filter(|range| range.size > 0))
    }

    fn write(&mut self, flowfile: &mut FlowFile, bytes: &[u8]) -> Result<(), ProcessError> {
        let mut work = self.work()?;
        let at_source = work.taken == 0;
        let content = self.content_log(&mut work).put(bytes, at_source)?;
        self.assign_content(&mut work, flowfile, content)
    }

    fn change_attributes(
        &mut self,
        flowfile: &mut FlowFile,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError> {
        let allowed = changes.iter().copied().filter(|(name, _)| *name != FlowFile::UUID);
        let allowed: SmallVec<[_; 8]> = allowed.collect();
        if allowed.is_empty() {
            return Ok(());
        }
        let attributes = flowfile.attributes.with_changes(&allowed);
        // One that is over the limit, as by the reason for its failure, may still be worked on.
        if let Err(too_large) = self.run.engine.size_limits.check(&attributes, flowfile.size())
            && attributes.size() > flowfile.attributes.size()
        {
            return Err(too_large.into());
        }
        let mut guard = self.work()?;
        let work = &mut *guard;
        let place = work.find_undecided(flowfile)?;
        flowfile.edit().attributes = attributes;
        let basis = work.records[place].root.and_then(|root| work.records[root].input());
        let heap = Record::OVERHEAD + own_heap(flowfile, basis.map(|input| &input.flowfile));
        work.heap = work.heap + heap - std::mem::replace(&mut work.records[place].heap, heap);
        self.account(work)
    }

    fn penalize(&mut self, flowfile: &mut FlowFile) {
        if let Ok(mut work) = self.work()
            && let Ok(place) = work.find(flowfile)
        {
            work.records[place].penalized = true;
        }
    }

    fn hide_until(&mut self, flowfile: &mut FlowFile, time: Millis) {
        flowfile.edit().placement.penalized_until = time;
    }

    fn transfer(&mut self, flowfile: FlowFile, relationship: &str) -> Result<(), ProcessError> {
        let number = self.run.relationship(relationship).ok_or_else(|| {
            ProcessError::Misuse(format!("the processor has no relationship '{relationship}'"))
        })?;
        self.work()?.decide(flowfile, Fate::Transfer(number))
    }

    fn requeue(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        self.work()?.decide(flowfile, Fate::Requeue)
    }

    fn put_back(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        self.work()?.decide(flowfile, Fate::Retry)
    }

    fn remove(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        self.work()?.decide(flowfile, Fate::Remove)
    }

    fn report(&mut self, flowfile: &FlowFile, transit: Transit, uri: &str) {
        if let Ok(mut work) = self.work()
            && let Ok(record) = work.find(flowfile)
        {
            let same = work.reports.last().filter(|last| *last.uri == *uri);
            let uri = same.map_or_else(|| uri.into(), |last| Arc::clone(&last.uri));
            work.heap += size_of::<Report>() + uri.len();
            work.reports.push(Report { record, transit, uri });
        }
    }

    fn state(&mut self, scope: StateScope<'_>, key: &str) -> Result<Option<Vec<u8>>, ProcessError> {
        let (key, mut work) = (self.state_key(scope, key), self.work()?);
        if let Some(place) = work.last_writes.get(&key) {
            return Ok(work.state_writes[*place].1.as_deref().map(<[u8]>::to_vec));
        }
        let committed = |key: &StateKey| self.run.engine.repository.state().get(key).cloned();
        let entry = work.state_reads.entry(key).or_insert_with_key(committed);
        Ok(entry.as_ref().map(|entry| entry.value.to_vec()))
    }

    fn set_state(
        &mut self,
        scope: StateScope<'_>,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<(), ProcessError> {
        let mut work = self.work()?;
        work.heap += Record::OVERHEAD + 2 * (key.len() + value.map_or(0, <[u8]>::len));
        let (key, place) = (self.state_key(scope, key), work.state_writes.len());
        work.last_writes.insert(key.clone(), place);
        work.state_writes.push((key, value.map(Box::from)));
        self.account(&mut work)
    }

    fn is_full(&self) -> bool {
        let work = self.work.0.lock();
        let written = work.content.as_ref().map_or(0, |content| content.bytes());
        let (room, room_bytes) = self.run.wiring().room();
        work.records.len() as u64 >= room.clamp(1, FULL_RECORDS as u64)
            || work.transferred_bytes >= room_bytes.max(1)
            || work.heap + work.taken_heap >= self.full_heap()
            || written >= self.run.engine.guard.commit_size().max(1)
    }

    fn on_durable(&mut self, callback: DurableCallback) {
        match self.work() {
            Ok(mut work) => work.callbacks.push(callback),
            Err(fenced) => callback(Err(&fenced)),
        }
    }

    fn commit(&mut self) -> Result<(), ProcessError> {
        self.commit_and_note_growth().map(drop)
    }

    fn commit_durably(&mut self) -> Result<(), ProcessError> {
        let position = self.commit_and_note_growth()?;
        let journal = self.run.engine.repository.journal();
        let position = position.unwrap_or_else(|| journal.position());
        journal.sync_to(position).map_err(ProcessError::repository)
    }

    fn rollback(&mut self) {
        self.savepoint = Savepoint::default();
        roll_back(self.work.0.lock());
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
    }
}
