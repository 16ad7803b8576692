//! Settings of NiFi's that Stoplog cannot honour. Each stops the components that it would govern.

use serde_json::Value;
use stoplog_api::flow::{Component, ConnectableComponent, ConnectableType};

use super::{Flow, Problem};
use crate::index::other_of;
use crate::nifi::fields::{OTHER, POINTER_ONLY, REMOTE_GROUPS, UNSUPPORTED};
use crate::wording::{Quoted, describe};

pub(super) fn check<'a>(flow: &Flow<'a, '_>, component: &'a Component, found: &mut Vec<Problem>) {
    let group = component.group_identifier().and_then(|group| flow.index.get(group));
    let mut refuse = |holder: &Component, field: &str, what: String, invalid: &Component| {
        let message = match holder.identifier() == invalid.identifier() {
            true => format!("{} has {what}, which is not supported", describe(holder)),
            false => format!(
                "{} has {what}, which is not supported, so {} cannot run",
                describe(holder),
                describe(invalid)
            ),
        };
        let help = format!("to run without it, remove '{field}' from {OTHER} in the flow's YAML");
        let problem = Problem::structural(holder, OTHER, message).invalidating(invalid);
        found.push(Problem { is_mistake: false, ..problem.about(field).suggest(help) });
    };
    let policy = match component {
        Component::InputPort(_) => Some(("flowFileConcurrency", "UNBOUNDED")),
        Component::OutputPort(_) => Some(("flowFileOutboundPolicy", "STREAM_WHEN_AVAILABLE")),
        _ => None,
    };
    if let (Some(group), Some((field, default))) = (group, policy)
        && let Some(value) = setting(group, field).filter(|value| *value != default)
    {
        refuse(group, field, format!("the {field} {}", Quoted(value)), component);
    }
    if component.kind().connectable().is_some()
        && let Some((group, "STATELESS")) = engine_of(flow, component)
    {
        refuse(group, "executionEngine", "the stateless engine".to_owned(), component);
    }
    let other = other_of(component);
    if other.get("allowRemoteAccess") == Some(&Value::Bool(true)) {
        refuse(component, "allowRemoteAccess", "Site-to-Site access".to_owned(), component);
    }
    // What a connection holds is safe as long as nothing takes it.
    let invalid = match component {
        Component::Connection(it) => flow.index.get(&it.destination.id),
        _ => Some(component),
    };
    let unread = other.get(UNSUPPORTED).and_then(Value::as_object).into_iter().flatten();
    for ((field, value), invalid) in unread.zip(invalid.into_iter().cycle()) {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        refuse(
            component,
            UNSUPPORTED,
            format!("{} set to {}", Quoted(field), Quoted(&value)),
            invalid,
        );
    }
}

fn setting<'a>(group: &'a Component, field: &str) -> Option<&'a str> {
    other_of(group).get(field)?.as_str()
}

/// The nearest group that chooses an engine, and its choice.
fn engine_of<'a>(flow: &Flow<'a, '_>, of: &'a Component) -> Option<(&'a Component, &'a str)> {
    let groups = flow.index.ancestors(of).filter_map(|group| flow.index.get(group));
    let mut choices = groups.filter_map(|group| Some((group, setting(group, "executionEngine")?)));
    choices.find(|(_, engine)| *engine != "INHERITED")
}

/// Whether a group is only a pointer into a registry, as it is in a snapshot of its parent.
pub(crate) fn contents_are_absent(component: &Component) -> bool {
    other_of(component).get(POINTER_ONLY) == Some(&Value::Bool(true))
}

/// Whether an end that is no component is one that NiFi would have: the port of a remote group,
/// or of a child that the file only points to. Such a connection queues what it is given.
pub(super) fn is_outside(flow: &Flow<'_, '_>, group: &str, end: &ConnectableComponent) -> bool {
    match end.kind {
        ConnectableType::RemoteInputPort | ConnectableType::RemoteOutputPort => {
            flow.index.get(group).is_some_and(|it| other_of(it).contains_key(REMOTE_GROUPS))
        }
        ConnectableType::InputPort | ConnectableType::OutputPort => {
            flow.index.get(&end.group_id).is_some_and(contents_are_absent)
        }
        ConnectableType::Processor | ConnectableType::Funnel => false,
    }
}
