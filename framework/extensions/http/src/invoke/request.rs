//! Making the request for a FlowFile.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::time::SystemTime;

use base64::Engine;
use hyper::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, DATE,
    HOST, HeaderName, LOCATION, RANGE, USER_AGENT,
};
use hyper::{HeaderMap, Method, Request, StatusCode};
use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use stoplog_kit::{Context, Pattern, Value, bad_input};
use url::{Position, Url};

use super::address;
use super::body::{Form, Outgoing, ReadFailure};
use super::settings as property;
use crate::headers;

const FORM_PREFIX: &str = "post:form:";

/// The properties that shape a request.
pub(super) struct Template {
    context: Context,
    method: Value,
    url: Value,
    content_type: Value,
    user_agent: Option<Value>,
    form_name: Option<Value>,
    authorization: Option<String>,
    headers: Vec<(HeaderName, Value)>,
    form_fields: Vec<(String, Value)>,
    pattern: Option<Pattern>,
    sends_body: bool,
    sends_date: bool,
    names_file: bool,
    is_chunked: bool,
    is_gzip: bool,
}

/// What is sent: the content if there is a FlowFile, between two texts.
struct Payload<'a> {
    before: String,
    content: Option<&'a FlowFile>,
    after: String,
}

/// A request that can be sent more than once.
pub(super) struct Plan<'a> {
    template: &'a Template,
    pub(super) method: Method,
    pub(super) url: Url,
    headers: HeaderMap,
    payload: Option<Payload<'a>>,
    /// Whether compression was asked for here, and so is undone here.
    pub(super) inflates: bool,
}

pub(super) fn evaluate<'a>(
    value: Option<&'a Value>,
    flowfile: Option<&'a FlowFile>,
) -> Result<Option<Cow<'a, str>>, ProcessError> {
    Ok(value.map(|it| it.evaluate(flowfile)).transpose()?.filter(|text| !text.trim().is_empty()))
}

impl Template {
    pub(super) fn of(context: &Context) -> Result<Self, ProcessError> {
        let text = |name| context.optional::<String>(name).map(Option::unwrap_or_default);
        let (user, password) = (text(property::USERNAME.name)?, text(property::PASSWORD.name)?);
        let credentials =
            base64::prelude::BASE64_STANDARD.encode(format!("{}:{}", user.trim(), password.trim()));
        let (mut headers, mut form_fields) = (Vec::new(), Vec::new());
        for (name, value) in context.dynamic_properties() {
            match name.strip_prefix(FORM_PREFIX) {
                Some(field) => form_fields.push((field.to_owned(), value)),
                None => headers.push((headers::name(&name)?, value)),
            }
        }
        Ok(Self {
            method: context.required(property::METHOD.name)?,
            url: context.required(property::URL.name)?,
            content_type: context.required(property::CONTENT_TYPE.name)?,
            user_agent: context.property(property::USER_AGENT.name),
            form_name: context.property(property::FORM_NAME.name),
            authorization: (!user.trim().is_empty()).then(|| format!("Basic {credentials}")),
            headers,
            form_fields,
            pattern: Pattern::of(&**context, property::HEADER_PATTERN.name)?,
            sends_body: context.get(property::SENDS_BODY.name)?,
            sends_date: context.get(property::SENDS_DATE.name)?,
            names_file: context.get(property::FORM_FILENAME.name)?,
            is_chunked: context.get(property::CHUNKED.name)?,
            is_gzip: context.is(property::ENCODING.name, "GZIP"),
            context: context.clone(),
        })
    }

    pub(super) fn method(&self, flowfile: Option<&FlowFile>) -> Result<Method, ProcessError> {
        let text = self.method.evaluate(flowfile)?.trim().to_uppercase();
        text.parse().map_err(|cause| ProcessError::property(property::METHOD.name, cause))
    }

