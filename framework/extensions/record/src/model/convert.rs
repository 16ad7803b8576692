//! Changing a value's type, which succeeds only if nothing is lost.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use compact_str::{ToCompactString, format_compact};
use jiff::{SignedDuration, civil};
use stoplog_expression::{DatePattern, Zone};

use super::number::{Digits, Syntax, with_point};
use super::{DataType, Record, Schema, Text, Value};
use crate::error::Quoted;

const EPOCH: civil::DateTime = civil::DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
static UTC: Zone = Zone::UTC;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// How dates and times are written as text. Without a pattern they are written as milliseconds
/// since 1970, and read from those or from ISO 8601.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Formats {
    pub date: Option<DatePattern>,
    pub time: Option<DatePattern>,
    pub timestamp: Option<DatePattern>,
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, truth)| text.eq_ignore_ascii_case(word).then_some(truth))
}

fn misfit(text: &str, data_type: &DataType) -> String {
    format!("{} does not fit the type {data_type}", Quoted(text))
}

/// Gives a whole number its point, so that it is still read as a fraction.
fn fraction(number: impl std::fmt::Display) -> Text {
    let mut text = format_compact!("{number}");
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
        text.push_str(".0");
    }
    text
}

impl Formats {
    pub(crate) const NONE: &'static Self = &Self { date: None, time: None, timestamp: None };

    /// Reads a time by a pattern, in `zone` unless the text names its own. February 30 is refused.
    pub(crate) fn read_time(
        pattern: &DatePattern,
        text: &str,
        zone: &Zone,
    ) -> Result<SignedDuration, String> {
        let time = pattern.parse_exact(text, zone).map_err(|cause| {
            format!("{} does not fit the format {}: {cause}", Quoted(text), pattern.as_str())
        })?;
        SignedDuration::system_until(UNIX_EPOCH, time).map_err(|cause| cause.to_string())
    }

    pub(crate) fn write_time(
        pattern: &DatePattern,
        time: SignedDuration,
        zone: &Zone,
    ) -> Result<Text, String> {
        let shift =
            if time.is_negative() { SystemTime::checked_sub } else { SystemTime::checked_add };
        let time = shift(&UNIX_EPOCH, time.unsigned_abs()).ok_or("the date is out of range")?;
        pattern.format(time, zone).map(Text::from).map_err(|cause| cause.to_string())
    }

    /// The date, time or timestamp that `text` is by one of the patterns.
    #[inline]
    pub(crate) fn recognize(&self, text: &str) -> Option<Value> {
        let read = |pattern: &Option<DatePattern>, zone| {
            let time = pattern.as_ref()?.parse_exact(text, zone).ok()?;
            SignedDuration::system_until(UNIX_EPOCH, time).ok()
        };
        (read(&self.date, &UTC).map(Value::Date))
            .or_else(|| read(&self.time, &UTC).map(time_of_day).map(Value::Time))
            .or_else(|| read(&self.timestamp, Zone::system()).map(Value::Timestamp))
    }

    /// The pattern for a date, time or timestamp, if there is one.
    pub(crate) fn pattern_for(&self, value: &Value) -> Option<&DatePattern> {
        match value {
            Value::Date(_) => self.date.as_ref(),
            Value::Time(_) => self.time.as_ref(),
            Value::Timestamp(_) => self.timestamp.as_ref(),
            _ => None,
        }
    }

    /// A value as text. Null is empty, and lists, maps and records are JSON.
    pub fn text(&self, value: &Value) -> Result<Text, String> {
        Ok(match value {
            Value::Missing | Value::Null => Text::default(),
            Value::Boolean(truth) => truth.to_compact_string(),
            Value::Integer(whole) => whole.to_compact_string(),
            Value::Number(text) | Value::String(text) => text.clone(),
            Value::Float(number) => fraction(number),
            Value::Double(number) => fraction(number),
            Value::Bytes(bytes) => {
                Text::from_utf8(bytes).map_err(|_| "its bytes are not UTF-8 text")?
            }
            Value::Date(time) | Value::Time(time) | Value::Timestamp(time) => {
                let is_local = matches!(value, Value::Timestamp(_));
                let zone = if is_local { Zone::system() } else { &UTC };
                match self.pattern_for(value) {
                    Some(pattern) => Self::write_time(pattern, *time, zone)?,
                    None if time.subsec_nanos() % 1_000_000 == 0 => {
                        time.as_millis().to_compact_string()
                    }
                    None => with_point(&time.as_nanos().to_compact_string(), 6)
                        .trim_end_matches('0')
                        .into(),
                }
            }
            Value::Array(_) | Value::Map(_) | Value::Record(_) => {
                crate::json::to_text(value, self)?
            }
        })
    }

