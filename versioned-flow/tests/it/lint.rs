//! Each rule, on a flow that breaks it and on its near misses.

use stoplog_api::DataSize;
use stoplog_versioned_flow::lint::{LintReport, NodeBudgets, Rule, Severity, lint};

use crate::{parse, types};

const NODE: NodeBudgets = NodeBudgets {
    memory: DataSize::from_mb(256),
    disk: None,
    swap_budget: DataSize::from_mb(10),
    back_pressure_count: 10_000,
    back_pressure_size: DataSize::from_gb(1),
};

/// A root group. Each connection is `source relationship destination`, and then any more fields.
fn group(fields: &str, processors: &[&str], connections: &[&str]) -> String {
    let processors = Vec::from_iter(processors.iter().map(|it| format!("{{type: {it}}}")));
    let connections = Vec::from_iter(connections.iter().map(|connection| {
        let words = Vec::from_iter(connection.splitn(4, ' ').chain([""]));
        let (from, name, to, more) = (words[0], words[1].replace('-', ""), words[2], words[3]);
        format!("{{source: {from}, selectedRelationships: [{name}], destination: {to}, {more}}}")
    }));
    let (processors, connections) = (processors.join(", "), connections.join(", "));
    format!(
        "flowContents: {{funnels: [{{name: F}}, {{name: Parked}}], processors: [{processors}], \
         connections: [{connections}], {fields}}}"
    )
}

fn report(text: &str, node: &NodeBudgets) -> LintReport {
    lint(&parse(text), &types::registry(), node, &[])
}

/// The rules that a flow breaks, with `?` after a note.
fn broken(text: &str, node: &NodeBudgets) -> String {
    let names = report(text, node).findings.into_iter().map(|finding| {
        format!(
            "{}{}",
            finding.rule.name(),
            if finding.severity == Severity::Note { "?" } else { "" }
        )
    });
    Vec::from_iter(names).join(" ")
}

#[track_caller]
fn check(processors: &[&str], connections: &[&str], expected: &str) {
    let text = group("", processors, connections);
    assert_eq!(broken(&text, &NODE), expected, "{text}");
}

#[test]
fn a_connection_needs_a_limit_of_its_own_or_from_above() {
    let (count, size) = ("backPressureObjectThreshold: 0", "backPressureDataSizeThreshold: 0 B");
    check(&[], &[&format!("F - Parked {count}, {size}")], "unlimited-connection");
    check(&[], &[&format!("F - Parked {count}")], "unlimited-connection?");
    check(&[], &[&format!("F - Parked {size}")], "unlimited-connection?");
    check(&[], &["F - Parked"], "");
    let inherited = group("defaultBackPressureObjectThreshold: 0", &[], &["F - Parked"]);
    let node = NodeBudgets { back_pressure_size: DataSize::ZERO, ..NODE };
    assert_eq!(broken(&inherited, &node), "unlimited-connection");
}

#[test]
fn default_limits_matter_where_content_enters() {
    for source in
        ["GetSFTP", "org.apache.nifi.ListenHTTP", "ConsumeKafka_2_6", "FetchFile", "InvokeHTTP"]
    {
        let source = format!("{source}, name: In");
        check(&[&source], &["In success F"], "default-edge-limits");
        let stated = "backPressureObjectThreshold: 10000, backPressureDataSizeThreshold: 1024 MB";
        check(&[&source], &[&format!("In success F {stated}")], "default-edge-limits");
        check(&[&source], &["In success F backPressureObjectThreshold: 500"], "");
        check(&[&source], &["In parse.failure F"], "");
        check(&[&format!("{source}, scheduledState: DISABLED")], &["In success F"], "");
    }
    for other in ["ListSFTP", "GenerateFlowFile", "FetchDistributedMapCache", "UpdateAttribute"] {
        check(&[&format!("{other}, name: In")], &["In success F"], "");
    }
    check(&["InvokeHTTP"], &["F - InvokeHTTP", "InvokeHTTP Response Parked"], "");
    let text = group("", &["GetFile"], &["GetFile success F"]);
    assert_eq!(broken(&text, &NodeBudgets { back_pressure_count: 500, ..NODE }), "");
}

