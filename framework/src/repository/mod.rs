//! The three repositories: the journal, the swapping queues, the content store and provenance,
//! joined so that one commit changes them all.
//!
//! A [`Node`](crate::Node) is built on it. Used alone, it is a set of durable FlowFile queues.

mod belonging;
mod entry;
mod history;
mod janitor;
mod links;
mod queued;
mod state;
mod tallies;
mod transaction;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::{Mutex, MutexGuard};
use stoplog_api::DataSize;
use stoplog_api::codec::Encode;
use stoplog_content::ContentStore;
use stoplog_provenance::ProvenanceStore;
use stoplog_repository_wal::{Position, Progress, Wal};
use stoplog_swap::{SwapQueue, SwapStore};

use crate::connection::Address;
use crate::{NodeError, Settings};
pub(crate) use entry::Kind;
pub use entry::{Entry, StateEntry};
pub(crate) use history::{Kept, Place};
use janitor::Janitor;
use links::{Links, ProvenanceHost};
pub use queued::Queued;
pub(crate) use state::{StateKey, StateTable};
use tallies::Tallies;
pub(crate) use tallies::Tally;
pub use transaction::{Stored, Transaction};
pub(crate) use transaction::{read_locator, read_requirement};

const NEXT_ID: u64 = Kind::HighWater.key(0);
/// No later pack gets this number or a lower one, or an old event would lead to its content.
const NEWEST_PACK: u64 = Kind::HighWater.key(1);

/// The open repositories of one node. Dropping it [closes](Self::close) them.
pub struct Repository {
    stores: Arc<Stores>,
    janitor: Mutex<Option<JoinHandle<()>>>,
}

struct Stores {
    wal: Wal<Entry>,
    swap: SwapStore<Queued>,
    content: ContentStore,
    provenance: ProvenanceStore,
    queues: Mutex<BTreeMap<u32, SwapQueue<Queued>>>,
    state: Mutex<StateTable>,
    tallies: Tallies,
    /// The part of [`Tally::Lost`] that is from this run, its recovery included.
    newly_lost: AtomicU64,
    janitor: Janitor,
    next_id: AtomicU64,
    /// The journal knows that no id from this one on has been used.
    recorded_id: AtomicU64,
    recorded_pack: AtomicU64,
}

impl Repository {
    /// Opens the repositories and recovers every FlowFile into its queue, in bounded memory.
    pub fn open(settings: &Settings, progress: impl FnMut(Progress)) -> Result<Self, NodeError> {
        Ok(Self::open_with_flow(settings, progress, || {})?.0)
    }

    /// Also returns the stored parts of the flow, by number. `make_room` is called once the
    /// directories are locked and their formats accepted, and before recovery needs any space.
    pub(crate) fn open_with_flow(
        settings: &Settings,
        progress: impl FnMut(Progress),
        make_room: impl FnOnce(),
    ) -> Result<(Self, BTreeMap<u32, Arc<String>>), NodeError> {
        let (disk, directory) = (&settings.disk, settings.flowfile_path());
        let content = ContentStore::open(disk.clone(), settings.content_path())?;
        belonging::check_log_is_there(settings)?;
        let links = Arc::new(Links { content: content.clone(), stores: OnceLock::new() });
        let mut options = stoplog_repository_wal::Options::new(&directory)
            .disk(disk.clone())
            .max_journal_size(settings.max_journal_size.bytes())
            .checkpoint_interval(settings.checkpoint_interval.duration())
            .companion(links.clone());
        if let Some(interval) = settings.sync_interval {
            options = options.sync_interval(interval);
        }
        let recovery = options.recover(progress)?;
        let heap = |size: DataSize| usize::try_from(size.bytes()).unwrap_or(usize::MAX);
        let swap = stoplog_swap::Options::new(directory.join("swap"))
            .disk(disk.clone())
            .memory_budget(heap(settings.memory_budget))
            .batch_bytes(heap(settings.swap_batch_size))
            .ledger(links.clone())
            .open()?;
        let host = Arc::new(ProvenanceHost::new(settings, recovery.wal(), &content)?);
        let provenance = settings.provenance_options().open(host.clone())?;
        host.follow(recovery.follow(provenance.cursor()));
        content.set_archive_limits(crate::guard::archive_limits(settings)?);
        let (wake, woken) = crossbeam_channel::bounded(1);
        let stores = Arc::new(Stores {
            wal: recovery.wal().clone(),
            state: Mutex::new(StateTable::new(swap.charge())),
            swap,
            content,
            provenance,
            queues: Mutex::default(),
            tallies: Tallies::default(),
            newly_lost: AtomicU64::new(0),
            janitor: Janitor::new(wake.clone()),
            next_id: AtomicU64::new(1),
            recorded_id: AtomicU64::new(0),
            recorded_pack: AtomicU64::new(0),
        });
        let _ = links.stores.set(Arc::downgrade(&stores));
        let repository = Self { stores: Arc::clone(&stores), janitor: Mutex::new(None) };

        stores.content.trim_archive()?;
        make_room();
        stores.retell(&recovery);
        let mut flow = BTreeMap::new();
        let check = belonging::check_content_is_there(settings)?;
        recovery.replay(|key, entry| {
            check(&entry).and_then(|()| stores.restore(key, entry, &mut flow))
        })?;
        stores.content.set_reclaim_waker(Box::new(move || _ = wake.try_send(())));
        let janitor = std::thread::Builder::new().name("janitor".to_owned());
        let pause = settings.reclaim_interval;
        let janitor = janitor.spawn(move || stores.run_janitor(&woken, pause));
        *repository.janitor.lock() =
            Some(janitor.map_err(|cause| NodeError::Thread(cause.into()))?);
        Ok((repository, flow))
    }

