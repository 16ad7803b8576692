//! The open segment of one stream of events.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::{Attributes, FlowFile, Millis};
use stoplog_storage::block::Compressor;
use stoplog_storage::{OpenMode, StorageError};

use crate::block::{BlockBuilder, Extent, Version};
use crate::index::{BlockInfo, FILTER_TERMS, Index, Term};
use crate::segment::{Head, Summary, append_block};
use crate::{Component, Options, Step};

const BLOCK_LEN: usize = 128 * 1024;
/// The bases that are remembered are the last this many to twice as many. One that has been
/// forgotten is just stored again.
const REMEMBERED_BASES: usize = 57_000;

/// The two halves of a 128-bit hash, which as a pair need no padding in a table.
type Digest = (u64, u64);

pub(crate) struct Stream {
    pub(crate) summary: Summary,
    /// Shared with searches.
    pub(crate) index: Arc<Mutex<Index>>,
    block: BlockBuilder,
    terms: Vec<Term>,
    /// The numbers of bases: the recent ones, and those before them.
    known: [HashMap<Digest, u64>; 2],
    bases: u64,
    written_bases: u64,
}

/// A block that is ready to be written.
pub(crate) struct Finished {
    pub(crate) info: BlockInfo,
    terms: Vec<Term>,
    bytes: Vec<u8>,
}

impl Stream {
    pub(crate) fn new(number: u64, head: Head) -> Self {
        let (index, block, terms, known) = Default::default();
        let summary = Summary { number, head, ..Summary::default() };
        Self { summary, index, block, terms, known, bases: 0, written_bases: 0 }
    }

    /// The events that have not been written.
    pub(crate) fn pending(&self) -> Extent {
        self.block.extent
    }

    pub(crate) fn heap_size(&self) -> usize {
        let known = self.known.iter().map(HashMap::capacity).sum::<usize>();
        2 * self.block.len() + known * size_of::<(Digest, u64)>() + self.index.lock().heap_size()
    }

    /// Adds an event, and says whether its block is now full.
    #[inline]
    pub(crate) fn add(&mut self, about: (u64, Millis, &Arc<Component>), step: Step<'_>) -> bool {
        let longest = self.summary.head.longest_value;
        let after = with_short_overlay(step.after, longest);
        let before = step.before.map(|before| (before, with_short_overlay(before, longest)));
        let base = self.base_of(&after);
        let before_version = before.as_ref().map(|(flowfile, attributes)| {
            let is_shared = attributes.heap_shared_with(&after) > 0;
            let base = if is_shared { base } else { self.base_of(attributes) };
            Version::of(flowfile, base, attributes.layers().1)
        });
        // Only where a FlowFile came from is of use, so one that is only moved has one version.
        let queue = before_version.map_or(0, |before| before.queue);
        let version = Version { queue, ..Version::of(step.after, base, after.layers().1) };
        self.block.add(about, step, before_version, version);

        let parent = step.before.filter(|_| step.kind.is_descent()).map(|it| &it.attributes);
        Term::gather(&self.summary.head.indexed, parent, &after, &mut self.terms);
        self.block.len() >= BLOCK_LEN || self.terms.len() >= FILTER_TERMS / 2
    }

    #[inline]
    fn base_of(&mut self, attributes: &Attributes) -> u64 {
        let (base, longest) = (attributes.layers().0, self.summary.head.longest_value);
        let hash = xxhash_rust::xxh3::xxh3_128(base.as_bytes());
        let digest = (hash as u64, (hash >> 64) as u64);
        if let Some(number) = self.known.iter().find_map(|known| known.get(&digest)) {
            return *number;
        }
        if self.known[0].len() >= REMEMBERED_BASES {
            self.known.swap(0, 1);
            self.known[0].clear();
        }
        self.known[0].insert(digest, self.bases);
        match (base.len() > longest).then(|| Attributes::from_layers(base, "")) {
            Some(Ok(long)) => self.block.add_base(cut(&long, longest + 1).layers().0),
            _ => self.block.add_base(base),
        }
        self.bases += 1;
        self.bases - 1
    }

    /// Ends the block. If it is then not written, the stream is of no more use.
    pub(crate) fn finish_block(&mut self, compressor: &mut Compressor) -> Finished {
        let (block, Summary { number, head, extent, blocks_end, .. }) =
            (std::mem::take(&mut self.block), &self.summary);
        let (mut plain, mut bytes) = (Vec::with_capacity(block.len() + 1024), Vec::new());
        if *blocks_end == 0 {
            head.write(*number, &mut bytes);
        }
        let info = BlockInfo {
            offset: blocks_end + bytes.len() as u64,
            events_before: extent.events,
            bases_before: self.written_bases,
            extent: block.extent,
            filter: 0,
        };
        self.written_bases += block.finish(&mut plain);
        append_block((*number, &info), &plain, compressor, &mut bytes);
        Finished { info, terms: std::mem::take(&mut self.terms), bytes }
    }

    /// The file is open only for the write, so that streams cost no descriptors.
    pub(crate) fn write(
        &mut self,
        block: &Finished,
        options: &Options,
    ) -> Result<(), StorageError> {
        let (summary, disk) = (&mut self.summary, &options.disk);
        let (path, is_new) = (summary.path(&options.directory), summary.blocks_end == 0);
        let file = disk.open(&path, if is_new { OpenMode::CreateNew } else { OpenMode::Write })?;
        if let Err(error) = file.write_all_at(&block.bytes, summary.blocks_end) {
            let _ =
                if is_new { disk.remove_file(&path) } else { file.set_size(summary.blocks_end) };
            return Err(error);
        }
        let mut index = self.index.lock();
        index.add(block.info, &block.terms);
        summary.extent.extend(block.info.extent);
        summary.blocks_end += block.bytes.len() as u64;
        summary.len = summary.blocks_end + index.stored_len();
        Ok(())
    }

    /// Writes the index. If that fails, the first search makes it again.
    pub(crate) fn seal(mut self, options: &Options) -> Summary {
        if let Ok(file) = options.disk.open(&self.summary.path(&options.directory), OpenMode::Write)
        {
            // Copied, so that no search waits for the disk behind this lock.
            let index = self.index.lock().clone();
            let _ = index.write(&file, &mut self.summary);
        }
        self.summary
    }
}

/// A base is cut when it is stored, which is once. An overlay that long is rare.
#[inline]
fn with_short_overlay(flowfile: &FlowFile, longest: usize) -> Cow<'_, Attributes> {
    match flowfile.attributes.layers().1.len() > longest {
        true => Cow::Owned(cut(&flowfile.attributes, longest + 1)),
        false => Cow::Borrowed(&flowfile.attributes),
    }
}

/// The attributes with no value longer than this many characters.
pub(crate) fn cut(attributes: &Attributes, characters: usize) -> Attributes {
    attributes.iter().map(|(name, value)| (name, first_characters(value, characters))).collect()
}

pub(crate) fn first_characters(text: &str, count: usize) -> &str {
    match text.len() > count {
        true => text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]),
        false => text,
    }
}
