use std::sync::Arc;
use std::time::{Duration, Instant};

use stoplog_api::{
    Activation, ProcessContext, ProcessError, Processor, ProcessorDescriptor, SizeLimits,
};

use crate::context::Context;
use crate::session::new_record;
use crate::{Conditions, Observed, Output, Setup};

/// Long enough for any loaded machine, and reached only by a test that is failing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Panics unless the text has these words.
#[track_caller]
pub fn assert_has(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

/// One started processor with its incoming queue. Dropping it stops the processor.
///
/// A penalty or a yield is recorded and delays nothing. For services, start it from a [`Setup`].
pub struct TestRunner {
    descriptor: ProcessorDescriptor,
    context: Arc<Context>,
    processor: Option<Box<dyn Processor>>,
}

impl TestRunner {
    /// Starts a processor with these properties, under their current or former names.
    pub fn start(
        descriptor: &ProcessorDescriptor,
        properties: &[(&str, &str)],
    ) -> Result<Self, ProcessError> {
        Self::start_within(SizeLimits::default(), descriptor, properties)
    }

    /// Like [`start`](Self::start), on a node with other size limits.
    pub fn start_within(
        limits: SizeLimits,
        descriptor: &ProcessorDescriptor,
        properties: &[(&str, &str)],
    ) -> Result<Self, ProcessError> {
        let mut setup = Setup::default();
        setup.limits = limits;
        setup.start(descriptor, properties)
    }

    pub(crate) fn new(
        descriptor: &ProcessorDescriptor,
        context: Arc<Context>,
    ) -> Result<Self, ProcessError> {
        let processor = Some((descriptor.start)(context.clone())?);
        Ok(Self { descriptor: descriptor.clone(), context, processor })
    }

    /// Stops the processor.
    pub fn stop(&mut self) {
        if let Some(processor) = self.processor.take() {
            processor.on_stop();
        }
        let node = &mut *self.context.node.lock();
        std::mem::take(&mut node.held)
            .into_values()
            .rev()
            .for_each(|held| node.queue.push_front(held));
    }

    /// Stops the processor and starts a new one on the same queue and state.
    pub fn restart(&mut self) -> Result<(), ProcessError> {
        self.stop();
        self.processor = Some((self.descriptor.start)(self.context.clone())?);
        Ok(())
    }

    /// Adds a FlowFile to the incoming queue.
    pub fn enqueue(&self, attributes: &[(&str, &str)], content: &[u8]) {
        let (mut node, mut record) = (self.context.node.lock(), new_record(attributes));
        record.content = node.store(content);
        let flowfile = node.identify(record);
        node.queue.push_back(flowfile);
    }

    /// Triggers the processor once, then commits its session, or on an error rolls it back.
    pub fn trigger(&self) -> Result<(), ProcessError> {
        let processor = self.processor.as_ref().ok_or(ProcessError::Terminated)?;
        if self.descriptor.activation == Activation::Listen {
            return Err(ProcessError::Misuse("a listener is never triggered".to_owned()));
        }
        {
            let observed = &mut self.context.node.lock().observed;
            (observed.alarm, observed.is_unfinished) = (None, false);
        }
        let mut session = self.context.new_session();
        processor.on_trigger(&mut *session)?;
        session.commit()
    }

    /// Triggers the processor until it commits or holds no more FlowFiles, or fails.
    pub fn run(&self) -> Result<(), ProcessError> {
        let commits = || {
            let node = self.context.node.lock();
            (node.observed.commits.len(), node.held.len())
        };
        loop {
            let before = commits();
            self.trigger()?;
            if commits() == before {
                return Ok(());
            }
        }
    }

    /// Triggers the processor as one time of a slow schedule does: until its run is finished.
    pub fn run_once(&self) -> Result<(), ProcessError> {
        self.trigger()?;
        while self.context.node.lock().observed.is_unfinished {
            self.trigger()?;
        }
        Ok(())
    }

    /// Removes and returns what has been committed to a relationship, in order.
    #[track_caller]
    pub fn take(&self, relationship: &str) -> Vec<Output> {
        let known = &self.context.relationships;
        assert!(known.iter().any(|name| name == relationship), "the relationships are {known:?}");
        self.context.node.lock().outputs.remove(relationship).unwrap_or_default()
    }

    /// Adds a FlowFile and [runs](Self::run) the processor, which must not fail.
    #[track_caller]
    pub fn process(&self, attributes: &[(&str, &str)], content: impl AsRef<[u8]>) -> &Self {
        self.enqueue(attributes, content.as_ref());
        let result = self.run();
        assert!(result.is_ok(), "{result:?}");
        self
    }

    /// Like [`take`](Self::take), for a relationship that must have exactly one FlowFile.
    #[track_caller]
    pub fn take_one(&self, relationship: &str) -> Output {
        let mut outputs = self.take(relationship);
        assert_eq!(outputs.len(), 1, "in {relationship}, after {:?}", self.observed().logs);
        outputs.remove(0)
    }

    /// Like [`take`](Self::take), for just the contents as text.
    #[track_caller]
    pub fn take_texts(&self, relationship: &str) -> Vec<String> {
        self.take(relationship).iter().map(|output| output.text().into_owned()).collect()
    }

    /// Takes the one FlowFile in `failure`, whose `stoplog.failure.reason` must have these words.
    #[track_caller]
    pub fn take_failure(&self, words: &str) -> Output {
        let output = self.take_one("failure");
        let reason = output.attribute("stoplog.failure.reason").unwrap_or_default();
        assert_has(reason, words);
        output
    }

    /// How many FlowFiles wait in the incoming queue, hidden and held ones included.
    pub fn queued(&self) -> usize {
        let node = self.context.node.lock();
        node.queue.len() + node.held.len()
    }

    /// Lets the processor see the FlowFiles that it has hidden in its incoming queue.
    pub fn unhide(&self) {
        let hidden = &mut self.context.node.lock().queue;
        hidden.iter_mut().for_each(|flowfile| flowfile.edit().placement.penalized_until = 0);
    }

    /// What the processor has done so far.
    pub fn observed(&self) -> Observed {
        self.context.node.lock().observed.clone()
    }

    /// What the processor has logged so far, a message on each line.
    pub fn log(&self) -> String {
        self.observed().logs.into_iter().map(|(_, message)| message + "\n").collect()
    }

    /// Waits for work on another thread, and panics if it is not seen within a minute.
    #[track_caller]
    pub fn wait_until(&self, done: impl Fn(&Observed) -> bool) {
        let start = Instant::now();
        while !done(&self.observed()) {
            assert!(start.elapsed() < PATIENCE, "still waiting after {:?}", self.observed());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Changes how the stand-in engine behaves. Held commits become durable once syncs are free.
    pub fn set(&self, change: impl FnOnce(&mut Conditions)) {
        let mut node = self.context.node.lock();
        change(&mut node.conditions);
        if !node.conditions.hold_syncs {
            let synced = std::mem::take(&mut node.awaiting_sync);
            drop(node);
            self.context.changed.notify_all();
            synced.into_iter().for_each(|callback| callback(Ok(())));
        }
    }
}

impl Drop for TestRunner {
    fn drop(&mut self) {
        self.stop();
    }
}
