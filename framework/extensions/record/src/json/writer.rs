use std::io::Write;
use std::sync::Arc;

use compact_str::format_compact;
use stoplog_api::PropertyKind::{Boolean, Integer, OneOf, Unsupported};
use stoplog_api::{
    ComponentContext, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::lexer::plain_length;
use crate::access::{self, Labels, SchemaAccess, text_of};
use crate::error::in_field;
use crate::limits::{BLOCK, JSON_SIZE};
use crate::{
    Formats, Record, RecordEncoder, RecordError, Schema, Text, Value, WriterFactory, WriterService,
};

const PRETTY: Property =
    Property::new("Pretty Print JSON", Boolean, "Whether each field has its line.")
        .default("false");
const NULLS: Property = Property::new(
    "Suppress Null Values",
    OneOf(&["never-suppress", "always-suppress", "suppress-missing"]),
    "Whether fields that are null, or that the input lacked, are left out.",
)
.default("never-suppress")
.formerly(&["suppress-nulls"]);
const SCIENTIFIC: Property = Property::new(
    "Allow Scientific Notation",
    Boolean,
    "Whether a float or double from Avro may get an exponent. Other numbers keep their spelling.",
)
.default("false");
const GROUPING: Property = Property::new(
    "Output Grouping",
    OneOf(&["output-array", "output-oneline"]),
    "One array, or one object on each line.",
)
.default("output-array")
.formerly(&["output-grouping"]);
const COMPRESSION: Property =
    Property::new("Compression Format", OneOf(&["none", "gzip", "zstd"]), "How to compress it.")
        .default("none")
        .formerly(&["compression-format"]);
const LEVEL: Property = Property::new("Compression Level", Integer(0, 9), "How hard to compress.")
    .default("1")
    .formerly(&["compression-level"]);

const PROPERTIES: &[Property] = &[
    access::TEXT_WRITE_STRATEGY,
    access::WRITER_STRATEGY,
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    access::DATE_FORMAT,
    access::TIME_FORMAT,
    access::TIMESTAMP_FORMAT,
    PRETTY,
    NULLS,
    SCIENTIFIC,
    GROUPING,
    COMPRESSION,
    LEVEL,
    Property::new(
        "Serialized JSON Input Handling",
        OneOf(&["ENABLED", "DISABLED"]),
        "No effect: every record is written by these properties.",
    )
    .default("ENABLED"),
    Property::new(
        "Timestamp Representation",
        Unsupported("timestamps follow 'Timestamp Format', or are milliseconds"),
        "How timestamps are written.",
    )
    .default("AUTO"),
    access::VERSION,
    access::BRANCH,
    access::CACHE,
    access::REFERENCE_READER,
    access::REFERENCE_WRITER,
    access::PROTOCOL_VERSION,
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.json.JsonRecordSetWriter",
        description: "Writes records as JSON objects: in an array, or one on each line.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[WriterService::INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(WriterService(Arc::new(Json::enable(&context)?))))),
    }
}

#[derive(Clone, Copy, Default)]
struct Style {
    is_pretty: bool,
    is_array: bool,
    omits_null: bool,
    omits_missing: bool,
    allows_exponents: bool,
}

struct Json {
    access: SchemaAccess,
    labels: Labels,
    formats: Arc<Formats>,
    style: Style,
    compression: String,
    level: u8,
}

impl Json {
    fn enable(shared: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let context = &**shared;
        let nulls = text_of(context, &NULLS)?;
        let style = Style {
            is_pretty: context.parse_required(PRETTY.name)?,
            is_array: text_of(context, &GROUPING)? == "output-array",
            omits_null: nulls == "always-suppress",
            omits_missing: nulls != "never-suppress",
            allows_exponents: context.parse_required(SCIENTIFIC.name)?,
        };
        if style.is_pretty && !style.is_array {
            return Err(ProcessError::property(PRETTY.name, "it needs 'output-array'"));
        }
        let compression = text_of(context, &COMPRESSION)?;
        let mime_type = match compression.as_str() {
            "gzip" => "application/gzip",
            "zstd" => "application/zstd",
            _ => "application/json",
        };
        Ok(Self {
            access: SchemaAccess::of(shared)?,
            labels: Labels::of(context, mime_type)?,
            formats: Arc::new(Formats::of(context)?),
            style,
            compression,
            level: context.parse_required(LEVEL.name)?,
        })
    }
}

