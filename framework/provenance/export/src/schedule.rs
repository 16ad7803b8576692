//! Running an export at intervals, on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use parking_lot::Mutex;

use crate::{Directory, Export, ExportError};

/// After a failure the next try comes no later than this.
const RETRY: Duration = Duration::from_secs(30);

/// An export that runs now and then until this is dropped, which does not wait for the target.
pub struct Schedule {
    status: Arc<Mutex<ScheduleStatus>>,
    cancelled: Arc<AtomicBool>,
    home: Arc<Mutex<Option<Directory>>>,
    /// Each asks for a pass, and is dropped when that has ended.
    requests: Sender<Sender<()>>,
}

/// How a scheduled export is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// The id at which the last pass that succeeded ended.
    pub next_id: u64,
    /// All events that have ever left the store before they were exported.
    pub missed: u64,
    /// Why the last pass failed, if it did.
    pub failure: Option<String>,
}

impl Schedule {
    /// Runs a pass at once, and another each `interval` after the last has ended.
    pub fn start(mut export: Export, interval: Duration) -> Result<Self, ExportError> {
        let (requests, requested) = crossbeam_channel::bounded(0);
        let (cancelled, home) = (export.query.cancelled.clone(), export.home.clone());
        let schedule = Self { status: Arc::default(), cancelled, home, requests };
        let status = Arc::clone(&schedule.status);
        std::thread::Builder::new().name("provenance-export".to_owned()).spawn(move || {
            let mut pause = Duration::ZERO;
            loop {
                let request = requested.recv_timeout(pause);
                if matches!(request, Err(RecvTimeoutError::Disconnected)) {
                    break;
                }
                let result = export.run();
                let (failure, mut status) =
                    (result.as_ref().err().map(ToString::to_string), status.lock());
                match (&failure, &status.failure) {
                    _ if export.query.is_cancelled() => return,
                    (Some(cause), None) => {
                        tracing::warn!("provenance cannot be exported, and is tried again: {cause}")
                    }
                    (None, Some(_)) => tracing::info!("provenance is being exported again"),
                    _ => {}
                }
                pause = if failure.is_some() { interval.min(RETRY) } else { interval };
                let next_id = result.map_or(status.next_id, |exported| exported.next_id);
                *status = ScheduleStatus { next_id, missed: export.missed(), failure };
            }
        })?;
        Ok(schedule)
    }

    /// Runs one more pass now, and waits until that has succeeded or failed.
    pub fn catch_up(&self) -> ScheduleStatus {
        let (request, ended) = crossbeam_channel::bounded(0);
        if self.requests.send(request).is_ok() {
            let _ = ended.recv();
        }
        self.status()
    }

    /// How it is doing.
    pub fn status(&self) -> ScheduleStatus {
        self.status.lock().clone()
    }
}

impl Drop for Schedule {
    fn drop(&mut self) {
        self.cancelled.store(true, Relaxed);
        self.home.lock().take();
    }
}
