//! MySQL and MariaDB. Inserts bind many rows to one statement.

use std::io::ErrorKind;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{
    Conn, DriverError, IoError, OptsBuilder, Params, ServerError, SslOpts, Value as Sql,
};
use stoplog_record::{Formats, Quoted, Text, Value};

use super::{
    Connection, GRACE, KEEPALIVE, Reactor, Results, Timeouts, qualified, trust, two_levels, within,
};
use crate::address::{Address, Tls};
use crate::arguments::Argument;
use crate::error::{Error, Fault, Refusal, Result};
use crate::sql::Dialect;
use crate::table::{Change, Column, Kind, Table};
use crate::{sql, time};

const MOST_PARAMETERS: usize = u16::MAX as usize;
/// The character set of bytes.
const BINARY: u16 = 63;
/// The error for a statement that cannot be prepared.
const UNPREPARABLE: i32 = 1295;

const LACKS_TRANSACTIONS: &str = "
    SELECT 1 FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE)
    WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ? AND TRANSACTIONS = 'NO'";
const COLUMNS: &str = "
    SELECT COLUMN_NAME, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, NUMERIC_SCALE, DATETIME_PRECISION,
           IS_NULLABLE = 'YES', COLUMN_DEFAULT IS NOT NULL OR EXTRA <> '', COLUMN_KEY = 'PRI'
    FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA = COALESCE(?, DATABASE()) AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION";
type Described = (String, String, Option<usize>, Option<i32>, Option<u8>, bool, bool, bool);

pub(super) struct MySql {
    connection: Conn,
    reactor: Reactor,
    zone: TimeZone,
    /// The session's usual zone. Many servers know no zones by name, and in a fixed one no time is
    /// ambiguous.
    offset: Offset,
    /// The server's name for the zone, if that has summer time and the server knows it.
    seasonal_zone: Option<String>,
    is_in_seasonal_zone: bool,
    zero_dates_are_null: bool,
    is_mariadb: bool,
    timeouts: Option<Timeouts>,
}

/// By the servers' lists of error codes.
fn fault(error: &ServerError) -> Fault {
    match error.code {
        // Interrupted; past MariaDB's or MySQL's time for a statement.
        1317 | 1969 | 3024 => Fault::Slow,
        // Too many connections, shutting down, aborted, killed, not ready.
        1040 | 1047 | 1053 | 1152 | 1158..=1161 | 1203 | 1927 => Fault::Unreachable,
        // Idle for too long. In MariaDB, this is the code for a missing trigger.
        4031 if error.message.contains("inactivity") => Fault::Unreachable,
        // A lock or a deadlock, or a row or table that changed meanwhile.
        1020 | 1205 | 1206 | 1213 | 1412 | 1615 | 3572 => Fault::Transient,
        // A conflict with another member of a cluster, found at the commit.
        1180 | 3101 => Fault::Transient,
        // Out of disk or memory, or read-only.
        1021 | 1037 | 1041 | 1114 | 1792 | 1836 => Fault::Transient,
        // Over a user's quota, or the server's number of prepared statements or transactions.
        1226 | 1461 | 1637 => Fault::Transient,
        // Some option of the server forbids the statement.
        1290 if error.message.contains("read-only") => Fault::Transient,
        _ => Fault::Permanent,
    }
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        use DriverError::*;
        match error {
            mysql_async::Error::Server(it) => {
                let (fault, state, code) = (fault(&it), Some(it.state), Some(it.code.into()));
                Refusal { fault, message: it.message, state, code }.into()
            }
            // The codec reports this as an error of the stream.
            _ if error.to_string().contains("max_allowed_packet")
                || matches!(error, mysql_async::Error::Driver(PacketTooLarge)) =>
            {
                Self::invalid("the values are over the server's max_allowed_packet")
            }
            mysql_async::Error::Driver(
                cause @ (Params(_)
                | MixedParams
                | StmtParamsMismatch { .. }
                | StmtParamsNumberExceedsLimit { .. }),
            ) => Self::invalid(cause),
            mysql_async::Error::Driver(ConnectionClosed) => Self::closed(),
            mysql_async::Error::Io(IoError::Io(cause)) => match cause.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Self::closed(),
                _ => Self::new(Fault::Unreachable, cause),
            },
            _ => Self::new(Fault::Unreachable, error),
        }
    }
}

