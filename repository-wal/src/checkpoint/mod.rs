//! The thread that writes checkpoints. There is one, so an older can never replace a newer.

pub(crate) mod file;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use stoplog_storage::Disk;

use crate::journal::Point;
use crate::shared::{Phase, Shared};
use crate::table::Plan;
use crate::{CheckpointCause, Position, Record, WalError};
use file::{CheckpointWriter, EXTENSION, Manifest, UNFINISHED};

/// Records are collected this many bytes at a time, so that commits wait only briefly.
const COLLECTED_AT_ONCE: usize = 256 * 1024;
/// Each file weighs at least this much, so that tiny increments cannot pile up without end.
const LEAST_WEIGHT: u64 = 64 * 1024;
/// The pause after a failed checkpoint doubles from the one to the other.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Checkpointer {
    directory: PathBuf,
    /// The number of the last that was begun.
    number: u64,
    /// The number and weight of the last, unless the next must be a full snapshot.
    base: Option<(u64, u64)>,
    /// The number of a full snapshot whose forerunners may still have to be removed.
    remove_before: Option<u64>,
    /// How far the follower had released when a checkpoint last gave up waiting for it.
    follower_stuck_at: Option<u64>,
}

impl Checkpointer {
    /// Goes on from a full snapshot and its increments, which can be added to if they have a `weight`.
    pub(crate) fn new(directory: PathBuf, chain: &[u64], weight: Option<u64>) -> Self {
        let number = chain.last().copied().unwrap_or(0);
        let (base, remove_before) = (weight.map(|weight| (number, weight)), chain.first().copied());
        Self { directory, number, base, remove_before, follower_stuck_at: None }
    }

    pub(crate) fn run<R: Record>(mut self, shared: &Shared<R>, wake: &Receiver<()>) {
        let mut pause = SHORTEST_PAUSE;
        while let Some((cause, mut plan, manifest)) = self.next_cut(shared, wake) {
            let result = self.write(shared, &mut plan, &manifest);
            let mut state = shared.state.lock();
            let result = result.and_then(|len| {
                state.journal.release_before(manifest.cut)?;
                Ok(len)
            });
            match &result {
                Ok(len) => {
                    self.base = Some((self.number, manifest.weight));
                    self.remove_before = plan.full.then_some(self.number).or(self.remove_before);
                    state.stats.checkpoint_bytes_written += len;
                    state.stats.full_snapshots += u64::from(plan.full);
                    state.stats.checkpoints[cause as usize] += 1;
                    if let Phase::Starting = state.phase {
                        state.phase = Phase::Running;
                    }
                }
                Err(error) => {
                    if state.checkpoints.failure.is_none() && state.check_not_stopped().is_ok() {
                        tracing::warn!("a checkpoint failed and will be tried again: {error}");
                    }
                    // An increment stays one, as a full disk may have no room for a snapshot.
                    self.base = self.base.filter(|_| !plan.full);
                    state.table.abandon_cut(plan);
                    state.checkpoints.wanted = Some(cause);
                }
            }
            state.checkpoints.failure = result.clone().err().map(Arc::new);
            drop(state);
            shared.changed.notify_all();

            if result.is_ok() {
                shared.options.companion.checkpointed(Position(manifest.cut.position));
            }
            if let Err(error) = self.remove_unneeded(shared, result.is_ok()) {
                tracing::warn!("{error}");
            }
            shared.state.lock().checkpoints.finished += 1;
            shared.changed.notify_all();
            if result.is_ok() {
                pause = SHORTEST_PAUSE;
                continue;
            }
            let retry = Instant::now() + pause;
            pause = LONGEST_PAUSE.min(2 * pause);
            while shared.state.lock().check_not_stopped().is_ok() && Instant::now() < retry {
                let _ = wake.recv_deadline(retry);
            }
        }
    }

