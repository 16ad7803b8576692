use std::time::Duration;

use rdkafka::types::RDKafkaApiKey::{EndTxn, Produce};
use rdkafka::types::RDKafkaRespErr::*;
use stoplog_api::Transit;

use super::*;

const PLAINLY: (&str, &str) = ("Transactions Enabled", "false");

impl Cluster {
    fn publisher(&self, more: Pairs) -> TestRunner {
        let own = [("Kafka Connection Service", "kafka"), ("Topic Name", "t")];
        start(&self.setup, "PublishKafka", &[&own, more]).unwrap()
    }
}

#[test]
fn many_flowfiles_share_one_wait_and_keep_their_order_keys_and_headers() {
    let cluster = Cluster::new(1);
    let publish = cluster
        .publisher(&[("FlowFile Attribute Header Pattern", "x-.*"), ("compression.type", "zstd")]);
    publish.enqueue(&[("kafka.key", "k"), ("x-a", "é"), ("other", "1")], b"first");
    publish.enqueue(&[("kafka.key", "k"), ("kafka.tombstone", "true")], b"");
    publish.enqueue(&[], b"");
    (0..2000).for_each(|number| publish.enqueue(&[], number.to_string().as_bytes()));
    publish.set(|it| it.full_at = 1000);
    publish.run().unwrap();
    assert_eq!(publish.observed().commits, [2003]);
    let first = publish.take("success").remove(0);
    assert_eq!(first.transits, [(Transit::Send, format!("PLAINTEXT://{}/t", cluster.servers))]);
    assert!(cluster.read("%k %h %S;").starts_with("k x-a=é 5;k  -1;NULL  0;"));
    assert!(cluster.read("%s\n").ends_with(&lines(0..2000)));
}

