//! Provenance events in the journal, from which they are told again after a crash.
//!
//! The provenance store is handed each commit's events from memory. Their side records hold no
//! attributes that the journal has anyway, only where to find them.

use std::collections::BTreeMap;
use std::sync::Arc;

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_api::{FlowFile, Millis};
use stoplog_provenance::{Component, EventType, Step, Steps};
use stoplog_repository_wal::{Recovery, Retraced};
use stoplog_swap::Origin;

use super::entry::{Entry, Kind};
use super::transaction::{locator, read_locator};
use super::{Queued, Stores};
use crate::controller::Flow;

/// Where the repository has one version of a FlowFile.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kept {
    /// It had it before the commit: in this swap batch, or else in the journal.
    Earlier(Option<Origin>),
    /// The commit stores it.
    Now,
    Nowhere,
}

/// How a side record gives a version.
const ABSENT: u8 = 0;
const JOURNALED_BEFORE: u8 = 1;
const SWAPPED: u8 = 2;
const JOURNALED_NOW: u8 = 3;
const WHOLE: u8 = 4;
const SAME_AS_OTHER: u8 = 5;
const CHANGED_FROM_OTHER: u8 = 6;

/// The component at which events happen: its number, and what provenance records of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) number: u32,
    pub(crate) component: Arc<Component>,
}

/// Only the first of a commit's side records has the time and the component.
pub(super) fn encode(
    first: Option<(Millis, u32)>,
    Step { kind, before, after, relationship, detail }: Step<'_>,
    kept: [Kept; 2],
    out: &mut Vec<u8>,
) {
    let start = out.len();
    out.extend_from_slice(&[kind as u8, 0]);
    if let Some((time, component)) = first {
        out.put_varint(time);
        out.put_varint(component.into());
    }
    let mut put = |flowfile: &FlowFile, kept, other: Option<&FlowFile>| match (kept, other) {
        (Kept::Earlier(Some(origin)), _) => (SWAPPED, out.extend_from_slice(&locator(origin))).0,
        (Kept::Earlier(None), _) => (JOURNALED_BEFORE, out.put_varint(flowfile.id)).0,
        (Kept::Now, _) => (JOURNALED_NOW, out.put_varint(flowfile.id)).0,
        (_, Some(other)) if std::ptr::eq(&**other, &**flowfile) => SAME_AS_OTHER,
        (_, Some(other)) => (CHANGED_FROM_OTHER, flowfile.encode_changes(other, out)).0,
        (_, None) => (WHOLE, flowfile.encode(out)).0,
    };
    // A version that is given by the other comes second.
    let (of_before, of_after) = match before {
        None => (ABSENT, put(after, kept[1], None)),
        Some(before) if kept[0] == Kept::Nowhere => {
            let of_after = put(after, kept[1], None);
            (put(before, kept[0], Some(after)), of_after)
        }
        Some(before) => (put(before, kept[0], None), put(after, kept[1], Some(before))),
    };
    out[start + 1] = of_before << 4 | of_after;
    out.put_bytes(relationship.as_bytes());
    out.extend_from_slice(detail.as_bytes());
}

struct Teller<'a> {
    stores: &'a Stores,
    /// The flow as it was at the commit, and the record that changes with each edit of it.
    flow: Option<(Arc<String>, Flow)>,
    components: BTreeMap<u32, Arc<Component>>,
}

impl Stores {
    /// Gives the provenance store the events that it had not made durable, and counts as a gap
    /// those that the journal no longer has.
    pub(super) fn retell(&self, recovery: &Recovery<'_, Entry>) {
        let (store, numbers) = (&self.provenance, recovery.side_records());
        let cause = "the journal had let them go before provenance had stored them";
        store.record_gap(store.cursor()..numbers.start, cause);
        let mut teller = Teller { stores: self, flow: None, components: BTreeMap::new() };
        let fetch = |locator: &[u8]| self.swapped(locator).ok().map(Entry::FlowFile);
        if let Err(error) = recovery.retrace(store.cursor(), fetch, |commit| teller.tell(&commit)) {
            tracing::error!("the last provenance events cannot be recovered: {error}");
        }
        store.record_gap(store.cursor()..numbers.end, "the journal could not be read");
    }

