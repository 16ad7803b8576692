//! Keyed state, which lives in memory and commits with the FlowFiles.

use std::sync::Arc;

use foldhash::HashMap;
use stoplog_repository_wal::Record;
use stoplog_swap::Charge;

use super::Transaction;
use super::entry::{Entry, Kind, StateEntry};

/// The identifier of the component that owns the state, and the key.
pub(crate) type StateKey = (Arc<str>, Arc<str>);
pub(crate) type StateChange = (StateKey, Option<Arc<StateEntry>>);

pub(crate) struct StateTable {
    owners: HashMap<Arc<str>, HashMap<Arc<str>, Arc<StateEntry>>>,
    charge: Charge,
}

impl StateTable {
    pub(super) fn new(charge: Charge) -> Self {
        Self { owners: HashMap::default(), charge }
    }

    pub(crate) fn get(&self, (owner, key): &StateKey) -> Option<&Arc<StateEntry>> {
        self.owners.get(owner)?.get(key)
    }

    pub(crate) fn keys(&self, owner: &str) -> usize {
        self.owners.get(owner).map_or(0, HashMap::len)
    }

    pub(crate) fn entries(&self, owner: &str) -> impl Iterator<Item = &Arc<StateEntry>> {
        self.owners.get(owner).into_iter().flat_map(HashMap::values)
    }

    pub(crate) fn heap_size(&self) -> usize {
        self.charge.bytes()
    }

    /// Adds a change to a transaction. Once that has committed, give the result to `install`.
    pub(crate) fn stage(
        &self,
        transaction: &mut Transaction,
        key: StateKey,
        value: Option<Box<[u8]>>,
        new_number: impl FnOnce() -> u64,
    ) -> StateChange {
        let number = self.get(&key).map(|entry| entry.number);
        let Some(value) = value else {
            number
                .into_iter()
                .for_each(|number| transaction.commit.delete(Kind::State.key(number)));
            return (key, None);
        };
        let (number, (owner, name)) = (number.unwrap_or_else(new_number), key.clone());
        let entry = Arc::new(StateEntry { number, owner, key: name, value });
        transaction.commit.put(Kind::State.key(number), Entry::State(Arc::clone(&entry)));
        (key, Some(entry))
    }

    pub(crate) fn install(&mut self, ((owner, key), entry): StateChange) {
        let size = |entry: &Option<Arc<StateEntry>>| {
            entry.clone().map_or(0, |entry| Entry::State(entry).heap_size())
        };
        let bytes = self.charge.bytes() + size(&entry);
        let entries = self.owners.entry(owner).or_default();
        let replaced = match entry {
            Some(entry) => entries.insert(key, entry),
            None => entries.remove(&key),
        };
        self.charge.set(bytes - size(&replaced));
    }
}
