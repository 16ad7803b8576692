//! One transaction of PutDatabaseRecord, whose rows are batched across its FlowFiles.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use stoplog_api::{FlowFile, ProcessSession};
use stoplog_kit::evaluate_as;
use stoplog_record::{Quoted, Record, RecordReader, Schema, Value};

use super::PutDatabaseRecord;
use super::matching::{Plan, Target};
use super::properties::*;
use crate::driver::Connection;
use crate::error::{Error, Result};
use crate::fit::Fitter;
use crate::sql;
use crate::table::Table;

/// Under the 4 MB that MySQL 5.7 allows a packet by default.
const BATCH_BYTES: usize = 1 << 20;
/// A plan is used for this long, and then sees what has happened to its table.
const PLAN_LIFETIME: Duration = Duration::from_secs(1);
const MOST_PLANS: usize = 32;

pub(super) struct Load<'a> {
    processor: &'a PutDatabaseRecord,
    connection: &'a mut dyn Connection,
    is_shared: bool,
    singly: bool,
    /// The table that was last looked up, with the name that was asked for.
    table: Option<(Vec<String>, Rc<Table>)>,
    /// The plan of the values that are not yet sent.
    plan: Option<Arc<Plan>>,
    values: Vec<Value>,
    bytes: usize,
}

fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) | Value::Number(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            _ => 0,
        }
}

/// The names that SQL would take these for if they were not quoted.
fn unquoted(name: &[String], fold: fn(&str) -> String) -> Vec<String> {
    let part = |part: &str| {
        let inner = |mark| part.strip_prefix(mark)?.strip_suffix(mark);
        inner('"').or_else(|| inner('`')).map_or_else(|| fold(part), str::to_owned)
    };
    name.iter().flat_map(|it| it.split('.')).map(part).collect()
}

