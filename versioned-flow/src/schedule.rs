//! When a processor runs.

use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};
use jiff::ZonedDateTime;
use jiff::civil::date;
use jiff::tz::TimeZone;
use stoplog_api::flow::{SchedulingStrategy, VersionedProcessor};
use stoplog_api::{TimePeriod, UnitError};

use crate::wording::Quoted;

/// A processor's scheduling strategy and period, parsed.
#[derive(Debug, Clone, PartialEq)]
pub enum Schedule {
    /// This long after each run ends.
    Timer(Duration),
    /// At the times that a CRON expression names.
    Cron(CronSchedule),
}

/// A CRON expression as NiFi reads it: second, minute, hour, day, month and weekday.
#[derive(Debug, Clone, PartialEq)]
pub struct CronSchedule(Box<croner::Cron>);

/// Why a scheduling period cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    /// It should be a time period.
    #[error(transparent)]
    Timer(#[from] UnitError),
    /// It should be a CRON expression.
    #[error("{} is not a usable CRON expression: {reason}", Quoted(expression))]
    Cron {
        /// The scheduling period.
        expression: String,
        /// What is wrong with it.
        reason: String,
    },
}

impl Schedule {
    /// The schedule of a processor.
    pub fn of(processor: &VersionedProcessor) -> Result<Self, ScheduleError> {
        Self::parse(processor.scheduling_strategy, &processor.scheduling_period)
    }

    pub(crate) fn parse(strategy: SchedulingStrategy, period: &str) -> Result<Self, ScheduleError> {
        Ok(match strategy {
            SchedulingStrategy::TimerDriven => Self::Timer(match period.parse::<TimePeriod>() {
                // Flows say "once" with a pause such as `365000 days`.
                Err(cause) if cause.is_too_large() => TimePeriod::from_secs(u64::MAX).duration(),
                period => period?.duration(),
            }),
            SchedulingStrategy::EventDriven => Self::Timer(Duration::ZERO),
            SchedulingStrategy::CronDriven => Self::Cron(period.parse()?),
        })
    }

    /// When to run next, if a run ended at `time`; `None` if never. A CRON expression is read in
    /// the time zone of `time`.
    pub fn next_after(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        match self {
            Self::Timer(pause) => time.checked_add(*pause).ok(),
            Self::Cron(cron) => cron.next_after(time),
        }
    }
}

impl CronSchedule {
    /// The first matching time that is later than `time`, in its time zone.
    pub fn next_after(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        self.0.find_next_occurrence(time, false).ok()
    }

    fn parse(expression: &str) -> Result<Self, String> {
        const LONGEST: usize = 1000;
        if expression.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        let upper = expression.to_uppercase();
        let pattern = match Vec::from_iter(upper.split_whitespace())[..] {
            [nickname] if nickname.starts_with('@') => nickname.to_owned(),
            [_, _, _, day, _, _] if day.contains("L-") => {
                return Err("an offset from the last day (L-n) is not supported".to_owned());
            }
            [second, minute, hour, day, month, weekday] => {
                let weekday = Vec::from_iter(weekday.split(',').map(spring_weekdays)).join(",");
                format!("{second} {minute} {hour} {day} {month} {weekday}")
            }
            ref fields => {
                let wanted = "second, minute, hour, day, month and weekday";
                return Err(format!("it needs six fields ({wanted}), not {}", fields.len()));
            }
        };
        let parser = CronParser::builder().seconds(Seconds::Required).year(Year::Disallowed);
        let parser = parser.dom_and_dow(true).sloppy_ranges(true).build();
        let cron = Self(Box::new(parser.parse(&pattern).map_err(|cause| cause.to_string())?));
        if cron.ever_matches() { Ok(cron) } else { Err("no date matches it".to_owned()) }
    }

    fn ever_matches(&self) -> bool {
        // The search gives up at croner's last year, and every kind of year occurs within 40.
        const START: i16 = croner::YEAR_UPPER_LIMIT as i16 - 40;
        let start = date(START, 1, 1).to_zoned_datetime(TimeZone::UTC);
        start.is_ok_and(|start| self.next_after(&start).is_some())
    }
}

impl std::str::FromStr for CronSchedule {
    type Err = ScheduleError;

    fn from_str(expression: &str) -> Result<Self, ScheduleError> {
        let refused = |reason| ScheduleError::Cron { expression: expression.to_owned(), reason };
        Self::parse(expression).map_err(refused)
    }
}

/// Spells out one item of a weekday list where croner would read it differently. NiFi's week runs
/// from Monday (1) to Sunday (7), though a range may start with Sunday.
fn spring_weekdays(item: &str) -> String {
    match (item.split_once('/'), item.strip_prefix("7-")) {
        (_, Some(rest)) => format!("0-{rest}"),
        (Some(("*", step)), _) => format!("1-7/{step}"),
        (Some(("SUN", step)), _) => format!("7-7/{step}"),
        (Some((first, step)), _) if !first.contains('-') => format!("{first}-7/{step}"),
        _ => item.to_owned(),
    }
}