#[test]
fn content_is_split_at_its_demarcator_or_into_records() {
    let cluster = Cluster::new(1);
    let own =
        [("bootstrap.servers", &*cluster.servers), ("topic", "t"), ("ack.wait.time", "50 sec")];
    let more =
        [("message-demarcator", "<==>"), ("kafka-key", "4b"), ("key-attribute-encoding", "hex")];
    let publish = start(&cluster.setup, "PublishKafka_2_6", &[&own, &more]).unwrap();
    // Demarcators lie across the ends of blocks.
    let content = format!("<==>{}", lines(0..40_000).replace('\n', "<==>"));
    assert_eq!(
        publish.process(&[], content + "<==>end").take_one("success").values(&["msg.count"]),
        "40001"
    );

    let more = [("record-reader", "json"), ("record-writer", "lines"), ("message-key-field", "id")];
    let publish = start(&cluster.setup, "PublishKafkaRecord_2_6", &[&own, &more]).unwrap();
    publish.enqueue(&[], br#"[{"id": 1, "a": 1.50}, {"id": null, "a": 2}]"#);
    publish.process(&[], "{").take_one("failure");
    assert_eq!(publish.take_one("success").values(&["msg.count"]), "2");
    // Without a key field, this form gives records no key.
    let publish = start(&cluster.setup, "PublishKafkaRecord_2_6", &[&own, &more[..2]]).unwrap();
    publish.process(&[("kafka.key", "k")], r#"{"id": 3}"#).take_one("success");
    let pieces = lines(0..40_000).replace('\n', " K;") + "end K;";
    let records = r#"{"id":1,"a":1.50} 1;{"id":null,"a":2} NULL;{"id":3} NULL;"#;
    assert!(cluster.read("%s %k;").replace('\n', "") == pieces + records);
}

#[test]
fn partitions_are_those_that_java_would_choose() {
    let cluster = Cluster::new(7);
    let publish = cluster.publisher(&[PLAINLY]);
    for key in ["a", "b", "c", "some longer key"] {
        publish.process(&[("kafka.key", key)], "v");
        cluster.write(&["-X", "partitioner=murmur2"], format!("{key}=v\n"));
    }
    let mut placed = Vec::from_iter(cluster.read("%k %p\n").lines().map(str::to_owned));
    placed.sort();
    placed.dedup();
    assert_eq!(placed.len(), 4, "{placed:?}");

    let class =
        "org.apache.nifi.processors.kafka.pubsub.Partitioners.ExpressionLanguagePartitioner";
    // The hash of "ab" is 3105.
    cluster
        .publisher(&[PLAINLY, ("partitioner.class", class), ("partition", "a${b}")])
        .process(&[("b", "b")], "text");
    let publish = cluster.publisher(&[
        ("partitioner.class", "org.apache.kafka.clients.producer.RoundRobinPartitioner"),
        ("Message Demarcator", ","),
    ]);
    publish.process(&[], "r0,r1,r2");
    let placed = cluster.read("%s %p;");
    assert!(
        ["text 4;", "r0 0;", "r1 1;", "r2 2;"].iter().all(|it| placed.contains(it)),
        "{placed}"
    );
}

#[test]
fn l1_headers_and_key_count_towards_the_size_and_no_size_hangs() {
    let cluster = Cluster::new(1);
    let publish = || {
        cluster.publisher(&[
            PLAINLY,
            ("max.request.size", "64 KB"),
            ("FlowFile Attribute Header Pattern", "big"),
        ])
    };
    let (runner, huge) = (publish(), "x".repeat(80 << 10));
    runner.enqueue(&[("big", &huge), ("kafka.key", "key")], &[b'v'; 100]);
    let error = runner.trigger().unwrap_err();
    assert!(matches!(error, ProcessError::TooLarge(_)));
    assert!(
        error
            .to_string()
            .ends_with("82133 bytes, over the limit of 65536 bytes (max.request.size)"),
        "{error}"
    );

    // All that passes this check passes the client's.
    let (runner, most) = (publish(), 65536 - 213);
    (most - 20..=most + 1).for_each(|size| {
        runner.enqueue(&[("big", &huge[..size]), ("kafka.key", "key")], &[b'v'; 100])
    });
    assert!(runner.run().unwrap_err().to_string().contains("65537 bytes"));
    assert_eq!((runner.take("success").len(), runner.queued()), (21, 1));

    let runner = cluster.publisher(&[("max.request.size", "1 KB"), ("Message Demarcator", ",")]);
    runner.enqueue(&[], format!("a,{huge}").as_bytes());
    assert!(matches!(runner.trigger(), Err(ProcessError::TooLarge(_))));
}

#[test]
fn l2_what_is_refused_goes_to_failure_and_the_rest_passes() {
    let cluster = Cluster::new(1);
    for more in [&[][..], &[PLAINLY]] {
        let publish = cluster.publisher(&[&[("Topic Name", "${topic}")], more].concat());
        cluster.mock.request_errors(Produce, &[RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE]);
        publish.process(&[("topic", "t")], "refused").take_failure("Message size too large");
        publish.enqueue(&[("topic", "t")], b"a");
        publish.enqueue(&[("topic", "a b")], b"b");
        publish.process(&[("topic", "t")], "c").take_failure("the topic 'a b'");
        assert_eq!(publish.take_texts("success"), ["a", "c"]);
    }
    assert_eq!(cluster.read("%s"), "acac");

    let keeping =
        cluster.publisher(&[PLAINLY, ("Failure Strategy", "Rollback"), ("Topic Name", "?")]);
    keeping.enqueue(&[], b"a");
    keeping.trigger().unwrap();
    assert!(keeping.queued() == 1 && has_logged(&keeping, "stays in its queue"));
}

#[test]
fn nothing_leaves_before_its_transaction_is_committed() {
    let cluster = Cluster::new(1);
    let publish = cluster.publisher(&[]);
    cluster.mock.request_errors(EndTxn, &[RD_KAFKA_RESP_ERR_PRODUCER_FENCED]);
    publish.enqueue(&[], b"a");
    publish.trigger().unwrap();
    assert_eq!((publish.queued(), publish.take("success").len()), (1, 0));
    publish.run().unwrap();
    publish.take_one("success");
}

#[test]
fn a_broker_that_restarts_mid_transfer_gets_everything_in_order() {
    for more in [&[][..], &[PLAINLY]] {
        let mut cluster = Cluster::new(1);
        cluster.serve(&[("ack.wait.time", "500 millis"), ("max.block.ms", "500 millis")]);
        let publish = cluster.publisher(more);
        publish.set(|it| it.full_at = 100);
        (0..1000).for_each(|number| publish.enqueue(&[], number.to_string().as_bytes()));
        trigger_until(&publish, || publish.queued() <= 700);
        cluster.stop_broker();
        let queued = publish.queued();
        publish.trigger().unwrap();
        assert!(publish.queued() == queued && has_logged(&publish, "publish to PLAINTEXT://"));
        cluster.mock.broker_up(1).unwrap();
        trigger_until(&publish, || publish.queued() == 0);
        assert_eq!(publish.take("success").len(), 1000);
        // On a slow machine a message may time out and arrive all the same.
        let (all, mut seen) = (cluster.read("%s\n"), std::collections::HashSet::new());
        assert_eq!(
            all.split_inclusive('\n').filter(|it| seen.insert(*it)).collect::<String>(),
            lines(0..1000)
        );
    }
}

#[test]
fn a_flowfile_may_take_longer_than_the_wait_for_one_acknowledgement() {
    let mut cluster = Cluster::new(1);
    let one_by_one = [("batch.num.messages", "1"), ("max.in.flight", "1")];
    cluster.serve(
        &[&one_by_one[..], &[("ack.wait.time", "1 sec"), ("max.block.ms", "1 sec")]].concat(),
    );
    cluster.mock.broker_round_trip_time(1, Duration::from_millis(100)).unwrap();
    let publish = cluster.publisher(&[("Message Demarcator", "\n")]);
    publish.enqueue(&[], lines(0..40).as_bytes());
    trigger_until(&publish, || publish.queued() == 0);
    publish.take_one("success");
}

#[test]
fn headers_count_towards_what_waits_in_the_client() {
    let mut cluster = Cluster::new(1);
    cluster.serve(&[("ack.wait.time", "500 millis"), ("max.block.ms", "500 millis")]);
    let publish = cluster.publisher(&[
        PLAINLY,
        ("FlowFile Attribute Header Pattern", "big"),
        ("Message Demarcator", "\n"),
    ]);
    publish.enqueue(&[], b"first");
    trigger_until(&publish, || publish.queued() == 0);
    cluster.stop_broker();
    // It would take a gigabyte to queue them all.
    publish.enqueue(&[("big", &"x".repeat(500_000))], lines(0..2000).as_bytes());
    publish.trigger().unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() < 500_000 && publish.queued() == 1, "{peak} kB");
}
