//! The live flow. An edit is checked, made durable, and then what runs is brought in line with it.

mod edit;
mod flow;
mod reconcile;
mod services;
mod topology;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use stoplog_api::flow::{Component, FlowSnapshot};
use stoplog_versioned_flow::Problem;

use crate::engine::Engine;
use crate::repository::Transaction;
use crate::run::Run;
use crate::scheduler::TaskHandle;
use crate::{EditError, NodeError};
pub(crate) use edit::is_disabled;
pub use edit::{Applied, ApplyOptions, Edit};
use flow::Head;
pub(crate) use flow::{Flow, Part};
use services::{Recipe, Services};

/// Why each of these components cannot start, by identifier.
type Problems = HashMap<String, Vec<String>>;

/// The flow and what runs of it, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Live {
    pub(crate) flow: Arc<Flow>,
    pub(crate) problems: Arc<Problems>,
    runs: BTreeMap<u32, (Arc<Run>, Arc<Recipe>)>,
}

impl Live {
    pub(crate) fn run(&self, number: u32) -> Option<&Arc<Run>> {
        self.runs.get(&number).map(|(run, _)| run)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.values().map(|(run, _)| run)
    }
}

pub(crate) struct Controller {
    engine: Arc<Engine>,
    services: Arc<Services>,
    /// Read without waiting for an edit, which may be waiting for a processor.
    live: RwLock<Arc<Live>>,
    editor: Mutex<Editor>,
}

#[derive(Default)]
struct Editor {
    /// Nothing runs before the node is resumed, or after it is shut down.
    running: bool,
    sweepers: HashMap<u32, TaskHandle>,
}

impl Controller {
    pub(crate) fn new(engine: Arc<Engine>, mut flow: Flow) -> Self {
        if !engine.settings.auto_resume {
            let started: Vec<_> = flow.present().filter(|part| part.started).cloned().collect();
            started.iter().for_each(|part| flow.set(Part { started: false, ..Part::clone(part) }));
        }
        let problems = describe(&flow, &validate(&flow, &engine));
        let (services, live, editor) = Default::default();
        let controller = Self { engine, services, live, editor };
        controller.reconcile(&mut controller.editor.lock(), Arc::new(flow), Arc::new(problems));
        controller
    }

    pub(crate) fn live(&self) -> Arc<Live> {
        Arc::clone(&self.live.read())
    }

    /// Lets the started components run, or stops them all and leaves them started in the flow.
    pub(crate) fn set_running(&self, running: bool) {
        let (mut editor, live) = (self.editor.lock(), self.live());
        editor.running = running;
        self.reconcile(&mut editor, Arc::clone(&live.flow), Arc::clone(&live.problems));
        if !running {
            self.await_stops(live.runs());
        }
    }

    pub(crate) fn edit(&self, edits: Vec<Edit>) -> Result<(), EditError> {
        let mut editor = self.editor.lock();
        let mut flow = Flow::clone(&self.live().flow);
        flow.head.edited |= edits.iter().any(Edit::changes_the_design);
        self.commit(&mut editor, flow, edits)
    }

    pub(crate) fn apply(
        &self,
        mut file: FlowSnapshot,
        options: ApplyOptions,
    ) -> Result<Applied, EditError> {
        let (mut editor, live) = (self.editor.lock(), self.live());
        let (mut flow, digest) = (Flow::clone(&live.flow), Some(edit::digest(&file)));
        let flow_contents = std::mem::take(&mut file.flow_contents);
        let mut components = FlowSnapshot { flow_contents, ..Default::default() }.into_components();
        let (mut edits, mut applied) = flow.edits_towards(&components);
        if flow.head.applied == digest && flow.head.edited && !options.overwrite_edits {
            // The file has not changed, so the edits that were made on the node stand.
            (edits, applied) = Default::default();
            let as_edited = |c: &Component| Some(flow.get(c.identifier())?.component.clone());
            components = components.iter().filter_map(as_edited).collect();
            components.retain(|component| !live.problems.contains_key(component.identifier()));
        } else if flow.head.edited && !edits.is_empty() && !options.overwrite_edits {
            return Err(EditError::WouldDiscardEdits);
        } else {
            (flow.head.applied, flow.head.edited, flow.head.rest) = (digest, false, file);
        }
        let stranded = edits.iter().filter_map(|edit| match edit {
            Edit::Remove(identifier) => self.holdings(&flow, flow.get(identifier)?),
            _ => None,
        });
        let stranded: Vec<_> = stranded.collect();
        if !stranded.is_empty() && !options.allow_orphans {
            return Err(EditError::WouldStrand(stranded));
        }
        edits.extend(edit::starts(&components));
        self.commit(&mut editor, flow, edits)?;
        Ok(applied)
    }

