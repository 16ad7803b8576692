//! InvokeHTTP: sends a request for each FlowFile, or on its schedule.

mod address;
mod body;
mod client;
mod request;
mod settings;
mod socket;

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{Method, StatusCode};
use stoplog_api::{
    Activation, ContentRange, DynamicProperties, FlowFile, LogLevel, ProcessError, ProcessSession,
    Processor, ProcessorDescriptor, Properties, Transit,
};
use stoplog_kit::{Context, Escaped, Value, is_input_fault, relationships, uuid};
use url::Url;

use self::body::ReadFailure;
use self::client::{Client, Fault, Response, Timeouts};
use self::request::{Plan, Template, evaluate, has_body};
use self::settings as property;
use crate::{SslContext, headers};

const ORIGINAL: &str = "Original";
const RESPONSE: &str = "Response";
const RETRY: &str = "Retry";
const NO_RETRY: &str = "No Retry";
const FAILURE: &str = "Failure";
const EXCEPTION_CLASS: &str = "invokehttp.java.exception.class";
const EXCEPTION_MESSAGE: &str = "invokehttp.java.exception.message";
const MOST_REDIRECTS: usize = 20;

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let added =
        DynamicProperties::new("A header or, named `post:form:NAME`, a field of a multipart form.");
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.InvokeHTTP",
        description: "Sends an HTTP request for each FlowFile or, if nothing feeds it, on its schedule.",
        properties: Properties {
            declared: property::PROPERTIES,
            dynamic: Some(DynamicProperties { may_be_sensitive: true, ..added }),
        },
        relationships: |_| {
            relationships(&[
                (ORIGINAL, "The FlowFile, after a status of 2xx."),
                (RESPONSE, "The response to it."),
                (RETRY, "The FlowFile, penalized, after a status of 5xx."),
                (NO_RETRY, "The FlowFile, after any other status."),
                (FAILURE, "The FlowFile, penalized, if there is no whole response."),
            ])
        },
        activation: Activation::InputOrSchedule,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(InvokeHttp::start(Context(context))?))),
    }
}

struct InvokeHttp {
    context: Context,
    template: Template,
    client: Client,
    body_attribute: Option<Value>,
    body_attribute_size: u64,
    header_prefix: Option<Value>,
    ignores_body: bool,
    always_responds: bool,
    names_by_path: bool,
    copies_headers: bool,
    follows_redirects: bool,
    penalizes: bool,
}

enum Failure {
    Request(Fault),
    Node(ProcessError),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Request(fault)
    }
}

impl From<ProcessError> for Failure {
    fn from(error: ProcessError) -> Self {
        match is_input_fault(&error) {
            true => Fault::new("java.lang.IllegalArgumentException", error).into(),
            false => Self::Node(error),
        }
    }
}

type Attributes = Vec<(String, String)>;

/// All that a request has brought, before any FlowFile is changed.
struct Outcome {
    status: StatusCode,
    /// The URL without its query, which may hold a key.
    transit: String,
    has_sent: bool,
    of_request: Attributes,
    /// The response's FlowFile, if it is to have one.
    response: Option<(Attributes, Option<ContentRange>)>,
}

fn set(
    session: &mut dyn ProcessSession,
    flowfile: &mut FlowFile,
    attributes: &Attributes,
) -> Result<(), ProcessError> {
    let changes = attributes.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
    let earlier_failure = [(EXCEPTION_CLASS, None), (EXCEPTION_MESSAGE, None)];
    session.change_attributes(flowfile, &changes.chain(earlier_failure).collect::<Vec<_>>())
}

fn header_attributes(response: &Response<'_>) -> Attributes {
    let all = &response.head.headers;
    let joined = |name| {
        all.get_all(name)
            .iter()
            .map(|it| String::from_utf8_lossy(it.as_bytes()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let spelt = all.keys().map(|name| {
        (headers::spelling(&response.raw_head, name.as_str()).to_owned(), joined(name))
    });
    spelt
        .chain(response.subject.clone().map(|name| ("invokehttp.remote.dn".to_owned(), name)))
        .collect()
}

fn decode<'a>(body: &'a [u8], media_type: Option<&str>) -> Cow<'a, str> {
    let name = media_type.and_then(|it| headers::parameter(it, "charset"));
    name.and_then(|name| Encoding::for_label(name.as_bytes())).unwrap_or(UTF_8).decode(body).0
}

fn not_read(error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|other| Fault::io(&other)).into()
}

