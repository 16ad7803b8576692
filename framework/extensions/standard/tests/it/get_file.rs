use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use stoplog_api::{SizeLimits, Transit};
use stoplog_storage::MetadataChange;
use stoplog_storage::sim::{Fault, OpKind, Verdict};

use super::*;

fn disk_with(paths: &[&str]) -> SimDisk {
    let sim = SimDisk::new(1);
    paths.iter().for_each(|path| put(&sim, path, path.as_bytes()));
    sim
}

fn get_file(sim: &SimDisk, properties: Pairs) -> TestRunner {
    let properties = [&[("Input Directory", "/in")], properties].concat();
    TestRunner::start(&descriptor(sim.disk(), "GetFile"), &properties).unwrap()
}

/// The names of the files that are taken until there are no more.
fn drain(runner: &TestRunner) -> Vec<String> {
    runner.run().unwrap();
    values(&runner.take("success"), "filename").into_iter().map(str::to_owned).collect()
}

fn fail(sim: &SimDisk, kind: OpKind, path: &'static str) {
    sim.set_hook(move |operation| {
        match operation.kind == kind && operation.path == Path::new(path) {
            true => Verdict::Fail(Fault::Io),
            false => Verdict::Proceed,
        }
    });
}

fn change(sim: &SimDisk, path: &str, change: MetadataChange) {
    sim.disk().change_metadata(Path::new(path), &change).unwrap();
}

/// Runs one trigger, and `meanwhile` after its commit but before that is durable.
fn before_durable(runner: &TestRunner, meanwhile: impl FnOnce()) {
    runner.set(|conditions| conditions.hold_syncs = true);
    std::thread::scope(|scope| {
        scope.spawn(|| runner.trigger().unwrap());
        runner.wait_until(|observed| !observed.commits.is_empty());
        std::thread::sleep(Duration::from_millis(50));
        meanwhile();
        runner.set(|conditions| conditions.hold_syncs = false);
    });
}

#[test]
fn files_become_flowfiles_with_nifis_attributes() {
    let (sim, large) = (disk_with(&["/in/sub/dir/b c.txt"]), noise(600_000));
    put(&sim, "/in/a", &large);
    let modified = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    change(&sim, "/in/a", MetadataChange { mode: Some(0o640), modified, ..Default::default() });
    let runner = get_file(&sim, &[]);
    runner.run().unwrap();
    let outputs = runner.take("success");
    assert_eq!(values(&outputs, "filename"), ["a", "b c.txt"]);
    assert_eq!(values(&outputs, "path"), ["/", "sub/dir/"]);
    assert_eq!(values(&outputs, "absolute.path"), ["/in/", "/in/sub/dir/"]);
    assert_eq!(values(&outputs, "file.permissions"), ["rw-r-----", "rw-r--r--"]);
    assert_eq!(values(&outputs, "file.owner"), ["root", "root"]);
    let time = values(&outputs, "file.lastModifiedTime")[0];
    assert_eq!(
        (time.len(), time.parse::<jiff::Timestamp>().unwrap().as_second()),
        (24, 1_700_000_000)
    );
    assert!(outputs[0].content == large);
    assert_eq!(outputs[1].transits, [(Transit::Receive, "file:/in/sub/dir/b%20c.txt".to_owned())]);
    assert_eq!(files(&sim), [""; 0]);
}

#[test]
fn a_file_is_deleted_only_once_its_commit_is_durable() {
    let sim = disk_with(&["/in/a"]);
    let runner = get_file(&sim, &[]);
    runner.set(|conditions| conditions.fail_commits = true);
    assert!(runner.trigger().is_err());
    runner.set(|conditions| conditions.fail_commits = false);
    let mut waiting = Vec::new();
    before_durable(&runner, || waiting = files(&sim));
    assert_eq!((waiting, files(&sim)), (vec!["/in/a".to_owned()], vec![]));
}

#[test]
fn a_file_that_was_replaced_after_it_was_read_is_kept_and_taken_too() {
    let sim = disk_with(&["/in/a"]);
    let runner = get_file(&sim, &[]);
    before_durable(&runner, || put(&sim, "/in/a", b"newer"));
    runner.run().unwrap();
    let contents: Vec<_> = runner.take("success").into_iter().map(|out| out.content).collect();
    assert_eq!(contents, [b"/in/a", b"newer"]);
}

