//! A block of events before compression.
//!
//! A FlowFile's attributes are a base, which its versions and relatives share, and an overlay of
//! recent changes. A segment stores each base once and an event only the overlay, so any event is
//! whole after one look-up, within its own segment.

use std::ops::Range;
use std::sync::Arc;

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_api::{ContentClaim, ContentRange, FlowFile, Millis};

use crate::{Component, EventType, Step};

const TYPE_BITS: u8 = 0x1f;
const HAS_BEFORE: u8 = 0x20;
const BEFORE_IS_AFTER: u8 = 0x40;
/// It has the next id, and the time, component and texts of the event before it.
const FOLLOWS: u8 = 0x80;

/// A version of a FlowFile, with its base by number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Version<'a> {
    pub(crate) base: u64,
    pub(crate) overlay: &'a str,
    pub(crate) entry_date: Millis,
    pub(crate) lineage_start_date: Millis,
    pub(crate) queue: u32,
    pub(crate) content: Option<ContentRange>,
}

/// The numbers of the last version, from which those of the next are steps.
#[derive(Default)]
struct Last {
    base: u64,
    entry_date: Millis,
    pack: u64,
    index: u64,
    end: u64,
}

impl<'a> Version<'a> {
    #[inline]
    pub(crate) fn of(flowfile: &FlowFile, base: u64, overlay: &'a str) -> Self {
        let (entry_date, lineage_start_date) = (flowfile.entry_date, flowfile.lineage_start_date);
        let (queue, content) = (flowfile.placement.queue, flowfile.content);
        Self { base, overlay, entry_date, lineage_start_date, queue, content }
    }

    #[inline]
    fn encode(&self, last: &mut Last, out: &mut Vec<u8>) {
        use std::mem::replace;
        out.put_step(replace(&mut last.base, self.base), self.base);
        out.put_step(replace(&mut last.entry_date, self.entry_date), self.entry_date);
        out.put_step(self.entry_date, self.lineage_start_date);
        out.put_varint(self.queue.into());
        let content = self.content.filter(|content| content.size > 0);
        out.put_varint(content.map_or(0, |content| content.size));
        if let Some(ContentRange { claim, start, size }) = content {
            let (index, offset) = (claim.index.into(), u64::from(claim.offset));
            out.put_varint(start);
            out.put_step(size, claim.length);
            out.put_step(replace(&mut last.pack, claim.pack), claim.pack);
            out.put_step(replace(&mut last.index, index), index);
            out.put_step(replace(&mut last.end, offset.wrapping_add(claim.length)), offset);
        }
        out.put_bytes(self.overlay.as_bytes());
    }

    #[inline]
    fn decode(last: &mut Last, input: &mut Decoder<'a>) -> Result<Self, DecodeError> {
        (last.base, last.entry_date) = (input.step(last.base)?, input.step(last.entry_date)?);
        let (lineage_start_date, queue) = (input.step(last.entry_date)?, input.narrow()?);
        let content = match input.varint()? {
            0 => None,
            size => {
                let (start, length) = (input.varint()?, input.step(size)?);
                (last.pack, last.index) = (input.step(last.pack)?, input.step(last.index)?);
                let offset = input.step(last.end)?;
                last.end = offset.wrapping_add(length);
                let (pack, index, offset) = (last.pack, last.index as u32, offset as u32);
                Some(ContentRange {
                    claim: ContentClaim { pack, index, offset, length },
                    start,
                    size,
                })
            }
        };
        let Last { base, entry_date, .. } = *last;
        Ok(Self { base, overlay: input.text()?, entry_date, lineage_start_date, queue, content })
    }
}

/// What is known of some events without reading them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) events: u64,
    pub(crate) first_id: u64,
    pub(crate) last_id: u64,
    pub(crate) oldest: Millis,
    pub(crate) newest: Millis,
    /// A bit for each type.
    pub(crate) types: u64,
    /// See [`component_bit`].
    pub(crate) components: u64,
}

/// The bit that a component's identifier or name sets in an [`Extent`].
pub(crate) fn component_bit(identifier_or_name: &str) -> u64 {
    1 << (xxhash_rust::xxh3::xxh3_64(identifier_or_name.as_bytes()) % 64)
}

impl Extent {
    /// Adds events that come after these.
    #[inline]
    pub(crate) fn extend(&mut self, later: Self) {
        if self.events == 0 {
            (self.first_id, self.oldest) = (later.first_id, later.oldest);
        }
        self.events = self.events.saturating_add(later.events);
        self.last_id = later.last_id;
        (self.oldest, self.newest) = (self.oldest.min(later.oldest), self.newest.max(later.newest));
        self.types |= later.types;
        self.components |= later.components;
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let Self { events, first_id, last_id, oldest, newest, types, components } = *self;
        for field in [events, first_id, last_id, oldest, newest, types, components] {
            out.put_varint(field);
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let mut fields = [0; 7];
        for field in &mut fields {
            *field = input.varint()?;
        }
        let [events, first_id, last_id, oldest, newest, types, components] = fields;
        Ok(Self { events, first_id, last_id, oldest, newest, types, components })
    }
}

/// The parts of an event that its neighbours mostly share.
#[derive(Default)]
struct Shared {
    time: Millis,
    component: usize,
    relationship: String,
    detail: String,
}

#[derive(Default)]
pub(crate) struct BlockBuilder {
    pub(crate) extent: Extent,
    components: Vec<Arc<Component>>,
    base_count: u64,
    bases: Vec<u8>,
    events: Vec<u8>,
    shared: Shared,
    last: Last,
}

impl BlockBuilder {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bases.len() + self.events.len()
    }

    pub(crate) fn add_base(&mut self, base: &str) {
        self.base_count += 1;
        self.bases.put_bytes(base.as_bytes());
    }

