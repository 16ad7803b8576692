//! Two flows, compared by meaning.

use stoplog_versioned_flow::diff::{FlowDiff, diff};

use crate::{parse, types};

const FLOW: &str = "
flowContents:
  name: Shop
  parameterContextName: Site
  controllerServices:
    - {name: Keys, type: FileKeys, properties: {Password: hunter2}}
    - {name: Spare, type: FileKeys}
  processors:
    - name: Receive
      type: Listen
      position: {x: 0, y: 0}
      properties: {Port: 8081, Timeout: 60 sec, Keys: Keys}
    - name: Shape
      type: com.example.Script
      autoTerminatedRelationships: [failure, original]
      properties: {Token: swordfish, Body: \"a\\nb\\nc\\nd\\ne\\nf\\ng\"}
  funnels: [{name: Parked}]
  processGroups:
    - name: Archive
      inputPorts: [{name: In}]
      processors: [{name: Save, type: Store, properties: {Directory: out}}]
      connections: [{source: In, destination: Save}]
  connections:
    - {source: Receive, destination: Shape, selectedRelationships: success}
    - {source: Shape, destination: Archive/In, selectedRelationships: success}
parameterContexts:
  Site:
    parameters:
      - {name: host, value: a.example}
      - {name: key, sensitive: true, value: opensesame}
";

fn edited(edits: &[(&str, &str)]) -> FlowDiff {
    let after = edits.iter().fold(FLOW.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    });
    diff(&parse(FLOW), &parse(&after), &types::registry())
}

#[test]
fn other_ways_to_write_the_same_flow_are_no_difference() {
    let same = edited(&[
        (
            "Port: 8081, Timeout: 60 sec",
            "Timeout: 1 Min, listen-port: '8081', Largest Request: 1024 KB",
        ),
        (
            "type: Listen",
            "type: org.example.Listen\n      scheduledState: RUNNING\n      schedulingPeriod: 0 ms",
        ),
        (
            "[failure, original]",
            "[original, failure]\n      position: {x: 5, y: 5}\n      bundle: {version: 2}",
        ),
        ("destination: Shape,", "destination: Shape, backPressureDataSizeThreshold: 1024 MB,"),
        ("name: Shop", "name: Shop\n  defaultBackPressureObjectThreshold: 10000"),
        ("      - {name: host, value: a.example}\n", ""),
        ("opensesame}\n", "opensesame}\n      - {name: host, value: a.example}\n"),
    ]);
    assert_eq!(same, FlowDiff::default());
}

#[test]
fn changes_are_told_component_by_component() {
    let changes = edited(&[
        ("Timeout: 60 sec, Keys: Keys", "Headers: \"x-\\e[31m\", Keys: Spare"),
        ("a\\nb\\nc\\nd\\ne\\nf\\ng", "a\\nB\\nc\\nd\\ne\\nf\\ng\\nh"),
        ("{x: 0, y: 0}", "{x: 40, y: -8}"),
        ("funnels: [{name: Parked}]", "labels: [{label: Mind the gap}]"),
        ("name: Archive", "name: Archive\n      defaultFlowFileExpiration: 1 day"),
        (
            "{Directory: out}}",
            "{Directory: out}}, {type: Stamp, retryCount: 3, properties: {a: ''}}",
        ),
        ("destination: Archive/In", "destination: Shape"),
        ("a.example", "b.example"),
    ]);
    insta::assert_snapshot!(format!("{changes:#}"));
}

#[test]
fn a_move_on_the_canvas_is_kept_apart() {
    let moved = edited(&[("{x: 0, y: 0}", "{x: 40, y: -8}")]);
    assert_eq!(moved.to_string(), "no differences; 1 moved or redrawn on the canvas\n");
}

#[test]
fn a_rename_is_one_change_and_says_what_it_does_to_identifiers() {
    let renamed = edited(&[
        ("Archive", "Attic"),
        ("Receive", "Accept"),
        ("name: Keys", "name: Vault"),
        ("Keys: Keys", "Keys: Vault"),
    ]);
    let fields =
        renamed.changes.iter().flat_map(|it| it.fields.iter().map(|it| it.field.join(".")));
    assert_eq!(Vec::from_iter(fields), ["name", "name", "name"]);
    assert_eq!(renamed.identifiers.len(), 6);
}

#[test]
fn components_with_one_name_and_other_identifiers_are_paired_by_what_they_hold() {
    let flow = |identifiers: [&str; 2], order: [usize; 2]| {
        let processors = order.map(|n| {
            format!("{{type: Stamp, identifier: {}, properties: {{n: {n}}}}}", identifiers[n])
        });
        let [from, to] = identifiers;
        let connection =
            format!("{{source: {from}, destination: {to}, selectedRelationships: success}}");
        parse(&format!(
            "flowContents: {{processors: [{}], connections: {connection}}}",
            processors.join(", ")
        ))
    };
    let found = diff(&flow(["a", "b"], [0, 1]), &flow(["c", "d"], [1, 0]), &types::registry());
    assert_eq!((found.changes, found.identifiers.len()), (vec![], 3));
}

#[test]
fn a_component_that_keeps_its_identifier_is_followed_into_another_group() {
    let funnel = "funnels: {name: F, identifier: f}";
    let before =
        parse(&format!("flowContents: {{name: Top, {funnel}, processGroups: {{name: G}}}}"));
    let after =
        parse(&format!("flowContents: {{name: Top, processGroups: {{name: G, {funnel}}}}}"));
    let text = diff(&before, &after, &types::registry()).to_string();
    assert_eq!(text, "~ funnel 'G/F'\n    group: Top → G\n\n1 changed\n");
}

#[test]
fn a_secret_is_said_to_have_changed_and_is_never_shown() {
    let changes = edited(&[
        ("hunter2", "hunter3"),
        ("opensesame}", "opensesame2}\n      - {name: pin, sensitive: true, value: hunter4}"),
        (
            "type: com.example.Script",
            "type: com.example.Script\n      sensitiveDynamicPropertyNames: Token",
        ),
        ("{Directory: out}}", "{Directory: out}}, {type: Store, properties: {PIN: hunter5}}"),
        (
            "parameterContexts:",
            "otherFields: {reportingTasks: [{name: R, properties: {Password: hunter6}}]}\nparameterContexts:",
        ),
    ]);
    let all = format!("{changes:#}{changes:?}{}", serde_json::to_string(&changes).unwrap());
    assert!(
        ["hunter", "opensesame", "swordfish"].iter().all(|secret| !all.contains(secret)),
        "{all}"
    );
    insta::assert_snapshot!(changes);
}
