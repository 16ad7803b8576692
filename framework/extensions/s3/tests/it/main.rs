//! The S3 processors, each in a test runner, and always with a key and a server on loopback.
#![allow(clippy::unwrap_used)]

mod scripted;
mod services;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::{Setup, TestRunner, assert_has};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const KEY_ID: &str = "a-key-of-the-test";
const SECRET: &str = "a-secret-of-the-test";
const KEY: Pairs = &[("Access Key ID", KEY_ID), ("Secret Access Key", SECRET)];

fn registry() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    stoplog_s3::register(&mut registry);
    stoplog_http::register(&mut registry);
    registry
}

/// A node with the service `credentials`.
fn node(credentials: Pairs) -> Result<Setup, ProcessError> {
    let (registry, mut setup) = (registry(), Setup::default());
    let service = registry.service("AWSCredentialsProviderControllerService").unwrap();
    setup.enable("credentials", service, credentials).map(|()| setup)
}

fn start(
    setup: &Setup,
    name: &str,
    endpoint: &str,
    properties: Pairs,
) -> Result<TestRunner, ProcessError> {
    let access = [
        ("Bucket", "things"),
        ("Region", "us-east-1"),
        ("Endpoint Override URL", endpoint),
        ("AWS Credentials Provider service", "credentials"),
    ];
    setup.start(registry().processor(name).unwrap(), &[&access, properties].concat())
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

/// Runs a listing, and gives the values of these attributes, sorted.
fn listed(runner: &TestRunner, names: &[&str]) -> Vec<String> {
    runner.run().unwrap();
    let mut values: Vec<_> = runner.take("success").iter().map(|it| it.values(names)).collect();
    values.sort();
    values
}
