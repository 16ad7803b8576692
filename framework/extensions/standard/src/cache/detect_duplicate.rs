use stoplog_api::{
    FlowFile, Millis, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, PropertyKind, now,
};
use stoplog_kit::property::{flag, template};
use stoplog_kit::{Context, FAILURE, Route, Transform, Value, bad_input, relationships};

use super::{CACHE, Map, key};

const KEY: &str = "Cache Entry Identifier";
const DESCRIPTION: &str = "FlowFile Description";
const AGE_OFF: &str = "Age Off Duration";
const REMEMBERS: &str = "Cache The Entry Identifier";

const PROPERTIES: &[Property] = &[
    CACHE,
    template(KEY, "What duplicates have in common.").required().default("${hash.value}"),
    template(
        DESCRIPTION,
        "What is remembered of the first. Its duplicates get it in `original.flowfile.description`.",
    ),
    Property::new(AGE_OFF, PropertyKind::TimePeriod, "How long the first counts."),
    flag(
        REMEMBERS,
        true,
        "Whether a new identifier is remembered, or the cache is only consulted.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let descriptor = DetectDuplicate::describe(
        "org.apache.nifi.processors.standard.DetectDuplicate",
        "Tells the first FlowFile with an identifier from the later ones, for as long as the cache \
         keeps that identifier.",
        PROPERTIES,
        |_| {
            relationships(&[
                ("duplicate", "FlowFiles whose identifier is in the cache."),
                ("non-duplicate", "FlowFiles whose identifier is not."),
                (
                    FAILURE,
                    "FlowFiles whose identifier is blank or whose description is too large, penalized.",
                ),
            ])
        },
    );
    ProcessorDescriptor { routes: true, ..descriptor }
}

struct DetectDuplicate {
    map: Map,
    key: Value,
    description: Option<Value>,
    age_off: Millis,
    remembers: bool,
}

impl Transform for DetectDuplicate {
    const PENALIZES: bool = true;

    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            map: super::open(context)?,
            key: context.required(KEY)?,
            description: context.property(DESCRIPTION),
            age_off: context.millis(AGE_OFF)?.unwrap_or(Millis::MAX),
            remembers: context.get(REMEMBERS)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let (key, now) = (key(KEY, &self.key, flowfile)?, now());
        if let Some(entry) = self.map.get(session, &key)? {
            let foreign =
                || bad_input("another kind of processor has used this identifier in the cache");
            let (time, description) = entry.split_first_chunk().ok_or_else(foreign)?;
            if now.saturating_sub(Millis::from_be_bytes(*time)) < self.age_off {
                let description = String::from_utf8_lossy(description);
                session.put_attribute(flowfile, "original.flowfile.description", &description)?;
                return Ok(Route::To("duplicate"));
            }
        }
        if self.remembers {
            let description =
                self.description.as_ref().map(|it| it.evaluate(Some(flowfile))).transpose()?;
            let entry = [&now.to_be_bytes(), description.unwrap_or_default().as_bytes()].concat();
            self.map.put(session, &key, &entry)?;
        }
        Ok(Route::To("non-duplicate"))
    }
}
