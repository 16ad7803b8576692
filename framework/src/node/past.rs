//! Getting at the content of past events, and running them again.

use std::io::{self, BufRead, Write};

use stoplog_api::flow::Component;
use stoplog_api::{ContentRange, FlowFile, FlowFileRecord, Placement};
use stoplog_content::{ContentError, ItemReader};
use stoplog_provenance::{Event, EventType, ProvenanceStore, Step};

use super::Node;
use crate::connection::Address;
use crate::repository::{Kept, Transaction};
use crate::session::new_version_of;
use crate::{NodeError, clock};

/// Which of an event's two contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// What the component took.
    Input,
    /// What it left.
    Output,
}

/// Why an event's content cannot be had, or the event cannot be replayed.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum PastError {
    /// The component made the FlowFile.
    #[error("the event has no input: its FlowFile came from no queue")]
    NoInput,
    /// The content has left the archive, or was never in it.
    #[error("the content is no longer in the archive")]
    ContentGone,
    /// These attributes were not kept whole.
    #[error(
        "the value of {} was cut to nifi.provenance.repository.max.attribute.length",
        .0.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(" and ")
    )]
    Shortened(Vec<String>),
    /// The connection that the FlowFile came from has been removed.
    #[error("the connection that the FlowFile came from is no longer in the flow")]
    ConnectionGone,
    /// The storage guard has refused it for now.
    #[error("there is no room for the FlowFile just now: {0}")]
    NoRoom(String),
    /// A repository failed.
    #[error(transparent)]
    Node(#[from] NodeError),
}

impl From<ContentError> for PastError {
    fn from(error: ContentError) -> Self {
        if error.is_damage() { Self::ContentGone } else { Self::Node(error.into()) }
    }
}

fn explain(error: io::Error) -> PastError {
    ContentError::within(&error).cloned().map_or(PastError::ContentGone, Into::into)
}

fn version(event: &Event, side: Side) -> Result<&FlowFile, PastError> {
    match side {
        Side::Input => event.before.as_ref().ok_or(PastError::NoInput),
        Side::Output => Ok(&event.after),
    }
}

impl Node {
    /// The provenance repository, to search.
    pub fn provenance(&self) -> &ProvenanceStore {
        self.engine.repository.provenance()
    }

    /// The identifier of the connection from which an event's input was taken, if that is known.
    pub fn source_connection(&self, event: &Event) -> Option<String> {
        let live = self.controller.live();
        let part = live.flow.parts.get(&Address::home(event.before.as_ref()?.placement.queue))?;
        let is_there =
            part.removed_as.is_none() && matches!(part.component, Component::Connection(_));
        is_there.then(|| part.component.identifier().to_owned())
    }

    fn read_past(&self, content: Option<ContentRange>) -> Result<Option<ItemReader>, PastError> {
        let read = |range| {
            self.engine.repository.content().read_past(range)?.ok_or(PastError::ContentGone)
        };
        content.map(read).transpose()
    }

    /// Whether [`download`](Self::download) would work just now.
    pub fn check_content(&self, event: &Event, side: Side) -> Result<(), PastError> {
        self.read_past(version(event, side)?.content).map(drop)
    }

    /// Streams one of an event's contents, and records that `uri` has asked for it.
    pub fn download(
        &self,
        event: &Event,
        side: Side,
        uri: &str,
    ) -> Result<Box<dyn BufRead + Send>, PastError> {
        let (after, flow) = (version(event, side)?, &self.controller.live().flow);
        let reader = self.read_past(after.content)?;
        let place =
            flow.place(flow.known(&event.component.identifier).map_or(0, |part| part.number));
        let (mut transaction, kind) = (Transaction::default(), EventType::Download);
        let step = Step { kind, before: None, after, relationship: "", detail: uri };
        transaction.event((&place, clock::now()), step, [Kept::Nowhere; 2]);
        self.engine.commit(&mut transaction)?;
        Ok(reader.map_or(Box::new(io::empty()), |reader| Box::new(reader)))
    }

    /// Whether [`replay`](Self::replay) would work just now.
    pub fn check_replay(&self, event: &Event) -> Result<(), PastError> {
        if version(event, Side::Input)?.placement.queue == 0 {
            return Err(PastError::NoInput);
        } else if !event.shortened.is_empty() {
            return Err(PastError::Shortened(event.shortened.clone()));
        }
        self.source_connection(event).ok_or(PastError::ConnectionGone)?;
        self.check_content(event, Side::Input)
    }

    /// Puts a copy of an event's input at the end of the connection that it came from. Returns the
    /// copy's uuid once that is durable.
    pub fn replay(&self, event: &Event) -> Result<String, PastError> {
        self.check_replay(event)?;
        let (engine, original) = (&self.engine, version(event, Side::Input)?);
        let repository = &engine.repository;
        if let Some(reason) = engine.guard.refusal_to_add(repository, original) {
            return Err(PastError::NoRoom(reason));
        }
        let mut writer = repository.content().writer();
        if let Some(mut reader) = self.read_past(original.content)? {
            while let bytes @ [_, ..] = reader.fill_buf().map_err(explain)? {
                engine.guard.before_write(bytes.len() as u64);
                let len = writer.write(bytes).map_err(explain)?;
                reader.consume(len);
            }
        }
        let (written, connection) =
            (writer.finish()?, engine.connection(Address::home(original.placement.queue)));

        let (id, now) = (repository.new_ids(1), clock::now());
        let (copy, queue) = (new_version_of(original, id), connection.partition_for(original));
        let marks = [
            ("flowfile.replay", Some("true")),
            ("flowfile.replay.timestamp", Some(&*timestamp(now))),
        ];
        let mut transaction = Transaction::default();
        let copy = transaction.create(FlowFile::from(FlowFileRecord {
            entry_date: now,
            lineage_start_index: id,
            placement: Placement { queue, index: id, date: now, ..Placement::default() },
            content: written.as_ref().map(|written| written.range()),
            attributes: copy.attributes.with_changes(&marks),
            ..*copy
        }));
        written.iter().filter(|it| !it.is_durable()).for_each(|it| transaction.require(it.claim()));
        let (kind, detail) = (EventType::Replay, &*format!("a replay of event {}", event.id));
        let step = Step { kind, before: Some(original), after: &copy, relationship: "", detail };
        transaction.event((&connection.settings().place, now), step, [Kept::Nowhere, Kept::Now]);

        let uuid = copy.attribute(FlowFile::UUID).unwrap_or_default().to_owned();
        let position = engine.commit(&mut transaction)?;
        connection.put(&mut vec![copy]);
        repository.journal().sync_to(position).map_err(NodeError::from)?;
        Ok(uuid)
    }
}

/// As Java prints a date.
fn timestamp(time: stoplog_api::Millis) -> String {
    jiff::Timestamp::from_millisecond(time as i64)
        .unwrap_or_default()
        .strftime("%a %b %d %T UTC %Y")
        .to_string()
}