    /// The queue with this number, which is made if need be. Its owner sets its budget and order.
    pub fn queue(&self, number: u32) -> SwapQueue<Queued> {
        self.stores.queue(number)
    }

    /// Every queue that has been asked for or holds FlowFiles, by number.
    pub fn queues(&self) -> BTreeMap<u32, SwapQueue<Queued>> {
        self.stores.queues.lock().clone()
    }

    /// The number of FlowFiles in a queue, with all its partitions.
    pub(crate) fn queued(&self, number: u32) -> u64 {
        let queues = self.stores.queues.lock();
        let others = queues.range(Address::FIRST..).filter(|(at, _)| Address::home(**at) == number);
        queues.get(&number).into_iter().chain(others.map(|it| it.1)).map(SwapQueue::len).sum()
    }

    /// Has all [new ids](Self::new_ids) be above this number.
    pub(crate) fn skip_ids_through(&self, number: u64) {
        self.stores.next_id.fetch_max(number.saturating_add(1), Relaxed);
    }

    /// The first of `count` consecutive numbers that this node has never used, for FlowFile ids
    /// and for the order of arrival.
    #[inline]
    pub fn new_ids(&self, count: usize) -> u64 {
        self.stores.next_id.fetch_add(count as u64, Relaxed)
    }

    /// Journals a transaction and empties it. Only then add its FlowFiles to their queues, and
    /// acknowledge those that it took.
    pub fn commit(&self, transaction: &mut Transaction) -> Result<Position, NodeError> {
        let Stores { content, wal, provenance, next_id, recorded_id, recorded_pack, .. } =
            &*self.stores;
        let marks = [
            (NEXT_ID, recorded_id, next_id.load(Relaxed)),
            (NEWEST_PACK, recorded_pack, transaction.newest_pack),
        ];
        for (key, _, mark) in
            marks.iter().filter(|(_, recorded, mark)| *mark > recorded.load(Relaxed))
        {
            transaction.commit.patch(*key, |out| {
                out.push(Kind::HighWater as u8);
                out.put_varint(*mark);
            });
        }
        let steps = transaction.steps.take();
        let has_steps = steps.is_some();
        let position = self.stores.write(transaction, |transaction| {
            if transaction.has_new_content {
                content.flush()?;
            }
            let durability = stoplog_repository_wal::Durability::ProcessCrash;
            let position = wal.commit_with(&mut transaction.commit, durability)?;
            // Before any further write, which may wait for a checkpoint that waits for these.
            if let Some(steps) = steps {
                provenance.record(transaction.commit.first_side_record(), steps);
            }
            Ok(position)
        })?;
        if has_steps {
            // Here, while the caller is still charged for the FlowFiles that the steps keep alive.
            provenance.wait_for_room();
        }
        marks.into_iter().for_each(|(_, recorded, mark)| _ = recorded.fetch_max(mark, Relaxed));
        Ok(position)
    }

    /// The provenance store.
    pub fn provenance(&self) -> &ProvenanceStore {
        &self.stores.provenance
    }

    /// The journal.
    pub fn journal(&self) -> &Wal<Entry> {
        &self.stores.wal
    }

    /// The swap store, which holds the node's memory budget.
    pub fn swap(&self) -> &SwapStore<Queued> {
        &self.stores.swap
    }

