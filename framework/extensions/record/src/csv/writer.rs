use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use stoplog_api::PropertyKind::{Boolean, OneOf};
use stoplog_api::{
    ComponentContext, FlowFile, ProcessError, Properties, PropertyDescriptor as Property,
    ServiceDescriptor,
};

use super::bytes::{ByteSet, is_padded};
use super::dialect::{self, Dialect, Dialects, Verbatim};
use crate::access::{self, Labels, SchemaAccess};
use crate::error::{Quoted, in_field};
use crate::{
    Formats, Record, RecordEncoder, RecordError, Schema, Value, WriterFactory, WriterService,
};

const HEADER: Property =
    Property::new("Include Header Line", Boolean, "Whether the first row names the columns.")
        .default("true");
const QUOTE_MODE: Property = Property::new(
    "Quote Mode",
    OneOf(&["MINIMAL", "ALL", "NON_NUMERIC", "NONE"]),
    "Which values are put in quotes.",
)
.default("MINIMAL");
const TRAILING: Property =
    Property::new("Include Trailing Delimiter", Boolean, "Whether a separator ends each row.")
        .default("false");

const PROPERTIES: &[Property] = &[
    access::TEXT_WRITE_STRATEGY,
    access::WRITER_STRATEGY,
    access::REGISTRY,
    access::NAME,
    access::TEXT,
    access::DATE_FORMAT,
    access::TIME_FORMAT,
    access::TIMESTAMP_FORMAT,
    dialect::FORMAT,
    dialect::SEPARATOR,
    dialect::RECORD_SEPARATOR,
    dialect::QUOTE,
    dialect::ESCAPE,
    dialect::COMMENT,
    dialect::NULL,
    dialect::TRIM,
    dialect::CHARSET,
    HEADER,
    QUOTE_MODE,
    TRAILING,
    Property::new("CSV Writer", OneOf(&["commons-csv", "fast-csv"]), "No effect.")
        .default("commons-csv")
        .formerly(&["csv-writer"]),
    access::VERSION,
    access::BRANCH,
    access::CACHE,
    access::REFERENCE_READER,
    access::REFERENCE_WRITER,
    access::PROTOCOL_VERSION,
];

