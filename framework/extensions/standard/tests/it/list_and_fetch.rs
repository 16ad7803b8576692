//! ListFile and FetchFile.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use stoplog_api::Transit;
use stoplog_storage::MetadataChange;
use stoplog_storage::sim::{SimDisk, Survival, Verdict};
use stoplog_testing::{Setup, TestRunner};

use crate::{Pairs, descriptor, files, noise, put, values};

fn put_at(sim: &SimDisk, path: &str, content: &str, second: u64) {
    put(sim, path, content.as_bytes());
    let change = MetadataChange {
        modified: Some(UNIX_EPOCH + Duration::from_secs(second)),
        ..Default::default()
    };
    sim.disk().change_metadata(Path::new(path), &change).unwrap();
}

fn list(setup: &Setup, sim: &SimDisk, more: Pairs) -> TestRunner {
    setup
        .start(&descriptor(sim.disk(), "ListFile"), &[&[("Input Directory", "/in")], more].concat())
        .unwrap()
}

fn listed(runner: &TestRunner) -> String {
    runner.run().unwrap();
    values(&runner.take("success"), "filename").join(" ")
}

#[test]
fn new_changed_and_late_files_are_listed_once_and_oldest_first() {
    let sim = SimDisk::new(1);
    for (path, time) in [("/in/a", 30), ("/in/sub/b", 20), ("/in/.hidden", 10)] {
        put_at(&sim, path, "abc", time);
    }
    let mut runner = list(&Setup::default(), &sim, &[]);
    runner.run().unwrap();
    let described = |it: &stoplog_testing::Output| {
        it.values(&["filename", "path", "absolute.path", "file.size"])
    };
    assert_eq!(
        Vec::from_iter(runner.take("success").iter().map(described)),
        ["b sub/ /in/sub/ 3", "a ./ /in/ 3"]
    );

    for (path, time) in [("/in/same", 30), ("/in/older", 5), ("/in/a", 40)] {
        put_at(&sim, path, "abc", time);
    }
    runner.set(|it| it.fail_commits = true);
    assert!(runner.trigger().is_err());
    runner.set(|it| it.fail_commits = false);
    assert_eq!(listed(&runner), "older same a");
    runner.restart().unwrap();
    assert_eq!(listed(&runner), "");
}

#[test]
fn more_files_than_are_remembered_are_all_listed_once() {
    let (sim, mut setup) = (SimDisk::new(1), Setup::default());
    setup.memory_budget = 400 << 10;
    // In the order of their names they get older, seven to a second.
    (0..1500).for_each(|number| put_at(&sim, &format!("/in/{number:04}"), "", 10_000 - number / 7));
    let mut runner = list(&setup, &sim, &[]);
    runner.set(|it| it.full_at = 30);
    let mut names = Vec::new();
    while names.len() < 1500 {
        runner.trigger().unwrap();
        names.extend(values(&runner.take("success"), "filename").into_iter().map(str::to_owned));
        runner.restart().unwrap();
    }
    names.sort();
    assert_eq!(
        (names, listed(&runner)),
        (Vec::from_iter((0..1500).map(|it| format!("{it:04}"))), String::new())
    );
    assert!(
        setup.state_size() < 16 * 550 && runner.observed().commits.iter().all(|count| *count <= 30)
    );
}

#[test]
fn without_tracking_every_listing_has_every_file() {
    let sim = SimDisk::new(1);
    put_at(&sim, "/in/a", "", 1);
    let runner = list(
        &Setup::default(),
        &sim,
        &[("listing-strategy", "none"), ("Include File Attributes", "false")],
    );
    (0..3).for_each(|_| runner.trigger().unwrap());
    let outputs = runner.take("success");
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|it| it.values(&["filename", "file.owner"]))),
        ["a -", "a -"]
    );
}

#[test]
fn one_run_of_a_slow_schedule_lists_everything() {
    let (sim, mut setup) = (SimDisk::new(1), Setup::default());
    setup.memory_budget = 100 << 10;
    (0..65).for_each(|number| put_at(&sim, &format!("/in/{number}"), "", 1));
    for (strategy, expected) in [("timestamps", [65, 0]), ("none", [65, 65])] {
        let runner = list(&setup, &sim, &[("Listing Strategy", strategy)]);
        runner.set(|it| (it.full_at, it.back_pressure) = (10, Some("full".to_owned())));
        let counts =
            [(); 2].map(|()| runner.run_once().map(|()| runner.take("success").len()).unwrap());
        assert_eq!(counts, expected);
    }
}

#[test]
fn files_that_are_gone_make_room_so_that_a_late_one_is_still_listed() {
    let (sim, mut setup) = (SimDisk::new(1), Setup::default());
    setup.memory_budget = 20 << 10;
    put_at(&sim, "/in/stays", "", 50);
    let mut runner = list(&setup, &sim, &[]);
    assert_eq!(listed(&runner), "stays");
    for time in 100..200 {
        put_at(&sim, "/in/passing", "", time);
        assert_eq!(listed(&runner), "passing");
    }
    runner.restart().unwrap();
    put_at(&sim, "/in/late", "", 1);
    assert_eq!(listed(&runner), "late");
    assert!(setup.state_size() < 16 * 30 && runner.observed().logs.is_empty());

    (0..40).for_each(|number| put_at(&sim, &format!("/in/{number}"), "", 300 + number));
    assert_eq!(listed(&runner).split(' ').count(), 40);
    crate::assert_says(&crate::logs(&runner)[0], "is passed over");
}

