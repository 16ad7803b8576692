//! HandleHttpResponse.

use std::io::Read;

use axum::http::{HeaderMap, HeaderName, StatusCode};
use hyper::body::Bytes;
use stoplog_api::PropertyKind::{Integer, Regex};
use stoplog_api::{
    DynamicProperties, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor,
    PropertyDescriptor as Property, Transit,
};
use stoplog_kit::{
    Context, FAILURE, Pattern, Route, SUCCESS, Transform, Value, bad_input, evaluate_as,
    relationships,
};
use tokio::sync::mpsc;

use super::IDENTIFIER;
use super::map::{self, Answer, ContextMap};
use crate::headers;

const BLOCK: u64 = 64 * 1024;
const STATUS: Property =
    Property::new("HTTP Status Code", Integer(200, 599), "The status.").required().expressions();
const PATTERN: Property = Property::new(
    "Attributes for HTTP Response",
    Regex,
    "Attributes whose whole name matches are headers.",
)
.formerly(&["Attributes to add to the HTTP Response (Regex)"]);

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let mut descriptor = HandleHttpResponse::describe(
        "org.apache.nifi.processors.standard.HandleHttpResponse",
        "Answers the request that HandleHttpRequest took in, with the FlowFile's content.",
        &[STATUS, map::PROPERTY, PATTERN],
        |_| {
            relationships(&[
                (SUCCESS, "A FlowFile that was handed to its connection."),
                (
                    FAILURE,
                    "One whose request no longer waits, or whose status or headers are not valid.",
                ),
            ])
        },
    );
    descriptor.properties.dynamic =
        Some(DynamicProperties::new("A header, unless its value is empty."));
    // An answer cannot be taken back, so no other FlowFile's error may roll its commit back.
    ProcessorDescriptor { supports_batching: false, ..descriptor }
}

struct HandleHttpResponse {
    map: ContextMap,
    status: Value,
    headers: Vec<(HeaderName, Value)>,
    pattern: Option<Pattern>,
}

impl HandleHttpResponse {
    fn headers(&self, flowfile: &FlowFile) -> Result<HeaderMap, ProcessError> {
        let mut all = HeaderMap::new();
        let mut set = |name, value: &str| {
            if value.trim().is_empty() { Ok(()) } else { headers::set(&mut all, name, value) }
        };
        for (name, value) in &self.headers {
            set(name.clone(), &value.evaluate(Some(flowfile))?)?;
        }
        if let Some(pattern) = &self.pattern {
            for (name, value) in flowfile.attributes.iter() {
                if pattern.matches(name)? {
                    set(headers::name(name)?, value)?;
                }
            }
        }
        Ok(all)
    }
}

impl Transform for HandleHttpResponse {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let headers = context
            .dynamic_properties()
            .into_iter()
            .map(|(name, value)| Ok((headers::name(&name)?, value)));
        Ok(Self {
            map: ContextMap::of(&**context)?,
            status: context.required(STATUS.name)?,
            headers: headers.collect::<Result<_, ProcessError>>()?,
            pattern: Pattern::of(&**context, PATTERN.name)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let identifier = flowfile
            .attribute(IDENTIFIER)
            .ok_or_else(|| bad_input(format!("it has no '{IDENTIFIER}'")))?;
        let code = evaluate_as::<u16>(STATUS.name, &self.status, flowfile)?;
        let status = StatusCode::from_u16(code).ok().filter(|_| (200..600).contains(&code));
        let status = status.ok_or_else(|| {
            ProcessError::property(STATUS.name, format!("{code} is not from 200 to 599"))
        })?;
        let has_body =
            !matches!(code, 204 | 304) && flowfile.attribute("http.method") != Some("HEAD");
        let (headers, length, mut content) =
            (self.headers(flowfile)?, flowfile.size(), session.read(flowfile)?);
        let mut next_block = || {
            let mut block = Vec::with_capacity(length.min(BLOCK) as usize);
            content.by_ref().take(BLOCK).read_to_end(&mut block).map(|_| Bytes::from(block))
        };
        let start = next_block()?;
        let (more, rest) = (length > BLOCK).then(|| mpsc::channel(2)).unzip();
        let gone = || {
            bad_input("its request no longer waits: it was answered, has expired or was given up")
        };
        let request = self.map.take(identifier).ok_or_else(gone)?;
        request.send(Answer { status, headers, length, start, rest }).map_err(|_| gone())?;
        if let Some(more) = more.filter(|_| has_body) {
            for _ in 1..length.div_ceil(BLOCK) {
                more.blocking_send(next_block()?)
                    .map_err(|_| bad_input("the client did not take the whole answer"))?;
            }
        }
        session.report(
            flowfile,
            Transit::Send,
            flowfile.attribute("http.request.url").unwrap_or_default(),
        );
        Ok(Route::To(SUCCESS))
    }
}
