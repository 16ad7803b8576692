use stoplog_api::flow::{
    Component, ScheduledState, VersionedControllerService, VersionedProcessor,
};
use stoplog_versioned_flow::validate;

use crate::{ORDERS, parse, types};

/// The sample as the engine holds it.
struct Live(Vec<Component>);

impl Live {
    fn new() -> Self {
        Self(parse(ORDERS).into_components())
    }

    fn named(&mut self, name: &str) -> &mut Component {
        self.0.iter_mut().find(|it| it.name() == name).unwrap()
    }

    fn id(&mut self, name: &str) -> String {
        self.named(name).identifier().to_owned()
    }

    fn processor(&mut self, name: &str) -> &mut VersionedProcessor {
        let Component::Processor(processor) = self.named(name) else { panic!("{name}") };
        processor
    }

    fn keys(&mut self) -> &mut VersionedControllerService {
        let Component::Service(service) = self.named("Site keys") else { panic!("no service") };
        service
    }

    fn move_to(&mut self, name: &str, group: &str) {
        let group = self.id(group);
        self.named(name).set_group_identifier(&group);
    }
}

/// After the edit there are exactly these problems, each given by the name of the component that
/// it invalidates (`None` if it is structural) and a part of its message.
#[track_caller]
fn expect(edit: impl FnOnce(&mut Live), expected: &[(Option<&str>, &str)]) {
    let mut live = Live::new();
    edit(&mut live);
    let problems = validate(&live.0, &Default::default(), &types::registry());
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, (invalid, part)) in problems.iter().zip(expected) {
        assert_eq!(
            problem.invalidates(),
            invalid.map(|name| live.id(name)).as_deref(),
            "{problem}"
        );
        assert!(problem.message.contains(part), "{problem}");
    }
}

#[test]
fn order_does_not_matter() {
    expect(|live| live.0.reverse(), &[]);
}

#[test]
fn what_makes_no_flow_is_structural() {
    expect(|live| live.0.retain(|it| it.name() != "Parked"), &[(None, "is not in the flow")]);
    expect(|live| live.move_to("Parked", "Sort"), &[(None, "it is in another group")]);
    expect(|live| live.0.push(live.0[0].clone()), &[(None, "used twice"), (None, "second root")]);
    expect(
        |live| live.move_to("Parked", "Archive"),
        &[(None, "which does not exist"), (None, "another group")],
    );
    expect(
        |live| live.move_to("Sort", "Sort"),
        &[(None, "inside itself"), (None, "another group"), (None, "another group")],
    );
}

#[test]
fn a_bad_configuration_stops_only_its_processor() {
    let set = |name: &'static str, value: &'static str| {
        move |live: &mut Live| drop(live.processor("Receive").properties.insert(name, value))
    };
    expect(set("Largest Request", "big"), &[(Some("Receive"), "is not a size")]);
    expect(set("Port", "$${port}"), &[(Some("Receive"), "'${port}' is not a whole number")]);
    expect(set("Port", "${port}"), &[]);
    expect(set("Protocols", "ANY"), &[]);
    expect(set("Port", "${#{port}:trim()}"), &[(Some("Receive"), "the parameter 'port'")]);
    expect(|live| drop(live.processor("Archive").properties.insert("Directory", "##{a}")), &[]);
    expect(
        |live| {
            live.processor("Route").annotation_data = Some("<criteria><rules/></criteria>".into())
        },
        &[(Some("Route"), "advanced rules")],
    );
    expect(
        |live| drop(live.processor("Archive").properties.insert("Create Directories", "yes")),
        &[(Some("Archive"), "neither true nor false")],
    );
}

#[test]
fn a_connection_that_does_not_suit_a_processor_stops_that_processor() {
    expect(
        |live| drop(live.processor("Route").properties.remove("urgent")),
        &[(Some("Route"), "has no relationship 'urgent'")],
    );
    expect(
        |live| {
            live.0
                .retain(|it| !matches!(it, Component::Connection(c) if !c.prioritizers.is_empty()))
        },
        &[(Some("Archive"), "needs an incoming connection")],
    );
    expect(
        |live| {
            let Some(Component::Connection(last)) = live.0.last_mut() else { panic!("order") };
            last.selected_relationships.clear();
        },
        &[(Some("Route"), "needs selectedRelationships"), (Some("Route"), "leads nowhere")],
    );
}

#[test]
fn a_disabled_processor_needs_no_valid_configuration() {
    let break_it = |live: &mut Live| live.processor("Archive").type_name = "Unheard".into();
    expect(break_it, &[(Some("Archive"), "no processor type 'Unheard'")]);
    expect(
        |live| {
            break_it(live);
            live.processor("Archive").scheduled_state = ScheduledState::Disabled;
        },
        &[],
    );
}

#[test]
fn a_service_must_be_usable() {
    let user = Some("Receive");
    expect(|live| live.keys().scheduled_state = ScheduledState::Disabled, &[(user, "is disabled")]);
    expect(|live| live.move_to("Site keys", "Sort"), &[(user, "not in this group or above")]);
    expect(
        |live| live.keys().type_name = "MapCache".into(),
        &[(Some("Site keys"), "no property 'Password'"), (user, "is no KeyStore")],
    );
    expect(
        |live| {
            let itself = live.id("Site keys");
            live.keys().properties.insert("Fallback", itself);
        },
        &[(Some("Site keys"), "form a ring"), (Some("Receive"), "form a ring")],
    );
}

#[test]
fn properties_are_judged_together_where_their_values_are_known() {
    let with = |directory: &'static str| {
        move |live: &mut Live| {
            let properties = &mut live.processor("Archive").properties;
            properties.insert("Directory", directory);
            properties.insert("Create Directories", "FALSE");
        }
    };
    expect(with("/new"), &[(Some("Archive"), "'Create Directories' of processor")]);
    expect(with("/new${path}"), &[]);
}
