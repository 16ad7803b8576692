//! What each of the four processors does with files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use stoplog_api::{SizeLimits, Transit};
use stoplog_testing::eventually;

use super::*;

on_each_server!(
    files_go_there_and_back_unchanged,
    get_chooses_files_by_its_properties,
    i1_a_file_is_deleted_only_after_the_durable_commit,
    back_pressure_leaves_the_backlog_on_the_server,
    a_file_that_is_being_written_is_left,
    a_file_that_cannot_be_taken_holds_back_no_other,
    i3_each_file_is_listed_once_across_a_restart,
    more_names_than_memory_holds_are_all_found,
    fetch_tells_its_failures_apart,
    fetch_moves_a_file_without_losing_another,
    put_resolves_conflicts,
    a_name_that_is_not_one_line_of_text_is_told_of,
);

fn files_go_there_and_back_unchanged(remote: Remote) {
    let files = [("-l [a]* é ", 1), ("empty", 0), ("large", (9 << 20) + 1), ("round", 256 << 10)];
    let properties = [
        ("Remote Path", "in/${to}"),
        ("Create Directory", "true"),
        ("Reject Zero-Byte Files", "false"),
    ];
    let put = remote.start("Put", &properties);
    for (name, size) in files {
        put.enqueue(&[("filename", name), ("to", "a b/c")], &noise(size));
    }
    put.run().unwrap();
    let sent = put.take("success");
    assert_eq!(remote.names("in/a b/c"), files.map(|it| it.0), "{}", put.log());
    let uri = format!("{}://127.0.0.1:{}/in/a%20b/c/empty", remote.scheme(), remote.port);
    assert_eq!(sent[1].transits, [(Transit::Send, uri.clone())]);

    let properties = [("Search Recursively", "true"), ("Settling Time", "0 sec")];
    let get = remote.start("Get", &properties);
    get.run().unwrap();
    let received = get.take("success");
    assert_eq!(
        (received.len(), get.observed().commits.iter().sum::<usize>()),
        (4, 4),
        "{}",
        get.log()
    );
    let source = format!("get{}.remote.source", remote.scheme());
    for ((name, size), output) in files.into_iter().zip(&received) {
        assert_eq!(
            output.values(&["path", "filename", &source]),
            format!("in/a b/c/ {name} 127.0.0.1")
        );
        assert!(output.content == noise(size), "{name}");
    }
    assert_eq!(received[1].transits, [(Transit::Receive, uri)]);
    assert!(remote.names("in/a b/c").is_empty());
}

fn get_chooses_files_by_its_properties(remote: Remote) {
    for name in ["a.csv", "b.txt", ".c.csv", "sub/d.csv", "other/e.csv", "sub/deep/f.csv"] {
        remote.write(&format!("in/{name}"), name);
    }
    let contents = |properties: Pairs| {
        let runner = remote.start("Get", &[&[("Delete Original", "false")], properties].concat());
        runner.run().unwrap();
        assert_eq!(runner.observed().yields, [Some(Duration::from_secs(60))]);
        runner.take_texts("success").join(" ")
    };
    let recurse = ("Search Recursively", "true");
    assert_eq!(contents(&[]), "a.csv b.txt");
    assert_eq!(
        contents(&[("Ignore Dotted Files", "false"), ("File Filter Regex", ".*csv")]),
        ".c.csv a.csv"
    );
    assert_eq!(contents(&[recurse, ("Path Filter Regex", "sub/.*")]), "a.csv b.txt sub/deep/f.csv");
    assert_eq!(
        contents(&[("Use Natural Ordering", "true"), ("Remote Poll Batch Size", "1")]),
        "a.csv"
    );
    // pyftpdlib shows a link as what it points to.
    if remote.program != Program::Pyftpdlib {
        remote.write("out/g.csv", "g.csv");
        symlink("../../out/g.csv", remote.path("in/other/link")).unwrap();
        symlink(".", remote.path("in/other/loop")).unwrap();
        let other = ("Remote Path", "in/other");
        assert_eq!(contents(&[other, recurse]), "other/e.csv");
        assert_eq!(contents(&[other, recurse, ("follow-symlink", "true")]), "other/e.csv g.csv");
    }
    assert_has(remote.start("Get", &[("Remote Path", "nowhere")]).run().unwrap_err(), "'nowhere'");
}