    /// Waits until a checkpoint is due and fixes what it will hold; `None` once the log stops.
    fn next_cut<R: Record>(
        &mut self,
        shared: &Shared<R>,
        wake: &Receiver<()>,
    ) -> Option<(CheckpointCause, Plan, Manifest)> {
        let (mut state, cause) = loop {
            let mut state = shared.state.lock();
            state.check_not_stopped().ok()?;
            let interval = shared.options.checkpoint_interval;
            let due = state.checkpoints.dirty_since.and_then(|since| since.checked_add(interval));
            let timed = due.filter(|due| *due <= Instant::now()).map(|_| CheckpointCause::Time);
            if let Some(cause) = state.checkpoints.wanted.take().or(timed) {
                break (state, cause);
            }
            drop(state);
            match due {
                Some(due) => drop(wake.recv_deadline(due)),
                None => drop(wake.recv()),
            }
        };
        state.journal.rotate();
        let cut = state.journal.end();
        let plan = state.table.cut(self.base.map(|(_, weight)| weight + LEAST_WEIGHT));
        let (previous, weight) = match self.base {
            Some((previous, weight)) if !plan.full => (previous, weight + LEAST_WEIGHT),
            _ => (0, 0),
        };
        let (horizon, weight) = (state.journal.horizon(), weight + plan.weight);
        state.checkpoints.dirty_since = None;
        state.checkpoints.last_cut = cut.position;
        state.checkpoints.started += 1;
        self.number += 1;
        Some((cause, plan, Manifest { previous, cut, horizon, weight }))
    }

    /// Writes the checkpoint, makes it the one that recovery starts from, and returns its length.
    fn write<R: Record>(
        &mut self,
        shared: &Shared<R>,
        plan: &mut Plan,
        manifest: &Manifest,
    ) -> Result<u64, WalError> {
        let (disk, unfinished) = (&shared.options.disk, self.directory.join(UNFINISHED));
        if is_behind(shared.state.lock().released, manifest.cut) {
            shared.options.companion.awaits_release(manifest.cut.side_records);
        }
        let mut writer = CheckpointWriter::create(disk, &unfinished, self.number, manifest)?;
        plan.deleted.sort_unstable();
        for &key in &plan.deleted {
            writer.ops()?.delete(key);
        }
        for (key, deltas) in &plan.patched {
            for delta in &deltas.0 {
                writer.ops()?.patch(*key, |out| out.extend_from_slice(delta));
            }
        }
        // Lowest key first: keys tend to be used in order, so that stays ahead of the commits.
        plan.owed.sort_unstable();
        let mut owed = plan.owed.as_slice();
        loop {
            let mut state = shared.state.lock();
            state.check_not_stopped()?;
            let records = state.table.collect(&mut owed, COLLECTED_AT_ONCE);
            drop(state);
            if records.is_empty() {
                break;
            }
            shared.changed.notify_all();
            for (key, record) in records {
                writer.ops()?.put(key, |out| record.encode(out));
            }
        }
        let len = writer.finish()?;
        shared.sync_companion()?;
        self.wait_for_follower(shared, manifest.cut)?;
        disk.rename(&unfinished, &Disk::numbered_path(&self.directory, self.number, EXTENSION))?;
        disk.sync_directory(&self.directory)?;
        Ok(len)
    }

    /// Removes what a full snapshot has replaced, or what a failed checkpoint has left.
    fn remove_unneeded<R>(&mut self, shared: &Shared<R>, ok: bool) -> Result<(), WalError> {
        let disk = &shared.options.disk;
        if !ok {
            disk.remove_file(&self.directory.join(UNFINISHED))?;
        } else if let Some(snapshot) = self.remove_before {
            let numbers = disk.list_numbered(&self.directory, EXTENSION)?;
            for number in numbers.into_iter().filter(|number| *number < snapshot) {
                disk.remove_file(&Disk::numbered_path(&self.directory, number, EXTENSION))?;
            }
            self.remove_before = None;
        }
        Ok(())
    }

    /// Gives the follower a bounded time to take the side records that the checkpoint will
    /// discard. One that let that time pass gets no more until it has moved.
    fn wait_for_follower<R: Record>(
        &mut self,
        shared: &Shared<R>,
        cut: Point,
    ) -> Result<(), WalError> {
        if is_behind(shared.state.lock().released, cut) {
            shared.sync_to(cut.position)?;
        }
        let patience = shared.options.follower_patience.min(Duration::from_hours(24));
        let deadline = Instant::now() + patience;
        let mut state = shared.state.lock();
        state.release_wanted = cut.side_records;
        shared.changed.notify_all();
        while is_behind(state.released, cut) && state.released != self.follower_stuck_at {
            state.check_not_stopped()?;
            shared.changed.wait_until(&mut state, deadline);
            if deadline <= Instant::now() {
                self.follower_stuck_at = state.released.filter(|_| is_behind(state.released, cut));
            }
        }
        state.check_not_stopped()
    }
}

fn is_behind(released: Option<u64>, cut: Point) -> bool {
    released.is_some_and(|released| released < cut.side_records)
}