    #[inline]
    pub(crate) fn add(
        &mut self,
        (id, time, component): (u64, Millis, &Arc<Component>),
        Step { kind, relationship, detail, .. }: Step<'_>,
        before: Option<Version<'_>>,
        after: Version<'_>,
    ) {
        let known = self.components.iter().rposition(|known| Arc::ptr_eq(known, component));
        let place = known.unwrap_or_else(|| {
            self.extent.components |=
                component_bit(&component.identifier) | component_bit(&component.name);
            self.components.push(Arc::clone(component));
            self.components.len() - 1
        });
        let (shared, out) = (&mut self.shared, &mut self.events);
        let follows = self.extent.events > 0
            && (id, time, place) == (self.extent.last_id + 1, shared.time, shared.component)
            && (relationship, detail) == (&*shared.relationship, &*shared.detail);
        let is_same = before == Some(after);
        out.push(
            kind as u8
                | (u8::from(before.is_some()) * HAS_BEFORE)
                | (u8::from(is_same) * BEFORE_IS_AFTER)
                | (u8::from(follows) * FOLLOWS),
        );
        if !follows {
            out.put_step(self.extent.last_id, id);
            out.put_step(shared.time, time);
            out.put_varint(place as u64);
            out.put_bytes(relationship.as_bytes());
            out.put_bytes(detail.as_bytes());
            (shared.time, shared.component) = (time, place);
            relationship.clone_into(&mut shared.relationship);
            detail.clone_into(&mut shared.detail);
        }
        if let Some(before) = before.filter(|_| !is_same) {
            before.encode(&mut self.last, out);
        }
        after.encode(&mut self.last, out);
        let (first_id, last_id, oldest, newest, types) = (id, id, time, time, 1 << kind as u8);
        let one = Extent { events: 1, first_id, last_id, oldest, newest, types, components: 0 };
        self.extent.extend(one);
    }

    /// Appends the block, and returns how many bases it has.
    pub(crate) fn finish(self, out: &mut Vec<u8>) -> u64 {
        out.put_varint(self.components.len() as u64);
        for component in &self.components {
            let Component { identifier, name, type_name, group, .. } = &**component;
            [identifier, name, type_name, group].iter().for_each(|t| out.put_bytes(t.as_bytes()));
        }
        out.put_varint(self.base_count);
        out.extend_from_slice(&self.bases);
        out.extend_from_slice(&self.events);
        self.base_count
    }
}

/// An event whose bases have not been looked up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StoredEvent<'a> {
    pub(crate) id: u64,
    pub(crate) kind: EventType,
    pub(crate) time: Millis,
    pub(crate) component: &'a Arc<Component>,
    pub(crate) relationship: &'a str,
    pub(crate) detail: &'a str,
    pub(crate) before: Option<Version<'a>>,
    pub(crate) after: Version<'a>,
}

pub(crate) struct Block {
    bytes: Vec<u8>,
    components: Vec<Arc<Component>>,
    bases: Vec<Range<usize>>,
    events_start: usize,
}

impl Block {
    pub(crate) fn decode(bytes: Vec<u8>) -> Result<Self, DecodeError> {
        let (mut input, mut components, mut bases) = (Decoder::new(&bytes), Vec::new(), Vec::new());
        for _ in 0..input.varint()? {
            let mut text = || input.text().map(str::to_owned);
            let (identifier, name, type_name, group) = (text()?, text()?, text()?, text()?);
            components.push(Arc::new(Component {
                identifier,
                name,
                type_name,
                group,
                retained_by: 0,
            }));
        }
        for _ in 0..input.varint()? {
            let (len, end) = (input.bytes()?.len(), bytes.len() - input.rest().len());
            bases.push(end - len..end);
        }
        Ok(Self { events_start: bytes.len() - input.rest().len(), bytes, components, bases })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn base(&self, place: u64) -> Result<&str, DecodeError> {
        let range = usize::try_from(place).ok().and_then(|place| self.bases.get(place));
        let bytes =
            &self.bytes[range.ok_or(DecodeError("an event's attributes are missing"))?.clone()];
        str::from_utf8(bytes).map_err(|_| DecodeError("text is not UTF-8"))
    }

    pub(crate) fn events(&self) -> Result<Vec<StoredEvent<'_>>, DecodeError> {
        let input = &mut Decoder::new(&self.bytes[self.events_start..]);
        let (mut events, mut last) = (Vec::<StoredEvent>::new(), Last::default());
        while !input.is_empty() {
            let flags = input.byte()?;
            let (id, time, component, relationship, detail) = match events.last() {
                Some(e) if flags & FOLLOWS != 0 => {
                    (e.id.wrapping_add(1), e.time, e.component, e.relationship, e.detail)
                }
                earlier => {
                    let (id, time) = earlier.map_or((0, 0), |earlier| (earlier.id, earlier.time));
                    let (id, time) = (input.step(id)?, input.step(time)?);
                    let component = self.components.get(input.narrow::<usize>()?);
                    let component = component.ok_or(DecodeError("a component is missing"))?;
                    (id, time, component, input.text()?, input.text()?)
                }
            };
            let first = Version::decode(&mut last, input)?;
            let has_two = flags & (HAS_BEFORE | BEFORE_IS_AFTER) == HAS_BEFORE;
            let after = if has_two { Version::decode(&mut last, input)? } else { first };
            let before = (flags & HAS_BEFORE != 0).then_some(first);
            let kind = EventType::from_number(flags & TYPE_BITS)?;
            events.push(StoredEvent {
                id,
                kind,
                time,
                component,
                relationship,
                detail,
                before,
                after,
            });
        }
        Ok(events)
    }
}
