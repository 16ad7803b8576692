//! Accepting connections, and seeing each to an orderly end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{interval_at, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::intake::{Intake, Phase};
use super::limits::{MOST_HEADERS, SMALL_BODY};
use super::refusal::Refusal;
use super::settings::HEAD_SIZE;
use super::wire::{Peer, Wire};
use crate::tls::Names;

/// How often a connection looks at its clock, and how long it may idle while others wait.
const TICK: Duration = Duration::from_millis(500);
/// A refused sender that is silent for this long has nothing more under way.
const LINGER_SILENCE: Duration = Duration::from_secs(2);

/// A connection, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// One listening socket's share of the listener.
pub(super) struct Port {
    pub(super) intake: Arc<Intake>,
    pub(super) router: Router,
    pub(super) tls: Option<TlsAcceptor>,
    /// Whether a connection is waiting for a place.
    pub(super) is_crowded: AtomicBool,
}

impl Port {
    pub(super) async fn accept(self: Arc<Self>, listener: TcpListener, most: usize) {
        let places = Arc::new(Semaphore::new(most));
        loop {
            let (stream, address) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(cause) => {
                    self.intake.log_fault(&cause.to_string());
                    sleep(TICK).await;
                    continue;
                }
            };
            self.is_crowded.store(places.available_permits() == 0, Relaxed);
            let place = places.clone().acquire_owned().await;
            self.is_crowded.store(false, Relaxed);
            let port = self.clone();
            tokio::spawn(async move {
                // An error here is the sender's having gone away, or having failed at TLS.
                let _ = port.greet(stream, address).await;
                drop(place);
            });
        }
    }

    fn has_waited_enough(&self, waited: Duration) -> bool {
        waited >= self.intake.limits.sender_timeout
            || waited >= TICK && self.is_crowded.load(Relaxed)
    }

    async fn greet(&self, stream: TcpStream, address: SocketAddr) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let peer = Peer::new(address.ip().to_canonical().to_string(), stream.local_addr()?);
        match &self.tls {
            None => self.serve(stream, Arc::new(peer)).await,
            // Boxed, so that a plain connection does not carry its size.
            Some(tls) => Box::pin(self.serve_securely(tls, stream, peer)).await,
        }
    }

    async fn serve_securely(
        &self,
        tls: &TlsAcceptor,
        stream: TcpStream,
        mut peer: Peer,
    ) -> io::Result<()> {
        let (mut handshake, start) = (tls.accept(stream).into_fallible(), Instant::now());
        let mut stream = loop {
            match timeout(TICK, &mut handshake).await {
                Ok(Ok(stream)) => break stream,
                Ok(Err((cause, mut stream))) => {
                    if cause.kind() == io::ErrorKind::InvalidData {
                        self.intake.log_fault(&format!("TLS with {} failed: {cause}", peer.host));
                    }
                    // So that the sender gets the alert that says why.
                    stream.shutdown().await?;
                    return self.discard(&mut stream, |_| false).await;
                }
                Err(_) if self.has_waited_enough(start.elapsed()) => return Ok(()),
                Err(_) if *self.intake.phase.borrow() != Phase::Serving => return Ok(()),
                Err(_) => {}
            }
        };
        peer.certificate = Names::of(stream.get_ref().1.peer_certificates(), ", ");
        self.serve(&mut stream, Arc::new(peer)).await?;
        timeout(LINGER_SILENCE, stream.shutdown()).await?
    }

    async fn serve(&self, mut stream: impl Stream, peer: Arc<Peer>) -> io::Result<()> {
        let ending = self.converse(&mut stream, &peer).await;
        let (head, is_head_too_large, was_refused) = {
            let mut exchange = peer.exchange.lock();
            (std::mem::take(&mut exchange.head), exchange.is_head_too_large, exchange.was_refused)
        };
        let last_word = match ending {
            _ if is_head_too_large => Some(self.head_too_large(&mut stream, &head).await),
            None if !head.is_empty() => {
                Some(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request's head took too long"))
            }
            None | Some(Err(_)) => None,
            Some(Ok(())) if was_refused => None,
            Some(Ok(())) => return Ok(()),
        };
        if let Some(Refusal { status, message, .. }) = last_word {
            let length = message.len() + 1;
            let answer = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: text/plain\r\n\
                 content-length: {length}\r\n\r\n{message}\n"
            );
            timeout(LINGER_SILENCE, stream.write_all(answer.as_bytes())).await??;
        } else if ending.is_none() {
            return Ok(());
        }
        // Closing a socket with unread bytes resets it, and the sender would lose the answer.
        timeout(LINGER_SILENCE, stream.shutdown()).await??;
        self.discard(&mut stream, |_| false).await
    }

    /// Serves requests until hyper is done; `None` if the next one does not come in time.
    async fn converse(
        &self,
        stream: &mut impl Stream,
        peer: &Arc<Peer>,
    ) -> Option<hyper::Result<()>> {
        let service = service_fn(|mut request: Request<Incoming>| {
            peer.begin_request();
            request.extensions_mut().insert(peer.clone());
            let answer = self.router.clone().call(request);
            async move {
                let Ok(mut response) = answer.await;
                peer.end_request(response.status().as_u16() >= 400);
                if self.is_crowded.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let head_size = self.intake.settings.head_size;
        let wire = TokioIo::new(Wire { stream: Pin::new(stream), peer, head_size });
        let mut connection = pin!(
            http1::Builder::new()
                .half_close(true)
                .max_headers(MOST_HEADERS)
                .max_buf_size(SMALL_BODY.max(head_size.saturating_add(1)))
                .serve_connection(wire, service)
        );
        let (mut draining, mut is_draining) = (pin!(self.intake.reaches(Phase::Draining)), false);
        let mut clock = interval_at(tokio::time::Instant::now() + TICK, TICK);
        loop {
            tokio::select! {
                biased;
                ending = &mut connection => return Some(ending),
                () = &mut draining, if !is_draining => {
                    is_draining = true;
                    connection.as_mut().graceful_shutdown();
                }
                _ = clock.tick() => {
                    if peer.silence().is_some_and(|silence| self.has_waited_enough(silence)) {
                        return None;
                    }
                }
            }
        }
    }

    /// Reads on to the end of the head, so as to name its size.
    async fn head_too_large(&self, stream: &mut impl Stream, start: &[u8]) -> Refusal {
        let (mut size, mut tail) = (0_u64, [0; 3]);
        let is_end = |tail: &[u8; 3]| matches!(tail, b"\n\r\n" | [_, b'\n', b'\n']);
        let mut finds_end = |bytes: &[u8]| {
            bytes.iter().any(|byte| {
                (size, tail) = (size + 1, [tail[1], tail[2], *byte]);
                is_end(&tail)
            })
        };
        finds_end(start);
        let _ = timeout(TICK, self.discard(stream, finds_end)).await;
        let at_least = if is_end(&tail) { "" } else { "at least " };
        let limit = self.intake.settings.head_size;
        let message = format!(
            "the request line and headers take {at_least}{size} bytes, \
             over the limit of {limit} bytes ({HEAD_SIZE})"
        );
        Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message)
    }

    async fn discard(
        &self,
        stream: &mut impl Stream,
        mut is_enough: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<()> {
        let (start, mut buffer) = (Instant::now(), vec![0; SMALL_BODY]);
        while !self.has_waited_enough(start.elapsed()) {
            let count = timeout(LINGER_SILENCE, stream.read(&mut buffer)).await??;
            if count == 0 || is_enough(&buffer[..count]) {
                break;
            }
        }
        Ok(())
    }
}
