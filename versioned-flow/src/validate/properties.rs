//! Whether the properties of a processor or service are what its type asks for.

use std::collections::{HashMap, HashSet};

use stoplog_api::flow::Component;
use stoplog_api::{DataSize, PropertyDescriptor, PropertyKind, TimePeriod};
use stoplog_expression::{JavaRegex, Template, parameter_references};

use super::{Flow, Problem, is_disabled};
use crate::index::{properties_of, service_references};
use crate::wording::{Quoted, describe, did_you_mean};

/// How a property that the user added is judged.
const DYNAMIC: PropertyDescriptor =
    PropertyDescriptor::new("", PropertyKind::Text, "").expressions();

/// What is wrong with a value.
struct Fault {
    reason: String,
    help: Option<String>,
}

impl<T: std::fmt::Display> From<T> for Fault {
    fn from(reason: T) -> Self {
        Self { reason: reason.to_string(), help: None }
    }
}

pub(super) fn check<'a>(flow: &Flow<'a, '_>, user: &'a Component, problems: &mut Vec<Problem>) {
    let Some((values, Some(properties))) = properties_of(user, flow.registry) else { return };
    let problem = |name: &str, message| Problem::invalid(user, "properties", message).about(name);
    let declared = properties.declared.iter().map(|known| known.name);
    let mut given = HashSet::new();
    let mut misspelt = HashSet::new();
    for (name, value) in values.iter() {
        let known = properties.find(name);
        let Some(descriptor) = known.or(properties.dynamic.map(|_| &DYNAMIC)) else {
            let message = format!("{} has no property {}", describe(user), Quoted(name));
            problems
                .push(problem(name, message).suggest(flow.speller.help(name, declared.clone())));
            misspelt.extend(flow.speller.nearest(name, declared.clone()));
            continue;
        };
        let verdict = match known {
            Some(known) if !given.insert(known.name) => {
                Err(format!("{} is set twice, once under a former name", Quoted(known.name)).into())
            }
            _ => check_value(flow, user, descriptor, value),
        };
        if let Err(Fault { reason, help }) = verdict {
            let message = format!("property {} of {}: {reason}", Quoted(name), describe(user));
            problems.push(problem(name, message).suggest(help));
        }
    }
    for PropertyDescriptor { name, .. } in properties.declared.iter().filter(|it| needs_value(it)) {
        if !given.contains(name) && !misspelt.contains(name) {
            let message = format!("{} needs the property {}", describe(user), Quoted(name));
            // Where any name is allowed, a misspelling looks like a property of the user's.
            let added =
                values.iter().map(|(name, _)| name).filter(|n| properties.find(n).is_none());
            let near = flow.speller.nearest(name, added);
            let help = near.map(|near| format!("is {} a misspelling of it?", Quoted(near)));
            problems.push(problem(name, message).suggest(help));
        }
    }
}

fn needs_value(descriptor: &PropertyDescriptor) -> bool {
    descriptor.required && descriptor.default.is_none()
}

fn check_value<'a>(
    flow: &Flow<'a, '_>,
    user: &'a Component,
    descriptor: &PropertyDescriptor,
    value: &str,
) -> Result<(), Fault> {
    if value.is_empty() && needs_value(descriptor) {
        return Err("it must not be empty".into());
    }
    let verdict = match (parameter_reference(value, descriptor.expressions), descriptor.kind) {
        (_, PropertyKind::Unsupported(reason)) => {
            let is_default = descriptor.default.unwrap_or_default().eq_ignore_ascii_case(value);
            let help = Some("leave the property out".to_owned());
            let reason = format!("it is not supported: {reason}");
            return if is_default { Ok(()) } else { Err(Fault { reason, help }) };
        }
        (Some(reason), _) => Err(reason.into()),
        _ if descriptor.expressions && value.contains("${") => {
            Template::compile(value).map_err(Fault::from).and_then(|template| {
                template
                    .constant()
                    .map_or(Ok(()), |text| check_constant(flow, descriptor.kind, text))
            })
        }
        (_, PropertyKind::Service(interface)) => check_service(flow, user, interface, value),
        (_, kind) => check_constant(flow, kind, value),
    };
    verdict.map_err(|fault| match fault {
        _ if descriptor.sensitive => "its value is not valid, and is too sensitive to show".into(),
        Fault { reason, help: None } if !descriptor.expressions && value.contains("${") => {
            Fault { reason, help: Some("this property does not evaluate ${…}".to_owned()) }
        }
        fault => fault,
    })
}

