//! The live flow. An edit is checked, made durable, and then what runs is brought in line with it.

mod edit;
mod flow;
mod history;
mod places;
mod plan;
mod recipe;
mod reconcile;
mod requests;
mod sealing;
mod sharing;
mod sources;
mod topology;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use stoplog_api::counted;
use stoplog_api::flow::{Component, FlowSnapshot};

use crate::cluster::Stamp;
use crate::engine::Engine;
use crate::repository::Transaction;
use crate::run::Run;
use crate::scheduler::TaskHandle;
use crate::secrets::Keyring;
use crate::{EditError, NodeError, clock};
pub(crate) use edit::is_disabled;
pub use edit::{Applied, ApplyOptions, Author, Edit};
pub(crate) use flow::Flow;
use flow::Head;
pub use flow::{ContextMark, Part};
pub use history::FlowVersion;
use plan::{Plan, Problems};
use recipe::{Recipe, Recipes};
use sealing::Sealer;
pub(crate) use sharing::is_primary_only;
use sources::Sources;

const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// The flow and what runs of it, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Live {
    pub(crate) flow: Arc<Flow>,
    pub(crate) problems: Arc<Problems>,
    recipes: Arc<Recipes>,
    runs: BTreeMap<u32, (Arc<Run>, Arc<Recipe>)>,
    children: OnceLock<HashMap<String, Vec<Arc<Part>>>>,
}

impl Live {
    /// The parts of each group, by its identifier. The root is under the empty one.
    pub(crate) fn children(&self) -> &HashMap<String, Vec<Arc<Part>>> {
        self.children.get_or_init(|| {
            let mut children = HashMap::<_, Vec<_>>::default();
            for part in self.flow.present() {
                let group = part.component.group_identifier().unwrap_or_default();
                children.entry(group.to_owned()).or_default().push(Arc::clone(part));
            }
            children
        })
    }

    /// One that has been told to stop is given a moment, as it has no task just before its last.
    pub(crate) fn has_stopped(&self, part: &Part) -> bool {
        let patience = if part.started { Duration::ZERO } else { STOP_PATIENCE };
        self.run(part.number).is_none_or(|run| run.await_stop(clock::after(patience)))
    }

    fn plan(&self) -> Plan {
        let Self { flow, problems, recipes, .. } = self;
        Plan { flow: flow.clone(), problems: problems.clone(), recipes: recipes.clone() }
    }

    pub(crate) fn run(&self, number: u32) -> Option<&Arc<Run>> {
        self.runs.get(&number).map(|(run, _)| run)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.runs.values().map(|(run, _)| run)
    }
}

pub(crate) struct Controller {
    engine: Arc<Engine>,
    /// Read without waiting for an edit, which may be waiting for a processor.
    live: RwLock<Arc<Live>>,
    editor: Mutex<Editor>,
}

struct Editor {
    /// Nothing runs before the node is resumed, or after it is shut down.
    running: bool,
    sweepers: HashMap<u32, TaskHandle>,
    keyring: Keyring,
    sources: Sources,
    /// That of the cluster's flow, when this node's was last the same.
    stamp: Option<Stamp>,
    /// The node's tenure as primary and whether it is leaving, as what runs was last made for.
    role: (Option<u64>, bool),
}

/// What a caller's edits must be, beyond holding together. A file is taken as it is.
#[derive(Default)]
struct Demands {
    /// Components that must be valid.
    starts: Vec<String>,
    /// Removed components that must leave nothing behind.
    empty: Vec<String>,
    /// Whether those may leave state, which the caller clears.
    spares_state: bool,
    /// Parameter contexts that must be flawless.
    contexts: Vec<String>,
    /// What the flow's history is to call them.
    summary: Option<String>,
}

impl Demands {
    fn of_file(summary: String, edits: &[Edit], allow_orphans: bool) -> Self {
        let empty = edits.iter().filter_map(|edit| match edit {
            Edit::Remove(identifier) if !allow_orphans => Some(identifier.clone()),
            _ => None,
        });
        Self { empty: empty.collect(), summary: Some(summary), ..Self::default() }
    }
}

impl Controller {
    pub(crate) fn new(engine: Arc<Engine>, stored: Flow) -> Self {
        let (keyring, (sweepers, sources)) = (Keyring::new(&engine.settings), Default::default());
        let (stamp, role) = (None, (None, engine.cluster.is_leaving()));
        let editor = Mutex::new(Editor { running: false, sweepers, keyring, sources, stamp, role });
        let controller = Self { engine, live: RwLock::default(), editor };
        let mut editor = controller.editor.lock();
        let mut flow = controller.under_current_key(&mut editor, stored);
        if !controller.engine.settings.auto_resume {
            let started: Vec<_> = flow.present().filter(|part| part.started).cloned().collect();
            started.iter().for_each(|part| flow.set(Part { started: false, ..Part::clone(part) }));
        }
        let (plan, _) =
            Plan::new(flow, &[], &Recipes::default(), (&mut editor, &controller.engine));
        controller.reconcile(&mut editor, plan);
        drop(editor);
        controller
    }

