//! Reading one segment: finding its blocks, and making its events whole.

use std::collections::VecDeque;
use std::rc::Rc;

use stoplog_api::codec::DecodeError;
use stoplog_api::{Attributes, FlowFile, FlowFileRecord, Placement};
use stoplog_storage::block::Decompressor;
use stoplog_storage::{DiskFile, OpenMode, StorageError};

use crate::Event;
use crate::block::{Block, StoredEvent, Version};
use crate::catalog::Segment;
use crate::index::{BlockInfo, Index, Term, read_hits, read_table};
use crate::segment::{Summary, find_blocks, read_frame, split_block};
use crate::store::Shared;
use crate::stream::{cut, first_characters};

/// The blocks of a segment, and for each whether it is wanted.
type Selection = (Vec<BlockInfo>, Vec<bool>);

/// The blocks that are kept for their bases take at most this much.
const CACHE_LEN: usize = 8 << 20;

pub(crate) struct SegmentReader<'a> {
    shared: &'a Shared,
    summary: Summary,
    file: DiskFile,
    blocks: Vec<BlockInfo>,
    decompressor: Decompressor,
    /// By place in `blocks`, the last used first; `None` for a damaged one.
    cache: VecDeque<(usize, Option<Rc<Block>>)>,
}

impl<'a> SegmentReader<'a> {
    /// Also returns the places of the blocks that may have these attributes. `None` if the segment
    /// has been evicted meanwhile.
    pub(crate) fn open(
        shared: &'a Shared,
        Segment { summary, open }: Segment,
        attributes: &[(&str, &str)],
    ) -> Result<Option<(Self, Vec<usize>)>, StorageError> {
        let file = match shared
            .options
            .disk
            .open(&summary.path(&shared.options.directory), OpenMode::Read)
        {
            Err(error) if error.is_not_found() => return Ok(None),
            file => file?,
        };
        let indexed =
            attributes.iter().filter(|(name, _)| summary.head.indexed.iter().any(|n| n == name));
        let terms: Vec<_> = indexed.map(|(name, value)| Term::new(name, value)).collect();
        let (blocks, decompressor, cache) = Default::default();
        let mut reader = Self { shared, summary, file, blocks, decompressor, cache };
        let in_memory = |index: &Index| (index.blocks.clone(), index.hits(&terms));
        let hits;
        (reader.blocks, hits) = match open {
            Some(index) => in_memory(&index.lock()),
            None => match reader.read_index(&terms) {
                Ok(Some(stored)) => stored,
                Ok(None) | Err(StorageError::Damaged { .. }) => in_memory(&reader.index_again()?),
                Err(error) => return Err(error),
            },
        };
        let is_hit = |place: &usize| hits.get(reader.blocks[*place].filter) != Some(&false);
        let places = (0..reader.blocks.len()).filter(is_hit).collect();
        Ok(Some((reader, places)))
    }

    fn read_index(&self, terms: &[Term]) -> Result<Option<Selection>, StorageError> {
        if self.summary.filters.is_none() {
            return Ok(None);
        }
        let hits = read_hits(&self.file, &self.summary, terms)?;
        let is_worth_reading = hits.is_empty() || hits.contains(&true);
        let blocks =
            if is_worth_reading { read_table(&self.file, &self.summary)? } else { Vec::new() };
        Ok(Some((blocks, hits)))
    }

    /// Makes the index from the blocks, and stores it if it can.
    fn index_again(&mut self) -> Result<Index, StorageError> {
        let (Shared { options, catalog, indexing, inbox, .. }, mut summary) =
            (self.shared, self.summary.clone());
        self.blocks = find_blocks(&self.file, summary.number, summary.blocks_end)?.0;
        self.note_missing_blocks();
        let mut index = Index::default();
        for place in 0..self.blocks.len() {
            let mut terms = Vec::new();
            self.visit(
                place,
                |_| true,
                |event| {
                    let parent = event.before.as_ref().filter(|_| event.kind.is_descent());
                    let parent = parent.map(|parent| &parent.attributes);
                    Term::gather(
                        &summary.head.indexed,
                        parent,
                        &event.after.attributes,
                        &mut terms,
                    );
                },
            )?;
            index.add(self.blocks[place], &terms);
        }
        let _alone = indexing.lock();
        let is_listed = || catalog.lock().segments.contains_key(&self.summary.number);
        let file = options.disk.open(self.file.path(), OpenMode::Write);
        if is_listed() && file.and_then(|file| index.write(&file, &mut summary)).is_ok() {
            let mut catalog = catalog.lock();
            if catalog.segments.contains_key(&summary.number) {
                catalog.put(summary, None);
                // The index may have taken the store past its size.
                inbox.note_expiry_changed();
            }
        }
        Ok(index)
    }

    fn note_damage(&self, ids: (u64, u64), events: u64) {
        let cause = format!("{} is damaged", self.file.path().display());
        self.shared.catalog.lock().note_damage(ids, events, &cause);
    }

