//! Checks a flow, wherever it came from.

mod processor;
mod properties;
mod references;
mod structure;
mod unsupported;

use std::fmt;

use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ScheduledState};

pub(crate) use self::unsupported::contents_are_absent;
use crate::index::{Index, bundle_of};
use crate::parameters::{Binder, Surroundings};
use crate::wording::{Quoted, Speller, describe};

/// Something wrong with one component.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// The identifier of the component that holds the mistake.
    pub component: String,
    /// NiFi's name for the field that holds it, such as `properties` or `destination`.
    pub field: &'static str,
    /// The property or relationship within that field, if it is about one.
    pub item: Option<String>,
    /// What is wrong. It never holds a sensitive value.
    pub message: String,
    /// What might put it right.
    pub suggestion: Option<String>,
    /// What follows from it.
    pub effect: Effect,
    /// Whether it is a mistake in the flow, which refuses a file. If not, the component only lacks
    /// something, such as a parameter, a secret or a service, and the rest of the file can run.
    pub is_mistake: bool,
}

/// What a [`Problem`] means for a running flow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// The components do not make a flow, so an edit that causes this must be refused.
    Structural,
    /// The component with this identifier cannot start, but the rest can run. It is the
    /// problem's own component, or a processor at one end of that connection.
    Invalidates(String),
}

impl Problem {
    /// The identifier of the component that cannot start because of it.
    pub fn invalidates(&self) -> Option<&str> {
        match &self.effect {
            Effect::Structural => None,
            Effect::Invalidates(identifier) => Some(identifier),
        }
    }

    fn structural(component: &Component, field: &'static str, message: String) -> Self {
        let component = component.identifier().to_owned();
        let effect = Effect::Structural;
        Self { component, field, item: None, message, suggestion: None, effect, is_mistake: true }
    }

    fn invalid(component: &Component, field: &'static str, message: String) -> Self {
        Self::structural(component, field, message).invalidating(component)
    }

    fn invalidating(self, component: &Component) -> Self {
        Self { effect: Effect::Invalidates(component.identifier().to_owned()), ..self }
    }

    fn about(self, item: &str) -> Self {
        Self { item: Some(item.to_owned()), ..self }
    }

    fn suggest(self, suggestion: impl Into<Option<String>>) -> Self {
        Self { suggestion: suggestion.into(), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(f, "; {suggestion}"))
    }
}

impl std::error::Error for Problem {}

/// Every problem in a whole flow, given as its components in any order.
///
/// A disabled processor, port or service needs no valid configuration. The time taken grows in
/// step with the size of the flow.
pub fn validate<'a>(
    components: impl IntoIterator<Item = &'a Component>,
    surroundings: &Surroundings,
    registry: &ExtensionRegistry,
) -> Vec<Problem> {
    let index = Index::new(components);
    let is_service = |component: &&Component| matches!(component, Component::Service(_));
    let services = index.all.iter().copied().filter(is_service).collect();
    let binder = Binder::new(index.all.iter().copied(), surroundings, registry);
    let flow = Flow { index, binder, registry, services, speller: Speller::default() };
    let mut problems = Vec::new();
    structure::check(&flow, &mut problems);
    let wiring = processor::Wiring::new(&flow);
    for &component in flow.index.all.iter().filter(|component| !is_disabled(component)) {
        match component {
            Component::Processor(it) => {
                processor::check(&flow, &wiring, component, it, &mut problems)
            }
            Component::Service(it) if registry.service(&it.type_name).is_none() => {
                let known = registry.services().iter().map(|known| known.type_name);
                problems.push(flow.unknown_type(component, &it.type_name, known));
            }
            Component::InputPort(port) | Component::OutputPort(port) => {
                problems.extend(no_tasks(component, port.concurrently_schedulable_task_count));
            }
            _ => {}
        }
        properties::check(&flow, component, &mut problems);
        unsupported::check(&flow, component, &mut problems);
    }
    references::check_service_users(&flow, &mut problems);
    problems
}

/// What every check may consult.
struct Flow<'a, 'r> {
    index: Index<'a>,
    binder: Binder<'a>,
    registry: &'r ExtensionRegistry,
    services: Vec<&'a Component>,
    speller: Speller,
}

impl Flow<'_, '_> {
    fn unknown_type(
        &self,
        component: &Component,
        typed: &str,
        known: impl Iterator<Item = &'static str> + Clone,
    ) -> Problem {
        if let Some(feature) = self.registry.missing_feature(typed) {
            let (component_name, typed) = (describe(component), Quoted(typed));
            let message = format!(
                "{component_name} has the type {typed}, which needs a build with the feature {feature}"
            );
            return Problem::invalid(component, "type", message);
        }
        let short = ExtensionRegistry::short_name;
        let is_misspelt = || self.speller.nearest(short(typed), known.clone().map(short)).is_some();
        let message = match typed {
            "" => format!("{} needs a type", describe(component)),
            _ if bundle_of(component).is_some() || (typed.contains('.') && !is_misspelt()) => {
                let (component_name, typed) = (describe(component), Quoted(typed));
                let message =
                    format!("{component_name} has the type {typed}, which is not supported");
                return Problem::invalid(component, "type", message);
            }
            _ => format!("there is no {} type {}", component.kind(), Quoted(typed)),
        };
        let help = self.speller.help(short(typed), known.map(short));
        Problem::invalid(component, "type", message).suggest(help)
    }
}

pub(crate) fn is_disabled(component: &Component) -> bool {
    let state = match component {
        Component::Processor(processor) => processor.scheduled_state,
        Component::Service(service) => service.scheduled_state,
        Component::InputPort(port) | Component::OutputPort(port) => port.scheduled_state,
        _ => return false,
    };
    state == ScheduledState::Disabled
}

fn no_tasks(component: &Component, tasks: u32) -> Option<Problem> {
    (tasks == 0).then(|| {
        let message = format!("{} needs at least one concurrent task", describe(component));
        Problem::invalid(component, "concurrentlySchedulableTaskCount", message)
            .suggest("to keep it from running, set scheduledState: DISABLED".to_owned())
    })
}
