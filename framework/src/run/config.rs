//! What the engine needs to know in order to run a processor, a port or a funnel.

use std::sync::Arc;
use std::time::Duration;

use stoplog_api::flow::{BackoffMechanism, Component, VersionedProcessor};
use stoplog_api::{
    Activation, ExtensionRegistry, ProcessError, ProcessSession, Processor, ProcessorFactory,
};
use stoplog_versioned_flow::Schedule;

use crate::monitor::Voice;
use crate::secrets::Redactor;

/// A processor that allows it is triggered for at least this long for one commit.
const LEAST_BATCH_TIME: Duration = Duration::from_millis(5);

pub(crate) struct RunConfig {
    pub(crate) start: Arc<ProcessorFactory>,
    pub(crate) activation: Activation,
    pub(crate) schedule: Schedule,
    pub(crate) tasks: usize,
    /// How long it is triggered again and again for one commit, if it is.
    pub(crate) batch_time: Option<Duration>,
    pub(crate) penalty: Duration,
    pub(crate) yield_duration: Duration,
    /// Each one's name, and whether it is auto-terminated.
    pub(crate) relationships: Vec<(String, bool)>,
    pub(crate) routes: bool,
    pub(crate) retry: Option<RetryPolicy>,
    /// Whether it stops after one trigger, or as soon as it cannot have one.
    pub(crate) once: bool,
    /// The epoch that it was started in, if it runs on a cluster's primary node alone.
    pub(crate) tenure: Option<u64>,
    /// For all its warnings and errors, panics included.
    pub(crate) redactor: Redactor,
    pub(crate) voice: Voice,
}

pub(crate) struct RetryPolicy {
    pub(crate) relationships: Vec<usize>,
    pub(crate) count: u32,
    pub(crate) mechanism: BackoffMechanism,
    pub(crate) longest: Duration,
    /// Counts the attempts, on the FlowFile.
    pub(crate) attribute: String,
}

impl RunConfig {
    /// `None` if the component is of no kind that runs, or is invalid.
    pub(crate) fn of(component: &Component, registry: &ExtensionRegistry) -> Option<Self> {
        match component {
            Component::Processor(processor) => Self::of_processor(processor, registry),
            Component::InputPort(port) | Component::OutputPort(port) => {
                Some(Self::of_relay(port.concurrently_schedulable_task_count))
            }
            Component::Funnel(_) => Some(Self::of_relay(1)),
            _ => None,
        }
    }

    pub(crate) fn for_one_trigger(self) -> Self {
        let schedule = Schedule::Timer(Duration::ZERO);
        Self { once: true, schedule, tasks: 1, batch_time: None, ..self }
    }

    fn of_processor(processor: &VersionedProcessor, registry: &ExtensionRegistry) -> Option<Self> {
        let descriptor = registry.processor(&processor.type_name)?;
        let schedule = Schedule::of(processor).ok()?;
        let properties: Vec<_> = processor.properties.iter().collect();
        let relationships = (descriptor.relationships)(&properties).into_iter().map(|known| {
            let auto_terminated = processor.auto_terminated_relationships.contains(&known.name);
            (known.name, auto_terminated)
        });
        let relationships: Vec<_> = relationships.collect();
        let is_retried =
            |place: &usize| processor.retried_relationships.contains(&relationships[*place].0);
        let retried: Vec<_> = (0..relationships.len()).filter(is_retried).collect();
        let unpaced = matches!(schedule, Schedule::Timer(period) if period.is_zero());
        let batch_time = Duration::from_millis(processor.run_duration_millis).max(LEAST_BATCH_TIME);
        let tasks = processor.concurrently_schedulable_task_count.max(1) as usize;
        Some(Self {
            start: Arc::clone(&descriptor.start),
            activation: descriptor.activation,
            schedule,
            tasks: if descriptor.serial { 1 } else { tasks },
            batch_time: (descriptor.supports_batching && unpaced).then_some(batch_time),
            penalty: processor.penalty_duration.duration(),
            yield_duration: processor.yield_duration.duration(),
            relationships,
            routes: descriptor.routes,
            once: false,
            tenure: None,
            retry: (!retried.is_empty()).then(|| RetryPolicy {
                relationships: retried,
                count: processor.retry_count,
                mechanism: processor.backoff_mechanism,
                longest: processor.max_backoff_period.duration(),
                attribute: format!("retryCount.{}", processor.identifier),
            }),
            redactor: Redactor::default(),
            voice: Voice::default(),
        })
    }

    fn of_relay(tasks: u32) -> Self {
        let defaults = VersionedProcessor::default();
        Self {
            start: Arc::new(|_| Ok(Box::new(Relay))),
            activation: Activation::Input,
            schedule: Schedule::Timer(Duration::ZERO),
            tasks: tasks.max(1) as usize,
            batch_time: None,
            penalty: defaults.penalty_duration.duration(),
            yield_duration: defaults.yield_duration.duration(),
            relationships: vec![(String::new(), false)],
            routes: false,
            retry: None,
            once: false,
            tenure: None,
            redactor: Redactor::default(),
            voice: Voice::default(),
        }
    }
}

/// A port or a funnel.
struct Relay;

impl Processor for Relay {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        session.get_batch(1000)?.into_iter().try_for_each(|flowfile| session.transfer(flowfile, ""))
    }
}
