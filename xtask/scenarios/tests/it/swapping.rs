//! Queues that are mostly on disk: through restarts, power cuts and changes of their settings.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_api::DataSize;
use stoplog_framework::{ApplyOptions, EditError};
use stoplog_scenarios::{Item, Rig, eventually, take_one, take_some};
use stoplog_storage::sim::{Survival, Verdict};

use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, plain_rig, small_rig};

const SWAP: &str = "/data/flowfile_repository/swap";

#[test]
fn j8_orphans_are_counted_and_kept_until_their_connection_returns() {
    let processors = ["In: Door", "Out: Hand", "Other: Door", "Drop: Sink"];
    let whole = flow(&processors, &["In > Out", "Other > Drop"]);
    let without = flow(&["In: Door", "Other: Door", "Drop: Sink"], &["Other > Drop"]);
    let mut rig = small_rig();
    rig.start(&whole);
    rig.feed("In", items(0..1000));
    assert!((1..1000).contains(&rig.swapped(QUEUE)));

    let without = rig.flow(&without);
    let node = rig.open().unwrap();
    let refusal = node.apply(without.clone(), ApplyOptions::default()).unwrap_err();
    assert!(matches!(refusal, EditError::WouldStrand(_)), "{refusal}");
    node.apply(without, ApplyOptions { allow_orphans: true, ..Default::default() }).unwrap();
    for round in 1..=2 {
        rig.restart();
        rig.feed("Other", items(0..500));
        await_delivery(&rig, round * 500);
        rig.reclaim();
        rig.reclaim();
        let orphans = rig.node().status().orphans;
        let orphans: Vec<_> = orphans.iter().map(|o| (&*o.name, o.count, o.bytes)).collect();
        assert_eq!(orphans, [(QUEUE, 1000, 20_000)]);
        rig.crash(Survival::Nothing);
    }

    rig.start(&whole);
    assert_eq!(rig.node().status().orphans, []);
    assert_eq!(rig.drain("Out", 1000), Vec::from_iter(0..1000));
    rig.assert_back_at_baseline();
}

#[test]
fn s2_priority_order_is_exact_over_many_batches_and_a_restart() {
    const COUNT: u64 = 100_000;
    let mut rig = plain_rig();
    rig.settings.swap_batch_size = DataSize::from_kb(512);
    rig.start(&one_queue(
        "prioritizers: [PriorityAttributePrioritizer], metadataHeapSwapBudget: 1 MB",
    ));
    let mut random = fastrand::Rng::with_seed(2);
    let mut priorities: Vec<_> = (0..COUNT).map(|_| random.u32(1..5000)).collect();
    priorities.push(0);
    let item = |number| Item::new(number).with("priority", priorities[number as usize]);
    rig.feed("In", (0..COUNT).map(item));
    rig.swapped(QUEUE);
    assert!(rig.connection(QUEUE).queue.swapped_batches >= 50);
    rig.feed("In", [item(COUNT)]);

    rig.crash(Survival::Nothing);
    rig.restart();
    let mut expected = Vec::from_iter(0..=COUNT);
    expected.sort_by_key(|number| priorities[*number as usize]);
    let drained = rig.drain("Out", expected.len());
    assert_eq!(drained[0], COUNT);
    assert!(drained == expected);
    rig.assert_back_at_baseline();
}

