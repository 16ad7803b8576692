use crate::Record;
use crate::journal::frame::HEADER_LEN;
use crate::op::OpWriter;
use crate::table::{Change, Undo};

/// A commit that has grown past this gives its memory back once it is written.
const KEPT_CAPACITY: usize = 16 << 20;

/// Changes that take effect together, in the order in which they were added.
///
/// Committing empties it, whether that succeeds or not, and using it again saves allocations.
pub struct Commit<R> {
    pub(crate) ops: OpWriter,
    pub(crate) changes: Vec<(u64, Change<R>)>,
    pub(crate) side_records: u64,
    pub(crate) first_side_record: u64,
    /// What the changes displaced: there to undo them, and to be freed outside the log's lock.
    pub(crate) displaced: Vec<Undo<R>>,
}

impl<R: Record> Default for Commit<R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<R: Record> Commit<R> {
    /// An empty commit.
    pub fn new() -> Self {
        let mut ops = OpWriter::default();
        ops.reset(HEADER_LEN);
        let (changes, displaced) = Default::default();
        Self { ops, changes, side_records: 0, first_side_record: 0, displaced }
    }

    /// Sets the record for `key`, journaling all of it.
    #[inline]
    pub fn put(&mut self, key: u64, record: R) {
        self.ops.put(key, |out| record.encode(out));
        self.changes.push((key, Change::Put(record)));
    }

    /// Replaces the record for `key`, journaling only how it differs from `earlier`, which must
    /// be the record that the log holds. Where several threads change one key, use
    /// [`patch`](Self::patch).
    #[inline]
    pub fn update(&mut self, key: u64, earlier: &R, record: R) {
        let delta = self.ops.patch(key, |out| record.encode_delta(earlier, out));
        self.changes.push((key, Change::Update(record, delta)));
    }

    /// Has the log apply a delta to whatever record `key` holds at the moment of the commit.
    pub fn patch(&mut self, key: u64, delta: impl FnOnce(&mut Vec<u8>)) {
        let delta = self.ops.patch(key, delta);
        self.changes.push((key, Change::Patch(delta)));
    }

    /// Sets the record for `key`, journaling only how it differs from `original`, the record that
    /// `parent` holds at this point of the commit. What becomes of the parent later is no matter.
    pub fn fork(&mut self, key: u64, parent: u64, original: &R, record: R) {
        self.ops.fork(key, parent, |out| record.encode_delta(original, out));
        self.changes.push((key, Change::Fork(record, parent)));
    }

    /// Sets the record for `key`, journaling only how it differs from `original`, which lies in
    /// another store. [`Companion::fetch`](crate::Companion::fetch) must be able to return it for
    /// `locator` until a checkpoint has covered this commit.
    pub fn adopt(&mut self, key: u64, locator: &[u8], original: &R, record: R) {
        self.ops.adopt(key, locator, |out| record.encode_delta(original, out));
        self.changes.push((key, Change::Put(record)));
    }

    /// Removes the record for `key`, if there is one.
    #[inline]
    pub fn delete(&mut self, key: u64) {
        self.ops.delete(key);
        self.changes.push((key, Change::Delete));
    }

    /// Adds a record that belongs to no key. The [`Follower`](crate::Follower) is given it once
    /// the commit is durable.
    pub fn side_record(&mut self, record: impl FnOnce(&mut Vec<u8>)) {
        self.ops.side(record);
        self.side_records += 1;
    }

    /// The number that its first side record was given when it was last committed.
    pub fn first_side_record(&self) -> u64 {
        self.first_side_record
    }

    /// Names unsynced data in another store without which this commit must not be recovered. See
    /// [`Companion::is_present`](crate::Companion::is_present).
    pub fn require(&mut self, requirement: impl FnOnce(&mut Vec<u8>)) {
        self.ops.require(requirement);
    }

    /// The bytes that it will take in the journal.
    pub fn size(&self) -> usize {
        self.ops.bytes.len()
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.size() == HEADER_LEN
    }

    /// The memory that it keeps for its next use.
    pub fn capacity(&self) -> usize {
        self.ops.bytes.capacity()
    }

    /// Discards all that was added.
    pub fn clear(&mut self) {
        if self.capacity() > KEPT_CAPACITY {
            *self = Self { first_side_record: self.first_side_record, ..Self::new() };
        }
        self.ops.reset(HEADER_LEN);
        self.changes.clear();
        self.displaced.clear();
        self.side_records = 0;
    }
}
