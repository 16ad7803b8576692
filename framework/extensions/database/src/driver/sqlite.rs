//! SQLite, in a file that other programs may use too.

use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, ErrorCode, OpenFlags, Row};
use stoplog_record::{Formats, Quoted, Text, Value};

use super::{Connection, Results, Timeouts, qualified, two_levels};
use crate::address::Address;
use crate::arguments::Argument;
use crate::error::{Error, Fault, Refusal, Result};
use crate::fit::integer_or_double;
use crate::sql::Dialect;
use crate::table::{Change, Column, Kind, Table};
use crate::time;

/// How many of SQLite's instructions pass between two looks at the clock.
const STEPS: i32 = 10_000;

/// A generated column is hidden, and a lone INTEGER key numbers the rows.
const COLUMNS: &str = "
    SELECT name, type, NOT `notnull`,
           dflt_value IS NOT NULL OR hidden > 0 OR pk = 1 AND upper(type) = 'INTEGER', pk > 0
    FROM pragma_table_xinfo(?, ?)";

pub(super) struct Sqlite {
    connection: rusqlite::Connection,
    zone: TimeZone,
    timeouts: Timeouts,
    deadline: Arc<Mutex<Instant>>,
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        let (fault, message) = match error.sqlite_error_code() {
            Some(OperationInterrupted) => (Fault::Slow, "the statement ran out of time".to_owned()),
            Some(
                DatabaseBusy
                | DatabaseLocked
                | DiskFull
                | OutOfMemory
                | SystemIoFailure
                | CannotOpen
                | ReadOnly
                | FileLockingProtocolFailed,
            ) => (Fault::Transient, error.to_string()),
            _ => match &error {
                // Without the statement, which may be long.
                rusqlite::Error::SqlInputError { msg, .. } => (Fault::Permanent, msg.clone()),
                _ => (Fault::Permanent, error.to_string()),
            },
        };
        let code = error.sqlite_error().map(|it| it.extended_code & 0xff);
        Refusal { fault, message, state: None, code }.into()
    }
}

/// By SQLite's rules for a column's affinity. Of the rest, the usual names are understood.
fn kind_of(declared: &str) -> Kind {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match &*declared {
        _ if has(&["INT"]) => Kind::Long,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Kind::Text(None),
        _ if has(&["BLOB"]) => Kind::Bytes,
        "" | "ANY" => Kind::Any,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Kind::Double,
        _ if has(&["DATETIME", "TIMESTAMP"]) => Kind::Timestamp(9),
        "DATE" => Kind::Date,
        "TIME" => Kind::Time(9),
        "BOOL" | "BOOLEAN" => Kind::Boolean,
        _ => Kind::Numeric,
    }
}

fn column(row: &Row<'_>) -> rusqlite::Result<Column> {
    let type_name: String = row.get(1)?;
    Ok(Column {
        name: row.get(0)?,
        kind: kind_of(&type_name),
        type_name,
        is_nullable: row.get(2)?,
        has_default: row.get(3)?,
        is_key: row.get(4)?,
    })
}

fn read(value: ValueRef<'_>) -> Result<Value, String> {
    Ok(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => Value::Integer(whole),
        ValueRef::Real(number) => Value::Double(number),
        ValueRef::Text(text) => {
            Value::String(Text::from_utf8(text).map_err(|_| "its text is not UTF-8")?)
        }
        ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
    })
}

impl Sqlite {
    pub(super) fn open(address: &Address) -> Result<Self> {
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let mut connection = rusqlite::Connection::open_with_flags(&address.database, flags)?;
        // The bundled library is built to enforce them, unlike SQLite by default.
        connection.pragma_update(None, "foreign_keys", false)?;
        for (name, value) in &address.settings {
            connection.pragma_update(None, name, value.as_str())?;
        }
        let deadline = Arc::new(Mutex::new(Instant::now()));
        let watched = deadline.clone();
        connection.progress_handler(STEPS, Some(move || Instant::now() > *watched.lock()))?;
        let timeouts = Timeouts::of(address.connect_timeout);
        Ok(Self { connection, zone: address.zone.clone(), timeouts, deadline })
    }

    fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        *self.deadline.lock() = Instant::now() + self.timeouts.statement;
        Ok(self.connection.prepare_cached(sql)?)
    }

    fn to_sql<'a>(&self, value: &'a Value) -> Result<ToSqlOutput<'a>, String> {
        Ok(match value {
            Value::Null | Value::Missing => ToSqlOutput::Borrowed(ValueRef::Null),
            Value::Boolean(truth) => (*truth).into(),
            Value::Integer(whole) => (*whole).into(),
            Value::String(text) => text.as_str().into(),
            Value::Bytes(bytes) => bytes.as_slice().into(),
            Value::Timestamp(since) => String::from(time::instant_text(*since, &self.zone)).into(),
            Value::Double(number) if !number.is_nan() => (*number).into(),
            _ => {
                let text = Formats::default().text(value)?;
                let number = integer_or_double(&text);
                match number.map_err(|cause| format!("{} {cause}", Quoted(&text)))? {
                    Value::Integer(whole) => whole.into(),
                    Value::Double(number) if !number.is_nan() => number.into(),
                    _ => return Err("SQLite would make null of NaN".into()),
                }
            }
        })
    }

    fn bind<'a>(
        &self,
        statement: &mut CachedStatement<'_>,
        values: impl ExactSizeIterator<Item = &'a Value>,
    ) -> Result<()> {
        let (wanted, given) = (statement.parameter_count(), values.len());
        if wanted != given {
            return Err(format!("the SQL takes {wanted} arguments, but there are {given}").into());
        }
        for (at, value) in values.enumerate() {
            statement.raw_bind_parameter(at + 1, self.to_sql(value)?)?;
        }
        Ok(())
    }

    fn end(&mut self, command: &str) -> Result<()> {
        if self.connection.is_autocommit() { Ok(()) } else { self.execute(command, &[]) }
    }
}

impl Connection for Sqlite {
    fn is_usable(&self) -> bool {
        true
    }

    fn set_timeouts(&mut self, timeouts: Timeouts, _: bool) -> Result<()> {
        self.timeouts = timeouts;
        Ok(self.connection.busy_timeout(timeouts.lock)?)
    }

    /// With the write lock, since a reader that wants it later is refused without a wait.
    fn begin(&mut self, auto_commit: bool) -> Result<()> {
        if auto_commit { Ok(()) } else { self.execute("BEGIN IMMEDIATE", &[]) }
    }

    fn commit(&mut self) -> Result<()> {
        self.end("COMMIT")
    }

    fn rollback(&mut self) -> Result<bool> {
        self.end("ROLLBACK").map(|()| true)
    }

    fn table(&mut self, name: &[String]) -> Result<Table> {
        let (name, mut statement) = (two_levels(name), self.prepare(COLUMNS)?);
        let columns = statement.query_map((name.last(), name.iter().rev().nth(1)), column)?;
        let (columns, name) =
            (columns.collect::<Result<_, _>>()?, qualified(Dialect::Sqlite, name));
        Ok(Table { name, columns, allows_copy: false, has_transactions: true })
    }

    fn change(&mut self, change: &Change, values: &[Value], _: bool) -> Result<()> {
        let mut statement = self.prepare(&change.for_rows(1))?;
        for row in values.chunks(change.columns.len()) {
            self.bind(&mut statement, row.iter())?;
            statement.raw_execute()?;
        }
        Ok(())
    }

    fn execute(&mut self, sql: &str, arguments: &[Argument]) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        self.bind(&mut statement, arguments.iter().map(|it| &it.value))?;
        let mut rows = statement.raw_query();
        while rows.next()?.is_some() {}
        Ok(())
    }

    fn insert(&mut self, sql: &str, arguments: &[Argument]) -> Result<Option<String>> {
        self.execute(sql, arguments)?;
        Ok((self.connection.changes() > 0).then(|| self.connection.last_insert_rowid().to_string()))
    }

    fn query(
        &mut self,
        sql: &str,
        arguments: &[Argument],
        results: &mut dyn Results,
    ) -> Result<()> {
        // A statement learns that its table has other columns only once it runs.
        self.connection.flush_prepared_statement_cache();
        self.execute("SELECT 1 FROM sqlite_schema LIMIT 1", &[])?;
        let mut statement = self.prepare(sql)?;
        self.bind(&mut statement, arguments.iter().map(|it| &it.value))?;
        let columns = Vec::from_iter(statement.columns().map(|column| {
            let kind = match kind_of(column.decl_type().unwrap_or_default()) {
                // Programs keep these as text or as numbers, in units that SQLite does not record.
                Kind::Date | Kind::Time(_) | Kind::Timestamp(_) => Kind::Any,
                other => other,
            };
            (column.name().to_owned(), kind)
        }));
        if !columns.is_empty() {
            results.begin(columns.clone())?;
        }
        let (mut rows, mut values) = (statement.raw_query(), vec![Value::Null; columns.len()]);
        while let Some(row) = rows.next()? {
            for (at, (name, _)) in columns.iter().enumerate() {
                let value = read(row.get_ref(at)?);
                values[at] = value.map_err(|it| format!("column {}: {it}", Quoted(name)))?;
            }
            results.row(&mut values)?;
        }
        Ok(())
    }
}
