//! A flow that only copies one topic to another.

use std::collections::{HashSet, VecDeque};

use super::graph::Graph;
use super::{Found, Rule};
use crate::wording::Quoted;

/// Processors that pass every FlowFile on as it is.
const ONLOOKERS: [&str; 3] = ["LogAttribute", "LogMessage", "UpdateCounter"];

pub(super) fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    let consumers = graph.processors.iter().filter(|it| is_kafka(it.type_name, ["Consume", "Get"]));
    // One search from all consumers, so that each component is visited once.
    let mut pending = VecDeque::from_iter(consumers.map(|it| (it.identifier(), &it.model.name)));
    let mut seen = HashSet::new();
    while let Some((from, consumer)) = pending.pop_front() {
        let onward = graph.out_of(from).filter(|queue| !queue.carries_only_failures());
        for to in onward.map(|queue| queue.destination()).filter(|to| seen.insert(*to)) {
            match graph.processor(to) {
                Some(publisher) if is_kafka(publisher.type_name, ["Publish", "Put"]) => {
                    let cause = format!(
                        "it publishes what {} consumed with nothing done between, at the price of \
                         a third copy on disk and of duplicates after a crash",
                        Quoted(consumer)
                    );
                    let fix = "copy the topic with MirrorMaker 2 or Kafka Connect, and remove both processors";
                    found.push(Rule::KafkaToKafka.warn(publisher.component, cause, fix));
                }
                Some(other) if !ONLOOKERS.contains(&other.type_name) => {}
                _ => pending.push_back((to, consumer)),
            }
        }
    }
}

/// The name goes on with the client's version, `Record` or a vendor's mark.
fn is_kafka(type_name: &str, verbs: [&str; 2]) -> bool {
    verbs.iter().filter_map(|verb| type_name.strip_prefix(verb)).any(|it| it.starts_with("Kafka"))
}
