use std::sync::Arc;

use stoplog_api::PropertyKind::{Integer, OneOf};
use stoplog_api::{
    ComponentContext, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::codec::Codec;
use super::{CODEC_KEY, MAGIC, Marker, SCHEMA_KEY, encode};
use crate::access::{self, Labels, SchemaAccess, text_of};
use crate::limits::BLOCK;
use crate::{Record, RecordEncoder, RecordError, Schema, WriterFactory, WriterService};

const MIME_TYPE: &str = "application/avro-binary";
const EMBEDDED: &str = "avro-embedded";
const STRATEGY: Property =
    access::write_strategy(&[EMBEDDED, access::NO_SCHEMA, access::BY_NAME, access::IN_ATTRIBUTE]);
const COMPRESSION: Property = Property::new(
    "Compression Format",
    OneOf(&["NONE", "DEFLATE", "SNAPPY", "ZSTANDARD"]),
    "How the blocks of a data file are compressed.",
)
.default("NONE")
.formerly(&["compression-format"]);

const PROPERTIES: &[Property] = &[
    STRATEGY,
    access::WRITER_STRATEGY,
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    COMPRESSION,
    super::CACHE_SIZE,
    Property::new("Encoder Pool Size", Integer(0, i64::MAX), "No effect.")
        .default("32")
        .expressions()
        .formerly(&["encoder-pool-size"]),
    access::VERSION,
    access::BRANCH,
    access::CACHE,
    access::REFERENCE_READER,
    access::REFERENCE_WRITER,
    access::PROTOCOL_VERSION,
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.avro.AvroRecordSetWriter",
        description: "Writes an Avro data file or, unless the schema is embedded, bare records.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[WriterService::INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(WriterService(Arc::new(Avro::enable(&context)?))))),
    }
}

struct Avro {
    access: SchemaAccess,
    labels: Labels,
    /// That of the data file, if one is written.
    codec: Option<Codec>,
}

impl Avro {
    fn enable(shared: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let (context, name) = (&**shared, text_of(&**shared, &COMPRESSION)?);
        let codec = Codec::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(&name));
        Ok(Self {
            access: SchemaAccess::of(shared)?,
            labels: Labels::of(context, MIME_TYPE)?,
            codec: (text_of(context, &STRATEGY)? == EMBEDDED).then(|| codec.unwrap_or(Codec::Null)),
        })
    }
}

impl WriterFactory for Avro {
    fn schema(&self, flowfile: &FlowFile, read: &Arc<Schema>) -> Result<Arc<Schema>, RecordError> {
        self.access.for_writing(flowfile, read)
    }

    fn begin(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        out: &mut Vec<u8>,
    ) -> Result<Box<dyn RecordEncoder>, RecordError> {
        match self.codec {
            Some(codec) => DataFiles(codec).begin(flowfile, schema, out),
            None => Ok(Box::new(Bare)),
        }
    }

    fn attributes<'a>(
        &'a self,
        schema: &'a Schema,
    ) -> Result<Vec<(&'a str, &'a str)>, RecordError> {
        self.labels.attributes(schema)
    }
}

/// Writes data files with the records' own schema.
struct DataFiles(Codec);

impl WriterService {
    /// A writer of Avro data files, for a processor that has no property for one. `None` if the
    /// compression is not one of AvroRecordSetWriter's.
    pub fn avro(compression: &str) -> Option<Self> {
        let name = if compression == "NONE" { Codec::Null.name() } else { compression };
        let codec = Codec::ALL.into_iter().find(|codec| codec.name().eq_ignore_ascii_case(name))?;
        Some(Self(Arc::new(DataFiles(codec))))
    }
}

impl WriterFactory for DataFiles {
    fn schema(&self, _: &FlowFile, read: &Arc<Schema>) -> Result<Arc<Schema>, RecordError> {
        Ok(read.clone())
    }

    fn begin(
        &self,
        _: &FlowFile,
        schema: &Arc<Schema>,
        out: &mut Vec<u8>,
    ) -> Result<Box<dyn RecordEncoder>, RecordError> {
        let (codec, marker) = (self.0, fastrand::u128(..).to_le_bytes());
        out.extend(MAGIC);
        encode::long(2, out);
        for text in [SCHEMA_KEY, schema.to_avro()?, CODEC_KEY, codec.name()] {
            encode::bytes(text.as_bytes(), out);
        }
        out.push(0);
        out.extend(marker);
        Ok(Box::new(DataFile { codec, marker, block: Vec::with_capacity(1024), count: 0 }))
    }

    fn attributes<'a>(&'a self, _: &'a Schema) -> Result<Vec<(&'a str, &'a str)>, RecordError> {
        Ok(vec![(FlowFile::MIME_TYPE, MIME_TYPE)])
    }
}

struct Bare;

impl RecordEncoder for Bare {
    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        encode::record(record, out)
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<(), String> {
        Ok(())
    }
}

struct DataFile {
    codec: Codec,
    marker: Marker,
    block: Vec<u8>,
    count: usize,
}

impl RecordEncoder for DataFile {
    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        encode::record(record, &mut self.block)?;
        self.count += 1;
        if self.block.len().max(self.count) < BLOCK { Ok(()) } else { self.finish(out) }
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        if self.count > 0 {
            self.codec.compress(&mut self.block).map_err(|cause| cause.to_string())?;
            encode::long(std::mem::take(&mut self.count) as i64, out);
            encode::bytes(&self.block, out);
            out.extend(self.marker);
            self.block.clear();
        }
        Ok(())
    }
}
