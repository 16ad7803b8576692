//! SQL over the records of a FlowFile, answered by SQLite.

mod dialect;
mod functions;
mod operands;
pub(crate) mod spill;
mod table;
mod values;

use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags, Rows, Statement};
use stoplog_api::{DataSize, ProcessError};

use self::dialect::Query;
use self::table::SharedScan;
use crate::access::RecentSchemas;
use crate::error::Quoted;
use crate::limits::{BLOCK, RECORD_SIZE};
use crate::{DataType, Field, Record, RecordError, RecordReader, Schema, Value};

/// The type of a computed column is taken from at most this many rows.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 16 * BLOCK;
/// For all of SQLite in the process. A sort keeps one row of each of its runs in memory.
const MEMORY: DataSize = DataSize::from_mb(256);
const MOST_COLUMNS: usize = 2000;
/// How many queries a connection keeps ready.
const MOST_PLANS: usize = 16;

fn describe(error: rusqlite::Error) -> String {
    let text = match error {
        // Its own text would quote the query as it was rewritten.
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    };
    text.replace(char::is_control, " ")
}

fn while_running(error: rusqlite::Error) -> RecordError {
    if error.sqlite_error_code() != Some(ErrorCode::OutOfMemory) {
        return describe(error).into();
    }
    ProcessError::OverLimit(format!("the running queries need more than {MEMORY} of memory")).into()
}

/// Refuses fields that SQLite cannot have as columns.
fn check_fields(fields: &[Field]) -> Result<(), String> {
    if fields.len() > MOST_COLUMNS {
        return Err(format!("the records have more than {MOST_COLUMNS} fields"));
    }
    let mut names = HashMap::default();
    fields.iter().try_for_each(|Field { name, .. }| {
        names.insert(name.to_ascii_lowercase(), name).map_or(Ok(()), |other| {
            Err(format!("SQL cannot tell the fields {} and {} apart", Quoted(other), Quoted(name)))
        })
    })
}

/// Refuses a query that could not run on any records.
pub(crate) fn check(sql: &str) -> Result<(), String> {
    let schema = Arc::new(Schema::new(vec![Field::new("any", &DataType::String)]));
    let (database, query) = (Database::new(&schema)?, Query::new(sql, &schema)?);
    let is_of_the_data =
        |cause: &String| cause.contains("column") || cause.contains("term out of range");
    database
        .connection
        .prepare(&query.sql)
        .err()
        .map(describe)
        .filter(|it| !is_of_the_data(it))
        .map_or(Ok(()), Err)
}

/// A connection whose table has one schema. It is kept, as opening one is slow.
pub(crate) struct Database {
    pub(crate) schema: Arc<Schema>,
    connection: Connection,
    scan: SharedScan,
    results: RecentSchemas,
    /// By the query as it was written.
    plans: HashMap<String, Plan>,
}

/// What can be worked out once for a query.
struct Plan {
    sql: String,
    is_filter: bool,
    columns: Vec<Column>,
    /// That of the result, unless it has computed columns.
    schema: Option<Arc<Schema>>,
}

/// A result column.
struct Column {
    /// The field of which it is a copy.
    source: Option<usize>,
    field: Field,
}

impl Database {
    pub(crate) fn new(schema: &Arc<Schema>) -> Result<Self, String> {
        check_fields(schema.fields())?;
        let open = || {
            let (flags, files) = (OpenFlags::default(), spill::file_system());
            let connection = Connection::open_in_memory_with_flags_and_vfs(flags, files)?;
            connection.pragma_update(None, "case_sensitive_like", true)?;
            connection.pragma_update(None, "temp_store", "FILE")?;
            connection.pragma_update(None, "hard_heap_limit", MEMORY.bytes() as i64)?;
            // Or a misspelt name in double quotes would be taken for a string.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * RECORD_SIZE.bytes() as i32)?;
            functions::add_to(&connection)?;
            let scan = table::create(&connection, schema)?;
            let (results, plans) = Default::default();
            Ok(Self { schema: schema.clone(), connection, scan, results, plans })
        };
        open().map_err(describe)
    }

