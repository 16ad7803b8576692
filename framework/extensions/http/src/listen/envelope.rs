//! What a request's head says about its body, and the attributes that it gives.

use std::sync::Arc;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use stoplog_api::{FlowFile, ProcessError, ProcessSession, TooLarge, Transit, package};

use super::SUCCESS;
use super::intake::Intake;
use super::refusal::Refusal;
use super::settings::{HEADERS, HeaderPattern};
use super::wire::Peer;

const UUID_LENGTH: usize = 36;
const FILENAME: HeaderName = HeaderName::from_static(FlowFile::FILENAME);
/// How NiFi's PostHTTP says that the body is compressed.
const GZIPPED: HeaderName = HeaderName::from_static("flowfile-gzipped");

pub(super) struct Envelope {
    pub(super) is_package: bool,
    pub(super) is_gzip: bool,
    /// That of a multipart form.
    pub(super) boundary: Option<String>,
    peer: Arc<Peer>,
    filename: Option<String>,
    headers: Vec<(String, String)>,
    /// How many attributes a FlowFile gets from this request alone, and their bytes.
    weight: (u64, u64),
}

fn text<'a>(name: &str, value: &'a HeaderValue) -> Result<&'a str, Refusal> {
    let text = str::from_utf8(value.as_bytes());
    text.map_err(|_| Refusal::malformed(format_args!("the header '{name}' is not UTF-8")))
}

fn says(headers: &HeaderMap, name: HeaderName, words: &[&str]) -> bool {
    let is =
        |value: &HeaderValue, word: &str| value.as_bytes().eq_ignore_ascii_case(word.as_bytes());
    headers.get(name).is_some_and(|value| words.iter().any(|word| is(value, word)))
}

fn is_package(headers: &HeaderMap) -> Result<bool, Refusal> {
    let value = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let media_type = value.split(|byte| *byte == b';').next().unwrap_or_default().trim_ascii();
    let is = |name: &str| media_type.eq_ignore_ascii_case(name.as_bytes());
    if ["application/flowfile", "application/flowfile-v1", "application/flowfile-v2"]
        .into_iter()
        .any(is)
    {
        let reason = "of NiFi's packages, only application/flowfile-v3 is supported";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    Ok(is(package::MEDIA_TYPE))
}

/// The attribute's name, if the header is wanted. It is spelt as it was sent, unless only its
/// lower case is what the flow asked for.
fn attribute_name(
    pattern: &HeaderPattern,
    lower: &str,
    peer: &Peer,
) -> Result<Option<String>, Refusal> {
    let gave_up = |cause| Refusal::malformed(format_args!("'{HEADERS}' on '{lower}': {cause}"));
    let is_exact = |name: &str| pattern.exact.matches(name).map_err(gave_up);
    if lower == FlowFile::UUID || !pattern.any_case.matches(lower).map_err(gave_up)? {
        return Ok(None);
    }
    let sent = peer.spelling(lower);
    let is_lowered = sent != lower && !is_exact(&sent)? && is_exact(lower)?;
    Ok(Some(if is_lowered { lower.to_owned() } else { sent }))
}

impl Envelope {
    pub(super) fn read(
        intake: &Intake,
        peer: Arc<Peer>,
        headers: &HeaderMap,
    ) -> Result<Self, Refusal> {
        if !intake.settings.authorizes(peer.certificate.as_ref()) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the sender has no authorized certificate",
            ));
        }
        let filename = headers.get(FILENAME).filter(|name| !name.is_empty());
        let mut envelope = Self {
            is_package: is_package(headers)?,
            is_gzip: says(headers, CONTENT_ENCODING, &["gzip", "x-gzip"])
                || says(headers, GZIPPED, &["true"]),
            boundary: super::multipart::boundary(headers)?,
            filename: filename
                .map(|name| text(FlowFile::FILENAME, name))
                .transpose()?
                .map(Into::into),
            headers: Vec::new(),
            weight: (0, 0),
            peer,
        };
        if let Some(pattern) = &intake.settings.headers {
            for name in headers.keys() {
                if let Some(attribute) = attribute_name(pattern, name.as_str(), &envelope.peer)? {
                    let first = text(name.as_str(), &headers[name])?;
                    envelope.headers.push((attribute, first.to_owned()));
                }
            }
        }
        envelope.weight = envelope.weigh(intake);
        match envelope.judge(intake, 0) {
            // A package may bring a shorter filename and path, so it is judged record by record.
            Err(cause) if !envelope.is_package => {
                Err(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, cause))
            }
            _ => Ok(envelope),
        }
    }

    /// The attributes that hold over any in a package.
    fn attributes<'a>(&'a self, intake: &'a Intake) -> impl Iterator<Item = (&'a str, &'a str)> {
        let certificate = self.peer.certificate.as_ref();
        let own = [
            ("restlistener.remote.issuer.dn", certificate.map_or("none", |it| &it.issuer)),
            ("restlistener.remote.source.host", &self.peer.host),
            ("restlistener.remote.user.dn", certificate.map_or("none", |it| &it.subject)),
            ("restlistener.request.uri", &intake.settings.path),
        ];
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        headers.filter(move |header| own.iter().all(|own| own.0 != header.0)).chain(own)
    }

    fn weigh(&self, intake: &Intake) -> (u64, u64) {
        let filename = self.filename.as_ref().map_or(UUID_LENGTH, String::len);
        let defaults =
            [(FlowFile::UUID, UUID_LENGTH), (FlowFile::PATH, 2), (FlowFile::FILENAME, filename)];
        (defaults.into_iter().filter(|(name, _)| self.headers.iter().all(|set| set.0 != *name)))
            .chain(self.attributes(intake).map(|(name, value)| (name, value.len())))
            .fold((0, 0), |sum, (name, length)| (sum.0 + 1, sum.1 + (name.len() + length) as u64))
    }

    /// Judges the FlowFile that `content` bytes would make, before there is one.
    pub(super) fn judge(&self, intake: &Intake, content: u64) -> Result<(), TooLarge> {
        intake.sizes().check_sizes(self.weight.0, self.weight.1, content)
    }

    pub(super) fn create<'a>(
        &'a self,
        intake: &'a Intake,
        session: &mut dyn ProcessSession,
        packaged: Vec<(&'a str, &'a str)>,
    ) -> Result<FlowFile, ProcessError> {
        let mut attributes = packaged;
        attributes.retain(|(name, value)| match *name {
            FlowFile::UUID => false,
            FlowFile::FILENAME => !value.trim().is_empty(),
            _ => true,
        });
        attributes.reserve(self.weight.0 as usize);
        if let Some(filename) = &self.filename {
            attributes.insert(0, (FlowFile::FILENAME, filename));
        }
        attributes.extend(self.attributes(intake));
        session.create(&attributes)
    }
}

pub(super) fn deliver(
    intake: &Intake,
    session: &mut dyn ProcessSession,
    flowfile: FlowFile,
) -> Result<(), ProcessError> {
    session.report(&flowfile, Transit::Receive, &intake.url);
    session.transfer(flowfile, SUCCESS)
}