    pub(super) fn plan<'a>(
        &'a self,
        flowfile: Option<&'a FlowFile>,
    ) -> Result<Plan<'a>, ProcessError> {
        let url = address::evaluate(&self.url, flowfile)?;
        let (method, mut headers) = (self.method(flowfile)?, HeaderMap::new());
        let agent = evaluate(self.user_agent.as_ref(), flowfile)?;
        headers::set(&mut headers, USER_AGENT, agent.as_deref().unwrap_or("Stoplog"))?;
        if self.sends_date {
            headers::set(&mut headers, DATE, &httpdate::fmt_http_date(SystemTime::now()))?;
        }
        // What the flow's author has set holds over what attributes bring.
        if let Some((pattern, flowfile)) = self.pattern.as_ref().zip(flowfile) {
            for (name, value) in flowfile.attributes.iter() {
                if !name.starts_with("invokehttp.")
                    && name != FlowFile::PATH
                    && pattern.matches(name)?
                {
                    headers::set(&mut headers, headers::name(name)?, value)?;
                }
            }
        }
        if let Some(authorization) = &self.authorization {
            headers::set(&mut headers, AUTHORIZATION, authorization)?;
        }
        let payload =
            flowfile.filter(|_| has_body(&method)).map(|it| self.payload(it, &mut headers));
        let payload = payload.transpose()?;
        for (name, value) in &self.headers {
            headers::set(&mut headers, name.clone(), &value.evaluate(flowfile)?)?;
        }
        let inflates = !headers.contains_key(ACCEPT_ENCODING) && !headers.contains_key(RANGE);
        if inflates {
            headers::set(&mut headers, ACCEPT_ENCODING, "gzip")?;
        }
        Ok(Plan { template: self, method, url, headers, payload, inflates })
    }

    fn payload<'a>(
        &self,
        flowfile: &'a FlowFile,
        headers: &mut HeaderMap,
    ) -> Result<Payload<'a>, ProcessError> {
        let content = Some(flowfile).filter(|_| self.sends_body);
        let content_type = evaluate(Some(&self.content_type), content)?;
        let content_type = content_type.as_deref().unwrap_or("application/octet-stream").trim();
        if content.is_some() {
            headers::set(headers, CONTENT_TYPE, content_type)?;
        }
        if self.is_gzip {
            headers::set(headers, CONTENT_ENCODING, "gzip")?;
        }
        let name = evaluate(self.form_name.as_ref(), Some(flowfile))?;
        if name.is_none() && self.form_fields.is_empty() {
            return Ok(Payload { before: String::new(), content, after: String::new() });
        }
        let mut form = Form::new();
        for (field, value) in &self.form_fields {
            form.part(field, None, None);
            form.before += &value.evaluate(Some(flowfile))?;
        }
        if content.is_some() {
            let nameless =
                || ProcessError::property(property::FORM_NAME.name, "a form with content needs it");
            let filename = flowfile.attribute(FlowFile::FILENAME).filter(|_| self.names_file);
            form.part(&name.ok_or_else(nameless)?, filename, Some(content_type));
        }
        headers::set(headers, CONTENT_TYPE, &form.content_type())?;
        Ok(Payload { after: form.after(), content, before: form.before })
    }
}

pub(super) fn has_body(method: &Method) -> bool {
    [Method::POST, Method::PUT, Method::PATCH].contains(method)
}

impl Plan<'_> {
    pub(super) fn request(
        &self,
        session: &mut dyn ProcessSession,
        failure: &ReadFailure,
    ) -> Result<Request<Outgoing>, ProcessError> {
        let mut body = Outgoing {
            reader: Box::new(std::io::empty()),
            length: Some(0),
            failure: failure.clone(),
            is_over: Default::default(),
        };
        let mut headers = self.headers.clone();
        if let Some(Payload { before, content, after }) = &self.payload {
            let length = content.map_or(0, FlowFile::size) + (before.len() + after.len()) as u64;
            if let Some(flowfile) = content {
                body.reader = Box::new(session.read(flowfile)?);
            }
            body.reader = Box::new(
                Cursor::new(before.clone()).chain(body.reader).chain(Cursor::new(after.clone())),
            );
            if self.template.is_gzip {
                body.reader =
                    Box::new(flate2::read::GzEncoder::new(body.reader, Default::default()));
            }
            body.length =
                Some(length).filter(|_| !self.template.is_gzip && !self.template.is_chunked);
            headers.extend(body.length.map(|length| (CONTENT_LENGTH, length.into())));
        }
        if !headers.contains_key(HOST) {
            headers::set(&mut headers, HOST, &self.url[Position::BeforeHost..Position::AfterPort])?;
        }
        let target = &self.url[Position::BeforePath..Position::AfterQuery];
        let mut request = Request::new(body);
        *request.uri_mut() =
            target.parse().map_err(|it| bad_input(format!("the URL cannot be sent: {it}")))?;
        (*request.method_mut(), *request.headers_mut()) = (self.method.clone(), headers);
        Ok(request)
    }

    /// Turns to where a response redirects, unless it does not or that would give up TLS.
    pub(super) fn redirect(&mut self, status: StatusCode, headers: &HeaderMap) -> bool {
        let location =
            headers.get(LOCATION).filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
        let target =
            location.and_then(|it| self.url.join(str::from_utf8(it.as_bytes()).ok()?).ok());
        let is_as_safe = |target: &Url| target.scheme() == "https" || self.url.scheme() == "http";
        let Some(target) = target.and_then(|it| address::check(it).ok()).filter(is_as_safe) else {
            return false;
        };
        // A 301 says that the body went to the wrong place, so a GET would lose it.
        if matches!(status.as_u16(), 302 | 303) && self.method != Method::HEAD {
            (self.method, self.payload) = (Method::GET, None);
            self.headers.remove(CONTENT_TYPE);
            self.headers.remove(CONTENT_ENCODING);
        }
        if target.origin() != self.url.origin() {
            let is_secret = |text: &str| self.template.context.redact(text) != text;
            let secret = self
                .headers
                .iter()
                .filter(|(_, it)| is_secret(&String::from_utf8_lossy(it.as_bytes())));
            for name in secret
                .map(|(name, _)| name.clone())
                .chain([AUTHORIZATION, COOKIE, HOST])
                .collect::<Vec<_>>()
            {
                self.headers.remove(name);
            }
        }
        self.url = target;
        true
    }
}
