//! Writes a moment by a date pattern.

use jiff::civil::{Date, DateTime, Time};

use super::pattern::{Digits, Field, Item, Numeral};
use super::zone::{EPOCH, write_offset};
use super::{DateError, Moment, Zone};

/// The modified Julian day of 1970-01-01.
pub(super) const JULIAN_EPOCH: i64 = 40_587;

/// Appends nothing if it fails.
pub(super) fn write(
    items: &[Item],
    moment: Moment,
    zone: &Zone,
    out: &mut String,
) -> Result<(), DateError> {
    let (clock, offset) = zone.clock(moment)?;
    let writer = Writer { moment, zone, clock, offset: offset.seconds() };
    items.iter().for_each(|item| writer.item(item, out));
    Ok(())
}

struct Writer<'z> {
    moment: Moment,
    zone: &'z Zone,
    clock: DateTime,
    offset: i32,
}

impl Writer<'_> {
    fn item(&self, item: &Item, out: &mut String) {
        match *item {
            Item::Literal(ref text) => out.push_str(text),
            Item::Number(numeral) => write_number(numeral, value(numeral.field, self.clock), out),
            Item::Name { field, letters } => {
                let (first, names) = field.names();
                let [short, full] = names[(value(field, self.clock) - first) as usize];
                out.push_str(match letters {
                    ..=3 => short,
                    4 => full,
                    _ => &full[..1],
                });
            }
            Item::Offset { zero, .. } if self.offset == 0 && !zero.is_empty() => out.push_str(zero),
            Item::Offset { letters, .. } => {
                let separator = if matches!(letters, 3 | 5) { ":" } else { "" };
                let parts = letters.min(2)..=if letters > 3 { 3 } else { 2 };
                write_offset(self.offset, separator, parts, out);
            }
            Item::GmtOffset { in_full } => {
                out.push_str("GMT");
                let hours = out.len() + 1;
                if self.offset != 0 {
                    write_offset(self.offset, ":", if in_full { 2..=3 } else { 1..=3 }, out);
                    if !in_full && out[hours..].starts_with('0') {
                        out.remove(hours);
                    }
                }
            }
            Item::ZoneId if !self.zone.id().is_empty() => out.push_str(self.zone.id()),
            Item::ZoneId => self.zone.write_name(self.moment, false, out),
            Item::ZoneName { in_full } => self.zone.write_name(self.moment, in_full, out),
            Item::Optional(ref items) => items.iter().for_each(|item| self.item(item, out)),
            Item::Padded(width, ref item) => {
                let start = out.len();
                self.item(item, out);
                out.insert_str(start, &" ".repeat(width.saturating_sub(out.len() - start)));
            }
        }
    }
}

fn write_number(Numeral { width, digits, .. }: Numeral, value: i64, out: &mut String) {
    let value = match digits {
        Digits::ShortYear => value.abs() % 100,
        Digits::Fraction => value / 10_i64.pow(9 - width as u32),
        Digits::Growing | Digits::Fixed => value,
    };
    let mut buffer = itoa::Buffer::new();
    let magnitude = buffer.format(value.abs());
    out.extend((value < 0).then_some('-'));
    out.extend(std::iter::repeat_n('0', width.saturating_sub(magnitude.len())));
    out.push_str(magnitude);
}

pub(super) fn value(field: Field, clock: DateTime) -> i64 {
    let (date, year, hour) = (clock.date(), i64::from(clock.year()), i64::from(clock.hour()));
    let nano_of_day = || clock.time().duration_since(Time::midnight()).as_nanos() as i64;
    match field {
        Field::Era => (year > 0).into(),
        Field::Year => year,
        Field::YearOfEra => year.max(1 - year),
        Field::WeekBasedYear => year + i64::from(is_in_next_years_week(date)),
        Field::Quarter => (i64::from(date.month()) + 2) / 3,
        Field::Month => date.month().into(),
        Field::WeekOfYear if is_in_next_years_week(date) => 1,
        Field::WeekOfYear => week(date, date.day_of_year().into()),
        Field::WeekOfMonth => week(date, date.day().into()),
        Field::WeekdayInMonth => (i64::from(date.day()) + 6) / 7,
        Field::DayOfYear => date.day_of_year().into(),
        Field::DayOfMonth => date.day().into(),
        Field::Weekday => weekday(date),
        Field::ModifiedJulianDay => {
            date.duration_since(EPOCH.date()).as_hours() / 24 + JULIAN_EPOCH
        }
        Field::HalfOfDay => hour / 12,
        Field::Hour => hour,
        Field::HourFrom1 => (hour + 23) % 24 + 1,
        Field::HourOfHalf => hour % 12,
        Field::HourOfHalfFrom1 => (hour + 11) % 12 + 1,
        Field::Minute => clock.minute().into(),
        Field::Second => clock.second().into(),
        Field::MilliOfDay => nano_of_day() / 1_000_000,
        Field::NanoOfDay => nano_of_day(),
        Field::Nano => clock.subsec_nanosecond().into(),
    }
}

pub(super) fn weekday(date: Date) -> i64 {
    date.weekday().to_sunday_one_offset().into()
}

/// In the US, weeks start on Sunday and week 1 is the one that holds day 1.
fn week(date: Date, day: i64) -> i64 {
    (day - weekday(date) + 13) / 7
}

fn is_in_next_years_week(date: Date) -> bool {
    date.month() == 12 && i64::from(date.day()) + 7 - weekday(date) > 31
}
