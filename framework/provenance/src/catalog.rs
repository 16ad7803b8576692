//! The catalog: which segments there are, how far they are complete, and what is missing.
//!
//! Whatever lies in the directory beyond the stored catalog is discarded at the next start.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::Millis;
use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_storage::{Disk, FileFormat, OpenMode, StorageError, frame};

use crate::Options;
use crate::block::Extent;
use crate::index::Index;
use crate::segment::{EXTENSION, Head, StreamKey, Summary, find_blocks, read_frame};

pub(crate) const FORMAT: FileFormat = FileFormat { magic: *b"SLOGPCAT", version: 1 };
pub(crate) const NAME: &str = "catalog";
const LISTED_GAPS: usize = 100;

/// Events that should be there and are not. Those that left by age or size are no gap.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// None of them had a lower id.
    pub first_id: u64,
    /// None had a higher one. Other flows' events in between may be there.
    pub last_id: u64,
    /// How many they were.
    pub events: u64,
    /// Why they are missing.
    pub cause: String,
}

/// What is kept of the FlowFiles that came from one source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// The source's number.
    pub source: u32,
    /// The id of the oldest event on disk.
    pub oldest_id: u64,
    /// Its time.
    pub oldest_time: Millis,
    /// The events on disk.
    pub events: u64,
    /// The space that they take.
    pub bytes: u64,
}

/// What a store holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The space that it takes.
    pub bytes: u64,
    /// The id that the next event will have.
    pub next_id: u64,
    /// What it holds, by source.
    pub histories: Vec<History>,
    /// The events in all gaps there have ever been.
    pub lost_events: u64,
    /// The last hundred gaps.
    pub gaps: Vec<Gap>,
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) summary: Summary,
    /// Its index, while it is being written to.
    pub(crate) open: Option<Arc<Mutex<Index>>>,
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) segments: BTreeMap<u64, Segment>,
    pub(crate) next_number: u64,
    /// Shorter times than the store's own, by group.
    pub(crate) retention: HashMap<u32, Duration>,
    /// Whether there was one on disk at the start.
    pub(crate) is_stored: bool,
    segment_bytes: u64,
    lost_events: u64,
    gaps: Vec<Gap>,
}

impl Catalog {
    pub(crate) fn put(&mut self, summary: Summary, open: Option<Arc<Mutex<Index>>>) {
        self.remove(summary.number);
        self.segment_bytes += summary.disk_bytes();
        self.next_number = self.next_number.max(summary.number.saturating_add(1));
        self.segments.insert(summary.number, Segment { summary, open });
    }

    pub(crate) fn remove(&mut self, number: u64) {
        self.segment_bytes -= self.segments.remove(&number).map_or(0, |it| it.summary.disk_bytes());
    }

    /// The segments, and about what the catalog takes while it is replaced.
    pub(crate) fn bytes(&self) -> u64 {
        let stored = 64 + 96 * self.segments.len() as u64 + 256 * self.gaps.len() as u64;
        self.segment_bytes + 2 * stored.next_multiple_of(4096)
    }

    /// How long the events of a stream are kept.
    pub(crate) fn lifetime(&self, key: StreamKey, options: &Options) -> Millis {
        let own = self.retention.get(&key.retained_by).map_or(Duration::MAX, |time| *time);
        Millis::try_from(own.min(options.max_time).as_millis()).unwrap_or(Millis::MAX)
    }

    /// Counts damage once, however many searches find it. `cause` must name the segment, as the
    /// ids of other segments' events lie in between.
    pub(crate) fn note_damage(&mut self, ids: (u64, u64), events: u64, cause: &str) {
        let is_known =
            |gap: &Gap| gap.cause == cause && gap.first_id <= ids.0 && ids.1 <= gap.last_id;
        if !self.gaps.iter().any(is_known) {
            self.note_gap(ids, events, cause);
        }
    }

    pub(crate) fn note_gap(&mut self, (first_id, last_id): (u64, u64), events: u64, cause: &str) {
        if events == 0 {
            return;
        }
        self.lost_events = self.lost_events.saturating_add(events);
        match self.gaps.last_mut() {
            Some(last) if last.cause == cause && last.last_id.wrapping_add(1) == first_id => {
                (last.last_id, last.events) = (last_id, last.events.saturating_add(events));
            }
            _ => {
                tracing::error!("provenance has a gap from event {first_id} on: {cause}");
                self.gaps.push(Gap { first_id, last_id, events, cause: cause.to_owned() });
            }
        }
        self.gaps.drain(..self.gaps.len().saturating_sub(LISTED_GAPS));
    }

    pub(crate) fn note_lost(&mut self, lost: Extent, cause: &str) {
        self.note_gap((lost.first_id, lost.last_id), lost.events, cause);
    }

    pub(crate) fn histories(&self) -> Vec<History> {
        let mut histories = BTreeMap::new();
        for summary in self.segments.values().map(|segment| &segment.summary) {
            let (source, Extent { first_id, oldest, events, .. }) =
                (summary.head.key.source, summary.extent);
            let first =
                History { source, oldest_id: first_id, oldest_time: oldest, events: 0, bytes: 0 };
            let history = histories.entry(source).or_insert(first);
            history.events = history.events.saturating_add(events);
            history.bytes += summary.disk_bytes();
        }
        histories.into_values().collect()
    }

