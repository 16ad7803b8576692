//! Gathering a node's status, in time that is linear in the flow. It takes no lock that is held
//! across I/O or a call into a processor.

use foldhash::HashMap;
use stoplog_api::flow::{Component, ComponentKind, FlowSnapshot, VersionedConnection};

use super::Node;
use crate::connection::{Address, Connection};
use crate::controller::{Flow, Live, Part, is_disabled, is_primary_only};
use crate::engine::Engine;
use crate::monitor::{Measurement, Meter};
use crate::repository::Tally;
use crate::{
    Activity, ConnectionStatus, Figure, GroupStatus, HeldStatus, NodeStatus, ProcessorState,
    ProcessorStatus,
};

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

    /// What the node holds and does just now. It asks the repositories, so it waits if they do.
    pub fn status(&self) -> NodeStatus {
        let live = self.controller.live();
        self.engine.status(&live, &self.engine.measure(&live))
    }

    /// The status without any waiting, for whoever watches a running node. Queues, tasks, counters
    /// and memory are as they are now. The repositories, and what processors wait for, are as they
    /// were [a few seconds ago](NodeStatus::measured_ago).
    pub fn glance(&self) -> NodeStatus {
        let live = self.controller.live();
        self.engine.status(&live, &self.engine.measurement(&live))
    }
}

impl Engine {
    pub(crate) fn status(&self, live: &Live, measured: &Measurement) -> NodeStatus {
        let (flow, repository, meters) = (&live.flow, &self.repository, self.monitor.meters());
        let runnable = flow.present().filter(|part| part.component.kind().connectable().is_some());
        let processor = |part: &Part| {
            self.processor_status(live, part, meters.get(&part.number).map(|meter| &**meter))
        };
        let mut status = NodeStatus {
            flow_name: flow.name().to_owned(),
            groups: Vec::new(),
            processors: runnable.map(|part| processor(part)).collect(),
            connections: Vec::new(),
            orphans: Vec::new(),
            dead_letters: Vec::new(),
            lost: repository.tally(Tally::Lost),
            journal: measured.journal,
            swap: measured.swap,
            content_bytes: repository.content().disk_bytes(),
            archived_bytes: repository.content().archived_bytes(),
            provenance: measured.provenance.clone(),
            volumes: measured.volumes.clone(),
            repositories: measured.repositories.clone(),
            failure: measured.failure.clone(),
            export: measured.export.clone(),
            measured_ago: measured.taken.elapsed(),
            losses: [measured.lost, measured.lost_events],
            cluster_alerts: self.cluster_alerts(),
        };
        status.swap.memory_used = repository.swap().memory_used();
        let (queues, connections) = (repository.queues(), self.connections.lock().clone());
        let sizes = queues.values().map(|queue| (queue.len(), queue.payload()));
        let shares = ContentShares::new(status.content_bytes, sizes);
        for (number, queue) in queues.range(..Address::FIRST) {
            let (number, alone) = (*number, (queue.len(), queue.payload()));
            let (count, bytes) = connections.get(&number).map_or(alone, |it| it.size());
            let part = flow.parts.get(&number);
            let model = part.and_then(|part| match &part.component {
                Component::Connection(model) => Some(model),
                _ => None,
            });
            if let Some((model, connection)) = model.zip(connections.get(&number))
                && part.is_some_and(|part| part.removed_as.is_none())
            {
                status.connections.push(connection_status(model, connection, &shares));
            } else if count > 0 {
                let held = HeldStatus {
                    identifier: part.map_or("", |part| part.component.identifier()).to_owned(),
                    name: part.map_or_else(|| format!("queue {number}"), |part| flow.label(part)),
                    count,
                    bytes,
                };
                match part.is_none() || model.is_some() {
                    true => status.orphans.push(held),
                    false => status.dead_letters.push(held),
                }
            }
        }
        status.groups = groups(flow, &status);
        status
    }

