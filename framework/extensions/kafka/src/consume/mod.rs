//! ConsumeKafka. The group hears of a message only once its FlowFile is durable.

mod intake;
mod member;
mod properties;
mod topics;

use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use stoplog_api::{
    Activation, DataSize, LogLevel, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, PropertyDescriptor as Property, RelationshipDescriptor,
};
use stoplog_kit::property::given;
use stoplog_kit::{Context, Escaped, SUCCESS, relationships};

use self::intake::{Intake, Shape, parse_failure};
use self::member::{Member, Subscription, Taken};
use self::properties::*;
use crate::connection::{self, Connection};
use crate::form::{Form, for_2_6};

/// How much is fetched ahead, and by default how much one commit holds.
const BUFFER: u64 = 16 << 20;
/// The most of one fetch. The next is not sent until most of a larger one has been stored.
const FETCH: u64 = 4 << 20;
/// The client does not count keys and headers towards that, so only their number bounds them.
const MESSAGES_AHEAD: u32 = 1000;
/// How often the keeper looks whether the processor is being triggered.
const KEEPER_PERIOD: Duration = Duration::from_millis(500);
/// Pausing throws away what was fetched ahead, so back pressure must have lasted this long.
const SHORTEST_REST: Duration = Duration::from_secs(2);
/// Without back pressure, the keeper leaves this much time for a processor's schedule.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// The least time between two reports of trouble, which the client has at each new attempt.
const REPORT_PERIOD: Duration = Duration::from_secs(10);
/// How long a partition rests at a message that is too large for the node.
const OVERSIZE_REST: Duration = Duration::from_secs(60);

fn routes(failure: Option<&str>) -> Vec<RelationshipDescriptor> {
    let failure = failure.map(|name| (name, "A message whose records cannot be read or written."));
    relationships(&Vec::from_iter([(SUCCESS, "The messages.")].into_iter().chain(failure)))
}

pub(crate) fn descriptors() -> [ProcessorDescriptor; 3] {
    static DECLARED: LazyLock<[Vec<Property>; 3]> = LazyLock::new(|| {
        let own = connection::own_properties();
        let old = [
            MOST_TIME.default("1 secs"),
            HONOR_TRANSACTIONS,
            connection::POLL_RECORDS,
            connection::TIMEOUT,
        ];
        [
            [&[connection::SERVICE], COMMON, PRESENT, FOR_RECORDS].concat(),
            for_2_6(&[COMMON, &[DEMARCATOR], &old, &own]),
            for_2_6(&[COMMON, &[READER.required(), WRITER.required()], FOR_RECORDS, &old, &own]),
        ]
    });
    let describe = |form: usize, type_name, relationships| ProcessorDescriptor {
        type_name,
        description: "Takes messages from Kafka, as a member of a consumer group.",
        properties: Properties {
            declared: &DECLARED[form],
            dynamic: (form > 0).then_some(connection::ADDED),
        },
        relationships,
        activation: Activation::Poll,
        supports_batching: false,
        serial: true,
        routes: false,
        start: Arc::new(move |it| Ok(Box::new(ConsumeKafka::start(Context(it), &DECLARED[form])?))),
    };
    [
        describe(0, "org.apache.nifi.kafka.processors.ConsumeKafka", |set| {
            routes((given(set, STRATEGY.name) == Some("RECORD")).then_some(parse_failure(true)))
        }),
        describe(1, "org.apache.nifi.processors.kafka.pubsub.ConsumeKafka_2_6", |_| routes(None)),
        describe(2, "org.apache.nifi.processors.kafka.pubsub.ConsumeKafkaRecord_2_6", |_| {
            routes(Some(parse_failure(false)))
        }),
    ]
}

fn place(message: &BorrowedMessage<'_>) -> String {
    let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
    format!("the message at offset {offset} of {topic} [{partition}]")
}

struct ConsumeKafka {
    shared: Arc<Shared>,
    keeper: Option<JoinHandle<()>>,
    subscription: Subscription,
    shape: Shape,
    most_time: Duration,
    most_bytes: u64,
}

/// What triggers share with the keeper: the thread that stays in the group while there are none.
struct Shared {
    context: Context,
    state: Mutex<State>,
    stopped: Condvar,
}

struct State {
    member: Option<Member>,
    /// How many messages the next commit may have. It is one after a failure, so that the messages
    /// before one that cannot be stored are not held up.
    most: usize,
    triggered: Instant,
    reported: Option<Instant>,
    is_stopped: bool,
}

impl Shared {
    /// Reports the member's trouble, and lets one that is lost go.
    fn review(&self, state: &mut State) {
        let is_due = state.reported.is_none_or(|time| time.elapsed() > REPORT_PERIOD);
        let member = state.member.as_ref().filter(|member| is_due || member.is_lost());
        if let Some(trouble) = member.and_then(Member::trouble) {
            self.context.log(LogLevel::Error, &Escaped(trouble));
            state.reported = Some(Instant::now());
        }
        if let Some(lost) = state.member.take_if(|member| member.is_lost()) {
            lost.leave();
            // The whole group stands still whenever a member joins.
            self.context.yield_for(REPORT_PERIOD);
        }
    }

    fn keep(&self) {
        let mut state = self.state.lock();
        while !state.is_stopped {
            let rest = state.triggered.elapsed();
            let is_held = rest > LONGEST_REST
                || rest > SHORTEST_REST
                    && MutexGuard::unlocked(&mut state, || self.context.back_pressure().is_some());
            if let Some(member) = state.member.as_ref().filter(|_| is_held) {
                member.stand_by();
                self.review(&mut state);
            }
            self.stopped.wait_while_for(&mut state, |it| !it.is_stopped, KEEPER_PERIOD);
        }
    }
}

