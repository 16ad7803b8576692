use insta::assert_snapshot;

use crate::{ORDERS, orders_with, read};

/// What is said about each file, under a heading.
fn transcript<'a>(files: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let said =
        |(title, text): (_, String)| format!("=== {title:?}\n{}\n\n", read(&text).unwrap_err());
    files.into_iter().map(said).collect()
}

/// Each edit of the sample must be reported once, with no further mistakes in its wake.
fn one_mistake_each(edits: &[(&str, &str)]) -> String {
    transcript(edits.iter().map(|&(old, new)| {
        let text = orders_with(old, new);
        let mistakes = read(&text).unwrap_err();
        assert_eq!(mistakes.list().len(), 1, "{mistakes}");
        (new, text)
    }))
}

#[test]
fn misspellings() {
    assert_snapshot!(one_mistake_each(&[
        ("flowContents", "flowcontents"),
        ("autoTerminatedRelationships: [", "autoTerminated: ["),
        ("metadataHeapSwapBudget", "metadata_heap_swap_budget"),
        ("type: Listen", "type: Lsiten"),
        ("type: FileKeys", "type: com.other.FileKeys"),
        ("Directory:", "Directroy:"),
        ("replace #", "Replace #"),
        ("Keys: Site keys", "Keys: Site key"),
        ("[urgent]", "[urgnet]"),
        ("[PriorityAttributePrioritizer]", "[PriorityAttribute]"),
        ("ROUND_ROBIN", "RANDOM"),
        ("source: Receive", "source: Recieve"),
        ("destination: Archive", "destination: archive"),
        ("destination: Sort/in", "destination: Sort"),
    ]));
}

#[test]
fn values() {
    assert_snapshot!(one_mistake_each(&[
        ("1,024 MB", "1,5 GB"),
        ("48 Hours", "48"),
        ("Threshold: 500", "Threshold: 10,000"),
        ("retryCount: 3", "retryCount: -1"),
        ("retryCount: 3", "concurrentlySchedulableTaskCount: 0"),
        ("retryCount: 3", "schedulingPeriod: 0 0 * * * ?"),
        ("retryCount: 3", "Create Directories: true"),
        ("8081", "80811"),
        ("8081", "\"8\\t1\""),
        ("x-.*", "x-(.*"),
        ("x-.*", "[a-z]"),
        ("Headers: x-.*", "Protocols: H2"),
        ("Headers: x-.*", "Timeout: ${timeout}"),
        ("Headers: x-.*", "Port: 1"),
        ("${kind}", "${kind:toLowr()}"),
        ("out/${kind}", "''"),
        ("x-.*", "#{headers}"),
        ("Directory: out/${kind}", "Create Directories: TRUE"),
        ("x: 120", "x: .inf"),
        ("retryCount: 3", "otherFields: {retryCount: 3}"),
    ]));
}

#[test]
fn wiring() {
    assert_snapshot!(one_mistake_each(&[
        ("      autoTerminatedRelationships: [success]\n", "\n"),
        ("destination: Parked", "destination: Receive"),
        ("destination: Parked", "destination: Sort/urgent"),
        ("destination: Parked", "destination: Route"),
        ("destination: Parked", "destination: {id: gone}"),
        ("destination: Parked", "name: lost"),
        ("[urgent]", "[urgent, urgent]"),
        ("metadataHeapSwapBudget: 2 MB", "selectedRelationships: [success]"),
        ("ROUND_ROBIN", "PARTITION_BY_ATTRIBUTE"),
        ("  funnels:\n", "  funnels:\n    - name: Receive\n"),
        ("  funnels:\n", "  funnels:\n    - name: Spare\n    - name: Spare\n"),
        ("  funnels:\n", "  funnels:\n    - identifier: a\n    - identifier: a\n"),
        (
            "48 Hours",
            "48 Hours\n    - {source: Archive, destination: Parked, selectedRelationships: success}"
        ),
        ("48 Hours", "48 Hours\n    - {source: Parked, destination: Parked}"),
    ]));
}

#[test]
fn syntax() {
    assert_snapshot!(one_mistake_each(&[
        ("      retryCount", "\tretryCount"),
        ("      retryCount", "     retryCount"),
        ("retryCount: 3", "retryCount: 3\n      retryCount: 4"),
        ("retryCount: 3", "comments: see: below"),
        ("retryCount: 3", "schedulingPeriod: * * * * * ?"),
        ("x-.*", "\"x-\\d+\""),
        ("x-.*", "!important"),
        ("x-.*", "é\u{1b}[0m"),
        ("[failure]", "[failure"),
        ("  urgent: ${priority:equals('1')}", "  {urgent: yes,please}"),
        ("[failure]", "[&a failure, &a success]"),
        ("48 Hours", "48 Hours\n---\nflowContents: {}"),
        ("name: Orders", "name:\u{a0}Orders"),
        ("flowContents", "```yaml\nflowContents"),
        (ORDERS, ""),
        (ORDERS, "# nothing yet"),
        (ORDERS, "processors: []"),
        (ORDERS, "<template/>"),
    ]));
}

#[test]
fn all_mistakes_are_listed_at_once_in_the_order_of_the_file() {
    let text = orders_with("48 Hours", "soon")
        .replace("name: Orders", "naem: Orders")
        .replace("{x: 120, y: -40.5}", "{é: 1, y: up}")
        .replace("8081", "http")
        .replace('\n', "\r\n");
    let mistakes = read(&format!("\u{feff}{text}")).unwrap_err();
    let places = Vec::from_iter(mistakes.list().iter().map(|it| (it.line, it.column)));
    assert_eq!(places, [(2, 3), (13, 22), (27, 18), (27, 27), (62, 27)], "{mistakes}");
    assert_eq!(mistakes.file_name(), "flow.yaml");
}

#[test]
fn a_sensitive_value_is_never_shown() {
    for (old, new) in [
        ("On Conflict: replace", "PIN: opensesame"),
        ("On Conflict: replace", "PIN: '1#{opensesame}'"),
        ("Password:", "Pasword:"),
        ("      properties:\n        Password", "      Password"),
        ("Password: opensesame", "Password: x\n        Password: opensesame"),
        ("Password: opensesame", "Password: !opensesame"),
        ("Password: opensesame", "Password: *opensesame"),
        ("Password: opensesame", "Password: opensesame: x"),
        ("Password: opensesame", "Password: [opensesame]"),
        ("Password: opensesame", "Password:opensesame"),
        ("Password: opensesame", "{Password: opensesame, Fallback: none}"),
    ] {
        let mistakes = read(&orders_with(old, new)).unwrap_err();
        assert!(!format!("{mistakes} {mistakes:?}").contains("opensesame"), "{mistakes}");
    }
}
