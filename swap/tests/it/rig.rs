//! A store with its disk, ledger and queues, used as an engine would use them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};
use fastrand::Rng;
use parking_lot::Mutex;
use stoplog_api::codec::{Decoder, Encode};
use stoplog_storage::sim::{OpKind, SimDisk, Survival, Verdict};
use stoplog_swap::{
    DecodeError, Item, Limit, Millis, Options, Order, SwapError, SwapQueue, SwapStore, Taken,
};

use crate::ledger::{Book, CheckingLedger, stored};

pub(crate) const DIRECTORY: &str = "/swap";
/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Job {
    /// Also its number of arrival.
    pub(crate) id: u64,
    pub(crate) priority: u32,
    pub(crate) created: Millis,
    pub(crate) hidden_until: Millis,
    pub(crate) body: Vec<u8>,
}

impl Job {
    pub(crate) const UNENCODABLE: &[u8] = b"unencodable";

    /// With a random priority and a body that does not compress, both given by the id.
    pub(crate) fn new(id: u64, len: usize) -> Self {
        let (mut rng, mut body) = (Rng::with_seed(id), vec![0; len]);
        let priority = rng.u32(1..);
        rng.fill(&mut body);
        Self { id, priority, created: 0, hidden_until: 0, body }
    }
}

impl Item for Job {
    fn encode(&self, out: &mut Vec<u8>) {
        assert!(self.body != Self::UNENCODABLE, "this item cannot be encoded");
        let fields = [self.id, self.priority.into(), self.created, self.hidden_until];
        fields.into_iter().for_each(|field| out.put_varint(field));
        out.extend_from_slice(&self.body);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut input = Decoder::new(bytes);
        let (id, priority) = (input.varint()?, input.narrow()?);
        let (created, hidden_until) = (input.varint()?, input.varint()?);
        Ok(Self { id, priority, created, hidden_until, body: input.rest().to_vec() })
    }

    fn heap_size(&self) -> usize {
        self.body.len()
    }

    fn payload_size(&self) -> u64 {
        self.id % 1000
    }

    fn created(&self) -> Millis {
        self.created
    }

    fn hidden_until(&self) -> Millis {
        self.hidden_until
    }
}

pub(crate) fn by_priority() -> Order<Job> {
    Order::by_key(0, |job: &Job, key| key.extend(job.priority.to_be_bytes()))
}

/// The ids of [`Job::new`]'s jobs in that order.
pub(crate) fn ids_by_priority(ids: Range<u64>) -> Vec<u64> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_by_cached_key(|id| Job::new(*id, 0).priority);
    ids
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Setup {
    pub(crate) memory_budget: usize,
    pub(crate) batch_bytes: usize,
    pub(crate) queue_budget: usize,
    pub(crate) queues: usize,
    pub(crate) durable: bool,
    pub(crate) order: fn() -> Order<Job>,
}

impl Default for Setup {
    /// One durable FIFO queue, of which each [`Rig::add_batch`] makes a batch.
    fn default() -> Self {
        Self {
            memory_budget: 256 << 20,
            batch_bytes: 1 << 20,
            queue_budget: 0,
            queues: 1,
            durable: true,
            order: Order::fifo,
        }
    }
}

impl Setup {
    pub(crate) fn open(self) -> Rig {
        self.recover(SimDisk::new(1), Book::default())
    }

    /// Opens a store with empty queues, whatever the book holds.
    pub(crate) fn open_on(self, sim: SimDisk, book: Book) -> Rig {
        let ledger = Arc::new(CheckingLedger { book: Mutex::new(book), ..Default::default() });
        let options = Options::new(DIRECTORY).disk(sim.disk());
        let options = options.memory_budget(self.memory_budget).batch_bytes(self.batch_bytes);
        let store = if self.durable { options.ledger(ledger.clone()) } else { options }.open();
        let store = store.unwrap();
        let queues = Vec::from_iter((0..self.queues).map(|id| store.queue(id as u64)));
        for queue in &queues {
            queue.set_budget(self.queue_budget);
            queue.set_order((self.order)());
        }
        Rig { setup: self, sim, ledger, store, queues }
    }

    pub(crate) fn recover(self, sim: SimDisk, book: Book) -> Rig {
        let Book { resident, batches, .. } = book.clone();
        let rig = self.open_on(sim, Book { unneeded: Vec::new(), ..book });
        for (queue, batch, _) in batches.values() {
            rig.queues[*queue as usize].restore(stored(batch));
        }
        rig.store.release_unrestored().unwrap();
        for (id, (queue, job)) in resident {
            rig.queues[queue as usize].extend([(id, job)]);
        }
        rig
    }
}

pub(crate) struct Rig {
    pub(crate) setup: Setup,
    pub(crate) sim: SimDisk,
    pub(crate) ledger: Arc<CheckingLedger>,
    pub(crate) store: SwapStore<Job>,
    pub(crate) queues: Vec<SwapQueue<Job>>,
}

impl Rig {
    pub(crate) fn journal(&self, queue: usize, job: &Job) {
        if self.setup.durable {
            self.ledger.book.lock().resident.insert(job.id, (queue as u64, job.clone()));
        }
    }

