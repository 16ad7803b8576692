//! One look at the node, from which any component's status object can be made.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use stoplog_api::flow::ComponentKind;
use stoplog_framework::{
    ConnectionStatus, Figure, GroupStatus, NodeStatus, ProcessorState, ProcessorStatus,
};

use super::dto::*;
use crate::format;

/// Making it takes time that is linear in the flow, and waits only for other nodes. So make one for each
/// request, not for each component.
pub(crate) struct Statuses {
    pub(crate) node: NodeStatus,
    refreshed: String,
    places: HashMap<String, Place>,
    /// What is directly in each group, in the order of `node.groups`.
    members: Vec<Vec<Place>>,
}

#[derive(Clone, Copy)]
enum Place {
    Group(usize),
    Processor(usize),
    Connection(usize),
}

pub(super) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

pub(super) fn run_status(state: ProcessorState) -> RunStatus {
    use ProcessorState::*;
    match state {
        Starting | FailedToStart | Running => RunStatus::Running,
        Stopping | Stopped => RunStatus::Stopped,
        Disabled => RunStatus::Disabled,
        Invalid => RunStatus::Invalid,
    }
}

impl Statuses {
    pub(crate) fn new(node: NodeStatus) -> Self {
        let groups = node.groups.iter().enumerate();
        let groups = groups.map(|(at, it)| (&it.identifier, &it.group, Place::Group(at)));
        let processors = node.processors.iter().enumerate();
        let processors = processors.map(|(at, p)| (&p.identifier, &p.group, Place::Processor(at)));
        let connections = node.connections.iter().enumerate();
        let connections =
            connections.map(|(at, c)| (&c.identifier, &c.group, Place::Connection(at)));
        let (mut places, mut members) = (HashMap::new(), vec![Vec::new(); node.groups.len()]);
        for (identifier, group, place) in groups.chain(processors).chain(connections) {
            if let Some(Place::Group(at)) = places.get(group) {
                members[*at].push(place);
            }
            places.insert(identifier.clone(), place);
        }
        Self { node, refreshed: format::time(Timestamp::now()), places, members }
    }

    /// The processor, port or funnel with this identifier.
    pub(crate) fn runnable(&self, identifier: &str) -> Option<&ProcessorStatus> {
        let Place::Processor(at) = self.places.get(identifier)? else { return None };
        self.node.processors.get(*at)
    }

    pub(crate) fn processor(&self, identifier: &str) -> Option<ProcessorStatusDto> {
        let found = self.runnable(identifier).filter(|it| it.kind == ComponentKind::Processor);
        let snapshot = processor_snapshot(found?);
        Some(ProcessorStatusDto {
            identity: snapshot.common.identity.clone(),
            type_name: snapshot.type_name.clone(),
            run_status: snapshot.common.run_status,
            stats_last_refreshed: self.refreshed.clone(),
            aggregate_snapshot: snapshot,
        })
    }

    /// An input or output port.
    pub(crate) fn port(&self, identifier: &str) -> Option<PortStatusDto> {
        let ports = [ComponentKind::InputPort, ComponentKind::OutputPort];
        let snapshot =
            port_snapshot(self.runnable(identifier).filter(|p| ports.contains(&p.kind))?);
        Some(PortStatusDto {
            identity: snapshot.identity.clone(),
            run_status: snapshot.run_status,
            stats_last_refreshed: self.refreshed.clone(),
            aggregate_snapshot: snapshot,
        })
    }

    pub(crate) fn connection(&self, identifier: &str) -> Option<ConnectionStatusDto> {
        let Place::Connection(at) = self.places.get(identifier)? else { return None };
        let snapshot = self.connection_snapshot(&self.node.connections[*at]);
        Some(ConnectionStatusDto {
            identity: snapshot.identity.clone(),
            ends: snapshot.ends.clone(),
            stats_last_refreshed: self.refreshed.clone(),
            aggregate_snapshot: snapshot,
        })
    }

    /// A group, or `root`, with the members of `levels` levels of groups: 0 for its totals alone,
    /// 1 for what is directly in it.
    pub(crate) fn group(&self, identifier: &str, levels: usize) -> Option<ProcessGroupStatusDto> {
        let at = match self.places.get(identifier) {
            Some(Place::Group(at)) => *at,
            _ if identifier == "root" && !self.node.groups.is_empty() => 0,
            _ => return None,
        };
        let snapshot = self.group_snapshot(at, levels);
        Some(ProcessGroupStatusDto {
            id: snapshot.id.clone(),
            name: snapshot.name.clone(),
            stats_last_refreshed: self.refreshed.clone(),
            aggregate_snapshot: snapshot,
        })
    }

    /// What NiFi calls the end of a connection.
    pub(super) fn end_name(&self, identifier: &str) -> &str {
        match self.runnable(identifier) {
            Some(end) if end.kind == ComponentKind::Funnel && end.own_name.is_empty() => "Funnel",
            end => end.map_or("", |end| &end.own_name),
        }
    }

