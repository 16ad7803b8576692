//! One processor, port or funnel from its start to its stop.

mod config;
mod context;
mod failure;
mod held;
mod readiness;
mod turn;
mod wiring;

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, RwLock};
use smallvec::SmallVec;
use stoplog_api::{FlowFile, LogLevel, Millis, ProcessError, Processor};
use stoplog_swap::Receipt;

use crate::engine::Engine;
use crate::guard::Account;
use crate::monitor::Meter;
use crate::scheduler::TaskHandle;
use crate::session::SharedWork;
use crate::{Activity, ProcessorState, clock};
pub(crate) use config::{RetryPolicy, RunConfig};
pub(crate) use context::Configuration;
pub(crate) use wiring::{Cycle, Incoming, Wiring};

/// A component logs at most this many warnings and errors in each such period.
const COMPLAINTS: (u32, Duration) = (10, Duration::from_secs(10));

/// Compiles the properties and enables the services, which may take long or fail.
pub(crate) type Configure = Box<dyn Fn() -> Result<Configuration, ProcessError> + Send + Sync>;

pub(crate) struct Run {
    pub(crate) engine: Arc<Engine>,
    pub(crate) identifier: Arc<str>,
    label: String,
    pub(crate) config: RunConfig,
    pub(crate) account: Account,
    configure: Configure,
    wiring: RwLock<Arc<Wiring>>,
    handle: OnceLock<TaskHandle>,
    /// Once set, none of its sessions can do anything more.
    fenced: AtomicBool,
    sessions: Mutex<Vec<Weak<SharedWork>>>,
    held: Mutex<held::Held>,
    /// When it wants a trigger even without input; the greatest time if it does not.
    alarm: AtomicU64,
    control: Mutex<Control>,
    phase_changed: Condvar,
    next_input: AtomicUsize,
    taken: AtomicU64,
    created: AtomicU64,
    meter: Arc<Meter>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Starting,
    Running,
    Stopping,
    Stopped,
}

#[derive(Default)]
struct Control {
    phase: Phase,
    processor: Option<Arc<dyn Processor>>,
    /// When each call into the processor that is under way began.
    calls: Vec<Instant>,
    /// It is not triggered before this time.
    rests_until: Option<Instant>,
    /// The next time of its CRON schedule.
    fires_at: Option<Millis>,
    /// Whether its last trigger left a run unfinished, so that the schedule does not hold it back.
    carries_on: bool,
    /// Whether its last trigger found nothing to do; `None` before the first.
    ran_dry: Option<bool>,
    /// Whether that trigger failed before it came to any FlowFile.
    failed_dry: bool,
    /// The input that a source has had to leave where it is.
    left_behind: Option<String>,
    /// This many more FlowFiles are taken one at a time, to find the one that a batch failed on.
    suspects: usize,
    /// How often each of these FlowFiles has made the processor panic.
    panics: HashMap<u64, u32>,
    /// The sources whose FlowFiles its last commit made larger.
    grown: SmallVec<[u32; 2]>,
    paused: bool,
    /// What held it back when the monitor last looked, and whether that was lack of storage.
    waiting: Option<(String, bool)>,
    start_failed: bool,
    last_error: Option<String>,
    complaints: Option<(Instant, u32)>,
    urls: Vec<String>,
}

impl Control {
    fn rest_for(&mut self, duration: Duration) {
        if !duration.is_zero() {
            self.rests_until = self.rests_until.max(Some(clock::after(duration)));
        }
    }

    /// Whether it has neither yielded since then nor been told to stop.
    fn may_go_on_since(&self, began: Instant) -> bool {
        self.phase == Phase::Running && self.rests_until.is_none_or(|until| until <= began)
    }
}

/// What a session may take.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Intake {
    pub(crate) loop_only: bool,
    /// How many more FlowFiles; `None` if there is no limit.
    allowance: Option<usize>,
}

impl Intake {
    pub(crate) fn most(&self) -> usize {
        self.allowance.unwrap_or(usize::MAX)
    }

