//! A connection's settings: prioritizers, budgets, penalties, expiration, and whence they come.

use std::cmp::Reverse;
use std::time::Duration;

use stoplog_scenarios::{Item, Rig, eventually, take_some};
use stoplog_storage::sim::Survival;

use crate::sketch::{QUEUE, await_delivery, flow, items, one_queue, plain_rig, small_rig};

const COUNT: u64 = 1500;

fn priority(number: u64) -> u64 {
    number * 7919 % 13
}

/// The items that arrived as `arrivals` says, in the order of these prioritizers.
fn sorted(arrivals: &[u64], prioritizers: &str) -> Vec<u64> {
    let mut numbers = arrivals.to_vec();
    for prioritizer in prioritizers.rsplit(", ") {
        match prioritizer {
            "FirstInFirstOutPrioritizer" => numbers = arrivals.to_vec(),
            "OldestFlowFileFirstPrioritizer" => numbers.sort(),
            "NewestFlowFileFirstPrioritizer" => numbers.sort_by_key(|number| Reverse(*number)),
            _ => numbers.sort_by_key(|number| priority(*number)),
        }
    }
    numbers
}

fn prioritized(prioritizers: &str) -> String {
    one_queue(&format!("prioritizers: [{prioritizers}]"))
}

/// Queues items in another order than that in which they were created, and returns it.
fn feed_shuffled(rig: &Rig) -> Vec<u64> {
    let mut session = rig.session("In");
    let item = |number| Item::new(number).with("priority", priority(number));
    let mut flowfiles: Vec<_> =
        (0..COUNT).map(|number| item(number).create(&mut *session).unwrap()).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut flowfiles);
    let arrivals = flowfiles.iter().map(Item::number_of).collect();
    flowfiles.into_iter().for_each(|flowfile| session.transfer(flowfile, "success").unwrap());
    session.commit_durably().unwrap();
    assert!(rig.swapped(QUEUE) > COUNT * 9 / 10);
    arrivals
}

const ORDERS: [&str; 5] = [
    "FirstInFirstOutPrioritizer",
    "OldestFlowFileFirstPrioritizer",
    "NewestFlowFileFirstPrioritizer",
    "PriorityAttributePrioritizer",
    "PriorityAttributePrioritizer, NewestFlowFileFirstPrioritizer",
];

#[test]
fn each_prioritizer_holds_through_swap_and_restart() {
    for prioritizers in ORDERS {
        let mut rig = small_rig();
        rig.start(&prioritized(prioritizers));
        let expected = sorted(&feed_shuffled(&rig), prioritizers);
        let mut drained = rig.drain("Out", 500);
        rig.crash(Survival::Nothing);
        rig.restart();
        drained.extend(rig.drain("Out", COUNT as usize - 500));
        assert_eq!(drained, expected, "{prioritizers}");
        rig.assert_back_at_baseline();
    }
}

#[test]
fn a_change_of_prioritizers_reorders_what_is_queued() {
    let mut rig = small_rig();
    rig.start(&prioritized(""));
    let mut left = feed_shuffled(&rig);
    for (round, prioritizers) in ORDERS.into_iter().rev().enumerate() {
        rig.apply(&prioritized(prioritizers));
        if round % 2 == 1 {
            rig.crash(Survival::Random(1));
            rig.restart();
        }
        let drained = rig.drain("Out", 300);
        assert_eq!(drained, sorted(&left, prioritizers)[..300], "{prioritizers}");
        left.retain(|number| !drained.contains(number));
    }
    rig.assert_back_at_baseline();
}

#[test]
fn a_change_of_budget_takes_effect_at_once() {
    let budget = |size| one_queue(&format!("metadataHeapSwapBudget: {size}"));
    let mut rig = small_rig();
    rig.start(&budget("10 MB"));
    rig.feed("In", items(0..2000));
    assert_eq!(rig.swapped(QUEUE), 0);

    rig.apply(&budget("32 KB"));
    assert!(rig.swapped(QUEUE) > 1500);
    let queue = rig.connection(QUEUE).queue;
    assert!(queue.active_heap + queue.overflow_heap <= (32 + 16) * 1024, "{queue:?}");

    rig.apply(&budget("10 MB"));
    rig.feed("In", items(2000..4000));
    assert_eq!(rig.swapped(QUEUE), queue.swapped_items);
    assert_eq!(rig.drain("Out", 4000), Vec::from_iter(0..4000));
    rig.assert_back_at_baseline();
}

