//! What references to parameters and services stand for, and what is said when they do not work.

use std::fmt::Write;

use insta::assert_snapshot;
use stoplog_api::flow::Component;
use stoplog_expression::Template;
use stoplog_versioned_flow::{Binder, Problem, Surroundings, validate};

use crate::{parse, read, types};

const CONTEXTS: &str = "
parameterContexts:
  Site:
    inheritedParameterContexts: [Region, Company]
    parameters:
      - {name: own, value: site}
      - {name: blank}
      - {name: alias, value: '#{deep}'}
      - {name: alias twice, value: '#{alias}'}
      - {name: bait, value: '#{pin}'}
      - {name: name, value: '${filename:toUpper()}'}
      - {name: pin, sensitive: true, value: 4711}
      - {name: word, sensitive: true, value: opensesame}
      - {name: keys, value: Near}
      - {name: outside, fromEnvironment: OUTSIDE}
      - {name: login, fromEnvironment: SINGLE_USER_CREDENTIALS_PASSWORD}
      - {name: both, value: a, fromFile: b}
      - {name: twice, value: a}
      - {name: twice, value: b}
  Region:
    inheritedParameterContexts: [Base]
    parameters: [{name: own, value: region}, {name: first, value: region}, {name: blank, value: x}]
  Company:
    inheritedParameterContexts: [Base]
    parameters: [{name: first, value: company}, {name: deep, value: company}, {name: last, value: company}]
  Base:
    parameters: [{name: deep, value: base}]
  Orphan: {inheritedParameterContexts: [Gone, Base]}
  Ring: {inheritedParameterContexts: [Ring]}
otherFields:
  externalControllerServices: {e1: {identifier: e1, name: Near}, e2: {identifier: e2, name: Far}}
  controllerServices: [{identifier: c1, name: Reports}]
";

/// A flow whose root has these fields beside the service `Near`.
fn flow(context: &str, fields: &str) -> String {
    let service = "controllerServices: {name: Near, identifier: near, type: FileKeys}";
    format!("flowContents: {{parameterContextName: {context}, {service}, {fields}}}{CONTEXTS}")
}

fn processor(type_name: &str, properties: &str, more: &str) -> String {
    let ends = "autoTerminatedRelationships: success";
    format!(
        "processors: {{name: P, type: {type_name}, {ends}, properties: {{{properties}}}, {more}}}"
    )
}

fn problems(text: &str) -> Vec<Problem> {
    let flow = parse(text);
    validate(&flow.clone().into_components(), &Surroundings::of(&flow), &types::registry())
}

/// What the processor `P` is given for a property.
fn value(text: &str, property: &str) -> String {
    assert_eq!(problems(text), []);
    let (flow, registry) = (parse(text), types::registry());
    let (surroundings, components) = (Surroundings::of(&flow), flow.into_components());
    let user = components.iter().find(|it| it.name() == "P").unwrap();
    let bound = Binder::new(&components, &surroundings, &registry).bind(user);
    let Component::Processor(it) = &bound.component else { panic!() };
    let text = it.properties.get(property).unwrap();
    let declared = registry.processor(&it.type_name).unwrap().properties.find(property);
    match declared.is_none_or(|declared| declared.expressions) {
        true => Template::compile_with(text, &bound).unwrap().evaluate(None).unwrap().into_owned(),
        false => text.to_owned(),
    }
}

#[test]
fn own_values_come_first_and_then_each_inherited_context_with_all_that_it_inherits() {
    let stamp = processor("Stamp", "a: '#{own} #{first} #{deep} #{last} [#{blank}]'", "");
    assert_eq!(value(&flow("Site", &stamp), "a"), "site region base company []");
}

#[test]
fn an_alias_goes_one_step_and_never_to_a_secret() {
    let stamp = processor("Stamp", "a: '#{alias} #{alias twice} #{bait}'", "");
    assert_eq!(value(&flow("Site", &stamp), "a"), "base #{deep} #{pin}");
}

#[test]
fn doubled_marks_are_plain_with_or_without_expressions() {
    let listen = processor("Listen", "Port: 1, Headers: '\\Q##{own}###{own}'", "");
    assert_eq!(value(&flow("Site", &listen), "Headers"), "\\Q#{own}#site");
    let stamp = processor("Stamp", "a: '##{own} ${#{own}:toUpper()}'", "");
    assert_eq!(value(&flow("Site", &stamp), "a"), "#{own} SITE");
}

#[test]
fn the_nearest_variable_is_read() {
    let stamp = processor("Stamp", "a: '${near} ${far}'", "");
    let child = format!("processGroups: {{name: G, variables: {{near: inner}}, {stamp}}}");
    let text = flow("Site", &format!("variables: {{near: outer, far: 007}}, {child}"));
    assert_eq!(value(&text, "a"), "inner 007");
}

