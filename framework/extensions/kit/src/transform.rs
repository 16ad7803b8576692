//! Processors that take one FlowFile at a time and decide where it goes.

use std::fmt::Display;
use std::sync::Arc;

use stoplog_api::{
    Activation, ComponentContext, FlowFile, LogLevel, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, PropertyDescriptor, RelationshipDescriptor,
};

use crate::{Context, Escaped};

/// The usual relationship for work that is done.
pub const SUCCESS: &str = "success";
/// The usual relationship for work that cannot be done.
pub const FAILURE: &str = "failure";
/// The attribute that says why a FlowFile went to `failure`. The engine uses it too.
pub const REASON_ATTRIBUTE: &str = "stoplog.failure.reason";
const LONGEST_REASON: usize = 1024;

/// Where a FlowFile goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route<'a> {
    /// To this relationship.
    To(&'a str),
    /// To the place that it had in its queue.
    Back,
    /// Out of the flow.
    Nowhere,
}

/// The work of a processor on one FlowFile. The engine may commit many of these together.
pub trait Transform: Sized + Send + Sync + 'static {
    /// Whether a FlowFile that goes to `failure` is penalized.
    const PENALIZES: bool = false;

    /// Reads the properties.
    fn start(context: &Context) -> Result<Self, ProcessError>;

    /// After an error that is [the input's fault](is_input_fault), no other FlowFile may be left
    /// open. This one then goes to `failure`, or is [tried later](try_later) if there is none.
    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError>;

    /// See [`Processor::on_stop`].
    fn stop(&self) {}

    /// The descriptor of a processor that does this.
    fn describe(
        type_name: &'static str,
        description: &'static str,
        declared: &'static [PropertyDescriptor],
        relationships: fn(&[(&str, &str)]) -> Vec<RelationshipDescriptor>,
    ) -> ProcessorDescriptor {
        let can_fail = relationships(&[]).iter().any(|it| it.name == FAILURE);
        ProcessorDescriptor {
            type_name,
            description,
            properties: Properties { declared, dynamic: None },
            relationships,
            activation: Activation::Input,
            supports_batching: true,
            serial: false,
            routes: false,
            start: Arc::new(move |context| {
                let context = Context(context);
                Ok(Box::new(OneAtATime { transform: Self::start(&context)?, context, can_fail }))
            }),
        }
    }
}

struct OneAtATime<T> {
    transform: T,
    context: Context,
    can_fail: bool,
}

impl<T: Transform> Processor for OneAtATime<T> {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let Some(mut flowfile) = session.get()? else { return Ok(()) };
        match self.transform.apply(session, &mut flowfile) {
            Ok(Route::To(relationship)) => session.transfer(flowfile, relationship),
            Ok(Route::Back) => {
                if flowfile.attribute(crate::fragments::PROGRESS).is_some() {
                    self.context.carry_on();
                }
                session.put_back(flowfile)
            }
            Ok(Route::Nowhere) => session.remove(flowfile),
            Err(cause) if !is_input_fault(&cause) => Err(cause),
            Err(cause) if !self.can_fail => try_later(&*self.context, session, flowfile, cause),
            Err(cause) => {
                if T::PENALIZES {
                    session.penalize(&mut flowfile);
                }
                reject(&*self.context, session, flowfile, &cause)
            }
        }
    }

    fn on_stop(&self) {
        self.transform.stop();
    }
}

/// Relationships from their names and descriptions.
pub fn relationships(all: &[(&str, &'static str)]) -> Vec<RelationshipDescriptor> {
    all.iter().map(|(name, about)| RelationshipDescriptor::new(name, about)).collect()
}

/// The error for a FlowFile that is not what the processor needs.
pub fn bad_input(reason: impl ToString) -> ProcessError {
    ProcessError::Failed(reason.to_string())
}

/// Whether the FlowFile is to blame, not the node. What is over a limit is left to the engine,
/// which keeps it as a dead letter where `failure` would drop it.
pub fn is_input_fault(error: &ProcessError) -> bool {
    matches!(error, ProcessError::Failed(_) | ProcessError::Property { .. })
}

/// A FlowFile's identity, for a message.
pub fn uuid(flowfile: &FlowFile) -> &str {
    flowfile.attribute(FlowFile::UUID).unwrap_or_default()
}

/// Sends a FlowFile to `failure`, with the reason in the log and in [`REASON_ATTRIBUTE`].
pub fn reject(
    context: &dyn ComponentContext,
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    cause: &dyn Display,
) -> Result<(), ProcessError> {
    let reason = context.redact(&cause.to_string());
    let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
    let (uuid, shown) = (uuid(&flowfile), Escaped(reason));
    context.log(LogLevel::Error, &format_args!("FlowFile {uuid} goes to failure: {shown}"));
    session.put_attribute(&mut flowfile, REASON_ATTRIBUTE, reason)?;
    session.transfer(flowfile, FAILURE)
}

/// Penalizes and requeues one FlowFile, where an error would do so to its whole batch. If no
/// later try could help, the error is left to the engine, which takes the FlowFile out of the way.
pub fn try_later(
    context: &dyn ComponentContext,
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    cause: ProcessError,
) -> Result<(), ProcessError> {
    if !is_input_fault(&cause) {
        return Err(cause);
    }
    let (uuid, cause) = (uuid(&flowfile), Escaped(cause));
    context.log(LogLevel::Error, &format_args!("FlowFile {uuid} will be tried again: {cause}"));
    session.penalize(&mut flowfile);
    session.requeue(flowfile)
}
