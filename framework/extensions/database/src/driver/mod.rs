//! What the processors need of a database, and the three that give it.

mod mysql;
mod postgres;
mod sqlite;

use std::time::Duration;

use stoplog_http::SslContext;
use stoplog_record::Value;
use tokio::runtime::{Builder, Runtime};

use crate::address::Address;
use crate::arguments::Argument;
use crate::error::{Error, Result};
use crate::sql::Dialect;
use crate::table::{Change, Kind, Table};

/// How much longer than its own timeout a server may be silent.
const GRACE: Duration = Duration::from_secs(10);
/// The idle time after which the system asks whether the server is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Timeouts {
    pub(crate) statement: Duration,
    pub(crate) lock: Duration,
}

impl Timeouts {
    /// By a processor's `Max Wait Time`, where zero stands for the defaults.
    pub(crate) fn of(limit: Duration) -> Self {
        if limit.is_zero() {
            return Self { statement: Duration::from_secs(600), lock: Duration::from_secs(30) };
        }
        // The range that all three databases can count.
        let lock = limit.clamp(Duration::from_millis(1), Duration::from_hours(24 * 24));
        // A little longer, so that a wait for a lock is reported as that.
        Self { statement: lock + Duration::from_secs(1), lock }
    }
}

/// Takes the results of a query as they arrive.
pub(crate) trait Results {
    /// A set of rows begins, with these columns.
    fn begin(&mut self, columns: Vec<(String, Kind)>) -> Result<()>;

    /// It may take the values away. Any of them may be text that spells it, as in ISO 8601.
    fn row(&mut self, values: &mut [Value]) -> Result<()>;
}

/// Keeps the results of a query that has few.
impl Results for Vec<Vec<Value>> {
    fn begin(&mut self, _: Vec<(String, Kind)>) -> Result<()> {
        Ok(())
    }

    fn row(&mut self, values: &mut [Value]) -> Result<()> {
        self.push(values.to_vec());
        Ok(())
    }
}

pub(crate) trait Connection: Send {
    /// False if it is known to be of no more use, without asking the server.
    fn is_usable(&self) -> bool;

    /// Only outside a transaction. With `ping`, the server must answer even if they are unchanged.
    fn set_timeouts(&mut self, timeouts: Timeouts, ping: bool) -> Result<()>;

    /// Begins a piece of work, which [`commit`](Self::commit) or a rollback ends.
    fn begin(&mut self, auto_commit: bool) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    /// Says whether all could be undone.
    fn rollback(&mut self) -> Result<bool>;

    /// The table with this name, after those of its catalog and schema if they are given.
    fn table(&mut self, name: &[String]) -> Result<Table>;

    /// Makes a change for each row of `values`, in order. An error may come only from a later
    /// call. Unless `singly`, two rows of an upsert that have one key may fail with SQLSTATE 21000.
    fn change(&mut self, change: &Change, values: &[Value], singly: bool) -> Result<()>;

    fn execute(&mut self, sql: &str, arguments: &[Argument]) -> Result<()>;

    /// Like [`execute`](Self::execute), for a statement that only changes rows. An error may come
    /// only from a later call.
    fn queue(&mut self, sql: &str, arguments: &[Argument]) -> Result<()> {
        self.execute(sql, arguments)
    }

    /// Runs an INSERT, and gives the key that the database made for its row.
    fn insert(&mut self, sql: &str, arguments: &[Argument]) -> Result<Option<String>>;

    fn query(&mut self, sql: &str, arguments: &[Argument], results: &mut dyn Results)
    -> Result<()>;
}

pub(crate) fn connect(address: &Address) -> Result<Box<dyn Connection>> {
    Ok(match address.dialect {
        Dialect::Postgres => Box::new(postgres::Postgres::connect(address)?),
        Dialect::MySql => Box::new(mysql::MySql::connect(address)?),
        Dialect::Sqlite => Box::new(sqlite::Sqlite::open(address)?),
    })
}

fn qualified(dialect: Dialect, name: &[String]) -> String {
    Vec::from_iter(name.iter().map(|part| dialect.quote(part))).join(".")
}

/// The table's own name and the one before it, for a database that has two levels.
fn two_levels(name: &[String]) -> &[String] {
    &name[name.len().saturating_sub(2)..]
}

fn trust(address: &Address) -> Result<SslContext> {
    let (context, file) = (SslContext::default(), address.root_certificates.as_ref());
    Ok(match file {
        Some(path) => context.trusting(path, "").map_err(|cause| format!("{path} {cause}"))?,
        None => context,
    })
}

/// Drives one connection, on the thread that uses it.
struct Reactor {
    runtime: Option<Runtime>,
    patience: Duration,
    /// An exchange was left unfinished, so that its answer could pass for that of the next.
    is_broken: bool,
}

impl Reactor {
    fn new(address: &Address) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::lost)?;
        Ok(Self { runtime: Some(runtime), patience: address.connect_timeout, is_broken: false })
    }

    /// For work that sees to its own timeouts.
    fn drive<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = self.runtime.as_ref().filter(|_| !self.is_broken);
        runtime.ok_or_else(|| Error::lost("it was given up"))?.block_on(work)
    }

    fn wait<T, E: Into<Error>>(&mut self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        let patience = self.patience;
        let answer = self.drive(within(patience, async { Ok::<_, Error>(work.await) }));
        self.is_broken |= answer.is_err();
        answer?.map_err(Into::into)
    }
}

async fn within<T, E: Into<Error>>(
    patience: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let answer = tokio::time::timeout(patience, work).await;
    answer.map_err(|_| Error::silent(patience))?.map_err(Into::into)
}

impl Drop for Reactor {
    /// A plain drop would wait for a name lookup that hangs, and panic in another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
