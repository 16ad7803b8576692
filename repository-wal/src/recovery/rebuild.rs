//! The second pass of recovery: decoding the survivors, and nothing else but their ancestors.
//!
//! A record is handed out as soon as its last operation has been applied. If too many are half
//! rebuilt at once, no more are begun, and another pass takes up those that were left.

use foldhash::HashMap;
use stoplog_api::codec::DecodeError;
use stoplog_storage::DiskFile;
use stoplog_storage::block::Decompressor;

use super::Sources;
use super::survey::{Location, Survey, Survivor};
use crate::journal::frame::FrameReader;
use crate::op::{Op, OpReader};
use crate::{Options, Record, WalError};

pub(super) fn run<R: Record, E: From<WalError>>(
    sources: &Sources,
    survey: &Survey,
    options: &Options<R>,
    mut emit: impl FnMut(u64, R, &Survivor) -> Result<(), E>,
) -> Result<(), E> {
    let mut roots: Vec<u64> = survey.survivors.values().map(|survivor| survivor.root).collect();
    roots.sort_unstable_by(|a, b| b.cmp(a));
    roots.dedup();
    let mut decompressor = Decompressor::new();
    let mut journals = sources.journals.each_ref().map(|journal| FrameReader::new(journal));
    while !roots.is_empty() {
        let (pending, left) = (HashMap::default(), Vec::new());
        let mut pass = Pass { survey, options, roots, left, pending, bytes: 0, number: 0 };
        for chunk in &survey.chunks {
            let begins_any = pass.roots.last().is_some_and(|root| chunk.ops.contains(root));
            if pass.pending.is_empty() && !begins_any {
                continue;
            }
            pass.number = chunk.ops.start;
            match chunk.location {
                Location::Block { checkpoint, offset } => {
                    let reader = sources.checkpoint(checkpoint)?;
                    let block = reader.block(offset, &mut decompressor).map_err(WalError::from)?;
                    let ops = block.map(|(ops, _)| ops).unwrap_or_default();
                    pass.follow(ops, (&reader.file, offset), &mut emit)?;
                }
                Location::Frames(segment) => {
                    let mut at = segment.start;
                    let file = &sources.journals[at.file].file;
                    while at.position < segment.end.position {
                        let frame = journals[at.file].read(at.offset, at.position);
                        let changed = || file.damaged(at.offset, "it changed during recovery");
                        let frame = frame.and_then(|frame| frame.ok_or_else(changed));
                        let (header, ops) = frame.map_err(WalError::from)?;
                        pass.follow(ops, (file, at.offset), &mut emit)?;
                        at.advance(header.len, 0);
                    }
                }
            }
        }
        roots = pass.left;
        roots.reverse();
    }
    Ok(())
}

struct Pass<'a, R> {
    survey: &'a Survey,
    options: &'a Options<R>,
    /// The operations at which to begin a record, the next one last.
    roots: Vec<u64>,
    /// Those left to the next pass.
    left: Vec<u64>,
    pending: HashMap<u64, R>,
    bytes: usize,
    number: u64,
}

enum Failure {
    Decode(DecodeError),
    Other(WalError),
}

impl From<DecodeError> for Failure {
    fn from(cause: DecodeError) -> Self {
        Self::Decode(cause)
    }
}

impl<R: Record> Pass<'_, R> {
    fn follow<E: From<WalError>>(
        &mut self,
        ops: &[u8],
        (file, offset): (&DiskFile, u64),
        emit: &mut impl FnMut(u64, R, &Survivor) -> Result<(), E>,
    ) -> Result<(), E> {
        let located = |failure| match failure {
            Failure::Decode(cause) => file.damaged(offset, cause).into(),
            Failure::Other(error) => error,
        };
        let mut ops = OpReader::new(ops);
        while let Some(op) = ops.next().map_err(|cause| located(cause.into()))? {
            let involved = match self.apply(op) {
                // A delta to a record that was in a gap.
                Err(Failure::Decode(_)) if !self.survey.gaps.is_empty() => [None; 2],
                result => result.map_err(located)?,
            };
            for key in involved.into_iter().flatten() {
                if let Some(survivor) = self.survey.survivors.get(&key)
                    && survivor.last == self.number
                    && let Some(record) = self.take(key)
                {
                    emit(key, record, survivor)?;
                }
            }
            self.number += 1;
        }
        Ok(())
    }

    /// Returns the keys of the pending records that the operation involved.
    #[inline]
    fn apply(&mut self, op: Op<'_>) -> Result<[Option<u64>; 2], Failure> {
        let mut begin = self.roots.pop_if(|root| *root == self.number).is_some();
        if begin && self.bytes > self.options.recovery_memory {
            self.left.push(self.number);
            begin = false;
        }
        let (key, record, delta, parent) = match op {
            Op::Side(_) | Op::Require(_) => return Ok([None; 2]),
            Op::Put { key, record } if begin => (key, Some(R::decode(record)?), None, None),
            Op::Adopt { key, locator, delta } if begin => {
                let fetched = self.options.companion.fetch(locator);
                let fetched =
                    fetched.map_err(|cause| Failure::Other(WalError::companion(cause)))?;
                (key, fetched, Some(delta), None)
            }
            Op::Patch { key, delta } if begin => {
                let blank = R::blank(delta).ok_or(DecodeError("it patches a missing record"))?;
                (key, Some(blank), Some(delta), None)
            }
            Op::Patch { key, delta } => (key, self.take(key), Some(delta), None),
            Op::Fork { key, parent, delta } => {
                (key, self.pending.get(&parent).cloned(), Some(delta), Some(parent))
            }
            Op::Put { key, .. } | Op::Adopt { key, .. } | Op::Delete { key } => {
                (key, None, None, None)
            }
        };
        self.take(key);
        let Some(mut record) = record else { return Ok([None; 2]) };
        if let Some(delta) = delta {
            record.apply_delta(delta)?;
        }
        self.bytes += record.heap_size();
        self.pending.insert(key, record);
        Ok([Some(key), parent])
    }

    #[inline]
    fn take(&mut self, key: u64) -> Option<R> {
        let record = self.pending.remove(&key)?;
        self.bytes = self.bytes.saturating_sub(record.heap_size());
        Some(record)
    }
}
