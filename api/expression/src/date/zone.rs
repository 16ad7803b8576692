//! Time zones by their Java names, and the step between a moment and a zone's clocks.

use std::borrow::Cow;
use std::fmt::Write;
use std::str::FromStr;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::{DateError, Moment};
use crate::cursor::Cursor;
use crate::error::Excerpt;

pub(super) const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Common abbreviations, each with its long name and the region that it stands for when read.
pub(super) const ABBREVIATIONS: [(&str, &str, &str); 30] = [
    ("UTC", "Coordinated Universal Time", "UTC"),
    ("GMT", "Greenwich Mean Time", "GMT"),
    ("BST", "British Summer Time", "Europe/London"),
    ("WET", "Western European Standard Time", "Europe/Lisbon"),
    ("WEST", "Western European Summer Time", "Europe/Lisbon"),
    ("CET", "Central European Standard Time", "Europe/Paris"),
    ("CEST", "Central European Summer Time", "Europe/Paris"),
    ("EET", "Eastern European Standard Time", "Europe/Bucharest"),
    ("EEST", "Eastern European Summer Time", "Europe/Bucharest"),
    ("MSK", "Moscow Standard Time", "Europe/Moscow"),
    ("IST", "India Standard Time", "Asia/Kolkata"),
    ("HKT", "Hong Kong Standard Time", "Asia/Hong_Kong"),
    ("JST", "Japan Standard Time", "Asia/Tokyo"),
    ("KST", "Korean Standard Time", "Asia/Seoul"),
    ("AEST", "Australian Eastern Standard Time", "Australia/Sydney"),
    ("AEDT", "Australian Eastern Daylight Time", "Australia/Sydney"),
    ("NZST", "New Zealand Standard Time", "Pacific/Auckland"),
    ("NZDT", "New Zealand Daylight Time", "Pacific/Auckland"),
    ("SAST", "South Africa Standard Time", "Africa/Johannesburg"),
    ("EST", "Eastern Standard Time", "America/New_York"),
    ("EDT", "Eastern Daylight Time", "America/New_York"),
    ("CST", "Central Standard Time", "America/Chicago"),
    ("CDT", "Central Daylight Time", "America/Chicago"),
    ("MST", "Mountain Standard Time", "America/Denver"),
    ("MDT", "Mountain Daylight Time", "America/Denver"),
    ("PST", "Pacific Standard Time", "America/Los_Angeles"),
    ("PDT", "Pacific Daylight Time", "America/Los_Angeles"),
    ("AKST", "Alaska Standard Time", "America/Anchorage"),
    ("AKDT", "Alaska Daylight Time", "America/Anchorage"),
    ("HST", "Hawaii-Aleutian Standard Time", "Pacific/Honolulu"),
];

/// A time zone. It parses from Java's names: `Europe/Paris`, `UTC`, `Z`, `+02:00`, `GMT-5`, `PST`.
#[derive(Debug, Clone)]
pub struct Zone {
    rules: TimeZone,
    /// The name of a fixed offset; empty for a region.
    offset_name: Cow<'static, str>,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::region(TimeZone::UTC);

    /// The zone that the machine had when this was first called.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Zone> =
            LazyLock::new(|| TimeZone::try_system().map_or(Zone::UTC, Zone::region));
        &SYSTEM
    }

    const fn region(rules: TimeZone) -> Self {
        Self { rules, offset_name: Cow::Borrowed("") }
    }

    fn fixed(prefix: &str, offset: Offset) -> Self {
        let mut name = prefix.to_owned();
        match offset.seconds() {
            0 if prefix.is_empty() => name.push('Z'),
            0 => {}
            seconds => write_offset(seconds, ":", 2..=3, &mut name),
        }
        Self { rules: TimeZone::fixed(offset), offset_name: name.into() }
    }

    pub(super) fn id(&self) -> &str {
        self.rules.iana_name().filter(|_| self.offset_name.is_empty()).unwrap_or(&self.offset_name)
    }

    pub(super) fn write_name(&self, moment: Moment, in_full: bool, out: &mut String) {
        let timestamp = nearest_timestamp(moment);
        let info = self.rules.to_offset_info(timestamp);
        let name = if !self.offset_name.is_empty() {
            &self.offset_name
        } else if in_full {
            // Some abbreviations have several meanings, which the offset tells apart.
            let agrees = |region| {
                TimeZone::get(region).is_ok_and(|it| it.to_offset(timestamp) == info.offset())
            };
            let known = ABBREVIATIONS.iter().find(|it| it.0 == info.abbreviation() && agrees(it.2));
            known.map_or(self.id(), |known| known.1)
        } else {
            info.abbreviation()
        };
        out.push_str(name);
    }

    /// Whether this region goes by `abbreviation` at some time of this year.
    pub(super) fn is_called(&self, abbreviation: &str) -> bool {
        let now = Timestamp::now().as_duration();
        [0, 4, 8].into_iter().any(|months| {
            let then = nearest_timestamp(now + SignedDuration::from_hours(months * 730));
            self.rules.to_offset_info(then).abbreviation().eq_ignore_ascii_case(abbreviation)
        })
    }

    /// What the zone's clocks show at a moment, and their offset.
    pub(crate) fn clock(&self, moment: Moment) -> Result<(DateTime, Offset), DateError> {
        let offset = self.rules.to_offset(nearest_timestamp(moment));
        let local = moment.checked_add(SignedDuration::from_secs(offset.seconds().into()));
        let clock = local.and_then(|local| EPOCH.checked_add(local).ok());
        Ok((clock.ok_or(DateError::OutOfRange)?, offset))
    }

    /// The offset of a time on the zone's clocks. Around a change it is the earlier one, unless
    /// `preferred` is valid too.
    pub(crate) fn offset_at(&self, clock: DateTime, preferred: Option<Offset>) -> Offset {
        match self.rules.to_ambiguous_timestamp(clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { after, .. } if preferred == Some(after) => after,
            AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. } => before,
        }
    }

    pub(super) fn skips(&self, clock: DateTime) -> bool {
        matches!(self.rules.to_ambiguous_timestamp(clock).offset(), AmbiguousOffset::Gap { .. })
    }

    /// The moment at which clocks with this offset show this time.
    pub(crate) fn moment(clock: DateTime, offset: Offset) -> Moment {
        clock.duration_since(EPOCH) - SignedDuration::from_secs(offset.seconds().into())
    }

    /// Reads an offset, with or without `GMT`, `UTC` or `UT` before it.
    pub(super) fn take_fixed(cursor: &mut Cursor<'_>) -> Option<Self> {
        let mut ahead = *cursor;
        let prefix = ["GMT", "UTC", "UT"].into_iter().find(|it| ahead.eat_ignoring_case(it));
        let offset = take_offset(&mut ahead)?;
        *cursor = ahead;
        Some(Self::fixed(prefix.unwrap_or_default(), offset))
    }
}

