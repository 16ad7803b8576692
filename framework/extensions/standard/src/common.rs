//! What several of the processors share.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use stoplog_api::{
    ComponentContext, FlowFile, LogLevel, ProcessError, ProcessSession, PropertyDescriptor,
    PropertyKind, PropertyValue,
};
use stoplog_expression::JavaRegex;

pub(crate) const SUCCESS: &str = "success";

/// How many FlowFiles a processor that works on attributes takes in one trigger.
pub(crate) const ATTRIBUTE_BATCH: usize = 256;

pub(crate) const COUNT: PropertyKind = PropertyKind::Integer(1, i32::MAX as i64);

pub(crate) const CHARACTER_SET: PropertyDescriptor = PropertyDescriptor::new(
    "Character Set",
    PropertyKind::Unsupported("text is always UTF-8"),
    "The encoding of the content's text.",
)
.default("UTF-8")
.formerly(&["character-set"]);

pub(crate) type Value = Arc<dyn PropertyValue>;

/// A property's regular expression, which must match all of a text.
pub(crate) struct Pattern {
    property: &'static str,
    regex: JavaRegex,
}

impl Pattern {
    pub(crate) fn new(property: &'static str, text: &str) -> Result<Self, ProcessError> {
        let regex =
            JavaRegex::new(text).map_err(|cause| ProcessError::property(property, cause))?;
        Ok(Self { property, regex })
    }

    pub(crate) fn of(
        context: &dyn ComponentContext,
        property: &'static str,
    ) -> Result<Option<Self>, ProcessError> {
        context.parse::<String>(property)?.map(|text| Self::new(property, &text)).transpose()
    }

    pub(crate) fn matches(&self, text: &str) -> Result<bool, ProcessError> {
        self.regex.matches(text).map_err(|cause| ProcessError::property(self.property, cause))
    }
}

/// Shows users' text so that it cannot end a log line, steer a terminal or reorder its neighbours.
pub(crate) struct Escaped<T>(pub(crate) T);

struct Escaping<'a, 'b>(&'a mut fmt::Formatter<'b>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        let is_active = |c: char| {
            c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        };
        while let Some((at, active)) = text.char_indices().find(|(_, c)| is_active(*c)) {
            write!(self.0, "{}{}", &text[..at], active.escape_default())?;
            text = &text[at + active.len_utf8()..];
        }
        self.0.write_str(text)
    }
}

impl<T: Display> Display for Escaped<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(formatter), "{}", self.0)
    }
}

pub(crate) fn uuid(flowfile: &FlowFile) -> &str {
    flowfile.attribute(FlowFile::UUID).unwrap_or_default()
}

/// Penalizes and requeues one FlowFile, where an error would do so to its whole batch. If no
/// later try could help, the error is left to the engine, which takes the FlowFile out of the way.
pub(crate) fn try_later(
    context: &dyn ComponentContext,
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    cause: ProcessError,
) -> Result<(), ProcessError> {
    if matches!(cause, ProcessError::TooLarge(_) | ProcessError::OverLimit(_)) {
        return Err(cause);
    }
    let (uuid, cause) = (uuid(&flowfile), Escaped(cause));
    context.log(LogLevel::Error, &format_args!("FlowFile {uuid} will be tried again: {cause}"));
    session.penalize(&mut flowfile);
    session.requeue(flowfile)
}

/// Evaluates a property, naming it in any error.
pub(crate) fn evaluate<'a>(
    name: &str,
    value: &'a Value,
    flowfile: Option<&'a FlowFile>,
) -> Result<std::borrow::Cow<'a, str>, ProcessError> {
    value.evaluate(flowfile).map_err(|cause| match cause {
        ProcessError::Property { .. } | ProcessError::OverLimit(_) => cause,
        cause => ProcessError::property(name, cause),
    })
}
