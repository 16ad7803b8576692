//! A node on a simulated disk, with processors that a test defines or drives by hand.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::flow::FlowSnapshot;
use stoplog_api::{
    Activation, ExtensionRegistry, ProcessContext, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, RelationshipDescriptor,
};
use stoplog_framework::{
    ApplyOptions, ConnectionStatus, Node, NodeError, ProcessorStatus, Settings,
};
use stoplog_storage::sim::{SimDisk, Survival};

use crate::Item;

/// Long enough for a loaded machine. A test that passes never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

type Trigger =
    dyn Fn(&dyn ProcessContext, &mut dyn ProcessSession) -> Result<(), ProcessError> + Send + Sync;
type Contexts = Arc<Mutex<HashMap<String, Arc<dyn ProcessContext>>>>;

/// Flows can use the standard processors, those that the test [defines](Self::define), and two
/// that do nothing by themselves, so that the test can [work in their name](Self::session): the
/// source `Door` and the consumer `Hand`. All but the standard ones have the relationships
/// `success` and `failure`. `Pass` sends what it takes to `success`, and `Sink` verifies
/// [items](Item), drops them and counts them as [delivered](Self::delivered).
pub struct Rig {
    /// The disk, which a crash replaces.
    pub disk: SimDisk,
    /// The settings for the next start. The data directory is `/data`.
    pub settings: Settings,
    /// The types for the next start, apart from the standard processors.
    pub registry: ExtensionRegistry,
    contexts: Contexts,
    delivered: Arc<Mutex<Vec<u64>>>,
    node: Option<Arc<Node>>,
}

struct Scripted(Arc<dyn ProcessContext>, Arc<Trigger>, Contexts);

impl Processor for Scripted {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        (self.1)(&*self.0, session)
    }

    fn on_stop(&self) {
        self.2.lock().retain(|_, context| !Arc::ptr_eq(context, &self.0));
    }
}

impl Rig {
    /// A rig with default settings but no content archive, whose node has not been started.
    pub fn new(seed: u64) -> Self {
        let disk = SimDisk::new(seed);
        let mut settings = Settings::new("/data");
        (settings.disk, settings.archive_enabled) = (disk.disk(), false);
        // Many tests count the operations on the disk, of which measuring its space is one.
        settings.sample_interval = stoplog_api::TimePeriod::from_secs(86_400);
        let (registry, contexts, delivered) = Default::default();
        let mut rig = Self { disk, settings, registry, contexts, delivered, node: None };
        rig.define("Door", Activation::Listen, |_, _| Ok(()));
        rig.define("Hand", Activation::Input, |context, _| {
            context.yield_for(Duration::from_hours(24));
            Ok(())
        });
        rig.define("Pass", Activation::Input, |_, session| {
            session.get_batch(100)?.into_iter().try_for_each(|f| session.transfer(f, "success"))
        });
        let delivered = Arc::clone(&rig.delivered);
        rig.define("Sink", Activation::Input, move |_, session| {
            let (delivered, mut numbers) = (Arc::clone(&delivered), Vec::new());
            for flowfile in session.get_batch(100)? {
                numbers.push(Item::verify(session, &flowfile)?);
                session.remove(flowfile)?;
            }
            session.on_durable(Box::new(move |result| {
                delivered.lock().extend(result.map_or(Vec::new(), |()| numbers));
            }));
            Ok(())
        });
        rig
    }

    /// Adds a type of processor.
    pub fn define(
        &mut self,
        type_name: &'static str,
        activation: Activation,
        trigger: impl Fn(&dyn ProcessContext, &mut dyn ProcessSession) -> Result<(), ProcessError>
        + Send
        + Sync
        + 'static,
    ) {
        let (contexts, trigger): (_, Arc<Trigger>) = (self.contexts.clone(), Arc::new(trigger));
        self.registry.add_processor(ProcessorDescriptor {
            type_name,
            description: "",
            properties: Properties { declared: &[], dynamic: None },
            relationships: |_| {
                ["success", "failure"].map(|r| RelationshipDescriptor::new(r, "")).into()
            },
            activation,
            supports_batching: false,
            serial: false,
            routes: false,
            start: Arc::new(move |context| {
                contexts.lock().insert(context.identifier().to_owned(), Arc::clone(&context));
                Ok(Box::new(Scripted(context, Arc::clone(&trigger), Arc::clone(&contexts))))
            }),
        });
    }

