//! Opening a log: first find what survives, then rebuild only that.

mod offline;
mod rebuild;
mod retrace;
mod survey;
mod tail;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossbeam_channel::{Receiver, bounded};
use parking_lot::{Condvar, Mutex};
use stoplog_storage::{Disk, StorageError};

use crate::checkpoint::Checkpointer;
use crate::checkpoint::file::{CheckpointReader, EXTENSION, Manifest};
use crate::journal::{FIRST_OFFSET, Journal, JournalFile, Point};
use crate::shared::{CheckpointState, Phase, Shared, State};
use crate::sync::SyncState;
use crate::table::Table;
use crate::{CheckpointCause, Follower, Options, Record, Stats, Wal, WalError};
pub use offline::{Cost, Damage, Fate, Offline, Rewrite};
pub use retrace::Retraced;
use survey::{Survey, Survivor};
pub use tail::Loss;

/// How far a recovery has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It is finding which records survive.
    Reading {
        /// Bytes of checkpoints and journals read so far.
        bytes: u64,
    },
    /// It is rebuilding them.
    Restoring {
        /// Records handed out so far.
        done: usize,
        /// Records that survive.
        total: usize,
    },
}

/// The files to recover from.
struct Sources {
    disk: Disk,
    checkpoint_directory: PathBuf,
    /// The last full snapshot and the increments on it, oldest first.
    checkpoints: Vec<u64>,
    last: Option<Manifest>,
    journals: [Arc<JournalFile>; 2],
    /// Whether damaged blocks are passed over, in a checkpoint that no record comes before.
    tolerant: bool,
}

const CHECKPOINTS: &str = "checkpoints";
const JOURNALS: &str = "journals";

/// The last full snapshot and the increments on it, oldest first, and the last one's manifest.
fn chain(
    disk: &Disk,
    directory: &Path,
    mut open: impl FnMut(u64) -> Result<CheckpointReader, StorageError>,
) -> Result<(Vec<u64>, Option<Manifest>), StorageError> {
    let (mut checkpoints, mut last) = (Vec::new(), None);
    let mut number = disk.list_numbered(directory, EXTENSION)?.pop().unwrap_or(0);
    while number != 0 {
        let manifest = open(number)?.manifest;
        last.get_or_insert(manifest);
        checkpoints.push(number);
        number = manifest.previous;
    }
    checkpoints.reverse();
    Ok((checkpoints, last))
}

impl Sources {
    fn find<R>(options: &Options<R>) -> Result<Self, WalError> {
        let disk = options.disk.clone();
        let checkpoint_directory = options.directory.join(CHECKPOINTS);
        let journal_directory = options.directory.join(JOURNALS);
        disk.create_directories(&checkpoint_directory)?;
        disk.create_directories(&journal_directory)?;
        let open = |number| CheckpointReader::open(&disk, &checkpoint_directory, number);
        let (checkpoints, last) = chain(&disk, &checkpoint_directory, open)?;
        let journal = |number| JournalFile::open(&disk, &journal_directory, number, last.is_some());
        let journals = [journal(0)?, journal(1)?];
        // The last checkpoint may be from a process that was killed before its name was durable.
        disk.sync_directory(last.map_or(&journal_directory, |_| &checkpoint_directory))?;
        Ok(Self { disk, checkpoint_directory, checkpoints, last, journals, tolerant: false })
    }

    fn checkpoint(&self, number: u64) -> Result<CheckpointReader, WalError> {
        Ok(CheckpointReader::open_despite_header(&self.disk, &self.checkpoint_directory, number)?)
    }
}

/// A log whose surviving records are known but not yet rebuilt.
pub struct Recovery<'a, R: Record> {
    wal: Wal<R>,
    sources: Sources,
    survey: Survey,
    progress: Box<dyn FnMut(Progress) + 'a>,
    checkpointer_wake: Receiver<()>,
}

