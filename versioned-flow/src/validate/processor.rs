//! Whether a processor is scheduled and connected as its type needs.

use std::collections::{HashMap, HashSet};

use stoplog_api::flow::{Component, VersionedConnection, VersionedProcessor};
use stoplog_api::{Activation, ProcessorDescriptor};

use super::properties::Fault;
use super::references::constant;
use super::{Flow, Problem, no_tasks};
use crate::schedule::{CronSchedule, Schedule, ScheduleError};
use crate::wording::{Quoted, describe};

type Connections<'a> = Vec<(&'a Component, &'a VersionedConnection)>;

/// The connections into and out of each component.
#[derive(Default)]
pub(super) struct Wiring<'a> {
    incoming: HashMap<&'a str, Connections<'a>>,
    outgoing: HashMap<&'a str, Connections<'a>>,
}

impl<'a> Wiring<'a> {
    pub(super) fn new(flow: &Flow<'a, '_>) -> Self {
        let mut wiring = Self::default();
        for &component in &flow.index.all {
            if let Component::Connection(it) = component {
                wiring.incoming.entry(&it.destination.id).or_default().push((component, it));
                wiring.outgoing.entry(&it.source.id).or_default().push((component, it));
            }
        }
        wiring
    }
}

pub(super) fn check(
    flow: &Flow<'_, '_>,
    wiring: &Wiring<'_>,
    component: &Component,
    processor: &VersionedProcessor,
    problems: &mut Vec<Problem>,
) {
    problems.extend(no_tasks(component, processor.concurrently_schedulable_task_count));
    problems.extend(bad_schedule(flow, component, processor));
    let Some(descriptor) = flow.registry.processor(&processor.type_name) else {
        let known = flow.registry.processors().iter().map(|known| known.type_name);
        return problems.push(flow.unknown_type(component, &processor.type_name, known));
    };
    let rules = processor.annotation_data.as_deref().unwrap_or_default();
    if let Err(fault) = check_rules(flow, component, descriptor, rules) {
        problems.push(fault.problem(component, "annotationData", "the advanced rules"));
    }
    let identifier = component.identifier();
    let incoming = wiring.incoming.get(identifier).map_or(&[][..], Vec::as_slice);
    let outgoing = wiring.outgoing.get(identifier).map_or(&[][..], Vec::as_slice);
    check_input(component, descriptor.activation, incoming, problems);
    check_relationships(flow, component, processor, descriptor, outgoing, problems);
}

fn check_rules(
    flow: &Flow<'_, '_>,
    component: &Component,
    descriptor: &ProcessorDescriptor,
    annotation_data: &str,
) -> Result<(), Fault> {
    match descriptor.properties.rule_expressions(annotation_data) {
        Some(expressions) => (expressions?.iter())
            .try_for_each(|text| constant(flow, component, text, (true, false)).map(drop)),
        // Running without them would corrupt data silently.
        None if annotation_data.contains("<rules") => Err("this type takes none".into()),
        None => Ok(()),
    }
}

fn bad_schedule(
    flow: &Flow<'_, '_>,
    component: &Component,
    processor: &VersionedProcessor,
) -> Option<Problem> {
    let fault = match constant(flow, component, &processor.scheduling_period, (false, false)) {
        Err(fault) => fault,
        Ok(period) => {
            let period = period?;
            let cause = Schedule::parse(processor.scheduling_strategy, &period).err()?;
            let is_cron =
                matches!(cause, ScheduleError::Timer(_)) && period.parse::<CronSchedule>().is_ok();
            let help = "for a CRON expression, set schedulingStrategy: CRON_DRIVEN";
            Fault::from(cause).help(is_cron.then(|| help.to_owned()))
        }
    };
    Some(fault.problem(component, "schedulingPeriod", "the schedulingPeriod"))
}