    pub(crate) fn stats(&self, next_id: u64) -> Stats {
        let (lost_events, gaps) = (self.lost_events, self.gaps.clone());
        Stats { bytes: self.bytes(), next_id, histories: self.histories(), lost_events, gaps }
    }

    /// The whole file, for a moment at which all events before `cursor` have been written.
    pub(crate) fn encode(&self, cursor: u64) -> Vec<u8> {
        let mut file = FORMAT.header(0).to_vec();
        frame::append(&mut file, frame::seed(0, FileFormat::HEADER_LEN as u64), |out| {
            let counts = [self.next_number, self.lost_events, self.gaps.len() as u64];
            [cursor].into_iter().chain(counts).for_each(|number| out.put_varint(number));
            for gap in &self.gaps {
                [gap.first_id, gap.last_id, gap.events].into_iter().for_each(|n| out.put_varint(n));
                out.put_bytes(gap.cause.as_bytes());
            }
            self.segments.values().for_each(|segment| segment.summary.encode(out));
        });
        file
    }

    fn decode(input: &mut Decoder<'_>) -> Result<(Self, u64), DecodeError> {
        let (cursor, next_number, lost_events) =
            (input.varint()?, input.varint()?, input.varint()?);
        let mut catalog = Self { next_number, lost_events, ..Self::default() };
        for _ in 0..input.varint()? {
            let (first_id, last_id, events) = (input.varint()?, input.varint()?, input.varint()?);
            catalog.gaps.push(Gap { first_id, last_id, events, cause: input.text()?.to_owned() });
        }
        while !input.is_empty() {
            catalog.put(Summary::decode(input)?, None);
        }
        Ok((catalog, cursor))
    }

    /// Reads the catalog and brings the directory in line with it. Also returns the cursor.
    pub(crate) fn recover(options: &Options) -> Result<(Self, u64), StorageError> {
        let Options { disk, directory, .. } = options;
        let files = disk.list_numbered(directory, EXTENSION)?;
        let (mut catalog, cursor) = match Self::read(options) {
            Err(error) if error.is_damage() || error.is_not_found() => {
                Self::gather(options, &files)?
            }
            stored => {
                stored.map(|(catalog, cursor)| (Self { is_stored: true, ..catalog }, cursor))?
            }
        };
        // It may be from a process that was killed before its name was durable.
        disk.sync_directory(directory)?;
        for number in files.iter().filter(|number| !catalog.segments.contains_key(number)) {
            disk.remove_file(&Disk::numbered_path(directory, *number, EXTENSION))?;
        }
        let mut begun = BTreeSet::new();
        for Segment { summary, .. } in catalog.segments.clone().into_values() {
            let path = summary.path(directory);
            if files.binary_search(&summary.number).is_err() {
                catalog.remove(summary.number);
                // The oldest of a stream were evicted after the catalog was written.
                if begun.contains(&summary.head.key) {
                    catalog.note_lost(summary.extent, &format!("{} is missing", path.display()));
                }
                continue;
            }
            begun.insert(summary.head.key);
            if summary.filters.is_none() && disk.metadata(&path)?.len > summary.blocks_end {
                disk.open(&path, OpenMode::Write)?.set_size(summary.blocks_end)?;
            }
        }
        catalog.next_number = catalog.next_number.max(files.last().map_or(1, |last| last + 1));
        Ok((catalog, cursor))
    }

    fn read(options: &Options) -> Result<(Self, u64), StorageError> {
        let file = options.disk.open(&options.directory.join(NAME), OpenMode::Read)?;
        let offset = FileFormat::HEADER_LEN as u64;
        let payload = FORMAT.read_header(&file).and(read_frame(&file, 0, offset))?;
        Self::decode(&mut Decoder::new(&payload)).map_err(|cause| file.damaged(offset, cause))
    }

    /// Makes a catalog from the segments, of which a new store has none.
    fn gather(options: &Options, files: &[u64]) -> Result<(Self, u64), StorageError> {
        let (mut catalog, mut cursor) = (Self::default(), 0);
        for &number in files {
            let path = Disk::numbered_path(&options.directory, number, EXTENSION);
            let file = options.disk.open(&path, OpenMode::Read)?;
            let head = match Head::read(&file, number) {
                Err(StorageError::Damaged { .. }) => {
                    Head { longest_value: 1 << 30, ..Head::default() }
                }
                head => head?,
            };
            let (len, mut extent) = (file.size()?, Extent::default());
            let (blocks, blocks_end) = find_blocks(&file, number, len)?;
            blocks.iter().for_each(|block| extent.extend(block.extent));
            if let Some(last) = blocks.last() {
                extent.events = last.events_before.saturating_add(last.extent.events);
                cursor = cursor.max(extent.last_id.saturating_add(1));
                catalog.put(Summary { number, head, extent, blocks_end, len, filters: None }, None);
            }
        }
        if !files.is_empty() {
            tracing::warn!(
                "the provenance catalog was damaged or missing, and has been made again"
            );
        }
        Ok((catalog, cursor))
    }
}

pub(crate) fn store(options: &Options, catalog: &[u8]) -> Result<(), StorageError> {
    options.disk.replace_file(&options.directory.join(NAME), catalog, None)
}