#[test]
fn s3_a_power_cut_at_any_step_of_swapping_leaves_each_item_once() {
    const COUNT: u64 = 60;
    let line = |budget| {
        let first = format!("In > Move, metadataHeapSwapBudget: {budget}");
        flow(&["In: Door", "Move: Hand", "Out: Hand"], &[&*first, "Move > Out"])
    };
    let mut rig = small_rig();
    rig.settings.swap_batch_size = DataSize::from_kb(4);
    rig.start(&line("1 MB"));
    rig.feed("In", items(0..COUNT));
    let (images, disk) = (Arc::new(Mutex::new(Vec::new())), rig.disk.clone());
    let taken = Arc::clone(&images);
    rig.disk.set_hook(move |operation| {
        if operation.kind.changes_disk() {
            let cuts =
                [Survival::Nothing, Survival::Everything, Survival::Random(operation.number)];
            taken.lock().extend(cuts.map(|cut| (operation.clone(), cut, disk.image(cut))));
        }
        Verdict::Proceed
    });
    rig.apply(&line("0 B"));
    assert!(rig.swapped("In → Move") > COUNT / 2);
    let mut session = rig.session("Move");
    while rig.connection("In → Move").count > 0 {
        for flowfile in take_some(&mut *session, 15) {
            session.transfer(flowfile, "success").unwrap();
        }
        session.commit_durably().unwrap();
    }
    rig.reclaim();
    rig.disk.clear_hook();

    let images = std::mem::take(&mut *images.lock());
    assert!(images.iter().filter(|(operation, ..)| operation.path.starts_with(SWAP)).count() > 9);
    for (operation, cut, image) in images {
        rig.move_to(image);
        rig.restart();
        let counts = ["Move → Out", "In → Move"].map(|name| rig.connection(name).count as usize);
        let numbers = [rig.drain("Out", counts[0]), rig.drain("Move", counts[1])].concat();
        assert_eq!(numbers, Vec::from_iter(0..COUNT), "{cut:?} before {operation:?}");
        rig.reclaim();
        rig.assert_back_at_baseline();
    }
}

#[test]
fn s5_twenty_thousand_batches_need_few_descriptors_and_are_not_read_at_the_start() {
    const QUEUES: u64 = 20;
    let each = |text: fn(u64) -> String| (0..QUEUES).map(text).collect::<Vec<_>>();
    let processors = [each(|n| format!("In{n}: Door")), each(|n| format!("Out{n}: Hand"))];
    let connections = each(|n| format!("In{n} > Out{n}, metadataHeapSwapBudget: 0 B"));
    let mut rig = plain_rig();
    rig.settings.swap_batch_size = DataSize::from_bytes(1);
    rig.start(&flow(&processors.concat(), &connections));
    (0..QUEUES).for_each(|n| rig.feed(&format!("In{n}"), items(0..1000)));
    (0..QUEUES).for_each(|n| assert_eq!(rig.swapped(&format!("In{n} → Out{n}")), 1000));
    let connections = rig.node().status().connections;
    assert_eq!(connections.iter().map(|c| c.queue.swapped_batches).sum::<usize>(), 20_000);
    assert!(rig.disk.peak_open_files() < 256, "{}", rig.disk.peak_open_files());

    rig.crash(Survival::Everything);
    rig.restart();
    let (read, stored) = (rig.disk.bytes_read_under(SWAP), rig.node().status().swap.disk_bytes);
    assert!(read < stored / 100, "{read} of {stored} bytes were read");
    for n in 0..QUEUES {
        assert_eq!(rig.drain(&format!("Out{n}"), 1000), Vec::from_iter(0..1000));
    }
    assert!(rig.disk.peak_open_files() < 256, "{}", rig.disk.peak_open_files());
    rig.assert_back_at_baseline();
}

#[test]
fn s6_swapped_items_drain_past_penalized_ones_with_nothing_to_wake_them() {
    let ending_in = |out| flow(&["In: Door", out], &["In > Out"]);
    let mut rig = small_rig();
    rig.start(&ending_in("Out: Hand, penaltyDuration: 1 hour"));
    rig.feed("In", items(0..995));
    rig.feed("In", items(995..1000));
    let (swapped, queue) = (rig.swapped(QUEUE), rig.connection(QUEUE).queue);
    assert!(swapped > 0 && queue.overflow_heap > 0, "{queue:?}");
    let (mut session, mut heap, mut penalized) = (rig.session("Out"), 0, 0);
    while heap < queue.active_heap {
        let mut flowfile = take_one(&mut *session);
        (heap, penalized) = (heap + flowfile.heap_size(), penalized + 1);
        session.penalize(&mut flowfile);
        session.requeue(flowfile).unwrap();
    }
    session.commit().unwrap();

    rig.apply(&ending_in("Out: Sink"));
    await_delivery(&rig, 1000 - penalized);
    assert_eq!(rig.delivered(), Vec::from_iter(penalized as u64..1000));
    assert!(rig.swapped(QUEUE) <= penalized as u64);
    let written = rig.node().status().swap.bytes_written;
    for number in 1000..1100 {
        rig.feed("In", [Item::new(number)]);
        eventually("it is delivered", || rig.delivered().last() == Some(&number));
    }
    // The penalized ones may have to make room once, but what flows past them stays in memory.
    let more = rig.node().status().swap.bytes_written - written;
    assert!(more < written / 10, "{more} more bytes were swapped");
    assert_eq!(rig.connection(QUEUE).count, penalized as u64);
}

