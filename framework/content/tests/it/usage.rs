use std::collections::BTreeMap;

use fastrand::Rng;
use stoplog_api::ContentClaim;
use stoplog_api::codec::Decoder;
use stoplog_content::{PackUsage, UsageChanges};

fn claim(pack: u64, index: u32) -> ContentClaim {
    ContentClaim { pack, index, offset: 0, length: 1000 + u64::from(index / 3) }
}

fn delta(added: &[ContentClaim], removed: &[ContentClaim]) -> Vec<u8> {
    let (mut changes, mut bytes) = (UsageChanges::default(), Vec::new());
    added.iter().for_each(|claim| changes.add(*claim));
    removed.iter().for_each(|claim| changes.remove(*claim));
    changes.for_each_pack(|_, delta| bytes.extend_from_slice(delta));
    bytes
}

fn encoded(usage: &PackUsage) -> Vec<u8> {
    let mut bytes = Vec::new();
    usage.encode(&mut bytes);
    bytes
}

#[test]
fn usage_matches_a_map_of_counts() {
    for seed in 0..30 {
        let (mut rng, mut changes) = (Rng::with_seed(seed), UsageChanges::default());
        let mut usages = [(); 3].map(|()| (PackUsage::default(), BTreeMap::<u32, u64>::new()));
        let items = [1, 70, 16_384][seed as usize % 3];
        for _ in 0..100 {
            changes.clear();
            for _ in 0..rng.usize(..12) {
                let (pack, index) = (rng.u64(..3), rng.u32(..items));
                let model = &mut usages[pack as usize].1;
                let most = if rng.u8(..10) == 0 { 300 } else { 1 };
                if let Some((index, count)) = model.range_mut(index..).next().filter(|_| rng.bool())
                {
                    let fewer = most.min(*count);
                    (0..fewer).for_each(|_| changes.remove(claim(pack, *index)));
                    *count -= fewer;
                } else {
                    (0..most).for_each(|_| changes.add(claim(pack, index)));
                    *model.entry(index).or_default() += most;
                }
            }
            changes.for_each_pack(|pack, delta| usages[pack as usize].0.apply(delta).unwrap());
            for (usage, model) in &usages {
                assert!(model.iter().all(|(index, count)| usage.references(*index) == *count));
                let live = || model.iter().filter(|(_, count)| **count > 0);
                assert_eq!(usage.live_items() as usize, live().count(), "seed {seed}");
                assert_eq!(
                    usage.live_bytes(),
                    live().map(|(at, _)| claim(0, *at).length).sum::<u64>()
                );
                assert_eq!(&PackUsage::decode(&mut Decoder::new(&encoded(usage))).unwrap(), usage);
            }
        }
    }
}

#[test]
fn a_full_pack_costs_a_bit_an_item_and_a_delta_a_few_bytes() {
    let claims: Vec<_> = (0..16_384).map(|index| claim(1, index)).collect();
    let mut usage = PackUsage::default();
    assert!(delta(&claims, &[]).len() < 2 * claims.len());
    usage.apply(&delta(&claims[..1], &[])).unwrap();
    assert_eq!(usage.heap_size(), 0);
    usage.apply(&delta(&claims[1..], &[])).unwrap();
    assert!(usage.heap_size() == 2048 && encoded(&usage).len() < 2060);
    usage.apply(&delta(&[], &claims)).unwrap();
    assert!(usage.is_empty());
    assert_eq!(encoded(&usage), encoded(&PackUsage::default()));
}

#[test]
fn changes_that_cancel_out_vanish() {
    let mut changes = UsageChanges::default();
    changes.add(claim(1, 1));
    changes.remove(claim(1, 1));
    assert!(changes.is_empty());
    [claim(3, 1), claim(2, 1), claim(1, 1)].into_iter().for_each(|claim| changes.add(claim));
    changes.remove(claim(2, 1));
    let mut packs = Vec::new();
    changes.for_each_pack(|pack, _| packs.push(pack));
    assert_eq!(packs, [1, 3]);
}

#[test]
fn a_bad_delta_changes_nothing() {
    let mut usage = PackUsage::default();
    usage.apply(&delta(&[claim(1, 0), claim(1, 5)], &[])).unwrap();
    let before = encoded(&usage);
    assert!(usage.apply(&delta(&[claim(1, 1)], &[claim(1, 0), claim(1, 5), claim(1, 5)])).is_err());
    assert!(usage.apply(&delta(&[claim(1, 1), claim(1, 16_384)], &[])).is_err());
    assert!(usage.apply(&delta(&[], &[ContentClaim { length: 9999, ..claim(1, 0) }])).is_err());
    assert_eq!(encoded(&usage), before);
}

#[test]
fn noise_is_applied_wholly_or_not_at_all_and_never_panics() {
    let (mut rng, mut usage) = (Rng::with_seed(1), PackUsage::default());
    for _ in 0..20_000 {
        let mask = [0x03, 0x8f, 0xff][rng.usize(..3)];
        let bytes: Vec<_> = (0..rng.usize(..40)).map(|_| rng.u8(..) & mask).collect();
        if let Ok(decoded) = PackUsage::decode(&mut Decoder::new(&bytes)) {
            usage = decoded;
        }
        let before = usage.clone();
        assert!(usage.apply(&bytes).is_ok() || usage == before);
    }
}
