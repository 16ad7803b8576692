//! Writes that stop halfway, syncs that fail, and a disk that is full.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_api::{DataSize, ProcessError, TimePeriod};
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_storage::OpenMode;
use stoplog_storage::sim::{Fault, OpKind, Operation, Survival, Verdict};

const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Work, type: Hand, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: In, destination: Work, selectedRelationships: [success]}
    - {source: Work, destination: Out, selectedRelationships: [success]}
";

fn is_on(operation: &Operation, part: &str) -> bool {
    operation.path.to_string_lossy().contains(part)
}

/// Offers one item, and returns once it is durable.
fn offer(rig: &Rig, item: &Item) -> Result<(), ProcessError> {
    let mut session = rig.session("In");
    let flowfile = item.create(&mut *session)?;
    session.transfer(flowfile, "success")?;
    session.commit_durably()
}

/// What the program does about a failed sync.
fn reopen(rig: &mut Rig) {
    assert!(rig.node().shut_down().is_err());
    rig.restart();
    assert!(rig.node().failure().is_none());
}

#[test]
fn j3_nothing_is_appended_behind_a_half_written_commit() {
    const COUNT: u64 = 400;
    let mut rig = Rig::new(1);
    rig.settings.sync_interval = None;
    rig.start(FLOW);
    rig.feed("In", (0..COUNT).map(|number| Item::new(number).padded(100)));
    let offsets = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&offsets);
    rig.disk.set_hook(move |operation| {
        if operation.kind != OpKind::Write || !is_on(operation, "journals") {
            return Verdict::Proceed;
        }
        let mut offsets = noted.lock();
        offsets.push(operation.offset);
        match offsets.len() {
            50 => Verdict::PartialWrite(operation.len as usize / 2, Fault::Io),
            _ => Verdict::Proceed,
        }
    });

    let failures = AtomicU64::new(0);
    let work = || {
        let mut session = rig.session("Work");
        // A thread whose commit has failed finds the FlowFiles again, unless another was quicker.
        while let batch @ [_, ..] = &mut session.get_batch(2).unwrap()[..] {
            for flowfile in batch {
                assert_eq!(flowfile.attribute("seen"), None);
                session.put_attribute(flowfile, "seen", "once").unwrap();
                session.transfer(flowfile.clone(), "success").unwrap();
            }
            failures.fetch_add(session.commit().is_err().into(), SeqCst);
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
    rig.session("Work").commit_durably().unwrap();

    assert_eq!(failures.into_inner(), 1);
    let offsets = offsets.lock().clone();
    assert_eq!(offsets[50], offsets[49], "the next frame overwrites the fragment");
    let counts = |rig: &Rig| ["In → Work", "Work → Out"].map(|name| rig.connection(name).count);
    assert_eq!(counts(&rig), [0, COUNT]);
    rig.crash(Survival::Nothing);
    rig.restart();
    assert_eq!(counts(&rig), [0, COUNT]);
    let mut numbers = rig.drain("Out", COUNT as usize);
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..COUNT));
}

#[test]
fn j4_a_failed_sync_acknowledges_nothing_and_stops_writes_until_recovery() {
    for store in ["journals", "content_repository"] {
        let mut rig = Rig::new(1);
        rig.start(FLOW);
        rig.feed("In", (0..10).map(Item::new));
        let (has_failed, afterwards) = (AtomicBool::new(false), Arc::new(Mutex::new(Vec::new())));
        let noted = Arc::clone(&afterwards);
        rig.disk.set_hook(move |operation| {
            if has_failed.load(SeqCst) && operation.kind.changes_disk() && is_on(operation, store) {
                noted.lock().push(operation.clone());
            }
            let is_target = operation.kind == OpKind::Sync && is_on(operation, store);
            match is_target && !has_failed.swap(true, SeqCst) {
                true => Verdict::Fail(Fault::Io),
                false => Verdict::Proceed,
            }
        });

        let refusal = offer(&rig, &Item::new(10)).unwrap_err().to_string();
        let failure = rig.node().failure().expect("the node shows that it has stopped").to_string();
        assert!(refusal.contains(store) && failure.contains(store), "{refusal}; {failure}");
        assert!(rig.session("In").commit_durably().is_err(), "a second sync is trusted");
        assert!(offer(&rig, &Item::new(11)).is_err());
        assert_eq!(*afterwards.lock(), []);

        // The lost pages can still be read, so the refused item may return. It must then be whole.
        reopen(&mut rig);
        let recovered = rig.connection("In → Work").count;
        offer(&rig, &Item::new(12)).unwrap();
        rig.crash(Survival::Nothing);
        rig.restart();
        assert!((10..=11).contains(&recovered));
        assert_eq!(rig.node().status().flowfiles(), recovered + 1);
        let expected = Vec::from_iter((0..recovered).chain([12]));
        assert_eq!(rig.drain("Work", expected.len()), expected);
        rig.assert_back_at_baseline();
    }
}

