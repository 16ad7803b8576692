//! The live records, and how each differs from the checkpoints.
//!
//! A checkpoint must hold the records as they were at one moment, its cut, yet copying them all
//! then would keep a second generation of them alive. So the cut only marks them as owed. The
//! checkpoint collects them a few at a time, and a commit that displaces an owed record hands the
//! old one over.

use std::collections::hash_map::{Entry, HashMap};

use crate::neighbourly::Neighbourly;
use crate::op::Span;
use crate::{Record, WalError};

/// Deltas since the last checkpoint are kept, to be checkpointed in the record's place, while
/// they are at most this fraction of it. That bounds both their memory and the cost of giving up.
const DELTA_FRACTION: usize = 16;

pub(crate) enum Change<R> {
    Put(R),
    Update(R, Span),
    Patch(Span),
    Fork(R, u64),
    Delete,
}

/// Boxed, because few records have any and every record has room for them.
#[derive(Default)]
pub(crate) struct Deltas(pub(crate) Vec<Box<[u8]>>, usize);

pub(crate) struct Slot<R> {
    record: R,
    /// If present, all that has happened to the record since the last cut.
    deltas: Option<Box<Deltas>>,
    /// The checkpoints hold some version of it, or will once the running one is done.
    stored: bool,
    /// It has changed since the last cut.
    dirty: bool,
    /// The running checkpoint has yet to collect it.
    owed: bool,
}

pub(crate) type Undo<R> = (u64, Option<Slot<R>>);

/// What one checkpoint has to write, in this order.
#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) full: bool,
    pub(crate) deleted: Vec<u64>,
    pub(crate) patched: Vec<(u64, Box<Deltas>)>,
    pub(crate) owed: Vec<u64>,
    /// The heap size of what it writes, for comparison with that of the live records.
    pub(crate) weight: u64,
}

pub(crate) struct Table<R> {
    slots: HashMap<u64, Slot<R>, Neighbourly>,
    bytes: usize,
    /// Stored keys that were removed since the last cut.
    deleted: Vec<u64>,
    handed_over: Vec<(u64, R)>,
    handed_over_bytes: usize,
}

/// The table's counters before a commit, for undoing it.
pub(crate) struct Savepoint {
    bytes: usize,
    deleted: usize,
    handed_over: (usize, usize),
}

