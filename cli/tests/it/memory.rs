//! The memory that the program really takes.

use std::fmt::Write;

use stoplog_api::Attributes;
use stoplog_api::package::PackageWriter;
use stoplog_scenarios::{Item, Process};

use crate::place::Place;

const GROUPS: usize = 20;
const QUEUES: usize = 500;
const ITEMS_EACH: usize = 200;
const PADDING: usize = 10 * 1024;
const BOUND: u64 = (256 + 64) << 20;

/// Two levels of routers lead to the queues. Each sink drops the items that are whole and its own,
/// and has any other logged. What has no queue is logged in front of the queues.
fn flow(sinks: &str) -> String {
    let (mut processors, mut connections) = (String::new(), String::new());
    let mut add = |name: &str, fields: String| {
        writeln!(processors, "    - {{name: {name}, {fields}}}").unwrap();
    };
    let mut connect = |from: &str, way: &str, to: &str| {
        let ends = format!("source: {from}, destination: {to}");
        writeln!(connections, "    - {{{ends}, selectedRelationships: [{way}]}}").unwrap();
    };
    let router = |attribute: &str, values: &mut dyn Iterator<Item = usize>| {
        let routes = values.map(|n| format!("to{n}: '${{{attribute}:equals({n})}}'"));
        format!("type: RouteOnAttribute, properties: {{{}}}", Vec::from_iter(routes).join(", "))
    };
    add("Receive", "type: ListenHTTP, properties: {Listening Port: 0}".to_owned());
    for name in ["Filled", "Drained"] {
        let properties = "properties: {Attributes to Log: mark}";
        add(
            name,
            format!("type: LogAttribute, autoTerminatedRelationships: success, {properties}"),
        );
    }
    add("Top", router("group", &mut (0..GROUPS)));
    connect("Receive", "success", "Top");
    connect("Top", "unmatched", "Filled");
    for group in 0..GROUPS {
        let (name, queues) = (format!("Group{group}"), (group..QUEUES).step_by(GROUPS));
        add(&name, router("queue", &mut queues.clone()));
        connect("Top", &format!("to{group}"), &name);
        connect(&name, "unmatched", "Filled");
        for queue in queues {
            let sink = format!("Sink{queue}");
            let whole =
                format!("padding:length():equals({PADDING}):and(${{queue:equals({queue})}})");
            add(
                &sink,
                format!(
                    "type: RouteOnAttribute, scheduledState: {sinks}, \
                     autoTerminatedRelationships: whole, properties: {{whole: '${{{whole}}}'}}"
                ),
            );
            connect(&name, &format!("to{queue}"), &sink);
            connect(&sink, "unmatched", "Drained");
        }
    }
    format!(
        "flowContents:\n  defaultBackPressureObjectThreshold: 0\n  \
         processors:\n{processors}  connections:\n{connections}"
    )
}

fn fill(process: &Process) {
    let (mut client, letters) = (process.connect("Receive"), Item::padding(1, 100_000));
    let mut post = |records: &mut dyn Iterator<Item = (usize, usize, (&str, &str))>| {
        let mut package = PackageWriter::new(Vec::new());
        for (group, queue, other) in records {
            let (group, queue) = (group.to_string(), queue.to_string());
            let attributes = Attributes::from_iter([("group", &*group), ("queue", &*queue), other]);
            package.write_record(&attributes, 0, std::io::empty()).unwrap();
        }
        let headers = [("Content-Type", "application/flowfile-v3")];
        let answer = client.post(&headers, &package.into_inner()).unwrap();
        assert_eq!(answer.status, 200, "{answer:?}");
    };
    for round in 0..ITEMS_EACH {
        let padding = |queue| &letters[(round + queue) % 8 * PADDING + round..][..PADDING];
        post(&mut (0..QUEUES).map(|queue| (queue % GROUPS, queue, ("padding", padding(queue)))));
    }
    let marks: Vec<_> = (0..QUEUES).map(mark).collect();
    post(&mut (0..QUEUES).map(|queue| (queue % GROUPS, queue, ("mark", &*marks[queue]))));
    post(&mut (0..GROUPS).map(|group| (group, QUEUES, ("mark", &*marks[group]))));
    marks[..GROUPS].iter().for_each(|mark| drop(process.wait_for(&[mark])));
}

fn mark(number: usize) -> String {
    format!("end-{number}-end")
}

#[test]
fn s1_five_hundred_queues_fill_recover_and_drain_within_the_budget() {
    let place = Place::new();
    place.write("flow.yaml", flow("DISABLED"));
    let mut process = place.start("run flow.yaml");
    fill(&process);
    let filling = process.peak_memory();
    process.kill();

    place.write("flow.yaml", flow("ENABLED"));
    let mut process = place.start("run flow.yaml");
    let recovered = process.wait_for(&["recovered", "FlowFiles"]);
    let recovering = process.peak_memory();
    let count: String = recovered.split("recovered ").nth(1).unwrap().replace(',', "");
    let count: usize = count.split(' ').next().unwrap().parse().unwrap();
    // The kill may have come between the logging of a mark and its commit.
    let marks = count.checked_sub(QUEUES * ITEMS_EACH).unwrap();
    assert!((QUEUES..=QUEUES + GROUPS).contains(&marks), "{recovered}");
    (0..QUEUES).for_each(|queue| drop(process.wait_for(&[&mark(queue)])));
    stoplog_scenarios::eventually("all marks are logged", || {
        process.log().matches("end-").count() == marks
    });
    let peaks = [filling, recovering, process.peak_memory()];
    println!("MB while filling, recovering and draining: {:?}", peaks.map(|peak| peak >> 20));
    assert!(peaks.iter().all(|peak| *peak <= BOUND));
    assert!(process.stop().success());
    assert!(process.log().contains("stopped, with 0 FlowFiles queued"), "{}", process.log());
    assert_eq!(process.log().matches("Drained:").count(), QUEUES);
}