#[test]
fn a_path_filter_is_tried_on_the_top_too() {
    let sim = SimDisk::new(1);
    put_at(&sim, "/in/top", "", 1);
    put_at(&sim, "/in/done/old", "", 2);
    assert_eq!(listed(&list(&Setup::default(), &sim, &[("Path Filter", "(?!done).*")])), "top");
}

fn fetch(sim: &SimDisk, properties: Pairs) -> TestRunner {
    TestRunner::start(&descriptor(sim.disk(), "FetchFile"), properties).unwrap()
}

const FILE: Pairs = &[("absolute.path", "/in/"), ("filename", "a.txt")];

#[test]
fn a_file_is_fetched_or_the_reason_is_the_route() {
    let (sim, content) = (SimDisk::new(1), noise(600_000));
    let runner = fetch(&sim, &[]);
    assert!(runner.process(FILE, "old").take_one("not.found").penalized);
    put(&sim, "/in/a.txt", &content);
    put(&sim, "/secret", b"key");
    let output = runner.process(FILE, "old").take_one("success");
    assert!(
        output.content == content
            && output.transits == [(Transit::Fetch, "file:/in/a.txt".to_owned())]
    );
    runner
        .process(&[("absolute.path", "/"), ("filename", "in")], "")
        .take_failure("not a regular file");
    runner
        .process(&[("absolute.path", "/in"), ("filename", "../secret")], "")
        .take_failure("'..' comes from an attribute");
    let halves = fetch(&sim, &[("File to Fetch", "/in/.${a}/secret")]);
    halves.process(&[("a", ".")], "").take_failure("'..' comes from an attribute");
    let authored = fetch(&sim, &[("File to Fetch", "/in/../${a}")]);
    assert_eq!(authored.process(&[("a", "secret")], "").take_texts("success"), ["key"]);
}

#[test]
fn a_file_goes_only_once_its_flowfile_is_durable() {
    let sim = SimDisk::new(1);
    put(&sim, "/in/a.txt", b"a");
    let runner = fetch(&sim, &[("Completion Strategy", "Delete File")]);
    runner.enqueue(FILE, b"");
    runner.set(|it| it.hold_syncs = true);
    std::thread::scope(|scope| {
        scope.spawn(|| runner.trigger().unwrap());
        runner.wait_until(|seen| !seen.commits.is_empty());
        let before = files(&sim);
        runner.set(|it| it.hold_syncs = false);
        assert_eq!(before, ["/in/a.txt"]);
    });
    assert!(files(&sim).is_empty());
}

#[test]
fn a_move_follows_the_conflict_strategy_also_to_another_volume() {
    for is_far in [false, true] {
        let moved = |strategy| {
            let sim = SimDisk::new(1);
            if is_far {
                sim.mount("/done", 1 << 20);
            }
            put(&sim, "/in/a.txt", b"new");
            put(&sim, "/done/a.txt", b"old");
            let properties = [
                ("Completion Strategy", "Move File"),
                ("Move Destination Directory", "/done"),
                ("Move Conflict Strategy", strategy),
            ];
            let failures = fetch(&sim, &properties).process(FILE, "").take("failure").len();
            let shown = |path: &String| {
                let name =
                    if path.len() > 20 && path.ends_with(".txt") { "/done/*.txt" } else { path };
                format!("{name}={}", String::from_utf8(sim.read(path)).unwrap())
            };
            let mut shown = Vec::from_iter(files(&sim).iter().map(shown));
            shown.sort();
            format!("{failures} {}", shown.join(" "))
        };
        assert_eq!(moved("Rename"), "0 /done/*.txt=new /done/a.txt=old");
        assert_eq!(moved("Replace File"), "0 /done/a.txt=new");
        assert_eq!(moved("Keep Existing"), "0 /done/a.txt=old");
        assert_eq!(moved("Fail"), "1 /done/a.txt=old /in/a.txt=new");
    }
}

#[test]
fn a_move_to_another_volume_survives_a_power_cut_and_needs_each_of_its_syncs() {
    let survives_without = |line: Option<u32>| {
        let (sim, (note, lines)) = (SimDisk::new(1), std::sync::mpsc::channel());
        sim.mount("/done", 1 << 20);
        put(&sim, "/in/a.txt", b"new");
        sim.set_hook(move |operation| {
            let own = operation.caller.filter(|place| place.file().ends_with("fetch_file.rs"));
            let Some(own) = own else { return Verdict::Proceed };
            note.send(own.line()).unwrap();
            if Some(own.line()) == line { Verdict::Ignore } else { Verdict::Proceed }
        });
        let moving =
            [("Completion Strategy", "Move File"), ("Move Destination Directory", "/done")];
        fetch(&sim, &moving).process(FILE, "");
        // The removal of the original may reach its disk at any time.
        sim.disk().sync_directory(Path::new("/in")).unwrap();
        let left = sim.image(Survival::Nothing);
        let is_whole = files(&left) == ["/done/a.txt"] && left.read("/done/a.txt") == b"new";
        (is_whole, Vec::from_iter(lines.try_iter()))
    };
    let (is_whole, lines) = survives_without(None);
    let without_each = Vec::from_iter(lines.into_iter().map(|line| survives_without(Some(line)).0));
    assert_eq!((is_whole, without_each), (true, vec![false; 2]));
}

#[test]
fn a_file_that_grows_within_one_tick_of_the_clock_is_listed_again() {
    let sim = SimDisk::new(1);
    put_at(&sim, "/in/a", "half", 7);
    let runner = list(&Setup::default(), &sim, &[]);
    assert_eq!(listed(&runner), "a");
    put_at(&sim, "/in/a", "half and half", 7);
    assert_eq!(listed(&runner), "a");
}