    fn sealer<'a>(&'a self, editor: &'a mut Editor) -> Sealer<'a> {
        Sealer { keyring: &mut editor.keyring, registry: &self.engine.registry }
    }

    /// Moves the secrets to the current key, and says so if there are some that no key opens.
    fn under_current_key(&self, editor: &mut Editor, stored: Flow) -> Flow {
        let closed = self.sealer(editor).count_closed(&stored);
        if closed > 0 {
            let key = editor.keyring.origin();
            tracing::error!(
                "{closed} of the flow's sensitive values cannot be decrypted with {key}. They are \
                 kept as they are, and what needs them does not start. Set \
                 nifi.sensitive.props.key to the key that they had, or give the values again"
            );
        }
        let renewed = self.sealer(editor).renewed(&stored);
        let renewed = renewed.and_then(|flow| {
            if (&flow.head, &flow.parts, &flow.versions)
                != (&stored.head, &stored.parts, &stored.versions)
            {
                self.store(&flow, &stored)?;
                let key = editor.keyring.origin();
                tracing::info!("the flow's sensitive values are now encrypted with {key}");
            }
            Ok(flow)
        });
        // A node on a full volume must still open, in order to drain.
        renewed.unwrap_or_else(|cause| {
            tracing::warn!("the flow's sensitive values stay under their former key: {cause}");
            stored
        })
    }

    pub(crate) fn live(&self) -> Arc<Live> {
        Arc::clone(&self.live.read())
    }

    /// Lets the started components run, or stops them all and leaves them started in the flow.
    pub(crate) fn set_running(&self, running: bool) {
        let (mut editor, live) = (self.editor.lock(), self.live());
        editor.running = running;
        self.reconcile(&mut editor, live.plan());
        if !running {
            self.await_stops(live.runs());
            live.recipes.values().for_each(|recipe| recipe.disable());
        }
    }

    /// Returns the flow as the edits have left it.
    pub(crate) fn edit<E: From<EditError>>(
        &self,
        author: &Author,
        decide: impl FnOnce(Arc<Live>) -> Result<Vec<Edit>, E>,
    ) -> Result<Arc<Live>, E> {
        let mut editor = self.begin_edit()?;
        self.make(&mut editor, decide(self.live())?, author)?;
        Ok(self.live())
    }

    fn make(
        &self,
        editor: &mut Editor,
        mut edits: Vec<Edit>,
        author: &Author,
    ) -> Result<(), EditError> {
        let mut flow = Flow::clone(&self.live().flow);
        let mut demands = Demands { spares_state: true, ..Demands::default() };
        flow.head.edited |= edits.iter().any(Edit::changes_the_design);
        for edit in &mut edits {
            self.sealer(editor).edit(edit, &flow).map_err(NodeError::from)?;
            match edit {
                Edit::Start(identifier) => demands.starts.push(identifier.clone()),
                Edit::RemoveEmpty(identifier) => demands.empty.push(identifier.clone()),
                Edit::PutParameterContext(context) | Edit::SetParameterContext(context) => {
                    editor.sources.forget(context);
                    demands.contexts.push(context.name.clone());
                }
                _ => {}
            }
        }
        self.commit(editor, flow, edits, author, demands)
    }

    pub(crate) fn apply(
        &self,
        file: FlowSnapshot,
        options: ApplyOptions,
    ) -> Result<Applied, EditError> {
        self.apply_as(self.begin_edit()?, "applied a file", file, options)
    }

    pub(crate) fn apply_first(&self, file: FlowSnapshot) -> Result<bool, EditError> {
        match self.begin_edit()? {
            _ if self.live().flow.head.revision > 0 => Ok(false),
            editor => {
                self.apply_as(editor, "began the flow", file, ApplyOptions::default()).map(|_| true)
            }
        }
    }

    fn apply_as(
        &self,
        mut editor: MutexGuard<'_, Editor>,
        summary: &str,
        mut file: FlowSnapshot,
        options: ApplyOptions,
    ) -> Result<Applied, EditError> {
        let mut flow = Flow::clone(&self.live().flow);
        let (digest, mut components) =
            self.sealer(&mut editor).file(&mut file, &flow).map_err(NodeError::from)?;
        let (mut edits, mut applied) = flow.edits_towards(&components, &file);
        let keeps_edits = flow.head.edited && !options.overwrite_edits;
        if keeps_edits && flow.head.applied.as_ref() == Some(&digest) {
            // The file has not changed, so the edits that were made on the node stand.
            (edits, applied) = Default::default();
            let as_edited = |c: &Component| Some(flow.get(c.identifier())?.component.clone());
            components = components.iter().filter_map(as_edited).collect();
        } else if keeps_edits && applied != Applied::default() {
            return Err(EditError::WouldDiscardEdits);
        } else {
            (flow.head.applied, flow.head.edited, flow.head.rest) = (Some(digest), false, file);
        }
        // One that is invalid is started too, and runs as soon as it has what it lacks.
        edits.extend(edit::starts(&components));
        editor.sources = Sources::default();
        let demands = Demands::of_file(summary.to_owned(), &edits, options.allow_orphans);
        self.commit(&mut editor, flow, edits, &Author::default(), demands)?;
        Ok(applied)
    }

