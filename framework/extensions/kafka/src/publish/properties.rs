use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{DataSize, Regex, Service};
use stoplog_kit::property::{choice, flag, template, with_default};
use stoplog_record::{ReaderService, WriterService};

use crate::form::unsupported;

pub(super) const TOPIC: Property =
    template("Topic Name", "The topic.").required().formerly(&["topic"]);
pub(super) const FAILURE_STRATEGY: Property = choice(
    "Failure Strategy",
    &["Route to Failure", "Rollback"],
    "Whether a FlowFile that is refused goes to `failure`, or keeps its place in the queue.",
);
pub(super) const ACKS: Property = choice(
    "acks",
    &["all", "1", "0"],
    "How many replicas must have a message. With `0` nothing is awaited, and messages may be lost.",
);
pub(super) const COMPRESSION: Property = choice(
    "compression.type",
    &["none", "gzip", "snappy", "lz4", "zstd"],
    "How batches are compressed.",
);
pub(super) const MOST_BYTES: Property = with_default(
    "max.request.size",
    DataSize,
    "1 MB",
    "The largest message, with its key, headers and framing, before compression.",
);
pub(super) const TRANSACTIONS: Property = flag(
    "Transactions Enabled",
    true,
    "Whether a FlowFile's messages become visible all together or not at all.",
)
.formerly(&["use-transactions"]);
pub(super) const ID_PREFIX: Property =
    template("Transactional ID Prefix", "What precedes the random id of each publisher.")
        .formerly(&["transactional-id-prefix"]);
pub(super) const PARTITIONER: Property = choice(
    "partitioner.class",
    &[
        "org.apache.kafka.clients.producer.internals.DefaultPartitioner",
        "org.apache.kafka.clients.producer.RoundRobinPartitioner",
        "org.apache.nifi.processors.kafka.pubsub.Partitioners$RoundRobinPartitioner",
        "org.apache.nifi.processors.kafka.pubsub.Partitioners.ExpressionLanguagePartitioner",
        "org.apache.nifi.processors.kafka.pubsub.Partitioners$ExpressionLanguagePartitioner",
    ],
    "How a partition is chosen: by the key as Java's client does, in turn, or by `partition`.",
);
pub(super) const PARTITION: Property =
    template("partition", "For the last of those, text whose hash chooses the partition.");
pub(super) const HEADERS: Property = Property::new(
    "FlowFile Attribute Header Pattern",
    Regex,
    "The attributes whose whole name matches become headers.",
)
.formerly(&["attribute-name-regex"]);

pub(super) const KEY: Property =
    template("Kafka Key", "The key. By default the attribute `kafka.key`.")
        .formerly(&["kafka-key"]);
pub(super) const KEY_ENCODING: Property = choice(
    "Kafka Key Attribute Encoding",
    &["utf-8", "hex", "do-not-add"],
    "How that text spells the key's bytes.",
)
.formerly(&["key-attribute-encoding"]);
pub(super) const DEMARCATOR: Property =
    template("Message Demarcator", "Splits the content into messages, leaving out empty ones.")
        .formerly(&["message-demarcator"]);

pub(super) const READER: Property = Property::new(
    "Record Reader",
    Service(ReaderService::INTERFACE),
    "Makes a message of each record.",
)
.formerly(&["record-reader"]);
pub(super) const WRITER: Property =
    Property::new("Record Writer", Service(WriterService::INTERFACE), "Writes each such record.")
        .formerly(&["record-writer"]);
pub(super) const KEY_FIELD: Property =
    template("Message Key Field", "The field that holds a record's key.")
        .formerly(&["message-key-field"]);

const NO_WRAPPER: &str = "a record is always the message's value";

pub(super) const COMMON: &[Property] = &[
    TOPIC,
    FAILURE_STRATEGY,
    ACKS,
    COMPRESSION,
    MOST_BYTES,
    TRANSACTIONS,
    ID_PREFIX,
    PARTITIONER,
    PARTITION,
    HEADERS,
    unsupported("Header Encoding", "text is always UTF-8")
        .default("UTF-8")
        .formerly(&["message-header-encoding"]),
];
pub(super) const FOR_BYTES: &[Property] = &[KEY, KEY_ENCODING, DEMARCATOR];
pub(super) const FOR_RECORDS: &[Property] = &[
    KEY_FIELD,
    unsupported("Publish Strategy", NO_WRAPPER)
        .default("USE_VALUE")
        .formerly(&["publish-strategy"]),
    unsupported("Record Key Writer", NO_WRAPPER).formerly(&["record-key-writer"]),
    choice(
        "Record Metadata Strategy",
        &["FROM_PROPERTIES", "Use Configured Values"],
        "The topic and the partition always come from the properties.",
    ),
];
