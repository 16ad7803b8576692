//! Searching, a page at a time. A search takes no lock that a commit needs for longer than a look.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use stoplog_api::{FlowFile, Millis, now};

use crate::block::{Extent, StoredEvent, component_bit};
use crate::catalog::Segment;
use crate::reader::SegmentReader;
use crate::{Event, EventType, ProvenanceError, ProvenanceStore};

/// A page ends early once its events take this much memory.
const PAGE_HEAP: usize = 8 << 20;

/// What to look for. An event must meet every condition; the default has none.
#[derive(Debug, Clone)]
pub struct Query {
    /// The ids to look among. For the next page, set it to [`Page::rest`].
    pub ids: Range<u64>,
    /// The times to look among.
    pub times: Range<Millis>,
    /// Any of these types, if there are some.
    pub types: Vec<EventType>,
    /// The identifier or the name of the component.
    pub component: Option<String>,
    /// The uuid of the FlowFile, or of its parent if the event is a descent.
    pub uuid: Option<String>,
    /// Names and whole values that the FlowFile was left with. Those not indexed cost a scan.
    pub attributes: Vec<(String, String)>,
    /// The relationship that it was transferred to.
    pub relationship: Option<String>,
    /// Whether to start at the newest.
    pub newest_first: bool,
    /// The most events on the page. Default: 1,000.
    pub limit: usize,
    /// Set it from another thread to end the search.
    pub cancelled: Arc<AtomicBool>,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            ids: 0..u64::MAX,
            times: 0..Millis::MAX,
            types: Vec::new(),
            component: None,
            uuid: None,
            attributes: Vec::new(),
            relationship: None,
            newest_first: false,
            limit: 1000,
            cancelled: Arc::default(),
        }
    }
}

/// Some of what a search finds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Page {
    /// Every event that matches among the ids that were `searched`, in the order asked for.
    pub events: Vec<Event>,
    /// The ids that this page covers. It ends before any event that is not yet durable.
    pub searched: Range<u64>,
    /// The ids that are left for the next page, if any are.
    pub rest: Option<Range<u64>>,
}

impl Query {
    /// Whether an event meets every condition.
    pub fn matches(&self, event: &Event) -> bool {
        let Event { id, kind, time, ref component, ref relationship, ref detail, .. } = *event;
        let (before, after) = Default::default();
        let stored = StoredEvent { id, kind, time, component, relationship, detail, before, after };
        self.may_be(&stored, &self.ids, self.times.start) && self.has_attributes_of(event)
    }

    /// Whether [`cancelled`](Self::cancelled) has been set.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    fn check(&self) -> Result<(), ProvenanceError> {
        let problem = match self {
            Self { times, .. } if times.is_empty() => "the time range ends before it starts",
            Self { ids, .. } if ids.start > ids.end => "the range of ids ends before it starts",
            Self { limit: 0, .. } => "the limit must be at least 1",
            _ => return Ok(()),
        };
        Err(ProvenanceError::BadQuery(problem.to_owned()))
    }

    fn may_be_in(&self, extent: &Extent, ids: &Range<u64>, since: Millis) -> bool {
        let has_type = |kind: &EventType| extent.types & 1 << *kind as u8 != 0;
        (extent.first_id < ids.end && ids.start <= extent.last_id)
            && (extent.oldest < self.times.end && since <= extent.newest)
            && (self.types.is_empty() || self.types.iter().any(has_type))
            && self.component.as_ref().is_none_or(|it| extent.components & component_bit(it) != 0)
    }

    fn may_be(&self, event: &StoredEvent<'_>, ids: &Range<u64>, since: Millis) -> bool {
        let is_named =
            |it: &String| *it == event.component.identifier || *it == event.component.name;
        ids.contains(&event.id)
            && (since..self.times.end).contains(&event.time)
            && (self.types.is_empty() || self.types.contains(&event.kind))
            && self.component.as_ref().is_none_or(is_named)
            && self.relationship.as_ref().is_none_or(|it| it == event.relationship)
    }

    fn has_attributes_of(&self, event: &Event) -> bool {
        let has = |(name, value): &(String, String)| {
            event.after.attribute(name) == Some(value) && !event.shortened.contains(name)
        };
        self.uuid.as_deref().is_none_or(|it| it == event.uuid() || Some(it) == event.parent_uuid())
            && self.attributes.iter().all(has)
    }
}

