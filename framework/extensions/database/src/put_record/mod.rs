//! PutDatabaseRecord.

mod load;
mod matching;
mod properties;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    Activation, FlowFile, ProcessError, ProcessSession, Processor, ProcessorDescriptor, Properties,
    TimePeriod,
};
use stoplog_kit::{Context, Setting, Value, take_batch};
use stoplog_record::{Quoted, ReaderService};

use self::load::Load;
use self::matching::{Matcher, Plan, Target};
use self::properties::*;
use crate::driver::Timeouts;
use crate::error::Result;
use crate::fit::Binary;
use crate::sink::{self, SHARED_BYTES, Sink};
use crate::sql::Dialect;
use crate::table::Action;

/// The most FlowFiles in one transaction.
const MOST_SHARING: usize = 1000;
/// The SQLSTATE for an upsert that meets one key twice in a statement.
const REPEATED_KEY: &str = "21000";

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.PutDatabaseRecord",
        description: "Inserts, updates or deletes a row for each record: all of a FlowFile's, or none.",
        properties: Properties { declared: ALL, dynamic: None },
        relationships: sink::routes,
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(PutDatabaseRecord::start(&Context(context))?))),
    }
}

struct PutDatabaseRecord {
    sink: Sink,
    reader: ReaderService,
    matcher: Matcher,
    /// The latest first.
    plans: Mutex<VecDeque<Arc<Plan>>>,
    statement: String,
    name: [Setting; 3],
    update_keys: Setting,
    delete_keys: Setting,
    sql_field: Setting,
    before: Setting,
    after: Setting,
    batch_size: Value,
    binary: Binary,
    timeouts: Timeouts,
}

impl PutDatabaseRecord {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            sink: Sink::new(context, &POOL, MOST_SHARING, &["putdatabaserecord.error"])?,
            reader: ReaderService::of(&**context, READER.name)?,
            matcher: Matcher::new(context)?,
            plans: Mutex::default(),
            statement: context.get(STATEMENT.name)?,
            name: [CATALOG, SCHEMA, TABLE].map(|property| context.setting(&property)),
            update_keys: context.setting(&UPDATE_KEYS),
            delete_keys: context.setting(&DELETE_KEYS),
            sql_field: context.setting(&SQL_FIELD),
            before: context.setting(&BEFORE),
            after: context.setting(&AFTER),
            batch_size: context.required(BATCH.name)?,
            binary: match &*context.get::<String>(BINARY.name)? {
                "Hexadecimal" => Binary::Hexadecimal,
                "Base64" => Binary::Base64,
                _ => Binary::Utf8,
            },
            timeouts: Timeouts::of(context.get::<TimePeriod>(TIMEOUT.name)?.duration()),
        })
    }

    /// `None` for the type `SQL`.
    fn action(&self, flowfile: &FlowFile) -> Result<Option<Action>> {
        let word = match &*self.statement {
            BY_ATTRIBUTE => flowfile.attribute("statement.type").unwrap_or_default(),
            word => word,
        };
        let known = [
            ("INSERT", Some(Action::Insert)),
            ("UPSERT", Some(Action::Upsert)),
            ("UPDATE", Some(Action::Update)),
            ("DELETE", Some(Action::Delete)),
            ("INSERT_IGNORE", Some(Action::InsertIgnore)),
            ("SQL", None),
        ];
        let found = known.into_iter().find(|(name, _)| word.trim().eq_ignore_ascii_case(name));
        let unknown =
            || format!("statement.type is {}, which is no statement's type", Quoted(word));
        Ok(found.ok_or_else(unknown)?.1)
    }

    fn target(&self, flowfile: &FlowFile) -> Result<Option<Target>> {
        let Some(action) = self.action(flowfile)? else { return Ok(None) };
        let part = |at: usize| self.name[at].text(flowfile).map(|it| it.trim().to_owned());
        let (catalog, schema, table) = (part(0)?, part(1)?, part(2)?);
        if table.is_empty() {
            return Err(ProcessError::property(TABLE.name, "it is empty for this FlowFile").into());
        }
        let address = self.sink.pool.address();
        // PostgreSQL reaches only the connection's database, and would take this one for a schema.
        let is_implied = address.dialect == Dialect::Postgres && schema.is_empty();
        if is_implied && !catalog.is_empty() && !catalog.eq_ignore_ascii_case(&address.database) {
            let cause = "it is not the database of the connection's URL";
            return Err(ProcessError::property(CATALOG.name, cause).into());
        }
        let name = [catalog, schema, table].into_iter().skip(is_implied.into());
        let keys = if action == Action::Delete { &self.delete_keys } else { &self.update_keys };
        let keys = keys.text(flowfile)?.into_owned();
        Ok(Some(Target { name: name.filter(|it| !it.is_empty()).collect(), action, keys }))
    }
}

impl Processor for PutDatabaseRecord {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        // The flow's own SQL may commit, and then could not be run again.
        let has_sql = self.before.is_set() || self.after.is_set();
        let is_sociable = |it: &FlowFile| !has_sql && matches!(self.action(it), Ok(Some(_)));
        let batch = take_batch(session, (self.sink.sharing(), SHARED_BYTES), is_sociable)?;
        if batch.is_empty() {
            return Ok(());
        }
        let mut attempt = |singly| {
            self.sink.pool.run((self.timeouts, false), |connection| {
                Load::run(self, (&mut *session, connection), &batch, singly)
            })
        };
        let has_arrays = self.sink.pool.address().dialect == Dialect::Postgres;
        let outcome = match attempt(false) {
            Err(error) if error.has_state(REPEATED_KEY) && has_arrays => attempt(true),
            outcome => outcome,
        };
        if outcome.is_err() {
            self.plans.lock().clear();
        }
        self.sink.settle(session, (batch, false), outcome)
    }
}
