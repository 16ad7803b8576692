//! The queues of a node as an operator sees them, and looking through one.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, BufRead, Write};
use std::sync::Arc;

use stoplog_api::FlowFile;
use stoplog_api::flow::Component;
use stoplog_api::package::PackageWriter;
use stoplog_provenance::{EventType, Step};
use stoplog_swap::{Charge, Limit, SwapError};

use super::{Bookmark, Node};
use crate::connection::{Address, Connection};
use crate::controller::Flow;
use crate::engine::Engine;
use crate::offline::{AttributeWeight, Weights};
use crate::repository::{Kept, Place, Queued, Transaction};
use crate::{NodeError, clock};

pub(super) const LOT: Limit = Limit { items: 2000, heap: 2 << 20, wait: true };
const SAMPLED: usize = 16;
/// Starts the identifier of a queue whose component the flow no longer remembers.
const UNNAMED: &str = "queue-";

/// Why something could not be done with a queue.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueueError {
    /// No queue has this identifier.
    #[error("no connection, processor or orphaned queue has the identifier {0:?}")]
    NotFound(String),
    /// The FlowFile has gone on or been dropped, and its content with it.
    #[error("the FlowFile has left the queue")]
    Left,
    /// What was asked for does not suit the queue as it is now.
    #[error("{0}")]
    Unsuitable(String),
    /// An export could not be written, or content could not be read to its end.
    #[error(transparent)]
    Stream(#[from] io::Error),
    /// A repository failed.
    #[error(transparent)]
    Node(#[from] NodeError),
}

impl From<SwapError> for QueueError {
    fn from(error: SwapError) -> Self {
        match error {
            SwapError::Reordered => Self::Unsuitable(error.to_string()),
            error => Self::Node(error.into()),
        }
    }
}

/// Why FlowFiles are in a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueKind {
    /// They are on their way through a connection.
    Connection,
    /// A processor kept failing on them.
    DeadLetters,
    /// Their connection has been removed.
    Orphans,
}

/// Which FlowFiles are meant. One must meet every condition; the default has none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    /// It has one of these uuids, if they are given. An empty set selects nothing.
    pub uuids: Option<BTreeSet<String>>,
    /// It has each of these attributes with exactly that value.
    pub attributes: Vec<(String, String)>,
}

impl Selection {
    /// Whether it means this FlowFile.
    pub fn matches(&self, flowfile: &FlowFile) -> bool {
        let uuid = || flowfile.attribute(FlowFile::UUID).unwrap_or_default();
        self.uuids.as_ref().is_none_or(|uuids| uuids.contains(uuid()))
            && self.attributes.iter().all(|(name, value)| flowfile.attribute(name) == Some(value))
    }

    /// Whether no more can match once `found` have, as no two FlowFiles share a uuid.
    pub fn is_exhausted_by(&self, found: u64) -> bool {
        self.uuids.as_ref().is_some_and(|uuids| found >= uuids.len() as u64)
    }
}

/// What a few of a queue's FlowFiles say of its attributes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct AttributeSample {
    /// How many FlowFiles were looked at.
    pub flowfiles: u64,
    /// The names that weigh most among them, the heaviest first.
    pub heaviest: Vec<AttributeWeight>,
}

/// A FlowFile that was seen in a queue.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Listed {
    /// The FlowFile.
    pub flowfile: FlowFile,
    /// A look that starts here begins with it.
    pub bookmark: Bookmark,
}

/// A connection, a processor's dead letters, or the orphans of a removed connection.
#[derive(Clone)]
pub struct Queue {
    /// The identifier of the connection or processor.
    pub identifier: String,
    /// What messages call it.
    pub name: String,
    /// What it was when it was asked for.
    pub kind: QueueKind,
    pub(super) engine: Arc<Engine>,
    pub(super) connection: Arc<Connection>,
    pub(super) place: Place,
}

impl Node {
    /// The queue of a connection, present or removed, or the dead letters of a processor.
    pub fn queue(&self, identifier: &str) -> Result<Queue, QueueError> {
        let flow = &self.controller.live().flow;
        let holds = |component: &Component| {
            matches!(component, Component::Connection(_)) || component.as_end().is_some()
        };
        let known = flow.known(identifier).filter(|part| holds(&part.component));
        let number = known.map(|part| part.number).or_else(|| {
            let number = identifier.strip_prefix(UNNAMED)?.parse().ok()?;
            (self.engine.repository.queued(number) > 0).then_some(number)
        });
        let number = number.ok_or_else(|| QueueError::NotFound(identifier.to_owned()))?;
        Ok(self.numbered_queue(flow, number))
    }

    /// Every connection, and the dead letters and orphans wherever there are some.
    pub fn queues(&self) -> Vec<Queue> {
        let flow = &self.controller.live().flow;
        let connections =
            flow.present().filter(|it| matches!(it.component, Component::Connection(_)));
        let mut numbers = BTreeSet::from_iter(connections.map(|part| part.number));
        let all = self.engine.repository.queues();
        numbers.extend(
            all.iter()
                .filter(|(_, queue)| !queue.is_empty())
                .map(|(number, _)| Address::home(*number)),
        );
        numbers.into_iter().map(|number| self.numbered_queue(flow, number)).collect()
    }

    pub(super) fn numbered_queue(&self, flow: &Flow, number: u32) -> Queue {
        let part = flow.parts.get(&number);
        let kind = match part.map(|part| (&part.component, &part.removed_as)) {
            Some((Component::Connection(_), None)) => QueueKind::Connection,
            Some((Component::Connection(_), Some(_))) | None => QueueKind::Orphans,
            Some(_) => QueueKind::DeadLetters,
        };
        let unnamed = || format!("{UNNAMED}{number}");
        Queue {
            identifier: part.map_or_else(unnamed, |part| part.component.identifier().to_owned()),
            name: part.map_or_else(unnamed, |part| flow.label(part)),
            kind,
            engine: Arc::clone(&self.engine),
            connection: self.engine.connection(number),
            place: flow.place(number),
        }
    }

