//! A blocking HTTP/1.1 client on hyper. Each connection has a small runtime, which runs on the
//! thread that is using it, so a request changes no threads and its body may read the disk.
//!
//! `reqwest` is not used because it neither tells how a header was spelt, which attributes depend
//! on, nor times a stalled upload apart from a slow one.

use std::error::Error;
use std::io::{self, BufRead, Read};
use std::net::ToSocketAddrs;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::{Body, Buf, Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, http};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use url::{Host, Origin, Url};

use super::body::Outgoing;
use super::settings::{CONNECT_TIMEOUT, READ_TIMEOUT, WRITE_TIMEOUT};
use super::socket::{LARGEST_HEAD, Traffic, Watched};
use crate::SslContext;
use crate::tls::Names;

/// Why there is no response, with the Java class by which NiFi's flows tell such causes apart.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    pub(super) class: &'static str,
    pub(super) message: String,
}

const TIMEOUT: &str = "java.net.SocketTimeoutException";

impl Fault {
    pub(super) fn new(class: &'static str, message: impl ToString) -> Self {
        Self { class, message: message.to_string() }
    }

    pub(super) fn io(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        Self::new(
            "java.io.IOException",
            causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        )
    }

    fn timeout(what: &str, limit: Duration, property: &str) -> Self {
        Self::new(TIMEOUT, format!("the server {what} for {limit:?} ('{property}')"))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub(super) connect: Duration,
    pub(super) read: Duration,
    pub(super) write: Duration,
    pub(super) idle: Duration,
}

pub(super) struct Client {
    ssl: SslContext,
    /// Made when first needed, as the system may have no certificates and the flow no use for them.
    tls: OnceLock<Result<Arc<ClientConfig>, String>>,
    timeouts: Timeouts,
    most_idle: usize,
    idle: Mutex<Vec<Connection>>,
}

struct Connection {
    origin: Origin,
    sender: SendRequest<Outgoing>,
    clock: Clock,
    subject: Option<String>,
    /// For a look at what arrived while nothing ran the connection.
    socket: std::net::TcpStream,
}

impl Connection {
    /// What a server says to an idle connection answers no request.
    fn is_quiet(&self) -> bool {
        self.socket.peek(&mut [0]).is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    }
}

struct Clock {
    runtime: Runtime,
    traffic: Arc<Mutex<Traffic>>,
    timeouts: Timeouts,
}

impl Clock {
    /// Runs the connection until `work` is done, or nothing has moved for too long.
    fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        let (Timeouts { read, write, .. }, mut work) = (self.timeouts, pin!(work));
        self.traffic.lock().last_progress = Instant::now();
        let mut wait = read.min(write);
        loop {
            if let Ok(done) =
                self.runtime.block_on(async { tokio::time::timeout(wait, &mut work).await })
            {
                return Ok(done);
            }
            let traffic = self.traffic.lock();
            let (what, limit, property) = match traffic.is_write_blocked {
                true => ("took nothing", write, WRITE_TIMEOUT.name),
                false => ("sent nothing", read, READ_TIMEOUT.name),
            };
            let left = limit.checked_sub(traffic.last_progress.elapsed());
            wait = left.ok_or_else(|| Fault::timeout(what, limit, property))?.min(read).min(write);
        }
    }
}

async fn converse<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    stream: S,
    traffic: Arc<Mutex<Traffic>>,
) -> Result<SendRequest<Outgoing>, Fault> {
    let mut builder = http1::Builder::new();
    builder.title_case_headers(true).max_buf_size(LARGEST_HEAD);
    let handshake = builder.handshake(TokioIo::new(Watched { stream, traffic }));
    let (sender, connection) = handshake.await.map_err(|cause| Fault::io(&cause))?;
    tokio::spawn(connection);
    Ok(sender)
}

impl Client {
    pub(super) fn new(ssl: SslContext, timeouts: Timeouts, most_idle: usize) -> Self {
        Self { ssl, tls: OnceLock::new(), timeouts, most_idle, idle: Mutex::default() }
    }

    fn dial(&self, host: &str, port: u16) -> Result<std::net::TcpStream, Fault> {
        let unknown =
            |cause| Fault::new("java.net.UnknownHostException", format!("{host}: {cause}"));
        let mut last = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for address in (host, port).to_socket_addrs().map_err(unknown)? {
            match std::net::TcpStream::connect_timeout(&address, self.timeouts.connect) {
                Ok(stream) => return Ok(stream),
                Err(cause) => last = cause,
            }
        }
        let class = if last.kind() == io::ErrorKind::TimedOut {
            TIMEOUT
        } else {
            "java.net.ConnectException"
        };
        Err(Fault::new(class, format!("cannot connect to {host}:{port}: {last}")))
    }

