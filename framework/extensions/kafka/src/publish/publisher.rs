//! One producer, and the fate of what it was given.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use stoplog_api::ProcessError;
use stoplog_kit::bad_input;

use crate::connection::{Connection, Trouble};

/// The client's poll always takes all of its time.
const POLL: Duration = Duration::from_millis(1);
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
pub(super) fn is_refusal(code: Code) -> bool {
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

#[derive(Default)]
struct Reports {
    count: AtomicU64,
    /// The first error of each FlowFile, by its place in the batch.
    errors: Mutex<BTreeMap<usize, Code>>,
    trouble: Trouble,
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.note(&error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, place: usize) {
        if let Err((error, _)) = result {
            let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
            let mut errors = self.errors.lock();
            let first = errors.entry(place).or_insert(code);
            // A refusal also purges the other messages of its transaction.
            if is_refusal(code) {
                *first = code;
            }
        }
        self.count.fetch_add(1, Relaxed);
    }
}

pub(super) type Message<'a> = BaseRecord<'a, [u8], [u8], usize>;

pub(super) struct Publisher {
    producer: BaseProducer<Reports>,
    /// The time for one message or request.
    patience: Duration,
    pub(super) is_transactional: bool,
    is_in_transaction: bool,
    pub(super) sent: u64,
    partitions: HashMap<String, (usize, Instant)>,
}

impl Publisher {
    pub(super) fn open(connection: &Connection, id: Option<&str>) -> Result<Self, Fault> {
        let mut connection = connection.clone();
        id.inspect(|id| connection.set("transactional.id", id));
        let this = Self {
            producer: connection
                .open(Reports::default())
                .map_err(|it| Fault::Outage(it.to_string()))?,
            patience: connection.metadata_wait + connection.ack_wait,
            is_transactional: id.is_some(),
            is_in_transaction: false,
            sent: 0,
            partitions: HashMap::new(),
        };
        if this.is_transactional {
            this.producer.init_transactions(this.patience).map_err(|it| this.outage(it))?;
        }
        Ok(this)
    }

    fn reports(&self) -> &Reports {
        self.producer.context()
    }

    pub(super) fn outage(&self, cause: impl std::fmt::Display) -> Fault {
        self.producer.poll(POLL * 20);
        let detail = self.reports().trouble.take().map(|it| format!("; {it}")).unwrap_or_default();
        Fault::Outage(format!("{cause}{detail}"))
    }

    pub(super) fn fault(&self, code: Code, topic: &str) -> Fault {
        match is_refusal(code) {
            true => {
                bad_input(format!("Kafka refused a message for the topic '{topic}': {code}")).into()
            }
            false => self.outage(code),
        }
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

    /// Queues a message, and waits only if the queue is full.
    pub(super) fn send(&mut self, mut message: Message<'_>) -> Result<(), Fault> {
        if self.is_transactional && !self.is_in_transaction {
            self.producer.begin_transaction().map_err(|error| self.outage(error))?;
            self.is_in_transaction = true;
        }
        // This ends, as each queued message is reported once its time is up.
        while let Err((error, returned)) = self.producer.send(message) {
            match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                Code::QueueFull => self.producer.poll(POLL),
                code => return Err(self.fault(code, returned.topic)),
            }
            // In an outage, the rest of a large FlowFile would take its time once for each queueful.
            if let Some(code) = self.reports().errors.lock().values().next().copied() {
                return Err(Fault::Outage(code.to_string()));
            }
            message = returned;
        }
        self.sent += 1;
        if self.sent.is_multiple_of(256) {
            self.producer.poll(Duration::ZERO);
        }
        Ok(())
    }

    /// Waits until each message is acknowledged or has failed, and gives the errors by place.
    pub(super) fn settle(&mut self) -> Result<BTreeMap<usize, Code>, Fault> {
        // It returns at once, having told the client not to wait for more messages.
        _ = self.producer.flush(Duration::ZERO);
        let deadline = Instant::now() + self.patience * 2 + Duration::from_secs(5);
        while self.reports().count.load(Relaxed) < self.sent {
            if Instant::now() > deadline {
                return Err(self.outage("the broker has not answered"));
            }
            self.producer.poll(POLL);
        }
        Ok(std::mem::take(&mut self.reports().errors.lock()))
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
