//! What nodes tell each other of themselves.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use stoplog_swap::QueueStats;

use super::{ClusterError, Member};
use crate::connection::Address;
use crate::controller::Live;
use crate::engine::Engine;
use crate::{Activity, NodeStatus, Part, ProcessorState};

/// The first byte of a request.
pub(super) const FIGURES: u8 = 0;
pub(super) const API: u8 = 1;
/// A look at the status waits no longer than this for a node.
const PATIENCE: Duration = Duration::from_secs(5);

/// FlowFiles that wait to go to another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// The identifier of their connection.
    pub connection_id: String,
    /// What messages call it.
    pub connection: String,
    /// The [name](Member::name) of that node; `None` if none has been found for them.
    pub node: Option<String>,
    /// How many.
    pub count: u64,
    /// The bytes of their content.
    pub bytes: u64,
    /// Why they are not moving, if they are not.
    pub obstacle: Option<String>,
}

/// What one node holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holdings {
    /// Its FlowFiles: queued, orphaned and dead letters.
    pub count: u64,
    /// The bytes of their content.
    pub bytes: u64,
    /// The tasks that run.
    pub active_tasks: usize,
    /// The revision of its flow.
    pub revision: u64,
    /// Those of them that are to leave it.
    pub waiting: Vec<Waiting>,
}

/// A node's part of the cluster's status, by identifier.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Figures {
    pub(super) holdings: Holdings,
    queued: BTreeMap<String, u64>,
    groups: BTreeMap<String, ([Activity; 2], [usize; 2])>,
    processors: BTreeMap<String, ProcessorFigures>,
    connections: BTreeMap<String, ConnectionFigures>,
}

#[derive(Serialize, Deserialize)]
struct ProcessorFigures {
    activity: [Activity; 2],
    is_running: bool,
    tasks: Vec<Duration>,
    waiting: Option<String>,
    /// Why it cannot start there.
    problem: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ConnectionFigures {
    activity: [Activity; 2],
    /// Count, bytes, pinned bytes, the count for other nodes, and the limits on the first two.
    sizes: [u64; 6],
    pressed_for: Option<Duration>,
    is_full: bool,
    heaps: [usize; 5],
    swapped: [u64; 2],
}

/// The other nodes' answers, and when they were asked.
pub(super) type Gathered = (Instant, Arc<Vec<(Member, Result<Figures, ClusterError>)>>);

/// Asks each on a thread of its own, so that the slowest sets the time, and keeps their order.
pub fn all_at_once<T: Sync, A: Send>(
    all: &[T],
    ask: impl Fn(&T) -> A + Sync,
) -> Vec<io::Result<A>> {
    let (ask, panicked) = (&ask, |_| io::Error::other("asking it ended in a panic"));
    std::thread::scope(|scope| {
        let start = |it| std::thread::Builder::new().spawn_scoped(scope, move || ask(it));
        let threads = Vec::from_iter(all.iter().map(start));
        threads.into_iter().map(|thread| thread?.join().map_err(panicked)).collect()
    })
}

fn heaps(it: &mut QueueStats) -> [&mut usize; 5] {
    let QueueStats { budget, active_heap, overflow_heap, read_ahead_heap, swapped_batches, .. } =
        it;
    [budget, active_heap, overflow_heap, read_ahead_heap, swapped_batches]
}

impl Figures {
    pub(super) fn of(engine: &Engine, live: &Live, status: NodeStatus) -> Self {
        let mut figures = Self { holdings: engine.holdings(live), ..Self::default() };
        let held = status.orphans.into_iter().chain(status.dead_letters);
        figures.queued.extend(held.map(|held| (held.identifier, held.count)));
        for it in status.groups {
            let tasks = [it.active_tasks, it.terminated_tasks];
            figures.groups.insert(it.identifier, ([it.recent, it.total], tasks));
        }
        for it in status.processors {
            let cannot_run = [ProcessorState::Invalid, ProcessorState::FailedToStart];
            let own = ProcessorFigures {
                activity: [it.recent, it.total],
                is_running: it.state == ProcessorState::Running,
                problem: it.problem.filter(|_| cannot_run.contains(&it.state)),
                tasks: it.tasks,
                waiting: it.waiting,
            };
            figures.processors.insert(it.identifier, own);
        }
        for mut it in status.connections {
            let own = ConnectionFigures {
                activity: [it.recent, it.total],
                sizes: [
                    it.count,
                    it.bytes,
                    it.pinned_bytes,
                    it.for_other_nodes,
                    it.max_count,
                    it.max_bytes,
                ],
                pressed_for: it.pressed_for,
                is_full: it.back_pressure,
                heaps: heaps(&mut it.queue).map(|heap| *heap),
                swapped: [it.queue.swapped_items, it.queue.swapped_payload],
            };
            figures.queued.insert(it.identifier.clone(), it.count);
            figures.connections.insert(it.identifier, own);
        }
        figures
    }

