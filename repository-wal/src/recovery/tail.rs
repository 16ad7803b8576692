//! Where the journal goes on, and whether it ends in a torn tail or in damage.

use stoplog_storage::StorageError;

use super::Sources;
use crate::checkpoint::file::Manifest;
use crate::journal::frame::{FrameReader, HEADER_LEN, Header};
use crate::journal::{FIRST_OFFSET, NO_CHECKPOINT, Point};

/// What a [salvage](crate::Options::salvage) gives up: the damaged commit and all after it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Loss {
    /// The damage, with its file and offset.
    pub damage: StorageError,
    /// The commits that were found after the damaged one.
    pub later_commits: u64,
    /// The bytes of journal from the damage on.
    pub bytes: u64,
}

/// The position at which the file without the cut continues the other, unless it is a leftover.
pub(super) fn rotation(sources: &Sources, last: &Manifest) -> Result<Option<u64>, StorageError> {
    let mut firsts = [None; 2];
    for (first, journal) in firsts.iter_mut().zip(&sources.journals) {
        *first = FrameReader::new(journal).header(FIRST_OFFSET)?.map(|header| header.position);
        if *first >= Some(last.horizon) {
            return Err(journal.file.damaged(FIRST_OFFSET, NO_CHECKPOINT));
        }
    }
    Ok(firsts[1 - last.cut.file].filter(|first| *first >= last.cut.position))
}

/// The log ends at `end` with a torn tail, unless a later frame says that more had been synced.
pub(super) fn check(
    sources: &Sources,
    last: &Manifest,
    end: Point,
) -> Result<Option<Loss>, StorageError> {
    let (mut witness, mut later_commits, mut furthest) = (None, 0, end.position);
    for_each_beyond(sources, last, end, |start, _, header| {
        if header.synced > end.position {
            witness.get_or_insert(start);
        }
        later_commits += u64::from(header.position > end.position && header.len > HEADER_LEN);
        furthest = furthest.max(header.position + header.len as u64);
        Ok::<_, StorageError>(())
    })?;
    let Some(witness) = witness else { return Ok(None) };
    // A file that has later frames but no first one is damaged at its start.
    let place = if rotation(sources, last)?.is_none() { witness } else { end };
    let reason = "a commit that had been synced fails its checksum";
    let damage = sources.journals[place.file].file.damaged(place.offset, reason);
    Ok(Some(Loss { damage, later_commits, bytes: furthest - end.position }))
}

/// Visits the frame headers that lie beyond `end`, each with the place from which it was searched
/// for and its own offset.
pub(super) fn for_each_beyond<E: From<StorageError>>(
    sources: &Sources,
    last: &Manifest,
    end: Point,
    mut visit: impl FnMut(Point, u64, Header) -> Result<(), E>,
) -> Result<(), E> {
    let other = (end.file == last.cut.file).then(|| end.in_other_file());
    for start in [end].into_iter().chain(other) {
        let (mut frames, mut offset) =
            (FrameReader::new(&sources.journals[start.file]), start.offset);
        while let Some((at, header)) = frames.find_header(offset, last.horizon)?
            && header.position >= last.cut.position
        {
            visit(start, at, header)?;
            offset = at + header.len as u64;
        }
    }
    Ok(())
}