#[test]
fn a_clone_of_a_swapped_in_item_outlives_its_parent_and_the_batch() {
    let mut rig = small_rig();
    let roomy = "Work > Out, metadataHeapSwapBudget: 10 MB";
    rig.start(&flow(&["In: Door", "Work: Hand", "Out: Hand"], &["In > Work", roomy]));
    rig.feed("In", items(0..300).map(|item| item.padded(500)));
    assert!(rig.swapped("In → Work") > 200);
    let mut session = rig.session("Work");
    for _ in 0..300 {
        let mut parent = take_one(&mut *session);
        session.put_attribute(&mut parent, "step", "updated").unwrap();
        let clone = session.clone_flowfile(&parent).unwrap();
        session.transfer(clone, "success").unwrap();
        session.remove(parent).unwrap();
        session.commit().unwrap();
    }
    session.commit_durably().unwrap();

    let mut images = vec![rig.disk.image(Survival::Nothing)];
    for _ in 0..2 {
        rig.reclaim();
        images.extend([Survival::Nothing, Survival::Random(1)].map(|cut| rig.disk.image(cut)));
    }
    assert_eq!(rig.node().status().swap.disk_bytes, 0);
    for image in images {
        rig.move_to(image);
        rig.restart();
        let out = rig.connection("Work → Out").identifier;
        let check = |f: &stoplog_api::FlowFile| assert_eq!(f.attribute("step"), Some("updated"));
        rig.node().visit_flowfiles(&out, check).unwrap();
        assert_eq!(rig.drain("Out", 300), Vec::from_iter(0..300));
        rig.assert_back_at_baseline();
    }
}

#[test]
fn l3_an_item_larger_than_budget_batch_and_journal_passes_without_a_loop() {
    let mut rig = small_rig();
    rig.set("nifi.flowfile.repository.checkpoint.max.journal.size", "256 KB");
    let line = |middle| flow(&["In: Door", middle, "Out: Hand"], &["In > Move", "Move > Out"]);
    rig.start(&line("Move: Hand"));
    rig.feed("In", [Item::new(0), Item::new(1).padded(4 << 20), Item::new(2)]);
    for flow in [line("Move: Hand"), line("Move: Pass")] {
        rig.crash(Survival::Nothing);
        rig.start(&flow);
        await_stillness(&rig);
        let written = rig.disk.bytes_written_under("/data/flowfile_repository");
        assert!(written < 5 * (4 << 20), "{written} bytes were written");
    }
    assert_eq!(rig.drain("Out", 3), [0, 1, 2]);
    rig.assert_back_at_baseline();

    rig.set("stoplog.memory.budget", "20 MB");
    let refusal = rig.open().err().unwrap().to_string();
    assert!(refusal.contains("stoplog.flowfile.max.attributes.size"), "{refusal}");
    assert!(refusal.contains("stoplog.memory.budget (20 MB)"), "{refusal}");
}

/// Waits until the disk has been left alone for a good while.
#[track_caller]
pub(crate) fn await_stillness(rig: &Rig) {
    eventually("the disk is left alone", || {
        let before = rig.disk.operations();
        std::thread::sleep(Duration::from_millis(1200));
        rig.disk.operations() == before
    });
}
