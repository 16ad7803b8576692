//! The processors that lean on the engine: bins, long splits, waiting and listings.

use std::fmt::Write;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use stoplog_api::{Activation, FlowFile};
use stoplog_scenarios::{Rig, eventually};
use stoplog_storage::sim::Survival;
use stoplog_storage::{MetadataChange, OpenMode};

use crate::sketch::plain_rig;

type Pairs<'a> = &'a [(&'a str, &'a str)];

/// A rig whose type `Keep` remembers what it takes, once that is durable.
struct Bench {
    rig: Rig,
    kept: Arc<Mutex<Vec<(FlowFile, String)>>>,
}

/// A processor is `NAME: TYPE`, and a connection `FROM RELATIONSHIP TO`, each with any further
/// fields. The other relationships must be listed in `ends`.
fn flow(processors: &[&str], connections: &[&str]) -> String {
    let mut yaml = "flowContents:\n  processors:\n".to_owned();
    for (name, rest) in processors.iter().map(|text| text.split_once(": ").unwrap()) {
        let ends = match rest {
            "Door" => ", ends: [failure]",
            "Keep" | "Hand" => ", ends: [success, failure]",
            _ => "",
        };
        writeln!(yaml, "    - {{name: {name}, type: {rest}{ends}}}").unwrap();
    }
    yaml.push_str("  connections:\n");
    for connection in connections {
        let [from, way, to] = Vec::from_iter(connection.splitn(3, ' '))[..] else { panic!() };
        writeln!(
            yaml,
            "    - {{source: {from}, selectedRelationships: [{way}], destination: {to}}}"
        )
        .unwrap();
    }
    yaml.replace(" ends:", " autoTerminatedRelationships:")
        .replace("limit:", "backPressureObjectThreshold:")
}

impl Bench {
    fn new() -> Self {
        let (mut rig, kept) = (plain_rig(), Arc::<Mutex<Vec<_>>>::default());
        stoplog_archive::register(&mut rig.registry);
        stoplog_text::register(&mut rig.registry);
        let shared = Arc::clone(&kept);
        rig.define("Keep", Activation::Input, move |_, session| {
            let (shared, mut taken) = (Arc::clone(&shared), Vec::new());
            for flowfile in session.get_batch(1000)? {
                let mut text = String::new();
                session.read(&flowfile)?.read_to_string(&mut text)?;
                taken.push((flowfile.clone(), text));
                session.remove(flowfile)?;
            }
            session.on_durable(Box::new(move |result| {
                shared.lock().extend(result.map_or(Vec::new(), |()| taken))
            }));
            Ok(())
        });
        Self { rig, kept }
    }

    fn send(&self, door: &str, flowfiles: &[(Pairs, &str)]) {
        let mut session = self.rig.session(door);
        for (attributes, content) in flowfiles {
            let mut flowfile = session.create(attributes).unwrap();
            session.write(&mut flowfile, content.as_bytes()).unwrap();
            session.transfer(flowfile, "success").unwrap();
        }
        session.commit_durably().unwrap();
    }

    /// Waits for this many, and for the node to be idle.
    #[track_caller]
    fn results(&self, count: usize) -> Vec<(FlowFile, String)> {
        eventually("all has arrived", || {
            self.kept.lock().len() >= count && self.rig.node().is_idle()
        });
        std::mem::take(&mut self.kept.lock())
    }

    #[track_caller]
    fn texts(&self, count: usize) -> Vec<String> {
        self.results(count).into_iter().map(|(_, text)| text).collect()
    }

    #[track_caller]
    fn values(&self, count: usize, name: &str) -> Vec<String> {
        self.results(count)
            .iter()
            .map(|(it, _)| it.attribute(name).unwrap_or("-").to_owned())
            .collect()
    }