impl ConsumeKafka {
    fn start(context: Context, declared: &'static [Property]) -> Result<Self, ProcessError> {
        let form = Form { context: &*context, declared };
        let (mut connection, reset) = (Connection::of(form)?, form.get::<String>(&RESET)?);
        let is_strict = connection.reads_committed && form.get::<bool>(&HONOR_TRANSACTIONS)?;
        connection
            .set("isolation.level", if is_strict { "read_committed" } else { "read_uncommitted" });
        connection.set("group.id", form.get::<String>(&GROUP)?);
        connection.set(RESET.name, reset.replace("none", "error"));
        connection.set("enable.auto.offset.store", false);
        connection.set("check.crcs", true);
        connection.set("socket.timeout.ms", connection.timeout.as_millis().clamp(2000, 300_000));
        connection.set("queued.max.messages.kbytes", BUFFER >> 10);
        connection.set("queued.min.messages", MESSAGES_AHEAD);
        connection.set("fetch.max.bytes", FETCH);
        connection.set("fetch.queue.backoff.ms", 2);
        let shape = Shape::read(&context, form, &connection.uri)?;
        let most_time = form.period(&MOST_TIME)?;
        let most_bytes = form.optional(&MOST_BYTES)?.map_or(BUFFER, DataSize::bytes);
        let (most, triggered) = (connection.poll_records, Instant::now());
        let (topics, starts_at_the_end) = (topics::read(form)?, reset == "latest");
        let subscription = Subscription { connection, topics, starts_at_the_end };
        let state =
            Mutex::new(State { member: None, most, triggered, reported: None, is_stopped: false });
        let shared = Arc::new(Shared { context: context.clone(), state, stopped: Condvar::new() });
        let (thread, kept) =
            (std::thread::Builder::new().name("kafka-keeper".into()), shared.clone());
        let keeper = Some(thread.spawn(move || kept.keep())?);
        Ok(Self { shared, keeper, subscription, shape, most_time, most_bytes })
    }

    fn take(
        &self,
        session: &mut dyn ProcessSession,
        (member, most): (&Member, usize),
        taken: &mut Taken,
    ) -> Result<(), ProcessError> {
        let (context, mut next) = (&self.shared.context, member.first());
        if next.is_none() {
            return Ok(());
        }
        let (limits, began) = (context.size_limits(), Instant::now());
        // Half is left for the last message, so that a shared FlowFile is seldom too large.
        let most_bytes = self.most_bytes.min(limits.total.unwrap_or(u64::MAX) / 2);
        let (mut intake, mut count, mut bytes) = (Intake::new(&self.shape, session), 0, 0);
        while let Some(message) = next {
            if let Err(too_large) = limits.check_sizes(0, 0, message.payload_len() as u64) {
                let trouble = format!("{} stays in Kafka: {too_large}", place(&message));
                context.log(LogLevel::Error, &trouble);
                context.set_left_behind(Some(trouble));
                member.hold(&message, OVERSIZE_REST);
                next = member.first();
                continue;
            }
            taken.note(&message);
            intake.add(&message).map_err(|error| match error {
                ProcessError::NoRoom(_)
                | ProcessError::Repository(_)
                | ProcessError::Terminated => error,
                _ => ProcessError::Failed(format!("{} stays in Kafka: {error}", place(&message))),
            })?;
            (count, bytes) =
                (count + 1, bytes + (message.payload_len() + message.key_len()) as u64);
            let left = self.most_time.saturating_sub(began.elapsed());
            if count >= most || bytes >= most_bytes || left.is_zero() || intake.is_full() {
                break;
            }
            next = member.next(if self.shape.bundles() { left } else { Duration::from_millis(1) });
        }
        intake.commit()
    }
}

impl Processor for ConsumeKafka {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let state = &mut *self.shared.state.lock();
        // It is out of the state meanwhile, so that a panic cannot leave it past what it took.
        let mut member = match state.member.take() {
            Some(member) => member,
            None => Member::join(&self.shared.context, &self.subscription)?,
        };
        member.resume();
        let mut taken = Taken::default();
        let done = self.take(session, (&member, state.most), &mut taken);
        if done.is_ok() {
            member.acknowledge(&taken);
            state.most =
                state.most.saturating_mul(2).min(self.subscription.connection.poll_records);
        } else {
            member.rewind(&taken);
            state.most = 1;
        }
        if !member.has_paused() {
            let hindrance = match (member.is_lost(), member.has_joined()) {
                (true, _) => Some("it has had to leave its group, and will join again"),
                (false, false) => Some("it has not been able to join its group"),
                (false, true) => None,
            };
            self.shared.context.set_left_behind(hindrance.map(str::to_owned));
        }
        (state.member, state.triggered) = (Some(member), Instant::now());
        self.shared.review(state);
        done
    }

    fn on_stop(&self) {
        let mut state = self.shared.state.lock();
        state.is_stopped = true;
        if let Some(member) = state.member.take() {
            member.leave();
        }
        self.shared.stopped.notify_all();
    }
}

impl Drop for ConsumeKafka {
    fn drop(&mut self) {
        self.on_stop();
        self.keeper.take().map(JoinHandle::join);
    }
}
