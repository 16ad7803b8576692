use std::io::Read;
use std::sync::Arc;

use stoplog_api::PropertyKind::Boolean;
use stoplog_api::{
    FlowFile, ProcessError, Properties, PropertyDescriptor as Property, ServiceDescriptor,
};

use super::codec::{Codec, too_large};
use super::decode::Decoder;
use super::{CODEC_KEY, MAGIC, Marker, SCHEMA_KEY};
use crate::access::{self, SchemaAccess};
use crate::error::Quoted;
use crate::limits::{BLOCK, MOST_VALUES, RECORD_SIZE};
use crate::{
    Formats, Place, ReaderFactory, ReaderService, Record, RecordError, RecordReader, Schema, Stream,
};

const PROPERTIES: &[Property] = &[
    access::strategy(&["embedded-avro-schema", access::BY_NAME, access::BY_TEXT]),
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    super::CACHE_SIZE,
    Property::new("Fast Reader Enabled", Boolean, "No effect.").default("true"),
    access::VERSION,
    access::BRANCH,
    access::REFERENCE_READER,
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.avro.AvroReader",
        description: "Reads an Avro data file or, with a given schema, bare Avro records too.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[ReaderService::INTERFACE],
        enable: Arc::new(|context| {
            Ok(Arc::new(ReaderService(Arc::new(Avro(SchemaAccess::of(&context)?)))))
        }),
    }
}

/// Bytes that are decoded again with more until they suffice.
struct Input {
    stream: Stream,
    bytes: Vec<u8>,
    start: usize,
}

impl Input {
    fn new(stream: Stream) -> Self {
        Self { stream, bytes: Vec::new(), start: 0 }
    }

    /// Says whether there was more.
    fn fill(&mut self) -> Result<bool, RecordError> {
        self.bytes.drain(..std::mem::take(&mut self.start));
        let room =
            (RECORD_SIZE.bytes() as usize).checked_sub(self.bytes.len()).ok_or_else(too_large)?;
        let wanted = self.bytes.len().min(room).max(BLOCK) as u64;
        Ok(self.stream.by_ref().take(wanted).read_to_end(&mut self.bytes)? > 0)
    }

    fn is_at_end(&mut self) -> Result<bool, RecordError> {
        Ok(self.start == self.bytes.len() && !self.fill()?)
    }

    fn decode<T>(
        &mut self,
        mut decode: impl FnMut(&mut Decoder<'_>) -> Result<T, String>,
    ) -> Result<T, RecordError> {
        loop {
            let mut decoder = Decoder::new(&self.bytes[self.start..]);
            let (decoded, is_short) = (decode(&mut decoder), decoder.is_short);
            if decoded.is_ok() {
                self.start = self.bytes.len() - decoder.rest.len();
            }
            if !is_short || !self.fill()? {
                return Ok(decoded?);
            }
        }
    }
}

struct Header {
    schema: Arc<Schema>,
    codec: Codec,
    marker: Marker,
}

struct Avro(SchemaAccess);

impl Avro {
    /// `None` if the content is not a data file.
    fn header(&self, input: &mut Input) -> Result<Option<Header>, RecordError> {
        if input.is_at_end()? || !input.bytes.starts_with(MAGIC) {
            return Ok(None);
        }
        let header = input.decode(|decoder| {
            decoder.take(MAGIC.len())?;
            let entries = decoder.items(|it| Ok((it.bytes()?, it.bytes()?)))?;
            let entry = |key: &str| {
                let found = entries.iter().find(|(name, _)| *name == key.as_bytes());
                found.map(|(_, value)| String::from_utf8_lossy(value))
            };
            let name = entry(CODEC_KEY).unwrap_or(Codec::Null.name().into());
            let codec = Codec::ALL.into_iter().find(|codec| codec.name() == name);
            Ok(Header {
                marker: decoder.array()?,
                schema: self.0.parsed.get(&entry(SCHEMA_KEY).unwrap_or_default())?,
                codec: codec
                    .ok_or_else(|| format!("the codec {} is not supported", Quoted(&name)))?,
            })
        });
        header.map(Some).map_err(|error| error.at("the Avro header"))
    }
}

impl ReaderFactory for Avro {
    fn schema(
        &self,
        flowfile: &FlowFile,
        content: &mut dyn FnMut() -> Result<Stream, ProcessError>,
    ) -> Result<Arc<Schema>, RecordError> {
        if let Some(given) = self.0.given(flowfile)? {
            return Ok(given);
        }
        let no_file =
            || "the content is not an Avro data file; bare records need a schema".to_owned();
        Ok(self.header(&mut Input::new(content()?))?.ok_or_else(no_file)?.schema)
    }

    fn open(
        &self,
        _: &FlowFile,
        schema: &Arc<Schema>,
        content: Stream,
    ) -> Result<Box<dyn RecordReader>, RecordError> {
        let mut input = Input::new(content);
        let header = self.header(&mut input)?;
        if let Some(header) = header.as_ref().filter(|_| self.0.is_given()) {
            self.0.compare(&header.schema, schema);
        }
        let (schema, block) = (schema.clone(), Vec::new());
        Ok(Box::new(Reader { input, header, schema, block, at: 0, left_in_block: 0, number: 0 }))
    }
}

struct Reader {
    input: Input,
    header: Option<Header>,
    schema: Arc<Schema>,
    block: Vec<u8>,
    at: usize,
    left_in_block: usize,
    number: u64,
}

impl Reader {
    fn read_bare(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        if self.input.is_at_end()? {
            return Ok(false);
        }
        self.input.decode(|decoder| {
            let before = decoder.rest.len();
            decoder.record(&self.schema, record)?;
            if decoder.rest.len() < before {
                Ok(true)
            } else {
                Err("the schema holds no data".to_owned())
            }
        })
    }

    fn next(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        let Some(header) = &self.header else { return self.read_bare(record) };
        while self.left_in_block == 0 {
            if self.at < self.block.len() {
                return Err("a block holds more than its records".to_owned().into());
            } else if self.input.is_at_end()? {
                return Ok(false);
            }
            self.left_in_block = self.input.decode(|decoder| {
                let (count, data) = (decoder.length()?, decoder.bytes()?);
                if decoder.array()? != header.marker {
                    return Err("a block does not end with the file's marker".to_owned());
                }
                data.clone_into(&mut self.block);
                Ok(count)
            })?;
            self.at = 0;
            let decompressed = header.codec.decompress(&mut self.block);
            decompressed.map_err(|cause| format!("a block cannot be decompressed: {cause}"))?;
            if self.left_in_block > self.block.len().max(MOST_VALUES) {
                return Err("a block counts more records than it can hold".to_owned().into());
            }
        }
        let mut decoder = Decoder::new(&self.block[self.at..]);
        decoder.record(&header.schema, record)?;
        (self.at, self.left_in_block) =
            (self.block.len() - decoder.rest.len(), self.left_in_block - 1);
        Formats::NONE.conform(record, &self.schema)?;
        Ok(true)
    }
}

impl RecordReader for Reader {
    fn read(&mut self, record: &mut Record) -> Result<bool, RecordError> {
        self.number += 1;
        self.next(record).map_err(|error| error.at(self.place()))
    }

    fn place(&self) -> Place {
        Place::Record(self.number)
    }
}
