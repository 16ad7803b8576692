use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::Transit;
use stoplog_storage::OpenMode;
use stoplog_storage::sim::{Fault, OpKind, Operation, Survival, Verdict};

use super::*;

const STRATEGY: &str = "Conflict Resolution Strategy";
const REASON: &str = "putfile.failure.reason";

fn put_file(sim: &SimDisk, properties: Pairs) -> TestRunner {
    let properties = [&[("Directory", "/out")], properties].concat();
    TestRunner::start(&descriptor(sim.disk(), "PutFile"), &properties).unwrap()
}

/// Writes files, given as name and content.
fn write(runner: &TestRunner, files: Pairs) {
    files.iter().for_each(|(name, text)| runner.enqueue(&[("filename", name)], text.as_bytes()));
    runner.run().unwrap();
}

fn record(sim: &SimDisk) -> Arc<Mutex<Vec<Operation>>> {
    let operations = Arc::<Mutex<Vec<_>>>::default();
    let seen = operations.clone();
    sim.set_hook(move |operation| {
        seen.lock().push(operation.clone());
        Verdict::Proceed
    });
    operations
}

#[test]
fn a_batch_appears_in_order_and_shares_the_directory_sync() {
    let sim = SimDisk::new(1);
    let (runner, operations) = (put_file(&sim, &[]), record(&sim));
    write(&runner, &[("c", "3"), ("a b", ""), ("b", "2")]);
    let outputs = runner.take("success");
    assert_eq!(values(&outputs, "filename"), ["c", "a b", "b"]);
    assert_eq!(outputs[1].transits, [(Transit::Send, "file:/out/a%20b".to_owned())]);
    let operations = operations.lock();
    let naming =
        operations.iter().filter(|it| matches!(it.kind, OpKind::Rename | OpKind::SyncDirectory));
    let paths: Vec<_> = naming.map(|operation| operation.path.to_str().unwrap()).collect();
    assert_eq!(paths, ["/", "/out/c", "/out/a b", "/out/b", "/out"]);
}

#[test]
fn no_power_cut_shows_part_of_a_file_and_none_after_success_loses_one() {
    let (sim, content) = (SimDisk::new(2), noise(9000));
    let runner = put_file(&sim, &[("Directory", "/out/${path}")]);
    let (live, whole) = (sim.clone(), content.clone());
    sim.set_hook(move |operation| {
        for image in (0..8).map(|seed| live.image(Survival::Random(operation.number * 8 + seed))) {
            let visible = files(&image).into_iter().filter(|path| !path.contains("/.stoplog-"));
            visible.for_each(|path| assert!(image.read(path) == whole));
        }
        Verdict::Proceed
    });
    for path in ["./", "x/y/"] {
        runner.enqueue(&[("filename", "f"), ("path", path)], &content);
    }
    runner.run().unwrap();
    let after = sim.power_cut(Survival::Nothing);
    assert_eq!(files(&after), ["/out/f", "/out/x/y/f"]);
    assert!(after.read("/out/f") == content && after.read("/out/x/y/f") == content);
}

#[test]
fn a_redelivery_after_death_at_any_step_leaves_just_the_durable_file() {
    for (strategy, step) in
        ["replace", "ignore"].into_iter().flat_map(|s| (0..30).map(move |n| (s, n)))
    {
        let sim = SimDisk::new(3);
        let mut runner = put_file(&sim, &[("Directory", "/out/x/y"), (STRATEGY, strategy)]);
        runner.enqueue(&[("filename", "f")], b"whole");
        // To the disk, a process that fails in everything from some step on has died there.
        sim.set_hook(
            move |it| if it.number < step { Verdict::Proceed } else { Verdict::Fail(Fault::Io) },
        );
        runner.set(|conditions| conditions.fail_commits = true);
        assert!(runner.trigger().is_err());
        sim.clear_hook();
        runner.set(|conditions| conditions.fail_commits = false);
        runner.restart().unwrap();
        runner.run().unwrap();
        let after = sim.power_cut(Survival::Nothing);
        assert_eq!(files(&after), ["/out/x/y/f"], "{strategy} at {step}");
        assert_eq!((after.read("/out/x/y/f"), runner.take("success").len()), (b"whole".into(), 1));
    }
}

