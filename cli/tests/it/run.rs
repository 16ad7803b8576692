//! `stoplog run`.

use crate::place::Place;

#[test]
fn a_flow_with_a_mistake_starts_nothing() {
    let place = Place::new();
    place.write("flow.yaml", "flowContents:\n  processors:\n    - type: GetFiles\n");
    let log = place.run("run flow.yaml", 1);
    assert!(log.contains("flow.yaml:3:13") && log.contains("did you mean 'GetFile'?"), "{log}");
    assert!(!place.path("data").exists());
}