    pub(crate) fn add(&self, queue: usize, jobs: impl IntoIterator<Item = Job>) {
        let jobs = Vec::from_iter(jobs);
        jobs.iter().for_each(|job| self.journal(queue, job));
        self.queues[queue].extend(jobs.into_iter().map(|job| (job.id, job)));
    }

    /// Adds jobs with bodies of `len` bytes one by one, waiting for room.
    pub(crate) fn fill(&self, queue: usize, ids: Range<u64>, len: usize) {
        for id in ids {
            self.store.wait_for_room().unwrap();
            self.add(queue, [Job::new(id, len)]);
        }
    }

    /// Adds jobs until they have made one more batch, starting at the id `next`.
    pub(crate) fn add_batch(&self, queue: usize, next: &mut u64, len: usize) {
        let before = self.queues[queue].stats().swapped_batches;
        while self.queues[queue].stats().swapped_batches == before {
            self.add(queue, [Job::new(*next, len)]);
            self.store.flush();
            *next += 1;
        }
    }

    pub(crate) fn take(
        &self,
        queue: usize,
        now: Millis,
        items: usize,
    ) -> (Vec<Taken<Job>>, Result<(), SwapError>) {
        let (mut taken, limit) = (Vec::new(), Limit { items, heap: usize::MAX, wait: true });
        let result = self.queues[queue].take(now, limit, &mut taken);
        (taken, result)
    }

    /// Returns the ids.
    pub(crate) fn acknowledge(&self, queue: usize, taken: &[Taken<Job>]) -> Vec<u64> {
        if self.setup.durable {
            let mut book = self.ledger.book.lock();
            taken.iter().for_each(|one| book.remove(queue as u64, &one.item, one.receipt.origin));
        }
        self.queues[queue].acknowledge(taken.iter().map(|one| one.receipt));
        self.release();
        taken.iter().map(|one| one.item.id).collect()
    }

    pub(crate) fn release(&self) {
        let unneeded = std::mem::take(&mut self.ledger.book.lock().unneeded);
        self.store.release(&unneeded).unwrap();
    }

    /// Takes and acknowledges all that is not hidden, checks the bodies and returns the ids.
    pub(crate) fn drain(&self, queue: usize, now: Millis) -> Vec<u64> {
        let mut ids = Vec::new();
        loop {
            let (taken, result) = self.take(queue, now, 100);
            result.unwrap();
            if taken.is_empty() {
                return ids;
            }
            for Taken { item, .. } in &taken {
                assert!(item.body == Job::new(item.id, item.body.len()).body, "item {}", item.id);
            }
            ids.extend(self.acknowledge(queue, &taken));
        }
    }

    /// Waits until nothing happens in the background. A merge may evict from a queue that has
    /// been looked at already, which the bytes written give away.
    pub(crate) fn settle(&self) {
        eventually("the queues settle", || {
            let written = self.store.stats().bytes_written;
            let is_quiet = |queue: &SwapQueue<Job>| {
                queue.readiness(0);
                !queue.stats().busy
            };
            (0..2).all(|_| self.queues.iter().all(is_quiet))
                && self.store.stats().bytes_written == written
        });
    }

    pub(crate) fn restart(self, survival: Survival) -> Self {
        let image = self.sim.power_cut(survival);
        self.store.close();
        let book = self.ledger.book.lock().clone();
        self.setup.recover(image, book)
    }

    pub(crate) fn swap_files(&self) -> Vec<PathBuf> {
        let mut files = self.sim.files_under(DIRECTORY);
        files.retain(|file| file.extension().is_some_and(|extension| extension == "swap"));
        files
    }

    /// Checks that no count, no memory and no file is left.
    #[track_caller]
    pub(crate) fn assert_empty(&self) {
        self.settle();
        self.release();
        let book = self.ledger.book.lock().clone();
        assert_eq!(book.complaints, [""; 0]);
        assert_eq!((book.resident.len(), book.batches.len()), (0, 0));
        for queue in &self.queues {
            let stats = queue.stats();
            let counts = [stats.items, stats.payload, stats.taken_items, stats.swapped_items];
            assert_eq!((counts, stats.swapped_batches), ([0; 4], 0), "{stats:?}");
        }
        let stats = self.store.stats();
        assert_eq!((stats.memory_used, stats.files, stats.disk_bytes), (0, 0, 0), "{stats:?}");
        assert_eq!(self.swap_files(), Vec::<PathBuf>::new());
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Stalls every operation of one kind until it is dropped.
pub(crate) struct Stall {
    reached: Receiver<()>,
    _gate: Sender<()>,
}

impl Stall {
    pub(crate) fn new(sim: &SimDisk, kind: OpKind) -> Self {
        let ((arrive, reached), (gate, opened)) = (bounded(1), bounded(0));
        sim.set_hook(move |operation| {
            if operation.kind == kind {
                let _ = (arrive.try_send(()), opened.recv());
            }
            Verdict::Proceed
        });
        Self { reached, _gate: gate }
    }

    pub(crate) fn wait_until_reached(&self) {
        self.reached.recv_timeout(PATIENCE).unwrap();
    }
}
