use stoplog_api::{
    DynamicProperties, FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property,
};
use stoplog_kit::property::{COUNT, choice, flag, template, with_default};
use stoplog_kit::{
    Context, Escaped, FAILURE, Route, Transform, Value, bad_input, evaluate_as, relationships, uuid,
};

const ATTRIBUTE: &str = "Retry Attribute";
const MAXIMUM: &str = "Maximum Retries";
const PENALIZE: &str = "Penalize Retries";
const STRICT: &str = "Fail on Nonnumerical Overwrite";
const REUSE: &str = "Reuse Mode";
const RETRY: &str = "retry";
const EXCEEDED: &str = "retries_exceeded";

const PROPERTIES: &[Property] = &[
    template(ATTRIBUTE, "The attribute that counts. Its name with `.uuid` added holds this processor's identifier.")
        .required()
        .default("flowfile.retries")
        .formerly(&["retry-attribute"]),
    with_default(MAXIMUM, COUNT, "3", "How often a FlowFile goes to `retry`.").expressions().formerly(&["maximum-retries"]),
    flag(PENALIZE, true, "Whether it is penalized on its way there.").formerly(&["penalize-retries"]),
    flag(STRICT, false, "Whether a count that is not a number means `failure`. Otherwise counting starts again.")
        .formerly(&["Fail on Non-numerical Overwrite"]),
    choice(REUSE, &["fail", "warn", "reset"],
        "What another processor's count means: `failure`, or starting again with or without a warning.")
        .formerly(&["reuse-mode"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = RetryFlowFile::describe(
        "org.apache.nifi.processors.standard.RetryFlowFile",
        "Counts how often a FlowFile has come by, and ends a loop of retries.",
        PROPERTIES,
        |_| {
            relationships(&[
                (RETRY, "FlowFiles that may be tried again."),
                (EXCEEDED, "FlowFiles that have had their retries. The count is removed."),
                (FAILURE, "FlowFiles whose count or maximum cannot be used."),
            ])
        },
    );
    descriptor.properties.dynamic = Some(DynamicProperties::new(
        "Sets the attribute of this name on the way to `retries_exceeded`, unless the value is blank.",
    ));
    ProcessorDescriptor { routes: true, ..descriptor }
}

struct RetryFlowFile {
    context: Context,
    counter: String,
    owner: String,
    maximum: Value,
    penalizes: bool,
    is_strict: bool,
    on_exceeding: Vec<(String, Value)>,
}

impl RetryFlowFile {
    fn retries_so_far(&self, flowfile: &FlowFile) -> Result<i64, ProcessError> {
        let name = &self.counter;
        let count = match flowfile.attribute(name).map_or(Ok(0), |text| text.trim().parse::<i32>())
        {
            Err(_) if self.is_strict => return Err(bad_input(format!("'{name}' is not a number"))),
            count => count.unwrap_or(0),
        };
        let owner = flowfile.attribute(&self.owner).unwrap_or_default();
        if owner.trim().is_empty() || owner == self.context.identifier() {
            return Ok(count.into());
        }
        let trouble =
            format!("'{name}' is another processor's count; choose another '{ATTRIBUTE}'");
        if self.context.is(REUSE, "fail") {
            return Err(bad_input(trouble));
        } else if self.context.is(REUSE, "warn") {
            self.context.log(
                LogLevel::Warn,
                &format_args!("FlowFile {}: {}", uuid(flowfile), Escaped(trouble)),
            );
        }
        Ok(0)
    }
}

impl Transform for RetryFlowFile {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let counter: String = context.get(ATTRIBUTE)?;
        Ok(Self {
            context: context.clone(),
            owner: format!("{counter}.uuid"),
            counter,
            maximum: context.required(MAXIMUM)?,
            penalizes: context.get(PENALIZE)?,
            is_strict: context.get(STRICT)?,
            on_exceeding: context.dynamic_properties(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let retry = self.retries_so_far(flowfile)? + 1;
        if retry <= evaluate_as(MAXIMUM, &self.maximum, flowfile)? {
            let count = retry.to_string();
            let notes =
                [(&*self.counter, Some(&*count)), (&self.owner, Some(self.context.identifier()))];
            session.change_attributes(flowfile, &notes)?;
            if self.penalizes {
                session.penalize(flowfile);
            }
            return Ok(Route::To(RETRY));
        }
        for (name, value) in &self.on_exceeding {
            let value = value.evaluate(Some(flowfile))?.into_owned();
            if !value.trim().is_empty() {
                session.put_attribute(flowfile, name, &value)?;
            }
        }
        session.change_attributes(flowfile, &[(&self.counter, None), (&self.owner, None)])?;
        Ok(Route::To(EXCEEDED))
    }
}
