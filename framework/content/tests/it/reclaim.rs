use std::io::{Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use stoplog_content::{ContentError, Reclaimed};
use stoplog_storage::sim::{Survival, Verdict};

use crate::node::{DIRECTORY, Item, KIB, Node, noise, read};

fn count_wakes(node: &Node) -> impl Fn() -> usize + use<> {
    let wakes = Arc::new(AtomicUsize::new(0));
    let counter = wakes.clone();
    node.store.set_reclaim_waker(Box::new(move || _ = counter.fetch_add(1, SeqCst)));
    move || wakes.swap(0, SeqCst)
}

#[test]
fn parked_small_items_pin_no_large_ones() {
    let (mut node, mut parked) = (Node::new(), Vec::new());
    for _ in 0..20 {
        parked.push(node.add(100));
        let large = node.add(1000 * KIB);
        node.release(&[large]);
    }
    node.settle();
    assert_eq!(node.sim.used_bytes(), 4096);
    node.assert_whole(&parked);
}

#[test]
fn one_parked_item_in_a_thousand_pins_only_itself() {
    let mut node = Node::new();
    let items = node.add_many(100_000, KIB);
    let parked = node.keep_every(1000, &items);
    node.settle();
    let live = parked.len() * KIB;
    assert!(node.store.disk_bytes() as usize <= live + live / 50);
    assert_eq!(node.sim.used_bytes(), node.sim.used_bytes_under(DIRECTORY));
    node.assert_whole(&parked);

    // The cut brings the whole packs back, and they are compacted again.
    let mut node = node.after_power_cut();
    node.assert_whole(&parked);
    node.settle();
    assert!(node.sim.used_bytes() as usize <= live + 4096 * node.store.packs().len());
    let parked = node.keep_every(10, &parked);
    node.settle();
    assert!(node.store.disk_bytes() as usize <= 2 * parked.len() * KIB);
    node.assert_whole(&parked);
    node.release(&parked);
    node.settle();
    node.assert_at_baseline();
}

#[test]
fn space_is_freed_only_with_the_last_reference() {
    for len in [100, 300 * KIB] {
        let mut node = Node::new();
        let item = node.add(len);
        node.usage.commit(&[item, item], &[]);
        for _ in 0..3 {
            node.settle();
            node.assert_whole(&[item]);
            node.release(&[item]);
        }
        node.settle();
        node.assert_at_baseline();
    }
}

#[test]
fn abandoned_bytes_go_without_new_traffic() {
    let node = Node::new();
    let (wakes, bytes) = (count_wakes(&node), noise(1, 1000 * KIB));
    for attempt in 0..200 {
        let mut writer = node.store.writer();
        writer.write_all(&bytes[..[1000, 200][attempt % 2] * KIB]).unwrap();
        if attempt % 3 > 0 {
            writer.finish().unwrap();
        }
    }
    assert!(node.sim.used_bytes() > 50 << 20);
    assert_eq!(wakes(), 1);
    node.settle();
    node.assert_at_baseline();
    assert_eq!(wakes(), 0);
}

#[test]
fn a_pin_protects_its_pack_and_its_end_wakes_reclaim() {
    for len in [100, 300 * KIB] {
        let mut node = Node::new();
        let wakes = count_wakes(&node);
        let garbage = node.add_many(100, KIB);
        let pin = node.store.put(&noise(9, len)).unwrap().unwrap();
        node.release(&garbage);
        node.store.note_released(pin.claim().pack);
        node.settle();
        node.assert_whole(&[Item { claim: pin.claim(), seed: 9 }]);
        wakes();
        drop(pin);
        assert_eq!(wakes(), 1);
        node.settle();
        node.assert_at_baseline();
    }
}

#[test]
fn an_item_that_arrives_while_usage_is_read_keeps_the_pack_open() {
    let mut node = Node::new();
    let garbage = node.add_many(1, 100);
    node.release(&garbage);
    node.round().unwrap();
    let late = Mutex::new(None);
    let stale_usage = |_| {
        *late.lock().unwrap() = node.store.put(&noise(9, 100)).unwrap();
        None
    };
    assert_eq!(node.store.reclaim(stale_usage, || node.store.sync()).unwrap().deleted, 0);
    node.assert_whole(&[Item { claim: late.into_inner().unwrap().unwrap().claim(), seed: 9 }]);
}

#[test]
fn packs_found_at_the_start_are_looked_at() {
    let mut node = Node::new();
    let items = [node.add(300 * KIB), node.add_many(1, 100)[0]];
    node.release(&items);
    let node = node.after_power_cut();
    assert_eq!(count_wakes(&node)(), 1);
    let before = node.store.disk_bytes();
    let Reclaimed { deleted, freed_bytes, again, .. } = node.round().unwrap();
    assert_eq!((deleted, freed_bytes, again), (2, before, false));
}

#[test]
fn nothing_is_freed_before_its_release_is_durable() {
    let mut node = Node::new();
    let item = node.add(300 * KIB);
    let round =
        |node: &Node| node.store.reclaim(|pack| node.usage.0.get(&pack).cloned(), || Err("no"));
    assert_eq!(round(&node).unwrap(), Reclaimed::default());
    node.release(&[item]);
    assert!(matches!(round(&node), Err(ContentError::NotDurable(_))));
    node.assert_whole(&[item]);
    assert_eq!(node.round().unwrap().deleted, 1);
}

#[test]
fn a_pack_that_is_draining_is_not_rewritten() {
    let mut node = Node::new();
    let items = node.add_many(1000, KIB);
    let mut node = node.after_power_cut();
    for batch in items.chunks(50) {
        node.release(batch);
        node.round().unwrap();
    }
    node.assert_at_baseline();
    assert_eq!(node.sim.bytes_written_under("/"), 0);
}

#[test]
fn a_reader_outlives_a_compaction() {
    let mut node = Node::new();
    let items = node.add_many(20, 192 * KIB);
    node.release(&items[..19]);
    let (mut reader, mut bytes) = (node.store.read(items[19].range()).unwrap(), Vec::new());
    node.settle();
    assert!(node.sim.used_bytes() <= 196 << 10);
    reader.read_to_end(&mut bytes).unwrap();
    assert!(bytes == items[19].bytes());
    node.assert_whole(&items[19..]);
}

#[test]
fn power_can_fail_at_every_step_of_a_compaction() {
    let mut node = Node::new();
    let items = node.add_many(60, 70 * KIB);
    let parked = node.keep_every(7, &items);
    let (images, sim) = (Arc::new(Mutex::new(Vec::new())), node.sim.clone());
    let taken = images.clone();
    node.sim.set_hook(move |op| {
        let cuts = (0..20).map(Survival::Random).chain([Survival::Nothing, Survival::Everything]);
        if op.kind.changes_disk() {
            taken.lock().unwrap().extend(cuts.map(|survival| sim.image(survival)));
        }
        Verdict::Proceed
    });
    node.settle();
    node.sim.clear_hook();
    let images = std::mem::take(&mut *images.lock().unwrap());
    assert!(images.len() >= 6 * 22);
    for image in images {
        let restarted = node.on(image);
        assert_eq!(restarted.sim.files_under(DIRECTORY).len(), 2);
        restarted.assert_whole(&parked);
        restarted.settle();
        assert_eq!(restarted.store.disk_bytes(), node.store.disk_bytes());
    }
}

#[test]
fn threads_write_read_and_release_while_reclaim_runs() {
    let mut node = Node::new();
    let (store, usage) = (node.store.clone(), Mutex::new(node.usage.clone()));
    let work = |seed| {
        let (mut rng, mut held) = (Rng::with_seed(seed), Vec::new());
        for _ in 0..2000 {
            let len = if rng.u8(..100) == 0 { 300 * KIB } else { rng.usize(1..8 * KIB) };
            let seed = rng.u64(..);
            let written = store.put(&noise(seed, len)).unwrap().unwrap();
            let item = Item { claim: written.claim(), seed };
            assert!(read(&store, item.range()).unwrap() == item.bytes());
            if rng.u8(..4) == 0 {
                store.flush().unwrap();
                usage.lock().unwrap().commit(&[item], &[]);
                held.push(item);
            }
            drop(written);
            if held.len() > 20 {
                let item = held.swap_remove(rng.usize(..held.len()));
                assert!(read(&store, item.range()).unwrap() == item.bytes());
                usage.lock().unwrap().commit(&[], &[item]);
                store.note_released(item.claim.pack);
            }
            // Every thread also reclaims, so that rounds interleave on any number of cores.
            for _ in 0..rng.u8(..40).saturating_sub(37) {
                let usage = |pack| usage.lock().unwrap().0.get(&pack).cloned();
                store.reclaim(usage, || store.sync()).unwrap();
            }
        }
        held
    };
    let held = std::thread::scope(|scope| {
        [1, 2, 3, 4]
            .map(|seed| scope.spawn(move || work(seed)))
            .map(|thread| thread.join().unwrap())
    });
    node.usage = usage.into_inner().unwrap();
    node.assert_whole(&held.concat());
    node.release(&held.concat());
    node.settle();
    node.assert_at_baseline();
}
