//! Strategies, limits and offloading, over real links.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use stoplog_cluster::{Credential, Transport};
use stoplog_framework::AlertKind::{NodeDisconnected, NodeUnreachable, ZookeeperLost};
use stoplog_framework::Severity::{Critical, Warning};
use stoplog_framework::cluster::{Member, Roster, Standing};
use stoplog_framework::{Edit, Node};
use stoplog_scenarios::cluster::Passage;
use stoplog_scenarios::{Item, Rig, eventually, take_some};
use stoplog_storage::sim::Survival;

use crate::trio::{BY_KEY, ROUND_ROBIN, SINGLE_NODE, Trio, flow, held, sorted};

fn keyed(numbers: std::ops::Range<u64>) -> impl Iterator<Item = Item> {
    numbers.map(|number| Item::new(number).with("key", number % 50))
}

/// The node of each key, which must be only one.
fn owners(items: &[Vec<u64>; 3]) -> BTreeMap<u64, usize> {
    let mut owners = BTreeMap::new();
    for (node, number) in (0..3).flat_map(|node| items[node].iter().map(move |it| (node, it))) {
        assert_eq!(*owners.entry(number % 50).or_insert(node), node, "item {number}");
    }
    owners
}

#[test]
fn each_compression_carries_attributes_and_content_whole_and_in_order() {
    let carried =
        ["DO_NOT_COMPRESS", "COMPRESS_ATTRIBUTES_ONLY", "COMPRESS_ATTRIBUTES_AND_CONTENT"].map(
            |it| {
                let trio = Trio::new(
                    &format!("{SINGLE_NODE}, loadBalanceCompression: {it}"),
                    true,
                    |_, _| {},
                );
                let owner = trio.single_node();
                let (sender, before) = (&trio.rigs[(owner + 1) % 3], trio.gates[owner].carried());
                let sizes = [0, 1, 65_536, 300_000].into_iter().cycle();
                sender.feed(
                    "In",
                    (1..9).zip(sizes).map(|(n, size)| Item::new(n).sized(size).padded(70_000)),
                );
                assert_eq!(trio.rigs[owner].drain("Out", 9), Vec::from_iter(0..9));
                let whole = trio.gates[owner].carried();
                assert!(whole - before > 500_000);

                let mut session = sender.session("In");
                let mut flowfile =
                    session.create(&[("text", &"attribute ".repeat(20_000))]).unwrap();
                session.write(&mut flowfile, "content ".repeat(50_000).as_bytes()).unwrap();
                let attributes = flowfile.attributes.clone();
                session.transfer(flowfile, "success").and_then(|()| session.commit()).unwrap();
                eventually("it arrives", || trio.rigs[owner].connection("link").count == 1);
                assert!(held(&trio.rigs[owner], "link")[0].attributes == attributes);
                sender.assert_back_at_baseline();
                (trio.gates[owner].carried() - whole) / 100_000
            },
        );
    assert_eq!(carried, [6, 4, 0]);
}

#[test]
fn k3_nodes_agree_on_owners_and_only_the_keys_of_a_removed_node_move() {
    let mut trio = Trio::new(BY_KEY, true, |_, _| {});
    (0..3)
        .for_each(|node| trio.rigs[node as usize].feed("In", keyed(node * 100..node * 100 + 100)));
    let before = owners(&trio.settled("link"));

    trio.gates[2].set(Passage::Cut);
    trio.members[2].is_live = false;
    trio.announce();
    trio.rigs[0].feed("In", keyed(300..400));
    trio.rigs[0].feed("Side", (0..100).map(Item::new));
    assert_eq!(trio.settled("other").map(|items| items.len()), [50, 50, 0]);
    let its_own = 2 * before.values().filter(|owner| **owner == 2).count() as u64;
    eventually("only its keys wait", || trio.rigs[0].connection("link").for_other_nodes == its_own);
    eventually("the cause is shown", || !trio.obstacles(0).is_empty());

    // It still runs, so it hands over what it has.
    trio.members.pop();
    trio.announce();
    eventually("it is empty", || trio.membership(2).is_offloaded().unwrap());
    let items = trio.settled("link");
    assert_eq!(sorted(&items), Vec::from_iter(0..400));
    assert!(owners(&items).iter().all(|(key, owner)| [*owner, 2].contains(&before[key])));
}

