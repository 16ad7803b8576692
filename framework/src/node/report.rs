//! Gathering a node's status. It takes no lock that a hung processor could hold.

use std::sync::Arc;

use stoplog_api::flow::{Component, FlowSnapshot};

use super::Node;
use crate::controller::{Live, Part, is_disabled};
use crate::repository::Tally;
use crate::{ConnectionStatus, HeldStatus, NodeStatus, ProcessorState, ProcessorStatus};

/// Divides the content files among the queues without reading what is swapped.
///
/// Dead bytes lie only between small items, as a large item has a file of its own. So they are
/// divided by the number of FlowFiles, and a queue of a few large ones is not blamed for them.
struct ContentShares {
    on_disk: u64,
    live: u64,
    flowfiles: u64,
}

impl ContentShares {
    fn new(on_disk: u64, queues: impl Iterator<Item = (u64, u64)>) -> Self {
        let with_content = queues.filter(|(_, bytes)| *bytes > 0);
        let (flowfiles, live) = with_content.fold((0, 0), |sum, q| (sum.0 + q.0, sum.1 + q.1));
        Self { on_disk, live, flowfiles }
    }

    fn of(&self, count: u64, bytes: u64) -> u64 {
        let share = |of: u64, part: u64, whole: u64| {
            (u128::from(of) * u128::from(part) / u128::from(whole.max(part).max(1))) as u64
        };
        let dead = if bytes > 0 { self.on_disk.saturating_sub(self.live) } else { 0 };
        // Clones make the live bytes more than there are on disk.
        share(self.on_disk.min(self.live), bytes, self.live) + share(dead, count, self.flowfiles)
    }
}

impl Node {
    /// The flow without its secrets, for whatever leaves the node. [`flow`](Self::flow) has them
    /// encrypted, and they stay the same if they are put back in an edit.
    pub fn export(&self) -> FlowSnapshot {
        stoplog_versioned_flow::strip_secrets(self.flow(), &self.engine.registry)
    }

    /// What the node holds and does just now.
    pub fn status(&self) -> NodeStatus {
        let (live, repository) = (self.controller.live(), &self.engine.repository);
        let flow = &live.flow;
        let is_connection = |part: &Part| matches!(part.component, Component::Connection(_));
        let runnable = flow.present().filter(|part| part.component.as_end().is_some());
        let mut status = NodeStatus {
            flow_name: flow.name().to_owned(),
            processors: runnable.map(|part| self.processor_status(&live, part)).collect(),
            connections: Vec::new(),
            orphans: Vec::new(),
            dead_letters: Vec::new(),
            lost: repository.tally(Tally::Lost),
            journal: repository.journal().stats(),
            swap: repository.swap().stats(),
            content_bytes: repository.content().disk_bytes(),
            archived_bytes: repository.content().archived_bytes(),
            provenance: repository.provenance().stats(),
            volumes: self.engine.guard.status(),
        };
        let queues = repository.queues();
        let sizes = queues.values().map(|queue| (queue.len(), queue.payload()));
        let shares = ContentShares::new(status.content_bytes, sizes);
        for (number, queue) in queues {
            let part = flow.parts.get(&number);
            if part.is_some_and(|part| is_connection(part) && part.removed_as.is_none()) {
                status.connections.push(self.connection_status(number, &shares));
            } else if !queue.is_empty() {
                let held = HeldStatus {
                    identifier: part.map_or("", |part| part.component.identifier()).to_owned(),
                    name: part.map_or_else(|| format!("queue {number}"), |part| flow.label(part)),
                    count: queue.len(),
                    bytes: queue.payload(),
                };
                match part.is_none_or(|part| is_connection(part)) {
                    true => status.orphans.push(held),
                    false => status.dead_letters.push(held),
                }
            }
        }
        status
    }

    fn connection_status(&self, number: u32, shares: &ContentShares) -> ConnectionStatus {
        let connection = self.engine.connection(number);
        let (settings, (count, bytes)) = (connection.settings(), connection.size());
        ConnectionStatus {
            identifier: settings.identifier.clone(),
            name: settings.label.clone(),
            count,
            bytes,
            pinned_bytes: shares.of(count, bytes),
            max_count: settings.max_count,
            max_bytes: settings.max_bytes,
            back_pressure: connection.is_full(),
            queue: connection.queue().stats(),
        }
    }

    fn processor_status(&self, live: &Live, part: &Arc<Part>) -> ProcessorStatus {
        let identifier = part.component.identifier();
        let run = live.run(part.number).map(|run| run.status()).unwrap_or_default();
        let invalid = live.problems.get(identifier).map(|problems| problems.join("\n"));
        let state = match run.state {
            ProcessorState::Stopped if is_disabled(&part.component) == Some(true) => {
                ProcessorState::Disabled
            }
            ProcessorState::Stopped if invalid.is_some() => ProcessorState::Invalid,
            state => state,
        };
        let tallies = [Tally::Metadata(part.number), Tally::Content(part.number)];
        ProcessorStatus {
            identifier: identifier.to_owned(),
            name: live.flow.label(part),
            state,
            tasks: run.running_for,
            waiting: run.waiting,
            problem: invalid.or(run.last_error),
            urls: run.urls,
            taken: run.taken,
            created: run.created,
            charged: tallies.into_iter().map(|tally| self.engine.repository.tally(tally)).sum(),
        }
    }
}