#[test]
fn d3_no_space_in_any_store_loses_nothing_and_work_resumes() {
    let stores = ["content_repository", "swap", "journals", "checkpoints"];
    for (store, kind) in stores.into_iter().flat_map(|s| [(s, OpKind::Write), (s, OpKind::Sync)]) {
        let mut rig = Rig::new(1);
        rig.set("stoplog.memory.budget", "2 MB");
        rig.set("stoplog.flowfile.max.attributes.size", "64 KB");
        rig.settings.swap_budget = DataSize::from_kb(32);
        rig.settings.swap_batch_size = DataSize::from_kb(16);
        rig.settings.max_journal_size = DataSize::from_kb(64);
        rig.settings.checkpoint_interval = TimePeriod::from_millis(50);
        rig.start(FLOW);
        let (mut acknowledged, mut in_doubt, mut numbers) = (Vec::new(), Vec::new(), 0..);
        // As a listener does, it heeds back pressure.
        let mut post = |rig: &Rig| {
            let (number, refused) = (numbers.next().unwrap(), rig.context("In").back_pressure());
            let item =
                Item::new(number).padded(2000).sized([500, 300_000][usize::from(number % 50 == 7)]);
            let is_taken = refused.is_none() && offer(rig, &item).is_ok();
            if is_taken {
                acknowledged.push(number);
            } else if rig.node().failure().is_some() {
                in_doubt.push(number);
            }
            is_taken
        };
        assert!((0..100).all(|_| post(&rig)));

        rig.disk.set_hook(move |operation| {
            match operation.kind == kind && is_on(operation, store) {
                true => Verdict::PartialWrite(operation.len as usize / 2, Fault::NoSpace),
                false => Verdict::Proceed,
            }
        });
        assert!((0..3000).any(|_| !post(&rig)), "{store} {kind:?}: the source is never refused");
        for _ in 0..200 {
            post(&rig);
            let memory = rig.node().status().swap;
            assert!(memory.memory_used <= memory.memory_budget, "{store} {kind:?}: {memory:?}");
        }
        assert!(rig.disk.no_space_count() > 0);

        rig.disk.clear_hook();
        if let Some(failure) = rig.node().failure() {
            assert!(kind == OpKind::Sync && failure.is_full(), "{store} {kind:?}: {failure}");
            reopen(&mut rig);
        }
        eventually("the source is served again", || post(&rig));
        assert!((0..50).all(|_| post(&rig)), "{store} {kind:?}: it is refused again");
        let count = rig.node().status().flowfiles();
        rig.crash(Survival::Nothing);
        rig.restart();
        assert_eq!(rig.node().status().flowfiles(), count);
        let mut drained = rig.drain("Work", count as usize);
        drained.retain(|number| in_doubt.first() != Some(number));
        assert_eq!(drained, acknowledged, "{store} {kind:?}");
        rig.assert_back_at_baseline();
        let is_partial = |file: &&std::path::PathBuf| file.extension().is_some_and(|e| e == "tmp");
        eventually("no partial file is left", || {
            !rig.disk.files_under("/").iter().any(|f| is_partial(&f))
        });
    }
}

#[test]
fn d3_a_full_volume_resumes_with_more_room_than_it_paused_at() {
    const STEP: u64 = 64 << 10;
    let mut rig = Rig::new(1);
    rig.disk.set_capacity(64 << 20);
    rig.start(FLOW);
    rig.feed("In", (0..100).map(Item::new));
    let foreign = rig.disk.disk().open(Path::new("/foreign"), OpenMode::CreateNew).unwrap();
    let is_paused = || {
        // The guard trusts a measurement for some milliseconds.
        std::thread::sleep(Duration::from_millis(12));
        rig.context("In").back_pressure().is_some()
    };
    let mut size = 54 << 20;
    foreign.allocate(size).unwrap();
    assert!(!is_paused());
    while !is_paused() {
        size += STEP;
        foreign.allocate(size).unwrap();
    }
    let paused_at = size;
    while is_paused() {
        size -= STEP;
        foreign.set_size(size).unwrap();
    }
    assert!(size + 2 * STEP < paused_at, "it pauses at {paused_at} and resumes at {size}");
    foreign.allocate(size + STEP).unwrap();
    assert!(!is_paused());
    offer(&rig, &Item::new(100)).unwrap();
    assert_eq!(rig.drain("Work", 101), Vec::from_iter(0..101));
}