    fn processor_status(&self, live: &Live, part: &Part, meter: Option<&Meter>) -> ProcessorStatus {
        let (component, identifier) = (&part.component, part.component.identifier());
        let run = live.run(part.number).map(|run| run.status()).unwrap_or_default();
        let invalid = live.problems.get(identifier).map(|problems| problems.join("\n"));
        let state = match run.state {
            ProcessorState::Stopped if is_disabled(component) == Some(true) => {
                ProcessorState::Disabled
            }
            ProcessorState::Stopped if invalid.is_some() => ProcessorState::Invalid,
            state => state,
        };
        let tallies = [Tally::Metadata(part.number), Tally::Content(part.number)];
        ProcessorStatus {
            identifier: identifier.to_owned(),
            name: live.flow.label(part),
            own_name: component.name().to_owned(),
            group: component.group_identifier().unwrap_or_default().to_owned(),
            kind: component.kind(),
            type_name: match component {
                Component::Processor(processor) => processor.type_name.clone(),
                _ => String::new(),
            },
            is_primary_only: is_primary_only(component),
            state,
            tasks: run.running_for,
            waiting: run.waiting,
            paused: run.paused,
            problem: invalid.or(run.last_error),
            urls: run.urls,
            taken: run.taken,
            created: run.created,
            charged: tallies.into_iter().map(|tally| self.repository.tally(tally)).sum(),
            recent: meter.map(Meter::recent).unwrap_or_default(),
            total: meter.map(Meter::total).unwrap_or_default(),
        }
    }
}

fn connection_status(
    model: &VersionedConnection,
    connection: &Connection,
    shares: &ContentShares,
) -> ConnectionStatus {
    let (settings, (count, bytes)) = (connection.settings(), connection.size());
    let (pressed_for, full_time) = connection.time_under_pressure();
    let with_queued = |mut activity: Activity| {
        activity.add(Figure::Queued, (count, bytes));
        activity
    };
    ConnectionStatus {
        identifier: settings.identifier.clone(),
        name: settings.label.clone(),
        group: model.group_identifier.clone(),
        source: model.source.id.clone(),
        destination: model.destination.id.clone(),
        count,
        bytes,
        pinned_bytes: shares.of(count, bytes),
        for_other_nodes: connection.for_other_nodes(),
        max_count: settings.max_count,
        max_bytes: settings.max_bytes,
        back_pressure: connection.is_full(),
        pressed_for,
        full_time,
        recent: with_queued(connection.meter.recent()),
        total: with_queued(connection.meter.total()),
        queue: connection.glance(),
    }
}

impl GroupStatus {
    fn add(&mut self, kind: ComponentKind, [recent, total]: [Activity; 2], tasks: (usize, usize)) {
        self.recent += recent.for_group(kind, true);
        self.total += total.for_group(kind, true);
        self.active_tasks += tasks.0;
        self.terminated_tasks += tasks.1;
    }
}

fn groups(flow: &Flow, status: &NodeStatus) -> Vec<GroupStatus> {
    let all = flow.present().map(|part| &part.component);
    let mut models: Vec<_> = all.filter(|it| it.kind() == ComponentKind::Group).collect();
    models.sort_by_cached_key(|group| flow.groups_around(group).count());
    let places: HashMap<_, _> = models.iter().map(|it| it.identifier()).zip(0_usize..).collect();
    let groups = models.iter().map(|model| GroupStatus {
        identifier: model.identifier().to_owned(),
        name: model.name().to_owned(),
        group: model.group_identifier().unwrap_or_default().to_owned(),
        ..GroupStatus::default()
    });
    let mut groups: Vec<_> = groups.collect();
    let processors = status.processors.iter();
    let processors = processors.map(|p| (&p.group, p.kind, [p.recent, p.total], p.task_counts()));
    let connections = status.connections.iter();
    let connections =
        connections.map(|c| (&c.group, ComponentKind::Connection, [c.recent, c.total], (0, 0)));
    for (group, kind, activities, tasks) in processors.chain(connections) {
        if let Some(place) = places.get(group.as_str()) {
            groups[*place].add(kind, activities, tasks);
        }
    }
    for inner in (0..groups.len()).rev() {
        let GroupStatus { recent, total, active_tasks, terminated_tasks, .. } = groups[inner];
        if let Some(outer) = places.get(groups[inner].group.as_str()) {
            let tasks = (active_tasks, terminated_tasks);
            groups[*outer].add(ComponentKind::Group, [recent, total], tasks);
        }
    }
    groups
}