    fn swapped(&self, locator: &[u8]) -> Result<FlowFile, DecodeError> {
        let read = self.swap.read_item(read_locator(locator)?);
        read.map(|Queued(flowfile)| flowfile)
            .map_err(|_| DecodeError("its swap batch is unreadable"))
    }
}

impl Teller<'_> {
    /// The store's cursor never lies within a commit.
    fn tell(&mut self, commit: &Retraced<'_, Entry>) {
        let (store, mut place) = (&self.stores.provenance, None);
        let (mut first_id, mut steps) = (commit.first_side_record, None::<Steps>);
        for (id, record) in (first_id..).zip(commit.side_records) {
            if self.decode(commit, record, &mut place, &mut steps).is_err() {
                steps.take().into_iter().for_each(|steps| store.record(first_id, steps));
                store.record_gap(id..id + 1, "their FlowFiles' attributes were damaged");
                first_id = id + 1;
            }
        }
        steps.into_iter().for_each(|steps| store.record(first_id, steps));
        store.wait_for_room();
    }

    fn decode(
        &mut self,
        commit: &Retraced<'_, Entry>,
        record: &[u8],
        place: &mut Option<(Millis, Arc<Component>)>,
        steps: &mut Option<Steps>,
    ) -> Result<(), DecodeError> {
        let input = &mut Decoder::new(record);
        let (kind, ways) = (EventType::from_number(input.byte()?)?, input.byte()?);
        let (time, component) = match place {
            Some(place) => place,
            none => none.insert((input.varint()?, self.component(commit, input.narrow()?))),
        };
        let mut get = |way, other: Option<&FlowFile>| {
            let entry = match way {
                JOURNALED_BEFORE => commit.before(Kind::FlowFile.key(input.varint()?)),
                JOURNALED_NOW => commit.after(Kind::FlowFile.key(input.varint()?)),
                SWAPPED => return self.stores.swapped(input.take(12)?),
                WHOLE => return FlowFile::decode(input),
                _ => other.cloned().map(Entry::FlowFile),
            };
            let Some(Entry::FlowFile(mut flowfile)) = entry else {
                return Err(DecodeError("its FlowFile is missing"));
            };
            if way == CHANGED_FROM_OTHER {
                flowfile.apply_changes(input)?;
            }
            Ok(flowfile)
        };
        let (before, after) = match (ways >> 4, ways & 15) {
            (ABSENT, of_after) => (None, get(of_after, None)?),
            (of_before @ (SAME_AS_OTHER | CHANGED_FROM_OTHER), of_after) => {
                let after = get(of_after, None)?;
                (Some(get(of_before, Some(&after))?), after)
            }
            (of_before, of_after) => {
                let before = get(of_before, None)?;
                let after = get(of_after, Some(&before))?;
                (Some(before), after)
            }
        };
        let relationship = input.text()?;
        let detail = str::from_utf8(input.rest()).map_err(|_| DecodeError("text is not UTF-8"))?;
        let step = Step { kind, before: before.as_ref(), after: &after, relationship, detail };
        steps.get_or_insert_with(|| Steps::new(Arc::clone(component), *time)).push(step);
        Ok(())
    }

    fn component(&mut self, commit: &Retraced<'_, Entry>, number: u32) -> Arc<Component> {
        let json = |key| match commit.after(key) {
            Some(Entry::Component(json)) => Some(json),
            _ => None,
        };
        let head = json(Kind::Component.key(0)).unwrap_or_default();
        if !self.flow.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, &head)) {
            let keys =
                commit.keys().filter(|key| *key == Kind::Component.key(Kind::number_of(*key)));
            let parts = keys.filter_map(|key| Some((Kind::number_of(key) as u32, json(key)?)));
            self.flow = Some((head, Flow::read(parts.collect()).unwrap_or_default()));
            self.components.clear();
        }
        let describe = || self.flow.as_ref().map(|(_, flow)| flow.place(number).component);
        Arc::clone(self.components.entry(number).or_insert_with(|| describe().unwrap_or_default()))
    }
}
