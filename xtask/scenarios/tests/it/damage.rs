//! Damage is never delivered: what the node does about it, and that the offline check agrees.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use stoplog_api::DataSize;
use stoplog_framework::Node;
use stoplog_framework::offline::{Cost, DataDirectory, Report, Verdict};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::sim::{self, Fault, OpKind, SimDisk, Survival};

/// A flow whose consumer is of this type.
pub(crate) fn flow(consumer: &str) -> String {
    format!(
        "
flowContents:
  processors:
    - {{name: In, type: Door, autoTerminatedRelationships: [failure]}}
    - {{name: Out, type: {consumer}, autoTerminatedRelationships: [success, failure]}}
  connections:
    - {{name: Queue, source: In, destination: Out, selectedRelationships: [success]}}
"
    )
}

/// A rig whose node takes no checkpoint by the clock.
pub(crate) fn quiet_rig() -> Rig {
    let mut rig = Rig::new(1);
    rig.set("nifi.flowfile.repository.checkpoint.interval", "1 hour");
    rig
}

pub(crate) fn offline(rig: &Rig) -> DataDirectory {
    DataDirectory::open(&rig.settings).unwrap()
}

/// The files of one kind, outside the quarantines.
pub(crate) fn files(disk: &SimDisk, extension: &str) -> Vec<PathBuf> {
    let mut files = disk.files_under("/data");
    files.retain(|path| path.extension().is_some_and(|e| e == extension) && !is_quarantined(path));
    files
}

fn is_quarantined(path: &Path) -> bool {
    path.iter().any(|part| part == "quarantine")
}

/// Every file with its bytes; for the ballast, with none.
pub(crate) fn bytes_of(disk: &SimDisk) -> Vec<(PathBuf, Vec<u8>)> {
    let bytes = |path: &Path| if path.ends_with("ballast") { Vec::new() } else { disk.read(path) };
    disk.files_under("/data").into_iter().map(|path| (path.clone(), bytes(&path))).collect()
}

/// Verifies a stopped node's data, which must take no operation that could change it.
pub(crate) fn verify(rig: &Rig) -> Report {
    rig.disk.set_hook(|operation| {
        assert!(!operation.kind.changes_disk(), "{operation:?}");
        sim::Verdict::Proceed
    });
    let report = offline(rig).verify().unwrap();
    offline(rig).inspect().unwrap();
    rig.disk.clear_hook();
    report
}

/// Repairs, and checks that this did what was announced, kept the damaged files and is durable.
pub(crate) fn repair(rig: &mut Rig) -> Report {
    let (announced, before) = (verify(rig), bytes_of(&rig.disk));
    assert_eq!(announced.verdict, Verdict::Repairable, "{:?}", announced.damage);
    assert_eq!(offline(rig).repair().unwrap().report, announced);
    rig.crash(Survival::Nothing);
    let kept: Vec<_> =
        bytes_of(&rig.disk).into_iter().filter(|(path, _)| is_quarantined(path)).collect();
    for (path, bytes) in before {
        let is_kept =
            kept.iter().any(|(copy, same)| copy.file_name() == path.file_name() && *same == bytes);
        assert!(is_kept || announced.damage.iter().all(|damage| path != damage.file), "{path:?}");
    }
    let after = verify(rig);
    assert_eq!((after.damage, after.queues.len()), (vec![], announced.queues.len()));
    assert_eq!(after.lost_earlier, announced.lost_earlier + announced.lost);
    announced
}

/// Waits until the node has freed all its content and owes no source anything.
pub(crate) fn assert_drained(rig: &Rig) {
    eventually("all is freed", || {
        let status = rig.node().status();
        (status.flowfiles(), status.content_bytes, status.swap.disk_bytes) == (0, 0, 0)
    });
    assert_eq!(rig.processor("In").charged, 0);
}

fn offset_of(disk: &SimDisk, path: &Path, wanted: &[u8]) -> u64 {
    disk.read(path).windows(wanted.len()).position(|bytes| bytes == wanted).unwrap() as u64
}

