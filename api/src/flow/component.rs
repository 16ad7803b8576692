use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    ConnectableComponent, ConnectableType, VersionedConnection, VersionedControllerService,
    VersionedFunnel, VersionedLabel, VersionedPort, VersionedProcessGroup, VersionedProcessor,
};

/// One part of a flow: the unit in which a flow is stored and edited.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum Component {
    /// A group's own settings. Its lists of children are empty.
    Group(VersionedProcessGroup),
    Service(VersionedControllerService),
    Processor(VersionedProcessor),
    InputPort(VersionedPort),
    OutputPort(VersionedPort),
    Funnel(VersionedFunnel),
    Label(VersionedLabel),
    Connection(VersionedConnection),
}

/// Which kind of [`Component`] something is. The order is one in which they can be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum ComponentKind {
    Group,
    Service,
    Processor,
    InputPort,
    OutputPort,
    Funnel,
    Label,
    Connection,
}

/// Evaluates an expression on whichever struct a component holds.
macro_rules! each {
    ($component:expr, $group:ident => $for_group:expr, $part:ident => $for_others:expr) => {
        match $component {
            Component::Group($group) => $for_group,
            Component::Service($part) => $for_others,
            Component::Processor($part) => $for_others,
            Component::InputPort($part) | Component::OutputPort($part) => $for_others,
            Component::Funnel($part) => $for_others,
            Component::Label($part) => $for_others,
            Component::Connection($part) => $for_others,
        }
    };
}

impl Component {
    /// Its identifier, unique in the flow.
    pub fn identifier(&self) -> &str {
        each!(self, group => &group.identifier, part => &part.identifier)
    }

    /// Gives it an identifier.
    pub fn set_identifier(&mut self, identifier: &str) {
        identifier
            .clone_into(each!(self, group => &mut group.identifier, part => &mut part.identifier));
    }

    /// The group that holds it; `None` for the root.
    pub fn group_identifier(&self) -> Option<&str> {
        each!(self, group => group.group_identifier.as_deref(), part => Some(&part.group_identifier))
    }

    /// Puts it in a group.
    pub fn set_group_identifier(&mut self, identifier: &str) {
        each!(
            self,
            group => group.group_identifier = Some(identifier.to_owned()),
            part => identifier.clone_into(&mut part.group_identifier)
        );
    }

    /// Its name, which may be empty.
    pub fn name(&self) -> &str {
        each!(self, group => &group.name, part => &part.name)
    }

    /// What it is.
    pub fn kind(&self) -> ComponentKind {
        match self {
            Self::Group(_) => ComponentKind::Group,
            Self::Service(_) => ComponentKind::Service,
            Self::Processor(_) => ComponentKind::Processor,
            Self::InputPort(_) => ComponentKind::InputPort,
            Self::OutputPort(_) => ComponentKind::OutputPort,
            Self::Funnel(_) => ComponentKind::Funnel,
            Self::Label(_) => ComponentKind::Label,
            Self::Connection(_) => ComponentKind::Connection,
        }
    }

    /// The component as the end of a connection, if it can be one.
    pub fn as_end(&self) -> Option<ConnectableComponent> {
        Some(ConnectableComponent {
            kind: self.kind().connectable()?,
            id: self.identifier().to_owned(),
            group_id: self.group_identifier()?.to_owned(),
        })
    }
}

impl ComponentKind {
    /// What it is as the end of a connection, if it can be one.
    pub fn connectable(self) -> Option<ConnectableType> {
        match self {
            Self::Processor => Some(ConnectableType::Processor),
            Self::InputPort => Some(ConnectableType::InputPort),
            Self::OutputPort => Some(ConnectableType::OutputPort),
            Self::Funnel => Some(ConnectableType::Funnel),
            Self::Group | Self::Service | Self::Label | Self::Connection => None,
        }
    }
}

/// The kind in words, such as `input port`.
impl fmt::Display for ComponentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Group => "process group",
            Self::Service => "controller service",
            Self::Processor => "processor",
            Self::InputPort => "input port",
            Self::OutputPort => "output port",
            Self::Funnel => "funnel",
            Self::Label => "label",
            Self::Connection => "connection",
        })
    }
}
