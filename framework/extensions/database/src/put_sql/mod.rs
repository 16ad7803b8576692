//! PutSQL.

mod fragments;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stoplog_api::PropertyKind::TimePeriod;
use stoplog_api::{
    Activation, FlowFile, Millis, ProcessError, ProcessSession, Processor, ProcessorDescriptor,
    Properties, PropertyDescriptor as Property, now,
};
use stoplog_kit::property::{COUNT, flag, template, with_default};
use stoplog_kit::{Context, Setting};

use self::fragments::{Finished, Waiting, is_fragment};
use crate::driver::{Connection, Timeouts};
use crate::error::{Error, Result};
use crate::sink::{self, SHARED_BYTES, Sink};
use crate::sql::Dialect;
use crate::{arguments, pool, sql};

const POOL: Property =
    Property::new("JDBC Connection Pool", pool::POOL, "The database.").required();
const STATEMENT: Property =
    template("SQL Statement", "The statement, with a `?` for each value. By default the content.")
        .formerly(&["putsql-sql-statement"]);
const AUTO_COMMIT: Property = flag(
    "Database Session AutoCommit",
    false,
    "Whether a statement runs outside a transaction, as `VACUUM` must. Fragments never do.",
)
.formerly(&["database-session-autocommit"]);
const FRAGMENTS: Property = flag(
    "Support Fragmented Transactions",
    true,
    "Whether the FlowFiles with one `fragment.identifier` wait to be one transaction.",
);
const FRAGMENT_TIMEOUT: Property = Property::new(
    "Transaction Timeout",
    TimePeriod,
    "How long fragments wait for the next before they go to `failure`.",
);
const BATCH: Property =
    with_default("Batch Size", COUNT, "100", "The most FlowFiles that share a transaction.");
const KEYS: Property =
    flag("Obtain Generated Keys", false, "Whether an insert sets `sql.generated.key`.");

const PROPERTIES: &[Property] =
    &[POOL, STATEMENT, AUTO_COMMIT, FRAGMENTS, FRAGMENT_TIMEOUT, BATCH, KEYS, sink::ROLLBACK];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.PutSQL",
        description: "Runs a statement for each FlowFile, with values from its `sql.args` attributes.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: sink::routes,
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(PutSql::start(&Context(context))?))),
    }
}

struct PutSql {
    sink: Sink,
    statement: Setting,
    auto_commit: bool,
    wants_keys: bool,
    /// If fragments are supported.
    waiting: Option<Mutex<Waiting>>,
    fragment_timeout: Option<Millis>,
}

/// What the next transaction is for.
enum Work {
    /// FlowFiles that have nothing to do with each other, and their statements.
    Several(Vec<FlowFile>, Vec<String>),
    /// FlowFiles that succeed or fail together.
    Whole(Finished),
}

