//! Swapping out. Several threads compress and write batches; one more syncs them in groups, tells
//! the ledger and hands each back to its queue, in the order in which they were submitted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use parking_lot::Mutex;

use crate::entry::Entry;
use crate::error::contain;
use crate::files::WritableFile;
use crate::format::{BatchEncoder, summarize};
use crate::queue::{Fence, Queue};
use crate::store::Shared;
use crate::{Batch, Item, SwapError};

pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Sorted entries on their way to disk.
pub(crate) struct Job<T> {
    pub(crate) queue: Arc<Queue<T>>,
    pub(crate) fence: Fence,
    pub(crate) entries: Vec<Entry<T>>,
    pub(crate) heap: usize,
}

type Written<T> = (Job<T>, Result<(Arc<WritableFile>, Batch), SwapError>);
type Assignment<T> = (Job<T>, Sender<Written<T>>);
type Ticket<T> = Receiver<Written<T>>;
type Channels<T> = (Sender<Assignment<T>>, Sender<Ticket<T>>);

pub(crate) struct Writer<T>(Mutex<Option<Channels<T>>>);

impl<T> Writer<T> {
    pub(crate) fn new() -> (Self, Receiver<Assignment<T>>, Receiver<Ticket<T>>) {
        let ((jobs, assigned), (tickets, issued)) = (unbounded(), unbounded());
        (Self(Mutex::new(Some((jobs, tickets)))), assigned, issued)
    }

    /// Returns the job if the store has closed.
    pub(crate) fn submit(&self, job: Job<T>) -> Option<Job<T>> {
        let channels = self.0.lock();
        let Some((jobs, tickets)) = &*channels else { return Some(job) };
        let (result, ticket) = bounded(1);
        let _ = tickets.send(ticket);
        jobs.send((job, result)).err().map(|unsent| unsent.0.0)
    }

    pub(crate) fn close(&self) {
        self.0.lock().take();
    }
}

pub(crate) fn run_compressor<T: Item>(shared: &Shared<T>, jobs: &Receiver<Assignment<T>>) {
    let mut encoder = BatchEncoder::default();
    for (job, result) in jobs {
        // One failure answers for all the jobs behind it.
        let failure = shared.failure().filter(|failure| !matches!(failure, SwapError::Closed));
        let compress = || contain("encoding an item", || encoder.compress(&job.entries));
        let written = failure.map_or_else(compress, Err).and_then(|len| {
            let (file, id) = shared.files.allocate(len)?;
            if let Err(error) = encoder.write(&file.file, id) {
                let _ = shared.files.release(&[id]);
                return Err(error.into());
            }
            Ok((file, summarize(&job.entries, id, len, job.fence.order)))
        });
        let _ = result.send((job, written));
    }
}

pub(crate) fn run_lander<T: Item>(shared: &Shared<T>, tickets: &Receiver<Ticket<T>>) {
    let (mut next, mut resume_at, mut failing) = (None, None::<Instant>, false);
    loop {
        let ticket = match (next.take(), resume_at) {
            (Some(ticket), _) => Ok(ticket),
            (None, Some(time)) => tickets.recv_deadline(time),
            (None, None) => tickets.recv().map_err(RecvTimeoutError::from),
        };
        let mut group: Vec<Written<T>> = match ticket {
            Ok(ticket) => ticket.recv().into_iter().collect(),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                resume_at = None;
                shared.set_failure(None);
                shared.queues().iter().for_each(|queue| queue.lock(shared).resume());
                shared.relieve();
                continue;
            }
        };
        while let Ok(ticket) = tickets.try_recv() {
            match ticket.try_recv() {
                Ok(written) => group.push(written),
                Err(_) => {
                    next = Some(ticket);
                    break;
                }
            }
        }
        match land(shared, group) {
            Ok(()) => failing = false,
            Err(error) => {
                if !std::mem::replace(&mut failing, true) {
                    tracing::warn!("swapping out failed and will be tried again: {error}");
                }
                resume_at = Some(Instant::now() + RETRY_PAUSE);
            }
        }
    }
}

fn land<T: Item>(shared: &Shared<T>, group: Vec<Written<T>>) -> Result<(), SwapError> {
    let mut synced: Option<Arc<WritableFile>> = None;
    let mut outcome = Ok(());
    for (job, written) in group {
        let recorded = written.and_then(|(file, batch)| {
            let Some(ledger) = &shared.options.ledger else { return Ok(batch) };
            if !synced.as_ref().is_some_and(|synced| Arc::ptr_eq(synced, &file)) {
                if let Err(error) = shared.files.sync(&file) {
                    let _ = shared.files.release(&[batch.id]);
                    return Err(error.into());
                }
                synced = Some(Arc::clone(&file));
            }
            shared.files.uncache(&file.file, &batch);
            let mut items = job.entries.iter().map(|entry| (&entry.item, entry.receipt()));
            contain("the ledger", || {
                let told = ledger.swapped_out(job.queue.id, &batch, &mut items);
                told.map(|()| batch).map_err(|cause| SwapError::Ledger(cause.into()))
            })
        });
        if let Err(error) = &recorded {
            shared.set_failure(Some(error.clone()));
            outcome = Err(error.clone());
        }
        let queue = Arc::clone(&job.queue);
        let written_entries = queue.lock(shared).land(job, recorded.ok());
        drop(written_entries);
        shared.notify_room();
        queue.wake();
    }
    outcome
}