fn column(
    (name, type_name, length, scale, digits, is_nullable, has_default, is_key): Described,
) -> Column {
    let digits = digits.unwrap_or(0);
    let kind = match (&*type_name, scale) {
        ("tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year", _) => Kind::Long,
        ("float", None) => Kind::Float,
        ("double", None) => Kind::Double,
        ("decimal" | "float" | "double", Some(scale)) => Kind::Decimal(Some((65, scale))),
        ("char" | "varchar", _) => Kind::Text(length),
        ("binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob", _) => {
            Kind::Bytes
        }
        ("date", _) => Kind::Date,
        ("time", _) => Kind::Time(digits),
        ("datetime", _) => Kind::Timestamp(digits),
        ("timestamp", _) => Kind::Instant(digits),
        _ => Kind::Text(None),
    };
    Column { name, kind, type_name, is_nullable, has_default, is_key }
}

fn kind_of(column: &mysql_async::Column) -> Kind {
    use ColumnType::*;
    let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let (length, digits) = (column.column_length(), column.decimals());
    match column.column_type() {
        MYSQL_TYPE_LONGLONG if is_unsigned => Kind::Decimal(Some((20, 0))),
        MYSQL_TYPE_LONG if is_unsigned => Kind::Long,
        MYSQL_TYPE_LONGLONG => Kind::Long,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_YEAR => Kind::Int,
        MYSQL_TYPE_FLOAT => Kind::Float,
        MYSQL_TYPE_DOUBLE => Kind::Double,
        // The length counts the point and the sign.
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let precision = length.saturating_sub(u32::from(digits > 0) + u32::from(!is_unsigned));
            Kind::Decimal(Some((precision.max(digits.into()), digits.into())))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Kind::Date,
        MYSQL_TYPE_TIME => Kind::Time(digits.min(6)),
        MYSQL_TYPE_DATETIME => Kind::Timestamp(digits.min(6)),
        MYSQL_TYPE_TIMESTAMP => Kind::Instant(digits.min(6)),
        MYSQL_TYPE_BIT if length == 1 => Kind::Boolean,
        MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => Kind::Text(None),
        _ if column.character_set() == BINARY => Kind::Bytes,
        _ => Kind::Text(None),
    }
}

fn read(value: Sql, kind: &Kind, offset: Option<Offset>) -> Result<Value, String> {
    let fraction = |micros: u32| {
        format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    Ok(match (value, kind) {
        (Sql::NULL, _) => Value::Null,
        (Sql::Bytes(bytes), Kind::Bytes) => Value::Bytes(bytes),
        (Sql::Bytes(bytes), Kind::Boolean) => Value::Boolean(matches!(*bytes, [1 | b'1'])),
        (Sql::Bytes(bytes), _) => {
            Value::String(Text::from_utf8(bytes).map_err(|_| "its text is not UTF-8")?)
        }
        (Sql::Int(whole), _) => Value::Integer(whole),
        (Sql::UInt(whole), _) => Value::String(itoa::Buffer::new().format(whole).into()),
        (Sql::Float(number), _) => Value::Float(number),
        (Sql::Double(number), _) => Value::Double(number),
        (Sql::Date(year, month, day, hour, minute, second, micros), _) => {
            let mut text = format!("{year:04}-{month:02}-{day:02}");
            if *kind != Kind::Date {
                text += &format!(" {hour:02}:{minute:02}:{second:02}{}", fraction(micros));
            }
            if let (Kind::Instant(_), Some(offset)) = (kind, offset) {
                text += &time::offset_text(offset);
            }
            Value::String(text.into())
        }
        (Sql::Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            let text = format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros));
            Value::String(text.into())
        }
    })
}

/// The zone's name, or that of the server's own zone if its clocks agree throughout the year.
async fn seasonal_zone(connection: &mut Conn, zone: &TimeZone) -> Result<Option<String>> {
    let now = Timestamp::now();
    let seasons = [0, 91, 182, 273].map(|days| now + SignedDuration::from_hours(24 * days));
    if seasons.iter().all(|it| zone.to_offset(*it) == zone.to_offset(now)) {
        return Ok(None);
    }
    let agreements = seasons.map(|it| {
        let [utc, local] =
            [&TimeZone::UTC, zone].map(|zone| zone.to_datetime(it).strftime("%F %T").to_string());
        format!("CONVERT_TZ('{utc}', '+00:00', name) = '{local}'")
    });
    let sql = format!(
        "SELECT name FROM (SELECT ? AS name UNION ALL SELECT 'SYSTEM') AS known WHERE {}",
        agreements.join(" AND ")
    );
    Ok(connection.exec_first(sql, (zone.iana_name(),)).await?)
}