impl InvokeHttp {
    fn start(context: Context) -> Result<Self, ProcessError> {
        // Zero stands for no limit.
        let period = |name| {
            let millis = context.millis(name)?.filter(|millis| *millis > 0);
            Ok::<_, ProcessError>(Duration::from_millis(millis.unwrap_or(u32::MAX.into())))
        };
        let timeouts = Timeouts {
            connect: period(property::CONNECT_TIMEOUT.name)?,
            read: period(property::READ_TIMEOUT.name)?,
            write: period(property::WRITE_TIMEOUT.name)?,
            idle: period(property::IDLE_TIMEOUT.name)?,
        };
        let ssl = SslContext::of(&*context)?.unwrap_or_default();
        Ok(Self {
            template: Template::of(&context)?,
            client: Client::new(ssl, timeouts, context.get(property::IDLE_CONNECTIONS.name)?),
            body_attribute: context
                .property(property::BODY_ATTRIBUTE.name)
                .filter(|it| it.constant() != Some("")),
            body_attribute_size: context.get(property::BODY_ATTRIBUTE_SIZE.name)?,
            header_prefix: context.property(property::HEADER_PREFIX.name),
            ignores_body: context.get(property::IGNORES_BODY.name)?,
            always_responds: context.get(property::ALWAYS_RESPONDS.name)?,
            names_by_path: context.is(property::NAMING.name, "URL_PATH"),
            copies_headers: context.get(property::COPIES_HEADERS.name)?,
            follows_redirects: context.get(property::REDIRECTS.name)?,
            penalizes: context.get(property::PENALIZES.name)?,
            context,
        })
    }

