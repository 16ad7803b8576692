//! Finding the type that holds every value of a field unchanged.

use super::number::{Digits, Syntax};
use super::{DataType, Formats, TimeUnit, Value};

/// A double keeps any number of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// What the plain values of one field have been so far.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scalars {
    pub(crate) has_booleans: bool,
    has_strings: bool,
    /// The type of its dates, times or timestamps.
    temporal: Option<DataType>,
    numbers: Option<Numbers>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Numbers {
    whole_digits: u32,
    scale: u32,
    exceeds_int: bool,
    exceeds_long: bool,
    exceeds_double: bool,
}

impl Scalars {
    /// Whether it holds text that is nothing else.
    pub(crate) fn is_text(&self) -> bool {
        self.has_strings
    }

    #[inline]
    pub(crate) fn add_number(&mut self, text: &str, syntax: Syntax) {
        let numbers = self.numbers.get_or_insert_default();
        let mut size = (syntax.whole_digits as u32, syntax.fraction_digits as u32);
        if !syntax.is_whole() || text == "-0" {
            numbers.exceeds_long = true;
        } else if syntax.whole_digits > 9 {
            numbers.exceeds_int |= text.parse::<i32>().is_err();
            numbers.exceeds_long |= text.parse::<i64>().is_err();
        }
        if syntax.has_exponent || syntax.whole_digits + syntax.fraction_digits > DOUBLE_DIGITS {
            let digits = Digits::parse(text);
            numbers.exceeds_double = numbers.exceeds_double
                || !digits.as_ref().is_some_and(|digits| digits.fits_double(text));
            size = digits.map_or(size, |digits| (digits.whole_digits(), digits.scale()));
        }
        numbers.whole_digits = numbers.whole_digits.max(size.0);
        numbers.scale = numbers.scale.max(size.1);
    }

    #[inline]
    pub(crate) fn add_string(&mut self, text: &str, formats: &Formats) {
        if !self.has_strings && !self.add_temporal(text, formats) {
            self.has_strings = true;
        }
    }

    #[inline]
    fn add_temporal(&mut self, text: &str, formats: &Formats) -> bool {
        let Formats { date, time, timestamp } = formats;
        (date.is_some() || time.is_some() || timestamp.is_some())
            && self.add_by_pattern(text, formats)
    }

    fn add_by_pattern(&mut self, text: &str, formats: &Formats) -> bool {
        let Some(found) = formats.recognize(text) else { return false };
        match (&mut self.temporal, found) {
            (None, found) => self.temporal = Some(found.data_type()),
            (Some(DataType::Date), Value::Date(_)) => {}
            (Some(DataType::Time(unit)), Value::Time(time))
            | (Some(DataType::Timestamp(unit)), Value::Timestamp(time)) => {
                *unit = TimeUnit::of(time).max(*unit);
            }
            _ => self.has_strings = true,
        }
        true
    }

    /// Adds text that does not say what it is. It counts as a number only if it is written as a
    /// number would be: `007`, `+49` and `12E3` are codes, and so is a whole number too long for
    /// a long.
    #[inline]
    pub(crate) fn add_untyped(&mut self, text: &str, formats: &Formats) {
        if self.has_strings || self.add_temporal(text, formats) {
            return;
        }
        let is_number = |syntax: &Syntax| match syntax.fraction_digits {
            0 if syntax.has_exponent => text[1..].contains(['+', '-']),
            0 => (syntax.whole_digits < 19 || text.parse::<i64>().is_ok()) && text != "-0",
            _ => true,
        };
        match Syntax::of(text).filter(is_number) {
            Some(syntax) => self.add_number(text, syntax),
            None if super::convert::boolean(text).is_some() => self.has_booleans = true,
            None => self.has_strings = true,
        }
    }

    /// One type for each kind of value that was seen.
    pub(crate) fn data_types(&self) -> Vec<DataType> {
        let number = self.numbers.map(|numbers| match numbers {
            Numbers { exceeds_long: false, exceeds_int: false, .. } => DataType::Int,
            Numbers { exceeds_long: false, .. } => DataType::Long,
            Numbers { exceeds_double: false, .. } => DataType::Double,
            _ => DataType::decimal(numbers.whole_digits, numbers.scale),
        });
        // Avro could not tell a date from a number in one field.
        let is_text = self.has_strings || self.temporal.is_some() && number.is_some();
        let text = if is_text { Some(DataType::String) } else { self.temporal.clone() };
        [self.has_booleans.then_some(DataType::Boolean), number, text]
            .into_iter()
            .flatten()
            .collect()
    }
}
