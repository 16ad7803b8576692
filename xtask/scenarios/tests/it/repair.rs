//! The offline check and repair of a data directory.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::FlowFile;
use stoplog_framework::offline::{Cost, DataDirectory, OfflineError, Verdict};
use stoplog_scenarios::{Item, Rig, fixture, take_one, take_some};
use stoplog_storage::sim::{self, Survival};

use crate::damage::{assert_drained, files, flow, offline, quiet_rig, repair, verify};
use crate::formats::rig_on;

fn fixture_rig() -> Rig {
    rig_on(fixture::load(&fixture::current()))
}

fn flowfiles(rig: &Rig) -> Vec<FlowFile> {
    let (data, mut all) = (offline(rig), Vec::new());
    for queue in data.inspect().unwrap().queues.iter().filter(|queue| queue.flowfiles > 0) {
        data.list(queue.number, |flowfile| {
            all.push(flowfile.clone());
            Ok(())
        })
        .unwrap();
    }
    all.sort_by_key(|flowfile| flowfile.id);
    all
}

fn as_stored(flowfiles: &[FlowFile]) -> BTreeSet<Vec<u8>> {
    let encoded = |flowfile: &FlowFile| {
        let mut bytes = Vec::new();
        flowfile.encode(&mut bytes);
        bytes
    };
    flowfiles.iter().map(encoded).collect()
}

#[test]
fn a_flipped_bit_anywhere_is_harmless_or_is_found_and_then_repaired_or_refused() {
    let mut rig = fixture_rig();
    let (base, whole) = (rig.disk.clone(), as_stored(&flowfiles(&rig)));
    let (mut rng, mut costs) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    for path in
        ["checkpoint", "journal", "swap", "pack"].into_iter().flat_map(|kind| files(&base, kind))
    {
        let bytes = base.read(&path);
        let used: Vec<_> = (24..bytes.len()).filter(|at| bytes[*at] != 0).collect();
        for byte in [0, 9, 13, 22].into_iter().chain(rng.choose_multiple(used, 12)) {
            rig.move_to(base.image(Survival::Everything));
            rig.disk.flip_bit(&path, byte as u64 * 8 + rng.u64(..8));
            let (report, place) = (verify(&rig), format!("{path:?} at {byte}"));
            assert!(byte >= 24 || report.damage[0].cost == Cost::Nothing, "{place}: {report:?}");
            let Some(damage) = report.damage.first() else {
                assert!(as_stored(&flowfiles(&rig)) == whole, "{place} went unnoticed");
                continue;
            };
            assert!(path == damage.file && damage.offset <= byte as u64, "{place}: {damage:?}");
            costs.insert(format!("{:?}", damage.cost).split(' ').next().unwrap().to_owned());
            if report.verdict == Verdict::NeedsBackup {
                assert!(
                    rig.open().is_err() && offline(&rig).repair().unwrap().quarantines.is_empty()
                );
                continue;
            }
            repair(&mut rig);
            let left = as_stored(&flowfiles(&rig));
            if !report.loses_uncounted {
                assert!(left.is_subset(&whole), "{place}");
                assert_eq!((whole.len() - left.len()) as u64, report.lost, "{place}");
            }
            assert_eq!(rig.open().unwrap().status().flowfiles(), left.len() as u64);
        }
    }
    let all = ["Commits", "Content", "Everything", "Flow", "Nothing", "Swapped"];
    assert_eq!(Vec::from_iter(costs), all);
}

