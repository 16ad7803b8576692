#![doc = include_str!("../README.md")]

mod attributes;
pub mod codec;
mod configuration;
mod context;
mod descriptor;
mod error;
pub mod flow;
mod flowfile;
pub mod package;
mod registry;
mod session;
mod size_rule;
mod text;
mod units;

pub use attributes::Attributes;
pub use configuration::{Configuration, JointCheck};
pub use context::{
    ComponentContext, LogLevel, Lookup, ProcessContext, Processor, PropertyValue, Service,
    ServiceHandle, Subject, ValuePart,
};
pub use descriptor::{
    Activation, DynamicProperties, ProcessorDescriptor, ProcessorFactory, Properties,
    PropertyDescriptor, PropertyKind, RelationshipDescriptor, RulesReader, ServiceDescriptor,
    ServiceFactory, ValueCheck,
};
pub use error::ProcessError;
pub use flowfile::{ContentClaim, ContentRange, FlowFile, FlowFileRecord, Placement};
pub use registry::ExtensionRegistry;
pub use session::{ContentWriter, DurableCallback, ProcessSession, StateScope, Transit};
pub use size_rule::{SizeLimits, TooLarge};
pub use text::{counted, grouped};
pub use units::{DataSize, TimePeriod, UnitError};

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// The time by the wall clock.
pub fn now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
