//! SQL over the records of a FlowFile, answered by SQLite.

mod dialect;
mod functions;
mod table;
mod values;

use std::sync::Arc;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, Rows, Statement};

use self::dialect::Query;
use self::table::SharedScan;
use crate::access::RecentSchemas;
use crate::error::Quoted;
use crate::limits::{BLOCK, RECORD_SIZE};
use crate::{DataType, Field, Record, RecordError, RecordReader, Schema, Value};

/// The type of a computed column is taken from at most this many rows.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 16 * BLOCK;

fn describe(error: rusqlite::Error) -> String {
    let text = match error {
        // Its own text would quote the query as it was rewritten.
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    };
    text.replace(char::is_control, " ")
}

/// Refuses a query that could not run on any records.
pub(crate) fn check(sql: &str) -> Result<(), String> {
    let schema = Arc::new(Schema::new(vec![Field::new("any", &DataType::String)]));
    let (database, query) = (Database::new(&schema)?, Query::new(sql)?);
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
}

/// A result column.
struct Column {
    /// The field of which it is a copy.
    source: Option<usize>,
    field: Field,
}

impl Database {
    pub(crate) fn new(schema: &Arc<Schema>) -> Result<Self, String> {
        let open = || {
            let connection = Connection::open_in_memory()?;
            connection
                .execute_batch("PRAGMA case_sensitive_like = ON; PRAGMA temp_store = FILE")?;
            // Or a misspelt name in double quotes would be taken for a string.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 2 * RECORD_SIZE.bytes() as i32)?;
            functions::add_to(&connection)?;
            let scan = table::create(&connection, schema)?;
            Ok(Self { schema: schema.clone(), connection, scan, results: RecentSchemas::default() })
        };
        open().map_err(describe)
    }

    /// Runs a query, and gives its rows to `take`. Returns their schema.
    pub(crate) fn query(
        &self,
        sql: &str,
        reader: Box<dyn RecordReader>,
        take: &mut dyn FnMut(&mut Record) -> Result<(), RecordError>,
    ) -> Result<Arc<Schema>, RecordError> {
        let query = Query::new(sql)?;
        // Content without records names no columns to ask for.
        if self.schema.fields().is_empty() {
            return Ok(self.schema.clone());
        }
        let mut statement = self.connection.prepare_cached(&query.sql).map_err(describe)?;
        if !statement.readonly() {
            return Err("a query may only read".to_owned().into());
        }
        let columns = self.columns(&statement, &query)?;
        let mut scan = self.scan.lock();
        (scan.reader, scan.has_begun) = (Some(reader), false);
        drop(scan);
        let result = self.deliver(&mut statement.raw_query(), columns, take);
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
    ) -> Result<Option<usize>, String> {
        let Some(row) = rows.next().map_err(describe)? else { return Ok(None) };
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

    fn deliver(
        &self,
        rows: &mut Rows<'_>,
        mut columns: Vec<Column>,
        take: &mut dyn FnMut(&mut Record) -> Result<(), RecordError>,
    ) -> Result<Arc<Schema>, RecordError> {
        let (mut sample, mut size, mut values) = (Vec::new(), 0, Vec::new());
        let is_computed = columns.iter().any(|column| column.source.is_none());
        while is_computed && sample.len() < SAMPLE_ROWS && size < SAMPLE_BYTES {
            let Some(bytes) = self.next_row(rows, &columns, &mut values)? else { break };
            size += bytes;
            sample.push(std::mem::take(&mut values));
        }
        for (at, column) in columns.iter_mut().enumerate().filter(|(_, it)| it.source.is_none()) {
            column.field.data_type = computed_type(sample.iter().map(|row| &row[at]));
        }
        let is_copy = |(at, (column, field)): (usize, (&Column, &Field))| {
            column.source == Some(at) && column.field.name == field.name
        };
        let fields = self.schema.fields();
        let schema = match columns.len() == fields.len()
            && columns.iter().zip(fields).enumerate().all(is_copy)
        {
            true => self.schema.clone(),
            false => self.results.of(columns.iter().map(|column| column.field.clone()).collect()),
        };
        for values in sample {
            take(&mut Record { schema: schema.clone(), values })?;
        }
        let mut record = Record { schema: schema.clone(), values };
        while self.next_row(rows, &columns, &mut record.values)?.is_some() {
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
        DataType::Null => DataType::String.nullable(),
        found => found,
    }
}
