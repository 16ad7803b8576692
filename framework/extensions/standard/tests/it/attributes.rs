//! UpdateAttribute and RouteOnAttribute.

use stoplog_api::{ProcessError, SizeLimits};

use super::*;

const DELETE: &str = "Delete Attributes Expression";

fn update(properties: Pairs, attributes: Pairs) -> Output {
    let runner = start("UpdateAttribute", properties);
    runner.enqueue(attributes, b"content");
    runner.run().unwrap();
    runner.take("success").remove(0)
}

#[test]
fn every_expression_sees_the_incoming_attributes() {
    let output = update(&[("b", "${a}"), ("a", "${b}"), ("c", "fixed")], &[("a", "1"), ("b", "2")]);
    assert_eq!(["a", "b", "c"].map(|name| output.attribute(name).unwrap()), ["2", "1", "fixed"]);
    assert_eq!(output.content, b"content");
}

#[test]
fn deletion_takes_incoming_attributes_even_if_they_are_updated() {
    let properties = [(DELETE, r"x\..*|uuid"), ("x.old", "updated"), ("x.new", "added")];
    let output = update(&properties, &[("x.old", "1"), ("x.other", "2"), ("ax.kept", "3")]);
    let names: Vec<_> = output.attributes.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["ax.kept", "filename", "path", "uuid", "x.new"]);
}

#[test]
fn a_flowfile_whose_expression_fails_does_not_hold_back_its_batch() {
    let runner = start("UpdateAttribute", &[(DELETE, "${drop}")]);
    for drop in ["a", "(", "b"] {
        runner.enqueue(&[("drop", drop), ("a", "1"), ("b", "2")], b"");
    }
    runner.trigger().unwrap();
    let outputs = runner.take("success");
    let kept: Vec<_> = outputs.iter().map(|out| (out.attribute("a"), out.attribute("b"))).collect();
    assert_eq!(kept, [(None, Some("2")), (Some("1"), None)]);
    assert_eq!(runner.queued(), 1);
    assert_says(&logs(&runner)[0], "tried again: property 'Delete Attributes Expression'");
}

#[test]
fn an_update_past_the_size_limit_is_left_to_the_engine() {
    let limits = SizeLimits { attributes: 500, ..SizeLimits::default() };
    let update = descriptor(Disk::real(), "UpdateAttribute");
    let runner = TestRunner::start_within(limits, &update, &[("a", "${a}${a}")]).unwrap();
    runner.enqueue(&[("a", &"x".repeat(300))], b"");
    assert!(matches!(runner.trigger(), Err(ProcessError::TooLarge(_))));
    assert_eq!(runner.queued(), 1);
}

#[test]
fn a_result_that_can_never_fit_is_left_to_the_engine() {
    let runner = start("UpdateAttribute", &[("a", "${a:repeat(20000)}")]);
    runner.enqueue(&[("a", &"x".repeat(1000))], b"");
    let Err(ProcessError::OverLimit(reason)) = runner.trigger() else { panic!("it was put back") };
    assert_eq!(reason, "property 'a': the result would be larger than 16 MB");
}

#[test]
fn former_names_are_not_attributes() {
    let output = update(&[("canonical-value-lookup-cache-size", "100")], &[]);
    assert_eq!(output.attributes.iter().count(), 3);
}

fn route(strategy: &str) -> TestRunner {
    let conditions = [("big", "${n:gt(5)}"), ("even", "${n:mod(2):equals(0)}")];
    let properties = [&conditions[..], &[("Routing Strategy", strategy)]].concat();
    let runner = start("RouteOnAttribute", &properties);
    for n in ["1", "2", "7", "8"] {
        runner.enqueue(&[("n", n)], n.as_bytes());
    }
    runner.run().unwrap();
    runner
}

#[test]
fn routing_by_name_clones_for_each_match() {
    let runner = route("Route to Property name");
    let [big, even, unmatched] = ["big", "even", "unmatched"].map(|name| runner.take(name));
    assert_eq!(values(&big, "n"), ["7", "8"]);
    assert_eq!(values(&even, "n"), ["2", "8"]);
    assert_eq!(values(&unmatched, "RouteOnAttribute.Route"), ["unmatched"]);
    assert_eq!(values(&big, "RouteOnAttribute.Route"), ["big", "big"]);
    assert_eq!((&big[1].content[..], &even[1].content[..]), (&b"8"[..], &b"8"[..]));
    assert_ne!(big[1].attribute("uuid"), even[1].attribute("uuid"));
}

#[test]
fn all_or_any_conditions_lead_to_matched() {
    for (strategy, matched) in [
        ("Route to 'match' if all match", &["8"][..]),
        ("Route to 'matched' if all match", &["8"]),
        ("Route to 'match' if any matches", &["2", "7", "8"]),
    ] {
        let runner = route(strategy);
        assert_eq!(values(&runner.take("matched"), "n"), matched);
        assert_eq!(runner.take("unmatched").len(), 4 - matched.len());
    }
}

#[test]
fn a_condition_without_an_expression_is_refused() {
    let message = refusal("RouteOnAttribute", &[("big", "n > 5")]);
    assert_says(&message, "property 'big': this can never be true");
}