    /// The attribute names that weigh most in a queue, judged by 16 of its FlowFiles. It never
    /// waits, and reads from disk, one block, only if the whole queue is swapped out.
    pub fn heaviest_attributes(&self, identifier: &str) -> AttributeSample {
        let number = self.controller.live().flow.known(identifier).map(|part| part.number);
        let sample = number.map(|number| self.engine.repository.queue(number).sample(SAMPLED));
        let (sample, mut weights) = (sample.unwrap_or_default(), Weights::default());
        sample.iter().for_each(|Queued(flowfile)| weights.add(&flowfile.attributes));
        AttributeSample { flowfiles: sample.len() as u64, heaviest: weights.into_heaviest() }
    }
}

impl Queue {
    /// The FlowFiles in it now, taken ones included, and the bytes of their content.
    pub fn size(&self) -> (u64, u64) {
        self.connection.size()
    }

    /// Looks through it from a bookmark on, taking nothing. `expected` is how many FlowFiles the
    /// caller is likely to want, which is how many are read at first.
    pub fn browse(&self, from: Bookmark, expected: usize) -> Browser {
        Browser {
            connection: Arc::clone(&self.connection),
            charge: self.engine.repository.swap().charge(),
            page: VecDeque::new(),
            next: Some(from),
            items: expected.clamp(1, LOT.items),
        }
    }

    /// Streams the content of a FlowFile that was seen here, and records that `uri` asked for it.
    /// Once it has begun, it does not matter if the FlowFile leaves.
    pub fn download(
        &self,
        listed: &Listed,
        uri: &str,
    ) -> Result<Box<dyn BufRead + Send>, QueueError> {
        let (reader, mut transaction) = (self.content(listed)?, Transaction::default());
        let (kind, after) = (EventType::Download, &listed.flowfile);
        let step = Step { kind, before: None, after, relationship: "", detail: uri };
        transaction.event((&self.place, clock::now()), step, [Kept::Nowhere; 2]);
        self.engine.commit(&mut transaction)?;
        Ok(reader)
    }

    fn content(&self, listed: &Listed) -> Result<Box<dyn BufRead + Send>, QueueError> {
        let Some(range) = listed.flowfile.content else { return Ok(Box::new(io::empty())) };
        match self.engine.repository.content().read(range) {
            Ok(reader) => Ok(Box::new(reader)),
            // Content that has been freed looks damaged, so ask whether anything still needs it.
            Err(error) if error.is_damage() && !self.holds(listed)? => Err(QueueError::Left),
            Err(error) => Err(NodeError::from(error).into()),
        }
    }

    fn holds(&self, listed: &Listed) -> Result<bool, QueueError> {
        let first = self.browse(listed.bookmark.clone(), 1).find_map(Result::transpose);
        Ok(first.transpose()?.is_some_and(|first| first.flowfile.id == listed.flowfile.id))
    }

    /// Writes the selected FlowFiles, in order, as a FlowFile v3 package, and says how many there
    /// were. They stay queued, and it writes nothing to the node's disks. `out` is flushed
    /// whenever it has to wait or has passed over some, so that a failure there ends it.
    pub fn export(&self, selection: &Selection, mut out: impl Write) -> Result<u64, QueueError> {
        let mut count = 0;
        for listed in self.browse(Bookmark::default(), LOT.items) {
            let Some(listed) = listed? else {
                out.flush()?;
                continue;
            };
            let flowfile = &listed.flowfile;
            let content = match selection.matches(flowfile).then(|| self.content(&listed)) {
                None | Some(Err(QueueError::Left)) => continue,
                Some(content) => content?,
            };
            PackageWriter::new(&mut out).write_record(
                &flowfile.attributes,
                flowfile.size(),
                content,
            )?;
            count += 1;
            if selection.is_exhausted_by(count) {
                break;
            }
        }
        out.flush()?;
        Ok(count)
    }
}

/// The FlowFiles of a queue in the order in which they would be taken, swapped or not, and then
/// the penalized ones. It leaves out those that arrive meanwhile and those that a processor has.
///
/// It yields `None` after each page that it reads, which takes a bounded time, so that the caller
/// can give up.
pub struct Browser {
    connection: Arc<Connection>,
    charge: Charge,
    page: VecDeque<(Bookmark, Queued)>,
    next: Option<Bookmark>,
    items: usize,
}

impl Browser {
    /// Where another look would go on from; `None` at the end of the queue.
    pub fn bookmark(&self) -> Option<&Bookmark> {
        self.page.front().map(|(bookmark, _)| bookmark).or(self.next.as_ref())
    }
}

impl Iterator for Browser {
    type Item = Result<Option<Listed>, QueueError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some((bookmark, Queued(flowfile))) = self.page.pop_front() {
            return Some(Ok(Some(Listed { flowfile, bookmark })));
        }
        let (from, limit) = (self.next.take()?, Limit { items: self.items, ..LOT });
        self.items = LOT.items.min(2 * self.items);
        let partition = from.find(&self.connection)?;
        let page = partition.queue.browse(clock::now(), &from.within, limit);
        Some(page.map_err(Into::into).map(|page| {
            self.charge.set(page.items.iter().map(|(_, queued)| queued.0.heap_size()).sum());
            let place =
                |(within, queued)| (Bookmark { partition: partition.number, within }, queued);
            self.page = page.items.into_iter().map(place).collect();
            self.next = Bookmark::after(&self.connection, &partition, page.next);
            None
        }))
    }
}
