//! What a type of processor or service says about itself.

use std::sync::Arc;

use crate::{ComponentContext, ProcessContext, ProcessError, Processor, Service};

/// What a property's value must be. A value that holds an expression is judged when it is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PropertyKind {
    /// Any text.
    Text,
    /// `true` or `false`, in any case. The component is given it in lower case.
    Boolean,
    /// A whole number from the first bound to the second.
    Integer(i64, i64),
    /// A size such as `10 MB`.
    DataSize,
    /// A period such as `30 sec`.
    TimePeriod,
    /// A Java regular expression.
    Regex,
    /// One of these values.
    OneOf(&'static [&'static str]),
    /// The name or identifier of a service that provides this interface.
    Service(&'static str),
    /// An option of NiFi's that Stoplog cannot honour, for this reason. Any value but the default
    /// makes the component invalid.
    Unsupported(&'static str),
}

/// One property of a processor or service.
#[derive(Debug, Clone, Copy)]
pub struct PropertyDescriptor {
    /// NiFi's current name for it.
    pub name: &'static str,
    /// Names that older flows use.
    pub former_names: &'static [&'static str],
    /// What it does.
    pub description: &'static str,
    /// What its value must be.
    pub kind: PropertyKind,
    /// Its value where the flow gives none.
    pub default: Option<&'static str>,
    /// Whether it must have a value.
    pub required: bool,
    /// Whether `${…}` in its value is evaluated.
    pub expressions: bool,
    /// Whether its value is a secret.
    pub sensitive: bool,
}

impl PropertyDescriptor {
    /// An optional property with no default.
    pub const fn new(name: &'static str, kind: PropertyKind, description: &'static str) -> Self {
        Self {
            name,
            former_names: &[],
            description,
            kind,
            default: None,
            required: false,
            expressions: false,
            sensitive: false,
        }
    }

    /// Sets [`required`](Self::required).
    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Sets [`default`](Self::default).
    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    /// Sets [`former_names`](Self::former_names).
    pub const fn formerly(self, former_names: &'static [&'static str]) -> Self {
        Self { former_names, ..self }
    }

    /// Sets [`expressions`](Self::expressions).
    pub const fn expressions(self) -> Self {
        Self { expressions: true, ..self }
    }

    /// Sets [`sensitive`](Self::sensitive).
    pub const fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    /// Whether a flow may use `name` for this property.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.former_names.contains(&name)
    }
}

/// What the properties that a user adds mean. Their values may hold expressions.
#[derive(Debug, Clone, Copy)]
pub struct DynamicProperties {
    /// What each one does.
    pub description: &'static str,
    /// Whether the type keeps one that is marked sensitive out of attributes, content and logs.
    pub may_be_sensitive: bool,
}

impl DynamicProperties {
    /// Properties that cannot be sensitive.
    pub const fn new(description: &'static str) -> Self {
        Self { description, may_be_sensitive: false }
    }
}

/// All properties of a type.
#[derive(Debug, Clone, Copy)]
pub struct Properties {
    /// Those that the type declares.
    pub declared: &'static [PropertyDescriptor],
    /// Whether the user may add more.
    pub dynamic: Option<DynamicProperties>,
}

impl Properties {
    /// The declared property with this current or former name.
    pub fn find(&self, name: &str) -> Option<&'static PropertyDescriptor> {
        self.declared.iter().find(|property| property.is_named(name))
    }
}

/// One way out of a processor.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RelationshipDescriptor {
    /// The name that connections select.
    pub name: String,
    /// Which FlowFiles go there.
    pub description: &'static str,
}

impl RelationshipDescriptor {
    /// A relationship.
    pub fn new(name: &str, description: &'static str) -> Self {
        Self { name: name.to_owned(), description }
    }
}

/// What makes a processor run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// FlowFiles arriving. It needs an incoming connection.
    Input,
    /// FlowFiles arriving if another component feeds it, and otherwise its schedule.
    InputOrSchedule,
    /// Its schedule, to look for data outside. It takes no incoming connection.
    Poll,
    /// Its schedule, to make data up, so it never runs dry. It takes no incoming connection.
    Generate,
    /// Requests from outside. It opens its own sessions, is never triggered, and takes no
    /// incoming connection.
    Listen,
}

/// Starts a processor.
pub type ProcessorFactory =
    dyn Fn(Arc<dyn ProcessContext>) -> Result<Box<dyn Processor>, ProcessError> + Send + Sync;

/// Enables a service.
pub type ServiceFactory =
    dyn Fn(Arc<dyn ComponentContext>) -> Result<Arc<dyn Service>, ProcessError> + Send + Sync;

/// A type of processor.
#[derive(Clone)]
pub struct ProcessorDescriptor {
    /// NiFi's full class name, such as `org.apache.nifi.processors.standard.PutFile`.
    pub type_name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its properties.
    pub properties: Properties,
    /// Its relationships, given the names and values of the properties that the flow sets.
    pub relationships: fn(&[(&str, &str)]) -> Vec<RelationshipDescriptor>,
    /// What makes it run.
    pub activation: Activation,
    /// Whether the engine may trigger it many times for one commit.
    pub supports_batching: bool,
    /// Whether only one task may run at a time, whatever the flow asks for.
    pub serial: bool,
    /// Whether choosing a relationship is its job. Provenance then records a ROUTE, even where it
    /// also notes its choice in an attribute.
    pub routes: bool,
    /// Starts one.
    pub start: Arc<ProcessorFactory>,
}

/// A type of controller service.
#[derive(Clone)]
pub struct ServiceDescriptor {
    /// NiFi's full class name.
    pub type_name: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Its properties.
    pub properties: Properties,
    /// The interfaces that [`PropertyKind::Service`] can ask of it.
    pub provides: &'static [&'static str],
    /// Enables one.
    pub enable: Arc<ServiceFactory>,
}
