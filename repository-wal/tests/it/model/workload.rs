//! Random commits, each with the state that it should lead to.

use std::collections::BTreeMap;

use fastrand::Rng;
use stoplog_repository_wal::{Commit, WalError};

use super::Snapshot;
use crate::support::{ADD, ADD_TO_BLANK, Item, MALFORMED, PANIC, Store};

/// Its tally is the number of commits, which tells which prefix was recovered.
pub(super) const COUNTER: u64 = 0;
/// So few that they are reused all the time.
const KEYS: u64 = 24;
const ABSENT: u64 = 999;
/// A spilled record's locator is kept under its key plus this.
pub(super) const SPILLED: u64 = 1 << 40;

pub(super) fn spill(commit: &mut Commit<Item>, key: u64, locator: &[u8]) {
    commit.delete(key);
    commit.put(key + SPILLED, Item { body: locator.into(), tally: 0 });
}

pub(super) struct Draft {
    pub(super) next: Snapshot,
    pub(super) is_invalid: bool,
    pub(super) adopted: Vec<Vec<u8>>,
    spilled: BTreeMap<u64, Vec<u8>>,
}

fn random_item(rng: &mut Rng) -> Item {
    // Deltas are kept only for the larger ones, and the largest overfill a small journal.
    let longest = [1, 40, 40, 40, 1500, 1500, 1500, 6000][rng.usize(..8)];
    let len = if rng.u8(..200) == 0 { 17_000 } else { rng.usize(..longest) };
    Item::new(rng.u64(..), len)
}

fn changed(rng: &mut Rng, item: &Item) -> Item {
    if rng.u8(..6) == 0 { random_item(rng) } else { item.plus(rng.u64(..1000)) }
}

impl Draft {
    pub(super) fn random(
        rng: &mut Rng,
        next: Snapshot,
        records: &[(u64, Item)],
        store: &Store,
        commit: &mut Commit<Item>,
    ) -> Result<Self, WalError> {
        let stubs = records.iter().filter(|(key, _)| *key >= SPILLED);
        let spilled = stubs.map(|(key, stub)| (key - SPILLED, stub.body.to_vec())).collect();
        let mut draft = Self { next, is_invalid: false, adopted: Vec::new(), spilled };
        // Over a small live set every checkpoint is a full snapshot. This makes most increments.
        if draft.next.items.is_empty() && rng.u8(..4) > 0 {
            let ballast = Item { body: vec![0; 250_000].into(), tally: 0 };
            commit.put(COUNTER, ballast.clone());
            draft.next.items.insert(COUNTER, ballast);
        }
        for _ in 0..rng.u8(..6) {
            draft.add_operation(rng, store, commit)?;
        }
        draft.add_to(COUNTER, 1, commit);
        Ok(draft)
    }

    fn add_operation(
        &mut self,
        rng: &mut Rng,
        store: &Store,
        commit: &mut Commit<Item>,
    ) -> Result<(), WalError> {
        let key = self.resident_key(rng, commit);
        match (rng.u8(..40), self.next.items.get(&key).cloned()) {
            (0..8, Some(earlier)) => {
                let item = changed(rng, &earlier);
                commit.update(key, &earlier, item.clone());
                self.next.items.insert(key, item);
            }
            (8..13, Some(original)) => {
                let (child, item) = (self.resident_key(rng, commit), changed(rng, &original));
                commit.fork(child, key, &original, item.clone());
                self.next.items.insert(child, item);
            }
            (13..15, Some(item)) => {
                let locator = store.add(&item)?;
                commit.require(|out| out.extend_from_slice(&locator));
                spill(commit, key, &locator);
                self.spilled.insert(key, locator);
            }
            (15..20, _) => self.add_to(key, rng.u8(..100), commit),
            (20..25, _) => {
                commit.delete(key);
                self.next.items.remove(&key);
            }
            (25..32, _) => {
                let side = Item::new(rng.u64(..), rng.usize(..50)).body;
                commit.side_record(|out| out.extend_from_slice(&side));
                self.next.sides.push(side.to_vec());
            }
            (32..35, _) => {
                let blob = store.add(&random_item(rng))?;
                commit.require(|out| out.extend_from_slice(&blob));
                self.next.required.push(blob);
            }
            (35, _) => self.add_invalid(rng, key, commit),
            _ => {
                let item = random_item(rng);
                commit.put(key, item.clone());
                self.next.items.insert(key, item);
            }
        }
        Ok(())
    }

    /// Picks a key, and adopts its record if that is spilled.
    fn resident_key(&mut self, rng: &mut Rng, commit: &mut Commit<Item>) -> u64 {
        let key = rng.u64(1..=KEYS);
        if let Some(locator) = self.spilled.remove(&key) {
            let item = self.next.items.get_mut(&key).unwrap();
            let original = std::mem::replace(item, item.plus(1));
            commit.delete(key + SPILLED);
            commit.adopt(key, &locator, &original, item.clone());
            self.adopted.push(locator);
        }
        key
    }

    fn add_to(&mut self, key: u64, amount: u8, commit: &mut Commit<Item>) {
        commit.patch(key, |out| out.extend([ADD_TO_BLANK, amount]));
        self.next.items.entry(key).or_default().tally += u64::from(amount);
    }

    fn add_invalid(&mut self, rng: &mut Rng, key: u64, commit: &mut Commit<Item>) {
        self.is_invalid = true;
        match rng.u8(..5) {
            0 => commit.update(ABSENT, &Item::default(), Item::default()),
            1 => commit.fork(key, ABSENT, &Item::default(), Item::default()),
            2 => commit.patch(ABSENT, |out| out.extend([ADD, 1])),
            3 => commit.patch(key, |out| out.push(MALFORMED)),
            _ => commit.patch(key, |out| out.push(PANIC)),
        }
    }
}