    /// The value of this type that `text` spells.
    #[inline]
    pub fn parse(&self, text: &str, data_type: &DataType) -> Result<Value, String> {
        let value = match data_type.non_null() {
            DataType::String => return Ok(Value::String(text.into())),
            DataType::Boolean => boolean(text).map(Value::Boolean),
            DataType::Int | DataType::Long => {
                let whole = || Digits::parse(text)?.unscaled(19, 0)?.parse().ok();
                text.parse().ok().or_else(whole).map(Value::Integer)
            }
            DataType::Float | DataType::Double | DataType::Decimal { .. } => {
                match Syntax::of(text) {
                    Some(syntax) if !syntax.is_whole() => return Ok(Value::Number(text.into())),
                    Some(_) => return Ok(Value::number(text)),
                    None => match Digits::parse(text) {
                        Some(digits) => digits.plain().map(|text| Value::number(&text)),
                        None => text.parse().ok().map(Value::Float),
                    },
                }
            }
            DataType::Enum(_) => Some(Value::String(text.into())),
            DataType::Bytes | DataType::Fixed(_) => Some(Value::Bytes(text.into())),
            temporal @ (DataType::Date | DataType::Time(_) | DataType::Timestamp(_)) => {
                return self.parse_temporal(text, temporal);
            }
            DataType::Choice(members) if members.contains(&DataType::String) => {
                Some(Value::String(text.into()))
            }
            DataType::Choice(members) => members.iter().find_map(|it| self.parse(text, it).ok()),
            DataType::Array(_) | DataType::Map(_) | DataType::Record(_)
                if text.starts_with(['[', '{']) =>
            {
                return self.convert(crate::json::from_text(text)?, data_type);
            }
            DataType::Null | DataType::Array(_) | DataType::Map(_) | DataType::Record(_) => None,
        };
        value.filter(|it| data_type.non_null().admits(it)).ok_or_else(|| misfit(text, data_type))
    }

    fn parse_temporal(&self, text: &str, data_type: &DataType) -> Result<Value, String> {
        let (pattern, zone) = match data_type {
            DataType::Date => (&self.date, &UTC),
            DataType::Time(_) => (&self.time, &UTC),
            _ => (&self.timestamp, Zone::system()),
        };
        if let Some(pattern) = pattern {
            let time = Self::read_time(pattern, text, zone)?;
            let time =
                if matches!(data_type, DataType::Time(_)) { time_of_day(time) } else { time };
            return temporal(time, data_type, text);
        }
        let iso = || match data_type {
            _ if Digits::parse(text).is_some() => millis(text),
            DataType::Time(_) => {
                Some(text.parse::<civil::Time>().ok()?.duration_since(civil::Time::midnight()))
            }
            DataType::Date => Some(text.parse::<civil::DateTime>().ok()?.duration_since(EPOCH)),
            _ => text.parse::<jiff::Timestamp>().map(|it| it.as_duration()).ok().or_else(|| {
                let local = text.parse::<civil::DateTime>().ok()?;
                let zoned = local.to_zoned_datetime(jiff::tz::TimeZone::system()).ok()?;
                Some(zoned.timestamp().as_duration())
            }),
        };
        let hint = || format!("{}; set its format on the reader", misfit(text, data_type));
        temporal(iso().ok_or_else(hint)?, data_type, text)
    }

    /// `value` as one of this type. Null stays null.
    pub fn convert(&self, value: Value, data_type: &DataType) -> Result<Value, String> {
        match (data_type.non_null(), value) {
            (_, value @ (Value::Null | Value::Missing)) => Ok(value),
            (DataType::Array(item), Value::Array(items)) => {
                let items = items.into_iter().map(|value| self.convert(value, item));
                items.collect::<Result<_, _>>().map(Value::Array)
            }
            (DataType::Map(item), Value::Map(entries)) => {
                let convert = |(name, value)| Ok((name, self.convert(value, item)?));
                entries.into_iter().map(convert).collect::<Result<_, _>>().map(Value::Map)
            }
            (DataType::Map(_), Value::Record(Record { schema, values })) => {
                let names = schema.fields().iter().map(|field| field.name.clone());
                let entries = names.zip(values).filter(|(_, value)| *value != Value::Missing);
                self.convert(Value::Map(entries.collect()), data_type)
            }
            (DataType::Record(schema), Value::Record(mut record)) => {
                self.conform(&mut record, schema)?;
                Ok(Value::Record(record))
            }
            (DataType::Record(schema), Value::Map(entries)) => {
                let mut record = Record::new(schema.clone());
                for (name, value) in entries {
                    if let Some(at) = schema.position(&name) {
                        record.values[at] = self.convert_field(value, schema, at)?;
                    }
                }
                record.fill_defaults();
                Ok(Value::Record(record))
            }
            (DataType::Choice(members), value) => self.choose(value, members).map(|(_, it)| it),
            (other, value) if other.admits(&value) => Ok(value),
            (DataType::Bytes | DataType::Fixed(_), Value::Array(items)) => {
                let byte = |item: &Value| match item {
                    Value::Integer(byte @ -128..=255) => Some(*byte as u8),
                    _ => None,
                };
                let bytes = items.iter().map(byte).collect::<Option<_>>().map(Value::Bytes);
                bytes.filter(|it| data_type.admits(it)).ok_or_else(|| misfit("[…]", data_type))
            }
            (DataType::Array(_) | DataType::Map(_) | DataType::Record(_), value)
                if !matches!(value, Value::String(_)) =>
            {
                Err(misfit(&self.text(&value)?, data_type))
            }
            (DataType::String, value) => self.text(&value).map(Value::String),
            (_, Value::String(text)) => self.parse(&text, data_type),
            (_, value) => Self::NONE.parse(&Self::NONE.text(&value)?, data_type),
        }
    }