    fn check_nothing_stranded(&self, flow: &Flow, demands: &Demands) -> Result<(), EditError> {
        let parts = demands.empty.iter().filter_map(|identifier| flow.get(identifier));
        let parts = parts.filter(|it| !demands.spares_state || self.engine.queued_anywhere(it) > 0);
        let stranded: Vec<_> = parts.filter_map(|part| self.holdings(flow, part)).collect();
        if stranded.is_empty() { Ok(()) } else { Err(EditError::WouldStrand(stranded)) }
    }

    /// What a part holds that would be left behind without it, in words.
    fn holdings(&self, flow: &Flow, part: &Part) -> Option<String> {
        let (repository, component) = (&self.engine.repository, &part.component);
        let flowfiles = self.engine.queued_anywhere(part);
        let what = match (flowfiles, repository.state().keys(component.identifier())) {
            (0, 0) => return None,
            (0, keys) => format!("{} of state", counted(keys as u64, "key")),
            _ if matches!(component, Component::Connection(_)) => counted(flowfiles, "FlowFile"),
            _ => counted(flowfiles, "dead letter"),
        };
        Some(format!("the {} '{}', which holds {what}", component.kind(), flow.label(part)))
    }

    fn commit(
        &self,
        editor: &mut Editor,
        mut flow: Flow,
        edits: Vec<Edit>,
        author: &Author,
        demands: Demands,
    ) -> Result<(), EditError> {
        let live = self.live();
        let earlier = &*live.flow;
        self.check_nothing_stranded(earlier, &demands)?;
        flow.head.revision += 1;
        edits.into_iter().try_for_each(|edit| flow.edit(edit, earlier, author))?;
        flow.mark_contexts(earlier, author);
        if !editor.running && !self.engine.settings.is_cluster_node {
            // Only now is it certain that nothing is on its way to them, or is held elsewhere.
            let removed = flow.parts.values().filter(|part| part.removed_as.is_some());
            let empty = removed.filter(|part| self.holdings(&flow, part).is_none());
            let empty: Vec<_> = empty.map(|part| part.number).collect();
            empty.into_iter().for_each(|number| flow.forget(number));
        }
        let revision = earlier.head.revision;
        let is_same =
            (Head { revision, ..flow.head.clone() }) == earlier.head && flow.parts == earlier.parts;
        if is_same {
            // Nothing is stored, but a parameter's file may have changed.
            flow = earlier.clone();
        } else {
            flow.note_version(earlier, author, demands.summary.clone())?;
        }
        let (plan, mut refusals) =
            Plan::new(flow, &demands.contexts, &live.recipes, (editor, &self.engine));
        refusals.extend(
            demands.starts.iter().filter_map(|it| plan.problems.get(it)).flatten().cloned(),
        );
        if !refusals.is_empty() {
            return Err(EditError::Invalid(refusals));
        }
        // Until then, more could arrive in what has just been found empty.
        let has_stopped_some = self.stop_feeders(&live, &plan.flow);
        let mut keep = || -> Result<(), EditError> {
            self.engine.cluster.forget_figures();
            self.check_nothing_stranded(earlier, &demands)?;
            if !is_same {
                let stamp = self.publish(editor, &plan.flow)?;
                self.store(&plan.flow, earlier)?;
                editor.stamp = stamp;
            }
            Ok(())
        };
        if let Err(refusal) = keep() {
            if has_stopped_some {
                self.reconcile(editor, live.plan());
            }
            return Err(refusal);
        }
        let running = live.runs().filter(|run| !run.is_stopping_or_stopped());
        let stopped = running.filter_map(|run| plan.problems.get(&*run.identifier)).flatten();
        stopped.for_each(|problem| tracing::warn!("stopped: {problem}"));
        self.reconcile(editor, plan);
        Ok(())
    }

    fn store(&self, flow: &Flow, earlier: &Flow) -> Result<(), NodeError> {
        let mut transaction = Transaction::default();
        flow.write(earlier, &mut transaction)?;
        let position = self.engine.commit(&mut transaction)?;
        Ok(self.engine.repository.journal().sync_to(position)?)
    }
}
