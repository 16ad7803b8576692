//! One producer, and the fate of what it was given.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig,
};
use stoplog_api::ProcessError;
use stoplog_kit::bad_input;

use crate::connection::{Connection, Trouble};

/// The client's poll always takes all of its time.
const POLL: Duration = Duration::from_millis(1);
/// The most that waits in the client. Its own limit would count neither keys nor headers.
const MOST_PENDING: u64 = 16 << 20;
/// About what the client keeps for a message beside its bytes.
const OVERHEAD: u64 = 256;
const PARTITIONS_KEPT_FOR: Duration = Duration::from_secs(300);
const MOST_TOPICS: usize = 1000;

/// Why a FlowFile's messages were not published.
pub(super) enum Fault {
    /// The cluster cannot be used just now, by any FlowFile.
    Outage(String),
    /// The FlowFile's own, or the node's.
    Own(ProcessError),
}

impl<E: Into<ProcessError>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Own(error.into())
    }
}

/// Whether the message or its topic is to blame. By the protocol's table of errors, all others
/// pass, or are for an operator to mend.
fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTopic
            | Code::InvalidArgument
            | Code::UnknownTopic
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::TopicAuthorizationFailed
            | Code::PolicyViolation
    )
}

/// A purge only follows from another fault.
fn is_purge(code: Code) -> bool {
    matches!(code, Code::PurgeQueue | Code::PurgeInflight)
}

/// What a message's report is matched by.
pub(super) struct Ticket {
    /// Its FlowFile's place in the batch.
    pub(super) place: usize,
    pub(super) size: u64,
}

/// The messages that were not published.
#[derive(Default)]
pub(super) struct Failures {
    pub(super) places: BTreeSet<usize>,
    /// The error that says the most, and its place.
    pub(super) cause: Option<(usize, Code)>,
}

#[derive(Default)]
struct Reports {
    /// The memory of the messages that have had no report.
    pending: AtomicU64,
    failures: Mutex<Failures>,
    trouble: Trouble,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.note(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<Ticket>;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: Box<Ticket>) {
        if let Err((error, _)) = result {
            let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
            let (mut failures, rank) = (self.failures.lock(), |it| (is_refusal(it), !is_purge(it)));
            failures.places.insert(ticket.place);
            if failures.cause.is_none_or(|(_, known)| rank(code) > rank(known)) {
                failures.cause = Some((ticket.place, code));
            }
        }
        self.pending.fetch_sub(ticket.size + OVERHEAD, Relaxed);
    }
}

pub(super) type Message<'a> = BaseRecord<'a, [u8], [u8], Box<Ticket>>;

pub(super) struct Publisher {
    producer: BaseProducer<Reports>,
    /// How long the brokers may be silent.
    patience: Duration,
    pub(super) is_transactional: bool,
    is_in_transaction: bool,
    pub(super) sent: u64,
    partitions: HashMap<String, (usize, Instant)>,
}

impl Publisher {
    /// `topic` is one that it will be asked for.
    pub(super) fn open(
        connection: &Connection,
        id: Option<&str>,
        topic: &str,
    ) -> Result<Self, Fault> {
        let mut connection = connection.clone();
        id.inspect(|id| connection.set("transactional.id", id));
        let this = Self {
            // Log lines would pile up while there is nothing to publish.
            producer: connection
                .open(Reports::default(), RDKafkaLogLevel::Emerg)
                .map_err(|it| Fault::Outage(it.to_string()))?,
            patience: connection.metadata_wait + connection.ack_wait,
            is_transactional: id.is_some(),
            is_in_transaction: false,
            sent: 0,
            partitions: HashMap::new(),
        };
        // Unless a broker is connected when the client wants its id, it rests for half a second.
        // The first answer names the brokers, and the second comes from one of them.
        for _ in 0..2 {
            let answer = this.producer.client().fetch_metadata(Some(topic), this.patience);
            answer.map_err(|error| this.outage(error))?;
        }
        if this.is_transactional {
            this.producer.init_transactions(this.patience).map_err(|it| this.outage(it))?;
        }
        Ok(this)
    }

