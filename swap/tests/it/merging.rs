//! How much is rewritten and read again.

use stoplog_storage::sim::Survival;
use stoplog_swap::Order;

use crate::rig::{DIRECTORY, Job, Rig, Setup, by_priority, ids_by_priority};

/// Fills and drains a queue, and returns the bytes that were written.
fn bytes_written(setup: Setup, items: u64, expected: &[u64]) -> u64 {
    let rig = Setup { durable: false, ..setup }.open();
    rig.fill(0, 0..items, 100);
    rig.settle();
    assert!(rig.drain(0, 0) == expected);
    rig.assert_empty();
    rig.store.stats().bytes_written
}

#[test]
fn merging_five_thousand_overlapping_batches_rewrites_each_item_about_once() {
    const ITEMS: u64 = 100_000;
    let setup = Setup { batch_bytes: 5_000, ..Setup::default() };
    let rig = setup.open();
    let mut batch_items = 0;
    rig.add_batch(0, &mut batch_items, 100);
    assert!(ITEMS / batch_items >= 5_000, "{batch_items} items in a batch");

    let fifo = bytes_written(setup, ITEMS, &Vec::from_iter(0..ITEMS));
    let setup = Setup { order: by_priority, ..setup };
    let sorted = bytes_written(setup, ITEMS, &ids_by_priority(0..ITEMS));
    assert!(fifo < ITEMS * 120, "{fifo} bytes");
    assert!((fifo * 19..fifo * 22).contains(&(sorted * 10)), "{sorted} bytes against {fifo}");
}

#[test]
fn small_batches_are_not_merged_over_and_over() {
    // The store's budget cuts batches far smaller than those that a merge writes.
    let setup = Setup { memory_budget: 100_000, order: by_priority, ..Setup::default() };
    let written = bytes_written(setup, 30_000, &ids_by_priority(0..30_000));
    assert!(written < 5 * 30_000 * 115, "{written} bytes");
}

#[test]
fn a_burst_in_order_is_never_rewritten() {
    let rig = Setup { memory_budget: 4 << 20, batch_bytes: 10_000, ..Setup::default() }.open();
    rig.add(0, (0..1_000).map(|id| Job::new(id, 1_000)));
    rig.settle();
    assert!(rig.store.stats().bytes_written < 1_100_000, "{:?}", rig.store.stats());
    assert_eq!(rig.drain(0, 0), Vec::from_iter(0..1_000));
}

#[test]
fn runs_that_outgrow_the_read_ahead_share_it() {
    let rig = Setup { batch_bytes: 200_000, order: by_priority, ..Setup::default() }.open();
    let mut count = 0;
    (0..7).for_each(|_| rig.add_batch(0, &mut count, 100));
    let on_disk = rig.store.stats().disk_bytes;
    // Seven runs, and room for a block of only one.
    let rig = Rig { setup: Setup { memory_budget: 800_000, ..rig.setup }, ..rig };
    let rig = rig.restart(Survival::Nothing);
    assert_eq!(rig.drain(0, 0), ids_by_priority(0..count));
    let read = rig.sim.bytes_read_under(DIRECTORY);
    assert!(read < 10 * on_disk, "read {read} bytes for {on_disk}");
}

#[test]
fn keys_that_no_summary_tells_apart_merge_to_an_end() {
    fn long_keys() -> Order<Job> {
        Order::by_key(1, |job: &Job, key| {
            key.extend([u8::MAX; 200].into_iter().chain(job.priority.to_be_bytes()));
        })
    }
    let setup = Setup { memory_budget: 1 << 20, batch_bytes: 5_000, ..Setup::default() };
    let rig = Setup { order: long_keys, ..setup }.open();
    rig.fill(0, 0..3_000, 100);
    rig.settle();
    let rig = rig.restart(Survival::Nothing);
    assert_eq!(rig.drain(0, 0), ids_by_priority(0..3_000));
    assert!(rig.store.stats().bytes_written < 4 * 3_000 * 125, "{:?}", rig.store.stats());
    rig.assert_empty();
}