#[test]
fn k4_swapped_flowfiles_follow_each_change_of_strategy_also_across_a_restart() {
    let mut trio =
        Trio::new(BY_KEY, true, |_, rig| rig.set("nifi.queue.metadata.heap.swap.budget", "100 KB"));
    trio.gates.iter().for_each(|gate| gate.set(Passage::Cut));
    trio.rigs[0].feed("In", keyed(0..1500).map(|item| item.padded(4000)));
    assert!(trio.rigs[0].swapped("link") > 750);
    let queue = trio.rigs[0].connection("link").queue;
    assert!(queue.budget == 100 << 10 && queue.active_heap <= queue.budget, "{queue:?}");
    assert!(queue.overflow_heap <= 2 << 20, "{queue:?}");

    trio.apply(&flow(""), 0, &[1, 2]);
    trio.crash(0, Survival::Random(1));
    assert_eq!(trio.settled("link"), [Vec::from_iter(0..1500), vec![], vec![]]);

    trio.gates.iter().for_each(|gate| gate.set(Passage::Open));
    trio.apply(&flow(BY_KEY), 1, &[0, 2]);
    trio.crash(0, Survival::Random(2));
    let by_key = |items: &[Vec<u64>; 3]| {
        items[0].iter().all(|it| !items[1..].iter().flatten().any(|other| other % 50 == it % 50))
    };
    eventually("the keys are apart", || {
        Some(trio.settled("link")).is_some_and(|it| it[0].len() < 1500 && by_key(&it))
    });
    let items = trio.settled("link");
    assert_eq!((owners(&items).len(), sorted(&items)), (50, Vec::from_iter(0..1500)));
    for (rig, items) in trio.rigs.iter().zip(items) {
        rig.drain("Out", items.len());
        rig.assert_back_at_baseline();
    }
}

#[test]
fn round_robin_deals_out_a_backlog_and_passes_over_a_full_peer() {
    let trio = Trio::new("", true, |_, _| {});
    trio.rigs[0].feed("In", (0..90).map(Item::new));
    trio.rigs[1].feed("In", (90..390).map(Item::new));
    // The second node has not dealt its own out yet, as it does not know of the change.
    let link = format!("{ROUND_ROBIN}, backPressureObjectThreshold: 300");
    trio.apply(&flow(&link), 2, &[0]);
    eventually("the backlog is dealt out", || trio.rigs[2].connection("link").count >= 30);
    trio.membership(1).follow_flow().unwrap();
    eventually("both are", || trio.settled("link")[1].len() < 300);

    let items = trio.settled("link");
    let mut next = 390;
    eventually("the other nodes are full", || {
        trio.rigs[0].feed("In", (next..next + 30).map(Item::new));
        next += 30;
        trio.settled("link")[1..].iter().all(|items| items.len() >= 300)
    });
    trio.rigs[0].feed("In", (next..next + 30).map(Item::new));
    let full = trio.settled("link");
    assert_eq!([full[1].len(), full[2].len()], [300, 300], "it began with {items:?}");
    assert_eq!(sorted(&full), Vec::from_iter(0..next + 30));
}

#[test]
fn k2_a_full_connection_and_one_that_is_removed_in_a_transfer_hold_up_no_other() {
    let link = format!("{SINGLE_NODE}, backPressureObjectThreshold: 5");
    let trio = Trio::new(&link, true, |_, rig| {
        rig.set("nifi.cluster.load.balance.connections.per.node", "1")
    });
    let owner = trio.single_node();
    let sender = (owner + 1) % 3;
    trio.rigs[sender]
        .feed("In", (1..20).map(|n| Item::new(n).sized(if n < 5 { 10 } else { 400_000 })));
    eventually("it is full", || trio.obstacles(sender).contains("the connection is full there"));
    trio.rigs[sender].feed("Side", (0..30).map(Item::new));
    assert_eq!(trio.settled("other").map(|items| items.len()), [10; 3]);
    assert_eq!(trio.rigs[owner].connection("link").count, 5);

    trio.gates[owner].set(Passage::HoldsAfter(trio.gates[owner].carried() + 150_000));
    assert_eq!(trio.rigs[owner].drain("Out", 5), [0, 1, 2, 3, 4]);
    eventually("a batch is half sent", || trio.gates[owner].is_holding());
    let link = trio.rigs[owner].connection("link").identifier;
    trio.rigs[owner].node().edit([Edit::Remove(link)]).unwrap();
    trio.gates[owner].set(Passage::Open);
    eventually("it is refused", || trio.obstacles(sender).contains("another strategy"));
    (0..3).for_each(|node| trio.membership(node).follow_flow().unwrap());
    trio.rigs[sender].feed("Side", (30..60).map(Item::new));
    assert_eq!(sorted(&trio.settled("other")), Vec::from_iter(0..60));

    trio.apply(&flow(""), owner, &[0, 1, 2]);
    assert_eq!(sorted(&trio.settled("link")[sender..=sender]), Vec::from_iter(5..20));
    assert_eq!(trio.rigs[owner].connection("link").count, 0);
}

