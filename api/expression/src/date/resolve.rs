//! Turns the fields that were read from a text into a moment.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::format::{JULIAN_EPOCH, value, weekday};
use super::pattern::{FIELDS, Field};
use super::zone::EPOCH;
use super::{DateError, Moment, Zone};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strictness {
    /// As Java resolves by default: February 30 is the month's last day, and a time that a change
    /// of clocks skipped is moved forward.
    Forgiving,
    /// Only days and times that exist.
    Exact,
}

#[derive(Clone, Default)]
pub(super) struct Fields {
    values: [Option<i64>; FIELDS],
    pub(super) offset: Option<Offset>,
    pub(super) zone: Option<Zone>,
}

const DATE: DateError = DateError::Impossible("date");
const TIME: DateError = DateError::Impossible("time of day");

impl Fields {
    /// Fails if the field already has another value.
    pub(super) fn set(&mut self, field: Field, value: i64) -> Option<()> {
        (*self.values[field as usize].get_or_insert(value) == value).then_some(())
    }

    fn get(&self, field: Field) -> Option<i64> {
        self.values[field as usize]
    }

    pub(super) fn resolve(&self, zone: &Zone, strictness: Strictness) -> Result<Moment, DateError> {
        let date = self.date(strictness)?;
        let midnight = date.to_datetime(Time::midnight());
        let clock =
            midnight.checked_add(self.time().ok_or(TIME)?).map_err(|_| DateError::OutOfRange)?;
        if !self.agree(&[Field::HalfOfDay], clock) && self.get(Field::Hour).is_some() {
            return Err(TIME);
        }
        let zone = self.zone.as_ref().unwrap_or(zone);
        let has_hour = clock != midnight || self.get(Field::Hour).is_some();
        if strictness == Strictness::Exact && has_hour && self.offset.is_none() && zone.skips(clock)
        {
            return Err(DateError::Impossible("time in this zone"));
        }
        Ok(Zone::moment(clock, self.offset.unwrap_or_else(|| zone.offset_at(clock, None))))
    }

    fn agree(&self, fields: &[Field], clock: DateTime) -> bool {
        fields.iter().all(|&field| self.get(field).is_none_or(|read| read == value(field, clock)))
    }

    fn date(&self, strictness: Strictness) -> Result<Date, DateError> {
        let of_era = |year: i64| if self.get(Field::Era) == Some(0) { 1 - year } else { year };
        let year = self.get(Field::Year).or(self.get(Field::YearOfEra).map(of_era));
        let year = year.or(self.get(Field::WeekBasedYear));
        if self.get(Field::YearOfEra) == Some(0) {
            return Err(DATE);
        }
        // A check of a text without a year must allow February 29.
        let default_year = if strictness == Strictness::Exact { 1972 } else { 1970 };
        let new_year = i16::try_from(year.unwrap_or(default_year)).ok();
        let new_year = new_year.and_then(|year| Date::new(year, 1, 1).ok());
        let date = self.day_in(new_year.ok_or(DateError::OutOfRange)?, strictness).ok_or(DATE)?;
        let midnight = date.to_datetime(Time::midnight());
        let is_complete = year.is_some()
            && (self.get(Field::Month).and(self.get(Field::DayOfMonth)).is_some()
                || self.get(Field::DayOfYear).is_some());
        let checked = [Field::Weekday, Field::Quarter, Field::Month, Field::DayOfYear];
        if is_complete && !self.agree(&checked, midnight) { Err(DATE) } else { Ok(date) }
    }

    fn day_in(&self, new_year: Date, strictness: Strictness) -> Option<Date> {
        let after = |start: Date, days: i64| {
            start.checked_add(SignedDuration::from_secs(days.checked_mul(86_400)?)).ok()
        };
        let (month, day) = (self.get(Field::Month), self.get(Field::DayOfMonth));
        if let Some(julian) = self.get(Field::ModifiedJulianDay) {
            return after(EPOCH.date(), julian - JULIAN_EPOCH);
        } else if let (None, Some(day)) = (month.and(day), self.get(Field::DayOfYear)) {
            return after(new_year, day - 1).filter(|date| date.year() == new_year.year());
        } else if let (None, Some(week @ 1..=53), Some(day @ 1..=7)) =
            (day, self.get(Field::WeekOfYear), self.get(Field::Weekday))
        {
            return after(new_year, (week - 1) * 7 + day - weekday(new_year));
        }
        let month = Date::new(new_year.year(), month.unwrap_or(1).try_into().ok()?, 1).ok()?;
        let day = i8::try_from(day.unwrap_or(1)).ok().filter(|&day| day <= 31)?;
        let day =
            if strictness == Strictness::Exact { day } else { day.min(month.days_in_month()) };
        Date::new(month.year(), month.month(), day).ok()
    }

    /// The time since midnight, up to and including 24:00.
    fn time(&self) -> Option<SignedDuration> {
        let part = |field, most: i64| self.get(field).or(Some(0)).filter(|&it| it <= most);
        let of_half = match self.get(Field::HourOfHalf) {
            Some(_) => part(Field::HourOfHalf, 11)?,
            None => part(Field::HourOfHalfFrom1, 12)? % 12,
        };
        let hour = match (self.get(Field::Hour), self.get(Field::HourFrom1)) {
            (Some(_), _) => part(Field::Hour, 24)?,
            (_, Some(_)) => part(Field::HourFrom1, 24)? % 24,
            _ => part(Field::HalfOfDay, 1)? * 12 + of_half,
        };
        let seconds = hour * 3600 + part(Field::Minute, 59)? * 60 + part(Field::Second, 59)?;
        let of_day = self.get(Field::MilliOfDay).map(|millis| millis.saturating_mul(1_000_000));
        let of_parts = seconds * 1_000_000_000 + part(Field::Nano, 999_999_999)?;
        let time =
            SignedDuration::from_nanos(self.get(Field::NanoOfDay).or(of_day).unwrap_or(of_parts));
        Some(time).filter(|&time| time <= SignedDuration::from_hours(24))
    }
}
