//! Power cuts: a short run of the simulation, and the two moments at which a source lets go.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::mpsc;

use stoplog_scenarios::simulation::{Simulation, run_story, syncs};
use stoplog_scenarios::{Item, Rig, eventually, take_one};
use stoplog_storage::OpenMode;
use stoplog_storage::sim::{OpKind, Survival, Verdict};

/// One that shares a pack, and one that gets a file of its own.
const SIZES: [usize; 2] = [1000, 300_000];

#[test]
fn no_power_cut_loses_what_was_acknowledged_and_every_sync_is_reached() {
    let report = Simulation { seed: 1, cuts: 2500, threads: 4, without: None }.run(|_| {});
    if let Some(failure) = &report.failure {
        panic!("{failure}");
    }
    let variety = [report.cuts_in_recovery, report.cuts_after_kills, report.cuts_after_faults];
    assert!(variety.iter().all(|cuts| *cuts > 100) && report.lives_with_merges > 0, "{report:?}");
    assert_eq!(syncs::mismatches(&syncs::in_source().unwrap(), &report.syncs), [""; 0]);
}

#[test]
fn the_simulation_notices_a_missing_sync_and_its_seed_replays_that() {
    let mut sites = syncs::in_source().unwrap().into_iter();
    let without = Some(sites.find(|site| site.file == "repository-wal/src/sync.rs").unwrap());
    let report = Simulation { seed: 1, cuts: 2500, threads: 1, without }.run(|_| {});
    let seed = report.failure.expect("the journal needs its sync").seed;
    assert!((0..20).any(|_| run_story(seed, without).failure.is_some()));
}

/// A source that feeds the `Hand` named `Out`, on a node that syncs only when it is asked to.
fn start(rig: &mut Rig, source: &str) {
    rig.settings.sync_interval = None;
    rig.start(&format!(
        "
flowContents:
  processors:
    - {{name: In, {source}}}
    - {{name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}}
  connections:
    - {{source: In, destination: Out, selectedRelationships: [success]}}
"
    ));
}

#[track_caller]
fn assert_recovers(rig: &mut Rig, content: &[u8]) {
    assert_eq!(rig.open().unwrap().status().flowfiles(), 1);
    rig.node().resume();
    let (mut session, mut recovered) = (rig.session("Out"), Vec::new());
    let flowfile = take_one(&mut *session);
    session.read(&flowfile).unwrap().read_to_end(&mut recovered).unwrap();
    assert_eq!(flowfile.attribute("filename"), Some("report"));
    assert!(recovered == content);
}

#[test]
fn i1_a_post_survives_a_power_cut_just_after_its_200() {
    for size in SIZES {
        let (mut rig, content) = (Rig::new(1), Item::content(1, size));
        stoplog_http::register(&mut rig.registry);
        start(&mut rig, "type: ListenHTTP, properties: {Listening Port: 0}");
        // A slow sync leaves an answer that does not wait for it the time to overtake it.
        rig.disk.set_hook(|operation| {
            if operation.kind == OpKind::Sync {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            Verdict::Proceed
        });
        eventually("it listens", || !rig.processor("In").urls.is_empty());
        let url = rig.processor("In").urls.remove(0);
        let (address, path) = url["http://".len()..].split_once('/').unwrap();
        let (mut stream, mut status) = (TcpStream::connect(address).unwrap(), [0; 12]);
        let head = format!("Host: {address}\r\nfilename: report\r\nContent-Length: {size}");
        write!(stream, "POST /{path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
        stream.write_all(&content).unwrap();
        stream.read_exact(&mut status).unwrap();
        let left = rig.disk.power_cut(Survival::Nothing);

        assert_eq!(&status, b"HTTP/1.1 200");
        drop(stream);
        rig.move_to(left);
        assert_recovers(&mut rig, &content);
    }
}

#[test]
fn i1_a_file_survives_a_power_cut_just_after_it_is_deleted() {
    for size in SIZES {
        let (mut rig, content) = (Rig::new(1), Item::content(1, size));
        let (disk, path) = (rig.disk.disk(), Path::new("/in/report"));
        disk.create_directories(Path::new("/in")).unwrap();
        disk.open(path, OpenMode::CreateNew).unwrap().write_all_at(&content, 0).unwrap();
        // The file's name was never synced, so of all that is unsynced only the deletion holds.
        let (sim, (sender, images)) = (rig.disk.clone(), mpsc::channel());
        rig.disk.set_hook(move |operation| {
            if operation.kind == OpKind::Remove && operation.path == path {
                sender.send(sim.power_cut(Survival::Nothing)).unwrap();
            }
            Verdict::Proceed
        });
        start(&mut rig, "type: GetFile, properties: {Input Directory: /in}");
        let mut left = None;
        eventually("the file is deleted", || {
            left = images.try_recv().ok();
            left.is_some()
        });

        rig.move_to(left.unwrap());
        assert!(rig.disk.files_under("/in").is_empty());
        assert_recovers(&mut rig, &content);
    }
}
