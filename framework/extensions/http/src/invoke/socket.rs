//! A connection's bytes on their way to and from hyper, watched for progress and for spelling.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The most of a response's head.
pub(super) const LARGEST_HEAD: usize = 256 * 1024;

pub(super) struct Traffic {
    pub(super) last_progress: Instant,
    pub(super) is_write_blocked: bool,
    /// What has been read while a response's head was awaited.
    pub(super) head: Option<Vec<u8>>,
}

pub(super) struct Watched<S> {
    pub(super) stream: S,
    pub(super) traffic: Arc<Mutex<Traffic>>,
}

impl<S> Watched<S> {
    fn note_write<T>(&self, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        self.traffic.lock().is_write_blocked = !matches!(poll, Poll::Ready(Ok(_)));
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        let mut traffic = self.traffic.lock();
        traffic.last_progress = Instant::now();
        if let Some(head) = traffic.head.as_mut().filter(|head| head.len() < LARGEST_HEAD) {
            head.extend_from_slice(&buffer.filled()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(cx, bytes);
        if poll.is_ready() {
            self.traffic.lock().last_progress = Instant::now();
        }
        self.note_write(poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_flush(cx);
        self.note_write(poll)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
