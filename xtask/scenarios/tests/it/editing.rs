//! The shape of a flow, and changing it while it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use stoplog_api::{Activation, ProcessError};
use stoplog_framework::{ApplyOptions, Edit, EditError, Node, ProcessorState};
use stoplog_scenarios::{Rig, eventually};
use stoplog_storage::sim::{OpKind, Survival, Verdict};

use crate::scheduling::define_count;
use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, small_rig};

const NESTED: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  funnels: [{name: Join}]
  connections:
    - {source: In, destination: Outer/Entry, selectedRelationships: [success]}
    - {source: Outer/Exit, destination: Join}
    - {source: Join, destination: Out, backPressureObjectThreshold: 100}
  processGroups:
    - name: Outer
      inputPorts: [{name: Entry}]
      outputPorts: [{name: Exit}]
      connections:
        - {source: Entry, destination: Inner/Entry}
        - {source: Inner/Exit, destination: Exit}
      processGroups:
        - name: Inner
          inputPorts: [{name: Entry}]
          outputPorts: [{name: Exit}]
          processors: [{name: Work, type: Pass, autoTerminatedRelationships: [failure]}]
          connections:
            - {source: Entry, destination: Work}
            - {source: Work, destination: Exit, selectedRelationships: [success]}
";

#[test]
fn items_keep_their_order_through_nested_groups_ports_and_funnels() {
    let mut rig = small_rig();
    rig.start(NESTED);
    let port = rig.processor("Outer/Inner/Exit").identifier;
    rig.node().edit([Edit::Stop(port.clone())]).unwrap();
    rig.feed("In", items(0..2000));
    let in_front = "Outer/Inner/Work → Outer/Inner/Exit";
    eventually("all wait at the stopped port", || rig.connection(in_front).count == 2000);

    rig.restart();
    assert_eq!(rig.processor("Outer/Inner/Exit").state, ProcessorState::Stopped);
    rig.node().edit([Edit::Start(port)]).unwrap();
    eventually("the funnel is held back", || rig.connection("Join → Out").back_pressure);
    assert_eq!(rig.connection("Join → Out").count, 100);
    assert_eq!(rig.drain("Out", 2000), Vec::from_iter(0..2000));
    rig.assert_back_at_baseline();
}

#[test]
fn a_funnel_cannot_be_terminated() {
    let mut rig = small_rig();
    rig.start(NESTED);
    let refusal = rig.node().terminate(&rig.processor("Join").identifier).unwrap_err();
    assert!(matches!(refusal, EditError::NotFound { .. }), "{refusal}");
    assert_eq!(rig.processor("Join").state, ProcessorState::Running);
}

#[test]
fn edits_under_load_lose_and_double_nothing() {
    let (mut rig, limit) = (small_rig(), Arc::new(AtomicU64::new(u64::MAX)));
    define_count(&mut rig, &limit);
    rig.allow_batching("Count");
    rig.set("nifi.queue.backpressure.count", "200");
    let shape = |through_b: bool, tasks: u32, order: &str| {
        let a = format!("A: Pass, concurrentlySchedulableTaskCount: {tasks}");
        let first = format!("In > A, prioritizers: [{order}]");
        match through_b {
            true => {
                flow(&["In: Count", &a, "B: Pass", "Out: Sink"], &[&*first, "A > B", "B > Out"])
            }
            false => flow(&["In: Count", &a, "Out: Sink"], &[&*first, "A > Out"]),
        }
    };
    let reshape = |rig: &Rig, yaml: &str| {
        let options = ApplyOptions { allow_orphans: true, ..Default::default() };
        rig.node().apply(rig.flow(yaml), options).unwrap();
    };
    rig.start(&shape(false, 1, ""));
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let order = ["", "NewestFlowFileFirstPrioritizer"][random.usize(..2)];
        reshape(&rig, &shape(random.bool(), random.u32(1..4), order));
        let id = rig.processor(["In", "A", "Out"][random.usize(..3)]).identifier;
        match random.bool() {
            true => rig.node().terminate(&id).unwrap(),
            false => rig.node().edit([Edit::Stop(id.clone())]).unwrap(),
        }
        rig.node().edit([Edit::Start(id)]).unwrap();
        let delivered = rig.delivered().len();
        eventually("items flow", || rig.delivered().len() > delivered + 20);
    }

    limit.store(0, SeqCst);
    for through_b in [true, false] {
        reshape(&rig, &shape(through_b, 1, ""));
        eventually("the node is idle", || rig.node().is_idle());
    }
    rig.assert_back_at_baseline();
    let stored = rig.session("In").state(stoplog_api::StateScope::Own, "next").unwrap();
    let made = u64::from_be_bytes(stored.unwrap().try_into().unwrap());
    assert!(await_delivery(&rig, made as usize) == Vec::from_iter(0..made));
}

/// A processor of the type `Hang`, which takes items and then waits to be let go.
#[derive(Default)]
struct Hang {
    let_go: AtomicBool,
    outcome: Mutex<Option<Result<(), ProcessError>>>,
}