#[test]
fn a_service_is_found_by_name_identifier_parameter_or_external_name() {
    for reference in ["Near", "near", "'#{keys}'", "e1"] {
        let listen = processor("Listen", &format!("Port: 1, Keys: {reference}"), "");
        assert_eq!(value(&flow("Site", &listen), "Keys"), "near");
    }
}

#[test]
fn messages() {
    let stamp = |value| processor("Stamp", &format!("a: '{value}'"), "");
    let listen = |more| processor("Listen", &format!("Port: 1, {more}"), "");
    let keys = |value| {
        format!(
            "processGroups: {{name: G, parameterContextName: Site, controllerServices: \
                 {{type: FileKeys, properties: {{Password: '{value}'}}}}}}"
        )
    };
    let mut transcript = String::new();
    for (context, fields) in [
        ("Site", stamp("#{frist}")),
        ("Site", format!("processGroups: {{name: G, {}}}", stamp("#{own}"))),
        ("Absent", stamp("#{own}")),
        ("Orphan", stamp("#{deep}")),
        ("Ring", stamp("#{own}")),
        ("Site", stamp("#{pin}")),
        ("Site", stamp("${#{pin}:length()}")),
        ("Site", stamp("#{login}")),
        ("Site", stamp("#{both}")),
        ("Site", stamp("#{twice}")),
        ("Site", processor("Stamp", "a: '#{pin}'", "sensitiveDynamicPropertyNames: a")),
        ("Site", processor("Stamp", "", "schedulingPeriod: '#{own}'")),
        ("Site", processor("Listen", "Port: '#{own}'", "")),
        ("Site", processor("Listen", "Port: '#{blank}'", "")),
        ("Site", listen("Timeout: '#{name}'")),
        ("Site", listen("Keys: e2")),
        ("Site", listen("Keys: c1")),
        ("Site", keys("#{own}")),
        ("Site", keys("#{word}1")),
    ] {
        let text = flow(context, &fields);
        let [problem] = &problems(&text)[..] else { panic!("{fields}: {:#?}", problems(&text)) };
        assert_eq!(read(&text).is_err(), problem.is_mistake);
        let outcome = if problem.is_mistake { "refused" } else { "invalid" };
        writeln!(transcript, "{outcome}: {problem}").unwrap();
    }
    assert_snapshot!(transcript);
}

#[test]
fn a_value_that_only_a_node_can_know_is_taken_on_trust() {
    let listen = processor("Listen", "Port: '#{outside}'", "schedulingPeriod: '#{outside}'");
    assert_eq!(problems(&flow("Site", &listen)), []);
}

fn chain(length: usize, end: &str) -> String {
    let link = |n| format!("{{name: s{n}, type: FileKeys, properties: {{Fallback: s{}}}}},", n + 1);
    let links = String::from_iter((1..length).map(link));
    let listen = processor("Listen", "Port: 1, Keys: s1", "");
    format!("flowContents: {{{listen}, controllerServices: [{links} {{name: s{length}, {end}}}]}}")
}

#[test]
fn what_needs_an_unusable_service_is_invalid_however_far_away() {
    assert_eq!(problems(&chain(32, "type: FileKeys")), []);
    for (length, end, reason) in [
        (3, "type: Unknown", "controller service 's1' is invalid"),
        (3, "type: FileKeys, scheduledState: DISABLED", "controller service 's1' is invalid"),
        (1, "type: FileKeys, scheduledState: DISABLED", "controller service 's1' is disabled"),
        (3, "type: FileKeys, properties: {Fallback: s2}", "services that form a ring"),
        (33, "type: FileKeys", "a chain of more than 32 services"),
    ] {
        let found = problems(&chain(length, end));
        let own = Vec::from_iter(found.iter().filter(|it| it.message.contains("processor 'P'")));
        assert!(own.len() == 1 && own[0].message.contains(reason), "{found:#?}");
    }
}

#[test]
fn parameters_cannot_multiply_a_flow_or_its_work_without_bound() {
    let properties = String::from_iter((0..2000).map(|n| format!("p{n}: '#{{big}}',")));
    let (stamp, big) = (processor("Stamp", &properties, ""), "x".repeat(1 << 20));
    let text = format!(
        "flowContents: {{parameterContextName: A, {stamp}}}
parameterContexts: {{A: {{parameters: {{name: big, value: {big}}}}}}}"
    );
    let found = problems(&text);
    assert_eq!(found.len(), 2000 - 64);
    assert!(found[0].message.ends_with("parameters add more than 64 MB of text to the flow"));

    let link = |n| format!("c{n}: {{inheritedParameterContexts: [c{0}, c{0}]}},", n + 1);
    let (stamp, links) =
        (processor("Stamp", "a: '#{a}'", ""), String::from_iter((0..500).map(link)));
    let text = format!(
        "flowContents: {{parameterContextName: c0, {stamp}}}\nparameterContexts: {{{links}}}"
    );
    assert!(problems(&text)[0].message.ends_with("draws on more than 100 parameter contexts"));
}
