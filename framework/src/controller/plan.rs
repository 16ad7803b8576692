//! What follows from one revision of a flow: what is wrong with it, and what can run of it.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::flow::{Component, ScheduledState};
use stoplog_versioned_flow::{Binder, Problem, check_context, validate};

use super::recipe::{RecipeBook, Recipes};
use super::sealing::Sealer;
use super::{Editor, Flow, Part};
use crate::engine::Engine;

/// Why each of these components cannot start, by identifier.
pub(crate) type Problems = HashMap<String, Vec<String>>;

pub(super) struct Plan {
    pub(super) flow: Arc<Flow>,
    pub(super) problems: Arc<Problems>,
    /// For the valid components that are started, and the valid services that are not disabled.
    pub(super) recipes: Arc<Recipes>,
}

impl Plan {
    /// The plan, and why the flow does not hold together if it does not. The contexts named in
    /// `checked` must be flawless.
    pub(super) fn new(
        flow: Flow,
        checked: &[String],
        earlier: &Recipes,
        (editor, engine): (&mut Editor, &Engine),
    ) -> (Self, Vec<String>) {
        let registry = &engine.registry;
        let mut sealer = Sealer { keyring: &mut editor.keyring, registry };
        let opened: Vec<_> = flow.present().map(|part| sealer.opened(&part.component)).collect();
        let components = || opened.iter().map(|component| &**component);
        let rest = editor.keyring.opened(&flow.head.rest, registry);
        let surroundings = editor.sources.surroundings(&rest, &engine.settings);

        let checked = checked.iter().filter_map(|name| rest.parameter_contexts.get(name));
        let mut refusals: Vec<_> =
            checked.flat_map(|it| check_context(it, &surroundings)).collect();
        let mut problems = Problems::default();
        let found = (!opened.is_empty()).then(|| validate(components(), &surroundings, registry));
        for problem in found.unwrap_or_default() {
            match problem.invalidates() {
                Some(identifier) => problems.entry(identifier.to_owned()).or_default(),
                None => &mut refusals,
            }
            .push(sentence(&flow, &problem));
        }

        if engine.settings.is_cluster_node {
            super::sharing::add_problems(&flow, &mut problems);
        }
        let mut book = RecipeBook {
            flow: &flow,
            components: components().map(|it| (it.identifier(), it)).collect(),
            binder: Binder::new(components(), &surroundings, registry),
            registry,
            earlier,
            made: Recipes::default(),
        };
        for identifier in flow.present().filter(is_wanted).map(|part| part.component.identifier()) {
            if !problems.contains_key(identifier) {
                book.add(identifier);
            }
        }
        let (problems, recipes) = (Arc::new(problems), Arc::new(book.made));
        (Self { flow: Arc::new(flow), problems, recipes }, refusals)
    }
}

fn is_wanted(part: &&Arc<Part>) -> bool {
    match &part.component {
        Component::Funnel(_) => true,
        Component::Service(service) => service.scheduled_state != ScheduledState::Disabled,
        _ => part.started,
    }
}

fn sentence(flow: &Flow, Problem { component, message, suggestion, .. }: &Problem) -> String {
    let label = flow.known(component).map_or_else(|| component.clone(), |part| flow.label(part));
    match suggestion {
        Some(suggestion) => format!("{label}: {message}; {suggestion}"),
        None => format!("{label}: {message}"),
    }
}
