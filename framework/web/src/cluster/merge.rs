//! Making one answer of the nodes' own.

use std::cmp::Reverse;

use serde_json::{Value, json};
use stoplog_framework::cluster::Member;

use super::gather::inner;
use crate::error::ApiResult;
use crate::{ApiError, format};

pub(super) struct Answers {
    given: Vec<(Member, Value)>,
    /// Why the other nodes gave none.
    failures: Vec<String>,
}

/// Turns a copy of the first answer into that of all.
pub(super) type Merge = fn(&mut Value, Answers);

/// Names the node that an error is from.
pub(super) fn on(member: &Member) -> impl Fn(ApiError) -> ApiError {
    move |error| match error.message.contains(&member.name()) {
        true => error,
        false => ApiError::new(error.status, format!("node {}: {error}", member.name())),
    }
}

/// If no node has answered, the first one's refusal stands.
pub(super) fn merged(answers: Vec<(Member, ApiResult<Value>)>, merge: Merge) -> ApiResult<Value> {
    let (mut all, mut refusal) = (Answers { given: Vec::new(), failures: Vec::new() }, None);
    for (member, answer) in answers {
        match answer {
            Ok(answer) => all.given.push((member, answer)),
            Err(error) => {
                refusal.get_or_insert_with(|| error.clone());
                all.failures.push(on(&member)(error).message);
            }
        }
    }
    let Some((_, first)) = all.given.first() else {
        return Err(refusal.unwrap_or_else(|| ApiError::unavailable("no node was asked")));
    };
    let mut whole = first.clone();
    merge(&mut whole, all);
    Ok(whole)
}

pub(super) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The members of an array, each marked with the node that it is from.
pub(super) fn marked(array: &mut Value, member: &Member) -> Vec<Value> {
    let mut all = array.as_array_mut().map(std::mem::take).unwrap_or_default();
    for it in all.iter_mut().filter(|it| it.is_object()) {
        (it["clusterNodeId"], it["clusterNodeAddress"]) = (json!(member.id), json!(member.name()));
    }
    all
}

impl Answers {
    fn at<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
        self.given.iter().filter_map(move |(_, answer)| answer.pointer(pointer))
    }

    /// Sets a number to its sum, if the answers have it.
    fn sum(&self, whole: &mut Value, pointer: &str) -> u64 {
        let sum = self.at(pointer).map(number).fold(0, u64::saturating_add);
        whole.pointer_mut(pointer).into_iter().for_each(|value| *value = json!(sum));
        sum
    }

    fn joined(&mut self, pointer: &str) -> Vec<Value> {
        let arrays =
            self.given.iter_mut().filter_map(|(by, it)| Some(marked(it.pointer_mut(pointer)?, by)));
        arrays.flatten().collect()
    }

    /// An asynchronous request is as far as its slowest part.
    fn progress(&self, whole: &mut Value, name: &str) {
        let parts = || self.given.iter().map(|(member, answer)| (member, &answer[name]));
        let slowest = parts()
            .map(|it| it.1)
            .min_by_key(|it| (it["finished"] == true, number(&it["percentCompleted"])));
        for field in ["finished", "percentCompleted", "state"] {
            if let Some(value) = slowest.and_then(|slowest| slowest.get(field)) {
                whole[name][field] = value.clone();
            }
        }
        let reasons = parts().filter_map(|(member, part)| {
            Some(format!("node {}: {}", member.name(), part["failureReason"].as_str()?))
        });
        let reasons = Vec::from_iter(reasons.chain(self.failures.iter().cloned()));
        if !reasons.is_empty() && whole[name].get("state").is_some() {
            whole[name]["failureReason"] = json!(reasons.join("; "));
            if whole[name]["finished"] == true {
                whole[name]["state"] = json!("Failed");
            }
        }
    }
}

pub(super) fn listing(whole: &mut Value, mut all: Answers) {
    all.progress(whole, "listingRequest");
    all.sum(whole, "/listingRequest/queueSize/objectCount");
    all.sum(whole, "/listingRequest/queueSize/byteCount");
    let (mut summaries, request) =
        (all.joined("/listingRequest/flowFileSummaries"), &mut whole["listingRequest"]);
    summaries.sort_by_key(|summary| number(&summary["position"]));
    summaries.truncate(number(&request["maxResults"]) as usize);
    request["flowFileSummaries"] = json!(summaries);
}

pub(super) fn removal(whole: &mut Value, all: Answers) {
    let is_drop = whole.get("dropRequest").is_some();
    let name = if is_drop { "dropRequest" } else { "requeueRequest" };
    all.progress(whole, name);
    for amount in ["original", "current", "dropped", "requeued"] {
        let [count, size] =
            ["Count", "Size"].map(|it| all.sum(whole, &format!("/{name}/{amount}{it}")));
        if let Some(text) = whole[name].get_mut(amount) {
            *text = json!(format!("{} / {}", format::count(count), format::size(size)));
        }
    }
}

