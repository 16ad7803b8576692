//! One commit's changes to FlowFiles, with the bookkeeping that must commit with them.

use std::ops::Range;

use std::sync::Arc;

use smallvec::SmallVec;
use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_api::{ContentClaim, FlowFile, Millis};
use stoplog_content::UsageChanges;
use stoplog_provenance::{EventType, Step, Steps};
use stoplog_repository_wal::Commit;
use stoplog_swap::{BatchId, Origin, Receipt};

use super::entry::{Entry, Kind};
use super::history::{self, Kept, Place};
use super::tallies::Tally;

/// Changes to FlowFiles that [`Repository::commit`](super::Repository::commit) makes together.
#[derive(Default)]
pub struct Transaction {
    pub(super) commit: Commit<Entry>,
    usage: UsageChanges,
    /// The packs that lose references.
    pub(super) released: SmallVec<[u64; 4]>,
    /// Items that leave swap batches, with their payload.
    pub(super) unswapped: Vec<(BatchId, Range<u32>, u64)>,
    pub(super) tallies: SmallVec<[(Tally, i64); 4]>,
    /// Held back to the end, so that a FlowFile can still be forked from.
    deleted: Vec<u64>,
    pub(super) has_new_content: bool,
    /// The highest pack that its events name.
    pub(super) newest_pack: u64,
    pub(super) steps: Option<Steps>,
}

/// The version of a FlowFile that is stored, and where.
#[derive(Debug, Clone, Copy)]
pub struct Stored<'a> {
    /// That version.
    pub flowfile: &'a FlowFile,
    /// Its place in a swap batch, or `None` if it is in the journal.
    pub origin: Option<Origin>,
}

impl Transaction {
    /// Stores a new FlowFile whole, and returns it as it is to be queued.
    #[inline]
    pub fn create(&mut self, flowfile: FlowFile) -> FlowFile {
        let flowfile = self.admit(flowfile);
        self.commit.put(Entry::key_of(&flowfile), Entry::FlowFile(flowfile.clone()));
        flowfile
    }

    /// Stores a new FlowFile as its difference from another.
    pub fn derive(&mut self, basis: Stored<'_>, flowfile: FlowFile) -> FlowFile {
        let flowfile = self.admit(flowfile);
        self.put_difference(basis, &flowfile);
        flowfile
    }

    /// Stores the next version of a FlowFile that was taken from a queue.
    #[inline]
    pub fn update(&mut self, earlier: &FlowFile, receipt: Receipt, next: FlowFile) -> FlowFile {
        let next = self.charge(next);
        self.uncharge(earlier);
        let claim = |flowfile: &FlowFile| flowfile.content.map(|content| content.claim);
        if claim(earlier) != claim(&next) {
            claim(&next).into_iter().for_each(|claim| self.usage.add(claim));
            claim(earlier).into_iter().for_each(|claim| self.release(claim));
        }
        self.put_difference(Stored { flowfile: earlier, origin: receipt.origin }, &next);
        receipt.origin.into_iter().for_each(|origin| self.unswap_one(origin, receipt.payload));
        next
    }

    /// Drops a FlowFile that was taken from a queue.
    #[inline]
    pub fn remove(&mut self, flowfile: &FlowFile, receipt: Receipt) {
        self.uncharge(flowfile);
        flowfile.content.into_iter().for_each(|content| self.release(content.claim));
        self.vacate(flowfile, receipt);
    }

    /// Drops a FlowFile straight from its queue, with an event of this type and detail.
    pub(crate) fn discard(
        &mut self,
        at: (&Place, Millis),
        flowfile: &FlowFile,
        receipt: Receipt,
        (kind, detail): (EventType, &str),
    ) {
        self.remove(flowfile, receipt);
        let step = Step { kind, before: Some(flowfile), after: flowfile, relationship: "", detail };
        self.event(at, step, [Kept::Earlier(receipt.origin), Kept::Nowhere]);
    }

    /// Takes a FlowFile out of where it is stored, and leaves all that it refers to as it is.
    #[inline]
    pub(super) fn vacate(&mut self, flowfile: &FlowFile, receipt: Receipt) {
        match receipt.origin {
            Some(origin) => self.unswap_one(origin, receipt.payload),
            None => self.deleted.push(Entry::key_of(flowfile)),
        }
    }

    /// Makes the commit depend on content that has not been synced yet.
    pub(crate) fn require(&mut self, claim: ContentClaim) {
        self.has_new_content = true;
        self.commit.require(|out| {
            let fields = [claim.pack, claim.index.into(), claim.offset.into(), claim.length];
            fields.into_iter().for_each(|field| out.put_varint(field));
        });
    }

    /// Adds a provenance event, with where its FlowFile is kept as it was before and after. All
    /// events of a transaction have the same place and time.
    #[inline]
    pub(crate) fn event(
        &mut self,
        (place, time): (&Place, Millis),
        step: Step<'_>,
        kept: [Kept; 2],
    ) {
        let first = self.steps.is_none().then_some((time, place.number));
        self.commit.side_record(|out| history::encode(first, step, kept, out));
        self.steps.get_or_insert_with(|| Steps::new(place.component.clone(), time)).push(step);
        if let Some(content) = step.after.content {
            self.newest_pack = self.newest_pack.max(content.claim.pack);
        }
    }

