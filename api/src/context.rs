//! Processors and services, and what the engine offers them while they run.

use std::any::Any;
use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::{FlowFile, Millis, ProcessError, ProcessSession, SizeLimits};

/// A running processor. It is created when the processor starts and dropped when it stops.
pub trait Processor: Send + Sync {
    /// Does one piece of work. The engine commits the session on `Ok`; on an error it rolls the
    /// work back and penalizes what was taken.
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError>;

    /// Stops taking work from outside, and returns when what was under way has been answered.
    fn on_stop(&self) {}
}

/// A controller service: something that processors share, such as a pool or a cache.
pub trait Service: Any + Send + Sync {}

/// A processor's reference to an enabled service.
#[derive(Clone)]
pub struct ServiceHandle {
    identifier: Arc<str>,
    service: Arc<dyn Service>,
}

impl ServiceHandle {
    /// Pairs a service with its identifier in the flow.
    pub fn new(identifier: &str, service: Arc<dyn Service>) -> Self {
        Self { identifier: identifier.into(), service }
    }

    /// The service's identifier in the flow.
    pub fn identifier(&self) -> &str {
        &self.identifier
    }

    /// The service, if it is a `T`.
    pub fn get<T: Service>(&self) -> Option<&T> {
        (&*self.service as &dyn Any).downcast_ref()
    }
}

impl Debug for ServiceHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ServiceHandle").field(&self.identifier).finish()
    }
}

/// Finds a value by its name.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Cow<'a, str>>;

/// What an expression can read.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    /// The FlowFile whose attributes and properties the expression reads.
    pub flowfile: Option<&'a FlowFile>,
    /// Names and values that come before all others, such as `$1` or `field.value`.
    pub values: &'a [(&'a str, &'a str)],
    /// The component's state, for `getStateValue`. Without it that function gives null.
    pub state: Option<Lookup<'a>>,
}

impl<'a> Subject<'a> {
    /// A FlowFile and nothing more.
    pub fn of(flowfile: &'a FlowFile) -> Self {
        Self { flowfile: Some(flowfile), ..Self::default() }
    }
}

impl Debug for Subject<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subject").field("flowfile", &self.flowfile).finish_non_exhaustive()
    }
}

/// A piece of a property's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ValuePart<'a> {
    /// Text that the flow's author wrote.
    Written(&'a str),
    /// The result of an expression.
    Evaluated(Cow<'a, str>),
}

/// A property's value, with any Expression Language in it compiled.
pub trait PropertyValue: Send + Sync {
    /// The value, if it holds no expression.
    fn constant(&self) -> Option<&str>;

    /// The value for one FlowFile, or for none.
    fn evaluate<'a>(
        &'a self,
        flowfile: Option<&'a FlowFile>,
    ) -> Result<Cow<'a, str>, ProcessError> {
        self.evaluate_in(Subject { flowfile, ..Subject::default() })
    }

    /// Like [`evaluate`](Self::evaluate), with further values or with state.
    fn evaluate_in<'a>(&'a self, subject: Subject<'a>) -> Result<Cow<'a, str>, ProcessError>;

    /// The value in pieces, for a processor to which the author's text is syntax, such as a
    /// pattern or a list of arguments, while what expressions give is only data.
    fn parts<'a>(&'a self, subject: Subject<'a>) -> Result<Vec<ValuePart<'a>>, ProcessError>;
}

/// A value without expressions.
impl PropertyValue for String {
    fn constant(&self) -> Option<&str> {
        Some(self)
    }

    fn evaluate_in<'a>(&'a self, _: Subject<'a>) -> Result<Cow<'a, str>, ProcessError> {
        Ok(Cow::Borrowed(self))
    }

    fn parts<'a>(&'a self, _: Subject<'a>) -> Result<Vec<ValuePart<'a>>, ProcessError> {
        Ok(vec![ValuePart::Written(self)])
    }
}