#[test]
fn a_damaged_block_of_a_snapshot_costs_its_own_records_and_those_made_from_them() {
    let mut rig = quiet_rig();
    rig.start(&flow("Hand").replace("[success, failure]", "[failure]").replace(
        "  connections:\n",
        "  connections:\n    - {source: Out, destination: Out, selectedRelationships: [success]}\n",
    ));
    rig.feed("In", (0..100).map(|number| Item::new(number).padded(10_000)));
    rig.node().repository().journal().checkpoint().unwrap();
    // The journal then has forks of half of the records, and patches to the others.
    let mut session = rig.session("Out");
    let mut taken = Vec::new();
    while taken.len() < 100 {
        taken.extend(take_some(&mut *session, 100));
    }
    for mut flowfile in taken {
        if Item::number_of(&flowfile).is_multiple_of(2) {
            let clone = session.clone_flowfile(&flowfile).unwrap();
            session.remove(std::mem::replace(&mut flowfile, clone)).unwrap();
        }
        session.transfer(flowfile, "success").unwrap();
    }
    session.commit_durably().unwrap();
    drop(session);
    rig.stop();

    let (base, snapshot) = (rig.disk.clone(), files(&rig.disk, "checkpoint").pop().unwrap());
    let bytes = base.read(&snapshot);
    let after =
        |at: usize| at + 8 + u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let (second, third) = (after(after(24)), after(after(after(24))));
    for (at, len) in [(second + 1000, 4096), (second, 16)] {
        rig.move_to(base.image(Survival::Everything));
        rig.disk.overwrite(&snapshot, at as u64, &vec![0; len]);
        assert!(rig.open().err().unwrap().is_damage());
        let report = repair(&mut rig);
        let [damage] = &report.damage[..] else { panic!("{report:?}") };
        assert_eq!(
            (damage.offset, damage.cost),
            (second as u64, Cost::Records { bytes: (third - second) as u64 })
        );
        assert!((70..80).contains(&report.flowfiles()) && report.loses_uncounted, "{report:?}");
        rig.restart();
        rig.drain("Out", report.flowfiles() as usize);
        assert_drained(&rig);
    }
}

#[test]
fn a_salvage_keeps_all_commits_before_the_damage_though_some_of_their_content_was_freed() {
    let mut rig = quiet_rig();
    rig.start(&flow("Hand"));
    // With no mark between them, only frames beyond the damage say that these were synced.
    rig.settings.sync_interval = None;
    rig.restart();
    rig.feed("In", [Item::new(0)]);
    let mut session = rig.session("In");
    for item in [Item::new(1), Item::new(2), Item::new(3).with("mark", "here it breaks")] {
        let flowfile = item.create(&mut *session).unwrap();
        session.transfer(flowfile, "success").unwrap();
        session.commit().unwrap();
    }
    drop(session);
    rig.feed("In", [Item::new(4)]);
    rig.stop();
    let find = |path: &Path, wanted: &[u8]| {
        rig.disk.read(path).windows(wanted.len()).position(|b| b == wanted)
    };
    for (kind, wanted) in [("journal", b"here it breaks".to_vec()), ("pack", Item::content(1, 20))]
    {
        let mut places = files(&rig.disk, kind)
            .into_iter()
            .filter_map(|path| Some((find(&path, &wanted)?, path)));
        let (at, path) = places.next().unwrap();
        rig.disk.overwrite(path, at as u64, b"gone");
    }
    repair(&mut rig);
    assert_eq!(Vec::from_iter(flowfiles(&rig).iter().map(Item::number_of)), [0, 2]);
}

#[test]
fn a_repair_that_loses_power_at_any_step_can_be_run_again() {
    let mut rig = fixture_rig();
    let (packs, swap) = (files(&rig.disk, "pack"), files(&rig.disk, "swap").remove(0));
    rig.disk.flip_bit(&packs[0], 25 * 8 + 4 * 8);
    rig.disk.flip_bit(&swap, 0);
    rig.disk.flip_bit(&swap, (3 * 4096 + 100) * 8);
    files(&rig.disk, "journal").iter().for_each(|journal| rig.disk.flip_bit(journal, 13 * 8));
    let (announced, damaged) = (verify(&rig), rig.disk.read(&swap));
    let (images, disk) = (Arc::new(Mutex::new(Vec::new())), rig.disk.clone());
    let taken = Arc::clone(&images);
    rig.disk.set_hook(move |operation| {
        if operation.kind.changes_disk() {
            let survivals =
                [Survival::Nothing, Survival::Everything, Survival::Random(operation.number)];
            taken.lock().extend(survivals.map(|survival| disk.image(survival)));
        }
        sim::Verdict::Proceed
    });
    offline(&rig).repair().unwrap();
    rig.disk.clear_hook();
    let expected = as_stored(&flowfiles(&rig));
    assert!(announced.lost > 3 && images.lock().len() > 60);
    for image in images.lock().drain(..) {
        rig.move_to(image);
        offline(&rig).repair().unwrap();
        let report = verify(&rig);
        assert_eq!((report.damage, report.lost_earlier), (vec![], announced.lost));
        assert!(as_stored(&flowfiles(&rig)) == expected);
        let kept = rig.disk.files_under("/data/flowfile_repository/quarantine");
        assert!(kept.iter().any(|path| rig.disk.read(path) == damaged));
    }
}

