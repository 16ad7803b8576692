//! A run's turns on the scheduler: starting the processor, triggering it and stopping it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use stoplog_api::{Activation, LogLevel, Millis, ProcessSession, Processor};
use stoplog_versioned_flow::Schedule;

use super::context::RunContext;
use super::failure::Failure;
use super::readiness::Wait;
use super::{Control, Intake, Phase, Run};
use crate::scheduler::{Next, Task, TaskHandle};
use crate::session::Session;
use crate::{Figure, clock};

/// The longest pause between attempts to start.
const START_RETRY: Duration = Duration::from_secs(5);
/// A longer pause is how a flow says that a source runs once, after which it has nothing more.
const FOR_EVER: Duration = Duration::from_hours(24 * 365);

impl Task for Run {
    fn run(self: Arc<Self>, handle: &TaskHandle) -> Next {
        let mut control = self.control.lock();
        let resting = control.rests_until.filter(|until| *until > Instant::now());
        match control.phase {
            Phase::Stopped => self.finish(control),
            Phase::Stopping if control.calls.is_empty() => self.finish(control),
            Phase::Stopping => Next::Sleep(None),
            _ if self.config.once && self.has_had_its_turn(&control) => self.finish(control),
            _ if resting.is_some() => Next::Sleep(resting),
            Phase::Starting if control.calls.is_empty() => self.start(control),
            Phase::Starting => Next::Sleep(None),
            Phase::Running if self.config.activation == Activation::Listen => Next::Sleep(None),
            Phase::Running => {
                let carries_on = control.carries_on;
                if !carries_on && let Err(next) = self.await_cron(&mut control) {
                    return next;
                }
                drop(control);
                self.trigger_if_ready(handle, carries_on)
            }
        }
    }
}

impl Run {
    fn has_had_its_turn(&self, control: &Control) -> bool {
        let listens =
            control.phase == Phase::Running && self.config.activation == Activation::Listen;
        listens || control.start_failed || control.ran_dry.is_some()
    }

    /// Calls into the processor off the lock, as one of its active tasks, and contains a panic.
    fn call<T>(
        &self,
        control: &mut MutexGuard<'_, Control>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        control.calls.push(began);
        let result = MutexGuard::unlocked(control, || contain(work));
        if let Some(place) = control.calls.iter().position(|call| *call == began) {
            control.calls.swap_remove(place);
        }
        result
    }

    fn start(self: &Arc<Self>, mut control: MutexGuard<'_, Control>) -> Next {
        control.urls.clear();
        let started = self.call(&mut control, || {
            let context = RunContext { run: Arc::clone(self), configuration: (self.configure)()? };
            (self.config.start)(Arc::new(context))
        });
        match started.and_then(|started| Ok(started?)) {
            Ok(processor) => {
                control.processor = Some(processor.into());
                (control.start_failed, control.last_error) = (false, None);
                if control.phase == Phase::Starting {
                    control.phase = Phase::Running;
                }
            }
            Err(failure) => {
                let pause = self.engine.settings.administrative_yield.duration().min(START_RETRY);
                control.rests_until = Some(clock::after(pause));
                let message = format!("cannot start, and will keep trying: {failure}");
                if control.last_error.as_ref() != Some(&message) {
                    MutexGuard::unlocked(&mut control, || self.complain(LogLevel::Error, &message));
                }
                control.start_failed = true;
            }
        }
        self.phase_changed.notify_all();
        if control.phase == Phase::Stopped { self.finish(control) } else { Next::Again }
    }

    fn finish(&self, mut control: MutexGuard<'_, Control>) -> Next {
        if let Some(processor) = control.processor.take()
            && let Err(failure) = self.call(&mut control, move || processor.on_stop())
        {
            tracing::error!("{}: while stopping: {failure}", self.label);
        }
        MutexGuard::unlocked(&mut control, || self.fence());
        control.phase = Phase::Stopped;
        self.phase_changed.notify_all();
        Next::Never
    }