fn hanging_rig() -> (Rig, Arc<Hang>) {
    let (mut rig, hang) = (small_rig(), Arc::<Hang>::default());
    let shared = Arc::clone(&hang);
    rig.define("Hang", Activation::Input, move |_, session| {
        let flowfiles = session.get_batch(10)?;
        eventually("it is let go", || shared.let_go.load(SeqCst));
        let removed = flowfiles.into_iter().try_for_each(|flowfile| session.remove(flowfile));
        *shared.outcome.lock() = Some(removed.and_then(|()| session.commit()));
        Ok(())
    });
    rig.set("nifi.flowcontroller.graceful.shutdown.period", "50 ms");
    rig.start(&flow(&["In: Door", "Out: Hang"], &["In > Out"]));
    rig.feed("In", items(0..15));
    eventually("it hangs", || rig.connection(QUEUE).queue.taken_items == 10);
    (rig, hang)
}

impl Hang {
    fn assert_fenced(&self) {
        self.let_go.store(true, SeqCst);
        eventually("it returns", || self.outcome.lock().is_some());
        assert!(matches!(*self.outcome.lock(), Some(Err(ProcessError::Terminated))));
    }
}

#[test]
fn terminating_a_hung_processor_returns_its_items_and_fences_it() {
    let (rig, hang) = hanging_rig();
    let id = rig.processor("Out").identifier;
    rig.node().edit([Edit::Stop(id.clone())]).unwrap();
    assert_eq!(rig.processor("Out").state, ProcessorState::Stopping);
    rig.node().terminate(&id).unwrap();
    assert_eq!(rig.processor("Out").state, ProcessorState::Stopped);
    assert_eq!(rig.connection(QUEUE).queue.taken_items, 0);
    hang.assert_fenced();
    rig.apply(&one_queue(""));
    assert_eq!(rig.drain("Out", 15), Vec::from_iter(0..15));
}

#[test]
fn a_hung_processor_is_replaced_after_the_grace_period() {
    let (rig, hang) = hanging_rig();
    rig.apply(&one_queue(""));
    assert_eq!(rig.drain("Out", 15), Vec::from_iter(0..15));
    hang.assert_fenced();
    rig.assert_back_at_baseline();
}

#[test]
fn a_hung_processor_does_not_keep_the_node_from_shutting_down() {
    let (mut rig, hang) = hanging_rig();
    rig.start(&one_queue(""));
    hang.assert_fenced();
    assert_eq!(rig.drain("Out", 15), Vec::from_iter(0..15));
}

#[test]
fn edits_are_all_or_none_and_survive_a_power_cut() {
    let mut rig = small_rig();
    rig.start(&one_queue(""));
    let (source, revision) = (rig.processor("In").identifier, rig.node().revision());
    let dangling = [Edit::Stop(source.clone()), Edit::Remove(rig.processor("Out").identifier)];
    assert!(matches!(rig.node().edit(dangling), Err(EditError::Invalid(_))));
    assert_eq!(rig.node().revision(), revision);
    assert_eq!(rig.processor("In").state, ProcessorState::Running);

    let changed = rig.flow(&one_queue("backPressureObjectThreshold: 7")).into_components();
    rig.node().edit(changed.into_iter().map(Edit::put).chain([Edit::Stop(source)])).unwrap();
    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(rig.connection(QUEUE).max_count, 7);
    assert_eq!(rig.processor("In").state, ProcessorState::Stopped);

    rig.apply(&one_queue(""));
    assert_eq!(rig.connection(QUEUE).max_count, 7, "an unchanged file leaves the edits");
    let other = rig.flow(&one_queue("backPressureObjectThreshold: 8"));
    let refusal = rig.node().apply(other, ApplyOptions::default());
    assert!(matches!(refusal, Err(EditError::WouldDiscardEdits)));
}

#[test]
fn a_second_node_on_one_directory_is_refused_and_changes_nothing() {
    let mut rig = small_rig();
    rig.start(&one_queue(""));
    rig.feed("In", items(0..10));
    let (changes, this) = (Arc::new(Mutex::new(Vec::new())), std::thread::current().id());
    let seen = Arc::clone(&changes);
    rig.disk.set_hook(move |operation| {
        if operation.kind.changes_disk() && std::thread::current().id() == this {
            seen.lock().push(operation.clone());
        }
        Verdict::Proceed
    });
    let mut settings = rig.settings.clone();
    settings.storage_reserve = Some(stoplog_api::DataSize::from_kb(512));
    let refusal = Node::open(settings, rig.registry.clone(), |_| {}).err().unwrap().to_string();
    rig.disk.clear_hook();
    assert!(refusal.contains("/data") && refusal.contains("in use"), "{refusal}");
    changes.lock().retain(|operation| {
        ![OpKind::CreateDirectory, OpKind::SyncDirectory].contains(&operation.kind)
            && !operation.path.ends_with("lock")
    });
    assert_eq!(*changes.lock(), []);
    assert_eq!(rig.drain("Out", 10), Vec::from_iter(0..10));
}
