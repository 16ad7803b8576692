//! A segment's index: where its blocks are, and Bloom filters of the values in them.
//!
//! A value sets bits in just one row of a filter. On disk the same row of all filters lies together
//! as a stripe, so a look-up reads a 256th of the filters.

use stoplog_api::codec::{DecodeError, Decoder, Encode};
use stoplog_api::{Attributes, FlowFile};
use stoplog_storage::{DiskFile, StorageError, frame};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::block::Extent;
use crate::segment::{Summary, read_frame};

const ROWS: usize = 256;
/// At 16 bits each, about one look-up in 800 is a false hit.
pub(crate) const FILTER_TERMS: usize = 4096;
/// A segment of no more blocks than this is quicker to read than to have filters for.
const FEWEST_FILTERED_BLOCKS: usize = 2;
/// The most that the table takes for one block.
const TABLE_ENTRY_LEN: usize = 72;

type Row = [u32; 8];

/// The hash of an attribute's name and value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Term(u64);

impl Term {
    #[inline]
    pub(crate) fn new(name: &str, value: &str) -> Self {
        Self(xxh3_64_with_seed(value.as_bytes(), xxh3_64_with_seed(name.as_bytes(), 0)))
    }

    /// Adds those by which an event is found.
    #[inline]
    pub(crate) fn gather(
        indexed: &[String],
        parent: Option<&Attributes>,
        attributes: &Attributes,
        terms: &mut Vec<Self>,
    ) {
        let own = indexed.iter().filter_map(|name| Some(Self::new(name, attributes.get(name)?)));
        terms.extend(own);
        let parent = parent.and_then(|parent| parent.get(FlowFile::UUID));
        terms.extend(parent.map(|uuid| Self::new(FlowFile::UUID, uuid)));
    }

    fn row(self) -> usize {
        (self.0 >> 56) as usize
    }

    /// One bit in each word of its row.
    #[inline]
    fn bits(self) -> Row {
        std::array::from_fn(|word| 1 << (self.0 >> (5 * word) & 31))
    }

    fn is_in(self, row: impl IntoIterator<Item = u32>) -> bool {
        row.into_iter().zip(self.bits()).all(|(word, bit)| word & bit != 0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct BlockInfo {
    pub(crate) offset: u64,
    /// The segment's events and bases before those of this block.
    pub(crate) events_before: u64,
    pub(crate) bases_before: u64,
    pub(crate) extent: Extent,
    pub(crate) filter: usize,
}

impl BlockInfo {
    /// The part that is also stored with the block.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.events_before);
        out.put_varint(self.bases_before);
        self.extent.encode(out);
    }

    pub(crate) fn decode(offset: u64, input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let (events_before, bases_before) = (input.varint()?, input.varint()?);
        Ok(Self { offset, events_before, bases_before, extent: Extent::decode(input)?, filter: 0 })
    }
}

/// The index while it is in memory.
#[derive(Clone, Default)]
pub(crate) struct Index {
    pub(crate) blocks: Vec<BlockInfo>,
    filters: Vec<Box<[Row; ROWS]>>,
    terms_in_last: usize,
}

impl Index {
    pub(crate) fn add(&mut self, block: BlockInfo, terms: &[Term]) {
        if self.filters.is_empty() || self.terms_in_last + terms.len() > FILTER_TERMS {
            self.filters.push(Box::new([Row::default(); ROWS]));
            self.terms_in_last = 0;
        }
        self.terms_in_last += terms.len();
        let filter = self.filters.len() - 1;
        for term in terms {
            let row = &mut self.filters[filter][term.row()];
            row.iter_mut().zip(term.bits()).for_each(|(word, bit)| *word |= bit);
        }
        self.blocks.push(BlockInfo { filter, ..block });
    }

    /// For each filter, whether its blocks may have all these terms.
    pub(crate) fn hits(&self, terms: &[Term]) -> Vec<bool> {
        let has_all =
            |filter: &[Row; ROWS]| terms.iter().all(|term| term.is_in(filter[term.row()]));
        self.filters.iter().map(|filter| has_all(filter)).collect()
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.filters.len() * size_of::<[Row; ROWS]>() + self.blocks.len() * size_of::<BlockInfo>()
    }

    fn stored_filters(&self) -> usize {
        if self.blocks.len() > FEWEST_FILTERED_BLOCKS { self.filters.len() } else { 0 }
    }

    /// The most that it will take on disk.
    pub(crate) fn stored_len(&self) -> u64 {
        let table = frame::HEADER_LEN + self.blocks.len() * TABLE_ENTRY_LEN;
        stripes_len(self.stored_filters() as u64) + table as u64
    }

    /// Writes it after the blocks, and notes that in their summary. It needs no sync, as it can be
    /// made again.
    pub(crate) fn write(&self, file: &DiskFile, summary: &mut Summary) -> Result<(), StorageError> {
        let (mut out, filters) = (Vec::new(), self.stored_filters());
        let seed =
            |out: &Vec<u8>| frame::seed(summary.number, summary.blocks_end + out.len() as u64);
        for row in (0..ROWS).filter(|_| filters > 0) {
            let (seed, words) = (seed(&out), self.filters.iter().flat_map(|filter| filter[row]));
            frame::append(&mut out, seed, |out| out.extend(words.flat_map(u32::to_le_bytes)));
        }
        let seed = seed(&out);
        frame::append(&mut out, seed, |out| {
            for block in &self.blocks {
                out.put_varint(block.offset);
                out.put_varint(block.filter as u64);
                block.encode(out);
            }
        });
        file.write_all_at(&out, summary.blocks_end)?;
        summary.filters = Some(filters as u64);
        summary.len = summary.blocks_end + out.len() as u64;
        Ok(())
    }
}

fn stripe_len(filters: u64) -> u64 {
    (frame::HEADER_LEN as u64).saturating_add(filters.saturating_mul(size_of::<Row>() as u64))
}

fn stripes_len(filters: u64) -> u64 {
    if filters == 0 { 0 } else { stripe_len(filters).saturating_mul(ROWS as u64) }
}

/// Like [`Index::hits`], from the disk. It is empty if the segment has no filters.
pub(crate) fn read_hits(
    file: &DiskFile,
    summary: &Summary,
    terms: &[Term],
) -> Result<Vec<bool>, StorageError> {
    let (filters, mut hits) = (summary.filters.unwrap_or(0), Vec::new());
    for term in terms.iter().filter(|_| filters > 0) {
        let start = stripe_len(filters).saturating_mul(term.row() as u64);
        let stripe = read_frame(file, summary.number, summary.blocks_end.saturating_add(start))?;
        let rows = stripe.as_chunks::<{ size_of::<Row>() }>().0;
        hits.resize(rows.len(), true);
        for (hit, row) in hits.iter_mut().zip(rows) {
            *hit &= term.is_in(row.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        }
    }
    Ok(hits)
}

pub(crate) fn read_table(
    file: &DiskFile,
    summary: &Summary,
) -> Result<Vec<BlockInfo>, StorageError> {
    let offset = summary.blocks_end.saturating_add(stripes_len(summary.filters.unwrap_or(0)));
    let table = read_frame(file, summary.number, offset)?;
    let (mut input, mut blocks) = (Decoder::new(&table), Vec::new());
    while !input.is_empty() {
        let mut entry = || -> Result<_, DecodeError> {
            let (offset, filter) = (input.varint()?, input.narrow()?);
            Ok(BlockInfo { filter, ..BlockInfo::decode(offset, &mut input)? })
        };
        blocks.push(entry().map_err(|cause| file.damaged(offset, cause))?);
    }
    Ok(blocks)
}
