//! A node's bulletins and its status history.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_api::LogLevel;
use stoplog_api::flow::{Component, ComponentKind};

use super::Node;
use crate::{Bulletin, ExportStatus, Reading, Snapshot};

/// Where a component is in the flow.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Whereabouts {
    /// What it is.
    pub kind: ComponentKind,
    /// Its name, after those of the groups around it.
    pub name: String,
    /// The identifier of its group; empty for the root.
    pub group: String,
}

impl Node {
    /// The bulletins of the last five minutes, the oldest first.
    pub fn bulletins(&self) -> Vec<Bulletin> {
        self.engine.monitor.board.list()
    }

    /// Puts a bulletin about the node itself on the board.
    pub fn post_bulletin(&self, level: LogLevel, message: &str) {
        self.engine.monitor.board.post("Node", "", level, message);
    }

    /// Has the status and the alerts cover an export of provenance, for as long as `ask` answers.
    pub fn watch_export(&self, ask: impl Fn() -> Option<ExportStatus> + Send + Sync + 'static) {
        *self.engine.monitor.export.lock() = Some(Arc::new(ask));
    }

    /// Where the component with this identifier is, if it is in the flow.
    pub fn whereabouts(&self, identifier: &str) -> Option<Whereabouts> {
        let live = self.controller.live();
        let part = live.flow.get(identifier)?;
        let group = part.component.group_identifier().unwrap_or_default().to_owned();
        Some(Whereabouts { kind: part.component.kind(), name: live.flow.label(part), group })
    }

    /// The last measurements of the journal and the volumes, the oldest first.
    pub fn readings(&self) -> Vec<Reading> {
        self.engine.monitor.readings.lock().0.iter().copied().collect()
    }

    /// A component's five-minute figures in the past, the oldest first. A group's are those of
    /// what is in it now.
    pub fn status_history(&self, identifier: &str) -> Vec<Snapshot> {
        let (live, monitor) = (self.controller.live(), &self.engine.monitor);
        let Some(part) = live.flow.get(identifier) else { return Vec::new() };
        if !matches!(part.component, Component::Group(_)) {
            return monitor.snapshots(|number, row| (number == part.number).then_some(row));
        }
        let members = live.flow.present().filter_map(|member| {
            let mut around = live.flow.groups_around(&member.component);
            let depth = around.position(|group| group.identifier == identifier)?;
            Some((member.number, (member.component.kind(), depth == 0)))
        });
        let members: HashMap<_, _> = members.collect();
        monitor.snapshots(|at, row| members.get(&at).map(|(kind, own)| row.for_group(*kind, *own)))
    }
}