    fn reports(&self) -> &Reports {
        self.producer.context()
    }

    fn outage(&self, cause: impl std::fmt::Display) -> Fault {
        self.producer.poll(POLL * 20);
        let detail = self.reports().trouble.take().map(|it| format!("; {it}")).unwrap_or_default();
        Fault::Outage(format!("{cause}{detail}"))
    }

    pub(super) fn fault(&self, code: Code, topic: &str) -> Fault {
        if is_refusal(code) {
            bad_input(format!("Kafka refused a message for the topic '{topic}': {code}")).into()
        } else if is_purge(code) {
            self.silence()
        } else {
            self.outage(code)
        }
    }

    fn silence(&self) -> Fault {
        self.outage(format_args!("nothing was acknowledged for {:?}", self.patience))
    }

    pub(super) fn partition_count(&mut self, topic: &str) -> Result<usize, Fault> {
        let known = self.partitions.get(topic);
        if let Some((count, _)) = known.filter(|(_, time)| time.elapsed() < PARTITIONS_KEPT_FOR) {
            return Ok(*count);
        }
        let metadata = self.producer.client().fetch_metadata(Some(topic), self.patience);
        let metadata = metadata.map_err(|error| self.outage(error))?;
        let count = match metadata.topics().first().map(|it| (it.error(), it.partitions().len())) {
            Some((None, count @ 1..)) => count,
            Some((Some(error), _)) => return Err(self.fault(error.into(), topic)),
            _ => return Err(self.outage(format_args!("the topic '{topic}' has no partitions yet"))),
        };
        if self.partitions.len() >= MOST_TOPICS {
            self.partitions.clear();
        }
        self.partitions.insert(topic.to_owned(), (count, Instant::now()));
        Ok(count)
    }

    /// Waits until no more than this is pending. Time is counted from the last report, as on a slow
    /// line the end of the queue may wait long. Once it is up, all that is pending fails.
    fn drain_to(&self, most: u64) {
        let pending = || self.reports().pending.load(Relaxed);
        let mut heard = None;
        while pending() > most {
            let before = pending();
            self.producer.poll(POLL);
            if pending() < before {
                heard = None;
            } else if heard.get_or_insert_with(Instant::now).elapsed() > self.patience {
                self.producer.purge(PurgeConfig::default().queue().inflight());
                _ = self.producer.flush(Duration::from_secs(1));
                return;
            }
        }
    }

    /// Queues a message, and waits only if the queue is full.
    pub(super) fn send(&mut self, message: Message<'_>) -> Result<(), Fault> {
        if self.is_transactional && !self.is_in_transaction {
            self.producer.begin_transaction().map_err(|error| self.outage(error))?;
            self.is_in_transaction = true;
        }
        let weight = message.delivery_opaque.size + OVERHEAD;
        self.drain_to(MOST_PENDING.saturating_sub(weight));
        // In an outage, the rest of a large FlowFile would take its time once for each queueful.
        if let Some((_, code)) = self.reports().failures.lock().cause {
            return Err(Fault::Outage(code.to_string()));
        }
        if let Err((error, message)) = self.producer.send(message) {
            let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
            return Err(self.fault(code, message.topic));
        }
        self.reports().pending.fetch_add(weight, Relaxed);
        self.sent += 1;
        if self.sent.is_multiple_of(256) {
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    /// Waits until each message is acknowledged or has failed.
    pub(super) fn settle(&mut self) -> Result<Failures, Fault> {
        self.drain_to(0);
        match self.reports().pending.load(Relaxed) {
            0 => Ok(std::mem::take(&mut self.reports().failures.lock())),
            _ => Err(self.silence()),
        }
    }

    /// Commits or aborts the transaction, if there is one.
    pub(super) fn end(&mut self, commits: bool) -> Result<(), Fault> {
        let ended = match (std::mem::take(&mut self.is_in_transaction), commits) {
            (false, _) => Ok(()),
            (true, true) => self.producer.commit_transaction(self.patience),
            (true, false) => self.producer.abort_transaction(self.patience),
        };
        ended.map_err(|error| self.outage(error))
    }
}
