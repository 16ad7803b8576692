use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
    RelationshipDescriptor,
};
use stoplog_kit::fragments::{Fragments, ORIGINAL};
use stoplog_kit::property::COUNT;
use stoplog_kit::{Context, Route, Transform, Value, evaluate_as, uuid};

use super::{Finished, READER, Records, WRITER, failure};
use crate::limits::BLOCK;
use crate::{Record, RecordError, RecordOutput, RecordReader, Schema, Stream};

const SPLITS: &str = "splits";
const SIZE: Property = Property::new("Records Per Split", COUNT, "The most records in one split.")
    .required()
    .expressions();

/// Content up to this size is split before its splits are counted, which saves a pass over it.
const SMALL_CONTENT: u64 = 8 << 20;
/// The most splits that are made before they are counted, and the least of any trigger.
const BATCH: usize = 1000;
const MOST_PAUSED: usize = 16;

pub(crate) fn descriptor() -> ProcessorDescriptor {
    SplitRecord::describe(
        "org.apache.nifi.processors.standard.SplitRecord",
        "Divides the records of a FlowFile among several.",
        &[READER, WRITER, SIZE],
        |_| {
            vec![
                RelationshipDescriptor::new(SPLITS, "The parts, in order."),
                RelationshipDescriptor::new(
                    ORIGINAL,
                    "The FlowFile as it came, after its last part.",
                ),
                failure(),
            ]
        },
    )
}

/// Content whose stream can be put aside, as it belongs to one session, and how far it was read.
#[derive(Clone, Default)]
struct Relay(Arc<Mutex<(Option<Stream>, u64)>>);

impl Read for Relay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stream, position) = &mut *self.0.lock();
        let count = stream.as_mut().ok_or(io::ErrorKind::NotConnected)?.read(buffer)?;
        *position += count as u64;
        Ok(count)
    }
}

/// A reader that is one record ahead.
struct Cursor {
    relay: Relay,
    reader: Box<dyn RecordReader>,
    schema: Arc<Schema>,
    next: Record,
    has_next: bool,
    /// How many records came before `next`.
    passed: u64,
}

impl Cursor {
    fn advance(&mut self) -> Result<(), RecordError> {
        self.reader.read(&mut self.next).map(|has_next| self.has_next = has_next)
    }

    fn write<W: Write>(
        &mut self,
        output: &mut RecordOutput<W>,
        most: u64,
    ) -> Result<(), RecordError> {
        if most == 1 {
            output.stand_alone();
        }
        output.write(&mut self.next).map_err(|error| error.at(self.reader.place()))?;
        output.copy(&mut *self.reader, &mut self.next, most - 1)?;
        self.passed += output.count();
        self.advance()
    }
}

struct SplitRecord {
    records: Records,
    size: Value,
    /// The readers of splits that go on in a later trigger, by the parent's uuid. Without one,
    /// as after a restart, the records that are done are read once more.
    paused: Mutex<Vec<(String, Cursor)>>,
}

impl SplitRecord {
    fn open(
        &self,
        session: &mut dyn ProcessSession,
        parent: &FlowFile,
        (schema, passed): (Arc<Schema>, u64),
    ) -> Result<Cursor, RecordError> {
        let relay = Relay(Arc::new(Mutex::new((Some(session.read(parent)?), 0))));
        let capacity = parent.size().clamp(1, BLOCK as u64) as usize;
        let content = Box::new(BufReader::with_capacity(capacity, relay.clone()));
        let (reader, next) =
            (self.records.reader.open(parent, &schema, content)?, Record::new(schema.clone()));
        let mut cursor = Cursor { relay, reader, schema, next, has_next: false, passed };
        (0..=passed).try_for_each(|_| cursor.advance()).map(|()| cursor)
    }

    fn reopen(
        &self,
        session: &mut dyn ProcessSession,
        parent: &FlowFile,
        passed: u64,
    ) -> Result<Cursor, RecordError> {
        let paused = self.paused.lock().extract_if(.., |(known, _)| known == uuid(parent)).next();
        let schema = match paused {
            Some((_, cursor)) if cursor.passed == passed => {
                let position = cursor.relay.0.lock().1;
                cursor.relay.0.lock().0 =
                    Some(session.read_range(parent, position..parent.size())?);
                return Ok(cursor);
            }
            Some((_, cursor)) => cursor.schema,
            None => self.records.reader.schema_in(session, parent)?,
        };
        self.open(session, parent, (schema, passed))
    }

    fn next_split(
        &self,
        session: &mut dyn ProcessSession,
        parent: &FlowFile,
        (cursor, size): (&mut Cursor, u64),
    ) -> Result<Finished, RecordError> {
        let mut output = self.records.output(session, parent, &cursor.schema)?;
        cursor.write(&mut output, size).and_then(|()| Finished::of(output))
    }

    /// Sends nothing until every record is known to be sound.
    fn begin(
        &self,
        session: &mut dyn ProcessSession,
        parent: &FlowFile,
        size: u64,
    ) -> Result<(Fragments, Cursor), RecordError> {
        let schema = self.records.reader.schema_in(session, parent)?;
        let (mut cursor, mut splits) = (self.open(session, parent, (schema, 0))?, Vec::new());
        while cursor.has_next && splits.len() < BATCH && parent.size() <= SMALL_CONTENT {
            splits.push(self.next_split(session, parent, (&mut cursor, size))?);
        }
        let (passed, mut count) = (cursor.passed, splits.len() as u64);
        if cursor.has_next {
            let mut trial =
                RecordOutput::new(&self.records.writer, parent, &cursor.schema, io::sink())?;
            cursor.write(&mut trial, u64::MAX)?;
            count += trial.count().div_ceil(size);
            cursor = self.open(session, parent, (cursor.schema, passed))?;
        }
        let mut fragments = Fragments::begin(count, passed);
        splits.into_iter().try_for_each(|split| send(session, parent, &mut fragments, split))?;
        Ok((fragments, cursor))
    }
}

fn send(
    session: &mut dyn ProcessSession,
    parent: &FlowFile,
    fragments: &mut Fragments,
    split: Finished,
) -> Result<(), ProcessError> {
    let mut child = session.create_child(parent)?;
    split.give(session, &mut child, &[])?;
    fragments.send(session, child, (0, &[]), SPLITS)
}

impl Transform for SplitRecord {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let size = context.required(SIZE.name)?;
        Ok(Self { records: Records::of(context)?, size, paused: Mutex::default() })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        parent: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let size = evaluate_as::<std::num::NonZeroU64>(SIZE.name, &self.size, parent)?.get();
        let (mut fragments, mut cursor) = match Fragments::resume(session, parent)? {
            Some(fragments) => {
                let cursor = self.reopen(session, parent, fragments.offset)?;
                (fragments, cursor)
            }
            None => self.begin(session, parent, size)?,
        };
        while fragments.wants_more(session, BATCH as u64) {
            if !cursor.has_next {
                return Err(fragments.ran_out());
            }
            let split = self.next_split(session, parent, (&mut cursor, size))?;
            send(session, parent, &mut fragments, split)?;
        }
        fragments.offset = cursor.passed;
        match fragments.end(session, parent)? {
            Route::Back => {
                cursor.relay.0.lock().0 = None;
                let mut paused = self.paused.lock();
                paused.truncate(MOST_PAUSED - 1);
                paused.insert(0, (uuid(parent).to_owned(), cursor));
                Ok(Route::Back)
            }
            _ if cursor.has_next => Err(ProcessError::OverLimit(
                "records are left after the last split, as the properties changed meanwhile"
                    .to_owned(),
            )),
            route => Ok(route),
        }
    }
}