impl WriterFactory for Json {
    fn schema(&self, flowfile: &FlowFile, read: &Arc<Schema>) -> Result<Arc<Schema>, RecordError> {
        self.access.for_writing(flowfile, read)
    }

    fn begin(
        &self,
        _: &FlowFile,
        _: &Arc<Schema>,
        _: &mut Vec<u8>,
    ) -> Result<Box<dyn RecordEncoder>, RecordError> {
        let plain = Encoder { formats: self.formats.clone(), style: self.style, is_empty: true };
        let compressor = match self.compression.as_str() {
            "gzip" => {
                let level = flate2::Compression::new(self.level.into());
                Compressor::Gzip(flate2::write::GzEncoder::new(Vec::new(), level))
            }
            "zstd" => Compressor::Zstd(zstd::Encoder::new(Vec::new(), self.level.into())?),
            _ => return Ok(Box::new(plain)),
        };
        Ok(Box::new(Compressed { plain, text: Vec::new(), compressor }))
    }

    fn attributes<'a>(
        &'a self,
        schema: &'a Schema,
    ) -> Result<Vec<(&'a str, &'a str)>, RecordError> {
        self.labels.attributes(schema)
    }

    fn formats(&self) -> &Formats {
        &self.formats
    }
}

struct Encoder {
    formats: Arc<Formats>,
    style: Style,
    is_empty: bool,
}

impl RecordEncoder for Encoder {
    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        match (self.style.is_array, std::mem::take(&mut self.is_empty)) {
            (true, true) => out.push(b'['),
            (true, false) => out.push(b','),
            (false, true) => {}
            (false, false) => out.push(b'\n'),
        }
        let mut printer = Printer { out, formats: &self.formats, style: self.style, depth: 0 };
        if self.style.is_array {
            printer.space();
        }
        printer.record(record)
    }

    fn stand_alone(&mut self) {
        self.style.is_array = false;
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        if self.style.is_array {
            out.extend(self.is_empty.then_some(b'['));
            out.extend(self.style.is_pretty.then_some(b' '));
            out.push(b']');
        }
        Ok(())
    }
}

enum Compressor {
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

struct Compressed {
    plain: Encoder,
    text: Vec<u8>,
    compressor: Compressor,
}

impl Compressed {
    fn compress(&mut self, is_last: bool, out: &mut Vec<u8>) -> std::io::Result<()> {
        out.append(match &mut self.compressor {
            Compressor::Gzip(gzip) => {
                gzip.write_all(&self.text)?;
                is_last.then(|| gzip.try_finish()).transpose()?;
                gzip.get_mut()
            }
            Compressor::Zstd(zstd) => {
                zstd.write_all(&self.text)?;
                is_last.then(|| zstd.do_finish()).transpose()?;
                zstd.get_mut()
            }
        });
        self.text.clear();
        Ok(())
    }
}

impl RecordEncoder for Compressed {
    fn stand_alone(&mut self) {
        self.plain.stand_alone();
    }

    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        self.plain.write(record, &mut self.text)?;
        if self.text.len() < BLOCK {
            return Ok(());
        }
        self.compress(false, out).map_err(|cause| cause.to_string())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        self.plain.finish(&mut self.text)?;
        self.compress(true, out).map_err(|cause| cause.to_string())
    }
}

/// One value as compact JSON, without the fields that were missing.
pub(crate) fn to_text(value: &Value, formats: &Formats) -> Result<Text, String> {
    let (mut out, style) = (Vec::new(), Style { omits_missing: true, ..Style::default() });
    Printer { out: &mut out, formats, style, depth: 0 }.value(value)?;
    String::from_utf8(out).map(Text::from).map_err(|cause| cause.to_string())
}

/// The pretty form is that of NiFi's JSON library.
struct Printer<'a> {
    out: &'a mut Vec<u8>,
    formats: &'a Formats,
    style: Style,
    depth: usize,
}

