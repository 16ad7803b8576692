//! A volume that something other than the node has filled.

use std::ops::ControlFlow;
use std::path::PathBuf;

use stoplog_api::{Activation, DataSize};
use stoplog_framework::{Node, Selection};
use stoplog_scenarios::{Item, eventually};
use stoplog_storage::sim::{Fault, OpKind, SimDisk, Survival, Verdict};

use super::sender::assert_answer;
use super::shares::fill;
use super::site::{Health, Site, chains};
use super::{KB, MB};

const RESERVE: &str = "is down to its reserve of 6.4 MB";
const BALLAST: &str = "/data/flowfile_repository/ballast";

#[test]
fn d2_a_node_that_was_killed_starts_lists_and_drains_with_no_byte_free() {
    let mut site = Site::new(64 * MB);
    site.start(&chains(&["In:Door > Out:Hand", "Web:Listen > Out"]));
    // Their checkpoint needs more than one step of the ballast.
    site.feed("In", (0..1000).map(|n| Item::new(n).sized(8 * KB).padded(KB)));
    site.disk.set_hook(|op| match op.path.extension().is_some_and(|end| end == "journal") {
        true if op.kind == OpKind::Write => Verdict::PartialWrite(5, Fault::Io),
        _ => Verdict::Proceed,
    });
    let mut session = site.session("In");
    let torn = Item::new(1000).create(&mut *session).unwrap();
    session.transfer(torn, "success").unwrap();
    session.commit().unwrap_err();
    drop(session);
    site.crash(Survival::Everything);
    site.leave_free(0);

    site.restart();
    assert!(site.held("In-Out").iter().map(Item::number_of).eq(0..1000));
    assert_answer(&site.sender("Web").post_item(0, 10, ""), 503, RESERVE);
    assert_eq!(site.drain("Out", 1000), Vec::from_iter(0..1000));
    site.assert_back_at_baseline();
    assert_eq!(site.disk.no_space_count(), 0);
    eventually("ingest resumes", || site.processor("Web").waiting.is_none());
    assert_eq!(site.volume().ballast, site.volume().reserve / 2);
}

#[test]
fn a_volume_that_is_filled_again_before_each_start_can_still_be_drained() {
    let mut site = Site::new(64 * MB);
    site.start(&chains(&["In:Door > Out:Hand"]));
    site.feed("In", (0..10).map(Item::new));
    for _ in 0..3 {
        site.stop();
        site.leave_free(0);
        site.restart();
    }
    site.node().repository().journal().checkpoint().unwrap();
    assert_eq!(site.drain("Out", 10).len(), 10);
}

#[test]
fn a_queue_is_exported_and_dropped_with_no_byte_free() {
    let mut site = Site::new(64 * MB);
    site.set("nifi.queue.metadata.heap.swap.budget", "100 KB");
    site.start(&chains(&["In:Door > Out:Hand"]));
    site.feed("In", (0..5000).map(|n| Item::new(n).sized(2 * KB).padded(KB / 2)));
    site.node().repository().swap().flush();
    site.leave_free(0);

    let (queue, all) = (site.node().queue("In-Out").unwrap(), Selection::default());
    assert_eq!(queue.export(&all, std::io::sink()).unwrap(), 5000);
    let dropped = queue.drop_flowfiles(&all, "a test", |_| ControlFlow::Continue(()));
    assert_eq!(dropped.unwrap().count, 5000);
    site.assert_back_at_baseline();
}

#[test]
fn ballast_lets_a_flow_drain_through_a_processor_that_writes() {
    let mut site = Site::new(64 * MB);
    let outlets = site.outlets.clone();
    site.define("Rewrite", Activation::Input, move |_, session| {
        outlets.outlast("Rewrite");
        let Some(mut flowfile) = session.get()? else { return Ok(()) };
        let content = Item::content(Item::number_of(&flowfile), flowfile.size() as usize);
        session.write(&mut flowfile, &content)?;
        session.transfer(flowfile, "success")
    });
    site.outlets.set("Rewrite", Health::Hung);
    site.start(&chains(&["In:Door > Rewrite:Rewrite > Out:Outlet"]));
    site.feed("In", (0..200).map(|n| Item::new(n).sized(50 * KB)));
    let whole = site.volume().reserve / 2;
    assert_eq!(site.disk.read(BALLAST).len() as u64, whole);

    // What fills the volume also takes the first steps that are given up.
    for step in 1..=2 {
        site.leave_free(0);
        eventually("a step is given up", || site.volume().ballast <= whole - step * (whole / 8));
    }
    site.await_pause("In", RESERVE);
    assert!(site.volume().ballast >= whole / 2);
    site.outlets.heal();
    site.assert_arrived(0..200);
    eventually("the ballast is whole again", || site.volume().ballast == whole);
    eventually("ingest resumes", || site.processor("In").waiting.is_none());
}

