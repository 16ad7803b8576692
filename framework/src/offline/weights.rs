//! Which attribute names weigh most, in bounded memory however many names there are.

use std::cmp::Reverse;

use foldhash::HashMap;
use stoplog_api::Attributes;

use super::AttributeWeight;

const MOST_NAMES: usize = 8192;
const REPORTED: usize = 20;
const LONGEST_TEXT: usize = 256;

/// As much of a user's text as a report keeps.
pub(super) fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_TEXT)]
}

#[derive(Default)]
pub(crate) struct Weights {
    by_name: HashMap<String, AttributeWeight>,
    pub(super) is_approximate: bool,
}

impl Weights {
    pub(crate) fn add(&mut self, attributes: &Attributes) {
        for (name, value) in attributes.iter() {
            let weight = match self.by_name.get_mut(start_of(name)) {
                Some(weight) => weight,
                None => self.insert(start_of(name)),
            };
            weight.flowfiles += 1;
            weight.bytes += (name.len() + value.len()) as u64;
            weight.largest = weight.largest.max(value.len() as u64);
        }
    }

    /// Makes room by forgetting the lighter half.
    fn insert(&mut self, name: &str) -> &mut AttributeWeight {
        if self.by_name.len() == MOST_NAMES {
            let kept = self.take_heaviest(MOST_NAMES / 2).into_iter();
            self.by_name.extend(kept.map(|weight| (weight.name.clone(), weight)));
            self.is_approximate = true;
        }
        let weight = AttributeWeight { name: name.to_owned(), ..AttributeWeight::default() };
        self.by_name.entry(name.to_owned()).or_insert(weight)
    }

    fn take_heaviest(&mut self, count: usize) -> Vec<AttributeWeight> {
        let mut all: Vec<_> = self.by_name.drain().map(|(_, weight)| weight).collect();
        all.sort_unstable_by(|a, b| (Reverse(a.bytes), &a.name).cmp(&(Reverse(b.bytes), &b.name)));
        all.truncate(count);
        all
    }

    pub(crate) fn into_heaviest(mut self) -> Vec<AttributeWeight> {
        self.take_heaviest(REPORTED)
    }
}
