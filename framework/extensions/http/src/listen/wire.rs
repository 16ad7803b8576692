//! A connection's bytes on their way to hyper, which neither says how a header was spelt nor lets
//! the answer to an oversized head say anything.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::tls::Names;

/// The other end of one connection.
pub(super) struct Peer {
    pub(super) host: String,
    /// The address that it has reached.
    pub(super) local: SocketAddr,
    pub(super) certificate: Option<Names>,
    pub(super) exchange: Mutex<Exchange>,
}

pub(super) struct Exchange {
    /// Since when the next request has been awaited; `None` while one is being served.
    awaited_since: Option<Instant>,
    /// What was read in that time: the head, and perhaps the start of the body.
    pub(super) head: Vec<u8>,
    pub(super) is_head_too_large: bool,
    /// Whether the last request was refused, so that its body may still be on the way.
    pub(super) was_refused: bool,
}

impl Peer {
    pub(super) fn new(host: String, local: SocketAddr) -> Self {
        let (awaited_since, head) = (Some(Instant::now()), Vec::new());
        let exchange =
            Exchange { awaited_since, head, is_head_too_large: false, was_refused: false };
        Self { host, local, certificate: None, exchange: Mutex::new(exchange) }
    }

    pub(super) fn begin_request(&self) {
        self.exchange.lock().awaited_since = None;
    }

    pub(super) fn end_request(&self, was_refused: bool) {
        let mut exchange = self.exchange.lock();
        exchange.head.clear();
        (exchange.awaited_since, exchange.was_refused) = (Some(Instant::now()), was_refused);
    }

    /// A long answer is still being taken, so the connection is not idle.
    pub(super) fn note_progress(&self) {
        self.exchange.lock().awaited_since.iter_mut().for_each(|since| *since = Instant::now());
    }

    /// How long the next request has been awaited.
    pub(super) fn silence(&self) -> Option<Duration> {
        self.exchange.lock().awaited_since.map(|since| since.elapsed())
    }

    /// A header's name as it was sent. A pipelined request may have been read too early for that.
    pub(super) fn spelling(&self, lower: &str) -> String {
        crate::headers::spelling(&self.exchange.lock().head, lower).to_owned()
    }
}

pub(super) struct Wire<'a, S> {
    pub(super) stream: Pin<&'a mut S>,
    pub(super) peer: &'a Peer,
    pub(super) head_size: usize,
}

impl<S: AsyncRead> AsyncRead for Wire<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut exchange = self.peer.exchange.lock();
        if exchange.awaited_since.is_none() {
            return self.stream.as_mut().poll_read(cx, buffer);
        }
        // hyper asks for more only while the head is incomplete.
        let allowed = self.head_size - exchange.head.len();
        if allowed == 0 {
            exchange.is_head_too_large = true;
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        let mut part = buffer.take(allowed);
        ready!(self.stream.as_mut().poll_read(cx, &mut part))?;
        let start = exchange.head.len();
        exchange.head.extend_from_slice(part.filled());
        // Copying them back is the way to mark these bytes as filled without `unsafe`.
        buffer.put_slice(&exchange.head[start..]);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite> AsyncWrite for Wire<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    /// The stream's owner closes it, and may have a last word first.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
