//! A file's age, size, time, permissions and path, as NiFi's properties and attributes have them.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_encode};
use stoplog_api::{
    ComponentContext, DataSize, FlowFile, Millis, ProcessError, PropertyDescriptor as Property,
    PropertyKind, Subject, TimePeriod, ValuePart,
};

use crate::Value;
use crate::property::with_default;

const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%z";
const ALL_PERMISSIONS: &str = "rwxrwxrwx";
const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Sets the least age of the [`bounds`].
pub const MIN_AGE: Property = with_default(
    "Minimum File Age",
    PropertyKind::TimePeriod,
    "0 sec",
    "Files modified more recently are left.",
);
/// Sets the greatest age of the [`bounds`].
pub const MAX_AGE: Property = Property::new(
    "Maximum File Age",
    PropertyKind::TimePeriod,
    "Files modified longer ago are left.",
)
.checked_with(|all, name| all.require_at_least::<TimePeriod>(name, MIN_AGE.name));
/// Sets the least size of the [`bounds`].
pub const MIN_SIZE: Property =
    with_default("Minimum File Size", PropertyKind::DataSize, "0 B", "Smaller files are left.");
/// Sets the greatest size of the [`bounds`].
pub const MAX_SIZE: Property =
    Property::new("Maximum File Size", PropertyKind::DataSize, "Larger files are left.")
        .checked_with(|all, name| all.require_at_least::<DataSize>(name, MIN_SIZE.name));

/// The ages and the sizes of the files that are to be chosen.
pub fn bounds(
    context: &dyn ComponentContext,
) -> Result<(RangeInclusive<Millis>, RangeInclusive<u64>), ProcessError> {
    let period = |name| context.parse(name).map(|p: Option<TimePeriod>| Some(p?.millis()));
    let size = |name| context.parse(name).map(|size: Option<DataSize>| Some(size?.bytes()));
    let ages =
        period(MIN_AGE.name)?.unwrap_or_default()..=period(MAX_AGE.name)?.unwrap_or(Millis::MAX);
    let sizes = size(MIN_SIZE.name)?.unwrap_or_default()..=size(MAX_SIZE.name)?.unwrap_or(u64::MAX);
    Ok((ages, sizes))
}

/// Like `2026-01-31T23:59:00+0100`.
pub fn format_time(time: SystemTime, zone: &TimeZone) -> Option<String> {
    Some(
        Timestamp::try_from(time)
            .ok()?
            .to_zoned_datetime(zone.clone())
            .strftime(TIME_FORMAT)
            .to_string(),
    )
}

/// The reverse of [`format_time`].
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    let time = text.parse::<Timestamp>().and_then(SystemTime::try_from);
    time.map_err(|_| format!("'{text}' is not like 2026-01-31T23:59:00+0100"))
}

/// Like `rw-r-----`.
pub fn format_mode(mode: u32) -> String {
    let letter = |(place, letter): (usize, char)| {
        if mode & (0o400_u32 >> place) == 0 { '-' } else { letter }
    };
    ALL_PERMISSIONS.char_indices().map(letter).collect()
}

/// Reads letters or octal digits.
pub fn parse_mode(text: &str) -> Result<u32, String> {
    let from_letters = || {
        let mode =
            text.bytes().take(9).fold(0, |mode, letter| mode << 1 | u32::from(letter != b'-'));
        (format_mode(mode) == text).then_some(mode)
    };
    let octal = u32::from_str_radix(text, 8).ok().filter(|mode| text.len() >= 3 && *mode <= 0o777);
    octal.or_else(from_letters).ok_or_else(|| format!("'{text}' is not like rw-r----- or 640"))
}

/// A path as it stands in a URI.
pub fn in_uri(path: &[u8]) -> PercentEncode<'_> {
    percent_encode(path, ESCAPED_IN_URI)
}

/// Evaluates a path. The flow's author may climb with `..`. A FlowFile's sender may not.
pub fn confined(
    name: &str,
    value: &Value,
    flowfile: &FlowFile,
    separators: &[char],
) -> Result<String, ProcessError> {
    let (mut path, mut evaluated) = (String::new(), Vec::new());
    for part in value.parts(Subject::of(flowfile))? {
        let start = path.len();
        match part {
            ValuePart::Written(text) => path.push_str(text),
            ValuePart::Evaluated(text) => {
                path.push_str(&text);
                evaluated.push(start..path.len());
            }
        }
    }
    let mut start = 0;
    for step in path.split(separators) {
        if step == ".."
            && evaluated.iter().any(|range| range.start <= start + 2 && start <= range.end)
        {
            return Err(ProcessError::property(
                name,
                format!("in '{path}', '..' comes from an attribute"),
            ));
        }
        start += step.len() + 1;
    }
    Ok(path)
}
