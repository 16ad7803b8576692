//! Where commits leave their steps for the writer, which takes them in the order of their ids.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::Steps;

/// The writer is woken for this much, so that a small commit does not pay for a wake-up.
const WORTH_WAKING: usize = 256 * 1024;
/// Commits wait while more than this is held.
const MOST_HEAP: usize = 4 << 20;

pub(crate) enum Delivery {
    Steps(Steps),
    /// This many events that will never come, and why.
    Missing(u64, &'static str),
}

impl Delivery {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Steps(steps) => steps.len() as u64,
            Self::Missing(count, _) => *count,
        }
    }
}

/// What the writer is to do next.
pub(crate) enum Task {
    /// With the id of the first event.
    Write(u64, Delivery),
    /// Write all that is held, up to this id, and have it made durable if that is asked for.
    Flush {
        cursor: u64,
        settle: bool,
    },
    /// Look for segments that have expired.
    Expire,
    End,
}

#[derive(Default)]
struct State {
    waiting: BTreeMap<u64, Delivery>,
    /// Of those, and of the one that is being written.
    heap: usize,
    in_hand: usize,
    /// The id that the writer takes next.
    next: u64,
    /// The id after the highest that has been left.
    end: u64,
    /// All events before this id are in files.
    flushed: u64,
    /// The ids up to which a flush, and a durable one, are wanted.
    flush_wanted: Option<u64>,
    settle_wanted: Option<u64>,
    expiry_changed: bool,
    /// The writer has not moved for too long, so nobody waits for it until it does.
    stalled: bool,
    closed: bool,
}

pub(crate) struct Inbox {
    state: Mutex<State>,
    work: Condvar,
    progress: Condvar,
    patience: Duration,
}

impl Inbox {
    pub(crate) fn new(cursor: u64, patience: Duration) -> Self {
        let state = State { next: cursor, end: cursor, flushed: cursor, ..State::default() };
        let (work, progress) = Default::default();
        Self {
            state: Mutex::new(state),
            work,
            progress,
            patience: patience.min(Duration::from_hours(24)),
        }
    }

    pub(crate) fn end(&self) -> u64 {
        self.state.lock().end
    }

    pub(crate) fn leave(&self, first_id: u64, mut delivery: Delivery) {
        let (mut state, count) = (self.state.lock(), delivery.len());
        if count == 0 || state.closed {
            return;
        }
        state.end = state.end.max(first_id + count);
        if state.stalled && state.heap > MOST_HEAP {
            delivery = Delivery::Missing(count, "the provenance repository's disk did not keep up");
        }
        match (state.waiting.range_mut(..first_id).next_back(), &delivery) {
            (Some((id, Delivery::Missing(earlier, _))), Delivery::Missing(..))
                if id + *earlier == first_id =>
            {
                *earlier += count;
            }
            _ => {
                state.heap += if let Delivery::Steps(steps) = &delivery { steps.heap } else { 0 };
                state.waiting.insert(first_id, delivery);
            }
        }
        if state.heap >= WORTH_WAKING || state.flush_wanted.or(state.settle_wanted).is_some() {
            self.work.notify_one();
        }
    }

    /// Waits while the writer is behind, for as long as it moves.
    pub(crate) fn wait_for_room(&self) {
        let mut state = self.state.lock();
        while state.heap > MOST_HEAP && !state.stalled && !state.closed {
            let next = state.next;
            if self.progress.wait_for(&mut state, self.patience).timed_out() && state.next == next {
                state.stalled = true;
            }
        }
    }

    /// Has all that has been left so far written, unless that takes too long. Returns the id before
    /// which all has been.
    pub(crate) fn flush(&self) -> u64 {
        let mut state = self.state.lock();
        let end = state.end;
        if state.flushed < end && !state.stalled {
            state.flush_wanted.get_or_insert(end);
            let behind = |state: &mut State| {
                if state.flushed < end {
                    state.flush_wanted.get_or_insert(end);
                    self.work.notify_one();
                }
                state.flushed < end && !state.closed
            };
            self.progress.wait_while_for(&mut state, behind, self.patience);
        }
        state.flushed
    }

    pub(crate) fn want_settled(&self, cursor: u64) {
        let mut state = self.state.lock();
        state.settle_wanted = state.settle_wanted.max(Some(cursor));
        self.work.notify_one();
    }

    pub(crate) fn note_expiry_changed(&self) {
        self.state.lock().expiry_changed = true;
        self.work.notify_one();
    }

    pub(crate) fn note_flushed(&self, cursor: u64) {
        self.state.lock().flushed = cursor;
        self.progress.notify_all();
    }

    pub(crate) fn close(&self) {
        self.state.lock().closed = true;
        self.work.notify_one();
        self.progress.notify_all();
    }

    /// Says that the last task is done, and waits for the next.
    pub(crate) fn next_task(&self, next_expiry: Option<Instant>) -> Task {
        let mut guard = self.state.lock();
        (guard.heap, guard.in_hand, guard.stalled) = (guard.heap - guard.in_hand, 0, false);
        if guard.heap <= MOST_HEAP {
            self.progress.notify_all();
        }
        loop {
            let state = &mut *guard;
            let cursor = state.next;
            let settle = state.settle_wanted.take_if(|wanted| *wanted <= cursor).is_some();
            if state.flush_wanted.take_if(|wanted| *wanted <= cursor).is_some() || settle {
                return Task::Flush { cursor, settle };
            }
            let is_due = next_expiry.is_some_and(|time| time <= Instant::now());
            if std::mem::take(&mut state.expiry_changed) || is_due {
                return Task::Expire;
            }
            if let Some(delivery) = state.waiting.remove(&cursor) {
                state.next += delivery.len();
                state.in_hand = if let Delivery::Steps(steps) = &delivery { steps.heap } else { 0 };
                return Task::Write(cursor, delivery);
            }
            if state.closed {
                return Task::End;
            }
            match next_expiry {
                Some(time) => drop(self.work.wait_until(&mut guard, time)),
                None => self.work.wait(&mut guard),
            }
        }
    }
}
