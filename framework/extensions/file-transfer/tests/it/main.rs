//! The file transfer processors, each in a test runner.
#![allow(clippy::unwrap_used)]

mod scripted;
mod services;

use stoplog_api::{ExtensionRegistry, ProcessorDescriptor};
use stoplog_testing::{TestRunner, assert_has};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn descriptor(name: &str) -> ProcessorDescriptor {
    let mut registry = ExtensionRegistry::default();
    stoplog_file_transfer::register(&mut registry);
    registry.processor(name).unwrap().clone()
}

/// Over FTP every file must settle, which few tests have time for.
fn at_once(name: &str) -> Pairs<'static> {
    if ["GetFTP", "ListFTP"].contains(&name) { &[("Settling Time", "0 sec")] } else { &[] }
}

/// Takes what is in `success`, as sorted values of these attributes.
fn taken(runner: &TestRunner, names: &[&str]) -> Vec<String> {
    let mut values: Vec<_> = runner.take("success").iter().map(|it| it.values(names)).collect();
    values.sort();
    values
}
