//! The processors, and what they share.

pub(crate) mod convert;
mod edit;
mod input;
pub(crate) mod merge;
pub(crate) mod query;
pub(crate) mod split;
pub(crate) mod update;

use std::sync::Arc;

use stoplog_api::PropertyKind::{Boolean, Service};
use stoplog_api::{
    ContentRange, ContentWriter, FlowFile, ProcessError, ProcessSession,
    PropertyDescriptor as Property, RelationshipDescriptor,
};
use stoplog_kit::{Context, FAILURE, Route, SUCCESS};

use crate::{ReaderService, RecordError, RecordOutput, Schema, WriterService, Written};

const ERROR_MESSAGE: &str = "record.error.message";

const READER: Property =
    Property::new("Record Reader", Service(ReaderService::INTERFACE), "Reads the records.")
        .required()
        .formerly(&["record-reader"]);
const WRITER: Property =
    Property::new("Record Writer", Service(WriterService::INTERFACE), "Writes the records.")
        .required()
        .formerly(&["record-writer"]);
const INCLUDE_EMPTY: Property = Property::new(
    "Include Zero Record FlowFiles",
    Boolean,
    "Whether a result without records is passed on.",
)
.default("true")
.formerly(&["include-zero-record-flowfiles"]);

fn failure() -> RelationshipDescriptor {
    RelationshipDescriptor::new(
        FAILURE,
        "A FlowFile whose records cannot be read or written, as it came.",
    )
}

fn success_or_failure(_: &[(&str, &str)]) -> Vec<RelationshipDescriptor> {
    vec![RelationshipDescriptor::new(SUCCESS, "The FlowFile with its new content."), failure()]
}

type Output = RecordOutput<Box<dyn ContentWriter>>;

/// Content that is written, and that no FlowFile has yet.
struct Finished {
    content: Option<ContentRange>,
    written: Written,
}

impl Finished {
    fn of(output: Output) -> Result<Self, RecordError> {
        let (sink, written) = output.finish()?;
        Ok(Self { content: sink.finish()?, written })
    }

    /// Gives a FlowFile the content and its attributes.
    fn give(
        self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        more: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError> {
        session.set_content(flowfile, self.content)?;
        self.written.describe(session, flowfile, more)
    }
}

/// What every record processor has.
struct Records {
    context: Context,
    reader: ReaderService,
    writer: WriterService,
}

impl Records {
    fn of(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            reader: ReaderService::of(&**context, READER.name)?,
            writer: WriterService::of(&**context, WRITER.name)?,
            context: context.clone(),
        })
    }

    fn output(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        schema: &Arc<Schema>,
    ) -> Result<Output, RecordError> {
        RecordOutput::new(&self.writer, flowfile, schema, session.new_content()?)
    }

    /// Gives a FlowFile what was written for it, or else the reason why nothing could be.
    fn replace_content(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
        output: Result<Output, RecordError>,
    ) -> Result<Route<'static>, ProcessError> {
        match output.and_then(Finished::of) {
            Ok(finished) => finished.give(session, flowfile, &[(ERROR_MESSAGE, None)])?,
            Err(error) => {
                if let RecordError::Invalid(cause) = &error {
                    session.put_attribute(flowfile, ERROR_MESSAGE, &self.context.redact(cause))?;
                }
                return Err(error.into());
            }
        }
        Ok(Route::To(SUCCESS))
    }
}