fn i1_a_file_is_deleted_only_after_the_durable_commit(remote: Remote) {
    let deleting: [(_, Pairs); 2] =
        [("Get", &[]), ("Fetch", &[("Completion Strategy", "Delete File")])];
    for ((verb, properties), is_replaced) in
        deleting.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        remote.write("in/a", "first");
        let runner = remote.start(verb, properties);
        runner.enqueue(&[("path", "in"), ("filename", "a")], b"");
        runner.set(|it| it.fail_commits = true);
        runner.run().unwrap_err();
        assert_eq!(remote.names("in"), ["a"]);

        runner.set(|it| (it.fail_commits, it.hold_syncs) = (false, true));
        runner.unhide();
        std::thread::scope(|scope| {
            let trigger = scope.spawn(|| runner.trigger());
            runner.wait_until(|seen| !seen.commits.is_empty());
            let names = remote.names("in");
            if is_replaced {
                remote.write("in/a", "another under the same name");
            }
            runner.set(|it| it.hold_syncs = false);
            trigger.join().unwrap().unwrap();
            assert_eq!(names, ["a"]);
        });
        assert_eq!(runner.take_texts("success"), ["first"]);
        assert_eq!(remote.path("in/a").exists(), is_replaced);
    }
}

fn back_pressure_leaves_the_backlog_on_the_server(remote: Remote) {
    for path in ["in/a", "in/b", "in/c"] {
        remote.write(path, "text");
    }
    // The engine triggers no source whose queue is full, and a batch under way ends.
    let get = remote.start("Get", &[]);
    get.set(|it| it.back_pressure = Some("full".to_owned()));
    get.trigger().unwrap();
    assert_eq!(remote.names("in"), ["b", "c"]);
    assert!(get.observed().is_unfinished);
}

fn a_file_that_is_being_written_is_left(remote: Remote) {
    fs::write(remote.path("in/young"), "").unwrap();
    remote.write("in/old", "old");
    let take = |verb, settling| {
        let runner = remote.start(verb, &[("Settling Time", settling)]);
        runner.trigger().unwrap();
        taken(&runner, &["filename"]).join(" ")
    };
    // So it looks on a device whose clock is years behind.
    let date = |time| File::open(remote.path("in")).unwrap().set_modified(time).unwrap();
    for verb in ["List", "Get"] {
        date(UNIX_EPOCH + Duration::from_secs(LONG_AGO));
        assert_eq!(take(verb, "1 hour"), "");
        date(std::time::SystemTime::now());
        let expected =
            if remote.program == Program::OpenSsh { ["old", "young"] } else { ["", "old young"] };
        assert_eq!([take(verb, "1 hour"), take(verb, "20 ms")], expected);
    }
    // One that grows after its listing is not delivered in part.
    let get = remote.start("Get", &[("Max Selects", "1")]);
    for path in ["in/a", "in/b"] {
        remote.write(path, "start");
    }
    get.trigger().unwrap();
    remote.write("in/b", "start and end");
    eventually("both are taken", || get.run().is_ok() && remote.names("in").is_empty());
    assert_eq!(get.take_texts("success"), ["start", "start and end"]);
}

fn a_file_that_cannot_be_taken_holds_back_no_other(mut remote: Remote) {
    remote.setup.limits = SizeLimits::default().at_most(2000, "stoplog.flowfile.max.size");
    remote.write("in/a-large", noise(2001));
    remote.write("in/b-secret", "secret");
    remote.set_mode("in/b-secret", 0);
    remote.write("in/fixed/c", "stays");
    remote.set_mode("in/fixed", 0o555);
    remote.write("in/z", "goes");
    let properties = [
        ("Search Recursively", "true"),
        ("Use Natural Ordering", "true"),
        ("Remote Poll Batch Size", "1"),
    ];
    let mut get = remote.start("Get", &properties);
    (0..5).for_each(|_| get.run().unwrap());
    assert_eq!(get.take_texts("success"), ["stays", "goes"]);
    assert_eq!(get.observed().bytes_written, 9);
    let told = get.log();
    assert_eq!(told.lines().count(), 3, "{told}");
    for it in
        ["stoplog.flowfile.max.size", "'in/b-secret' is left", "'in/fixed/c' cannot be deleted"]
    {
        assert_has(&told, it);
    }

    get.restart().unwrap();
    remote.set_mode("in/fixed", 0o755);
    (0..3).for_each(|_| get.run().unwrap());
    assert!(get.take("success").is_empty() && remote.names("in/fixed").is_empty());
}

