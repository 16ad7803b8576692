//! Following one log through its rotations.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use stoplog_kit::{Pattern, fingerprint};
use stoplog_storage::{Disk, DiskFile, EntryKind, Metadata, OpenMode};

use crate::files::source::{Setback, Source};

/// A file is recognised by this much of its start, and of what was read last.
const SAMPLE: u64 = 256;
const COMPRESSED: [&str; 7] = ["bz2", "gz", "lz4", "xz", "Z", "zip", "zst"];

type Identity = (u64, u64);

/// How far a log has been read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    /// At 0, no file has been begun: the next is the oldest that is not yet finished.
    position: u64,
    identity: Identity,
    fingerprint: u64,
    /// Rolled files that were modified before this time are finished.
    since: Duration,
    /// So are these, which were modified at that very time.
    finished: Vec<Identity>,
}

/// Lines that are ready to be taken.
pub(super) struct Chunk {
    pub(super) file: DiskFile,
    pub(super) range: Range<u64>,
    /// The mark once they have been.
    pub(super) after: Mark,
    /// Whether they are the last that the log has for now.
    pub(super) is_last: bool,
}

pub(super) struct Log<'a> {
    pub(super) disk: &'a Disk,
    pub(super) path: &'a Path,
    /// Matches the names of its rolled files.
    pub(super) rolled: &'a Pattern,
    /// How long a rolled file may still grow.
    pub(super) linger: Duration,
    /// The most that one FlowFile gets.
    pub(super) largest: u64,
}

fn time_of(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn read(file: &DiskFile, range: Range<u64>) -> Result<Vec<u8>, Setback> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    if file.read_at(&mut bytes, range.start)? < bytes.len() {
        Err(Setback::Changed)
    } else {
        Ok(bytes)
    }
}

fn fingerprint_at(file: &DiskFile, position: u64) -> Result<u64, Setback> {
    let (start, end) = (0..position.min(SAMPLE), position.saturating_sub(SAMPLE)..position);
    Ok(fingerprint(&[&read(file, start)?, &read(file, end)?]))
}

/// Where the last whole line in this range ends.
fn end_of_lines(file: &DiskFile, range: Range<u64>) -> Result<Option<u64>, Setback> {
    let mut end = range.end;
    while end > range.start {
        let start = end.saturating_sub(64 << 10).max(range.start);
        let block = read(file, start..end)?;
        // A CR at the very end may be half of a CRLF.
        let is_whole = |at: &usize| block[*at] == b'\n' || start + (*at as u64) + 1 < range.end;
        if let Some(at) = memchr::memrchr2_iter(b'\n', b'\r', &block).find(is_whole) {
            return Ok(Some(start + at as u64 + 1));
        }
        end = start;
    }
    Ok(None)
}

impl Mark {
    /// Before the live file, and after all that have been rolled so far.
    pub(super) fn before_live() -> Self {
        Self { since: time_of(SystemTime::now()), ..Self::default() }
    }

    /// Whether the file still has what was read up to here.
    pub(super) fn fits(&self, file: &DiskFile) -> Result<bool, Setback> {
        match fingerprint_at(file, self.position) {
            Err(Setback::Changed) => Ok(false),
            found => Ok(found? == self.fingerprint),
        }
    }

    fn at(&self, file: &DiskFile, identity: Identity, position: u64) -> Result<Self, Setback> {
        Ok(Self {
            position,
            identity,
            fingerprint: fingerprint_at(file, position)?,
            ..self.clone()
        })
    }

    fn after(&self, finished: &Metadata) -> Self {
        let since = time_of(finished.modified);
        let earlier = self.finished.iter().copied().filter(|_| since == self.since);
        Self { since, finished: earlier.chain([finished.identity]).collect(), ..Self::default() }
    }

    fn has_finished(&self, file: &Metadata) -> bool {
        let modified = time_of(file.modified);
        modified < self.since || modified == self.since && self.finished.contains(&file.identity)
    }
}

/// A file that cannot be opened is not ours, but one that is being renamed needs another look.
fn unless_changed(cause: Setback) -> Result<bool, Setback> {
    if let Setback::File(_) = cause { Ok(false) } else { Err(cause) }
}