impl From<TimeZone> for Zone {
    fn from(rules: TimeZone) -> Self {
        match rules.to_fixed_offset() {
            Ok(offset) if rules.iana_name().is_none() => Self::fixed("", offset),
            _ => Self::region(rules),
        }
    }
}

impl FromStr for Zone {
    type Err = DateError;

    fn from_str(name: &str) -> Result<Self, DateError> {
        let mut cursor = Cursor::new(name);
        let fixed = match name {
            "Z" | "z" => Some(Self::fixed("", Offset::UTC)),
            "UT" => Some(Self::fixed(name, Offset::UTC)),
            _ => Self::take_fixed(&mut cursor).filter(|_| cursor.rest().is_empty()),
        };
        let region =
            |name| TimeZone::get(name).ok().filter(|it| !it.is_unknown()).map(Self::region);
        fixed
            .or_else(|| region(name))
            .or_else(|| region(ABBREVIATIONS.iter().find(|known| known.0 == name)?.2))
            .ok_or_else(|| DateError::UnknownZone(Excerpt(name).to_string()))
    }
}

fn nearest_timestamp(moment: Moment) -> Timestamp {
    let limit = if moment.is_negative() { Timestamp::MIN } else { Timestamp::MAX };
    let second = moment.as_secs().saturating_sub((moment.subsec_nanos() < 0).into());
    Timestamp::from_second(second).unwrap_or(limit)
}

/// Reads a sign and hours, and any minutes and seconds, with or without colons.
pub(super) fn take_offset(cursor: &mut Cursor<'_>) -> Option<Offset> {
    let mut ahead = *cursor;
    let sign = if ahead.eat("-") { -1 } else { ahead.eat("+").then_some(1)? };
    let mut seconds = 3600 * ahead.take_digits(1..=2)?.parse::<i32>().ok()?;
    let separator = if ahead.rest().starts_with(':') { ":" } else { "" };
    for unit in [60, 1] {
        let mut part = ahead;
        let digits = if part.eat(separator) { part.take_digits(2..=2) } else { None };
        let Some(count) = digits.and_then(|it| it.parse::<i32>().ok()).filter(|&it| it < 60) else {
            break;
        };
        (seconds, ahead) = (seconds + unit * count, part);
    }
    let offset = Offset::from_seconds(sign * seconds).ok().filter(|_| seconds <= 18 * 3600)?;
    *cursor = ahead;
    Some(offset)
}

/// Appends a sign and so many of hours, minutes and seconds; zeros past the fewest are left off.
pub(super) fn write_offset(
    seconds: i32,
    separator: &str,
    parts: std::ops::RangeInclusive<usize>,
    out: &mut String,
) {
    out.push(if seconds < 0 { '-' } else { '+' });
    let all = [seconds.abs() / 3600, seconds.abs() / 60 % 60, seconds.abs() % 60];
    let needed = all[..*parts.end()].iter().rposition(|&part| part != 0).map_or(0, |last| last + 1);
    for (index, part) in all[..needed.max(*parts.start())].iter().enumerate() {
        _ = write!(out, "{}{part:02}", if index == 0 { "" } else { separator });
    }
}
