//! The services that read and write records, as processors see them.

use std::fmt;
use std::io::{BufRead, Write};
use std::ops::Deref;
use std::sync::Arc;

use stoplog_api::{ComponentContext, FlowFile, ProcessError, ProcessSession, Service};

use crate::csv::Verbatim;
use crate::limits::BLOCK;
use crate::{Formats, Record, RecordError, Schema};

/// A FlowFile's content, from its start.
pub type Stream = Box<dyn BufRead + Send>;

/// Where a record lies in its FlowFile, counting from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The line on which it begins.
    Line(u64),
    /// Its number, in a format without lines.
    Record(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Record(number) => write!(f, "record {number}"),
        }
    }
}

/// The records of one FlowFile.
pub trait RecordReader: Send {
    /// Puts the next record in `record`, whose memory it reuses. `false` is the end.
    fn read(&mut self, record: &mut Record) -> Result<bool, RecordError>;

    /// Where the last record was. It may take a while to work out.
    fn place(&self) -> Place;

    /// Like [`read`](Self::read), with the same errors, but `record` need not get the values.
    fn pass(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        self.read(record)
    }

    /// Whether [`copy`](Self::copy) serves a writer of this schema.
    #[doc(hidden)]
    fn can_copy(&self, _schema: &Arc<Schema>, _to: &Verbatim) -> bool {
        false
    }

    /// Appends up to `most` records that the writer would spell as they are, and says how many.
    #[doc(hidden)]
    fn copy(&mut self, _to: &Verbatim, _most: u64, _out: &mut Vec<u8>) -> u64 {
        0
    }
}

/// A format that records are read from.
pub trait ReaderFactory: Send + Sync {
    /// The schema of a FlowFile's records. Inferring one reads all of the `content`.
    fn schema(
        &self,
        flowfile: &FlowFile,
        content: &mut dyn FnMut() -> Result<Stream, ProcessError>,
    ) -> Result<Arc<Schema>, RecordError>;

    /// Starts reading by what [`schema`](Self::schema) gave. It may be called many times for that.
    fn open(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        content: Stream,
    ) -> Result<Box<dyn RecordReader>, RecordError>;
}

/// Turns the records of one FlowFile into bytes. [`RecordOutput`] drives it.
pub trait RecordEncoder: Send {
    /// Appends a record of the schema with which it began, or keeps it for a later call.
    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String>;

    /// Says, before it is written, that there is one record and that it is to stand alone.
    fn stand_alone(&mut self) {}

    /// What it would write just as it was read.
    #[doc(hidden)]
    fn verbatim(&self) -> Option<&Verbatim> {
        None
    }

    /// Appends all that is left.
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String>;
}

/// A format that records are written in.
pub trait WriterFactory: Send + Sync {
    /// The schema to write, given that of the records at hand.
    fn schema(&self, flowfile: &FlowFile, read: &Arc<Schema>) -> Result<Arc<Schema>, RecordError>;

    /// Starts the content of one FlowFile in `out`.
    fn begin(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        out: &mut Vec<u8>,
    ) -> Result<Box<dyn RecordEncoder>, RecordError>;

    /// The attributes for what it writes: `mime.type`, and any that tell the schema.
    fn attributes<'a>(&'a self, schema: &'a Schema)
    -> Result<Vec<(&'a str, &'a str)>, RecordError>;

    /// How it writes dates and times, and reads them from text that its schema says is one.
    fn formats(&self) -> &Formats {
        Formats::NONE
    }
}

