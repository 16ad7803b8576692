//! EvaluateJsonPath, SplitJson and AttributesToJSON.

use stoplog_api::ProcessError;

use crate::{Pairs, start, try_start};

const ORDER: &str = "\u{feff}{\r\n \"id\": \"007\", \"who\": \"Zo\\u00eb\", \"none\": null, \"long\": 123456789012345678901234567890,\r\n \
    \"items\": [{\"price\": 1.10}, {\"price\": 0.1234567890123456789012, \"n\": -0}, {\"price\": 1e3}]\r\n}\r\n";
const TO_ATTRIBUTES: (&str, &str) = ("Destination", "flowfile-attribute");

#[test]
fn values_reach_attributes_as_they_were_written() {
    let paths = [
        ("a", "$.id"),
        ("b", "who"),
        ("c", "$.none"),
        ("d", "$.long"),
        ("e", "$.items[1].price"),
        ("f", "$.no"),
    ];
    let evaluated = |more: Pairs| {
        let runner = start("EvaluateJsonPath", &[&paths[..], &[TO_ATTRIBUTES], more].concat());
        runner.process(&[], ORDER).take_one("matched").values(&["a", "b", "c", "d", "e", "f"])
    };
    assert_eq!(evaluated(&[]), "007 Zoë  123456789012345678901234567890 0.1234567890123456789012 ");
    let strict = evaluated(&[
        ("Path Not Found Behavior", "skip"),
        ("Null Value Representation", "the string 'null'"),
    ]);
    assert!(strict.contains("Zoë null 1") && strict.ends_with(" -"));
}

