//! The hand-over, with the test in the place of the network, so that it can stop at any step.

use std::sync::atomic::AtomicBool;
use std::time::Instant;

use fastrand::Rng;
use stoplog_framework::cluster::{Arrival, Batch, Delivery, Dispatch, Grant};
use stoplog_scenarios::{Item, eventually};
use stoplog_storage::sim::Survival;

use crate::trio::{ROUND_ROBIN, Trio, flow, held, sorted};

/// A batch on its way.
struct Parcel((u64, u64), Vec<Arrival>, Vec<u8>);

impl Parcel {
    fn pack(dispatch: &mut Dispatch) -> Option<Self> {
        let Batch { previous, last, flowfiles } = dispatch.next_batch().unwrap()?;
        let mut contents = Vec::new();
        let arrivals = flowfiles.iter().map(|it| {
            assert!(
                dispatch
                    .stream(it, |bytes| std::io::Write::write_all(&mut contents, bytes))
                    .unwrap()
            );
            Arrival {
                entry_date: it.entry_date,
                lineage_start_date: it.lineage_start_date,
                lineage_start_index: it.lineage_start_index,
                attributes: it.attributes.clone(),
                size: it.size(),
            }
        });
        Some(Self((previous, last), arrivals.collect(), contents))
    }

    /// Returns why it was refused, if it was.
    fn deliver(self, delivery: &mut Delivery) -> Option<String> {
        delivery.receive(self.0, self.1, &mut &*self.2).err()
    }

    fn exchange(self, delivery: &mut Delivery) -> Grant {
        let refusal = self.deliver(delivery);
        delivery.grant(refusal).unwrap()
    }
}

fn open_turn(trio: &Trio, from: usize, to: usize) -> Option<(Dispatch, Delivery)> {
    let sender = trio.membership(from);
    let peer = sender.peers().into_iter().find(|peer| peer.id() == trio.members[to].id).unwrap();
    let mut dispatch = sender.next_turn(&peer, Some(Instant::now()), &AtomicBool::new(false))?;
    let mut delivery = trio.membership(to).accept(sender.id(), dispatch.offer());
    dispatch.begin(delivery.grant(None).unwrap()).unwrap();
    Some((dispatch, delivery))
}

/// Carries everything, and returns each node's items.
fn finish(trio: &Trio) -> [Vec<u64>; 3] {
    eventually("all is handed over", || {
        for (from, to) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
            let Some((mut dispatch, mut delivery)) = open_turn(trio, from, to) else { continue };
            while let Some(parcel) = Parcel::pack(&mut dispatch) {
                dispatch.answered(parcel.exchange(&mut delivery)).unwrap();
            }
        }
        trio.rigs.iter().all(|rig| rig.connection("link").for_other_nodes == 0)
    });
    trio.settled("link")
}

fn fed_trio() -> Trio {
    let trio = Trio::new(ROUND_ROBIN, false, |_, _| {});
    trio.rigs[0].feed("In", (0..30).map(Item::new));
    trio
}

#[test]
fn k1_a_lost_answer_and_two_power_cuts_leave_one_copy() {
    let mut trio = fed_trio();
    let (mut dispatch, mut delivery) = open_turn(&trio, 0, 1).unwrap();
    let _lost = Parcel::pack(&mut dispatch).unwrap().exchange(&mut delivery);
    assert_eq!([0, 1].map(|node| trio.rigs[node].connection("link").count), [30, 10]);
    drop((dispatch, delivery));
    (0..2).for_each(|node| trio.crash(node, Survival::Nothing));

    // What is in doubt stays for that node, although nothing else does any more.
    trio.apply(&flow(""), 0, &[1, 2]);
    eventually("the rest returns", || trio.rigs[0].connection("link").for_other_nodes == 10);
    let items = finish(&trio);
    assert_eq!((items[0].len(), items[1].len()), (20, 10));
    assert_eq!(sorted(&items), Vec::from_iter(0..30));
    for (rig, items) in trio.rigs.iter().zip(items) {
        assert_eq!(rig.drain("Out", items.len()), items);
        rig.assert_back_at_baseline();
    }
}

#[test]
fn a_batch_of_an_earlier_turn_is_refused_once_the_sender_has_been_told_the_mark() {
    let trio = fed_trio();
    let (mut dispatch, mut stale) = open_turn(&trio, 0, 1).unwrap();
    let delayed = Parcel::pack(&mut dispatch).unwrap();
    drop(dispatch);
    trio.apply(&flow(""), 0, &[]);
    drop(open_turn(&trio, 0, 1).unwrap());
    assert!(delayed.deliver(&mut stale).unwrap().contains("a later turn has begun"));
    assert_eq!(sorted(&finish(&trio)[..1]), Vec::from_iter(0..30));
}

#[test]
fn a_batch_is_refused_if_the_one_before_it_is_missing() {
    let trio = fed_trio();
    let (mut dispatch, mut delivery) = open_turn(&trio, 0, 1).unwrap();
    let Parcel((_, last), arrivals, contents) = Parcel::pack(&mut dispatch).unwrap();
    assert!(Parcel((last, last + 10), arrivals, contents).deliver(&mut delivery).is_some());
    drop(dispatch);
    assert_eq!(sorted(&finish(&trio)), Vec::from_iter(0..30));
}

