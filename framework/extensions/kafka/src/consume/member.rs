//! A consumer's membership of its group, and its offsets.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use stoplog_api::{LogLevel, ProcessError};
use stoplog_kit::{Context, Escaped};

use crate::connection::{Connection, Trouble, reason};

/// How long a trigger waits for the group to form, so that `--until-idle` does not end before.
const JOINING: Duration = Duration::from_secs(10);
/// How long it waits for a first message while they have been coming, and once they have stopped.
const BUSY_WAIT: Duration = Duration::from_secs(1);
const IDLE_WAIT: Duration = Duration::from_millis(10);
/// The time for what is worth trying but must not hold up a stop.
const BRIEFLY: Duration = Duration::from_secs(3);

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

    fn is_empty(&self) -> bool {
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

struct Events {
    context: Context,
    starts_at_the_end: bool,
    trouble: Trouble,
    has_joined: AtomicBool,
    /// It has failed for good, or may be past messages that are not stored. It must be replaced.
    is_lost: AtomicBool,
}

impl ClientContext for Events {
    fn error(&self, error: KafkaError, reason: &str) {
        // The client would go on with the messages after those that it cannot read.
        if let Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented) =
            error.rdkafka_error_code()
        {
            self.is_lost.store(true, Relaxed);
            let message =
                format_args!("messages cannot be read, and stay in Kafka: {}", Escaped(reason));
            self.context.log(LogLevel::Error, &message);
        } else {
            self.trouble.note(&error, reason);
        }
    }

    /// Only its log says that the group's offset was gone from the broker.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        if facility == "OFFSET" {
            let line = Escaped(line.trim_start_matches("[thrd:main]: "));
            self.context
                .log(LogLevel::Error, &format_args!("messages may have been missed: {line}"));
        }
    }
}

/// Commits the end of each partition for which the group has no offset. Otherwise a successor
/// would start at a later end, and skip what had come meanwhile.
fn mark_start(consumer: &BaseConsumer<Events>, assigned: &TopicPartitionList) -> KafkaResult<()> {
    let mut new = TopicPartitionList::new();
    for known in consumer.committed_offsets(assigned.clone(), BRIEFLY)?.elements() {
        if known.error().is_ok() && known.offset() == Offset::Invalid {
            new.add_partition_offset(known.topic(), known.partition(), Offset::End)?;
        }
    }
    if new.count() == 0 {
        return Ok(());
    }
    consumer.commit(&consumer.offsets_for_times(new, BRIEFLY)?, CommitMode::Async)
}

impl ConsumerContext for Events {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Assign(assigned) = rebalance else { return };
        self.has_joined.store(true, Relaxed);
        if self.starts_at_the_end
            && assigned.count() > 0
            && let Err(error) = mark_start(consumer, assigned)
        {
            self.trouble.note(&error, &format!("cannot note where the group starts: {error}"));
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        let is_real = |error: &KafkaError| error.rdkafka_error_code() != Some(Code::NoOffset);
        if let Some(error) = result.err().filter(is_real) {
            self.trouble.note(&error, &format!("messages may come again: {error}"));
        }
    }
}

/// What a member is to consume.
pub(super) struct Subscription {
    pub(super) connection: Connection,
    pub(super) topics: Vec<String>,
    pub(super) starts_at_the_end: bool,
}

pub(super) struct Member {
    consumer: BaseConsumer<Events>,
    opened: Instant,
    is_busy: bool,
    /// Each with the time from which it may be resumed.
    paused: RefCell<Vec<(TopicPartitionList, Instant)>>,
}

impl Member {
    pub(super) fn join(context: &Context, to: &Subscription) -> Result<Self, ProcessError> {
        let events = Events {
            context: context.clone(),
            starts_at_the_end: to.starts_at_the_end,
            trouble: Trouble::default(),
            has_joined: false.into(),
            is_lost: false.into(),
        };
        let consumer: BaseConsumer<Events> =
            to.connection.open(events, RDKafkaLogLevel::Warning)?;
        let subscribed = consumer.subscribe(&Vec::from_iter(to.topics.iter().map(String::as_str)));
        subscribed.map_err(|error| ProcessError::Failed(reason(&error)))?;
        Ok(Self { consumer, opened: Instant::now(), is_busy: true, paused: RefCell::default() })
    }

    /// Commits the last offsets and leaves the group. Without a broker the client would try for as
    /// long as its session lasts, so it is left to that.
    pub(super) fn leave(self) {
        let (sender, left) = std::sync::mpsc::channel::<()>();
        _ = std::thread::Builder::new().name("kafka-leaver".into()).spawn(|| drop((self, sender)));
        _ = left.recv_timeout(BRIEFLY);
    }

    pub(super) fn has_joined(&self) -> bool {
        self.consumer.context().has_joined.load(Relaxed)
    }

    pub(super) fn is_lost(&self) -> bool {
        self.consumer.context().is_lost.load(Relaxed)
    }

    fn give_up_if(&self, has_failed: bool) {
        self.consumer.context().is_lost.fetch_or(has_failed, Relaxed);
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
                Some(Err(KafkaError::MessageConsumptionFatal(_))) => self.give_up_if(true),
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
        while !self.has_joined() && !self.is_lost() && self.opened.elapsed() < JOINING {
            if let Some(message) = self.next(IDLE_WAIT) {
                return Some(message);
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
        let sought = self.consumer.seek_partitions(taken.list(|(first, _)| first), BRIEFLY);
        self.give_up_if(!sought.is_ok_and(|it| it.elements().iter().all(|it| it.error().is_ok())));
    }

    /// Leaves a message in Kafka, and pauses its partition for at least this long.
    pub(super) fn hold(&self, message: &BorrowedMessage<'_>, time: Duration) {
        let mut taken = Taken::default();
        taken.note(message);
        let partition = taken.list(|(first, _)| first);
        self.give_up_if(self.consumer.pause(&partition).is_err());
        self.rewind(&taken);
        self.paused.borrow_mut().push((partition, Instant::now() + time));
    }

    /// Stays in the group and takes nothing. A partition is paused only once it shows a message:
    /// before that the client would not know where to resume.
    pub(super) fn stand_by(&self) {
        while let Some(message) = self.next(IDLE_WAIT) {
            self.hold(&message, Duration::ZERO);
        }
    }

    pub(super) fn has_paused(&self) -> bool {
        !self.paused.borrow().is_empty()
    }

    /// Resumes the partitions whose time is up.
    pub(super) fn resume(&mut self) {
        let (mut paused, now) = (self.paused.borrow_mut(), Instant::now());
        for (partition, _) in paused.extract_if(.., |(_, time)| *time <= now) {
            self.give_up_if(self.consumer.resume(&partition).is_err());
            self.is_busy = true;
        }
    }
}
