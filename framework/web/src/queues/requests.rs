//! NiFi's asynchronous requests: submitted, polled and deleted. Each runs on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::ApiError;
use crate::error::ApiResult;

const MOST_RUNNING: usize = 4;
/// How long the result of a request that has finished is kept.
const LIFETIME: Duration = Duration::from_mins(10);
/// How long a submission waits for the end, which spares most callers a poll.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// How long a deletion waits for it, so that its counts are final.
const LAST_WAIT: Duration = Duration::from_secs(20);

/// A request as far as it has come.
#[derive(Clone)]
pub(super) struct Status<T> {
    pub(super) id: String,
    /// The queue that it is about, or nothing.
    pub(super) owner: String,
    pub(super) submitted: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) finished: bool,
    pub(super) is_cancelled: bool,
    pub(super) failure: Option<String>,
    pub(super) value: T,
}

impl<T> Status<T> {
    pub(super) fn expiration(&self) -> Timestamp {
        let since = if self.finished { self.updated } else { Timestamp::now() };
        since.checked_add(LIFETIME).unwrap_or(Timestamp::MAX)
    }

    /// In NiFi's words.
    pub(super) fn state(&self, running: &'static str) -> &'static str {
        match self {
            Self { finished: false, .. } => running,
            Self { is_cancelled: true, .. } => "Canceled by user",
            Self { failure: Some(_), .. } => "Failed",
            _ => "Completed successfully",
        }
    }
}

/// A request as its work sees it. Dropping it marks the request as finished, also after a panic.
pub(super) struct Job<T> {
    status: watch::Sender<Status<T>>,
    pub(super) cancelled: Arc<AtomicBool>,
}

impl<T> Job<T> {
    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut T)) {
        self.status.send_modify(|status| {
            change(&mut status.value);
            status.updated = Timestamp::now();
        });
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.status.send_modify(|status| {
            if std::thread::panicking() {
                status.failure = Some("it ended in a panic, which is in the log".to_owned());
            }
            (status.finished, status.updated) = (true, Timestamp::now());
            status.is_cancelled = self.is_cancelled();
        });
    }
}

/// Set when it is dropped, as it is with a handler whose client has left.
#[derive(Default)]
pub(super) struct Cancellation(pub(super) Arc<AtomicBool>);

impl Drop for Cancellation {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

struct Entry<T> {
    status: watch::Receiver<Status<T>>,
    cancellation: Cancellation,
    thread: JoinHandle<()>,
}

/// The requests of one kind. Clients often delete none, so the oldest that has finished makes room.
pub(super) struct Requests<T> {
    kind: &'static str,
    most_kept: usize,
    /// The oldest first.
    entries: Mutex<Vec<Entry<T>>>,
}

impl<T: Clone + Send + Sync + 'static> Requests<T> {
    pub(super) fn new(kind: &'static str, most_kept: usize) -> Self {
        Self { kind, most_kept, entries: Mutex::default() }
    }

    pub(super) async fn submit(
        &self,
        owner: &str,
        value: T,
        work: impl FnOnce(&Job<T>) -> ApiResult<()> + Send + 'static,
    ) -> ApiResult<Status<T>> {
        let status = self.start(owner, value, work)?;
        Ok(outcome(status, FIRST_WAIT).await)
    }

