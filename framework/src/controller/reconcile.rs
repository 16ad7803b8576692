//! Bringing what runs in line with the flow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use stoplog_api::ProcessError;
use stoplog_api::flow::Component;

use super::topology::{Topology, connection_settings};
use super::{Controller, Editor, Flow, Live, Part, Plan, Recipe};
use crate::clock;
use crate::connection::Sweeper;
use crate::monitor::Voice;
use crate::run::{Run, RunConfig};

/// How long an edit waits to see whether the processors that it starts come up.
const START_PATIENCE: Duration = Duration::from_secs(2);

impl Controller {
    pub(super) fn reconcile(&self, editor: &mut Editor, Plan { flow, problems, recipes }: Plan) {
        let (engine, earlier) = (&self.engine, self.live());
        self.stop_feeders(&earlier, &flow);
        let runnable =
            flow.present().filter(|it| editor.running && it.component.as_end().is_some());
        let runnable = runnable.filter(|part| self.runs_here(&part.component));
        let recipe = |part: &Part| recipes.get(part.component.identifier()).cloned();
        let wanted = runnable.filter_map(|part| Some((part.number, recipe(part)?)));
        let wanted: BTreeMap<_, _> = wanted.collect();

        // One that is only stopped may take its time. One that is replaced or removed may not.
        let mut runs = earlier.runs.clone();
        let outdated = runs.extract_if(.., |number, (run, recipe)| {
            let current = match run.config.once {
                true => editor.running && flow.parts.get(number) == earlier.flow.parts.get(number),
                false => wanted.get(number).is_some_and(|it| Arc::ptr_eq(it, recipe)),
            } && !run.is_stopping_or_stopped()
                && run.config.tenure == self.tenure_for(&recipe.bound.component);
            if !current {
                run.stop();
            }
            !current && (wanted.contains_key(number) || !flow.has(*number))
        });
        let outdated: Vec<_> = outdated.map(|(_, (run, _))| run).collect();
        self.await_stops(outdated.iter());
        for (identifier, recipe) in earlier.recipes.iter() {
            if !recipes.get(identifier).is_some_and(|it| Arc::ptr_eq(it, recipe)) {
                recipe.disable();
            }
        }
        self.configure_connections(editor, &flow);
        engine.spread(editor.running);
        if editor.running {
            engine.repository.provenance().set_retention(flow.retentions());
            let longest = engine.settings.provenance_max_time;
            for (group, _) in flow.retentions().filter(|(_, time)| *time > longest.duration()) {
                tracing::warn!(
                    "{}: its provenanceRetention is cut to {longest}, which is \
                     nifi.provenance.repository.max.storage.time",
                    flow.place(group).component.name
                );
            }
        }

        let mut started = Vec::new();
        for (number, recipe) in wanted.into_iter().filter(|(number, _)| !runs.contains_key(number))
        {
            started.extend(self.new_run(number, &recipe, false).map(|run| (number, (run, recipe))));
        }
        runs.extend(started.iter().cloned());
        let topology = Topology::new(&flow, engine);
        for (number, (run, _)) in runs.iter().filter(|(_, (run, _))| !run.is_stopping_or_stopped())
        {
            topology.wire(*number, run);
        }
        *self.live.write() = Arc::new(Live { flow, problems, recipes, runs, ..Live::default() });
        let deadline = clock::after(START_PATIENCE);
        started.iter().for_each(|(_, (run, _))| run.await_start(deadline));
    }

    /// Stops what `next` removes, and the sources of the connections that it removes, so that
    /// nothing more is committed to any of those. Returns whether any had not stopped already.
    pub(super) fn stop_feeders(&self, live: &Live, next: &Flow) -> bool {
        let feeders = live.runs.iter().filter(|(number, (run, _))| {
            let feeds = || run.wiring().outputs.iter().any(|output| !next.has(output.number()));
            (!next.has(**number) || feeds()) && !run.await_stop(Instant::now())
        });
        let feeders: Vec<_> = feeders.map(|(_, (run, _))| run).collect();
        feeders.iter().for_each(|run| run.stop());
        self.await_stops(feeders.iter().copied());
        !feeders.is_empty()
    }

    fn configure_connections(&self, editor: &mut Editor, flow: &Flow) {
        let engine = &self.engine;
        let has_queue = |part: &&Arc<Part>| {
            matches!(part.component, Component::Connection(_) | Component::Processor(_))
        };
        for part in flow.parts.values().filter(has_queue) {
            let settings = connection_settings(flow, part, &engine.settings);
            let (connection, expires) = (engine.connection(part.number), settings.queue.expiration);
            if *connection.settings() != settings {
                connection.configure(settings);
            }
            if editor.running && expires.is_some() {
                let sweeper = || Arc::new(Sweeper { engine: Arc::clone(engine), connection });
                let add = || engine.scheduler.add(sweeper(), 1);
                editor.sweepers.entry(part.number).or_insert_with(add).wake();
            }
        }
    }

    pub(super) fn new_run(
        &self,
        number: u32,
        recipe: &Arc<Recipe>,
        once: bool,
    ) -> Option<Arc<Run>> {
        let component = &recipe.bound.component;
        let mut config = RunConfig::of(component, &self.engine.registry)?;
        if once {
            config = config.for_one_trigger();
        }
        config.start = recipe.redactor.guard(config.start);
        config.redactor = recipe.redactor.clone();
        config.voice = Voice::of(component, &self.engine.monitor.board);
        let (engine, own) = (self.engine.clone(), recipe.clone());
        let tenure = self.tenure_for(component);
        config.tenure = tenure;
        let configure = Box::new(move || {
            if let Some(epoch) = tenure {
                let taken = engine.take_over_state(own.bound.component.identifier(), epoch);
                taken.map_err(|cause| ProcessError::Failed(cause.to_string()))?;
            }
            own.configure(&engine)
        });
        let names = (number, component.identifier(), recipe.label.clone());
        Some(Run::new(&self.engine, names, config, configure))
    }

    /// Gives runs that have been told to stop the grace period, and terminates those that hang.
    pub(super) fn await_stops<'a>(&self, runs: impl Iterator<Item = &'a Arc<Run>>) {
        let grace = self.engine.settings.shutdown_grace;
        let deadline = clock::after(grace.duration());
        for run in runs.filter(|run| !run.await_stop(deadline)) {
            let label = run.label();
            tracing::warn!("{label} has not stopped within {grace}; its work is rolled back");
            run.terminate();
        }
    }
}
