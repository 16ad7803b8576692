use stoplog_api::{FlowFile, ProcessError, ProcessSession, ProcessorDescriptor};
use stoplog_kit::{Context, Route, Transform};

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
        let schema = self.records.reader.schema_in(session, flowfile)?;
        let mut reader = self.records.reader.open_in(session, flowfile, &schema)?;
        let mut output = self.records.output(session, flowfile, &schema)?;
        output.copy(&mut *reader, &mut Record::new(schema), u64::MAX).map(|()| output)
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
