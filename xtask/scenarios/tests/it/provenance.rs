//! The history that a whole node keeps, and the content archive.

use std::io::read_to_string;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use stoplog_api::{Activation, Transit};
use stoplog_framework::{PastError, Side};
use stoplog_provenance::{Event, EventType, Query};
use stoplog_scenarios::{Item, Rig, eventually, take_one, take_some};
use stoplog_storage::sim::{Fault, OpKind, Survival, Verdict};

const FLOW: &str = "
flowContents:
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Work, type: Hand, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: In, destination: Work, selectedRelationships: [success], backPressureObjectThreshold: 0}
    - {source: Work, destination: Out, selectedRelationships: [success]}
";

fn started() -> Rig {
    let mut rig = Rig::new(1);
    rig.set("nifi.content.repository.archive.enabled", "true");
    rig.start(FLOW);
    rig
}

fn find(rig: &Rig, mut query: Query) -> Vec<Event> {
    let mut events = Vec::new();
    loop {
        let page = rig.node().provenance().search(&query).unwrap();
        events.extend(page.events);
        let Some(rest) = page.rest else { return events };
        query.ids = rest;
    }
}

fn all(rig: &Rig) -> Vec<Event> {
    find(rig, Query::default())
}

fn outline(events: &[Event]) -> Vec<String> {
    let name = |flowfile: &stoplog_api::FlowFile| {
        format!("{}/{}", flowfile.attribute("filename").unwrap(), flowfile.size())
    };
    let line = |event: &Event| {
        let (before, after) =
            (event.before.as_ref().map_or("-".to_owned(), name), name(&event.after));
        format!(
            "{} {} {before} {after} {} {}",
            event.component.name, event.kind, event.relationship, event.detail
        )
    };
    events
        .iter()
        .map(|event| line(event).split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// Splits a FlowFile, changes its parts, and joins them again.
fn do_one_of_each(rig: &Rig) {
    let mut session = rig.session("In");
    for name in ["a", "b"] {
        let mut flowfile = session.create(&[("filename", name)]).unwrap();
        session.write(&mut flowfile, b"hello").unwrap();
        if name == "a" {
            session.report(&flowfile, Transit::Receive, "test://in");
        }
        session.transfer(flowfile, "success").unwrap();
    }
    let traceless = session.create(&[]).unwrap();
    session.remove(traceless).unwrap();
    session.commit().unwrap();
    rig.node().repository().swap().flush();

    let mut session = rig.session("Work");
    let (a, b) = (take_one(&mut *session), take_one(&mut *session));
    let mut passing = session.clone_flowfile(&a).unwrap();
    session.put_attribute(&mut passing, "filename", "passing").unwrap();
    let mut part = session.clone_range(&passing, 0..2).unwrap();
    session.put_attribute(&mut part, "filename", "part").unwrap();
    session.transfer(part, "success").unwrap();
    session.remove(passing).unwrap();
    session.transfer(a, "failure").unwrap();
    session.transfer(b, "success").unwrap();
    session.commit().unwrap();

    let mut session = rig.session("Out");
    let mut parts = [take_one(&mut *session), take_one(&mut *session)];
    let mut joined = session.create_joined(&parts).unwrap();
    session.put_attribute(&mut joined, "filename", "joined").unwrap();
    session.report(&joined, Transit::Send, "test://out");
    session.transfer(joined, "success").unwrap();
    session.write(&mut parts[0], b"new").unwrap();
    session.put_attribute(&mut parts[1], "filename", "renamed").unwrap();
    parts.into_iter().for_each(|part| session.remove(part).unwrap());
    session.commit_durably().unwrap();
}

#[test]
fn the_engine_records_each_step_and_tells_it_the_same_after_a_crash() {
    for swap_budget in ["10 MB", "1 B"] {
        let mut rig = Rig::new(1);
        rig.set("nifi.queue.metadata.heap.swap.budget", swap_budget);
        rig.settings.swap_batch_size = stoplog_api::DataSize::from_bytes(1);
        rig.start(FLOW);
        do_one_of_each(&rig);
        let events = all(&rig);
        assert_eq!(
            outline(&events),
            [
                "In RECEIVE - a/5 success test://in",
                "In CREATE - b/5 success",
                "Work ROUTE b/5 b/5 success",
                "Work CLONE a/5 passing/5",
                "Work FORK passing/5 part/2 success",
                "Work DROP a/5 a/5 failure auto-terminated",
                "Work DROP - passing/5 removed",
                "Out CONTENT_MODIFIED part/2 part/3",
                "Out ATTRIBUTES_MODIFIED b/5 renamed/5",
                "Out JOIN part/2 joined/0 success",
                "Out JOIN b/5 joined/0 success",
                "Out SEND - joined/0 success test://out",
                "Out DROP part/2 part/3 removed",
                "Out DROP b/5 renamed/5 removed",
                "Out DROP - joined/0 success auto-terminated",
            ]
        );
        let lineage = rig.node().provenance().lineage(events[0].uuid(), 100).unwrap();
        assert_eq!(
            Vec::from_iter(lineage.events.iter().map(|it| it.id)),
            [0, 3, 4, 5, 6, 7, 9, 11, 12, 14]
        );

        rig.crash(Survival::Nothing);
        rig.restart();
        assert_eq!(all(&rig), events);
    }
}

#[test]
fn p1_a_retry_storm_keeps_to_the_cap_and_spares_other_flows() {
    const EVENTS: u64 = 1_000_000;
    let mut rig = Rig::new(1);
    rig.set("nifi.provenance.repository.max.storage.size", "20 MB");
    rig.define("Spin", Activation::Input, |context, session| {
        let Some(mut flowfile) = session.get()? else { return Ok(()) };
        let attempt = flowfile.attribute("attempt").map_or(0, |text| text.parse().unwrap());
        // What a real failure leaves on a FlowFile differs each time.
        let (next, error) = ((attempt + 1).to_string(), Item::padding(attempt, 24));
        session.change_attributes(
            &mut flowfile,
            &[("attempt", Some(&next)), ("error", Some(&error))],
        )?;
        if attempt == EVENTS {
            context.yield_for(std::time::Duration::from_hours(1));
        }
        session.transfer(flowfile, "failure")
    });
    rig.start(&format!(
        "{}    - {{source: Storm, destination: Spin, selectedRelationships: [success]}}
    - {{source: Spin, destination: Spin, selectedRelationships: [failure]}}",
        FLOW.replace(
            "  connections:",
            "    - {name: Storm, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Spin, type: Spin, autoTerminatedRelationships: [success]}\n  connections:"
        )
    ));
    rig.feed("In", [Item::new(0)]);
    rig.feed("Storm", [Item::new(1).padded(50_000)]);
    let (store, mut peak, mut seen) = (rig.node().provenance(), 0, 0);
    while seen <= EVENTS {
        eventually("the storm goes on", || store.cursor() > seen);
        seen = store.cursor();
        peak = rig.disk.used_bytes_under(rig.settings.provenance_path()).max(peak);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!((16 << 20..=20 << 20).contains(&peak), "{peak}");

    let first_two = store.search(&Query { limit: 2, ..Query::default() }).unwrap().events;
    let (stats, oldest) = (store.stats(), &first_two[1]);
    assert_eq!((first_two[0].id, stats.lost_events), (0, 0));
    assert!(oldest.id > 1 && oldest.id == stats.histories[1].oldest_id, "{stats:?}");
    for event in [oldest.clone(), store.event(EVENTS).unwrap().unwrap()] {
        assert_eq!(event.before.unwrap().attribute("attempt"), Some(&*(event.id - 2).to_string()));
        assert!(event.after.attribute("padding") == Some(&*Item::padding(1, 50_000)));
    }
}

#[test]
fn p2_history_has_no_step_that_was_not_committed() {
    let mut rig = started();
    rig.feed("In", (0..3).map(Item::new));
    let change_and = |end: &dyn Fn(&mut dyn stoplog_api::ProcessSession)| {
        let mut session = rig.session("Work");
        let mut flowfile = take_one(&mut *session);
        session.put_attribute(&mut flowfile, "changed", "yes").unwrap();
        session.report(&flowfile, Transit::Send, "test://out");
        session.transfer(flowfile, "success").unwrap();
        end(&mut *session);
    };
    change_and(&|session| session.rollback());
    let failing = AtomicBool::new(true);
    rig.disk.set_hook(move |operation| {
        match operation.kind == OpKind::Write && operation.len > 24 {
            true if failing.swap(false, SeqCst) => Verdict::PartialWrite(30, Fault::Io),
            _ => Verdict::Proceed,
        }
    });
    change_and(&|session| assert!(session.commit().is_err()));
    change_and(&|session| session.commit().unwrap());
    let (images, disk) = (Arc::new(parking_lot::Mutex::new(Vec::new())), rig.disk.clone());
    let taken = Arc::clone(&images);
    rig.disk.set_hook(move |_| {
        (Verdict::Proceed, taken.lock().push(disk.image(Survival::Everything))).0
    });
    change_and(&|session| session.commit_durably().unwrap());
    rig.disk.clear_hook();

    let mut outcomes = std::collections::BTreeSet::new();
    for image in std::mem::take(&mut *images.lock()) {
        rig.move_to(image);
        rig.restart();
        let (sent, events) = (rig.connection("Work → Out").count, all(&rig));
        assert_eq!(
            Vec::from_iter(events.iter().map(|event| event.id)),
            Vec::from_iter(0..3 + sent)
        );
        assert!(events[3..].iter().all(|event| event.kind == EventType::Send));
        outcomes.insert(sent);
    }
    assert_eq!(Vec::from_iter(outcomes), [1, 2]);
}

#[test]
fn p3_damage_is_a_reported_gap_and_no_id_or_segment_is_used_again() {
    let mut rig = started();
    for lot in 0..3 {
        rig.feed("In", (lot * 2000..lot * 2000 + 2000).map(|number| Item::new(number).padded(100)));
        rig.restart();
    }
    rig.stop();
    let (directory, disk) = (rig.settings.provenance_path(), rig.disk.clone());
    let segment = |number: u64| directory.join(format!("{number:012}.events"));
    disk.disk().open(&segment(4), stoplog_storage::OpenMode::CreateNew).unwrap();
    let len = disk.read(segment(1)).len() as u64;
    disk.flip_bit(segment(1), 8 * len / 2);
    disk.overwrite(segment(1), len - 100, &[0; 100]);
    let untouched = disk.read(segment(3));

    rig.restart();
    rig.feed("In", (6000..6100).map(Item::new));
    let (events, stats) = (all(&rig), rig.node().status().provenance);
    assert!(events.iter().all(|event| event.id == Item::number_of(&event.after)));
    assert_eq!(
        (events.len() as u64, stats.gaps.len()),
        (6100 - rig.node().provenance().stats().lost_events, 1)
    );
    assert!(stats.gaps[0].cause.contains("000000000001.events") && stats.gaps[0].events < 1000);
    assert!(disk.read(segment(3)) == untouched && !disk.read(segment(1)).ends_with(&[0; 100]));
    assert_eq!(
        find(&rig, Query { uuid: Some(events[0].uuid().to_owned()), ..Query::default() }).len(),
        1
    );
}

#[test]
fn p4_commits_do_not_wait_for_an_export_that_finds_little() {
    use stoplog_provenance_export::{Directory, Export};
    let rig = started();
    rig.feed("In", (0..50_001).map(|number| Item::new(number).sized(0)));
    let (held, is_reading) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
    let (still_held, reading) = (Arc::clone(&held), Arc::clone(&is_reading));
    rig.disk.set_hook(move |operation| {
        if operation.kind == OpKind::Read
            && operation.path.extension().is_some_and(|it| it == "events")
        {
            reading.store(true, SeqCst);
            eventually("the search is let go", || !still_held.load(SeqCst));
        }
        Verdict::Proceed
    });
    let query =
        Query { attributes: vec![("n".to_owned(), "50000".to_owned())], ..Query::default() };
    let target = Box::new(Directory { disk: rig.disk.disk(), path: "/out".into() });
    let mut export = Export::continuing(rig.node().provenance().clone(), query, target);
    std::thread::scope(|scope| {
        let pass = scope.spawn(|| export.run().unwrap());
        eventually("the export reads", || is_reading.load(SeqCst));
        rig.feed("In", (60_000..80_000).map(|number| Item::new(number).sized(0)));
        rig.reclaim();
        held.store(false, SeqCst);
        let pass = pass.join().unwrap();
        assert!((pass.events, pass.files, pass.missed) == (1, 1, 0) && pass.next_id > 50_000);
    });
    assert_eq!(export.run().unwrap().next_id, 70_001);
}

#[test]
fn a_hung_provenance_disk_costs_a_counted_gap_and_not_the_flow() {
    let mut rig = Rig::new(1);
    rig.set("nifi.flowfile.repository.checkpoint.max.journal.size", "1 MB");
    rig.start(FLOW);
    let (hangs, directory) = (Arc::new(AtomicBool::new(true)), rig.settings.provenance_path());
    let (still_hangs, test) = (Arc::clone(&hangs), std::thread::current().id());
    rig.disk.set_hook(move |operation| {
        // The rig asks for the node's status, which measures every volume.
        let is_status = operation.kind == OpKind::Inspect && std::thread::current().id() == test;
        eventually("the disk is back", || {
            is_status || !operation.path.starts_with(&directory) || !still_hangs.load(SeqCst)
        });
        Verdict::Proceed
    });
    rig.feed("In", (0..2000).map(|number| Item::new(number).padded(5000)));
    assert_eq!(rig.node().provenance().stats().next_id, 2000);
    let image = rig.disk.power_cut(Survival::Nothing);
    hangs.store(false, SeqCst);
    rig.move_to(image);
    rig.restart();
    let (kept, lost) = (all(&rig).len() as u64, rig.node().status().provenance.lost_events);
    assert!(lost > 0 && kept + lost == 2000, "{kept} and {lost}");
    assert_eq!(rig.connection("In → Work").count, 2000);
}

/// With a full journal, the second write waits for a checkpoint, which waits for those events.
#[test]
fn a_commit_hands_its_events_over_before_it_retires_a_batch() {
    let mut rig = Rig::new(1);
    rig.settings.sync_interval = None;
    rig.set("nifi.queue.metadata.heap.swap.budget", "1 KB");
    rig.start(FLOW);
    rig.feed("In", (0..50).map(|number| Item::new(number).padded(50_000)));
    rig.node().repository().swap().flush();
    let mut session = rig.session("Work");
    take_some(&mut *session, 50).into_iter().for_each(|taken| session.remove(taken).unwrap());

    let (store, committer) = (rig.node().provenance().clone(), std::thread::current().id());
    let (note, cursors) = std::sync::mpsc::channel();
    rig.disk.set_hook(move |operation| {
        if operation.kind == OpKind::Write && std::thread::current().id() == committer {
            note.send(store.cursor()).unwrap();
        }
        Verdict::Proceed
    });
    session.commit().unwrap();
    rig.disk.clear_hook();
    assert_eq!(Vec::from_iter(cursors.try_iter().take(2)), [50, 100]);
}

#[test]
fn a_group_keeps_its_events_for_its_own_time() {
    let mut rig = Rig::new(1);
    rig.start(&format!(
        "{FLOW}  processGroups:
    - name: Busy
      provenanceRetention: 1 sec
      processGroups:
        - name: Inner
          processors: [{{name: In, type: Door, autoTerminatedRelationships: [success, failure]}}]"
    ));
    rig.feed("In", [Item::new(0)]);
    rig.feed("Busy/Inner/In", [Item::new(1)]);
    eventually("the group's events go", || {
        all(&rig).len() == 1 && rig.node().status().provenance.histories.len() == 1
    });
    assert_eq!((all(&rig)[0].id, rig.node().provenance().cursor()), (0, 3));
}

#[test]
fn an_expiry_is_recorded_at_its_connection() {
    let mut rig = Rig::new(1);
    rig.start(&FLOW.replace("backPressureObjectThreshold: 0", "flowFileExpiration: 1 ms"));
    rig.feed("In", [Item::new(0).with("filename", "old")]);
    eventually("it expires", || all(&rig).len() == 2);
    assert_eq!(
        outline(&all(&rig))[1],
        "In → Work EXPIRE old/20 old/20 it outlived the connection's expiration"
    );
}

fn drop_all(rig: &Rig, count: usize) {
    let (mut session, mut left) = (rig.session("Work"), count);
    while left > 0 {
        for flowfile in take_some(&mut *session, left) {
            session.remove(flowfile).unwrap();
            left -= 1;
        }
        session.commit().unwrap();
    }
    eventually("the content is reclaimed", || rig.node().status().content_bytes == 0);
}

#[test]
fn archived_content_is_downloaded_and_replayed() {
    let mut rig = started();
    rig.feed("In", [Item::new(0).sized(1_000_000), Item::new(1), Item::new(2).padded(70_000)]);
    drop_all(&rig, 3);
    rig.restart();
    let (node, events) = (rig.node(), all(&rig));
    let mut content = Vec::new();
    node.download(&events[3], Side::Input, "test://user")
        .unwrap()
        .read_to_end(&mut content)
        .unwrap();
    assert!(content == Item::content(0, 1_000_000));
    assert!(matches!(node.replay(&events[0]), Err(PastError::NoInput)));
    assert!(node.replay(&events[5]).unwrap_err().to_string().contains("\"padding\" was cut"));
    let uuids = [3, 4].map(|id| node.replay(&events[id]).unwrap());

    rig.crash(Survival::Nothing);
    rig.restart();
    let later = all(&rig).split_off(6);
    assert_eq!(
        Vec::from_iter(later.iter().map(|it| it.kind)),
        [EventType::Download, EventType::Replay, EventType::Replay]
    );
    assert_eq!((later[2].parent_uuid(), later[2].uuid()), (Some(events[4].uuid()), &*uuids[1]));
    assert_eq!(later[2].after.attribute("flowfile.replay"), Some("true"));
    assert_eq!(rig.drain("Work", 2), [0, 1]);
}

#[test]
fn an_old_event_never_gives_another_flowfiles_content() {
    let mut rig = Rig::new(1);
    rig.start(FLOW);
    rig.feed("In", [Item::new(0)]);
    drop_all(&rig, 1);
    rig.restart();
    rig.restart();
    rig.feed("In", [Item::new(1)]);
    let refusal = rig.node().download(&all(&rig)[0], Side::Output, "").map(read_to_string);
    assert!(matches!(refusal, Err(PastError::ContentGone)));
}

#[test]
fn the_archive_empties_by_age_unaided() {
    let mut rig = started();
    rig.feed("In", [Item::new(0)]);
    drop_all(&rig, 1);
    assert!(rig.node().status().archived_bytes > 0);
    rig.set("nifi.content.repository.archive.max.retention.period", "1 sec");
    rig.restart();
    eventually("the archive is empty", || rig.node().status().archived_bytes == 0);
    rig.assert_back_at_baseline();
}

#[test]
fn d4_the_archive_goes_first_and_holds_no_source_back() {
    let mut rig = Rig::new(1);
    rig.disk.set_capacity(64 << 20);
    rig.set("nifi.content.repository.archive.enabled", "true");
    rig.start(FLOW);
    assert!(rig.node().settings().provenance_max_size.bytes() <= 8 << 20);
    for lot in 0..20 {
        rig.feed("In", (lot * 1000..lot * 1000 + 1000).map(|number| Item::new(number).sized(4000)));
        drop_all(&rig, 1000);
    }
    assert!(rig.node().status().archived_bytes > 25 << 20);

    // With the cleaner asleep, it is the writers that have the archive give way.
    rig.settings.reclaim_interval = std::time::Duration::from_hours(1);
    rig.restart();
    for lot in 0..20 {
        assert_eq!(rig.context("In").back_pressure(), None);
        rig.feed("In", (lot * 250..lot * 250 + 250).map(|number| Item::new(number).sized(4000)));
    }
    let foreign =
        rig.disk.disk().open("/foreign".as_ref(), stoplog_storage::OpenMode::CreateNew).unwrap();
    eventually("the volume is down to its reserve", || {
        let free = rig.disk.disk().space("/".as_ref()).unwrap().available;
        foreign.allocate(foreign.size().unwrap() + free / 4).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(11));
        rig.context("In").back_pressure().is_some_and(|why| why.contains("down to its reserve"))
    });
    assert_eq!((rig.node().status().archived_bytes, rig.disk.no_space_count()), (0, 0));
}
