//! Reading content as JSON, and writing values as NiFi does.

use std::borrow::Cow;

use stoplog_api::{FlowFile, ProcessError, ProcessSession, PropertyDescriptor as Property};
use stoplog_expression::{Json, JsonError, JsonPath};
use stoplog_kit::property::{choice, flag, without_effect};
use stoplog_kit::{Context, bad_input, read_start, without_bom};

/// The most text that is read into memory as one document.
pub(crate) const LARGEST: usize = 32 << 20;
pub(crate) const MEDIA_TYPE: &str = "application/json";
pub(crate) const DESTINATION: &str = "Destination";
pub(crate) const TO_CONTENT: &str = "flowfile-content";
pub(crate) const TO_ATTRIBUTE: &str = "flowfile-attribute";

const AS_EMPTY: &str = "empty string";
pub(crate) const NULL: Property = choice(
    "Null Value Representation",
    &[AS_EMPTY, "the string 'null'"],
    "What a result of null becomes.",
);
pub(crate) const STRING_LENGTH: Property =
    without_effect("Max String Length", "Has no effect, as the whole document has a limit.");
pub(crate) const PRETTY: Property =
    flag("Pretty Print", false, "Whether content is indented.").formerly(&["pretty_print"]);

pub(crate) fn null_text(context: &Context) -> &'static str {
    if context.is(NULL.name, AS_EMPTY) { "" } else { "null" }
}

pub(crate) fn check_path(text: &str) -> Result<(), String> {
    JsonPath::new(text).map(drop).map_err(|cause| cause.to_string())
}

pub(crate) fn read(
    session: &mut dyn ProcessSession,
    flowfile: &FlowFile,
) -> Result<Vec<u8>, ProcessError> {
    match flowfile.size() {
        size if size > LARGEST as u64 => Err(too_large(size)),
        _ => read_start(session, flowfile, LARGEST),
    }
}

pub(crate) fn too_large(size: u64) -> ProcessError {
    ProcessError::OverLimit(format!(
        "{size} bytes of JSON are over the limit of 32 MB for one document"
    ))
}

pub(crate) fn explain(cause: JsonError) -> ProcessError {
    match cause {
        JsonError::Limit(_) => ProcessError::OverLimit(cause.to_string()),
        cause => bad_input(cause),
    }
}

pub(crate) fn text(bytes: &[u8]) -> Result<&str, ProcessError> {
    let bytes = without_bom(bytes);
    std::str::from_utf8(bytes).map_err(|cause| {
        let line = bytes[..cause.valid_up_to()].split(|byte| *byte == b'\n').count();
        bad_input(format!("not valid JSON: line {line} is not UTF-8"))
    })
}

pub(crate) fn parse(bytes: &[u8]) -> Result<Json<'_>, ProcessError> {
    Json::parse_exact(text(bytes)?).map_err(explain)
}

/// Text without its quotes, and anything else as compact JSON.
pub(crate) fn show<'a>(value: &'a Json<'_>, null: &'a str) -> Cow<'a, str> {
    match value {
        Json::Null => null.into(),
        Json::Text(text) => Cow::Borrowed(text),
        other => write(other, false).into(),
    }
}

pub(crate) fn write(value: &Json<'_>, is_pretty: bool) -> String {
    let mut text = String::new();
    if is_pretty {
        indent(value, 0, &mut text)
    } else {
        value.write(&mut text)
    }
    text
}

/// Members get a line each, and the items of an array stay on its line.
fn indent(value: &Json<'_>, depth: usize, out: &mut String) {
    let new_line = |depth, out: &mut String| {
        out.extend(std::iter::once("\n").chain(std::iter::repeat_n("  ", depth)))
    };
    match value {
        Json::Array(items) => {
            out.push('[');
            for (place, item) in items.iter().enumerate() {
                out.push_str(if place == 0 { " " } else { ", " });
                indent(item, depth, out);
            }
            out.push_str(" ]");
        }
        Json::Object(members) if members.is_empty() => out.push_str("{ }"),
        Json::Object(members) => {
            for (place, (name, member)) in members.iter().enumerate() {
                out.push(if place == 0 { '{' } else { ',' });
                new_line(depth + 1, out);
                Json::Text(Cow::Borrowed(name)).write(out);
                out.push_str(" : ");
                indent(member, depth + 1, out);
            }
            new_line(depth, out);
            out.push('}');
        }
        scalar => scalar.write(out),
    }
}
