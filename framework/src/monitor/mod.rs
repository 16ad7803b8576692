//! Watching a node: its counters and their history, its bulletins and its alerts.
//!
//! Two tasks do the periodic work. One asks the repositories, and hangs if they do. The other waits
//! for nothing, so it can say that the first hangs.

mod activity;
mod alerts;
mod bulletins;
mod causes;
mod history;
mod readings;
mod stores;
mod trend;
mod watch;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::controller::Live;
use crate::engine::Engine;
pub(crate) use activity::Meter;
pub use activity::{Activity, Figure};
pub use alerts::{Alert, AlertKind, Culprit, Severity};
pub use bulletins::Bulletin;
pub(crate) use bulletins::{Board, Voice};
use history::History;
pub use history::Snapshot;
pub use readings::Reading;
use readings::Readings;
pub(crate) use stores::{Loss, Measurement};
use trend::Trend;
pub(crate) use watch::start;

/// How an export of provenance, which runs outside the engine, is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ExportStatus {
    /// The events that left the store before they were exported, ever.
    pub missed: u64,
    /// Why its last pass failed, if it did.
    pub failure: Option<String>,
}

type ExportProbe = dyn Fn() -> Option<ExportStatus> + Send + Sync;

#[derive(Default)]
pub(crate) struct Monitor {
    pub(crate) board: Arc<Board>,
    pub(crate) export: Mutex<Option<Arc<ExportProbe>>>,
    pub(crate) readings: Mutex<Readings>,
    meters: Mutex<HashMap<u32, Arc<Meter>>>,
    history: Mutex<History>,
    measurement: Mutex<Option<Arc<Measurement>>>,
    trends: Mutex<[Trend; 3]>,
}

impl Monitor {
    /// A component's counters, which outlast its runs.
    pub(crate) fn meter(&self, number: u32) -> Arc<Meter> {
        Arc::clone(self.meters.lock().entry(number).or_default())
    }

    pub(crate) fn meters(&self) -> HashMap<u32, Arc<Meter>> {
        self.meters.lock().clone()
    }

    /// Sums what `share` makes of each component's figures, for each moment in the history.
    pub(crate) fn snapshots(
        &self,
        share: impl Fn(u32, Activity) -> Option<Activity>,
    ) -> Vec<Snapshot> {
        let frames = self.history.lock().frames.clone();
        let snapshots = frames.iter().map(|frame| {
            let mut recent = Activity::default();
            frame.rows().filter_map(|(number, row)| share(number, row)).for_each(|it| recent += it);
            Snapshot { time: frame.time, recent }
        });
        snapshots.collect()
    }
}

impl Engine {
    /// Asks the repositories and the runs how they are, which may wait for the disk.
    pub(crate) fn measure(&self, live: &Live) -> Arc<Measurement> {
        live.runs().for_each(|run| run.note_wait());
        let earlier = self.monitor.measurement.lock().clone();
        let measurement = Arc::new(Measurement::take(self, earlier.as_deref()));
        *self.monitor.measurement.lock() = Some(Arc::clone(&measurement));
        measurement
    }

    /// The last [measurement](Self::measure). The first is taken when the node is opened.
    pub(crate) fn measurement(&self, live: &Live) -> Arc<Measurement> {
        let last = self.monitor.measurement.lock().clone();
        last.unwrap_or_else(|| self.measure(live))
    }
}
