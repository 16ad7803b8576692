//! The files of NiFi and MiNiFi.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use insta::assert_snapshot;
use serde_json::{Value, json};
use stoplog_versioned_flow::{
    Diagnostics, FlowDocument, Format, Severity, read_flow, strip_secrets, write_json, write_yaml,
};

use crate::{ORDERS, parse, types};

const DEFINITION: &str = include_str!("definition.json");
const UNSUPPORTED: &str = include_str!("unsupported.json");
const MINIFI: &str = include_str!("config.yml");

fn try_load(input: impl Read) -> Result<FlowDocument, Diagnostics> {
    read_flow("flow", input, &types::registry())
}

fn load(bytes: impl AsRef<[u8]>) -> FlowDocument {
    try_load(bytes.as_ref()).unwrap_or_else(|error| panic!("{error}"))
}

fn refusal(input: impl Read) -> String {
    try_load(input).err().unwrap().to_string()
}

fn yaml(text: impl AsRef<[u8]>) -> String {
    let flow = strip_secrets(load(text).into_flow_as_written(), &types::registry());
    write_yaml(&flow, &types::registry())
}

fn json(text: &str) -> Value {
    write_json(&load(text).into_flow_as_written(), &types::registry()).parse().unwrap()
}

fn findings(text: &str) -> String {
    let verdict = load(text).check(&types::registry(), Some("127.0.0.1"));
    let findings = Vec::from_iter(verdict.diagnostics.rendered());
    format!("{}\n\nleft out: {:?}", findings.join("\n\n"), verdict.left_out)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_definition_becomes_short_yaml() {
    assert_snapshot!(yaml(DEFINITION));
    let with_point = DEFINITION.replace(r#"Tasks": 1,"#, r#"Tasks": 1.0,"#);
    assert!(with_point != DEFINITION && yaml(&with_point) == yaml(DEFINITION));
}

#[test]
fn a_minifi_config_becomes_a_flow() {
    assert_eq!(load(MINIFI).format, Format::Minifi);
    assert_snapshot!(format!("{}\n{}", yaml(MINIFI), findings(MINIFI)));
}

#[test]
fn what_cannot_be_honoured_is_named_and_stops_only_its_components() {
    assert_snapshot!(format!("{}\n\n{}", findings(DEFINITION), findings(UNSUPPORTED)));
}

#[test]
fn converted_yaml_leaves_out_what_the_original_does() {
    for text in [DEFINITION, UNSUPPORTED, MINIFI] {
        let [before, after] =
            [text, &yaml(text)].map(|it| load(it).check(&types::registry(), None));
        assert_eq!(after.diagnostics.count(Severity::Error), 0, "{}", after.diagnostics);
        assert_eq!(after.left_out, before.left_out);
    }
}

#[test]
fn in_yaml_a_mistake_is_an_error_and_what_is_unsupported_is_not() {
    let imported = yaml(DEFINITION);
    for (text, old, new, severity) in [
        (ORDERS, "type: Listen", "type: Lsiten", Severity::Error),
        (ORDERS, "type: Listen", "type: com.acme.ConsumeMail", Severity::Warning),
        (ORDERS, "Keys: Site keys", "Protocols: H2", Severity::Warning),
        (ORDERS, "Keys: Site keys", "Timeout: soon", Severity::Error),
        (&imported, "listen-port", "Prot", Severity::Error),
        (&imported, "Keys: Site keys", "Bandwidth: 1 MB", Severity::Warning),
    ] {
        assert!(text.contains(old), "{old}");
        let verdict = load(text.replacen(old, new, 1)).check(&types::registry(), None);
        let errors = verdict.diagnostics.count(Severity::Error);
        assert_eq!(errors > 0, severity == Severity::Error, "{new}: {verdict:?}");
        assert!(errors > 0 || verdict.left_out.len() == 1 + usize::from(text == imported), "{new}");
    }
}

#[test]
fn the_stand_in_for_a_provided_parameter_is_not_taken_for_its_value() {
    let provided = DEFINITION.replace(r#""provided": false"#, r#""provided": true"#);
    let complaint = "'port' comes from a parameter provider";
    assert!(!findings(&provided).contains(complaint));
    assert!(findings(&provided.replace("8081", "provided:parameter")).contains(complaint));
}

#[test]
fn every_wrapping_and_way_of_saving_gives_the_same_flow() {
    let expected = load(DEFINITION).flow;
    let minified = DEFINITION.replace('\n', "");
    for bytes in [
        gzip(DEFINITION.as_bytes()),
        DEFINITION.replace("10000", "10000.0").into(),
        DEFINITION.replace(r#""identifier": "script""#, r#""instanceIdentifier": "script""#).into(),
        format!("\u{feff}\r\n{}", DEFINITION.replace('\n', " \r\n")).into(),
        format!(r#"{{"header":{{}},"content":{{"flowSnapshot":{minified}}}}}"#).into(),
        format!(r#"{{"revision":{{}},"versionedFlowSnapshot":{DEFINITION}}}"#).into(),
    ] {
        assert_eq!(load(bytes).flow, expected);
    }
    let group = r#"{"name": "Old", "componentType": "PROCESS_GROUP", "funnels": [{}]}"#;
    let oldest = load(format!(r#"{{"header": {{}}, "content": {group}}}"#)).flow.flow_contents;
    assert_eq!((&*oldest.name, oldest.funnels.len()), ("Old", 1));
}

#[test]
fn the_order_of_nifis_sets_does_not_change_the_yaml() {
    let original: Value = DEFINITION.parse().unwrap();
    let mut reversed = original.clone();
    for list in ["processors", "connections", "processGroups"] {
        reversed["flowContents"][list].as_array_mut().unwrap().reverse();
    }
    assert_eq!(yaml(reversed.to_string()), yaml(original.to_string()));
}

#[test]
fn json_is_what_nifi_imports() {
    assert_snapshot!(write_json(&parse(ORDERS), &types::registry()).replace("  ", " "));
}

#[test]
fn what_reading_changes_is_put_back_in_json() {
    let root = &json(&yaml(DEFINITION))["flowContents"];
    for (pointer, expected) in [
        ("/processGroups/0/inputPorts/0/identifier", json!("in")),
        ("/processGroups/1/inputPorts/0/identifier", json!("in")),
        ("/processGroups/1/connections/0/source/id", json!("in")),
        ("/processGroups/1/connections/0/backPressureObjectThreshold", json!(50)),
        ("/processors/0/properties", json!({"listen-port": "#{port}", "Keys": "keys"})),
        ("/processors/1/properties/Windows", json!("a\r\n  b")),
        ("/processors/1/properties/count", json!("1.50")),
        ("/processors/1/propertyDescriptors/Keys/identifiesControllerService", json!(true)),
        ("/processors/1/propertyDescriptors/Licence/sensitive", json!(true)),
        ("/processors/1/vendorField", json!({"tier": [1, ""]})),
        ("/processors/1/position/y", json!(268.2286682128906)),
    ] {
        assert_eq!(root.pointer(pointer), Some(&expected), "{pointer}");
    }
    let flow = json(&yaml(UNSUPPORTED));
    for (pointer, expected) in [
        ("/flowContents/connections/1/prioritizers", json!(["com.acme.Ranker"])),
        ("/flowContents/connections/2/destination/name", json!("From plants")),
        ("/flowContents/processors/0/penaltyDuration", json!("#{penalty}")),
        ("/flowContents/processors/0/executionNode", json!("PRIMARY")),
        ("/flowContents/processors/1/properties/Keys", json!("keys")),
        ("/parameterProviders/files/name", json!("Files")),
    ] {
        assert_eq!(flow.pointer(pointer), Some(&expected), "{pointer}");
    }
}

#[test]
fn only_a_service_that_was_really_disabled_stays_so() {
    let states = |text: &str| {
        let services = load(text).flow.flow_contents.controller_services;
        Vec::from_iter(services.iter().map(|it| it.scheduled_state.to_string()))
    };
    assert_eq!(states(DEFINITION), ["ENABLED"]);
    assert_eq!(states(UNSUPPORTED), ["ENABLED", "DISABLED"]);
    assert_eq!(states(&json(UNSUPPORTED).to_string()), ["ENABLED", "DISABLED"]);
}

#[test]
fn files_that_hold_no_usable_flow() {
    let edited = |old, new| DEFINITION.replacen(old, new, 1).into_bytes();
    let packed = gzip(DEFINITION.as_bytes());
    let files: [(&str, Vec<u8>); 14] = [
        ("template", b"<?xml version=\"1.0\"?>\n<template encoding-version=\"1.3\">".into()),
        ("flow.xml.gz", gzip(b"<?xml version=\"1.0\"?><flowController>")),
        ("early Registry", b"Flows\0\0\0\x01<?xml \xff".into()),
        ("web page", b"\n<!DOCTYPE html>".into()),
        ("UTF-16", b"\xff\xfe{\0".into()),
        ("cut gzip", packed[..packed.len() / 2].into()),
        ("cut JSON", DEFINITION[..500].into()),
        ("other JSON", b"[{\"name\": \"x\"}]".into()),
        ("REST view", b"{\"processGroupFlow\": {}}".into()),
        ("comment", b"// orders\n{\n\"flowContents\": {}}".into()),
        ("no comma", edited("\"hunter2\"", "\"hunter2\" \"x\"")),
        ("key twice", edited("\"agent\"", "\"country\"")),
        ("bad size", edited("10mb", "10 mibs")),
        ("wrong shape", edited("{\"x\": 12.5,", "{\"x\": [],")),
    ];
    let said = files.map(|(title, bytes)| format!("=== {title}\n{}\n\n", refusal(&bytes[..])));
    assert_snapshot!(said.concat());
}

#[test]
fn a_dangling_connection_in_json_is_an_error_at_its_place() {
    let text = DEFINITION.replace(r#"{"id": "parked""#, r#"{"id": "nowhere""#);
    let diagnostics = load(&text).check(&types::registry(), None).diagnostics;
    let line = 1 + text.lines().position(|line| line.contains("nowhere")).unwrap();
    let expected = format!("error: the destination 'nowhere' is not in the flow\n--> flow:{line}:");
    assert!(diagnostics.to_string().starts_with(&expected), "{diagnostics}");
}

#[test]
fn input_past_a_limit_is_refused() {
    let endless = |start: &'static str| start.as_bytes().chain(std::io::repeat(b' '));
    assert!(refusal(endless("a:")).contains("the file is over the limit of 16 MB"));
    assert!(refusal(endless("{\"")).contains("the file is over the limit of 128 MB"));
    let bomb = [gzip(b"{\""), gzip(&[b' '; 1 << 20]).repeat(200)].concat();
    assert!(refusal(&bomb[..]).contains("unpacked, the file is over the limit of 128 MB"));
    assert!(refusal("{\"a\":".repeat(1000).as_bytes()).contains("more than 120 levels deep"));
    let many = format!("{{\"a\":[{}0]}}", "0,".repeat(8_000_000));
    assert!(refusal(many.as_bytes()).contains("more than 8000000 keys and values"));
}

#[test]
fn a_file_with_values_of_the_wrong_shape_is_read_or_refused_without_a_panic() {
    fn damage(value: &mut Value, rng: &mut fastrand::Rng) {
        let children = match value {
            Value::Array(items) => Vec::from_iter(items),
            Value::Object(fields) => Vec::from_iter(fields.values_mut()),
            _ => Vec::new(),
        };
        match rng.choice(children).filter(|_| rng.u8(..8) > 0) {
            Some(child) => damage(child, rng),
            None => {
                let odd = [json!(null), json!(""), json!("in"), json!(7), json!([[]]), json!({})];
                *value = rng.choice(odd).unwrap();
            }
        }
    }
    let (mut rng, registry) = (fastrand::Rng::with_seed(5), types::registry());
    let samples = [DEFINITION, UNSUPPORTED].map(|text| text.parse::<Value>().unwrap());
    let minifi: Value = serde_yaml::from_str(MINIFI).unwrap();
    let mut readable = 0;
    for (round, sample) in samples.iter().chain([&minifi]).cycle().take(1500).enumerate() {
        let mut value = sample.clone();
        damage(&mut value, &mut rng);
        let text = match round % 3 {
            2 => serde_yaml::to_string(&value).unwrap(),
            _ => value.to_string(),
        };
        let Ok(document) = try_load(text.as_bytes()) else { continue };
        document.check(&registry, None).diagnostics.rendered().for_each(drop);
        assert_eq!(parse(&write_yaml(&document.flow, &registry)), document.flow, "{text}");
        write_json(&document.flow, &registry).parse::<Value>().unwrap();
        readable += 1;
    }
    assert!(readable > 500, "{readable}");
}
