//! The commands that check files: `flow lint`, `flow diff`, `flow schema` and `config check`.

use serde_json::{Value, json};

use crate::place::Place;

const RISKY: &str = "\
flowContents:
  name: Risky
  processors:
    - name: Orders
      type: ConsumeKafka_2_6
    - name: Mirror
      type: PublishKafka_2_6
      retriedRelationships: [failure]
      autoTerminatedRelationships: [success, failure]
    - name: \"Grab\\e[2J\"
      type: ExtractText
      properties:
        body: (?s)(.*)
    - name: Insert
      type: PutDatabaseRecord
      comments: 'lint: allow unsafe-reply'
      properties:
        put-db-record-statement-type: INSERT
  connections:
    - source: Orders
      destination: Mirror
      selectedRelationships: [success]
    - source: Insert
      destination: Insert
      selectedRelationships: [failure]
      backPressureObjectThreshold: 0
      backPressureDataSizeThreshold: 0 B
      metadataHeapSwapBudget: 1 GB
";
const EXAMPLE: &str = include_str!("../../../docs/examples/http-to-files.yaml");

/// The standard output of a command that exits with this code.
#[track_caller]
fn output(place: &Place, arguments: &str, code: i32) -> String {
    let [output, _] = place.output(arguments, code);
    output
}

#[track_caller]
fn parsed(place: &Place, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&output(place, &format!("{arguments} --json"), code)).unwrap()
}

#[test]
fn lint_gives_place_cause_and_fix_for_every_rule() {
    let place = Place::new();
    place.write("risky.yaml", RISKY);
    let text = output(&place, "flow lint risky.yaml --disk 20GB", 1);
    let manual = include_str!("../../../docs/lint-and-diff.md");
    for rule in stoplog_versioned_flow::lint::Rule::ALL.iter().map(|rule| rule.name()) {
        assert!(
            text.contains(&format!("[{rule}]")) && manual.contains(&format!("| `{rule}` |")),
            "{rule}"
        );
    }
    insta::assert_snapshot!(text);

    let report = parsed(
        &place,
        "flow lint risky.yaml --allow kafka-to-kafka --set stoplog.memory.budget=2GB",
        1,
    );
    let first = &report["findings"][0];
    assert_eq!((&first["rule"], &first["line"]), (&json!("no-dead-letter"), &json!(9)));
    assert_eq!(
        (&report["silenced"], &report["worstCase"]["heapBudget"]),
        (&json!(1), &json!(2u64 << 30))
    );
}

#[test]
fn lint_exits_with_the_worst_verdict_of_its_files() {
    let place = Place::new();
    place.write("risky.yaml", RISKY);
    place.write("good.yaml", EXAMPLE);
    place.write("broken.yaml", "flowContents: [");
    output(&place, "flow lint good.yaml --strict", 0);
    output(&place, "flow lint good.yaml risky.yaml", 1);
    assert!(output(&place, "flow lint broken.yaml risky.yaml", 2).contains("risky.yaml: "));
    let tight = "flow lint good.yaml --set stoplog.memory.budget=1MB";
    assert!(output(&place, tight, 0).contains("note[heap-budget]"));
    output(&place, &format!("{tight} --strict"), 1);
    let measured = "flow lint good.yaml --data-dir node --allow disk-budget";
    assert!(parsed(&place, measured, 0)["worstCase"]["diskBudget"].is_u64());
    assert!(!place.path("node").exists());
}

#[test]
fn diff_exits_by_whether_the_meaning_differs() {
    let place = Place::new();
    let flow = |x, tasks| {
        format!(
            "flowContents:\n processors: {{type: Put, position: {{x: {x}}}, retryCount: {tasks}}}"
        )
    };
    place.write("a.yaml", flow(0, 1));
    place.write("moved.yaml", flow(9, 1));
    place.write("changed.yaml", flow(0, 2));
    output(&place, "flow diff a.yaml moved.yaml", 0);
    assert!(output(&place, "flow diff a.yaml moved.yaml --all", 1).contains("(0, 0) → (9, 0)"));
    output(&place, "flow diff a.yaml missing.yaml", 2);
    let change = &parsed(&place, "flow diff a.yaml changed.yaml", 1)["changes"][0];
    let fields =
        json!([{ "field": ["retryCount"], "before": { "text": "1" }, "after": { "text": "2" } }]);
    assert_eq!((&change["kind"], &change["fields"]), (&json!("processor"), &fields));
}

#[test]
fn a_flow_and_its_conversions_do_not_differ() {
    let place = Place::new();
    for flow in [RISKY, EXAMPLE] {
        place.write("flow.yaml", flow);
        place.write("flow.json", output(&place, "flow convert flow.yaml --to json", 0));
        place.write("back.yaml", output(&place, "flow convert flow.json", 0));
        for other in ["flow.json", "back.yaml"] {
            output(&place, &format!("flow diff flow.yaml {other} --all"), 0);
        }
    }
}

#[test]
fn config_check_says_what_is_in_force_and_whether_a_node_would_start() {
    let place = Place::new();
    let file = "nifi.queue.backpressure.count=500\nnifi.queue.swap.threshold=20000\n\
                nifi.sensitive.props.key=correct-horse-battery\n\
                nifi.security.user.login.identity.provider=ldap-provider\n";
    place.write("nifi.properties", file);
    let check = "config check --properties nifi.properties";
    let text = output(&place, check, 1);
    for expected in [
        "warning: nifi.properties:2: nifi.queue.swap.threshold is ignored; queues swap by size",
        "repositories share a volume",
        "error: nifi.properties:4: nifi.security.user.login.identity.provider asks for",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    place.write("flow.yaml", EXAMPLE);
    assert!(place.run("run flow.yaml --properties nifi.properties", 1).contains("asks for"));

    let report =
        parsed(&place, &format!("{check} --set nifi.security.user.login.identity.provider="), 0);
    let count = json!({
        "key": "nifi.queue.backpressure.count", "value": "500", "source": "nifi.properties:1", "loweredFrom": null,
    });
    assert!(report["settings"].as_array().unwrap().contains(&count), "{report}");
    let slip = place.run("config check --set nifi.sensitive.props.key:correct-horse-battery", 2);
    let endpoint = "stoplog.provenance.export.s3.endpoint=http://me:horse@127.0.0.1";
    let login = place.run(&format!("config check --set {endpoint}"), 2);
    assert!(login.contains("must not hold a user name or a password"), "{login}");
    assert!(!format!("{text}{report}{slip}{login}").contains("horse"));
    assert!(!place.path("data").exists());
}

#[test]
#[cfg(all(feature = "http", feature = "standard"))]
fn the_schema_in_the_manual_is_the_programs() {
    let schema = output(&Place::new(), "flow schema", 0);
    expect_test::expect_file!["../../../docs/flow.schema.json"].assert_eq(&schema);
}
