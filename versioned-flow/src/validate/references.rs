//! Whether the parameters and services that a component refers to can be used.

use std::collections::{HashMap, HashSet};

use stoplog_api::flow::Component;
use stoplog_api::{PropertyDescriptor, PropertyKind};
use stoplog_expression::{Template, substitute_parameters};

use super::properties::Fault;
use super::{Flow, Problem, is_disabled};
use crate::index::properties_of;
use crate::names::Found;
use crate::parameters::{Definition, Lookup, Outsider, Value};
use crate::wording::{Quoted, describe, did_you_mean};

/// The most services that may each need the next. They are enabled one inside another.
const LONGEST_CHAIN: usize = 32;

/// A value with its parameters filled in; `None` if it is known only when it is used.
pub(super) fn constant(
    flow: &Flow<'_, '_>,
    user: &Component,
    value: &str,
    (expressions, sensitive): (bool, bool),
) -> Result<Option<String>, Fault> {
    let lookup = flow.binder.lookup(user);
    let filled_in = match expressions && (value.contains("${") || value.contains("#{")) {
        true => Template::compile_with(value, &lookup).map(|it| it.constant().map(str::to_owned)),
        false => substitute_parameters(value, &lookup).map(|text| Some(text.into_owned())),
    };
    let mut is_known = true;
    for (name, found) in lookup.used.borrow().iter() {
        let found = found.ok_or_else(|| undefined(flow, &lookup, name))?;
        check_parameter(name, found, sensitive)?;
        flow.binder.exhaustion().map_or(Ok(()), Err)?;
        is_known &= found.value != Value::Unknown;
    }
    if is_known { filled_in.map_err(|cause| Fault::from(cause).quoting()) } else { Ok(None) }
}

fn undefined(flow: &Flow<'_, '_>, lookup: &Lookup<'_>, name: &str) -> Fault {
    let reason = format!("the parameter {} is not defined", Quoted(name));
    let Some(lineage) = lookup.lineage else {
        let help = "set parameterContextName on its own group: a parent's is not inherited";
        return Fault::unmet(reason).help(help.to_owned());
    };
    match &lineage.flaw {
        Some(flaw) => Fault::unmet(format!("{reason}: {flaw}")),
        None => Fault::unmet(format!("{reason} in {}", Quoted(lineage.name)))
            .help(flow.speller.nearest(name, lineage.names()).map(did_you_mean)),
    }
}

fn check_parameter(name: &str, found: &Definition, sensitive: bool) -> Result<(), Fault> {
    let parameter = format!("the parameter {}", Quoted(name));
    Err(match &found.value {
        _ if found.sensitive && !sensitive => {
            format!("{parameter} is sensitive, so only a sensitive property may use it").into()
        }
        _ if sensitive && !found.sensitive => {
            Fault::from(format!("it is sensitive, but {parameter} is not"))
                .help("give the parameter sensitive: true".to_owned())
        }
        Value::Unavailable(reason) => Fault::unmet(format!("{parameter} {reason}")),
        Value::Sealed => Fault::other_key(&parameter),
        // Exports leave these values out, and an empty password is not what anyone meant.
        Value::Unset if sensitive => Fault::unmet(format!("{parameter} has no value"))
            .help("give it a value, fromEnvironment or fromFile".to_owned()),
        Value::Text(_) | Value::Unset | Value::Unknown => return Ok(()),
    })
}

pub(super) fn check_service<'a>(
    flow: &Flow<'a, '_>,
    user: &'a Component,
    interface: &str,
    value: &str,
) -> Result<(), Fault> {
    let (found, service) = match flow.binder.service(user, value) {
        Found::One(found @ Component::Service(service)) => (found, service),
        Found::Several(first, _) => {
            let reason = format!("{} is the name of more than one service", Quoted(first.name()));
            return Err(Fault::from(reason).help("refer to it by its identifier".to_owned()));
        }
        _ => return Err(missing_service(flow, value)),
    };
    let descriptor = flow.registry.service(&service.type_name);
    let described = describe(found);
    if !flow.index.ancestors(user).any(|group| group == service.group_identifier) {
        Err(format!("{described} is not in this group or above it").into())
    } else if descriptor.is_some_and(|known| !known.provides.contains(&interface)) {
        Err(format!("{described} is no {interface}").into())
    } else if is_disabled(found) {
        Err(Fault::unmet(format!("{described} is disabled")))
    } else {
        Ok(())
    }
}

