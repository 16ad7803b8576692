//! Content is freed when its last reference goes: not before, and not never.

use std::io::{Write, read_to_string};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use stoplog_api::{Activation, DataSize, ProcessError};
use stoplog_scenarios::{Item, Rig, eventually, take_one};
use stoplog_storage::sim::Survival;

use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, plain_rig, small_rig};

const CONTENT: &str = "/data/content_repository";
const PARKED: &str = "Sort → Parked";
const MB: u64 = 1 << 20;

/// Items with the attribute `park` wait in front of `Parked`, and the rest are delivered.
fn parking_rig() -> Rig {
    let mut rig = small_rig();
    rig.settings.swap_batch_size = DataSize::from_kb(4);
    rig.define("Sort", Activation::Input, |_, session| {
        session.get_batch(1000)?.into_iter().try_for_each(|flowfile| {
            let way = if flowfile.attribute("park").is_some() { "failure" } else { "success" };
            session.transfer(flowfile, way)
        })
    });
    let connections = [
        "In > Sort, metadataHeapSwapBudget: 50 MB",
        "Sort > Out, metadataHeapSwapBudget: 50 MB",
        "Sort !> Parked, metadataHeapSwapBudget: 0 B",
    ];
    rig.start(&flow(&["In: Door", "Sort: Sort", "Out: Sink", "Parked: Hand"], &connections));
    rig
}

fn await_content_under(rig: &Rig, bytes: u64) {
    eventually("the content shrinks", || rig.disk.used_bytes_under(CONTENT) < bytes);
}

#[test]
fn c1_parked_small_items_do_not_pin_large_ones() {
    let mut rig = parking_rig();
    for number in 0..200 {
        let small = Item::new(number).sized(100).with("park", true);
        rig.feed("In", [small, Item::new(1000 + number).sized(10 * MB as usize)]);
        await_delivery(&rig, number as usize + 1);
    }
    await_content_under(&rig, 64 * 1024);
    eventually("the status shows it", || rig.connection(PARKED).pinned_bytes < 64 * 1024);
    let parked = rig.connection(PARKED);
    assert_eq!((parked.count, parked.bytes), (200, 20_000));
    assert!(parked.pinned_bytes >= parked.bytes);

    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(rig.drain("Parked", 200), Vec::from_iter(0..200));
    rig.assert_back_at_baseline();
}

#[test]
fn c1_one_small_item_in_a_thousand_parked_and_swapped_pins_little() {
    let mut rig = parking_rig();
    for round in 0..10 {
        let item = |number| match Item::new(number).sized(1024) {
            item if number % 1000 == 0 => item.with("park", true),
            item => item,
        };
        rig.feed("In", (round * 5000..(round + 1) * 5000).map(item));
        await_delivery(&rig, (round as usize + 1) * 4995);
    }
    assert!(rig.swapped(PARKED) >= 40);
    await_content_under(&rig, 4 * 50 * 1024);

    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(rig.drain("Parked", 50), Vec::from_iter((0..50_000).step_by(1000)));
    rig.assert_back_at_baseline();
}

#[test]
fn dead_bytes_are_laid_to_the_queue_of_small_items_that_pins_them() {
    let mut rig = plain_rig();
    let processors = ["In: Door", "Out: Hand", "Large: Door", "Held: Hand"];
    rig.start(&flow(&processors, &["In > Out", "Large > Held"]));
    rig.feed("Large", [Item::new(0).sized(20 * MB as usize)]);
    rig.feed("In", items(0..1000).map(|item| item.sized(1000)));
    // Half of the pack stays live, which is too much for it to be compacted.
    rig.drain("Out", 500);
    let (small, large) = (rig.connection(QUEUE), rig.connection("Large → Held"));
    assert_eq!((small.bytes, large.bytes), (500_000, 20 * MB));
    assert!((950_000..1_100_000).contains(&small.pinned_bytes), "{small:?}");
    assert!((20 * MB..20 * MB + 50_000).contains(&large.pinned_bytes), "{large:?}");
}

#[test]
fn c2_shared_content_is_freed_after_its_last_reference() {
    let mut rig = small_rig();
    let processors = ["In: Door", "Fan: Hand", "Kept: Hand", "Rewritten: Hand", "Dropped: Hand"];
    rig.start(&flow(&processors, &["In > Fan", "Fan > Kept", "Fan > Rewritten", "Fan > Dropped"]));
    rig.feed("In", [Item::new(7).sized(5 * MB as usize)]);
    let mut session = rig.session("Fan");
    let original = take_one(&mut *session);
    let clone = session.clone_flowfile(&original).unwrap();
    session.remove(clone).unwrap();
    session.transfer(original, "success").unwrap();
    session.commit().unwrap();

    let mut session = rig.session("Rewritten");
    let mut copy = take_one(&mut *session);
    session.write(&mut copy, b"rewritten").unwrap();
    session.requeue(copy).unwrap();
    session.commit().unwrap();
    assert_eq!(rig.drain("Dropped", 1), [7]);
    for _ in 0..2 {
        rig.reclaim();
        assert!((5 * MB..6 * MB).contains(&rig.disk.used_bytes_under(CONTENT)));
        rig.crash(Survival::Nothing);
        rig.restart();
    }

    assert_eq!(rig.drain("Kept", 1), [7]);
    await_content_under(&rig, 64 * 1024);
    let mut session = rig.session("Rewritten");
    let copy = take_one(&mut *session);
    assert_eq!(read_to_string(session.read(&copy).unwrap()).unwrap(), "rewritten");
    session.remove(copy).unwrap();
    session.commit().unwrap();
    rig.assert_back_at_baseline();
}

#[test]
fn c3_content_that_only_swapped_items_refer_to_is_kept_and_then_freed() {
    let mut rig = small_rig();
    rig.settings.swap_batch_size = DataSize::from_bytes(1);
    rig.start(&one_queue("metadataHeapSwapBudget: 0 B"));
    rig.feed("In", (0..200).map(|n| Item::new(n).sized(if n % 50 == 0 { 500_000 } else { 900 })));
    assert_eq!(rig.swapped(QUEUE), 200);
    for _ in 0..2 {
        rig.restart();
        rig.reclaim();
        rig.reclaim();
        assert_eq!(rig.swapped(QUEUE), 200);
    }
    assert_eq!(rig.drain("Out", 200), Vec::from_iter(0..200));
    rig.assert_back_at_baseline();
}

#[test]
fn c4_abandoned_content_is_freed_without_new_traffic() {
    for size in [5 * MB as usize, 5000] {
        let (mut rig, failures) = (small_rig(), Arc::new(AtomicU32::new(0)));
        let (count, bytes) = (Arc::clone(&failures), Item::content(1, size));
        rig.define("Fail", Activation::Generate, move |context, session| {
            let (mut flowfile, mut writer) = (session.create(&[])?, session.new_content()?);
            writer.write_all(&bytes)?;
            // Every other time, the content is not even finished.
            let count = count.fetch_add(1, SeqCst) + 1;
            if count % 2 == 0 {
                session.set_content(&mut flowfile, writer.finish()?)?;
            }
            if count == 1000 {
                context.yield_for(Duration::from_hours(1));
            }
            Err(ProcessError::Failed("it always does".to_owned()))
        });
        rig.start(&flow(&["In: Fail, yieldDuration: 0 sec", "Out: Hand"], &["In > Out"]));
        eventually("it has failed 1,000 times", || failures.load(SeqCst) == 1000);
        assert!(rig.disk.bytes_written_under(CONTENT) >= 400 * size as u64);
        rig.assert_back_at_baseline();
    }
}
