//! HandleHttpRequest.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::{Frame, SizeHint};
use percent_encoding::percent_decode_str;
use stoplog_api::PropertyKind::{Integer, Regex, Text, Unsupported};
use stoplog_api::{
    Activation, ProcessError, ProcessSession, Processor, ProcessorDescriptor, Properties,
    PropertyDescriptor as Property, RelationshipDescriptor, Transit,
};
use stoplog_kit::property::{choice, flag, with_default, without_effect};
use stoplog_kit::{Context, Pattern};
use tokio::sync::{mpsc, oneshot};

use super::IDENTIFIER;
use super::attributes::Attributes;
use super::map::{self, Answer, ContextMap};
use crate::listen::body::{BodyReader, PacedBody};
use crate::listen::committer::{self, Counter, Submission};
use crate::listen::intake::{Intake, Receipt};
use crate::listen::multipart::{self, Form};
use crate::listen::refusal::Refusal;
use crate::listen::settings::{self, Settings};
use crate::listen::upload::{Filler, commit};
use crate::listen::wire::Peer;
use crate::listen::{Listener, SUCCESS};
use crate::{ClientCertificates, ListenLimits, SslContext};

/// The largest form whose parameters are read.
const LARGEST_FORM: u64 = 200_000;

const HOSTNAME: Property =
    Property::new("Hostname", Text, "Where to bind, if not on `stoplog.listen.host`.");
const PATHS: Property = Property::new("Allowed Paths", Regex, "Any other path gets a 404.");
const METHODS: [Property; 6] = [
    flag("Allow GET", true, "Whether GET is taken."),
    flag("Allow POST", true, "Whether POST is taken."),
    flag("Allow PUT", true, "Whether PUT is taken."),
    flag("Allow DELETE", true, "Whether DELETE is taken."),
    flag("Allow HEAD", false, "Whether HEAD is taken."),
    flag("Allow OPTIONS", false, "Whether OPTIONS is taken."),
];
const MORE_METHODS: Property =
    Property::new("Additional HTTP Methods", Text, "More methods, with commas between.");
const PARAMETERS: Property = Property::new(
    "Parameters to Attributes",
    Text,
    "Names in the query or a form, with commas between, for `http.param.NAME`.",
)
.formerly(&["parameters-to-attributes"]);
const THREADS: Property = with_default(
    "Maximum Threads",
    Integer(1, 1000),
    "200",
    "The most bodies that are stored at once.",
);
const CLIENTS: Property = choice(
    "Client Authentication",
    &["No Authentication", "Want Authentication", "Need Authentication"],
    "Whether clients are asked for a certificate, and whether they need one.",
);

const PROPERTIES: &[Property] = &[
    with_default(settings::PORT, Integer(0, 65_535), "80", "The port; 0 takes any free one.")
        .expressions(),
    HOSTNAME,
    map::PROPERTY,
    SslContext::PROPERTY,
    CLIENTS,
    settings::PROTOCOLS,
    PATHS,
    METHODS[0],
    METHODS[1],
    METHODS[2],
    METHODS[3],
    METHODS[4],
    METHODS[5],
    MORE_METHODS,
    PARAMETERS,
    THREADS,
    settings::HEAD,
    settings::FORM_SIZE,
    settings::FORM_BUFFER,
    without_effect("Container Queue Size", "No effect: requests are stored as they come.")
        .formerly(&["container-queue-size"]),
    Property::new(
        "Default URL Character Set",
        Unsupported("URLs are always UTF-8"),
        "The encoding of URLs.",
    )
    .default("UTF-8"),
];

pub(crate) fn descriptor(limits: ListenLimits) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.HandleHttpRequest",
        description: "Makes a FlowFile of each HTTP request, which waits for HandleHttpResponse.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| {
            vec![RelationshipDescriptor::new(SUCCESS, "Each request, or each part of a form.")]
        },
        activation: Activation::Listen,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| start(&Context(context), limits)),
    }
}