impl<'a, R: Record> Recovery<'a, R> {
    pub(crate) fn start(
        options: Options<R>,
        mut progress: Box<dyn FnMut(Progress) + 'a>,
    ) -> Result<Self, WalError> {
        let lock = options.disk.lock_directory(&options.directory)?;
        let sources = Sources::find(&options)?;
        let mut survey = Survey::take(&sources, &options, &mut progress)?;

        // Torn frames may lie beyond the end that was found, so this run starts past them all.
        let (position, synced) = (sources.last.map_or(1, |last| last.horizon), survey.synced);
        let side_records = survey.segments.last().map_or(0, |segment| segment.end.side_records);
        let start = Point { file: 0, offset: FIRST_OFFSET, position, side_records };
        let (files, sealed) = (sources.journals.clone(), survey.segments.clone());
        let state = State {
            phase: Phase::Recovering,
            table: Table::new(std::mem::take(&mut survey.deleted)),
            journal: Journal::new(files, options.max_journal_size, sealed, start, synced)?,
            stats: Stats::default(),
            checkpoints: CheckpointState::default(),
            unsynced_since: None,
            released: None,
            release_wanted: 0,
        };
        let (wake_checkpointer, checkpointer_wake) = bounded(1);
        let (wake_syncer, syncer_wake) = bounded(1);
        let (ask_assistant, errands) = crossbeam_channel::unbounded();
        let sync = SyncState::default();
        *sync.callbacks.lock() = Some(Vec::new());
        let wal = Wal::new(Shared {
            options,
            state: Mutex::new(state),
            changed: Condvar::new(),
            sync,
            wake_checkpointer,
            wake_syncer,
            ask_assistant,
            lock: Mutex::new(Some(Arc::new(lock))),
        });
        wal.spawn("wal-sync", move |shared| shared.run_syncer(&syncer_wake))?;
        wal.spawn("wal-assist", move |shared| shared.run_assistant(errands))?;
        Ok(Self { wal, sources, survey, progress, checkpointer_wake })
    }

    /// The log. Until [`replay`](Self::replay) returns it holds only the records handed out so
    /// far, and takes no commit but a [`spill`](Wal::spill).
    pub fn wal(&self) -> &Wal<R> {
        &self.wal
    }

    /// What [`replay`](Self::replay) will give up, if [`Options::salvage`] let damage pass.
    pub fn loss(&self) -> Option<&Loss> {
        self.survey.loss.as_ref()
    }

    /// Follows side records from the number `cursor` on. There should be only one follower. If
    /// the log has had fewer, because it was replaced or salvaged, it numbers the next `cursor`.
    pub fn follow(&self, cursor: u64) -> Follower<R> {
        Follower::new(Arc::clone(&self.wal.shared), cursor)
    }

    /// Gives each surviving record to `visit`, in no particular order, and then starts the log.
    /// Its first commit waits for a checkpoint, which runs in the background.
    pub fn replay<E: From<WalError>>(
        mut self,
        mut visit: impl FnMut(u64, R) -> Result<(), E>,
    ) -> Result<Wal<R>, E> {
        let shared = &self.wal.shared;
        let (total, mut done) = (self.survey.survivors.len(), 0);
        rebuild::run(&self.sources, &self.survey, &shared.options, |key, record: R, survivor| {
            let Survivor { stored, dirty, .. } = *survivor;
            shared.state.lock().table.restore(key, record.clone(), stored, dirty)?;
            done += 1;
            if done % 1024 == 0 || done == total {
                (self.progress)(Progress::Restoring { done, total });
            }
            visit(key, record)
        })?;

        // An increment could not say that a record has been lost.
        let weight = self.sources.last.filter(|_| done == total).map(|last| last.weight);
        let Sources { checkpoint_directory, checkpoints, .. } = self.sources;
        let checkpointer = Checkpointer::new(checkpoint_directory, &checkpoints, weight);
        let wake = self.checkpointer_wake;
        let mut state = shared.state.lock();
        state.check_not_stopped()?;
        let lock = shared.lock.lock().clone();
        state.phase = Phase::Starting;
        state.checkpoints.wanted = Some(CheckpointCause::Recovery);
        drop(state);
        self.wal.spawn("wal-checkpoint", move |shared| {
            checkpointer.run(shared, &wake);
            drop(lock);
        })?;
        Ok(self.wal)
    }
}
