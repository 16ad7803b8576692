//! A connection at run time: its partitions, its limits and who waits on it.

mod expiry;
mod lane;
mod partition;
mod pressure;
mod spread;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use stoplog_api::FlowFile;
use stoplog_swap::{QueueStats, Receipt, SwapQueue};

use crate::monitor::Meter;
use crate::repository::{Place, Queued, Repository};
use crate::scheduler::WaitList;
pub(crate) use expiry::{Sweeper, expire};
pub(crate) use lane::Lane;
use partition::add_stats;
pub(crate) use partition::{Address, Partition, QueueSettings};
use pressure::PressureClock;
pub(crate) use spread::{Balance, Rule, Spread, hash};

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
    pub(crate) balance: Balance,
}

/// One exists for each queue number, for as long as the node runs. A processor's dead letters and
/// the FlowFiles of a removed connection are held in one that nothing takes from.
pub(crate) struct Connection {
    local: Partition,
    /// Its other partitions. The flag spares a single node the lock.
    spread: RwLock<Option<Arc<Spread>>>,
    is_spread: AtomicBool,
    complained: Mutex<Option<Instant>>,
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
        let (local, arrivals) = (Partition::new(repository, number), Arc::<WaitList>::default());
        let waiting = Arc::clone(&arrivals);
        local.queue.set_waker(move || waiting.wake_all());
        let (max_count, max_bytes, held, settings, pressure, departures) = Default::default();
        let (spread, is_spread, complained) = Default::default();
        Self {
            local,
            spread,
            is_spread,
            complained,
            max_count,
            max_bytes,
            held,
            settings,
            pressure,
            meter,
            arrivals,
            departures,
        }
    }

    pub(crate) fn number(&self) -> u32 {
        self.local.number
    }

    pub(crate) fn local(&self) -> &Partition {
        &self.local
    }

    #[inline]
    fn with_spread<T>(&self, look: impl FnOnce(&Arc<Spread>) -> T) -> Option<T> {
        if self.is_spread.load(SeqCst) { self.spread.read().as_ref().map(look) } else { None }
    }

    #[inline]
    pub(crate) fn spread(&self) -> Option<Arc<Spread>> {
        self.with_spread(Arc::clone)
    }

    pub(crate) fn set_spread(&self, spread: Arc<Spread>) {
        let settings = self.settings();
        self.local.configure(&settings.queue, spread.configure(&settings));
        *self.spread.write() = Some(spread);
        self.is_spread.store(true, SeqCst);
    }

    /// In the order of their numbers, so the local one is first.
    pub(crate) fn partitions(&self) -> Vec<Partition> {
        let spread = self.spread();
        let others = spread.iter().flat_map(|spread| spread.partitions());
        std::iter::once(&self.local).chain(others).cloned().collect()
    }

    /// The number of the partition for a FlowFile that enters the connection.
    #[inline]
    pub(crate) fn partition_for(&self, flowfile: &FlowFile) -> u32 {
        self.with_spread(|spread| spread.choose(&self.local, flowfile)).unwrap_or(self.local.number)
    }

    /// Whether it has not logged an error in the last ten seconds, and is taken to do so now.
    pub(crate) fn may_complain(&self) -> bool {
        let mut last = self.complained.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(10));
        *last = if is_due { Some(Instant::now()) } else { *last };
        is_due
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
        let left = self.spread().map(|spread| spread.configure(&settings));
        self.local.configure(&settings.queue, left.unwrap_or(settings.queue.budget));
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
        let add = |sum: (u64, u64), size: (u64, u64)| (sum.0 + size.0, sum.1 + size.1);
        let others = self.with_spread(|it| it.partitions().map(Partition::size).fold((0, 0), add));
        add(self.local.size(), others.unwrap_or_default())
    }

    /// The figures of all partitions together. It never waits.
    pub(crate) fn glance(&self) -> QueueStats {
        let (mut sum, spread) = (self.local.queue.glance(), self.spread());
        for more in spread.iter().flat_map(|it| it.partitions()).map(|it| it.queue.glance()) {
            add_stats(&mut sum, &more);
        }
        sum
    }

    pub(crate) fn for_other_nodes(&self) -> u64 {
        self.with_spread(|it| it.partitions().map(|it| it.queue.len()).sum()).unwrap_or(0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.size().0 == 0
    }

    /// How many more FlowFiles, and bytes, it takes before it is full.
    #[inline]
    pub(crate) fn room(&self) -> (u64, u64) {
        self.room_beside(self.size())
    }

    /// The room that other nodes are given. Were what waits for them counted, two nodes that are
    /// full of FlowFiles for each other would never exchange them.
    pub(crate) fn local_room(&self) -> (u64, u64) {
        self.room_beside(self.local.size())
    }

    #[inline]
    fn room_beside(&self, (count, bytes): (u64, u64)) -> (u64, u64) {
        let left = |limit: &AtomicU64, used| match limit.load(Relaxed) {
            0 => u64::MAX,
            limit => limit.saturating_sub(used),
        };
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
        match self.spread() {
            None => self.local.claim(flowfiles),
            Some(spread) => {
                let check = spread.rebalancer.watch(self, flowfiles);
                self.local.claim(flowfiles);
                spread.put(self.number(), flowfiles);
                check();
            }
        }
        self.note_pressure();
        self.arrivals.wake_all();
    }

    pub(crate) fn acknowledge(&self, receipts: impl IntoIterator<Item = Receipt>) {
        self.acknowledge_in(&self.local, receipts);
    }

    pub(crate) fn acknowledge_in(
        &self,
        partition: &Partition,
        receipts: impl IntoIterator<Item = Receipt>,
    ) {
        partition.queue.acknowledge(receipts);
        self.note_pressure();
        self.departures.wake_all();
    }

    pub(crate) fn requeue(&self, flowfiles: impl IntoIterator<Item = (FlowFile, Receipt)>) {
        self.requeue_in(&self.local, flowfiles);
    }

    pub(crate) fn requeue_in(
        &self,
        partition: &Partition,
        flowfiles: impl IntoIterator<Item = (FlowFile, Receipt)>,
    ) {
        match self.spread() {
            None => partition.requeue(flowfiles),
            Some(spread) => {
                let (flowfiles, receipts): (Vec<_>, Vec<_>) = flowfiles.into_iter().unzip();
                let check = spread.rebalancer.watch(self, &flowfiles);
                partition.requeue(flowfiles.into_iter().zip(receipts));
                check();
                Address::of(partition.number).into_iter().for_each(|at| spread.ring(at));
            }
        }
        self.arrivals.wake_all();
    }
}
