//! The provenance that a node should have.

use anyhow::Result;
use stoplog_api::FlowFile;
use stoplog_provenance::{EventType, ProvenanceStore, Query};

use super::mix;
use super::model::Expected;

/// All events of the workload's own processors, as a sum of their hashes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Events {
    pub(super) count: u64,
    sum: u64,
}

fn of_model(flowfile: &Expected) -> u64 {
    let attributes = flowfile.attributes.iter().map(|(name, value)| (&**name, &**value));
    mix((Vec::from_iter(attributes), flowfile.content.len() as u64))
}

fn of_node(flowfile: &FlowFile) -> u64 {
    let attributes = flowfile.attributes.iter().filter(|(name, _)| *name != FlowFile::UUID);
    mix((Vec::from_iter(attributes), flowfile.size()))
}

impl Events {
    pub(super) fn add(
        &mut self,
        at: &str,
        kind: EventType,
        before: Option<&Expected>,
        after: &Expected,
    ) {
        self.add_hashed(at, kind, before.map(of_model), of_model(after));
    }

    fn add_hashed(&mut self, at: &str, kind: EventType, before: Option<u64>, after: u64) {
        self.count += 1;
        self.sum = self.sum.wrapping_add(mix((at, kind, before, after)));
    }

    /// What a store has; whether it has counted a gap; and whether events are missing beyond that.
    pub(super) fn observe(store: &ProvenanceStore) -> Result<(Self, bool, bool)> {
        let (mut events, mut ids, mut rest) = (Self::default(), 0, Some(0..u64::MAX));
        while let Some(unread) = rest {
            let page = store.search(&Query { ids: unread, ..Query::default() })?;
            (ids, rest) = (ids + page.events.len() as u64, page.rest);
            for event in page.events.iter().filter(|it| !it.component.type_name.starts_with("Idle"))
            {
                let (before, after) = (event.before.as_ref().map(of_node), of_node(&event.after));
                events.add_hashed(&event.component.name, event.kind, before, after);
            }
        }
        let stats = store.stats();
        let (has_gap, has_shed) = (stats.lost_events > 0, ids + stats.lost_events < stats.next_id);
        Ok((if has_gap || has_shed { Self::default() } else { events }, has_gap, has_shed))
    }
}