pub(crate) fn descriptor() -> ServiceDescriptor {
    ServiceDescriptor {
        type_name: "org.apache.nifi.csv.CSVRecordSetWriter",
        description: "Writes each record as a row of CSV.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        provides: &[WriterService::INTERFACE],
        enable: Arc::new(|context| Ok(Arc::new(WriterService(Arc::new(Csv::enable(&context)?))))),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Minimal,
    All,
    NonNumeric,
    Never,
}

struct Style {
    formats: Formats,
    encoding: &'static Encoding,
    quoting: Quoting,
    has_header: bool,
    has_trailing_separator: bool,
}

struct Csv {
    access: SchemaAccess,
    labels: Labels,
    dialects: Dialects,
    style: Arc<Style>,
}

impl Csv {
    fn enable(shared: &Arc<dyn ComponentContext>) -> Result<Self, ProcessError> {
        let context = &**shared;
        let encoding = dialect::encoding(context)?;
        if encoding.output_encoding() != encoding {
            return Err(ProcessError::property(dialect::CHARSET.name, "UTF-16 cannot be written"));
        }
        let style = Style {
            formats: Formats::of(context)?,
            encoding,
            quoting: match access::text_of(context, &QUOTE_MODE)?.as_str() {
                "ALL" => Quoting::All,
                "NON_NUMERIC" => Quoting::NonNumeric,
                "NONE" => Quoting::Never,
                _ => Quoting::Minimal,
            },
            has_header: context.parse_required(HEADER.name)?,
            has_trailing_separator: context.parse_required(TRAILING.name)?,
        };
        Ok(Self {
            access: SchemaAccess::of(shared)?,
            labels: Labels::of(context, "text/csv")?,
            dialects: Dialects::of(context)?,
            style: Arc::new(style),
        })
    }
}

impl WriterFactory for Csv {
    fn schema(&self, flowfile: &FlowFile, read: &Arc<Schema>) -> Result<Arc<Schema>, RecordError> {
        self.access.for_writing(flowfile, read)
    }

    fn begin(
        &self,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
        out: &mut Vec<u8>,
    ) -> Result<Box<dyn RecordEncoder>, RecordError> {
        let dialect = self.dialects.get(flowfile)?;
        let first = |text: &str| text.bytes().next().unwrap_or(b'\n');
        let (quote, escape) = (dialect.quote, dialect.escape.unwrap_or(dialect.quote));
        let specials =
            [first(&dialect.separator), first(&dialect.line_end), quote, escape, b'\r', b'\n'];
        let mut is_special = [false; 256];
        specials.iter().for_each(|byte| is_special[usize::from(*byte)] = true);
        let is_in_numbers = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
        let numbers_are_plain =
            self.style.quoting != Quoting::All && !dialect.separator.bytes().any(is_in_numbers);
        let style = self.style.clone();
        let is_minimal = style.quoting == Quoting::Minimal;
        let is_verbatim = is_minimal
            && style.encoding == UTF_8
            && !style.has_trailing_separator
            && dialect.line_end.starts_with(['\r', '\n']);
        let mut encoder = Encoder {
            verbatim: is_verbatim.then(|| Verbatim { dialect: dialect.clone() }),
            is_usual: is_minimal && dialect.comment.is_none() && dialect.null.is_none(),
            specials: ByteSet::new(specials),
            dialect,
            style,
            is_special,
            numbers_are_plain,
        };
        if self.style.has_header && !schema.fields().is_empty() {
            let values = schema.fields().iter().map(|it| Value::String(it.name.clone())).collect();
            encoder.write(&Record { schema: schema.clone(), values }, out)?;
        }
        Ok(Box::new(encoder))
    }

    fn attributes<'a>(
        &'a self,
        schema: &'a Schema,
    ) -> Result<Vec<(&'a str, &'a str)>, RecordError> {
        self.labels.attributes(schema)
    }

    fn formats(&self) -> &Formats {
        &self.style.formats
    }
}

struct Encoder {
    dialect: Arc<Dialect>,
    style: Arc<Style>,
    /// The bytes that keep a text from being written as it is.
    is_special: [bool; 256],
    specials: ByteSet<6>,
    numbers_are_plain: bool,
    /// Whether nothing but those bytes and white space can call for quotes.
    is_usual: bool,
    verbatim: Option<Verbatim>,
}

impl Encoder {
    #[inline(always)]
    fn is_bare(&self, text: &[u8]) -> bool {
        let one_by_one =
            || text.iter().fold(false, |any, byte| any | self.is_special[usize::from(*byte)]);
        self.is_usual
            && !is_padded(text)
            && !self.specials.occurs_in(text).unwrap_or_else(one_by_one)
    }

    #[inline(always)]
    fn value(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        match value {
            Value::Missing | Value::Null => {
                out.extend_from_slice(self.dialect.null.as_deref().unwrap_or_default().as_bytes());
            }
            Value::String(text) if self.is_bare(text.as_bytes()) => {
                out.extend_from_slice(text.as_bytes());
            }
            Value::String(text) => return self.text(text, false, out),
            Value::Integer(whole) if self.numbers_are_plain => {
                out.extend_from_slice(itoa::Buffer::new().format(*whole).as_bytes());
            }
            Value::Number(text) if self.numbers_are_plain => out.extend_from_slice(text.as_bytes()),
            _ => {
                let is_number = matches!(
                    value,
                    Value::Integer(_) | Value::Number(_) | Value::Float(_) | Value::Double(_)
                );
                return self.text(&self.style.formats.text(value)?, is_number, out);
            }
        }
        Ok(())
    }