#[test]
fn batches_under_way_keep_to_their_part_of_the_budget_on_both_ends() {
    let trio = Trio::new(ROUND_ROBIN, false, |_, rig| {
        rig.set("stoplog.memory.budget", "16 MB");
        rig.set("stoplog.flowfile.max.attributes.size", "2 MB");
    });
    trio.rigs[0].feed("In", (0..3).map(|number| Item::new(number).padded(1_200_000)));
    let [(mut first, mut delivery), (mut second, _)] =
        [1, 2].map(|it| open_turn(&trio, 0, it).unwrap());
    let parcel = Parcel::pack(&mut first).unwrap();
    assert!(Parcel::pack(&mut second).is_none());
    drop(second);
    assert!(trio.obstacles(0).contains("the sender's memory is taken up"));

    let mut rival = trio.membership(1).accept(&trio.members[2].id, first.offer());
    delivery.expect(1_200_000).unwrap();
    assert!(rival.expect(100).unwrap_err().contains("memory is taken up"));
    assert!(first.answered(parcel.exchange(&mut delivery)).unwrap());
    assert!(rival.expect(60 << 20).unwrap_err().contains("over its limit"));
    rival.expect(100).unwrap();
    drop(first);
    assert_eq!(sorted(&finish(&trio)), [0, 1, 2]);
}

#[test]
fn what_is_in_doubt_for_a_removed_node_goes_to_the_others() {
    let mut trio = fed_trio();
    let (mut dispatch, _) = open_turn(&trio, 0, 2).unwrap();
    Parcel::pack(&mut dispatch).unwrap();
    drop(dispatch);
    let removed = trio.members.pop().unwrap();
    trio.announce();
    let waits_for_it = || {
        let (_, own) = trio.membership(0).holdings().pop().unwrap();
        own.unwrap().waiting.iter().any(|waiting| waiting.node.as_ref() == Some(&removed.id))
    };
    eventually("nothing waits for it", || !waits_for_it());
    trio.members.push(removed);
    assert_eq!(sorted(&finish(&trio)[..2]), Vec::from_iter(0..30));
}

#[test]
fn a_sender_that_is_restored_from_a_backup_loses_nothing_new() {
    let mut trio = Trio::new(ROUND_ROBIN, false, |_, _| {});
    let backup = trio.rigs[0].disk.image(Survival::Everything);
    trio.rigs[0].feed("In", (0..30).map(Item::new));
    let before = finish(&trio);
    trio.rigs[0].move_to(backup);
    trio.crash(0, Survival::Everything);
    trio.rigs[0].feed("In", (30..36).map(Item::new));
    let after = finish(&trio);
    assert_eq!(sorted(&after), sorted(&[sorted(&before[1..]), Vec::from_iter(30..36)]));
}

#[test]
fn broken_turns_late_batches_and_power_cuts_leave_exactly_one_copy() {
    for seed in 0..8 {
        let mut trio = Trio::new(ROUND_ROBIN, false, |_, rig| {
            rig.set("nifi.queue.metadata.heap.swap.budget", "8 KB");
            // Only the syncs that the hand-over asks for happen.
            (rig.settings.sync_interval, rig.settings.swap_batch_size) =
                (None, "8 KB".parse().unwrap());
        });
        let (mut rng, mut fed, mut late) =
            (Rng::with_seed(seed), 0, Vec::<(usize, Parcel, Delivery)>::new());
        for _ in 0..60 {
            let from = rng.usize(..3);
            let to = (from + rng.usize(1..3)) % 3;
            match rng.u8(..10) {
                0 | 1 => {
                    let count = rng.u64(1..60);
                    trio.rigs[from]
                        .feed("In", (fed..fed + count).map(|n| Item::new(n).padded(200)));
                    fed += count;
                }
                2 | 3 => {
                    late.retain(|(receiver, ..)| *receiver != from);
                    let survivals =
                        [Survival::Nothing, Survival::Everything, Survival::Random(rng.u64(..))];
                    trio.crash(from, survivals[rng.usize(..3)]);
                }
                4 => {
                    trio.members[to].is_live ^= true;
                    trio.announce();
                }
                5 => {
                    late.drain(..).for_each(|(_, it, mut delivery)| drop(it.deliver(&mut delivery)))
                }
                _ => {
                    let Some((mut dispatch, mut delivery)) = open_turn(&trio, from, to) else {
                        continue;
                    };
                    let Some(parcel) = Parcel::pack(&mut dispatch) else { continue };
                    match rng.u8(..4) {
                        0 => late.push((to, parcel, delivery)),
                        1 => drop(parcel.deliver(&mut delivery)),
                        2 => drop(parcel.exchange(&mut delivery)),
                        _ => drop(dispatch.answered(parcel.exchange(&mut delivery)).unwrap()),
                    }
                }
            }
        }
        trio.members.iter_mut().for_each(|member| member.is_live = true);
        trio.announce();
        assert_eq!(sorted(&finish(&trio)), Vec::from_iter(0..fed), "seed {seed}");
        for rig in &trio.rigs {
            rig.drain("Out", held(rig, "link").len());
        }
    }
}
