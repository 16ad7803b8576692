//! What a type of processor or service says about itself.

use std::sync::Arc;

use crate::{ComponentContext, JointCheck, ProcessContext, ProcessError, Processor, Service};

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
    /// The `Port` of a service in the flow that provides this interface. NiFi would connect to it;
    /// here the component is given the service itself.
    PortOf(&'static str),
    /// An option of NiFi's that Stoplog cannot honour, for this reason. Any value but the default
    /// makes the component invalid.
    Unsupported(&'static str),
}

/// Says what is wrong with a value that its [`PropertyKind`] allows.
pub type ValueCheck = fn(&str) -> Result<(), String>;

/// Lists the expressions in a processor's `annotationData`, or says what is wrong with it.
pub type RulesReader = fn(&str) -> Result<Vec<String>, String>;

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
    /// Judges a value that holds no expression, when the flow is validated.
    pub check: Option<ValueCheck>,
    /// Judges it together with the others, once each is valid by itself.
    pub joint_check: Option<JointCheck>,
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
            check: None,
            joint_check: None,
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

    /// Sets [`check`](Self::check).
    pub const fn checked(self, check: ValueCheck) -> Self {
        Self { check: Some(check), ..self }
    }

    /// Sets [`joint_check`](Self::joint_check).
    pub const fn checked_with(self, check: JointCheck) -> Self {
        Self { joint_check: Some(check), ..self }
    }

    /// Whether a flow may use `name` for this property.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.former_names.contains(&name)
    }
}

/// What the properties that a user adds mean.
#[derive(Debug, Clone, Copy)]
pub struct DynamicProperties {
    /// What each one does.
    pub description: &'static str,
    /// Whether the type keeps one that is marked sensitive out of attributes, content and logs.
    pub may_be_sensitive: bool,
    /// Whether `${…}` in their values is evaluated.
    pub expressions: bool,
    /// See [`PropertyDescriptor::check`].
    pub check: Option<ValueCheck>,
    /// See [`PropertyDescriptor::joint_check`].
    pub joint_check: Option<JointCheck>,
    /// For a type that takes more of them, with conditions, from NiFi's advanced editor.
    pub rules: Option<RulesReader>,
}

impl DynamicProperties {
    /// Properties that may hold expressions and cannot be sensitive.
    pub const fn new(description: &'static str) -> Self {
        Self {
            description,
            may_be_sensitive: false,
            expressions: true,
            check: None,
            joint_check: None,
            rules: None,
        }
    }

    /// Properties in a language of their own, which `check` judges, and without expressions.
    pub const fn checked(description: &'static str, check: ValueCheck) -> Self {
        Self { expressions: false, check: Some(check), ..Self::new(description) }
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
    /// How a property that the user added is read.
    pub fn added(&self) -> PropertyDescriptor {
        let it = self.dynamic.unwrap_or(DynamicProperties::new(""));
        PropertyDescriptor {
            sensitive: it.may_be_sensitive,
            expressions: it.expressions,
            check: it.check,
            joint_check: it.joint_check,
            ..PropertyDescriptor::new("", PropertyKind::Text, it.description)
        }
    }

    /// The expressions in a processor's `annotationData`; `None` if the type takes no rules.
    pub fn rule_expressions(&self, annotation_data: &str) -> Option<Result<Vec<String>, String>> {
        Some(self.dynamic?.rules?(annotation_data))
    }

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