    /// What a part holds that would be left behind without it, in words.
    fn holdings(&self, flow: &Flow, part: &Part) -> Option<String> {
        let (repository, component) = (&self.engine.repository, &part.component);
        let flowfiles = repository.queued(part.number);
        let what = match (flowfiles, repository.state().keys(component.identifier())) {
            (0, 0) => return None,
            (0, keys) => format!("{keys} keys of state"),
            _ if matches!(component, Component::Connection(_)) => format!("{flowfiles} FlowFiles"),
            _ => format!("{flowfiles} dead letters"),
        };
        Some(format!("the {} '{}', which holds {what}", component.kind(), flow.label(part)))
    }

    fn commit(
        &self,
        editor: &mut Editor,
        mut flow: Flow,
        edits: Vec<Edit>,
    ) -> Result<(), EditError> {
        let earlier = Arc::clone(&self.live().flow);
        flow.head.revision += 1;
        let mut to_start = Vec::new();
        for edit in edits {
            if let Edit::Start(identifier) = &edit {
                to_start.push(identifier.clone());
            }
            flow.edit(edit, &earlier)?;
        }
        let found = validate(&flow, &self.engine);
        let problems = describe(&flow, &found);
        let structural = found.iter().filter(|problem| problem.is_structural());
        let mut refusals: Vec<_> = structural.map(|problem| sentence(&flow, problem)).collect();
        refusals.extend(to_start.iter().filter_map(|id| problems.get(id)).flatten().cloned());
        if !refusals.is_empty() {
            return Err(EditError::Invalid(refusals));
        }
        if !editor.running {
            // Only now is it certain that no process session has anything on its way to them.
            let removed = flow.parts.values().filter(|part| part.removed_as.is_some());
            let empty = removed.filter(|part| self.holdings(&flow, part).is_none());
            let empty: Vec<_> = empty.map(|part| part.number).collect();
            empty.into_iter().for_each(|number| flow.forget(number));
        }

        let revision = earlier.head.revision;
        if (Head { revision, ..flow.head.clone() }) == earlier.head && flow.parts == earlier.parts {
            return Ok(());
        }
        let mut transaction = Transaction::default();
        flow.write(&earlier, &mut transaction)?;
        let position = self.engine.commit(&mut transaction)?;
        self.engine.repository.journal().sync_to(position).map_err(NodeError::from)?;
        self.reconcile(editor, Arc::new(flow), Arc::new(problems));
        Ok(())
    }
}

fn validate(flow: &Flow, engine: &Engine) -> Vec<Problem> {
    if flow.present().next().is_none() {
        return Vec::new();
    }
    // The engine fills in no parameters.
    let surroundings = stoplog_versioned_flow::Surroundings::default();
    let components = flow.present().map(|part| &part.component);
    stoplog_versioned_flow::validate(components, &surroundings, &engine.registry)
}

fn describe(flow: &Flow, problems: &[Problem]) -> Problems {
    let mut by_component = Problems::default();
    for problem in problems {
        if let Some(identifier) = problem.invalidates() {
            by_component.entry(identifier.to_owned()).or_default().push(sentence(flow, problem));
        }
    }
    by_component
}

fn sentence(flow: &Flow, Problem { component, message, suggestion, .. }: &Problem) -> String {
    let label = flow.known(component).map_or_else(|| component.clone(), |part| flow.label(part));
    match suggestion {
        Some(suggestion) => format!("{label}: {message}; {suggestion}"),
        None => format!("{label}: {message}"),
    }
}
