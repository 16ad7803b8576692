use std::io::Read;

use stoplog_api::{ContentClaim, ContentRange};
use stoplog_content::ContentError;

use crate::node::{DIRECTORY, Item, KIB, Node, read};

const FRAME: u64 = (64 << 10) + 8;

/// The places in `items` of the damaged ones. All others must read back as they were written.
fn damaged(node: &Node, items: &[Item]) -> Vec<usize> {
    let is_damaged = |item: Item| match read(&node.store, item.range()) {
        Ok(bytes) => {
            assert!(bytes == item.bytes(), "wrong bytes were delivered for {item:?}");
            false
        }
        Err(error) => {
            assert!(ContentError::within(&error).unwrap().is_damage(), "{error}");
            assert!(error.to_string().starts_with(item.path().to_str().unwrap()), "{error}");
            true
        }
    };
    (0..items.len()).filter(|at| is_damaged(items[*at])).collect()
}

fn bit_in(item: Item, byte: u64) -> u64 {
    (u64::from(item.claim.offset) + byte) * 8
}

#[test]
fn only_the_shortened_overwritten_and_missing_items_are_damaged() {
    let mut node = Node::new();
    let items = [node.add_many(6, KIB), node.add_many(4, 600 * KIB)].concat();
    node.sim.overwrite(items[1].path(), u64::from(items[1].claim.offset) + 100, b"rot");
    node.sim.truncate(items[4].path(), u64::from(items[4].claim.offset) + 100);
    node.sim.overwrite(items[6].path(), 500 << 10, b"rot");
    node.sim.truncate(items[7].path(), 500 << 10);
    let node = node.after_power_cut();
    node.sim.disk().remove_file(&items[8].path()).unwrap();
    assert_eq!(damaged(&node, &items), [1, 4, 5, 6, 7, 8]);
    let whole: Vec<_> = (0..10).filter(|at| node.store.verify(items[*at].claim).unwrap()).collect();
    assert_eq!(whole, [0, 2, 3, 9]);
}

#[test]
fn no_flipped_bit_is_delivered_or_harms_a_second_item() {
    let mut node = Node::new();
    let items = node.add_many(3, 5);
    for bit in 0..node.store.disk_bytes() * 8 {
        let node = node.after_power_cut();
        node.sim.flip_bit(items[0].path(), bit);
        let hit = items.iter().rposition(|item| bit_in(*item, 0) <= bit);
        assert_eq!(damaged(&node, &items), Vec::from_iter(hit), "bit {bit}");
    }
}

#[test]
fn a_compacted_pack_needs_its_index_but_not_its_header() {
    let mut node = Node::new();
    let items = node.add_many(1000, 5);
    let parked = node.keep_every(400, &items);
    node.settle();
    node.sim.disk().sync_directory(DIRECTORY.as_ref()).unwrap();
    let data = node.store.disk_bytes() - 3 * 13;
    for bit in 0..node.store.disk_bytes() * 8 {
        let node = node.after_power_cut();
        node.sim.flip_bit(items[0].path(), bit);
        let expected = match bit / 8 {
            0..24 => vec![],
            byte if byte < data => vec![0, 1, 2],
            byte => vec![(byte - data) as usize / 13],
        };
        assert_eq!(damaged(&node, &parked), expected, "bit {bit}");
    }
    assert_eq!(damaged(&node, &items[399..402]), [0, 2]);
}

#[test]
fn a_stream_stops_before_a_bad_block_and_stays_stopped() {
    let mut node = Node::new();
    let item = node.add(1000 * KIB);
    node.sim.flip_bit(item.path(), bit_in(item, 9 * FRAME + 5000));
    let (mut reader, mut bytes) = (node.store.read(item.range()).unwrap(), Vec::new());
    for _ in 0..2 {
        let error = reader.read_to_end(&mut bytes).unwrap_err().to_string();
        assert!(error.contains(&format!("at offset {}:", 24 + 9 * FRAME)), "{error}");
        assert!(bytes.len() <= 9 * 64 * KIB && item.bytes().starts_with(&bytes));
    }
}

#[test]
fn whole_blocks_in_the_wrong_place_are_damage() {
    let mut node = Node::new();
    let items = [node.add_many(2, 100), node.add_many(3, 300 * KIB)].concat();
    let copy = |from: Item, skip: u64, to: Item, len: u64| {
        let start = (u64::from(from.claim.offset) + skip) as usize;
        let bytes = &node.sim.read(from.path())[start..][..len as usize];
        node.sim.overwrite(to.path(), to.claim.offset.into(), bytes);
    };
    copy(items[0], 0, items[1], 108);
    copy(items[2], 0, items[3], FRAME);
    copy(items[4], FRAME, items[4], FRAME);
    assert_eq!(damaged(&node, &items), [1, 3, 4]);
    for length in [99, 101, 1 << 62] {
        let claim = ContentClaim { length, ..items[0].claim };
        for start in [0, length - 1] {
            let outcome = node.store.read(ContentRange { claim, start, size: 1 });
            assert!(outcome.unwrap_err().is_damage());
        }
    }
}

#[test]
fn compaction_neither_hides_damage_nor_spreads_it() {
    // The damage is in a live item, in a dead one before live ones, and in a dead one after them.
    for (victim, byte, expected) in [(900, 50, vec![9]), (850, 1, vec![]), (950, 50, vec![])] {
        let mut node = Node::new();
        let items = node.add_many(1000, KIB);
        node.sim.flip_bit(items[0].path(), bit_in(items[victim], byte));
        let parked = node.keep_every(100, &items);
        node.settle();
        assert!(node.store.disk_bytes() < if victim > 900 { 11 << 10 } else { 170 << 10 });
        assert_eq!(damaged(&node.after_power_cut(), &parked), expected);
        node.release(&parked[1..]);
        node.settle();
        assert!(node.store.disk_bytes() < 2 << 10);
        node.assert_whole(&parked[..1]);
    }
}

#[test]
fn items_cut_off_stay_damaged_through_a_compaction() {
    let mut node = Node::new();
    let items = node.add_many(1000, KIB);
    let parked = node.keep_every(250, &items);
    node.sim.truncate(items[0].path(), u64::from(parked[2].claim.offset) + 10);
    let node = node.after_power_cut();
    node.settle();
    assert!(node.store.disk_bytes() < 3 << 10);
    assert_eq!(damaged(&node, &parked), [2, 3]);
}

#[test]
fn a_pack_too_damaged_to_compact_is_left_alone() {
    let mut node = Node::new();
    let items = node.add_many(100, KIB);
    let parked = node.keep_every(99, &items);
    node.sim.flip_bit(items[0].path(), bit_in(items[1], 0));
    let before = node.sim.read(items[0].path());
    node.settle();
    assert!(node.sim.read(items[0].path()) == before);
    node.assert_whole(&parked);
}