    fn put_file(&self, path: &str, second: u64) {
        let (disk, path) = (self.rig.disk.disk(), Path::new(path));
        disk.create_directories(path.parent().unwrap()).unwrap();
        let (hidden, modified) =
            (path.with_file_name(".new"), Some(UNIX_EPOCH + Duration::from_secs(second)));
        disk.open(&hidden, OpenMode::CreateNew)
            .unwrap()
            .change_metadata(&MetadataChange { modified, ..Default::default() })
            .unwrap();
        disk.rename(&hidden, path).unwrap();
    }
}

const SPLIT: &str = "Split: SplitText, ends: [original, failure], \
    properties: {Line Split Count: 1, Remove Trailing Newlines: false}";
const DEFRAGMENT: &str =
    "Merge: MergeContent, ends: [original], properties: {Merge Strategy: Defragment}";

fn lines(count: usize) -> String {
    (0..count).map(|number| format!("line {number}\n")).collect()
}

#[test]
fn i3_a_late_file_with_the_newest_time_is_listed_and_none_twice() {
    let mut bench = Bench::new();
    let list = "List: ListFile, yieldDuration: 10 ms, properties: {Input Directory: /in}";
    let with = |consumer| flow(&[list, consumer], &["List success Out"]);
    bench.put_file("/in/a", 100);
    bench.put_file("/in/m", 200);
    bench.rig.start(&with("Out: Hand"));
    eventually("both are listed", || bench.rig.connection("List → Out").count == 2);
    bench.put_file("/in/b", 200);
    bench.rig.crash(Survival::Everything);
    bench.put_file("/in/z", 200);
    bench.rig.start(&with("Out: Keep"));
    assert_eq!(bench.values(4, "filename"), ["a", "m", "b", "z"]);
}

#[test]
fn a_listing_that_runs_once_goes_on_after_back_pressure() {
    let mut bench = Bench::new();
    bench.rig.set("stoplog.memory.budget", "8 MB");
    bench.rig.set("stoplog.flowfile.max.attributes.size", "1 MB");
    (0..2100).for_each(|number| bench.put_file(&format!("/in/{number}"), 100));
    let list = "List: ListFile, schedulingPeriod: 365000 days, properties: {Input Directory: /in}";
    bench.rig.start(&flow(&[list, "Out: Keep"], &["List success Out, limit: 100"]));
    assert_eq!(bench.results(2100).len(), 2100);
}

#[test]
fn more_fragments_than_the_connections_hold_are_split_and_joined_across_crashes() {
    let (mut bench, text) = (Bench::new(), lines(3000));
    let with = |consumer| {
        let links =
            ["In success Split", "Split splits Merge, limit: 150", "Merge merged,failure Out"];
        flow(&["In: Door", SPLIT, DEFRAGMENT, consumer], &links)
    };
    bench.rig.start(&with("Out: Hand"));
    bench.send("In", &[(&[], &text), (&[], "second\nfile")]);
    for (survival, fragments) in [(Survival::Nothing, 300), (Survival::Everything, 1500)] {
        let is_far = || {
            bench.rig.connection("Split → Merge").count >= fragments
                || bench.rig.connection("Merge → Out").count > 0
        };
        eventually("the split is under way", is_far);
        bench.rig.crash(survival);
        bench.rig.restart();
    }
    bench.rig.apply(&with("Out: Keep"));
    assert!(bench.texts(2) == [&text, "second\nfile"]);
    assert!(bench.rig.node().status().connections.iter().all(|it| it.count == 0));
}

#[test]
fn back_pressure_pauses_a_split_whose_fragments_would_not_fit_one_commit() {
    let (mut bench, text) = (Bench::new(), lines(20_000));
    bench.rig.set("stoplog.memory.budget", "8 MB");
    bench.rig.set("stoplog.flowfile.max.attributes.size", "1 MB");
    let with = |consumer| {
        flow(&["In: Door", SPLIT, consumer], &["In success Split", "Split splits Out, limit: 500"])
    };
    bench.rig.start(&with("Out: Hand"));
    bench.send("In", &[(&[], &text), (&[], "next")]);
    eventually("the connection is full", || bench.rig.connection("Split → Out").count >= 500);
    assert!(
        bench.rig.connection("Split → Out").count <= 600
            && bench.rig.connection("In → Split").count == 2
    );
    bench.rig.apply(&with("Out: Keep"));
    assert!(bench.texts(20_001).concat() == text + "next");
}

