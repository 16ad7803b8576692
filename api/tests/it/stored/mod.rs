//! Seeded properties of what is stored: integers, attributes, FlowFiles and their size.

mod attributes;
mod codec;
mod flowfile;
mod size_rule;

use std::collections::BTreeMap;

use fastrand::Rng;
use stoplog_api::Attributes;

type Model = BTreeMap<String, String>;
type Changes = Vec<(String, Option<String>)>;

fn seeded(cases: u64) -> impl Iterator<Item = (u64, Rng)> {
    (0..cases).map(|seed| (seed, Rng::with_seed(seed)))
}

/// Of any magnitude, and often at the edge of one.
fn integer(rng: &mut Rng) -> u64 {
    let bits = if rng.bool() { rng.u64(..) } else { u64::MAX };
    (bits >> rng.u32(..64)).wrapping_add(rng.u64(..2))
}

/// With lengths on both sides of those at which the packing changes.
fn text(rng: &mut Rng) -> String {
    const CHARACTERS: [char; 8] = ['a', 'b', '\0', '?', '@', '\u{7f}', 'é', '🌊'];
    let around: usize = [0, 3, 3, 3, 3, 20, 63, 256, 600, 4095][rng.usize(..10)];
    let (len, mut text) = (rng.usize(around.saturating_sub(2)..around + 3), String::new());
    while text.len() < len {
        text.push(CHARACTERS[rng.usize(..CHARACTERS.len())]);
    }
    text
}

/// In any order, with repeats, and mostly to names that are there already.
fn changes(rng: &mut Rng) -> Changes {
    let change = |rng: &mut Rng| {
        let name = match rng.u8(..12) {
            0 => text(rng),
            _ => ["", "a", "aa", "ab", "b", "filename", "é", "🌊"][rng.usize(..8)].to_owned(),
        };
        (name, (rng.u8(..4) > 0).then(|| text(rng)))
    };
    (0..rng.u8(..5)).map(|_| change(rng)).collect()
}

fn changed(attributes: &Attributes, changes: &Changes) -> Attributes {
    let borrowed: Vec<_> = changes.iter().map(|(name, v)| (name.as_str(), v.as_deref())).collect();
    attributes.with_changes(&borrowed)
}

fn attributes(rng: &mut Rng) -> Attributes {
    (0..rng.u8(..5)).fold(Attributes::default(), |so_far, _| changed(&so_far, &changes(rng)))
}

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    encode(&mut out);
    out
}

/// Noise, or `valid` with a few bytes changed, which gets further into a decoder.
fn mangled(rng: &mut Rng, valid: &[u8]) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    if rng.u8(..4) == 0 {
        bytes.resize(rng.usize(..40), 0);
        rng.fill(&mut bytes);
    }
    for _ in 0..rng.usize(1..4).min(bytes.len()) {
        let reach = if rng.bool() { bytes.len() } else { bytes.len().min(12) };
        bytes[rng.usize(..reach)] = if rng.bool() { rng.u8(..) } else { rng.u8(..8) };
    }
    bytes
}
