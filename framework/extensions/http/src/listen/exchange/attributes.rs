//! The attributes that HandleHttpRequest makes of a request.

use axum::http::header::{CONTENT_TYPE, COOKIE, HOST};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use percent_encoding::percent_decode_str;

use crate::headers::parameter;
use crate::listen::refusal::Refusal;
use crate::listen::wire::Peer;

#[derive(Default)]
pub(super) struct Attributes(Vec<(String, String)>);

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

impl Attributes {
    pub(super) fn put(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.push((name.into(), value.into()));
    }

    pub(super) fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// Adds the first value that a query or form has for each of the `wanted` names.
    pub(super) fn add_parameters(&mut self, text: &str, wanted: &[String]) -> Result<(), Refusal> {
        let all = parameters(text)?;
        for (name, value) in wanted.iter().filter_map(|name| all.iter().find(|it| it.0 == *name)) {
            self.put(format!("http.param.{name}"), value);
        }
        Ok(())
    }

    pub(super) fn of(head: &Parts, peer: &Peer, scheme: &str) -> Result<Self, Refusal> {
        let (mut this, path, local) = (Self::default(), head.uri.path(), peer.local);
        for name in head.headers.keys() {
            let not_text = |_| Refusal::malformed(format_args!("the header '{name}' is not UTF-8"));
            let values = head.headers.get_all(name).iter().map(|it| str::from_utf8(it.as_bytes()));
            let values = values.collect::<Result<Vec<_>, _>>().map_err(not_text)?;
            this.put(format!("http.headers.{}", peer.spelling(name.as_str())), values.join(", "));
            if name == CONTENT_TYPE {
                this.put("mime.type", values[0]);
                this.0.extend(
                    parameter(values[0], "charset")
                        .map(|it| ("http.character.encoding".to_owned(), it)),
                );
            } else if name == COOKIE {
                for (cookie, value) in
                    values.iter().flat_map(|it| it.split(';')).filter_map(|it| it.split_once('='))
                {
                    this.put(format!("http.cookie.{}.value", cookie.trim()), value.trim());
                }
            }
        }
        if let Some(query) = head.uri.query() {
            this.put("http.query.string", decode(query)?);
            for (name, value) in parameters(query)? {
                this.put(format!("http.query.param.{name}"), value);
            }
        }
        let asked = head.headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        let (address, own) = (local.ip().to_canonical().to_string(), local.to_string());
        let authority = asked.as_ref().map_or(&*own, Authority::as_str);
        for (name, value) in [
            ("http.method", head.method.as_str()),
            ("http.protocol", &format!("{:?}", head.version)),
            ("http.request.uri", path),
            ("http.request.url", &format!("{scheme}://{authority}{path}")),
            ("http.servlet.path", &percent_decode_str(path).decode_utf8_lossy()),
            ("http.context.path", ""),
            ("http.dispatcher.type", "REQUEST"),
            ("http.local.addr", &address),
            ("http.local.name", &address),
            ("http.server.name", asked.as_ref().map_or(&*address, Authority::host)),
            (
                "http.server.port",
                &asked.as_ref().and_then(Authority::port_u16).unwrap_or(local.port()).to_string(),
            ),
            ("http.remote.addr", &peer.host),
            ("http.remote.host", &peer.host),
        ] {
            this.put(name, value);
        }
        if let Some(names) = &peer.certificate {
            this.put("http.subject.dn", &names.subject);
            this.put("http.issuer.dn", &names.issuer);
            for (index, (kind, name)) in names.alternatives.iter().enumerate() {
                this.put(format!("http.certificate.sans.{index}.name"), name);
                this.put(format!("http.certificate.sans.{index}.nameType"), *kind);
            }
        }
        Ok(this)
    }
}