    fn text(&self, text: &str, is_number: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let dialect = &*self.dialect;
        let text = if dialect.trims { text.trim_ascii() } else { text };
        let bytes = text.as_bytes();
        let wants_quotes = match self.style.quoting {
            Quoting::All => true,
            Quoting::NonNumeric => !is_number,
            Quoting::Never => false,
            Quoting::Minimal => {
                text.trim_ascii().len() != text.len()
                    || dialect.comment.is_some() && bytes.first() == dialect.comment.as_ref()
                    || dialect.null.as_deref() == Some(text)
            }
        };
        if !wants_quotes && !bytes.iter().any(|byte| self.is_special[usize::from(*byte)]) {
            out.extend_from_slice(bytes);
            return Ok(());
        }
        if self.style.quoting == Quoting::Never {
            return self.escaped(text, out);
        }
        let needs_quotes =
            |byte: &u8| self.is_special[usize::from(*byte)] && Some(*byte) != dialect.escape;
        let quote = (wants_quotes || bytes.iter().any(needs_quotes)).then_some(dialect.quote);
        // An escape character is doubled only where a reader would take it for one.
        let doubled = dialect.escape.filter(|escape| {
            bytes.last() == Some(escape)
                || !dialect.has_plain_escape(text, true)
                || bytes.windows(2).any(|pair| pair == [*escape, dialect.quote])
        });
        out.extend(quote);
        let mut from = 0;
        for at in memchr::memchr2_iter(dialect.quote, doubled.unwrap_or(dialect.quote), bytes) {
            out.extend_from_slice(&bytes[from..=at]);
            from = at;
        }
        out.extend_from_slice(&bytes[from..]);
        out.extend(quote);
        Ok(())
    }

    fn escaped(&self, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
        let (dialect, bytes) = (&*self.dialect, text.as_bytes());
        let refuse = || format!("{} needs quotes, but 'Quote Mode' is NONE", Quoted(text));
        if text.contains(['\r', '\n']) {
            return Err(refuse());
        }
        for (at, &byte) in bytes.iter().enumerate() {
            if Some(byte) == dialect.escape
                || at == 0 && byte == dialect.quote
                || bytes[at..].starts_with(dialect.separator.as_bytes())
            {
                out.push(dialect.escape.ok_or_else(refuse)?);
            }
            out.push(byte);
        }
        Ok(())
    }

    fn transcode(&self, out: &mut Vec<u8>, start: usize) -> Result<(), String> {
        let (encoding, row) = (self.style.encoding, out.split_off(start));
        let row = String::from_utf8_lossy(&row);
        let (bytes, _, is_lossy) = encoding.encode(&row);
        if is_lossy {
            let is_lost = |c: char| encoding.encode(c.encode_utf8(&mut [0; 4])).2;
            let lost = row.matches(is_lost).next().unwrap_or_default();
            return Err(format!("{} cannot be written in {}", Quoted(lost), encoding.name()));
        }
        out.extend_from_slice(&bytes);
        Ok(())
    }
}

impl RecordEncoder for Encoder {
    fn write(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        let (start, separator) = (out.len(), self.dialect.separator.as_bytes());
        for (field, value) in record.schema.fields().iter().zip(&record.values) {
            self.value(value, out).map_err(|cause| in_field(&field.name, cause))?;
            match separator {
                [byte] => out.push(*byte),
                _ => out.extend_from_slice(separator),
            }
        }
        // A row of separators alone would be read as a blank one.
        let is_blank = out.len() - start == separator.len() * record.values.len();
        if !self.style.has_trailing_separator && !record.values.is_empty() {
            out.truncate(out.len() - separator.len());
        }
        if is_blank && self.style.quoting != Quoting::Never {
            out.splice(start..start, [self.dialect.quote; 2]);
        }
        out.extend_from_slice(self.dialect.line_end.as_bytes());
        if self.style.encoding == UTF_8 { Ok(()) } else { self.transcode(out, start) }
    }

    fn verbatim(&self) -> Option<&Verbatim> {
        self.verbatim.as_ref()
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<(), String> {
        Ok(())
    }
}
