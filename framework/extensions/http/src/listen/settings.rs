//! ListenHTTP's properties.

use axum::http::StatusCode;
use stoplog_api::PropertyKind::{self, Integer, Regex, Text, Unsupported};
use stoplog_api::{ComponentContext, DataSize, ProcessError, PropertyDescriptor as Property};
use stoplog_expression::JavaRegex;

pub(super) const PORT: &str = "Listening Port";
pub(super) const HEALTH_PORT: &str = "Listening Port for Health Check Requests";
pub(super) const HEADERS: &str = "HTTP Headers for Attributes";
pub(super) const HEAD_SIZE: &str = "Request Header Maximum Size";
pub(super) const THREADS: &str = "Maximum Thread Pool Size";
const BASE_PATH: &str = "Base Path";
const RETURN_CODE: &str = "Return Code";

const NO_TLS: PropertyKind = Unsupported("ListenHTTP serves plain HTTP/1.1 only");
const NO_MULTIPART: PropertyKind = Unsupported("ListenHTTP refuses multipart forms");
const NO_RECORDS: PropertyKind = Unsupported("ListenHTTP stores bodies as they are");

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
    Property::new(HEAD_SIZE, PropertyKind::DataSize, "The most for request line and headers.")
        .required()
        .default("8 KB"),
    Property::new(RETURN_CODE, Integer(200, 599), "The status once the data is safe.")
        .default("200"),
    Property::new(THREADS, Integer(8, 1000), "The most bodies that are streamed at once.")
        .required()
        .default("200")
        .formerly(&["max-thread-pool-size"]),
    Property::new("SSL Context Service", NO_TLS, "The keys for HTTPS."),
    Property::new("HTTP Protocols", NO_TLS, "The versions offered over HTTPS.").default("HTTP_1_1"),
    Property::new("Client Authentication", NO_TLS, "Whether senders need a certificate.")
        .default("AUTO")
        .formerly(&["client-authentication"]),
    Property::new("Authorized Subject DN Pattern", NO_TLS, "The senders that may post.")
        .default(".*")
        .formerly(&["Authorized DN Pattern"]),
    Property::new("Authorized Issuer DN Pattern", NO_TLS, "The issuers of their certificates.")
        .default(".*")
        .formerly(&["authorized-issuer-dn-pattern"]),
    Property::new(
        "Max Unconfirmed Flowfile Time",
        Unsupported("ListenHTTP commits at once and holds nothing for confirmation"),
        "How long FlowFiles wait for their sender's confirmation.",
    )
    .default("60 secs"),
    Property::new("Multipart Request Max Size", NO_MULTIPART, "The largest multipart form.")
        .default("1 MB")
        .formerly(&["multipart-request-max-size"]),
    Property::new("Multipart Read Buffer Size", NO_MULTIPART, "The largest part kept in memory.")
        .default("512 KB")
        .formerly(&["multipart-read-buffer-size"]),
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
    pub(super) port: u16,
    pub(super) health_port: Option<u16>,
    /// With its leading slash.
    pub(super) path: String,
    pub(super) headers: Option<HeaderPattern>,
    pub(super) head_size: usize,
    pub(super) return_code: StatusCode,
    pub(super) threads: usize,
}

impl Settings {
    pub(super) fn read(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let (port, health_port) = (context.parse_required(PORT)?, context.parse(HEALTH_PORT)?);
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
        let head_size = context.parse_required::<DataSize>(HEAD_SIZE)?.bytes();
        Ok(Self {
            port,
            health_port,
            path: format!("/{}", base.trim_matches('/')),
            headers: headers.transpose().map_err(|cause| ProcessError::property(HEADERS, cause))?,
            head_size: usize::try_from(head_size).unwrap_or(usize::MAX),
            return_code: context.parse_required(RETURN_CODE)?,
            threads: context.parse_required(THREADS)?,
        })
    }

    pub(super) fn health_path(&self) -> String {
        format!("{}/healthcheck", self.path.trim_end_matches('/'))
    }
}
