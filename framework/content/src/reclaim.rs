//! Deciding which packs to delete and which to compact.

use std::collections::BTreeMap;
use std::error::Error;

use stoplog_storage::StorageError;

use crate::compact;
use crate::store::Shared;
use crate::{ContentError, ContentStore, PackUsage};

/// Keeps a round short, so that empty packs never wait long behind sparse ones.
const MAX_COMPACTIONS: usize = 8;

/// What one round of reclaim did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reclaimed {
    /// The packs that were deleted.
    pub deleted: usize,
    /// The packs that were compacted.
    pub compacted: usize,
    /// The bytes that both freed.
    pub freed_bytes: u64,
    /// Whether another round is needed, after a pause, even if the waker is not called.
    pub again: bool,
}

/// The packs that a round left for the next, as it saw them.
pub(crate) type Watched = BTreeMap<u64, Sighting>;

#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    /// The number of items, if the pack was open.
    open_items: Option<u32>,
    live_items: u32,
}

enum Step {
    Wait,
    Delete,
    Compact(PackUsage),
}

impl ContentStore {
    /// Has `waker` called when [`reclaim`](Self::reclaim) has something new to look at, at most
    /// once between rounds. It runs on whichever thread drops a pin, so it must not block.
    pub fn set_reclaim_waker(&self, waker: Box<dyn Fn() + Send + Sync>) {
        self.0.directory.candidates.set_waker(waker.into());
    }

    /// Says that a commit has removed references to a pack, and that its usage shows this.
    pub fn note_released(&self, pack: u64) {
        self.0.directory.candidates.note(pack);
    }

    /// Runs one round: deletes the packs that nothing refers to, and compacts those that are less
    /// than a third live and have not changed since the previous round.
    ///
    /// `usage` gives a pack's references as of the latest commit. `make_durable` is called only if
    /// there is something to free. It must make all those commits durable, in such a way that no
    /// recovery will [`verify`](Self::verify) their content.
    ///
    /// After an error, run another round later: the packs concerned are remembered.
    pub fn reclaim<E: Into<Box<dyn Error + Send + Sync>>>(
        &self,
        usage: impl Fn(u64) -> Option<PackUsage>,
        make_durable: impl FnOnce() -> Result<(), E>,
    ) -> Result<Reclaimed, ContentError> {
        let (store, mut watched) = (&*self.0, self.0.watched.lock());
        store.directory.check_writable()?;
        let (earlier, mut packs) =
            (std::mem::take(&mut *watched), store.directory.candidates.take());
        packs.extend(earlier.keys());
        let (mut empty, mut sparse) = (Vec::new(), Vec::new());
        for pack in packs {
            let Some((sighting, step)) = store.assess(pack, earlier.get(&pack), &usage) else {
                continue;
            };
            watched.insert(pack, sighting);
            match step {
                Step::Wait => {}
                Step::Delete => empty.push(pack),
                Step::Compact(usage) => sparse.push((pack, Some(usage))),
            }
        }
        if !empty.is_empty() || !sparse.is_empty() {
            make_durable().map_err(|cause| ContentError::NotDurable(cause.into().into()))?;
        }
        let (mut reclaimed, mut first_error) = (Reclaimed::default(), None);
        for (pack, usage) in empty.into_iter().map(|pack| (pack, None)).chain(sparse) {
            match store.free(pack, usage.as_ref(), &mut reclaimed) {
                Ok(()) => drop(watched.remove(&pack)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
            if reclaimed.compacted == MAX_COMPACTIONS {
                break;
            }
        }
        first_error.map_or(Ok(Reclaimed { again: !watched.is_empty(), ..reclaimed }), Err)
    }
}

impl Shared {
    /// `None` if there is nothing to do until the pack is noted again.
    fn assess(
        &self,
        pack: u64,
        earlier: Option<&Sighting>,
        usage: impl Fn(u64) -> Option<PackUsage>,
    ) -> Option<(Sighting, Step)> {
        // The order matters. A pin is dropped only after its commit, so a usage that is read once
        // the pins are gone covers every item that the pack had before they were counted.
        self.directory.size(pack)?;
        let open_items = self.appender.items(pack);
        if self.directory.is_pinned(pack, open_items.is_none()) {
            return None;
        }
        let usage = usage(pack).unwrap_or_default();
        let sighting = Sighting { open_items, live_items: usage.live_items() };
        if let Some(items) = open_items {
            if usage.live_items() == items {
                return None;
            }
            let idle = earlier.is_some_and(|earlier| earlier.open_items == open_items);
            if !idle || !self.appender.seal(pack, items) {
                return Some((sighting, Step::Wait));
            }
        }
        if usage.is_empty() {
            return Some((sighting, Step::Delete));
        }
        if !compact::is_sparse(&usage, self.directory.size(pack)?) {
            return None;
        }
        let settled = earlier.is_some_and(|earlier| earlier.live_items == usage.live_items());
        let ready = settled && compact::has_room(&self.directory, &usage);
        Some((sighting, if ready { Step::Compact(usage) } else { Step::Wait }))
    }

    /// Deletes a pack or, given its usage, compacts it.
    fn free(
        &self,
        pack: u64,
        usage: Option<&PackUsage>,
        reclaimed: &mut Reclaimed,
    ) -> Result<(), ContentError> {
        let size = || self.directory.size(pack).unwrap_or(0);
        let (before, disk, path) = (size(), &self.directory.disk, self.directory.path_of(pack));
        let keep_original = || self.archive.add(pack, |name| disk.link(&path, name));
        let outcome = match usage {
            None => {
                self.archive.add(pack, |name| disk.rename_new(&path, name));
                self.directory.remove(pack).map(|()| reclaimed.deleted += 1).map_err(Into::into)
            }
            Some(usage) => compact::compact(&self.directory, pack, usage, keep_original)
                .map(|rewritten| reclaimed.compacted += usize::from(rewritten)),
        };
        self.open_packs.evict(pack);
        reclaimed.freed_bytes += before.saturating_sub(size());
        match outcome {
            Err(ContentError::Storage(
                error @ (StorageError::Damaged { .. } | StorageError::NewerFormat { .. }),
            )) => {
                tracing::warn!("{error}; it is left as it is");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
