//! Dates and times between records and columns.

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use stoplog_record::{DataType, Digits, Formats, Text, TimeUnit, Value};

pub(crate) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Moment {
    /// What a calendar and a clock show, in no zone.
    Wall(DateTime),
    Instant(Timestamp),
}

fn reason(cause: jiff::Error) -> String {
    format!("is out of range: {cause}")
}

impl Moment {
    /// A number counts milliseconds since 1970. An error is a phrase that follows the value.
    pub(crate) fn of(value: &Value) -> Result<Self, String> {
        const UNKNOWN: &str = "is not in ISO 8601; set its format on the reader";
        let millis = |text: &str| {
            let value = Formats::default().parse(text, &DataType::Timestamp(TimeUnit::Nanos));
            Self::of(&value.map_err(|_| UNKNOWN)?)
        };
        match value {
            Value::Date(since) => EPOCH.checked_add(*since).map(Self::Wall).map_err(reason),
            Value::Timestamp(since) => {
                Timestamp::from_duration(*since).map(Self::Instant).map_err(reason)
            }
            Value::Integer(count) => {
                Timestamp::from_millisecond(*count).map(Self::Instant).map_err(reason)
            }
            Value::Number(text) => millis(text),
            Value::String(text) if text.get(4..5) != Some("-") && Digits::parse(text).is_some() => {
                millis(text)
            }
            Value::String(text) => {
                let pieces = Pieces::parse(text.trim()).map_err(|_| UNKNOWN)?;
                let wall = pieces.date().to_datetime(pieces.time().unwrap_or_default());
                match pieces.to_numeric_offset() {
                    Some(offset) => offset.to_timestamp(wall).map(Self::Instant).map_err(reason),
                    None if pieces.time_zone_annotation().is_some() => Err(UNKNOWN.into()),
                    None => Ok(Self::Wall(wall)),
                }
            }
            _ => Err("is not a date".into()),
        }
    }

    pub(crate) fn wall(self, zone: &TimeZone) -> DateTime {
        match self {
            Self::Wall(wall) => wall,
            Self::Instant(instant) => zone.to_datetime(instant),
        }
    }

    /// Of the two instants that a clock shows alike when it is set back, the earlier.
    pub(crate) fn instant(self, zone: &TimeZone) -> Result<Timestamp, String> {
        match self {
            Self::Instant(instant) => Ok(instant),
            Self::Wall(wall) => {
                let candidates = zone.to_ambiguous_timestamp(wall);
                if matches!(candidates.offset(), AmbiguousOffset::Gap { .. }) {
                    let name = zone.iana_name().unwrap_or("the node's zone");
                    return Err(format!("is a time that clocks skip in {name}"));
                }
                candidates.earlier().map_err(reason)
            }
        }
    }

    /// The day that it is the start of. Records count days in UTC, and NiFi in its own zone.
    pub(crate) fn date(self, zone: &TimeZone) -> Result<civil::Date, String> {
        let mut walls = [zone, &TimeZone::UTC].map(|zone| self.wall(zone)).into_iter();
        let midnight = walls.find(|wall| wall.time() == civil::Time::midnight());
        midnight.map(DateTime::date).ok_or_else(|| "would lose its time of day".into())
    }
}

/// As SQL spells it.
pub(crate) fn wall_text(wall: DateTime) -> Text {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().separator(b' ');
    PRINTER.datetime_to_string(&wall).into()
}

/// An instant by the clocks of `zone`, with their offset.
pub(crate) fn instant_text(since: SignedDuration, zone: &TimeZone) -> Text {
    let instant = instant(since);
    let offset = zone.to_offset(instant);
    wall_text(offset.to_datetime(instant)) + &offset_text(offset)
}

/// The instant of a value that has been fitted to its column, and so is in range.
pub(crate) fn instant(since: SignedDuration) -> Timestamp {
    Timestamp::from_duration(since).unwrap_or(Timestamp::MAX)
}

/// Like `+01:00`.
pub(crate) fn offset_text(offset: Offset) -> String {
    let text = offset.to_string();
    if text.contains(':') { text } else { text + ":00" }
}

pub(crate) fn clock_text(since_midnight: SignedDuration) -> Result<Text, String> {
    let time = civil::Time::midnight().checked_add(since_midnight);
    Ok(time.map_err(reason)?.to_string().into())
}
