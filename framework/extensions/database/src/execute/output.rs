//! The FlowFiles that one query's rows are written to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use stoplog_api::{
    ContentRange, ContentWriter, FlowFile, FlowFileRecord, ProcessError, ProcessSession, Transit,
};
use stoplog_kit::fragments::{COUNT, IDENTIFIER, INDEX, new_identifier};
use stoplog_kit::{SUCCESS, uuid};
use stoplog_record::{Quoted, Record, RecordOutput, Schema, Value, Written};

use super::properties::BATCH;
use super::typing::Typing;
use super::{ERROR_MESSAGE, ExecuteSql};
use crate::driver::Results;
use crate::error::Result;
use crate::table::Kind;

/// The most FlowFiles of one commit.
const MOST_PARTS: usize = 50_000;

/// Content that is written, and that no FlowFile has yet.
struct Part {
    content: Option<ContentRange>,
    written: Written,
    set: usize,
    index: usize,
    fetch_time: Duration,
}

pub(super) struct Output<'a> {
    processor: &'a ExecuteSql,
    session: &'a mut dyn ProcessSession,
    input: Option<&'a FlowFile>,
    typing: Typing<'a>,
    most_rows: u64,
    /// The session of the parts that are passed on before the database commits. The input stays in
    /// its own, so that a crash runs the query again.
    early: Option<Box<dyn ProcessSession>>,
    /// How many parts make a commit, if they do not wait for the last.
    batch_size: Option<usize>,
    has_rows: bool,
    identifier: String,
    record: Record,
    schema: Arc<Schema>,
    open: Option<RecordOutput<Box<dyn ContentWriter>>>,
    parts: Vec<Part>,
    /// For each result set, how many parts it has so far.
    counts: Vec<usize>,
    started: Instant,
    /// The time until the first row.
    execution_time: Option<Duration>,
    part_started: Instant,
}

impl<'a> Output<'a> {
    pub(super) fn new(
        processor: &'a ExecuteSql,
        (session, input): (&'a mut dyn ProcessSession, Option<&'a FlowFile>),
        typing: Typing<'a>,
        (most_rows, batch_size): (u64, usize),
        consumes: bool,
    ) -> Self {
        let batch_size = (batch_size > 0 && most_rows > 0).then(|| batch_size.min(MOST_PARTS));
        let (schema, now) = (Arc::<Schema>::default(), Instant::now());
        Self {
            processor,
            session,
            input,
            typing,
            most_rows,
            early: (consumes || batch_size.is_some()).then(|| processor.context.new_session()),
            batch_size,
            has_rows: false,
            identifier: new_identifier(),
            record: Record::new(schema.clone()),
            schema,
            open: None,
            parts: Vec::new(),
            counts: Vec::new(),
            started: now,
            execution_time: None,
            part_started: now,
        }
    }

    pub(super) fn has_result(&self) -> bool {
        !self.counts.is_empty()
    }

    fn open_part(&mut self) -> Result<RecordOutput<Box<dyn ContentWriter>>> {
        self.execution_time.get_or_insert_with(|| self.started.elapsed());
        self.part_started = Instant::now();
        let content = match &mut self.early {
            Some(session) => session.new_content()?,
            None => self.session.new_content()?,
        };
        let blank = || FlowFile::from(FlowFileRecord::default());
        let subject = self.input.cloned().unwrap_or_else(blank);
        Ok(RecordOutput::new(&self.processor.writer, &subject, &self.schema, content)?)
    }