impl Printer<'_> {
    #[inline]
    fn raw(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn space(&mut self) {
        if self.style.is_pretty {
            self.out.push(b' ');
        }
    }

    #[inline]
    fn new_line(&mut self) {
        if self.style.is_pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * self.depth, b' ');
        }
    }

    #[inline]
    fn string(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        self.out.push(b'"');
        loop {
            let (plain, others) = rest.split_at(plain_length(rest));
            self.out.extend_from_slice(plain);
            let Some((special, others)) = others.split_first() else { break };
            match special {
                b'"' => self.raw("\\\""),
                b'\\' => self.raw("\\\\"),
                b'\n' => self.raw("\\n"),
                b'\r' => self.raw("\\r"),
                b'\t' => self.raw("\\t"),
                _ => self.raw(&format_compact!("\\u{special:04X}")),
            }
            rest = others;
        }
        self.out.push(b'"');
    }

    fn record(&mut self, record: &Record) -> Result<(), String> {
        let Style { omits_null, omits_missing, .. } = self.style;
        let names = record.schema.fields().iter().map(|field| &field.name);
        self.object(names.zip(&record.values).filter(|(_, value)| match value {
            Value::Null => !omits_null,
            Value::Missing => !omits_missing,
            _ => true,
        }))
    }

    #[inline]
    fn object<'v>(
        &mut self,
        members: impl Iterator<Item = (&'v Text, &'v Value)>,
    ) -> Result<(), String> {
        if self.out.len() as u64 > JSON_SIZE.bytes() {
            return Err(format!("the record would be over {JSON_SIZE} as JSON"));
        }
        let mut before = b'{';
        self.depth += 1;
        for (name, value) in members {
            self.out.push(std::mem::replace(&mut before, b','));
            self.new_line();
            self.string(name);
            if self.style.is_pretty {
                self.raw(" : ")
            } else {
                self.out.push(b':')
            }
            self.value(value).map_err(|cause| in_field(name, cause))?;
        }
        self.depth -= 1;
        if before == b'{' {
            self.out.push(before);
            self.space();
        } else {
            self.new_line();
        }
        self.out.push(b'}');
        Ok(())
    }

    fn array<T>(
        &mut self,
        items: &[T],
        print: impl Fn(&mut Self, &T) -> Result<(), String>,
    ) -> Result<(), String> {
        self.out.push(b'[');
        for (index, item) in items.iter().enumerate() {
            self.out.extend((index > 0).then_some(b','));
            self.space();
            print(self, item)?;
        }
        self.space();
        self.out.push(b']');
        Ok(())
    }

    #[inline]
    fn value(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Missing | Value::Null => self.raw("null"),
            Value::Boolean(truth) => self.raw(if *truth { "true" } else { "false" }),
            Value::Integer(whole) => self.raw(itoa::Buffer::new().format(*whole)),
            Value::Number(text) => self.raw(text),
            Value::String(text) => self.string(text),
            _ => return self.rare_value(value),
        }
        Ok(())
    }

    fn rare_value(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Record(record) => self.record(record)?,
            Value::Map(entries) => {
                self.object(entries.iter().map(|(name, value)| (name, value)))?
            }
            Value::Array(items) => self.array(items, Self::value)?,
            Value::Bytes(bytes) => {
                self.array(bytes, |this, byte| this.value(&Value::Integer((*byte as i8).into())))?;
            }
            Value::Float(number) if !number.is_finite() => self.not_finite((*number).into()),
            Value::Double(number) if !number.is_finite() => self.not_finite(*number),
            Value::Float(it) if self.style.allows_exponents => self.raw(&format_compact!("{it:?}")),
            Value::Double(it) if self.style.allows_exponents => {
                self.raw(&format_compact!("{it:?}"))
            }
            _ if self.formats.pattern_for(value).is_some() => {
                self.string(&self.formats.text(value)?)
            }
            _ => self.raw(&self.formats.text(value)?),
        }
        Ok(())
    }

    /// JSON has no number for these.
    fn not_finite(&mut self, number: f64) {
        let infinity = if number < 0.0 { "-Infinity" } else { "Infinity" };
        self.string(if number.is_nan() { "NaN" } else { infinity });
    }
}