impl<'a> Load<'a> {
    pub(super) fn run(
        processor: &'a PutDatabaseRecord,
        (session, connection): (&mut dyn ProcessSession, &'a mut dyn Connection),
        batch: &[FlowFile],
        singly: bool,
    ) -> Result<()> {
        let (is_shared, (table, plan, values, bytes)) = (batch.len() > 1, Default::default());
        let mut this =
            Self { processor, connection, is_shared, singly, table, plan, values, bytes };
        batch.iter().try_for_each(|flowfile| this.add(session, flowfile))?;
        this.flush()
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(plan) = self.plan.as_ref().filter(|_| !self.values.is_empty()) {
            self.connection.change(&plan.change, &self.values, self.singly)?;
        }
        self.values.clear();
        self.bytes = 0;
        Ok(())
    }

    fn execute(&mut self, statements: &str) -> Result<()> {
        for statement in sql::statements(statements) {
            self.flush()?;
            self.connection.execute(&statement, &[])?;
            // It may have changed the table.
            self.processor.plans.lock().clear();
        }
        Ok(())
    }

    fn table(&mut self, name: &[String]) -> Result<Rc<Table>> {
        if let Some((_, table)) = self.table.as_ref().filter(|known| known.0 == name) {
            return Ok(table.clone());
        }
        let mut spellings = vec![name.to_vec()];
        if !self.processor.sink.context.is(EXACT_TABLE.name, "true") {
            spellings.extend([str::to_owned, str::to_lowercase].map(|fold| unquoted(name, fold)));
            spellings.dedup();
        }
        for spelling in spellings.iter().filter(|it| it.len() <= 3) {
            let table = Rc::new(self.connection.table(spelling)?);
            if !table.columns.is_empty() {
                self.table = Some((name.to_vec(), table.clone()));
                return Ok(table);
            }
        }
        Err(format!("there is no table {}", Quoted(&name.join("."))).into())
    }

    fn plan(&mut self, target: &Target, schema: &Schema) -> Result<Arc<Plan>> {
        if let Some(plan) = self.plan.as_ref().filter(|it| it.suits(target, schema)) {
            return Ok(plan.clone());
        }
        self.flush()?;
        let PutDatabaseRecord { plans, matcher, sink, .. } = self.processor;
        plans.lock().retain(|plan| plan.made.elapsed() < PLAN_LIFETIME);
        let known = plans.lock().iter().find(|it| it.suits(target, schema)).cloned();
        let plan = match known {
            Some(plan) => plan,
            None => {
                let (dialect, table) = (sink.pool.address().dialect, self.table(&target.name)?);
                let plan = Arc::new(matcher.plan(dialect, (target, &table), schema)?);
                let mut plans = plans.lock();
                plans.truncate(MOST_PLANS - 1);
                plans.push_front(plan.clone());
                plan
            }
        };
        if self.is_shared && !plan.has_transactions {
            // Nobody sees this: the FlowFiles are tried again in smaller batches.
            return Err(Error::invalid("the table takes one FlowFile at a time"));
        }
        Ok(self.plan.insert(plan).clone())
    }

    fn add(&mut self, session: &mut dyn ProcessSession, flowfile: &FlowFile) -> Result<()> {
        let processor = self.processor;
        let target = processor.target(flowfile)?;
        self.execute(&processor.before.text(flowfile)?).map_err(|it| it.at(BEFORE.name))?;
        let schema = processor.reader.schema_in(session, flowfile)?;
        let mut reader = processor.reader.open_in(session, flowfile, &schema)?;
        match &target {
            Some(target) => self.add_rows(&mut *reader, Record::new(schema), target, flowfile)?,
            None => self.run_field(&mut *reader, Record::new(schema), flowfile)?,
        }
        let after = processor.after.text(flowfile)?;
        if !after.is_empty() {
            self.flush()?;
        }
        self.execute(&after)
    }

    fn add_rows(
        &mut self,
        reader: &mut dyn RecordReader,
        mut record: Record,
        target: &Target,
        flowfile: &FlowFile,
    ) -> Result<()> {
        let PutDatabaseRecord { sink, binary, batch_size, .. } = self.processor;
        let fitter = Fitter { zone: &sink.pool.address().zone, binary: *binary };
        let most_rows = evaluate_as::<usize>(BATCH.name, batch_size, flowfile)?;
        let mut current: Option<(Arc<Schema>, Arc<Plan>)> = None;
        while reader.read(&mut record)? {
            let (_, plan) = match &mut current {
                Some(current) if Arc::ptr_eq(&current.0, &record.schema) => current,
                other => other.insert((record.schema.clone(), self.plan(target, &record.schema)?)),
            };
            for (field, column) in plan.fields.iter().zip(&plan.change.columns) {
                let mut value = std::mem::take(&mut record.values[*field]);
                fitter.fit(&mut value, &column.kind).map_err(|cause| {
                    format!("{}: column {}: {cause}", reader.place(), Quoted(&column.name))
                })?;
                self.bytes += weight(&value);
                self.values.push(value);
            }
            let has_enough = most_rows > 0 && self.values.len() / plan.fields.len() >= most_rows;
            if has_enough || self.bytes >= BATCH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn run_field(
        &mut self,
        reader: &mut dyn RecordReader,
        mut record: Record,
        flowfile: &FlowFile,
    ) -> Result<()> {
        let field = self.processor.sql_field.text(flowfile)?;
        let is_split = self.processor.sink.context.is(MULTIPLE.name, "true");
        while reader.read(&mut record)? {
            let done = match record.get(&field) {
                Some(Value::String(text)) if is_split => self.execute(text),
                Some(Value::String(text)) => self.connection.execute(text, &[]),
                _ => {
                    Err(format!("there is no text in {} ({})", Quoted(&field), SQL_FIELD.name)
                        .into())
                }
            };
            done.map_err(|error| error.at(reader.place()))?;
        }
        Ok(())
    }
}