#[test]
fn a_failure_that_returns_needs_a_cap() {
    check(&["Put"], &["Put failure Put"], "endless-retry");
    check(&["Put", "Log"], &["Put Retry Log", "Log success F", "F - Put"], "endless-retry");
    check(&["Put, retriedRelationships: failure"], &["Put failure Put"], "endless-retry");
    check(&["Put, retriedRelationships: failure"], &["Put failure Parked"], "");
    check(&["Put"], &["Put failure Put flowFileExpiration: 1 hour"], "");
    check(&["Wait"], &["Wait wait Wait", "Wait failure Parked"], "");

    let counted = ["Put failure Count", "Count retry Put"];
    let retry = ["Put", "RetryFlowFile, name: Count"];
    check(&retry, &[&counted[..], &["Count retries_exceeded Parked"]].concat(), "");
    check(
        &retry,
        &["Put failure Count", "Count retries_exceeded Put"],
        "endless-retry endless-retry",
    );
    let route = |rule| format!("RouteOnAttribute, name: Count, properties: {{retry: '{rule}'}}");
    check(&["Put", &route("${tries:lt(3)}")], &counted, "");
    check(&["Put", &route("${kind:isEmpty()}")], &counted, "endless-retry endless-retry");
}

#[test]
fn used_up_retries_need_somewhere_to_go() {
    let dropping =
        "Put, retriedRelationships: failure, autoTerminatedRelationships: [success, failure]";
    check(&[dropping], &[], "no-dead-letter");
    check(&[dropping], &["Put failure Parked"], "");
    check(&["RetryFlowFile, autoTerminatedRelationships: retries_exceeded"], &[], "no-dead-letter");
    check(&["Put, retriedRelationships: success, autoTerminatedRelationships: success"], &[], "");
}

#[track_caller]
fn check_properties(rule: &str, cases: &[(&str, &str, bool)]) {
    for (type_name, properties, is_found) in cases {
        let processor = format!("{type_name}, properties: {{{properties}}}");
        check(&[&processor], &[], if *is_found { rule } else { "" });
    }
}

#[test]
fn content_stays_out_of_attributes() {
    let cases = [
        ("EvaluateJsonPath", "Destination: flowfile-attribute, all: $", true),
        ("EvaluateJsonPath", "Destination: flowfile-attribute, id: $.id", false),
        ("EvaluateJsonPath", "all: $", false),
        ("EvaluateXPath", "Destination: flowfile-attribute, all: /", true),
        ("ExtractText", "body: '(?s)(^.*$)'", true),
        ("ExtractText", r"body: '([\s\S]+)'", true),
        ("ExtractText", "id: 'id=(.*)'", false),
        ("ExtractText", "id: 'id=(.*)', Maximum Capture Group Length: 1000000", true),
        (
            "ExtractText",
            "id: 'id=(.*)', Maximum Capture Group Length: 9999, Maximum Buffer Size: 1 KB",
            false,
        ),
        ("InvokeHTTP", "Response Body Attribute Name: a, Response Body Attribute Size: 4097", true),
        (
            "InvokeHTTP",
            "Put Response Body In Attribute: a, Max Length To Put In Attribute: 65536",
            true,
        ),
        (
            "InvokeHTTP",
            "Response Body Attribute Name: a, Response Body Attribute Size: 4096",
            false,
        ),
        ("InvokeHTTP", "Response Body Attribute Size: 65536", false),
        (
            "ExecuteStreamCommand",
            "Output Destination Attribute: a, Max Attribute Length: 65536",
            true,
        ),
    ];
    check_properties("content-in-attributes", &cases);
}

#[test]
fn a_database_sink_needs_a_key() {
    let cases = [
        ("PutDatabaseRecord", "Statement Type: INSERT", true),
        ("PutDatabaseRecord", "put-db-record-statement-type: INSERT, Update Keys: id", true),
        ("PutDatabaseRecord", "Statement Type: UPSERT", false),
        ("PutSQL", "putsql-sql-statement: 'insert  into t values (1) -- on conflict'", true),
        ("PutSQL", "SQL Statement: 'INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING'", false),
        ("PutSQL", "SQL Statement: 'INSERT IGNORE INTO t VALUES (1)'", false),
        ("PutSQL", "SQL Statement: 'UPDATE t SET a = 1'", false),
        ("PutMongo", "", true),
        ("PutMongo", "Mode: update", false),
        ("PutElasticsearchRecord", "", true),
        ("PutElasticsearchRecord", "put-es-record-id-path: /id", false),
    ];
    check_properties("unsafe-replay", &cases);
    let writer = "ReplaceText, properties: {Replacement Value: 'INSERT INTO t VALUES (1)'}";
    check(&[writer, "PutSQL"], &["ReplaceText success PutSQL"], "unsafe-replay");
    check(&[writer, "PutFile"], &["ReplaceText success PutFile"], "");

    let sink = ["PutDatabaseRecord, properties: {Statement Type: '#{how}'}"];
    let context = "\nparameterContexts: {C: {parameters: {name: how, value: INSERT}}}";
    assert_eq!(
        broken(&(group("parameterContextName: C", &sink, &[]) + context), &NODE),
        "unsafe-replay"
    );
}

