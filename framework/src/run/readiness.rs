//! Whether a processor has work, and what it waits for if not.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use stoplog_api::{Activation, Millis};
use stoplog_swap::Readiness;

use super::wiring::{Pressure, Wiring};
use super::{Intake, Phase, Run};
use crate::clock;
use crate::connection::Connection;
use crate::scheduler::TaskHandle;

/// Nothing says when another program frees space, so a paused source looks this often.
const STORAGE_RECHECK: Duration = Duration::from_millis(100);

pub(crate) enum Wait {
    /// For FlowFiles.
    Input,
    /// For a penalty to end.
    Penalty(Millis),
    /// For the time at which the processor has asked to be woken.
    Alarm(Millis),
    /// For swapped FlowFiles to be written or sorted.
    Sorting,
    BackPressure(Arc<Connection>),
    /// For room on disk or in memory, or for the journal.
    Storage(String),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input | Self::Alarm(_) => f.write_str("it has no input"),
            Self::Penalty(until) => {
                let seconds = until.saturating_sub(clock::now()).div_ceil(1000);
                write!(f, "all its input is penalized, for {seconds} s more")
            }
            Self::Sorting => f.write_str("its next FlowFiles are being swapped or sorted"),
            Self::BackPressure(full) => {
                write!(f, "the connection {} is full", full.settings().label)
            }
            Self::Storage(reason) => f.write_str(reason),
        }
    }
}

impl Wait {
    /// Has the task woken when the wait may be over, and returns when to look again unasked.
    pub(super) fn register(&self, wiring: &Wiring, handle: &TaskHandle) -> Option<Instant> {
        for (_, connection, _) in wiring.cycle.iter().flat_map(|cycle| &cycle.0) {
            connection.arrivals.register(handle);
            connection.departures.register(handle);
        }
        match self {
            Self::BackPressure(full) => full.departures.register(handle),
            Self::Storage(_) => wiring.outputs.iter().for_each(|c| c.departures.register(handle)),
            _ => wiring.inputs.iter().for_each(|input| input.connection.arrivals.register(handle)),
        }
        match self {
            Self::Penalty(until) | Self::Alarm(until) => Some(clock::instant_of(*until)),
            Self::Storage(_) => Some(clock::after(STORAGE_RECHECK)),
            _ => None,
        }
    }

