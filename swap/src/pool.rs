//! The items of a queue that are in memory, in order.

use std::collections::{BTreeMap, VecDeque};

use crate::entry::Entry;
use crate::{Item, Key, Origin};

/// Items mostly arrive in order, which costs a push. Only the others pay for a tree.
pub(crate) struct Pool<T> {
    in_order: VecDeque<Entry<T>>,
    others: BTreeMap<Key, (T, Option<Origin>)>,
    bytes: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), others: BTreeMap::new(), bytes: 0 }
    }
}

impl<T: Item> Pool<T> {
    pub(crate) fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn insert(&mut self, entry: Entry<T>) {
        self.bytes += entry.heap_size();
        if self.in_order.back().is_none_or(|back| back.key < entry.key) {
            self.in_order.push_back(entry);
        } else {
            self.others.insert(entry.key, (entry.item, entry.origin));
        }
    }

    #[inline]
    pub(crate) fn first_key(&self) -> Option<&Key> {
        let other = self.others.first_key_value().map(|(key, _)| key);
        self.in_order.front().map(|entry| &entry.key).into_iter().chain(other).min()
    }

    #[inline]
    pub(crate) fn pop_first(&mut self) -> Option<Entry<T>> {
        let front = self.in_order.front();
        let other = self.others.first_entry().filter(|o| front.is_none_or(|f| *o.key() < f.key));
        let entry = other.map(|other| joined(other.remove_entry()));
        let entry = entry.or_else(|| self.in_order.pop_front())?;
        self.bytes -= entry.heap_size();
        Some(entry)
    }

    /// Removes the last entries, until they reach either limit, and returns them in order with
    /// their heap size.
    pub(crate) fn split_off_last(&mut self, heap: usize, items: usize) -> (Vec<Entry<T>>, usize) {
        let (before, mut entries) = (self.bytes, Vec::new());
        while before - self.bytes < heap && entries.len() < items {
            let Some(entry) = self.pop_last() else { break };
            entries.push(entry);
        }
        entries.reverse();
        if self.bytes == 0 {
            *self = Self::default();
        }
        self.trim();
        (entries, before - self.bytes)
    }

    #[inline]
    fn pop_last(&mut self) -> Option<Entry<T>> {
        let back = self.in_order.back();
        let other = self.others.last_entry().filter(|o| back.is_none_or(|b| *o.key() > b.key));
        let entry = other.map(|other| joined(other.remove_entry()));
        let entry = entry.or_else(|| self.in_order.pop_back())?;
        self.bytes -= entry.heap_size();
        Some(entry)
    }

    /// Removes the items that `select` picks.
    pub(crate) fn extract(&mut self, mut select: impl FnMut(&T) -> bool) -> Vec<Entry<T>> {
        let mut entries = Vec::new();
        for _ in 0..self.in_order.len() {
            match self.in_order.pop_front() {
                Some(entry) if select(&entry.item) => entries.push(entry),
                kept => self.in_order.extend(kept),
            }
        }
        entries.extend(self.others.extract_if(.., |_, (item, _)| select(item)).map(joined));
        self.bytes -= entries.iter().map(Entry::heap_size).sum::<usize>();
        self.trim();
        entries
    }

    /// Removes those of the entries with these keys, which are sorted, that are here.
    pub(crate) fn remove(&mut self, keys: &[Key]) -> Vec<Entry<T>> {
        let Some((first, last)) = keys.first().zip(keys.last()) else { return Vec::new() };
        let mut kept = self.in_order.partition_point(|entry| entry.key < *first);
        let end = self.in_order.partition_point(|entry| entry.key <= *last);
        let among = kept..end;
        for place in among {
            if keys.binary_search(&self.in_order[place].key).is_err() {
                self.in_order.swap(kept, place);
                kept += 1;
            }
        }
        let mut entries = Vec::from_iter(self.in_order.drain(kept..end));
        entries.extend(keys.iter().filter_map(|key| self.others.remove_entry(key)).map(joined));
        self.bytes -= entries.iter().map(Entry::heap_size).sum::<usize>();
        self.trim();
        entries
    }

    pub(crate) fn contains(&self, key: &Key) -> bool {
        self.in_order.binary_search_by(|it| it.key.cmp(key)).is_ok()
            || self.others.contains_key(key)
    }

    /// The entries from this key on, in order.
    pub(crate) fn starting_at(&self, from: &Key) -> impl Iterator<Item = (&Key, &T)> {
        let in_order = self.in_order.range(self.in_order.partition_point(|it| it.key < *from)..);
        let mut in_order = in_order.map(|entry| (&entry.key, &entry.item)).peekable();
        let others = self.others.range(from.clone()..);
        let mut others = others.map(|(key, (item, _))| (key, item)).peekable();
        std::iter::from_fn(move || {
            let first = in_order.next_if(|(key, _)| others.peek().is_none_or(|it| *key < it.0));
            first.or_else(|| others.next())
        })
    }

    /// Up to `count` items, spread as evenly as is cheap.
    pub(crate) fn sample(&self, count: usize) -> impl Iterator<Item = &T> {
        let spread = self.in_order.iter().step_by(self.len().div_ceil(count.max(1)).max(1));
        let others = self.others.values().map(|(item, _)| item);
        spread.map(|entry| &entry.item).chain(others).take(count)
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = &T> {
        let others = self.others.values().map(|(item, _)| item);
        self.in_order.iter().map(|entry| &entry.item).chain(others)
    }

    /// Gives back slots that the estimate no longer accounts for.
    #[inline]
    pub(crate) fn trim(&mut self) {
        let needed = self.in_order.len() + 128;
        if self.in_order.capacity() > 4 * needed {
            self.in_order.shrink_to(2 * needed);
        }
    }
}

fn joined<T>((key, (item, origin)): (Key, (T, Option<Origin>))) -> Entry<T> {
    Entry { key, item, origin }
}