    fn plan(&self, sql: &str) -> Result<Plan, String> {
        let query = Query::new(sql, &self.schema)?;
        let statement = self.connection.prepare_cached(&query.sql).map_err(describe)?;
        if !statement.readonly() {
            return Err("a query may only read".to_owned());
        }
        let columns = self.columns(&statement, &query)?;
        let is_known = columns.iter().all(|column| column.source.is_some());
        let Query { sql, is_filter, .. } = query;
        Ok(Plan { sql, is_filter, schema: is_known.then(|| self.result(&columns, &[])), columns })
    }

    /// Runs a query that may spill so many bytes, and gives its rows to `take`. Returns their schema.
    pub(crate) fn query(
        &mut self,
        (sql, spill_size): (&str, u64),
        mut reader: Box<dyn RecordReader>,
        take: &mut dyn FnMut(&mut Record) -> Result<(), RecordError>,
    ) -> Result<Arc<Schema>, RecordError> {
        // Content without records names no columns to ask for. JSON's `{}` is a record, though.
        if self.schema.fields().is_empty() {
            return match reader.read(&mut Record::new(self.schema.clone()))? {
                true => {
                    Err(RecordError::from("the records have no fields".to_owned())
                        .at(reader.place()))
                }
                false => Ok(self.schema.clone()),
            };
        }
        if !self.plans.contains_key(sql) {
            if self.plans.len() == MOST_PLANS {
                self.plans.clear();
            }
            self.plans.insert(sql.to_owned(), self.plan(sql)?);
        }
        let plan = &self.plans[sql];
        let mut statement = self.connection.prepare_cached(&plan.sql).map_err(while_running)?;
        let mut scan = self.scan.lock();
        (scan.reader, scan.has_begun) = (Some(reader), false);
        drop(scan);
        let run = || match plan.is_filter {
            true => self.pick(&mut statement.raw_query(), take),
            false => self.deliver(&mut statement.raw_query(), plan, take),
        };
        let result = spill::within(spill_size, run).unwrap_or_else(|error| Err(error.into()));
        let mut scan = self.scan.lock();
        scan.record.values.clear();
        match (result, scan.error.take(), scan.reader.take()) {
            (_, Some(error), _) => Err(error),
            (Err(error), _, Some(reader)) if scan.has_begun => Err(error.at(reader.place())),
            (result, ..) => result,
        }
    }

    fn columns(&self, statement: &Statement<'_>, query: &Query<'_>) -> Result<Vec<Column>, String> {
        let mut columns: Vec<Column> = Vec::new();
        for (index, column) in statement.columns().enumerate() {
            let source = column.decl_type().and_then(values::declared_field);
            let copied = source.and_then(|at| self.schema.fields().get(at));
            let field = match copied {
                Some(field) => Field::new(column.name(), &field.data_type),
                None if query.has_name(column.name()) => Field::new(column.name(), &DataType::Null),
                None => Field::new(&format!("EXPR${index}"), &DataType::Null),
            };
            if columns.iter().any(|known| known.field.name == field.name) {
                return Err(format!("the result has two columns {}", Quoted(&field.name)));
            }
            columns.push(Column { source, field });
        }
        Ok(columns)
    }

    /// Reads the next row. Returns the bytes of its text, or `None` at the end.
    fn next_row(
        &self,
        rows: &mut Rows<'_>,
        columns: &[Column],
        values: &mut Vec<Value>,
    ) -> Result<Option<usize>, RecordError> {
        let Some(row) = rows.next().map_err(while_running)? else { return Ok(None) };
        let (scan, mut size) = (self.scan.lock(), 0);
        values.clear();
        for (index, Column { source, field }) in columns.iter().enumerate() {
            let result = row.get_ref(index).map_err(describe)?;
            size += size_of::<Value>() + result.as_bytes().map_or(0, <[u8]>::len);
            let data_type = if source.is_some() { &field.data_type } else { &DataType::Null };
            let value = values::from_sql(result, data_type)?;
            // A number that comes straight through keeps its spelling, such as 1.10.
            let original = source.and_then(|at| scan.record.values.get(at));
            values.push(match (value, original) {
                (Value::Double(it), Some(original)) if original.as_f64() == Some(it) => {
                    original.clone()
                }
                (value, _) => value,
            });
        }
        Ok(Some(size))
    }

