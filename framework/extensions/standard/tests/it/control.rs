//! The small processors that steer a flow.

use std::time::Duration;

use stoplog_api::{LogLevel, now};

use crate::{Pairs, assert_says, refusal, start, start_in, values, with_services};

#[test]
fn a_message_is_logged_at_its_level_and_escaped() {
    let properties =
        [("log-level", "${level}"), ("log-prefix", "got "), ("log-message", "${filename}")];
    let runner = start("LogMessage", &properties);
    runner
        .process(&[("level", "WARN"), ("filename", "a\nb")], "")
        .process(&[("filename", "c")], "");
    let expected = [(LogLevel::Warn, r"got a\nb".to_owned()), (LogLevel::Info, "got c".to_owned())];
    assert_eq!((runner.observed().logs, runner.take("success").len()), (expected.into(), 2));
    assert_says(&refusal("LogMessage", &[("Log Level", "loud")]), "Log Level");
}

#[test]
fn retries_are_counted_until_they_are_exceeded() {
    let runner =
        start("RetryFlowFile", &[("maximum-retries", "2"), ("last", "${flowfile.retries}")]);
    let names = ["flowfile.retries", "flowfile.retries.uuid", "last"];
    let first = runner.process(&[], "").take_one("retry");
    assert_eq!(
        (first.values(&names), first.penalized),
        ("1 processor-under-test -".to_owned(), true)
    );
    let second = runner.process(&Vec::from_iter(first.attributes.iter()), "").take_one("retry");
    let third =
        runner.process(&Vec::from_iter(second.attributes.iter()), "").take_one("retries_exceeded");
    assert_eq!(third.values(&names), "- - 2");

    let foreign = [("flowfile.retries", "7"), ("flowfile.retries.uuid", "other")];
    runner.process(&foreign, "").take_failure("another processor's count");
    let lenient = start("RetryFlowFile", &[("Reuse Mode", "reset")]);
    lenient.process(&foreign, "").process(&[("flowfile.retries", "x")], "");
    assert_eq!(values(&lenient.take("retry"), "flowfile.retries"), ["1", "1"]);
    let strict = start("RetryFlowFile", &[("Fail on Non-numerical Overwrite", "true")]);
    strict.process(&[("flowfile.retries", "x")], "").take_failure("not a number");
}

#[test]
fn copies_are_numbered_and_write_no_content() {
    let runner = start("DuplicateFlowFile", &[("Number of Copies", "${n}")]);
    let outputs = runner.process(&[("n", "2")], "abc").take("success");
    assert_eq!(values(&outputs, "copy.index"), ["1", "2", "0"]);
    assert!(
        outputs.iter().all(|output| output.content == b"abc")
            && runner.observed().bytes_written == 0
    );
}

#[test]
fn a_lookup_matches_if_every_key_is_found() {
    let look = |include, code| {
        let properties = [
            ("lookup-service", "table"),
            ("Include Empty Values", include),
            ("country", "${code}"),
        ];
        let runner = start_in(&with_services(&[]), "LookupAttribute", &properties);
        runner.process(&[("code", code)], "");
        ["matched", "unmatched"].map(|way| {
            runner.take(way).iter().map(|it| it.values(&["country"])).collect::<String>()
        })
    };
    assert_eq!(
        [look("true", "de"), look("true", "xx"), look("true", "fr")],
        [["Germany", ""], ["null", ""], ["", "null"]]
    );
    assert_eq!(look("false", "fr"), ["", "-"]);
}

fn control(more: Pairs) -> stoplog_testing::TestRunner {
    start("ControlRate", &[&[("Time Duration", "1 hour")], more].concat())
}

#[test]
fn what_exceeds_the_rate_keeps_its_place_until_the_window_opens() {
    let runner = control(&[("Maximum Rate", "10 B")]);
    ["aaaa", "bbbbbb", "c", ""].iter().for_each(|text| runner.enqueue(&[], text.as_bytes()));
    (0..5).for_each(|_| runner.trigger().unwrap());
    assert_eq!(
        (runner.take_texts("success"), runner.queued()),
        (vec!["aaaa".to_owned(), "bbbbbb".to_owned()], 2)
    );
    assert!(runner.observed().yields[0] > Some(Duration::from_mins(50)));

    let runner = control(&[("Maximum Rate", "10 B")]);
    [&[0; 30][..], &[0]].iter().for_each(|content| runner.enqueue(&[], content));
    (0..2).for_each(|_| runner.trigger().unwrap());
    assert_eq!(runner.take("success").len(), 1);
    assert!(runner.observed().yields[0] > Some(Duration::from_mins(170)));
}

#[test]
fn one_group_does_not_delay_another() {
    let by_count = [
        ("Rate Control Criteria", "flowfile count"),
        ("Maximum Rate", "1"),
        ("Grouping Attribute", "g"),
    ];
    let (runner, began) = (control(&by_count), now());
    for group in ["a", "a", "a", "b"] {
        runner.process(&[("g", group)], "");
    }
    assert_eq!((values(&runner.take("success"), "g"), runner.queued()), (vec!["a", "b"], 2));
    assert!(runner.observed().yields.is_empty() && now() - began < 3_600_000);
}

#[test]
fn an_attribute_can_be_counted_and_the_excess_diverted() {
    let runner = control(&[
        ("Rate Control Criteria", "attribute value"),
        ("Rate Controlled Attribute", "n"),
        ("Maximum Rate", "5"),
        ("Rate Exceeded Strategy", "Route to 'rate exceeded'"),
    ]);
    for n in ["3", "3", "2", "-1"] {
        runner.process(&[("n", n)], "");
    }
    assert_eq!(values(&runner.take("success"), "n"), ["3", "2"]);
    assert_eq!(values(&runner.take("rate exceeded"), "n"), ["3"]);
    runner.take_failure("'n' is not a whole number");
    assert_says(&refusal("ControlRate", &[]), "Maximum Rate");
    assert_says(&refusal("ControlRate", &[("Maximum Rate", "10")]), "it must be a size");
}