    fn connection_snapshot(&self, connection: &ConnectionStatus) -> ConnectionStatusSnapshot {
        let ConnectionStatus { source, destination, recent, queue, .. } = connection;
        let [percent_use_count, percent_use_bytes] = connection.percent_used();
        ConnectionStatusSnapshot {
            identity: StatusIdentity {
                id: connection.identifier.clone(),
                group_id: connection.group.clone(),
                name: connection.name.clone(),
            },
            ends: StatusEnds {
                source_id: source.clone(),
                source_name: self.end_name(source).to_owned(),
                destination_id: destination.clone(),
                destination_name: self.end_name(destination).to_owned(),
            },
            throughput: recent.into(),
            backlog: recent.into(),
            percent_use_count,
            percent_use_bytes,
            back_pressure_object_threshold: connection.max_count,
            back_pressure_bytes_threshold: connection.max_bytes,
            estimated_heap_bytes: queue.active_heap,
            transient_heap_bytes: queue.overflow_heap + queue.read_ahead_heap,
            metadata_heap_swap_budget_bytes: queue.budget,
            flow_files_swapped: queue.swapped_items,
            bytes_swapped: queue.swapped_payload,
            swap_batches: queue.swapped_batches,
            flow_files_for_other_nodes: connection.for_other_nodes,
            pinned_content_bytes: connection.pinned_bytes,
            back_pressure: connection.back_pressure,
            back_pressure_millis: connection.pressed_for.map_or(0, millis),
            total_back_pressure_millis: millis(connection.full_time),
            heaviest_attributes: None,
        }
    }

    fn group_snapshot(&self, at: usize, levels: usize) -> ProcessGroupStatusSnapshot {
        let group @ GroupStatus { recent, .. } = &self.node.groups[at];
        let (flow_files_transferred, bytes_transferred, transferred) =
            amount(recent, Figure::Transferred);
        let (flow_files_received, bytes_received, received) = amount(recent, Figure::Received);
        let (flow_files_sent, bytes_sent, sent) = amount(recent, Figure::Sent);
        let mut members = StatusMembers::default();
        if let Some(levels) = levels.checked_sub(1) {
            self.members[at].iter().for_each(|place| self.add(&mut members, *place, levels));
        }
        ProcessGroupStatusSnapshot {
            id: group.identifier.clone(),
            name: group.name.clone(),
            throughput: recent.into(),
            content: recent.into(),
            backlog: recent.into(),
            flow_files_transferred,
            bytes_transferred,
            transferred,
            flow_files_received,
            bytes_received,
            received,
            flow_files_sent,
            bytes_sent,
            sent,
            active_thread_count: group.active_tasks,
            terminated_thread_count: group.terminated_tasks,
            processing_nanos: recent[Figure::TaskNanos],
            members,
        }
    }

    fn add(&self, to: &mut StatusMembers, place: Place, levels: usize) {
        let (node, can_read) = (&self.node, true);
        match place {
            Place::Group(at) => {
                to.process_group_status_snapshots.push(ProcessGroupStatusSnapshotEntity {
                    id: node.groups[at].identifier.clone(),
                    can_read,
                    process_group_status_snapshot: self.group_snapshot(at, levels),
                });
            }
            Place::Connection(at) => {
                to.connection_status_snapshots.push(ConnectionStatusSnapshotEntity {
                    id: node.connections[at].identifier.clone(),
                    can_read,
                    connection_status_snapshot: self.connection_snapshot(&node.connections[at]),
                });
            }
            Place::Processor(at) => {
                let (it, id) = (&node.processors[at], node.processors[at].identifier.clone());
                let ports = match it.kind {
                    ComponentKind::InputPort => &mut to.input_port_status_snapshots,
                    ComponentKind::OutputPort => &mut to.output_port_status_snapshots,
                    ComponentKind::Processor => {
                        let processor_status_snapshot = processor_snapshot(it);
                        let entity = ProcessorStatusSnapshotEntity {
                            id,
                            can_read,
                            processor_status_snapshot,
                        };
                        return to.processor_status_snapshots.push(entity);
                    }
                    _ => return,
                };
                let port_status_snapshot = port_snapshot(it);
                ports.push(PortStatusSnapshotEntity { id, can_read, port_status_snapshot });
            }
        }
    }
}

fn port_snapshot(port: &ProcessorStatus) -> PortStatusSnapshot {
    PortStatusSnapshot {
        identity: StatusIdentity {
            id: port.identifier.clone(),
            group_id: port.group.clone(),
            name: port.own_name.clone(),
        },
        run_status: run_status(port.state),
        active_thread_count: port.task_counts().0,
        throughput: (&port.recent).into(),
    }
}

fn processor_snapshot(processor: &ProcessorStatus) -> ProcessorStatusSnapshot {
    let (task_count, nanos) = processor.recent.pair(Figure::Tasks);
    let cannot_run = [ProcessorState::Invalid, ProcessorState::FailedToStart];
    ProcessorStatusSnapshot {
        common: port_snapshot(processor),
        type_name: processor.type_name.rsplit('.').next().unwrap_or_default().to_owned(),
        execution_node: if processor.is_primary_only { "PRIMARY" } else { "ALL" },
        content: (&processor.recent).into(),
        task_count,
        tasks: format::count(task_count),
        tasks_duration_nanos: nanos,
        tasks_duration: format::duration(Duration::from_nanos(nanos)),
        terminated_thread_count: processor.task_counts().1,
        running_task_millis: processor.tasks.iter().copied().map(millis).collect(),
        waiting: processor.waiting.clone(),
        problem: processor.problem.clone().filter(|_| cannot_run.contains(&processor.state)),
    }
}
