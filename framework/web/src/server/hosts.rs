//! Keeps web pages from using a visitor's browser to call the API.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use stoplog_framework::Settings;

use crate::ApiError;
use crate::error::ApiResult;

pub(super) struct Hosts {
    names: Vec<String>,
    proxies: Vec<String>,
    certificate: Option<CertificateDer<'static>>,
}

fn without_port(authority: &str) -> String {
    let parsed = authority.parse::<Authority>();
    let host = parsed.as_ref().map_or(authority, Authority::host);
    host.trim_matches(['[', ']', '.']).to_ascii_lowercase()
}

pub(super) fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase()
}

/// The names and addresses that the settings give the node, and those of loopback.
pub(super) fn configured_names(settings: &Settings) -> Vec<String> {
    let own = ["localhost", "127.0.0.1", "::1", settings.api_host()].into_iter();
    let all = own.chain(settings.proxy_hosts.0.iter().map(String::as_str)).map(without_port);
    let mut names: Vec<_> =
        all.filter(|name| !name.parse().is_ok_and(|it: IpAddr| it.is_unspecified())).collect();
    names.sort();
    names.dedup();
    names
}

impl Hosts {
    pub(super) fn new(settings: &Settings, certificate: Option<CertificateDer<'static>>) -> Self {
        let names = [configured_names(settings), vec![machine_name()]].concat();
        Self { names, proxies: settings.proxy_hosts.0.clone(), certificate }
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> ApiResult<()> {
        let header = |name: &str| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let host = header(HOST.as_str()).unwrap_or_default();
        if !self.is_ours(&without_port(host)) {
            let problem =
                format!("{host:?} is not this node's name; add it to nifi.web.proxy.host");
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, problem));
        }
        let is_own_page = |origin: &str| {
            let origin = origin.split_once("://").unwrap_or_default().1;
            let origin = origin.strip_suffix(":443").unwrap_or(origin);
            let mut own = self.proxies.iter().map(String::as_str).chain([host]);
            own.any(|own| own.strip_suffix(":443").unwrap_or(own).eq_ignore_ascii_case(origin))
        };
        if header(ORIGIN.as_str()).is_none_or(is_own_page)
            && header("sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none"))
        {
            return Ok(());
        }
        Err(ApiError::new(StatusCode::FORBIDDEN, "pages of other sites may not call this API"))
    }

    /// A page can point its own name at this node, but no address.
    fn is_ours(&self, host: &str) -> bool {
        let is_certified = || {
            let certificate = ParsedCertificate::try_from(self.certificate.as_ref()?).ok()?;
            rustls::client::verify_server_name(&certificate, &ServerName::try_from(host).ok()?).ok()
        };
        host.parse::<IpAddr>().is_ok()
            || self.names.iter().any(|name| name == host)
            || is_certified().is_some()
    }
}