macro_rules! service {
    ($(#[$doc:meta])* $name:ident, $factory:ident, $interface:literal) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub Arc<dyn $factory>);

        impl $name {
            /// What such a service provides, and what a property for one asks for.
            pub const INTERFACE: &str = $interface;

            /// The service that a property refers to.
            pub fn of(context: &dyn ComponentContext, property: &str) -> Result<Self, ProcessError> {
                let service = context.service(property).and_then(|it| it.get::<Self>().cloned());
                let reason = concat!("it must refer to a ", $interface);
                service.ok_or_else(|| ProcessError::property(property, reason))
            }
        }

        impl Service for $name {}

        impl Deref for $name {
            type Target = dyn $factory;

            fn deref(&self) -> &Self::Target {
                &*self.0
            }
        }
    };
}

service! {
    /// The controller service of any [`ReaderFactory`].
    ReaderService, ReaderFactory, "RecordReaderFactory"
}

service! {
    /// The controller service of any [`WriterFactory`].
    WriterService, WriterFactory, "RecordSetWriterFactory"
}

impl ReaderService {
    /// The schema of a FlowFile in this session.
    pub fn schema_in(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<Arc<Schema>, RecordError> {
        self.schema(flowfile, &mut || session.read(flowfile))
    }

    /// Starts reading a FlowFile in this session.
    pub fn open_in(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        self.open(flowfile, schema, session.read(flowfile)?)
    }
}

/// Records on their way into `W`, a block at a time.
pub struct RecordOutput<W> {
    service: WriterService,
    schema: Arc<Schema>,
    encoder: Box<dyn RecordEncoder>,
    buffer: Vec<u8>,
    sink: W,
    count: u64,
}

impl<W: Write> RecordOutput<W> {
    /// Starts writing records that have the schema `read`, or one that its fields fit.
    pub fn new(
        service: &WriterService,
        flowfile: &FlowFile,
        read: &Arc<Schema>,
        sink: W,
    ) -> Result<Self, RecordError> {
        let (schema, mut buffer) = (service.schema(flowfile, read)?, Vec::with_capacity(4096));
        // If the attributes cannot be given, that is better found out before the work than after.
        service.attributes(&schema)?;
        let encoder = service.begin(flowfile, &schema, &mut buffer)?;
        Ok(Self { service: service.clone(), schema, encoder, buffer, sink, count: 0 })
    }

    /// Writes a record, after giving it the writer's schema.
    pub fn write(&mut self, record: &mut Record) -> Result<(), RecordError> {
        if !Arc::ptr_eq(&record.schema, &self.schema) {
            self.service.formats().conform(record, &self.schema)?;
        }
        self.encoder.write(record, &mut self.buffer)?;
        self.count += 1;
        self.pass_on()
    }

    #[inline]
    fn pass_on(&mut self) -> Result<(), RecordError> {
        if self.buffer.len() >= BLOCK {
            self.sink.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Writes the reader's next records, up to `most`, with `record` as the buffer.
    pub(crate) fn copy(
        &mut self,
        reader: &mut dyn RecordReader,
        record: &mut Record,
        most: u64,
    ) -> Result<(), RecordError> {
        let end = self.count.saturating_add(most);
        let can_copy = self.encoder.verbatim().is_some_and(|to| reader.can_copy(&self.schema, to));
        while self.count < end {
            let verbatim = if can_copy { self.encoder.verbatim() } else { None };
            match verbatim.map_or(0, |to| reader.copy(to, end - self.count, &mut self.buffer)) {
                0 if !reader.read(record)? => break,
                0 => self.write(record).map_err(|error| error.at(reader.place()))?,
                copied => {
                    self.count += copied;
                    self.pass_on()?;
                }
            }
        }
        Ok(())
    }

    /// See [`RecordEncoder::stand_alone`].
    pub fn stand_alone(&mut self) {
        self.encoder.stand_alone();
    }

    /// How many records were written.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Ends the content, and gives back the sink.
    pub fn finish(mut self) -> Result<(W, Written), RecordError> {
        self.encoder.finish(&mut self.buffer)?;
        self.sink.write_all(&self.buffer)?;
        Ok((self.sink, Written { service: self.service, schema: self.schema, count: self.count }))
    }
}

/// What a [`RecordOutput`] wrote.
pub struct Written {
    service: WriterService,
    schema: Arc<Schema>,
    /// How many records.
    pub count: u64,
}

impl Written {
    /// Sets the writer's attributes, `record.count` and `more`.
    pub fn describe(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        more: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError> {
        let mut count = itoa::Buffer::new();
        let own = self.service.attributes(&self.schema)?.into_iter();
        let own = own.chain([("record.count", count.format(self.count))]);
        let changes = more.iter().copied().chain(own.map(|(name, value)| (name, Some(value))));
        session.change_attributes(flowfile, &changes.collect::<Vec<_>>())
    }
}
