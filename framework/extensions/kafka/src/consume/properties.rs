use stoplog_api::PropertyDescriptor as Property;
use stoplog_api::PropertyKind::{DataSize, Regex, Service, TimePeriod};
use stoplog_kit::property::{choice, flag, template, with_default, without_effect};
use stoplog_record::{ReaderService, WriterService};

use crate::form::unsupported;

pub(super) const GROUP: Property =
    template("Group ID", "The consumer group.").required().formerly(&["group.id"]);
pub(super) const TOPICS: Property =
    template("Topics", "Names with commas between them, or a pattern for the whole name.")
        .required()
        .formerly(&["topic"]);
pub(super) const TOPIC_FORMAT: Property =
    choice("Topic Format", &["names", "pattern"], "Which of the two.").formerly(&["topic_type"]);
pub(super) const RESET: Property = choice(
    "auto.offset.reset",
    &["latest", "earliest", "none"],
    "Where to start if the group has no offset, or one that is gone.",
);
pub(super) const MOST_TIME: Property = with_default(
    "Max Uncommitted Time",
    TimePeriod,
    "100 millis",
    "How long messages are gathered for one commit.",
)
.formerly(&["max-uncommit-offset-wait"]);
pub(super) const MOST_BYTES: Property =
    Property::new("Max Uncommitted Size", DataSize, "How much is gathered. By default 16 MB.");
pub(super) const HEADERS: Property = Property::new(
    "Header Name Pattern",
    Regex,
    "The headers whose whole name matches become attributes.",
)
.formerly(&["header-name-regex"]);
pub(super) const HEADER_PREFIX: Property =
    template("Header Name Prefix", "What precedes the names of those attributes.");
pub(super) const HEADER_FORMAT: Property =
    choice("Header Format", &["string", "hex"], "How they spell a header's bytes.");
pub(super) const KEY_ENCODING: Property = choice(
    "Key Attribute Encoding",
    &["utf-8", "hex", "do-not-add"],
    "How `kafka.key` spells the key's bytes.",
)
.formerly(&["key-attribute-encoding"]);
pub(super) const BY_KEY: Property =
    flag("Separate By Key", false, "Whether only messages with one key share a FlowFile.")
        .formerly(&["separate-by-key"]);
pub(super) const STRATEGY: Property = choice(
    "Processing Strategy",
    &["FLOW_FILE", "DEMARCATOR", "RECORD"],
    "A FlowFile for each message, or for many with a demarcator between them, or for their records.",
);
pub(super) const DEMARCATOR: Property =
    template("Message Demarcator", "What stands between the messages of one FlowFile.")
        .formerly(&["message-demarcator"]);
pub(super) const READER: Property = Property::new(
    "Record Reader",
    Service(ReaderService::INTERFACE),
    "Reads each message's records.",
)
.formerly(&["record-reader"]);
pub(super) const WRITER: Property =
    Property::new("Record Writer", Service(WriterService::INTERFACE), "Writes them.")
        .formerly(&["record-writer"]);
pub(super) const HONOR_TRANSACTIONS: Property = flag(
    "honor-transactions",
    true,
    "Whether only the messages of committed transactions are taken.",
);

const NO_WRAPPER: &str = "a record is always the message's value";

pub(super) const COMMON: &[Property] = &[
    GROUP,
    TOPICS,
    TOPIC_FORMAT,
    RESET,
    HEADERS,
    KEY_ENCODING,
    BY_KEY,
    unsupported("Commit Offsets", "offsets are committed once the FlowFiles are durable")
        .default("true"),
    unsupported("Header Encoding", "text is always UTF-8")
        .default("UTF-8")
        .formerly(&["message-header-encoding"]),
];
pub(super) const FOR_RECORDS: &[Property] = &[
    unsupported("Output Strategy", NO_WRAPPER).default("USE_VALUE").formerly(&["output-strategy"]),
    without_effect("Key Format", "No effect: a key is an attribute.").formerly(&["key-format"]),
    unsupported("Key Record Reader", NO_WRAPPER).formerly(&["key-record-reader"]),
];
pub(super) const PRESENT: &[Property] = &[
    MOST_TIME,
    MOST_BYTES,
    HEADER_PREFIX,
    HEADER_FORMAT,
    STRATEGY,
    DEMARCATOR,
    READER,
    WRITER,
    unsupported("Schema Conflict Resolution", "each schema has its own FlowFile")
        .default("CREATE_NEW_FLOWFILE"),
];
