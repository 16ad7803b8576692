//! Making a record's value one that its column keeps unchanged, or saying why there is none.
//!
//! Databases refuse what is too large, but round what is too fine without a word.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::tz::TimeZone;
use stoplog_record::{DataType, Digits, Formats, Quoted, Text, Value};

use crate::table::Kind;
use crate::time::{self, Moment};

/// How text spells bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binary {
    Utf8,
    Hexadecimal,
    Base64,
}

pub(crate) struct Fitter<'a> {
    pub(crate) zone: &'a TimeZone,
    pub(crate) binary: Binary,
}

const NO_NUMBER: &str = "is not a number";

fn spelling(value: &Value) -> Result<Cow<'_, str>, String> {
    match value {
        Value::String(text) | Value::Number(text) => Ok(text.trim().into()),
        _ => Ok(String::from(Formats::default().text(value)?).into()),
    }
}

fn is_not_finite(text: &str) -> bool {
    let word = text.trim_start_matches(['+', '-']);
    ["nan", "inf", "infinity"].iter().any(|it| word.eq_ignore_ascii_case(it))
}

fn boolean(value: &Value) -> Result<Value, String> {
    match &*spelling(value)?.to_ascii_lowercase() {
        "true" | "t" | "yes" | "y" | "1" => Ok(Value::Boolean(true)),
        "false" | "f" | "no" | "n" | "0" => Ok(Value::Boolean(false)),
        _ => Err("is not true or false".into()),
    }
}

fn decimal(value: &Value, scale: Option<i32>) -> Result<Value, String> {
    let text = spelling(value)?;
    let Some(digits) = Digits::parse(&text) else {
        return if is_not_finite(&text) {
            Ok(Value::Number(text.into()))
        } else {
            Err(NO_NUMBER.into())
        };
    };
    let zeros = digits.whole_digits().saturating_sub(digits.significant() as u32);
    let needed = if digits.scale() > 0 { digits.scale() as i32 } else { -(zeros as i32) };
    if let Some(scale) = scale.filter(|scale| needed > *scale && digits.significant() > 0) {
        return Err(format!("would be rounded to {scale} decimal places"));
    }
    // A column without a scale keeps the zeros at the end.
    let is_plain = scale.is_none() && !text.contains(['e', 'E']);
    let text = if is_plain { Some(text.into()) } else { digits.plain() };
    Ok(Value::Number(text.ok_or("has too many digits")?))
}

fn integer(value: &Value) -> Result<Value, String> {
    match value {
        Value::Boolean(truth) => Ok(Value::Integer((*truth).into())),
        Value::String(text) if let Ok(whole) = text.parse() => Ok(Value::Integer(whole)),
        _ => match decimal(value, Some(0))? {
            Value::Number(text) if is_not_finite(&text) => Err(NO_NUMBER.into()),
            Value::Number(text) => Ok(text.parse().map_or(Value::Number(text), Value::Integer)),
            other => Ok(other),
        },
    }
}

/// The nearest float, if that gives back all the digits of `text`. It surely keeps `sure` of them.
fn float<F: FromStr + LowerExp>(text: &str, sure: usize) -> Result<F, String> {
    let near = text.parse::<F>().map_err(|_| NO_NUMBER)?;
    let digit_count = text.bytes().filter(u8::is_ascii_digit).count();
    if digit_count <= sure && !text.contains(['e', 'E']) {
        return Ok(near);
    }
    let digits = Digits::parse(text).ok_or(NO_NUMBER)?;
    let places = digits.significant().saturating_sub(1).min(1000);
    let spellings = [format!("{near:e}"), format!("{near:.places$e}")];
    match spellings.iter().any(|it| Digits::parse(it).as_ref() == Some(&digits)) {
        true => Ok(near),
        false => Err(format!("would be rounded to {near:e}")),
    }
}

/// A number as SQLite keeps it.
pub(crate) fn integer_or_double(text: &str) -> Result<Value, String> {
    text.parse().map(Value::Integer).or_else(|_| float(text, 15).map(Value::Double))
}

fn check_fraction(nanos: i32, digits: u8) -> Result<(), String> {
    match nanos % 10_i32.pow(9 - u32::from(digits.min(9))) {
        0 => Ok(()),
        _ => Err(format!("would be rounded to {digits} decimal places of a second")),
    }
}