/// How much a message matters to the operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

/// The configuration of one processor or service.
pub trait ComponentContext: Send + Sync {
    /// The component's identifier in the flow.
    fn identifier(&self) -> &str;

    /// A declared property by its current name: the flow's value, or else the default.
    fn property(&self, name: &str) -> Option<Arc<dyn PropertyValue>>;

    /// The properties that the user added, with their names.
    fn dynamic_properties(&self) -> Vec<(String, Arc<dyn PropertyValue>)>;

    /// The processor's [advanced rules](crate::DynamicProperties::rules), if it has any: their
    /// text, and the expressions that its type found in that.
    fn advanced_rules(&self) -> Option<(String, Vec<Arc<dyn PropertyValue>>)> {
        None
    }

    /// The service that a property refers to.
    fn service(&self, property: &str) -> Option<ServiceHandle>;

    /// Tells the operator something, under the component's name.
    fn log(&self, level: LogLevel, message: &dyn Display);

    /// The text with the component's secrets hidden, as they are in its log.
    fn redact(&self, text: &str) -> String {
        text.to_owned()
    }

    /// Like [`property`](Self::property), for one that must have a value.
    fn required(&self, name: &str) -> Result<Arc<dyn PropertyValue>, ProcessError> {
        self.property(name).ok_or_else(|| ProcessError::property(name, "a value is required"))
    }
}

impl dyn ComponentContext + '_ {
    /// A property evaluated without a FlowFile and parsed; `None` if it is not set.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, ProcessError> {
        let Some(property) = self.property(name) else { return Ok(None) };
        let parsed = property.evaluate(None)?.parse();
        parsed.map(Some).map_err(|cause| ProcessError::property(name, cause))
    }

    /// Like `parse`, for a property that must have a value.
    pub fn parse_required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, ProcessError> {
        let parsed = self.required(name)?.evaluate(None)?.parse();
        parsed.map_err(|cause| ProcessError::property(name, cause))
    }
}

/// What the engine offers a processor from its start to its stop.
pub trait ProcessContext: ComponentContext {
    /// Opens a session outside a trigger, for a processor that is driven from outside.
    fn new_session(&self) -> Box<dyn ProcessSession>;

    /// Why the processor should take nothing in just now, such as a full connection. It is cheap
    /// enough to ask for each request.
    fn back_pressure(&self) -> Option<String>;

    /// Whether another component feeds the processor. Even then, a trigger may find no FlowFile.
    fn is_fed(&self) -> bool;

    /// Logs a message that is the processor's work. Unlike [`log`](ComponentContext::log), it
    /// leaves none out when there are many.
    fn log_every(&self, level: LogLevel, message: &dyn Display) {
        self.log(level, message);
    }

    /// Has the processor left alone for its yield duration.
    fn yield_now(&self);

    /// Has the processor left alone for this long.
    fn yield_for(&self, duration: Duration);

    /// Has the processor triggered at this time even if it has no input. Any trigger clears the
    /// request, and the node is not idle while one stands.
    fn wake_at(&self, time: Millis);

    /// Says that this trigger leaves a run unfinished. The next then follows as soon as there is
    /// room, without waiting for the schedule.
    fn carry_on(&self) {}

    /// The node's budget for metadata and state, in bytes, by which a processor sizes its state.
    fn memory_budget(&self) -> u64;

    /// The node's limits on a FlowFile's size.
    fn size_limits(&self) -> SizeLimits;

    /// Where the node keeps its own files, which no processor may take.
    fn node_directories(&self) -> Vec<std::path::PathBuf> {
        Vec::new()
    }

    /// Says in the processor's status what input it has to leave, or with `None` that there is none.
    fn set_left_behind(&self, _what: Option<String>) {}

    /// The host on which listening processors bind.
    fn listen_host(&self) -> &str;

    /// Tells the operator of a URL on which the processor now listens.
    fn announce(&self, url: &str);
}
