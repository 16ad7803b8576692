use stoplog_api::PropertyKind::{Integer, Regex};
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::property::{template, with_default, without_effect};
use stoplog_kit::{
    Context, FAILURE, Pattern, Route, SUCCESS, Transform, Value, evaluate_as, is_input_fault,
    relationships,
};

use super::signal::{COUNTER, IDENTIFIER, Signal};
use super::{CACHE, Map, key};

const DELTA: &str = "Signal Counter Delta";
const CARRIED: &str = "Attribute Cache Regular Expression";

const PROPERTIES: &[Property] = &[
    CACHE,
    IDENTIFIER,
    template(COUNTER, "Which of the signal's counters changes.")
        .required()
        .default("default")
        .formerly(&["signal-counter-name"]),
    with_default(
        DELTA,
        Integer(i32::MIN as i64, i32::MAX as i64),
        "1",
        "What is added to it. 0 clears it.",
    )
    .expressions()
    .formerly(&["signal-counter-delta"]),
    without_effect("Signal Buffer Count", "Has no effect, as the engine batches commits.")
        .formerly(&["signal-buffer-count"]),
    Property::new(
        CARRIED,
        Regex,
        "The attributes whose whole name matches go with the signal, except `uuid`.",
    )
    .formerly(&["attribute-cache-regex"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    Notify::describe(
        "org.apache.nifi.processors.standard.Notify",
        "Counts up a signal for Wait, in the commit that moves the FlowFile, and sets `notified`. A \
         signal with its attributes may be as large as a value of the cache.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles that were counted."),
                (
                    FAILURE,
                    "FlowFiles with a blank identifier, a delta that is no number, or too large a signal.",
                ),
            ])
        },
    )
}

struct Notify {
    map: Map,
    key: Value,
    counter: Value,
    delta: Value,
    carried: Option<Pattern>,
}

impl Notify {
    fn count(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<(), ProcessError> {
        let key = key(IDENTIFIER.name, &self.key, flowfile)?;
        let delta: i64 = evaluate_as(DELTA, &self.delta, flowfile)?;
        let mut signal = Signal::load(&self.map, session, &key)?.unwrap_or_default();
        let count =
            signal.counts.entry(self.counter.evaluate(Some(flowfile))?.into_owned()).or_default();
        *count = if delta == 0 { 0 } else { count.saturating_add(delta) };
        if let Some(pattern) = &self.carried {
            for (name, value) in flowfile.attributes.iter() {
                if name != FlowFile::UUID && pattern.matches(name)? {
                    signal.attributes.insert(name.to_owned(), value.to_owned());
                }
            }
        }
        signal.store(&self.map, session, &key)
    }
}

impl Transform for Notify {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            map: super::open(context)?,
            key: context.required(IDENTIFIER.name)?,
            counter: context.required(COUNTER)?,
            delta: context.required(DELTA)?,
            carried: Pattern::of(&**context, CARRIED)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let counted = self.count(session, flowfile);
        if counted.as_ref().err().is_none_or(is_input_fault) {
            session.put_attribute(flowfile, "notified", &counted.is_ok().to_string())?;
        }
        counted.map(|()| Route::To(SUCCESS))
    }
}
