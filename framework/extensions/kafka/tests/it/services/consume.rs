use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use stoplog_testing::Output;

use super::*;

impl Cluster {
    fn consumer(&self, more: Pairs) -> TestRunner {
        let own = [
            ("Kafka Connection Service", "kafka"),
            ("Topics", "t"),
            ("Group ID", "g"),
            ("auto.offset.reset", "earliest"),
        ];
        start(&self.setup, "ConsumeKafka", &[&own, more]).unwrap()
    }

    /// The group's offset in the first partition.
    fn committed(&self) -> i64 {
        let mut config = ClientConfig::new();
        let client: BaseConsumer =
            config.set("bootstrap.servers", &self.servers).set("group.id", "g").create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition("t", 0);
        match client.committed_offsets(list, Duration::from_secs(60)).unwrap().elements()[0]
            .offset()
        {
            Offset::Offset(offset) => offset,
            _ => 0,
        }
    }
}

/// Triggers the processor until `success` has had this many messages.
#[track_caller]
fn receive(runner: &TestRunner, count: usize) -> Vec<Output> {
    let mut all = Vec::new();
    let weight = |it: &Output| it.attribute("kafka.count").map_or(1, |it| it.parse().unwrap());
    trigger_until(runner, || {
        all.extend(runner.take("success"));
        all.iter().map(weight).sum::<usize>() >= count
    });
    all
}

fn texts(outputs: &[Output]) -> String {
    outputs.iter().map(|it| format!("{}\n", it.text().trim_end())).collect()
}

#[test]
fn offsets_are_committed_only_once_the_flowfiles_are_durable() {
    let cluster = Cluster::new(1);
    cluster.write(&["-H", "x-a=é", "-H", "other=1"], "k=first\nk=\n");
    let more = [
        ("Header Name Pattern", "x-.*"),
        ("Header Name Prefix", "h."),
        ("Topic Format", "pattern"),
        ("Topics", "t|u\\d"),
    ];
    let mut consume = cluster.consumer(&more);
    let names = [
        "kafka.topic",
        "kafka.partition",
        "kafka.offset",
        "kafka.key",
        "h.x-a",
        "h.other",
        "kafka.tombstone",
    ];
    let shown =
        Vec::from_iter(receive(&consume, 2).iter().map(|it| it.values(&names) + &it.text()));
    assert_eq!(shown, ["t 0 0 k é - -first", "t 0 1 k é - true"]);
    trigger_until(&consume, || cluster.committed() == 2);

    cluster.write(&[], "third\n");
    consume.set(|it| it.hold_syncs = true);
    let commits = consume.observed().commits.len();
    std::thread::scope(|scope| {
        let receiving = scope.spawn(|| texts(&receive(&consume, 1)));
        consume.wait_until(|it| it.commits.len() > commits);
        std::thread::sleep(Duration::from_millis(300));
        let early = cluster.committed();
        consume.set(|it| it.hold_syncs = false);
        assert_eq!((early, receiving.join().unwrap()), (2, "third\n".into()));
    });
    consume.stop();
    assert_eq!(cluster.committed(), 3);
}

#[test]
fn messages_come_again_after_a_failed_commit_and_after_a_broker_restart() {
    let mut cluster = Cluster::new(1);
    cluster.serve(&[("max.poll.records", "100")]);
    cluster.write(&[], lines(0..500));
    let consume = cluster.consumer(&[]);
    consume.set(|it| it.fail_commits = true);
    let start = Instant::now();
    while consume.trigger().is_ok() {
        assert!(start.elapsed().as_secs() < 120);
    }
    consume.set(|it| it.fail_commits = false);
    let mut all = receive(&consume, 200);
    assert!(lines(0..500).starts_with(&texts(&all)));

    cluster.mock.broker_down(1).unwrap();
    trigger_until(&consume, || !consume.observed().logs.is_empty());
    cluster.mock.broker_up(1).unwrap();
    cluster.write(&[], lines(500..600));
    trigger_until(&consume, || {
        all.extend(consume.take("success"));
        all.last().unwrap().text() == "599"
    });
    // Some may come twice, if the member lost its place in the group.
    let mut seen = std::collections::HashSet::new();
    all.retain(|it| seen.insert(it.content.clone()));
    assert_eq!(texts(&all), lines(0..600));
}

