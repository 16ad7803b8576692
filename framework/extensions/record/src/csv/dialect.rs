//! The characters that give a CSV file its structure.

use std::sync::Arc;

use encoding_rs::Encoding;
use stoplog_api::PropertyKind::{Boolean, OneOf, Text};
use stoplog_api::{
    ComponentContext, FlowFile, ProcessError, PropertyDescriptor as Property, PropertyValue,
};

use crate::access::text_of;

pub(super) const FORMAT: Property = Property::new(
    "CSV Format",
    OneOf(&["custom", "rfc-4180", "excel", "tdf"]),
    "A preset, or `custom` for the next seven properties. Presets have no escape character.",
)
.default("custom");
pub(super) const SEPARATOR: Property =
    Property::new("Value Separator", Text, "What is between fields; `\\t` is a tab.")
        .default(",")
        .expressions();
pub(super) const RECORD_SEPARATOR: Property = Property::new(
    "Record Separator",
    Text,
    "What ends a row that is written. A reader takes LF, CRLF and CR alike.",
)
.default("\\n");
pub(super) const QUOTE: Property =
    Property::new("Quote Character", Text, "What encloses a field.").default("\"").expressions();
pub(super) const ESCAPE: Property = Property::new(
    "Escape Character",
    Text,
    "Makes a quote, a separator or itself plain text. Empty for none.",
)
.default("\\")
.expressions();
pub(super) const COMMENT: Property =
    Property::new("Comment Marker", Text, "What begins a line that is not data.").expressions();
pub(super) const NULL: Property = Property::new("Null String", Text, "What stands for null.");
pub(super) const TRIM: Property =
    Property::new("Trim Fields", Boolean, "Whether white space around a value is removed.")
        .default("true");
pub(super) const CHARSET: Property =
    Property::new("Character Set", Text, "The encoding, such as `windows-1252`.")
        .default("UTF-8")
        .formerly(&["csvutils-character-set"]);

#[derive(Clone)]
pub(super) struct Dialect {
    pub(super) separator: crate::Text,
    pub(super) line_end: crate::Text,
    pub(super) quote: u8,
    pub(super) escape: Option<u8>,
    pub(super) comment: Option<u8>,
    pub(super) null: Option<crate::Text>,
    pub(super) trims: bool,
    /// The bytes at which a field without quotes may end, or need a closer look.
    pub(super) is_special: [bool; 256],
}

/// The rows of CSV that a writer would spell just as they are, and how it ends them.
pub struct Verbatim {
    /// Rows qualify if they have no quote, no escape and no white space around a value.
    pub(super) dialect: Arc<Dialect>,
}

fn unescape(text: &str) -> crate::Text {
    let code = text.strip_prefix("\\u").and_then(|hex| u32::from_str_radix(hex, 16).ok());
    match code.and_then(char::from_u32) {
        Some(character) => [character].into_iter().collect(),
        None => text.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r").into(),
    }
}

pub(super) fn encoding(context: &dyn ComponentContext) -> Result<&'static Encoding, ProcessError> {
    let name = text_of(context, &CHARSET)?;
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or_else(|| ProcessError::property(CHARSET.name, format!("'{name}' is not known")))
}

/// A service's dialect, parts of which may depend on the FlowFile.
pub(super) struct Dialects {
    pub(super) base: Arc<Dialect>,
    /// Separator, quote, escape and comment, if one of them holds an expression.
    varying: Option<[Option<Arc<dyn PropertyValue>>; 4]>,
}

impl Dialects {
    pub(super) fn of(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let format = text_of(context, &FORMAT)?;
        let mut base = Dialect {
            separator: if format == "tdf" { "\t" } else { "," }.into(),
            line_end: "\r\n".into(),
            quote: b'"',
            escape: None,
            comment: None,
            null: None,
            trims: false,
            is_special: [false; 256],
        };
        let mut varying = None;
        if format == "custom" {
            base.line_end = unescape(&text_of(context, &RECORD_SEPARATOR)?);
            base.null = context.parse::<String>(NULL.name)?.map(|text| unescape(&text));
            base.trims = context.parse_required(TRIM.name)?;
            let values = [SEPARATOR, QUOTE, ESCAPE, COMMENT].map(|it| context.property(it.name));
            match values.iter().flatten().all(|value| value.constant().is_some()) {
                true => base.customize(&values, None)?,
                false => varying = Some(values),
            }
        }
        base.mark_special();
        Ok(Self { base: Arc::new(base), varying })
    }

