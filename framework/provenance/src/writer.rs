//! The thread that writes events to segments, and gives segments up by age and by size.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use stoplog_api::{Millis, now};
use stoplog_storage::StorageError;
use stoplog_storage::block::Compressor;

use crate::inbox::{Delivery, Task};
use crate::segment::{Head, StreamKey, Summary};
use crate::store::Shared;
use crate::stream::Stream;
use crate::{Steps, catalog};

/// A segment spans at most this fraction of its events' lifetime, and outlives them by no more.
const SEGMENTS_IN_A_LIFETIME: u64 = 64;
/// Past this much memory in all open segments, the largest is sealed.
const MOST_HEAP: usize = 8 << 20;
/// The memory is added up after this many events.
const EVENTS_BETWEEN_COUNTS: usize = 4096;
/// However full the volume, the store keeps this fraction of its limit.
const FLOOR: u64 = 64;

pub(crate) struct Writer<'a> {
    shared: &'a Shared,
    streams: HashMap<StreamKey, Stream>,
    compressor: Compressor,
    /// The segments that have been written to since the last settlement.
    unsynced: BTreeSet<u64>,
    /// The first catalog, until it is on disk. Segments with none would be taken to be complete.
    unstored: Option<Vec<u8>>,
    next_expiry: Option<Instant>,
    uncounted: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn run(shared: &'a Shared, mut cursor: u64, unstored: Option<Vec<u8>>) {
        let (streams, compressor, unsynced) = Default::default();
        let next_expiry = Some(Instant::now());
        let mut writer =
            Self { shared, streams, compressor, unsynced, unstored, next_expiry, uncounted: 0 };
        loop {
            match shared.inbox.next_task(writer.next_expiry) {
                Task::Write(first_id, delivery) => {
                    cursor = first_id + delivery.len();
                    match delivery {
                        Delivery::Steps(steps) => writer.write(first_id, &steps),
                        Delivery::Missing(count, cause) => {
                            shared.catalog.lock().note_gap((first_id, cursor - 1), count, cause);
                        }
                    }
                }
                Task::Flush { cursor, settle } => writer.flush(cursor, settle),
                Task::Expire => writer.expire(),
                Task::End => {
                    writer.keys().into_iter().for_each(|key| writer.seal(key));
                    return writer.flush(cursor, true);
                }
            }
        }
    }

    fn keys(&self) -> Vec<StreamKey> {
        self.streams.keys().copied().collect()
    }

    fn write(&mut self, first_id: u64, steps: &Steps) {
        let (Shared { options, catalog, .. }, mut last_key) = (self.shared, None);
        for (id, step) in (first_id..).zip(steps.iter()) {
            let key =
                StreamKey { source: step.after.source, retained_by: steps.component.retained_by };
            if last_key.replace(key) != Some(key) {
                self.seal_if_old(key, steps.time);
            }
            let stream = self.streams.entry(key).or_insert_with(|| {
                let (longest_value, indexed) =
                    (options.max_attribute_length, options.indexed_attributes.clone());
                let mut catalog = catalog.lock();
                catalog.next_number += 1;
                Stream::new(catalog.next_number - 1, Head { key, longest_value, indexed })
            });
            if stream.add((id, steps.time, &steps.component), step) {
                self.end_block(key);
                self.keep_to_size();
            }
        }
        self.uncounted += steps.len() + steps.heap / 1024;
        if self.uncounted >= EVENTS_BETWEEN_COUNTS {
            self.keep_to_memory();
        }
    }

    fn seal_if_old(&mut self, key: StreamKey, time: Millis) {
        let Some(stream) = self.streams.get(&key) else { return };
        let mut extent = stream.summary.extent;
        if extent.events == 0 {
            extent = stream.pending();
        }
        let lifetime = self.shared.catalog.lock().lifetime(key, &self.shared.options);
        if time.saturating_sub(extent.oldest) > lifetime / SEGMENTS_IN_A_LIFETIME {
            self.seal(key);
        }
    }

    /// Writes a stream's pending events, and seals its segment if that is full or of no more use.
    fn end_block(&mut self, key: StreamKey) {
        let Shared { options, catalog, .. } = self.shared;
        let Some(mut stream) = self.streams.remove(&key) else { return };
        let mut is_usable = true;
        if stream.pending().events > 0 {
            let block = stream.finish_block(&mut self.compressor);
            let mut written =
                self.store_first_catalog().and_then(|()| stream.write(&block, options));
            while written.as_ref().is_err_and(|error| error.is_full()) && self.evict(false) {
                written = self.store_first_catalog().and_then(|()| stream.write(&block, options));
            }
            is_usable = written.is_ok();
            match written {
                Ok(()) => self.note_written(&stream),
                Err(error) => {
                    let cause = error.io_kind().map_or(error.to_string(), |kind| kind.to_string());
                    let cause = format!("the provenance repository could not be written: {cause}");
                    catalog.lock().note_lost(block.info.extent, &cause);
                }
            }
        }
        if is_usable && stream.summary.len < options.segment_size() {
            self.streams.insert(key, stream);
        } else {
            self.close(stream);
        }
    }

    fn store_first_catalog(&mut self) -> Result<(), StorageError> {
        let store = |first: &Vec<u8>| catalog::store(&self.shared.options, first);
        self.unstored.as_ref().map_or(Ok(()), store).map(|()| self.unstored = None)
    }

    fn note_written(&mut self, stream: &Stream) {
        let (summary, mut catalog) = (&stream.summary, self.shared.catalog.lock());
        catalog.put(summary.clone(), Some(stream.index.clone()));
        let lifetime = catalog.lifetime(summary.head.key, &self.shared.options);
        self.note_expiry(summary.extent.newest.saturating_add(lifetime));
        self.unsynced.insert(summary.number);
    }

    fn note_expiry(&mut self, time: Millis) {
        // Not further off than a day, in case the clock is set meanwhile.
        let wait = Duration::from_millis(time.saturating_sub(now())).min(Duration::from_hours(24));
        self.next_expiry = self.next_expiry.into_iter().chain([Instant::now() + wait]).min();
    }

    fn seal(&mut self, key: StreamKey) {
        self.end_block(key);
        if let Some(stream) = self.streams.remove(&key) {
            self.close(stream);
        }
    }

    fn close(&mut self, stream: Stream) {
        if stream.summary.extent.events > 0 {
            let summary = stream.seal(&self.shared.options);
            self.shared.catalog.lock().put(summary, None);
        }
    }

    fn flush(&mut self, cursor: u64, settle: bool) {
        self.keys().into_iter().for_each(|key| self.end_block(key));
        self.keep_to_size();
        if settle && self.store_first_catalog().is_err() {
            self.shared.host.release(cursor);
        } else if settle {
            let catalog = self.shared.catalog.lock().encode(cursor);
            self.shared.keeper.submit(cursor, catalog, std::mem::take(&mut self.unsynced));
        }
        self.shared.inbox.note_flushed(cursor);
    }

    fn keep_to_memory(&mut self) {
        self.uncounted = 0;
        let mut sizes: Vec<_> =
            self.streams.iter().map(|(key, it)| (it.heap_size(), *key)).collect();
        sizes.sort_unstable();
        let mut heap = sizes.iter().map(|(heap, _)| heap).sum::<usize>();
        while heap > MOST_HEAP
            && let Some((size, key)) = sizes.pop()
        {
            self.seal(key);
            heap -= size;
        }
        self.keep_to_size();
    }

    /// Stays a segment below the limit, so that the next block does not pass it.
    fn keep_to_size(&mut self) {
        let Shared { options, catalog, host, .. } = self.shared;
        let (limit, bytes) = (options.max_size - options.segment_size(), || catalog.lock().bytes());
        let spare = host.room().saturating_add(bytes()) / 2;
        while bytes() > limit.min(spare.max(options.max_size / FLOOR)) && self.evict(true) {}
    }

    /// Removes the oldest segment of the source that holds most, so that a storm in one flow
    /// pushes out only its own history.
    fn evict(&mut self, even_if_open: bool) -> bool {
        let catalog = self.shared.catalog.lock();
        let largest = catalog.histories().into_iter().max_by_key(|history| history.bytes);
        let own = catalog.segments.values().filter(|segment| {
            largest.is_some_and(|largest| largest.source == segment.summary.head.key.source)
        });
        let victim = own.min_by_key(|segment| (segment.open.is_some(), segment.summary.number));
        let victim = victim.filter(|victim| even_if_open || victim.open.is_none());
        let Some(victim) = victim.map(|victim| victim.summary.clone()) else { return false };
        drop(catalog);
        self.remove(&victim);
        true
    }

    fn remove(&mut self, summary: &Summary) {
        let (Shared { options, catalog, .. }, key) = (self.shared, summary.head.key);
        if self.streams.get(&key).is_some_and(|open| open.summary.number == summary.number) {
            self.seal(key);
        }
        catalog.lock().remove(summary.number);
        self.unsynced.remove(&summary.number);
        if let Err(error) = options.disk.remove_file(&summary.path(&options.directory)) {
            tracing::warn!("{error}");
        }
    }

    fn expire(&mut self) {
        // Pending events may be far younger than the rest of their segment.
        self.keys().into_iter().for_each(|key| self.end_block(key));
        let catalog = self.shared.catalog.lock();
        let ends = catalog.segments.values().map(|segment| {
            let lifetime = catalog.lifetime(segment.summary.head.key, &self.shared.options);
            (segment.summary.extent.newest.saturating_add(lifetime), &segment.summary)
        });
        let now = now();
        let (expired, kept): (Vec<_>, Vec<_>) = ends.partition(|(end, _)| *end <= now);
        let next = kept.into_iter().map(|(end, _)| end).min();
        let expired: Vec<_> = expired.into_iter().map(|(_, summary)| summary.clone()).collect();
        drop(catalog);
        expired.iter().for_each(|summary| self.remove(summary));
        self.next_expiry = None;
        next.into_iter().for_each(|time| self.note_expiry(time));
        self.keep_to_size();
    }
}
