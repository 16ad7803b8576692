//! What follows from a flow's shape: each connection's settings, and each processor's wiring.

use std::sync::Arc;

use foldhash::HashMap;
use petgraph::graphmap::DiGraphMap;
use stoplog_api::flow::{Component, VersionedConnection};

use super::flow::{Flow, Part};
use super::sharing::balance;
use crate::Settings;
use crate::connection::{Balance, Connection, ConnectionSettings, QueueSettings};
use crate::engine::Engine;
use crate::guard::Quota;
use crate::run::{Cycle, Incoming, Run, RunConfig, Wiring};

/// A setting that a connection leaves out is that of the nearest group that has one, or the node's.
pub(super) fn connection_settings(flow: &Flow, part: &Part, node: &Settings) -> ConnectionSettings {
    let (identifier, label) = (part.component.identifier().to_owned(), flow.label(part));
    let (Component::Connection(connection), None) = (&part.component, &part.removed_as) else {
        // Orphans and dead letters go nowhere, so they keep no memory. They do keep their order.
        let prioritizers = match &part.component {
            Component::Connection(connection) => connection.prioritizers.clone(),
            _ => Vec::new(),
        };
        let queue = QueueSettings { prioritizers, ..QueueSettings::default() };
        let place = flow.place(part.number);
        return ConnectionSettings {
            identifier,
            label,
            queue,
            place,
            ..ConnectionSettings::default()
        };
    };
    let groups = || flow.groups_around(&part.component);
    let count = (connection.back_pressure_object_threshold)
        .or_else(|| groups().find_map(|group| group.default_back_pressure_object_threshold));
    let size = (connection.back_pressure_data_size_threshold)
        .or_else(|| groups().find_map(|group| group.default_back_pressure_data_size_threshold));
    let budget = (connection.metadata_heap_swap_budget)
        .or_else(|| groups().find_map(|group| group.default_metadata_heap_swap_budget));
    let expiration = (connection.flow_file_expiration)
        .or_else(|| groups().find_map(|group| group.default_flow_file_expiration));
    ConnectionSettings {
        identifier,
        label,
        place: flow.place(part.number),
        balance: if node.is_cluster_node { balance(flow, connection) } else { Balance::default() },
        max_count: count.unwrap_or(node.back_pressure_count),
        max_bytes: size.unwrap_or(node.back_pressure_size).bytes(),
        queue: QueueSettings {
            budget: budget.unwrap_or(node.swap_budget).bytes(),
            prioritizers: connection.prioritizers.clone(),
            expiration: expiration.map(|period| period.duration()).filter(|time| !time.is_zero()),
        },
    }
}

struct Edge<'a> {
    from: u32,
    to: u32,
    model: &'a VersionedConnection,
    connection: Arc<Connection>,
}

pub(super) struct Topology<'a> {
    flow: &'a Flow,
    edges: Vec<Edge<'a>>,
    /// The places in `edges` of each component's connections.
    touching: HashMap<u32, Vec<usize>>,
    cycles: HashMap<u32, Arc<Cycle>>,
    quotas: HashMap<u32, Vec<Quota>>,
}

impl<'a> Topology<'a> {
    pub(super) fn new(flow: &'a Flow, engine: &Engine) -> Self {
        let edges = flow.present().filter_map(|part| {
            let Component::Connection(model) = &part.component else { return None };
            // For an end outside the flow, such as a remote port, a number that never runs.
            let end = |identifier| flow.get(identifier).map_or(part.number, |end| end.number);
            let (from, to) = (end(&model.source.id), end(&model.destination.id));
            Some(Edge { from, to, model, connection: engine.connection(part.number) })
        });
        let edges: Vec<_> = edges.collect();
        let mut touching = HashMap::<_, Vec<_>>::default();
        for (place, edge) in edges.iter().enumerate() {
            touching.entry(edge.from).or_default().push(place);
            touching.entry(edge.to).or_default().extend((edge.to != edge.from).then_some(place));
        }
        Self {
            flow,
            cycles: cycles(&edges),
            quotas: quotas(flow, engine.settings.is_cluster_node),
            edges,
            touching,
        }
    }