fn start(context: &Context, limits: ListenLimits) -> Result<Box<dyn Processor>, ProcessError> {
    let list = |property: &Property| {
        let text = context.optional::<String>(property.name)?.unwrap_or_default();
        Ok::<Vec<_>, ProcessError>(
            text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect(),
        )
    };
    let allowed = METHODS
        .iter()
        .filter(|it| context.is(it.name, "true"))
        .map(|it| it.name["Allow ".len()..].to_owned());
    let methods = allowed.chain(list(&MORE_METHODS)?.iter().map(|it| it.to_uppercase())).collect();
    let clients = match context.get::<String>(CLIENTS.name)?.as_str() {
        "Want Authentication" => ClientCertificates::Wanted,
        "Need Authentication" => ClientCertificates::Required,
        _ => ClientCertificates::Ignored,
    };
    let settings = Settings {
        host: context.optional::<String>(HOSTNAME.name)?.filter(|it| !it.is_empty()),
        ..Settings::of_any_listener(&**context, THREADS.name, clients)?
    };
    let (map, paths, parameters) =
        (ContextMap::of(&**context)?, Pattern::of(&**context, PATHS.name)?, list(&PARAMETERS)?);
    Listener::start(context.0.clone(), settings, limits, |intake, running| {
        let committer = committer::start(intake, running)?;
        let handler =
            Handler { intake: intake.clone(), map, methods, paths, parameters, committer };
        Ok((Router::new().fallback(handle).with_state(Arc::new(handler)), None))
    })
}

struct Handler {
    intake: Arc<Intake>,
    map: ContextMap,
    methods: Vec<String>,
    paths: Option<Pattern>,
    parameters: Vec<String>,
    committer: Counter<Attributes>,
}

/// What a request's head says about its body.
struct Arrival {
    attributes: Attributes,
    query: String,
    boundary: Option<String>,
    is_form: bool,
}

