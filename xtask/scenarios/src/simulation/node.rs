//! The node under test: its flow, its settings, and reading back all that it holds.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use stoplog_api::{
    Activation, DataSize, ExtensionRegistry, FlowFile, ProcessContext, ProcessError,
    ProcessSession, Processor, ProcessorDescriptor, StateScope, TimePeriod,
};
use stoplog_framework::{ApplyOptions, Node};
use stoplog_storage::sim::SimDisk;

use super::events::Events;
use super::model::{Expected, HANDS, KEYS, State};
use super::workload::Load;
use crate::Rig;
use crate::rig::PATIENCE;

const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Middle, type: Hand}
    - {name: Sorted, type: Hand, autoTerminatedRelationships: [success, failure]}
    - {name: Side, type: Hand, autoTerminatedRelationships: [success, failure]}
    - {name: Get, type: IdleGetFile, properties: {Input Directory: /in}}
    - name: Put
      type: IdlePutFile
      penaltyDuration: 0 sec
      autoTerminatedRelationships: [success]
      properties: {Directory: \"/out/${filename:substringBefore('-')}\", OPTIONS}
  connections:
    - {name: Middle, source: In, destination: Middle, selectedRelationships: [success]}
    - name: Sorted
      source: Middle
      destination: Sorted
      selectedRelationships: [success, failure]
      prioritizers: [PriorityAttributePrioritizer]
    - {name: Side, source: Middle, destination: Side, selectedRelationships: [failure]}
    - {name: Put, source: Get, destination: Put, selectedRelationships: [success]}
    - {name: Put again, source: Put, destination: Put, selectedRelationships: [failure]}
";

const PUT_OPTIONS: [&str; 3] = [
    "Conflict Resolution Strategy: replace",
    "Conflict Resolution Strategy: ignore",
    "Conflict Resolution Strategy: replace, Permissions: rw-r-----",
];

pub(super) struct TestNode {
    pub(super) rig: Rig,
    /// Those of GetFile and PutFile, by type.
    contexts: Arc<Mutex<HashMap<&'static str, Arc<dyn ProcessContext>>>>,
}

/// Stands in the flow for a real processor, which the workload triggers itself.
struct Idle(Arc<dyn ProcessContext>);

impl Processor for Idle {
    fn on_trigger(&self, _: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        self.0.yield_for(Duration::from_hours(24));
        Ok(())
    }
}

fn standard(disk: &SimDisk, type_name: &str) -> ProcessorDescriptor {
    let mut registry = ExtensionRegistry::default();
    stoplog_standard::register_on(&mut registry, disk.disk());
    registry.processor(type_name).unwrap().clone()
}

impl TestNode {
    /// One that does nothing by the clock, and has room for all of a story in memory.
    pub(super) fn new() -> Self {
        let mut node = Self { rig: Rig::new(0), contexts: Arc::default() };
        for (type_name, real, activation) in [
            ("IdleGetFile", "GetFile", Activation::Listen),
            ("IdlePutFile", "PutFile", Activation::Input),
        ] {
            let contexts = Arc::clone(&node.contexts);
            let start = Arc::new(move |context: Arc<dyn ProcessContext>| {
                contexts.lock().insert(real, Arc::clone(&context));
                Ok(Box::new(Idle(context)) as Box<dyn Processor>)
            });
            let real = standard(&node.rig.disk, real);
            let idle = ProcessorDescriptor { type_name, activation, start, ..real };
            node.rig.registry.add_processor(idle);
        }
        let settings = &mut node.rig.settings;
        settings.sync_interval = None;
        settings.reclaim_interval = Duration::from_hours(24);
        settings.checkpoint_interval = TimePeriod::from_secs(86_400);
        settings.max_journal_size = DataSize::from_kb(16);
        settings.storage_reserve = Some(DataSize::from_kb(16));
        settings.workers = Some(1);
        node
    }

    /// Makes all limits so small that a few dozen FlowFiles reach them.
    pub(super) fn shrink(&mut self, rng: &mut Rng, load: Load, races: bool) {
        let mut one_of = |bytes: &[u64]| DataSize::from_bytes(bytes[rng.usize(..bytes.len())]);
        let settings = &mut self.rig.settings;
        settings.max_journal_size = one_of(&[4096, 8192, 32_768, 131_072]);
        settings.swap_budget = one_of(&[1024, 1024, 4096, 16_384, 10 << 20]);
        settings.swap_batch_size = one_of(&[800, 800, 2000, 8000]);
        settings.memory_budget = one_of(&[1 << 20, 1 << 20, 8 << 20]);
        if load == Load::Crowded {
            settings.swap_budget = DataSize::from_kb(1);
            settings.swap_batch_size = one_of(&[1500, 2500]);
            settings.memory_budget = DataSize::from_mb(1);
        }
        settings.max_attributes_size = DataSize::from_kb(256);
        settings.always_sync_flowfiles = rng.u8(..16) == 0;
        if races {
            settings.sync_interval = Some(Duration::from_millis(1));
            settings.reclaim_interval = Duration::from_millis(1);
            settings.checkpoint_interval = TimePeriod::from_millis(rng.u64(2..20));
        }
    }

    pub(super) fn node(&self) -> &Node {
        self.rig.node()
    }

    pub(super) fn open(&mut self, disk: SimDisk) -> Result<()> {
        self.close();
        self.rig.move_to(disk);
        self.rig.open()?.resume();
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.rig.stop();
        self.contexts.lock().clear();
    }

    pub(super) fn apply_flow(&self, rng: &mut Rng) -> Result<()> {
        let flow = FLOW.replace("OPTIONS", PUT_OPTIONS[rng.usize(..PUT_OPTIONS.len())]);
        self.node().apply(self.rig.flow(&flow), ApplyOptions::default())?;
        Ok(())
    }

    fn context(&self, type_name: &str) -> Arc<dyn ProcessContext> {
        crate::eventually("the processor starts", || self.contexts.lock().contains_key(type_name));
        Arc::clone(&self.contexts.lock()[type_name])
    }

    /// Starts the real GetFile or PutFile, and triggers it once.
    pub(super) fn trigger(&self, type_name: &str) -> Result<()> {
        let context = self.context(type_name);
        let mut session = context.new_session();
        (standard(&self.rig.disk, type_name).start)(context)?.on_trigger(&mut *session)?;
        Ok(session.commit()?)
    }

    pub(super) fn is_busy(&self) -> bool {
        let repository = self.node().repository();
        repository.swap().flush();
        repository.queues().values().any(|queue| queue.stats().busy)
            || repository.journal().is_checkpointing()
    }

    /// Takes and reads `count` FlowFiles. `waiting` is called whenever none is ready.
    pub(super) fn take(
        &self,
        session: &mut dyn ProcessSession,
        count: usize,
        waiting: impl Fn(),
    ) -> Result<Vec<(FlowFile, Expected)>> {
        let (mut taken, began) = (Vec::new(), Instant::now());
        while taken.len() < count {
            let batch = session.get_batch(count - taken.len())?;
            if batch.is_empty() {
                if let Some(failure) = self.node().failure() {
                    bail!(failure);
                }
                ensure!(self.node().status().lost == 0, "swapped FlowFiles are lost");
                ensure!(began.elapsed() < PATIENCE, "a queue does not hand out what it counts");
                waiting();
                std::thread::sleep(Duration::from_micros(100).max(began.elapsed() / 8));
            }
            for flowfile in batch {
                let mut content = Vec::with_capacity(flowfile.size() as usize);
                session.read(&flowfile)?.read_to_end(&mut content)?;
                let seen = Expected::new(&flowfile, content);
                taken.push((flowfile, seen));
            }
        }
        Ok(taken)
    }

    /// All that the node holds, and apart from that the FlowFiles that wait for PutFile.
    pub(super) fn observe(&self) -> Result<(State, Vec<Expected>)> {
        let status = self.node().status();
        let mut state = State { has_flow: self.node().revision() > 0, ..State::default() };
        let (mut uuids, mut files) = (BTreeSet::new(), Vec::new());
        let mut take_all = |session: &mut dyn ProcessSession, name: &str| {
            let queues = || status.connections.iter().filter(|queue| queue.name.starts_with(name));
            let count: u64 = queues().map(|queue| queue.count).sum();
            let taken = self.take(session, count as usize, || {})?;
            ensure!(session.get()?.is_none(), "{name} is handed more than its queue counts");
            let bytes: u64 = taken.iter().map(|(flowfile, _)| flowfile.size()).sum();
            ensure!(bytes == queues().map(|q| q.bytes).sum::<u64>(), "{name} miscounts its bytes");
            uuids.extend(taken.iter().map(|(f, _)| f.attribute(FlowFile::UUID).map(str::to_owned)));
            Ok(taken.into_iter().map(|(_, seen)| seen))
        };
        if state.has_flow {
            for (number, hand) in HANDS.into_iter().enumerate() {
                let mut session = self.rig.session(hand);
                state.queues[number].extend(take_all(&mut *session, hand)?.map(Arc::new));
                for key in KEYS {
                    let value = session.state(StateScope::Own, key)?;
                    state.keyed.extend(value.map(|value| ((number, key), value)));
                }
            }
            files.extend(take_all(&mut *self.context("PutFile").new_session(), "Put")?);
        }
        (state.events, state.has_gap, state.has_shed) = Events::observe(self.node().provenance())?;
        ensure!(status.lost == 0, "swapped FlowFiles are lost");
        ensure!(uuids.len() as u64 == status.flowfiles(), "a FlowFile is doubled or astray");
        Ok((state, files))
    }
}
