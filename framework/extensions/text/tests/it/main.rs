//! This crate's processors, each in a test runner.
#![allow(clippy::unwrap_used)]

mod extract_and_route;
mod replace;
mod split;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::TestRunner;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn try_start(name: &str, properties: Pairs) -> Result<TestRunner, ProcessError> {
    let mut registry = ExtensionRegistry::default();
    stoplog_text::register(&mut registry);
    TestRunner::start(registry.processor(name).unwrap(), properties)
}

fn start(name: &str, properties: Pairs) -> TestRunner {
    try_start(name, properties).unwrap()
}

#[test]
fn utf16_is_refused_by_name_unless_it_is_only_thrown_away() {
    let content = b"\xFF\xFEa\0\n\0b\0\n\0";
    let cases: [(&str, Pairs); 4] = [
        ("ReplaceText", &[]),
        ("SplitText", &[("Line Split Count", "1")]),
        ("SplitText", &[("Line Split Count", "1"), ("Header Line Count", "1")]),
        ("RouteText", &[("Matching Strategy", "Contains"), ("a", "a")]),
    ];
    for (name, properties) in cases {
        let runner = start(name, properties);
        runner.enqueue(&[], content);
        let said = format!("{:?} {:?}", runner.trigger(), runner.observed().logs);
        assert!(said.contains("the mark of UTF-16"), "{name}: {said}");
    }
    let whole = [("Evaluation Mode", "Entire text"), ("Replacement Strategy", "Always Replace")];
    let runner = start("ReplaceText", &[whole[0], whole[1], ("Replacement Value", "new")]);
    assert_eq!(runner.process(&[], content).take_texts("success"), ["new"]);
}
