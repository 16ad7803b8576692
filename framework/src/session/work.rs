//! What a process session has done since its last commit.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::{ContentRange, DurableCallback, FlowFile, Millis, ProcessError, Transit};
use stoplog_swap::{Charge, Receipt};

use super::content::ContentLog;
use crate::connection::Connection;
use crate::repository::{StateEntry, StateKey};

/// A FlowFile as it was taken from a queue.
pub(super) struct Input {
    pub(super) flowfile: FlowFile,
    pub(super) receipt: Receipt,
    /// Its place in [`Work::sources`].
    pub(super) source: usize,
}

/// How a FlowFile came into the session. A parent is named by its place in [`Work::records`].
pub(super) enum Birth {
    Taken(Input),
    Created,
    Forked(usize),
    Cloned(usize),
    /// Its parents are in [`Work::joins`].
    Joined,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// To the relationship with this number.
    Transfer(usize),
    /// To the end of the queue that it came from.
    Requeue,
    /// To the place that it had in that queue.
    Retry,
    DeadLetter,
    Remove,
    /// It is forgotten, because its parent is being retried.
    Discard,
}

pub(super) struct Record {
    pub(super) birth: Birth,
    /// The taken FlowFile that it is or descends from.
    pub(super) root: Option<usize>,
    /// The only content that it may leave with, besides what it was taken with.
    pub(super) content: Option<ContentRange>,
    pub(super) penalized: bool,
    pub(super) decided: bool,
    /// What the session is charged for it.
    pub(super) heap: usize,
}

pub(super) struct Decision {
    pub(super) record: usize,
    pub(super) flowfile: FlowFile,
    pub(super) fate: Fate,
}

pub(super) struct Report {
    pub(super) record: usize,
    pub(super) transit: Transit,
    pub(super) uri: Arc<str>,
}

/// The lengths of the lists of a [`Work`], at a moment when all its FlowFiles were decided.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Savepoint {
    pub(super) records: usize,
    reports: usize,
    state_writes: usize,
    callbacks: usize,
    taken: usize,
}

pub(super) struct Work {
    pub(super) records: Vec<Record>,
    pub(super) by_id: HashMap<u64, usize>,
    /// In the order in which they were made.
    pub(super) decisions: Vec<Decision>,
    pub(super) sources: Vec<Arc<Connection>>,
    pub(super) reports: Vec<Report>,
    /// The places of a joined child and of one of its parents, in the order of the children.
    pub(super) joins: Vec<(usize, usize)>,
    pub(super) state_reads: HashMap<StateKey, Option<Arc<StateEntry>>>,
    pub(super) state_writes: Vec<(StateKey, Option<Box<[u8]>>)>,
    /// The place in `state_writes` of each key's last write.
    pub(super) last_writes: HashMap<StateKey, usize>,
    pub(super) callbacks: Vec<DurableCallback>,
    pub(super) content: Option<Arc<ContentLog>>,
    pub(super) taken: usize,
    /// The heap of what was taken, which its queues are still charged for.
    pub(super) taken_heap: usize,
    /// The bytes of content in the FlowFiles that have been transferred.
    pub(super) transferred_bytes: u64,
    /// The bytes of content that have been opened for reading.
    pub(super) read_bytes: u64,
    /// The heap of all else.
    pub(super) heap: usize,
    pub(super) charge: Charge,
}

impl Record {
    /// The session's own share of each FlowFile, here and in the commit.
    pub(super) const OVERHEAD: usize = 2 * (size_of::<Self>() + size_of::<Decision>());

    pub(super) fn input(&self) -> Option<&Input> {
        match &self.birth {
            Birth::Taken(input) => Some(input),
            _ => None,
        }
    }

    pub(super) fn parent(&self) -> Option<usize> {
        match self.birth {
            Birth::Forked(parent) | Birth::Cloned(parent) => Some(parent),
            _ => None,
        }
    }
}