fn merging(properties: &str) -> String {
    let merge = format!("Merge: MergeContent, ends: [original], properties: {{{properties}}}");
    flow(&["In: Door", &merge, "Out: Keep"], &["In success Merge", "Merge merged,failure Out"])
}

#[test]
fn a_bin_waits_in_its_connection_and_its_age_wakes_the_processor() {
    let mut bench = Bench::new();
    bench.rig.start(&merging("Minimum Number of Entries: 5"));
    bench.send("In", &[(&[], "a"), (&[], "b")]);
    assert!(bench.texts(0).is_empty() && bench.rig.connection("In → Merge").count == 2);

    bench.rig.apply(&merging("Minimum Number of Entries: 5, Max Bin Age: 1 hour"));
    assert!((0..50).all(|_| !bench.rig.node().is_idle()));
    bench.rig.apply(&merging("Minimum Number of Entries: 5, Max Bin Age: 50 ms"));
    assert_eq!(bench.texts(1), ["ab"]);
}

#[test]
fn bins_keep_to_their_share_of_the_budget() {
    let (mut bench, padding) = (Bench::new(), "x".repeat(10_000));
    bench.rig.set("stoplog.memory.budget", "8 MB");
    bench.rig.set("stoplog.flowfile.max.attributes.size", "1 MB");
    bench.rig.start(&merging("Minimum Number of Entries: 9999, Maximum Number of Entries: 9999"));
    (0..10).for_each(|_| bench.send("In", &[(&[("padding", &*padding)][..], "a"); 100]));
    eventually("most is merged", || bench.rig.connection("In → Merge").count < 110);
    for (merged, text) in bench.results(7) {
        assert!(
            (90..=120).contains(&text.len())
                && merged.attribute("merge.reason") == Some("BIN_MANAGER_FULL")
        );
    }
}

#[test]
fn a_bin_that_is_too_large_for_the_node_fails_and_others_go_on() {
    let (mut bench, half) = (Bench::new(), "x".repeat(6000));
    bench.rig.set("stoplog.flowfile.max.size", "10 KB");
    bench.rig.start(&merging("Minimum Number of Entries: 2, Maximum Number of Entries: 2"));
    bench.send("In", &[(&[], &half), (&[], &half), (&[], "a"), (&[], "b")]);
    let mut reasons = bench.values(3, "stoplog.failure.reason");
    reasons.sort();
    assert!(
        reasons[0] == "-" && reasons[1..].iter().all(|it| it.contains("stoplog.flowfile.max.size")),
        "{reasons:?}"
    );
}

#[test]
fn two_clients_share_a_server_and_a_signal_outlasts_a_crash() {
    let mut bench = Bench::new();
    let signal = "Release Signal Identifier: '${id}', Distributed Cache Service";
    let wait = format!(
        "Wait: Wait, ends: [expired, failure], properties: {{{signal}: One, Target Signal Count: 2}}"
    );
    let notify = format!("Notify: Notify, ends: [success, failure], properties: {{{signal}: Two}}");
    let links = ["In success Wait", "Wait wait Wait", "Wait success Out", "Bell success Notify"];
    let clients = "  controllerServices:\n    - {name: One, type: MapCacheClientService}\n    \
        - {name: Two, type: DistributedMapCacheClientService, properties: {Server Port: 4557}}\n";
    let yaml = flow(&["In: Door", "Bell: Door", &wait, &notify, "Out: Keep"], &links) + clients;
    bench.rig.start(&yaml);
    let problems = format!("{:?}", bench.rig.node().status().processors);
    assert!(problems.contains("'One' is invalid"), "{problems}");

    bench.rig.apply(&(yaml + "    - {name: Server, type: MapCacheServer}\n"));
    let [a, b]: [Pairs; 2] = [&[("id", "a")], &[("id", "b")]];
    bench.send("In", &[(a, "a"), (b, "b")]);
    bench.send("Bell", &[(a, ""), (b, "")]);
    eventually("both are counted", || bench.rig.connection("Bell → Notify").count == 0);
    bench.rig.crash(Survival::Everything);
    bench.rig.restart();
    bench.send("Bell", &[(b, "")]);
    eventually("the second passes the first", || bench.kept.lock().len() == 1);
    assert!(!bench.rig.node().is_idle());
    bench.send("Bell", &[(a, "")]);
    assert_eq!(bench.texts(2), ["b", "a"]);
}

