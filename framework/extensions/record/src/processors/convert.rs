use stoplog_api::{FlowFile, ProcessError, ProcessSession, ProcessorDescriptor};
use stoplog_kit::{Context, Route, Transform};

use super::input::with_input;
use super::{INCLUDE_EMPTY, Output, READER, Records, WRITER, success_or_failure};
use crate::{Record, RecordError};

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ConvertRecord::describe(
        "org.apache.nifi.processors.standard.ConvertRecord",
        "Reads records in one format or schema, and writes them in another.",
        &[READER, WRITER, INCLUDE_EMPTY],
        success_or_failure,
    )
}

struct ConvertRecord {
    records: Records,
    includes_empty: bool,
}

impl ConvertRecord {
    fn convert(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<Output, RecordError> {
        with_input(&self.records.reader, session, flowfile, |session, input| {
            let (mut reader, mut record) =
                (input.open(session)?, Record::new(input.schema.clone()));
            let mut output = self.records.output(session, flowfile, &input.schema)?;
            output.copy(&mut *reader, &mut record, u64::MAX).map(|()| output)
        })
    }
}

impl Transform for ConvertRecord {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            records: Records::of(context)?,
            includes_empty: context.get(INCLUDE_EMPTY.name)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        match self.convert(session, flowfile) {
            Ok(output) if output.count() == 0 && !self.includes_empty => Ok(Route::Nowhere),
            output => self.records.replace_content(session, flowfile, output),
        }
    }
}
