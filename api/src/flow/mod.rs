//! The flow model, with NiFi's names and defaults.
//!
//! A [`FlowSnapshot`] is a flow as a tree, the shape of a file. A running node holds the same flow
//! as a set of [`Component`]s, each of which survives a trip through JSON unchanged.
//!
//! ```
//! use stoplog_api::flow::{ComponentKind, FlowSnapshot, VersionedFunnel};
//!
//! let mut flow = FlowSnapshot::default();
//! flow.flow_contents.identifier = "root".into();
//! let funnel = VersionedFunnel { identifier: "parked".into(), ..Default::default() };
//! flow.flow_contents.funnels.push(funnel);
//!
//! let components = flow.into_components();
//! assert_eq!(components[1].kind(), ComponentKind::Funnel);
//! assert_eq!(components[1].group_identifier(), Some("root"));
//! ```

mod choices;
mod component;
mod model;
mod properties;
mod snapshot;

pub use choices::{
    BackoffMechanism, BulletinLevel, Choice, ConnectableType, ExecutionNode,
    LoadBalanceCompression, LoadBalanceStrategy, Prioritizer, ScheduledState, SchedulingStrategy,
    UnknownChoice,
};
pub use component::{Component, ComponentKind};
pub use model::{
    Bundle, ConnectableComponent, OtherFields, Position, VersionedConnection,
    VersionedControllerService, VersionedFunnel, VersionedLabel, VersionedPort,
    VersionedProcessGroup, VersionedProcessor,
};
pub use properties::PropertyValues;
pub use snapshot::{AssemblyError, FlowSnapshot, VersionedParameter, VersionedParameterContext};