/// The best events so far. Each one too many narrows the ids that are still worth looking at.
struct Findings<'a> {
    query: &'a Query,
    ids: Range<u64>,
    events: BTreeMap<u64, Event>,
    heap: usize,
}

impl Findings<'_> {
    fn add(&mut self, event: Event) {
        if !self.ids.contains(&event.id) || !self.query.has_attributes_of(&event) {
            return;
        }
        self.heap += event.heap_size();
        self.events.insert(event.id, event);
        let newest_first = self.query.newest_first;
        while self.events.len() > self.query.limit
            || (self.heap > PAGE_HEAP && self.events.len() > 1)
        {
            let worst = if newest_first { self.events.pop_first() } else { self.events.pop_last() };
            let Some((id, event)) = worst else { break };
            self.heap -= event.heap_size();
            self.ids = if newest_first { id + 1..self.ids.end } else { self.ids.start..id };
        }
    }
}

/// A long search takes at most half a core from a flow that is busy.
struct Pace {
    began: Instant,
    cursor: u64,
}

impl Pace {
    const TURN: Duration = Duration::from_millis(10);
    /// The events in one turn of a flow that is busy.
    const BUSY: u64 = 500;

    fn give_way(&mut self, store: &ProvenanceStore) {
        if self.began.elapsed() >= Self::TURN {
            let cursor = store.cursor();
            if cursor - self.cursor > Self::BUSY {
                std::thread::sleep(Self::TURN);
            }
            *self = Self { began: Instant::now(), cursor };
        }
    }
}

impl ProvenanceStore {
    /// Finds one page of events. It sees every commit that had been recorded when it began.
    pub fn search(&self, query: &Query) -> Result<Page, ProvenanceError> {
        query.check()?;
        let shared = &*self.shared;
        let end = shared.readable_end(query.ids.end).max(query.ids.start);
        let all = query.ids.start..query.ids.end.min(end);
        let uuid = query.uuid.as_deref().map(|uuid| (FlowFile::UUID, uuid));
        let attributes = query.attributes.iter().map(|(name, value)| (&**name, &**value));
        let attributes: Vec<_> = attributes.chain(uuid).collect();
        let mut found = Findings { query, ids: all.clone(), events: BTreeMap::new(), heap: 0 };

        let mut pace = Pace { began: Instant::now(), cursor: self.cursor() };
        for (segment, since) in self.segments_for(query, &all) {
            if !query.may_be_in(&segment.summary.extent, &found.ids, since) {
                continue;
            }
            let Some((mut reader, mut places)) = SegmentReader::open(shared, segment, &attributes)?
            else {
                continue;
            };
            if query.newest_first {
                places.reverse();
            }
            for place in places {
                if query.is_cancelled() {
                    return Err(ProvenanceError::Cancelled);
                }
                pace.give_way(self);
                let ids = found.ids.clone();
                if query.may_be_in(&reader.info(place).extent, &ids, since) {
                    reader.visit(place, |it| query.may_be(it, &ids, since), |it| found.add(it))?;
                }
            }
        }
        let (mut events, searched) = (Vec::from_iter(found.events.into_values()), found.ids);
        let rest =
            if query.newest_first { all.start..searched.start } else { searched.end..all.end };
        if query.newest_first {
            events.reverse();
        }
        Ok(Page { events, searched, rest: Some(rest).filter(|rest| !rest.is_empty()) })
    }

    /// The event with this id, if it is still kept.
    pub fn event(&self, id: u64) -> Result<Option<Event>, ProvenanceError> {
        Ok(self.search(&Query { ids: id..id.saturating_add(1), ..Query::default() })?.events.pop())
    }

    /// The segments worth reading, the most promising first, each with the time from which its
    /// events count: an expired one is gone at once, though its segment may stay a little longer.
    fn segments_for(&self, query: &Query, ids: &Range<u64>) -> Vec<(Segment, Millis)> {
        let (catalog, now) = (self.shared.catalog.lock(), now());
        let wanted = catalog.segments.values().filter_map(|segment| {
            let lifetime = catalog.lifetime(segment.summary.head.key, &self.shared.options);
            let since = query.times.start.max(now.saturating_sub(lifetime));
            query.may_be_in(&segment.summary.extent, ids, since).then(|| (segment.clone(), since))
        });
        let mut segments: Vec<_> = wanted.collect();
        drop(catalog);
        segments.sort_by_key(|(Segment { summary, .. }, _)| match query.newest_first {
            true => !summary.extent.last_id,
            false => summary.extent.first_id,
        });
        segments
    }
}
