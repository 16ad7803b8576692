//! The contract of a process session.

use std::io::read_to_string;

use stoplog_scenarios::Rig;
use stoplog_storage::sim::Survival;

const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: In, destination: Out, selectedRelationships: [success]}
";

#[test]
fn a_durable_commit_survives_a_power_cut() {
    let mut rig = Rig::new(1);
    rig.start(FLOW);
    let mut session = rig.session("In");
    let mut flowfile = session.create(&[("colour", "red")]).unwrap();
    session.write(&mut flowfile, b"hello").unwrap();
    session.transfer(flowfile, "success").unwrap();
    session.commit_durably().unwrap();

    rig.crash(Survival::Nothing);
    rig.restart();
    let mut session = rig.session("Out");
    let flowfile = session.get().unwrap().unwrap();
    assert_eq!(flowfile.attribute("colour"), Some("red"));
    assert_eq!(read_to_string(session.read(&flowfile).unwrap()).unwrap(), "hello");
}

#[test]
fn a_drained_node_gives_its_space_back() {
    let mut rig = Rig::new(1);
    rig.set("nifi.queue.metadata.heap.swap.budget", "10 KB");
    rig.start(FLOW);
    rig.feed("In", (0..5000).map(stoplog_scenarios::Item::new));
    assert!(rig.swapped("In → Out") > 0);
    assert_eq!(rig.drain("Out", 5000), Vec::from_iter(0..5000));
    rig.assert_back_at_baseline();
}