    /// Whether registering for one is as good as for the other.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::BackPressure(a), Self::BackPressure(b)) => Arc::ptr_eq(a, b),
            (Self::Penalty(a), Self::Penalty(b)) | (Self::Alarm(a), Self::Alarm(b)) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Run {
    fn needs_input(&self, wiring: &Wiring) -> bool {
        match self.config.activation {
            Activation::Input => true,
            Activation::InputOrSchedule => wiring.is_fed,
            Activation::Poll | Activation::Generate | Activation::Listen => false,
        }
    }

    /// Apart from its schedule.
    pub(super) fn readiness(&self, wiring: &Wiring) -> Result<Intake, Wait> {
        let loop_only = match wiring.pressure(self.account.number) {
            Pressure::Blocked(full) => return Err(Wait::BackPressure(Arc::clone(full))),
            Pressure::LoopOnly => true,
            Pressure::Free => false,
        };
        if self.needs_input(wiring) || loop_only {
            input_readiness(wiring, loop_only).or_else(|wait| self.unless_alarmed(wait))?;
            self.check_growth(wiring)?;
        } else if let Some(reason) = self.storage_pause() {
            input_readiness(wiring, false).map_err(|_| Wait::Storage(reason))?;
        }
        Ok(Intake { loop_only, allowance: None })
    }

    fn unless_alarmed(&self, wait: Wait) -> Result<(), Wait> {
        match (self.alarm.load(Relaxed), wait) {
            (Millis::MAX, wait) => Err(wait),
            (alarm, _) if alarm <= clock::now() => Ok(()),
            (alarm, Wait::Penalty(until)) if until <= alarm => Err(Wait::Penalty(until)),
            (alarm, Wait::Input | Wait::Penalty(_)) => Err(Wait::Alarm(alarm)),
            (_, wait) => Err(wait),
        }
    }

    /// Over its share a flow still does all work that frees space. Work that takes more goes on
    /// only while little of what it added waits downstream, so it cannot pile up before a hung sink.
    fn check_growth(&self, wiring: &Wiring) -> Result<(), Wait> {
        let (grown, growth) = (self.control.lock().grown.clone(), &self.account.growth);
        if grown.is_empty() {
            return Ok(());
        }
        let (guard, repository) = (&self.engine.guard, &self.engine.repository);
        let reason = guard.growth_reason(repository, &self.account, &grown);
        growth.watch(reason.is_some());
        let Some(reason) = reason else { return Ok(()) };
        let in_loop = || wiring.cycle.iter().flat_map(|cycle| &cycle.0).map(|(_, link, _)| link);
        let pile = |output: &Arc<Connection>| match in_loop().any(|c| Arc::ptr_eq(c, output)) {
            // A loop that is held back cannot drain itself, so only a runaway one is.
            true => growth.left_in(output.number(), in_loop().map(|c| c.size().0).sum()) / 4,
            false => growth.left_in(output.number(), output.size().0),
        };
        match wiring.outputs.iter().map(pile).sum::<u64>() > guard.commit_size() {
            true => Err(Wait::Storage(reason)),
            false => Ok(()),
        }
    }

    /// Why it must not bring new data in, if that is so. A change is logged.
    fn storage_pause(&self) -> Option<String> {
        let (guard, repository) = (&self.engine.guard, &self.engine.repository);
        // The reason may reach a sender, who is shown no path.
        let swapping = || "swapping out is failing; the node's log says why".to_owned();
        let swapping = || repository.swap().failure().map(|_| swapping());
        let reason = guard.pause_reason(repository, &self.account).or_else(swapping);
        if std::mem::replace(&mut self.control.lock().paused, reason.is_some()) != reason.is_some()
        {
            match &reason {
                Some(reason) => tracing::warn!("{} is paused: {reason}", self.label),
                None => tracing::info!("{} takes data in again", self.label),
            }
        }
        reason
    }

    pub(super) fn back_pressure(&self) -> Option<String> {
        self.readiness(&self.wiring()).err().map(|wait| wait.to_string())
    }

    pub(super) fn wait_reason(&self) -> Option<(String, bool)> {
        match self.readiness(&self.wiring()) {
            Err(Wait::Input | Wait::Alarm(_)) | Ok(_) => None,
            Err(wait) => Some((wait.to_string(), matches!(wait, Wait::Storage(_)))),
        }
    }

    /// Whether it will do nothing more unless new data comes or the flow is changed.
    pub(crate) fn is_idle(&self) -> bool {
        let control = self.control.lock();
        let (phase, ran_dry, busy) = (control.phase, control.ran_dry, !control.calls.is_empty());
        let resting = control.rests_until.is_some_and(|until| until > Instant::now());
        let (scheduled, start_failed) =
            (resting || control.fires_at.is_some(), control.start_failed);
        drop(control);
        let wiring = self.wiring();
        match (phase, self.readiness(&wiring)) {
            (Phase::Stopped, _) => true,
            (Phase::Starting, _) => start_failed,
            (Phase::Stopping, _) | (_, Err(Wait::Penalty(_) | Wait::Alarm(_) | Wait::Sorting)) => {
                false
            }
            (_, Err(_)) => !busy,
            (_, Ok(_)) if self.needs_input(&wiring) || input_readiness(&wiring, false).is_ok() => {
                false
            }
            (_, Ok(_)) => match self.config.activation {
                Activation::Listen => true,
                // The triggers of a source that keeps finding nothing are no activity.
                Activation::Poll => ran_dry == Some(true) && !busy,
                _ => ran_dry.is_some() && scheduled && !busy,
            },
        }
    }
}

fn input_readiness(wiring: &Wiring, loop_only: bool) -> Result<(), Wait> {
    let (mut wait, now) = (Wait::Input, clock::now());
    for input in wiring.inputs.iter().filter(|input| !input.connection.queue().is_empty()) {
        if loop_only && !input.in_loop {
            continue;
        }
        wait = match (input.connection.queue().readiness(now), wait) {
            (Readiness::Ready, _) => return Ok(()),
            (Readiness::HiddenUntil(time), Wait::Penalty(other)) => Wait::Penalty(time.min(other)),
            (Readiness::HiddenUntil(time), _) => Wait::Penalty(time),
            (Readiness::Sorting, Wait::Input) => Wait::Sorting,
            (_, wait) => wait,
        };
    }
    let full = wiring.cycle.iter().flat_map(|cycle| cycle.full()).next().filter(|_| loop_only);
    match (wait, full) {
        (Wait::Input, Some((_, full, _))) => Err(Wait::BackPressure(Arc::clone(full))),
        (wait, _) => Err(wait),
    }
}