    /// Lets a defined type be triggered several times for one commit.
    pub fn allow_batching(&mut self, type_name: &str) {
        let descriptor = self.registry.processor(type_name).unwrap().clone();
        self.registry.add_processor(ProcessorDescriptor { supports_batching: true, ..descriptor });
    }

    /// The numbers of the items whose drop by a `Sink` has been durable, over all restarts.
    pub fn delivered(&self) -> Vec<u64> {
        self.delivered.lock().clone()
    }

    /// Sets one of the node's settings by its key.
    pub fn set(&mut self, key: &str, value: &str) {
        self.settings.set(key, value, "the test").unwrap();
    }

    fn all_types(&self) -> ExtensionRegistry {
        let mut registry = self.registry.clone();
        stoplog_standard::register_on(&mut registry, self.settings.disk.clone());
        registry
    }

    /// Reads a flow.
    pub fn flow(&self, yaml: &str) -> FlowSnapshot {
        let flow = stoplog_versioned_flow::read_yaml("flow.yaml", yaml, &self.all_types());
        flow.unwrap_or_else(|mistakes| panic!("{mistakes}"))
    }

    /// Opens the node, after shutting it down if it is open. Nothing runs yet.
    pub fn open(&mut self) -> Result<&Node, NodeError> {
        self.stop();
        let node = Node::open(self.settings.clone(), self.all_types(), |_| {})?;
        Ok(self.node.insert(Arc::new(node)))
    }

    /// Opens the node, applies a flow and runs it.
    pub fn start(&mut self, yaml: &str) {
        let flow = self.flow(yaml);
        let node = self.open().unwrap();
        node.apply(flow, ApplyOptions::default()).unwrap();
        node.resume();
    }

    /// Applies a flow to the open node.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.node().apply(self.flow(yaml), ApplyOptions::default()).unwrap();
    }

    /// Opens the node and runs the flow that it has.
    pub fn restart(&mut self) {
        self.open().unwrap().resume();
    }

    /// Shuts the node down cleanly.
    pub fn stop(&mut self) {
        // Whoever shares the node must not keep it running.
        let _ = self.node.take().map(|node| node.shut_down());
        self.contexts.lock().clear();
    }

    /// Ends the node as a crash does. [`Survival::Everything`] is `kill -9`.
    pub fn crash(&mut self, survival: Survival) {
        let image = self.disk.power_cut(survival);
        self.move_to(image);
    }

    /// Shuts the node down, and has the next start use another disk.
    pub fn move_to(&mut self, disk: SimDisk) {
        self.stop();
        (self.settings.disk, self.disk) = (disk.disk(), disk);
    }

    /// The open node.
    pub fn node(&self) -> &Node {
        self.node.as_ref().expect("the node is open")
    }

    /// The open node, for an API to serve.
    pub fn shared_node(&self) -> Arc<Node> {
        Arc::clone(self.node.as_ref().expect("the node is open"))
    }

    /// The status of the processor, port or funnel with this name.
    pub fn processor(&self, name: &str) -> ProcessorStatus {
        let found = self.node().status().processors.into_iter().find(|p| p.name == name);
        found.unwrap_or_else(|| panic!("there is no processor {name}"))
    }

    /// The status of the connection with this name, such as `In → Out`.
    pub fn connection(&self, name: &str) -> ConnectionStatus {
        let found = self.node().status().connections.into_iter().find(|c| c.name == name);
        found.unwrap_or_else(|| panic!("there is no connection {name}"))
    }

    /// The context of the running `Door`, `Hand` or defined processor with this name.
    pub fn context(&self, name: &str) -> Arc<dyn ProcessContext> {
        let identifier = self.processor(name).identifier;
        eventually("the processor starts", || self.contexts.lock().contains_key(&identifier));
        Arc::clone(&self.contexts.lock()[&identifier])
    }

    /// A real process session of that processor.
    pub fn session(&self, name: &str) -> Box<dyn ProcessSession> {
        self.context(name).new_session()
    }
}

/// Waits until something is so, and panics with its description if it never is.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_micros(50), Duration::from_millis(20)),
        );
    }
}
