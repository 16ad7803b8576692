//! ExecuteStreamCommand, with the programs that every Unix has.

use stoplog_api::ProcessError;
use stoplog_testing::TestRunner;

use crate::{Pairs, assert_says, logs, noise, start};

fn command(program: &str, arguments: &str, more: Pairs) -> TestRunner {
    start(
        "ExecuteStreamCommand",
        &[&[("Command Path", program), ("Command Arguments", arguments)], more].concat(),
    )
}

#[test]
fn content_larger_than_the_pipes_streams_through() {
    let (runner, content) =
        (command("sh", "-c;tee /dev/stderr", &[("Output MIME Type", "a/b")]), noise(1 << 20));
    let output = runner.process(&[], &content).take_one("output stream");
    assert!(output.content == content && runner.take_one("original").content == content);
    assert_eq!(output.values(&["execution.status", "execution.command", "mime.type"]), "0 sh a/b");
    assert!((4000..=12_000).contains(&output.attribute("execution.error").unwrap().len()));
    assert_eq!(
        command("head", "-c;2", &[]).process(&[], &content).take_one("output stream").content,
        content[..2]
    );
}

#[test]
fn an_attribute_is_never_more_than_one_argument() {
    let value = "a;b \"c\" $(echo d) `e` *";
    let listed = command("printf", "<%s>;\"x;y\";--name=${v};;${v}", &[]);
    let expected = format!("<x;y><--name={value}><><{value}>");
    assert_eq!(listed.process(&[("v", value)], "").take_texts("output stream"), [expected]);
    let numbered = [
        ("argumentsStrategy", "Dynamic Property Arguments"),
        ("command.argument.10", "${v}"),
        ("command.argument.2", "<%s>"),
    ];
    let output =
        command("printf", "", &numbered).process(&[("v", value)], "").take_texts("output stream");
    assert_eq!(output, [format!("<{value}>")]);
}

#[test]
fn the_status_the_environment_and_the_directory_are_as_asked() {
    let place = tempfile::tempdir().unwrap();
    let directory = place.path().canonicalize().unwrap().join("new").display().to_string();
    let more = [("WORD", "${word}"), ("Working Directory", &directory), ("Ignore STDIN", "true")];
    let runner = command("sh", "-c;echo $WORD $(pwd) $(cat) && echo oops >&2 && exit 3", &more);
    let output = runner.process(&[("word", "hi")], "unread").take_one("nonzero status");
    assert_eq!((output.text(), output.penalized), (format!("hi {directory}\n").into(), true));
    assert_eq!(
        runner.take_one("original").values(&["execution.status", "execution.error"]),
        "3 oops\n"
    );

    let into_attribute = [("Output Destination Attribute", "out"), ("Max Attribute Length", "3")];
    let original = command("sh", "-c;cat && kill -9 $$", &into_attribute)
        .process(&[], "abcdef")
        .take_one("original");
    assert_eq!(original.values(&["out", "execution.status"]), "abc 137");
}

#[test]
fn a_program_never_takes_a_part_of_the_content_for_the_whole() {
    let place = tempfile::tempdir().unwrap();
    let runner = command(
        "sh",
        "-c;cat && touch done",
        &[("Working Directory", place.path().to_str().unwrap())],
    );
    runner.enqueue(&[], &noise(10_000));
    runner.set(|it| it.fail_reads = true);
    assert!(runner.trigger().is_err() && !place.path().join("done").exists());

    let endless = command("yes", "", &[]);
    endless.enqueue(&[], b"");
    endless.set(|it| it.fail_writes = Some(std::io::ErrorKind::StorageFull));
    assert!(endless.trigger().is_err() && endless.queued() == 1);
}

#[test]
fn what_cannot_be_started_is_tried_again_only_if_that_can_help() {
    let missing = command("/no/such/program", "", &[]);
    missing.enqueue(&[], b"");
    missing.trigger().unwrap();
    assert_says(
        &logs(&missing)[0],
        "tried again: property 'Command Path': cannot run '/no/such/program'",
    );
    let runner = command("echo", "${v}", &[]);
    runner.enqueue(&[("v", "a\0b")], b"");
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}

#[test]
fn written_tabs_and_line_breaks_end_an_argument_as_in_nifi() {
    let runner = command("printf", "<%s>\na\tb;\"c\nd\";${v}", &[]);
    assert_eq!(
        runner.process(&[("v", "e\nf")], "").take_texts("output stream"),
        ["<a><b><c\nd><e\nf>"]
    );
}

#[test]
fn an_attribute_is_cut_between_characters() {
    let more = [("Output Destination Attribute", "out"), ("Max Attribute Length", "3")];
    let original = command("cat", "", &more).process(&[], "éé").take_one("original");
    assert_eq!(original.attribute("out"), Some("é"));
}

#[test]
fn what_a_program_leaves_running_does_not_hold_the_flowfile() {
    let place = tempfile::tempdir().unwrap();
    // It ends with its directory, or else says that it was waited for.
    let lingering = "for i in $(seq 200); do [ -e here ] || exit; sleep 0.1; done; echo late >&2";
    let script = format!("-c;\"touch here; ({lingering}) >/dev/null & echo early >&2\"");
    let runner = command("sh", &script, &[("Working Directory", place.path().to_str().unwrap())]);
    let output = runner.process(&[], "").take_one("output stream");
    assert_eq!(output.attribute("execution.error"), Some("early\n"));
}

#[test]
fn a_program_gets_the_environment_without_the_nodes_credentials() {
    const SECRET: &str = "SINGLE_USER_CREDENTIALS_PASSWORD";
    if std::env::var_os("TEST_VISIBLE").is_none() {
        // A test cannot safely change its own environment, so it runs itself again.
        let name = "command::a_program_gets_the_environment_without_the_nodes_credentials";
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", name]).env("TEST_VISIBLE", "yes").env(SECRET, "sesame");
        return assert_says(
            &String::from_utf8_lossy(&again.output().unwrap().stdout),
            "ok. 1 passed",
        );
    }
    let runner = command("sh", &format!("-c;echo $TEST_VISIBLE ${SECRET}"), &[]);
    assert_eq!(runner.process(&[], "").take_texts("output stream"), ["yes\n"]);
}
