//! A connection at run time: its partitions, its limits and who waits on it.

mod expiry;
mod partition;
mod pressure;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::FlowFile;
use stoplog_swap::{Receipt, SwapQueue};

use crate::monitor::Meter;
use crate::repository::{Place, Queued, Repository};
use crate::scheduler::WaitList;
pub(crate) use expiry::{Sweeper, expire};
use partition::LocalPartition;
pub(crate) use partition::{Partition, QueueSettings};
use pressure::PressureClock;

/// A connection's settings, with all that it inherits filled in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ConnectionSettings {
    pub(crate) identifier: String,
    /// Its name or else its ends, for messages.
    pub(crate) label: String,
    /// 0 is no limit.
    pub(crate) max_count: u64,
    pub(crate) max_bytes: u64,
    pub(crate) queue: QueueSettings,
    pub(crate) place: Place,
}

/// One exists for each queue number, for as long as the node runs. A processor's dead letters and
/// the FlowFiles of a removed connection are held in one that nothing takes from.
pub(crate) struct Connection {
    local: LocalPartition,
    max_count: AtomicU64,
    max_bytes: AtomicU64,
    /// The FlowFiles, and bytes, that the destination keeps between triggers.
    held: [AtomicU64; 2],
    settings: Mutex<Arc<ConnectionSettings>>,
    pressure: PressureClock,
    pub(crate) meter: Arc<Meter>,
    /// Woken when FlowFiles may have become ready.
    pub(crate) arrivals: Arc<WaitList>,
    /// Woken when FlowFiles have left.
    pub(crate) departures: WaitList,
}

impl Connection {
    pub(crate) fn new(repository: &Repository, number: u32, meter: Arc<Meter>) -> Self {
        let (queue, arrivals) = (repository.queue(number), Arc::<WaitList>::default());
        let waiting = Arc::clone(&arrivals);
        queue.set_waker(move || waiting.wake_all());
        let (max_count, max_bytes, held, settings, pressure, departures) = Default::default();
        let local = LocalPartition { number, queue };
        Self { local, max_count, max_bytes, held, settings, pressure, meter, arrivals, departures }
    }

    pub(crate) fn number(&self) -> u32 {
        self.local.number
    }

    fn partitions(&self) -> [&dyn Partition; 1] {
        [&self.local]
    }

    /// Where a FlowFile that enters the connection goes.
    #[inline]
    pub(crate) fn partition_for(&self, _flowfile: &FlowFile) -> &dyn Partition {
        &self.local
    }

    /// The queue from which the destination takes.
    pub(crate) fn queue(&self) -> &SwapQueue<Queued> {
        &self.local.queue
    }

    pub(crate) fn settings(&self) -> Arc<ConnectionSettings> {
        Arc::clone(&self.settings.lock())
    }

    /// Takes effect at once, also on what is queued.
    pub(crate) fn configure(&self, settings: ConnectionSettings) {
        let partitions = self.partitions();
        let budget = settings.queue.budget / partitions.len() as u64;
        let share = QueueSettings { budget, ..settings.queue.clone() };
        partitions.iter().for_each(|partition| partition.configure(&share));
        self.max_count.store(settings.max_count, Relaxed);
        self.max_bytes.store(settings.max_bytes, Relaxed);
        *self.settings.lock() = Arc::new(settings);
        self.note_pressure();
        self.arrivals.wake_all();
        self.departures.wake_all();
    }

    /// The FlowFiles in all partitions, taken ones included, and the bytes of their content.
    #[inline]
    pub(crate) fn size(&self) -> (u64, u64) {
        let sizes = self.partitions().map(Partition::size);
        sizes.iter().fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.size().0 == 0
    }

    /// How many more FlowFiles, and bytes, it takes before it is full.
    #[inline]
    pub(crate) fn room(&self) -> (u64, u64) {
        let left = |limit: &AtomicU64, used| match limit.load(Relaxed) {
            0 => u64::MAX,
            limit => limit.saturating_sub(used),
        };
        let (count, bytes) = self.size();
        // Were these counted, a bin that is larger than the connection could never fill.
        let count = count.saturating_sub(self.held[0].load(Relaxed));
        let bytes = bytes.saturating_sub(self.held[1].load(Relaxed));
        (left(&self.max_count, count), left(&self.max_bytes, bytes))
    }

    pub(crate) fn note_held(&self, flowfile: &FlowFile, is_held: bool) {
        let change = if is_held { AtomicU64::fetch_add } else { AtomicU64::fetch_sub };
        change(&self.held[0], 1, Relaxed);
        change(&self.held[1], flowfile.size(), Relaxed);
        self.note_pressure();
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        let (count, bytes) = self.room();
        count == 0 || bytes == 0
    }

    #[inline]
    fn note_pressure(&self) {
        self.pressure.note(|| self.is_full(), Instant::now);
    }

    /// How long its present spell of back pressure has lasted, and all the time it has been full.
    pub(crate) fn time_under_pressure(&self) -> (Option<Duration>, Duration) {
        // Two commits at once may have left the clock behind.
        self.note_pressure();
        self.pressure.read(Instant::now())
    }

    /// Adds committed FlowFiles, each to the partition that it was committed to.
    pub(crate) fn put(&self, flowfiles: &mut Vec<FlowFile>) {
        for partition in self.partitions() {
            let number = partition.number();
            partition.put(&mut flowfiles.extract_if(.., |f| f.placement.queue == number));
        }
        self.note_pressure();
        self.arrivals.wake_all();
    }

    pub(crate) fn acknowledge(&self, receipts: impl IntoIterator<Item = Receipt>) {
        self.queue().acknowledge(receipts);
        self.note_pressure();
        self.departures.wake_all();
    }

    pub(crate) fn requeue(&self, flowfiles: impl IntoIterator<Item = (FlowFile, Receipt)>) {
        let items = flowfiles.into_iter().map(|(flowfile, receipt)| (Queued(flowfile), receipt));
        self.queue().requeue(items);
        self.arrivals.wake_all();
    }
}
