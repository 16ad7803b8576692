//! The FlowFiles that messages become.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, BufWriter, Cursor, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use stoplog_api::{
    ContentClaim, ContentRange, ContentWriter, FlowFile, FlowFileRecord, LogLevel, ProcessError,
    ProcessSession, Transit,
};
use stoplog_kit::{Context, Escaped, Pattern, REASON_ATTRIBUTE, SUCCESS};
use stoplog_record::{
    ReaderService, Record, RecordError, RecordOutput, Schema, Stream, WriterService,
};

use super::properties::*;
use crate::form::Form;

/// The most FlowFiles that are written at once, each with its buffers.
const MOST_BUNDLES: usize = 128;

type Attributes = Vec<(Cow<'static, str>, String)>;

enum Strategy {
    Single,
    Demarcated(String),
    /// With the relationship for a message that cannot be read.
    Records(ReaderService, WriterService, &'static str),
}

/// How messages become FlowFiles.
pub(super) struct Shape {
    context: Context,
    strategy: Strategy,
    headers: Option<Pattern>,
    header_prefix: String,
    header_format: String,
    key_encoding: String,
    is_by_key: bool,
    /// The attributes that every FlowFile has.
    common: Attributes,
    uri: String,
    warned: Once,
}

enum Content {
    Bytes(BufWriter<Box<dyn ContentWriter>>),
    Records(RecordOutput<Box<dyn ContentWriter>>),
}

/// Messages that share a FlowFile.
struct Bundle {
    content: Content,
    /// Those of its first message.
    attributes: Attributes,
    /// Its first message's, which it has if no other message joins.
    key: Option<String>,
    count: u64,
    last_offset: i64,
}

/// What the messages of a bundle have in common.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    topic: String,
    partition: i32,
    attributes: Attributes,
}

/// The messages of one commit.
pub(super) struct Intake<'a> {
    shape: &'a Shape,
    session: &'a mut dyn ProcessSession,
    bundles: Vec<Bundle>,
    /// The latest bundle of each kind, and its schema. One that was passed over is not added to,
    /// so that a partition's messages stay in order.
    open: HashMap<Likeness, (usize, Option<Arc<Schema>>)>,
}

pub(super) fn parse_failure(has_service: bool) -> &'static str {
    if has_service { "parse failure" } else { "parse.failure" }
}

impl Shape {
    pub(super) fn read(context: &Context, form: Form<'_>, uri: &str) -> Result<Self, ProcessError> {
        let has_choice = form.find(&STRATEGY).is_some();
        let demarcator = form.optional::<String>(&DEMARCATOR)?;
        let strategy = match (&*form.get::<String>(&STRATEGY)?, demarcator) {
            (chosen, _) if chosen == "RECORD" || !has_choice && form.find(&READER).is_some() => {
                let reader = ReaderService::of(form.context, form.name(&READER))?;
                let writer = WriterService::of(form.context, form.name(&WRITER))?;
                Strategy::Records(reader, writer, parse_failure(has_choice))
            }
            ("DEMARCATOR", _) => Strategy::Demarcated(form.get(&DEMARCATOR)?),
            (_, Some(demarcator)) if !has_choice => Strategy::Demarcated(demarcator),
            _ => Strategy::Single,
        };
        Ok(Self {
            context: context.clone(),
            strategy,
            headers: form.pattern(&HEADERS)?,
            header_prefix: form.optional(&HEADER_PREFIX)?.unwrap_or_default(),
            header_format: form.get(&HEADER_FORMAT)?,
            key_encoding: form.get(&KEY_ENCODING)?,
            is_by_key: form.get(&BY_KEY)?,
            common: vec![
                ("kafka.consumer.id".into(), form.get(&GROUP)?),
                ("kafka.consumer.offsets.committed".into(), "true".into()),
            ],
            uri: uri.to_owned(),
            warned: Once::new(),
        })
    }

    /// Whether messages are worth waiting for, as they would share FlowFiles.
    pub(super) fn bundles(&self) -> bool {
        !matches!(self.strategy, Strategy::Single)
    }

    fn warn_of_bytes(&self) {
        let message = "a key or header is not UTF-8, so its attribute is not exact; 'hex' would be";
        self.warned.call_once(|| self.context.log(LogLevel::Warn, &message));
    }

    fn spell(&self, bytes: &[u8], encoding: &str) -> String {
        if encoding == "hex" {
            return hex::encode(bytes);
        }
        let text = String::from_utf8_lossy(bytes);
        if matches!(text, Cow::Owned(_)) {
            self.warn_of_bytes();
        }
        text.into_owned()
    }