impl<R: Record> Table<R> {
    pub(crate) fn new(deleted: Vec<u64>) -> Self {
        let (slots, handed_over) = (HashMap::default(), Vec::new());
        Self { slots, bytes: 0, deleted, handed_over, handed_over_bytes: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn handed_over_bytes(&self) -> usize {
        self.handed_over_bytes
    }

    pub(crate) fn get(&self, key: u64) -> Option<&R> {
        self.slots.get(&key).map(|slot| &slot.record)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &R)> {
        self.slots.iter().map(|(key, slot)| (*key, &slot.record))
    }

    pub(crate) fn restore(
        &mut self,
        key: u64,
        record: R,
        stored: bool,
        dirty: bool,
    ) -> Result<(), WalError> {
        self.bytes += record.heap_size();
        let slot = Slot { record, deltas: None, stored, dirty, owed: false };
        self.slots.insert(key, slot).map_or(Ok(()), |_| Err(WalError::SpilledOver(key)))
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        let handed_over = (self.handed_over.len(), self.handed_over_bytes);
        Savepoint { bytes: self.bytes, deleted: self.deleted.len(), handed_over }
    }

    /// Makes one change, whose deltas lie in `ops`, and returns what it displaced.
    #[inline]
    pub(crate) fn apply(
        &mut self,
        key: u64,
        change: Change<R>,
        ops: &[u8],
    ) -> Result<Option<Slot<R>>, WalError> {
        let displaced = match change {
            Change::Put(record) => self.replace(key, record, None),
            Change::Fork(record, parent) if self.slots.contains_key(&parent) => {
                self.replace(key, record, None)
            }
            Change::Fork(_, parent) => return Err(WalError::NoSuchKey(parent)),
            Change::Update(record, delta) => {
                let slot = self.slots.get_mut(&key).ok_or(WalError::NoSuchKey(key))?;
                self.bytes += record.heap_size();
                Some(slot.replace(record, Some(&ops[delta])))
            }
            Change::Patch(delta) => {
                let delta = &ops[delta];
                let record = self.get(key).cloned().or_else(|| R::blank(delta));
                let mut record = record.ok_or(WalError::NoSuchKey(key))?;
                record.apply_delta(delta).map_err(|cause| WalError::BadPatch(key, cause))?;
                self.replace(key, record, Some(delta))
            }
            Change::Delete => self.slots.remove(&key).inspect(|slot| {
                if slot.stored {
                    self.deleted.push(key);
                }
            }),
        };
        if let Some(slot) = &displaced {
            let size = slot.record.heap_size();
            self.bytes = self.bytes.saturating_sub(size);
            if slot.owed {
                self.handed_over.push((key, slot.record.clone()));
                self.handed_over_bytes += size;
            }
        }
        Ok(displaced)
    }

    #[inline]
    fn replace(&mut self, key: u64, record: R, delta: Option<&[u8]>) -> Option<Slot<R>> {
        self.bytes += record.heap_size();
        match self.slots.entry(key) {
            Entry::Occupied(slot) => Some(slot.into_mut().replace(record, delta)),
            Entry::Vacant(vacant) => {
                vacant.insert(Slot {
                    record,
                    deltas: None,
                    stored: false,
                    dirty: true,
                    owed: false,
                });
                None
            }
        }
    }

    pub(crate) fn undo(&mut self, savepoint: Savepoint, displaced: &mut Vec<Undo<R>>) {
        while let Some((key, slot)) = displaced.pop() {
            match slot {
                Some(slot) => self.slots.insert(key, slot),
                None => self.slots.remove(&key),
            };
        }
        self.bytes = savepoint.bytes;
        self.deleted.truncate(savepoint.deleted);
        self.handed_over.truncate(savepoint.handed_over.0);
        self.handed_over_bytes = savepoint.handed_over.1;
    }

    /// Begins a checkpoint on top of ones that weigh `stored_weight`: of the changes only, unless
    /// all of them together would then outweigh the live records twice, or there are none.
    pub(crate) fn cut(&mut self, stored_weight: Option<u64>) -> Plan {
        let changed = self.slots.values().filter(|slot| slot.dirty);
        let weight = changed.map(Slot::change_weight).sum::<usize>() as u64;
        let full = stored_weight.is_none_or(|stored| stored + weight > 2 * self.bytes as u64);
        let deleted = std::mem::take(&mut self.deleted);
        let mut plan = match full {
            true => Plan { full, weight: self.bytes as u64, ..Plan::default() },
            false => Plan { deleted, weight, ..Plan::default() },
        };
        for (&key, slot) in &mut self.slots {
            match slot.deltas.take() {
                Some(deltas) if !full => plan.patched.push((key, deltas)),
                _ if full || slot.dirty => {
                    slot.owed = true;
                    plan.owed.push(key);
                }
                _ => {}
            }
            (slot.stored, slot.dirty) = (true, false);
        }
        if self.slots.len() < self.slots.capacity() / 8 {
            self.slots.shrink_to(4 * self.slots.len() + 16 * 1024);
        }
        plan
    }

    /// Collects, as they were at the cut, the handed-over records and about `bytes` of those
    /// whose keys begin `owed`.
    pub(crate) fn collect(&mut self, owed: &mut &[u64], bytes: usize) -> Vec<(u64, R)> {
        let mut records = std::mem::take(&mut self.handed_over);
        let mut collected = std::mem::take(&mut self.handed_over_bytes);
        while collected < bytes
            && let Some(&key) = owed.split_off_first()
        {
            if let Some(slot) = self.slots.get_mut(&key).filter(|slot| slot.owed) {
                slot.owed = false;
                collected += slot.record.heap_size() + size_of::<(u64, R)>();
                records.push((key, slot.record.clone()));
            }
        }
        records
    }

    /// Gives up the running checkpoint, and leaves what it was to write to the next. After a full
    /// one the next must be full too.
    pub(crate) fn abandon_cut(&mut self, plan: Plan) {
        for key in plan.patched.into_iter().map(|(key, _)| key).chain(plan.owed) {
            if let Some(slot) = self.slots.get_mut(&key) {
                (slot.deltas, slot.dirty, slot.owed) = (None, true, false);
            }
        }
        self.deleted.extend(plan.deleted);
        self.handed_over.clear();
        self.handed_over_bytes = 0;
    }
}

impl<R: Record> Slot<R> {
    /// The displaced slot loses its deltas, so after an undo it is checkpointed whole.
    #[inline]
    fn replace(&mut self, record: R, delta: Option<&[u8]>) -> Self {
        let earlier = self.deltas.take();
        let deltas = delta.filter(|_| earlier.is_some() || !self.dirty).and_then(|delta| {
            let bytes = earlier.as_ref().map_or(0, |deltas| deltas.1) + delta.len() + 32;
            (bytes <= record.heap_size() / DELTA_FRACTION).then(|| {
                let mut deltas = earlier.unwrap_or_default();
                deltas.0.push(delta.into());
                deltas.1 = bytes;
                deltas
            })
        });
        let stored = self.stored;
        std::mem::replace(self, Self { record, deltas, stored, dirty: true, owed: false })
    }

    fn change_weight(&self) -> usize {
        self.deltas.as_ref().map_or_else(|| self.record.heap_size(), |deltas| deltas.1)
    }
}
