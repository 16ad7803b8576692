use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::{Measure, UnitError};
use crate::text::serde_as_text;

/// A length of time, exact to the nanosecond, up to about 584 years.
///
/// ```
/// use stoplog_api::TimePeriod;
///
/// let period: TimePeriod = "1.5 Mins".parse()?;
/// assert_eq!(period, TimePeriod::from_secs(90));
/// assert_eq!(period.to_string(), "90 sec");
/// # Ok::<(), stoplog_api::UnitError>(())
/// ```
// The bound means that adding a period to an `Instant` cannot overflow.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimePeriod {
    nanos: u64,
}

static MEASURE: Measure = Measure {
    noun: "time period",
    example: "30 sec",
    units: "nanos, millis, sec, mins, hours, days or weeks",
    smallest: "nanosecond",
};

const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;

/// The units, largest first. The first two names are those written for one and for many.
const UNITS: [(u64, &[&str]); 7] = [
    (7 * 86_400 * SECOND, &["week", "weeks", "w", "wk", "wks"]),
    (86_400 * SECOND, &["day", "days", "d"]),
    (3600 * SECOND, &["hour", "hours", "h", "hr", "hrs"]),
    (60 * SECOND, &["min", "mins", "m", "minute", "minutes"]),
    (SECOND, &["sec", "sec", "s", "secs", "second", "seconds"]),
    // MiNiFi writes `msec`.
    (MILLISECOND, &["milli", "millis", "ms", "msec", "msecs", "millisecond", "milliseconds"]),
    (1, &["nano", "nanos", "ns", "nanosecond", "nanoseconds"]),
];

impl TimePeriod {
    /// No time. As an expiration, it means never.
    pub const ZERO: Self = Self { nanos: 0 };

    /// This many milliseconds, saturating.
    pub const fn from_millis(millis: u64) -> Self {
        Self { nanos: millis.saturating_mul(MILLISECOND) }
    }

    /// This many seconds, saturating.
    pub const fn from_secs(secs: u64) -> Self {
        Self { nanos: secs.saturating_mul(SECOND) }
    }

    /// The period as a [`Duration`].
    pub const fn duration(self) -> Duration {
        Duration::from_nanos(self.nanos)
    }

    /// The whole milliseconds in the period.
    pub const fn millis(self) -> u64 {
        self.nanos / MILLISECOND
    }
}

impl FromStr for TimePeriod {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let factor_of = |typed: &str| {
            UNITS.into_iter().find(|(_, names)| names.contains(&typed)).map(|(nanos, _)| nanos)
        };
        MEASURE.parse(text, factor_of).map(|nanos| Self { nanos })
    }
}

/// The exact period, in the largest unit that divides it.
impl fmt::Display for TimePeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (factor, names) = (UNITS.into_iter())
            .find(|&(factor, _)| self.nanos >= factor && self.nanos.is_multiple_of(factor))
            .unwrap_or((SECOND, &["sec", "sec"]));
        let count = self.nanos / factor;
        f.pad(&format!("{count} {}", names[usize::from(count != 1)]))
    }
}

impl fmt::Debug for TimePeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(TimePeriod);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_periods_as_people_type_them() {
        for (text, millis) in [
            ("30 Secs ", 30_000),
            ("5ms", 5),
            ("0.1 sec", 100),
            ("2 m", 120_000),
            ("1.5 HOURS", 5_400_000),
            ("1d", 86_400_000),
            ("2 wks", 1_209_600_000),
            ("1,500 millis", 1500),
            ("2500000 nanos", 2),
        ] {
            assert_eq!(text.parse().map(TimePeriod::millis), Ok(millis), "{text}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("30", "it needs a unit"),
            ("-1 sec", "it is negative"),
            ("1,5 sec", "the comma is ambiguous"),
            ("1 month", "the unit must be nanos"),
            ("1h 30m", "write one number and a unit"),
            ("999999 weeks", "it is too large"),
        ] {
            let message = text.parse::<TimePeriod>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn display_is_exact() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (factor, _) = UNITS[rng.usize(..UNITS.len())];
            let nanos = (rng.u64(..) >> rng.u32(..64)).saturating_mul(factor);
            assert_eq!(TimePeriod { nanos }.to_string().parse(), Ok(TimePeriod { nanos }));
        }
        let shown = [0, 1, 60, 600].map(|secs| TimePeriod::from_secs(secs).to_string());
        assert_eq!(shown, ["0 sec", "1 sec", "1 min", "10 mins"]);
    }
}
