//! A list of attributes, sorted by name, in one string.
//!
//! An entry is `length name length+1 value`, where a second length of 0 marks a removal. Lengths
//! take six bits a byte and so stay ASCII: the whole list is then valid UTF-8, one check covers
//! it when it is read back, and names and values are plain slices of it.

use std::cmp::Ordering;

use crate::codec::DecodeError;

/// A name with its value, or with `None` where the attribute is removed.
pub(super) type Entry<'a> = (&'a str, Option<&'a str>);

const MORE: u8 = 0x40;
const DIGIT: u8 = 0x3f;

#[inline]
pub(super) fn push(list: &mut String, (name, value): Entry<'_>) {
    push_length(list, name.len());
    list.push_str(name);
    push_length(list, value.map_or(0, |value| value.len() + 1));
    list.push_str(value.unwrap_or_default());
}

#[inline]
fn push_length(list: &mut String, mut length: usize) {
    while length > usize::from(DIGIT) {
        list.push(char::from(length as u8 & DIGIT | MORE));
        length >>= 6;
    }
    list.push(char::from(length as u8 & DIGIT));
}

/// Refuses a list that is cut short or out of order, or has a removal where none may be.
pub(super) fn check(list: &str, removals: bool) -> Result<(), DecodeError> {
    let mut entries = Entries(list);
    let mut previous = None;
    for (name, value) in &mut entries {
        if previous.is_some_and(|previous| compare(previous, name).is_ge()) {
            return Err(DecodeError("attributes are out of order"));
        }
        if value.is_none() && !removals {
            return Err(DecodeError("an attribute has no value"));
        }
        previous = Some(name);
    }
    if entries.0.is_empty() { Ok(()) } else { Err(DecodeError("an attribute is cut short")) }
}

/// Byte order. Names are short and mostly differ at once, where a call to `memcmp` costs more.
#[inline]
pub(super) fn compare(left: &str, right: &str) -> Ordering {
    left.bytes().cmp(right.bytes())
}

/// The entries of a list, up to the first malformed one.
#[derive(Debug, Clone)]
pub(super) struct Entries<'a>(pub(super) &'a str);

#[inline]
fn split_length(list: &str) -> Option<(usize, &str)> {
    let mut length = 0;
    for (index, byte) in list.bytes().take(7).enumerate() {
        length |= u64::from(byte & DIGIT) << (6 * index);
        if byte & MORE == 0 {
            return Some((usize::try_from(length).ok()?, list.get(index + 1..)?));
        }
    }
    None
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let (length, rest) = split_length(self.0)?;
        let (name, rest) = rest.split_at_checked(length)?;
        let (length, rest) = split_length(rest)?;
        let (value, rest) = rest.split_at_checked(length.saturating_sub(1))?;
        self.0 = rest;
        Some((name, (length > 0).then_some(value)))
    }
}

/// Walks two sorted lists side by side: each name once, with what either list holds for it.
#[inline]
pub(super) fn align<'a, T: Copy>(
    mut left: impl Iterator<Item = (&'a str, T)>,
    mut right: impl Iterator<Item = (&'a str, T)>,
) -> impl Iterator<Item = (&'a str, Option<T>, Option<T>)> {
    let (mut next_left, mut next_right) = (left.next(), right.next());
    std::iter::from_fn(move || {
        let (name, order) = match (next_left, next_right) {
            (Some((l, _)), Some((r, _))) => {
                let order = compare(l, r);
                (if order.is_le() { l } else { r }, order)
            }
            (Some((name, _)), None) => (name, Ordering::Less),
            (None, Some((name, _))) => (name, Ordering::Greater),
            (None, None) => return None,
        };
        let from_left = order.is_le().then(|| std::mem::replace(&mut next_left, left.next()));
        let from_right = order.is_ge().then(|| std::mem::replace(&mut next_right, right.next()));
        Some((name, from_left.flatten().map(|e| e.1), from_right.flatten().map(|e| e.1)))
    })
}

/// `below` with the entries of `above` laid over it.
#[inline]
pub(super) fn layer<'a>(
    below: impl Iterator<Item = Entry<'a>>,
    above: impl Iterator<Item = Entry<'a>>,
) -> impl Iterator<Item = Entry<'a>> {
    align(below, above).map(|(name, below, above)| (name, above.or(below).flatten()))
}
