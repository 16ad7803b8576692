//! Whether the properties of a processor or service are what its type asks for.

use std::collections::HashSet;

use stoplog_api::flow::Component;
use stoplog_api::{Configuration, DataSize, PropertyDescriptor, PropertyKind, TimePeriod};
use stoplog_expression::{JavaRegex, Template, parameter_references};

use super::references::{check_port, check_service, constant};
use super::{Flow, Problem};
use crate::index::properties_of;
use crate::sensitive::{Sensitivity, is_encrypted, is_one_reference};
use crate::wording::{Quoted, describe};

/// What is wrong with a value.
pub(super) struct Fault {
    reason: String,
    help: Option<String>,
    is_mistake: bool,
    /// Whether the reason may repeat some of the value.
    quotes: bool,
}

impl<T: std::fmt::Display> From<T> for Fault {
    fn from(reason: T) -> Self {
        Self { reason: reason.to_string(), help: None, is_mistake: true, quotes: false }
    }
}

impl Fault {
    /// Something that the value needs is not there yet.
    pub(super) fn unmet(reason: String) -> Self {
        Self { is_mistake: false, ..reason.into() }
    }

    pub(super) fn other_key(subject: &str) -> Self {
        let help = "set nifi.sensitive.props.key to the key that it had, or give the value again";
        Self::unmet(format!("{subject} is encrypted with another key than the node's"))
            .help(help.to_owned())
    }

    pub(super) fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    pub(super) fn quoting(self) -> Self {
        Self { quotes: true, ..self }
    }

    /// The problem, if `subject` in this field of `user` has this fault.
    pub(super) fn problem(self, user: &Component, field: &'static str, subject: &str) -> Problem {
        let message = format!("{subject} of {}: {}", describe(user), self.reason);
        let problem = Problem::invalid(user, field, message).suggest(self.help);
        Problem { is_mistake: self.is_mistake, ..problem }
    }
}

