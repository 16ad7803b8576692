//! Dates, which hold milliseconds, and instants, which hold nanoseconds.

use std::time::SystemTime;

use jiff::{SignedDuration, Span};

use super::Kind::{Boolean, Date, Number, Pattern, Text};
use super::standalone::standalone;
use super::{Function, Kind, function, on_text_or};
use crate::arguments::{Arguments, Prepare, erased};
use crate::date::{self, Moment, Strictness};
use crate::error::{Excerpt, Failure, Outcome};
use crate::value::Value;
use crate::{DateError, DatePattern, Zone, java};

const PATTERN: Kind = Pattern(erased::<DatePattern>);
const ZONE: Kind = Pattern(erased::<Zone>);
const AMOUNT: Kind = Pattern(erased::<Amount>);

pub(super) const ALL: &[Function] = &[
    standalone("now", &[], Date, |_, _| Ok(to_date(date::moment_of(SystemTime::now())?))),
    function(Date, "format", &[PATTERN, ZONE], Text, format).optional(1),
    function(Date, "formatInstant", &[PATTERN, ZONE], Text, format),
    function(Date, "toDate", &[PATTERN, ZONE], Date, |it, args| {
        Ok(read(&it, args)?.map(to_date).into())
    })
    .optional(2),
    function(Date, "toInstant", &[PATTERN, ZONE], Date, |it, args| {
        Ok(read(&it, args)?.map(Value::Instant).into())
    })
    .optional(2),
    function(Date, "toMicros", &[], Number, |it, _| count(&it, 1000)),
    function(Date, "toNanos", &[], Number, |it, _| count(&it, 1)),
    function(Date, "plusDuration", &[AMOUNT, ZONE], Date, |it, args| shift_date(&it, args, 1))
        .optional(1),
    function(Date, "minusDuration", &[AMOUNT, ZONE], Date, |it, args| shift_date(&it, args, -1))
        .optional(1),
    function(Date, "plusInstantDuration", &[AMOUNT], Date, |it, args| {
        Ok(shift(&it, args, 1, &Zone::UTC)?.map(Value::Instant).into())
    }),
    function(Date, "minusInstantDuration", &[AMOUNT], Date, |it, args| {
        Ok(shift(&it, args, -1, &Zone::UTC)?.map(Value::Instant).into())
    }),
    function(Text, "isValidDate", &[PATTERN, ZONE], Boolean, is_valid_date).optional(1),
    function(Text, "isValidInstant", &[], Boolean, |it, _| {
        on_text_or(it, false, |text| Ok(date::parse_instant(java::trim(&text)).is_some()))
    }),
];

impl Prepare for DatePattern {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| error.to_string())
    }
}

impl Prepare for Zone {
    fn prepare(text: &str) -> Result<Self, String> {
        text.parse().map_err(|error: DateError| error.to_string())
    }
}

impl From<DateError> for Failure {
    fn from(error: DateError) -> Self {
        Self::new(error)
    }
}

fn to_date(moment: Moment) -> Value<'static> {
    Value::Date(Moment::from_millis(date::millis(moment)))
}

/// The moment that a value stands for without a pattern.
fn moment(value: &Value<'_>) -> Outcome<Option<Moment>> {
    let text = match value {
        Value::Date(moment) | Value::Instant(moment) => return Ok(Some(*moment)),
        Value::Text(text) => java::trim(text),
        other => return Ok(other.whole()?.map(Moment::from_millis)),
    };
    let millis = text.parse().ok().map(Moment::from_millis);
    let read = millis.or_else(|| date::parse_date(text)).or_else(|| date::parse_instant(text));
    let unknown = || format!("{} is not a date; read it with toDate(pattern) first", Excerpt(text));
    read.map(Some).ok_or_else(|| Failure::new(unknown()))
}

/// Runs `work` in the zone of the second argument, or else the machine's.
fn in_zone<T>(args: Arguments<'_, '_>, work: impl FnOnce(&Zone) -> Outcome<T>) -> Outcome<T> {
    let zone = args.prepared::<Zone>(1)?;
    work(zone.as_deref().unwrap_or(Zone::system()))
}

fn format<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let Some(moment) = moment(&subject)? else { return Ok(Value::Null) };
    let pattern = args.required::<DatePattern>(0)?;
    in_zone(args, |zone| Ok(pattern.format_moment(moment, zone)?.into()))
}

