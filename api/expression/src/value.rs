//! The values that flow through an expression, and how one type becomes another.

use std::borrow::Cow;
use std::fmt::Write;

use crate::date::{self, Moment};
use crate::error::{Excerpt, Failure, Outcome};
use crate::java;

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    Boolean(bool),
    Number(Number),
    Date(Moment),
    Instant(Moment),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Whole(i64),
    Decimal(f64),
}

impl Number {
    pub(crate) fn whole(self) -> i64 {
        match self {
            Self::Whole(whole) => whole,
            Self::Decimal(decimal) => decimal as i64,
        }
    }

    pub(crate) fn decimal(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Decimal(decimal) => decimal,
        }
    }
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text),
            Self::Boolean(truth) => Some(if truth { "true" } else { "false" }.into()),
            other => {
                let mut text = String::with_capacity(other.size_hint());
                other.write(&mut text);
                Some(text.into())
            }
        }
    }

    /// Appends the value as text. Null is empty.
    pub(crate) fn write(&self, out: &mut String) {
        match self {
            Self::Null => {}
            Self::Text(text) => out.push_str(text),
            Self::Boolean(truth) => _ = write!(out, "{truth}"),
            Self::Number(Number::Whole(whole)) => out.push_str(itoa::Buffer::new().format(*whole)),
            Self::Number(Number::Decimal(decimal)) => java::write_double(*decimal, out),
            Self::Date(moment) => date::write_date(*moment, out),
            Self::Instant(moment) => date::write_instant(*moment, out),
        }
    }

    /// At least as many bytes as [`write`](Self::write) appends.
    #[inline]
    pub(crate) fn size_hint(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Text(text) => text.len(),
            _ => 40,
        }
    }

    /// Text that is no number gives `None`, but digits that overflow must not pass for such text.
    #[inline]
    pub(crate) fn number(&self) -> Outcome<Option<Number>> {
        Ok(match self {
            Self::Null | Self::Boolean(_) => None,
            Self::Text(text) => {
                let number = java::parse_number(java::trim(text));
                if number.is_none() && is_digits(java::trim(text)) {
                    return Err(Failure::new(format_args!(
                        "{} does not fit in 64 bits",
                        Excerpt(text)
                    )));
                }
                number
            }
            Self::Number(number) => Some(*number),
            Self::Date(moment) | Self::Instant(moment) => {
                Some(Number::Whole(date::millis(*moment)))
            }
        })
    }

    pub(crate) fn whole(&self) -> Outcome<Option<i64>> {
        Ok(self.number()?.map(Number::whole))
    }

    pub(crate) fn boolean(&self) -> Option<bool> {
        match self {
            Self::Null => None,
            Self::Boolean(truth) => Some(*truth),
            Self::Text(text) => Some(java::trim(text).eq_ignore_ascii_case("true")),
            _ => Some(false),
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The same value, with any text borrowed from this one.
    #[inline]
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }
}

fn is_digits(text: &str) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    !unsigned.is_empty() && unsigned.bytes().all(|byte| byte.is_ascii_digit())
}

macro_rules! value_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

value_from! {
    bool => Value::Boolean,
    Number => Value::Number,
    i64 => |whole| Value::Number(Number::Whole(whole)),
    f64 => |decimal| Value::Number(Number::Decimal(decimal)),
    Cow<'a, str> => Value::Text,
    &'a str => |text| Value::Text(Cow::Borrowed(text)),
    String => |text| Value::Text(Cow::Owned(text)),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
