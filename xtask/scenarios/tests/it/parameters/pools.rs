//! Controller services.

use stoplog_api::flow::{Component, ScheduledState};
use stoplog_framework::{Edit, ProcessorState};

use super::{Site, client, flow, pool};

fn site() -> Site {
    let mut site = Site::new();
    let clients = [client("a", "Pool: outer"), client("b", "pool-service: outer")];
    let pools = [pool("outer", "host-name: o, Pool: inner"), pool("inner", "Host: i")];
    site.rig.start(&flow(&clients, &pools, ""));
    assert_eq!(site.started(), ["a: (o (i))", "b: (o (i))", "inner: i", "outer: o (i)"]);
    site
}

fn set_state(site: &Site, service: &str, state: ScheduledState) {
    site.change(service, |service| {
        let Component::Service(service) = service else { panic!() };
        service.scheduled_state = state;
    });
}

#[test]
fn a_service_outlives_its_users_and_ends_with_the_node() {
    let mut site = site();
    site.rig.node().edit(["a", "b"].map(|it| Edit::Stop(it.into()))).unwrap();
    site.history();
    site.rig.node().edit([Edit::Start("a".into())]).unwrap();
    assert_eq!(site.history(), ["a: (o (i))"]);
    site.rig.node().shut_down().unwrap();
    let mut ended = site.history();
    ended.sort();
    assert_eq!(ended, ["a ends", "inner ends", "outer ends"]);
    site.rig.stop();
}

#[test]
fn a_changed_service_ends_before_its_successor_starts_and_spares_those_below_it() {
    let site = site();
    site.set_property("outer", "Host", "new");
    let history = site.history();
    assert_eq!(history[2..4], ["outer ends", "outer: new (i)"]);
    assert_eq!(history.len(), 6, "{history:?}");
    site.set_property("inner", "Host", "j");
    assert_eq!(site.started(), ["a: (new (j))", "b: (new (j))", "inner: j", "outer: new (j)"]);
}

#[test]
fn users_wait_while_a_service_below_them_is_disabled_invalid_or_in_a_ring() {
    let site = site();
    set_state(&site, "inner", ScheduledState::Disabled);
    assert!(site.invalidity("a").contains("controller service 'outer' is invalid"));
    set_state(&site, "inner", ScheduledState::Enabled);
    assert_eq!(site.started().len(), 4);
    site.set_property("inner", "Secure", "perhaps");
    assert!(site.invalidity("b").contains("controller service 'outer' is invalid"));
    site.set_property("inner", "Pool", "outer");
    assert!(site.invalidity("b").contains("ring"));
    assert_eq!(site.started(), [""; 0]);
}

#[test]
fn an_edit_may_use_former_names_and_name_the_nearest_service() {
    let mut site = Site::new();
    site.rig.start(
        "
flowContents:
  controllerServices: [{name: Main, type: Pool, identifier: far, properties: {Host: far}}]
  processGroups:
    - name: G
      controllerServices: [{name: Main, type: Pool, identifier: near, properties: {Host: near}}]
      processors: [{name: c, identifier: c, type: Client}]
    - name: Beside
      controllerServices: [{name: Other, type: Pool, identifier: beside}]",
    );
    site.started();
    site.set_property("c", "pool-service", "Main");
    assert_eq!(site.started(), ["c: (near)", "near: near"]);
    site.set_property("c", "pool-service", "far");
    assert_eq!(site.started(), ["c: (far)", "far: far"]);
    site.set_property("c", "pool-service", "beside");
    assert!(site.invalidity("G/c").contains("'Other' is not in this group or above it"));
}

#[test]
fn a_service_that_cannot_be_enabled_is_named_and_holds_up_only_its_users() {
    let mut site = Site::new();
    let clients = [client("user", "Pool: pool"), client("other", "Host: h")];
    site.rig.start(&flow(&clients, &[pool("pool", "Host: refusing")], ""));
    assert_eq!(site.started(), ["other: h"]);
    let user = site.rig.processor("user");
    assert_eq!(user.state, ProcessorState::FailedToStart);
    assert!(user.problem.unwrap().contains("service pool: cannot log in"));
    site.set_property("pool", "Host", "willing");
    assert_eq!(site.started(), ["pool: willing", "user: (willing)"]);
}
