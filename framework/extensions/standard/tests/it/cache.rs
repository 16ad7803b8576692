//! The map cache and its processors.

use stoplog_testing::{Setup, TestRunner};

use crate::{Pairs, assert_says, logs, start_in, values, with_services};

fn on_cache(setup: &Setup, name: &str, more: Pairs) -> TestRunner {
    start_in(setup, name, &[&[("Distributed Cache Service", "cache")], more].concat())
}

/// The keys as they come, in upper case where they count as duplicates.
fn verdicts(runner: &TestRunner, keys: &str) -> String {
    let verdict = |key: char| match runner
        .process(&[("hash.value", &key.to_string())], "")
        .take("duplicate")
        .len()
    {
        0 => key,
        _ => key.to_ascii_uppercase(),
    };
    keys.chars().map(verdict).collect()
}

#[test]
fn a_duplicate_is_told_of_the_first_unless_that_was_rolled_back() {
    let runner = on_cache(
        &with_services(&[]),
        "DetectDuplicate",
        &[("FlowFile Description", "${filename}")],
    );
    let long = "k".repeat(5000);
    runner.enqueue(&[("hash.value", &long), ("filename", "one")], b"");
    runner.set(|it| it.fail_commits = true);
    assert!(runner.trigger().is_err());
    runner.set(|it| it.fail_commits = false);
    runner
        .process(&[("hash.value", &long), ("filename", "two")], "")
        .process(&[("hash.value", &long[1..])], "");
    assert_eq!(
        runner.take_one("duplicate").values(&["filename", "original.flowfile.description"]),
        "two one"
    );
    assert_eq!(runner.take("non-duplicate").len(), 2);
    assert!(runner.process(&[], "").take_failure("blank").penalized);

    let forgetful =
        |property| verdicts(&on_cache(&with_services(&[]), "DetectDuplicate", &[property]), "aa");
    assert_eq!(
        [("Age Off Duration", "0 sec"), ("Cache The Entry Identifier", "false")].map(forgetful),
        ["aa", "aa"]
    );
}

#[test]
fn eviction_follows_the_strategy() {
    let evicting = |strategy, keys| {
        let setup =
            with_services(&[("Maximum Cache Entries", "3"), ("Eviction Strategy", strategy)]);
        verdicts(&on_cache(&setup, "DetectDuplicate", &[]), keys)
    };
    assert_eq!(evicting("First In, First Out", "abcadac"), "abcAdaC");
    assert_eq!(evicting("Least Recently Used", "abcadabd"), "abcAdAbD");
    assert_eq!(evicting("Least Frequently Used", "aaabcdefab"), "aAAbcdefAb");
}