#[test]
fn a_rate_is_kept_in_order_with_and_without_groups() {
    for grouping in ["", ", Grouping Attribute: g"] {
        let rate = format!(
            "Rate: ControlRate, ends: [failure], properties: {{Rate Control Criteria: flowfile count, \
             Maximum Rate: 1, Time Duration: 30 ms{grouping}}}"
        );
        let mut bench = Bench::new();
        bench.rig.start(&flow(
            &["In: Door", &rate, "Out: Keep"],
            &["In success Rate", "Rate success Out"],
        ));
        let began = stoplog_api::now();
        bench.send("In", &["1", "2", "3", "4", "5"].map(|text| (&[][..], text)));
        let results = bench.results(5);
        assert!(
            results.iter().zip(0..).all(|((it, _), place)| it.placement.date >= began + 30 * place)
        );
        assert_eq!(results.into_iter().map(|it| it.1).collect::<String>(), "12345", "{grouping}");
    }
}

#[test]
fn rules_read_parameters_and_a_result_that_cannot_fit_becomes_a_dead_letter() {
    let mut bench = Bench::new();
    let update = "Update: UpdateAttribute, annotationData: '<criteria><rules><name>r</name><actions>\
        <attribute>a</attribute><value>#{word} ${a:repeat(${n})}</value></actions></rules></criteria>'";
    let yaml =
        flow(&["In: Door", update, "Out: Keep"], &["In success Update", "Update success Out"]);
    let with = |word| {
        format!(
            "{yaml}  parameterContextName: P\nparameterContexts:\n  P:\n    parameters: [{{name: word, value: {word}}}]\n"
        )
    };
    bench.rig.start(&with("one"));
    bench.send("In", &[(&[("a", "xx"), ("n", "20000000")], ""), (&[("a", "x"), ("n", "2")], "")]);
    assert_eq!(bench.values(1, "a"), ["one xx"]);
    assert_eq!(
        (
            bench.rig.node().status().dead_letters[0].count,
            bench.rig.connection("In → Update").count
        ),
        (1, 0)
    );
    bench.rig.apply(&with("two"));
    bench.send("In", &[(&[("a", "x"), ("n", "1")], "")]);
    assert_eq!(bench.values(1, "a"), ["two x"]);
}

#[test]
fn a_program_that_hangs_is_killed_with_its_processor() {
    let (mut bench, place) = (Bench::new(), tempfile::tempdir().unwrap());
    bench.rig.set("nifi.flowcontroller.graceful.shutdown.period", "50 ms");
    let run = format!(
        "Run: ExecuteStreamCommand, ends: [original, output stream, nonzero status], properties: {{Command Path: sh, \
         Command Arguments: '-c;echo $$ > new && mv new pid && sleep 300', Working Directory: '{}'}}",
        place.path().display()
    );
    bench.rig.start(&flow(&["In: Door", &run], &["In success Run"]));
    bench.send("In", &[(&[], "")]);
    eventually("it runs", || place.path().join("pid").exists());
    let process =
        format!("/proc/{}", std::fs::read_to_string(place.path().join("pid")).unwrap().trim());
    assert!(Path::new(&process).exists());
    bench.rig.stop();
    eventually("it is gone", || !Path::new(&process).exists());
    bench.rig.open().unwrap();
    assert_eq!(bench.rig.connection("In → Run").count, 1);
}
