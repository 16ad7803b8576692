use std::fmt::{self, Display};
use std::io::Read;
use std::sync::Arc;

use jiff::Timestamp;
use stoplog_api::PropertyKind::{Boolean, OneOf, Regex, Text};
use stoplog_api::{
    Activation, ComponentContext, FlowFile, LogLevel, Millis, ProcessContext, ProcessError,
    ProcessSession, Processor, ProcessorDescriptor, Properties, PropertyDescriptor as Property,
    RelationshipDescriptor,
};
use stoplog_kit::property::{CHARACTER_SET, without_effect};
use stoplog_kit::{Escaped, Pattern, SUCCESS, Value, evaluate, try_later, uuid};

use crate::ATTRIBUTE_BATCH;

const LEVEL: &str = "Log Level";
const PAYLOAD: &str = "Log Payload";
const LOG_LIST: &str = "Attributes to Log";
const LOG_REGEX: &str = "Attributes to Log Regular Expression";
const IGNORE_LIST: &str = "Attributes to Ignore";
const IGNORE_REGEX: &str = "Attributes to Ignore Regular Expression";
const FLOWFILE_PROPERTIES: &str = "Log FlowFile Properties";
const FORMAT: &str = "Output Format";
const PREFIX: &str = "Log Prefix";
const LINE_PER_ATTRIBUTE: &str = "Line per Attribute";

/// How many bytes of a payload, a name or a value are logged.
const LONGEST_TEXT: usize = 64 * 1024;

const PROPERTIES: &[Property] = &[
    Property::new(LEVEL, OneOf(&["trace", "debug", "info", "warn", "error"]), "The log's level.")
        .required()
        .default("info"),
    Property::new(PAYLOAD, Boolean, "Whether the first 64 KB of the content are logged too.")
        .required()
        .default("false"),
    Property::new(LOG_LIST, Text, "Only these names, separated by commas, are logged."),
    Property::new(LOG_REGEX, Regex, "Only names that match are logged.")
        .default(".*")
        .formerly(&["attributes-to-log-regex"]),
    Property::new(IGNORE_LIST, Text, "These names, separated by commas, are left out."),
    Property::new(IGNORE_REGEX, Regex, "Names that match are left out.")
        .formerly(&["attributes-to-ignore-regex"]),
    Property::new(FLOWFILE_PROPERTIES, Boolean, "Whether the dates and the size are logged.")
        .required()
        .default("true"),
    Property::new(FORMAT, OneOf(&[LINE_PER_ATTRIBUTE, "Single Line"]), "The message's layout.")
        .required()
        .default(LINE_PER_ATTRIBUTE),
    Property::new(PREFIX, Text, "Text that marks this processor's messages.")
        .formerly(&["Log prefix"])
        .expressions(),
    CHARACTER_SET,
    without_effect("FlowFiles To Log", "The C++ agent's batch size. It has no effect."),
    without_effect("Maximum Payload Line Length", "The C++ agent's width. It has no effect."),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.LogAttribute",
        description: "Writes each FlowFile's attributes to the log.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| vec![RelationshipDescriptor::new(SUCCESS, "Every logged FlowFile.")],
        activation: Activation::Input,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(LogAttribute::start(context)?))),
    }
}

struct LogAttribute {
    context: Arc<dyn ProcessContext>,
    level: LogLevel,
    logged: Vec<String>,
    logged_pattern: Option<Pattern>,
    ignored: Vec<String>,
    ignored_pattern: Option<Pattern>,
    prefix: Option<Value>,
    with_payload: bool,
    with_properties: bool,
    line_per_attribute: bool,
}

impl LogAttribute {
    fn start(context: Arc<dyn ProcessContext>) -> Result<Self, ProcessError> {
        let properties: &dyn ComponentContext = &*context;
        let list = |property| -> Result<Vec<String>, ProcessError> {
            let text = properties.parse::<String>(property)?.unwrap_or_default();
            let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
            Ok(names.map(str::to_owned).collect())
        };
        Ok(Self {
            level: match &*properties.parse_required::<String>(LEVEL)? {
                "trace" => LogLevel::Trace,
                "debug" => LogLevel::Debug,
                "warn" => LogLevel::Warn,
                "error" => LogLevel::Error,
                _ => LogLevel::Info,
            },
            logged: list(LOG_LIST)?,
            logged_pattern: Pattern::of(properties, LOG_REGEX)?,
            ignored: list(IGNORE_LIST)?,
            ignored_pattern: Pattern::of(properties, IGNORE_REGEX)?,
            prefix: properties.property(PREFIX),
            with_payload: properties.parse_required(PAYLOAD)?,
            with_properties: properties.parse_required(FLOWFILE_PROPERTIES)?,
            line_per_attribute: properties.parse_required::<String>(FORMAT)? == LINE_PER_ATTRIBUTE,
            context,
        })
    }