/// Reads text by the pattern, if one is given. Anything else counts milliseconds.
fn read(subject: &Value<'_>, args: Arguments<'_, '_>) -> Outcome<Option<Moment>> {
    let (Value::Text(text), 1..) = (subject, args.len()) else {
        return Ok(subject.whole()?.map(Moment::from_millis));
    };
    let Some(pattern) = args.prepared::<DatePattern>(0)? else { return Ok(None) };
    in_zone(args, |zone| {
        pattern.parse_moment(text, zone, Strictness::Forgiving).map(Some).map_err(|error| {
            let (text, pattern) = (Excerpt(text), Excerpt(pattern.as_str()));
            Failure::new(format_args!("cannot read {text} as {pattern}: {error}"))
        })
    })
}

fn count<'a>(subject: &Value<'a>, nanos_each: i128) -> Outcome<Value<'a>> {
    let count = moment(subject)?.map(|moment| i64::try_from(moment.as_nanos() / nanos_each));
    Ok(count.transpose().map_err(|_| Failure::new("the count does not fit in 64 bits"))?.into())
}

fn is_valid_date<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text_or(subject, false, |text| {
        let Some(Ok(pattern)) = args.try_prepare::<DatePattern>(0)? else { return Ok(false) };
        let Ok(zone) = args.try_prepare::<Zone>(1)?.transpose() else { return Ok(false) };
        let utc = Zone::UTC;
        let zone = zone.as_deref().unwrap_or(&utc);
        Ok(pattern.parse_moment(java::trim(&text), zone, Strictness::Exact).is_ok())
    })
}

/// An amount such as `2 weeks`.
enum Amount {
    Elapsed(SignedDuration),
    /// Keeps the time of day across a change of clocks.
    Calendar(Span),
}

impl Prepare for Amount {
    fn prepare(text: &str) -> Result<Self, String> {
        let read = || {
            let (count, unit) = text.trim_ascii().split_once(char::is_whitespace)?;
            let count: i64 = count.parse().ok().filter(|_| !count.starts_with(['-', '+']))?;
            let unit = unit.trim_ascii().to_ascii_lowercase();
            let seconds = |each| count.checked_mul(each).map(SignedDuration::from_secs);
            match unit.strip_suffix('s').unwrap_or(&unit) {
                "nanosecond" => Some(Self::Elapsed(SignedDuration::from_nanos(count))),
                "second" => seconds(1).map(Self::Elapsed),
                "minute" => seconds(60).map(Self::Elapsed),
                "hour" => seconds(3600).map(Self::Elapsed),
                "day" => Span::new().try_days(count).ok().map(Self::Calendar),
                "week" => Span::new().try_weeks(count).ok().map(Self::Calendar),
                "month" => Span::new().try_months(count).ok().map(Self::Calendar),
                "year" => Span::new().try_years(count).ok().map(Self::Calendar),
                _ => None,
            }
        };
        const UNITS: &str = "nanoseconds, seconds, minutes, hours, days, weeks, months or years";
        read().ok_or_else(|| format!("{} is not a usable number of {UNITS}", Excerpt(text)))
    }
}

fn shift_date<'a>(subject: &Value<'a>, args: Arguments<'a, '_>, sign: i32) -> Outcome<Value<'a>> {
    in_zone(args, |zone| Ok(shift(subject, args, sign, zone)?.map(to_date).into()))
}

fn shift(
    subject: &Value<'_>,
    args: Arguments<'_, '_>,
    sign: i32,
    zone: &Zone,
) -> Outcome<Option<Moment>> {
    let Some(start) = moment(subject)? else { return Ok(None) };
    let (clock, offset) = zone.clock(start)?;
    let end = match *args.required::<Amount>(0)? {
        Amount::Elapsed(time) => start.checked_add(time * sign),
        Amount::Calendar(span) => {
            let clock = clock.checked_add(if sign < 0 { span.negate() } else { span }).ok();
            clock.map(|clock| Zone::moment(clock, zone.offset_at(clock, Some(offset))))
        }
    };
    Ok(Some(end.filter(|&end| zone.clock(end).is_ok()).ok_or(DateError::OutOfRange)?))
}
