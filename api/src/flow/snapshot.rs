//! A whole flow, and the way between its tree and its components.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::mem::take;

use serde::{Deserialize, Serialize};

use super::{Component, OtherFields, VersionedProcessGroup};

/// A flow as a file holds it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlowSnapshot {
    /// The root group.
    pub flow_contents: VersionedProcessGroup,
    /// The parameter contexts, by name.
    pub parameter_contexts: BTreeMap<String, VersionedParameterContext>,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// A named set of parameters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedParameterContext {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Its own parameters.
    pub parameters: Vec<VersionedParameter>,
    /// The contexts that supply the rest, the strongest first.
    pub inherited_parameter_contexts: Vec<String>,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

/// A value that properties refer to as `#{name}`. Its `Debug` form hides a sensitive value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VersionedParameter {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Whether its value is a secret.
    pub sensitive: bool,
    /// Its value, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The node's environment variable that holds its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_environment: Option<String>,
    /// The file on the node that holds its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_file: Option<String>,
    /// Fields of NiFi's that this model does not name.
    #[serde(flatten)]
    pub other: OtherFields,
}

impl fmt::Debug for VersionedParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |value| if self.sensitive { "(sensitive)" } else { value };
        f.debug_struct("VersionedParameter")
            .field("name", &self.name)
            .field("value", &self.value.as_deref().map(shown))
            .field("from_environment", &self.from_environment)
            .field("from_file", &self.from_file)
            .finish_non_exhaustive()
    }
}

/// Why a set of components is not one tree.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AssemblyError {
    /// There is not exactly one group without a parent.
    #[error("a flow has one root group, but this has {0}")]
    Roots(usize),
    /// Two components share this identifier.
    #[error("two components have the identifier '{0}'")]
    Duplicate(String),
    /// A component names this group, which is missing or lies inside itself.
    #[error("the process group '{0}' is not part of the flow")]
    Detached(String),
}

impl FlowSnapshot {
    /// Every component, in an order in which they can be added: groups with parents first, then
    /// the other kinds, and connections last. Each is given the identifier of the group that it
    /// was found in. Parameter contexts are not components, and are left behind.
    pub fn into_components(self) -> Vec<Component> {
        let root = VersionedProcessGroup { group_identifier: None, ..self.flow_contents };
        let mut components = vec![Component::Group(root)];
        let mut next = 0;
        while let Some(component) = components.get_mut(next) {
            if let Component::Group(group) = component {
                let children = Vec::from_iter(take_children(group));
                components.extend(children);
            }
            next += 1;
        }
        components.sort_by_key(Component::kind);
        components
    }

    /// Builds the tree again. Components of one kind in one group keep their order.
    pub fn from_components(
        components: impl IntoIterator<Item = Component>,
    ) -> Result<Self, AssemblyError> {
        let mut seen = HashSet::new();
        let mut roots = Vec::new();
        let mut children = HashMap::<String, Vec<Component>>::new();
        for component in components {
            if !seen.insert(component.identifier().to_owned()) {
                return Err(AssemblyError::Duplicate(component.identifier().to_owned()));
            }
            match (component.group_identifier().map(str::to_owned), component) {
                (None, Component::Group(root)) => roots.push(root),
                (group, child) => {
                    children.entry(group.unwrap_or_default()).or_default().push(child)
                }
            }
        }
        let [mut root] = <[_; 1]>::try_from(roots).map_err(|r| AssemblyError::Roots(r.len()))?;
        let mut pending = vec![&mut root];
        while let Some(group) = pending.pop() {
            for child in children.remove(&group.identifier).unwrap_or_default() {
                adopt(group, child);
            }
            pending.extend(&mut group.process_groups);
        }
        match children.into_keys().min() {
            Some(group) => Err(AssemblyError::Detached(group)),
            None => Ok(Self { flow_contents: root, ..Self::default() }),
        }
    }
}

fn take_children(group: &mut VersionedProcessGroup) -> impl Iterator<Item = Component> {
    (take(&mut group.process_groups).into_iter().map(Component::Group))
        .chain(take(&mut group.controller_services).into_iter().map(Component::Service))
        .chain(take(&mut group.processors).into_iter().map(Component::Processor))
        .chain(take(&mut group.input_ports).into_iter().map(Component::InputPort))
        .chain(take(&mut group.output_ports).into_iter().map(Component::OutputPort))
        .chain(take(&mut group.funnels).into_iter().map(Component::Funnel))
        .chain(take(&mut group.labels).into_iter().map(Component::Label))
        .chain(take(&mut group.connections).into_iter().map(Component::Connection))
        .map(|mut child| {
            child.set_group_identifier(&group.identifier);
            child
        })
}

