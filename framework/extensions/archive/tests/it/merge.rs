use stoplog_testing::TestRunner;

use crate::{Pairs, start, try_start};

/// Each word is a FlowFile's content, and its first letter is the attribute `group`.
fn merged(runner: &TestRunner, words: &str) -> Vec<String> {
    words
        .split_whitespace()
        .for_each(|word| runner.enqueue(&[("group", &word[..1])], word.as_bytes()));
    runner.run().unwrap();
    runner
        .take("merged")
        .iter()
        .map(|it| format!("{} {}", it.text(), &it.values(&["merge.reason"])[..5]))
        .collect()
}

fn merge(properties: Pairs) -> TestRunner {
    start("MergeContent", properties)
}

#[test]
fn a_bin_is_merged_with_delimiters_and_its_attributes() {
    for (strategy, only) in
        [("Keep Only Common Attributes", "-"), ("Keep All Unique Attributes", "one")]
    {
        let delimiters = [
            ("Delimiter Strategy", "Text"),
            ("Header File", "[${n}:"),
            ("Demarcator", ","),
            ("Footer", "]"),
        ];
        let runner = merge(&[&delimiters[..], &[("Attribute Strategy", strategy)]].concat());
        runner.enqueue(&[("n", "1"), ("same", "s"), ("only", "one"), ("mime.type", "a/b")], b"a");
        let output = runner
            .process(&[("n", "2"), ("same", "s"), ("mime.type", "a/b")], "b")
            .take_one("merged");
        assert_eq!(output.text(), "[1:a,b]");
        assert_eq!(
            output.values(&["n", "same", "only", "merge.count", "mime.type"]),
            format!("- s {only} 2 a/b")
        );
        let originals = runner.take("original");
        assert!(
            originals.len() == 2
                && originals
                    .iter()
                    .all(|it| it.attribute("merge.uuid") == output.attribute("uuid"))
        );
    }
}

#[test]
fn bins_close_by_their_limits() {
    let counted = merge(&[("Minimum Number of Entries", "2"), ("Maximum Number of Entries", "3")]);
    assert_eq!(merged(&counted, "a b c d"), ["abc MAX_E"]);
    assert_eq!((counted.queued(), counted.observed().alarm), (1, None));
    assert_eq!(merged(&counted, "e"), ["de MIN_T"]);
    assert_eq!(
        merged(&merge(&[("Maximum Group Size", "4 B")]), "aa b cc enormous d"),
        ["aab MAX_B", "enormous MAX_B", "ccd MIN_T"]
    );
    let grouped = [
        ("Correlation Attribute Name", "group"),
        ("Minimum Number of Entries", "3"),
        ("Maximum number of Bins", "2"),
    ];
    assert_eq!(merged(&merge(&grouped), "a1 b1 a2 c1 b2 b3"), ["a1a2 BIN_M", "b1b2b3 MIN_T"]);
    assert!(try_start("MergeContent", &[("Minimum Number of Entries", "1001")]).is_err());
}

#[test]
fn a_flowfile_can_end_its_bin() {
    let ended = |place| {
        let runner = merge(&[
            ("Bin Termination Check", "${group:equals('X')}"),
            ("FlowFile Insertion Strategy", place),
        ]);
        merged(&runner, "a X b").join(", ")
    };
    let expected = ["aX BIN_T, b MIN_T", "a BIN_T, Xb MIN_T", "a BIN_T, X BIN_T, b MIN_T"];
    assert_eq!(["Last in Bin", "First in New Bin", "Isolated"].map(ended), expected);
}

#[test]
fn age_and_memory_close_a_bin_that_is_not_full() {
    let never = ("Minimum Number of Entries", "100");
    let patient = merge(&[never, ("Max Bin Age", "1 hour")]);
    assert!(
        merged(&patient, "a b").is_empty()
            && patient.observed().alarm > Some(stoplog_api::now() + 3_000_000)
    );
    patient.set(|it| it.most_held = 2);
    assert_eq!(merged(&patient, "c"), ["abc BIN_M"]);
    let hasty = merge(&[never, ("Max Bin Age", "20 ms")]);
    hasty.enqueue(&[], b"a");
    hasty.wait_until(|seen| hasty.trigger().is_ok() && !seen.commits.is_empty());
    assert_eq!(hasty.take_one("merged").attribute("merge.reason"), Some("TIMEOUT"));
}

#[test]
fn a_stop_or_a_failure_loses_nothing() {
    let mut runner = merge(&[("Minimum Number of Entries", "3"), ("Merge Format", "ZIP")]);
    assert!(merged(&runner, "a b").is_empty());
    runner.restart().unwrap();
    runner.enqueue(&[], b"c");
    runner.set(|it| it.fail_writes = Some(std::io::ErrorKind::StorageFull));
    assert!(runner.trigger().is_err() && runner.queued() == 3);
    runner.set(|it| it.fail_writes = None);
    runner.run().unwrap();
    assert_eq!(runner.take_texts("original"), ["a", "b", "c"]);
}

#[test]
fn fragments_are_joined_in_order_or_not_at_all() {
    let runner = merge(&[
        ("Merge Strategy", "Defragment"),
        ("Maximum Number of Entries", "1"),
        ("Maximum Number of Bins", "2"),
    ]);
    let send = |set: &str, index: &str, count: Option<&str>| {
        let attributes = [
            ("fragment.identifier", set),
            ("fragment.index", index),
            ("segment.original.filename", "whole"),
        ];
        let attributes =
            Vec::from_iter(attributes.into_iter().chain(count.map(|it| ("fragment.count", it))));
        runner.process(&attributes, format!("{set}{index} "))
    };
    let reasons = || {
        Vec::from_iter(
            runner.take("failure").iter().map(|it| it.values(&["stoplog.failure.reason"])),
        )
    };
    send("a", "10", None);
    send("b", "1", Some("2"));
    send("a", "2", Some("3"));
    let output = send("a", "9", None).take_one("merged");
    assert_eq!((&*output.text(), output.attribute("filename")), ("a2 a9 a10 ", Some("whole")));
    send("b", "1", Some("2"));
    assert_eq!(reasons(), ["there are two fragments with the index 1"; 2]);
    for set in ["c", "d", "e"] {
        send(set, "1", Some("2"));
    }
    assert_eq!(
        reasons(),
        ["1 of 2 fragments were there when the 'Maximum Number of Bins' was reached"]
    );
    send("d", "x", None).take_failure("'fragment.index' is not a whole number");
}

#[test]
fn properties_that_contradict_each_other_are_refused() {
    let refusal = |properties| try_start("MergeContent", properties).err().unwrap().to_string();
    let sizes = [("Minimum Group Size", "2 KB"), ("Maximum Group Size", "900 B")];
    assert!(refusal(&sizes).contains("less than 'Minimum Group Size'"));
    assert!(refusal(&[("Demarcator File", "\n")]).contains("set 'Delimiter Strategy'"));
    start("MergeContent", &[("Demarcator", "\n"), ("Delimiter Strategy", "Do Not Use Delimiters")]);
}

#[test]
fn fragments_are_ordered_by_number() {
    let runner = merge(&[("Merge Strategy", "Defragment")]);
    for index in ["10", "9", "11"] {
        let place =
            [("fragment.identifier", "a"), ("fragment.count", "3"), ("fragment.index", index)];
        runner.process(&place, format!("{index},"));
    }
    assert_eq!(runner.take_texts("merged"), ["9,10,11,"]);
}
