use crate::{Pairs, start, try_start};

fn split(properties: Pairs, content: &str) -> Vec<String> {
    start("SplitText", properties).process(&[], content).take_texts("splits")
}

const TWO: (&str, &str) = ("Line Split Count", "2");

#[test]
fn fragments_have_nifis_attributes_and_copy_nothing() {
    let runner = start("SplitText", &[TWO]);
    let splits = runner.process(&[("filename", "f")], "a\r\nb\r\n\n\nc\n\nd").take("splits");
    let names = [
        "fragment.index",
        "fragment.count",
        "fragment.size",
        "text.line.count",
        "segment.original.filename",
    ];
    let shown = splits.iter().map(|it| format!("{:?} {}", it.text(), it.values(&names)));
    assert_eq!(
        Vec::from_iter(shown),
        [r#""a\r\nb" 1 3 4 2 f"#, r#""c" 2 3 1 1 f"#, r#""d" 3 3 1 1 f"#]
    );
    let totals = ["fragment.identifier", "fragment.count"];
    assert_eq!(runner.take_one("original").values(&totals), splits[0].values(&totals));
    assert_eq!(runner.observed().bytes_written, 0);
    assert_eq!(runner.process(&[], "").take_one("original").attribute("fragment.count"), Some("0"));
}

#[test]
fn a_header_is_repeated_and_counts_towards_the_size() {
    let header = ("Header Line Count", "1");
    assert_eq!(split(&[TWO, header], "h\na\nb\n\n\nc\n"), ["h\na\nb", "h", "h\nc"]);
    assert_eq!(split(&[TWO, header], "h\r\n"), ["h"]);
    assert_eq!(
        split(&[TWO, ("Header Line Marker Characters", "#")], "\u{feff}#1\n#2\na\n#b\nc"),
        ["\u{feff}#1\n#2\na\n#b", "\u{feff}#1\n#2\nc"]
    );
    let sized = [("Line Split Count", "0"), ("Maximum Fragment Size", "6 B"), header];
    assert_eq!(
        split(&sized, "h\na\nb\nc\nvery long\nd\n"),
        ["h\na\nb", "h\nc", "h\nvery long", "h\nd"]
    );
    start("SplitText", &[TWO, ("Header Line Count", "3")])
        .process(&[], "a\nb")
        .take_failure("there are only 2");
    assert!(try_start("SplitText", &[("Line Split Count", "0")]).is_err());
}

#[test]
fn a_long_split_takes_many_commits_and_survives_restarts_and_failures() {
    let mut random = fastrand::Rng::with_seed(1);
    let body: String =
        (0..9000).map(|it| format!("{it}{}", ["\n", "\r\n", "\n\n"][random.usize(..3)])).collect();
    for (header, full_at) in [("", 150), ("h\n", 150), ("h\n", 5000)] {
        let lines = header.lines().count().to_string();
        let mut runner = start(
            "SplitText",
            &[TWO, ("Remove Trailing Newlines", "false"), ("Header Line Count", &lines)],
        );
        runner.set(|it| it.full_at = full_at);
        runner.enqueue(&[], format!("{header}{body}").as_bytes());
        runner.enqueue(&[], format!("{header}next").as_bytes());
        while runner.queued() > 0 {
            runner.set(|it| it.fail_commits = random.u8(..4) == 0);
            let _ = runner.trigger();
            runner.restart().unwrap();
        }
        let splits = runner.take("splits");
        let joined: String =
            splits.iter().map(|it| it.text().strip_prefix(header).unwrap().to_owned()).collect();
        assert_eq!(joined, format!("{body}next"));
        let (identifier, count) = (splits[0].values(&["fragment.identifier"]), splits.len() - 1);
        for (split, index) in splits[..count].iter().zip(1..) {
            let names = [
                "fragment.identifier",
                "fragment.index",
                "fragment.count",
                "stoplog.split.progress",
            ];
            assert_eq!(split.values(&names), format!("{identifier} {index} {count} -"));
        }
        assert_eq!(runner.take("original")[0].attribute("stoplog.split.progress"), None);
        assert!(runner.observed().commits.iter().all(|count| *count <= full_at));
    }
}

#[test]
fn a_long_split_does_not_wait_for_the_schedule() {
    let runner = start("SplitText", &[("Line Split Count", "1")]);
    runner.set(|it| it.full_at = 10);
    runner.enqueue(&[], "a\n".repeat(250).as_bytes());
    runner.enqueue(&[], b"next");
    runner.run_once().unwrap();
    assert_eq!((runner.take("splits").len(), runner.queued()), (250, 1));
}
