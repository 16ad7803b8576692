//! Identifiers for components that a file gives none.
//!
//! A node finds a connection's queued FlowFiles and a processor's state by these, so nothing here
//! may ever change.

use stoplog_api::flow::Component;
use uuid::Uuid;

const NAMESPACE: Uuid = uuid::uuid!("6f1d3c52-8a47-4be0-9d35-0c7a51e2b864");

/// For a component that has the same identifier as one in another group.
pub(crate) fn of_copy(group: &str, shared: &str) -> String {
    let group = Uuid::new_v5(&Uuid::new_v5(&NAMESPACE, b"copy"), group.as_bytes());
    Uuid::new_v5(&group, shared.as_bytes()).to_string()
}

/// The identifier that follows from a component's group, kind and name; for a connection, also
/// from its ends. Nothing about the root takes part, so a flow can be renamed freely.
pub(crate) fn derive(component: &Component, root: &str) -> String {
    let group = component.group_identifier().filter(|group| *group != root).unwrap_or_default();
    let name = component.name();
    let parts: &[&str] = match component {
        Component::Group(group) if group.group_identifier.is_none() => &["root"],
        Component::Group(_) => &["group", name],
        Component::Service(_) => &["service", name],
        Component::Processor(_) => &["processor", name],
        Component::InputPort(_) => &["input", name],
        Component::OutputPort(_) => &["output", name],
        Component::Funnel(_) => &["funnel", name],
        Component::Label(label) if name.is_empty() => &["label", &label.label],
        Component::Label(_) => &["label", name],
        Component::Connection(c) => &["connection", &c.source.id, &c.destination.id, name],
    };
    // Hashing part by part keeps ("ab", "c") apart from ("a", "bc").
    let start = Uuid::new_v5(&NAMESPACE, group.as_bytes());
    parts.iter().fold(start, |above, part| Uuid::new_v5(&above, part.as_bytes())).to_string()
}
