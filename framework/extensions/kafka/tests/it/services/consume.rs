use std::collections::HashSet;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::types::RDKafkaApiKey::Fetch;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE;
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
            _ => -1,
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
        ("Topics", "[\\w\\-]|u\\d"),
    ];
    let mut consume = cluster.consumer(&more);
    let names = [
        "kafka.topic",
        "kafka.partition",
        "kafka.offset",
        "kafka.key",
        "h.x-a",
        "h.other",
        "kafka.header.count",
        "kafka.tombstone",
    ];
    let shown =
        Vec::from_iter(receive(&consume, 2).iter().map(|it| it.values(&names) + &it.text()));
    assert_eq!(shown, ["t 0 0 k é - 2 -first", "t 0 1 k é - 2 true"]);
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

    cluster.stop_broker();
    trigger_until(&consume, || !consume.observed().logs.is_empty());
    cluster.mock.broker_up(1).unwrap();
    cluster.write(&[], lines(500..600));
    trigger_until(&consume, || {
        all.extend(consume.take("success"));
        all.last().unwrap().text() == "599"
    });
    // Some may come twice, if the member lost its place in the group.
    let mut seen = HashSet::new();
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
fn a_message_over_the_nodes_limit_is_named_and_holds_up_only_its_partition() {
    let mut cluster = Cluster::new(2);
    cluster.setup.limits = cluster.setup.limits.at_most(2000, "stoplog.flowfile.max.size");
    cluster.write(&["-p", "0"], format!("a\nb\n{}\nc\n", "x".repeat(3000)));
    let mut consume = cluster.consumer(&[]);
    trigger_until(&consume, || has_logged(&consume, "offset 2 of t [0] stays in Kafka"));
    assert!(has_logged(&consume, "over the limit of 2000 bytes"));
    cluster.write(&["-p", "1"], lines(0..100));
    assert_eq!(texts(&receive(&consume, 102)), format!("a\nb\n{}", lines(0..100)));
    consume.stop();
    assert_eq!(cluster.committed(), 2);
}

#[test]
fn a_new_group_misses_nothing_that_comes_while_it_is_stopped() {
    let cluster = Cluster::new(1);
    cluster.write(&[], "old\n");
    let mut consume = cluster.consumer(&[("auto.offset.reset", "latest")]);
    trigger_until(&consume, || cluster.committed() == 1);
    consume.stop();
    cluster.write(&[], "new\n");
    consume.restart().unwrap();
    assert_eq!(texts(&receive(&consume, 1)), "new\n");
}

#[test]
fn an_offset_that_is_gone_is_reported() {
    let cluster = Cluster::new(1);
    cluster.write(&[], "a\n");
    let consume = cluster.consumer(&[]);
    receive(&consume, 1);
    cluster.mock.request_errors(Fetch, &[RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE]);
    trigger_until(&consume, || has_logged(&consume, "may have been missed: t [0]: offset reset"));
}

#[test]
fn damaged_messages_are_not_skipped() {
    let cluster = Cluster::new(1);
    cluster.write(&[], "a\n");
    // Produce in version 3, of a batch with one record and zeros for its checksum.
    let batch = [&[0; 11][..], &[57, 0, 0, 0, 0, 2], &[0; 26], &[255; 14], &[0, 0, 0, 1]].concat();
    let request = [
        &b"\0\0\0\x03\0\0\0\x01\0\0\xff\xff\0\x01\0\0\x10\0"[..],
        b"\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0\0\0\0\x45",
        &batch,
        b"\x0e\0\0\0\x01\x02b\0",
    ]
    .concat();
    let mut broker = std::net::TcpStream::connect(&cluster.servers).unwrap();
    broker.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).unwrap();
    broker.peek(&mut [0]).unwrap();
    cluster.write(&[], "c\n");
    let mut consume = cluster.consumer(&[]);
    trigger_until(&consume, || has_logged(&consume, "stay in Kafka: MessageSet at offset 1"));
    consume.stop();
    assert_eq!((consume.take_texts("success"), cluster.committed()), (vec!["a".into()], 1));
}

#[test]
fn a_stop_does_not_wait_for_a_broker_that_hangs() {
    let mut cluster = Cluster::new(1);
    cluster.serve(&[("session.timeout.ms", "300000")]);
    cluster.write(&[], "a\n");
    let mut consume = cluster.consumer(&[]);
    receive(&consume, 1);
    cluster.mock.broker_round_trip_time(1, Duration::from_secs(300)).unwrap();
    let began = Instant::now();
    consume.stop();
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn two_members_miss_nothing_when_one_comes_and_goes() {
    let mut cluster = Cluster::new(2);
    cluster.serve(&[("max.poll.records", "10")]);
    (0..2).for_each(|at| cluster.write(&["-p", &at.to_string()], lines(at * 300..at * 300 + 300)));
    let (first, mut second) = (cluster.consumer(&[]), cluster.consumer(&[]));
    let mut all = receive(&first, 1);
    // The keeper has to hand a partition over.
    first.set(|it| it.back_pressure = Some("the connection is full".into()));
    all.extend(receive(&second, 1));
    second.stop();
    first.set(|it| it.back_pressure = None);
    let mut seen = HashSet::<String>::from_iter(all.iter().map(|it| it.text().into()));
    trigger_until(&first, || {
        seen.extend(first.take_texts("success"));
        seen.len() == 600
    });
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
        [r#"- 0 1 2 {"a":1}{"a":2}"#, r#"k 3 3 1 {"b":true}"#, r#"j 4 4 1 {"a":4}"#]
    );
    assert_eq!(show(consume.take("parse.failure")), [r#"j 2 - - {"a":3} {"#]);
}