pub(super) fn check_port<'a>(
    flow: &Flow<'a, '_>,
    user: &'a Component,
    interface: &'static str,
    port: &str,
) -> Result<(), Fault> {
    let (found, port) =
        (flow.binder.referred_to(user, PropertyKind::PortOf(interface), port), Quoted(port));
    match found {
        Found::One(_) => Ok(()),
        Found::Several(..) => Err(format!("more than one {interface} has the port {port}").into()),
        _ => Err(Fault::unmet(format!("no {interface} in this flow has the port {port}"))
            .help(format!("add a {interface} service; one outside the node cannot be used"))),
    }
}

fn missing_service(flow: &Flow<'_, '_>, value: &str) -> Fault {
    if let Some(Outsider { name, is_controller_level }) =
        flow.binder.surroundings.outsiders.get(value)
    {
        let place = match is_controller_level {
            true => "at the controller level, where no group can use it",
            false => "external to this flow",
        };
        let help = "add a service of that name to this group or one above it".to_owned();
        return Fault::unmet(format!("the service {} is {place}", Quoted(name))).help(help);
    }
    let near = flow.speller.nearest(value, flow.services.iter().map(|service| service.name()));
    Fault::from(format!("there is no service {} in this group or above it", Quoted(value)))
        .help(near.filter(|near| *near != value).map(did_you_mean))
}

/// The services that a component needs, each with the property that names it.
fn needs<'a>(flow: &Flow<'a, '_>, user: &'a Component) -> Vec<(&'a str, &'a Component)> {
    let Some((values, Some(known))) = properties_of(user, flow.registry) else { return Vec::new() };
    let is_unset = |it: &&PropertyDescriptor| !values.iter().any(|(name, _)| it.is_named(name));
    let defaults =
        known.declared.iter().filter(is_unset).filter_map(|it| Some((it.name, it.default?)));
    let needed = values.iter().chain(defaults).filter_map(|(name, value)| {
        let kind @ (PropertyKind::Service(_) | PropertyKind::PortOf(_)) = known.find(name)?.kind
        else {
            return None;
        };
        match flow.binder.referred_to(user, kind, &flow.binder.lookup(user).fill_in(value)) {
            Found::One(service) if !is_disabled(service) => Some((name, service)),
            _ => None,
        }
    });
    needed.collect()
}

/// Finds what cannot start because a service that it needs cannot, given all other problems.
pub(super) fn check_service_users(flow: &Flow<'_, '_>, problems: &mut Vec<Problem>) {
    let mut invalid: HashSet<String> =
        problems.iter().filter_map(Problem::invalidates).map(str::to_owned).collect();
    let enabled = flow.index.all.iter().filter(|user| !is_disabled(user));
    let all = Vec::from_iter(enabled.map(|&user| (user, needs(flow, user))));
    let mut waiting = Vec::from_iter(all.iter().map(|(_, needed)| needed.len()));
    let mut users = HashMap::<&str, Vec<usize>>::new();
    for (place, (_, needed)) in all.iter().enumerate() {
        needed.iter().for_each(|(_, it)| users.entry(it.identifier()).or_default().push(place));
    }
    // Each is looked at after all that it needs, so those in or behind a ring never are.
    let mut ready = Vec::from_iter((0..all.len()).filter(|&place| waiting[place] == 0));
    let mut depths = vec![0; all.len()];
    let unmet = |user, (property, service): &(&str, &Component)| {
        let (name, service) = (Quoted(property), describe(service));
        let message = format!("property {name} of {}: {service} is invalid", describe(user));
        Problem {
            is_mistake: false,
            ..Problem::invalid(user, "properties", message).about(property)
        }
    };
    while let Some(place) = ready.pop() {
        let (user, needed) = &all[place];
        let before = problems.len();
        let lacking = needed.iter().filter(|(_, service)| invalid.contains(service.identifier()));
        let is_news = |_: &_| !invalid.contains(user.identifier());
        problems.extend(lacking.filter(is_news).map(|need| unmet(user, need)));
        if depths[place] > LONGEST_CHAIN && problems.len() == before {
            let message =
                format!("{} needs a chain of more than {LONGEST_CHAIN} services", describe(user));
            problems.push(Problem::invalid(user, "properties", message));
        }
        invalid.extend((problems.len() > before).then(|| user.identifier().to_owned()));
        for next in users.remove(user.identifier()).unwrap_or_default() {
            depths[next] = depths[next].max(depths[place] + 1);
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
    }
    for ((user, _), _) in all.iter().zip(waiting).filter(|(_, count)| *count > 0) {
        let message = format!("{} depends on services that form a ring", describe(user));
        let is_mistake = matches!(user, Component::Service(_));
        problems.push(Problem { is_mistake, ..Problem::invalid(user, "properties", message) });
    }
}
