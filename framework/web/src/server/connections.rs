//! Accepts connections, and limits their number and their slowness.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

/// They share the process's file descriptors with the repositories.
const MOST_CONNECTIONS: usize = 128;
/// How long what a refused client still sends is read, so that it gets to see the refusal.
const LINGER: Duration = Duration::from_secs(2);

/// The other end of a connection.
pub(super) struct Peer {
    pub(super) address: IpAddr,
    /// Its highest [`Standing`].
    pub(super) standing: AtomicU8,
}

/// Of too many connections, the oldest of those that stand lowest is closed.
pub(super) enum Standing {
    Silent,
    /// It may be waiting for its password to be checked.
    Asking,
    LoggedIn,
}

#[derive(Clone)]
pub(super) struct Connections {
    pub(super) router: Router,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) patience: Duration,
    pub(super) max_head: usize,
}

impl Connections {
    pub(super) async fn accept(self, listener: TcpListener) {
        let mut open = Vec::<(Arc<Peer>, JoinHandle<_>)>::new();
        loop {
            let Ok((stream, address)) = listener.accept().await else {
                // Out of descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            open.retain(|(_, task)| !task.is_finished());
            if open.len() >= MOST_CONNECTIONS {
                // Whoever cannot log in must not keep out those who can.
                let lowest = (0..open.len()).min_by_key(|at| open[*at].0.standing.load(Relaxed));
                open.remove(lowest.unwrap_or(0)).1.abort();
            }
            let address = address.ip().to_canonical();
            let peer = Arc::new(Peer { address, standing: (Standing::Silent as u8).into() });
            open.push((Arc::clone(&peer), tokio::spawn(self.clone().serve(stream, peer))));
        }
    }

    async fn serve(self, stream: TcpStream, peer: Arc<Peer>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut stream = Impatient { stream, patience: self.patience, stall: None };
        match &self.tls {
            Some(tls) => {
                let stream = timeout(self.patience, tls.accept(&mut stream)).await??;
                self.converse(stream, peer).await;
            }
            None => self.converse(&mut stream, peer).await,
        }
        // Closing a socket with unread bytes resets it, and the client would lose the answer.
        let _ = stream.shutdown().await;
        timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await?.map(drop)
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Arc<Peer>) {
        let router = self.router.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            peer.standing.fetch_max(Standing::Asking as u8, Relaxed);
            request.extensions_mut().insert(Arc::clone(&peer));
            let reply = router.clone().call(request);
            async move { reply.await as Result<_, Infallible> }
        });
        // An error is the client's having left, or hyper has answered it.
        let _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.patience)
            .max_buf_size(self.max_head.max(8192))
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }
}

/// A socket whose writes fail once the client has read nothing for too long.
struct Impatient {
    stream: TcpStream,
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, patience, stall } = self.get_mut();
        if let written @ Poll::Ready(_) = Pin::new(stream).poll_write(cx, bytes) {
            *stall = None;
            return written;
        }
        ready!(stall.get_or_insert_with(|| Box::pin(sleep(*patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
