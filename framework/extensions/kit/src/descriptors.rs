//! The descriptors of processors that make their own batches.

use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    Activation, ProcessError, ProcessSession, Processor, ProcessorDescriptor, Properties,
    PropertyDescriptor, RelationshipDescriptor,
};

use crate::Context;

type Trigger<P> = fn(&mut P, &mut dyn ProcessSession) -> Result<(), ProcessError>;

struct Serial<P>(Mutex<P>, Trigger<P>);

impl<P: Send> Processor for Serial<P> {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        self.1(&mut self.0.lock(), session)
    }
}

/// The descriptor of a source that looks for data outside, one task at a time.
pub fn poller<P: Send + 'static>(
    type_name: &'static str,
    description: &'static str,
    declared: &'static [PropertyDescriptor],
    relationships: fn(&[(&str, &str)]) -> Vec<RelationshipDescriptor>,
    start: impl Fn(Context) -> Result<P, ProcessError> + Send + Sync + 'static,
    trigger: Trigger<P>,
) -> ProcessorDescriptor {
    let start = move |context| Ok(Serial(Mutex::new(start(context)?), trigger));
    ProcessorDescriptor {
        activation: Activation::Poll,
        serial: true,
        ..unbatched(type_name, description, declared, relationships, start)
    }
}

/// The descriptor of a processor that has input, and whose every trigger is committed at once.
pub fn unbatched<P: Processor + 'static>(
    type_name: &'static str,
    description: &'static str,
    declared: &'static [PropertyDescriptor],
    relationships: fn(&[(&str, &str)]) -> Vec<RelationshipDescriptor>,
    start: impl Fn(Context) -> Result<P, ProcessError> + Send + Sync + 'static,
) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name,
        description,
        properties: Properties { declared, dynamic: None },
        relationships,
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| Ok(Box::new(start(Context(context))?))),
    }
}
