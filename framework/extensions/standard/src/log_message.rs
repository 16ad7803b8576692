use stoplog_api::{
    FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property,
};
use stoplog_kit::property::level;
use stoplog_kit::property::template;
use stoplog_kit::{Context, Escaped, Route, SUCCESS, Transform, Value, relationships};

const LEVEL: &str = "Log Level";
const PREFIX: &str = "Log Prefix";
const MESSAGE: &str = "Log Message";
const LONGEST: usize = 64 << 10;

const PROPERTIES: &[Property] = &[
    template(LEVEL, "`trace`, `debug`, `info`, `warn` or `error`. An expression that gives anything else means `info`.")
        .required()
        .default("info")
        .formerly(&["log-level"])
        .checked(|text| level(text).map(drop).ok_or_else(|| "it is not trace, debug, info, warn or error".to_owned())),
    template(PREFIX, "What comes before the message.").formerly(&["log-prefix"]),
    template(MESSAGE, "The message.").formerly(&["log-message"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    LogMessage::describe(
        "org.apache.nifi.processors.standard.LogMessage",
        "Logs a message for each FlowFile. Control characters are escaped, and the prefix and the \
         message are each cut at 64 KB.",
        PROPERTIES,
        |_| relationships(&[(SUCCESS, "Every FlowFile.")]),
    )
}

struct LogMessage {
    context: Context,
    level: Value,
    parts: [Option<Value>; 2],
}

impl Transform for LogMessage {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let parts = [PREFIX, MESSAGE].map(|name| context.property(name));
        Ok(Self { context: context.clone(), level: context.required(LEVEL)?, parts })
    }

    fn apply(
        &self,
        _: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let level = level(&self.level.evaluate(Some(flowfile))?).unwrap_or(LogLevel::Info);
        let mut message = String::new();
        for part in self.parts.iter().flatten() {
            let text = part.evaluate(Some(flowfile))?;
            message.push_str(&text[..text.floor_char_boundary(LONGEST)]);
        }
        self.context.log_every(level, &Escaped(message));
        Ok(Route::To(SUCCESS))
    }
}