#[test]
fn a_result_can_be_the_content_and_filters_compare_numbers_by_value() {
    let content =
        |path| start("EvaluateJsonPath", &[("x", path)]).process(&[], ORDER).take_texts("matched");
    assert_eq!(
        content("$.items[?(@.price == 1.1 || @.price == 1000)]"),
        [r#"[{"price":1.10},{"price":1e3}]"#]
    );
    assert_eq!(content("$.items[?(@.price < 1)].n"), ["[-0]"]);
    start("EvaluateJsonPath", &[("x", "$.no")]).process(&[], ORDER).take_one("unmatched");
    start("EvaluateJsonPath", &[("x", "$.items"), TO_ATTRIBUTES])
        .process(&[], ORDER)
        .take_failure("'Return Type' to json");
    assert!(try_start("EvaluateJsonPath", &[("x", "$.a"), ("y", "$.b")]).is_err());
    assert!(try_start("EvaluateJsonPath", &[("x", "$.[")]).is_err());
}

#[test]
fn what_is_not_one_document_fails_with_its_line() {
    let runner = start("EvaluateJsonPath", &[("x", "$.a")]);
    let faults: [(&[u8], _); 4] = [
        (b"{\"a\":1,\n}", "line 2"),
        (b"{\"a\":1}\n{\"a\":2}", "line 2"),
        (b"{\n\n\"a\":\"\xe9\"}", "line 3 is not UTF-8"),
        (b"", "EOF"),
    ];
    for (content, words) in faults {
        assert_eq!(runner.process(&[], content).take_failure(words).content, content);
    }
    runner.enqueue(&[], ["[".repeat(300), "]".repeat(300)].concat().as_bytes());
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}

#[test]
fn an_array_is_split_into_its_items() {
    let runner = start("SplitJson", &[("JsonPath Expression", "$.a")]);
    let splits = runner
        .process(&[("filename", "f")], r#"{"a": [{"b": 1.50}, "te\"xt", null, [ 1 ]]}"#)
        .take("split");
    assert_eq!(
        Vec::from_iter(splits.iter().map(|it| it.text())),
        [r#"{"b":1.50}"#, "te\"xt", "", "[1]"]
    );
    assert_eq!(
        splits[3].values(&["fragment.index", "fragment.count", "segment.original.filename"]),
        "3 4 f"
    );
    assert_eq!(runner.take_one("original").attribute("fragment.count"), Some("4"));
    runner.process(&[], r#"{"a": {}}"#).take_failure("no array at $.a");
}

fn value(random: &mut fastrand::Rng, depth: u8) -> String {
    let scalars = ["1", "-2.50e1", "true", "null", r#""""#, r#""a\\""#, r#""\"]},:[ é""#];
    let space = ["", " ", "\r\n\t"][random.usize(..3)];
    let children = |random: &mut fastrand::Rng, name: fn(usize) -> String| {
        Vec::from_iter(
            (0..random.usize(..4))
                .map(|it| format!("{space}{}{}{space}", name(it), value(random, depth - 1))),
        )
        .join(",")
    };
    match random.u8(..if depth == 0 { 1 } else { 3 }) {
        0 => scalars[random.usize(..scalars.len())].to_owned(),
        1 => format!("[{}]", children(random, |_| String::new())),
        _ => format!("{{{}}}", children(random, |it| format!("\"k{it}\" :"))),
    }
}

#[test]
fn a_streamed_document_gives_what_one_in_memory_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for (path, is_object) in
        [("$.data.rows", false), ("$.data.rows[*]", false), ("$['data'].rows.*", true)]
    {
        let key = |it| if is_object { format!("\"{it}\":") } else { String::new() };
        let items = Vec::from_iter((0..500).map(|it| key(it) + &value(&mut random, 3))).join(" ,");
        let rows = if is_object { format!("{{{items}}}") } else { format!("[{items}]") };
        let decoy = value(&mut random, 4);
        let small = format!(
            "\u{feff}{{\"rows\":{decoy},\"n\":1,\"d\\u0061ta\": {{\"rows\":{rows},\"z\":[]}}}}"
        );
        let runner = start("SplitJson", &[("JsonPath Expression", path)]);
        runner.set(|it| it.full_at = 120);
        let expected = runner.process(&[], &small).take_texts("split");
        let large = small + &" ".repeat(300_000);
        assert_eq!(
            (runner.process(&[], &large).take_texts("split"), expected.len()),
            (expected, 500)
        );
        assert_eq!(runner.observed().commits.len(), 1 + 5);
        runner.process(&[], large + "x").take_failure("trailing characters at line");
        assert!(runner.take("split").is_empty());
    }
}

#[test]
fn a_streamed_document_has_limits_too() {
    let runner = start("SplitJson", &[("JsonPath Expression", "$.a")]);
    runner.process(&[], format!("{{\"a\":7{}}}", " ".repeat(300_000))).take_failure("no array");
    runner
        .process(&[], [b"{\"a\":[1,\"\xff\"]}", &[b' '; 300_000][..]].concat())
        .take_failure("item 1, at byte 8");
    let twice = format!("{{\"a\":[1],\"b\":{{\"a\":2}},\"a\":[3]{}}}", " ".repeat(300_000));
    runner.process(&[], twice).take_failure("'a' occurs twice, before byte 25");
    runner.enqueue(&[], format!("{{\"a\":[],\"b\":{}", "[".repeat(300_000)).as_bytes());
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}

#[test]
fn attributes_become_an_object() {
    let attributes = [("b", "say \"hi\"\n"), ("a1", "[1.0, {}]"), ("filename", "f")];
    let object = |properties: Pairs| {
        start("AttributesToJSON", properties).process(&attributes, "").take_one("success")
    };
    let without_core = object(&[("Include Core Attributes", "false")]);
    assert_eq!(
        without_core.values(&["JSONAttributes"]),
        r#"{"a1":"[1.0, {}]","b":"say \"hi\"\n"}"#
    );
    let chosen = object(&[
        ("Attributes List", "filename, no"),
        ("attributes-to-json-regex", r"a\d|filename"),
        ("Null Value", "true"),
        ("JSON Handling Strategy", "NESTED"),
        ("Destination", "flowfile-content"),
        ("Pretty Print", "true"),
    ]);
    assert_eq!(
        chosen.text(),
        "{\n  \"filename\" : \"f\",\n  \"no\" : null,\n  \"a1\" : [ 1.0, { } ]\n}"
    );
    assert_eq!(chosen.attribute("mime.type"), Some("application/json"));
    start("AttributesToJSON", &[("JSON Handling Strategy", "NESTED")])
        .process(&[("x", "[oops]")], "")
        .take_failure("attribute 'x'");
}
