//! The versions of a flow. Each is stored as what undoes it, in the commit that makes it, so a
//! version costs what changed and an earlier one is found by walking back from the present.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoplog_api::flow::{Component, FlowSnapshot};
use stoplog_api::{DataSize, Millis};

use super::{Applied, Author, Flow, Part};
use crate::{EditError, NodeError, clock};

const MOST_VERSIONS: usize = 100;
/// The last change can be undone even if it is larger.
const MOST_BYTES: DataSize = DataSize::from_mb(8);

/// One state of a flow's design. Starts, stops and moves on the canvas make no new one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FlowVersion {
    /// One more than that of the version before.
    pub version: u32,
    /// When it was made.
    pub time: Millis,
    /// Who made it, if it was made over the API.
    pub user: Option<String>,
    /// What was done, in a few words.
    pub summary: String,
    /// How it differs from the version before.
    #[serde(flatten)]
    pub counts: Applied,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record<U = Undo> {
    about: FlowVersion,
    pub(super) undo: U,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Undo {
    /// By number; `None` for one that was not in the flow.
    pub(super) parts: Vec<(u32, Option<Part>)>,
    pub(super) rest: Option<FlowSnapshot>,
}

impl<U: Serialize> Record<U> {
    pub(super) fn write(&self) -> Result<Arc<String>, NodeError> {
        serde_json::to_string(self).map(Arc::new).map_err(|it| NodeError::StoredFlow(it.into()))
    }
}

impl<'a, U: Deserialize<'a>> Record<U> {
    pub(super) fn read(json: &'a str) -> Result<Self, NodeError> {
        serde_json::from_str(json).map_err(|cause| NodeError::StoredFlow(cause.into()))
    }
}

impl Flow {
    /// Adds a version, if the design is not that of `earlier`, and forgets the oldest ones.
    pub(super) fn note_version(
        &mut self,
        earlier: &Self,
        author: &Author,
        summary: Option<String>,
    ) -> Result<(), NodeError> {
        let (mut undo, mut counts, mut last) = (Undo::default(), Applied::default(), None);
        let present = |part: &&Arc<Part>| part.removed_as.is_none();
        let new = self.parts.keys().filter(|number| !earlier.parts.contains_key(number));
        for number in earlier.parts.keys().chain(new) {
            let [before, after] = [earlier, self].map(|it| it.parts.get(number).filter(present));
            let (count, verb, flow, part) = match (before, after) {
                (None, None) => continue,
                (Some(a), Some(b)) if Arc::ptr_eq(a, b) || is_only_moved(a, b) => continue,
                (Some(_), Some(part)) => (&mut counts.changed, "changed", &*self, part),
                (None, Some(part)) => (&mut counts.added, "added", &*self, part),
                (Some(part), None) => (&mut counts.removed, "removed", earlier, part),
            };
            *count += 1;
            last = Some((verb, flow, part));
            undo.parts.push((*number, before.map(|part| Part::clone(part))));
        }
        let mut words = match (last, undo.parts.len()) {
            (None, _) => Vec::new(),
            (Some((verb, flow, part)), 1) => {
                vec![format!("{verb} the {} {}", part.component.kind(), flow.label(part))]
            }
            (_, count) => vec![format!("edited {count} components")],
        };
        if self.head.rest != earlier.head.rest {
            counts.count_contexts(&earlier.head.rest, &self.head.rest);
            undo.rest = Some(earlier.head.rest.clone());
            words.push("edited parameters".to_owned());
        }
        if words.is_empty() {
            return Ok(());
        }
        let version = self.versions.last_key_value().map_or(1, |(newest, _)| newest + 1);
        let (user, summary) = (author.user.clone(), summary.unwrap_or_else(|| words.join(" and ")));
        let about = FlowVersion { version, time: clock::now(), user, summary, counts };
        let undo = if self.versions.is_empty() { Undo::default() } else { undo };
        self.versions.insert(version, Record { about, undo }.write()?);
        self.forget_old_versions();
        Ok(())
    }

    fn forget_old_versions(&mut self) {
        let mut bytes: usize = self.versions.values().map(|json| json.len()).sum();
        while self.versions.len() > MOST_VERSIONS
            || self.versions.len() > 2 && bytes as u64 > MOST_BYTES.bytes()
        {
            bytes -= self.versions.pop_first().map_or(0, |(_, json)| json.len());
        }
    }

    /// Oldest first.
    pub(crate) fn history(&self) -> Result<Vec<FlowVersion>, NodeError> {
        let about = |json| Ok(Record::<serde::de::IgnoredAny>::read(json)?.about);
        self.versions.values().map(|json| about(json)).collect()
    }

    /// The flow as it was just before it ceased to be this version.
    pub(crate) fn at(&self, version: u32) -> Result<Self, EditError> {
        if !self.versions.contains_key(&version) {
            return Err(EditError::NotFound { kind: "version", identifier: version.to_string() });
        }
        let mut flow = self.clone();
        for (_, json) in self.versions.range(version + 1..).rev() {
            let Undo { parts, rest } = Record::read(json)?.undo;
            for (number, part) in parts {
                flow.forget(number);
                part.into_iter().for_each(|part| flow.set(part));
            }
            rest.into_iter().for_each(|rest| flow.head.rest = rest);
        }
        Ok(flow)
    }
}

/// Tidying the canvas must not push the versions that matter out of the history.
fn is_only_moved(before: &Part, after: &Part) -> bool {
    let unplaced = |part: &Part| {
        let mut component = part.component.clone();
        match &mut component {
            Component::Group(it) => it.position = None,
            Component::Processor(it) => it.position = None,
            Component::InputPort(it) | Component::OutputPort(it) => it.position = None,
            Component::Funnel(it) => it.position = None,
            Component::Label(it) => {
                (it.position, it.width, it.height, it.z_index) = Default::default();
            }
            Component::Connection(it) => {
                (it.bends, it.label_index, it.z_index) = Default::default()
            }
            Component::Service(_) => {}
        }
        component
    };
    unplaced(before) == unplaced(after)
}
