//! The messages that a FlowFile becomes.

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memchr::memmem::Finder;
use rdkafka::message::{Header, OwnedHeaders};
use stoplog_api::{DataSize, FlowFile, ProcessError, ProcessSession, TooLarge};
use stoplog_kit::{Context, Pattern, Setting, bad_input};
use stoplog_record::{Quoted, ReaderService, Record, RecordOutput, Value, WriterService};

use super::properties::*;
use super::publisher::{Fault, Message, Publisher, Ticket};
use crate::form::Form;

/// The header of a batch, and the most that the fields of its one record take.
const FRAMING: u64 = 61 + 36;
/// The most that a header's two lengths take.
const HEADER_FRAMING: u64 = 10;

enum Partitioner {
    ByKey,
    InTurn(AtomicUsize),
    ByText(Setting),
}

pub(super) struct Messages {
    topic: Setting,
    key: Setting,
    /// Whether records without a key field have the FlowFile's key, as in NiFi 2.
    keys_records: bool,
    key_encoding: String,
    key_field: Setting,
    demarcator: Setting,
    headers: Option<Pattern>,
    partitioner: Partitioner,
    records: Option<(ReaderService, WriterService)>,
    pub(super) limit: u64,
}

/// What all the messages of one FlowFile have.
struct Envelope<'a> {
    messages: &'a Messages,
    publisher: &'a mut Publisher,
    place: usize,
    topic: &'a str,
    headers: Vec<(&'a str, &'a str)>,
    /// Of the headers and the framing.
    size: u64,
    hash: Option<i32>,
}

/// Java's `String.hashCode`, so that a text has the partition that it had in NiFi.
fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

impl Envelope<'_> {
    /// A message's size, if that is allowed.
    fn check(&self, key: Option<&[u8]>, value: u64) -> Result<u64, TooLarge> {
        let (size, limit) =
            (self.size + key.map_or(0, <[u8]>::len) as u64 + value, self.messages.limit);
        let what = "a message's value, key, headers and framing take";
        if size > limit {
            Err(TooLarge { what, size, limit, setting: MOST_BYTES.name })
        } else {
            Ok(size)
        }
    }

    fn send(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), Fault> {
        let size = self.check(key, value.map_or(0, <[u8]>::len) as u64)?;
        let choice = match &self.messages.partitioner {
            Partitioner::InTurn(turn) => Some(turn.fetch_add(1, Relaxed)),
            _ => self.hash.map(|hash| hash.unsigned_abs() as usize),
        };
        let mut message =
            Message::with_opaque_to(self.topic, Box::new(Ticket { place: self.place, size }));
        if let Some(choice) = choice {
            message.partition = Some((choice % self.publisher.partition_count(self.topic)?) as i32);
        }
        let add = |all: OwnedHeaders, (key, value): &(&str, &str)| {
            all.insert(Header { key, value: Some(*value) })
        };
        message.headers = (!self.headers.is_empty()).then(|| {
            self.headers.iter().fold(OwnedHeaders::new_with_capacity(self.headers.len()), add)
        });
        (message.key, message.payload) = (key, value);
        self.publisher.send(message)
    }

    fn send_pieces(
        &mut self,
        key: Option<&[u8]>,
        content: &mut dyn BufRead,
        demarcator: &[u8],
    ) -> Result<(), Fault> {
        let (finder, mut rest) = (Finder::new(demarcator), Vec::new());
        loop {
            let block = content.fill_buf()?;
            let length = block.len().min(64 << 10);
            if length == 0 {
                return if rest.is_empty() { Ok(()) } else { self.send(key, Some(&rest)) };
            }
            // A demarcator may have begun in the block before.
            let (mut start, searched) = (0, rest.len().saturating_sub(demarcator.len() - 1));
            rest.extend_from_slice(&block[..length]);
            content.consume(length);
            for end in finder.find_iter(&rest[searched..]).map(|at| searched + at) {
                if end > start {
                    self.send(key, Some(&rest[start..end]))?;
                }
                start = end + demarcator.len();
            }
            rest.drain(..start);
            self.check(key, rest.len().saturating_sub(demarcator.len() - 1) as u64)?;
        }
    }
}

impl Messages {
    pub(super) fn read(context: &Context, form: Form<'_>) -> Result<Self, ProcessError> {
        let records = match (form.optional::<String>(&READER)?, form.optional::<String>(&WRITER)?) {
            (None, None) => None,
            _ => Some((
                ReaderService::of(form.context, form.name(&READER))?,
                WriterService::of(form.context, form.name(&WRITER))?,
            )),
        };
        let partitioner = match form.get::<String>(&PARTITIONER)? {
            class if class.ends_with("RoundRobinPartitioner") => Partitioner::InTurn(0.into()),
            class if class.ends_with("DefaultPartitioner") => Partitioner::ByKey,
            _ => match form.setting(context, &PARTITION) {
                text if text.is_set() => Partitioner::ByText(text),
                _ => return Err(form.refuse(&PARTITION, "this partitioner needs a value")),
            },
        };
        Ok(Self {
            topic: form.setting(context, &TOPIC),
            key: form.setting(context, &KEY),
            keys_records: form.find(&KEY).is_some(),
            key_encoding: form.get(&KEY_ENCODING)?,
            key_field: form.setting(context, &KEY_FIELD),
            demarcator: form.setting(context, &DEMARCATOR),
            headers: form.pattern(&HEADERS)?,
            partitioner,
            records,
            limit: form.get::<DataSize>(&MOST_BYTES)?.bytes().min(1_000_000_000),
        })
    }

