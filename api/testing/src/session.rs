//! A process session in memory, strict about its contract.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use stoplog_api::{
    ContentRange, ContentWriter, DurableCallback, FlowFile, FlowFileRecord, Millis, ProcessError,
    ProcessSession, StateScope, Transit,
};

use crate::content::{Damage, Writer};
use crate::context::Context;
use crate::node::{Output, StateKey};

pub(crate) struct Session {
    context: Arc<Context>,
    work: Work,
}

/// Everything since the last commit.
#[derive(Default)]
struct Work {
    /// As they were in the queue.
    taken: Vec<FlowFile>,
    /// Not yet transferred or removed, by id.
    open: BTreeMap<u64, Output>,
    /// Each with its relationship, or with none to go back to the queue.
    sent: Vec<(Option<String>, Output)>,
    put_back: Vec<FlowFile>,
    count: usize,
    state_read: BTreeMap<StateKey, Option<Vec<u8>>>,
    state_written: BTreeMap<StateKey, Option<Vec<u8>>>,
    callbacks: Vec<DurableCallback>,
    /// From a call that cannot return an error. It fails the commit.
    misuse: Option<ProcessError>,
}

fn misuse(flowfile: &FlowFile, fault: &str) -> ProcessError {
    ProcessError::Misuse(format!("FlowFile {} {fault}", flowfile.id))
}

fn state_key(scope: StateScope<'_>, key: &str) -> StateKey {
    match scope {
        StateScope::Own => (None, key.to_owned()),
        StateScope::Shared(service) => (Some(service.identifier().to_owned()), key.to_owned()),
    }
}

pub(crate) fn new_record(attributes: &[(&str, &str)]) -> FlowFileRecord {
    let now = stoplog_api::now();
    let attributes = attributes.iter().copied().collect();
    FlowFileRecord { entry_date: now, lineage_start_date: now, attributes, ..Default::default() }
}

impl Session {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        context.node.lock().observed.open_sessions += 1;
        Self { context, work: Work::default() }
    }

    fn open(&mut self, flowfile: &FlowFile) {
        let (content, transits) = (Vec::new(), Vec::new());
        let held = Output { flowfile: flowfile.clone(), content, penalized: false, transits };
        self.work.open.insert(flowfile.id, held);
        self.work.count += 1;
    }

    fn add(&mut self, record: FlowFileRecord) -> Result<FlowFile, ProcessError> {
        let flowfile = self.context.node.lock().identify(record);
        self.context.setup.limits.check(&flowfile.attributes, flowfile.size())?;
        self.open(&flowfile);
        Ok(flowfile)
    }

    fn held(&mut self, flowfile: &FlowFile) -> Result<&mut Output, ProcessError> {
        match self.work.open.get_mut(&flowfile.id) {
            Some(held) if held.flowfile == *flowfile => Ok(held),
            Some(_) => Err(misuse(flowfile, "was used in an outdated version")),
            None => Err(misuse(flowfile, "is not, or no longer, in this session")),
        }
    }

    fn note(&mut self, flowfile: &FlowFile, note: impl FnOnce(&mut Output)) {
        self.work.misuse = self.held(flowfile).map(note).err().or(self.work.misuse.take());
    }

    fn change(
        &mut self,
        flowfile: &mut FlowFile,
        change: impl FnOnce(&mut FlowFileRecord),
    ) -> Result<(), ProcessError> {
        let (limits, mut changed) = (self.context.setup.limits, flowfile.clone());
        let held = self.held(flowfile)?;
        change(changed.edit());
        limits.check(&changed.attributes, changed.size())?;
        (held.flowfile, *flowfile) = (changed.clone(), changed);
        Ok(())
    }

    fn send(&mut self, flowfile: &FlowFile, to: Option<&str>) -> Result<(), ProcessError> {
        self.held(flowfile)?;
        let held = self.work.open.remove(&flowfile.id);
        self.work.sent.extend(held.map(|held| (to.map(str::to_owned), held)));
        Ok(())
    }

    fn apply(&mut self) -> Result<(), ProcessError> {
        let work = &mut self.work;
        if let Some(error) = work.misuse.take() {
            return Err(error);
        }
        if let Some(held) = work.open.values().next() {
            return Err(misuse(held, "was neither transferred nor removed"));
        }
        let (mut node, mut state) = (self.context.node.lock(), self.context.setup.state.lock());
        if node.conditions.fail_commits {
            return Err(ProcessError::repository(io::Error::other("the journal failed")));
        }
        if let Some((key, _)) =
            work.state_read.iter().find(|(key, seen)| state.get(key) != seen.as_ref())
        {
            return Err(ProcessError::StateConflict(key.1.clone()));
        }
        let work = take(work);
        for (key, value) in work.state_written {
            match value {
                Some(value) => state.insert(key, value),
                None => state.remove(&key),
            };
        }
        drop(state);
        work.put_back.into_iter().rev().for_each(|flowfile| node.queue.push_front(flowfile));
        for (relationship, mut output) in work.sent {
            output.content = node.content(output.flowfile.content).to_vec();
            match relationship {
                Some(name) => node.outputs.entry(name).or_default().push(output),
                None => node.queue.push_back(output.flowfile),
            }
        }
        node.observed.commits.extend((work.count > 0).then_some(work.count));
        if node.conditions.hold_syncs {
            node.awaiting_sync.extend(work.callbacks);
        } else {
            drop(node);
            work.callbacks.into_iter().for_each(|callback| callback(Ok(())));
        }
        Ok(())
    }

    fn undo(&mut self, reason: &ProcessError) {
        let work = take(&mut self.work);
        let mut node = self.context.node.lock();
        work.taken.into_iter().rev().for_each(|flowfile| node.queue.push_front(flowfile));
        drop(node);
        work.callbacks.into_iter().for_each(|callback| callback(Err(reason)));
    }
}

