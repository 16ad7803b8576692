//! A journal in memory, durable at once, that checks what it is told.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use stoplog_api::codec::Decoder;
use stoplog_swap::{Batch, BatchId, Item, Ledger, LedgerError, Loss, Origin, Receipt};

use crate::rig::Job;

type Observer = Box<dyn FnMut(&Batch) -> Result<(), LedgerError> + Send>;

#[derive(Clone, Default)]
pub(crate) struct Book {
    /// The queue and value of each item that is in no batch, by id.
    pub(crate) resident: BTreeMap<u64, (u64, Job)>,
    /// The queue and summary of each batch, and the ids of its items.
    pub(crate) batches: BTreeMap<BatchId, (u64, Batch, Vec<u64>)>,
    /// Batches that are ready to be released.
    pub(crate) unneeded: Vec<BatchId>,
    pub(crate) losses: Vec<Loss>,
    /// Kept for the test's thread, since a panic on one of the store's would hang it.
    pub(crate) complaints: Vec<String>,
}

#[derive(Default)]
pub(crate) struct CheckingLedger {
    pub(crate) book: Mutex<Book>,
    /// Sees each batch first, and may refuse it.
    pub(crate) observer: Mutex<Option<Observer>>,
}

impl Book {
    /// Notes that `job` has left the place that `origin` names.
    pub(crate) fn remove(&mut self, queue: u64, job: &Job, origin: Option<Origin>) {
        let was_there = match origin {
            None => self.resident.remove(&job.id).is_some_and(|(owner, _)| owner == queue),
            Some(Origin { batch: id, index }) => {
                let was_there = self.batches.get_mut(&id).is_some_and(|(owner, batch, ids)| {
                    (*owner, ids.get(index as usize)) == (queue, Some(&job.id))
                        && batch.remove(index..index + 1, job.payload_size()) == 1
                });
                self.retire_if_empty(id);
                was_there
            }
        };
        if !was_there {
            self.complaints.push(format!("item {} of queue {queue} is not at {origin:?}", job.id));
        }
    }

    fn retire_if_empty(&mut self, id: BatchId) {
        if self.batches.get(&id).is_some_and(|(_, batch, _)| batch.items() == 0) {
            self.batches.remove(&id);
            self.unneeded.push(id);
        }
    }
}

impl Ledger<Job> for CheckingLedger {
    fn swapped_out(
        &self,
        queue: u64,
        batch: &Batch,
        items: &mut dyn Iterator<Item = (&Job, Receipt)>,
    ) -> Result<(), LedgerError> {
        let verdict = self.observer.lock().as_mut().map_or(Ok(()), |observer| observer(batch));
        let mut book = self.book.lock();
        verdict.inspect_err(|_| book.unneeded.push(batch.id()))?;
        let (mut ids, mut payload) = (Vec::new(), 0);
        for (job, receipt) in items {
            book.remove(queue, job, receipt.origin);
            ids.push(job.id);
            payload += receipt.payload;
        }
        if (ids.len() as u64, payload) != (batch.items(), batch.payload()) {
            book.complaints.push(format!("{batch:?} does not sum up its items"));
        }
        if book.batches.insert(batch.id(), (queue, batch.clone(), ids)).is_some() {
            book.complaints.push(format!("{:?} is in use", batch.id()));
        }
        Ok(())
    }

    fn lost(&self, _queue: u64, loss: &Loss) {
        let mut book = self.book.lock();
        match book.batches.get_mut(&loss.batch) {
            Some((_, batch, _)) => _ = batch.remove(loss.indices.clone(), loss.payload),
            None => book.complaints.push(format!("{loss:?} is of no known batch")),
        }
        book.retire_if_empty(loss.batch);
        book.losses.push(loss.clone());
    }
}

/// A summary as it comes back from a journal on disk.
pub(crate) fn stored(batch: &Batch) -> Batch {
    let mut bytes = Vec::new();
    batch.encode(&mut bytes);
    let mut input = Decoder::new(&bytes);
    let decoded = Batch::decode(&mut input).unwrap();
    assert!(input.is_empty() && decoded == *batch, "{batch:?} came back as {decoded:?}");
    decoded
}