    /// The schema of a result that begins with `sample`.
    fn result(&self, columns: &[Column], sample: &[Vec<Value>]) -> Arc<Schema> {
        let is_copy = |(at, (column, field)): (usize, (&Column, &Field))| {
            column.source == Some(at) && column.field.name == field.name
        };
        let fields = self.schema.fields();
        if columns.len() == fields.len() && columns.iter().zip(fields).enumerate().all(is_copy) {
            return self.schema.clone();
        }
        let field = |(at, Column { source, field }): (usize, &Column)| match source {
            Some(_) => field.clone(),
            None => Field::new(&field.name, &computed_type(sample.iter().map(|row| &row[at]))),
        };
        self.results.of(columns.iter().enumerate().map(field).collect())
    }

    /// Passes on the records themselves, which saves their way through SQLite.
    fn pick(
        &self,
        rows: &mut Rows<'_>,
        take: &mut dyn FnMut(&mut Record) -> Result<(), RecordError>,
    ) -> Result<Arc<Schema>, RecordError> {
        while rows.next().map_err(while_running)?.is_some() {
            take(&mut self.scan.lock().record)?;
        }
        Ok(self.schema.clone())
    }

    fn deliver(
        &self,
        rows: &mut Rows<'_>,
        Plan { columns, schema, .. }: &Plan,
        take: &mut dyn FnMut(&mut Record) -> Result<(), RecordError>,
    ) -> Result<Arc<Schema>, RecordError> {
        let (mut sample, mut size, mut values) = (Vec::new(), 0, Vec::new());
        while schema.is_none() && sample.len() < SAMPLE_ROWS && size < SAMPLE_BYTES {
            let Some(bytes) = self.next_row(rows, columns, &mut values)? else { break };
            size += bytes;
            sample.push(std::mem::take(&mut values));
        }
        let schema = schema.clone().unwrap_or_else(|| self.result(columns, &sample));
        for values in sample {
            take(&mut Record { schema: schema.clone(), values })?;
        }
        let mut record = Record { schema: schema.clone(), values };
        while self.next_row(rows, columns, &mut record.values)?.is_some() {
            take(&mut record)?;
            if !Arc::ptr_eq(&record.schema, &schema) {
                record.schema = schema.clone();
            }
        }
        Ok(schema)
    }
}

/// SQLite has values with types, but no types of columns.
fn computed_type<'a>(sample: impl Iterator<Item = &'a Value>) -> DataType {
    let widened = |value: &Value| match value.data_type() {
        DataType::Int => DataType::Long,
        other => other,
    };
    match sample.fold(DataType::Null, |all, value| all.merge(&widened(value))) {
        // Whatever comes later must not be turned into something else.
        DataType::Null => {
            DataType::Choice(vec![DataType::Long, DataType::Double, DataType::String])
        }
        found => found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Not among the other tests of queries, since the limit is the process's.
    #[test]
    fn a_query_cannot_take_more_than_its_memory() -> Result<(), String> {
        let database =
            Database::new(&Arc::new(Schema::new(vec![Field::new("a", &DataType::Int)])))?;
        let columns = (0..8).map(|n| format!("zeroblob(40000000) || {n}"));
        let sql = format!("SELECT {}", columns.collect::<Vec<_>>().join(", "));
        let error = database.connection.query_row(&sql, [], |_| Ok(())).err().map(while_running);
        assert!(
            matches!(error, Some(RecordError::Process(ProcessError::OverLimit(_)))),
            "{error:?}"
        );
        Ok(())
    }
}