    /// Which of a choice's types suits `value` best, and `value` as one of that type.
    pub(crate) fn choose(
        &self,
        value: Value,
        members: &[DataType],
    ) -> Result<(usize, Value), String> {
        let attempt = |at: usize| Some((at, self.convert(value.clone(), &members[at]).ok()?));
        // Of several records, the one that has a place for most of what the value holds.
        let places = |member: &DataType| match (member, &value) {
            (DataType::Record(schema), Value::Map(entries)) => {
                entries.iter().filter(|(name, _)| schema.position(name).is_some()).count()
            }
            (DataType::Record(schema), Value::Record(record)) => record
                .schema
                .fields()
                .iter()
                .filter(|it| schema.position(&it.name).is_some())
                .count(),
            (DataType::Map(_), Value::Map(entries)) => entries.len(),
            _ => 0,
        };
        let own = value.data_type();
        let mut order: Vec<_> = (0..members.len()).collect();
        order.sort_by_cached_key(|at| {
            let member = &members[*at];
            let is_exact = *member == own || own == DataType::Int && *member == DataType::Long;
            let is_rounded = matches!(member, DataType::Float | DataType::Double);
            std::cmp::Reverse((places(member), is_exact, member.admits(&value), !is_rounded))
        });
        order.into_iter().find_map(attempt).ok_or_else(|| {
            let names: Vec<_> = members.iter().map(DataType::to_string).collect();
            let text = self.text(&value).unwrap_or_default();
            format!("{} fits none of the types {}", Quoted(&text), names.join(", "))
        })
    }

    fn convert_field(&self, value: Value, schema: &Schema, at: usize) -> Result<Value, String> {
        let field = &schema.fields()[at];
        self.convert(value, &field.data_type)
            .map_err(|cause| crate::error::in_field(&field.name, cause))
    }

    /// Gives `record` another schema. Fields are matched by name or alias, and those that the
    /// schema lacks are left out.
    pub fn conform(&self, record: &mut Record, schema: &Arc<Schema>) -> Result<(), String> {
        if Arc::ptr_eq(&record.schema, schema) {
            return Ok(());
        }
        let mut old = std::mem::replace(record, Record::new(schema.clone()));
        for (at, field) in schema.fields().iter().enumerate() {
            let by_alias = || field.aliases.iter().find_map(|alias| old.schema.position(alias));
            if let Some(from) = old.schema.position_near(&field.name, at).or_else(by_alias) {
                let value = std::mem::take(&mut old.values[from]);
                record.values[at] = self.convert_field(value, schema, at)?;
            }
        }
        record.fill_defaults();
        Ok(())
    }
}

fn time_of_day(time: SignedDuration) -> SignedDuration {
    SignedDuration::from_nanos(time.as_nanos().rem_euclid(DAY.as_nanos()) as i64)
}

fn millis(text: &str) -> Option<SignedDuration> {
    let nanos = Digits::parse(text)?.unscaled(24, 6)?.parse::<i128>().ok()?;
    Some(SignedDuration::new((nanos / 1_000_000_000) as i64, (nanos % 1_000_000_000) as i32))
}

fn temporal(time: SignedDuration, data_type: &DataType, text: &str) -> Result<Value, String> {
    match data_type {
        DataType::Date if time.as_nanos() % DAY.as_nanos() == 0 => Ok(Value::Date(time)),
        DataType::Time(_) if !time.is_negative() && time < DAY => Ok(Value::Time(time)),
        DataType::Timestamp(_) => Ok(Value::Timestamp(time)),
        _ => Err(misfit(text, data_type)),
    }
}
