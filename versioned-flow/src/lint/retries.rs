//! What becomes of a FlowFile that keeps failing.

use std::collections::{HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::graph::{Graph, Processor, Queue, is_failure};
use super::{Found, Rule};
use crate::wording::Quoted;

const PARKING: &str = "a funnel or a dead-letter group";

pub(super) fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    endless_loops(graph, found);
    for processor in &graph.processors {
        found.extend(dropped_after_retries(processor, graph));
    }
}

/// A failure goes round for ever if it can return without passing anything that counts its tries.
fn endless_loops<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    let counters = graph.processors.iter().filter(|it| counts_tries(it));
    let counters = HashSet::<_>::from_iter(counters.map(Processor::identifier));
    let is_capped = |queue: &Queue<'_>| {
        let expires = queue.limits.expiration.is_some_and(|age| !age.duration().is_zero());
        let is_used_up = queue.relationships().any(|name| name == "retries_exceeded");
        expires || counters.contains(queue.source()) && !is_used_up
    };
    let open = || graph.queues.iter().filter(|queue| !is_capped(queue));
    let ways = DiGraphMap::<_, ()>::from_edges(open().map(|it| (it.source(), it.destination())));
    // Unlike Tarjan's, this one does not recurse, so a long flow cannot overflow the stack.
    let rings = kosaraju_scc(&ways).into_iter().enumerate();
    let ring_of = HashMap::<_, _>::from_iter(
        rings.flat_map(|(ring, members)| members.into_iter().map(move |member| (member, ring))),
    );
    for queue in open().filter(|it| ring_of.get(it.source()) == ring_of.get(it.destination())) {
        let Some(relationship) = queue.relationships().find(|name| is_failure(name)) else {
            continue;
        };
        let name = Quoted(relationship);
        let cause = format!(
            "FlowFiles that go to {name} come back with no cap on their tries, so one that can \
             never succeed goes round for ever"
        );
        let fix = format!(
            "list {name} in the source's retriedRelationships, set its retryCount, and lead {name} \
             to {PARKING}"
        );
        let finding = Rule::EndlessRetry.warn(queue.component, cause, fix);
        found.push(finding.at("selectedRelationships", Some(relationship)));
    }
}

/// RetryFlowFile, or the way to do its job by hand: a route that compares a number.
fn counts_tries(processor: &Processor<'_>) -> bool {
    let compares = |rule: &str| {
        let rule = rule.to_ascii_lowercase().replace(char::is_whitespace, "");
        let has = |parts: &[&str]| parts.iter().any(|part| rule.contains(part));
        let is_of_tries = has(&["retr", "attempt", "tries", "count", "loop"]);
        has(&[":gt(", ":ge(", ":lt(", ":le("]) || has(&[":equals("]) && is_of_tries
    };
    match processor.type_name {
        "RetryFlowFile" => true,
        "RouteOnAttribute" => processor.model.properties.iter().any(|(_, rule)| compares(rule)),
        _ => false,
    }
}

fn dropped_after_retries<'a>(processor: &Processor<'a>, graph: &Graph<'a>) -> Option<Found<'a>> {
    let model = processor.model;
    let mut retried =
        HashSet::<_>::from_iter(model.retried_relationships.iter().map(String::as_str));
    retried.extend((processor.type_name == "RetryFlowFile").then_some("retries_exceeded"));
    // A relationship that is connected is not terminated, whatever the list says.
    for connected in graph.out_of(processor.identifier()).flat_map(Queue::relationships) {
        retried.remove(connected);
    }
    let terminated = model.auto_terminated_relationships.iter().map(String::as_str);
    let dropped =
        Vec::from_iter(terminated.filter(|name| retried.contains(name) && is_failure(name)));
    let first = *dropped.first()?;
    let names = Vec::from_iter(dropped.iter().map(|name| Quoted(name).to_string())).join(" and ");
    let cause = format!("once their retries are used up, FlowFiles that go to {names} are dropped");
    let fix = format!("lead {names} to {PARKING}, in place of autoTerminatedRelationships");
    let finding = Rule::NoDeadLetter.warn(processor.component, cause, fix);
    Some(finding.at("autoTerminatedRelationships", Some(first)))
}
