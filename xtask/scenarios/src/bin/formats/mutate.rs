//! Seeded changes to bytes, weighted towards what lengths and counts are made of.

use fastrand::Rng;
use stoplog_api::codec::Encode;

/// Makes from one to three changes.
pub(crate) fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..=3) {
        let at = place(bytes, rng);
        let stretch = at..bytes.len().min(at + rng.usize(1..=12));
        let replaced = at..bytes.len().min(at + 1);
        match rng.u8(..9) {
            0 => bytes[replaced].iter_mut().for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            1 => bytes[replaced]
                .fill(rng.choice([0, 1, 2, 3, 4, 5, 6, 7, 0x3f, 0x7f, 0x80, 0xff]).unwrap()),
            2 => rng.fill(&mut bytes[stretch]),
            3 => bytes[stretch].fill(0xff),
            4 => drop(bytes.drain(stretch)),
            5 => bytes.truncate(at),
            6 => {
                let (piece, to) = (bytes[stretch].to_vec(), place(bytes, rng));
                bytes.splice(to..to, piece);
            }
            _ => make_extreme(bytes, at, rng.bool(), rng),
        }
    }
}

/// Like [`mutate`], for bytes that start with varints, one of which is often made extreme.
pub(crate) fn mutate_fields(bytes: &mut Vec<u8>, fields: usize, rng: &mut Rng) {
    let ends = (1..bytes.len()).filter(|at| bytes[at - 1] < 0x80);
    match [0].into_iter().chain(ends).nth(rng.usize(..fields)) {
        Some(at) if rng.u8(..3) > 0 => make_extreme(bytes, at, false, rng),
        _ => mutate(bytes, rng),
    }
}

/// Replaces a varint. In place, it moves nothing, so that the lengths around it stay right.
fn make_extreme(bytes: &mut Vec<u8>, at: usize, in_place: bool, rng: &mut Rng) {
    let (mut extreme, bits) = (Vec::new(), rng.choice([14, 26, 30, 31, 32, 62, 63, 64]).unwrap());
    extreme.put_varint((u64::MAX >> (64 - bits)).wrapping_add(rng.u64(..2)));
    let old = bytes[at..].iter().take_while(|byte| **byte >= 0x80).count() + 1;
    let len = if in_place { extreme.len() } else { old };
    bytes.splice(at..bytes.len().min(at + len), extreme);
}

/// Long text has no structure, so it is seldom chosen.
fn place(bytes: &[u8], rng: &mut Rng) -> usize {
    let is_in_text = |at: usize| {
        bytes[at.saturating_sub(4)..].iter().take(8).all(|byte| (b' '..=b'~').contains(byte))
    };
    let mut places = std::iter::repeat_with(|| rng.usize(..=bytes.len()));
    let first = places.next().unwrap();
    places.take(300).find(|at| !is_in_text(*at)).filter(|_| first % 8 != 0).unwrap_or(first)
}
