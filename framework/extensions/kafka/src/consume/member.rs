//! A consumer's membership of its group, and its offsets.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use stoplog_api::ProcessError;

use crate::connection::{Connection, Trouble, reason};

/// How long a trigger waits for the group to form, so that `--until-idle` does not end before.
const JOINING: Duration = Duration::from_secs(10);
/// How long it waits for a first message while they have been coming, and once they have stopped.
const BUSY_WAIT: Duration = Duration::from_secs(1);
const IDLE_WAIT: Duration = Duration::from_millis(10);

/// The first and the last offset that were taken from each partition of each topic.
#[derive(Default)]
pub(super) struct Taken(BTreeMap<String, BTreeMap<i32, (i64, i64)>>);

impl Taken {
    pub(super) fn note(&mut self, message: &BorrowedMessage<'_>) {
        let (topic, offset) = (message.topic(), message.offset());
        let partitions = match self.0.get_mut(topic) {
            Some(known) => known,
            None => self.0.entry(topic.to_owned()).or_default(),
        };
        // A rebalance may have set the partition back.
        let span = partitions.entry(message.partition()).or_insert((offset, offset));
        *span = (span.0.min(offset), offset);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn list(&self, choose: fn((i64, i64)) -> i64) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (topic, partitions) in &self.0 {
            for (partition, span) in partitions {
                // It refuses only a negative offset.
                _ = list.add_partition_offset(topic, *partition, Offset::Offset(choose(*span)));
            }
        }
        list
    }
}

#[derive(Default)]
struct Events {
    trouble: Trouble,
    has_joined: AtomicBool,
}

impl ClientContext for Events {
    fn error(&self, error: KafkaError, reason: &str) {
        self.trouble.note(&error, reason);
    }
}

impl ConsumerContext for Events {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        self.has_joined.fetch_or(matches!(rebalance, Rebalance::Assign(_)), Relaxed);
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        use rdkafka::error::RDKafkaErrorCode::NoOffset;
        if let Some(error) = result.err().filter(|it| it.rdkafka_error_code() != Some(NoOffset)) {
            self.trouble.note(&error, &format!("messages may come again: {error}"));
        }
    }
}

pub(super) struct Member {
    consumer: BaseConsumer<Events>,
    timeout: Duration,
    opened: Instant,
    is_busy: bool,
    paused: Vec<TopicPartitionList>,
    /// It has failed for good, or may be past messages that are not stored. It must be replaced.
    is_lost: AtomicBool,
}

impl Member {
    pub(super) fn join(connection: &Connection, topics: &[String]) -> Result<Self, ProcessError> {
        let consumer: BaseConsumer<Events> = connection.open(Events::default())?;
        let subscribed = consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)));
        subscribed.map_err(|error| ProcessError::Failed(reason(&error)))?;
        let (timeout, opened, (paused, is_lost)) =
            (connection.timeout, Instant::now(), Default::default());
        Ok(Self { consumer, timeout, opened, is_busy: true, paused, is_lost })
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    /// What has gone wrong since the last call.
    pub(super) fn trouble(&self) -> Option<String> {
        self.consumer.context().trouble.take()
    }

    /// The next message, unless none comes within `wait`.
    pub(super) fn next(&self, wait: Duration) -> Option<BorrowedMessage<'_>> {
        let (mut left, mut deadline) = (Duration::ZERO, None);
        while !self.is_lost() {
            match self.consumer.poll(left) {
                Some(Ok(message)) => return Some(message),
                Some(Err(KafkaError::MessageConsumptionFatal(_))) => {
                    self.is_lost.store(true, Relaxed)
                }
                // The client has noted it, and tries again by itself.
                Some(Err(_)) | None => {}
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + wait);
            left = deadline.checked_duration_since(Instant::now()).filter(|it| !it.is_zero())?;
        }
        None
    }

    /// The first message of a trigger.
    pub(super) fn first(&self) -> Option<BorrowedMessage<'_>> {
        while !self.consumer.context().has_joined.load(Relaxed) && self.opened.elapsed() < JOINING {
            match self.next(IDLE_WAIT) {
                None if !self.is_lost() => {}
                found => return found,
            }
        }
        self.next(if self.is_busy { BUSY_WAIT } else { IDLE_WAIT })
    }

    /// Tells the group that these messages are safe.
    pub(super) fn acknowledge(&mut self, taken: &Taken) {
        self.is_busy = !taken.is_empty();
        // This fails for a partition that has gone to another member, who will repeat them. The
        // client commits stored offsets again if the first attempt fails, and before it leaves.
        if self.is_busy {
            _ = self.consumer.store_offsets(&taken.list(|(_, last)| last + 1));
            _ = self.consumer.commit_consumer_state(CommitMode::Async);
        }
    }

    /// Has these messages come again.
    pub(super) fn rewind(&self, taken: &Taken) {
        if taken.is_empty() {
            return;
        }
        // In a new group, a successor would otherwise start by `auto.offset.reset`, after them.
        _ = self.consumer.store_offsets(&taken.list(|(first, _)| first));
        let sought = self.consumer.seek_partitions(taken.list(|(first, _)| first), self.timeout);
        if !sought.is_ok_and(|list| list.elements().iter().all(|it| it.error().is_ok())) {
            self.is_lost.store(true, Relaxed);
        }
    }

    /// Stays in the group and takes nothing. A partition is paused only once it shows a message:
    /// before that the client would not know where to resume, and skip what it had fetched ahead.
    pub(super) fn stand_by(&mut self) {
        loop {
            let mut taken = Taken::default();
            match self.next(IDLE_WAIT) {
                Some(message) => taken.note(&message),
                None => return,
            }
            let partition = taken.list(|(first, _)| first);
            self.is_lost.fetch_or(self.consumer.pause(&partition).is_err(), Relaxed);
            self.rewind(&taken);
            self.paused.push(partition);
        }
    }

    pub(super) fn resume(&mut self) {
        for partition in self.paused.drain(..) {
            self.is_lost.fetch_or(self.consumer.resume(&partition).is_err(), Relaxed);
            self.is_busy = true;
        }
    }
}
