//! Java's date patterns and time zones.
//!
//! A moment is held as its distance from 1970, since jiff's `Timestamp` stops just short of the
//! end of 9999-12-31, which databases use for "never".

mod format;
mod parse;
mod pattern;
mod resolve;
mod zone;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::SignedDuration;

use pattern::Item;
pub(crate) use resolve::Strictness;
pub use zone::Zone;

/// The time since 1970-01-01T00:00Z.
pub(crate) type Moment = SignedDuration;

/// Why a date pattern, a time zone or a date cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DateError {
    #[error("{problem} at character {position} of the date pattern")]
    Pattern { problem: &'static str, position: usize },
    #[error("{0} is not a time zone such as UTC, Europe/Paris or +02:00")]
    UnknownZone(String),
    #[error("the text stops fitting the pattern at character {position}")]
    Mismatch { position: usize },
    #[error("there is no such {0}")]
    Impossible(&'static str),
    #[error("the date is outside the years -9999 to 9999")]
    OutOfRange,
}

/// A pattern of Java's `DateTimeFormatter`, with US English names and weeks.
///
/// ```
/// # fn main() -> Result<(), stoplog_expression::DateError> {
/// use stoplog_expression::{DatePattern, Zone};
///
/// let time = DatePattern::new("yyyy-MM-dd HH:mm")?.parse("2024-02-29 23:30", &Zone::UTC)?;
/// let text = DatePattern::new("EEE d MMM, h:mm a z")?.format(time, &"Asia/Tokyo".parse()?)?;
/// assert_eq!(text, "Fri 1 Mar, 8:30 AM JST");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct DatePattern {
    source: Box<str>,
    items: Vec<Item>,
}

impl DatePattern {
    /// Compiles a pattern.
    pub fn new(pattern: &str) -> Result<Self, DateError> {
        Ok(Self { items: pattern::compile(pattern)?, source: pattern.into() })
    }

    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Writes a time as the clocks of `zone` show it.
    pub fn format(&self, time: SystemTime, zone: &Zone) -> Result<String, DateError> {
        self.format_moment(moment_of(time)?, zone)
    }

    /// Reads a time as `toDate` does: in any case, with or without leading zeros, and with missing
    /// fields taken from 1970-01-01 00:00. `zone` applies unless the text names its own.
    pub fn parse(&self, text: &str, zone: &Zone) -> Result<SystemTime, DateError> {
        self.parse_as(text, zone, Strictness::Forgiving)
    }

    /// Like [`parse`](Self::parse), but refuses a day or time that does not exist, such as
    /// February 30, instead of taking the nearest. A missing year is 1972, which has February 29.
    pub fn parse_exact(&self, text: &str, zone: &Zone) -> Result<SystemTime, DateError> {
        self.parse_as(text, zone, Strictness::Exact)
    }

    fn parse_as(&self, text: &str, zone: &Zone, how: Strictness) -> Result<SystemTime, DateError> {
        let moment = self.parse_moment(text, zone, how)?;
        let shift =
            if moment.is_negative() { SystemTime::checked_sub } else { SystemTime::checked_add };
        shift(&UNIX_EPOCH, moment.unsigned_abs()).ok_or(DateError::OutOfRange)
    }

    pub(crate) fn format_moment(&self, moment: Moment, zone: &Zone) -> Result<String, DateError> {
        let mut text = String::with_capacity(self.source.len() + 8);
        format::write(&self.items, moment, zone, &mut text)?;
        Ok(text)
    }

    pub(crate) fn parse_moment(
        &self,
        text: &str,
        zone: &Zone,
        strictness: Strictness,
    ) -> Result<Moment, DateError> {
        parse::read(&self.items, text, zone)?.resolve(zone, strictness)
    }
}

impl FromStr for DatePattern {
    type Err = DateError;

    fn from_str(pattern: &str) -> Result<Self, DateError> {
        Self::new(pattern)
    }
}

impl fmt::Debug for DatePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DatePattern").field(&self.source).finish()
    }
}

pub(crate) fn moment_of(time: SystemTime) -> Result<Moment, DateError> {
    SignedDuration::system_until(UNIX_EPOCH, time).map_err(|_| DateError::OutOfRange)
}

/// Whole milliseconds, rounded toward the past.
pub(crate) fn millis(moment: Moment) -> i64 {
    let fraction = i64::from(moment.subsec_nanos()).div_euclid(1_000_000);
    moment.as_secs().saturating_mul(1000).saturating_add(fraction)
}

/// The forms that Java writes without being given a pattern, and that NiFi reads without one.
struct Standard {
    date: Vec<Item>,
    slashes: Vec<Item>,
    iso: Vec<Item>,
    iso_seconds: Vec<Item>,
    rfc_1123: Vec<Item>,
}

static STANDARD: LazyLock<Standard> = LazyLock::new(|| {
    let compile = |text| pattern::compile(text).unwrap_or_default();
    Standard {
        date: compile("EEE MMM dd HH:mm:ss zzz yyyy"),
        slashes: compile("yyyy/MM/dd HH:mm:ss[.SSS]"),
        iso: compile("uuuu-MM-dd'T'HH:mm[:ss[.S]]XXX"),
        iso_seconds: compile("uuuu-MM-dd'T'HH:mm:ss"),
        rfc_1123: compile("[EEE, ]d MMM yyyy HH:mm[:ss] z"),
    }
});

/// Appends a date as `Date.toString` does, or its milliseconds if it is out of range.
pub(crate) fn write_date(moment: Moment, out: &mut String) {
    if format::write(&STANDARD.date, moment, Zone::system(), out).is_err() {
        out.push_str(itoa::Buffer::new().format(millis(moment)));
    }
}

/// Appends an instant as `Instant.toString` does, or its milliseconds if it is out of range.
pub(crate) fn write_instant(moment: Moment, out: &mut String) {
    if format::write(&STANDARD.iso_seconds, moment, &Zone::UTC, out).is_err() {
        return out.push_str(itoa::Buffer::new().format(millis(moment)));
    }
    let fraction = format!(".{:09}", moment.subsec_nanos().rem_euclid(1_000_000_000));
    out.push_str(fraction.trim_end_matches("000").trim_end_matches('.'));
    out.push('Z');
}

/// Reads what [`write_date`] wrote, or a local time such as `2024/02/29 23:30:00`.
pub(crate) fn parse_date(text: &str) -> Option<Moment> {
    parse_any([&STANDARD.date, &STANDARD.slashes], text, Strictness::Forgiving)
}

/// Reads ISO 8601 with an offset, or RFC 1123.
pub(crate) fn parse_instant(text: &str) -> Option<Moment> {
    parse_any([&STANDARD.iso, &STANDARD.rfc_1123], text, Strictness::Exact)
}

fn parse_any(forms: [&[Item]; 2], text: &str, strictness: Strictness) -> Option<Moment> {
    let zone = Zone::system();
    forms.iter().find_map(|form| parse::read(form, text, zone).ok()?.resolve(zone, strictness).ok())
}