    fn send(
        &self,
        session: &mut dyn ProcessSession,
        plan: &mut Plan<'_>,
    ) -> Result<Response<'_>, Failure> {
        let unread = ReadFailure::default();
        let check_content =
            || unread.lock().take().map_or(Ok(()), |it| Err(Failure::Node(it.into())));
        for _ in 0..=MOST_REDIRECTS {
            let sent = self.client.send(&plan.url, || {
                check_content().and_then(|()| Ok(plan.request(session, &unread)?))
            });
            let response = check_content().and(sent)?;
            if !self.follows_redirects
                || !plan.redirect(response.head.status, &response.head.headers)
            {
                return Ok(response);
            }
        }
        Err(Fault::new(
            "java.net.ProtocolException",
            format!("more than {MOST_REDIRECTS} redirects"),
        )
        .into())
    }

    /// Reads the first `kept` bytes of the body for an attribute, and all of it if it is `stored`.
    fn download(
        &self,
        session: &mut dyn ProcessSession,
        body: &mut dyn BufRead,
        (kept, is_stored): (u64, bool),
    ) -> Result<(Vec<u8>, Option<ContentRange>), Failure> {
        let (mut start, limits) = (Vec::new(), self.context.size_limits());
        body.take(kept.min(limits.attributes)).read_to_end(&mut start).map_err(not_read)?;
        if !is_stored {
            // Finding that nothing is left lets the connection be kept.
            let _ = body.fill_buf();
            return Ok((start, None));
        }
        let (mut writer, mut size) = (session.new_content()?, start.len() as u64);
        writer.write_all(&start).map_err(ProcessError::from)?;
        while let block @ [_, ..] = body.fill_buf().map_err(not_read)? {
            let length = block.len();
            size += length as u64;
            limits.check_sizes(0, 0, size).map_err(|it| Fault::io(&it))?;
            writer.write_all(block).map_err(ProcessError::from)?;
            body.consume(length);
        }
        Ok((start, writer.finish()?))
    }

    fn exchange(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: Option<&FlowFile>,
    ) -> Result<Outcome, Failure> {
        let (mut plan, began) = (self.template.plan(flowfile)?, Instant::now());
        let (url, method) = (plan.url.clone(), plan.method.clone());
        let body_attribute = evaluate(self.body_attribute.as_ref(), flowfile)?;
        let prefix = evaluate(self.header_prefix.as_ref(), flowfile)?.unwrap_or_default();
        let mut response = self.send(session, &mut plan)?;
        let (status, head) = (response.head.status, &mut response.head);
        let reason = head
            .extensions
            .get::<hyper::ext::ReasonPhrase>()
            .map(|it| String::from_utf8_lossy(it.as_bytes()));
        let about = [
            ("invokehttp.status.code", status.as_str()),
            (
                "invokehttp.status.message",
                reason.as_deref().or(status.canonical_reason()).unwrap_or_default(),
            ),
            ("invokehttp.request.url", url.as_str()),
            ("invokehttp.request.duration", &began.elapsed().as_millis().to_string()),
            ("invokehttp.response.url", plan.url.as_str()),
            ("invokehttp.tx.id", &::uuid::Uuid::new_v4().to_string()),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let is_gzip = head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let inflates = plan.inflates
            && is_gzip
            && !self.ignores_body
            && !response.body.fill_buf().map_err(not_read)?.is_empty();
        if inflates {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        let media_type = head
            .headers
            .get(CONTENT_TYPE)
            .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
        let mut of_response = header_attributes(&response);

        let is_in_attribute = self.body_attribute.is_some();
        let is_kept =
            flowfile.is_some() && (is_in_attribute || !status.is_success()) && !self.ignores_body;
        let is_stored = self.always_responds || status.is_success() && !is_in_attribute;
        let wanted =
            (if is_kept { self.body_attribute_size } else { 0 }, is_stored && !self.ignores_body);
        let (start, content) = match inflates {
            true => self.download(
                session,
                &mut BufReader::with_capacity(
                    1 << 16,
                    flate2::bufread::MultiGzDecoder::new(&mut response.body),
                ),
                wanted,
            )?,
            false => self.download(session, &mut response.body, wanted)?,
        };
        if status.is_success() {
            response.body.finish_request()?;
        }
        response.body.release();

        let copied = of_response.iter().filter(|_| self.copies_headers);
        let mut of_request: Attributes = copied
            .map(|(name, value)| (format!("{}{name}", prefix.trim()), value.clone()))
            .collect();
        of_request.extend(about.iter().cloned());
        if is_kept {
            let name = body_attribute.as_deref().unwrap_or("invokehttp.response.body");
            let text = decode(&start, media_type.as_deref());
            // A refusal may quote the key that it refuses.
            let text = if status.is_success() { text.into() } else { self.context.redact(&text) };
            of_request.push((name.to_owned(), text));
        }
        of_response.extend(about);
        of_response.extend(media_type.map(|it| (FlowFile::MIME_TYPE.to_owned(), it)));
        let name = last_segment(&url).filter(|_| self.names_by_path && method == Method::GET);
        of_response.extend(name.map(|name| (FlowFile::FILENAME.to_owned(), name.to_owned())));
        Ok(Outcome {
            status,
            transit: url[..url::Position::AfterPath].to_owned(),
            has_sent: has_body(&method),
            of_request,
            response: is_stored.then_some((of_response, content)),
        })
    }

    fn deliver(
        &self,
        session: &mut dyn ProcessSession,
        request: Option<FlowFile>,
        outcome: Outcome,
    ) -> Result<(), ProcessError> {
        let Outcome { status, transit, has_sent, of_request, response } = outcome;
        if let Some((attributes, content)) = response {
            let (mut flowfile, step) = match &request {
                Some(parent) => (session.create_child(parent)?, Transit::Fetch),
                None => (session.create(&[])?, Transit::Receive),
            };
            set(session, &mut flowfile, &attributes)?;
            session.set_content(&mut flowfile, content)?;
            session.report(&flowfile, step, &transit);
            session.transfer(flowfile, RESPONSE)?;
        }
        let Some(mut flowfile) = request else {
            if !status.is_success() {
                self.context.log(LogLevel::Warn, &format_args!("{transit} answered {status}"));
                self.context.yield_now();
            }
            return Ok(());
        };
        set(session, &mut flowfile, &of_request)?;
        if has_sent {
            session.report(&flowfile, Transit::Send, &transit);
        }
        let (relationship, is_penalized) = match status {
            _ if status.is_success() => (ORIGINAL, false),
            _ if status.is_server_error() => (RETRY, true),
            _ => (NO_RETRY, self.penalizes),
        };
        if is_penalized {
            session.penalize(&mut flowfile);
        }
        session.transfer(flowfile, relationship)
    }
}

fn last_segment(url: &Url) -> Option<&str> {
    url.path_segments()?.rfind(|segment| !segment.is_empty())
}

impl Processor for InvokeHttp {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let mut request = session.get()?;
        let is_on_schedule = request.is_none();
        if is_on_schedule && self.context.is_fed() {
            return Ok(());
        } else if is_on_schedule && has_body(&self.template.method(None)?) {
            return Err(ProcessError::property(
                property::METHOD.name,
                "it needs FlowFiles to send",
            ));
        } else if is_on_schedule && self.body_attribute.is_some() {
            request = Some(session.create(&[])?);
        }
        let Fault { class, message } = match self.exchange(session, request.as_ref()) {
            Ok(outcome) => return self.deliver(session, request, outcome),
            Err(Failure::Node(error)) => return Err(error),
            Err(Failure::Request(fault)) => fault,
        };
        let message = self.context.redact(&message);
        if is_on_schedule {
            self.context.yield_now();
        }
        let Some(mut flowfile) = request else {
            self.context
                .log(LogLevel::Error, &format_args!("the request failed: {}", Escaped(message)));
            return Ok(());
        };
        let line =
            format_args!("FlowFile {} goes to {FAILURE}: {}", uuid(&flowfile), Escaped(&message));
        self.context.log(LogLevel::Error, &line);
        session.change_attributes(
            &mut flowfile,
            &[(EXCEPTION_CLASS, Some(class)), (EXCEPTION_MESSAGE, Some(&message))],
        )?;
        session.penalize(&mut flowfile);
        session.transfer(flowfile, FAILURE)
    }
}