    /// The attributes for a message's headers, and for its key if that is wanted.
    fn labels(
        &self,
        message: &BorrowedMessage<'_>,
        with_key: bool,
    ) -> Result<Attributes, ProcessError> {
        let mut attributes = Attributes::new();
        if let Some((pattern, headers)) =
            self.headers.as_ref().and_then(|it| Some((it, message.headers()?)))
        {
            for at in 0..headers.count() {
                // The client panics at a name that is not UTF-8.
                let header = catch_unwind(AssertUnwindSafe(|| headers.get(at)));
                let Ok(header) = header.inspect_err(|_| self.warn_of_bytes()) else { continue };
                if let Some(value) = header.value
                    && pattern.matches(header.key)?
                {
                    let name = [&self.header_prefix, header.key].concat();
                    attributes.push((name.into(), self.spell(value, &self.header_format)));
                }
            }
        }
        let key = with_key.then(|| self.key(message)).flatten();
        attributes.extend(key.map(|key| (crate::KEY.into(), key)));
        Ok(attributes)
    }

    fn key(&self, message: &BorrowedMessage<'_>) -> Option<String> {
        let key = message.key().filter(|_| self.key_encoding != "do-not-add")?;
        Some(self.spell(key, &self.key_encoding))
    }

    /// Adds the attributes that say where a message is.
    fn placed(&self, mut attributes: Attributes, message: &BorrowedMessage<'_>) -> Attributes {
        let (time, headers) = (message.timestamp().to_millis(), message.headers());
        attributes.reserve(5);
        attributes.extend(time.map(|time| ("kafka.timestamp".into(), time.to_string())));
        attributes.extend([
            ("kafka.header.count".into(), headers.map_or(0, Headers::count).to_string()),
            ("kafka.partition".into(), message.partition().to_string()),
            ("kafka.offset".into(), message.offset().to_string()),
            ("kafka.topic".into(), message.topic().into()),
        ]);
        attributes
    }
}

fn pairs(attributes: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    attributes.iter().map(|(name, value)| (&**name, &**value))
}

/// A message as readers and writers of records see it: a FlowFile that is in no session.
struct Subject(FlowFile, Arc<[u8]>);

impl Subject {
    fn new(attributes: &Attributes, value: &[u8]) -> Self {
        let size = value.len() as u64;
        let claim = ContentClaim { pack: 0, index: 0, offset: 0, length: size };
        let (attributes, content) =
            (pairs(attributes).collect(), Some(ContentRange { claim, start: 0, size }));
        Self(
            FlowFileRecord { attributes, content, ..FlowFileRecord::default() }.into(),
            value.into(),
        )
    }

    fn stream(&self) -> Stream {
        Box::new(Cursor::new(self.1.clone()))
    }

    fn copy<W: Write>(
        &self,
        (reader, schema): (&ReaderService, &Arc<Schema>),
        output: &mut RecordOutput<W>,
    ) -> Result<(), RecordError> {
        let (mut records, mut record) =
            (reader.open(&self.0, schema, self.stream())?, Record::new(schema.clone()));
        while records.read(&mut record)? {
            output.write(&mut record)?;
        }
        Ok(())
    }

    /// Its schema, if all its records can be written. Part of a message could not be taken back.
    fn try_out(
        &self,
        reader: &ReaderService,
        writer: &WriterService,
    ) -> Result<Arc<Schema>, RecordError> {
        let schema = reader.schema(&self.0, &mut || Ok(self.stream()))?;
        self.copy(
            (reader, &schema),
            &mut RecordOutput::new(writer, &self.0, &schema, io::sink())?,
        )?;
        Ok(schema)
    }
}

impl<'a> Intake<'a> {
    pub(super) fn new(shape: &'a Shape, session: &'a mut dyn ProcessSession) -> Self {
        Self { shape, session, bundles: Vec::new(), open: HashMap::new() }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bundles.len() >= MOST_BUNDLES || self.session.is_full()
    }

    fn create(
        &mut self,
        attributes: &Attributes,
        more: &[(&str, &str)],
    ) -> Result<FlowFile, ProcessError> {
        let all = pairs(attributes).chain(pairs(&self.shape.common)).chain(more.iter().copied());
        self.session.create(&Vec::from_iter(all))
    }

    fn send(&mut self, flowfile: FlowFile, relationship: &str) -> Result<(), ProcessError> {
        let uri = [&self.shape.uri, flowfile.attribute("kafka.topic").unwrap_or_default()].concat();
        self.session.report(&flowfile, Transit::Receive, &uri);
        self.session.transfer(flowfile, relationship)
    }

