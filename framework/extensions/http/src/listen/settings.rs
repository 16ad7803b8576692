//! ListenHTTP's properties, some of which HandleHttpRequest has too.

use std::sync::Arc;

use axum::http::StatusCode;
use stoplog_api::PropertyKind::{self, Integer, Regex, Text, Unsupported};
use stoplog_api::{ComponentContext, DataSize, ProcessError, PropertyDescriptor as Property};
use stoplog_expression::JavaRegex;
use stoplog_kit::property::{choice, with_default, without_effect};
use tokio_rustls::TlsAcceptor;

use super::multipart;
use crate::tls::Names;
use crate::{ClientCertificates, SslContext};

pub(super) const PORT: &str = "Listening Port";
pub(super) const HEALTH_PORT: &str = "Listening Port for Health Check Requests";
pub(super) const HEADERS: &str = "HTTP Headers for Attributes";
pub(super) const HEAD_SIZE: &str = "Request Header Maximum Size";
const THREADS: &str = "Maximum Thread Pool Size";
const BASE_PATH: &str = "Base Path";
const RETURN_CODE: &str = "Return Code";

const NO_RECORDS: PropertyKind = Unsupported("ListenHTTP stores bodies as they are");

pub(super) const HEAD: Property = with_default(
    HEAD_SIZE,
    PropertyKind::DataSize,
    "8 KB",
    "The most for request line and headers.",
);
pub(super) const PROTOCOLS: Property =
    choice("HTTP Protocols", &["HTTP_1_1", "H2_HTTP_1_1"], "No effect: only HTTP/1.1 is offered.");
pub(super) const FORM_SIZE: Property = with_default(
    multipart::MAX_SIZE,
    PropertyKind::DataSize,
    "1 MB",
    "The largest multipart form.",
)
.formerly(&["multipart-request-max-size"]);
pub(super) const FORM_BUFFER: Property =
    without_effect("Multipart Read Buffer Size", "No effect: parts are streamed.")
        .formerly(&["multipart-read-buffer-size"]);
const CLIENTS: Property = choice(
    "Client Authentication",
    &["AUTO", "WANT", "REQUIRED", "NONE"],
    "Whether senders need a certificate. With `AUTO` they do if there is a truststore.",
)
.formerly(&["client-authentication"]);
const ANYONE: &str = ".*";
const SUBJECTS: Property =
    with_default("Authorized Subject DN Pattern", Regex, ANYONE, "The senders that may post.")
        .formerly(&["Authorized DN Pattern"]);
const ISSUERS: Property = with_default(
    "Authorized Issuer DN Pattern",
    Regex,
    ANYONE,
    "The issuers of their certificates.",
)
.formerly(&["authorized-issuer-dn-pattern"]);

pub(super) const PROPERTIES: &[Property] = &[
    Property::new(BASE_PATH, Text, "The path to post to.").default("contentListener").expressions(),
    Property::new(PORT, Integer(0, 65_535), "The port; 0 takes any free one.")
        .required()
        .expressions(),
    Property::new(HEALTH_PORT, Integer(0, 65_535), "A port that answers only the health check.")
        .formerly(&["health-check-port"])
        .expressions(),
    Property::new(HEADERS, Regex, "Headers whose whole name matches become attributes.")
        .formerly(&["HTTP Headers to receive as Attributes (Regex)"]),
    HEAD,
    Property::new(RETURN_CODE, Integer(200, 599), "The status once the data is safe.")
        .default("200"),
    Property::new(THREADS, Integer(8, 1000), "The most bodies that are streamed at once.")
        .required()
        .default("200")
        .formerly(&["max-thread-pool-size"]),
    SslContext::PROPERTY,
    PROTOCOLS,
    CLIENTS,
    SUBJECTS,
    ISSUERS,
    FORM_SIZE,
    FORM_BUFFER,
    without_effect("Max Unconfirmed Flowfile Time", "No effect: nothing waits for confirmation."),
    Property::new("Record Reader", NO_RECORDS, "Parses bodies.").formerly(&["record-reader"]),
    Property::new("Record Writer", NO_RECORDS, "Writes their records.")
        .formerly(&["record-writer"]),
    Property::new(
        "Max Data to Receive per Second",
        Unsupported("there is no rate limit; back pressure slows senders down"),
        "The rate limit of NiFi 1.",
    ),
];

pub(super) struct HeaderPattern {
    pub(super) exact: JavaRegex,
    pub(super) any_case: JavaRegex,
}

