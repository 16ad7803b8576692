//! The tests that need kcat are in `services`.

#![allow(clippy::unwrap_used)]

mod login;
mod services;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::{Setup, TestRunner};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn registry() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    stoplog_kafka::register(&mut registry);
    stoplog_record::register(&mut registry);
    stoplog_http::register(&mut registry);
    registry
}

fn enable(setup: &mut Setup, name: &str, type_name: &str, properties: Pairs) {
    setup.enable(name, registry().service(type_name).unwrap(), properties).unwrap();
}

fn start(setup: &Setup, type_name: &str, properties: &[Pairs]) -> Result<TestRunner, ProcessError> {
    setup.start(registry().processor(type_name).unwrap(), &properties.concat())
}

/// Triggers the processor until a condition holds.
#[track_caller]
fn trigger_until(runner: &TestRunner, mut done: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !done() {
        assert!(
            start.elapsed().as_secs() < 120,
            "still waiting after {:?}",
            runner.observed().logs
        );
        runner.trigger().unwrap();
    }
}

fn has_logged(runner: &TestRunner, words: &str) -> bool {
    runner.observed().logs.iter().any(|(_, message)| message.contains(words))
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (more, name) in [
        (&[("security.protocol", "SASL_SSL"), ("sasl.mechanism", "GSSAPI")][..], "sasl.mechanism"),
        (&[("security.protocol", "SASL_SSL"), ("sasl.mechanism", "PLAIN")], "sasl.username"),
        (&[("sasl.jaas.config", "password=hunter2")], "sasl.jaas.config"),
        (&[("enable.auto.offset.store", "true")], "enable.auto.offset.store"),
        (&[("sasl.kerberos.keytab", "a")], "sasl.kerberos.keytab"),
        (&[("acks", "1")], "acks"),
        (&[("message-header-encoding", "UTF-16")], "message-header-encoding"),
    ] {
        let started = start(&Setup::default(), "PublishKafka_2_6", &[&[("topic", "t")], more]);
        let error = started.err().unwrap().to_string();
        assert!(
            error.starts_with(&format!("property '{name}'")) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn no_two_properties_of_a_form_share_a_name() {
    for processor in registry().processors().iter().filter(|it| it.type_name.contains("Kafka")) {
        let declared = processor.properties.declared;
        for name in declared.iter().flat_map(|it| it.former_names.iter().chain([&it.name])) {
            assert_eq!(declared.iter().filter(|it| it.is_named(name)).count(), 1, "{name}");
        }
    }
}
