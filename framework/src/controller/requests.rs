//! What callers ask of a running flow beyond plain edits.

use std::collections::HashMap;
use std::sync::Arc;

use stoplog_api::flow::{Component, FlowSnapshot};
use stoplog_versioned_flow::diff::{FlowDiff, diff};
use stoplog_versioned_flow::sensitive::Secrets;

use super::plan::Plan;
use super::topology::Topology;
use super::{Applied, Author, Controller, Demands, Edit, Editor, Flow, Live, Part, edit};
use crate::repository::Transaction;
use crate::{EditError, NodeError};

impl Controller {
    /// Turns the flow into `file`, as an edit. What is new in it is started.
    pub(crate) fn replace<E: From<EditError>>(
        &self,
        author: &Author,
        allow_orphans: bool,
        file: impl FnOnce(Arc<Live>) -> Result<FlowSnapshot, E>,
    ) -> Result<Applied, E> {
        let mut editor = self.begin_edit()?;
        let (file, summary) = (file(self.live())?, "imported a flow".to_owned());
        Ok(self.become_like(&mut editor, file, |_| true, (author, summary), allow_orphans)?)
    }

    /// Makes an earlier version the newest. What returns is started if it was when it left.
    pub(crate) fn roll_back(
        &self,
        version: u32,
        author: &Author,
        allow_orphans: bool,
    ) -> Result<Applied, EditError> {
        let mut editor = self.begin_edit()?;
        let past = self.live().flow.at(version)?;
        let was_started = |it: &Component| past.get(it.identifier()).is_some_and(|it| it.started);
        let origin = (author, format!("rolled back to version {version}"));
        self.become_like(&mut editor, past.snapshot(), was_started, origin, allow_orphans)
    }

    fn become_like(
        &self,
        editor: &mut Editor,
        mut file: FlowSnapshot,
        starts_if_new: impl Fn(&Component) -> bool,
        (author, summary): (&Author, String),
        allow_orphans: bool,
    ) -> Result<Applied, EditError> {
        let mut flow = Flow::clone(&self.live().flow);
        let (_, mut components) =
            self.sealer(editor).file(&mut file, &flow).map_err(NodeError::from)?;
        let (mut edits, applied) = flow.edits_towards(&components, &file);
        // What an operator has stopped stays so.
        let could_run = |part: &Arc<Part>| edit::is_disabled(&part.component) == Some(false);
        components.retain(|it| !flow.get(it.identifier()).is_some_and(could_run));
        components.retain(starts_if_new);
        edits.extend(edit::starts(&components));
        flow.head.edited |= applied != Applied::default();
        flow.head.rest = file;
        let demands = Demands::of_file(summary, &edits, allow_orphans);
        self.commit(editor, flow, edits, author, demands)?;
        Ok(applied)
    }

    /// A secret that was encrypted twice would differ from itself, so equal ones are given one text.
    /// They stay encrypted, which for some is all that marks them as secret.
    pub(crate) fn diff(&self, before: u32, after: u32) -> Result<FlowDiff, EditError> {
        let (flow, registry) = (&self.live().flow, &self.engine.registry);
        let mut versions = [flow.at(before)?.snapshot(), flow.at(after)?.snapshot()];
        let (mut editor, mut texts) = (self.editor.lock(), HashMap::new());
        for version in &mut versions {
            version.rewrite_secrets(registry, &mut |sealed| {
                let text = texts.entry(editor.keyring.open_value(sealed));
                Some(text.or_insert_with(|| sealed.to_owned()).clone())
            });
        }
        drop(editor);
        Ok(diff(&versions[0], &versions[1], registry))
    }

    /// Starts a processor for one trigger. The flow still says that it is stopped.
    pub(crate) fn run_once(&self, identifier: &str) -> Result<(), EditError> {
        let (mut editor, live) = (self.begin_edit()?, self.live());
        let Part { number, ref component, .. } = *Self::at_rest(&live, identifier)?;
        if !self.runs_here(component) {
            let problem = "this node is being offloaded, or the processor is for the primary node";
            return Err(EditError::Invalid(vec![problem.to_owned()]));
        }
        let mut started = Flow::clone(&live.flow);
        started.edit(Edit::Start(identifier.to_owned()), &live.flow, &Author::default())?;
        let (plan, _) = Plan::new(started, &[], &live.recipes, (&mut editor, &self.engine));
        let recipe = plan.recipes.get(identifier).filter(|_| editor.running);
        let Some((run, recipe)) = recipe.and_then(|it| Some((self.new_run(number, it, true)?, it)))
        else {
            let stopped = || vec!["the node is not running its flow".to_owned()];
            let problems = plan.problems.get(identifier).cloned();
            return Err(EditError::Invalid(problems.unwrap_or_else(stopped)));
        };
        Topology::new(&live.flow, &self.engine).wire(number, &run);
        let mut next = Live::clone(&live);
        next.runs.insert(number, (run, Arc::clone(recipe)));
        *self.live.write() = Arc::new(next);
        Ok(())
    }

    /// Removes all the state of a component that is at rest or has left the flow.
    pub(crate) fn clear_state(&self, identifier: &str) -> Result<(), EditError> {
        let (_editor, live) = (self.begin_edit()?, self.live());
        if self.tenure_for(&Self::at_rest(&live, identifier)?.component).is_some() {
            self.engine.clear_shared_state(identifier)?;
        }
        let (repository, mut transaction) = (&self.engine.repository, Transaction::default());
        let mut table = repository.state();
        let keys = table.entries(identifier).map(|it| (it.owner.clone(), it.key.clone()));
        let removals = keys.map(|key| table.stage(&mut transaction, key, None, || 0));
        let removals: Vec<_> = removals.collect();
        if removals.is_empty() {
            return Ok(());
        }
        let position = self.engine.commit(&mut transaction)?;
        removals.into_iter().for_each(|removal| table.install(removal));
        drop(table);
        Ok(repository.journal().sync_to(position).map_err(NodeError::from)?)
    }

    fn at_rest<'a>(live: &'a Live, identifier: &str) -> Result<&'a Part, EditError> {
        let part = live.flow.known(identifier);
        let part = part.ok_or_else(|| edit::not_found("component", identifier))?;
        let is_enabled_service = live.recipes.contains_key(identifier);
        if part.started || is_enabled_service || !live.has_stopped(part) {
            return Err(EditError::Invalid(vec![format!("{} is running", live.flow.label(part))]));
        }
        Ok(part)
    }
}