    /// A name on which a pattern gives up is left out, since it may be one that was to be hidden.
    fn is_logged(&self, name: &str) -> bool {
        let gives = |pattern: &Option<Pattern>, wanted| {
            pattern.as_ref().is_none_or(|pattern| pattern.matches(name).ok() == Some(wanted))
        };
        (self.logged.is_empty() || self.logged.iter().any(|listed| listed == name))
            && !self.ignored.iter().any(|listed| listed == name)
            && gives(&self.logged_pattern, true)
            && gives(&self.ignored_pattern, false)
    }
}

impl Processor for LogAttribute {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut payload = Vec::new();
        for flowfile in session.get_batch(ATTRIBUTE_BATCH)? {
            let prefix = self.prefix.as_ref().map(|text| evaluate(PREFIX, text, Some(&flowfile)));
            let prefix = match prefix.transpose() {
                Ok(prefix) => prefix.unwrap_or_default(),
                Err(cause) => {
                    try_later(&*self.context, session, flowfile, cause)?;
                    continue;
                }
            };
            if self.with_payload {
                payload.clear();
                session.read(&flowfile)?.take(LONGEST_TEXT as u64).read_to_end(&mut payload)?;
            }
            let (prefix, payload) = (prefix.trim(), &payload[..]);
            self.context
                .log_every(self.level, &Message { of: self, flowfile: &flowfile, prefix, payload });
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }
}

/// Formatted only if its level is logged.
struct Message<'a> {
    of: &'a LogAttribute,
    flowfile: &'a FlowFile,
    prefix: &'a str,
    payload: &'a [u8],
}

/// The start of a text, and how much of it is left out.
struct Excerpt<'a>(&'a str, u64);

fn excerpt(text: &str) -> Excerpt<'_> {
    let end = text.floor_char_boundary(LONGEST_TEXT);
    Excerpt(&text[..end], (text.len() - end) as u64)
}

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(self.0).fmt(f)?;
        if self.1 > 0 { write!(f, "… ({} more bytes)", self.1) } else { Ok(()) }
    }
}

fn date(millis: Millis) -> String {
    Timestamp::from_millisecond(millis as i64).map_or(millis.to_string(), |date| date.to_string())
}

impl Message<'_> {
    fn properties(&self) -> Vec<(&str, String)> {
        let flowfile = self.flowfile;
        let all = [
            ("entryDate", date(flowfile.entry_date)),
            ("lineageStartDate", date(flowfile.lineage_start_date)),
            ("fileSize", flowfile.size().to_string()),
        ];
        all.into_iter().filter(|_| self.of.with_properties).collect()
    }
}

impl Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let properties = self.properties();
        let properties = properties.iter().map(|(name, value)| (*name, value.as_str()));
        let attributes = self.flowfile.attributes.iter().filter(|pair| self.of.is_logged(pair.0));
        let prefix = excerpt(self.prefix).to_string();
        write!(f, "logging for FlowFile {}", uuid(self.flowfile))?;
        if self.of.line_per_attribute {
            let entry = |f: &mut fmt::Formatter<'_>, (name, value)| {
                write!(f, "\nKey: '{}'\n\tValue: '{}'", excerpt(name), excerpt(value))
            };
            write!(f, "\n-----{prefix:-^40}-----")?;
            f.write_str(if self.of.with_properties { "\nFlowFile Properties" } else { "" })?;
            properties.into_iter().try_for_each(|pair| entry(f, pair))?;
            f.write_str("\nFlowFile Attribute Map Content")?;
            attributes.into_iter().try_for_each(|pair| entry(f, pair))?;
            write!(f, "\n-----{prefix:-^40}-----")?;
        } else {
            write!(f, "{}{prefix}: {{", if prefix.is_empty() { "" } else { " " })?;
            for (index, (name, value)) in properties.chain(attributes).enumerate() {
                let comma = if index == 0 { "" } else { ", " };
                write!(f, "{comma}{}={}", excerpt(name), excerpt(value))?;
            }
            f.write_str("}")?;
        }
        if self.of.with_payload {
            let text = String::from_utf8_lossy(self.payload);
            let left_out = self.flowfile.size() - self.payload.len() as u64;
            let gap = if self.of.line_per_attribute { '\n' } else { ' ' };
            write!(f, "{gap}Payload: '{}'", Excerpt(&text, left_out))?;
        }
        Ok(())
    }
}
