/// Why a checkpoint ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckpointCause {
    /// The log had just been opened.
    Recovery,
    /// The journal reached its maximum size.
    Size,
    /// The checkpoint interval passed.
    Time,
    /// So little was live that a small checkpoint could replace a long journal.
    Cheap,
    /// It was asked for.
    Request,
}

/// What the log holds, and what it has done since it was opened.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Live records.
    pub records: usize,
    /// Their estimated heap size.
    pub record_bytes: usize,
    /// The size of the journal files, which are reused and so do not shrink.
    pub journal_file_bytes: u64,
    /// What has been journaled since the last checkpoint began.
    pub bytes_since_checkpoint: u64,
    /// Bytes of commits that were journaled.
    pub journal_bytes_written: u64,
    /// Bytes that were written to checkpoints.
    pub checkpoint_bytes_written: u64,
    /// Checkpoints that held all records and not just the changes.
    pub full_snapshots: u64,
    /// Journal syncs.
    pub syncs: u64,
    /// Whether the last checkpoint failed, and is to be tried again.
    pub is_checkpoint_failing: bool,
    pub(crate) checkpoints: [u64; 5],
}

impl Stats {
    /// The checkpoints that were completed for this cause.
    pub fn checkpoints(&self, cause: CheckpointCause) -> u64 {
        self.checkpoints[cause as usize]
    }
}
