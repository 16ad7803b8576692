//! The thread that keeps the number of runs bounded, and sorts batches again for a new order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::Receiver;

use crate::queue::{BATCH_ITEMS, Chore, Fence, Queue};
use crate::run::Run;
use crate::runs::{Next, Runs};
use crate::store::Shared;
use crate::writer::RETRY_PAUSE;
use crate::{Batch, Charge, Item, Order, SwapError};

pub(crate) fn run<T: Item>(shared: &Shared<T>, wanted: &Receiver<Option<Arc<Queue<T>>>>) {
    let mut failing = false;
    while let Ok(Some(queue)) = wanted.recv() {
        let chore = queue.lock(shared).take_chore();
        let result = match chore {
            Some((Chore::Merge(runs), fence, order)) => merge(shared, &queue, runs, fence, &order),
            Some((Chore::Sort(batch), fence, order)) => sort(shared, &queue, batch, fence, &order),
            None => Ok(()),
        };
        if let Err(error) = &result
            && !shared.is_closed()
        {
            if !failing {
                tracing::warn!("merging swap batches failed and will be tried again: {error}");
            }
            std::thread::sleep(RETRY_PAUSE);
        }
        failing = result.is_err();
        queue.lock(shared).end_chore(result.err());
        queue.wake();
    }
}

/// Reads the runs as a consumer would and swaps the entries out again, so that each new batch is
/// recorded, and is safe to stop after, like any other.
fn merge<T: Item>(
    shared: &Shared<T>,
    queue: &Arc<Queue<T>>,
    mut runs: Runs<T>,
    fence: Fence,
    order: &Order<T>,
) -> Result<(), SwapError> {
    let (mut charge, read_ahead) = (Charge::new(&shared.memory), shared.memory.read_ahead_limit());
    loop {
        let (mut entries, mut heap, mut spent, mut losses) =
            (Vec::new(), 0, Vec::new(), Vec::new());
        let mut result = shared.wait_for_room();
        while result.is_ok() && heap < shared.options.batch_bytes && entries.len() < BATCH_ITEMS {
            match runs.next(&mut spent) {
                Some(Next::Entry(entry)) => {
                    heap += entry.heap_size();
                    entries.push(entry);
                }
                Some(Next::Load(mut run)) => {
                    let loaded = run.load(shared, order, runs.allowance(read_ahead), &mut spent);
                    result = loaded.map(|loss| losses.extend(loss)).map_err(SwapError::from);
                    runs.put(run);
                    runs.limit_read_ahead(read_ahead, 1);
                    charge.set(runs.read_ahead_bytes() + runs.fixed_bytes() + heap);
                }
                None => break,
            }
        }
        charge.set(runs.read_ahead_bytes() + runs.fixed_bytes());
        losses.iter().for_each(|loss| queue.report(shared, loss));

        let mut state = queue.lock(shared);
        state.note_read(spent, &losses);
        entries.iter().for_each(|entry| state.note_unswapped(entry));
        state.swap_out(fence.lane, order.id, entries, heap);
        let goes_on = result.is_ok() && !shared.paused.load(Relaxed);
        if !runs.bound().is_some_and(|bound| goes_on && state.advance_fence(fence, bound)) {
            state.put_back(fence, runs.into_runs());
            return result;
        }
        drop(state);
        queue.wake();
    }
}

/// Moves a batch's entries into memory under the new order. They overflow again as any do.
fn sort<T: Item>(
    shared: &Shared<T>,
    queue: &Arc<Queue<T>>,
    batch: Batch,
    fence: Fence,
    order: &Order<T>,
) -> Result<(), SwapError> {
    let mut run = Run::new(batch, None);
    let (mut entries, mut spent, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    let mut result = shared.wait_for_room();
    while result.is_ok() && spent.is_empty() {
        let loaded = run.load(shared, order, usize::MAX, &mut spent);
        result = loaded.map(|loss| losses.extend(loss)).map_err(SwapError::from);
        entries.extend(std::iter::from_fn(|| run.pop(&mut spent)));
    }
    losses.iter().for_each(|loss| queue.report(shared, loss));

    let mut state = queue.lock(shared);
    state.note_read(spent, &losses);
    entries.iter().for_each(|entry| state.note_unswapped(entry));
    state.readmit(fence.lane, entries);
    state.put_back_unsorted(fence, run.into_batches());
    result
}