impl ProcessSession for Session {
    fn get_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError> {
        let mut node = self.context.node.lock();
        let (now, mut batch, mut place) = (stoplog_api::now(), Vec::new(), 0);
        while let Some(next) = node.queue.get(place).filter(|_| batch.len() < max) {
            match next.placement.penalized_until > now {
                true => place += 1,
                false => batch.extend(node.queue.remove(place)),
            }
        }
        drop(node);
        batch.iter().for_each(|flowfile| self.open(flowfile));
        self.work.taken.extend_from_slice(&batch);
        Ok(batch)
    }

    fn hold_batch(&mut self, max: usize) -> Result<Vec<FlowFile>, ProcessError> {
        let node = &mut *self.context.node.lock();
        let batch: Vec<_> = node.queue.drain(..max.min(node.queue.len())).collect();
        node.held.extend(batch.iter().map(|flowfile| (flowfile.id, flowfile.clone())));
        Ok(batch)
    }

    fn holds_too_much(&self) -> bool {
        let node = self.context.node.lock();
        node.held.len() > node.conditions.most_held
    }

    fn resume(&mut self, held: &FlowFile) -> Result<(), ProcessError> {
        let found = self.context.node.lock().held.remove(&held.id);
        self.work.taken.push(found.ok_or_else(|| misuse(held, "is not held"))?);
        self.open(held);
        Ok(())
    }

    fn create(&mut self, attributes: &[(&str, &str)]) -> Result<FlowFile, ProcessError> {
        self.add(new_record(attributes))
    }

    fn create_child(&mut self, parent: &FlowFile) -> Result<FlowFile, ProcessError> {
        self.held(parent)?;
        let entry_date = new_record(&[]).entry_date;
        self.add(FlowFileRecord { entry_date, content: None, ..FlowFileRecord::clone(parent) })
    }

    fn create_joined(&mut self, parents: &[FlowFile]) -> Result<FlowFile, ProcessError> {
        parents.iter().try_for_each(|parent| self.held(parent).map(drop))?;
        let none = || ProcessError::Misuse("a join needs a parent".to_owned());
        let (child, entry_date) = (FlowFile::joined(parents).ok_or_else(none)?, stoplog_api::now());
        self.add(FlowFileRecord { entry_date, ..FlowFileRecord::clone(&child) })
    }

    fn clone_range(
        &mut self,
        original: &FlowFile,
        range: Range<u64>,
    ) -> Result<FlowFile, ProcessError> {
        self.held(original)?;
        let content = original.content_part(range)?;
        self.add(FlowFileRecord { content, ..FlowFileRecord::clone(original) })
    }