    /// By Kafka's rule for names. The client would only time out on some others.
    pub(super) fn topic<'a>(
        &'a self,
        flowfile: &'a FlowFile,
    ) -> Result<Cow<'a, str>, ProcessError> {
        let topic = self.topic.text(flowfile)?;
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(&*topic, "" | "." | "..") || topic.len() > 249 || !topic.bytes().all(is_legal) {
            let rule = "1 to 249 letters, digits, '.', '_' and '-'";
            return Err(bad_input(format!("the topic {} is not made of {rule}", Quoted(&topic))));
        }
        Ok(topic)
    }

    fn key(&self, flowfile: &FlowFile) -> Result<Option<Vec<u8>>, ProcessError> {
        let text = match self.key.is_set() {
            true => Some(self.key.text(flowfile)?),
            false => flowfile.attribute(crate::KEY).map(Cow::Borrowed),
        };
        let Some(text) = text else { return Ok(None) };
        match &*self.key_encoding {
            "do-not-add" => Ok(None),
            "hex" => hex::decode(&*text)
                .map(Some)
                .map_err(|_| bad_input(format!("the key {} is not hexadecimal", Quoted(&text)))),
            _ => Ok(Some(text.as_bytes().into())),
        }
    }

    /// Queues the messages of the FlowFile at this place in its batch.
    pub(super) fn send(
        &self,
        (session, publisher): (&mut dyn ProcessSession, &mut Publisher),
        flowfile: &FlowFile,
        place: usize,
    ) -> Result<(), Fault> {
        let (topic, key, mut headers) = (self.topic(flowfile)?, self.key(flowfile)?, Vec::new());
        if let Some(pattern) = &self.headers {
            for (name, value) in flowfile.attributes.iter() {
                headers.extend(pattern.matches(name)?.then_some((name, value)));
            }
        }
        let sizes = headers.iter().map(|(name, value)| (name.len() + value.len()) as u64);
        let size = FRAMING + sizes.map(|size| size + HEADER_FRAMING).sum::<u64>();
        let hash = match &self.partitioner {
            Partitioner::ByText(text) => Some(java_hash(&text.text(flowfile)?)),
            _ => None,
        };
        let mut envelope =
            Envelope { messages: self, publisher, place, topic: &topic, headers, size, hash };
        let (key, demarcator) = (key.as_deref(), self.demarcator.text(flowfile)?);
        if flowfile.size() == 0 && flowfile.attribute(crate::TOMBSTONE) == Some("true") {
            envelope.send(key, None)
        } else if let Some(services) = &self.records {
            self.send_records(
                session,
                (flowfile, key.filter(|_| self.keys_records)),
                services,
                &mut envelope,
            )
        } else if demarcator.is_empty() {
            envelope.check(key, flowfile.size())?;
            let mut content = session.read(flowfile)?;
            match content.fill_buf()? {
                whole if whole.len() as u64 == flowfile.size() => envelope.send(key, Some(whole)),
                _ => {
                    let mut whole = Vec::with_capacity(flowfile.size() as usize);
                    content.read_to_end(&mut whole)?;
                    envelope.send(key, Some(&whole))
                }
            }
        } else {
            envelope.send_pieces(key, &mut *session.read(flowfile)?, demarcator.as_bytes())
        }
    }

    fn send_records(
        &self,
        session: &mut dyn ProcessSession,
        (flowfile, key): (&FlowFile, Option<&[u8]>),
        (reader, writer): &(ReaderService, WriterService),
        envelope: &mut Envelope<'_>,
    ) -> Result<(), Fault> {
        let (schema, field) =
            (reader.schema_in(session, flowfile)?, self.key_field.text(flowfile)?);
        let mut records = reader.open_in(session, flowfile, &schema)?;
        let (mut record, mut value) = (Record::new(schema.clone()), Vec::new());
        while records.read(&mut record)? {
            let own_key = match record.get(&field).filter(|it| !it.is_null()) {
                Some(Value::Bytes(bytes)) => Some(bytes.clone()),
                Some(other) => {
                    Some(writer.formats().text(other).map_err(bad_input)?.as_bytes().into())
                }
                None => None,
            };
            value.clear();
            let mut output = RecordOutput::new(writer, flowfile, &schema, &mut value)?;
            output.stand_alone();
            output.write(&mut record).map_err(|error| error.at(records.place()))?;
            output.finish()?;
            envelope.send(if field.is_empty() { key } else { own_key.as_deref() }, Some(&value))?;
        }
        Ok(())
    }
}
