//! The record processors and services, on the test runner.
#![allow(clippy::unwrap_used)]

mod avro;
mod csv;
mod json;
mod query;
mod split_merge;
mod update;
mod warnings;

use stoplog_api::{ExtensionRegistry, ProcessError};
use stoplog_testing::{Output, Setup, TestRunner};

type Pairs<'a> = &'a [(&'a str, &'a str)];
/// A service's type and properties.
type Service<'a> = (&'a str, Pairs<'a>);

const CSV_IN: Service = ("CSVReader", &[]);
const CSV_OUT: Service = ("CSVRecordSetWriter", &[]);
const JSON_IN: Service = ("JsonTreeReader", &[]);
const JSON_OUT: Service = ("JsonRecordSetWriter", &[]);
const AVRO_IN: Service = ("AvroReader", &[]);
const AVRO_OUT: Service = ("AvroRecordSetWriter", &[]);
const BY_TEXT: (&str, &str) = ("Schema Access Strategy", "schema-text-property");

fn try_start(
    processor: &str,
    (reader, writer): (Service, Service),
    properties: Pairs,
) -> Result<TestRunner, ProcessError> {
    let (mut registry, mut setup) = (ExtensionRegistry::default(), Setup::default());
    stoplog_record::register(&mut registry);
    let people = schema(r#"{"name":"id","type":"long"},{"name":"name","type":["null","string"]}"#);
    setup.enable(
        "registry",
        registry.service("AvroSchemaRegistry").unwrap(),
        &[("people", &people)],
    )?;
    setup.enable("reader", registry.service(reader.0).unwrap(), reader.1)?;
    setup.enable("writer", registry.service(writer.0).unwrap(), writer.1)?;
    let services = [("Record Reader", "reader"), ("Record Writer", "writer")];
    setup.start(registry.processor(processor).unwrap(), &[&services, properties].concat())
}

fn start(processor: &str, services: (Service, Service), properties: Pairs) -> TestRunner {
    try_start(processor, services, properties).unwrap()
}

fn schema(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"Row","fields":[{fields}]}}"#)
}

fn text(output: &Output) -> String {
    String::from_utf8(output.content.clone()).unwrap()
}

/// What goes to `relationship` for this content, or the reason why it went to `failure` unharmed.
fn outcome(runner: &TestRunner, content: &[u8], relationship: &str) -> Result<Output, String> {
    runner.enqueue(&[], content);
    runner.run().unwrap();
    match runner.take("failure").pop() {
        Some(failed) => {
            assert!(failed.content == content && runner.take(relationship).is_empty());
            Err(failed.attribute("stoplog.failure.reason").unwrap().to_owned())
        }
        None => Ok(runner.take(relationship).remove(0)),
    }
}

fn convert_bytes(reader: Service, writer: Service, content: &[u8]) -> Result<Vec<u8>, String> {
    outcome(&start("ConvertRecord", (reader, writer), &[]), content, "success").map(|it| it.content)
}

fn convert(reader: Service, writer: Service, content: impl AsRef<[u8]>) -> Result<String, String> {
    convert_bytes(reader, writer, content.as_ref()).map(|bytes| String::from_utf8(bytes).unwrap())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, String>, cause: &str) {
    let found = result.unwrap_err();
    assert!(found.contains(cause), "{found:?} does not say {cause:?}");
}

/// Feeds a reader many damaged forms of `sound`. Each must end in `success` or `failure`.
fn survives_damage(reader: Service, sound: &[u8]) {
    let (runner, mut random) =
        (start("ConvertRecord", (reader, AVRO_OUT), &[]), fastrand::Rng::with_seed(1));
    let mut failures = 0;
    for _ in 0..1500 {
        let mut content =
            sound[..sound.len() - random.usize(..3) * random.usize(..sound.len() / 3)].to_vec();
        for _ in 0..random.usize(1..4) {
            let (at, other) = (random.usize(..content.len()), sound[random.usize(..sound.len())]);
            content[at] = if random.bool() { other } else { random.u8(..) };
        }
        failures += usize::from(outcome(&runner, &content, "success").is_err());
    }
    assert!((100..1500).contains(&failures), "{failures}");
}

#[test]
fn convert_record_sets_its_attributes_and_drops_an_empty_result_if_asked() {
    let writer = ("JsonRecordSetWriter", &[("Schema Write Strategy", "full-schema-attribute")][..]);
    let runner =
        start("ConvertRecord", (CSV_IN, writer), &[("include-zero-record-flowfiles", "false")]);
    for content in ["a\n1\n2\n", "a\n", "a\n1,2\n"] {
        runner.enqueue(&[], content.as_bytes());
    }
    runner.run().unwrap();
    let [converted] = &runner.take("success")[..] else { panic!() };
    assert_eq!(converted.attribute("record.count"), Some("2"));
    assert_eq!(converted.attribute("mime.type"), Some("application/json"));
    assert!(converted.attribute("avro.schema").unwrap().contains(r#""type":["null","int"]"#));
    let cause = "line 2: the row has 2 fields, but the header has 1";
    assert_eq!(runner.take("failure")[0].attribute("record.error.message"), Some(cause));
}

#[test]
fn a_failing_repository_is_not_blamed_on_the_data() {
    for (processor, properties) in
        [("ConvertRecord", &[][..]), ("QueryRecord", &[("all", "SELECT * FROM FLOWFILE")])]
    {
        let reader = ("CSVReader", &[("Schema Access Strategy", "csv-header-derived")][..]);
        let runner = start(processor, (reader, JSON_OUT), properties);
        runner.enqueue(&[], "a\n".repeat(100_000).as_bytes());
        runner.set(|it| it.fail_reads = true);
        assert!(runner.trigger().is_err());
        runner.set(|it| {
            (it.fail_reads, it.fail_writes) = (false, Some(std::io::ErrorKind::StorageFull))
        });
        assert!(runner.trigger().is_err());
        assert_eq!((runner.queued(), runner.take("failure").len()), (1, 0));
    }
}

#[test]
fn a_registry_gives_the_schema_that_an_attribute_names() {
    let by_name = [("schema-access-strategy", "schema-name"), ("schema-registry", "registry")];
    let writer = ("JsonRecordSetWriter", &[("Schema Write Strategy", "schema-name")][..]);
    let runner = start("ConvertRecord", (("CSVReader", &by_name), writer), &[]);
    runner.enqueue(&[("schema.name", "people")], b"007,Bond\n");
    runner.run().unwrap();
    let converted = runner.take("success").remove(0);
    assert_eq!(text(&converted), r#"[{"id":7,"name":"Bond"}]"#);
    assert_eq!(converted.attribute("schema.name"), Some("people"));
    assert_fails(outcome(&runner, b"1,a", "success"), "the registry has no schema ''");
}
