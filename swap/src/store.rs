//! What the queues share: the swap files, the threads that write them and the memory budget.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use crossbeam_channel::{Sender, unbounded};
use parking_lot::{Condvar, Mutex};
use stoplog_storage::{DirectoryLock, DiskFile, StorageError};

use crate::files::Files;
use crate::format::BatchReader;
use crate::memory::Memory;
use crate::queue::Queue;
use crate::writer::Writer;
use crate::{Batch, BatchId, Charge, Item, Options, Origin, SwapError, SwapQueue, merger, writer};

const MOST_COMPRESSORS: usize = 4;
const KEPT_READERS: usize = 4;

/// Swap files in one directory, and the memory budget of the queues that use them.
///
/// Clones share it. It [closes](Self::close) when it and all its queues have been dropped.
pub struct SwapStore<T: Item> {
    pub(crate) shared: Arc<Shared<T>>,
    owner: Arc<Owner<T>>,
}

/// What a store holds and has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreStats {
    /// The estimated heap that counts against the budget.
    pub memory_used: usize,
    /// The budget.
    pub memory_budget: usize,
    /// Swap files.
    pub files: usize,
    /// The bytes of the batches in them that have not been released.
    pub disk_bytes: u64,
    /// The bytes of all batches written since it was opened.
    pub bytes_written: u64,
}

pub(crate) struct Shared<T> {
    pub(crate) options: Options<T>,
    pub(crate) files: Arc<Files>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) writer: Writer<T>,
    /// `None` ends the merger.
    pub(crate) merges: Sender<Option<Arc<Queue<T>>>>,
    /// Counts takes, by which queues are told hot from cold.
    pub(crate) clock: AtomicU64,
    /// Whether `failure` is set. Nothing is swapped out while it is.
    pub(crate) paused: AtomicBool,
    failure: Mutex<Option<SwapError>>,
    room: Condvar,
    queues: Mutex<Vec<Weak<Queue<T>>>>,
    relieving: Mutex<()>,
    readers: Mutex<Vec<BatchReader>>,
}

struct Owner<T: Item> {
    shared: Arc<Shared<T>>,
    running: Mutex<Option<(Vec<JoinHandle<()>>, DirectoryLock)>>,
}

impl<T: Item> Clone for SwapStore<T> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), owner: Arc::clone(&self.owner) }
    }
}

