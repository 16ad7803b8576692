//! The standard processors, each in a test runner.
#![allow(clippy::unwrap_used)]

mod attributes;
mod cache;
mod command;
mod control;
mod generate_flowfile;
mod get_file;
mod list_and_fetch;
mod log_attribute;
mod put_file;
mod rules;
mod tail_file;

use std::path::Path;

use stoplog_api::{ExtensionRegistry, ProcessorDescriptor};
use stoplog_storage::sim::SimDisk;
use stoplog_storage::{Disk, OpenMode};
use stoplog_testing::{Output, Setup, TestRunner};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn descriptor(disk: Disk, name: &str) -> ProcessorDescriptor {
    let mut registry = ExtensionRegistry::default();
    stoplog_standard::register_on(&mut registry, disk);
    registry.processor(name).unwrap().clone()
}

/// A node with one service of each kind: `cache`, the client of a server with these properties,
/// and `table`.
fn with_services(server: Pairs) -> Setup {
    let (mut registry, mut setup) = (ExtensionRegistry::default(), Setup::default());
    stoplog_standard::register(&mut registry);
    let services: [(_, _, Pairs); 3] = [
        ("4557", "DistributedMapCacheServer", server),
        ("cache", "MapCacheClientService", &[]),
        ("table", "SimpleKeyValueLookupService", &[("de", "Germany"), ("xx", " ")]),
    ];
    for (identifier, name, properties) in services {
        setup.enable(identifier, registry.service(name).unwrap(), properties).unwrap();
    }
    setup
}

fn start_in(setup: &Setup, name: &str, properties: Pairs) -> TestRunner {
    setup.start(&descriptor(Disk::real(), name), properties).unwrap()
}

fn start(name: &str, properties: Pairs) -> TestRunner {
    TestRunner::start(&descriptor(Disk::real(), name), properties).unwrap()
}

/// Why the processor does not start.
fn refusal(name: &str, properties: Pairs) -> String {
    TestRunner::start(&descriptor(Disk::real(), name), properties).err().unwrap().to_string()
}

fn logs(runner: &TestRunner) -> Vec<String> {
    runner.observed().logs.into_iter().map(|(_, message)| message).collect()
}

fn values<'a>(outputs: &'a [Output], name: &str) -> Vec<&'a str> {
    outputs.iter().map(|output| output.attribute(name).unwrap()).collect()
}

/// Puts a new, durable file under this name.
fn put(sim: &SimDisk, path: &str, content: &[u8]) {
    let (disk, path) = (sim.disk(), Path::new(path));
    disk.create_directories(path.parent().unwrap()).unwrap();
    disk.remove_file(path).unwrap();
    let file = disk.open(path, OpenMode::CreateNew).unwrap();
    file.write_all_at(content, 0).unwrap();
    file.sync().unwrap();
    disk.sync_directory(path.parent().unwrap()).unwrap();
}

fn files(sim: &SimDisk) -> Vec<String> {
    sim.files_under("/").iter().map(|path| path.display().to_string()).collect()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}
