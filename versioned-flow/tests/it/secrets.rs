//! Secrets stay out of exports and messages.

use stoplog_versioned_flow::{parse_yaml, read_flow, strip_secrets, write_json, write_yaml};

use crate::{parse, read, types};

const MARKED: &str = "sensitiveDynamicPropertyNames";

/// Each secret holds `sesame` or `5e5a3e`, and each value that must stay holds `kept`.
const FLOW: &str = "
flowContents:
  parameterContextName: Site
  controllerServices:
    - {name: A, type: FileKeys, properties: {Password: sesame}}
    - {name: B, type: FileKeys, properties: {Password: '#{kept 1}'}}
    - {name: C, type: FileKeys, properties: {Password: '#{a}sesame'}}
  processGroups:
    - name: Inner
      processors:
        - name: Marked
          type: Stamp
          properties: {Authorization: sesame, password: kept 2}
          sensitiveDynamicPropertyNames: [Authorization]
        - name: Described
          type: com.other.Put
          properties: {Code: sesame, Show Password: kept 3, Keystore Passwd: sesame, User: kept 4}
          otherFields:
            propertyDescriptors: {Code: {sensitive: true}, Show Password: {sensitive: false}}
        - {type: com.other.Get, properties: {Code: 'enc{5e5a3e00000000000000000000000000}'}}
      otherFields:
        remoteProcessGroups: [{proxyUser: kept 5, proxyPassword: sesame}]
parameterContexts:
  Site:
    parameters:
      - {name: a, sensitive: true, value: sesame}
      - {name: b, value: kept 6}
      - {name: c, sensitive: true, fromFile: kept 7}
      - {name: d, value: 'enc{5e5a3e00000000000000000000000000}'}
otherFields:
  reportingTasks:
    - properties: {Code: sesame, Other: 'enc{5e5a3e00000000000000000000000000}', Host: kept 8}
      propertyDescriptors: {Code: {sensitive: true}}
";

#[test]
fn an_export_has_no_secret_and_all_else() {
    let registry = types::registry();
    let stripped = strip_secrets(parse(FLOW), &registry);
    let export = write_yaml(&stripped, &registry);
    assert!(!export.contains("sesame") && !export.contains("5e5a3e"), "{export}");
    assert_eq!(export.matches("kept ").count(), FLOW.matches("kept ").count(), "{export}");
    assert_eq!(strip_secrets(stripped.clone(), &registry), stripped);
}

#[test]
fn a_misspelt_mark_is_refused_and_the_mark_of_a_stripped_value_is_not() {
    let registry = types::registry();
    let flow = |mark: &str| {
        let properties = "properties: {Key A: sesame, Key B: plain}";
        format!("flowContents: {{processors: {{type: X, {properties}, {MARKED}: [{mark}]}}}}")
    };
    let refusal = parse_yaml("flow.yaml", &flow("Kye A"), &registry).unwrap_err().to_string();
    assert!(refusal.contains("did you mean 'Key A'?") && !refusal.contains("sesame"), "{refusal}");

    let stripped = strip_secrets(parse(&flow("Key A")), &registry);
    assert_eq!(parse(&write_yaml(&stripped, &registry)), stripped);
    let json = write_json(&stripped, &registry);
    assert!(read_flow("flow.json", json.as_bytes(), &registry).is_ok());
}

#[test]
fn debug_shows_no_sensitive_property_or_parameter() {
    let flow = parse(FLOW);
    let shown =
        format!("{:?} {:?}", flow.flow_contents.controller_services, flow.parameter_contexts);
    assert!(shown.contains("Password") && !shown.contains("sesame"), "{shown}");
}

/// Slips of the hand around a value, most of which leave no YAML to say that it is a secret.
#[test]
fn no_mistake_on_or_beside_a_secret_shows_it() {
    let parameter = "parameterContexts:\n  A:\n    parameters:\n      - name: a\n        @\n        \
                     sensitive: true\nflowContents: {name: a}";
    let inline =
        "flowContents: {name: a}\nparameterContexts: {A: {parameters: [{@, sensitive: true}]}}";
    let marked = "flowContents:\n  processors:\n    - type: Stamp\n      properties:\n        @\n      \
                  sensitiveDynamicPropertyNames: [Code]";
    let declared =
        "flowContents:\n  controllerServices:\n    - type: FileKeys\n      properties:\n        @";
    let unknown = declared.replace("FileKeys", "Other");
    let mut refused = 0;
    for (frame, key) in [
        (parameter, "value"),
        (parameter, "vaule"),
        (inline, "value"),
        (marked, "Code"),
        (declared, "Password"),
        (declared, "password"),
        (&unknown, "Client Secret"),
    ] {
        for slip in [
            ": sesame",
            ":sesame",
            " sesame",
            ": a,sesame",
            ": a: sesame",
            ": *sesame",
            ": !sesame",
            ": [sesame",
            ": {sesame}",
            ": 'sesame",
            ": 'a'sesame",
            ": \"\\qsesame\"",
            ": a #{sesame}",
            ": 'a#{sesame}'",
            ": |\n          first\n\tsesame",
            ": |\n          first\nsesame\nsesame",
            ": \"first\n          sesame: \\q\"",
        ] {
            let text = frame.replace('@', &format!("{key}{slip}"));
            let Err(mistakes) = read(&text) else { continue };
            assert!(!format!("{mistakes} {mistakes:?}").contains("sesame"), "{text}\n{mistakes}");
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}
