//! The thread that makes written events durable and moves the cursor, so that the writer never
//! waits for a sync.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};
use stoplog_storage::{Disk, OpenMode, StorageError};

use crate::catalog;
use crate::segment::EXTENSION;
use crate::store::Shared;

#[derive(Default)]
struct State {
    /// The cursor, and the catalog for it.
    wanted: Option<(u64, Vec<u8>)>,
    unsynced: BTreeSet<u64>,
    ended: bool,
}

#[derive(Default)]
pub(crate) struct Keeper {
    state: Mutex<State>,
    work: Condvar,
}

impl Keeper {
    /// Takes the place of a request that has not been begun.
    pub(crate) fn submit(&self, cursor: u64, catalog: Vec<u8>, mut segments: BTreeSet<u64>) {
        let mut state = self.state.lock();
        state.wanted = Some((cursor, catalog));
        state.unsynced.append(&mut segments);
        self.work.notify_one();
    }

    pub(crate) fn end(&self) {
        self.state.lock().ended = true;
        self.work.notify_one();
    }

    /// `stored` is the catalog as it is on disk.
    pub(crate) fn run(&self, shared: &Shared, mut stored: Vec<u8>) {
        let (mut unsynced, mut named, mut failing) = (BTreeSet::new(), BTreeSet::new(), false);
        loop {
            let mut state = self.state.lock();
            self.work.wait_while(&mut state, |state| state.wanted.is_none() && !state.ended);
            let Some((cursor, catalog)) = state.wanted.take() else { return };
            unsynced.append(&mut state.unsynced);
            drop(state);
            if catalog == stored || !shared.host.sync() {
                continue;
            }
            let result = sync_segments(shared, &mut unsynced, &mut named)
                .and_then(|()| catalog::store(&shared.options, &catalog));
            match &result {
                Ok(()) => stored = catalog,
                Err(error) if !failing => tracing::warn!("provenance is not yet durable: {error}"),
                Err(_) => {}
            }
            failing = result.is_err();
            // Waiting would not mend the disk. If a crash comes first, these events are a gap.
            shared.host.release(cursor);
        }
    }
}

/// If a sync fails and a later one hides that, the blocks' checksums still tell, and the catalog
/// says how many events are then missing.
fn sync_segments(
    Shared { options, .. }: &Shared,
    unsynced: &mut BTreeSet<u64>,
    named: &mut BTreeSet<u64>,
) -> Result<(), StorageError> {
    for number in unsynced.iter() {
        let path = Disk::numbered_path(&options.directory, *number, EXTENSION);
        match options.disk.open(&path, OpenMode::Write) {
            Err(evicted) if evicted.is_not_found() => {}
            file => {
                let file = file?;
                file.sync()?;
                file.uncache(0, 0);
            }
        }
    }
    if !named.is_superset(unsynced) {
        options.disk.sync_directory(&options.directory)?;
    }
    *named = std::mem::take(unsynced);
    Ok(())
}
