//! Date patterns, zones and arithmetic. No case depends on the machine's zone.

use std::time::{Duration, UNIX_EPOCH};

use stoplog_expression::{DatePattern, Zone};

use crate::check;

/// 2024-12-29T00:05:09.042Z, a Sunday that starts the first week of 2025.
const TIME: &[(&str, &str)] = &[("t", "1735430709042")];

#[test]
fn formatting() {
    check(
        TIME,
        r#"${t:format("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", 'UTC')} => 2024-12-29T00:05:09.042Z
        ${t:format('EEEE EEE MMMM MMM MMMMM G QQQ', 'UTC')} => Sunday Sun December Dec D AD Q4
        ${t:format('yy YYYY w W F D e', 'UTC')} => 24 2025 1 5 5 364 1
        ${t:format('h K k H a S SSSSSS n A', 'UTC')} => 12 0 24 0 AM 0 042000 42000000 309042
        ${t:format('X xx Z ZZZZ O VV z', 'Asia/Kolkata')} => +0530 +0530 +0530 GMT+05:30 GMT+5:30 Asia/Kolkata IST
        ${t:format('d z zzzz X', 'America/Denver')} => 28 MST Mountain Standard Time -07
        ${t:format("|ppH|'o''clock' [z]", 'GMT+3')} => | 3|o'clock GMT+03:00
        ${t:toInstant()} ${literal(-1):toInstant()} => 2024-12-29T00:05:09.042Z 1969-12-31T23:59:59.999Z
        ${t:toDate():toString():toDate('EEE MMM dd HH:mm:ss zzz yyyy'):toNumber()} => 1735430709000
        ${t:toDate():toString():format('mm:ss', 'UTC')} ${none:format('y'):isNull()} => 05:09 true
        ${t:format('yyyy-bb')} !! at character 6 of the date pattern
        ${t:format('yyyy', 'Mars/Olympus')} !! "Mars/Olympus" is not a time zone
        ${t:multiply(1000):format('yyyy')} !! outside the years
        ${literal('soon'):format('yyyy')} !! "soon" is not a date"#,
    );
}

#[test]
fn parsing() {
    for (text, pattern, wanted) in [
        ("20240301123005042", "yyyyMMddHHmmssSSS", "2024-03-01T11:30:05.042Z"),
        ("3/1/24 12:05 am", "MM/dd/yy hh:mm a", "2024-02-29T23:05:00Z"),
        ("1 JULY 2024 09:00 PDT", "d MMM yyyy HH:mm z", "2024-07-01T16:00:00Z"),
        ("2024-01-01 1.5 -0130", "yyyy-MM-dd s.SSS Z", "2024-01-01T01:30:01.500Z"),
        ("2024-060", "yyyy-DDD[ HH]", "2024-02-28T23:00:00Z"),
        ("2025-01-1", "YYYY-ww-e", "2024-12-28T23:00:00Z"),
        ("10:15", "HH:mm", "1970-01-01T09:15:00Z"),
        ("2023-02-31 24:00", "yyyy-MM-dd HH:mm", "2023-02-28T23:00:00Z"),
        ("2024-03-31 02:30", "yyyy-MM-dd HH:mm", "2024-03-31T01:30:00Z"),
        ("2024-10-27 02:30", "yyyy-MM-dd HH:mm", "2024-10-27T00:30:00Z"),
        ("9999-12-31 23:59:59", "yyyy-MM-dd HH:mm:ss", "9999-12-31T22:59:59Z"),
    ] {
        let case = format!("${{t:toDate(${{p}}, 'Europe/Berlin'):toInstant()}} => {wanted}");
        check(&[("t", text), ("p", pattern)], &case);
    }
    check(
        &[],
        r#"${literal('2024-01-01x'):toDate('yyyy-MM-dd')} !! stops fitting the pattern at character 11
        ${literal('2024-13-01'):toDate('yyyy-MM-dd')} !! cannot read "2024-13-01" as "yyyy-MM-dd": there is no such date
        ${literal('Tue 2024-01-01'):toDate('EEE yyyy-MM-dd')} !! no such date
        ${literal('25:00'):toDate('HH:mm')} !! no such time of day
        ${literal('1.000001999'):toInstant('s.n', 'UTC'):toMicros()} => 1000001
        ${literal('1.000001999'):toInstant('s.n', 'UTC'):toNanos()} => 1000001999
        ${literal('1.000001999'):toDate('s.n', 'UTC'):equals(1000)} => true"#,
    );
}

#[test]
fn validity() {
    check(
        &[("bad", "bbb")],
        "${literal(' 2024-02-29 '):isValidDate('yyyy-MM-dd')} ${literal('02-29'):isValidDate('MM-dd')} => true true
        ${literal('2023-02-29'):isValidDate('yyyy-MM-dd')} ${bad:isValidDate(${bad})} => false false
        ${literal('2024-03-31 02'):isValidDate('yyyy-MM-dd HH', 'Europe/Berlin')} => false
        ${literal('2024-01-01T00:00:00.5+01:00'):isValidInstant()} => true
        ${literal('Mon, 1 Jan 2024 00:00:00 GMT'):isValidInstant()} => true
        ${literal('2024-01-01T00:00:00'):isValidInstant()} ${none:isValidInstant()} => false false",
    );
}

#[test]
fn days_follow_the_calendar_and_hours_the_clock() {
    check(
        &[("t", "2024-03-30T11:00:00Z")],
        "${t:plusDuration('1 day', 'Europe/Berlin'):toInstant()} => 2024-03-31T10:00:00Z
        ${t:plusDuration('24 Hours', 'Europe/Berlin'):toInstant()} => 2024-03-31T11:00:00Z
        ${t:minusDuration('2 weeks', 'UTC'):toInstant()} => 2024-03-16T11:00:00Z
        ${t:minusInstantDuration('1 month')} => 2024-02-29T11:00:00Z
        ${t:plusInstantDuration('1 nanosecond'):formatInstant('ss.SSSSSSSSS', 'Z')} => 00.000000001
        ${t:plusDuration('9000 years')} !! outside the years
        ${t:plusDuration('1 fortnight')} !! is not a usable number of
        ${now():minusDuration('1 second'):lt(${now()})} => true",
    );
}

#[test]
fn a_pattern_works_alone_and_before_1970() {
    let pattern = DatePattern::new("yyyy-MM-dd HH:mm:ss.SSS").unwrap();
    let time = UNIX_EPOCH - Duration::from_millis(1500);
    assert_eq!(pattern.format(time, &Zone::UTC).unwrap(), "1969-12-31 23:59:58.500");
    assert_eq!(pattern.parse("1969-12-31 23:59:58.500", &Zone::UTC), Ok(time));
}