impl PutSql {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let attributes = &["error.message", "error.sql.state", "error.code"];
        Ok(Self {
            sink: Sink::new(context, &POOL, context.get(BATCH.name)?, attributes)?,
            statement: context.setting(&STATEMENT),
            auto_commit: context.get(AUTO_COMMIT.name)?,
            wants_keys: context.get(KEYS.name)?,
            waiting: context.get::<bool>(FRAGMENTS.name)?.then(Mutex::default),
            fragment_timeout: context.millis(FRAGMENT_TIMEOUT.name)?,
        })
    }

    /// Takes FlowFiles up to the first that cannot share their transaction.
    fn take(&self, session: &mut dyn ProcessSession) -> Result<Work, ProcessError> {
        let (mut batch, mut statements, mut bytes) = (Vec::new(), Vec::new(), 0);
        while batch.is_empty()
            || batch.len() < self.sink.sharing() && bytes < SHARED_BYTES && !session.is_full()
        {
            // Only one that is held can wait for a later trigger.
            let Some(flowfile) = session.hold_batch(1)?.pop() else { break };
            let statement = match sql::of(session, &self.statement, Some(&flowfile)) {
                Ok(statement) => Some(statement),
                // Now, as the engine could not single out a damaged fragment from its transaction.
                Err(Error::Node(error)) => return session.resume(&flowfile).and(Err(*error)),
                // It is reported when the FlowFile is tried alone.
                Err(Error::Refused(_)) => None,
            };
            let waiting = self.waiting.as_ref().filter(|_| is_fragment(&flowfile));
            if let Some(waiting) = waiting.filter(|_| batch.is_empty()) {
                let waiting = &mut *waiting.lock();
                let finished = waiting.add(flowfile).or_else(|| {
                    let why = "when the node could hold no more";
                    session.holds_too_much().then(|| waiting.give_up_oldest(why)).flatten()
                });
                match finished {
                    Some(finished) => return resumed(session, finished),
                    None => continue,
                }
            }
            session.resume(&flowfile)?;
            let may_share = !self.auto_commit && waiting.is_none();
            match statement.filter(|it| may_share && sql::only_changes_rows(it)) {
                Some(statement) => {
                    bytes += statement.len() as u64;
                    batch.push(flowfile);
                    statements.push(statement);
                }
                None if batch.is_empty() => return Ok(Work::Whole((vec![flowfile], None))),
                None => {
                    session.put_back(flowfile)?;
                    break;
                }
            }
        }
        Ok(Work::Several(batch, statements))
    }

    /// When the next fragments will have waited too long.
    fn due(&self, waiting: &Waiting) -> Option<Millis> {
        Some(waiting.oldest()?.saturating_add(self.fragment_timeout?))
    }

    fn overdue(&self) -> Option<Finished> {
        let mut waiting = self.waiting.as_ref()?.lock();
        self.due(&waiting).filter(|due| *due <= now())?;
        waiting.give_up_oldest("within the Transaction Timeout")
    }

    fn execute(
        &self,
        connection: &mut dyn Connection,
        (flowfile, statement): (&FlowFile, &str),
        may_queue: bool,
    ) -> Result<Option<String>> {
        let arguments = arguments::collect(flowfile.attributes.iter(), self.sink.pool.address())?;
        if self.wants_keys && sql::begins_with(statement, &["INSERT"]) {
            connection.insert(statement, &arguments)
        } else if may_queue {
            connection.queue(statement, &arguments).map(|()| None)
        } else {
            connection.execute(statement, &arguments).map(|()| None)
        }
    }

    fn settle(
        &self,
        session: &mut dyn ProcessSession,
        (mut batch, belong_together): (Vec<FlowFile>, bool),
        keys: Result<Vec<Option<String>>>,
    ) -> Result<(), ProcessError> {
        for (flowfile, key) in batch.iter_mut().zip(keys.iter().flatten()) {
            if let Some(key) = key {
                session.put_attribute(flowfile, "sql.generated.key", key)?;
            }
        }
        self.sink.settle(session, (batch, belong_together), keys.map(drop))
    }

    fn run_whole(
        &self,
        session: &mut dyn ProcessSession,
        (batch, fault): Finished,
    ) -> Result<(), ProcessError> {
        let mode = (Timeouts::of(Duration::ZERO), self.auto_commit && batch.len() == 1);
        let keys = match fault {
            Some(fault) => Err(Error::invalid(fault)),
            None => self.sink.pool.run(mode, |connection| {
                let each = batch.iter().map(|flowfile| {
                    let statement = sql::of(session, &self.statement, Some(flowfile))?;
                    self.execute(connection, (flowfile, &statement), false)
                });
                each.collect()
            }),
        };
        self.settle(session, (batch, true), keys)
    }

    fn run_several(
        &self,
        session: &mut dyn ProcessSession,
        mut batch: Vec<FlowFile>,
        statements: &[String],
    ) -> Result<(), ProcessError> {
        // Some of MySQL's tables cannot undo the statements before one that fails, so these are
        // committed. The savepoint is gone if the failure took them with it.
        let keeps_earlier = batch.len() > 1 && self.sink.pool.address().dialect == Dialect::MySql;
        let mut culprit = None;
        let keys = self.sink.pool.run((Timeouts::of(Duration::ZERO), false), |connection| {
            if keeps_earlier {
                connection.execute("SAVEPOINT stoplog", &[])?;
            }
            let mut keys = Vec::new();
            for (flowfile, statement) in batch.iter().zip(statements) {
                match self.execute(connection, (flowfile, statement), true) {
                    Err(error)
                        if keeps_earlier
                            && error.is_permanent()
                            && connection.execute("RELEASE SAVEPOINT stoplog", &[]).is_ok() =>
                    {
                        culprit = Some(error);
                        break;
                    }
                    key => keys.push(key?),
                }
            }
            Ok(keys)
        });
        let (Ok(done), Some(error)) = (keys.as_ref().map(Vec::len), culprit) else {
            return self.settle(session, (batch, false), keys);
        };
        sink::put_back(session, batch.split_off(done + 1))?;
        let failed = batch.split_off(done);
        self.settle(session, (batch, false), keys)?;
        self.sink.settle(session, (failed, false), Err(error))
    }
}

fn resumed(session: &mut dyn ProcessSession, finished: Finished) -> Result<Work, ProcessError> {
    // All are resumed whatever happens, so that a rollback returns them all.
    let each = Vec::from_iter(finished.0.iter().map(|member| session.resume(member)));
    each.into_iter().collect::<Result<(), _>>().map(|()| Work::Whole(finished))
}

impl Processor for PutSql {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let work = match self.take(session)? {
            // Only now is it known that the missing fragments are not in the queue.
            Work::Several(batch, _) if batch.is_empty() => match self.overdue() {
                Some(finished) => Some(resumed(session, finished)?),
                None => None,
            },
            work => Some(work),
        };
        if let Some(due) = self.waiting.as_ref().and_then(|it| self.due(&it.lock())) {
            self.sink.context.wake_at(due);
        }
        match work {
            Some(Work::Several(batch, statements)) => self.run_several(session, batch, &statements),
            Some(Work::Whole(finished)) => self.run_whole(session, finished),
            None => Ok(()),
        }
    }
}
