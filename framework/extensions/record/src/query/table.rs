//! A FlowFile's records as a virtual table, which SQLite reads as it goes.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::vtab::{Context, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor};
use rusqlite::{Connection, Error, Result, ffi};

use super::values::{declaration, to_sql};
use crate::error::in_field;
use crate::{Record, RecordError, RecordReader, Schema};

pub(super) const NAME: &str = "flowfile_records";

/// The one pass over the records that a query has.
pub(super) struct Scan {
    pub(super) reader: Option<Box<dyn RecordReader>>,
    /// The record that SQLite is at.
    pub(super) record: Record,
    pub(super) has_begun: bool,
    /// Why reading failed, which SQLite could pass on only as text.
    pub(super) error: Option<RecordError>,
}

pub(super) type SharedScan = Arc<Mutex<Scan>>;

pub(super) fn create(connection: &Connection, schema: &Arc<Schema>) -> Result<SharedScan> {
    const MODULE: Module<Table> = Module::eponymous_only_module();
    let record = Record::new(schema.clone());
    let scan = Arc::new(Mutex::new(Scan { reader: None, record, has_begun: false, error: None }));
    connection.create_module(NAME, &MODULE, Some(scan.clone())).map(|()| scan)
}

#[repr(C)]
struct Table {
    base: ffi::sqlite3_vtab,
    scan: SharedScan,
}

#[allow(unsafe_code)]
// SAFETY: the trait asks that the struct is `repr(C)` and begins with `sqlite3_vtab`.
unsafe impl VTab<'_> for Table {
    type Aux = SharedScan;
    type Cursor = Cursor;

    fn connect(
        _: &mut VTabConnection,
        scan: Option<&SharedScan>,
        _: &[u8],
        _: &[u8],
        _: &[u8],
        _: &[&[u8]],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let scan = scan.ok_or(Error::InvalidQuery)?.clone();
        let schema = scan.lock().record.schema.clone();
        let columns = schema.fields().iter().enumerate().map(|(at, field)| {
            format!("\"{}\" {}", field.name.replace('"', "\"\""), declaration(at, &field.data_type))
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        let sql = CString::new(format!("CREATE TABLE x({columns})"))?;
        Ok((sql.into(), Self { base: ffi::sqlite3_vtab::default(), scan }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        // So dear that a join reads it once, in its outermost loop.
        info.set_estimated_cost(1e15);
        Ok(true)
    }

    fn open(&mut self) -> Result<Cursor> {
        let base = ffi::sqlite3_vtab_cursor::default();
        Ok(Cursor { base, scan: self.scan.clone(), number: 0, is_at_end: false })
    }
}

#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    scan: SharedScan,
    number: i64,
    is_at_end: bool,
}

#[allow(unsafe_code)]
// SAFETY: the trait asks that the struct is `repr(C)` and begins with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, _: c_int, _: Option<&str>, _: &Filters<'_>) -> Result<()> {
        if std::mem::replace(&mut self.scan.lock().has_begun, true) {
            let advice = "put its FROM FLOWFILE in a WITH clause";
            return Err(Error::ModuleError(format!(
                "the query reads FLOWFILE over and over; {advice}"
            )));
        }
        self.next()
    }

    fn next(&mut self) -> Result<()> {
        let Scan { reader, record, error, .. } = &mut *self.scan.lock();
        self.number += 1;
        match reader.as_mut().ok_or(Error::InvalidQuery)?.read(record) {
            Ok(has_record) => self.is_at_end = !has_record,
            Err(cause) => return Err(Error::ModuleError(error.insert(cause).to_string())),
        }
        Ok(())
    }

    fn eof(&self) -> bool {
        self.is_at_end
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let Record { schema, values } = &self.scan.lock().record;
        let at = column as usize;
        let (field, value) =
            schema.fields().get(at).zip(values.get(at)).ok_or(Error::InvalidColumnIndex(at))?;
        let value = to_sql(value, &field.data_type);
        context.set_result(value.map_err(|cause| Error::ModuleError(in_field(&field.name, cause)))?)
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.number)
    }
}