#[test]
fn l2_what_a_peer_cannot_take_goes_to_failure_unless_any_node_will_do() {
    let mut trio = Trio::new(SINGLE_NODE, true, |_, _| {});
    let owner = trio.single_node();
    let sender = (owner + 1) % 3;
    for node in [owner, (owner + 2) % 3] {
        trio.rigs[node].set("stoplog.flowfile.max.size", "64 KB");
        trio.crash(node, Survival::Everything);
    }
    let items = |first| {
        (first..first + 6)
            .map(move |n| Item::new(n).sized(40_000).padded(if n < first + 3 { 40_000 } else { 9 }))
    };
    trio.rigs[sender].feed("In", items(1));
    assert_eq!(trio.settled("link")[owner], [0, 4, 5, 6]);
    let failed = held(&trio.rigs[sender], "failed");
    assert_eq!(Vec::from_iter(failed.iter().map(Item::number_of)), [1, 2, 3]);
    let reason = failed[0].attribute(Node::FAILURE_REASON).unwrap();
    let parts =
        [&format!("node 127.0.0.1:{owner} cannot take it"), "over the limit of 65536 bytes"];
    assert!(parts.iter().all(|part| reason.contains(*part)), "{reason}");

    trio.apply(&flow(ROUND_ROBIN), sender, &[0, 1, 2]);
    trio.rigs[sender].feed("In", items(7));
    let kept = trio.settled("link");
    assert!((7..10).all(|number| kept[sender].contains(&number)), "{kept:?}");
    assert_eq!(held(&trio.rigs[sender], "failed").len(), 3);
}

#[test]
fn damaged_content_becomes_a_dead_letter_and_the_rest_of_its_batch_arrives() {
    let trio = Trio::new(SINGLE_NODE, true, |_, _| {});
    let owner = trio.single_node();
    let sender = &trio.rigs[(owner + 1) % 3];
    trio.gates[owner].set(Passage::Cut);
    sender.feed("In", (1..4).map(|n| Item::new(n).sized(if n == 2 { 900_000 } else { 20 })));
    let files = sender.disk.files_under(sender.settings.content_path());
    let large = files.iter().max_by_key(|file| sender.disk.read(file).len()).unwrap();
    sender.disk.flip_bit(large, 8 * 800_000);
    trio.gates[owner].set(Passage::Open);
    assert_eq!(trio.settled("link")[owner], [0, 1, 3]);
    assert_eq!(Vec::from_iter(held(sender, "Out").iter().map(Item::number_of)), [2]);
}

#[test]
fn k5_an_offload_rolls_sessions_back_keeps_to_a_peers_disk_and_names_what_blocks_it() {
    let mut trio = Trio::new("metadataHeapSwapBudget: 50 KB", true, |node, rig| {
        if node == 1 {
            rig.disk.set_capacity(64 << 20);
        }
    });
    let items =
        (0..700).map(|n| Item::new(n).padded(3000).sized(if n % 100 == 0 { 10 << 20 } else { 20 }));
    trio.rigs[0].feed("In", items);
    assert!(trio.rigs[0].swapped("link") > 0);
    let mut open = trio.rigs[0].session("Out");
    assert!(!take_some(&mut *open, 10).is_empty());

    trio.gates[2].set(Passage::Cut);
    trio.members[0].standing = Standing::Offloading;
    trio.announce();
    let is_blocked = || ["holds its share", "broken off"].map(|it| trio.obstacles(0).contains(it));
    eventually("both obstacles are named", || {
        !trio.membership(0).is_offloaded().unwrap() && is_blocked() == [true; 2]
    });
    assert!(open.commit().is_err());

    trio.gates[2].set(Passage::Open);
    eventually("it is empty", || trio.membership(0).is_offloaded().unwrap());
    assert_eq!(sorted(&trio.settled("link")[1..]), Vec::from_iter(0..700));
    assert_eq!(trio.rigs[1].disk.no_space_count(), 0);
    trio.rigs[0].assert_back_at_baseline();
}

