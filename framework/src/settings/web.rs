//! The settings for the REST API.

use std::net::IpAddr;

use stoplog_api::DataSize;

use super::{Settings, SettingsError, keys};

impl Settings {
    /// The address that the REST API binds.
    pub fn api_host(&self) -> &str {
        self.https_port.and(self.https_host.as_deref()).unwrap_or(&self.web_host)
    }

    /// The address that listening processors bind.
    pub fn listeners_host(&self) -> &str {
        self.listen_host.as_deref().unwrap_or(self.api_host())
    }

    /// Whether a name or an address is one that only this machine can reach.
    pub fn is_loopback(host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
    }

    pub(super) fn web_problems(&self) -> impl Iterator<Item = SettingsError> {
        let is_https = self.https_port.is_some();
        let is_pem = self.certificate_file.is_some();
        let heads = DataSize::from_kb(8)..=DataSize::from_mb(1);
        let faults = [
            (
                !is_https && !Self::is_loopback(&self.web_host),
                keys::HTTP_HOST,
                "plain HTTP would show passwords to the network, so it is served only on \
                 loopback; set nifi.web.https.port to serve HTTPS there, or set \
                 stoplog.listen.host instead if only listening processors need that address",
            ),
            (
                is_https && is_pem != self.private_key_file.is_some(),
                if is_pem { keys::CERTIFICATE } else { keys::PRIVATE_KEY },
                "a PEM certificate and its private key are set together",
            ),
            (
                !heads.contains(&self.max_header_size),
                keys::HEADER_SIZE,
                "it must be from 8 KB to 1 MB",
            ),
            (self.request_timeout.millis() == 0, keys::REQUEST_TIMEOUT, "it must be at least 1 ms"),
            (
                self.token_lifetime.millis() < 1000,
                keys::TOKEN_LIFETIME,
                "it must be at least 1 sec",
            ),
        ];
        let faults = faults.into_iter().filter(|(is_so, ..)| *is_so);
        faults.map(|(_, key, problem)| self.refusal(key, problem.to_owned()))
    }
}
