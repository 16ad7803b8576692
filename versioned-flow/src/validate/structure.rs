//! Whether the components make one tree with legal connections.

use std::collections::HashSet;

use stoplog_api::flow::{
    Component, ComponentKind, ConnectableComponent, LoadBalanceStrategy, VersionedConnection,
};

use super::unsupported::is_outside;
use super::{Flow, Problem};
use crate::index::MAX_GROUP_DEPTH;
use crate::names::End;
use crate::wording::{Quoted, describe};

pub(super) fn check<'a>(flow: &Flow<'a, '_>, problems: &mut Vec<Problem>) {
    let mut identifiers = HashSet::new();
    let mut has_root = false;
    for &component in &flow.index.all {
        let identifier = component.identifier();
        let mut refuse =
            |field, message| problems.push(Problem::structural(component, field, message));
        if identifier.is_empty() {
            refuse("identifier", format!("{} has no identifier", describe(component)));
        } else if !identifiers.insert(identifier) {
            refuse("identifier", format!("the identifier {} is used twice", Quoted(identifier)));
        }
        if let Some(reason) = misplaced(flow, component, &mut has_root) {
            refuse("groupIdentifier", format!("{} {reason}", describe(component)));
        }
        if let Component::Connection(connection) = component {
            check_connection(flow, component, connection, problems);
        }
    }
}

fn misplaced<'a>(
    flow: &Flow<'a, '_>,
    component: &'a Component,
    has_root: &mut bool,
) -> Option<String> {
    let Some(group) = component.group_identifier() else {
        return std::mem::replace(has_root, true).then(|| "is a second root group".to_owned());
    };
    if !matches!(flow.index.get(group), Some(Component::Group(_))) {
        return Some(format!("is in the process group {}, which does not exist", Quoted(group)));
    }
    (component.kind() == ComponentKind::Group
        && flow.index.ancestors(component).count() == MAX_GROUP_DEPTH)
        .then(|| format!("lies inside itself, or more than {MAX_GROUP_DEPTH} groups deep"))
}

fn check_connection(
    flow: &Flow<'_, '_>,
    component: &Component,
    connection: &VersionedConnection,
    problems: &mut Vec<Problem>,
) {
    let mut refuse = |field, message| problems.push(Problem::structural(component, field, message));
    let VersionedConnection { source, destination, group_identifier, .. } = connection;
    for (end, reference) in [(End::Source, source), (End::Destination, destination)] {
        if let Some(message) = illegal_end(flow, group_identifier, end, reference) {
            refuse(end.field(), message);
        }
    }
    if let Some(from) = flow.index.get(&source.id) {
        if from.kind() == ComponentKind::Funnel && source.id == destination.id {
            refuse("destination", format!("{} cannot be connected to itself", describe(from)));
        }
        if from.kind() != ComponentKind::Processor && !connection.selected_relationships.is_empty()
        {
            refuse("selectedRelationships", format!("{} has no relationships", describe(from)));
        }
    }
    if connection.load_balance_strategy == LoadBalanceStrategy::PartitionByAttribute
        && connection.partitioning_attribute.as_ref().is_none_or(String::is_empty)
    {
        let message = "PARTITION_BY_ATTRIBUTE needs a partitioningAttribute";
        refuse("loadBalanceStrategy", message.to_owned());
    }
}

fn illegal_end(
    flow: &Flow<'_, '_>,
    group: &str,
    end: End,
    reference: &ConnectableComponent,
) -> Option<String> {
    let role = end.field();
    let Some(found) = flow.index.get(&reference.id) else {
        let message = || format!("the {role} {} is not in the flow", Quoted(&reference.id));
        return (!is_outside(flow, group, reference)).then(message);
    };
    let (kind, home) = (found.kind(), found.group_identifier().unwrap_or_default());
    let is_port = matches!(kind, ComponentKind::InputPort | ComponentKind::OutputPort);
    let in_child = home != group && flow.index.parent(home) == Some(group);
    let reason = if kind.connectable().is_none() {
        "only processors, funnels and ports can be connected".to_owned()
    } else if home != group && !(is_port && in_child) {
        "it is in another group, and FlowFiles cross only at the ports of a child group".to_owned()
    } else if is_port && kind != end.port(in_child) {
        let side = if in_child { "outside" } else { "inside" };
        format!("{side} its group, only an {} can be a {role}", end.port(in_child))
    } else if kind.connectable() != Some(reference.kind) || reference.group_id != home {
        "the connection gives another type or groupId for it".to_owned()
    } else {
        return None;
    };
    Some(format!("{} cannot be the {role}: {reason}", describe(found)))
}