fn i3_each_file_is_listed_once_across_a_restart(remote: Remote) {
    remote.write("in/a", "one");
    remote.write("in/small", "");
    let mut list =
        remote.start("List", &[("Remote Path", "out/../in"), ("Minimum File Size", "1 B")]);
    list.set(|it| it.fail_commits = true);
    list.run().unwrap_err();
    list.set(|it| it.fail_commits = false);
    list.run().unwrap();
    let listed = list.take_one("success");
    let names = ["remote.host", "remote.port"].map(|it| format!("{}.{it}", remote.scheme()));
    let values =
        listed.values(&["filename", "file.size", "file.permissions", &names[0], &names[1]]);
    assert_eq!(values, format!("a 3 rw-r--r-- 127.0.0.1 {}", remote.port));
    let time = listed.attribute("file.lastModifiedTime").unwrap().parse::<jiff::Timestamp>();
    assert_eq!(time.unwrap().as_second(), LONG_AGO as i64);
    let fetch = remote.start("Fetch", &[]);
    fetch.process(&Vec::from_iter(listed.attributes.iter()), "");
    assert_eq!(fetch.take_texts("success"), ["one"]);

    remote.write("in/late", "same time");
    list.restart().unwrap();
    list.run().unwrap();
    assert_eq!(taken(&list, &["filename"]), ["late"]);
    remote.write("in/a", "longer");
    list.run().unwrap();
    assert_eq!(taken(&list, &["filename", "file.size"]), ["a 6"]);
}

fn more_names_than_memory_holds_are_all_found(mut remote: Remote) {
    // Room for three.
    remote.setup.memory_budget = 3 * 4096;
    let mut expected = Vec::new();
    for number in 0..5 {
        for (directory, name) in
            [("in".into(), format!("{number}f")), (format!("in/{number}"), "f".into())]
        {
            remote.write(&format!("{directory}/{name}"), "text");
            // Too new to be taken without settling.
            let file = File::open(remote.path(&format!("{directory}/{name}"))).unwrap();
            file.set_modified(std::time::SystemTime::now()).unwrap();
            expected.push(format!("{directory} {name}"));
        }
    }
    expected.sort();
    let list = remote.start("List", &[("Search Recursively", "true"), ("Settling Time", "1 ms")]);
    list.run().unwrap();
    assert_eq!(taken(&list, &["path", "filename"]), expected);
}

fn fetch_tells_its_failures_apart(remote: Remote) {
    remote.write("in/secret", "secret");
    remote.set_mode("in/secret", 0);
    remote.write("in/sub/open", "open");
    let fetch = remote.start("Fetch", &[("Remote File", "in/${name}")]);
    for (name, relationship) in
        [("missing", "not.found"), ("sub", "not.found"), ("secret", "permission.denied")]
    {
        let failed = fetch.process(&[("name", name)], "before").take_one(relationship);
        assert_eq!(
            (failed.attribute("fetch.failure.reason"), &*failed.text()),
            (Some(relationship), "before")
        );
        assert!(failed.penalized && failed.attribute("path") == Some("./"));
    }
    let fetched = fetch
        .process(&[("name", "sub/open"), ("fetch.failure.reason", "x")], "")
        .take_one("success");
    let whole = format!("{}.remote.filename", remote.scheme());
    assert_eq!(
        fetched.values(&["path", "filename", &whole, "fetch.failure.reason"]),
        "in/sub open in/sub/open -"
    );
}

fn fetch_moves_a_file_without_losing_another(remote: Remote) {
    let fetch = |content, directory, conflict| {
        remote.write("in/a", content);
        let properties = [
            ("Completion Strategy", "Move File"),
            ("Move Destination Directory", directory),
            ("Create Directory", "true"),
            ("Move Conflict Resolution", conflict),
        ];
        let runner = remote.start("Fetch", &properties);
        assert_eq!(
            runner.process(&[("path", "in"), ("filename", "a")], "").take_texts("success"),
            [content]
        );
        (
            remote.names("in").len(),
            String::from_utf8(remote.read("out/x/y/a")).unwrap(),
            runner.log(),
        )
    };
    assert_eq!(fetch("first", "out/x/y", "FAIL"), (0, "first".into(), String::new()));
    let warning = "'in/a' was fetched but cannot be moved: 'out/x/y/a' exists\n";
    assert_eq!(fetch("second", "out/x/y", "FAIL"), (1, "first".into(), warning.into()));
    assert_eq!(fetch("third", "./in/", "REPLACE"), (1, "first".into(), String::new()));
    assert_eq!(fetch("fourth", "out/x/y", "REPLACE"), (0, "fourth".into(), String::new()));
}