    /// Stores a part of the flow, or removes it.
    pub(crate) fn set_component(&mut self, number: u32, json: Option<Arc<String>>) {
        let key = Kind::Component.key(number.into());
        match json {
            Some(json) => self.commit.put(key, Entry::Component(json)),
            None => self.commit.delete(key),
        }
    }

    /// The net changes so far in what sources are charged.
    pub(crate) fn tallies(&self) -> &[(Tally, i64)] {
        &self.tallies
    }

    pub(crate) fn capacity(&self) -> usize {
        self.commit.capacity()
    }

    #[inline]
    fn put_difference(&mut self, basis: Stored<'_>, flowfile: &FlowFile) {
        let (key, basis_key) = (Entry::key_of(flowfile), Entry::key_of(basis.flowfile));
        let (earlier, entry) = (basis.flowfile.clone(), flowfile.clone());
        let (earlier, entry) = (Entry::FlowFile(earlier), Entry::FlowFile(entry));
        match basis.origin {
            Some(origin) => self.commit.adopt(key, &locator(origin), &earlier, entry),
            None if key == basis_key => self.commit.update(key, &earlier, entry),
            None => self.commit.fork(key, basis_key, &earlier, entry),
        }
    }

    #[inline]
    fn admit(&mut self, flowfile: FlowFile) -> FlowFile {
        flowfile.content.into_iter().for_each(|content| self.usage.add(content.claim));
        self.charge(flowfile)
    }

    #[inline]
    fn charge(&mut self, mut flowfile: FlowFile) -> FlowFile {
        let charge = u32::try_from(flowfile.heap_size()).unwrap_or(u32::MAX);
        flowfile.edit().placement.charge = charge;
        self.add(Tally::Metadata(flowfile.source), charge.into());
        self.add(Tally::Content(flowfile.source), flowfile.size() as i64);
        flowfile
    }

    #[inline]
    fn uncharge(&mut self, flowfile: &FlowFile) {
        self.add(Tally::Metadata(flowfile.source), -i64::from(flowfile.placement.charge));
        self.add(Tally::Content(flowfile.source), -(flowfile.size() as i64));
    }

    #[inline]
    pub(super) fn add(&mut self, tally: Tally, amount: i64) {
        match self.tallies.iter_mut().find(|(known, _)| *known == tally) {
            Some((_, sum)) => *sum += amount,
            None => self.tallies.push((tally, amount)),
        }
    }

    fn release(&mut self, claim: ContentClaim) {
        self.usage.remove(claim);
        if self.released.last() != Some(&claim.pack) {
            self.released.push(claim.pack);
        }
    }

    #[inline]
    fn unswap_one(&mut self, Origin { batch, index }: Origin, payload: u64) {
        match self.unswapped.last_mut() {
            Some((last, indices, sum)) if *last == batch && indices.end == index => {
                indices.end += 1;
                *sum += payload;
            }
            _ => self.unswapped.push((batch, index..index + 1, payload)),
        }
    }

    /// Turns the bookkeeping into operations. `unswapped` is left with one entry for each batch.
    pub(super) fn seal(&mut self) {
        let Self { commit, usage, unswapped, tallies, deleted, .. } = self;
        deleted.drain(..).for_each(|key| commit.delete(key));
        usage.for_each_pack(|pack, delta| {
            commit.patch(Kind::Pack.key(pack), |out| {
                out.push(Kind::Pack as u8);
                out.extend_from_slice(delta);
            });
        });
        unswapped.sort_unstable_by_key(|(batch, indices, _)| (*batch, indices.start));
        for parts in unswapped.chunk_by(|a, b| a.0 == b.0) {
            commit.patch(Kind::Batch.key(parts[0].0.number()), |out| {
                out.push(Kind::Batch as u8);
                for (_, indices, payload) in parts {
                    out.put_varint(indices.start.into());
                    out.put_varint(indices.len() as u64);
                    out.put_varint(*payload);
                }
            });
        }
        unswapped.dedup_by_key(|(batch, ..)| *batch);
        tallies.retain(|(_, amount)| *amount != 0);
        for (tally, amount) in tallies {
            commit.patch(tally.key(), |out| {
                out.push(Kind::Tally as u8);
                out.put_step(0, *amount as u64);
            });
        }
    }

    /// Discards all that was added.
    pub fn clear(&mut self) {
        self.commit.clear();
        self.usage.clear();
        self.released.clear();
        self.unswapped.clear();
        self.tallies.clear();
        self.deleted.clear();
        (self.has_new_content, self.newest_pack, self.steps) = (false, 0, None);
    }
}

pub(super) fn locator(origin: Origin) -> [u8; 12] {
    let mut locator = [0; 12];
    locator[..8].copy_from_slice(&origin.batch.number().to_le_bytes());
    locator[8..].copy_from_slice(&origin.index.to_le_bytes());
    locator
}

pub(crate) fn read_locator(locator: &[u8]) -> Result<Origin, DecodeError> {
    let mut input = Decoder::new(locator);
    let batch = BatchId::from_number(u64::from_le_bytes(input.array()?))?;
    Ok(Origin { batch, index: u32::from_le_bytes(input.array()?) })
}

pub(crate) fn read_requirement(requirement: &[u8]) -> Result<ContentClaim, DecodeError> {
    let mut input = Decoder::new(requirement);
    let (pack, index, offset) = (input.varint()?, input.narrow()?, input.narrow()?);
    Ok(ContentClaim { pack, index, offset, length: input.varint()? })
}
