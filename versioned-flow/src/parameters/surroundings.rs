//! What a flow has beside its components, and what a node adds to that.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value as Json;
use stoplog_api::flow::{FlowSnapshot, VersionedParameter};
use stoplog_expression::{ParameterValue, is_node_credential};

use crate::sensitive::is_encrypted;
use crate::wording::Quoted;

/// A flow's parameter contexts, and the names of the services that lie outside it.
#[derive(Default)]
pub struct Surroundings {
    pub(super) contexts: HashMap<String, Context>,
    /// By identifier.
    pub(crate) outsiders: HashMap<String, Outsider>,
    /// Away from a node, values that are encrypted or come from outside are taken on trust.
    pub(crate) is_on_node: bool,
}

/// Where on a node a parameter's value is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// In the environment variable of this name.
    Environment(String),
    /// In the file with this path.
    File(String),
}

pub(super) struct Context {
    pub parameters: BTreeMap<String, Definition>,
    pub inherited: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Definition {
    pub sensitive: bool,
    pub value: Value,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    Text(Arc<str>),
    /// NiFi reads it as empty.
    Unset,
    /// Only a node can know it.
    Unknown,
    /// It cannot be had. The text goes on from "the parameter".
    Unavailable(String),
    /// The node's key does not open it.
    Sealed,
}

/// A service that a NiFi flow refers to but does not hold in any group.
pub(crate) struct Outsider {
    pub name: String,
    pub is_controller_level: bool,
}

impl Surroundings {
    /// Those of a flow that is checked away from a node.
    pub fn of(flow: &FlowSnapshot) -> Self {
        Self::new(flow, false, &mut |_| Value::Unknown)
    }

    /// Those of a flow whose secrets a node has decrypted as far as it can. `read` gives a value,
    /// or else why there is none in words such as "it is not set".
    pub fn on_node(
        flow: &FlowSnapshot,
        mut read: impl FnMut(&Source) -> Result<Arc<str>, String>,
    ) -> Self {
        Self::new(flow, true, &mut |source| {
            read(source).map_or_else(|reason| unreadable(source, &reason), Value::Text)
        })
    }

    fn new(flow: &FlowSnapshot, is_on_node: bool, read: &mut dyn FnMut(&Source) -> Value) -> Self {
        let contexts = flow.parameter_contexts.iter().map(|(name, context)| {
            let mut parameters = BTreeMap::new();
            for parameter in &context.parameters {
                let is_sealed = parameter.value.as_deref().is_some_and(is_encrypted);
                let value = match (Source::of(parameter), &parameter.value) {
                    _ if parameters.contains_key(&parameter.name) => {
                        Value::Unavailable(format!("is defined twice in {}", Quoted(name)))
                    }
                    (Err(reason), _) => Value::Unavailable(reason),
                    (Ok(Some(source)), _) => read(&source),
                    _ if is_sealed && is_on_node => Value::Sealed,
                    _ if is_sealed => Value::Unknown,
                    _ if awaits_a_provider(parameter) => Value::Unavailable(
                        "comes from a parameter provider, which is not supported".to_owned(),
                    ),
                    (_, Some(text)) => Value::Text(text.as_str().into()),
                    // An export leaves the value out, but the node may have it.
                    (_, None) if parameter.sensitive && !is_on_node => Value::Unknown,
                    (_, None) => Value::Unset,
                };
                let sensitive = parameter.sensitive || is_sealed;
                parameters.insert(parameter.name.clone(), Definition { sensitive, value });
            }
            let inherited = context.inherited_parameter_contexts.clone();
            (name.clone(), Context { parameters, inherited })
        });
        Self { contexts: contexts.collect(), outsiders: outsiders(flow), is_on_node }
    }
}

/// A `flow.json` has a stand-in for each value that a provider supplies.
fn awaits_a_provider(parameter: &VersionedParameter) -> bool {
    parameter.other.get("provided").is_some_and(|provided| *provided == true)
        && parameter.value.as_ref().is_none_or(|value| value == "provided:parameter")
}

fn outsiders(flow: &FlowSnapshot) -> HashMap<String, Outsider> {
    let text = |service: &Json, field| Some(service.get(field)?.as_str()?.to_owned());
    let mut found = HashMap::new();
    let external = flow.other.get("externalControllerServices").and_then(Json::as_object);
    for (identifier, service) in external.into_iter().flatten() {
        let name = text(service, "name").unwrap_or_else(|| identifier.clone());
        found.insert(identifier.clone(), Outsider { name, is_controller_level: false });
    }
    for service in
        flow.other.get("controllerServices").and_then(Json::as_array).into_iter().flatten()
    {
        let name = text(service, "name").unwrap_or_default();
        for key in ["identifier", "instanceIdentifier", "name"].map(|field| text(service, field)) {
            let outsider = Outsider { name: name.clone(), is_controller_level: true };
            found.extend(key.map(|key| (key, outsider)));
        }
    }
    found
}

fn unreadable(source: &Source, reason: &str) -> Value {
    Value::Unavailable(source.refusal(reason))
}

impl Source {
    /// Where a parameter's value is, unless in the flow. An error goes on from "the parameter".
    pub(super) fn of(parameter: &VersionedParameter) -> Result<Option<Self>, String> {
        match (&parameter.value, &parameter.from_environment, &parameter.from_file) {
            (_, None, None) => Ok(None),
            (None, Some(name), None) if is_node_credential(name) => {
                Err(Self::Environment(name.clone()).refusal("that name is for the node's own use"))
            }
            (None, Some(name), None) => Ok(Some(Self::Environment(name.clone()))),
            (None, None, Some(path)) => Ok(Some(Self::File(path.clone()))),
            _ => Err("has more than one of value, fromEnvironment and fromFile".to_owned()),
        }
    }

    fn refusal(&self, reason: &str) -> String {
        let (kind, name) = match self {
            Self::Environment(name) => ("environment variable", name),
            Self::File(path) => ("file", path),
        };
        format!("comes from the {kind} {}, but {reason}", Quoted(name))
    }
}

impl Definition {
    pub(super) fn as_parameter(&self) -> ParameterValue<'_> {
        let value = if let Value::Text(text) = &self.value { Some(&**text) } else { None };
        ParameterValue { value, sensitive: self.sensitive }
    }
}
