//! Runs tasks when they are woken, on a pool that grows when its threads are held up.
//!
//! Nothing polls: with no task ready and no timer set, every thread sleeps.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::NodeError;

/// A thread that has been in one turn for this long no longer counts as one of the workers.
const HELD_UP: Duration = Duration::from_millis(20);
/// One that has been for this long is taken to hang.
const HUNG: Duration = Duration::from_secs(1);
/// The most threads beyond the workers, not counting those that hang. On an overloaded machine
/// every turn is slow, and more threads would only cost memory.
const MOST_SPARES: usize = 32;
/// A thread beyond the number of workers ends after this long without work.
const SPARE_LIFETIME: Duration = Duration::from_secs(10);

/// When a task wants its next turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    /// As soon as the others that are ready have had theirs.
    Again,
    /// When it is woken, or else at this time.
    Sleep(Option<Instant>),
    Never,
}

pub(crate) trait Task: Send + Sync {
    /// Takes one turn. Waking `handle` meanwhile starts another beside it, if it may have several.
    fn run(self: Arc<Self>, handle: &TaskHandle) -> Next;

    /// Whether it gets a thread even when no other task can. Its turns must wait for nothing.
    fn is_urgent(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub(crate) struct TaskHandle {
    id: u64,
    pool: Arc<Pool>,
}

struct Slot {
    task: Arc<dyn Task>,
    most_turns: usize,
    turns: usize,
    queued: bool,
    /// It was woken while it had all the turns that it may have.
    woken: bool,
    timer: Option<Instant>,
}

#[derive(Default)]
struct State {
    slots: HashMap<u64, Slot>,
    last_id: u64,
    ready: VecDeque<u64>,
    /// How many at the front of `ready` were asleep. They go before those that have just had a
    /// turn, so that what one has made moves on before all the others have made as much again.
    risers: usize,
    timers: BTreeSet<(Instant, u64)>,
    threads: usize,
    /// When each turn that is under way began.
    turns: Vec<Instant>,
    /// When the timer thread will wake by itself.
    timer_wakes: Option<Instant>,
    stopping: bool,
}

struct Pool {
    state: Mutex<State>,
    work: Condvar,
    time: Condvar,
    workers: usize,
    /// How many threads are [in the repositories](Scheduler::in_repositories).
    in_repositories: AtomicUsize,
}

pub(crate) struct Scheduler(Arc<Pool>);

pub(crate) struct InRepositories<'a>(&'a AtomicUsize);

impl Drop for InRepositories<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Scheduler {
    pub(crate) fn start(workers: usize) -> Result<Self, NodeError> {
        let (state, work, time, in_repositories) = Default::default();
        let pool = Arc::new(Pool { state, work, time, workers, in_repositories });
        let timer = Arc::clone(&pool);
        let thread = std::thread::Builder::new().name("timer".to_owned());
        thread.spawn(move || timer.keep_time()).map_err(|cause| NodeError::Thread(cause.into()))?;
        Ok(Self(pool))
    }

    /// Adds a task, which sleeps until its handle is woken.
    pub(crate) fn add(&self, task: Arc<dyn Task>, most_turns: usize) -> TaskHandle {
        let mut state = self.0.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        let slot = Slot { task, most_turns, turns: 0, queued: false, woken: false, timer: None };
        state.slots.insert(id, slot);
        TaskHandle { id, pool: Arc::clone(&self.0) }
    }

    /// Until the result is dropped, this thread is not taken to hang. Every thread that took its
    /// place would wait for the same disk, and hold a session's memory meanwhile.
    #[inline]
    pub(crate) fn in_repositories(&self) -> InRepositories<'_> {
        self.0.in_repositories.fetch_add(1, SeqCst);
        InRepositories(&self.0.in_repositories)
    }

    /// Starts no more turns. Threads end as they come free, so a hung one holds up nothing.
    pub(crate) fn stop(&self) {
        let mut state = self.0.state.lock();
        state.stopping = true;
        let slots = std::mem::take(&mut state.slots);
        drop(state);
        self.0.work.notify_all();
        self.0.time.notify_all();
        drop(slots);
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.stop();
    }
}

impl TaskHandle {
    pub(crate) fn wake(&self) {
        let mut state = self.pool.state.lock();
        if state.enqueue(self.id, true) {
            self.pool.find_thread(&mut state);
        }
    }

    /// Sets the first timer of a task that has had no turn yet.
    pub(crate) fn wake_at(&self, time: Instant) {
        let state = &mut *self.pool.state.lock();
        if let Some(slot) = state.slots.get_mut(&self.id) {
            slot.timer = Some(time);
            state.timers.insert((time, self.id));
            self.pool.wake_timer_by(state, time);
        }
    }

    /// Lets the task have one more turn at a time, for work that must not wait for a hung one.
    pub(crate) fn widen(&self) {
        if let Some(slot) = self.pool.state.lock().slots.get_mut(&self.id) {
            slot.most_turns += 1;
        }
        self.wake();
    }
}

impl State {
    fn enqueue(&mut self, id: u64, is_called: bool) -> bool {
        let Some(slot) = self.slots.get_mut(&id).filter(|slot| !slot.queued) else { return false };
        slot.woken = slot.turns >= slot.most_turns;
        slot.queued = !slot.woken;
        if slot.queued {
            let (is_urgent, rises) = (slot.task.is_urgent(), is_called && slot.turns == 0);
            let last = if rises { self.risers } else { self.ready.len() };
            self.ready.insert(if is_urgent { 0 } else { last }, id);
            self.risers += usize::from(is_urgent || rises);
        }
        slot.queued
    }

    fn dequeue(&mut self) -> Option<u64> {
        self.risers = self.risers.saturating_sub(1);
        self.ready.pop_front()
    }

