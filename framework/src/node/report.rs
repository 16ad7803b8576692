//! Gathering a node's status. It takes no lock that a hung processor could hold.

use std::sync::Arc;

use stoplog_api::flow::Component;

use super::Node;
use crate::controller::{Live, Part, is_disabled};
use crate::repository::Tally;
use crate::{ConnectionStatus, HeldStatus, NodeStatus, ProcessorState, ProcessorStatus};

impl Node {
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
            volumes: self.engine.guard.status(),
        };
        let queues = repository.queues();
        let live_bytes = queues.values().map(|queue| u128::from(queue.payload())).sum::<u128>();
        for (number, queue) in queues {
            let part = flow.parts.get(&number);
            if part.is_some_and(|part| is_connection(part) && part.removed_as.is_none()) {
                let pinned = u128::from(status.content_bytes) * u128::from(queue.payload());
                status.connections.push(self.connection_status(number, pinned / live_bytes.max(1)));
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

    fn connection_status(&self, number: u32, pinned_bytes: u128) -> ConnectionStatus {
        let connection = self.engine.connection(number);
        let (settings, (count, bytes)) = (connection.settings(), connection.size());
        ConnectionStatus {
            identifier: settings.identifier.clone(),
            name: settings.label.clone(),
            count,
            bytes,
            pinned_bytes: pinned_bytes as u64,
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