impl<T: Item> SwapStore<T> {
    pub(crate) fn open(options: Options<T>) -> Result<Self, SwapError> {
        let lock = options.disk.lock_directory(&options.directory)?;
        let files = Arc::new(Files::open(options.disk.clone(), options.directory.clone())?);
        if options.ledger.is_none() {
            files.release_unclaimed()?;
        }
        let (writer, jobs, tickets) = Writer::new();
        let (merges, wanted_merges) = unbounded();
        let shared = Arc::new(Shared {
            memory: Arc::new(Memory::new(options.memory_budget)),
            options,
            files,
            writer,
            merges,
            clock: AtomicU64::new(1),
            paused: AtomicBool::new(false),
            failure: Mutex::new(None),
            room: Condvar::new(),
            queues: Mutex::default(),
            relieving: Mutex::new(()),
            readers: Mutex::default(),
        });
        let running = Mutex::new(Some((Vec::new(), lock)));
        let store =
            Self { owner: Arc::new(Owner { shared: Arc::clone(&shared), running }), shared };
        store.spawn("swap-merge", move |shared| merger::run(shared, &wanted_merges))?;
        store.spawn("swap-sync", move |shared| writer::run_lander(shared, &tickets))?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..(cores / 2).clamp(1, MOST_COMPRESSORS) {
            let jobs = jobs.clone();
            store.spawn("swap-write", move |shared| writer::run_compressor(shared, &jobs))?;
        }
        Ok(store)
    }

    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Shared<T>) + Send + 'static,
    ) -> Result<(), SwapError> {
        let shared = Arc::clone(&self.shared);
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || work(&shared));
        let thread = thread.map_err(|cause| SwapError::Thread(cause.into()))?;
        if let Some((threads, _)) = &mut *self.owner.running.lock() {
            threads.push(thread);
        }
        Ok(())
    }

    /// A new, empty FIFO queue with a budget of 10 MiB. The ledger knows it by `id`.
    pub fn queue(&self, id: u64) -> SwapQueue<T> {
        let queue = SwapQueue::new(self.clone(), id);
        let mut queues = self.shared.queues.lock();
        if queues.len() == queues.capacity() {
            queues.retain(|queue| queue.strong_count() > 0);
        }
        queues.push(Arc::downgrade(&queue.queue));
        queue
    }

    /// Has cold queues give way if the budget is reached, and waits while the disk is behind.
    /// Fails if memory is short and swapping out is failing, which the store keeps retrying.
    #[inline]
    pub fn wait_for_room(&self) -> Result<(), SwapError> {
        self.shared.wait_for_room()
    }

    /// Why nothing can be swapped out just now, if that is so.
    pub fn failure(&self) -> Option<SwapError> {
        self.shared.failure()
    }

    /// A way to count memory outside the queues against their budget.
    pub fn charge(&self) -> Charge {
        Charge::new(&self.shared.memory)
    }

    /// Reads the item at `origin`, which need not be in a restored batch.
    pub fn read_item(&self, origin: Origin) -> Result<T, SwapError> {
        Ok(self.shared.read(origin.batch, |reader, file| reader.item(file, origin))?)
    }

    /// Fails if a batch holds items and its file was missing when the store was opened.
    pub fn check_is_there(&self, batch: &Batch) -> Result<(), SwapError> {
        if batch.items() > 0 {
            self.shared.files.check_is_there(batch.id().file())?;
        }
        Ok(())
    }

    /// Gives `visit` each item that a batch still holds, in order.
    pub fn read_batch(&self, batch: &Batch, mut visit: impl FnMut(T)) -> Result<(), SwapError> {
        Ok(self.shared.read_batch(batch, |_, _, item| visit(item))?)
    }

    /// Frees the space of batches that the ledger will never need again. Their ids may be used
    /// again after a restart. Once the store is closed, it leaves the space to the next
    /// [`release_unrestored`](Self::release_unrestored).
    pub fn release(&self, batches: &[BatchId]) -> Result<(), SwapError> {
        Ok(self.shared.files.release(batches)?)
    }

    /// Frees the space of all batches of earlier runs that have not been restored.
    pub fn release_unrestored(&self) -> Result<(), SwapError> {
        Ok(self.shared.files.release_unclaimed()?)
    }

    /// What the store holds and has done.
    pub fn stats(&self) -> StoreStats {
        let Shared { files, memory, .. } = &*self.shared;
        StoreStats {
            memory_used: memory.used(),
            memory_budget: memory.budget,
            files: files.count(),
            disk_bytes: files.bytes.load(Relaxed),
            bytes_written: files.bytes_written.load(Relaxed),
        }
    }

    /// [`StoreStats::memory_used`], for which it takes no lock.
    #[inline]
    pub fn memory_used(&self) -> usize {
        self.shared.memory.used()
    }

    /// Returns once nothing is being written.
    pub fn flush(&self) {
        let mut failure = self.shared.failure.lock();
        while self.shared.memory.writing() > 0 {
            self.shared.room.wait(&mut failure);
        }
    }

    /// Finishes what is being written, ends the threads and unlocks the directory.
    pub fn close(&self) {
        self.owner.close();
    }
}

