//! This crate's processors, each in a test runner.
#![allow(clippy::unwrap_used)]

mod jolt;
mod paths;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::TestRunner;

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn try_start(name: &str, properties: Pairs) -> Result<TestRunner, ProcessError> {
    let mut registry = ExtensionRegistry::default();
    stoplog_json::register(&mut registry);
    TestRunner::start(registry.processor(name).unwrap(), properties)
}

fn start(name: &str, properties: Pairs) -> TestRunner {
    try_start(name, properties).unwrap()
}