impl Handler {
    fn admit(&self, head: &Parts, peer: &Peer, body: &PacedBody) -> Result<Arrival, Refusal> {
        let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
        if !self.methods.iter().any(|method| method == head.method.as_str()) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "the method is not allowed"));
        } else if self.paths.as_ref().is_some_and(|paths| !paths.matches(&path).unwrap_or(false)) {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such path"));
        }
        let boundary = multipart::boundary(&head.headers)?;
        if let Some(length) = body.announced().filter(|_| boundary.is_none()) {
            self.intake.sizes().check_sizes(0, 0, length)?;
        }
        if let Some(reason) = self.intake.context.back_pressure() {
            return Err(Refusal::unavailable(reason));
        }
        let is_form = |it: &HeaderValue| {
            it.as_bytes().to_ascii_lowercase().starts_with(b"application/x-www-form-urlencoded")
        };
        Ok(Arrival {
            attributes: Attributes::of(head, peer, self.intake.settings.scheme())?,
            query: head.uri.query().unwrap_or_default().to_owned(),
            is_form: !self.parameters.is_empty()
                && head.headers.get(CONTENT_TYPE).is_some_and(is_form),
            boundary,
        })
    }

    fn store(&self, mut arrival: Arrival, mut body: BodyReader) -> Result<Receipt, Refusal> {
        let mut form = Vec::new();
        if arrival.is_form
            && body
                .by_ref()
                .take(LARGEST_FORM + 1)
                .read_to_end(&mut form)
                .map_err(Refusal::not_read)? as u64
                > LARGEST_FORM
        {
            let message = format!(
                "the form is over the limit of {LARGEST_FORM} bytes for '{}'",
                PARAMETERS.name
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        let text =
            str::from_utf8(&form).map_err(|_| Refusal::malformed("the form is not UTF-8"))?;
        arrival
            .attributes
            .add_parameters(&format!("{}&{text}", arrival.query), &self.parameters)?;

        let (intake, attributes) = (&*self.intake, arrival.attributes.pairs());
        let (session, mut filler) = (&mut *intake.context.new_session(), Filler::new(intake));
        let mut take = |session: &mut dyn ProcessSession, content: &mut dyn Read| {
            let flowfile = session.create(&attributes)?;
            filler.fill(session, flowfile, content)
        };
        let flowfiles = match &arrival.boundary {
            Some(boundary) => Form::new(body, boundary, intake.settings.form_size)
                .flowfiles(session, |session, part| take(session, part))?,
            None => vec![take(session, &mut form.as_slice().chain(body))?],
        };
        for flowfile in flowfiles {
            session.report(&flowfile, Transit::Receive, &intake.url);
            session.transfer(flowfile, SUCCESS)?;
        }
        commit(session)
    }

    /// A small plain body shares a commit with others. Any other gets a thread.
    async fn submit(
        self: &Arc<Self>,
        mut arrival: Arrival,
        mut body: PacedBody,
    ) -> Result<Receipt, Refusal> {
        if body.is_known_small() && !arrival.is_form && arrival.boundary.is_none() {
            body.gather(&self.intake, |_| Ok(())).await?;
            arrival.attributes.add_parameters(&arrival.query, &self.parameters)?;
            let (reply, receipt) = oneshot::channel();
            let submission =
                Submission { envelope: arrival.attributes, content: body.arrived, reply };
            return self.committer.submit(submission).await.map(|()| receipt);
        }
        // Each part of a form has a copy of the request's attributes, so few may be open at once.
        let Intake { packages, uploads, .. } = &*self.intake;
        let lane = if arrival.boundary.is_some() { packages } else { uploads };
        let (this, place) = (self.clone(), self.intake.enter(lane).await?);
        let stored = tokio::task::spawn_blocking(move || {
            let _place = place;
            this.store(arrival, BodyReader { body, intake: this.intake.clone() })
        });
        stored.await.map_err(|cause| Refusal::not_stored(&cause))?
    }

    async fn exchange(
        self: &Arc<Self>,
        mut arrival: Arrival,
        body: PacedBody,
    ) -> Result<Answer, Refusal> {
        let mut ticket = self.map.enter()?;
        arrival.attributes.put(&[IDENTIFIER], &[&ticket.identifier]);
        let receipt = self.submit(arrival, body).await?;
        // The flow's answer may say "received", so it too must wait until that is safe.
        receipt.await.map_err(|cause| Refusal::not_stored(&cause))??;
        let (limit, setting) = (self.map.expiration, map::EXPIRATION.name);
        let answer = self.intake.within(limit, &mut ticket.answer).await?.and_then(Result::ok);
        answer.ok_or_else(|| {
            Refusal::unavailable(format!(
                "the request was taken in, but not answered within {limit:?} ({setting})"
            ))
        })
    }
}

async fn handle(State(handler): State<Arc<Handler>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Some(peer) = head.extensions.remove::<Arc<Peer>>() else {
        return Refusal::stopping().into_response();
    };
    let body = PacedBody::new(&handler.intake, body);
    let is_body_read = body.has_ended;
    let answered = async { handler.exchange(handler.admit(&head, &peer, &body)?, body).await };
    match answered.await {
        Ok(Answer { status, headers, length, start, rest }) => {
            let body = rest.map(|rest| {
                Body::new(Streamed { start: Some(start.clone()), rest, left: length, peer })
            });
            let mut response = Response::new(body.unwrap_or_else(|| start.into()));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            response
        }
        Err(refusal) => {
            let mut response = refusal.answer(&handler.intake, is_body_read);
            let allowed = HeaderValue::try_from(handler.methods.join(", ")).ok();
            let allowed = allowed.filter(|_| response.status() == StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().extend(allowed.map(|methods| (ALLOW, methods)));
            response
        }
    }
}

/// A long answer. If HandleHttpResponse breaks off, so does the connection.
struct Streamed {
    start: Option<Bytes>,
    rest: mpsc::Receiver<Bytes>,
    left: u64,
    peer: Arc<Peer>,
}

impl HttpBody for Streamed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.peer.note_progress();
        let block = match self.start.take() {
            None if self.left == 0 => return Poll::Ready(None),
            None => ready!(self.rest.poll_recv(cx))
                .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?,
            Some(start) => start,
        };
        self.left -= block.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(block))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
