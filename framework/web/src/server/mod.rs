//! The HTTP server.

mod connections;
pub(crate) mod files;
pub(crate) mod front;
mod hosts;
mod tls;
mod ui;

use std::fmt::Display;
use std::fs::File;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use stoplog_framework::{Node, Settings};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::login::{Authenticator, Credentials};
use crate::{LocalAccess, Logins, State};
use connections::Connections;
use front::Front;
use hosts::Hosts;
use tls::Tls;
pub use tls::cryptography;

const USUAL_PORT: u16 = 8080;

/// Why the API cannot be served, or a local node cannot be found.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct ServerError(String);

impl ServerError {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self(format!("{place}: {problem}"))
    }
}

/// Serves the API, on threads of its own, until it is dropped.
pub struct Server {
    front: Arc<Front>,
    url: String,
    runtime: Option<Runtime>,
    _local_access: Option<File>,
}

impl Server {
    /// Refuses keys and certificates that [`start`](Self::start) would refuse. It writes nothing.
    pub fn check(settings: &Settings) -> Result<(), ServerError> {
        settings.https_port.map(|_| Tls::configured(settings)).transpose().map(drop)
    }

    /// Starts to listen. The caller must hold the data directory, as an open [`Node`] does.
    ///
    /// The `given` logins replace the stored ones. For a role that has neither, one is made up and
    /// returned, this once.
    pub fn start(settings: &Settings, given: &Logins) -> Result<(Self, Logins), ServerError> {
        let failed = |cause| ServerError::new("cannot start the REST API", cause);
        let tls = settings
            .https_port
            .map(|_| Tls::configured(settings)?.map_or_else(|| Tls::self_signed(settings), Ok));
        let tls = tls.transpose()?;
        let (listener, address) = bind(settings)?;
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).thread_name("web").enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) });
        let listener = listener.map_err(failed)?;

        let (credentials, made) = Credentials::open(settings, given)?;
        let authenticator = Authenticator::new(credentials, settings.token_lifetime.duration())?;
        let local_access = LocalAccess {
            url: url.clone(),
            token: authenticator.local_key().to_owned(),
            certificate: tls.as_ref().map(|tls| LocalAccess::fingerprint(&tls.certificate)),
        };
        let _local_access = local_access.publish(settings)?;
        let front = Arc::new(Front {
            hosts: Hosts::new(settings, tls.as_ref().map(|tls| tls.certificate.clone())),
            authenticator: Arc::new(authenticator),
            node: None.into(),
            max_body: settings.max_request_size,
            large_bodies: Semaphore::new(front::LARGE_BODIES),
            patience: settings.request_timeout,
        });
        let connections = Connections {
            router: front::router(Arc::clone(&front)),
            tls: tls.map(|tls| tls.config.into()),
            patience: settings.request_timeout.duration(),
            max_head: settings.max_header_size.bytes() as usize,
        };
        runtime.spawn(connections.accept(listener));
        Ok((Self { front, url, runtime: Some(runtime), _local_access }, made))
    }

    /// Where this machine reaches it, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Answers for this node from now on. With none, it answers 503; logins and tokens stay good.
    pub fn serve(&self, node: Option<Arc<Node>>) {
        let _context = self.runtime.as_ref().map(Runtime::enter);
        let router = node.map(|node| crate::router(State::new(node)));
        // Dropped outside the lock, as it may wait for threads.
        let _earlier = std::mem::replace(&mut *self.front.node.lock(), router);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.serve(None);
        // A call that hangs in the engine must not keep the process.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// The socket, and the address at which this machine reaches it.
fn bind(settings: &Settings) -> Result<(TcpListener, SocketAddr), ServerError> {
    let host = settings.api_host().trim_matches(['[', ']']);
    // Not left to the resolver, which may put IPv6 first or, for plain HTTP, leave loopback.
    let host = if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host };
    let given = settings.https_port.or(settings.http_port);
    let port = given.unwrap_or(USUAL_PORT);
    let scheme = if settings.https_port.is_some() { "https" } else { "http" };
    let failed = |cause: &dyn Display| {
        let keys = format!("nifi.web.{scheme}.host and nifi.web.{scheme}.port");
        ServerError::new(
            format!("the REST API cannot listen on {host}, port {port} ({keys})"),
            cause,
        )
    };
    if settings.https_port.is_none() && !Settings::is_loopback(host) {
        return Err(failed(&"plain HTTP is served only on loopback"));
    }
    let listener = match TcpListener::bind((host, port)) {
        Err(cause) if given.is_none() && cause.kind() == ErrorKind::AddrInUse => {
            tracing::warn!(
                "port {port} is taken, so the REST API uses another; set nifi.web.http.port to choose it"
            );
            TcpListener::bind((host, 0))
        }
        bound => bound,
    };
    let listener = listener.map_err(|cause| failed(&cause))?;
    let address = listener.set_nonblocking(true).and_then(|()| listener.local_addr());
    let mut address = address.map_err(|cause| failed(&cause))?;
    if address.ip().is_unspecified() {
        let is_v4 = address.is_ipv4();
        address.set_ip(if is_v4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok((listener, address))
}
