//! The node: a data directory, and the flow that runs in it.

mod bookmark;
mod editing;
mod held;
mod past;
mod queue;
mod report;
mod view;
mod watching;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::FlowSnapshot;
use stoplog_repository_wal::Progress;

use crate::cluster::{Membership, Seat};
use crate::controller::{Controller, Flow};
use crate::engine::Engine;
use crate::guard::Guard;
use crate::repository::Repository;
use crate::scheduler::Scheduler;
use crate::{Applied, ApplyOptions, Author, Edit, EditError, NodeError, Settings};
pub use bookmark::Bookmark;
pub use editing::ComponentState;
pub use held::Removed;
pub use past::{PastError, Side};
pub use queue::{AttributeSample, Browser, Listed, Queue, QueueError, QueueKind, Selection};
pub use view::FlowView;
pub use watching::Whereabouts;

/// A running engine. Dropping it [shuts it down](Self::shut_down).
pub struct Node {
    engine: Arc<Engine>,
    controller: Arc<Controller>,
}

impl Node {
    /// Locks the data directory and recovers what is in it. Nothing runs until
    /// [`resume`](Self::resume), so a flow can be applied first.
    pub fn open(
        mut settings: Settings,
        registry: ExtensionRegistry,
        progress: impl FnMut(Progress),
    ) -> Result<Self, NodeError> {
        settings.check()?;
        let guard = Guard::survey(&mut settings)?;
        let (repository, stored_flow) =
            Repository::open_with_flow(&settings, progress, || guard.take_over())?;
        repository.content().set_pack_size(guard.pack_size());
        guard.count_as_free(repository.content());
        let flow = Flow::read(stored_flow)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let engine = Arc::new(Engine {
            scheduler: Scheduler::start(settings.workers.unwrap_or(2 * cores))?,
            size_limits: settings.size_limits(),
            cluster: Seat::load(&repository, &settings)?,
            settings,
            registry,
            repository,
            guard,
            connections: Default::default(),
            commits: Default::default(),
            held_heap: Default::default(),
            monitor: Default::default(),
        });
        let controller = Arc::new(Controller::new(Arc::clone(&engine), flow));
        crate::monitor::start(&engine, &controller);
        Ok(Self { controller, engine })
    }

    /// The settings in force, which on a small volume may be lower than those that were given.
    pub fn settings(&self) -> &Settings {
        &self.engine.settings
    }

    /// Turns the node's flow into this one, in one durable step, unless it is the one that was
    /// last applied. Either way it starts each of its processors and ports that is not disabled.
    pub fn apply(&self, flow: FlowSnapshot, options: ApplyOptions) -> Result<Applied, EditError> {
        self.controller.apply(flow, options)
    }

    /// [Applies](Self::apply) a flow only if there has never been one, also on another node of the
    /// cluster, and says whether it did.
    pub fn apply_first(&self, flow: FlowSnapshot) -> Result<bool, EditError> {
        self.controller.apply_first(flow)
    }

    /// Its membership of a cluster, if the settings make it a cluster's node.
    pub fn membership(&self) -> Option<Membership> {
        let (engine, controller) = (Arc::clone(&self.engine), Arc::clone(&self.controller));
        engine.settings.is_cluster_node.then_some(Membership { engine, controller })
    }

    /// The other nodes of the cluster that it belongs to, if it has been opened as a single node.
    /// Once it is [resumed](Self::resume), it has left them and keeps what was waiting for them.
    pub fn former_peers(&self) -> usize {
        self.engine.cluster.former_peers
    }

    /// Makes these edits, all or none, and returns once they are durable and have taken effect.
    pub fn edit(&self, edits: impl IntoIterator<Item = Edit>) -> Result<(), EditError> {
        self.edit_with(&Author::default(), |_| Ok(edits.into_iter().collect())).map(drop)
    }

    /// Stops a processor without waiting for its tasks. What they had taken returns to its queues,
    /// and they can commit nothing more.
    pub fn terminate(&self, identifier: &str) -> Result<(), EditError> {
        let stopped = self.edit([Edit::Stop(identifier.to_owned())]);
        if let Err(EditError::NotFound { .. }) = stopped {
            return stopped;
        }
        let live = self.controller.live();
        if let Some(run) = live.flow.get(identifier).and_then(|part| live.run(part.number)) {
            run.terminate();
        }
        stopped
    }

    /// Runs the components that are started.
    pub fn resume(&self) {
        self.controller.set_running(true);
    }

    /// The flow as it is now.
    pub fn flow(&self) -> FlowSnapshot {
        self.controller.live().flow.snapshot()
    }

    /// The number of the flow's last edit; 0 if the node has never had a flow.
    pub fn revision(&self) -> u64 {
        self.controller.live().flow.head.revision
    }

    /// Whether the polling sources have found nothing new and nothing more can move.
    pub fn is_idle(&self) -> bool {
        let commits = || self.engine.commits.load(SeqCst);
        let (before, live) = (commits(), self.controller.live());
        // Twice, as FlowFiles are committed a moment before they are queued for the next run.
        (0..2).all(|_| live.runs().all(|run| run.is_idle())) && commits() == before
    }

    /// Why the node can commit nothing more, if a sync has failed. Shutting it down and opening it
    /// again recovers from what is durable.
    pub fn failure(&self) -> Option<NodeError> {
        self.engine.failure()
    }

    /// The repositories, for maintenance and for measuring.
    pub fn repository(&self) -> &Repository {
        &self.engine.repository
    }

    /// Stops all components, terminating those that outlast the grace period, then syncs and
    /// unlocks the data directory. They stay started in the flow.
    pub fn shut_down(&self) -> Result<(), NodeError> {
        self.controller.set_running(false);
        self.engine.scheduler.stop();
        self.engine.guard.close();
        self.engine.repository.close()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.shut_down();
    }
}
