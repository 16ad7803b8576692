//! Going through the recovered commits again, for a follower whose side records refer to records.

use std::ops::Range;

use foldhash::HashMap;
use stoplog_api::codec::DecodeError;
use stoplog_storage::block::Decompressor;

use super::Recovery;
use super::survey::Location;
use crate::journal::frame::FrameReader;
use crate::op::{Op, OpReader};
use crate::{Record, WalError};

/// An adopted record is fetched only if it is asked for, since each fetch costs a read.
#[derive(Clone)]
enum Held<R> {
    Whole(R),
    Adopted { locator: Box<[u8]>, deltas: Vec<Box<[u8]>> },
}

/// One recovered commit, with the records as they were around it.
pub struct Retraced<'a, R> {
    /// The number of the first of `side_records`.
    pub first_side_record: u64,
    /// Its side records from the cursor on.
    pub side_records: &'a [&'a [u8]],
    records: &'a Records<'a, R>,
}

/// Gives the record that an adoption's locator points to, or `None` if it is lost.
type Fetch<'a, R> = dyn Fn(&[u8]) -> Option<R> + 'a;

struct Records<'a, R> {
    now: HashMap<u64, Held<R>>,
    /// What the last commit has displaced, if it is one to visit.
    earlier: HashMap<u64, Option<Held<R>>>,
    fetch: &'a Fetch<'a, R>,
}

impl<R: Record> Retraced<'_, R> {
    /// The record that `key` had before the commit.
    pub fn before(&self, key: u64) -> Option<R> {
        let Records { now, earlier, .. } = self.records;
        self.records.whole(earlier.get(&key).map_or(now.get(&key), Option::as_ref)?)
    }

    /// The record that it had after it.
    pub fn after(&self, key: u64) -> Option<R> {
        self.records.whole(self.records.now.get(&key)?)
    }

    /// The keys that had a record after it, in no particular order.
    pub fn keys(&self) -> impl Iterator<Item = u64> {
        self.records.now.keys().copied()
    }
}

impl<R: Record> Held<R> {
    fn patched(mut self, delta: &[u8]) -> Result<Self, DecodeError> {
        match &mut self {
            Self::Whole(record) => record.apply_delta(delta)?,
            Self::Adopted { deltas, .. } => deltas.push(delta.into()),
        }
        Ok(self)
    }
}

impl<R: Record> Records<'_, R> {
    fn whole(&self, held: &Held<R>) -> Option<R> {
        match held {
            Held::Whole(record) => Some(record.clone()),
            Held::Adopted { locator, deltas } => {
                let mut record = (self.fetch)(locator)?;
                deltas.iter().try_for_each(|delta| record.apply_delta(delta)).ok()?;
                Some(record)
            }
        }
    }

    fn apply(&mut self, ops: &[u8], remember: bool) -> Result<(), DecodeError> {
        let mut ops = OpReader::new(ops);
        self.earlier.clear();
        while let Some(op) = ops.next()? {
            let (key, basis, delta) = match op {
                Op::Side(_) | Op::Require(_) => continue,
                Op::Put { key, record } => (key, Some(Held::Whole(R::decode(record)?)), None),
                Op::Delete { key } => (key, None, None),
                Op::Patch { key, delta } => {
                    let blank = || R::blank(delta).map(Held::Whole);
                    (key, self.now.get(&key).cloned().or_else(blank), Some(delta))
                }
                Op::Fork { key, parent, delta } => {
                    (key, self.now.get(&parent).cloned(), Some(delta))
                }
                Op::Adopt { key, locator, delta } => (
                    key,
                    Some(Held::Adopted { locator: locator.into(), deltas: Vec::new() }),
                    Some(delta),
                ),
            };
            let displaced = match (basis, delta) {
                (Some(held), Some(delta)) => self.now.insert(key, held.patched(delta)?),
                (Some(held), None) => self.now.insert(key, held),
                (None, _) => self.now.remove(&key),
            };
            if remember {
                self.earlier.entry(key).or_insert(displaced);
            }
        }
        Ok(())
    }
}

impl<R: Record> Recovery<'_, R> {
    /// The numbers of the side records that the recovered commits hold.
    pub fn side_records(&self) -> Range<u64> {
        let ends = self.survey.segments.first().zip(self.survey.segments.last());
        ends.map_or(0..0, |(first, last)| first.start.side_records..last.end.side_records)
    }

    /// Shows `visit` each recovered commit that has side records from the number `cursor` on. It
    /// holds all records that were live at once, and lets go of them before it returns.
    /// `fetch` is as [`Companion::fetch`](crate::Companion::fetch).
    pub fn retrace(
        &self,
        cursor: u64,
        fetch: impl Fn(&[u8]) -> Option<R>,
        mut visit: impl FnMut(Retraced<'_, R>),
    ) -> Result<(), WalError> {
        if self.side_records().end <= cursor.max(self.side_records().start) {
            return Ok(());
        }
        let (now, earlier, mut decompressor) = Default::default();
        let (mut records, mut number) =
            (Records { now, earlier, fetch: &fetch }, self.side_records().start);
        let mut journals =
            self.sources.journals.each_ref().map(|journal| FrameReader::new(journal));
        for chunk in &self.survey.chunks {
            let segment = match chunk.location {
                Location::Frames(segment) => segment,
                Location::Block { checkpoint, offset } => {
                    self.retrace_block(&mut records, (checkpoint, offset), &mut decompressor)?;
                    continue;
                }
            };
            let (mut at, file) = (segment.start, &self.sources.journals[segment.start.file].file);
            while at.position < segment.end.position {
                let frame = journals[at.file].read(at.offset, at.position)?;
                let (header, ops) =
                    frame.ok_or_else(|| file.damaged(at.offset, "it changed during recovery"))?;
                let all = side_records(ops).map_err(|cause| file.damaged(at.offset, cause))?;
                let side_records =
                    all.get(cursor.saturating_sub(number) as usize..).unwrap_or_default();
                records
                    .apply(ops, !side_records.is_empty())
                    .map_err(|e| file.damaged(at.offset, e))?;
                if !side_records.is_empty() {
                    visit(Retraced {
                        first_side_record: number.max(cursor),
                        side_records,
                        records: &records,
                    });
                }
                number += all.len() as u64;
                at.advance(header.len, 0);
            }
        }
        Ok(())
    }

    fn retrace_block(
        &self,
        records: &mut Records<'_, R>,
        (checkpoint, offset): (u64, u64),
        decompressor: &mut Decompressor,
    ) -> Result<(), WalError> {
        let reader = self.sources.checkpoint(checkpoint)?;
        let ops = reader.block(offset, decompressor)?.map(|(ops, _)| ops).unwrap_or_default();
        Ok(records.apply(ops, false).map_err(|cause| reader.file.damaged(offset, cause))?)
    }
}

fn side_records(ops: &[u8]) -> Result<Vec<&[u8]>, DecodeError> {
    let (mut ops, mut found) = (OpReader::new(ops), Vec::new());
    while let Some(op) = ops.next()? {
        if let Op::Side(record) = op {
            found.push(record);
        }
    }
    Ok(found)
}
