//! A FlowFile's attributes: immutable, shared and packed.

mod packed;

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use crate::codec::{DecodeError, Decoder, Encode};
use packed::{Entries, Entry};

/// Changes stay in the overlay while it is at most this long plus an eighth of the base.
const OVERLAY_ALLOWANCE: usize = 256;
/// A replaced or removed value longer than this is freed at once instead of being shadowed.
const LONGEST_SHADOWED: usize = 256;
/// An `Arc`'s two counts, plus what an allocator loses to rounding on average.
const ALLOCATION_OVERHEAD: usize = 32;

/// An immutable map of text to text, in order of name.
///
/// Cloning copies nothing. A change copies only the small overlay of recent changes, so setting
/// one attribute beside a large one does not touch the large one.
#[derive(Clone, Default)]
pub struct Attributes {
    base: Arc<str>,
    overlay: Option<Arc<str>>,
}

impl Attributes {
    /// The value of the attribute `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        // Most names differ at their first byte, which is quicker to see than to call `memcmp`.
        let named =
            |entry: &Entry<'_>| entry.0.bytes().next() == name.bytes().next() && entry.0 == name;
        self.overlay().find(named).or_else(|| Entries(&self.base).find(named))?.1
    }

    /// Every name and value, in byte order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        packed::layer(Entries(&self.base), self.overlay())
            .filter_map(|(name, value)| Some((name, value?)))
    }

    /// The bytes of all names and values, as the size rule counts them.
    pub fn size(&self) -> u64 {
        self.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum()
    }

    /// An estimate, in constant time, of the heap that these attributes keep alive. It is never
    /// below [`size`](Self::size).
    #[inline]
    pub fn heap_size(&self) -> usize {
        let allocation = |list: &Arc<str>| list.len() + ALLOCATION_OVERHEAD;
        allocation(&self.base) + self.overlay.as_ref().map_or(0, allocation)
    }

    /// The part of [`heap_size`](Self::heap_size) that `other` keeps alive too.
    #[inline]
    pub fn heap_shared_with(&self, other: &Self) -> usize {
        if Arc::ptr_eq(&self.base, &other.base) { self.base.len() } else { 0 }
    }

    /// These attributes with `name` set to `value`.
    #[must_use]
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.with_sorted([(name, Some(value))].into_iter())
    }

    /// These attributes with each name set to its value, or removed where that is `None`. Of two
    /// changes to one name, the later holds.
    #[must_use]
    pub fn with_changes(&self, changes: &[(&str, Option<&str>)]) -> Self {
        if changes.is_sorted_by(|a, b| packed::compare(a.0, b.0).is_lt()) {
            self.with_sorted(changes.iter().copied())
        } else {
            self.with_sorted(sorted(changes.to_vec()).into_iter())
        }
    }

    /// What was set or removed since `earlier`, in order of name.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> Vec<(&'a str, Option<&'a str>)> {
        let mut changes = Vec::new();
        self.for_each_change(earlier, |change| changes.push(change));
        changes
    }

    /// Whether this is a clone of `other`. Equal attributes that were built apart are not.
    #[inline]
    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.base, &other.base)
            && self.overlay.as_ref().map(Arc::as_ptr) == other.overlay.as_ref().map(Arc::as_ptr)
    }

    /// A copy that shares no memory with these.
    #[must_use]
    pub fn unshared(&self) -> Self {
        Self { base: Arc::from(&*self.base), overlay: self.overlay.as_deref().map(Arc::from) }
    }

    /// The stored lists of the shared base and of the changes on top of it. Versions and relatives
    /// of a FlowFile mostly have the same base, so a store need keep that only once.
    #[inline]
    pub fn layers(&self) -> (&str, &str) {
        (&self.base, self.overlay().0)
    }

    /// Puts together what [`layers`](Self::layers) gave.
    pub fn from_layers(base: &str, overlay: &str) -> Result<Self, DecodeError> {
        packed::check(base, false).and(packed::check(overlay, true))?;
        Ok(Self { base: base.into(), overlay: (!overlay.is_empty()).then(|| overlay.into()) })
    }

    /// Appends the stored form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        if self.overlay.is_none() {
            return out.put_bytes(self.base.as_bytes());
        }
        with_scratch(|list| {
            self.iter().for_each(|(name, value)| packed::push(list, (name, Some(value))));
            out.put_bytes(list.as_bytes());
        });
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let list = input.text()?;
        packed::check(list, false)?;
        Ok(Self { base: list.into(), overlay: None })
    }

    /// Appends only what changed since `earlier`.
    pub fn encode_changes(&self, earlier: &Self, out: &mut Vec<u8>) {
        with_scratch(|list| {
            self.for_each_change(earlier, |change| packed::push(list, change));
            out.put_bytes(list.as_bytes());
        });
    }

    /// These attributes after what [`encode_changes`](Self::encode_changes) wrote.
    pub fn decode_changes(&self, input: &mut Decoder<'_>) -> Result<Self, DecodeError> {
        let list = input.text()?;
        packed::check(list, true)?;
        Ok(if list.is_empty() { self.clone() } else { self.with_sorted(Entries(list)) })
    }

    fn overlay(&self) -> Entries<'_> {
        Entries(self.overlay.as_deref().unwrap_or_default())
    }

    fn for_each_change<'a>(&'a self, earlier: &'a Self, mut visit: impl FnMut(Entry<'a>)) {
        if !Arc::ptr_eq(&self.base, &earlier.base) {
            return packed::align(earlier.iter(), self.iter())
                .filter(|(_, before, after)| before != after)
                .for_each(|(name, _, after)| visit((name, after)));
        }
        for (name, before, after) in packed::align(earlier.overlay(), self.overlay()) {
            let in_base = || Entries(&self.base).find(|entry| entry.0 == name)?.1;
            let after = after.unwrap_or_else(in_base);
            if before.unwrap_or_else(in_base) != after {
                visit((name, after));
            }
        }
    }

    fn with_sorted<'a>(&'a self, changes: impl Iterator<Item = Entry<'a>> + Clone) -> Self {
        let longest_overlay = OVERLAY_ALLOWANCE + self.base.len() / 8;
        let changed = changes.clone().map(|(name, value)| name.len() + value.map_or(0, str::len));
        let overlay_len = self.overlay().0.len() + changed.sum::<usize>();
        let flatten = overlay_len > longest_overlay || self.shadows_a_long_value(changes.clone());
        let overlay = packed::layer(self.overlay(), changes);
        if flatten {
            let all = packed::layer(Entries(&self.base), overlay);
            Self { base: pack(all.filter(|entry| entry.1.is_some())), overlay: None }
        } else {
            Self { base: Arc::clone(&self.base), overlay: Some(pack(overlay)) }
        }
    }

    fn shadows_a_long_value<'a>(&'a self, changes: impl Iterator<Item = Entry<'a>>) -> bool {
        let is_long = |entry: &Entry<'_>| entry.1.is_some_and(|v| v.len() > LONGEST_SHADOWED);
        // A short base can pin little, and is not worth a search.
        self.base.len() > 2 * LONGEST_SHADOWED
            && packed::align(Entries(&self.base).filter(is_long), changes)
                .any(|(_, long, change)| long.is_some() && change.is_some())
    }
}

/// Sorts by name, keeping the last of equal names.
fn sorted(mut entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    entries.reverse();
    entries.sort_by(|a, b| packed::compare(a.0, b.0));
    entries.dedup_by_key(|entry| entry.0);
    entries
}

fn pack<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Arc<str> {
    with_scratch(|list| {
        entries.for_each(|entry| packed::push(list, entry));
        list.as_str().into()
    })
}

/// Lends an empty string that keeps a modest capacity between uses.
fn with_scratch<T>(work: impl FnOnce(&mut String) -> T) -> T {
    const KEPT_CAPACITY: usize = 256 * 1024;
    thread_local!(static SCRATCH: Cell<String> = const { Cell::new(String::new()) });
    let mut scratch = SCRATCH.take();
    let result = work(&mut scratch);
    if scratch.capacity() <= KEPT_CAPACITY {
        scratch.clear();
        SCRATCH.set(scratch);
    }
    result
}

/// Of two pairs with one name, the later holds.
impl<'a> FromIterator<(&'a str, &'a str)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let entries = pairs.into_iter().map(|(name, value)| (name, Some(value))).collect();
        Self { base: pack(sorted(entries).into_iter()), overlay: None }
    }
}

impl PartialEq for Attributes {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Attributes {}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