    /// The content store.
    pub fn content(&self) -> &ContentStore {
        &self.stores.content
    }

    /// Frees now what the background would free soon, and says whether more may follow.
    pub fn tidy(&self) -> Result<bool, NodeError> {
        self.stores.tidy(true)
    }

    /// The bytes of content that have been dropped and not yet looked at for reclaim.
    pub(crate) fn dropped_bytes(&self) -> u64 {
        self.stores.janitor.dropped.load(Relaxed)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, StateTable> {
        self.stores.state.lock()
    }

    pub(crate) fn tally(&self, tally: Tally) -> u64 {
        self.stores.tallies.get(tally)
    }

    pub(crate) fn newly_lost(&self) -> u64 {
        self.stores.newly_lost.load(Relaxed)
    }

    /// Syncs, and ends the background threads.
    pub fn close(&self) -> Result<(), NodeError> {
        let Stores { janitor, swap, wal, .. } = &*self.stores;
        janitor.stopping.store(true, Relaxed);
        let _ = janitor.wake.try_send(());
        if let Some(thread) = self.janitor.lock().take() {
            let _ = thread.join();
        }
        swap.close();
        self.stores.provenance.close();
        let closed = wal.close();
        self.stores.content.close();
        Ok(closed?)
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl Stores {
    fn queue(&self, number: u32) -> SwapQueue<Queued> {
        let make = || {
            // Until its owner says more, only the node's budget has a claim on it.
            let queue = self.swap.queue(number.into());
            queue.set_budget(usize::MAX);
            queue
        };
        self.queues.lock().entry(number).or_insert_with(make).clone()
    }

    fn restore(
        &self,
        key: u64,
        entry: Entry,
        flow: &mut BTreeMap<u32, Arc<String>>,
    ) -> Result<(), NodeError> {
        let number = Kind::number_of(key);
        match entry {
            Entry::FlowFile(flowfile) => {
                self.queue(flowfile.placement.queue).extend([Queued::arriving(flowfile)]);
                self.swap.wait_for_room()?;
            }
            Entry::Batch(queued) => {
                let (queue, batch) = &*queued;
                // A file that may yet come back is for a repair to give up, not for a start.
                self.swap.check_is_there(batch)?;
                self.queue(*queue).restore(batch.clone());
                if batch.items() == 0 {
                    self.retire(batch);
                }
            }
            Entry::Pack(usage) => {
                self.content.reserve_numbers_through(number);
                if usage.is_empty() && self.content.pack_bytes(number) == 0 {
                    let mut transaction = Transaction::default();
                    transaction.commit.delete(key);
                    self.spill(&mut transaction)?;
                }
            }
            Entry::State(entry) => {
                let key = (Arc::clone(&entry.owner), Arc::clone(&entry.key));
                self.state.lock().install((key, Some(entry)));
            }
            Entry::Component(json) => drop(flow.insert(number as u32, json)),
            Entry::Tally(sum) => self.tallies.restore(key, sum),
            Entry::HighWater(pack) if key == NEWEST_PACK => {
                self.content.reserve_numbers_through(pack)
            }
            Entry::HighWater(next_id) => self.next_id.store(next_id, Relaxed),
        }
        Ok(())
    }

    /// Commits bookkeeping that is also taken during recovery.
    fn spill(&self, transaction: &mut Transaction) -> Result<(), NodeError> {
        self.write(transaction, |transaction| Ok(self.wal.spill(&mut transaction.commit)?))
            .map(drop)
    }

    fn write(
        &self,
        transaction: &mut Transaction,
        journal: impl FnOnce(&mut Transaction) -> Result<Position, NodeError>,
    ) -> Result<Position, NodeError> {
        transaction.seal();
        let result = journal(transaction);
        if result.is_ok() {
            self.tallies.add(&transaction.tallies);
            for (tally, amount) in &transaction.tallies {
                let sum = match (tally, amount) {
                    (Tally::Content(_), ..0) => &self.janitor.dropped,
                    (Tally::Lost, 1..) => &self.newly_lost,
                    _ => continue,
                };
                sum.fetch_add(amount.unsigned_abs(), Relaxed);
            }
            transaction.released.iter().for_each(|pack| self.content.note_released(*pack));
            for (batch, ..) in &transaction.unswapped {
                if let Some(Entry::Batch(queued)) = self.wal.get(Kind::Batch.key(batch.number()))
                    && queued.1.items() == 0
                {
                    self.retire(&queued.1);
                }
            }
        }
        transaction.clear();
        result
    }
}