    pub(super) fn get(&self, flowfile: &FlowFile) -> Result<Arc<Dialect>, ProcessError> {
        let Some(values) = &self.varying else { return Ok(self.base.clone()) };
        let mut dialect = Dialect::clone(&self.base);
        dialect.customize(values, Some(flowfile))?;
        dialect.mark_special();
        Ok(Arc::new(dialect))
    }
}

impl Dialect {
    fn customize(
        &mut self,
        [separator, quote, escape, comment]: &[Option<Arc<dyn PropertyValue>>; 4],
        flowfile: Option<&FlowFile>,
    ) -> Result<(), ProcessError> {
        let text = |value: &Option<Arc<dyn PropertyValue>>| {
            let text = value.as_ref().map(|value| value.evaluate(flowfile)).transpose()?;
            Ok::<_, ProcessError>(unescape(&text.unwrap_or_default()))
        };
        let character = |value, property: &Property| match text(value)?.as_bytes() {
            [] => Ok(None),
            [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
            b"\\\\" => Ok(Some(b'\\')),
            _ => Err(ProcessError::property(property.name, "it must be one ASCII character")),
        };
        let empty = || ProcessError::property(QUOTE.name, "it must not be empty");
        self.quote = character(quote, &QUOTE)?.ok_or_else(empty)?;
        self.escape = character(escape, &ESCAPE)?.filter(|escape| *escape != self.quote);
        self.comment = character(comment, &COMMENT)?;
        self.separator = text(separator)?;
        let taken = [Some(b'\r'), Some(b'\n'), Some(self.quote), self.escape];
        if self.separator.is_empty() || self.separator.bytes().any(|it| taken.contains(&Some(it))) {
            let reason = "it must not be empty, nor hold a line end, the quote or the escape";
            return Err(ProcessError::property(SEPARATOR.name, reason));
        }
        Ok(())
    }

    /// Whether a row without quotes and escapes means the same in both, and holds no null.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.separator, self.quote, self.escape) == (&other.separator, other.quote, other.escape)
            && [self, other].iter().all(|it| it.comment.is_none() && it.null.is_none())
    }

    fn mark_special(&mut self) {
        self.is_special = [false; 256];
        let special = [self.separator.bytes().next(), self.escape, Some(b'\r'), Some(b'\n')];
        special.into_iter().flatten().for_each(|byte| self.is_special[usize::from(byte)] = true);
    }

    /// The length of what an escape character before `rest` makes plain, or 0 if it is itself.
    #[inline]
    pub(super) fn escaped(&self, rest: &[u8], is_quoted: bool) -> usize {
        match rest.first() {
            Some(&next) if next == self.quote || Some(next) == self.escape => 1,
            _ if !is_quoted && rest.starts_with(self.separator.as_bytes()) => self.separator.len(),
            _ => 0,
        }
    }

    /// Whether some escape character in `text` escapes nothing, as in `\\server\share`. Its
    /// writer then did not double them.
    pub(super) fn has_plain_escape(&self, text: &str, is_quoted: bool) -> bool {
        let (Some(escape), mut rest) = (self.escape, text.as_bytes()) else { return false };
        while let Some(at) = memchr::memchr(escape, rest) {
            match self.escaped(&rest[at + 1..], is_quoted) {
                0 => return true,
                length => rest = &rest[at + 1 + length..],
            }
        }
        false
    }

    /// A field's text without its escapes and doubled quotes.
    pub(super) fn unescape(&self, raw: &str, is_quoted: bool) -> String {
        let (bytes, keeps_pairs) = (raw.as_bytes(), self.has_plain_escape(raw, is_quoted));
        let (mut text, mut from, mut at) = (String::with_capacity(raw.len()), 0, 0);
        while let Some(&byte) = bytes.get(at) {
            let is_escape = Some(byte) == self.escape;
            let length = match is_escape {
                true => self.escaped(&bytes[at + 1..], is_quoted),
                false => usize::from(is_quoted && byte == self.quote),
            };
            if length > 0 && !(is_escape && keeps_pairs && bytes[at + 1] == byte) {
                text.push_str(&raw[from..at]);
                from = at + 1;
            }
            at += 1 + length;
        }
        text + &raw[from..]
    }
}
