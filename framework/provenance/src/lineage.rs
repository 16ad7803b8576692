//! Following a FlowFile to its ancestors and its descendants.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use foldhash::HashSet;
use stoplog_api::FlowFile;

use crate::{Event, ProvenanceError, ProvenanceStore, Query};

/// A lineage ends early once its events take this much memory.
const MOST_HEAP: usize = 16 << 20;

/// What happened to a FlowFile, to those that it was made from, and to those made from it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Lineage {
    /// The events, oldest first. Those that are descents link the FlowFiles.
    pub events: Vec<Event>,
    /// Whether the limit left some out. The nearest relatives come first.
    pub is_partial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Own,
    Ancestor,
    Descendant,
}

impl ProvenanceStore {
    /// Up to `limit` events of the FlowFile with this uuid, its ancestors and its descendants. Its
    /// siblings are left out.
    pub fn lineage(&self, uuid: &str, limit: usize) -> Result<Lineage, ProvenanceError> {
        self.lineage_until(uuid, limit, &Arc::default())
    }

    /// Like [`lineage`](Self::lineage), but it ends when another thread sets `cancelled`.
    pub fn lineage_until(
        &self,
        uuid: &str,
        limit: usize,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<Lineage, ProvenanceError> {
        let (mut events, mut heap, end) = (BTreeMap::new(), 0, self.cursor());
        let mut seen = HashSet::from_iter([uuid.to_owned()]);
        let mut relatives = VecDeque::from([(uuid.to_owned(), Relation::Own)]);
        while let Some((uuid, relation)) = relatives.pop_front() {
            let mut query =
                Query { ids: 0..end, cancelled: Arc::clone(cancelled), ..Query::default() };
            match relation {
                Relation::Ancestor => {
                    query.attributes.push((FlowFile::UUID.to_owned(), uuid.clone()))
                }
                _ => query.uuid = Some(uuid.clone()),
            }
            let mut rest = Some(query.ids.clone());
            while let Some(ids) = rest {
                let page = self.search(&Query { ids, ..query.clone() })?;
                rest = page.rest;
                for event in page.events {
                    if events.contains_key(&event.id) {
                        continue;
                    }
                    if events.len() == limit || heap > MOST_HEAP {
                        return Ok(Lineage {
                            events: events.into_values().collect(),
                            is_partial: true,
                        });
                    }
                    let relative = match event.parent_uuid() {
                        Some(parent) if parent == uuid => {
                            Some((event.uuid(), Relation::Descendant))
                        }
                        // What a descendant was joined with is none of this FlowFile's lineage.
                        Some(_) if relation == Relation::Descendant => continue,
                        parent => parent.map(|parent| (parent, Relation::Ancestor)),
                    };
                    let relative = relative.filter(|(uuid, _)| seen.insert((*uuid).to_owned()));
                    relatives.extend(relative.map(|(uuid, relation)| (uuid.to_owned(), relation)));
                    heap += event.heap_size();
                    events.insert(event.id, event);
                }
            }
        }
        Ok(Lineage { events: events.into_values().collect(), is_partial: false })
    }
}
