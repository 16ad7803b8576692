//! A request's body, from a sender that must keep up a pace.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Buf;
use tokio::runtime::Handle;

use super::intake::Intake;
use super::limits::SMALL_BODY;
use super::refusal::Refusal;

/// Each byte buys its sender this much more time.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

pub(super) struct PacedBody {
    body: Body,
    /// What has arrived and is not yet consumed.
    pub(super) arrived: Bytes,
    pub(super) has_ended: bool,
    /// How much longer the sender may keep the listener waiting.
    credit: Duration,
}

impl PacedBody {
    pub(super) fn new(intake: &Intake, body: Body) -> Self {
        let (has_ended, credit) = (body.is_end_stream(), intake.limits.sender_timeout);
        Self { body, arrived: Bytes::new(), has_ended, credit }
    }

    /// The bytes still to arrive, if the sender has said.
    pub(super) fn announced(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub(super) fn is_known_small(&self) -> bool {
        self.announced().is_some_and(|length| length <= SMALL_BODY as u64)
    }

    /// The next bytes to arrive, of which there may be none.
    async fn next(&mut self, intake: &Intake) -> Result<Bytes, Refusal> {
        let (start, timeout) = (Instant::now(), intake.limits.sender_timeout);
        let frame = intake.within(self.credit, self.body.frame()).await?.ok_or_else(|| {
            let message = format!("the body fell {timeout:?} behind 1,000 bytes a second");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
        })?;
        let frame = frame.transpose().map_err(|cause| {
            let cause = cause.into_inner();
            let cause = cause.source().unwrap_or(&*cause);
            Refusal::malformed(format_args!("the body cannot be read: {cause}"))
        })?;
        self.has_ended = frame.is_none() || self.body.is_end_stream();
        let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
        let earned = TIME_PER_BYTE * data.len() as u32;
        self.credit = (self.credit.saturating_sub(start.elapsed()) + earned).min(timeout);
        Ok(data)
    }

    /// Waits until the body has ended or is no longer small. `judge` sees its length as it grows.
    pub(super) async fn gather(
        &mut self,
        intake: &Intake,
        judge: impl Fn(u64) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let mut gathered = Vec::new();
        while !self.has_ended && gathered.len() <= SMALL_BODY {
            let data = self.next(intake).await?;
            judge((gathered.len() + data.len()) as u64)?;
            if self.has_ended && gathered.is_empty() {
                self.arrived = data;
                return Ok(());
            }
            gathered.extend_from_slice(&data);
        }
        self.arrived = gathered.into();
        Ok(())
    }
}

/// A body for a thread that may block. Its errors hold a [`Refusal`].
pub(super) struct BodyReader {
    pub(super) body: PacedBody,
    pub(super) intake: Arc<Intake>,
}

impl BufRead for BodyReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.body.arrived.is_empty() && !self.body.has_ended {
            // Letting go of the last bytes lets the connection reuse their buffer.
            self.body.arrived = Bytes::new();
            self.body.arrived = Handle::current().block_on(self.body.next(&self.intake))?;
        }
        Ok(&self.body.arrived)
    }

    fn consume(&mut self, count: usize) {
        self.body.arrived.advance(count);
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