fn check_input(
    component: &Component,
    activation: Activation,
    incoming: &[(&Component, &VersionedConnection)],
    problems: &mut Vec<Problem>,
) {
    match activation {
        Activation::InputOrSchedule => {}
        Activation::Input => {
            if incoming.iter().all(|(_, it)| it.source.id == component.identifier()) {
                let message = format!("{} needs an incoming connection", describe(component));
                problems.push(Problem::invalid(component, "name", message));
            }
        }
        Activation::Poll | Activation::Generate | Activation::Listen => {
            problems.extend(incoming.iter().map(|(connection, _)| {
                let message = format!("{} takes no incoming connection", describe(component));
                Problem::structural(connection, "destination", message).invalidating(component)
            }));
        }
    }
}

fn check_relationships(
    flow: &Flow<'_, '_>,
    component: &Component,
    processor: &VersionedProcessor,
    descriptor: &ProcessorDescriptor,
    outgoing: &[(&Component, &VersionedConnection)],
    problems: &mut Vec<Problem>,
) {
    const SELECTED: &str = "selectedRelationships";
    const RETRIED: &str = "retriedRelationships";
    let current = |name| descriptor.properties.find(name).map_or(name, |known| known.name);
    let lookup = flow.binder.lookup(component);
    let is_plain = |name| descriptor.properties.find(name).is_some_and(|known| !known.expressions);
    let filled_in = processor.properties.iter().map(|(name, value)| {
        (current(name), if is_plain(name) { lookup.fill_in(value) } else { value.into() })
    });
    let filled_in = Vec::from_iter(filled_in);
    let values = filled_in.iter().map(|(name, value)| (*name, &**value));
    let relationships = (descriptor.relationships)(&Vec::from_iter(values));
    let names = relationships.iter().map(|relationship| relationship.name.as_str());
    let known: HashSet<&str> = names.clone().collect();

    let own = [
        (component, "autoTerminatedRelationships", &processor.auto_terminated_relationships),
        (component, RETRIED, &processor.retried_relationships),
    ];
    let selected =
        outgoing.iter().map(|(holder, it)| (*holder, SELECTED, &it.selected_relationships));
    let mut handled = HashSet::new();
    for (holder, field, listed) in own.into_iter().chain(selected) {
        let problem = |message| Problem::structural(holder, field, message).invalidating(component);
        if listed.is_empty() && field == SELECTED {
            let message = format!("a connection from {} needs {SELECTED}", describe(component));
            problems.push(problem(message).suggest(flow.speller.help("", names.clone())));
        }
        let mut seen = HashSet::new();
        for name in listed {
            let mut meant = Some(name.as_str());
            if !known.contains(name.as_str()) {
                // NiFi keeps, and ignores, the names of relationships that a processor once had.
                let is_covered = |meant| listed.iter().take(100).any(|other| other == meant);
                if field != SELECTED
                    && processor.bundle.is_some()
                    && flow.speller.nearest(name, names.clone()).is_none_or(is_covered)
                {
                    continue;
                }
                let message =
                    format!("{} has no relationship {}", describe(component), Quoted(name));
                let help = flow.speller.help(name, names.clone());
                problems.push(problem(message).about(name).suggest(help));
                // One misspelling is one problem, not also a relationship that leads nowhere.
                meant = flow.speller.nearest(name, names.clone());
            } else if !seen.insert(name) {
                let message = format!("the relationship {} is listed twice", Quoted(name));
                problems.push(problem(message).about(name));
            }
            handled.extend(meant.filter(|_| field != RETRIED));
        }
    }
    problems.extend(names.filter(|name| !handled.contains(name)).map(|name| {
        let message =
            format!("the relationship {} of {} leads nowhere", Quoted(name), describe(component));
        let help = "connect it, or list it in autoTerminatedRelationships to drop its FlowFiles";
        Problem::invalid(component, "autoTerminatedRelationships", message)
            .about(name)
            .suggest(help.to_owned())
    }));
}
