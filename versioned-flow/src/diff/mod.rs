//! Compares two flows by what they mean, whatever formats they were read from.
//!
//! ```
//! use stoplog_versioned_flow::{diff::diff, parse_yaml};
//!
//! let registry = stoplog_api::ExtensionRegistry::default();
//! let flow = |fields: &str| {
//!     let text = format!("flowContents:\n  processors: {{type: Put, {fields}}}");
//!     parse_yaml("flow.yaml", &text, &registry)
//! };
//! let before = flow("yieldDuration: 60 sec, properties: {Password: old}")?;
//! let after = flow("yieldDuration: 1 min, properties: {Password: new}")?;
//! assert_eq!(
//!     diff(&before, &after, &registry).to_string(),
//!     "~ processor 'Put'\n    properties.Password: (secret) → (another secret)\n\n1 changed\n",
//! );
//! # Ok::<(), stoplog_versioned_flow::Diagnostics>(())
//! ```

mod fields;
mod meaning;
mod pairing;
mod text;

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use stoplog_api::ExtensionRegistry;
use stoplog_api::flow::{Component, ComponentKind, FlowSnapshot};

use crate::index::Index;
use crate::outline::{path, shortened};
use crate::sensitive::Secrets;
use meaning::Side;

/// How one flow differs from another. It holds no secret. `Display` writes it for people.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct FlowDiff {
    /// What the flows do differently.
    pub changes: Vec<Change>,
    /// What is only drawn differently.
    pub canvas: Vec<Change>,
    /// Components that are the same but for their identifier, by which a node finds their data.
    pub identifiers: Vec<Change>,
}

/// What happened to one part of a flow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Whether it came, went or changed.
    pub action: Action,
    /// What it is.
    pub kind: Subject,
    /// Its name after those of its groups, in the second flow if it is there.
    pub path: String,
    /// Its identifier, likewise, or a parameter context's name.
    pub identifier: String,
    /// The fields that differ. If it came or went, those that are not at their defaults.
    pub fields: Vec<FieldChange>,
}

/// Whether something came, went or changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum Action {
    Added,
    Removed,
    Changed,
}

/// A kind of part of a flow. It is serialized as its `Display` text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// A component.
    Component(ComponentKind),
    /// A parameter context.
    ParameterContext,
    /// What the file holds outside its groups and parameter contexts.
    File,
}

/// One field that differs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FieldChange {
    /// Its name, after those of what it lies in: `["properties", "Directory"]`.
    pub field: Vec<String>,
    /// Its value in the first flow, if it has one.
    pub before: Option<Shown>,
    /// Its value in the second flow, if it has one.
    pub after: Option<Shown>,
}

/// A value as anyone may see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Shown {
    /// The value as text.
    Text(String),
    /// It is secret in at least one of the flows.
    Secret,
}

impl FlowDiff {
    /// Whether the flows mean the same, however they are drawn and identified.
    pub fn is_same(&self) -> bool {
        self.changes.is_empty()
    }
}

/// Compares two flows. Secrets are compared as they are stored, so one that has been encrypted
/// twice differs from itself: open them first, where the key is at hand.
pub fn diff(before: &FlowSnapshot, after: &FlowSnapshot, registry: &ExtensionRegistry) -> FlowDiff {
    let [(old_rest, old), (new_rest, new)] = [before, after].map(|flow| {
        let mut flow = flow.clone();
        flow.rewrite_secrets(registry, &mut |secret| Some(fields::marked(secret)));
        let flow_contents = std::mem::take(&mut flow.flow_contents);
        (flow, FlowSnapshot { flow_contents, ..FlowSnapshot::default() }.into_components())
    });
    let (old, new) = (Index::new(&old), Index::new(&new));
    let pairs = pairing::pair(&old, &new);
    let mut comparison = Comparison {
        old: Side { index: &old, registry, partners: Some((&pairs.forward, &new)) },
        new: Side { index: &new, registry, partners: None },
        result: FlowDiff::default(),
    };
    for component in &new.all {
        match pairs.backward.get(component.identifier()).and_then(|partner| old.get(partner)) {
            Some(partner) => comparison.compare(partner, component),
            None => comparison.alone(Action::Added, component),
        }
    }
    for component in old.all.iter().filter(|it| !pairs.forward.contains_key(it.identifier())) {
        comparison.alone(Action::Removed, component);
    }
    let mut result = comparison.result;
    result.changes.sort_by_key(|change| match change.kind {
        Subject::Component(kind) => Some(kind),
        _ => None,
    });
    result.changes.extend(outside_groups(&old_rest, &new_rest));
    result
}

struct Comparison<'a> {
    old: Side<'a>,
    new: Side<'a>,
    result: FlowDiff,
}

impl<'a> Comparison<'a> {
    fn compare(&mut self, old: &'a Component, new: &'a Component) {
        let (before, after) = (self.old.meaning(old), self.new.meaning(new));
        let index = self.new.index;
        let note = |list: &mut Vec<Change>, before: &Value, after: &Value| {
            let fields = fields::compare(before, after);
            list.extend((!fields.is_empty()).then(|| change(Action::Changed, new, index, fields)));
        };
        note(&mut self.result.changes, &before.fields, &after.fields);
        let (drawn_before, drawn_after) = meaning::comparable(before.drawing, after.drawing);
        note(&mut self.result.canvas, &drawn_before, &drawn_after);
        if matches!(new, Component::Processor(_) | Component::Service(_) | Component::Connection(_))
        {
            let identifier = |it: &Component| serde_json::json!({ "identifier": it.identifier() });
            note(&mut self.result.identifiers, &identifier(old), &identifier(new));
        }
    }

    fn alone(&mut self, action: Action, component: &'a Component) {
        let side = if action == Action::Added { &self.new } else { &self.old };
        let set = side.set_fields(component);
        let fields = match action {
            Action::Added => fields::compare(&Value::Null, &set),
            _ => fields::compare(&set, &Value::Null),
        };
        self.result.changes.push(change(action, component, side.index, fields));
    }
}

fn change<'a>(
    action: Action,
    component: &'a Component,
    index: &Index<'a>,
    fields: Vec<FieldChange>,
) -> Change {
    let (kind, path) = (Subject::Component(component.kind()), path(component, index));
    Change { action, kind, path, identifier: component.identifier().to_owned(), fields }
}

fn outside_groups(old: &FlowSnapshot, new: &FlowSnapshot) -> Vec<Change> {
    let names =
        BTreeSet::from_iter(old.parameter_contexts.keys().chain(new.parameter_contexts.keys()));
    let contexts = names.into_iter().map(|name| {
        let values =
            [old, new].map(|flow| flow.parameter_contexts.get(name).map(meaning::of_context));
        (Subject::ParameterContext, name.as_str(), values)
    });
    let rest = (Subject::File, "", [old, new].map(|flow| Some(meaning::of_file(flow))));
    let changes = contexts.chain([rest]).filter_map(|(kind, name, [before, after])| {
        let action = match (&before, &after) {
            (None, _) => Action::Added,
            (_, None) => Action::Removed,
            _ => Action::Changed,
        };
        let fields = fields::compare(&before.unwrap_or_default(), &after.unwrap_or_default());
        let (path, identifier) = (shortened(name), name.to_owned());
        let differs = action != Action::Changed || !fields.is_empty();
        differs.then_some(Change { action, kind, path, identifier, fields })
    });
    changes.collect()
}
