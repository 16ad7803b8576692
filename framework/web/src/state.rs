//! What all handlers share, and the way from a handler to the engine, whose calls block.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::FromRequestParts;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use stoplog_framework::{Node, NodeStatus};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::error::ApiResult;
use crate::{ApiError, flow, observe, queues};

/// The calls of one kind that run at once. Each kind has its own threads, so that edits that wait
/// for a processor, or downloads that wait for a client, never hold up a look at the status.
const THREADS: usize = 8;
/// How long a call waits for one of them.
const PATIENCE: Duration = Duration::from_secs(30);
const CHUNK: usize = 64 << 10;

/// One open node, as the API sees it. Handlers can take it as an argument.
#[derive(Clone)]
pub struct State {
    pub(crate) node: Arc<Node>,
    pub(crate) flow: Arc<flow::Shared>,
    pub(crate) observe: Arc<observe::Shared>,
    pub(crate) queues: Arc<queues::Shared>,
    overviews: Lane,
    reads: Lane,
    edits: Lane,
    scans: Lane,
    /// Apart from the others, which the nodes that it waits for may need.
    gatherings: Lane,
    relays: Lane,
    /// Whether a cluster's node is to answer for itself alone.
    is_alone: bool,
}

impl State {
    /// Starts what the API keeps about a node, which ends when the last clone is dropped.
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            flow: Arc::new(flow::Shared::new(&node)),
            observe: Arc::new(observe::Shared::new(&node)),
            queues: Arc::new(queues::Shared::new(&node)),
            node,
            overviews: Lane::new("reads of the whole flow"),
            reads: Lane::new("reads"),
            edits: Lane::new("edits"),
            scans: Lane::new("searches and downloads"),
            gatherings: Lane::new("requests to all nodes"),
            relays: Lane::new("downloads from the cluster"),
            is_alone: false,
        }
    }

    pub(crate) fn alone(&self) -> Self {
        Self { is_alone: true, ..self.clone() }
    }

    /// The status of the node, or of its whole cluster.
    pub(crate) fn glance(&self) -> NodeStatus {
        let cluster = self.node.membership().filter(|_| !self.is_alone);
        cluster.map_or_else(|| self.node.glance(), |cluster| cluster.glance())
    }

    /// Runs a call that waits for other nodes, or for this one's own routes.
    pub(crate) async fn gather<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(&self.gatherings, call).await
    }

    /// Like [`stream`](Self::stream), for what comes from such a call.
    pub(crate) async fn stream_gathered(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> ApiResult<Body> {
        self.stream_in(&self.relays, |_, out| write(out)).await
    }

    /// Runs a quick call that waits for neither processors nor edits.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(&self.reads, call).await
    }

    /// Runs a change, to its end even if the client leaves. Several may run at once.
    pub(crate) async fn edit<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(&self.edits, call).await
    }

    /// Runs a call that may read much from the disk.
    pub(crate) async fn scan<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(&self.scans, call).await
    }

    /// A body of what `write` writes, at the client's pace. An error breaks the reply off, so that
    /// the client cannot take a part for the whole.
    pub(crate) async fn stream(
        &self,
        write: impl FnOnce(&Self, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> ApiResult<Body> {
        self.stream_in(&self.scans, write).await
    }

    async fn stream_in(
        &self,
        lane: &Lane,
        write: impl FnOnce(&Self, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> ApiResult<Body> {
        let (permit, state) = (lane.enter().await?, self.clone());
        let (sender, receiver) = mpsc::channel(2);
        let writer = tokio::task::spawn_blocking(move || {
            let (_permit, mut out) = (permit, BufWriter::with_capacity(CHUNK, Pipe(sender)));
            write(&state, &mut out).and_then(|()| out.flush())
        });
        let chunks = futures_util::stream::unfold(Some((receiver, writer)), |rest| async {
            let (mut receiver, writer) = rest?;
            if let Some(chunk) = receiver.recv().await {
                return Some((Ok(chunk), Some((receiver, writer))));
            }
            let error = writer.await.map_or_else(|panic| Some(panic.into()), Result::err)?;
            tracing::warn!("a download from the REST API was broken off: {error}");
            Some((Err::<Bytes, io::Error>(error), None))
        });
        Ok(Body::from_stream(chunks))
    }

    /// Like [`stream`](Self::stream), for a reply that is quick but grows with the flow.
    pub(crate) async fn overview(
        &self,
        content_type: &'static str,
        write: impl FnOnce(&Self, &mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> ApiResult<Response> {
        let body = self.stream_in(&self.overviews, write).await?;
        Ok(([(CONTENT_TYPE, content_type)], body).into_response())
    }

    async fn run<T: Send + 'static>(
        &self,
        lane: &Lane,
        call: impl FnOnce(&Self) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let (permit, state) = (lane.enter().await?, self.clone());
        let outcome = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            call(&state)
        });
        outcome.await.map_err(ApiError::internal)?
    }
}

impl FromRequestParts<Self> for State {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, state: &Self) -> ApiResult<Self> {
        Ok(state.clone())
    }
}

#[derive(Clone)]
struct Lane(&'static str, Arc<Semaphore>);

impl Lane {
    fn new(calls: &'static str) -> Self {
        Self(calls, Arc::new(Semaphore::new(THREADS)))
    }

    async fn enter(&self) -> ApiResult<OwnedSemaphorePermit> {
        let permit = tokio::time::timeout(PATIENCE, Arc::clone(&self.1).acquire_owned()).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| {
            ApiError::unavailable(format!("{THREADS} other {} are still running", self.0))
        })
    }
}

struct Pipe(mpsc::Sender<Bytes>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK)];
        let sent = self.0.blocking_send(Bytes::copy_from_slice(chunk));
        sent.map(|()| chunk.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
