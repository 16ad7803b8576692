//! PostgreSQL. Plain inserts are a COPY, and other inserts bind an array for each column.

mod catalog;
mod text;
mod tls;

use std::mem::take;
use std::pin::{Pin, pin};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::future::join;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, SinkExt, TryStreamExt};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use stoplog_record::{Formats, Quoted, Value};
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config, CopyInSink, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::text::Parameter;
use super::{Connection, GRACE, KEEPALIVE, Reactor, Results, Timeouts, within};
use crate::address::{Address, Tls};
use crate::arguments::Argument;
use crate::error::{Error, Result};
use crate::table::{Action, Change, Table};
use crate::{sql, time};

/// A COPY ends after this much, so that the time for a statement is not that for a whole file.
const COPY_BYTES: usize = 32 << 20;
const MOST_PREPARED: usize = 64;

pub(super) struct Postgres {
    client: Client,
    reactor: Reactor,
    zone: TimeZone,
    timeouts: Option<Timeouts>,
    is_in_transaction: bool,
    /// Only for one piece of work, as a statement keeps the types that it first found.
    prepared: HashMap<String, Statement>,
    /// What is yet to be sent, all of it before the first answer is awaited.
    queued: Vec<Call>,
    copy: Option<Copy>,
}

enum Call {
    Plain(String),
    Bound(Statement, Vec<Parameter>),
}

async fn send(client: &Client, calls: Vec<Call>) -> Result<(), tokio_postgres::Error> {
    let each = calls.into_iter().map(|call| async move {
        match call {
            Call::Plain(sql) => client.batch_execute(&sql).await,
            Call::Bound(statement, values) => {
                client.execute_raw(&statement, values).await.map(drop)
            }
        }
    });
    FuturesOrdered::from_iter(each).try_collect().await
}

struct Copy {
    sql: String,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    bytes: usize,
}

