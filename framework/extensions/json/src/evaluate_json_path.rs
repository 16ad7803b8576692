use stoplog_api::{
    DynamicProperties, FlowFile, LogLevel, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property,
};
use stoplog_expression::{Json, JsonPath};
use stoplog_kit::property::choice;
use stoplog_kit::{Context, Escaped, FAILURE, Route, Transform, relationships, uuid};

use crate::document::{self, DESTINATION, NULL, STRING_LENGTH, TO_ATTRIBUTE, TO_CONTENT};

const RETURN_TYPE: &str = "Return Type";
const NOT_FOUND: &str = "Path Not Found Behavior";
const MATCHED: &str = "matched";
const UNMATCHED: &str = "unmatched";

const PROPERTIES: &[Property] = &[
    choice(
        DESTINATION,
        &[TO_CONTENT, TO_ATTRIBUTE],
        "Whether the result of one path replaces the content, or each path sets an attribute.",
    )
    .checked_with(|all, name| match all.is(name, TO_CONTENT) && all.added().count() != 1 {
        true => {
            Err(format!("{TO_CONTENT} takes exactly one path; for attributes, set {TO_ATTRIBUTE}"))
        }
        false => Ok(()),
    }),
    choice(
        RETURN_TYPE,
        &["auto-detect", "json", "scalar"],
        "`scalar` refuses an object or an array. `auto-detect` means that for attributes, and `json` for content.",
    ),
    choice(
        NOT_FOUND,
        &["ignore", "warn", "skip"],
        "Whether a missing value gives an empty attribute, that and a warning, or no attribute.",
    ),
    NULL,
    STRING_LENGTH,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = EvaluateJsonPath::describe(
        "org.apache.nifi.processors.standard.EvaluateJsonPath",
        "Puts parts of a JSON document in attributes or in the content. Text loses its quotes, and \
         numbers stay as they were written. A byte order mark is passed over; anything after the \
         document is an error, where NiFi ignores it. Of members with one name the last counts, and \
         an escape for half a surrogate pair becomes U+FFFD.\n\n\
         The document is read into memory. It may have 32 MB, 1,048,576 values and 256 levels.",
        PROPERTIES,
        |_| {
            relationships(&[
                (MATCHED, "FlowFiles with their results."),
                (UNMATCHED, "FlowFiles that lack the value that was to be their content."),
                (
                    FAILURE,
                    "FlowFiles that are not JSON or are over a limit, or whose result is not of the return type.",
                ),
            ])
        },
    );
    descriptor.properties.dynamic = Some(DynamicProperties::checked(
        "A JSON path in Jayway's dialect, for the attribute of this name.",
        document::check_path,
    ));
    descriptor
}

struct EvaluateJsonPath {
    context: Context,
    paths: Vec<(String, JsonPath)>,
    to_content: bool,
    wants_scalars: bool,
    warns: bool,
    skips: bool,
    null: &'static str,
    most_attributes: u64,
}

impl Transform for EvaluateJsonPath {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let mut paths = Vec::new();
        for (name, value) in context.dynamic_properties() {
            let path = JsonPath::new(&value.evaluate(None)?)
                .map_err(|cause| ProcessError::property(&name, cause))?;
            paths.push((name, path));
        }
        let to_content = context.is(DESTINATION, TO_CONTENT);
        Ok(Self {
            context: context.clone(),
            paths,
            to_content,
            wants_scalars: context.is(RETURN_TYPE, "scalar")
                || context.is(RETURN_TYPE, "auto-detect") && !to_content,
            warns: context.is(NOT_FOUND, "warn"),
            skips: context.is(NOT_FOUND, "skip"),
            null: document::null_text(context),
            most_attributes: context.size_limits().attributes,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let bytes = document::read(session, flowfile)?;
        let (json, mut results, mut size) = (document::parse(&bytes)?, Vec::new(), 0);
        for (name, path) in &self.paths {
            let found = path.select(&json).map_err(document::explain)?;
            if found.is_none() && self.warns {
                let (uuid, path) = (uuid(flowfile), Escaped(path.as_str()));
                self.context
                    .log(LogLevel::Warn, &format_args!("FlowFile {uuid} has nothing at {path}"));
            }
            let text = match found.as_deref() {
                None if self.to_content => return Ok(Route::To(UNMATCHED)),
                None if self.skips => continue,
                None => "".into(),
                Some(Json::Array(_) | Json::Object(_)) if self.wants_scalars => {
                    let reason =
                        format!("it gives an array or an object; set '{RETURN_TYPE}' to json");
                    return Err(ProcessError::property(name, reason));
                }
                Some(value) => document::show(value, self.null),
            };
            if self.to_content {
                return session.write(flowfile, text.as_bytes()).map(|()| Route::To(MATCHED));
            }
            size += text.len() as u64;
            if size > self.most_attributes {
                self.context.size_limits().check_sizes(0, size, 0)?;
            }
            results.push((name.as_str(), text.into_owned()));
        }
        let changes: Vec<_> =
            results.iter().map(|(name, text)| (*name, Some(text.as_str()))).collect();
        session.change_attributes(flowfile, &changes).map(|()| Route::To(MATCHED))
    }
}