#[test]
fn j2_a_flipped_bit_in_a_synced_commit_is_reported_and_only_salvaged_on_request() {
    let mut rig = quiet_rig();
    rig.start(&flow("Hand"));
    let commits = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&commits);
    rig.disk.set_hook(move |op| {
        // Marks are shorter than commits, and zeros that are written ahead longer.
        let is_journal = op.path.extension().is_some_and(|extension| extension == "journal");
        if op.kind == OpKind::Write && is_journal && (200..1000).contains(&op.len) {
            seen.lock().push((op.path.clone(), op.offset));
        }
        sim::Verdict::Proceed
    });
    for number in 0..100 {
        rig.feed("In", [Item::new(number).padded(200).with("filename", format!("file-{number}"))]);
    }
    rig.crash(Survival::Everything);
    let (base, commits) = (rig.disk.clone(), commits.lock().clone());
    assert_eq!(commits.len(), 100);
    let (journal, offset) = &commits[9];

    for byte in [100, 0] {
        rig.move_to(base.image(Survival::Everything));
        rig.disk.flip_bit(journal, (offset + byte) * 8 + 2);
        let before = bytes_of(&rig.disk);
        let refusal = rig.open().err().expect("the damage is no torn tail");
        assert!(refusal.is_damage());
        let place = format!("{} is damaged at offset {offset}", journal.display());
        assert!(refusal.to_string().starts_with(&place), "{refusal}");
        let report = verify(&rig);
        assert!(bytes_of(&rig.disk) == before, "a file changed");

        let [damage] = &report.damage[..] else { panic!("{report:?}") };
        assert_eq!((Path::new(&damage.file), damage.offset), (&**journal, *offset));
        assert_eq!((damage.cost, damage.flowfiles), (Cost::Commits { later: 90 }, 90));
        assert_eq!((report.flowfiles(), report.lost, report.loses_uncounted), (9, 90, true));
        assert_eq!(damage.examples[0].filename, "file-10");

        repair(&mut rig);
        let list = rig.disk.read("/data/flowfile_repository/quarantine/repair-1/lost.jsonl");
        assert_eq!(String::from_utf8(list).unwrap().matches("\"file-").count(), 90);
        rig.restart();
        rig.feed("In", [Item::new(100)]);
        assert_eq!(rig.drain("Out", 10), Vec::from_iter((0..9).chain([100])));
        assert_drained(&rig);
        let kept = rig.disk.files_under("/data/content_repository/quarantine");
        offset_of(&rig.disk, &kept[0], &Item::content(99, 20));
    }
}

/// Feeds items until they have made one more batch, and returns how many there now are.
fn fill_a_batch(rig: &Rig, mut count: u64) -> u64 {
    let before = rig.swapped("Queue");
    while rig.swapped("Queue") == before {
        rig.feed("In", [Item::new(count).padded(500)]);
        count += 1;
    }
    count
}

#[test]
fn s4_a_truncated_batch_is_quarantined_and_a_failed_read_is_tried_again() {
    let mut rig = quiet_rig();
    rig.settings.swap_batch_size = DataSize::from_kb(16);
    rig.set("nifi.queue.metadata.heap.swap.budget", "1 KB");
    // A restart begins a new swap file, so each batch has one to itself.
    let mut swapped = vec![0];
    let count = (0..5).fold(0, |count, _| {
        rig.start(&flow("Hand"));
        let count = fill_a_batch(&rig, count);
        swapped.push(rig.swapped("Queue"));
        count
    });
    rig.stop();
    let swap_files = files(&rig.disk, "swap");
    let [_, second, third, _, _] = &swap_files[..] else { panic!("{swap_files:?}") };
    rig.disk.truncate(second, 4096 + 1000);
    let (remains, lost) = (rig.disk.read(second), swapped[2] - swapped[1]);

    let report = verify(&rig);
    let [damage] = &report.damage[..] else { panic!("{report:?}") };
    assert_eq!((Path::new(&damage.file), damage.cost), (&**second, Cost::Swapped));
    assert_eq!((damage.flowfiles, report.flowfiles()), (lost, count - lost));
    assert_eq!(report.queue_name(damage.queues[0]), "Queue");

    let (reads, third) = (Arc::new([0, 0].map(AtomicU64::new)), third.clone());
    let counters = Arc::clone(&reads);
    rig.disk.set_hook(move |op| {
        if op.kind == OpKind::Read && op.path.starts_with("/data/flowfile_repository/swap") {
            counters[0].fetch_add(1, SeqCst);
            if op.path == third && op.offset > 0 && counters[1].fetch_add(1, SeqCst) == 0 {
                return sim::Verdict::Fail(Fault::Io);
            }
        }
        sim::Verdict::Proceed
    });
    rig.start(&flow("Sink"));
    eventually("the rest is delivered", || rig.delivered().len() as u64 == count - lost);
    let delivered = rig.delivered();
    let gap = (0..count).position(|n| delivered[n as usize] != n).unwrap() as u64;
    assert_eq!(delivered, Vec::from_iter((0..gap).chain(gap + lost..count)));
    assert_eq!((rig.node().status().lost, rig.node().status().flowfiles()), (lost, 0));
    assert!(reads[1].load(SeqCst) > 1 && reads[0].load(SeqCst) < 3 * count, "{reads:?}");
    let [kept] = &rig.disk.files_under("/data/flowfile_repository/swap/quarantine")[..] else {
        panic!()
    };
    assert!(rig.disk.read(kept) == remains[damage.offset as usize..]);

    // The content of the lost FlowFiles stays until a repair sets it aside.
    rig.stop();
    let report = repair(&mut rig);
    assert_eq!(
        (report.damage[0].cost, report.lost, report.lost_earlier),
        (Cost::Miscount, 0, lost)
    );
    rig.restart();
    assert_drained(&rig);
    let kept = rig.disk.files_under("/data/content_repository/quarantine");
    let holds =
        |path, item| rig.disk.read(path).windows(20).any(|bytes| bytes == Item::content(item, 20));
    assert!((gap..gap + lost).all(|item| kept.iter().any(|path| holds(path, item))));
}

