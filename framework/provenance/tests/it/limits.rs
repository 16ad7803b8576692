//! The limits on size and age, and a disk that does not keep up.

use std::sync::atomic::AtomicBool;

use stoplog_provenance::EventType::*;
use stoplog_storage::sim::{OpKind, Verdict};

use crate::*;

#[test]
fn a_storm_keeps_to_the_limit_and_pushes_out_only_its_own_history() {
    let disk = SimDisk::new(1);
    let (mut options, peak) = (options(&disk), Arc::new(AtomicU64::new(0)));
    options.max_size = 4 << 20;
    let (watched, highest) = (disk.clone(), Arc::clone(&peak));
    disk.set_hook(move |_| {
        highest.fetch_max(watched.used_bytes(), SeqCst);
        Verdict::Proceed
    });
    let (rig, mut quiet) = (Rig::open(options), flowfile(u64::MAX, 0));
    quiet.edit().source = 2;
    rig.record("Quiet", [step(Receive, None, &quiet)]);
    rig.create(1..40_000, 400);

    assert_eq!(rig.ids(by_uuid(quiet.attribute("uuid").unwrap())), [0]);
    let kept = rig.ids(Query { ids: 1..u64::MAX, ..Query::default() });
    let stats = rig.store.stats();
    assert_eq!(kept, Vec::from_iter(stats.histories[0].oldest_id..40_000));
    assert!(kept[0] > 20_000 && stats.lost_events == 0, "{stats:?}");
    assert!((3 << 20..=4 << 20).contains(&peak.load(SeqCst)), "{peak:?}");
    disk.clear_hook();
}

#[test]
fn an_event_is_whole_after_the_earlier_ones_have_gone() {
    let mut options = options(&SimDisk::new(1));
    options.max_size = 1 << 20;
    let (rig, old) = (Rig::open(options), flowfile(0, 5000));
    rig.record("A", [step(Receive, None, &old)]);
    rig.create(1..5000, 400);
    rig.record("B", [step(AttributesModified, Some(&old), &with(&old, "k", "v"))]);
    let events = rig.find(by_uuid("u0"));
    assert_eq!(events.len(), 1);
    assert_eq!((events[0].before.as_ref(), &events[0].after), (Some(&old), &with(&old, "k", "v")));
}

#[test]
fn events_leave_by_the_retention_of_their_group_with_no_more_traffic() {
    let disk = SimDisk::new(1);
    let (rig, made) = (Rig::open(options(&disk)), flowfile(0, 0));
    let busy = Arc::new(Component { retained_by: 7, ..Component::default() });
    let hours_ago = |hours: u64| now() - hours * 3_600_000;
    for at in [
        (&component("A"), hours_ago(31 * 24)),
        (&component("A"), hours_ago(72)),
        (&busy, hours_ago(72)),
        (&busy, hours_ago(47)),
    ] {
        rig.record_at(at, [step(Create, None, &made)]);
    }
    assert_eq!(rig.ids(Query::default()), [1, 2, 3]);
    rig.store.set_retention([(7, Duration::from_hours(48))]);
    assert_eq!(rig.ids(Query::default()), [1, 3]);

    let is_segment = |file: &&std::path::PathBuf| file.extension().is_some_and(|it| it == "events");
    let segments = || disk.files_under("/").iter().filter(is_segment).count();
    eventually(|| segments() == 2);
    rig.store.set_retention([(7, Duration::from_hours(47) + Duration::from_millis(500))]);
    eventually(|| segments() == 1);
}

#[test]
fn a_full_volume_costs_the_oldest_events() {
    let disk = SimDisk::new(1);
    disk.set_capacity(2 << 20);
    let mut options = options(&disk);
    options.max_size = 8 << 20;
    let rig = Rig::open(options);
    rig.create(0..20_000, 400);
    let kept = rig.ids(Query::default());
    assert_eq!(kept, Vec::from_iter(kept[0]..20_000));
    assert_eq!(rig.store.stats().lost_events, 0);
}

#[test]
fn a_hung_disk_holds_commits_up_once_and_leaves_a_counted_gap() {
    let (disk, hangs) = (SimDisk::new(1), Arc::new(AtomicBool::new(true)));
    let mut options = options(&disk);
    options.patience = Duration::from_millis(50);
    let (rig, still_hangs) = (Rig::open(options), Arc::clone(&hangs));
    disk.set_hook(move |operation| {
        eventually(|| operation.kind != OpKind::Write || !still_hangs.load(SeqCst));
        Verdict::Proceed
    });
    rig.create(0..30_000, 400);
    hangs.store(false, SeqCst);
    rig.settle();

    let (stats, kept) = (rig.store.stats(), rig.ids(Query::default()));
    assert!(stats.lost_events > 15_000);
    assert_eq!(kept.len() as u64 + stats.lost_events, 30_000);
    assert!(stats.gaps[0].cause.contains("did not keep up"));
    drop(rig);
    assert_eq!(Rig::open(crate::options(&disk)).store.stats().gaps, stats.gaps);
}