fn adopt(group: &mut VersionedProcessGroup, child: Component) {
    match child {
        Component::Group(child) => group.process_groups.push(child),
        Component::Service(child) => group.controller_services.push(child),
        Component::Processor(child) => group.processors.push(child),
        Component::InputPort(child) => group.input_ports.push(child),
        Component::OutputPort(child) => group.output_ports.push(child),
        Component::Funnel(child) => group.funnels.push(child),
        Component::Label(child) => group.labels.push(child),
        Component::Connection(child) => group.connections.push(child),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::{Prioritizer, VersionedFunnel};
    use crate::{DataSize, TimePeriod};

    const FLOW: &str = r#"{"latest": false, "flowContents": {
        "identifier": "root", "flowFileConcurrency": "UNBOUNDED",
        "connections": [{
            "identifier": "c", "metadataHeapSwapBudget": "1.5 mb", "zIndex": 3,
            "source": {"id": "p", "type": "PROCESSOR", "groupId": "root"},
            "prioritizers": ["PriorityAttributePrioritizer"]
        }],
        "processors": [{
            "identifier": "p", "type": "a.B", "properties": {"z": "007", "unset": null, "a": ""},
            "position": {"x": 268.2286682128906, "y": 1.0715660391465826e-75},
            "style": {"color": "red"}, "yieldDuration": "1500 ms"
        }],
        "processGroups": [
            {"identifier": "g1", "processGroups": [{"identifier": "g2", "labels": [{"identifier": "l"}]}]},
            {"identifier": "g3", "inputPorts": [{"identifier": "i"}], "outputPorts": [{"identifier": "o"}],
             "funnels": [{"identifier": "f2"}, {"identifier": "f1"}], "controllerServices": [{"identifier": "s"}]}
        ]}}"#;

    fn components() -> Vec<Component> {
        serde_json::from_str::<FlowSnapshot>(FLOW).unwrap().into_components()
    }

    #[test]
    fn reads_nifi_names_and_fills_in_defaults() {
        let root = serde_json::from_str::<FlowSnapshot>(FLOW).unwrap().flow_contents;
        let (processor, connection) = (&root.processors[0], &root.connections[0]);
        assert_eq!(Vec::from_iter(processor.properties.iter()), [("z", "007"), ("a", "")]);
        assert_eq!(processor.yield_duration, TimePeriod::from_millis(1500));
        assert_eq!(processor.penalty_duration, TimePeriod::from_secs(30));
        assert_eq!(processor.position.unwrap().y, 1.0715660391465826e-75);
        assert_eq!(Vec::from_iter(processor.other.keys()), ["style"]);
        assert_eq!(connection.metadata_heap_swap_budget, Some(DataSize::from_kb(1536)));
        assert_eq!(connection.back_pressure_object_threshold, None);
        assert_eq!(connection.prioritizers, [Prioritizer::PriorityAttribute]);
        assert!(connection.other.is_empty());
    }

    #[test]
    fn each_component_survives_json() {
        for component in components() {
            let json = serde_json::to_vec(&component).unwrap();
            assert_eq!(serde_json::from_slice::<Component>(&json).unwrap(), component);
        }
    }

    #[test]
    fn components_come_in_an_order_that_can_be_added_and_make_the_same_tree() {
        let components = components();
        let order = Vec::from_iter(components.iter().map(Component::identifier));
        assert_eq!(order, ["root", "g1", "g3", "g2", "s", "p", "i", "o", "f2", "f1", "l", "c"]);
        let flow = FlowSnapshot::from_components(components.clone()).unwrap();
        assert_eq!(flow.into_components(), components);
    }

    #[test]
    fn components_that_are_no_tree_are_refused() {
        let with = |extra| FlowSnapshot::from_components(components().into_iter().chain([extra]));
        let funnel = |identifier: &str, group: &str| {
            let (identifier, group_identifier) = (identifier.into(), group.into());
            Component::Funnel(VersionedFunnel {
                identifier,
                group_identifier,
                ..Default::default()
            })
        };
        assert_eq!(with(funnel("p", "root")), Err(AssemblyError::Duplicate("p".into())));
        assert_eq!(with(funnel("x", "gone")), Err(AssemblyError::Detached("gone".into())));
        assert_eq!(with(Component::Group(Default::default())), Err(AssemblyError::Roots(2)));
    }
}
