//! Compiles the letters of a date pattern.

use super::DateError;
use crate::cursor::Cursor;
use crate::error::position;

const MAX_LENGTH: usize = 1024;
const MAX_OPTIONAL_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Era,
    Year,
    YearOfEra,
    WeekBasedYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    /// Which Monday, or other weekday, of its month a day is.
    WeekdayInMonth,
    DayOfYear,
    DayOfMonth,
    /// Sunday is 1.
    Weekday,
    ModifiedJulianDay,
    HalfOfDay,
    Hour,
    HourFrom1,
    HourOfHalf,
    HourOfHalfFrom1,
    Minute,
    Second,
    MilliOfDay,
    NanoOfDay,
    Nano,
}

pub(super) const FIELDS: usize = Field::Nano as usize + 1;

impl Field {
    /// The first value and, from there on, the short and the full name of each.
    pub(super) fn names(self) -> (i64, &'static [[&'static str; 2]]) {
        #[rustfmt::skip]
        const MONTHS: &[[&str; 2]] = &[
            ["Jan", "January"], ["Feb", "February"], ["Mar", "March"], ["Apr", "April"],
            ["May", "May"], ["Jun", "June"], ["Jul", "July"], ["Aug", "August"],
            ["Sep", "September"], ["Oct", "October"], ["Nov", "November"], ["Dec", "December"],
        ];
        #[rustfmt::skip]
        const WEEKDAYS: &[[&str; 2]] = &[
            ["Sun", "Sunday"], ["Mon", "Monday"], ["Tue", "Tuesday"], ["Wed", "Wednesday"],
            ["Thu", "Thursday"], ["Fri", "Friday"], ["Sat", "Saturday"],
        ];
        #[rustfmt::skip]
        const QUARTERS: &[[&str; 2]] = &[
            ["Q1", "1st quarter"], ["Q2", "2nd quarter"], ["Q3", "3rd quarter"], ["Q4", "4th quarter"],
        ];
        match self {
            Self::Era => (0, &[["BC", "Before Christ"], ["AD", "Anno Domini"]]),
            Self::HalfOfDay => (0, &[["AM", "AM"], ["PM", "PM"]]),
            Self::Month => (1, MONTHS),
            Self::Weekday => (1, WEEKDAYS),
            Self::Quarter => (1, QUARTERS),
            _ => (0, &[]),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Digits {
    /// At least `width` digits.
    Growing,
    /// Exactly `width` digits.
    Fixed,
    /// A year in the 2000s.
    ShortYear,
    /// The first `width` digits after the point.
    Fraction,
}

#[derive(Clone, Copy)]
pub(super) struct Numeral {
    pub(super) field: Field,
    pub(super) width: usize,
    pub(super) digits: Digits,
}

#[derive(Clone)]
pub(super) enum Item {
    Literal(String),
    Number(Numeral),
    /// `letters` is as in the pattern: up to 3 is short, 4 is full and 5 is an initial.
    Name {
        field: Field,
        letters: usize,
    },
    /// `letters` counts as for `X`; `zero` stands for no offset, if it is not empty.
    Offset {
        letters: usize,
        zero: &'static str,
    },
    GmtOffset {
        in_full: bool,
    },
    ZoneName {
        in_full: bool,
    },
    ZoneId,
    Optional(Vec<Item>),
    Padded(usize, Box<Item>),
}

pub(super) fn compile(pattern: &str) -> Result<Vec<Item>, DateError> {
    if pattern.len() > MAX_LENGTH {
        let position = position(pattern, MAX_LENGTH);
        return Err(DateError::Pattern { problem: "the limit of 1 KB is passed", position });
    }
    section(&mut Cursor::new(pattern), 0).map_err(|(problem, offset)| DateError::Pattern {
        problem,
        position: position(pattern, offset),
    })
}

fn section(cursor: &mut Cursor<'_>, depth: usize) -> Result<Vec<Item>, (&'static str, usize)> {
    let mut items = Vec::new();
    while let Some(next) = cursor.peek() {
        let start = cursor.offset;
        let item = if next.is_ascii_alphabetic() {
            letters(cursor).ok_or(("unsupported letter or number of letters", start))?
        } else {
            cursor.next();
            match next {
                '[' if depth == MAX_OPTIONAL_DEPTH => return Err(("too many nested [", start)),
                '[' => Item::Optional(section(cursor, depth + 1)?),
                ']' if depth > 0 => break,
                ']' | '#' | '{' | '}' => return Err(("a reserved character needs quotes", start)),
                '\'' => Item::Literal(quoted(cursor).ok_or(("a quote is not closed", start))?),
                other => Item::Literal(other.into()),
            }
        };
        items.push(item);
    }
    Ok(items)
}

/// Reads what follows an opening quote. Two quotes stand for one.
fn quoted(cursor: &mut Cursor<'_>) -> Option<String> {
    let mut text = cursor.take_until("'")?.to_owned();
    while cursor.eat("'") {
        text = text + "'" + cursor.take_until("'")?;
    }
    Some(if text.is_empty() { "'".into() } else { text })
}

fn letters(cursor: &mut Cursor<'_>) -> Option<Item> {
    let letter = cursor.peek()?;
    let count = cursor.take_while(|next| next == letter).len();
    let number = |field, digits| Item::Number(Numeral { field, width: count, digits });
    let up_to_two = |field| number(field, if count == 1 { Digits::Growing } else { Digits::Fixed });
    let year = |field| number(field, if count == 2 { Digits::ShortYear } else { Digits::Growing });
    let name = |field| Item::Name { field, letters: count };
    Some(match (letter, count) {
        ('p', _) => Item::Padded(count, Box::new(letters(cursor)?)),
        ('G', ..=5) => name(Field::Era),
        ('u', ..=19) => year(Field::Year),
        ('y', ..=19) => year(Field::YearOfEra),
        ('Y', ..=19) => year(Field::WeekBasedYear),
        ('Q' | 'q', ..=2) => up_to_two(Field::Quarter),
        ('Q' | 'q', ..=5) => name(Field::Quarter),
        ('M' | 'L', ..=2) => up_to_two(Field::Month),
        ('M' | 'L', ..=5) => name(Field::Month),
        ('w', ..=2) => up_to_two(Field::WeekOfYear),
        ('W', 1) => number(Field::WeekOfMonth, Digits::Fixed),
        ('F', 1) => up_to_two(Field::WeekdayInMonth),
        ('D', ..=2) => number(Field::DayOfYear, Digits::Growing),
        ('D', 3) => number(Field::DayOfYear, Digits::Fixed),
        ('d', ..=2) => up_to_two(Field::DayOfMonth),
        ('e', ..=2) | ('c', 1) => number(Field::Weekday, Digits::Fixed),
        ('E', ..=5) | ('e' | 'c', 3..=5) => name(Field::Weekday),
        ('g', ..=19) => number(Field::ModifiedJulianDay, Digits::Growing),
        // `aa` is from SimpleDateFormat, which NiFi 1.x used.
        ('a', ..=3) => name(Field::HalfOfDay),
        ('H', ..=2) => up_to_two(Field::Hour),
        ('k', ..=2) => up_to_two(Field::HourFrom1),
        ('K', ..=2) => up_to_two(Field::HourOfHalf),
        ('h', ..=2) => up_to_two(Field::HourOfHalfFrom1),
        ('m', ..=2) => up_to_two(Field::Minute),
        ('s', ..=2) => up_to_two(Field::Second),
        ('S', ..=9) => number(Field::Nano, Digits::Fraction),
        ('n', ..=19) => number(Field::Nano, Digits::Growing),
        ('A', ..=19) => number(Field::MilliOfDay, Digits::Growing),
        ('N', ..=19) => number(Field::NanoOfDay, Digits::Growing),
        ('V', 2) => Item::ZoneId,
        ('z', ..=4) => Item::ZoneName { in_full: count == 4 },
        ('O', 1 | 4) | ('Z', 4) => Item::GmtOffset { in_full: count == 4 },
        ('X', ..=5) | ('Z', 5) => Item::Offset { letters: count, zero: "Z" },
        ('x', ..=5) => Item::Offset { letters: count, zero: "" },
        ('Z', ..=3) => Item::Offset { letters: 2, zero: "" },
        _ => return None,
    })
}