#[test]
fn any_one_failure_costs_only_its_flowfiles_and_leaves_no_temporary_file() {
    let mut failures = 0;
    for step in 0..25 {
        let sim = SimDisk::new(4);
        let runner = put_file(&sim, &[]);
        let fault = Verdict::PartialWrite(1, Fault::NoSpace);
        sim.set_hook(move |it| if it.number == step { fault } else { Verdict::Proceed });
        write(&runner, &[("a", "aaa"), ("b", "bbb")]);
        assert!(files(&sim).iter().all(|path| !path.contains(".stoplog-")), "at {step}");
        let (written, failed) = (runner.take("success"), runner.take("failure"));
        let after = sim.power_cut(Survival::Nothing);
        for output in &written {
            assert_eq!(
                after.read(format!("/out/{}", output.attribute("filename").unwrap())),
                output.content
            );
        }
        for output in &failed {
            assert!(output.penalized);
            assert_says(output.attribute(REASON).unwrap(), "No space left");
        }
        assert_eq!(written.len() + failed.len(), 2);
        failures += failed.len();
    }
    assert!(failures >= 12, "{failures}");
}

#[test]
fn a_taken_name_is_resolved_alike_whenever_it_was_taken() {
    for (strategy, kept, successes) in
        [("fail", "first", 0), ("ignore", "first", 1), ("replace", "second", 1)]
    {
        for when in ["before", "in a race", "in the batch"] {
            let sim = SimDisk::new(5);
            let (runner, rival) = (put_file(&sim, &[(STRATEGY, strategy)]), sim.clone());
            match when {
                "before" => put(&sim, "/out/f", b"first"),
                "in a race" => sim.set_hook(move |operation| {
                    if operation.kind == OpKind::Rename {
                        put(&rival, "/out/f", b"first");
                    }
                    Verdict::Proceed
                }),
                _ => runner.enqueue(&[("filename", "f")], b"first"),
            }
            write(&runner, &[("f", "second")]);
            sim.clear_hook();
            assert_eq!(files(&sim), ["/out/f"]);
            assert_eq!(sim.read("/out/f"), kept.as_bytes(), "{strategy} {when}");
            let failed = runner.take("failure");
            assert_eq!(values(&failed, REASON), ["/out/f already exists"][successes..]);
        }
    }
}

#[test]
fn a_filename_cannot_leave_the_directory() {
    let (sim, long) = (SimDisk::new(6), "é".repeat(128));
    let cases = [
        ("", "is empty"),
        (".", "stands for a directory"),
        ("..", "stands for a directory"),
        ("../x", "holds a '/'"),
        ("/x", "holds a '/'"),
        ("a\n/b", r"'a\n/b' holds a '/'"),
        ("a\0b", "holds a NUL"),
        (&long, "takes 256 bytes, over the limit of 255"),
        (".stoplog-1.tmp", "temporary files"),
    ];
    let runner = put_file(&sim, &[]);
    write(&runner, &cases);
    let failed = runner.take("failure");
    assert_eq!((failed.len(), files(&sim)), (cases.len(), vec![]));
    for ((output, log), (_, reason)) in failed.iter().zip(logs(&runner)).zip(cases) {
        assert_says(output.attribute(REASON).unwrap(), reason);
        assert_says(&log, reason);
    }
}

#[test]
fn only_the_flows_author_may_climb_out_of_a_directory() {
    for (directory, value, written) in [
        ("/a/out/${p}", "x/./y", Some("/a/out/x/y/f")),
        ("/a/out/${p}", "/etc", Some("/a/out/etc/f")),
        ("/a/../out/${p}", "x..y", Some("/out/x..y/f")),
        ("/a/../out", "..", Some("/out/f")),
        ("/a/out/${p}", "..", None),
        ("/a/out/${p}", "x/../../y", None),
        ("/a/out/.${p}", ".", None),
        ("../${p}", "..", None),
        ("${p}", "", None),
    ] {
        let sim = SimDisk::new(7);
        let runner = put_file(&sim, &[("Directory", directory)]);
        runner.enqueue(&[("filename", "f"), ("p", value)], b"");
        runner.run().unwrap();
        assert_eq!(files(&sim), Vec::from_iter(written), "{directory} with {value}");
        assert_eq!(runner.take("failure").len(), usize::from(written.is_none()));
    }
}

