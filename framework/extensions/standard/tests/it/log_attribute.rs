use stoplog_api::LogLevel;

use super::*;

const SINGLE_LINE: (&str, &str) = ("Output Format", "Single Line");
const NO_PROPERTIES: (&str, &str) = ("Log FlowFile Properties", "false");

/// The level, and the message from just after the uuid.
fn log(properties: Pairs, attributes: Pairs, content: &[u8]) -> (LogLevel, String) {
    let runner = start("LogAttribute", properties);
    runner.enqueue(attributes, content);
    runner.run().unwrap();
    let (level, message) = runner.observed().logs.remove(0);
    let start = format!("logging for FlowFile {}", values(&runner.take("success"), "uuid")[0]);
    (level, message.strip_prefix(&start).unwrap().to_owned())
}

#[test]
fn lists_and_patterns_choose_the_attributes() {
    let properties = [
        ("Attributes to Log", "a1, a2 ,a3,b1,a4"),
        ("attributes-to-log-regex", "a."),
        ("Attributes to Ignore", "a2"),
        ("attributes-to-ignore-regex", ".3"),
        ("Log Level", "warn"),
        ("Log prefix", "${b1}"),
        SINGLE_LINE,
        NO_PROPERTIES,
    ];
    let attributes = ["a0", "a1", "a2", "a3", "a4", "b1"].map(|name| (name, "v"));
    assert_eq!(log(&properties, &attributes, b""), (LogLevel::Warn, " v: {a1=v, a4=v}".to_owned()));
}

#[test]
fn the_default_layout_has_two_lines_for_each_attribute() {
    let (level, message) = log(&[], &[("a", "1")], b"abc");
    assert_eq!(level, LogLevel::Info);
    assert_says(&message, "Key: 'fileSize'\n\tValue: '3'\nFlowFile Attribute Map Content\n");
    assert_says(&message, "\nKey: 'a'\n\tValue: '1'\n");
    assert!(!message.contains("abc'"));
}

#[test]
fn no_text_of_a_user_ends_a_line_or_reaches_the_terminal() {
    let odd = "é\r\nERROR \u{1b}[2J\u{9b}\u{2028}\u{202e}";
    let shown = r"é\r\nERROR \u{1b}[2J\u{9b}\u{2028}\u{202e}";
    for format in ["Single Line", "Line per Attribute"] {
        let properties = [
            ("Log Payload", "true"),
            ("Log Prefix", "${a}"),
            ("Output Format", format),
            ("attributes-to-log-regex", "(?s).*"),
        ];
        let (_, message) = log(&properties, &[("a", odd), (odd, "b")], odd.as_bytes());
        assert!(message.matches(shown).count() >= 4, "{message}");
        assert_eq!(message.matches("ERROR").count(), message.matches(shown).count());
    }
}

#[test]
fn long_values_and_payloads_are_cut_short() {
    let properties = [("Log Payload", "true"), ("Attributes to Log", "a"), SINGLE_LINE];
    let (_, message) = log(&properties, &[("a", &"€".repeat(30_000))], &[b'x'; 100_000]);
    assert_says(&message, "€… (24465 more bytes)}");
    assert!(message.ends_with("x… (34464 more bytes)'") && message.len() < 132_000);
}