    fn is_next_urgent(&self) -> bool {
        let next = self.ready.front().and_then(|id| self.slots.get(id));
        next.is_some_and(|slot| slot.task.is_urgent())
    }
}

impl Pool {
    fn find_thread(self: &Arc<Self>, state: &mut State) {
        if self.work.notify_one() {
            return;
        }
        let now = Instant::now();
        let held_for = |time| state.turns.iter().filter(|began| now - **began >= time).count();
        let hung = held_for(HUNG).saturating_sub(self.in_repositories.load(SeqCst));
        let is_extra = state.threads - hung >= self.workers + MOST_SPARES;
        let is_needed = state.threads - held_for(HELD_UP) < self.workers;
        if is_needed && (!is_extra || state.is_next_urgent()) {
            let (pool, thread) = (Arc::clone(self), std::thread::Builder::new());
            match thread.name("worker".to_owned()).spawn(move || pool.work(is_extra)) {
                Ok(_) => return state.threads += 1,
                Err(error) => tracing::warn!("cannot start another worker thread: {error}"),
            }
        }
        self.wake_timer_by(state, now + HELD_UP);
    }

    fn wake_timer_by(&self, state: &mut State, time: Instant) {
        if state.timer_wakes.is_none_or(|wakes| time < wakes) {
            state.timer_wakes = Some(time);
            self.time.notify_one();
        }
    }

    fn work(self: Arc<Self>, only_if_urgent: bool) {
        let mut state = self.state.lock();
        while !state.stopping && (!only_if_urgent || state.is_next_urgent()) {
            if let Some(id) = state.dequeue() {
                self.take_turn(&mut state, id);
                continue;
            }
            let timed_out = match state.threads > self.workers {
                true => self.work.wait_for(&mut state, SPARE_LIFETIME).timed_out(),
                false => {
                    self.work.wait(&mut state);
                    false
                }
            };
            if timed_out && state.ready.is_empty() && state.threads > self.workers {
                break;
            }
        }
        state.threads -= 1;
    }

    fn take_turn(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, id: u64) {
        let Some(slot) = state.slots.get_mut(&id) else { return };
        (slot.queued, slot.turns) = (false, slot.turns + 1);
        let (task, began) = (Arc::clone(&slot.task), Instant::now());
        state.turns.push(began);
        if !state.ready.is_empty() {
            self.find_thread(state);
        }
        let handle = TaskHandle { id, pool: Arc::clone(self) };
        let next = MutexGuard::unlocked(state, || task.run(&handle));

        let state = &mut **state;
        if let Some(place) = state.turns.iter().position(|turn| *turn == began) {
            state.turns.swap_remove(place);
        }
        let Some(slot) = state.slots.get_mut(&id) else { return };
        slot.turns -= 1;
        let (again, timer) = match next {
            Next::Again => (true, None),
            // Another turn beside this one may have asked for an earlier time.
            Next::Sleep(time) => (slot.woken, time.into_iter().chain(slot.timer).min()),
            Next::Never => (false, None),
        };
        if let Some(old) = std::mem::replace(&mut slot.timer, timer) {
            state.timers.remove(&(old, id));
        }
        if let Some(time) = timer {
            state.timers.insert((time, id));
            self.wake_timer_by(state, time);
        }
        if next == Next::Never {
            state.slots.remove(&id);
        } else if again {
            state.enqueue(id, false);
        }
    }

    fn keep_time(self: Arc<Self>) {
        let mut state = self.state.lock();
        while !state.stopping {
            let now = Instant::now();
            while let Some(&(time, id)) = state.timers.first().filter(|(time, _)| *time <= now) {
                state.timers.remove(&(time, id));
                state.slots.entry(id).and_modify(|slot| slot.timer = None);
                state.enqueue(id, false);
            }
            state.timer_wakes = state.timers.first().map(|(time, _)| *time);
            if !state.ready.is_empty() {
                self.find_thread(&mut state);
            }
            match state.timer_wakes {
                Some(time) => _ = self.time.wait_until(&mut state, time),
                None => self.time.wait(&mut state),
            }
        }
    }
}

/// Tasks that wait for something to change. Register first, then look again before sleeping.
#[derive(Default)]
pub(crate) struct WaitList {
    occupied: AtomicBool,
    tasks: Mutex<Vec<TaskHandle>>,
}

impl WaitList {
    pub(crate) fn register(&self, handle: &TaskHandle) {
        let mut tasks = self.tasks.lock();
        if tasks.iter().all(|task| task.id != handle.id) {
            tasks.push(handle.clone());
        }
        self.occupied.store(true, SeqCst);
        fence(SeqCst);
    }

    #[inline]
    pub(crate) fn wake_all(&self) {
        fence(SeqCst);
        if self.occupied.load(SeqCst) {
            let mut tasks = self.tasks.lock();
            self.occupied.store(false, SeqCst);
            tasks.drain(..).for_each(|task| task.wake());
        }
    }
}

#[test]
fn a_task_that_is_woken_goes_before_those_that_have_had_a_turn() {
    struct Idle;
    impl Task for Idle {
        fn run(self: Arc<Self>, _: &TaskHandle) -> Next {
            Next::Never
        }
    }
    let mut state = State::default();
    // The last is woken while it runs, and would keep the others waiting for ever if it went first.
    for (id, is_called, turns) in [(1, false, 0), (2, true, 0), (3, true, 0), (4, true, 1)] {
        let task = Arc::new(Idle);
        let slot = Slot { task, most_turns: 2, turns, queued: false, woken: false, timer: None };
        state.slots.insert(id, slot);
        assert!(state.enqueue(id, is_called));
    }
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| state.dequeue())), [2, 3, 1, 4]);
}
