//! How each type of field is read from a node and written.

use std::collections::BTreeMap;

use serde_yaml::{Mapping, Value};
use stoplog_api::flow::{
    BackoffMechanism, BulletinLevel, Choice, ConnectableType, ExecutionNode,
    LoadBalanceCompression, LoadBalanceStrategy, OtherFields, Prioritizer, PropertyValues,
    ScheduledState, SchedulingStrategy,
};
use stoplog_api::{DataSize, TimePeriod};

use crate::diagnostics::Report;
use crate::tree::{Body, Entry, Meaning, Node, without_point};
use crate::wording::Quoted;

pub(super) trait FieldValue: Sized + PartialEq {
    /// Whether `null` is a value like any other, and so does not leave the field unset.
    const IS_TEXT: bool = false;

    /// The value, or `None` once the mistake has been reported.
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self>;

    fn write(&self) -> Value;

    /// Replaces the value unless the node is empty or mistaken.
    fn update(&mut self, node: &Node<'_>, report: &mut Report) {
        let unset = if Self::IS_TEXT { node.is_blank() } else { node.is_null() };
        if !unset && let Some(value) = Self::read(node, report) {
            *self = value;
        }
    }
}

impl FieldValue for String {
    const IS_TEXT: bool = true;

    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        node.text(report).map(str::to_owned)
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

impl<T: FieldValue> FieldValue for Option<T> {
    const IS_TEXT: bool = T::IS_TEXT;

    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        T::read(node, report).map(Some)
    }

    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }
}

impl<T: FieldValue> FieldValue for Vec<T> {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        Some(node.items().iter().filter_map(|item| T::read(item, report)).collect())
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }
}

/// Parses a scalar. The error is a message and perhaps a suggestion.
fn parse<T>(
    node: &Node<'_>,
    report: &mut Report,
    parse: impl FnOnce(&str, &Report) -> Result<T, (String, Option<String>)>,
) -> Option<T> {
    let parsed = parse(node.text(report)?.trim(), report);
    parsed.map_err(|(message, help)| report.add(node.span, message, help)).ok()
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl FieldValue for $type {
            fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
                parse(node, report, |text, _| without_point(text).parse().map_err(|_| {
                    let (min, max) = (Self::MIN, Self::MAX);
                    let help = (text.parse::<i128>().is_err()).then(|| "write digits only".into());
                    (format!("{} is not a whole number from {min} to {max}", Quoted(text)), help)
                }))
            }

            fn write(&self) -> Value {
                (*self).into()
            }
        }
    )+};
}

macro_rules! units {
    ($($type:ty),+) => {$(
        impl FieldValue for $type {
            fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
                parse(node, report, |text, _| text.parse().map_err(|e| (format!("{e}"), None)))
            }

            fn write(&self) -> Value {
                self.to_string().into()
            }
        }
    )+};
}

macro_rules! choices {
    ($($type:ty => $noun:literal,)+) => {$(
        impl FieldValue for $type {
            fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
                parse(node, report, |text, report| Self::named(text).map_err(|_| {
                    let known = Self::ALL.iter().map(|value| value.short_name());
                    let short = stoplog_api::ExtensionRegistry::short_name(text);
                    let help = report.speller.help(short, known);
                    (format!("there is no {} {}", $noun, Quoted(text)), help)
                }))
            }

            fn write(&self) -> Value {
                self.short_name().into()
            }
        }
    )+};
}

integers!(u32, u64, i64);
units!(DataSize, TimePeriod);
choices! {
    BackoffMechanism => "back-off mechanism",
    BulletinLevel => "bulletin level",
    ConnectableType => "type of end",
    ExecutionNode => "execution node",
    LoadBalanceCompression => "load-balance compression",
    LoadBalanceStrategy => "load-balance strategy",
    Prioritizer => "prioritizer",
    ScheduledState => "scheduled state",
    SchedulingStrategy => "scheduling strategy",
}

impl FieldValue for f64 {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        parse(node, report, |text, _| {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| (format!("{} is not a number", Quoted(text)), None))
        })
    }

    fn write(&self) -> Value {
        let whole = *self as i32;
        if f64::from(whole) == *self { whole.into() } else { (*self).into() }
    }
}

impl FieldValue for bool {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        parse(node, report, |text, _| {
            let refused = |_| (format!("{} is neither true nor false", Quoted(text)), None);
            text.to_ascii_lowercase().parse().map_err(refused)
        })
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl FieldValue for PropertyValues {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        let set = node.entries(report)?.iter().filter(|entry| !entry.value.is_blank());
        Some(set.filter_map(|entry| Some((&*entry.key, entry.value.text(report)?))).collect())
    }

    fn write(&self) -> Value {
        Mapping::from_iter(self.iter().map(|(name, value)| (name.into(), value.into()))).into()
    }
}

/// A group's variables.
impl FieldValue for BTreeMap<String, String> {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        let values = PropertyValues::read(node, report)?;
        Some(values.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    fn write(&self) -> Value {
        PropertyValues::from_iter(self).write()
    }
}

impl FieldValue for OtherFields {
    fn read(node: &Node<'_>, report: &mut Report) -> Option<Self> {
        Some(node.entries(report)?.iter().map(entry_to_json).collect())
    }

    fn write(&self) -> Value {
        Mapping::from_iter(self.iter().map(entry_from_json)).into()
    }
}

fn entry_to_json(entry: &Entry<'_>) -> (String, serde_json::Value) {
    (entry.key.to_string(), to_json(&entry.value))
}

fn to_json(node: &Node<'_>) -> serde_json::Value {
    match &node.body {
        Body::Scalar(_, Meaning::Null) => serde_json::Value::Null,
        Body::Scalar(text, Meaning::Text) => text.as_ref().into(),
        Body::Scalar(text, _) => {
            serde_json::from_str(text).unwrap_or_else(|_| text.as_ref().into())
        }
        Body::List(items) => items.iter().map(to_json).collect(),
        Body::Map(entries) => entries.iter().map(entry_to_json).collect(),
    }
}

fn entry_from_json((key, value): (&String, &serde_json::Value)) -> (Value, Value) {
    (key.write(), from_json(value))
}

fn from_json(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(boolean) => boolean.write(),
        Json::Number(number) => (number.as_u64().map(Value::from))
            .or_else(|| number.as_i64().map(Value::from))
            .or_else(|| number.as_f64().map(Value::from))
            .unwrap_or_default(),
        Json::String(text) => text.write(),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(entries) => Mapping::from_iter(entries.iter().map(entry_from_json)).into(),
    }
}