fn config(address: &Address) -> Config {
    let mut config = Config::new();
    for (host, port) in &address.hosts {
        config.host(host).port(*port);
    }
    address.user.as_ref().map(|user| config.user(user));
    address.password.as_ref().map(|password| config.password(password));
    if !address.database.is_empty() {
        config.dbname(&address.database);
    }
    address.options.as_ref().map(|options| config.options(options));
    if address.needs_primary {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    config.application_name("Stoplog").connect_timeout(address.connect_timeout);
    config.keepalives_idle(KEEPALIVE).ssl_mode(match address.tls() {
        Tls::Off => SslMode::Disable,
        Tls::Preferred => SslMode::Prefer,
        Tls::Required | Tls::Verified => SslMode::Require,
    });
    config
}

/// Whether two rows plainly have the same key, which one statement may not update twice.
fn repeats_a_key(change: &Change, values: &[Value]) -> bool {
    let (mut seen, mut key) = (HashSet::default(), String::new());
    values.chunks(change.columns.len()).any(|row| {
        key.clear();
        text::write_copy_row(&row[change.first_key..], &TimeZone::UTC, &mut key);
        !seen.insert(stoplog_record::Text::from(&*key))
    })
}

impl Postgres {
    pub(super) fn connect(address: &Address) -> Result<Self> {
        let (mut reactor, config) = (Reactor::new(address)?, config(address));
        let tls = MakeRustlsConnect::new(tls::config(address)?);
        reactor.patience *= address.hosts.len() as u32;
        let client = reactor.wait(async {
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            Ok::<_, Error>(client)
        })?;
        let zone = address.zone.clone();
        // POSIX counts offsets westwards.
        let by_offset = || format!("LOCAL{}", time::offset_text(-zone.to_offset(Timestamp::now())));
        let fixed = [
            ("TimeZone", zone.iana_name().map_or_else(by_offset, str::to_owned)),
            ("DateStyle", "ISO".to_owned()),
            ("bytea_output", "hex".to_owned()),
            ("extra_float_digits", "3".to_owned()),
        ];
        let (names, values): (Vec<_>, Vec<_>) =
            fixed.iter().chain(&address.settings).cloned().unzip();
        let set = "SELECT set_config(name, value, false) \
                   FROM unnest($1::text[], $2::text[]) AS given(name, value)";
        reactor.wait(client.execute(set, &[&names, &values]))?;
        let (timeouts, is_in_transaction, prepared, queued, copy) = Default::default();
        Ok(Self { client, reactor, zone, timeouts, is_in_transaction, prepared, queued, copy })
    }

    fn end_copy(&mut self) -> Result<()> {
        let Some(mut copy) = self.copy.take() else { return Ok(()) };
        self.reactor.wait(copy.sink.as_mut().finish()).map(drop)
    }

    /// Waits for all that is under way.
    fn flush(&mut self) -> Result<()> {
        self.end_copy()?;
        self.reactor.wait(send(&self.client, take(&mut self.queued)))
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.end_copy()?;
        if let Some(known) = self.prepared.get(sql) {
            return Ok(known.clone());
        }
        let earlier = send(&self.client, take(&mut self.queued));
        // Joined so, the error is that of the earlier statement, not that the transaction failed.
        let both = join(earlier, self.client.prepare(sql));
        let statement = self.reactor.wait(both.map(|(earlier, it)| earlier.and(it)))?;
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        self.prepared.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn copy(&mut self, change: &Change, values: &[Value]) -> Result<()> {
        let (sql, mut rows) = (change.for_copy(), String::with_capacity(values.len() * 16));
        for row in values.chunks(change.columns.len()) {
            text::write_copy_row(row, &self.zone, &mut rows);
        }
        let mut copy = match self.copy.take_if(|it| it.sql == sql && it.bytes < COPY_BYTES) {
            Some(copy) => copy,
            None => {
                let statement = self.prepare(&sql)?;
                self.flush()?;
                let sink = self.reactor.wait(self.client.copy_in(&statement))?;
                Copy { sql, sink: Box::pin(sink), bytes: 0 }
            }
        };
        copy.bytes += rows.len();
        self.reactor.wait(async {
            let sent = copy.sink.send(rows.into()).await;
            // Lets the connection write, so that the server works while the next rows are read.
            tokio::task::yield_now().await;
            sent
        })?;
        self.copy = Some(copy);
        Ok(())
    }

    fn pipeline(&mut self, sql: &str, rows: Vec<Vec<Parameter>>) -> Result<()> {
        let statement = self.prepare(sql)?;
        self.queued.extend(rows.into_iter().map(|row| Call::Bound(statement.clone(), row)));
        self.flush()
    }

    fn parameters(&self, arguments: &[Argument]) -> Vec<Parameter> {
        arguments.iter().map(|it| Parameter::of(&it.value, &self.zone)).collect()
    }
}

/// The same rows with each value as text. The client gets those of bound statements in binary.
fn as_text(sql: &str, columns: usize) -> String {
    let each = |show: fn(usize) -> String| Vec::from_iter((0..columns).map(show)).join(", ");
    let values = each(|at| format!("CASE num_nulls(c{at}) WHEN 0 THEN format('%s', c{at}) END"));
    let names = each(|at| format!("c{at}"));
    format!("WITH stoplog({names}) AS ({}\n) SELECT {values} FROM stoplog", sql::bare(sql))
}

impl Connection for Postgres {
    fn is_usable(&self) -> bool {
        !self.reactor.is_broken && !self.client.is_closed()
    }

    fn set_timeouts(&mut self, timeouts: Timeouts, ping: bool) -> Result<()> {
        if self.timeouts.replace(timeouts) != Some(timeouts) || ping {
            let (statement, lock) = (timeouts.statement.as_millis(), timeouts.lock.as_millis());
            self.reactor.patience = self.reactor.patience.min(GRACE);
            self.execute(
                &format!("SET statement_timeout = {statement}; SET lock_timeout = {lock}"),
                &[],
            )?;
        }
        self.reactor.patience = timeouts.statement + GRACE;
        Ok(())
    }

    fn begin(&mut self, auto_commit: bool) -> Result<()> {
        self.prepared.clear();
        self.is_in_transaction = !auto_commit;
        self.queued.extend((!auto_commit).then(|| Call::Plain("BEGIN".to_owned())));
        Ok(())
    }

    /// Not sent with the rest, or work that has been given up for a lock might commit later.
    fn commit(&mut self) -> Result<()> {
        self.flush()?;
        if take(&mut self.is_in_transaction) { self.execute("COMMIT", &[]) } else { Ok(()) }
    }

    fn rollback(&mut self) -> Result<bool> {
        (self.copy, self.queued, self.is_in_transaction) = Default::default();
        // After a COPY that failed before its first row, the client has sent one Sync too many.
        // The answer to that is empty, and would put every later answer off by one.
        let answer = self.reactor.wait(self.client.simple_query("ROLLBACK"))?;
        if answer.is_empty() { Err(Error::lost("its answers are out of step")) } else { Ok(true) }
    }

    fn table(&mut self, name: &[String]) -> Result<Table> {
        self.flush()?;
        self.reactor.wait(catalog::table(&self.client, name))
    }

    fn change(&mut self, change: &Change, values: &[Value], singly: bool) -> Result<()> {
        let width = change.columns.len();
        if change.action == Action::Insert && change.allows_copy {
            return self.copy(change, values);
        }
        let singly = singly || change.action == Action::Upsert && repeats_a_key(change, values);
        if singly || !change.inserts() {
            let row = |row: &[Value]| row.iter().map(|it| Parameter::of(it, &self.zone)).collect();
            let rows = values.chunks(width).map(row).collect();
            return self.pipeline(&change.for_rows(1), rows);
        }
        let array = |at| Parameter::array(values.iter().skip(at).step_by(width), &self.zone);
        let arrays = (0..width).map(array).collect();
        self.pipeline(&change.for_arrays(), vec![arrays])
    }

    fn execute(&mut self, sql: &str, arguments: &[Argument]) -> Result<()> {
        // A transaction that the flow opens must not outlive the work.
        self.is_in_transaction |=
            sql.split(';').any(|it| sql::begins_with(it, &["BEGIN", "START"]));
        self.queue(sql, arguments).and_then(|()| self.flush())
    }

    fn queue(&mut self, sql: &str, arguments: &[Argument]) -> Result<()> {
        let sql = sql::numbered(sql, arguments)?;
        let call = match arguments {
            [] => Call::Plain(sql.into_owned()),
            _ => Call::Bound(self.prepare(&sql)?, self.parameters(arguments)),
        };
        self.queued.push(call);
        Ok(())
    }

    /// Like the JDBC driver, it gives the row's first column.
    fn insert(&mut self, sql: &str, arguments: &[Argument]) -> Result<Option<String>> {
        let returns = sql::has_word(sql, "RETURNING");
        let (ending, mut rows) = (if returns { "" } else { "\nRETURNING *" }, Vec::new());
        self.query(&format!("{}{ending}", sql::bare(sql)), arguments, &mut rows)?;
        let key = rows.first().and_then(|row| row.first()).filter(|it| !it.is_null());
        Ok(key.map(|it| Formats::default().text(it)).transpose()?.map(String::from))
    }

    fn query(
        &mut self,
        sql: &str,
        arguments: &[Argument],
        results: &mut dyn Results,
    ) -> Result<()> {
        let numbered = sql::numbered(sql, arguments)?;
        let statement = self.prepare(&numbered)?;
        let columns = Vec::from_iter(statement.columns().iter().map(|column| {
            (column.name().to_owned(), text::kind_of(column.type_(), column.type_modifier()))
        }));
        if columns.is_empty() {
            return self.execute(sql, arguments);
        }
        let bound = match arguments {
            [] => None,
            _ => Some(self.prepare(&as_text(&numbered, columns.len()))?),
        };
        self.flush()?;
        results.begin(columns.clone())?;
        let mut values = vec![Value::Null; columns.len()];
        let mut add = |get: &mut dyn FnMut(usize, &crate::table::Kind) -> Result<Value>| {
            for (at, (name, kind)) in columns.iter().enumerate() {
                let place = |error: Error| error.at(format_args!("column {}", Quoted(name)));
                values[at] = get(at, kind).map_err(place)?;
            }
            results.row(&mut values)
        };
        let (parameters, patience) = (self.parameters(arguments), self.reactor.patience);
        let streamed = self.reactor.drive(async {
            if let Some(statement) = &bound {
                let mut rows =
                    pin!(within(patience, self.client.query_raw(statement, parameters)).await?);
                while let Some(row) = within(patience, rows.try_next()).await? {
                    add(&mut |at, kind| Ok(text::read(row.try_get(at)?, kind)?))?;
                }
                return Ok(());
            }
            let mut messages = pin!(self.client.simple_query_raw(&numbered).await?);
            while let Some(message) = within(patience, messages.try_next()).await? {
                if let SimpleQueryMessage::Row(row) = message {
                    add(&mut |at, kind| Ok(text::read(row.try_get(at)?, kind)?))?;
                }
            }
            Ok(())
        });
        // Closing the connection is quicker than reading the rest.
        self.reactor.is_broken |= streamed.is_err();
        streamed
    }
}
