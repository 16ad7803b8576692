//! The first pass of recovery: where the log ends and which keys survive. It decodes no record.

use std::collections::VecDeque;

use foldhash::HashMap;
use stoplog_api::codec::DecodeError;
use stoplog_storage::block::Decompressor;

use super::{Cost, Damage, Loss, Progress, Sources, tail};
use crate::checkpoint::file::Manifest;
use crate::journal::frame::FrameReader;
use crate::journal::{Point, Segment};
use crate::op::{Op, OpReader};
use crate::{Options, WalError};

/// The second pass can skip the journal in pieces of about this size.
const CHUNK_LEN: u64 = 256 * 1024;

/// Operations are numbered in the order of the log.
#[derive(Debug, Clone, Copy)]
pub(super) struct Survivor {
    /// The operation that made the record, or the one from which it was forked.
    pub(super) root: u64,
    /// The last operation that changed or forked it.
    pub(super) last: u64,
    /// The checkpoints hold a version of it.
    pub(super) stored: bool,
    /// The journal changed it.
    pub(super) dirty: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Location {
    Block { checkpoint: u64, offset: u64 },
    Frames(Segment),
}

/// A piece of the log that can be read by itself.
#[derive(Debug, Clone)]
pub(super) struct Chunk {
    pub(super) location: Location,
    pub(super) ops: std::ops::Range<u64>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) survivors: HashMap<u64, Survivor>,
    /// Keys that the checkpoints hold and the journal removed.
    pub(super) deleted: Vec<u64>,
    pub(super) chunks: Vec<Chunk>,
    pub(super) segments: Vec<Segment>,
    /// The log is known to have been synced up to here.
    pub(super) synced: u64,
    pub(super) loss: Option<Loss>,
    /// The parts of a checkpoint that were passed over.
    pub(super) gaps: Vec<Damage>,
    ops: u64,
    bytes: u64,
    /// What commits past the last known sync require, with their positions.
    unconfirmed: VecDeque<(u64, Box<[u8]>)>,
}