    pub(super) fn add_to(&self, status: &mut NodeStatus, node: &Member) {
        for sum in &mut status.groups {
            let Some(([recent, total], tasks)) = self.groups.get(&sum.identifier) else { continue };
            sum.recent += *recent;
            sum.total += *total;
            sum.active_tasks += tasks[0];
            sum.terminated_tasks += tasks[1];
        }
        for sum in &mut status.processors {
            let Some(it) = self.processors.get(&sum.identifier) else { continue };
            sum.recent += it.activity[0];
            sum.total += it.activity[1];
            sum.tasks.extend(&it.tasks);
            if it.is_running && sum.state == ProcessorState::Stopped {
                sum.state = ProcessorState::Running;
            }
            let reason = it.problem.as_ref().or(it.waiting.as_ref());
            let there = || reason.map(|reason| format!("on node {}: {reason}", node.name()));
            sum.waiting = sum.waiting.take().or_else(there);
        }
        for sum in &mut status.connections {
            let Some(it) = self.connections.get(&sum.identifier) else { continue };
            sum.recent += it.activity[0];
            sum.total += it.activity[1];
            sum.back_pressure |= it.is_full;
            sum.pressed_for = sum.pressed_for.max(it.pressed_for);
            let sizes =
                [&mut sum.count, &mut sum.bytes, &mut sum.pinned_bytes, &mut sum.for_other_nodes];
            let sizes = sizes.into_iter().chain([&mut sum.max_count, &mut sum.max_bytes]);
            sizes.zip(it.sizes).for_each(|(sum, more)| *sum = sum.saturating_add(more));
            let heaps = heaps(&mut sum.queue).into_iter().zip(it.heaps);
            heaps.for_each(|(sum, more)| *sum = sum.saturating_add(more));
            sum.queue.swapped_items += it.swapped[0];
            sum.queue.swapped_payload += it.swapped[1];
        }
    }
}

impl Engine {
    /// Asks the other live members at once, unless that has been begun since `since`.
    pub(super) fn gather(&self, since: Instant) -> Gathered {
        let mut gathered = self.cluster.gathered.lock();
        if let Some(recent) = gathered.as_ref().filter(|(asked, _)| *asked >= since) {
            return recent.clone();
        }
        let asked = Instant::now();
        let roster = self.cluster.roster.read().clone();
        let others = roster.members.iter().filter(|it| it.is_live && it.id != self.cluster.id);
        let others = Vec::from_iter(others.cloned());
        let answers = all_at_once(&others, |member| {
            let answer = self.cluster.coordinator().map_err(io::Error::other)?;
            let answer = answer.call(member, &[FIGURES], PATIENCE)?;
            Ok(serde_json::from_reader(io::BufReader::new(answer))?)
        });
        let answers = Vec::from_iter(others.into_iter().zip(answers).map(|(member, answer)| {
            let answer = answer.flatten().map_err(|cause| member.unreachable(&cause));
            (member, answer)
        }));
        gathered.insert((asked, Arc::new(answers))).clone()
    }

    /// The FlowFiles in a connection, or a processor's dead letters, here and on the other nodes
    /// that answer. An edit that removes many components asks those only once.
    pub(crate) fn queued_anywhere(&self, part: &Part) -> u64 {
        let own = self.repository.queued(part.number);
        if !self.settings.is_cluster_node {
            return own;
        }
        let recent = self.cluster.gathered.lock().clone();
        let recent =
            recent.filter(|(asked, _)| asked.elapsed() < PATIENCE + Duration::from_secs(1));
        let (_, answers) = recent.unwrap_or_else(|| self.gather(Instant::now()));
        let identifier = part.component.identifier();
        let others = answers.iter().filter_map(|(_, it)| it.as_ref().ok()?.queued.get(identifier));
        own + others.sum::<u64>()
    }

    pub(super) fn holdings(&self, live: &Live) -> Holdings {
        let mut holdings = Holdings {
            active_tasks: live.runs().map(|run| run.status().running_for.len()).sum(),
            revision: live.flow.head.revision,
            ..Holdings::default()
        };
        let mut homes = BTreeMap::<_, u64>::new();
        for (number, queue) in self.repository.queues() {
            holdings.count += queue.len();
            holdings.bytes += queue.payload();
            *homes.entry(Address::home(number)).or_default() += queue.len();
        }
        for (number, _) in homes.into_iter().filter(|(_, count)| *count > 0) {
            holdings.waiting.extend(self.waiting_in(number));
        }
        holdings
    }

    fn waiting_in(&self, number: u32) -> Vec<Waiting> {
        let connection = self.connection(number);
        let (settings, spread) = (connection.settings(), connection.spread());
        let waiting = |node, sizes: [(u64, u64); 2], obstacle| Waiting {
            connection_id: settings.identifier.clone(),
            connection: match settings.label.as_str() {
                "" => format!("queue-{number}"),
                label => label.to_owned(),
            },
            node,
            count: sizes[0].0 + sizes[1].0,
            bytes: sizes[0].1 + sizes[1].1,
            obstacle,
        };
        let lanes = || spread.iter().flat_map(|spread| &spread.lanes);
        let mut all = Vec::from_iter(lanes().map(|lane| {
            let sizes = [lane.waiting.size(), lane.outbox.size()];
            waiting(Some(lane.peer.name()), sizes, lane.obstacle())
        }));

        let local = if self.cluster.is_leaving() { connection.local().size() } else { (0, 0) };
        let homeless = spread.as_ref().map_or((0, 0), |spread| spread.rebalancing.size());
        let members = lanes().filter(|lane| lane.peer.member().is_some());
        let reasons = members.map(|lane| {
            let limit = "they may be over its size limits".to_owned();
            format!("node {}: {}", lane.peer.name(), lane.obstacle().unwrap_or(limit))
        });
        let obstacle = match Vec::from_iter(reasons) {
            _ if settings.identifier.is_empty() => Some("the flow has no such queue".to_owned()),
            _ if all.iter().any(|it| it.count > 0 && it.obstacle.is_none()) => None,
            reasons if reasons.is_empty() => Some("there is no other node".to_owned()),
            reasons => Some(reasons.join("; ")),
        };
        all.push(waiting(None, [local, homeless], obstacle));
        all.retain(|waiting| waiting.count > 0);
        all
    }
}