#[test]
fn an_open_link_counts_against_the_budget_of_both_its_ends() {
    let trio = Trio::new(ROUND_ROBIN, true, |_, _| {});
    let used = |node: usize| trio.rigs[node].node().glance().swap.memory_used;
    assert!(used(1) < 100_000);
    trio.rigs[0].feed("In", (0..3).map(Item::new));
    eventually("the links are charged", || used(0) > 700_000 && used(1) > 350_000);
    trio.gates.iter().for_each(|gate| gate.set(Passage::Cut));
    eventually("a closed one is not", || used(1) < 100_000);
}

#[test]
fn a_node_that_is_cut_off_or_dead_and_a_lost_zookeeper_raise_alerts_while_they_last() {
    let impatient = |_, rig: &mut Rig| rig.set("nifi.zookeeper.session.timeout", "1 sec");
    let mut trio = Trio::new(ROUND_ROBIN, true, impatient);
    let alerts = |trio: &Trio| {
        let (node, kinds) =
            (trio.rigs[0].node(), [NodeUnreachable, NodeDisconnected, ZookeeperLost]);
        let all = node.glance().alerts(node.settings()).into_iter();
        let own = all.filter(|alert| kinds.contains(&alert.kind));
        Vec::from_iter(own.map(|it| (it.kind, it.severity, it.subject_name)))
    };
    let about = |kind, severity, node: usize| (kind, severity, format!("127.0.0.1:{node}"));
    assert_eq!(alerts(&trio), []);
    trio.gates[1].set(Passage::Cut);
    trio.rigs[0].feed("In", (0..3).map(Item::new));
    eventually("it is raised", || alerts(&trio) == [about(NodeUnreachable, Critical, 1)]);
    trio.gates[1].set(Passage::Open);
    eventually("it is over", || alerts(&trio).is_empty());

    (trio.members[1].is_live, trio.members[2].standing) = (false, Standing::Disconnected);
    trio.announce();
    let both = [about(NodeDisconnected, Critical, 1), about(NodeDisconnected, Warning, 2)];
    assert_eq!(alerts(&trio), both);
    (trio.members[1].standing, trio.members[2].standing) =
        (Standing::Offloaded, Standing::Connected);
    trio.membership(0)
        .set_roster(Roster { members: trio.members.clone(), ..Roster::default() })
        .unwrap();
    assert_eq!(alerts(&trio), [(ZookeeperLost, Critical, "node".to_owned())]);
}

#[test]
fn a_node_takes_nothing_from_one_without_the_secret_or_that_means_another() {
    let trio = Trio::new(ROUND_ROBIN, true, |_, _| {});
    let call = |secret: &str, member: &Member| {
        let credential = Arc::new(Credential::derive(secret).unwrap());
        let transport = Transport::listen(trio.membership(0), credential).unwrap();
        let answer = transport.call(member, &[0], Duration::from_secs(120));
        answer.and_then(|mut answer| answer.read_to_end(&mut Vec::new()))
    };
    let (secret, member) = (stoplog_scenarios::cluster::SECRET, &trio.members[1]);
    assert!(call(secret, member).unwrap() > 0);
    let refusal = call("not the cluster's secret", member).unwrap_err();
    assert_eq!(refusal.to_string(), "it has another stoplog.cluster.secret");
    assert!(call(secret, &Member { id: "another".to_owned(), ..member.clone() }).is_err());

    let mut plain = std::net::TcpStream::connect(("127.0.0.1", member.port)).unwrap();
    plain.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let mut answer = Vec::new();
    let _ = plain.read_to_end(&mut answer);
    assert!(answer.len() < 10, "no more than an alert");
    assert!(call(secret, member).unwrap() > 0);
}