    fn close_part(&mut self, output: RecordOutput<Box<dyn ContentWriter>>) -> Result<()> {
        let (sink, written) = output.finish()?;
        let set = self.counts.len() - 1;
        let (index, fetch_time) = (self.counts[set], self.part_started.elapsed());
        self.counts[set] += 1;
        self.has_rows |= written.count > 0;
        self.parts.push(Part { content: sink.finish()?, written, set, index, fetch_time });
        match self.batch_size {
            Some(size) if self.parts.len() >= size => Ok(self.pass_on()?),
            None if self.parts.len() > MOST_PARTS => {
                Err(format!("the result has over {MOST_PARTS} FlowFiles; set '{}'", BATCH.name)
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// Ends the result set, which has a FlowFile even if it has no rows.
    pub(super) fn end_set(&mut self) -> Result<()> {
        match self.open.take() {
            Some(output) => self.close_part(output),
            None if self.counts.last() == Some(&0) => {
                self.open_part().and_then(|output| self.close_part(output))
            }
            None => Ok(()),
        }
    }

    /// Passes on the rows, if there are any, and waits until they would survive a power cut.
    pub(super) fn make_safe(&mut self) -> Result<(), ProcessError> {
        if !self.has_rows {
            return Ok(());
        }
        self.transfer()?;
        self.early.as_mut().map_or(Ok(()), |early| early.commit_durably())
    }

    /// Sends the finished parts to `success`.
    pub(super) fn pass_on(&mut self) -> Result<(), ProcessError> {
        if self.parts.is_empty() {
            return Ok(());
        }
        self.transfer()?;
        self.early.as_mut().map_or(Ok(()), |early| early.commit())
    }

    fn transfer(&mut self) -> Result<(), ProcessError> {
        let is_early = self.early.is_some();
        let session = self.early.as_mut().map_or(&mut *self.session, |early| &mut **early);
        let execution_time = self.execution_time.unwrap_or_default();
        let inherited = Vec::from_iter(self.input.iter().flat_map(|it| it.attributes.iter()));
        for part in self.parts.drain(..) {
            let (mut flowfile, transit) = match self.input {
                Some(input) if !is_early => (session.create_child(input)?, Transit::Fetch),
                _ => (session.create(&inherited)?, Transit::Receive),
            };
            let is_split = self.most_rows > 0;
            let numbers = [
                ("executesql.row.count", Some(part.written.count.into())),
                ("executesql.resultset.index", Some(part.set as u128)),
                ("executesql.query.executiontime", Some(execution_time.as_millis())),
                ("executesql.query.fetchtime", Some(part.fetch_time.as_millis())),
                ("executesql.query.duration", Some((execution_time + part.fetch_time).as_millis())),
                (INDEX, is_split.then_some(part.index as u128)),
                (
                    COUNT,
                    (is_split && self.batch_size.is_none())
                        .then_some(self.counts[part.set] as u128),
                ),
            ]
            .map(|(name, number)| (name, number.map(|it| it.to_string())));
            let more = numbers.iter().map(|(name, text)| (*name, text.as_deref())).chain([
                (IDENTIFIER, Some(&*self.identifier)),
                ("input.flowfile.uuid", self.input.map(uuid)),
                (ERROR_MESSAGE, None),
            ]);
            // Unless the result is split, those of the input stay.
            let more =
                more.filter(|(name, _)| is_split || ![IDENTIFIER, INDEX, COUNT].contains(name));
            session.set_content(&mut flowfile, part.content)?;
            part.written.describe(session, &mut flowfile, &Vec::from_iter(more))?;
            session.report(&flowfile, transit, &self.processor.pool.address().shown);
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }
}

impl Results for Output<'_> {
    fn begin(&mut self, columns: Vec<(String, Kind)>) -> Result<()> {
        self.end_set()?;
        self.schema = self.typing.schema(&columns)?;
        self.counts.push(0);
        Ok(())
    }

    fn row(&mut self, values: &mut [Value]) -> Result<()> {
        self.record.reset(&self.schema);
        for (at, (value, field)) in values.iter_mut().zip(self.schema.fields()).enumerate() {
            let converted = self.typing.convert(std::mem::take(value), &field.data_type);
            self.record.values[at] =
                converted.map_err(|cause| format!("column {}: {cause}", Quoted(&field.name)))?;
        }
        let output = match &mut self.open {
            Some(output) => output,
            None => {
                let output = self.open_part()?;
                self.open.insert(output)
            }
        };
        output.write(&mut self.record)?;
        if output.count() == self.most_rows { self.end_set() } else { Ok(()) }
    }
}
