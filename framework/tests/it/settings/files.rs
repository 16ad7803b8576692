//! Properties files as people save them, and their mistakes.

use stoplog_api::{DataSize, TimePeriod};
use stoplog_framework::Settings;

use super::read;

const CLEAN: &str = "\
nifi.queue.backpressure.size=10 MB
# Größe
nifi.administrative.yield.duration=45 sec
nifi.flowcontroller.autoResumeState=false
nifi.ui.banner.text=Münster
nifi.content.repository.directory.default=/d\\u00e9p\\u00f4t
";

fn values(settings: &Settings) -> Vec<Option<String>> {
    settings.list().map(|setting| setting.value).collect()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_settings() {
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean.back_pressure_size, DataSize::from_mb(10));
    assert_eq!(clean.administrative_yield, TimePeriod::from_secs(45));
    assert_eq!((clean.auto_resume, clean.content_path()), (false, "/dépôt".into()));
    let marked = format!("\u{feff}{CLEAN}");
    let texts = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\u{a0}\n"),
        CLEAN.replace('=', " : ").replace("nifi.", "  nifi."),
        CLEAN.replace("10 MB", "10mb").replace("45 sec", "45 Secs").replace("false", "FALSE"),
        CLEAN.replace("10 MB", "10 \\\n    Mb").replace("\\u00e9", "é"),
        format!("{}\\", CLEAN.trim_end()),
        format!("nifi.queue.backpressure.size=\n{CLEAN}{CLEAN}"),
    ];
    let latin_1 = Vec::from_iter(CLEAN.chars().map(|c| c as u8));
    let utf_16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    for file in texts.map(String::into_bytes).into_iter().chain([marked.into(), latin_1, utf_16]) {
        assert_eq!(values(&read(&file).unwrap()), values(&clean), "{}", file.escape_ascii());
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let cases: [(&[u8], &str); 13] = [
        (b"nifi.queue.backpressure.size=10", "nifi.queue.backpressure.size: \"10\""),
        (b"nifi.queue.backpressure.count=10,000", "not a whole number"),
        (b"nifi.content.repository.always.sync=yes", "neither true nor false"),
        (b"nifi.flowfile.repository.directory=/d\xe9p\xf4t", "save the file as UTF-8"),
        (b"nifi.flowfile.repository.directory=D:\\nifi", "a backslash is written \\\\"),
        (b"nifi.flowfile.repository.directory=D:\\users", "a backslash is written \\\\"),
        (b"nifi.flowfile.repository.directory=${HOME}/ff", "placeholder"),
        (b"nifi.flowfile.repository.directory=\"/ff\"", "without quotes"),
        (b"nifi.bored.yield.duration=2 sec", "another value at n.properties:1"),
        (b"stoplog.memory.bugdet=1 GB", "did you mean stoplog.memory.budget?"),
        (b"stoplog.memory.budget=1 KB", "less than 1 MB"),
        (b"stoplog.flowfile.max.attributes.size=200 MB", "at least twice"),
        (b"nifi.content.repository.directory.default=./flowfile_repository/", "also the FlowFile"),
    ];
    for (line, expected) in cases {
        let error = read([b"nifi.bored.yield.duration=1 sec\n", line].concat()).unwrap_err();
        assert!(error.starts_with("n.properties:2: ") && error.contains(expected), "{error}");
    }
    assert!(read("flowContents:\n  name: x").unwrap_err().contains("none of its keys"));
    assert_eq!(values(&read("# empty").unwrap()), values(&Settings::new("")));
}

#[test]
fn an_override_wins_and_a_blank_one_restores_the_default() {
    let mut settings = read(CLEAN).unwrap();
    settings.set("nifi.queue.backpressure.size", "2 MB", "--set").unwrap();
    settings.set("nifi.flowcontroller.autoResumeState", " ", "--set").unwrap();
    assert_eq!((settings.back_pressure_size, settings.auto_resume), (DataSize::from_mb(2), true));
    let sources = Vec::from_iter(settings.list().filter_map(|setting| setting.source));
    assert_eq!(sources, ["n.properties:6", "--set", "n.properties:3"]);
}

#[test]
fn what_is_shown_of_a_default_reads_back_the_same() {
    let defaults = Settings::new("");
    let lines = defaults.list().map(|it| format!("{}={}\n", it.key, it.value.unwrap_or_default()));
    assert_eq!(values(&read(lines.collect::<String>()).unwrap()), values(&defaults));
}
