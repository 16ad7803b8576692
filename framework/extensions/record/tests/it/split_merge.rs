use crate::*;

fn numbers(count: usize) -> String {
    (0..count).fold("n,pad\n".to_owned(), |csv, n| csv + &format!("{n},{:x<40}\n", ""))
}

fn texts(outputs: &[Output]) -> Vec<String> {
    outputs.iter().map(text).collect()
}

#[test]
fn splits_have_their_records_and_fragment_attributes() {
    let runner = start("SplitRecord", (CSV_IN, JSON_OUT), &[("Records Per Split", "${size}")]);
    runner.enqueue(&[("size", "2"), ("filename", "in.csv")], b"a\n1\n2\n3\n");
    runner.run().unwrap();
    let (splits, original) = (runner.take("splits"), runner.take("original").remove(0));
    assert_eq!(texts(&splits), [r#"[{"a":1},{"a":2}]"#, r#"[{"a":3}]"#]);
    let names = ["fragment.index", "fragment.count", "record.count", "segment.original.filename"];
    assert_eq!(names.map(|name| splits[1].attribute(name).unwrap()), ["1", "2", "1", "in.csv"]);
    assert_eq!(
        splits[0].attribute("fragment.identifier").unwrap(),
        original.attribute("fragment.identifier").unwrap()
    );

    runner.enqueue(&[("size", "1")], b"a\n1\n2\n");
    runner.run().unwrap();
    assert_eq!(texts(&runner.take("splits")), [r#"{"a":1}"#, r#"{"a":2}"#]);
}

#[test]
fn a_long_split_goes_on_through_commits_failures_and_restarts() {
    let mut runner = start("SplitRecord", (CSV_IN, CSV_OUT), &[("Records Per Split", "2")]);
    runner.set(|it| it.full_at = 10);
    runner.enqueue(&[], numbers(11_999).as_bytes());
    (0..2).for_each(|_| runner.trigger().unwrap());
    runner.set(|it| it.fail_commits = true);
    runner.trigger().unwrap_err();
    runner.set(|it| it.fail_commits = false);
    runner.trigger().unwrap();
    runner.restart().unwrap();
    runner.run().unwrap();
    let splits = runner.take("splits");
    let rows: String =
        splits.iter().map(|split| text(split)["n,pad\n".len()..].to_owned()).collect();
    assert!(format!("n,pad\n{rows}") == numbers(11_999));
    assert_eq!(splits[5999].attribute("fragment.index"), Some("5999"));
    assert_eq!(splits[0].attribute("fragment.count"), Some("6000"));
    assert_eq!((runner.observed().commits, runner.take("original").len()), (vec![1001; 6], 1));
}

#[test]
fn a_bad_record_at_the_end_leaves_no_split() {
    let schema = schema(r#"{"name":"n","type":"int"}"#);
    let writer = ("AvroRecordSetWriter", &[BY_TEXT, ("Schema Text", &schema)][..]);
    let runner = start("SplitRecord", (CSV_IN, writer), &[("Records Per Split", "1")]);
    for count in [3, 3000] {
        let cause = format!("line {}: field 'n': it has no value", count + 2);
        assert_fails(outcome(&runner, (numbers(count) + ",x\n").as_bytes(), "splits"), &cause);
    }
}

#[test]
fn bins_are_by_schema_and_correlation_and_count_records() {
    let properties = [
        ("min-records", "3"),
        ("max-records", "4"),
        ("correlation-attribute-name", "shop"),
        ("Attribute Strategy", "Keep All Unique Attributes"),
    ];
    let runner = start("MergeRecord", (CSV_IN, CSV_OUT), &properties);
    runner.enqueue(&[("shop", "x"), ("once", "1"), ("both", "1")], b"a\n1\n2\n");
    runner.enqueue(&[("shop", "y")], b"a\n8\n");
    runner.enqueue(&[("shop", "x")], b"b\n9\n");
    runner.enqueue(&[("shop", "x")], b"a\n1,2\n");
    runner.enqueue(&[("shop", "x"), ("both", "2")], b"a\n3\n");
    runner.run().unwrap();
    let [merged] = &runner.take("merged")[..] else { panic!() };
    assert_eq!(text(merged), "a\n1\n2\n3\n");
    let names = ["record.count", "merge.count", "mime.type", "once", "both"];
    assert_eq!(
        names.map(|name| merged.attribute(name)),
        [Some("3"), Some("2"), Some("text/csv"), Some("1"), None]
    );
    assert_eq!(runner.take("original")[1].attribute("merge.uuid"), merged.attribute("uuid"));
    assert_eq!((texts(&runner.take("failure")), runner.queued()), (vec!["a\n1,2\n".to_owned()], 2));
}

#[test]
fn fragments_are_merged_in_order_and_keep_all_their_fields() {
    let runner = start(
        "MergeRecord",
        (JSON_IN, AVRO_OUT),
        &[("merge-strategy", "Defragment"), ("max.bin.count", "1")],
    );
    for (identifier, index, json) in
        [("lost", "0", "{}"), ("f", "1", r#"{"a":"007","b":1.5}"#), ("f", "0", r#"{"a":7}"#)]
    {
        runner.enqueue(
            &[
                ("fragment.identifier", identifier),
                ("fragment.index", index),
                ("fragment.count", "2"),
            ],
            json.as_bytes(),
        );
    }
    runner.run().unwrap();
    let merged = convert(AVRO_IN, JSON_OUT, &runner.take("merged")[0].content);
    assert_eq!(merged.unwrap(), r#"[{"a":7,"b":null},{"a":"007","b":1.5}]"#);
    let failed = runner.take("failure").remove(0);
    assert_eq!(
        failed.attribute("stoplog.failure.reason"),
        Some("the bin was closed with 1 of 2 fragments")
    );
}

#[test]
fn a_fragment_that_came_twice_does_not_stand_in_for_another() {
    let runner = start("MergeRecord", (CSV_IN, CSV_OUT), &[("merge-strategy", "Defragment")]);
    let fragment = [("fragment.identifier", "f"), ("fragment.index", "0"), ("fragment.count", "2")];
    (0..2).for_each(|_| runner.enqueue(&fragment, b"a\n1\n"));
    runner.run().unwrap();
    let failed = runner.take("failure");
    assert_eq!(
        failed[1].attribute("stoplog.failure.reason"),
        Some("two fragments have the index 0")
    );
}
