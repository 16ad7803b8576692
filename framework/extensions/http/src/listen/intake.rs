//! What all requests to one listener share.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::{LogLevel, ProcessContext, ProcessError, SizeLimits};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::limits::{ListenLimits, UNPACKERS};
use super::refusal::Refusal;
use super::settings::Settings;

/// A failing disk fails every request, and the log need not say so for each.
const BETWEEN_FAULTS: Duration = Duration::from_secs(1);

/// Tells a request that its data is durable, or why it never will be.
pub(super) type Reply = oneshot::Sender<Result<(), Refusal>>;
pub(super) type Receipt = oneshot::Receiver<Result<(), Refusal>>;

pub(super) fn verdict(durable: Result<(), &ProcessError>) -> Result<(), Refusal> {
    durable.map_err(|cause| Refusal::not_stored(cause))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Serving,
    /// Requests that have begun may finish.
    Draining,
    /// Requests that still wait for anything but the disk are refused.
    Closing,
}

/// Room for so many requests of one kind, so that one kind cannot crowd out another.
pub(super) struct Lane {
    places: Arc<Semaphore>,
    when_full: String,
}

impl Lane {
    fn new(places: usize, what: &str) -> Self {
        let when_full = format!("the listener is at its limit of {places} {what}");
        Self { places: Arc::new(Semaphore::new(places)), when_full }
    }
}

pub(super) struct Intake {
    pub(super) context: Arc<dyn ProcessContext>,
    pub(super) settings: Settings,
    pub(super) limits: ListenLimits,
    pub(super) url: String,
    pub(super) phase: watch::Sender<Phase>,
    pub(super) uploads: Lane,
    pub(super) packages: Lane,
    pub(super) heavy_packages: Lane,
    pub(super) unpackers: Lane,
    last_fault: Mutex<Option<Instant>>,
}

impl Intake {
    pub(super) fn new(
        context: Arc<dyn ProcessContext>,
        settings: Settings,
        limits: ListenLimits,
        url: String,
    ) -> Self {
        Self {
            phase: watch::Sender::new(Phase::Serving),
            uploads: Lane::new(
                settings.threads,
                &format!("uploads at once ({})", settings.threads_property),
            ),
            packages: Lane::new(limits.packages, "long packages or forms at once"),
            heavy_packages: Lane::new(limits.heavy_packages, "packages with very large attributes"),
            unpackers: Lane::new(UNPACKERS, "bodies being unpacked"),
            last_fault: Mutex::new(None),
            context,
            settings,
            limits,
            url,
        }
    }

    /// Asked each time, as a group's quota can change while the listener runs.
    pub(super) fn sizes(&self) -> SizeLimits {
        self.context.size_limits()
    }

    pub(super) async fn reaches(&self, phase: Phase) {
        // It fails only without a sender, and `self` holds that.
        let _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    /// Awaits `work` for at most `limit`, or until the listener closes.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>, Refusal> {
        let mut work = pin!(work);
        // hyper hands a body over only when it is polled next. That is worth no timer.
        let mut is_first = true;
        let at_once = poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if std::mem::take(&mut is_first) => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(done) => Poll::Ready(Some(done)),
        });
        if let Some(done) = at_once.await {
            return Ok(Some(done));
        }
        tokio::select! {
            biased;
            done = work => Ok(Some(done)),
            () = self.reaches(Phase::Closing) => Err(Refusal::stopping()),
            () = tokio::time::sleep(limit) => Ok(None),
        }
    }

    pub(super) async fn enter(&self, lane: &Lane) -> Result<OwnedSemaphorePermit, Refusal> {
        let place = self.within(self.limits.patience, lane.places.clone().acquire_owned()).await?;
        place.and_then(Result::ok).ok_or_else(|| Refusal::unavailable(&lane.when_full))
    }

    pub(super) fn log_fault(&self, fault: &str) {
        let mut last = self.last_fault.lock();
        if last.is_none_or(|last| last.elapsed() >= BETWEEN_FAULTS) {
            *last = Some(Instant::now());
            self.context.log(LogLevel::Error, &format_args!("cannot take requests in: {fault}"));
        }
    }
}