#[test]
fn under_back_pressure_it_stays_in_the_group_and_skips_nothing() {
    let mut cluster = Cluster::new(3);
    cluster.serve(&[("max.poll.records", "1"), ("max.poll.interval.ms", "4000")]);
    (0..3).for_each(|at| cluster.write(&["-p", &at.to_string()], lines(at * 100..at * 100 + 100)));
    let consume = cluster.consumer(&[]);
    // The other partitions have been fetched ahead, and have shown nothing yet.
    let mut all = receive(&consume, 1);
    consume.set(|it| it.back_pressure = Some("the connection is full".into()));
    // Time itself is the subject: a member that does not poll for 4 seconds leaves.
    std::thread::sleep(Duration::from_secs(6));
    consume.set(|it| it.back_pressure = None);
    all.extend(receive(&consume, 299));
    all.sort_by_key(|it| it.text().parse::<usize>().unwrap());
    assert_eq!(texts(&all), lines(0..300));
    assert!(!has_logged(&consume, "maximum poll interval"), "{:?}", consume.observed().logs);
}

#[test]
fn a_message_over_the_nodes_limit_is_named_and_not_skipped() {
    let mut cluster = Cluster::new(1);
    cluster.setup.limits = cluster.setup.limits.at_most(2000, "stoplog.flowfile.max.size");
    cluster.write(&[], format!("a\nb\n{}\nc\n", "x".repeat(3000)));
    let (mut consume, mut errors, start) = (cluster.consumer(&[]), Vec::new(), Instant::now());
    while errors.len() < 4 {
        assert!(start.elapsed().as_secs() < 120);
        errors.extend(consume.trigger().err().map(|it| it.to_string()));
    }
    assert!(errors[3].starts_with("the message at offset 2 of t [0] stays in Kafka"), "{errors:?}");
    assert!(errors[3].contains("over the limit of 2000 bytes"));
    consume.stop();
    assert_eq!(
        (consume.take_texts("success"), cluster.committed()),
        (vec!["a".into(), "b".into()], 2)
    );
}

#[test]
fn messages_share_flowfiles_by_demarcator_or_as_records() {
    let cluster = Cluster::new(1);
    cluster.write(&[], "k={\"a\":1}\nk={\"a\":2}\nj={\"a\":3} {\nk={\"b\":true}\nj={\"a\":4}\n");
    let own = [
        ("bootstrap.servers", &*cluster.servers),
        ("topic", "t"),
        ("auto.offset.reset", "earliest"),
        ("max.poll.records", "5"),
        ("max-uncommit-offset-wait", "1 min"),
    ];
    let show = |all: Vec<Output>| {
        let names = ["kafka.key", "kafka.offset", "kafka.max.offset", "record.count"];
        Vec::from_iter(
            all.iter().map(|it| format!("{} {}", it.values(&names), it.text().replace('\n', ""))),
        )
    };
    let more = [("group.id", "g"), ("message-demarcator", "|"), ("separate-by-key", "true")];
    let consume = start(&cluster.setup, "ConsumeKafka_2_6", &[&own, &more]).unwrap();
    assert_eq!(
        show(receive(&consume, 5)),
        [r#"k 0 3 - {"a":1}|{"a":2}|{"b":true}"#, r#"j 2 4 - {"a":3} {|{"a":4}"#]
    );

    let more = [("group.id", "h"), ("record-reader", "json"), ("record-writer", "lines")];
    let consume = start(&cluster.setup, "ConsumeKafkaRecord_2_6", &[&own, &more]).unwrap();
    assert_eq!(
        show(receive(&consume, 4)),
        [r#"- 0 1 2 {"a":1}{"a":2}"#, r#"- 3 3 1 {"b":true}"#, r#"- 4 4 1 {"a":4}"#]
    );
    assert_eq!(show(consume.take("parse.failure")), [r#"j 2 - - {"a":3} {"#]);
}