fn time_of_day(value: &Value, digits: u8) -> Result<Value, String> {
    let text = match value {
        Value::Time(since) => time::clock_text(*since)?,
        // As it is, since MySQL's TIME also holds a length of time.
        Value::String(text) if text.contains(':') => text.trim().into(),
        _ => {
            let millis = spelling(value)?.parse().map_err(|_| "is not a time of day")?;
            time::clock_text(jiff::SignedDuration::from_millis(millis))?
        }
    };
    let (clock, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let mut characters = clock.trim_start_matches('-').chars().chain(fraction.chars());
    if !characters.all(|c| c.is_ascii_digit() || c == ':') {
        return Err("is not a time of day without a zone".into());
    }
    if fraction.trim_end_matches('0').len() > digits.into() {
        check_fraction(1, digits.min(8))?;
    }
    Ok(Value::String(text))
}

impl Fitter<'_> {
    /// Afterwards the value is null, a boolean, a number, text, bytes, the timestamp for a
    /// [`Kind::Instant`], or an array of those.
    #[inline]
    pub(crate) fn fit(&self, value: &mut Value, kind: &Kind) -> Result<(), String> {
        let is_short = |text: &Text, most: usize| text.len() <= most;
        match (kind, &*value) {
            (_, Value::Null | Value::Missing)
            | (Kind::Boolean, Value::Boolean(_))
            | (Kind::Int | Kind::Long | Kind::Any | Kind::Numeric, Value::Integer(_))
            | (Kind::Decimal(None | Some((_, 0..))), Value::Integer(_))
            | (Kind::Double | Kind::Any | Kind::Numeric, Value::Double(_))
            | (Kind::Float, Value::Float(_))
            | (Kind::Text(None) | Kind::Any | Kind::Array(_), Value::String(_))
            | (Kind::Bytes | Kind::Any, Value::Bytes(_)) => {}
            (Kind::Text(Some(most)), Value::String(text)) if is_short(text, *most) => {}
            (Kind::Decimal(size), Value::Number(text))
                if size.is_none_or(|(_, scale)| has_at_most(text, scale)) => {}
            (Kind::Array(item), Value::Array(_)) => self.fit_items(value, item)?,
            _ => {
                *value = self.convert(value, kind).map_err(|cause| {
                    let shown = self.text(value).unwrap_or_else(|_| "…".into());
                    format!("{} {cause}", Quoted(&shown))
                })?;
            }
        }
        Ok(())
    }

    fn fit_items(&self, value: &mut Value, kind: &Kind) -> Result<(), String> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|it| self.fit_items(it, kind)),
            _ => self.fit(value, kind),
        }
    }

    fn text(&self, value: &Value) -> Result<Text, String> {
        Ok(match value {
            Value::Date(_) => Moment::of(value)?.date(self.zone)?.to_string().into(),
            Value::Time(since) => time::clock_text(*since)?,
            Value::Timestamp(since) => {
                Moment::of(value).map(|_| time::instant_text(*since, self.zone))?
            }
            Value::Bytes(bytes) => Text::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?,
            _ => Formats::default().text(value)?,
        })
    }

    fn bytes(&self, value: &Value) -> Result<Value, String> {
        Ok(Value::Bytes(match (value, self.binary) {
            (Value::String(text), Binary::Utf8) => text.as_bytes().into(),
            (Value::String(text), Binary::Hexadecimal) => {
                hex::decode(text).map_err(|_| "is not hexadecimal")?
            }
            (Value::String(text), Binary::Base64) => {
                BASE64_STANDARD.decode(text).map_err(|_| "is not Base64")?
            }
            (Value::Array(_), _) => {
                let bytes = Formats::default().convert(value.clone(), &DataType::Bytes);
                return bytes.map_err(|_| "is not a list of bytes".into());
            }
            // A reader may have taken digits such as 1234 for a number.
            (Value::Integer(_) | Value::Number(_), _) => {
                return self.bytes(&Value::String(self.text(value)?));
            }
            _ => return Err("is not bytes".into()),
        }))
    }

    /// An error is a phrase that follows the value.
    fn convert(&self, value: &Value, kind: &Kind) -> Result<Value, String> {
        Ok(match (kind, value) {
            (Kind::Boolean, _) => boolean(value)?,
            (Kind::Int | Kind::Long, _) => integer(value)?,
            (Kind::Decimal(size), _) => decimal(value, size.map(|(_, scale)| scale))?,
            (Kind::Float, Value::Double(wide)) if f64::from(*wide as f32) == *wide => {
                Value::Float(*wide as f32)
            }
            (Kind::Float, _) => Value::Float(float(&spelling(value)?, 6)?),
            (Kind::Double, _) => Value::Double(float(&spelling(value)?, 15)?),
            (Kind::Text(most), _) => {
                let text = self.text(value)?;
                // A database would drop the excess if it is only spaces.
                match most.filter(|most| text.chars().count() > *most) {
                    Some(most) => return Err(format!("is longer than {most} characters")),
                    None => Value::String(text),
                }
            }
            (Kind::Bytes, _) => self.bytes(value)?,
            (Kind::Date | Kind::Timestamp(_) | Kind::Instant(_), Value::String(text))
                if matches!(&**text, "infinity" | "-infinity") =>
            {
                value.clone()
            }
            (Kind::Date, _) => {
                Value::String(Moment::of(value)?.date(self.zone)?.to_string().into())
            }
            (Kind::Time(digits), _) => time_of_day(value, *digits)?,
            (Kind::Timestamp(digits), _) => {
                let wall = Moment::of(value)?.wall(self.zone);
                check_fraction(wall.subsec_nanosecond(), *digits)?;
                Value::String(time::wall_text(wall))
            }
            (Kind::Instant(digits), _) => {
                let instant = Moment::of(value)?.instant(self.zone)?;
                check_fraction(instant.subsec_nanosecond(), *digits)?;
                Value::Timestamp(instant.as_duration())
            }
            (Kind::Array(_), _) => return Err("is not a list".into()),
            (Kind::Numeric, Value::String(text)) if Digits::parse(text.trim()).is_none() => {
                value.clone()
            }
            (_, Value::Boolean(_) | Value::Bytes(_)) => value.clone(),
            (_, Value::String(_) | Value::Number(_) | Value::Float(_)) => {
                integer_or_double(&spelling(value)?)?
            }
            (Kind::Any | Kind::Numeric, _) => Value::String(self.text(value)?),
        })
    }
}

/// Whether a number plainly has no more than `scale` decimal places.
#[inline]
fn has_at_most(number: &str, scale: i32) -> bool {
    let places = number.bytes().rev().take_while(u8::is_ascii_digit).count();
    let has_point = number.as_bytes()[..number.len() - places].ends_with(b".");
    has_point && places as i64 <= scale.into()
}