#[test]
fn the_cache_is_like_a_list_of_the_most_recent() {
    let setup = with_services(&[
        ("Maximum Cache Entries", "5"),
        ("Eviction Strategy", "Least Recently Used"),
    ]);
    let (runner, mut random, mut model) =
        (on_cache(&setup, "DetectDuplicate", &[]), fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..1000 {
        let key = random.char('a'..='h');
        let is_known = model.extract_if(.., |it| *it == key).count() == 1;
        model.insert(0, key);
        model.truncate(5);
        assert_eq!(verdicts(&runner, &key.to_string()) != key.to_string(), is_known);
    }
    assert!(setup.state_size() < 600);
}

#[test]
fn values_are_put_and_fetched_within_the_budget() {
    let mut setup = with_services(&[]);
    setup.memory_budget = 80_000;
    let key = ("Cache Entry Identifier", "${key}");
    let put = on_cache(
        &setup,
        "PutDistributedMapCache",
        &[key, ("Cache update strategy", "keeporiginal")],
    );
    let fetch = on_cache(&setup, "FetchDistributedMapCache", &[key]);
    let into_attributes =
        on_cache(&setup, "FetchDistributedMapCache", &[key, ("Put Cache Value In Attribute", "v")]);
    put.process(&[("key", "a")], "één")
        .process(&[("key", "b")], "two")
        .process(&[("key", "a")], "other");
    assert_eq!(put.take_one("failure").values(&["key", "cached"]), "a false");
    assert_eq!(fetch.process(&[("key", "a")], "").take_texts("success"), ["één"]);
    assert_eq!(
        into_attributes.process(&[("key", "a, b")], "").take_one("success").values(&["v.a", "v.b"]),
        "één two"
    );

    (0..50).for_each(|number| _ = put.process(&[("key", &number.to_string())], [b'x'; 1000]));
    assert!(setup.state_size() < 10_000);
    assert_says(&logs(&put)[0], "an eighth of stoplog.memory.budget");
    fetch.process(&[("key", "0")], "").take_one("not-found");
    put.process(&[("key", "big")], [0; 20_000]).take_failure("at most 10000");
}

fn pair(setup: &Setup, notify: Pairs, wait: Pairs) -> (TestRunner, TestRunner) {
    let signal = ("release-signal-id", "${id}");
    let wait =
        [&[signal, ("Wait Mode", "keep"), ("Wait Penalty Duration", "1 hour")], wait].concat();
    (on_cache(setup, "Notify", &[&[signal], notify].concat()), on_cache(setup, "Wait", &wait))
}

fn released(wait: &TestRunner) -> Vec<stoplog_testing::Output> {
    wait.unhide();
    wait.run().unwrap();
    wait.take("success")
}

#[test]
fn a_flowfile_waits_for_its_count_and_uses_the_signal_up() {
    let setup = with_services(&[]);
    let carries = [("Signal Counter Name", "${kind}"), ("attribute-cache-regex", "note|own|uuid")];
    let (notify, wait) = pair(&setup, &carries, &[("Target Signal Count", "${count}")]);
    wait.process(&[("id", "a"), ("count", "3"), ("own", "mine")], "");
    for kind in ["good", "bad", "good"] {
        assert!(released(&wait).is_empty());
        notify.process(&[("id", "a"), ("kind", kind), ("note", "hi"), ("own", "theirs")], "");
    }
    let names = [
        "wait.counter.good",
        "wait.counter.bad",
        "wait.counter.total",
        "note",
        "own",
        "wait.start.timestamp",
    ];
    assert_eq!(
        Vec::from_iter(released(&wait).iter().map(|it| it.values(&names))),
        ["2 1 3 hi mine -"]
    );
    assert_eq!(
        (values(&notify.take("success"), "notified"), setup.state_size()),
        (vec!["true"; 3], 0)
    );
    assert_eq!(notify.process(&[], "").take_failure("blank").attribute("notified"), Some("false"));
    wait.process(&[("id", "b"), ("count", "many")], "")
        .take_failure("'many' is not a whole number");
}

#[test]
fn a_signal_releases_as_many_as_it_is_worth_or_opens_a_gate() {
    let delta = [("Signal Counter Delta", "${delta}")];
    for (worth, counts) in [("2", [2, 0, 2]), ("0", [5, 0, 0])] {
        let (notify, wait) =
            pair(&with_services(&[]), &delta, &[("Releasable FlowFile Count", worth)]);
        (0..5).for_each(|_| _ = wait.process(&[("id", "gate")], ""));
        let after = |delta| {
            notify.process(&[("id", "gate"), ("delta", delta)], "");
            released(&wait).len()
        };
        assert_eq!(["1", "0", "1"].map(after), counts);
    }
}

#[test]
fn waiting_is_hidden_and_ends_with_the_expiration() {
    let wait = on_cache(&with_services(&[]), "Wait", &[("Release Signal Identifier", "x")]);
    let began = stoplog_api::now();
    let waiting = wait.process(&[], "").take_one("wait");
    assert!(
        waiting.placement.penalized_until > began
            && waiting.attribute("wait.start.timestamp").is_some()
    );
    let expired = wait.process(&[("wait.start.timestamp", "1000")], "").take_one("expired");
    assert_eq!(expired.attribute("wait.start.timestamp"), None);
}
