//! UpdateAttribute's advanced rules and state.

use stoplog_api::ProcessError;
use stoplog_storage::Disk;
use stoplog_testing::Setup;

use crate::{assert_says, descriptor, refusal, start, start_in, values};

fn setup(policy: &str) -> Setup {
    let mut setup = Setup::default();
    setup.annotation_data = Some(format!(
        "<criteria>
            <flowFilePolicy>{policy}</flowFilePolicy>
            <rules>
                <actions><attribute>kind</attribute><id>1</id><value> big &amp; ${{n}} </value></actions>
                <conditions><expression>${{n:gt(5)}}</expression><id>2</id></conditions>
                <actions><attribute>Delete Attributes Expression</attribute><value>tmp.*</value></actions>
                <conditions><expression>${{n:lt(100)}}</expression></conditions>
                <id>3</id><name>big</name>
            </rules>
            <rules>
                <actions><attribute>kind</attribute><value>even</value></actions>
                <conditions><expression>${{n:mod(2):equals(0)}}</expression></conditions>
                <name>even</name>
            </rules>
        </criteria>"
    ));
    setup
}

fn outcomes(policy: &str) -> Vec<String> {
    let runner = start_in(&setup(policy), "UpdateAttribute", &[("kind", "plain")]);
    for n in ["1", "7", "101", "8"] {
        runner.process(&[("n", n), ("tmp", "x")], "");
    }
    let names = ["n", "kind", "UpdateAttribute.matchedRule", "tmp"];
    runner.take("success").iter().map(|output| output.values(&names)).collect()
}

#[test]
fn rules_override_the_properties_on_clones_or_in_turn() {
    let single = ["1 plain - x", "7  big & 7  big -", "101 plain - x"];
    assert_eq!(
        outcomes("USE_CLONE"),
        [&single[..], &["8  big & 8  big -", "8 even even x"]].concat()
    );
    assert_eq!(outcomes("USE_ORIGINAL"), [&single[..], &["8 even even -"]].concat());
}

#[test]
fn rules_that_cannot_be_read_stop_the_start() {
    let refused = setup("SOMETIMES").start(&descriptor(Disk::real(), "UpdateAttribute"), &[]);
    assert_says(&refused.err().unwrap().to_string(), "SOMETIMES");
}

#[test]
fn state_commits_with_the_flowfiles_and_outlasts_a_restart() {
    let stateful = ("Store State", "Store state locally");
    assert_says(&refusal("UpdateAttribute", &[stateful]), "Initial Value");
    let sum = ("sum", "${getStateValue('sum'):plus(${n})}");
    let mut runner =
        start("UpdateAttribute", &[stateful, ("Stateful Variables Initial Value", "10"), sum]);
    runner.enqueue(&[("n", "1")], b"");
    runner.process(&[("n", "2")], "");
    runner.enqueue(&[("n", "4")], b"");
    runner.set(|it| it.fail_commits = true);
    assert!(runner.trigger().is_err());
    runner.set(|it| it.fail_commits = false);
    runner.restart().unwrap();
    runner.run().unwrap();
    assert_eq!(values(&runner.take("success"), "sum"), ["11", "13", "17"]);

    let runner = start(
        "UpdateAttribute",
        &[stateful, ("Stateful Variables Initial Value", ""), ("a", "${b}")],
    );
    runner.enqueue(&[("b", &"x".repeat(70_000))], b"");
    assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
}
