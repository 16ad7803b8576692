//! The attributes that HandleHttpRequest makes of a request.

use axum::http::Version;
use axum::http::header::{CONTENT_TYPE, COOKIE, HOST};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use percent_encoding::percent_decode_str;
use stoplog_api::{FlowFile, ProcessError, ProcessSession};

use crate::headers::parameter;
use crate::listen::committer::Head;
use crate::listen::intake::Intake;
use crate::listen::refusal::Refusal;
use crate::listen::wire::Peer;

/// All names and values in one text, and where each of them ends.
pub(super) struct Attributes {
    text: String,
    ends: Vec<(usize, usize)>,
}

fn decode(text: &str) -> Result<String, Refusal> {
    let spaced = text.replace('+', " ");
    let decoded = percent_decode_str(&spaced).decode_utf8();
    decoded.map(Into::into).map_err(|_| Refusal::malformed("a parameter is not UTF-8"))
}

/// The names and values of a query or of a form.
fn parameters(text: &str) -> Result<Vec<(String, String)>, Refusal> {
    let pairs = text
        .split('&')
        .filter(|it| !it.is_empty())
        .map(|it| it.split_once('=').unwrap_or((it, "")));
    pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect()
}

impl Head for Attributes {
    fn flowfile(
        &self,
        _: &Intake,
        session: &mut dyn ProcessSession,
    ) -> Result<FlowFile, ProcessError> {
        session.create(&self.pairs())
    }
}

impl Attributes {
    /// Adds the attribute whose name and value are made of these pieces.
    pub(super) fn put(&mut self, name: &[&str], value: &[&str]) {
        self.text.extend(name.iter().copied());
        let middle = self.text.len();
        self.text.extend(value.iter().copied());
        self.ends.push((middle, self.text.len()));
    }

    pub(super) fn pairs(&self) -> Vec<(&str, &str)> {
        let mut start = 0;
        let pair = |&(middle, end): &(usize, usize)| {
            (&self.text[std::mem::replace(&mut start, end)..middle], &self.text[middle..end])
        };
        self.ends.iter().map(pair).collect()
    }

    /// Adds the first value that a query or form has for each of the `wanted` names.
    pub(super) fn add_parameters(&mut self, text: &str, wanted: &[String]) -> Result<(), Refusal> {
        let all = parameters(text)?;
        for (name, value) in wanted.iter().filter_map(|name| all.iter().find(|it| it.0 == *name)) {
            self.put(&["http.param.", name], &[value]);
        }
        Ok(())
    }

    fn add_headers(&mut self, head: &Parts, peer: &Peer) -> Result<(), Refusal> {
        let mut values = Vec::new();
        for name in head.headers.keys() {
            let not_text = |_| Refusal::malformed(format_args!("the header '{name}' is not UTF-8"));
            values.clear();
            for value in head.headers.get_all(name) {
                values.extend([", ", str::from_utf8(value.as_bytes()).map_err(not_text)?]);
            }
            self.put(&["http.headers.", &peer.spelling(name.as_str())], &values[1..]);
            if name == CONTENT_TYPE {
                self.put(&["mime.type"], &[values[1]]);
                if let Some(charset) = parameter(values[1], "charset") {
                    self.put(&["http.character.encoding"], &[&charset]);
                }
            } else if name == COOKIE {
                let cookies = values.iter().flat_map(|it| it.split(';'));
                for (cookie, value) in cookies.filter_map(|it| it.split_once('=')) {
                    self.put(&["http.cookie.", cookie.trim(), ".value"], &[value.trim()]);
                }
            }
        }
        Ok(())
    }

    /// They are added nearly in the order of their names, in which a FlowFile keeps them.
    pub(super) fn of(head: &Parts, peer: &Peer, scheme: &str) -> Result<Self, Refusal> {
        let mut this = Self { text: String::with_capacity(1000), ends: Vec::with_capacity(32) };
        if let Some(names) = &peer.certificate {
            for (index, (kind, name)) in names.alternatives.iter().enumerate() {
                let start = format!("http.certificate.sans.{index}.");
                this.put(&[&start, "name"], &[name]);
                this.put(&[&start, "nameType"], &[kind]);
            }
            this.put(&["http.issuer.dn"], &[&names.issuer]);
            this.put(&["http.subject.dn"], &[&names.subject]);
        }
        this.put(&["http.context.path"], &[]);
        this.put(&["http.dispatcher.type"], &["REQUEST"]);
        this.add_headers(head, peer)?;
        if let Some(query) = head.uri.query() {
            for (name, value) in parameters(query)? {
                this.put(&["http.query.param.", &name], &[&value]);
            }
            this.put(&["http.query.string"], &[&decode(query)?]);
        }
        let asked = head.headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        let (path, address) = (head.uri.path(), peer.local.ip().to_canonical().to_string());
        let authority = asked.as_ref().map_or_else(|| peer.local.to_string(), Authority::to_string);
        let port = asked.as_ref().and_then(Authority::port_u16).unwrap_or(peer.local.port());
        let protocol = if head.version == Version::HTTP_10 { "HTTP/1.0" } else { "HTTP/1.1" };
        for (name, value) in [
            ("http.local.addr", &[&*address][..]),
            ("http.local.name", &[&address]),
            ("http.method", &[head.method.as_str()]),
            ("http.protocol", &[protocol]),
            ("http.remote.addr", &[&peer.host]),
            ("http.remote.host", &[&peer.host]),
            ("http.request.uri", &[path]),
            ("http.request.url", &[scheme, "://", &authority, path]),
            ("http.server.name", &[asked.as_ref().map_or(&*address, Authority::host)]),
            ("http.server.port", &[&port.to_string()]),
            ("http.servlet.path", &[&percent_decode_str(path).decode_utf8_lossy()]),
        ] {
            this.put(&[name], value);
        }
        Ok(this)
    }
}
