//! PublishKafka. A batch of FlowFiles shares one wait for the broker, and one transaction.

mod messages;
mod properties;
mod publisher;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::{
    Activation, FlowFile, LogLevel, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, PropertyDescriptor as Property, Transit,
};
use stoplog_kit::fragments::new_identifier;
use stoplog_kit::{
    Context, Escaped, FAILURE, SUCCESS, is_input_fault, reject, relationships, take_batch, uuid,
};

use self::messages::Messages;
use self::properties::*;
use self::publisher::{Fault, Publisher};
use crate::connection::{self, Connection};
use crate::form::{Form, for_2_6};

const MOST_FLOWFILES: usize = 10_000;
/// No more FlowFiles join a batch once it has this much content.
const BATCH_BYTES: u64 = 64 << 20;
/// After a batch that takes longer the next is smaller, as a transaction's time is limited.
const BATCH_TIME: Duration = Duration::from_secs(5);
/// A queue that gives this many at once has a backlog.
const BACKLOG: usize = 1000;

pub(crate) fn descriptors() -> [ProcessorDescriptor; 3] {
    static DECLARED: LazyLock<[Vec<Property>; 3]> = LazyLock::new(|| {
        let (own, waits) =
            (connection::own_properties(), [connection::METADATA_WAIT, connection::ACK_WAIT]);
        [
            [&[connection::SERVICE], COMMON, FOR_BYTES, &[READER, WRITER], FOR_RECORDS].concat(),
            for_2_6(&[COMMON, FOR_BYTES, &own, &waits]),
            for_2_6(&[COMMON, &[READER.required(), WRITER.required()], FOR_RECORDS, &own, &waits]),
        ]
    });
    [
        (0, "org.apache.nifi.kafka.processors.PublishKafka"),
        (1, "org.apache.nifi.processors.kafka.pubsub.PublishKafka_2_6"),
        (2, "org.apache.nifi.processors.kafka.pubsub.PublishKafkaRecord_2_6"),
    ]
    .map(|(form, type_name)| ProcessorDescriptor {
        type_name,
        description: "Publishes FlowFiles, or their pieces or records, to Kafka.",
        properties: Properties {
            declared: &DECLARED[form],
            dynamic: (form > 0).then_some(connection::ADDED),
        },
        relationships: |_| {
            relationships(&[
                (SUCCESS, "FlowFiles whose messages the broker has acknowledged."),
                (FAILURE, "FlowFiles that Kafka refuses. In an outage they stay in their queue."),
            ])
        },
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |it| Ok(Box::new(PublishKafka::start(Context(it), &DECLARED[form])?))),
    })
}

struct PublishKafka {
    context: Context,
    connection: Connection,
    messages: Messages,
    /// If there are transactions.
    id_prefix: Option<String>,
    keeps_failures: bool,
    idle: Mutex<Vec<Slot>>,
    /// How many FlowFiles the next batch may have. It shrinks until one that fails is alone.
    sharing: AtomicUsize,
}

/// A task's publisher. Its successor has the same id, which aborts what it left open.
struct Slot {
    id: Option<String>,
    publisher: Option<Publisher>,
}

/// What became of a batch.
#[derive(Default)]
struct Outcome {
    /// For each of its first FlowFiles, how many messages it has if they are published.
    published: Vec<Option<u64>>,
    /// Why not all were.
    fault: Option<Fault>,
    /// How many FlowFiles to try next, so as to get the culprit alone.
    next: usize,
}

impl PublishKafka {
    fn start(context: Context, declared: &'static [Property]) -> Result<Self, ProcessError> {
        let form = Form { context: &*context, declared };
        let (mut connection, messages) = (Connection::of(form)?, Messages::read(&context, form)?);
        let (acks, has_transactions) = (form.get::<String>(&ACKS)?, form.get(&TRANSACTIONS)?);
        if has_transactions && acks != "all" {
            return Err(form.refuse(&ACKS, "transactions need 'all'"));
        }
        connection.set("enable.idempotence", acks == "all");
        if acks != "all" {
            // Without idempotence, a request that is sent again could fall behind a later one.
            connection.set("max.in.flight", 1);
        }
        connection.set("acks", acks);
        connection.set("compression.type", form.get::<String>(&COMPRESSION)?);
        connection.set("partitioner", "murmur2_random");
        connection.set("message.max.bytes", messages.limit.max(1000));
        connection.set("linger.ms", 1);
        let patience = connection.metadata_wait + connection.ack_wait;
        connection.set("transaction.timeout.ms", patience.as_millis().max(60_000));
        connection.set("topic.metadata.propagation.max.ms", connection.metadata_wait.as_millis());
        let prefix = form.optional::<String>(&ID_PREFIX)?.unwrap_or_default();
        Ok(Self {
            id_prefix: has_transactions.then_some(prefix),
            keeps_failures: form.get::<String>(&FAILURE_STRATEGY)? == "Rollback",
            context: context.clone(),
            connection,
            messages,
            idle: Mutex::default(),
            sharing: AtomicUsize::new(MOST_FLOWFILES),
        })
    }