    pub(super) fn wire(&self, number: u32, run: &Run) {
        *run.account.quotas.lock() = self.quotas.get(&number).cloned().unwrap_or_default();
        run.rewire(self.wiring(number, &run.config));
    }

    fn wiring(&self, number: u32, config: &RunConfig) -> Wiring {
        let edges = || self.touching.get(&number).into_iter().flatten().map(|e| &self.edges[*e]);
        let incoming = || edges().filter(|edge| edge.to == number);
        let outgoing = || edges().filter(|edge| edge.from == number);
        let cycle = self.cycles.get(&number);
        let input = |edge: &Edge| Incoming {
            connection: Arc::clone(&edge.connection),
            in_loop: self.cycles.get(&edge.from).zip(cycle).is_some_and(|(a, b)| Arc::ptr_eq(a, b)),
        };
        let route = |(name, _): &(String, bool)| {
            let selects =
                |e: &&Edge| name.is_empty() || e.model.selected_relationships.contains(name);
            outgoing().filter(selects).map(|edge| Arc::clone(&edge.connection)).collect()
        };
        let routes: Vec<Vec<_>> = config.relationships.iter().map(route).collect();
        // A port or a funnel with nowhere to send FlowFiles leaves them where they are.
        let mut ways_out = config.relationships.iter().zip(&routes);
        let is_dead_end =
            ways_out.any(|((_, auto_terminated), to)| !auto_terminated && to.is_empty());
        Wiring {
            inputs: incoming().filter(|_| !is_dead_end).map(input).collect(),
            routes,
            outputs: outgoing().map(|edge| Arc::clone(&edge.connection)).collect(),
            cycle: cycle.cloned(),
            place: self.flow.place(number),
            is_fed: incoming().any(|edge| edge.from != number),
        }
    }
}

fn cycles(edges: &[Edge<'_>]) -> HashMap<u32, Arc<Cycle>> {
    let graph = DiGraphMap::<u32, ()>::from_edges(edges.iter().map(|edge| (edge.from, edge.to)));
    let components = petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate();
    let component: HashMap<_, _> =
        components.flat_map(|(id, members)| members.into_iter().map(move |m| (m, id))).collect();
    let mut loops = HashMap::<_, Vec<_>>::default();
    for edge in edges.iter().filter(|edge| component.get(&edge.from) == component.get(&edge.to)) {
        let links = loops.entry(component.get(&edge.from)).or_default();
        links.push((edge.from, Arc::clone(&edge.connection), edge.to));
    }
    let mut cycles = HashMap::default();
    for cycle in loops.into_values().map(|links| Arc::new(Cycle(links))) {
        cycles.extend(cycle.0.iter().map(|(member, ..)| (*member, Arc::clone(&cycle))));
    }
    cycles
}

fn quotas(flow: &Flow, is_cluster: bool) -> HashMap<u32, Vec<Quota>> {
    // What comes from another node is charged to the connection that it comes through.
    let is_source = |component: &Component| match component {
        Component::Connection(_) => is_cluster,
        other => matches!(other, Component::Processor(_)),
    };
    let mut groups = HashMap::<_, (_, Vec<_>)>::default();
    for part in flow.present().filter(|part| is_source(&part.component)) {
        for group in flow.groups_around(&part.component) {
            if let Some(limit) = group.storage_quota.filter(|limit| limit.bytes() > 0) {
                let about = (&group.name, limit.bytes());
                groups.entry(&group.identifier).or_insert((about, Vec::new())).1.push(part.number);
            }
        }
    }
    let mut quotas = HashMap::<_, Vec<_>>::default();
    for ((name, limit), sources) in groups.into_values() {
        let quota = Quota { group: name.clone(), limit, sources: sources.into() };
        for source in quota.sources.iter() {
            quotas.entry(*source).or_default().push(quota.clone());
        }
    }
    quotas
}