#[test]
fn what_a_crash_leaves_is_no_damage() {
    let mut rig = quiet_rig();
    rig.settings.sync_interval = None;
    rig.settings.swap_batch_size = stoplog_api::DataSize::from_kb(4);
    rig.set("nifi.queue.metadata.heap.swap.budget", "2 KB");
    for seed in 0..20 {
        rig.start(&flow("Hand"));
        rig.feed("In", (0..30).map(Item::new));
        let (mut source, mut sink) = (rig.session("In"), rig.session("Out"));
        for number in 0..10 {
            let flowfile = Item::new(number).sized(3000).create(&mut *source).unwrap();
            source.transfer(flowfile, "success").unwrap();
            source.commit().unwrap();
            let flowfile = take_one(&mut *sink);
            sink.remove(flowfile).unwrap();
            sink.commit().unwrap();
        }
        drop((source, sink));
        rig.crash(Survival::Random(seed));
        let report = verify(&rig);
        assert_eq!(report.damage, [], "seed {seed}");
        assert_eq!(rig.open().unwrap().status().flowfiles(), report.flowfiles(), "seed {seed}");
    }
}

#[test]
fn damage_to_a_shared_item_spares_the_flowfiles_that_need_another_part_of_it() {
    let mut rig = quiet_rig();
    rig.start(&flow("Hand"));
    let mut session = rig.session("In");
    let whole = Item::new(0).sized(5 << 16).create(&mut *session).unwrap();
    for block in 0..5 {
        let mut part = session.clone_range(&whole, block << 16..(block + 1) << 16).unwrap();
        session.put_attribute(&mut part, "filename", &format!("part {block}")).unwrap();
        session.transfer(part, "success").unwrap();
    }
    session.remove(whole).unwrap();
    session.commit_durably().unwrap();
    drop(session);
    rig.stop();
    rig.disk.overwrite(&files(&rig.disk, "pack")[0], (3 << 16) + 1000, b"wrong");
    let report = repair(&mut rig);
    assert_eq!((report.flowfiles(), &*report.damage[0].examples[0].filename), (4, "part 3"));
}

#[test]
fn inspection_finds_the_heavy_attribute_among_more_names_than_it_keeps() {
    let mut rig = quiet_rig();
    rig.set("nifi.queue.metadata.heap.swap.budget", "100 KB");
    rig.start(&flow("Hand"));
    let mut session = rig.session("In");
    for number in 0..400 {
        let names: Vec<_> = (0..50).map(|index| format!("name {number} {index}")).collect();
        let padding = Item::padding(number, 5000);
        let attributes = names.iter().map(|name| (&**name, "")).chain([("trace", &*padding)]);
        let mut flowfile = session.create(&attributes.collect::<Vec<_>>()).unwrap();
        session.write(&mut flowfile, b"content").unwrap();
        session.transfer(flowfile, "success").unwrap();
        session.commit().unwrap();
    }
    drop(session);
    rig.swapped("Queue");
    let (running, pack_bytes) = (rig.connection("Queue"), rig.node().status().content_bytes);
    assert!(matches!(DataDirectory::open(&rig.settings), Err(OfflineError::InUse(_))));
    rig.stop();

    let report = offline(&rig).inspect().unwrap();
    let ([queue], heaviest) = (&report.queues[..], &report.attributes[0]) else {
        panic!("{report:?}")
    };
    assert_eq!((queue.flowfiles, queue.content_bytes, queue.pinned_bytes), (400, 2800, pack_bytes));
    assert!(queue.swapped > 0 && queue.swapped == running.queue.swapped_items);
    assert_eq!(
        (&*heaviest.name, heaviest.flowfiles, heaviest.bytes, heaviest.largest),
        ("trace", 400, 400 * 5005, 5000)
    );
    assert!(report.attributes_are_approximate);
}
