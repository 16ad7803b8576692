//! Sizes, counts and times as NiFi's REST API writes them. Times are in the node's time zone.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
pub use stoplog_api::grouped as count;

/// `1.5 KB`, in the largest unit of which there is more than one: a gibibyte is `1,024 MB`.
pub fn size(bytes: u64) -> String {
    let units = [(40, "TB"), (30, "GB"), (20, "MB"), (10, "KB")];
    let (shift, unit) =
        units.into_iter().find(|(shift, _)| bytes > 1 << shift).unwrap_or((0, "bytes"));
    let hundredths = (bytes as f64 / (1u64 << shift) as f64 * 100.0).round_ties_even() as u64;
    let decimals = format!(".{:02}", hundredths % 100);
    format!(
        "{}{} {unit}",
        count(hundredths / 100),
        decimals.trim_end_matches('0').trim_end_matches('.')
    )
}

/// `3 (1.5 KB)`.
pub fn queued(flowfiles: u64, bytes: u64) -> String {
    format!("{} ({})", count(flowfiles), size(bytes))
}

/// `42.0%`: rounded to a whole number.
pub fn utilization(used: u64, total: u64) -> String {
    format!("{:.1}%", (used as f64 * 100.0 / total.max(1) as f64).round())
}

/// `01:02:03.004`.
pub fn duration(span: Duration) -> String {
    let (seconds, millis) = (span.as_secs(), span.subsec_millis());
    format!("{:02}:{:02}:{:02}.{millis:03}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// The time so many milliseconds after 1970.
pub fn from_millis(millis: impl TryInto<i64>) -> Timestamp {
    let time = millis.try_into().ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    time.unwrap_or(Timestamp::MAX)
}

/// `14:30:05 UTC`.
pub fn time(at: Timestamp) -> String {
    local(at, "%H:%M:%S %Z")
}

/// `12/31/2026 14:30:05 UTC`.
pub fn date_time(at: Timestamp) -> String {
    local(at, "%m/%d/%Y %H:%M:%S %Z")
}

/// `12/31/2026 14:30:05.123 UTC`.
pub fn date_time_millis(at: Timestamp) -> String {
    local(at, "%m/%d/%Y %H:%M:%S%.3f %Z")
}

fn local(at: Timestamp, pattern: &str) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime(pattern).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_as_nifi_does() {
        let sizes = [0, 1000, 1024, 1536, 10_250, 102_400, 1 << 30].map(size);
        assert_eq!(
            sizes,
            ["0 bytes", "1,000 bytes", "1,024 bytes", "1.5 KB", "10.01 KB", "100 KB", "1,024 MB"]
        );
        assert_eq!(queued(1_234_567, 1536), "1,234,567 (1.5 KB)");
        assert_eq!([utilization(415, 1000), utilization(0, 0)], ["42.0%", "0.0%"]);
        assert_eq!(duration(Duration::from_millis(3_723_004)), "01:02:03.004");
        assert!(date_time_millis(from_millis(1_800_000_000_120u64)).contains(":00.120 "));
    }
}