    fn read_range(
        &mut self,
        flowfile: &FlowFile,
        range: Range<u64>,
    ) -> Result<Box<dyn BufRead + Send>, ProcessError> {
        if !self.context.node.lock().held.contains_key(&flowfile.id) {
            self.held(flowfile)?;
        }
        let node = self.context.node.lock();
        let content = Cursor::new(node.content(flowfile.content_part(range)?).to_vec());
        // Small blocks, so that a processor that takes the first for the whole is found out.
        Ok(if node.conditions.fail_reads {
            Box::new(BufReader::new(content.take(flowfile.size() / 2).chain(Damage)))
        } else {
            Box::new(BufReader::with_capacity(1000, content))
        })
    }

    fn new_content(&mut self) -> Result<Box<dyn ContentWriter>, ProcessError> {
        Ok(Box::new(Writer { context: self.context.clone(), bytes: Vec::new() }))
    }

    fn set_content(
        &mut self,
        flowfile: &mut FlowFile,
        content: Option<ContentRange>,
    ) -> Result<(), ProcessError> {
        self.change(flowfile, |record| record.content = content)
    }

    fn change_attributes(
        &mut self,
        flowfile: &mut FlowFile,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError> {
        let changes: Vec<_> = changes.iter().copied().filter(|c| c.0 != FlowFile::UUID).collect();
        self.change(flowfile, |record| record.attributes = record.attributes.with_changes(&changes))
    }

    fn penalize(&mut self, flowfile: &mut FlowFile) {
        self.note(flowfile, |held| held.penalized = true);
    }

    fn hide_until(&mut self, flowfile: &mut FlowFile, time: Millis) {
        let hidden = self.change(flowfile, |record| record.placement.penalized_until = time);
        self.work.misuse = hidden.err().or(self.work.misuse.take());
    }

    fn transfer(&mut self, flowfile: FlowFile, relationship: &str) -> Result<(), ProcessError> {
        if !self.context.relationships.iter().any(|known| known == relationship) {
            return Err(misuse(&flowfile, &format!("was sent to the unknown '{relationship}'")));
        }
        self.send(&flowfile, Some(relationship))
    }

    fn requeue(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        if !self.work.taken.iter().any(|taken| taken.id == flowfile.id) {
            return Err(misuse(&flowfile, "has no queue to return to"));
        }
        self.send(&flowfile, None)
    }

    fn put_back(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        self.requeue(flowfile)?;
        self.work.put_back.extend(self.work.sent.pop().map(|(_, output)| output.flowfile));
        Ok(())
    }

    fn remove(&mut self, flowfile: FlowFile) -> Result<(), ProcessError> {
        self.held(&flowfile)?;
        self.work.open.remove(&flowfile.id);
        Ok(())
    }

    fn report(&mut self, flowfile: &FlowFile, transit: Transit, uri: &str) {
        self.note(flowfile, |held| held.transits.push((transit, uri.to_owned())));
    }

    fn state(&mut self, scope: StateScope<'_>, key: &str) -> Result<Option<Vec<u8>>, ProcessError> {
        let key = state_key(scope, key);
        if let Some(written) = self.work.state_written.get(&key) {
            return Ok(written.clone());
        }
        let stored = self.context.setup.state.lock().get(&key).cloned();
        Ok(self.work.state_read.entry(key).or_insert(stored).clone())
    }

    fn set_state(
        &mut self,
        scope: StateScope<'_>,
        key: &str,
        value: Option<&[u8]>,
    ) -> Result<(), ProcessError> {
        self.work.state_written.insert(state_key(scope, key), value.map(Vec::from));
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.work.count >= self.context.node.lock().conditions.full_at
    }

    fn on_durable(&mut self, callback: DurableCallback) {
        self.work.callbacks.push(callback);
    }

    fn commit(&mut self) -> Result<(), ProcessError> {
        self.apply().inspect_err(|reason| self.undo(reason))
    }

    fn commit_durably(&mut self) -> Result<(), ProcessError> {
        self.commit()?;
        let mut node = self.context.node.lock();
        self.context.changed.wait_while(&mut node, |node| node.conditions.hold_syncs);
        Ok(())
    }

    fn rollback(&mut self) {
        self.undo(&ProcessError::RolledBack);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
        self.context.node.lock().observed.open_sessions -= 1;
    }
}