#[test]
fn unreadable_content_is_an_error_that_leaves_nothing() {
    let sim = SimDisk::new(8);
    let runner = put_file(&sim, &[]);
    runner.enqueue(&[("filename", "f"), (REASON, "from an earlier try")], b"content");
    runner.set(|conditions| conditions.fail_reads = true);
    assert_says(&runner.trigger().unwrap_err().to_string(), "damaged");
    assert_eq!((runner.queued(), files(&sim)), (1, vec![]));
    runner.set(|conditions| conditions.fail_reads = false);
    runner.run().unwrap();
    assert_eq!(runner.take("success")[0].attribute(REASON), None);
}

#[test]
fn the_directory_may_be_limited_or_required() {
    let sim = SimDisk::new(9);
    let runner = put_file(&sim, &[("Create Missing Directories", "false")]);
    write(&runner, &[("a", "")]);
    assert_says(values(&runner.take("failure"), REASON)[0], "/out does not exist");

    put(&sim, "/out/a", b"");
    let runner = put_file(&sim, &[("Maximum File Count", "2"), (STRATEGY, "replace")]);
    write(&runner, &[("b", "1"), ("c", "2"), ("a", "3"), ("b", "4")]);
    assert_eq!(values(&runner.take("failure"), "filename"), ["c"]);
    assert_eq!((sim.read("/out/a"), sim.read("/out/b")), (b"3".into(), b"4".into()));
}

#[test]
fn a_real_file_gets_its_permissions_owner_and_time() {
    let root = tempfile::tempdir().unwrap();
    let (directory, own) = (root.path().join("new"), fs::metadata(&root).unwrap());
    let (owner, group, name) = (own.uid().to_string(), own.gid().to_string(), "n".repeat(255));
    let properties = [
        ("Directory", directory.to_str().unwrap()),
        ("Permissions", "${mode}"),
        ("Owner", &owner),
        ("Group", &group),
        ("Last Modified Time", "2023-11-14T23:13:20+0100"),
    ];
    let runner = start("PutFile", &properties);
    for (name, mode) in [(&*name, "rw-r-----"), ("b", "604"), ("c", "rw")] {
        runner.enqueue(&[("filename", name), ("mode", mode)], b"content");
    }
    runner.run().unwrap();
    let of = |name: &str| fs::metadata(directory.join(name)).unwrap();
    assert_eq!([&name, "b", ""].map(|name| of(name).mode() & 0o777), [0o640, 0o604, 0o750]);
    assert_eq!((of("b").mtime(), of("b").len()), (1_700_000_000, 7));
    assert_says(values(&runner.take("failure"), REASON)[0], "'Permissions': 'rw' is not like");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);

    let unknown = [("Directory", "out"), ("Owner", "no such user")];
    assert_says(&refusal("PutFile", &unknown), "there is no user 'no such user'");
}

#[test]
fn owner_and_group_reach_the_file_and_its_new_directories() {
    let sim = SimDisk::new(10);
    write(&put_file(&sim, &[("Owner", "61001"), ("Group", "61002")]), &[("f", "")]);
    let owners = ["/", "/out", "/out/f"].map(|path| sim.disk().metadata(Path::new(path)).unwrap());
    assert_eq!(owners.map(|it| (it.owner, it.group)), [(0, 0), (61001, 61002), (61001, 61002)]);
}

#[test]
fn a_task_that_wakes_late_leaves_its_successors_file_alone() {
    let sim = SimDisk::new(1);
    let (runner, disk) = (put_file(&sim, &[]), sim.disk());
    sim.set_hook(move |operation| {
        if operation.kind == OpKind::Sync {
            disk.remove_file(&operation.path).unwrap();
            let successors = disk.open(&operation.path, OpenMode::CreateNew).unwrap();
            successors.write_all_at(b"wh", 0).unwrap();
        }
        Verdict::Proceed
    });
    write(&runner, &[("f", "whole")]);
    let [temporary] = &files(&sim)[..] else { panic!("{:?}", files(&sim)) };
    assert!(temporary.contains("/.stoplog-") && sim.read(temporary) == b"wh", "{temporary}");
    assert_eq!(runner.take("failure").len(), 1);
}