fn put_resolves_conflicts(remote: Remote) {
    for (resolution, relationship, content) in [
        ("NONE", "success", "new"),
        ("REPLACE", "success", "new"),
        ("IGNORE", "success", "old"),
        ("REJECT", "reject", "old"),
        ("FAIL", "failure", "old"),
        ("RENAME", "success", "old"),
    ] {
        remote.write("out/a", "old");
        let put = remote.start("Put", &[("Conflict Resolution", resolution)]);
        put.process(&[("filename", "a")], "new").take_one(relationship);
        assert_eq!(remote.read("out/a"), content.as_bytes(), "{resolution}");
    }
    assert_eq!(
        (remote.names("out"), remote.read("out/1.a")),
        (vec!["1.a".into(), "a".into()], b"new".into())
    );

    let put = remote.start("Put", &[("Remote Path", "${to}")]);
    put.process(&[("to", "in")], "").take_one("reject");
    put.process(&[("to", "in/missing"), ("filename", "a")], "text").take_failure("'in/missing/a'");
    remote.make_directory("in/taken");
    put.process(&[("to", "in"), ("filename", "taken")], "text").take_failure("'in/taken'");
    put.set(|it| it.fail_reads = true);
    put.enqueue(&[("to", "in"), ("filename", "damaged")], &noise(1000));
    put.run().unwrap_err();
    assert_eq!((remote.names("in"), put.queued()), (vec!["taken".into()], 1));
}

fn a_name_that_is_not_one_line_of_text_is_told_of(remote: Remote) {
    // pyftpdlib would send a line break as it is, and so as two lines.
    let split = if remote.program == Program::Pyftpdlib { b"a\rb" } else { b"a\nb" };
    for name in [&b"caf\xe9"[..], split, b"good?"] {
        fs::write(remote.path("in").join(OsStr::from_bytes(name)), "text").unwrap();
    }
    for verb in ["List", "Get"] {
        let runner = remote.start(verb, &[("Settling Time", "0 sec")]);
        runner.run().unwrap();
        assert_eq!(taken(&runner, &["filename"]), ["good?"]);
        assert_eq!(runner.log().matches("is passed over").count(), 2, "{}", runner.log());
    }
}

#[test]
fn put_sets_a_files_time_and_permissions() {
    for program in [Program::OpenSsh, Program::Pyftpdlib] {
        let remote = Remote::new(program, "");
        let properties =
            [("Last Modified Time", "2020-09-13T14:26:40+0200"), ("Permissions", "${mode}")];
        let put = remote.start("Put", &properties);
        put.process(&[("filename", "a"), ("mode", "r--r-----")], "text").take_one("success");
        let file = fs::metadata(remote.path("out/a")).unwrap();
        assert_eq!(
            (file.mtime(), file.mode() & 0o777, put.log()),
            (LONG_AGO as i64, 0o440, String::new())
        );
        put.process(&[("mode", "rwz")], "text").take_failure("Permissions");
    }
}

#[test]
fn a_file_is_replaced_where_the_server_will_not_rename_over_it() {
    let remote =
        Remote::new(Program::OpenSsh, "ForceCommand internal-sftp -P posix-rename,limits,fsync");
    remote.write("out/a", "old");
    let put = remote.start("Put", &[("Remote Owner", "0")]);
    put.process(&[("filename", "a")], noise(100_000)).take_one("success");
    assert!(remote.read("out/a") == noise(100_000));
    assert_has(put.log(), "owner of 'out/a' cannot be set");
}

#[test]
fn text_goes_through_active_connections_with_its_line_ends_converted() {
    let remote = Remote::new(Program::Pyftpdlib, "");
    let modes = [("Transfer Mode", "ASCII"), ("Connection Mode", "Active")];
    remote.start("Put", &modes).process(&[("filename", "a")], "one\r\ntwo\n").take_one("success");
    assert_eq!(remote.read("out/a"), b"one\ntwo\n");
    let fetch = remote.start("Fetch", &modes);
    assert_eq!(
        fetch.process(&[("path", "out"), ("filename", "a")], "").take_texts("success"),
        ["one\ntwo\n"]
    );
}
