//! What the flow holds when every connection is full, against what the node has.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use stoplog_api::DataSize;
use stoplog_api::flow::Component;

use super::graph::{Graph, Queue};
use super::{Found, NodeBudgets, Rule};

/// What a flow's connections hold when all are full, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorstCase {
    /// The sum of their swap budgets. The node keeps to its own budget all the same.
    pub heap: u64,
    /// The node's memory budget.
    pub heap_budget: u64,
    /// Their content, within the groups' quotas; `None` if it has no limit.
    pub disk: Option<u64>,
    /// The room for content, if it is known.
    pub disk_budget: Option<u64>,
}

const NO_LIMIT: u64 = u64::MAX;

fn size(bytes: u64) -> String {
    DataSize::from_bytes(bytes).approximate()
}

pub(super) fn check<'a>(
    graph: &Graph<'a>,
    node: &NodeBudgets,
    found: &mut Vec<Found<'a>>,
) -> WorstCase {
    let heap_of = |is_counted: fn(&&Queue<'_>) -> bool| {
        let budgets = graph.queues.iter().filter(is_counted).map(|queue| queue.budget.bytes());
        budgets.fold(0, u64::saturating_add)
    };
    let (heap, asked) = (heap_of(|_| true), heap_of(|queue| queue.limits.budget.is_some()));
    let (heap_budget, disk_budget) = (node.memory.bytes(), node.disk.map(DataSize::bytes));
    let disk = Some(content(graph)).filter(|bytes| *bytes != NO_LIMIT);
    let worst_case = WorstCase { heap, heap_budget, disk, disk_budget };
    let (Some(root), count @ 1..) = (graph.index.all.first(), graph.queues.len() as u64) else {
        return worst_case;
    };
    let share = |total: u64| size(total / count);

    let swapping = "so queues will swap to disk before they reach their own budgets";
    let more_memory = "or raise stoplog.memory.budget";
    if let Some(largest) = graph.queues.iter().rev().max_by_key(|queue| queue.limits.budget)
        && asked > heap_budget
    {
        let cause = format!(
            "the swap budgets that the flow sets add up to {}, and the node has {}, {swapping}",
            size(asked),
            size(heap_budget)
        );
        let largest_budget = largest.budget;
        let fix = format!(
            "lower metadataHeapSwapBudget, first this one of {largest_budget}, {more_memory}"
        );
        let finding = Rule::HeapBudget.warn(largest.component, cause, fix);
        found.push(match largest.model.metadata_heap_swap_budget {
            Some(_) => finding.at("metadataHeapSwapBudget", None),
            None => finding,
        });
    } else if heap > heap_budget {
        let (heap, has, share) = (size(heap), size(heap_budget), share(heap_budget));
        let cause = format!(
            "if all connections fill at once they ask for {heap} of memory, and the node has {has}, {swapping}"
        );
        let fix = format!("set defaultMetadataHeapSwapBudget below {share}, {more_memory}");
        found.push(Rule::HeapBudget.warn(root, cause, fix).note());
    }

    if let Some(room) = disk_budget.filter(|room| disk.is_none_or(|disk| disk > *room)) {
        let cause = format!(
            "full connections hold {}, and the volume has room for {}, so a stuck sink leaves the \
             node short of disk before back pressure closes its sources",
            disk.map_or("any amount".to_owned(), size),
            size(room)
        );
        let fix = format!(
            "keep backPressureDataSizeThreshold below {} on average, or set this group's \
             storageQuota below {}",
            share(room),
            size(room)
        );
        found.push(Rule::DiskBudget.warn(root, cause, fix));
    }
    worst_case
}

/// A group's quota covers what its own sources took in, so it bounds a group with no way in.
fn content(graph: &Graph<'_>) -> u64 {
    let mut held = HashMap::<Option<&str>, u64>::new();
    let mut add = |group, bytes: u64| {
        let sum = held.entry(group).or_default();
        *sum = sum.saturating_add(bytes);
        *sum
    };
    let mut entered = HashSet::new();
    for queue in &graph.queues {
        let group = queue.component.group_identifier();
        add(group, if queue.size == DataSize::ZERO { NO_LIMIT } else { queue.size.bytes() });
        entered.extend(graph.index.parent(queue.destination()).filter(|it| Some(*it) != group));
    }
    // Parents come before their children.
    for component in graph.index.all.iter().rev() {
        let Component::Group(group) = component else { continue };
        let quota = group.storage_quota.filter(|_| !entered.contains(component.identifier()));
        let inside = add(Some(component.identifier()), 0);
        add(component.group_identifier(), inside.min(quota.map_or(NO_LIMIT, DataSize::bytes)));
    }
    add(None, 0)
}
