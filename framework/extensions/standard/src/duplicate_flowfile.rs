use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::property::{COUNT_OR_ZERO, with_default};
use stoplog_kit::{Context, Route, SUCCESS, Transform, Value, evaluate_as, relationships};

const COPIES: &str = "Number of Copies";
const INDEX: &str = "copy.index";

const PROPERTIES: &[Property] =
    &[with_default(COPIES, COUNT_OR_ZERO, "100", "How many copies join the original.")
        .expressions()];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    DuplicateFlowFile::describe(
        "org.apache.nifi.processors.standard.DuplicateFlowFile",
        "Makes copies of each FlowFile, which share its content. `copy.index` counts them from 1, \
         and is 0 on the original, which follows them.\n\n\
         All copies are made in one commit, which may take half of `stoplog.memory.budget`: about \
         100,000 small FlowFiles by default. Past that the original becomes a dead letter.",
        PROPERTIES,
        |_| relationships(&[(SUCCESS, "The copies and the original.")]),
    )
}

struct DuplicateFlowFile(Value);

impl Transform for DuplicateFlowFile {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        context.required(COPIES).map(Self)
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        for index in 1..=evaluate_as::<u32>(COPIES, &self.0, flowfile)? {
            let mut copy = session.clone_flowfile(flowfile)?;
            session.put_attribute(&mut copy, INDEX, &index.to_string())?;
            session.transfer(copy, SUCCESS)?;
        }
        session.put_attribute(flowfile, INDEX, "0").map(|()| Route::To(SUCCESS))
    }
}