impl Survey {
    pub(super) fn take<R>(
        sources: &Sources,
        options: &Options<R>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, WalError> {
        let Some(last) = &sources.last else { return Ok(Self::default()) };
        let survey = Self::read(sources, last, u64::MAX, progress)?;
        match tail::check(sources, last, survey.end(last))? {
            Some(loss) if !options.salvage => return Err(loss.damage.into()),
            // All that was read had been synced, so what it required may since have been freed.
            Some(loss) => return Ok(Self { loss: Some(loss), ..survey }),
            None => {}
        }
        for &(position, ref requirement) in &survey.unconfirmed {
            if !options.companion.is_present(requirement).map_err(WalError::companion)? {
                drop(survey);
                return Self::read(sources, last, position, progress);
            }
        }
        Ok(survey)
    }

    pub(super) fn end(&self, last: &Manifest) -> Point {
        self.segments.last().map_or(last.cut, |segment| segment.end)
    }

    /// Reads the checkpoints, and then whole frames before the position `limit`.
    fn read(
        sources: &Sources,
        last: &Manifest,
        limit: u64,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, WalError> {
        let mut survey = Self { synced: last.cut.position, ..Self::default() };
        let mut decompressor = Decompressor::new();
        for &checkpoint in &sources.checkpoints {
            let reader = sources.checkpoint(checkpoint)?;
            // A gap in what changes earlier records would leave them out of date, not absent.
            let may_have_gaps = sources.tolerant && survey.survivors.is_empty();
            let mut offset = reader.first_block;
            loop {
                let (ops, next) = match reader.block(offset, &mut decompressor) {
                    Ok(Some(block)) => block,
                    Ok(None) => break,
                    Err(cause) if cause.is_damage() && may_have_gaps => {
                        let next = reader.block_after(offset)?;
                        let bytes = next.unwrap_or(reader.file.size()?).saturating_sub(offset);
                        survey.gaps.push(Damage { cause, cost: Cost::Records { bytes } });
                        let Some(next) = next else { break };
                        offset = next;
                        continue;
                    }
                    Err(error) => return Err(error.into()),
                };
                survey.note(ops, None).map_err(|cause| reader.file.damaged(offset, cause))?;
                survey.end_chunk(Location::Block { checkpoint, offset }, next - offset, progress);
                offset = next;
            }
        }

        let rotation = tail::rotation(sources, last)?;
        let first_limit = limit.min(rotation.unwrap_or(u64::MAX));
        let end = survey.read_segment(sources, last.cut, first_limit, progress)?;
        if rotation == Some(end.position) {
            survey.read_segment(sources, end.in_other_file(), limit, progress)?;
        }
        Ok(survey)
    }

    fn read_segment(
        &mut self,
        sources: &Sources,
        start: Point,
        limit: u64,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Point, WalError> {
        let journal = &sources.journals[start.file];
        let mut frames = FrameReader::new(journal);
        let mut chunk = Segment { start, end: start };
        loop {
            let Point { offset, position, .. } = chunk.end;
            let frame = if position < limit { frames.read(offset, position)? } else { None };
            if let Some((header, ops)) = frame {
                self.synced = self.synced.max(header.synced);
                while self.unconfirmed.pop_front_if(|(at, _)| *at < header.synced).is_some() {}
                let sides = self.note(ops, Some(position));
                chunk.end.advance(header.len, sides.map_err(|e| journal.file.damaged(offset, e))?);
            }
            let len = chunk.end.offset - chunk.start.offset;
            if frame.is_none() || len >= CHUNK_LEN {
                self.end_chunk(Location::Frames(chunk), len, progress);
                chunk.start = chunk.end;
            }
            if frame.is_none() {
                self.segments.push(Segment { start, end: chunk.end });
                return Ok(chunk.end);
            }
        }
    }

    fn end_chunk(&mut self, location: Location, len: u64, progress: &mut dyn FnMut(Progress)) {
        let first = self.chunks.last().map_or(0, |chunk| chunk.ops.end);
        self.chunks.push(Chunk { location, ops: first..self.ops });
        self.bytes += len;
        progress(Progress::Reading { bytes: self.bytes });
    }

    /// Follows the operations of a checkpoint's block, or of the commit at `position`, and counts
    /// the side records among them.
    fn note(&mut self, ops: &[u8], position: Option<u64>) -> Result<u64, DecodeError> {
        let (mut ops, mut side_records) = (OpReader::new(ops), 0);
        let dirty = position.is_some();
        while let Some(op) = ops.next()? {
            let number = self.ops;
            self.ops += 1;
            let (key, root) = match op {
                Op::Put { key, .. } | Op::Adopt { key, .. } => (key, Some(number)),
                Op::Patch { key, .. } => (key, None),
                Op::Fork { key, parent, .. } => {
                    match self.survivors.get_mut(&parent) {
                        Some(parent) => {
                            parent.last = number;
                            (key, Some(parent.root))
                        }
                        // A fork begins no record, so this one is never rebuilt.
                        None if !self.gaps.is_empty() => (key, Some(number)),
                        None => return Err(DecodeError("it forks a record that is not there")),
                    }
                }
                Op::Delete { key } => {
                    if self.survivors.remove(&key).is_some_and(|gone| gone.stored && dirty) {
                        self.deleted.push(key);
                    }
                    continue;
                }
                Op::Side(_) => {
                    side_records += 1;
                    continue;
                }
                Op::Require(requirement) => {
                    self.unconfirmed.extend(position.map(|at| (at, requirement.into())));
                    continue;
                }
            };
            let fresh = Survivor { root: number, last: number, stored: !dirty, dirty };
            let survivor = self.survivors.entry(key).or_insert(fresh);
            *survivor =
                Survivor { root: root.unwrap_or(survivor.root), last: number, dirty, ..*survivor };
        }
        Ok(side_records)
    }
}