pub(super) fn check<'a>(flow: &Flow<'a, '_>, user: &'a Component, problems: &mut Vec<Problem>) {
    let Some((values, Some(properties))) = properties_of(user, flow.registry) else { return };
    let problem = |name: &str, message| Problem::invalid(user, "properties", message).about(name);
    let declared = properties.declared.iter().map(|known| known.name);
    let sensitivity = Sensitivity::of(user, flow.registry);
    let added = properties.dynamic.map(|_| properties.added());
    let mut given = HashSet::new();
    let mut misspelt = HashSet::new();
    let earlier_problems = problems.len();
    for (name, value) in values.iter() {
        let known = properties.find(name);
        let Some(descriptor) = known.or(added.as_ref()) else {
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
            _ => {
                let sensitive = sensitivity.is_sensitive(name) || is_encrypted(value);
                check_value(flow, user, descriptor, value, sensitive)
            }
        };
        if let Err(fault) = verdict {
            let subject = format!("property {}", Quoted(name));
            problems.push(fault.problem(user, "properties", &subject).about(name));
        }
    }
    for it in properties.declared.iter().filter(|it| !given.contains(it.name)) {
        if let (PropertyKind::PortOf(interface), Some(port)) = (it.kind, it.default)
            && let Err(fault) = check_port(flow, user, interface, port)
        {
            let subject = format!("property {}", Quoted(it.name));
            problems.push(fault.problem(user, "properties", &subject).about(it.name));
        }
    }
    let required = properties.declared.iter().filter(|it| needs_value(it));
    for PropertyDescriptor { name, sensitive, .. } in required {
        if !given.contains(name) && !misspelt.contains(name) {
            let message = format!("{} needs the property {}", describe(user), Quoted(name));
            // Where any name is allowed, a misspelling looks like a property of the user's.
            let added =
                values.iter().map(|(name, _)| name).filter(|n| properties.find(n).is_none());
            let near = flow.speller.nearest(name, added);
            let help = near.map(|near| format!("is {} a misspelling of it?", Quoted(near)));
            // An export leaves a sensitive value out.
            problems
                .push(Problem { is_mistake: !sensitive, ..problem(name, message).suggest(help) });
        }
    }
    let is_judged = |it: &PropertyDescriptor| it.joint_check.is_some();
    if problems.len() > earlier_problems || !properties.declared.iter().chain(&added).any(is_judged)
    {
        return;
    }
    let known = values.iter().map(|(name, value)| {
        let declared = properties.find(name);
        let expressions = declared.or(added.as_ref()).is_some_and(|it| it.expressions);
        // A fault may quote the value, and an export may leave a parameter without one.
        let text = (!sensitivity.is_sensitive(name) && !is_encrypted(value))
            .then(|| constant(flow, user, value, (expressions, false)).ok().flatten())
            .flatten()
            .filter(|text| !text.is_empty() || value.is_empty());
        (declared.map_or(name, |it| it.name), name, text)
    });
    let known = Vec::from_iter(known);
    let set = Vec::from_iter(known.iter().map(|(name, _, text)| (*name, text.as_deref())));
    for (name, reason) in Configuration::new(properties, &set).faults() {
        let name = known.iter().find(|it| it.0 == name).map_or(name, |(_, written, _)| written);
        let subject = format!("property {}", Quoted(name));
        problems.push(Fault::from(reason).problem(user, "properties", &subject).about(name));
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
    sensitive: bool,
) -> Result<(), Fault> {
    let PropertyDescriptor { expressions, kind, .. } = *descriptor;
    if sensitive && !descriptor.sensitive && !matches!(kind, PropertyKind::Unsupported(_)) {
        return Err("it cannot be sensitive, as this type does not keep it secret".into());
    } else if is_encrypted(value) {
        let is_on_node = flow.binder.surroundings.is_on_node;
        return if is_on_node { Err(Fault::other_key("its value")) } else { Ok(()) };
    } else if sensitive && !is_one_reference(value) && has_references(value, expressions) {
        let reason = "it is sensitive, so it may refer to one parameter and hold nothing else";
        return Err(Fault::from(reason).help("write ##{ for a plain #{".to_owned()));
    }
    let verdict = constant(flow, user, value, (expressions, sensitive));
    let verdict = verdict.and_then(|text| match (text.as_deref(), kind) {
        (text, PropertyKind::Unsupported(reason)) => {
            let default = descriptor.default.unwrap_or_default();
            let fault = Fault::from(format!("it is not supported: {reason}"));
            let fault = fault.help("leave the property out".to_owned());
            if text.is_some_and(|it| it.eq_ignore_ascii_case(default)) {
                Ok(())
            } else {
                Err(fault)
            }
        }
        (None, _) => Ok(()),
        (Some(""), _) if needs_value(descriptor) && value.is_empty() => {
            Err("it must not be empty".into())
        }
        (Some(""), _) if needs_value(descriptor) => {
            Err(Fault::unmet("it is empty once its parameters are filled in".to_owned()))
        }
        (Some(text), PropertyKind::Service(interface)) => {
            check_service(flow, user, interface, text)
        }
        (Some(text), PropertyKind::PortOf(interface)) => check_port(flow, user, interface, text),
        (Some(text), _) => check_constant(flow, descriptor, text).map_err(|fault| {
            // An export may leave any parameter without its value.
            Fault { is_mistake: !text.is_empty() || value.is_empty(), ..fault.quoting() }
        }),
    });
    verdict.map_err(|fault| match fault {
        _ if sensitive && fault.quotes => Fault {
            is_mistake: fault.is_mistake,
            .."its value is not valid, and is too sensitive to show".into()
        },
        Fault { help: None, .. } if !expressions && value.contains("${") => {
            fault.help("this property does not evaluate ${…}".to_owned())
        }
        fault => fault,
    })
}

fn has_references(value: &str, expressions: bool) -> bool {
    match expressions {
        true => !Template::parameter_references(value).is_empty(),
        false => !parameter_references(value).is_empty(),
    }
}

fn check_constant(
    flow: &Flow<'_, '_>,
    property: &PropertyDescriptor,
    value: &str,
) -> Result<(), Fault> {
    let quoted = Quoted(value);
    property.check.map_or(Ok(()), |check| check(value))?;
    match property.kind {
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
        PropertyKind::OneOf(allowed) if !allowed.contains(&value) => {
            let help = flow.speller.help(value, allowed.iter().copied());
            Err(Fault::from(format!("{quoted} is not an allowed value")).help(help))
        }
        _ => Ok(()),
    }
}
