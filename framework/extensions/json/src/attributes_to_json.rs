use stoplog_api::PropertyKind::{Regex, Text};
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_expression::Json;
use stoplog_kit::property::{choice, flag};
use stoplog_kit::{Context, FAILURE, Pattern, Route, SUCCESS, Transform, relationships};

use crate::document::{self, DESTINATION, MEDIA_TYPE, PRETTY, TO_ATTRIBUTE, TO_CONTENT};

const LIST: &str = "Attributes List";
const PATTERN: &str = "Attributes Regular Expression";
const WITH_CORE: &str = "Include Core Attributes";
const NULL: &str = "Null Value";
const HANDLING: &str = "JSON Handling Strategy";
const CORE: [&str; 8] = [
    "absolute.path",
    "alternate.identifier",
    "discard.reason",
    "filename",
    "mime.type",
    "path",
    "priority",
    "uuid",
];

const PROPERTIES: &[Property] = &[
    Property::new(LIST, Text, "The attributes to write, in this order, with commas between them."),
    Property::new(
        PATTERN,
        Regex,
        "Attributes whose whole name matches are written too. With neither property, all are.",
    )
    .expressions()
    .formerly(&["attributes-to-json-regex"]),
    choice(
        DESTINATION,
        &[TO_ATTRIBUTE, TO_CONTENT],
        "Whether the object goes in `JSONAttributes`, or replaces the content and sets `mime.type`.",
    ),
    flag(
        WITH_CORE,
        true,
        "Whether \"all\" includes `uuid`, `filename`, `path`, `mime.type` and NiFi's other core attributes.",
    ),
    flag(NULL, false, "Whether a listed attribute that is missing is null, or empty text."),
    choice(
        HANDLING,
        &["ESCAPED", "NESTED"],
        "Whether a value that is a JSON object or array is written as text, or as itself.",
    ),
    PRETTY,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    AttributesToJson::describe(
        "org.apache.nifi.processors.standard.AttributesToJSON",
        "Writes attributes as a JSON object.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles with their object."),
                (
                    FAILURE,
                    "FlowFiles with a value that is to be nested, and has the brackets of JSON but is malformed.",
                ),
            ])
        },
    )
}

struct AttributesToJson {
    list: Vec<String>,
    pattern: Option<Pattern>,
    with_core: bool,
    missing: Json<'static>,
    nests: bool,
    to_content: bool,
    is_pretty: bool,
}

impl AttributesToJson {
    fn value<'a>(&self, name: &str, text: &'a str) -> Result<Json<'a>, ProcessError> {
        let is_within = |ends: [char; 2]| {
            text.trim_start().starts_with(ends[0]) && text.trim_end().ends_with(ends[1])
        };
        if self.nests && (is_within(['{', '}']) || is_within(['[', ']'])) {
            return Json::parse_exact(text)
                .map_err(|cause| stoplog_kit::bad_input(format!("attribute '{name}': {cause}")));
        }
        Ok(Json::Text(text.into()))
    }
}

impl Transform for AttributesToJson {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let mut list = Vec::new();
        for name in context
            .optional::<String>(LIST)?
            .unwrap_or_default()
            .split(',')
            .map(|it| it.trim().to_owned())
        {
            if !name.is_empty() && !list.contains(&name) {
                list.push(name);
            }
        }
        let to_content = context.is(DESTINATION, TO_CONTENT);
        Ok(Self {
            list,
            pattern: Pattern::of(&**context, PATTERN)?,
            with_core: context.get(WITH_CORE)?,
            missing: if context.get(NULL)? { Json::Null } else { Json::Text("".into()) },
            nests: context.is(HANDLING, "NESTED"),
            to_content,
            is_pretty: to_content && context.get(PRETTY.name)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let mut members = Vec::new();
        for name in &self.list {
            let value = flowfile.attribute(name).map(|text| self.value(name, text)).transpose()?;
            members.push((name.into(), value.unwrap_or_else(|| self.missing.clone())));
        }
        for (name, text) in flowfile.attributes.iter() {
            let is_wanted = match &self.pattern {
                Some(pattern) => {
                    pattern.matches(name)? && !self.list.iter().any(|listed| listed == name)
                }
                None => self.list.is_empty() && (self.with_core || !CORE.contains(&name)),
            };
            if is_wanted {
                members.push((name.into(), self.value(name, text)?));
            }
        }
        let text = document::write(&Json::Object(members), self.is_pretty);
        if self.to_content {
            session.write(flowfile, text.as_bytes())?;
            session.put_attribute(flowfile, FlowFile::MIME_TYPE, MEDIA_TYPE)?;
        } else {
            session.put_attribute(flowfile, "JSONAttributes", &text)?;
        }
        Ok(Route::To(SUCCESS))
    }
}