impl Log<'_> {
    fn source(&self, path: PathBuf) -> Result<Option<Source>, Setback> {
        match self.disk.metadata(&path) {
            Ok(metadata) => {
                Ok((metadata.kind == EntryKind::File).then_some(Source { path, metadata }))
            }
            Err(cause) if cause.is_not_found() => Ok(None),
            Err(cause) => Err(cause.into()),
        }
    }

    fn open(&self, source: &Source) -> Result<DiskFile, Setback> {
        let file = self.disk.open(&source.path, OpenMode::Read)?;
        let is_same = self.disk.metadata(&source.path)?.identity == source.metadata.identity;
        if is_same { Ok(file) } else { Err(Setback::Changed) }
    }

    /// The files beside the live one that are rolled and unfinished, or that the mark is in under
    /// any name, oldest first.
    fn rolled_files(&self, mark: &Mark) -> Result<Vec<Source>, Setback> {
        let mut found = Vec::new();
        let Some(directory) = self.path.parent() else { return Ok(found) };
        let entries = match self.disk.list(directory) {
            Err(cause) if cause.io_kind() == Some(ErrorKind::PermissionDenied) => return Ok(found),
            entries => entries?,
        };
        for entry in entries {
            let name = entry?.name;
            let path = directory.join(&name);
            let is_compressed =
                path.extension().is_some_and(|it| COMPRESSED.iter().any(|known| it == *known));
            let is_named = self.rolled.matches(&name.to_string_lossy())?;
            if is_compressed || path == self.path || !is_named && mark.position == 0 {
                continue;
            }
            let source = match self.source(path) {
                Err(_) if !is_named => None,
                source => source?,
            };
            let Some(source) = source else { continue };
            // The inode of a deleted log may have gone to a file that is none of our business.
            let is_marked = mark.position > 0
                && source.metadata.identity == mark.identity
                && (is_named
                    || self.open(&source).map_or_else(unless_changed, |it| mark.fits(&it))?);
            if is_marked || is_named && !mark.has_finished(&source.metadata) {
                found.push(source);
            }
        }
        // Of two with one time, `app.log.2` is the older.
        found.sort_by(|a, b| (a.metadata.modified, &b.path).cmp(&(b.metadata.modified, &a.path)));
        Ok(found)
    }

    /// The mark after the last whole line of the live file.
    pub(super) fn mark_at_end(&self) -> Result<Mark, Setback> {
        let Some(live) = self.source(self.path.to_owned())? else { return Ok(Mark::before_live()) };
        let (file, size) = (self.open(&live)?, live.metadata.len);
        let end = end_of_lines(&file, size.saturating_sub(self.largest)..size)?;
        Mark::before_live().at(&file, live.metadata.identity, end.unwrap_or(0))
    }

    fn chunk(
        &self,
        mark: &Mark,
        (file, source): (DiskFile, &Source),
        is_final: bool,
    ) -> Result<Option<Chunk>, Setback> {
        let Metadata { len, identity, .. } = source.metadata;
        let window = mark.position..len.clamp(mark.position, mark.position + self.largest);
        let end = match is_final && window.end == len {
            true => Some(len),
            false => end_of_lines(&file, window.clone())?,
        };
        let end = end.or((window.end - window.start == self.largest).then_some(window.end));
        let Some(end) = end.filter(|end| *end > mark.position) else { return Ok(None) };
        let (after, is_last) =
            (mark.at(&file, identity, end)?, window.end == len && source.path == self.path);
        Ok(Some(Chunk { after, is_last, range: mark.position..end, file }))
    }

    /// The next lines. The mark moves past files that are finished, and `lost` is called if the
    /// one that it was in is gone.
    pub(super) fn next(&self, mark: &mut Mark, lost: impl Fn()) -> Result<Option<Chunk>, Setback> {
        let live = self.source(self.path.to_owned())?;
        let fitting = |source: &Source, mark: &Mark| {
            let file = self.open(source)?;
            Ok::<_, Setback>(mark.fits(&file)?.then_some(file))
        };
        if let Some(live) =
            live.as_ref().filter(|it| mark.position > 0 && it.metadata.identity == mark.identity)
            && let Some(file) = fitting(live, mark)?
        {
            return self.chunk(mark, (file, live), false);
        }
        let mut files = self.rolled_files(mark)?;
        files.retain(|file| {
            live.as_ref().is_none_or(|it| it.metadata.identity != file.metadata.identity)
        });
        files.extend(live);
        if mark.position > 0 {
            // It was renamed, or else copied before it was truncated or replaced.
            let mut order: Vec<_> = (0..files.len()).collect();
            order.sort_by_key(|place| files[*place].metadata.identity != mark.identity);
            let fits = |place: usize| {
                fitting(&files[place], mark).map(|file| file.map(|_| place)).transpose()
            };
            match order.into_iter().find_map(fits).transpose()? {
                Some(place) => files[..=place].rotate_right(1),
                None if files.is_empty() => return Ok(None),
                None => {
                    lost();
                    mark.position = 0;
                }
            }
        }
        for (place, source) in files.iter().enumerate() {
            let is_live = source.path == self.path;
            if mark.position == 0 && !is_live && mark.has_finished(&source.metadata) {
                continue;
            }
            // Until something newer is written, the writer may still have the rolled file open.
            let is_final = !is_live
                && files[place + 1..].iter().any(|later| later.metadata.len > 0)
                && source.metadata.modified.elapsed().unwrap_or_default() >= self.linger;
            let chunk = self.chunk(mark, (self.open(source)?, source), is_final)?;
            if chunk.is_some() || !is_final {
                return Ok(chunk);
            }
            *mark = mark.after(&source.metadata);
        }
        Ok(None)
    }
}
