use stoplog_api::ProcessError;

use crate::{Pairs, start, try_start};

fn extracted(properties: Pairs, content: &str) -> String {
    let output = start("ExtractText", properties).process(&[], content).take_one("matched");
    let found = output.attributes.iter().filter(|(name, _)| name.starts_with('x'));
    Vec::from_iter(found.map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn groups_are_numbered_or_named_as_in_nifi() {
    let (pairs, named) = (("x", r"(\w)=(\d*)"), ("x", r"(?<k>\w)=(?<v>\d*)"));
    let repeats = ("extract-text-enable-repeating-capture-group", "true");
    assert_eq!(extracted(&[pairs], "a=1 b=2"), "x=a x.0=a=1 x.1=a x.2=1");
    assert_eq!(
        extracted(&[pairs, repeats, ("Include Capture Group 0", "false")], "a= b=2"),
        "x=a x.1=a x.3=b x.4=2"
    );
    assert_eq!(
        extracted(&[named, repeats, ("Enable Named Groups", "true")], "a=1 b=2"),
        "x=a=1 x.k=a x.k.1=b x.v=1 x.v.1=2"
    );
    start("ExtractText", &[pairs]).process(&[], "nothing").take_one("unmatched");
}

#[test]
fn flags_and_limits_apply() {
    let flags = [
        ("Enable Case-insensitive Matching", "true"),
        ("Enable Multiline Mode", "true"),
        ("x", "^b$"),
    ];
    assert_eq!(extracted(&flags, "a\r\nB\r\n"), "x.0=B");
    assert_eq!(
        extracted(&[("Enable Literal Parsing of the Pattern", "true"), ("x", "${(")], "a${(b"),
        "x.0=${("
    );
    assert_eq!(
        extracted(&[("Maximum Capture Group Length", "2"), ("x", "^.+")], "\u{feff}éèe"),
        "x.0=éè"
    );
    assert_eq!(extracted(&[("Maximum Buffer Size", "3 B"), ("x", ".+")], "abcdef"), "x.0=abc");
    assert!(try_start("ExtractText", &[("Enable Canonical Equivalence", "true")]).is_err());
    let runner = start("ExtractText", &[("x", "caf.")]);
    assert!(runner.process(&[], b"caf\xe9").observed().logs[0].1.contains("not all UTF-8"));
}

#[test]
fn content_goes_to_every_route_that_it_matches() {
    let routes = [("digits", r"\d+"), ("mine", "${word}")];
    let anywhere = start(
        "RouteOnContent",
        &[routes[0], routes[1], ("Match Requirement", "content must contain match")],
    );
    anywhere.process(&[("word", "b")], "b1").process(&[("word", "c")], "b");
    for route in ["digits", "mine", "unmatched"] {
        assert_eq!(anywhere.take_one(route).attribute("RouteOnContent.Route"), Some(route));
    }
    let exact = start("RouteOnContent", &routes);
    exact.process(&[("word", "b")], "b1").process(&[("word", "b")], "\u{feff}12");
    assert_eq!(
        [exact.take_texts("unmatched"), exact.take_texts("digits")],
        [["b1"], ["\u{feff}12"]]
    );
}

#[test]
fn lines_are_tested_without_their_endings_and_written_with_them() {
    let cases = [
        ("Starts With", "ab", " ab \r\nAbc\n"),
        ("Ends With", "AB", " ab \r\ncab"),
        ("Contains", "bc", "Abc\n"),
        ("Equals", "ab", " ab \r\n"),
        ("Matches Regular Expression", "a..", "Abc\n"),
        ("Contains Regular Expression", "c.", "cab"),
        ("Satisfies Expression", "${lineNo:gt(1):and(${line:endsWith('c')})}", "Abc\n"),
    ];
    for (strategy, condition, expected) in cases {
        let runner = start(
            "RouteText",
            &[("Matching Strategy", strategy), ("Ignore Case", "true"), ("yes", condition)],
        );
        assert_eq!(
            runner.process(&[], " ab \r\nAbc\ncab").take_texts("yes"),
            [expected],
            "{strategy}"
        );
        assert_eq!(
            runner.take_one("unmatched").size() as usize + expected.len(),
            runner.take_one("original").size() as usize
        );
    }
    let combined = |strategy| {
        let runner = start(
            "RouteText",
            &[
                ("Routing Strategy", strategy),
                ("Matching Strategy", "Contains"),
                ("1", "a"),
                ("2", "b"),
            ],
        );
        runner.process(&[], "a\nab\nc\n").take_texts("matched").concat()
    };
    let strategies = [
        "Route to 'matched' if line matches all conditions",
        "Route to 'matched' if lines matches any condition",
    ];
    assert_eq!(strategies.map(combined), ["ab\n", "a\nab\n"]);
}

#[test]
fn more_groups_than_can_be_open_take_more_passes_up_to_a_limit() {
    let runner = start(
        "RouteText",
        &[
            ("Matching Strategy", "Contains"),
            ("all", ","),
            ("Grouping Regular Expression", r"(\d+),(x).*"),
        ],
    );
    let content: String =
        (0..900).map(|line| format!("{},x{}\n", line % 300, line / 300)).collect();
    let groups = runner.process(&[], content).take("all");
    assert_eq!(groups.len(), 300);
    for (number, group) in groups.iter().enumerate() {
        assert_eq!(group.text(), format!("{number},x0\n{number},x1\n{number},x2\n"));
        assert_eq!(
            group.values(&["RouteText.Route", "RouteText.Group"]),
            format!("all {number}, x")
        );
    }
    runner
        .enqueue(&[], (0..10_001).map(|line| format!("{line},x\n")).collect::<String>().as_bytes());
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}

#[test]
fn an_attribute_in_a_pattern_is_plain_text() {
    let runner = start("RouteOnContent", &[("mine", "${word}.")]);
    runner.process(&[("word", "a.(")], "a.(1").process(&[("word", "a.")], "ab1");
    assert_eq!([runner.take_texts("mine"), runner.take_texts("unmatched")], [["a.(1"], ["ab1"]]);
}

#[test]
fn a_condition_is_judged_by_its_strategy() {
    let starts =
        |strategy| try_start("RouteText", &[("Matching Strategy", strategy), ("x", "(")]).is_ok();
    let strategies = ["Contains", "Contains Regular Expression", "Satisfies Expression"];
    assert_eq!(strategies.map(starts), [true, false, false]);
}

#[test]
fn a_byte_order_mark_does_not_hide_the_first_line() {
    let runner = start("RouteText", &[("Matching Strategy", "Starts With"), ("head", "id")]);
    assert_eq!(runner.process(&[], "\u{feff}id\r\n1\r\n").take_texts("head"), ["\u{feff}id\r\n"]);
}