    fn start(
        &self,
        owner: &str,
        value: T,
        work: impl FnOnce(&Job<T>) -> ApiResult<()> + Send + 'static,
    ) -> ApiResult<watch::Receiver<Status<T>>> {
        let (mut entries, now, kind) = (self.entries.lock(), Timestamp::now(), self.kind);
        forget_expired(&mut entries, now);
        let is_finished = |entry: &Entry<T>| entry.status.borrow().finished;
        if entries.iter().filter(|entry| !is_finished(entry)).count() >= MOST_RUNNING {
            return Err(ApiError::conflict(format!(
                "no further {kind} can start while {MOST_RUNNING} run; wait for one, or delete it"
            )));
        }
        if entries.len() >= self.most_kept
            && let Some(oldest) = entries.iter().position(is_finished)
        {
            entries.remove(oldest);
        }
        let (sender, status) = watch::channel(Status {
            id: uuid::Uuid::new_v4().to_string(),
            owner: owner.to_owned(),
            submitted: now,
            updated: now,
            finished: false,
            is_cancelled: false,
            failure: None,
            value,
        });
        let cancellation = Cancellation::default();
        let job = Job { status: sender, cancelled: Arc::clone(&cancellation.0) };
        let thread = std::thread::Builder::new().name("request".to_owned()).spawn(move || {
            if let Some(error) = work(&job).err().filter(|_| !job.is_cancelled()) {
                tracing::warn!("a {kind} failed: {error}");
                job.status.send_modify(|status| status.failure = Some(error.message));
            }
        });
        let thread = thread.map_err(ApiError::unavailable)?;
        entries.push(Entry { status: status.clone(), cancellation, thread });
        Ok(status)
    }

    fn find<V>(&self, owner: &str, id: &str, use_it: impl FnOnce(&Entry<T>) -> V) -> ApiResult<V> {
        let mut entries = self.entries.lock();
        forget_expired(&mut entries, Timestamp::now());
        let entry = entries.iter().find(|entry| {
            let status = entry.status.borrow();
            status.id == id && status.owner == owner
        });
        entry.map(use_it).ok_or_else(|| ApiError::not_found(self.kind, id))
    }

    pub(super) fn get(&self, owner: &str, id: &str) -> ApiResult<Status<T>> {
        self.find(owner, id, |entry| entry.status.borrow().clone())
    }

    /// Cancels it, and forgets it once it has ended. Until then it counts as running.
    pub(super) async fn delete(&self, owner: &str, id: &str) -> ApiResult<Status<T>> {
        let status = self.find(owner, id, |entry| {
            entry.cancellation.0.store(true, Relaxed);
            entry.status.clone()
        })?;
        let status = outcome(status, LAST_WAIT).await;
        self.entries.lock().retain(|entry| !status.finished || entry.status.borrow().id != id);
        Ok(status)
    }
}

fn forget_expired<T>(entries: &mut Vec<Entry<T>>, now: Timestamp) {
    entries.retain(|entry| entry.status.borrow().expiration() > now);
}

async fn outcome<T: Clone>(mut status: watch::Receiver<Status<T>>, wait: Duration) -> Status<T> {
    let finished = async { drop(status.wait_for(|status| status.finished).await) };
    let _ = tokio::time::timeout(wait, finished).await;
    status.borrow().clone()
}

/// Their threads hold the node, which is about to be closed.
impl<T> Drop for Requests<T> {
    fn drop(&mut self) {
        let threads = Vec::from_iter(self.entries.get_mut().drain(..).map(|entry| {
            drop(entry.cancellation);
            entry.thread
        }));
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until_cancelled(job: &Job<u32>) -> ApiResult<()> {
        while !job.is_cancelled() {
            std::thread::sleep(Duration::from_millis(1));
        }
        job.update(|value| *value = 7);
        Ok(())
    }

    #[tokio::test]
    async fn few_run_at_once_and_results_expire() {
        let requests = Requests::new("test", 10);
        let running = [0; MOST_RUNNING].map(|_| requests.start("q", 0, until_cancelled).unwrap());
        assert_eq!(requests.start("q", 0, until_cancelled).err().unwrap().status, 409);

        let id = running[0].borrow().id.clone();
        assert!(requests.get("another queue", &id).is_err());
        let deleted = requests.delete("q", &id).await.unwrap();
        assert_eq!((deleted.state(""), deleted.value), ("Canceled by user", 7));
        assert!(requests.get("q", &id).is_err());

        let failing = requests.start("q", 0, |_| Err(ApiError::internal("no"))).unwrap();
        let failed = outcome(failing, Duration::from_mins(2)).await;
        assert_eq!((failed.state(""), failed.failure.as_deref()), ("Failed", Some("no")));
        forget_expired(&mut requests.entries.lock(), failed.expiration());
        assert!(requests.get("q", &failed.id).is_err());
        assert!(requests.get("q", &running[1].borrow().id.clone()).is_ok());
    }
}