pub(super) fn provenance(whole: &mut Value, mut all: Answers) {
    all.progress(whole, "provenance");
    let mut events = all.joined("/provenance/results/provenanceEvents");
    let time = |event: &Value| event["eventTimestamp"].as_str()?.parse::<jiff::Timestamp>().ok();
    events.sort_by_cached_key(|event| Reverse(time(event)));
    let most = whole["provenance"]["request"]["maxResults"].as_u64().unwrap_or(u64::MAX).min(1000);
    let has_more = events.len() as u64 > most
        || all
            .at("/provenance/results/total")
            .any(|it| it.as_str().is_some_and(|it| it.ends_with('+')));
    events.truncate(most as usize);

    let results = &mut whole["provenance"]["results"];
    results["total"] = json!(format::count(events.len() as u64) + if has_more { "+" } else { "" });
    (results["totalCount"], results["provenanceEvents"]) = (json!(events.len()), json!(events));
    for (kind, more) in [("errors", &all.failures[..]), ("warnings", &[])] {
        let own = all.given.iter().flat_map(|(member, answer)| {
            let lines = answer["provenance"]["results"][kind].as_array().into_iter().flatten();
            lines.map(|it| format!("node {}: {}", member.name(), it.as_str().unwrap_or_default()))
        });
        results[kind] = own.chain(more.iter().cloned()).collect();
    }
}

pub(super) fn queues(whole: &mut Value, all: Answers) {
    let mut sums = indexmap::IndexMap::<&str, Value>::new();
    for queue in all.at("/queues").filter_map(Value::as_array).flatten() {
        let add = |sum: &mut Value| {
            for figure in ["count", "bytes"] {
                sum[figure] = json!(number(&sum[figure]) + number(&queue[figure]));
            }
        };
        let id = queue["id"].as_str().unwrap_or_default();
        sums.entry(id).and_modify(add).or_insert_with(|| queue.clone());
    }
    whole["queues"] = sums.into_values().collect();
}

pub(super) fn outlook(whole: &mut Value, mut all: Answers) {
    for list in ["alerts", "stalls", "repositories"] {
        let mut joined = all.joined(&format!("/{list}"));
        joined.sort_by_key(|it| it["severity"] != "critical");
        whole[list] = json!(joined);
    }
    whole["unanswered"] = json!(all.failures);
}

pub(super) fn bulletins(whole: &mut Value, mut all: Answers) {
    let mut bulletins = all.joined("/bulletinBoard/bulletins");
    bulletins.sort_by_cached_key(|it| it["timestampIso"].as_str()?.parse::<jiff::Timestamp>().ok());
    whole["bulletinBoard"]["bulletins"] = json!(bulletins);
}

/// Adds up all numbers of like objects, and puts the words beside each `…Bytes` right.
fn add_up(sum: &mut Value, more: &Value) {
    match (sum, more) {
        (Value::Array(sums), Value::Array(more)) => {
            sums.iter_mut().zip(more).for_each(|(sum, more)| add_up(sum, more));
        }
        (Value::Object(sums), Value::Object(more)) => {
            for (name, value) in more {
                match sums.get_mut(name) {
                    Some(sum) if name == "measuredMillisAgo" => {
                        *sum = json!(number(sum).max(number(value)))
                    }
                    Some(sum) => add_up(sum, value),
                    None => drop(sums.insert(name.clone(), value.clone())),
                }
                let bytes = sums.get(name).map_or(0, number);
                let words = name.strip_suffix("Bytes").and_then(|words| sums.get_mut(words));
                words.into_iter().for_each(|words| *words = json!(format::size(bytes)));
            }
            let ratios = [
                ("utilization", ["usedSpaceBytes", "totalSpaceBytes"]),
                ("heapUtilization", ["usedHeapBytes", "maxHeapBytes"]),
            ];
            for (name, parts) in ratios {
                let [used, total] = parts.map(|part| sums.get(part).map_or(0, number));
                sums.get_mut(name)
                    .into_iter()
                    .for_each(|it| *it = json!(format::utilization(used, total)));
            }
        }
        (Value::Bool(any), Value::Bool(more)) => *any |= more,
        (sum @ Value::Number(_), more) => *sum = json!(number(sum).saturating_add(number(more))),
        _ => {}
    }
}

const SNAPSHOT: &str = "/systemDiagnostics/aggregateSnapshot";

pub(super) fn diagnostics(whole: &mut Value, all: Answers) {
    let sum = &mut whole["systemDiagnostics"]["aggregateSnapshot"];
    all.at(SNAPSHOT).skip(1).for_each(|more| add_up(sum, more));
}

fn snapshot_of(member: &Member, name: &str, snapshot: Option<&Value>) -> Value {
    json!({ "nodeId": member.id, "address": member.host, "apiPort": member.api_port, name: snapshot })
}

pub(super) fn diagnostics_by_node(whole: &mut Value, all: Answers) {
    let own = |(member, answer): &(Member, Value)| {
        snapshot_of(member, "snapshot", answer.pointer(SNAPSHOT))
    };
    whole["systemDiagnostics"]["nodeSnapshots"] = all.given.iter().map(own).collect();
    diagnostics(whole, all);
}

pub(super) fn nodewise(mut whole: Value, answers: Vec<(Member, ApiResult<Value>)>) -> Value {
    let snapshots = answers.into_iter().filter_map(|(member, answer)| {
        Some(snapshot_of(
            &member,
            "statusSnapshot",
            inner(&mut answer.ok()?)?.get("aggregateSnapshot"),
        ))
    });
    if let Some(status) = inner(&mut whole) {
        status["nodeSnapshots"] = snapshots.collect();
    }
    whole
}