    /// Passes once for each time of a CRON schedule, whether or not there is work then.
    fn await_cron(&self, control: &mut Control) -> Result<(), Next> {
        let schedule @ Schedule::Cron(_) = &self.config.schedule else { return Ok(()) };
        let is_due = control.fires_at.map(|time| time <= clock::now());
        if is_due != Some(false) {
            let next = schedule.next_after(&jiff::ZonedDateTime::now());
            let next = next.map(|time| time.timestamp().as_millisecond() as Millis);
            control.fires_at = Some(next.unwrap_or(Millis::MAX));
        }
        match is_due {
            Some(true) => Ok(()),
            _ => Err(Next::Sleep(control.fires_at.map(clock::instant_of))),
        }
    }

    fn trigger_if_ready(self: &Arc<Self>, handle: &TaskHandle, carries_on: bool) -> Next {
        let wiring = self.wiring();
        let mut intake = match self.readiness(&wiring) {
            Ok(intake) => intake,
            Err(_) if !carries_on && matches!(self.config.schedule, Schedule::Cron(_)) => {
                return Next::Again;
            }
            Err(wait) if self.config.once && !matches!(wait, Wait::Sorting) => {
                self.stop();
                return Next::Again;
            }
            Err(wait) => {
                let recheck = wait.register(&wiring, handle);
                let unchanged = self.readiness(&wiring).is_err_and(|again| again.is_like(&wait));
                return if unchanged { Next::Sleep(recheck) } else { Next::Again };
            }
        };
        let mut control = self.control.lock();
        let processor = control.processor.clone().filter(|_| control.phase == Phase::Running);
        let Some(processor) = processor else { return Next::Again };
        if control.suspects > 0 {
            intake.allowance = Some(1);
        }
        let period = match self.config.schedule {
            Schedule::Timer(period) => period,
            Schedule::Cron(_) => Duration::ZERO,
        };
        // Another task may join this one, if it is still at work after the period.
        control.rest_for(period);
        control.carries_on = false;
        let scheduled = control.rests_until;
        let outcome = self.call(&mut control, || {
            if self.config.tasks > 1 {
                handle.wake();
            }
            let (handled, succeeded) = self.trigger(processor, intake);
            // One that has only lost its input to another task will sleep until there is more.
            (handled, succeeded, handled == 0 && self.readiness(&wiring).is_ok())
        });
        let (handled, succeeded, is_bored) = outcome.unwrap_or((0, false, true));
        control.ran_dry = Some(handled == 0 || period > FOR_EVER && !control.carries_on);
        control.failed_dry = handled == 0 && !succeeded;
        if succeeded {
            control.suspects -= usize::from(intake.allowance.is_some() && control.suspects > 0);
        }
        control.carries_on &= succeeded;
        if !control.carries_on {
            control.rest_for(period);
        } else if control.rests_until == scheduled {
            control.rests_until = None;
        }
        if is_bored {
            control.rest_for(self.engine.settings.bored_yield.duration());
        }
        if control.phase == Phase::Stopped { self.finish(control) } else { Next::Again }
    }

    /// Triggers the processor for one commit. Returns how many FlowFiles it took or created, and
    /// whether all went well.
    fn trigger(self: &Arc<Self>, processor: Arc<dyn Processor>, intake: Intake) -> (usize, bool) {
        let (mut session, began) = (Session::new(self, intake), Instant::now());
        let batch_time = self.config.batch_time.filter(|_| intake.allowance.is_none());
        let mut result = loop {
            self.alarm.store(Millis::MAX, Relaxed);
            let handled = session.handled();
            let triggered =
                contain(|| processor.on_trigger(&mut session).and_then(|()| session.save()));
            if let Err(failure) = triggered.and_then(|result| Ok(result?)) {
                break Err(failure);
            }
            let goes_on = batch_time.is_some_and(|time| began.elapsed() < time)
                && session.handled() > handled
                && !session.is_full()
                && self.control.lock().may_go_on_since(began);
            if !goes_on {
                break Ok(());
            }
        };
        if let Err(failure) = &result {
            self.handle_failure(&mut session, failure);
        }
        if let Err(error) = session.commit() {
            let failure = Failure::Error(error);
            self.handle_failure(&mut session, &failure);
            result = Err(failure);
        }
        self.meter.add_pair(Figure::Tasks, (1, began.elapsed().as_nanos() as u64));
        (session.handled(), result.is_ok())
    }
}

fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or(payload.downcast_ref::<String>().map(String::as_str));
        Failure::Panic(text.unwrap_or("no message").to_owned())
    })
}