pub(super) struct Settings {
    /// Where to bind, if not where the node says.
    pub(super) host: Option<String>,
    pub(super) port: u16,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) health_tls: Option<TlsAcceptor>,
    /// The patterns for a sender's subject and issuer, if not everyone may post.
    pub(super) authorized: Option<[JavaRegex; 2]>,
    pub(super) form_size: u64,
    pub(super) health_port: Option<u16>,
    /// With its leading slash.
    pub(super) path: String,
    pub(super) headers: Option<HeaderPattern>,
    pub(super) head_size: usize,
    pub(super) return_code: StatusCode,
    pub(super) threads: usize,
    pub(super) threads_property: &'static str,
}

fn acceptor(
    ssl: &Option<SslContext>,
    clients: ClientCertificates,
) -> Result<Option<TlsAcceptor>, ProcessError> {
    ssl.as_ref().map(|ssl| Ok(Arc::new(ssl.server(clients)?).into())).transpose()
}

impl Settings {
    pub(super) fn of_any_listener(
        context: &dyn ComponentContext,
        threads_property: &'static str,
        clients: ClientCertificates,
    ) -> Result<Self, ProcessError> {
        let ssl = SslContext::of(context)?;
        if ssl.is_none() && clients == ClientCertificates::Required {
            return Err(ProcessError::property(CLIENTS.name, "it needs an SSL context service"));
        }
        let size = |name| context.parse_required(name).map(DataSize::bytes);
        Ok(Self {
            host: None,
            port: context.parse_required(PORT)?,
            tls: acceptor(&ssl, clients)?,
            health_tls: acceptor(&ssl, ClientCertificates::Ignored)?,
            authorized: None,
            form_size: size(FORM_SIZE.name)?,
            health_port: None,
            path: "/".to_owned(),
            headers: None,
            head_size: usize::try_from(size(HEAD_SIZE)?).unwrap_or(usize::MAX),
            return_code: StatusCode::OK,
            threads: context.parse_required(threads_property)?,
            threads_property,
        })
    }

    pub(super) fn read(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let ssl = SslContext::of(context)?;
        let clients = match context.parse_required::<String>(CLIENTS.name)?.as_str() {
            "REQUIRED" => ClientCertificates::Required,
            "AUTO" if ssl.as_ref().is_some_and(SslContext::has_truststore) => {
                ClientCertificates::Required
            }
            "WANT" if ssl.is_some() => ClientCertificates::Wanted,
            _ => ClientCertificates::Ignored,
        };
        let patterns: [JavaRegex; 2] =
            [context.parse_required(SUBJECTS.name)?, context.parse_required(ISSUERS.name)?];
        let authorized = Some(patterns).filter(|both| both.iter().any(|it| it.as_str() != ANYONE));
        if authorized.is_some() && clients == ClientCertificates::Ignored {
            return Err(ProcessError::property(
                CLIENTS.name,
                "a DN pattern needs senders' certificates",
            ));
        }
        let (port, health_port) =
            (context.parse_required::<u16>(PORT)?, context.parse(HEALTH_PORT)?);
        if port != 0 && health_port == Some(port) {
            return Err(ProcessError::property(HEALTH_PORT, format!("it is the same as '{PORT}'")));
        }
        let base = context.parse::<String>(BASE_PATH)?.unwrap_or_default();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~!$&'()*+,;=:@%".contains(c);
        if let Some(odd) = base.chars().find(|c| !is_plain(*c)) {
            let reason = format!("{odd:?} must be percent-encoded, as senders will write it");
            return Err(ProcessError::property(BASE_PATH, reason));
        }
        let headers = context.parse::<JavaRegex>(HEADERS)?.map(|exact| {
            let any_case = JavaRegex::new(&format!("(?i){}", exact.as_str()));
            any_case.map(|any_case| HeaderPattern { exact, any_case })
        });
        Ok(Self {
            authorized,
            health_port,
            path: format!("/{}", base.trim_matches('/')),
            headers: headers.transpose().map_err(|cause| ProcessError::property(HEADERS, cause))?,
            return_code: context.parse_required(RETURN_CODE)?,
            ..Self::of_any_listener(context, THREADS, clients)?
        })
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Once a pattern is set, a sender without a certificate may not post.
    pub(super) fn authorizes(&self, certificate: Option<&Names>) -> bool {
        self.authorized.as_ref().is_none_or(|[subjects, issuers]| {
            let matches = |pattern: &JavaRegex, name| pattern.matches(name).unwrap_or(false);
            certificate
                .is_some_and(|it| matches(subjects, &it.subject) && matches(issuers, &it.issuer))
        })
    }

    pub(super) fn health_path(&self) -> String {
        format!("{}/healthcheck", self.path.trim_end_matches('/'))
    }
}
