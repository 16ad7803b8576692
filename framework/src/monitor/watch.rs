//! The monitor's periodic work.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use stoplog_api::LogLevel;

use super::activity::Frame;
use super::history::Window;
use super::{Alert, AlertKind, Severity, bulletins};
use crate::controller::{Controller, Live};
use crate::engine::Engine;
use crate::scheduler::{Next, Task, TaskHandle};
use crate::{NodeStatus, clock};

/// The watch makes its round once for this many measurements.
const MEASUREMENTS_A_ROUND: u32 = 3;

/// The tasks end with the scheduler.
pub(crate) fn start(engine: &Arc<Engine>, controller: &Arc<Controller>) {
    take_reading(engine, controller);
    let node = || (Arc::clone(engine), Arc::clone(controller));
    let tasks: [Arc<dyn Task>; 2] =
        [Arc::new(Measurer(node())), Arc::new(Watch(node(), Mutex::default()))];
    tasks
        .into_iter()
        .for_each(|task| engine.scheduler.add(task, 1).wake_at(next_measurement(engine)));
}

fn take_reading(engine: &Engine, controller: &Controller) {
    let measurement = engine.measure(&controller.live());
    engine.monitor.readings.lock().add(&measurement);
}

fn next_measurement(engine: &Engine) -> Instant {
    clock::after(engine.settings.sample_interval.duration())
}

struct Measurer((Arc<Engine>, Arc<Controller>));

impl Task for Measurer {
    fn run(self: Arc<Self>, _: &TaskHandle) -> Next {
        let (engine, controller) = &self.0;
        take_reading(engine, controller);
        Next::Sleep(Some(next_measurement(engine)))
    }
}

struct Watch((Arc<Engine>, Arc<Controller>), Mutex<Memory>);

#[derive(Default)]
struct Memory {
    window: Window,
    next_snapshot: Option<Instant>,
    /// The alerts of the last round, each with when it was last put on the board.
    raised: HashMap<(AlertKind, String), (Alert, Instant)>,
}

impl Task for Watch {
    fn run(self: Arc<Self>, _: &TaskHandle) -> Next {
        let ((engine, controller), mut memory) = (&self.0, self.1.lock());
        let (live, now, settings) = (controller.live(), Instant::now(), &engine.settings);
        let is_wanted = |number: &u32, meter: &mut Arc<_>| {
            Arc::strong_count(meter) > 1 || live.flow.parts.contains_key(number)
        };
        engine.monitor.meters.lock().retain(is_wanted);
        memory.window.advance(now, &engine.monitor.meters());
        let status = engine.status(&live, &engine.measurement(&live));
        if memory.next_snapshot.is_none_or(|time| time <= now) {
            memory.next_snapshot = Some(clock::after(settings.snapshot_frequency.duration()));
            let frame = snapshot(&live, &status);
            engine.monitor.history.lock().add(frame, settings.snapshot_count);
        }
        memory.announce(engine, status.alerts(settings), now);
        let round = settings.sample_interval.duration().saturating_mul(MEASUREMENTS_A_ROUND);
        Next::Sleep(memory.next_snapshot.min(Some(clock::after(round))))
    }

    fn is_urgent(&self) -> bool {
        true
    }
}

fn snapshot(live: &Live, status: &NodeStatus) -> Frame {
    let processors = status.processors.iter().map(|it| (&it.identifier, it.recent));
    let all = processors.chain(status.connections.iter().map(|it| (&it.identifier, it.recent)));
    let numbered = all.filter_map(|(it, recent)| Some((live.flow.get(it)?.number, recent)));
    Frame::pack(clock::now(), numbered)
}

impl Memory {
    /// Logs each alert when it is raised and when it is over, and keeps it on the board meanwhile.
    fn announce(&mut self, engine: &Engine, alerts: Vec<Alert>, now: Instant) {
        let (mut earlier, board) = (std::mem::take(&mut self.raised), &engine.monitor.board);
        for alert in alerts {
            let key = (alert.kind, alert.subject.clone());
            let known = earlier.remove(&key).filter(|(it, _)| it.severity == alert.severity);
            if known.is_none() {
                tracing::warn!("alert: {}", alert.message);
            }
            let posted = known.map(|(_, posted)| posted);
            let posted = posted.filter(|posted| now - *posted < bulletins::LIFETIME * 4 / 5);
            if posted.is_none() {
                let level = match alert.severity {
                    Severity::Warning => LogLevel::Warn,
                    Severity::Critical => LogLevel::Error,
                };
                board.post("Alert", alert.source(), level, &alert.message);
            }
            self.raised.insert(key, (alert, posted.unwrap_or(now)));
        }
        for (alert, _) in earlier.into_values() {
            let message = format!("no longer so: {}", alert.message);
            tracing::info!("{message}");
            board.post("Alert", alert.source(), LogLevel::Info, &message);
        }
    }
}
