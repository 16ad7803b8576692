use crate::{Pairs, start, try_start};

const ENTIRE: (&str, &str) = ("Evaluation Mode", "Entire text");

fn replaced(properties: Pairs, content: &str) -> String {
    let attributes = [("path", r"C:\new\$1"), ("dot", r".\E"), ("who", "Zoë")];
    start("ReplaceText", properties)
        .process(&attributes, content)
        .take_one("success")
        .text()
        .into_owned()
}

fn regex(search: &str, replacement: &str, content: &str) -> String {
    replaced(&[("Regular Expression", search), ("Replacement Value", replacement)], content)
}

#[test]
fn the_defaults_change_nothing() {
    for content in ["", "a", "\u{feff}a\r\n\r\nb\rc\n"] {
        assert_eq!([replaced(&[], content), replaced(&[ENTIRE], content)], [content; 2]);
    }
}

#[test]
fn groups_dollars_and_backslashes_mean_what_they_do_in_nifi() {
    assert_eq!(regex(r"(\w)(\d)?", "[$2$1$0]", "a1 b"), "[1aa1] [bb]");
    assert_eq!(regex("(a)", r"$12 $2 \$1 \\ \n $", "a"), r"a2 $2 $1 \ n $");
    assert_eq!(regex("(a)", r"$x $1 \n", "a"), r"$x $1 \n");
    assert_eq!(regex("a*", "-", "baa"), "-b--");
}

#[test]
fn expressions_read_groups_and_their_results_are_only_text() {
    let date = "$1,${ '$2':toDate('ddMMMyyyy'):format('yyyy/MM/dd') }";
    assert_eq!(
        regex(r"(.*?),(\d+.*)", date, "a,10may2004\r\nb,01jun2005"),
        "a,2004/05/10\r\nb,2005/06/01"
    );
    assert_eq!(regex("(x)", "${path}$1", "x"), r"C:\new\$1x");
    assert_eq!(regex("${dot}+", "!", r"a\E .\EE"), r"a\E !");
    let runner = start(
        "ReplaceText",
        &[("Search Value", r"(\w+)"), ("Replacement Value", "${'$1':toDate('yyyy')}")],
    );
    assert_eq!(runner.process(&[], "2020\nnever").take_failure("line 2: ").text(), "2020\nnever");
}

#[test]
fn each_strategy_works_by_line_and_on_the_whole() {
    let cases: [(&str, Pairs, [&str; 2]); 6] = [
        ("Prepend", &[("Replacement Value", ">")], [">a.\r\n>${who}", ">a.\r\n${who}"]),
        ("Append", &[("Replacement Value", "$1")], ["a.$1\r\n${who}$1", "a.\r\n${who}$1"]),
        (
            "Surround",
            &[("Text to Prepend", "<"), ("Text to Append", ">")],
            ["<a.>\r\n<${who}>", "<a.\r\n${who}>"],
        ),
        ("Always Replace", &[("Replacement Value", "${who}")], ["Zoë\r\nZoë", "Zoë"]),
        (
            "Literal Replace",
            &[("Search Value", "."), ("Replacement Value", r"\")],
            ["a\\\r\n${who}"; 2],
        ),
        ("Substitute Variables", &[], ["a.\r\nZoë"; 2]),
    ];
    for (strategy, more, expected) in cases {
        let by = |mode| {
            replaced(
                &[&[("Replacement Strategy", strategy), ("Evaluation Mode", mode)], more].concat(),
                "a.\r\n${who}",
            )
        };
        assert_eq!(["Line-by-Line", "Entire text"].map(by), expected, "{strategy}");
    }
    let odd = "$${who} ${none} ${none:-x} ${who";
    assert_eq!(
        replaced(&[("Replacement Strategy", "Substitute Variables")], odd),
        "${who} ${none} x ${who"
    );
}

#[test]
fn only_the_chosen_lines_change() {
    let chosen = |lines| {
        let properties = [
            ("Search Value", "x"),
            ("Replacement Value", "o"),
            ("Line-by-Line Evaluation Mode", lines),
        ];
        [replaced(&properties, "x\nx\nx\n"), replaced(&properties, "x")].concat().replace('\n', "")
    };
    let modes = ["All", "First-Line", "Last-Line", "Except-First-Line", "Except-Last-Line"];
    assert_eq!(modes.map(chosen), ["oooo", "oxxo", "xxoo", "xoox", "ooxx"]);
}

#[test]
fn bytes_that_are_not_utf8_come_through() {
    let runner = start(
        "ReplaceText",
        &[("Search Value", "(.*),(.*)"), ("Replacement Value", "$2é$1"), ENTIRE],
    );
    let (left, right) = (&b"caf\xe9"[..], ["\u{10fe41}".as_bytes(), b"\xff\xf0\x9f"].concat());
    let output = runner.process(&[], [left, b",", &right].concat()).take_one("success");
    assert_eq!(output.content, [&right, "é".as_bytes(), left].concat());
}

#[test]
fn only_what_must_be_buffered_has_a_limit() {
    let small = ("Maximum Buffer Size", "10 B");
    assert_eq!(replaced(&[small], &"short\n".repeat(1000)).len(), 6000);
    assert_eq!(
        replaced(&[small, ENTIRE, ("Replacement Strategy", "Append")], &"x".repeat(5000)).len(),
        5002
    );
    start("ReplaceText", &[small])
        .process(&[], "ok\nrather too long\n")
        .take_failure("line 2 has 16 bytes");
    start("ReplaceText", &[small, ENTIRE])
        .process(&[], "a\n".repeat(6))
        .take_failure("the content has 12 bytes");
    assert!(try_start("ReplaceText", &[("Search Value", "(")]).is_err());
}

#[test]
fn a_fault_of_the_node_is_not_the_flowfiles() {
    let runner = start("ReplaceText", &[]);
    runner.enqueue(&[], b"a\nb\n");
    runner.set(|it| it.fail_writes = Some(std::io::ErrorKind::StorageFull));
    assert!(runner.trigger().is_err() && runner.queued() == 1);
}

#[test]
fn a_byte_order_mark_never_ends_up_inside_the_text() {
    let marked = "\u{feff}a,b\r\n";
    assert_eq!(regex("^(.*),(.*)$", "$2,$1", marked), "\u{feff}b,a\r\n");
    assert_eq!(regex("^a", "x", marked), "\u{feff}x,b\r\n");
    assert_eq!(regex("(.+)", "[$1]", marked), "[a,b]\r\n");
    for removal in [r"\uFEFF", r"[^\x00-\x7F]"] {
        assert_eq!(regex(removal, "", marked), "a,b\r\n");
    }
    let with = |strategy, more| {
        replaced(&[("Replacement Strategy", strategy), ("Replacement Value", "x"), more], marked)
    };
    assert_eq!(
        [with("Prepend", ENTIRE), with("Always Replace", ENTIRE)],
        ["\u{feff}xa,b\r\n", "x"]
    );
    assert_eq!(
        with("Always Replace", ("Line-by-Line Evaluation Mode", "Except-First-Line")),
        marked
    );
}

#[test]
fn a_search_is_judged_by_its_strategy() {
    let starts = |strategy, search| {
        try_start("ReplaceText", &[("Replacement Strategy", strategy), ("Search Value", search)])
            .is_ok()
    };
    assert!(starts("Literal Replace", "(") && !starts("Regex Replace", "("));
    assert!(!starts("Literal Replace", "") && !starts("Surround", "a"));
}
