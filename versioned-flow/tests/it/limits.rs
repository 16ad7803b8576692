use std::fmt::Write;

use stoplog_versioned_flow::{MAX_FILE_SIZE, write_yaml};

use crate::{ORDERS, read, types};

fn refusal(text: &str) -> String {
    read(text).unwrap_err().list()[0].message.clone()
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let large = format!("{ORDERS}#{}", "x".repeat(MAX_FILE_SIZE.bytes() as usize));
    assert!(refusal(&large).contains("over the limit of 16 MB"));
    for opener in ["[", "{a: ", "[']', ", "- "] {
        assert!(refusal(&opener.repeat(1_000_000)).contains("more than 120 levels"), "{opener}");
    }
    assert!(refusal(&"-\n".repeat(2_000_001)).contains("more than 2000000 keys and values"));
}

#[test]
fn aliases_count_as_what_they_expand_to() {
    let repeated = |value: String| format!("a: &a {value}\nb: [{}]", "*a,".repeat(5000));
    assert!(refusal(&repeated(format!("[{}]", "1,".repeat(5000)))).contains("keys and values"));
    assert!(refusal(&repeated("x".repeat(50_000))).contains("larger than 16 MB"));
    assert!(refusal(&repeated(format!("0.{}", "1".repeat(50_000)))).contains("larger than 16 MB"));
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let pyramid = format!("a0: &a0 x\n{}", String::from_iter((0..9).map(level)));
    assert!(refusal(&pyramid).contains("aliases repeat one another"));
    assert!(refusal("a: &a [*a]").contains("levels deep"));
}

#[test]
fn groups_nest_fifty_deep() {
    let nested = |depth: usize| {
        format!(
            "flowContents: {}{{}}{}",
            "{processGroups: [".repeat(depth - 1),
            "]}".repeat(depth - 1)
        )
    };
    assert_eq!(read(&nested(50)).unwrap().into_components().len(), 50);
    assert!(refusal(&nested(51)).contains("more than 50 groups deep"));
}

fn ring_of_processors(count: usize, referred_to_as: &str) -> String {
    let mut text = "flowContents:\n  processors:\n".to_owned();
    for n in 0..count {
        writeln!(
            text,
            "  - {{name: Step {n}, type: Stamp, properties: {{n: '${{n:plus({n})}}'}}}}"
        )
        .unwrap();
    }
    text.push_str("  connections:\n");
    for n in 0..count {
        let ends = format!("source: Step {n}, destination: {referred_to_as} {}", (n + 1) % count);
        writeln!(text, "  - {{{ends}, selectedRelationships: [success]}}").unwrap();
    }
    text
}

#[test]
fn ten_thousand_processors_are_read_and_written() {
    let flow = read(&ring_of_processors(10_000, "Step")).unwrap();
    assert_eq!(flow.flow_contents.connections.len(), 10_000);
    assert!(read(&write_yaml(&flow, &types::registry())).unwrap() == flow);
}

#[test]
fn ten_thousand_mistakes_make_a_short_report() {
    let mistakes = read(&ring_of_processors(10_000, "Stpe")).unwrap_err();
    assert_eq!(mistakes.list().len(), 1000);
    assert_eq!(mistakes.list()[0].suggestion.as_deref(), Some("did you mean 'Step 1'?"));
    assert!(mistakes.to_string().ends_with("and at least 950 more"));
}

#[test]
fn a_damaged_file_is_read_or_refused_at_a_place_inside_it() {
    const PIECES: [&str; 24] = [
        "", "\n", "\t", " ", ": ", "- ", "? ", "[", "]", "{", "}", ",", "'", "\"", "\\", "#{",
        "|\n", "&a ", "*a ", "<<: ", "é", "\u{2028}", "\u{feff}", "\n...\n",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let mut text = ORDERS.to_owned();
        for _ in 0..rng.usize(1..4) {
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..12));
            text.replace_range(start..end, PIECES[rng.usize(..PIECES.len())]);
        }
        match read(&text) {
            Ok(flow) => assert_eq!(read(&write_yaml(&flow, &types::registry())).unwrap(), flow),
            Err(mistakes) => {
                assert!(mistakes.to_string().contains("flow.yaml:"), "{mistakes}");
                assert!(mistakes.list().iter().all(|it| it.line <= text.split('\n').count()));
            }
        }
    }
}