    fn connect(&self, url: &Url) -> Result<Connection, Fault> {
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => url.host_str().unwrap_or_default().to_owned(),
        };
        let io = |cause: io::Error| Fault::io(&cause);
        let stream = self.dial(&host, url.port_or_known_default().unwrap_or_default())?;
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true)).map_err(io)?;
        let socket = stream.try_clone().map_err(io)?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(io)?;
        let traffic =
            Traffic { last_progress: Instant::now(), is_write_blocked: false, head: None };
        let traffic = Arc::new(Mutex::new(traffic));
        let (sender, subject) = runtime.block_on(async {
            let stream = tokio::net::TcpStream::from_std(stream).map_err(io)?;
            if url.scheme() == "http" {
                return Ok((converse(stream, traffic.clone()).await?, None));
            }
            let refused = |cause: &dyn std::fmt::Display| {
                Fault::new(
                    "javax.net.ssl.SSLHandshakeException",
                    format!("TLS with {host} failed: {cause}"),
                )
            };
            let config = self
                .tls
                .get_or_init(|| self.ssl.client().map(Arc::new).map_err(|it| it.to_string()));
            let connector = TlsConnector::from(config.clone().map_err(|it| refused(&it))?);
            let name = ServerName::try_from(host.clone()).map_err(|it| refused(&it))?;
            let limit = self.timeouts.connect;
            let stream = tokio::time::timeout(limit, connector.connect(name, stream)).await;
            let stream =
                stream.map_err(|_| Fault::timeout("put TLS off", limit, CONNECT_TIMEOUT.name))?;
            let stream = stream.map_err(|it| refused(&it))?;
            let subject =
                Names::of(stream.get_ref().1.peer_certificates(), ",").map(|it| it.subject);
            Ok::<_, Fault>((converse(stream, traffic.clone()).await?, subject))
        })?;
        let clock = Clock { runtime, traffic, timeouts: self.timeouts };
        Ok(Connection { origin: url.origin(), sender, clock, subject, socket })
    }

    fn reuse(&self, url: &Url) -> Option<Connection> {
        let (mut idle, origin) = (self.idle.lock(), url.origin());
        idle.retain(|it| it.clock.traffic.lock().last_progress.elapsed() < self.timeouts.idle);
        let at = idle.iter().rposition(|connection| connection.origin == origin)?;
        Some(idle.remove(at))
    }

    /// Sends what `request` makes. It is asked again if a kept connection turns out to be closed.
    pub(super) fn send<E: From<Fault>>(
        &self,
        url: &Url,
        mut request: impl FnMut() -> Result<Request<Outgoing>, E>,
    ) -> Result<Response<'_>, E> {
        let mut kept = self.reuse(url).filter(Connection::is_quiet);
        loop {
            let (is_fresh, request) = (kept.is_none(), request()?);
            let is_upload_over = request.body().is_over.clone();
            is_upload_over.store(request.body().is_end_stream(), Relaxed);
            let mut connection = kept.take().map_or_else(|| self.connect(url), Ok)?;
            let Connection { sender, clock, .. } = &mut connection;
            clock.traffic.lock().head = Some(Vec::new());
            let response = clock.run(async {
                sender.ready().await?;
                sender.send_request(request).await
            })?;
            let raw_head = clock.traffic.lock().head.take().unwrap_or_default();
            // It may have been on its way when the connection was found quiet.
            let is_farewell = raw_head.get(8..12) == Some(b" 408");
            match response.map(http::Response::into_parts) {
                _ if is_farewell && !is_fresh => {}
                Ok((head, body)) => {
                    let (subject, body, arrived) =
                        (connection.subject.clone(), Some(body), Bytes::new());
                    let body = Download { client: self, connection, is_upload_over, body, arrived };
                    return Ok(Response { head, raw_head, subject, body });
                }
                Err(cause) if is_fresh || !raw_head.is_empty() => {
                    return Err(Fault::io(&cause).into());
                }
                Err(_) => {}
            }
        }
    }
}

pub(super) struct Response<'a> {
    pub(super) head: http::response::Parts,
    /// The head as it was sent, and perhaps more.
    pub(super) raw_head: Vec<u8>,
    /// That of the server's certificate.
    pub(super) subject: Option<String>,
    pub(super) body: Download<'a>,
}

/// A response's body. Its errors hold a [`Fault`].
pub(super) struct Download<'a> {
    client: &'a Client,
    connection: Connection,
    is_upload_over: Arc<AtomicBool>,
    /// `None` after its end.
    body: Option<Incoming>,
    arrived: Bytes,
}

impl Download<'_> {
    fn is_request_sent(&self) -> bool {
        self.is_upload_over.load(Relaxed) && !self.connection.clock.traffic.lock().is_write_blocked
    }

    /// A server may answer before it has the whole request. Its "received" counts only after that.
    pub(super) fn finish_request(&self) -> Result<(), Fault> {
        let Connection { sender, clock, .. } = &self.connection;
        if !self.is_request_sent() {
            clock.run(async {
                while !self.is_request_sent() && !sender.is_closed() {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            })?;
        }
        let cut = "the server answered, and closed the connection before it had the whole request";
        self.is_request_sent().then_some(()).ok_or_else(|| Fault::new("java.io.IOException", cut))
    }

    /// Keeps the connection for another request, if this one has left nothing on it.
    pub(super) fn release(self) {
        if self.body.is_none() && self.is_request_sent() && !self.connection.sender.is_closed() {
            let mut idle = self.client.idle.lock();
            idle.push(self.connection);
            let surplus = idle.len().saturating_sub(self.client.most_idle);
            idle.drain(..surplus);
        }
    }
}

impl BufRead for Download<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while let Some(body) = self.body.as_mut().filter(|_| self.arrived.is_empty()) {
            self.arrived = Bytes::new();
            let frame = match body.is_end_stream() {
                true => None,
                false => self.connection.clock.run(body.frame()).map_err(io::Error::other)?,
            };
            match frame.transpose().map_err(|cause| io::Error::other(Fault::io(&cause)))? {
                Some(frame) => self.arrived = frame.into_data().unwrap_or_default(),
                None => self.body = None,
            }
        }
        Ok(&self.arrived)
    }

    fn consume(&mut self, count: usize) {
        self.arrived.advance(count);
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