impl<T: Item> Shared<T> {
    #[inline]
    pub(crate) fn wait_for_room(&self) -> Result<(), SwapError> {
        loop {
            self.relieve();
            if self.memory.is_backlogged() {
                let mut failure = self.failure.lock();
                // A store that its own sync thread is closing writes nothing meanwhile.
                while self.memory.is_backlogged() && !matches!(*failure, Some(SwapError::Closed)) {
                    self.room.wait(&mut failure);
                }
            }
            if self.memory.used() <= self.memory.budget {
                return Ok(());
            }
            if let Some(failure) = self.failure() {
                return Err(failure);
            }
            // Otherwise every retry on a full disk would let more in.
            if self.excess().is_none() && !self.memory.is_backlogged() {
                return Ok(());
            }
        }
    }

    #[inline]
    fn excess(&self) -> Option<usize> {
        self.memory.excess(!self.paused.load(Relaxed))
    }

    /// Evicts from the coldest queues, and among equally cold ones from the largest.
    #[inline]
    pub(crate) fn relieve(&self) {
        if self.excess().is_none() {
            return;
        }
        let _alone = self.relieving.lock();
        let Some(mut excess) = self.excess() else { return };
        let mut queues = self.queues();
        queues.sort_by_cached_key(|queue| {
            let state = queue.lock(self);
            (state.last_taken, Reverse(state.resident_heap() + state.read_ahead_heap()))
        });
        for queue in queues {
            excess = excess.saturating_sub(queue.lock(self).give_way(excess));
            if excess == 0 {
                break;
            }
        }
    }

    pub(crate) fn queues(&self) -> Vec<Arc<Queue<T>>> {
        self.queues.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Pauses or resumes swapping out, and wakes those who wait for room.
    pub(crate) fn set_failure(&self, new: Option<SwapError>) {
        let mut failure = self.failure.lock();
        if !matches!(*failure, Some(SwapError::Closed)) {
            self.paused.store(new.is_some(), Relaxed);
            *failure = new;
        }
        self.room.notify_all();
    }

    pub(crate) fn notify_room(&self) {
        drop(self.failure.lock());
        self.room.notify_all();
    }

    pub(crate) fn failure(&self) -> Option<SwapError> {
        self.paused.load(Relaxed).then(|| self.failure.lock().clone()).flatten()
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(*self.failure.lock(), Some(SwapError::Closed))
    }

    pub(crate) fn read<V>(
        &self,
        batch: BatchId,
        work: impl FnOnce(&mut BatchReader, &DiskFile) -> Result<V, StorageError>,
    ) -> Result<V, StorageError> {
        let file = self.files.reader(batch)?;
        let mut reader = self.readers.lock().pop().unwrap_or_default();
        let result = work(&mut reader, &file);
        let mut readers = self.readers.lock();
        if readers.len() < KEPT_READERS {
            readers.push(reader);
        }
        result
    }

    pub(crate) fn read_batch(
        &self,
        batch: &Batch,
        mut visit: impl FnMut(u32, u64, T),
    ) -> Result<(), StorageError> {
        self.read(batch.id, |reader, file| {
            let table = reader.table(file, batch.id)?;
            let held = table
                .iter()
                .filter(|block| block.indices.clone().any(|index| !batch.gone.contains(index)));
            held.into_iter().try_for_each(|block| {
                reader.block((file, batch.id), block, &batch.gone, |index, sequence, item| {
                    (index < batch.count).then(|| visit(index, sequence, item)).is_some()
                })
            })
        })
    }
}

impl<T: Item> Owner<T> {
    fn close(&self) {
        let Some((threads, _lock)) = self.running.lock().take() else { return };
        self.shared.set_failure(Some(SwapError::Closed));
        let _ = self.shared.merges.send(None);
        self.shared.writer.close();
        for thread in threads {
            // A ledger or a waker may have held the last handle.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
        for queue in self.shared.queues() {
            queue.lock(&self.shared).end_chore(None);
        }
        self.shared.files.close();
    }
}

impl<T: Item> Drop for Owner<T> {
    fn drop(&mut self) {
        self.close();
    }
}
