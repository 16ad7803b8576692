//! Seeded properties of compressed blocks.

use fastrand::Rng;
use stoplog_storage::block::{BlockError, Compressor, Decompressor, MAX_LEN};

/// From noise to one repeated byte, and often so short that compressing about breaks even.
fn original(rng: &mut Rng) -> Vec<u8> {
    let longest = if rng.u8(..100) == 0 { 3 << 20 } else { [40, 300, 20_000][rng.usize(..3)] };
    let (len, largest) = (rng.usize(..longest), [0, 1, 15, 255][rng.usize(..4)]);
    (0..len).map(|_| rng.u8(..=largest)).collect()
}

#[test]
fn any_bytes_come_back_and_grow_by_at_most_their_length_field() {
    let (mut compressor, mut decompressor) = (Compressor::new(), Decompressor::new());
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (original, before) = (original(&mut rng), vec![9; rng.usize(..20)]);
        let mut out = before.clone();
        compressor.append(&original, &mut out);
        let block = out.strip_prefix(before.as_slice()).unwrap();
        assert!(block.len() <= original.len() + 4, "seed {seed}");
        assert!(decompressor.expand(block) == Ok(&original), "seed {seed}");
        if rng.bool() {
            decompressor.trim();
        }
    }
}

#[test]
fn a_mangled_block_is_refused_or_has_its_stated_length_and_harms_no_later_one() {
    let (mut compressor, mut decompressor) = (Compressor::new(), Decompressor::new());
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (original, mut block) = (original(&mut rng), Vec::new());
        compressor.append(&original, &mut block);
        let part = &block[..rng.usize(..block.len())];
        assert!(decompressor.expand(part) == Err(BlockError), "seed {seed}");

        let mut mangled = block.clone();
        mangled[rng.usize(..block.len())] = rng.u8(..);
        let stated = u32::from_le_bytes(*mangled.first_chunk().unwrap()) as usize;
        let expanded = decompressor.expand(&mangled).map(<[u8]>::len);
        assert!(expanded == Err(BlockError) || expanded == Ok(stated), "seed {seed}");
        assert!(decompressor.expand(&block) == Ok(&original), "seed {seed}");
    }
    let too_long = (MAX_LEN as u32 + 1).to_le_bytes();
    assert_eq!(decompressor.expand(&too_long), Err(BlockError));
}