    fn add_single(
        &mut self,
        message: &BorrowedMessage<'_>,
        (relationship, reason): (&str, Option<&str>),
    ) -> Result<(), ProcessError> {
        let attributes = self.shape.placed(self.shape.labels(message, true)?, message);
        let tombstone = message.payload().is_none().then_some((crate::TOMBSTONE, "true"));
        let more = tombstone.into_iter().chain(reason.map(|it| (REASON_ATTRIBUTE, it)));
        let mut flowfile = self.create(&attributes, &Vec::from_iter(more))?;
        self.session.write(&mut flowfile, message.payload().unwrap_or_default())?;
        self.send(flowfile, relationship)
    }

    fn bundle(
        &mut self,
        message: &BorrowedMessage<'_>,
        (attributes, schema): (Attributes, Option<&Arc<Schema>>),
        begin: impl FnOnce(Box<dyn ContentWriter>) -> Result<Content, ProcessError>,
    ) -> Result<&mut Bundle, ProcessError> {
        let likeness =
            Likeness { topic: message.topic().into(), partition: message.partition(), attributes };
        let at = match self.open.get(&likeness).filter(|(_, known)| known.as_ref() == schema) {
            Some((at, _)) => *at,
            None => {
                let content = begin(self.session.new_content()?)?;
                let attributes = self.shape.placed(likeness.attributes.clone(), message);
                self.open.insert(likeness, (self.bundles.len(), schema.cloned()));
                let key = self.shape.key(message);
                self.bundles.push(Bundle { content, attributes, key, count: 0, last_offset: 0 });
                self.bundles.len() - 1
            }
        };
        let bundle = &mut self.bundles[at];
        (bundle.count, bundle.last_offset) = (bundle.count + 1, message.offset());
        Ok(bundle)
    }

    pub(super) fn add(&mut self, message: &BorrowedMessage<'_>) -> Result<(), ProcessError> {
        let shape = self.shape;
        match (&shape.strategy, message.payload()) {
            // A tombstone would vanish among other messages.
            (Strategy::Single, _) | (_, None) => {
                self.send_bundles()?;
                self.add_single(message, (SUCCESS, None))
            }
            (Strategy::Demarcated(demarcator), Some(value)) => {
                let labels = (shape.labels(message, shape.is_by_key)?, None);
                let begin = |sink| Ok(Content::Bytes(BufWriter::with_capacity(64 << 10, sink)));
                if let Bundle { content: Content::Bytes(sink), count, .. } =
                    self.bundle(message, labels, begin)?
                {
                    sink.write_all(if *count > 1 { demarcator.as_bytes() } else { b"" })?;
                    sink.write_all(value)?;
                }
                Ok(())
            }
            (Strategy::Records(reader, writer, failure), Some(value)) => {
                let labels = shape.labels(message, shape.is_by_key)?;
                let subject = Subject::new(&shape.placed(labels.clone(), message), value);
                let schema = match subject.try_out(reader, writer) {
                    Ok(schema) => schema,
                    Err(cause) => {
                        let cause = shape.context.redact(&cause.to_string());
                        let (place, shown) = (super::place(message), Escaped(&cause));
                        shape.context.log(
                            LogLevel::Error,
                            &format_args!("{place} goes to {failure}: {shown}"),
                        );
                        return self.add_single(message, (failure, Some(&cause)));
                    }
                };
                let begin = |sink| {
                    Ok(Content::Records(RecordOutput::new(writer, &subject.0, &schema, sink)?))
                };
                match &mut self.bundle(message, (labels, Some(&schema)), begin)?.content {
                    Content::Records(output) => Ok(subject.copy((reader, &schema), output)?),
                    Content::Bytes(_) => unreachable!("a processor has one strategy"),
                }
            }
        }
    }

    fn send_bundles(&mut self) -> Result<(), ProcessError> {
        self.open.clear();
        for bundle in std::mem::take(&mut self.bundles) {
            let Bundle { content, mut attributes, key, count, last_offset } = bundle;
            attributes.extend(key.filter(|_| count == 1).map(|key| (crate::KEY.into(), key)));
            let (count, last) = (count.to_string(), last_offset.to_string());
            let mut flowfile =
                self.create(&attributes, &[("kafka.count", &count), ("kafka.max.offset", &last)])?;
            let sink = match content {
                Content::Bytes(sink) => {
                    sink.into_inner().map_err(io::IntoInnerError::into_error)?
                }
                Content::Records(output) => {
                    let (sink, written) = output.finish()?;
                    written.describe(self.session, &mut flowfile, &[])?;
                    sink
                }
            };
            self.session.set_content(&mut flowfile, sink.finish()?)?;
            self.send(flowfile, SUCCESS)?;
        }
        Ok(())
    }

    /// Returns once the FlowFiles would survive a power cut.
    pub(super) fn commit(mut self) -> Result<(), ProcessError> {
        self.send_bundles()?;
        self.session.commit_durably()
    }
}