    /// A backlog goes in larger batches than other commits have, as a transaction costs a cluster
    /// far more than a commit costs the node.
    fn take(
        &self,
        session: &mut dyn ProcessSession,
        most: usize,
    ) -> Result<Vec<FlowFile>, ProcessError> {
        let mut batch = take_batch(session, (most, BATCH_BYTES), |_| true)?;
        let mut bytes = batch.iter().map(|it| it.size()).sum::<u64>();
        let fitting = (BATCH_BYTES * batch.len() as u64 / bytes.max(1)).min(most as u64) as usize;
        let (mut last, most_heap) = (batch.len(), self.context.memory_budget() / 32);
        let heap = |batch: &[FlowFile]| batch.iter().map(|it| it.heap_size() as u64).sum::<u64>();
        while last >= BACKLOG
            && batch.len() < fitting
            && bytes < BATCH_BYTES
            && heap(&batch) < most_heap
        {
            let more = session.get_batch(fitting - batch.len())?;
            last = more.len();
            for flowfile in more {
                if bytes < BATCH_BYTES {
                    bytes += flowfile.size();
                    batch.push(flowfile);
                } else {
                    session.put_back(flowfile)?;
                }
            }
        }
        Ok(batch)
    }

    fn publish(
        &self,
        session: &mut dyn ProcessSession,
        publisher: &mut Publisher,
        batch: &[FlowFile],
    ) -> Result<Outcome, Fault> {
        let (mut outcome, mut is_whole) = (Outcome { next: 1, ..Outcome::default() }, true);
        for (place, flowfile) in batch.iter().enumerate() {
            let before = publisher.sent;
            if let Err(fault) = self.messages.send((session, publisher), flowfile, place) {
                (outcome.fault, is_whole) = (Some(fault), publisher.sent == before);
                break;
            }
            outcome.published.push(Some(publisher.sent - before));
        }
        let failures = publisher.settle()?;
        for place in failures.places {
            outcome.published.get_mut(place).map(Option::take);
        }
        if let Some((place, code)) = failures.cause {
            // A broker refuses a whole request, so the one that is named may be innocent.
            outcome.fault = Some(publisher.fault(code, &self.messages.topic(&batch[place])?));
            (outcome.next, is_whole) = (batch.len() / 2, false);
        } else if !is_whole && publisher.is_transactional {
            outcome.next = outcome.published.len();
        }
        if is_whole {
            publisher.end(true)?;
        } else if publisher.is_transactional {
            outcome.published.clear();
        }
        Ok(outcome)
    }

    fn attempt(&self, session: &mut dyn ProcessSession, batch: &[FlowFile]) -> Outcome {
        let idle = self.idle.lock().pop();
        let Slot { id, publisher } = idle.unwrap_or_else(|| Slot {
            id: self.id_prefix.as_ref().map(|prefix| format!("{prefix}{}", new_identifier())),
            publisher: None,
        });
        let failed = |fault| Outcome { fault: Some(fault), ..Outcome::default() };
        let open =
            || Publisher::open(&self.connection, id.as_deref(), &self.messages.topic(&batch[0])?);
        let publisher = publisher.map_or_else(open, Ok);
        let (outcome, publisher) = match publisher {
            Err(fault) => (failed(fault), None),
            Ok(mut publisher) => {
                let outcome = self.publish(session, &mut publisher, batch).unwrap_or_else(failed);
                let is_outage = matches!(outcome.fault, Some(Fault::Outage(_)));
                let is_sound = !is_outage && publisher.end(false).is_ok();
                (outcome, is_sound.then_some(publisher))
            }
        };
        self.idle.lock().push(Slot { id, publisher });
        outcome
    }

    fn hold_back(&self, flowfile: &FlowFile, cause: &dyn std::fmt::Display) {
        let (uuid, cause) = (uuid(flowfile), Escaped(cause));
        self.context
            .log(LogLevel::Error, &format_args!("FlowFile {uuid} stays in its queue: {cause}"));
        self.context.yield_now();
    }
}

impl Processor for PublishKafka {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let sharing = self.sharing.load(Relaxed);
        let mut batch = self.take(session, sharing)?;
        if batch.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        let Outcome { published, fault, next } = self.attempt(session, &batch);
        match fault {
            None if began.elapsed() > BATCH_TIME => {
                self.sharing.store(batch.len().div_ceil(2), Relaxed);
            }
            None => self.sharing.store((sharing * 2).min(MOST_FLOWFILES), Relaxed),
            Some(Fault::Outage(cause)) => {
                // The batch may have been too much for the line.
                self.sharing.store(1, Relaxed);
                let place = self.connection.uri.trim_end_matches('/');
                self.hold_back(&batch[0], &format_args!("cannot publish to {place}: {cause}"));
            }
            Some(Fault::Own(_)) if batch.len() > 1 => self.sharing.store(next.max(1), Relaxed),
            Some(Fault::Own(cause)) if !is_input_fault(&cause) => return Err(cause),
            Some(Fault::Own(cause)) if self.keeps_failures => self.hold_back(&batch[0], &cause),
            Some(Fault::Own(cause)) => {
                return reject(&*self.context, session, batch.remove(0), &cause);
            }
        }
        let counts = published.into_iter().chain(std::iter::repeat(None));
        for (mut flowfile, count) in batch.into_iter().zip(counts) {
            let Some(count) = count else {
                session.put_back(flowfile)?;
                continue;
            };
            let uri = [&*self.connection.uri, &self.messages.topic(&flowfile)?].concat();
            session.put_attribute(&mut flowfile, "msg.count", &count.to_string())?;
            session.report(&flowfile, Transit::Send, &uri);
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }
}