/// Ten small items in each of two packs, of which 8 and 9 are cut off and 13 is overwritten, and
/// three large ones, of which 21 is overwritten near its end.
fn rig_with_damaged_content() -> Rig {
    let mut rig = quiet_rig();
    let item = |number| Item::new(number).with("filename", number);
    for numbers in [0..10, 10..20] {
        rig.start(&flow("Hand"));
        rig.feed("In", numbers.map(|number| item(number).sized(100)));
    }
    rig.feed("In", (20..23).map(|number| item(number).sized(600_000)));
    rig.stop();
    let packs = files(&rig.disk, "pack");
    let place =
        |pack: usize, number| offset_of(&rig.disk, &packs[pack], &Item::content(number, 100));
    rig.disk.truncate(&packs[0], place(0, 8) + 50);
    rig.disk.overwrite(&packs[1], place(1, 13) + 50, b"wrong");
    rig.disk.overwrite(&packs[3], 599_000, b"wrong");
    rig
}

const DAMAGED: [u64; 4] = [8, 9, 13, 21];

fn whole_items() -> Vec<u64> {
    (0..23).filter(|number| !DAMAGED.contains(number)).collect()
}

fn named_as_lost(report: &Report) -> Vec<u64> {
    let examples = report.damage.iter().flat_map(|damage| &damage.examples);
    let mut numbers: Vec<_> = examples.map(|example| example.filename.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn c5_short_or_altered_content_makes_dead_letters_of_only_its_own_flowfiles() {
    let mut rig = rig_with_damaged_content();
    let report = verify(&rig);
    assert_eq!((named_as_lost(&report), report.damage.len(), report.lost), (DAMAGED.into(), 3, 4));

    rig.start(&flow("Sink"));
    eventually("all are delivered or set aside", || {
        rig.connection("Queue").count == 0 && rig.delivered().len() == 19
    });
    assert_eq!(rig.delivered(), whole_items());
    let mut letters = Vec::new();
    let note = |letter: &stoplog_api::FlowFile| {
        let reason = letter.attribute(Node::FAILURE_REASON).unwrap();
        assert!(report.damage.iter().any(|damage| reason.contains(&damage.file)), "{reason}");
        letters.push(Item::number_of(letter));
    };
    rig.node().visit_flowfiles(&rig.processor("Out").identifier, note).unwrap();
    letters.sort_unstable();
    assert_eq!(letters, DAMAGED);

    // Compaction must not turn damage into something that passes for whole.
    (0..3).for_each(|_| rig.reclaim());
    rig.stop();
    let report = verify(&rig);
    assert_eq!((named_as_lost(&report), report.flowfiles()), (DAMAGED.into(), 0));
}

#[test]
fn c5_a_repair_gives_up_only_the_flowfiles_whose_content_is_damaged() {
    let mut rig = rig_with_damaged_content();
    repair(&mut rig);
    rig.restart();
    assert_eq!(rig.drain("Out", 19), whole_items());
    assert_drained(&rig);
}