#[test]
fn a_file_that_grows_while_it_is_read_waits_for_the_next_listing() {
    let sim = disk_with(&["/in/a", "/in/b"]);
    let writer = sim.clone();
    sim.set_hook(move |operation| {
        if operation.kind == OpKind::Read {
            writer.overwrite("/in/a", 5, b" and more");
            writer.clear_hook();
        }
        Verdict::Proceed
    });
    let runner = get_file(&sim, &[]);
    runner.run().unwrap();
    let contents: Vec<_> = runner.take("success").into_iter().map(|out| out.content).collect();
    assert_eq!(contents, [&b"/in/b"[..], b"/in/a and more"]);
}

#[test]
fn a_backlog_drains_without_a_pause_and_only_a_fresh_listing_is_dry() {
    let sim = disk_with(&["/in/1", "/in/2", "/in/3", "/in/4"]);
    let runner = get_file(&sim, &[("Batch Size", "2")]);
    (0..2).for_each(|_| runner.trigger().unwrap());
    put(&sim, "/in/0", b"late");
    runner.trigger().unwrap();
    assert_eq!((runner.observed().commits, runner.observed().yields), (vec![2, 2, 1], vec![]));
    runner.trigger().unwrap();
    assert_eq!(runner.observed().yields, [Some(Duration::from_secs(30))]);
}

#[test]
fn kept_files_are_taken_once_for_each_polling_interval() {
    let sim = disk_with(&["/in/a", "/in/b"]);
    let runner = get_file(&sim, &[("Keep Source File", "true"), ("Batch Size", "2")]);
    for listings in 1..3 {
        assert_eq!(drain(&runner), ["a", "b"]);
        assert_eq!(runner.observed().yields.len(), listings);
    }
}

#[test]
fn filters_choose_the_files() {
    let cases: [(Pairs, &[&str]); 8] = [
        (&[], &["a.csv", "old.txt", "b.csv"]),
        (&[("File Filter", r".*\.csv")], &["a.csv", "b.csv"]),
        (&[("File Filter", ".*n"), ("Ignore Hidden Files", "false")], &[".hidden"]),
        (&[("Path Filter", "s.*|")], &["b.csv"]),
        (&[("Recurse Subdirectories", "false"), ("Path Filter", "x")], &["a.csv", "old.txt"]),
        (&[("Minimum File Age", "1 day")], &["old.txt"]),
        (&[("Maximum File Age", "1 day")], &["a.csv", "b.csv"]),
        (&[("Minimum File Size", "10 B"), ("Maximum File Size", "11 B")], &["old.txt"]),
    ];
    for (properties, expected) in cases {
        let sim = disk_with(&["/in/.hidden", "/in/a.csv", "/in/old.txt", "/in/sub/b.csv"]);
        let modified = Some(SystemTime::UNIX_EPOCH);
        change(&sim, "/in/old.txt", MetadataChange { modified, ..Default::default() });
        assert_eq!(drain(&get_file(&sim, properties)), expected, "{properties:?}");
        assert_eq!(files(&sim).len(), 4 - expected.len());
    }
}

#[test]
fn a_file_that_cannot_be_deleted_is_taken_once_even_across_a_restart() {
    let sim = disk_with(&["/in/a", "/in/b"]);
    fail(&sim, OpKind::Remove, "/in/a");
    let mut runner = get_file(&sim, &[("Batch Size", "1")]);
    assert_eq!(drain(&runner), ["a", "b"]);
    assert_eq!(logs(&runner).len(), 1);
    assert_says(&logs(&runner)[0], "cannot remove /in/a");
    runner.restart().unwrap();
    assert_eq!(drain(&runner), [""; 0]);
    sim.clear_hook();
    assert_eq!((drain(&runner), files(&sim)), (vec![], vec![]));
}

#[test]
fn what_cannot_be_taken_is_told_once_and_blocks_nothing() {
    for (kind, path) in
        [(OpKind::Open, "/in/a/x"), (OpKind::Read, "/in/a/x"), (OpKind::List, "/in/a")]
    {
        let sim = disk_with(&["/in/a/x", "/in/b", "/in/c"]);
        fail(&sim, kind, path);
        let runner = get_file(&sim, &[("Batch Size", "1")]);
        assert_eq!(drain(&runner), ["b", "c"]);
        assert_eq!(logs(&runner).len(), 1);
        assert_says(&logs(&runner)[0], path);
        sim.clear_hook();
        assert_eq!(drain(&runner), ["x"]);
    }
}