#[test]
fn a_connection_follows_the_nearest_group_and_then_the_node() {
    let nested = |outer_budget| {
        let queue = |name, fields| {
            format!(
                "funnels: [{{name: A}}, {{name: B}}], \
                 connections: [{{name: {name}, source: A, destination: B, {fields}}}]"
            )
        };
        let [root, outer, inner] = ["root", "outer", "inner"].map(|name| queue(name, ""));
        let own = queue("own", "metadataHeapSwapBudget: 4 KB, backPressureObjectThreshold: 0");
        format!(
            "flowContents: {{{root}, processGroups: [{{name: Outer, {outer}, \
               defaultMetadataHeapSwapBudget: {outer_budget}, \
               defaultBackPressureObjectThreshold: 20, processGroups: [\
                 {{name: Inner, defaultBackPressureObjectThreshold: 30, {inner}}}, \
                 {{name: Own, defaultBackPressureDataSizeThreshold: 9 B, {own}}}]}}]}}"
        )
    };
    let limits = |rig: &Rig| {
        let found = ["root", "Outer/outer", "Outer/Inner/inner", "Outer/Own/own"];
        let found = found.map(|name| rig.connection(name));
        found.map(|c| (c.queue.budget / 1024, c.max_count, c.max_bytes))
    };
    let mut rig = plain_rig();
    rig.start(&nested("2 KB"));
    let gb = 1 << 30;
    assert_eq!(limits(&rig), [(10_240, 10_000, gb), (2, 20, gb), (2, 30, gb), (4, 0, 9)]);

    rig.set("nifi.queue.metadata.heap.swap.budget", "1 KB");
    rig.set("nifi.queue.backpressure.count", "10");
    rig.set("nifi.queue.backpressure.size", "7 B");
    rig.restart();
    rig.apply(&nested("3 KB"));
    assert_eq!(limits(&rig), [(1, 10, 7), (3, 20, 7), (3, 30, 7), (4, 0, 9)]);
}

/// Has `In` send items, of which those that `is_penalized` picks are penalized.
fn feed_penalized(rig: &Rig, count: u64, is_penalized: impl Fn(u64) -> bool) {
    let mut session = rig.session("In");
    for number in 0..count {
        let mut flowfile = Item::new(number).create(&mut *session).unwrap();
        if is_penalized(number) {
            session.penalize(&mut flowfile);
        }
        session.transfer(flowfile, "success").unwrap();
    }
    session.commit_durably().unwrap();
}

#[test]
fn penalties_hold_through_swap_and_restart() {
    let mut rig = small_rig();
    rig.start(&flow(&["In: Door, penaltyDuration: 1 hour", "Out: Hand"], &["In > Out"]));
    feed_penalized(&rig, 1000, |number| number % 2 == 0);
    assert!(rig.swapped(QUEUE) > 900);
    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(rig.drain("Out", 500), Vec::from_iter((1..1000).step_by(2)));
    rig.swapped(QUEUE);
    assert!(rig.session("Out").get().unwrap().is_none());
    assert_eq!(rig.connection(QUEUE).count, 500);
}

#[test]
fn penalized_items_come_in_order_when_they_fall_due_swapped_or_not() {
    for count in [5, 1000] {
        let mut rig = small_rig();
        rig.start(&flow(&["In: Door, penaltyDuration: 300 ms", "Out: Sink"], &["In > Out"]));
        let began = std::time::Instant::now();
        feed_penalized(&rig, count, |_| true);
        eventually("one is delivered", || !rig.delivered().is_empty());
        assert!(began.elapsed() >= Duration::from_millis(299));
        await_delivery(&rig, count as usize);
        assert_eq!(rig.delivered(), Vec::from_iter(0..count));
        rig.assert_back_at_baseline();
    }
}

#[test]
fn items_expire_with_nobody_taking_them_swapped_or_penalized_or_not() {
    let parked = |lifetime| {
        let connection = format!("In > Out, flowFileExpiration: {lifetime}");
        flow(&["In: Door, penaltyDuration: 1 hour", "Out: Funnel"], &[connection])
    };
    let mut rig = small_rig();
    rig.start(&parked("1 hour"));
    feed_penalized(&rig, 1000, |number| number % 3 == 0);
    assert!(rig.swapped(QUEUE) > 900);
    rig.restart();
    assert_eq!(rig.connection(QUEUE).count, 1000);
    rig.apply(&parked("50 ms"));
    rig.assert_back_at_baseline();

    // The sweep wakes again for what arrives in the empty queue, and its work is durable.
    rig.feed("In", items(0..5));
    rig.assert_back_at_baseline();
    rig.crash(Survival::Nothing);
    assert_eq!(rig.open().unwrap().status().flowfiles(), 0);
}

#[test]
fn an_expired_item_is_never_handed_out() {
    let mut rig = small_rig();
    rig.start(&one_queue(""));
    // They grow old in a session, where the sweep cannot reach them.
    let mut session = rig.session("Out");
    rig.feed("In", items(0..10));
    assert_eq!(take_some(&mut *session, 10).len(), 10);
    rig.apply(&one_queue("flowFileExpiration: 20 ms"));
    std::thread::sleep(Duration::from_millis(25));
    session.rollback();
    assert!(session.get().unwrap().is_none());
    rig.assert_back_at_baseline();
}
