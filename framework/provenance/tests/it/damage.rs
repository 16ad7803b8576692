//! Damage is a counted gap, or is mended.

use stoplog_storage::sim::{Fault, OpKind, Verdict};

use crate::*;

const SEGMENT: &str = "/provenance/000000000001.events";

fn filled() -> SimDisk {
    let disk = SimDisk::new(1);
    Rig::open(options(&disk)).create(0..5000, 200);
    disk
}

fn assert_accounted_for(rig: &Rig, total: u64) -> u64 {
    let kept = rig.ids(Query::default());
    let lost = rig.store.stats().lost_events;
    assert_eq!(kept.len() as u64 + lost, total, "{:?}", rig.store.stats());
    assert_eq!((rig.ids(Query::default()), rig.store.stats().lost_events), (kept, lost));
    lost
}

#[test]
fn a_damaged_index_is_made_again_and_a_damaged_block_is_a_gap() {
    let disk = filled();
    let len = disk.read(SEGMENT).len() as u64;
    disk.flip_bit(SEGMENT, 8 * (len / 3));
    disk.overwrite(SEGMENT, len - 5000, &[0xff; 5000]);

    let rig = Rig::open(options(&disk));
    assert_eq!(rig.store.cursor(), 5000);
    rig.create(5000..5100, 200);
    assert!((1..1000).contains(&assert_accounted_for(&rig, 5100)));
    assert!(rig.store.stats().gaps[0].cause.contains(SEGMENT));
    let before = disk.bytes_read_under("/");
    assert_eq!(rig.ids(by_uuid("u4900")), [4900]);
    assert!(disk.bytes_read_under("/") - before < len / 4);
}

#[test]
fn any_damage_is_accounted_for() {
    let whole = filled();
    let len = whole.read(SEGMENT).len() as u64;
    for seed in 0..12 {
        let (disk, mut rng) = (
            whole.image(stoplog_storage::sim::Survival::Everything),
            fastrand::Rng::with_seed(seed),
        );
        match seed % 3 {
            0 => disk.truncate(SEGMENT, rng.u64(..len)),
            1 => disk.overwrite(SEGMENT, rng.u64(..len / 2), &vec![0; len as usize / 4]),
            _ => disk.flip_bit(SEGMENT, rng.u64(..8 * len)),
        }
        assert_accounted_for(&Rig::open(options(&disk)), 5000);
    }
}

#[test]
fn a_lost_catalog_is_made_again() {
    let disk = filled();
    disk.flip_bit("/provenance/catalog", 300);
    let rig = Rig::open(options(&disk));
    assert_eq!((rig.store.cursor(), assert_accounted_for(&rig, 5000)), (5000, 0));
}

#[test]
fn a_missing_segment_is_a_gap() {
    let disk = filled();
    Rig::open(options(&disk)).create(5000..5100, 0);
    disk.disk().remove_file("/provenance/000000000002.events".as_ref()).unwrap();
    assert_eq!(assert_accounted_for(&Rig::open(options(&disk)), 5100), 100);
}

#[test]
fn the_losses_of_two_flows_are_both_counted_though_one_lies_within_the_other() {
    let disk = SimDisk::new(1);
    let rig = Rig::open(options(&disk));
    disk.set_hook(|operation| match operation.kind {
        OpKind::Write => Verdict::Fail(Fault::Io),
        _ => Verdict::Proceed,
    });
    // Whichever is written first, it is unlikely to be the innermost.
    for source in (1..=20).chain((1..=20).rev()) {
        let made = FlowFileRecord { source, ..(*flowfile(0, 0)).clone() }.into();
        rig.record("Make", [step(EventType::Create, None, &made)]);
    }
    assert_eq!(assert_accounted_for(&rig, 40), 40);
}

#[test]
fn a_failed_write_costs_one_block() {
    let disk = SimDisk::new(1);
    let (rig, writes) = (Rig::open(options(&disk)), AtomicU64::new(0));
    disk.set_hook(move |operation| {
        match operation.kind == OpKind::Write && writes.fetch_add(1, SeqCst) == 2 {
            true => Verdict::PartialWrite(100, Fault::Io),
            false => Verdict::Proceed,
        }
    });
    rig.create(0..5000, 200);
    assert!((1..1000).contains(&assert_accounted_for(&rig, 5000)));
}