impl MySql {
    pub(super) fn connect(address: &Address) -> Result<Self> {
        let (host, port) = address.hosts.first().cloned().unwrap_or_default();
        let plain = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .user(address.user.clone())
            .pass(address.password.clone())
            .db_name(Some(&address.database).filter(|it| !it.is_empty()))
            // Otherwise it would move to whatever local socket the server names.
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE));
        let (tls, roots) = (address.tls(), trust(address)?.pem().trusted.clone());
        let secure = SslOpts::default()
            .with_danger_accept_invalid_certs(tls != Tls::Verified)
            .with_disable_built_in_roots(roots.is_some())
            .with_root_certs(Vec::from_iter(roots.map(|pem| pem.into_bytes().into())));
        let secure = plain.clone().ssl_opts((tls != Tls::Off).then_some(secure));
        let (mut reactor, zone) = (Reactor::new(address)?, address.zone.clone());
        let offset = zone.to_offset(Timestamp::now());
        let (connection, version, seasonal_zone) = reactor.wait(async {
            let mut connection = match Conn::new(secure).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                    if tls == Tls::Preferred =>
                {
                    Conn::new(plain).await?
                }
                other => other?,
            };
            // Outside strict mode, a value that does not fit is cut to one that does.
            let session = format!(
                "SET NAMES utf8mb4, autocommit = 1, time_zone = '{}', \
                 sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')",
                time::offset_text(offset)
            );
            connection.query_drop(session).await?;
            let version = connection.query_first::<String, _>("SELECT VERSION()").await?;
            let seasonal_zone = seasonal_zone(&mut connection, &zone).await?;
            Ok::<_, Error>((connection, version, seasonal_zone))
        })?;
        let is_mariadb = version.is_some_and(|it| it.contains("MariaDB"));
        Ok(Self {
            connection,
            reactor,
            zone,
            offset,
            seasonal_zone,
            is_in_seasonal_zone: false,
            zero_dates_are_null: address.zero_dates_are_null,
            is_mariadb,
            timeouts: None,
        })
    }

    /// A time in the flow's SQL or its arguments has no offset, and may be of the other season.
    fn follow_seasons(&mut self, follows: bool) -> Result<()> {
        let name = self.seasonal_zone.as_ref().filter(|_| follows != self.is_in_seasonal_zone);
        let Some(name) = name else { return Ok(()) };
        let name = if follows { name.clone() } else { time::offset_text(self.offset) };
        self.reactor.wait(self.connection.exec_drop("SET time_zone = ?", (name,)))?;
        self.is_in_seasonal_zone = follows;
        Ok(())
    }

    fn simple(&mut self, sql: &str) -> Result<()> {
        self.reactor.wait(self.connection.query_drop(sql))
    }

    fn bind<'a>(&self, values: impl Iterator<Item = &'a Value>) -> Result<Params> {
        let bind = |value: &Value| {
            Ok(match value {
                Value::Null | Value::Missing => Sql::NULL,
                Value::Boolean(truth) => Sql::Int((*truth).into()),
                Value::Integer(whole) => Sql::Int(*whole),
                Value::Number(text) if let Ok(whole) = text.parse() => Sql::UInt(whole),
                Value::Float(number) => Sql::Float(*number),
                Value::Double(number) => Sql::Double(*number),
                Value::Bytes(bytes) => Sql::Bytes(bytes.clone()),
                Value::Timestamp(since) => {
                    let instant = time::instant(*since);
                    let offset = if self.is_in_seasonal_zone {
                        self.zone.to_offset(instant)
                    } else {
                        self.offset
                    };
                    time::wall_text(offset.to_datetime(instant)).as_str().into()
                }
                Value::String(text) => text.as_str().into(),
                _ => Formats::default().text(value)?.as_str().into(),
            })
        };
        Ok(values.map(bind).collect::<Result<Vec<_>>>()?.into())
    }
}

impl Connection for MySql {
    fn is_usable(&self) -> bool {
        let is_in_season = self.zone.to_offset(Timestamp::now()) == self.offset;
        is_in_season && !self.reactor.is_broken && !self.connection.is_disconnected()
    }

    fn set_timeouts(&mut self, timeouts: Timeouts, ping: bool) -> Result<()> {
        if self.timeouts.replace(timeouts) != Some(timeouts) || ping {
            let lock = timeouts.lock.as_millis().div_ceil(1000);
            let statement = match (self.is_mariadb, timeouts.statement.as_millis().div_ceil(1000)) {
                (true, seconds) => format!("max_statement_time = {seconds}"),
                (false, seconds) => format!("max_execution_time = {seconds}000"),
            };
            self.reactor.patience = self.reactor.patience.min(GRACE);
            self.simple(&format!(
                "SET {statement}, lock_wait_timeout = {lock}, innodb_lock_wait_timeout = {lock}"
            ))?;
        }
        self.reactor.patience = timeouts.statement + GRACE;
        Ok(())
    }