    fn note_missing_blocks(&self) {
        let all = self.summary.extent;
        let starts = self.blocks.iter().map(|it| (it.events_before, it.extent.first_id));
        let ends = self.blocks.iter().map(|it| {
            (it.events_before.saturating_add(it.extent.events), it.extent.last_id.saturating_add(1))
        });
        let ends = [(0, all.first_id)].into_iter().chain(ends);
        let starts = starts.chain([(all.events, all.last_id.saturating_add(1))]);
        for ((seen, first_id), (due, next_id)) in ends.zip(starts) {
            self.note_damage((first_id, next_id.saturating_sub(1)), due.saturating_sub(seen));
        }
    }

    pub(crate) fn info(&self, place: usize) -> &BlockInfo {
        &self.blocks[place]
    }

    /// Gives `found` those events of a block that are `wanted`. Damage is counted as a gap.
    pub(crate) fn visit(
        &mut self,
        place: usize,
        wanted: impl Fn(&StoredEvent<'_>) -> bool,
        mut found: impl FnMut(Event),
    ) -> Result<(), StorageError> {
        let (block, extent) = (self.block(place)?, self.blocks[place].extent);
        let ids = (extent.first_id, extent.last_id);
        let Some(Ok(events)) = block.as_ref().map(|block| block.events()) else {
            self.note_damage(ids, extent.events);
            return Ok(());
        };
        let mut is_whole = true;
        for stored in events.iter().filter(|stored| wanted(stored)) {
            is_whole &= self.complete(stored)?.map(&mut found).is_some();
        }
        if !is_whole {
            // Their attributes were in a damaged block. All such events of this block are counted,
            // so that the gap is the same for every search.
            let mut lost = 0;
            for stored in &events {
                lost += u64::from(self.complete(stored)?.is_none());
            }
            self.note_damage(ids, lost);
        }
        Ok(())
    }

    fn block(&mut self, place: usize) -> Result<Option<Rc<Block>>, StorageError> {
        let cached = self.cache.iter().position(|(known, _)| *known == place);
        let block = match cached.and_then(|cached| self.cache.remove(cached)) {
            Some((_, block)) => block,
            None => self.load(place)?,
        };
        self.cache.push_front((place, block.clone()));
        Ok(block)
    }

    fn load(&mut self, place: usize) -> Result<Option<Rc<Block>>, StorageError> {
        let mut len = 0;
        self.cache.retain(|(_, block)| {
            len += block.as_ref().map_or(4096, |block| block.len());
            len < CACHE_LEN
        });
        let offset = self.blocks[place].offset;
        let payload = match read_frame(&self.file, self.summary.number, offset) {
            Err(StorageError::Damaged { .. }) => return Ok(None),
            payload => payload?,
        };
        let compressed = split_block(offset, &payload).ok();
        let plain = compressed.and_then(|(_, bytes)| self.decompressor.expand(bytes).ok());
        Ok(plain.and_then(|plain| Block::decode(plain.to_vec()).ok()).map(Rc::new))
    }

    fn complete(&mut self, stored: &StoredEvent<'_>) -> Result<Option<Event>, StorageError> {
        let StoredEvent { id, kind, time, component, relationship, detail, before, after } =
            *stored;
        let mut shortened = Vec::new();
        let Some(flowfile) = self.flowfile(after, &mut shortened)? else { return Ok(None) };
        let before = match before {
            Some(before) if before == after => Some(flowfile.clone()),
            Some(before) => match self.flowfile(before, &mut shortened)? {
                None => return Ok(None),
                whole => whole,
            },
            None => None,
        };
        shortened.sort_unstable();
        shortened.dedup();
        let (component, relationship, detail) =
            (component.clone(), relationship.into(), detail.into());
        Ok(Some(Event {
            id,
            kind,
            time,
            component,
            before,
            after: flowfile,
            shortened,
            relationship,
            detail,
        }))
    }

    fn flowfile(
        &mut self,
        Version { base, overlay, entry_date, lineage_start_date, queue, content }: Version<'_>,
        shortened: &mut Vec<String>,
    ) -> Result<Option<FlowFile>, StorageError> {
        let after = self.blocks.partition_point(|block| block.bases_before <= base);
        let Some(place) = after.checked_sub(1) else { return Ok(None) };
        let Some(block) = self.block(place)? else { return Ok(None) };
        let within = base.wrapping_sub(self.blocks[place].bases_before);
        let whole: Result<_, DecodeError> =
            block.base(within).and_then(|base| Attributes::from_layers(base, overlay));
        let (Ok(mut attributes), longest) = (whole, self.summary.head.longest_value) else {
            return Ok(None);
        };
        if attributes.heap_size() > longest {
            let long =
                attributes.iter().filter(|(_, v)| first_characters(v, longest).len() < v.len());
            shortened.extend(long.map(|(name, _)| name.to_owned()));
            attributes = cut(&attributes, longest);
        }
        let (source, placement) =
            (self.summary.head.key.source, Placement { queue, ..Placement::default() });
        Ok(Some(FlowFile::from(FlowFileRecord {
            entry_date,
            lineage_start_date,
            source,
            placement,
            content,
            attributes,
            ..FlowFileRecord::default()
        })))
    }
}