impl Work {
    pub(super) fn new(charge: Charge) -> Self {
        Self {
            records: Vec::new(),
            by_id: HashMap::default(),
            decisions: Vec::new(),
            sources: Vec::new(),
            reports: Vec::new(),
            joins: Vec::new(),
            state_reads: HashMap::default(),
            state_writes: Vec::new(),
            last_writes: HashMap::default(),
            callbacks: Vec::new(),
            content: None,
            taken: 0,
            taken_heap: 0,
            transferred_bytes: 0,
            read_bytes: 0,
            heap: 0,
            charge,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.state_writes.is_empty() && self.callbacks.is_empty()
    }

    #[inline]
    pub(super) fn add(&mut self, flowfile: &FlowFile, birth: Birth, heap: usize) {
        let place = self.records.len();
        let root = match birth {
            Birth::Taken(_) => Some(place),
            Birth::Created | Birth::Joined => None,
            Birth::Forked(parent) | Birth::Cloned(parent) => self.records[parent].root,
        };
        let (content, heap) = (flowfile.content, heap + Record::OVERHEAD);
        self.records.push(Record { birth, root, content, penalized: false, decided: false, heap });
        self.by_id.insert(flowfile.id, place);
        self.heap += heap;
    }

    /// A connection's place in [`sources`](Self::sources).
    pub(super) fn source(&mut self, connection: &Arc<Connection>) -> usize {
        let known = self.sources.iter().position(|source| Arc::ptr_eq(source, connection));
        known.unwrap_or_else(|| {
            self.sources.push(Arc::clone(connection));
            self.sources.len() - 1
        })
    }

    /// The place of a FlowFile's record.
    #[inline]
    pub(super) fn find(&self, flowfile: &FlowFile) -> Result<usize, ProcessError> {
        let place = self.by_id.get(&flowfile.id).copied();
        let is_its_content = |record: &Record| {
            record.content == flowfile.content
                || record.input().is_some_and(|input| input.flowfile.content == flowfile.content)
        };
        place.filter(|place| is_its_content(&self.records[*place])).ok_or_else(|| {
            misuse(flowfile, "is not part of this process session, or is an outdated version")
        })
    }

    /// Like [`find`](Self::find), for one that must not have been transferred or removed.
    #[inline]
    pub(super) fn find_undecided(&self, flowfile: &FlowFile) -> Result<usize, ProcessError> {
        match self.find(flowfile)? {
            place if self.records[place].decided => {
                Err(misuse(flowfile, "has already been transferred or removed"))
            }
            place => Ok(place),
        }
    }

    #[inline]
    pub(super) fn decide(&mut self, flowfile: FlowFile, fate: Fate) -> Result<(), ProcessError> {
        let record = self.find_undecided(&flowfile)?;
        if matches!(fate, Fate::Requeue | Fate::Retry) && self.records[record].input().is_none() {
            return Err(misuse(&flowfile, "cannot be requeued, as it came from no queue"));
        }
        self.records[record].decided = true;
        self.transferred_bytes += if fate == Fate::Remove { 0 } else { flowfile.size() };
        self.decisions.push(Decision { record, flowfile, fate });
        Ok(())
    }

    /// Fails if a FlowFile has no fate yet, or content that was read has turned out damaged.
    pub(super) fn savepoint(&self) -> Result<Savepoint, ProcessError> {
        if let Some(damage) = self.content.as_ref().and_then(|content| content.damage()) {
            return Err(ProcessError::Damaged(damage));
        }
        match self.records.len() - self.decisions.len() {
            0 => Ok(Savepoint {
                records: self.records.len(),
                reports: self.reports.len(),
                state_writes: self.state_writes.len(),
                callbacks: self.callbacks.len(),
                taken: self.taken,
            }),
            left => Err(ProcessError::Misuse(format!(
                "{left} FlowFiles were neither transferred nor removed before the commit"
            ))),
        }
    }

    /// Undoes all since a savepoint, and returns the FlowFiles that had been taken since, with the
    /// callbacks that will now never be told of a commit.
    pub(super) fn undo(&mut self, to: Savepoint) -> (Vec<Input>, Vec<DurableCallback>) {
        let first = to.records.min(self.records.len());
        self.by_id.retain(|_, place| *place < first);
        self.decisions.retain(|decision| decision.record < first);
        self.reports.truncate(to.reports);
        self.joins.retain(|(child, _)| *child < first);
        self.state_writes.truncate(to.state_writes);
        let writes = self.state_writes.iter().enumerate();
        self.last_writes = writes.map(|(place, (key, _))| (key.clone(), place)).collect();
        self.taken = self.taken.min(to.taken);
        if let Some(content) = &self.content {
            content.forget_damage();
        }
        let taken = self.records.drain(first..).filter_map(|record| match record.birth {
            Birth::Taken(input) => Some(input),
            _ => None,
        });
        (taken.collect(), self.callbacks.split_off(to.callbacks.min(self.callbacks.len())))
    }

    /// Returns FlowFiles to the places that they had, hidden until `penalized_until` if given.
    pub(super) fn requeue(&self, mut inputs: Vec<Input>, penalized_until: Option<Millis>) {
        for (place, source) in self.sources.iter().enumerate() {
            source.requeue(inputs.extract_if(.., |input| input.source == place).map(
                |mut input| {
                    if let Some(time) = penalized_until {
                        input.flowfile.edit().placement.penalized_until = time;
                    }
                    (input.flowfile, input.receipt)
                },
            ));
        }
    }

    /// Starts again. All that was taken has been acknowledged or requeued.
    pub(super) fn reset(&mut self) {
        const KEPT_RECORDS: usize = 4096;
        self.records.clear();
        self.records.shrink_to(KEPT_RECORDS);
        self.by_id.clear();
        self.by_id.shrink_to(KEPT_RECORDS);
        self.decisions.clear();
        self.decisions.shrink_to(KEPT_RECORDS);
        self.sources.clear();
        (self.reports, self.joins) = Default::default();
        (self.state_reads, self.state_writes, self.last_writes) = Default::default();
        if let Some(content) = self.content.take() {
            content.close();
        }
        (self.taken, self.taken_heap, self.transferred_bytes, self.heap) = (0, 0, 0, 0);
        self.read_bytes = 0;
        self.charge.set(0);
    }
}

fn misuse(flowfile: &FlowFile, problem: &str) -> ProcessError {
    let uuid = flowfile.attribute(FlowFile::UUID).unwrap_or_default();
    ProcessError::Misuse(format!("the FlowFile {uuid} {problem}"))
}
