use std::time::Duration;

use jiff::ZonedDateTime;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use stoplog_api::flow::{SchedulingStrategy, VersionedProcessor};
use stoplog_versioned_flow::{Schedule, ScheduleError};

fn cron(expression: &str) -> Result<Schedule, ScheduleError> {
    Schedule::of(&VersionedProcessor {
        scheduling_strategy: SchedulingStrategy::CronDriven,
        scheduling_period: expression.to_owned(),
        ..Default::default()
    })
}

fn in_central_europe(time: &str) -> ZonedDateTime {
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    time.parse::<DateTime>().unwrap().to_zoned_datetime(zone).unwrap()
}

#[test]
fn a_timer_is_a_pause() {
    let processor = VersionedProcessor { scheduling_period: "2 mins".into(), ..Default::default() };
    let schedule = Schedule::of(&processor).unwrap();
    assert_eq!(schedule, Schedule::Timer(Duration::from_secs(120)));
    let next = schedule.next_after(&in_central_europe("2026-01-01T10:00:00"));
    assert_eq!(next, Some(in_central_europe("2026-01-01T10:02:00")));
}

#[test]
fn a_pause_of_a_thousand_years_means_once() {
    let schedule = |period: &str| {
        Schedule::of(&VersionedProcessor { scheduling_period: period.into(), ..Default::default() })
    };
    let next =
        schedule("365000 days").unwrap().next_after(&in_central_europe("2026-01-01T10:00:00"));
    assert!(next.unwrap().year() > 2500);
    assert!(schedule("365000 dais").is_err());
}

#[test]
fn cron_is_read_as_nifi_reads_it() {
    let thursday = in_central_europe("2026-01-01T10:00:00.5");
    for (expression, next) in [
        ("* * * * * ?", "2026-01-01T10:00:01"),
        ("0 0/20 * ? * *", "2026-01-01T10:20:00"),
        ("0 0 10 * * *", "2026-01-02T10:00:00"),
        ("0 0 0 ? * 0", "2026-01-04"),
        ("0 0 0 ? * 7", "2026-01-04"),
        ("0 0 0 ? * 1", "2026-01-05"),
        ("0 0 0 ? * 7-2", "2026-01-04"),
        ("0 0 0 ? * sat-sun", "2026-01-03"),
        ("0 0 0 ? * */2", "2026-01-02"),
        ("0 0 0 ? * 1/3", "2026-01-04"),
        ("0 0 0 13 * FRI", "2026-02-13"),
        ("0 0 0 L FEB ?", "2026-02-28"),
        ("0 0 0 LW * ?", "2026-01-30"),
        ("0 0 0 ? * 1L", "2026-01-26"),
        ("0 0 0 ? * MON#2", "2026-01-12"),
        ("0 0 0 29 2 MON", "2044-02-29"),
        ("0 30 2 29 3 ?", "2026-03-29T03:00:00"),
        ("@monthly", "2026-02-01"),
    ] {
        let found = cron(expression).unwrap().next_after(&thursday);
        assert_eq!(found, Some(in_central_europe(next)), "{expression}");
    }
}

#[test]
fn a_refused_cron_expression_names_its_cause() {
    for (expression, cause) in [
        (
            "*/5 * * * *",
            "it needs six fields (second, minute, hour, day, month and weekday), not 5",
        ),
        ("0 0 0 * * ? 2030", "not 7"),
        ("0 0 25 * * ?", "out of bounds"),
        ("0 0 0 30 2 ?", "no date matches it"),
        ("0 0 0 L-3 * ?", "(L-n) is not supported"),
    ] {
        let message = cron(expression).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
