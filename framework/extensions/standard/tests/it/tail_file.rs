//! TailFile, on real files.

use std::fs;
use std::io::Write;
use std::time::{Duration, SystemTime};

use stoplog_testing::TestRunner;
use tempfile::TempDir;

use crate::{Pairs, assert_says, logs, start};

/// Each write gets a later time than the last, whatever the file system's clock.
struct Logs(TempDir, std::cell::Cell<SystemTime>);

impl Logs {
    fn new() -> Self {
        Self(TempDir::new().unwrap(), (SystemTime::now() - Duration::from_hours(1)).into())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn append(&self, name: &str, text: &str) {
        let mut file = fs::File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        self.1.update(|time| time + Duration::from_millis(1));
        file.set_modified(self.1.get()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Starts tailing and has a first look. What is written from now on is newer than that.
    fn tail(&self, more: Pairs) -> TestRunner {
        let runner =
            start("TailFile", &[&[("File to Tail", &*self.path("app.log"))], more].concat());
        runner.run().unwrap();
        self.1.set(SystemTime::now().max(self.1.get()));
        runner
    }
}

const ROLLED: (&str, &str) = ("Rolling Filename Pattern", "${filename}.log.*");

fn news(runner: &TestRunner) -> String {
    runner.run().unwrap();
    runner.take_texts("success").join("|")
}

#[test]
fn whole_lines_are_taken_once() {
    let logs = Logs::new();
    let mut runner = logs.tail(&[]);
    logs.append("app.log", "one\ntwo\r");
    runner.run().unwrap();
    let output = runner.take_one("success");
    assert_eq!(output.values(&["filename", "mime.type"]), "app.0-4.log text/plain");
    assert_eq!(output.attribute("tailfile.original.path"), Some(&*logs.path("app.log")));
    logs.append("app.log", "\nthree\nfo");
    runner.set(|it| it.fail_commits = true);
    assert!(runner.trigger().is_err());
    runner.set(|it| it.fail_commits = false);
    runner.restart().unwrap();
    assert_eq!([news(&runner), news(&runner)], ["two\r\nthree\n", ""]);
}

#[test]
fn a_backlog_comes_in_pieces_that_the_node_takes() {
    let (logs, mut setup) = (Logs::new(), stoplog_testing::Setup::default());
    setup.limits.total = Some(2000);
    logs.append("app.log", &("123456\n".repeat(200) + &"x".repeat(1500) + "\n"));
    let runner = crate::start_in(&setup, "TailFile", &[("Files to Tail", &logs.path("app.log"))]);
    assert_eq!(Vec::from_iter(news(&runner).split('|').map(str::len)), [994, 406, 1000, 501]);
}

#[test]
fn the_first_run_begins_where_it_is_told() {
    let begun = |position| {
        let logs = Logs::new();
        for it in
            [("app.log.2", "a\n"), ("app.log.1", "b"), ("app.log.3.gz", "z\n"), ("app.log", "c\nd")]
        {
            logs.append(it.0, it.1);
        }
        let runner = logs.tail(&[ROLLED, ("Initial Start Position", position)]);
        logs.append("app.log", "\n");
        news(&runner)
    };
    assert_eq!(
        ["Beginning of Time", "Beginning of File", "Current Time"].map(begun),
        ["a\n|b|c\n|d\n", "c\n|d\n", "d\n"]
    );
}

#[test]
fn a_renamed_file_is_followed_until_its_successor_has_content() {
    let logs = Logs::new();
    logs.append("app.log", "head\n");
    let runner = logs.tail(&[]);
    logs.rename("app.log", "anything");
    logs.append("app.log", "");
    logs.append("anything", "late\nla");
    assert_eq!(news(&runner), "head\n|late\n");
    logs.append("anything", "st");
    logs.append("app.log", "head\nnew\n");
    assert_eq!(news(&runner), "last|head\nnew\n");
}

#[test]
fn a_truncation_with_no_copy_is_reported() {
    let files = Logs::new();
    files.append("app.log", "old\n");
    let runner = files.tail(&[]);
    fs::write(files.path("app.log"), "a longer line\n").unwrap();
    assert_eq!(news(&runner), "old\n|a longer line\n");
    assert_says(&logs(&runner)[0], "was truncated or replaced");
}

#[test]
fn any_mix_of_rotations_and_restarts_gives_every_line_once_and_in_order() {
    for seed in 0..20 {
        let (logs, mut random) = (Logs::new(), fastrand::Rng::with_seed(seed));
        logs.append("app.log", "");
        let (mut runner, mut written, mut read, mut rolled) =
            (logs.tail(&[ROLLED][..seed as usize % 2]), String::new(), String::new(), 0);
        for step in 0..60 {
            match random.u8(..8) {
                way @ (0 | 1) => {
                    (1..=rolled).rev().for_each(|it| {
                        logs.rename(&format!("app.log.{it}"), &format!("app.log.{}", it + 1))
                    });
                    rolled += 1;
                    if way == 0 {
                        logs.rename("app.log", "app.log.1");
                    } else {
                        logs.append(
                            "app.log.1",
                            &fs::read_to_string(logs.path("app.log")).unwrap(),
                        );
                    }
                    fs::write(logs.path("app.log"), "").unwrap();
                    logs.append("app.log", "");
                }
                2 => runner.restart().unwrap(),
                3 => read += &news(&runner).replace('|', ""),
                _ => {
                    written += &format!("line {step}\n");
                    logs.append("app.log", &format!("line {step}\n"));
                }
            }
        }
        assert_eq!(read + &news(&runner).replace('|', ""), written, "seed {seed}");
    }
}

#[test]
fn many_files_are_found_and_forgotten() {
    let (logs, setup) = (Logs::new(), stoplog_testing::Setup::default());
    logs.append("a.log", "a\n");
    logs.append("notes.txt", "no\n");
    let properties = [
        ("Tailing Mode", "Multiple files"),
        ("Base Directory", &logs.path("")),
        ("Files to Tail", r".*\.log"),
        ("Lookup Frequency", "0 sec"),
    ];
    let runner = crate::start_in(&setup, "TailFile", &properties);
    assert_eq!(news(&runner), "a\n");
    logs.append("b.log", "b\n");
    assert_eq!(news(&runner), "b\n");
    for name in ["a.log", "b.log"] {
        fs::remove_file(logs.path(name)).unwrap();
    }
    assert_eq!([news(&runner), news(&runner)], ["", ""]);
    assert!(setup.state_size() < 10);
}

#[test]
fn a_stranger_with_the_inode_of_the_log_is_not_read() {
    let files = Logs::new();
    files.append("app.log", "old\n");
    let runner = files.tail(&[]);
    files.rename("app.log", "auth.log");
    fs::write(files.path("auth.log"), "").unwrap();
    files.append("auth.log", "secret\n");
    files.append("app.log", "new\n");
    assert_eq!(news(&runner), "old\n|new\n");
    assert_says(&logs(&runner)[0], "may be missing");
}

#[test]
fn a_renamed_file_is_finished_although_the_pattern_misses_it() {
    let logs = Logs::new();
    logs.append("app.log", "one\n");
    let runner = logs.tail(&[ROLLED]);
    logs.append("app.log", "two\n");
    logs.rename("app.log", "app.old");
    logs.append("app.log", "three\n");
    assert_eq!(news(&runner), "one\n|two\n|three\n");
}

#[test]
fn one_run_of_a_slow_schedule_catches_up_with_every_rotation() {
    let logs = Logs::new();
    let runner = logs.tail(&[]);
    for (name, text) in [
        ("app.log-20260130", "a\n"),
        ("app.log-20260131", "b\n"),
        ("app.log.lock", "no\n"),
        ("app.log", "c\n"),
    ] {
        logs.append(name, text);
    }
    runner.run_once().unwrap();
    assert_eq!(runner.take_texts("success"), ["a\n", "b\n", "c\n"]);
}

#[test]
fn a_rolled_file_is_given_time_to_grow() {
    let logs = Logs::new();
    logs.append("app.log", "one\n");
    let runner = logs.tail(&[("Post-Rollover Tail Period", "1 day")]);
    logs.rename("app.log", "app.log.1");
    logs.append("app.log", "new\n");
    assert_eq!(news(&runner), "one\n");
    logs.append("app.log.1", "two\n");
    assert_eq!(news(&runner), "two\n");
}