#[test]
fn kafka_to_kafka_needs_something_between() {
    let all = [
        "ConsumeKafka, name: In",
        "PublishKafkaRecord_2_6, name: Out",
        "LogAttribute",
        "ReplaceText",
    ];
    let first = |to| format!("In success {to} backPressureObjectThreshold: 500");
    check(&all, &[&first("Out")], "kafka-to-kafka");
    check(&all, &[&first("F"), "F - LogAttribute", "LogAttribute success Out"], "kafka-to-kafka");
    check(&all, &[&first("ReplaceText"), "ReplaceText success Out"], "");
    check(&all, &["In parse.failure Out"], "");
}

#[test]
fn the_worst_case_is_held_against_the_nodes_budgets() {
    let two = ["F - Parked name: a", "F - Parked name: b, metadataHeapSwapBudget: 250 MB"];
    let on_disk = |gb| NodeBudgets {
        disk: Some(DataSize::from_gb(gb)),
        memory: DataSize::from_gb(1),
        ..NODE
    };
    let worst = report(&group("", &[], &two), &NODE).worst_case;
    assert_eq!((worst.heap, worst.disk), (260 << 20, Some(2 << 30)));
    check(&[], &two, "heap-budget?");
    check(&[], &["F - Parked metadataHeapSwapBudget: 257 MB"], "heap-budget");
    assert_eq!(broken(&group("", &[], &two), &on_disk(2)), "");
    assert_eq!(broken(&group("", &[], &two), &on_disk(1)), "disk-budget");
    assert_eq!(broken(&group("storageQuota: 1 GB", &[], &two), &on_disk(1)), "");

    let child = "processGroups: {name: G, storageQuota: 1 MB, inputPorts: {name: In}, funnels: {name: F}, \
                 connections: {source: In, destination: F, backPressureDataSizeThreshold: 0 B}}";
    let disk = |connection| report(&group(child, &[], &[connection]), &NODE).worst_case.disk;
    assert_eq!((disk("F - Parked"), disk("F - G/In")), (Some(1025 << 20), None));
}

#[test]
fn a_rule_is_silenced_by_comment_or_by_the_caller() {
    let allow =
        "comments: 'Reviewed. lint: allow kafka-to-kafka, endless-retry as it recovers, always'";
    check(&["Put"], &[&format!("Put failure Put {allow}")], "");
    check(
        &[&format!("Put, {allow}"), "Other"],
        &["Put failure Put", "Other failure Other"],
        "endless-retry",
    );
    check(
        &["Put, comments: 'lint: allow endles-retry'"],
        &["Put failure Put"],
        "unknown-rule endless-retry",
    );
    assert_eq!(report(&group(allow, &["Put"], &["Put failure Put"]), &NODE).silenced, 1);
    let flow = parse(&group("", &["Put"], &["Put failure Put"]));
    assert_eq!(lint(&flow, &types::registry(), &NODE, &[Rule::EndlessRetry]).findings, []);
}

#[test]
fn a_ring_of_ten_thousand_processors_needs_no_deep_stack() {
    const COUNT: usize = 10_000;
    let processors = Vec::from_iter((0..COUNT).map(|n| format!("Put, name: p{n}")));
    let ring = Vec::from_iter((0..COUNT).map(|n| format!("p{n} failure p{}", (n + 1) % COUNT)));
    let [processors, ring] =
        [&processors, &ring].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
    let findings = report(&group("", &processors, &ring), &NODE).findings;
    assert_eq!(findings.iter().filter(|it| it.rule == Rule::EndlessRetry).count(), COUNT);
}
