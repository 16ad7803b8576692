//! One pass over the events that have not been exported.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use stoplog_provenance::{ProvenanceError, ProvenanceStore, Query};
use stoplog_storage::StorageError;

use crate::cursor::Cursor;
use crate::{Directory, ExportError, Record, Target};

const PAGE: usize = 5000;
/// A file is held in memory until it has this many bytes, or covers this many events.
const FILE_LEN: usize = 4 << 20;
const FILE_EVENTS: u64 = 1_000_000;
const LEVEL: i32 = 3;

/// The events that match a query, on their way to a target.
pub struct Export {
    store: ProvenanceStore,
    pub(crate) query: Query,
    target: Box<dyn Target>,
    cursor: Option<Cursor>,
    /// Where the cursor is kept. It is taken away when the store's directory is about to be unlocked.
    pub(crate) home: Arc<Mutex<Option<Directory>>>,
}

/// What one pass has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// The events that were written.
    pub events: u64,
    /// The files that they are in.
    pub files: u64,
    /// The events, matching or not, that had left the store before they could be looked at.
    pub missed: u64,
    /// The id at which the next pass starts.
    pub next_id: u64,
}

impl Export {
    /// An export that starts at the oldest event, and remembers nothing once it is dropped.
    pub fn once(store: ProvenanceStore, query: Query, target: Box<dyn Target>) -> Self {
        Self { store, query, target, cursor: None, home: Arc::default() }
    }

    /// An export that goes on from a cursor in the store's directory. There can be only one.
    pub fn continuing(store: ProvenanceStore, query: Query, target: Box<dyn Target>) -> Self {
        let (disk, path) = (store.options().disk.clone(), store.options().directory.clone());
        Self {
            home: Arc::new(Mutex::new(Some(Directory { disk, path }))),
            ..Self::once(store, query, target)
        }
    }

    /// All events that have ever been missed, as far as it has run.
    pub fn missed(&self) -> u64 {
        self.cursor.map_or(0, |cursor| cursor.missed)
    }

    /// Exports all that has been committed. After an error, the next pass goes on from the last file
    /// that was stored. A file that is stored again has the same name, so no event is there twice.
    pub fn run(&mut self) -> Result<Exported, ExportError> {
        let (mut cursor, end) = (self.cursor()?, self.store.cursor().min(self.query.ids.end));
        let mut total = Exported { next_id: cursor.next_id, ..Exported::default() };
        while cursor.next_id < end {
            let (file, part) = self.next_file(cursor.next_id, end)?;
            if part.next_id == cursor.next_id {
                break;
            }
            if part.events + part.missed > 0 {
                let name =
                    format!("provenance-{:08x}-{:020}.jsonl.zst", cursor.series, cursor.next_id);
                self.target.put(&name, file)?;
                total.files += 1;
            }
            if part.missed > 0 {
                let (missed, first, last) = (part.missed, cursor.next_id, part.next_id - 1);
                tracing::warn!(
                    "{missed} provenance events from {first} to {last} left before they were exported"
                );
            }
            cursor =
                Cursor { next_id: part.next_id, missed: cursor.missed + part.missed, ..cursor };
            self.remember(cursor)?;
            total.events += part.events;
            (total.missed, total.next_id) = (total.missed + part.missed, part.next_id);
        }
        Ok(total)
    }

    fn cursor(&mut self) -> Result<Cursor, ExportError> {
        let stored = || self.home.lock().as_ref().map_or(Ok(None), Cursor::read);
        let known = match self.cursor.map_or_else(stored, |cursor| Ok(Some(cursor))) {
            Err(damage @ StorageError::Damaged { .. }) => {
                tracing::warn!("{damage}; the export starts again from the oldest event");
                None
            }
            known => known?,
        };
        self.cursor = known;
        if let Some(cursor) = known {
            return Ok(cursor);
        }
        // What left before there was an export is no gap in it.
        let first = Query { ids: self.query.ids.clone(), limit: 1, ..Query::default() };
        let page = self.store.search(&first)?;
        let cursor = Cursor::new(page.events.first().map_or(page.searched.end, |event| event.id));
        self.remember(cursor).map(|()| cursor)
    }

    fn remember(&mut self, cursor: Cursor) -> Result<(), ExportError> {
        self.home.lock().as_ref().map_or(Ok(()), |home| cursor.write(home))?;
        self.cursor = Some(cursor);
        Ok(())
    }

    /// Every event is read, matching or not, as only the ids tell which are missing.
    fn next_file(&self, first_id: u64, end: u64) -> Result<(Vec<u8>, Exported), ExportError> {
        let mut out = BufWriter::with_capacity(64 * 1024, zstd::Encoder::new(Vec::new(), LEVEL)?);
        out.get_mut().include_checksum(true)?;
        let (mut part, end) = (
            Exported { next_id: first_id, ..Exported::default() },
            end.min(first_id + FILE_EVENTS),
        );
        while out.get_ref().get_ref().len() < FILE_LEN {
            let cancelled = Arc::clone(&self.query.cancelled);
            let query =
                Query { ids: part.next_id..end, limit: PAGE, cancelled, ..Query::default() };
            let page = self.store.search(&query)?;
            // A store that is closing may have found nothing for that reason.
            if query.is_cancelled() {
                return Err(ProvenanceError::Cancelled.into());
            }
            let (first, next) = (page.searched.start, page.searched.end);
            let missed = next - first - page.events.len() as u64;
            if missed > 0 {
                let gap = json!({"gap": {"firstEventId": first, "lastEventId": next - 1, "events": missed}});
                writeln!(out, "{gap}")?;
            }
            for event in page.events.iter().filter(|event| self.query.matches(event)) {
                serde_json::to_writer(&mut out, &Record::from(event)).map_err(io::Error::from)?;
                out.write_all(b"\n")?;
                part.events += 1;
            }
            (part.missed, part.next_id) = (part.missed + missed, next);
            if page.rest.is_none() {
                break;
            }
        }
        Ok((out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?, part))
    }
}
