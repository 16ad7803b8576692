use stoplog_api::DataSize;
use stoplog_api::flow::{Component, ConnectableType, Prioritizer};

use crate::{ORDERS, orders_with, parse, read};

fn identifiers(text: &str) -> Vec<String> {
    parse(text).into_components().iter().map(|it| it.identifier().to_owned()).collect()
}

#[test]
fn a_flow_is_read_fully_resolved() {
    let root = read(ORDERS).unwrap().flow_contents;
    let (receive, sort) = (&root.processors[0], &root.process_groups[0]);
    assert_eq!(root.group_identifier, None);
    assert_eq!(receive.group_identifier, root.identifier);
    assert_eq!(receive.type_name, "org.example.Listen");
    let keys = root.controller_services[0].identifier.as_str();
    let properties = Vec::from_iter(receive.properties.iter());
    assert_eq!(properties, [("Port", "8081"), ("Headers", "x-.*"), ("Keys", keys)]);
    assert_eq!(sort.processors[0].name, "Route");

    let [into_sort, out_of_sort, _] = &root.connections[..] else { panic!("three connections") };
    assert_eq!(into_sort.source.id, receive.identifier);
    assert_eq!(into_sort.destination.id, sort.input_ports[0].identifier);
    assert_eq!(into_sort.destination.kind, ConnectableType::InputPort);
    assert_eq!(into_sort.destination.group_id, sort.identifier);
    assert_eq!(into_sort.back_pressure_data_size_threshold, Some(DataSize::from_gb(1)));
    assert_eq!(into_sort.metadata_heap_swap_budget, None);
    assert_eq!(out_of_sort.prioritizers, [Prioritizer::PriorityAttribute]);
}

/// Queued data is found by these. If this snapshot changes, an upgrade strands it.
#[test]
fn derived_identifiers_never_change() {
    let line = |it: Component| format!("{} {} '{}'\n", it.identifier(), it.kind(), it.name());
    insta::assert_snapshot!(String::from_iter(
        parse(ORDERS).into_components().into_iter().map(line)
    ));
}

#[test]
fn renaming_the_flow_or_a_pinned_group_keeps_identifiers() {
    assert_eq!(identifiers(&orders_with("name: Orders", "name: Sales")), identifiers(ORDERS));
    let pinned = format!("name: Triage\n      identifier: {}", identifiers(ORDERS)[1]);
    let renamed = orders_with("name: Sort", &pinned).replace("Sort/", "Triage/");
    assert_eq!(identifiers(&renamed), identifiers(ORDERS));
}

#[test]
fn a_property_is_the_text_that_was_typed() {
    let value_of = |typed: &str| {
        let text = format!("flowContents:\n  processors:\n  - properties:\n      a: {typed}\n");
        parse(&text).flow_contents.processors[0].properties.get("a").map(str::to_owned)
    };
    for typed in
        ["8081", "007", "1.10", "no", "true", "True", "0x10", "1e3", "+5", "null", "~", ".NaN"]
    {
        assert_eq!(value_of(typed).as_deref(), Some(typed));
    }
    assert_eq!(value_of("''").as_deref(), Some(""));
    assert_eq!(value_of(r#""a\tb""#).as_deref(), Some("a\tb"));
    assert_eq!(value_of(""), None);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = read(ORDERS).unwrap();
    for saved in [
        format!("\u{feff}{ORDERS}"),
        ORDERS.replace('\n', "\r\n"),
        ORDERS.replace('\n', "\r"),
        ORDERS.replace(":\n", ":  \n").replace("]\n", "]\t\n").replace("Parked\n", "Parked \n"),
        format!("---\n{}", ORDERS.trim_end()),
        orders_with("ROUND_ROBIN", "round_robin"),
    ] {
        assert_eq!(read(&saved).unwrap(), clean);
    }
}

#[test]
fn anchors_and_merges_share_settings() {
    let flow = parse(
        "flowContents:
          processors:
          - &first {name: a, retryCount: 2, properties: {n: &n 007}}
          - {<<: *first, name: b, comments: *n}",
    );
    let second = &flow.flow_contents.processors[1];
    assert_eq!((&*second.name, &*second.comments, second.retry_count), ("b", "007", 2));
    assert_eq!(second.properties.get("n"), Some("007"));
}

#[test]
fn a_name_means_the_port_that_fits_and_the_nearest_service() {
    let root = read(
        "flowContents:
          controllerServices: [{name: keys, type: FileKeys}]
          processGroups:
          - name: child
            controllerServices: [{name: keys, type: FileKeys}]
            processors:
            - {type: Listen, properties: {Port: 1, Keys: keys}, autoTerminatedRelationships: success}
            inputPorts: [{name: data}]
            outputPorts: [{name: data, identifier: out}]
            connections: [{source: data, destination: data}]
          connections: [{source: {id: out}, destination: child/data, selectedRelationships: ['']}]",
    )
    .unwrap()
    .flow_contents;
    let child = &root.process_groups[0];
    let keys = child.processors[0].properties.get("Keys").unwrap();
    assert_eq!(keys, child.controller_services[0].identifier);
    assert_eq!(child.connections[0].source.id, child.input_ports[0].identifier);
    assert_eq!(child.connections[0].destination.id, "out");
    assert_eq!(root.connections[0].source, child.connections[0].destination);
    assert_eq!(root.connections[0].destination, child.connections[0].source);
}
