//! What a user of the log provides.

use crate::{DecodeError, Position};

/// A value in the log.
pub trait Record: Clone + Send + Sync + 'static {
    /// Appends the whole record.
    fn encode(&self, out: &mut Vec<u8>);

    /// Reads exactly what [`encode`](Self::encode) wrote.
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;

    /// About how much memory the record keeps alive. Checkpoints and recovery bound theirs by it.
    fn heap_size(&self) -> usize;

    /// Appends what changed since `earlier`. By default that is the whole record.
    fn encode_delta(&self, earlier: &Self, out: &mut Vec<u8>) {
        let _ = earlier;
        self.encode(out);
    }

    /// Applies a delta from [`encode_delta`](Self::encode_delta) or
    /// [`Commit::patch`](crate::Commit::patch).
    fn apply_delta(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        *self = Self::decode(delta)?;
        Ok(())
    }

    /// The record that a patch starts from when its key has none, such as a counter at zero. By
    /// default such a patch is refused.
    fn blank(delta: &[u8]) -> Option<Self> {
        let _ = delta;
        None
    }
}

impl Record for Vec<u8> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(bytes.to_vec())
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

impl Record for String {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(str::from_utf8(bytes).map_err(|_| DecodeError("text is not UTF-8"))?.to_owned())
    }

    fn heap_size(&self) -> usize {
        self.len()
    }
}

/// A [`Companion`]'s failure.
pub type CompanionError = Box<dyn std::error::Error + Send + Sync>;

/// The other stores that records point into, which must be durable before a commit counts as that.
pub trait Companion<R>: Send + Sync {
    /// Makes durable all that commits so far have required. That includes whatever
    /// [`is_present`](Self::is_present) has vouched for, which a killed process may have left
    /// unsynced. It runs with every journal sync and checkpoint, perhaps on two threads at once,
    /// and must not wait for the log. A failure stops the log.
    fn sync(&self) -> Result<(), CompanionError> {
        Ok(())
    }

    /// Whether [`sync`](Self::sync) would now wait for a disk. If so, the journal is synced
    /// meanwhile, on another thread. It is only a hint.
    fn has_unsynced(&self) -> bool {
        false
    }

    /// Whether something named by [`Commit::require`](crate::Commit::require) survived a crash.
    /// Recovery asks for commits that may not have been synced, and ends at the first `false`.
    fn is_present(&self, requirement: &[u8]) -> Result<bool, CompanionError> {
        let _ = requirement;
        Ok(true)
    }

    /// The record that [`Commit::adopt`](crate::Commit::adopt) pointed to. `None` says that it is
    /// lost for good and has been reported; recovery then goes on without it.
    fn fetch(&self, locator: &[u8]) -> Result<Option<R>, CompanionError> {
        let _ = locator;
        Err("a record was adopted from another store, but the log has no companion for it".into())
    }

    /// A checkpoint has begun that will wait for the [`Follower`](crate::Follower) to release the
    /// side records before this number. It must not block.
    fn awaits_release(&self, cursor: u64) {
        let _ = cursor;
    }

    /// Commits up to `position` are in a durable checkpoint, and none will be fetched for again.
    /// It runs on the checkpoint thread, so it must not commit to the log or wait for it.
    fn checkpointed(&self, position: Position) {
        let _ = position;
    }
}

pub(crate) struct NoCompanion;

impl<R> Companion<R> for NoCompanion {}