    pub(crate) fn note_taken(&mut self, count: usize) {
        self.allowance = self.allowance.map(|allowance| allowance.saturating_sub(count));
    }
}

/// What a run shows of itself.
#[derive(Default)]
pub(crate) struct RunStatus {
    pub(crate) state: ProcessorState,
    pub(crate) running_for: Vec<Duration>,
    pub(crate) waiting: Option<String>,
    pub(crate) paused: bool,
    pub(crate) last_error: Option<String>,
    pub(crate) urls: Vec<String>,
    pub(crate) taken: u64,
    pub(crate) created: u64,
}

impl Run {
    /// It does nothing until it is [wired](Self::rewire).
    pub(crate) fn new(
        engine: &Arc<Engine>,
        (number, identifier, label): (u32, &str, String),
        config: RunConfig,
        configure: Configure,
    ) -> Arc<Self> {
        let tasks = config.tasks;
        let run = Arc::new(Self {
            engine: Arc::clone(engine),
            identifier: identifier.into(),
            label,
            config,
            account: Account::new(number),
            configure,
            wiring: RwLock::default(),
            handle: OnceLock::new(),
            fenced: AtomicBool::new(false),
            sessions: Mutex::default(),
            held: Mutex::default(),
            alarm: AtomicU64::new(Millis::MAX),
            control: Mutex::default(),
            phase_changed: Condvar::new(),
            next_input: AtomicUsize::new(0),
            taken: AtomicU64::new(0),
            created: AtomicU64::new(0),
            meter: engine.monitor.meter(number),
        });
        let _ = run.handle.set(engine.scheduler.add(run.clone(), tasks));
        run
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    #[inline]
    pub(crate) fn wiring(&self) -> Arc<Wiring> {
        Arc::clone(&self.wiring.read())
    }

    pub(crate) fn rewire(&self, wiring: Wiring) {
        *self.wiring.write() = Arc::new(wiring);
        self.wake();
    }

    fn wake(&self) {
        self.handle.get().into_iter().for_each(TaskHandle::wake);
    }

    /// Triggers it no more. It has stopped once the triggers under way have returned.
    pub(crate) fn stop(&self) {
        let mut control = self.control.lock();
        if control.phase != Phase::Stopped {
            control.phase = Phase::Stopping;
        }
        drop(control);
        self.wake();
    }

    /// Stops it without waiting: its sessions are rolled back and can do nothing more, and its
    /// threads are left to whatever they hang on.
    pub(crate) fn terminate(&self) {
        self.fence();
        self.control.lock().phase = Phase::Stopped;
        self.phase_changed.notify_all();
        self.handle.get().into_iter().for_each(TaskHandle::widen);
    }

    fn fence(&self) {
        self.fenced.store(true, SeqCst);
        let sessions = std::mem::take(&mut *self.sessions.lock());
        sessions.iter().filter_map(Weak::upgrade).for_each(|work| work.roll_back_from_outside());
        self.return_held();
    }

    pub(crate) fn is_stopping_or_stopped(&self) -> bool {
        matches!(self.control.lock().phase, Phase::Stopping | Phase::Stopped)
    }

    /// Whether it has stopped by `deadline`.
    pub(crate) fn await_stop(&self, deadline: Instant) -> bool {
        let mut control = self.control.lock();
        let running = |control: &mut Control| control.phase != Phase::Stopped;
        self.phase_changed.wait_while_until(&mut control, running, deadline);
        !running(&mut control)
    }

    /// Waits for the outcome of its first attempt to start, but not beyond `deadline`.
    pub(crate) fn await_start(&self, deadline: Instant) {
        let starting =
            |control: &mut Control| control.phase == Phase::Starting && !control.start_failed;
        self.phase_changed.wait_while_until(&mut self.control.lock(), starting, deadline);
    }

    #[inline]
    pub(crate) fn check_not_fenced(&self) -> Result<(), ProcessError> {
        if self.fenced.load(SeqCst) { Err(ProcessError::Terminated) } else { Ok(()) }
    }

    pub(crate) fn note_session(&self, work: &Arc<SharedWork>) {
        let mut sessions = self.sessions.lock();
        if sessions.len() == sessions.capacity() {
            sessions.retain(|session| session.strong_count() > 0);
        }
        sessions.push(Arc::downgrade(work));
    }

    pub(crate) fn note_growth(&self, sources: impl Iterator<Item = u32>) {
        let mut grown: SmallVec<_> = sources.collect();
        grown.dedup();
        self.control.lock().grown = grown;
    }

    pub(crate) fn note_commit(&self, taken: usize, created: usize, done: &Activity) {
        self.meter.add(done);
        self.taken.fetch_add(taken as u64, Relaxed);
        self.created.fetch_add(created as u64, Relaxed);
    }

    /// The incoming connection to try first. They take turns, so that none is starved.
    pub(crate) fn next_input(&self) -> usize {
        self.next_input.fetch_add(1, Relaxed) % (usize::MAX / 2)
    }

    #[inline]
    pub(crate) fn relationship(&self, name: &str) -> Option<usize> {
        self.config.relationships.iter().position(|(known, _)| known == name)
    }

    pub(crate) fn requeue_by_number(&self, flowfiles: impl Iterator<Item = (FlowFile, Receipt)>) {
        for (flowfile, receipt) in flowfiles {
            self.engine.connection(flowfile.placement.queue).requeue([(flowfile, receipt)]);
        }
    }

    pub(crate) fn yield_for(&self, duration: Duration) {
        self.control.lock().rest_for(duration);
    }

    /// Logs a warning or an error, unless the component has been doing little else.
    fn complain(&self, level: LogLevel, message: &dyn Display) {
        let (message, mut control) = (self.config.redactor.text(message), self.control.lock());
        let recent = control.complaints.filter(|(since, _)| since.elapsed() < COMPLAINTS.1);
        let (since, count) = recent.unwrap_or((Instant::now(), 0));
        control.complaints = Some((since, count.saturating_add(1)));
        control.last_error = Some(message.clone());
        drop(control);
        if count < COMPLAINTS.0 {
            self.config.voice.say(level, &message);
        }
        let label = &self.label;
        match level {
            _ if count > COMPLAINTS.0 => {}
            _ if count == COMPLAINTS.0 => {
                tracing::warn!(
                    "{label}: further warnings and errors are left out for a few seconds"
                );
            }
            LogLevel::Error => tracing::error!("{label}: {message}"),
            _ => tracing::warn!("{label}: {message}"),
        }
    }

    /// Finds out what holds it back, for which it may have to wait for the disk.
    pub(crate) fn note_wait(&self) {
        let waiting = (!self.is_stopping_or_stopped()).then(|| self.wait_reason()).flatten();
        self.control.lock().waiting = waiting;
    }

    pub(crate) fn status(&self) -> RunStatus {
        let control = self.control.lock();
        let is_on = matches!(control.phase, Phase::Starting | Phase::Running);
        let (waiting, paused) = control.waiting.clone().filter(|_| is_on).unzip();
        let failure = control.last_error.as_ref();
        let failure = failure.filter(|_| control.failed_dry && control.phase == Phase::Running);
        let waiting = waiting.or_else(|| Some(format!("its last run failed: {}", failure?)));
        let left_behind = control.left_behind.as_ref().filter(|_| control.phase == Phase::Running);
        let waiting = waiting.or_else(|| left_behind.cloned());
        RunStatus {
            state: match control.phase {
                Phase::Starting if control.start_failed => ProcessorState::FailedToStart,
                Phase::Starting => ProcessorState::Starting,
                Phase::Running => ProcessorState::Running,
                Phase::Stopping => ProcessorState::Stopping,
                Phase::Stopped => ProcessorState::Stopped,
            },
            running_for: control.calls.iter().map(Instant::elapsed).collect(),
            waiting,
            paused: paused == Some(true),
            last_error: control.last_error.clone(),
            urls: if control.phase == Phase::Running { control.urls.clone() } else { Vec::new() },
            taken: self.taken.load(Relaxed),
            created: self.created.load(Relaxed),
        }
    }
}