#[test]
fn a_checkpoint_that_is_larger_than_a_step_of_ballast_gets_more() {
    let mut site = Site::new(64 * MB);
    // Or else provenance would have enough to give up for the checkpoint.
    site.set("nifi.provenance.repository.max.attribute.length", "16");
    site.start(&chains(&["In:Door > Out:Hand"]));
    site.feed("In", (0..1000).map(|n| Item::new(n).padded(KB)));
    site.leave_free(0);
    site.await_pause("In", RESERVE);
    // The failure leaves the first step free again, so the volume does not look full.
    let journal = site.node().repository().journal();
    assert!(journal.checkpoint().is_err());
    eventually("a checkpoint succeeds", || {
        site.context("In").back_pressure().is_some() && !journal.stats().is_checkpoint_failing
    });
    assert_eq!(site.drain("Out", 1000).len(), 1000);
}

#[test]
fn d4_admission_follows_what_is_on_the_volume_now_and_does_not_flap() {
    let mut site = Site::new(64 * MB);
    site.start(&chains(&["In:Listen > Out:Outlet"]));
    let (mut sender, volume) = (site.sender("In"), site.volume());
    let post = |sender: &mut super::sender::Sender, n| sender.post_item(n, 10, "");
    (0..100).for_each(|n| assert_answer(&post(&mut sender, n), 200, ""));
    site.assert_arrived(0..100);
    site.assert_back_at_baseline();

    let leave_above_reserve = |bytes: i64| {
        site.leave_free((volume.reserve - volume.ballast).saturating_add_signed(bytes));
        let free = site.settings.disk.space(&volume.directory).unwrap().available;
        eventually("the node has measured", || site.volume().available == free);
    };
    // There is nothing of the node's to free, and the sender is not kept waiting for that.
    for bytes in [-100_000, 200_000, -100_000, 300_000] {
        leave_above_reserve(bytes);
        assert_answer(&post(&mut sender, 100), 503, RESERVE);
    }
    for (number, bytes) in (100..).zip([600_000, 300_000, 200_000]) {
        leave_above_reserve(bytes);
        assert_answer(&post(&mut sender, number), 200, "");
        site.assert_arrived(0..=number);
        site.assert_back_at_baseline();
    }
    assert_eq!(site.disk.no_space_count(), 0);
}

#[test]
fn no_source_writes_into_the_reserve() {
    let mut site = Site::new(64 * MB);
    site.start(&chains(&["In:Door > Out:Hand"]));
    site.leave_free(2 * MB);
    site.await_pause("In", RESERVE);
    let (count, reason) = fill(&site, "In", Item::new);
    assert!(count == 0 && reason.contains(RESERVE), "{count}: {reason}");
}

fn files(disk: &SimDisk) -> Vec<(PathBuf, Vec<u8>)> {
    disk.files_under("/data").into_iter().map(|path| (path.clone(), disk.read(path))).collect()
}

#[test]
fn a_start_that_is_refused_leaves_the_directory_untouched() {
    let mut site = Site::new(64 * MB);
    site.open().unwrap().repository().journal().checkpoint().unwrap();
    // Each start would have resized the ballast.
    site.settings.storage_reserve = Some(DataSize::from_mb(1));
    let before = site.disk.read(BALLAST).len();
    let second = Node::open(site.settings.clone(), Default::default(), |_| {});
    assert!(second.err().unwrap().to_string().contains("in use by another process"));
    assert_eq!(site.disk.read(BALLAST).len(), before);

    site.stop();
    let journal = "/data/flowfile_repository/journals/0.journal";
    let newer = stoplog_storage::FileFormat { magic: *b"SLOGJRNL", version: 99 };
    site.disk.overwrite(journal, 0, &newer.header(0));
    let before = files(&site.disk);
    assert!(site.open().err().unwrap().to_string().contains("format version 99"));
    assert!(files(&site.disk) == before);
}

#[test]
fn a_reserve_that_leaves_no_room_is_refused_before_anything_is_made() {
    let mut site = Site::new(64 * MB);
    site.set("stoplog.storage.reserve", "1 GB");
    let refusal = site.open().err().unwrap().to_string();
    assert!(refusal.starts_with("stoplog.storage.reserve: 1 GB leaves no room on the 64 MB"));
    assert!(site.settings.disk.metadata("/data".as_ref()).unwrap_err().is_not_found());
}

#[test]
fn settings_shrink_to_fit_a_small_volume() {
    let sizes = |volume| {
        let mut site = Site::new(volume);
        let settings = site.open().unwrap().settings();
        [settings.max_journal_size, settings.memory_budget, settings.max_attributes_size]
    };
    assert_eq!(sizes(320 * MB), [8, 16, 8].map(DataSize::from_mb));
    assert_eq!(sizes(20 * 1024 * MB), [256, 256, 16].map(DataSize::from_mb));
}
