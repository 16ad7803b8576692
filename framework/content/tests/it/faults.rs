use std::io::Write;

use stoplog_content::ContentError;
use stoplog_storage::sim::{Fault, OpKind, Survival};

use crate::node::{DIRECTORY, Item, KIB, Node, noise};

#[test]
fn a_failed_flush_is_made_good_by_the_next() {
    let mut node = Node::new();
    let before = node.add(100);
    let pending = node.store.put(&noise(9, 100)).unwrap().unwrap();
    node.fail_each(OpKind::Write, Fault::NoSpace);
    assert!(node.store.flush().unwrap_err().is_full());
    assert!(node.store.flush().unwrap_err().is_full());
    node.sim.clear_hook();
    let items = [before, Item { claim: pending.claim(), seed: 9 }, node.add_many(1, 100)[0]];
    node.after_power_cut().assert_whole(&items);
}

#[test]
fn zeros_ahead_in_a_pack_that_is_synced_often_harm_no_item() {
    let (mut node, mut items) = (Node::new(), Vec::new());
    for seed in 0..120 {
        items.extend(node.add_many(1, 3 * KIB));
        node.add(5 * KIB);
        node.on(node.sim.image(Survival::Random(seed))).assert_whole(&items);
    }
    let written = 120 * 8 * KIB as u64;
    assert!((written + written / 20..=2 * written).contains(&node.store.disk_bytes()));

    let mut node = node.after_power_cut();
    let kept = node.keep_every(60, &items);
    node.settle();
    node.assert_whole(&kept);
}

#[test]
fn a_full_volume_refuses_writes_frees_their_remains_and_resumes() {
    let mut node = Node::new();
    node.sim.set_capacity(2 << 20);
    let kept = node.add_many(1, 500 * KIB);
    let used = node.sim.used_bytes();

    let mut writer = node.store.writer();
    let error = writer.write_all(&noise(1, 3000 * KIB)).unwrap_err();
    assert!(ContentError::within(&error).unwrap().is_full());
    assert_eq!(node.sim.used_bytes(), used);
    assert!(writer.write_all(b"more").is_err() && writer.finish().is_err());

    let taken = (0..1000).take_while(|seed| node.store.put(&noise(*seed, 10 * KIB)).is_ok());
    assert!(taken.count() < 200, "the store must not buffer without end");
    assert!(node.store.flush().unwrap_err().is_full());
    node.settle();
    assert_eq!(node.sim.used_bytes(), used);

    let items = [kept, node.add_many(100, 10 * KIB)].concat();
    node.after_power_cut().assert_whole(&items);
}

#[test]
fn a_full_volume_can_be_recovered_and_drained_and_compaction_waits_for_room() {
    let mut node = Node::new();
    let large = node.add(300 * KIB);
    let items: Vec<_> = (0..100).map(|_| node.add(KIB)).collect();
    let sim = node.sim.image(Survival::Everything);
    sim.set_capacity(sim.used_bytes());
    let mut node = node.on(sim);
    assert!(items.iter().all(|item| node.store.verify(item.claim).unwrap()));
    let parked = node.keep_every(50, &items);
    assert!((0..3).all(|_| node.round().unwrap().again));
    node.release(&[large]);
    node.settle();
    assert_eq!((node.sim.used_bytes(), node.sim.no_space_count()), (4096, 0));
    node.assert_whole(&parked);
}

#[test]
fn a_failed_compaction_leaves_nothing_and_is_tried_again() {
    for kind in [OpKind::Read, OpKind::Create, OpKind::Write, OpKind::Sync, OpKind::Rename] {
        let mut node = Node::new();
        let items = node.add_many(100, KIB);
        let (parked, used) = (node.keep_every(50, &items), node.sim.used_bytes());
        node.round().unwrap();
        node.fail_each(kind, Fault::Io);
        assert!(node.round().is_err(), "{kind:?}");
        assert_eq!((node.sim.files_under(DIRECTORY).len(), node.sim.used_bytes()), (2, used));
        node.sim.clear_hook();
        assert_eq!(node.round().unwrap().compacted, 1);
        node.after_power_cut().assert_whole(&parked);
    }
}

#[test]
fn a_failed_sync_stops_all_writing_until_recovery() {
    for kind in [OpKind::Sync, OpKind::SyncDirectory] {
        let mut node = Node::new();
        let item = node.add(100);
        node.fail_each(kind, Fault::Io);
        assert!(node.store.sync().is_err());
        node.sim.clear_hook();
        let (store, large) = (&node.store, noise(1, 300 * KIB));
        let puts = [store.put(b"x").map(drop), store.put(&large).map(drop)];
        for outcome in [store.sync(), store.flush(), node.round().map(drop)].iter().chain(&puts) {
            assert!(matches!(outcome, Err(ContentError::SyncFailed(_))));
        }
        node.assert_whole(&[item]);

        // The pages that were lost can still be read, so recovery has to write them again.
        let node = node.on(node.sim.image(Survival::Everything));
        assert!(node.store.verify(item.claim).unwrap());
        node.store.sync().unwrap();
        node.after_power_cut().assert_whole(&[item]);
    }
}

#[test]
fn what_a_failed_sync_lost_is_written_again_once_there_is_room() {
    let mut node = Node::new();
    let item = node.add(100);
    node.fail_each(OpKind::Sync, Fault::NoSpace);
    assert!(node.store.sync().is_err());

    let node = node.on(node.sim.image(Survival::Everything));
    node.fail_each(OpKind::Write, Fault::NoSpace);
    assert!(node.store.verify(item.claim).unwrap());
    assert!(node.store.sync().unwrap_err().is_full());
    node.sim.clear_hook();
    node.store.sync().unwrap();
    node.after_power_cut().assert_whole(&[item]);
}

#[test]
fn a_failed_sync_of_a_large_item_costs_only_that_item() {
    let mut node = Node::new();
    node.fail_each(OpKind::Sync, Fault::Io);
    assert!(node.store.put(&noise(1, 300 * KIB)).is_err());
    node.assert_at_baseline();
    node.sim.clear_hook();
    let items = node.add_many(1, 100);
    node.after_power_cut().assert_whole(&items);
}

#[test]
fn a_read_error_is_not_damage() {
    let mut node = Node::new();
    let item = node.add(100);
    node.fail_each(OpKind::Read, Fault::Io);
    assert!(!node.store.read(item.range()).unwrap_err().is_damage());
    assert!(node.store.verify(item.claim).is_err());
    node.sim.clear_hook();
    node.assert_whole(&[item]);
}

#[test]
fn a_removed_pack_cannot_stand_in_for_the_next_of_its_number() {
    let mut node = Node::new();
    let old = node.add_many(1, 100);
    node.release(&old);
    node.settle();
    let mut node = node.on(node.sim.image(Survival::Everything));
    let new = node.add(100);
    assert_eq!(new.claim, old[0].claim);
    assert!(!node.after_power_cut().store.verify(new.claim).unwrap());
}
