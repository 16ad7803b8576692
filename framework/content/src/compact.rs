//! Rewriting a sparse pack under its own number, so that no claim changes.

use stoplog_storage::{DiskFile, OpenMode, StorageError, frame};

use crate::blocks::{BATCH, BLOCK, BlockId, FRAME, MAX_ITEMS};
use crate::directory::PackDirectory;
use crate::pack_file::{self, FIRST_OFFSET, PackFile, Run};
use crate::{ContentError, PackUsage};

/// Saving less than this may free no block of the volume.
const MIN_SAVING: u64 = 4096;
const BUFFER_LEN: usize = BATCH * FRAME;

/// About what a pack would take after a compaction.
fn live_size(usage: &PackUsage) -> u64 {
    let frames = u64::from(usage.live_items()) * frame::HEADER_LEN as u64;
    usage.live_bytes().saturating_add(frames + u64::from(FIRST_OFFSET))
}

pub(crate) fn is_sparse(usage: &PackUsage, size: u64) -> bool {
    live_size(usage) < size / 3 && size - live_size(usage) >= MIN_SAVING
}

/// Whether the copy would leave the volume at least as much as it takes.
pub(crate) fn has_room(directory: &PackDirectory, usage: &PackUsage) -> bool {
    let needed = 2 * live_size(usage).next_multiple_of(MIN_SAVING);
    directory.disk.space(directory.path()).ok().is_none_or(|space| space.available >= needed)
}

/// Replaces a sealed pack by one with only its live items; `false` if that would save too little.
pub(crate) fn compact(
    directory: &PackDirectory,
    pack: u64,
    usage: &PackUsage,
    before_replacing: impl FnOnce(),
) -> Result<bool, ContentError> {
    let (disk, path) = (&directory.disk, directory.path_of(pack));
    let PackFile { file, runs } = PackFile::open(disk, &path, pack)?;
    let size = u32::try_from(file.size()?).map_err(|_| file.damaged(0, "it is far too long"))?;
    let len = size.saturating_sub(FIRST_OFFSET);
    let whole = Run { first_index: 0, origin: FIRST_OFFSET, offset: FIRST_OFFSET, len };
    let mut source = Source { file: &file, size, start: 0, bytes: Vec::new() };
    let mut kept = Vec::new();
    for run in runs.unwrap_or_else(|| vec![whole]) {
        source.find_live(pack, run, usage, &mut kept)?;
    }
    let head = pack_file::compacted_head(pack, &kept);
    let new_size = head.len() as u64 + kept.iter().map(|run| u64::from(run.len)).sum::<u64>();
    if new_size + MIN_SAVING / 2 > u64::from(size) {
        return Ok(false);
    }
    let temporary = directory.compacting_path_of(pack);
    let replace = || {
        disk.remove_file(&temporary)?;
        source.copy(head, &kept, &disk.open(&temporary, OpenMode::CreateNew)?)?;
        before_replacing();
        disk.rename(&temporary, &path)
    };
    if let Err(error) = replace() {
        if let Err(error) = disk.remove_file(&temporary) {
            tracing::warn!("{error}");
        }
        return Err(error.into());
    }
    // The name needs no sync: the pack that a power cut may bring back holds the same live items.
    directory.set_size(pack, new_size);
    directory.forget_unsynced(pack);
    Ok(true)
}

/// Reads a pack from front to back.
struct Source<'a> {
    file: &'a DiskFile,
    size: u32,
    start: u32,
    bytes: Vec<u8>,
}

impl Source<'_> {
    /// The bytes from `offset` to `end`, which is within the file, or a frame's worth of them.
    fn at(&mut self, offset: u32, end: u32) -> Result<&[u8], StorageError> {
        let len = FRAME.min((end - offset) as usize);
        if offset < self.start || (offset - self.start) as usize + len > self.bytes.len() {
            self.bytes.resize(BUFFER_LEN.min((self.size - offset) as usize), 0);
            self.file.read_exact_at(&mut self.bytes, offset.into())?;
            self.start = offset;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..len])
    }

    /// Where the item at `offset` ends; `None` if it is torn or damaged.
    fn item_end(
        &mut self,
        mut id: BlockId,
        mut offset: u32,
        end: u32,
    ) -> Result<Option<u32>, StorageError> {
        while let Ok(len) = id.verify(self.at(offset, end)?) {
            offset += (frame::HEADER_LEN + len) as u32;
            if len < BLOCK {
                return Ok(Some(offset));
            }
            id.block += 1;
        }
        Ok(None)
    }

    /// Adds the parts of `run` that hold live items to `kept`.
    fn find_live(
        &mut self,
        pack: u64,
        run: Run,
        usage: &PackUsage,
        kept: &mut Vec<Run>,
    ) -> Result<(), StorageError> {
        let (mut offset, end) = (run.offset, self.size.min(run.offset + run.len));
        for index in run.first_index..usage.last_live().map_or(0, |last| MAX_ITEMS.min(last + 1)) {
            if offset >= end {
                break;
            }
            // Past a bad frame nothing tells the items apart, so all of them are kept as they are:
            // the whole ones can still be read, and the damaged ones are still reported.
            let item_end = self.item_end(BlockId::first(pack, index), offset, end)?;
            let len = item_end.unwrap_or(end) - offset;
            if item_end.is_none() || usage.references(index) > 0 {
                let origin = run.origin + (offset - run.offset);
                match kept.last_mut() {
                    Some(last) if last.origin + last.len == origin => last.len += len,
                    _ => kept.push(Run { first_index: index, origin, offset, len }),
                }
            }
            offset += len;
        }
        Ok(())
    }

    /// Writes `head` and then the runs to `target`, and syncs it.
    fn copy(self, head: Vec<u8>, runs: &[Run], target: &DiskFile) -> Result<(), StorageError> {
        let (mut out, mut written) = (head, 0);
        for run in runs {
            let end = u64::from(run.offset + run.len);
            for offset in (run.offset.into()..end).step_by(FRAME) {
                let start = out.len();
                out.resize(start + FRAME.min((end - offset) as usize), 0);
                self.file.read_exact_at(&mut out[start..], offset)?;
                if out.len() >= BUFFER_LEN {
                    target.write_all_at(&out, written)?;
                    written += out.len() as u64;
                    out.clear();
                }
            }
        }
        target.write_all_at(&out, written)?;
        target.sync()
    }
}