    fn begin(&mut self, auto_commit: bool) -> Result<()> {
        if auto_commit { Ok(()) } else { self.simple("START TRANSACTION") }
    }

    fn commit(&mut self) -> Result<()> {
        self.simple("COMMIT")
    }

    /// The one warning that it gives is that some changes could not be rolled back.
    fn rollback(&mut self) -> Result<bool> {
        self.simple("ROLLBACK")?;
        if self.connection.get_warnings() == 0 {
            return Ok(true);
        }
        let warnings = self.connection.query::<(String, u32, Sql), _>("SHOW WARNINGS");
        Ok(self.reactor.wait(warnings)?.iter().all(|(_, code, _)| *code != 1196))
    }

    fn table(&mut self, name: &[String]) -> Result<Table> {
        let name = two_levels(name);
        let given = (name.iter().rev().nth(1), name.last());
        let columns = self.reactor.wait(self.connection.exec_map(COLUMNS, given, column))?;
        let lacks = self.connection.exec_first::<u8, _, _>(LACKS_TRANSACTIONS, given);
        let has_transactions = self.reactor.wait(lacks)?.is_none();
        let name = qualified(Dialect::MySql, name);
        Ok(Table { name, columns, allows_copy: false, has_transactions })
    }

    fn change(&mut self, change: &Change, values: &[Value], _: bool) -> Result<()> {
        self.follow_seasons(false)?;
        let width = change.columns.len();
        let rows = if change.inserts() { MOST_PARAMETERS / width } else { 1 };
        let mut sql = (0, String::new());
        for values in values.chunks(rows * width) {
            if sql.0 != values.len() {
                sql = (values.len(), change.for_rows(values.len() / width));
            }
            let parameters = self.bind(values.iter())?;
            self.reactor.wait(self.connection.exec_drop(&*sql.1, parameters))?;
        }
        Ok(())
    }

    /// Prepared even without arguments, which keeps it to one statement, as in JDBC.
    fn execute(&mut self, sql: &str, arguments: &[Argument]) -> Result<()> {
        // Instants would be written and read with the wrong offset from then on.
        if sql::begins_with(sql, &["SET"]) && sql::has_word(sql, "time_zone") {
            return Err(Error::invalid("set the URL's connectionTimeZone, and not time_zone"));
        }
        self.follow_seasons(true)?;
        let parameters = self.bind(arguments.iter().map(|it| &it.value))?;
        match self.reactor.wait(self.connection.exec_drop(sql, parameters)) {
            Err(Error::Refused(it)) if it.code == Some(UNPREPARABLE) && arguments.is_empty() => {
                self.simple(sql)
            }
            other => other,
        }
    }

    fn insert(&mut self, sql: &str, arguments: &[Argument]) -> Result<Option<String>> {
        self.execute(sql, arguments)?;
        Ok(self.connection.last_insert_id().map(|key| key.to_string()))
    }

    fn query(
        &mut self,
        sql: &str,
        arguments: &[Argument],
        results: &mut dyn Results,
    ) -> Result<()> {
        // The fixed offset tells the two halves of a repeated hour apart, so it stays if it can.
        self.follow_seasons(!arguments.is_empty() || sql.contains(['\'', '"']))?;
        let offset = (!self.is_in_seasonal_zone).then_some(self.offset);
        let parameters = self.bind(arguments.iter().map(|it| &it.value))?;
        let (patience, mut values) = (self.reactor.patience, Vec::new());
        let streamed = self.reactor.drive(async {
            let mut sets = within(patience, self.connection.exec_iter(sql, parameters)).await?;
            loop {
                let named = |it: &mysql_async::Column| (it.name_str().into_owned(), kind_of(it));
                let columns = Vec::from_iter(sets.columns_ref().iter().map(named));
                if !columns.is_empty() {
                    results.begin(columns.clone())?;
                }
                while let Some(row) = within(patience, sets.next()).await? {
                    values.clear();
                    for (value, (name, kind)) in row.unwrap_raw().into_iter().zip(&columns) {
                        let value = match value {
                            Some(Sql::Date(0, 0, 0, ..)) if self.zero_dates_are_null => Sql::NULL,
                            other => other.unwrap_or(Sql::NULL),
                        };
                        let value = read(value, kind, offset);
                        values.push(value.map_err(|it| format!("column {}: {it}", Quoted(name)))?);
                    }
                    results.row(&mut values)?;
                }
                if sets.is_empty() {
                    return Ok(());
                }
            }
        });
        // Closing the connection is quicker than reading the rest.
        self.reactor.is_broken |= streamed.is_err();
        streamed
    }
}