fn check_constant(flow: &Flow<'_, '_>, kind: PropertyKind, value: &str) -> Result<(), Fault> {
    let quoted = Quoted(value);
    match kind {
        PropertyKind::Boolean
            if !["true", "false"].iter().any(|b| b.eq_ignore_ascii_case(value)) =>
        {
            Err(format!("{quoted} is neither true nor false").into())
        }
        PropertyKind::Integer(min, max)
            if !value.parse().is_ok_and(|n| (min..=max).contains(&n)) =>
        {
            let range = match max {
                i64::MAX => format!("of {min} or more"),
                _ => format!("from {min} to {max}"),
            };
            Err(format!("{quoted} is not a whole number {range}").into())
        }
        PropertyKind::DataSize => Ok(value.parse::<DataSize>().map(drop)?),
        PropertyKind::TimePeriod => Ok(value.parse::<TimePeriod>().map(drop)?),
        PropertyKind::Regex => Ok(JavaRegex::new(value).map(drop)?),
        PropertyKind::OneOf(allowed) if !allowed.contains(&value) => Err(Fault {
            reason: format!("{quoted} is not an allowed value"),
            help: flow.speller.help(value, allowed.iter().copied()),
        }),
        _ => Ok(()),
    }
}

fn check_service<'a>(
    flow: &Flow<'a, '_>,
    user: &'a Component,
    interface: &str,
    value: &str,
) -> Result<(), Fault> {
    let Some(found @ Component::Service(service)) = flow.index.get(value) else {
        let near = flow.speller.nearest(value, flow.services.iter().map(|service| service.name()));
        let reason = format!("there is no service {} in this group or above it", Quoted(value));
        return Err(Fault { reason, help: near.filter(|near| *near != value).map(did_you_mean) });
    };
    let descriptor = flow.registry.service(&service.type_name);
    let reason = if !flow.index.ancestors(user).any(|group| group == service.group_identifier) {
        "is not in this group or above it".to_owned()
    } else if descriptor.is_some_and(|known| !known.provides.contains(&interface)) {
        format!("is no {interface}")
    } else if is_disabled(found) {
        "is disabled".to_owned()
    } else {
        return Ok(());
    };
    Err(format!("{} {reason}", describe(found)).into())
}

/// Why a value cannot be used, if it refers to a parameter.
pub(super) fn parameter_reference(value: &str, expressions: bool) -> Option<String> {
    let name = match expressions {
        true => Template::parameter_references(value).into_iter().next()?,
        false => parameter_references(value).first()?.to_string(),
    };
    Some(format!("it refers to the parameter {}, and parameters are not supported", Quoted(&name)))
}

/// Finds services that can never be enabled, as each waits for another.
pub(super) fn check_service_rings(flow: &Flow<'_, '_>, problems: &mut Vec<Problem>) {
    let mut waiting = HashMap::<&str, usize>::new();
    let mut users = HashMap::<&str, Vec<&str>>::new();
    for service in flow.services.iter().filter(|service| !is_disabled(service)) {
        let Some((values, known)) = properties_of(service, flow.registry) else { continue };
        for (_, needed) in service_references(values, known) {
            *waiting.entry(service.identifier()).or_default() += 1;
            users.entry(needed).or_default().push(service.identifier());
        }
    }
    let mut ready = Vec::from_iter(users.keys().copied().filter(|it| !waiting.contains_key(it)));
    while let Some(service) = ready.pop() {
        for user in users.remove(service).unwrap_or_default() {
            let count = waiting.entry(user).and_modify(|count| *count -= 1).or_default();
            ready.extend((*count == 0).then_some(user));
        }
    }
    for service in &flow.services {
        if waiting.get(service.identifier()).is_some_and(|&count| count > 0) {
            let message = format!("{} depends on services that form a ring", describe(service));
            problems.push(Problem::invalid(service, "properties", message));
        }
    }
}