#[test]
fn nothing_is_taken_from_a_directory_that_cannot_be_written() {
    let sim = disk_with(&["/in/a/x", "/in/b"]);
    let read_only = MetadataChange { mode: Some(0o555), ..Default::default() };
    change(&sim, "/in/a", read_only);
    let runner = get_file(&sim, &[]);
    assert_eq!(drain(&runner), ["b"]);
    assert_says(&logs(&runner)[0], "cannot add or remove files in /in/a");
    change(&sim, "/in", read_only);
    assert_says(&runner.trigger().unwrap_err().to_string(), "property 'Input Directory': cannot");
}

#[test]
fn a_file_over_the_size_limit_is_left_unread() {
    let sim = disk_with(&["/in/b"]);
    put(&sim, "/in/a", &noise(5000));
    let limits = SizeLimits { total: Some(5000), ..SizeLimits::default() };
    let get_file = descriptor(sim.disk(), "GetFile");
    let runner =
        TestRunner::start_within(limits, &get_file, &[("Input Directory", "/in")]).unwrap();
    assert_eq!(drain(&runner), ["b"]);
    assert_says(&logs(&runner)[0], "over the limit of 5000 bytes (stoplog.flowfile.max.size)");
    assert_eq!((files(&sim), sim.bytes_read_under("/in/a")), (vec!["/in/a".to_owned()], 0));
}

#[test]
fn a_failing_repository_is_an_error_and_loses_no_file() {
    let sim = disk_with(&["/in/a", "/in/b"]);
    let runner = get_file(&sim, &[]);
    runner.set(|conditions| conditions.fail_writes = Some(std::io::ErrorKind::StorageFull));
    assert!(runner.trigger().is_err());
    runner.set(|conditions| conditions.fail_writes = None);
    assert_eq!(drain(&runner), ["b", "a"]);
}

#[test]
fn a_listing_carries_on_through_a_large_real_directory() {
    let root = tempfile::tempdir().unwrap();
    for number in 0..9000 {
        fs::write(root.path().join(format!("{number}.{}", number % 3)), b"").unwrap();
    }
    let directory = ("Input Directory", root.path().to_str().unwrap());
    let runner = start("GetFile", &[directory, ("File Filter", r".*\.0"), ("Batch Size", "100")]);
    let mut names = drain(&runner);
    names.sort();
    names.dedup();
    assert_eq!((names.len(), runner.observed().commits), (3000, vec![100; 30]));
    assert_eq!(fs::read_dir(&root).unwrap().count(), 6000);
}

#[test]
fn links_are_followed_but_never_in_a_loop_or_upwards() {
    let root = tempfile::tempdir().unwrap();
    let at = |path| root.path().join(path);
    for path in ["in/sub/a", "other/b", "private"] {
        fs::create_dir_all(at(path).parent().unwrap()).unwrap();
        fs::write(at(path), path).unwrap();
    }
    let links =
        [("..", "in/sub/loop"), ("..", "in/up"), ("sub", "in/alias"), ("../other", "in/out")];
    for (target, link) in links.into_iter().chain([("nowhere", "in/dangling"), ("self", "in/self")])
    {
        symlink(target, at(link)).unwrap();
    }
    let runner = start("GetFile", &[("Input Directory", at("in").to_str().unwrap())]);
    assert_eq!(drain(&runner), ["a", "b"]);
    assert!(at("private").exists());
    assert_says(&logs(&runner).concat(), "in/up is not searched: it leads in a loop");
}

#[test]
fn a_name_that_is_not_utf8_is_left_with_a_message() {
    let sim = disk_with(&["/in/b"]);
    sim.disk().open(Path::new(OsStr::from_bytes(b"/in/caf\xe9\n")), OpenMode::CreateNew).unwrap();
    let runner = get_file(&sim, &[("File Filter", "(?s).*")]);
    assert_eq!(drain(&runner), ["b"]);
    assert_eq!(
        logs(&runner),
        [r#""/in/caf\xE9\n" is left where it is: its name is not UTF-8; rename it"#]
    );
}

#[test]
fn a_missing_directory_or_an_empty_range_stops_the_start() {
    let root = tempfile::tempdir().unwrap();
    let missing = root.path().join("missing");
    let directory = ("Input Directory", missing.to_str().unwrap());
    assert_says(&refusal("GetFile", &[directory]), "missing: No such file");
    let sizes = [directory, ("Minimum File Size", "2 B"), ("Maximum File Size", "1 B")];
    assert_says(&refusal("GetFile", &sizes), "it is less than 'Minimum File Size'");
}
