//! What becomes of the FlowFiles of a trigger that failed.
//!
//! A batch goes back unharmed and is then taken one FlowFile at a time, so that only the culprit
//! is penalized or, if trying again cannot help, taken out of the way.

use std::fmt;
use std::time::Duration;

use stoplog_api::{LogLevel, Millis, ProcessError};

use super::Run;
use crate::clock;
use crate::session::Session;

/// A FlowFile that has made a processor panic this often, alone, becomes a dead letter.
const MOST_PANICS: u32 = 3;
const REMEMBERED_PANICS: usize = 1024;
const LONGEST_REASON: usize = 1024;
/// The pause after a repository has failed. It is short, as space may come free at any moment.
const REPOSITORY_PAUSE: Duration = Duration::from_millis(250);

pub(super) enum Failure {
    Error(ProcessError),
    Panic(String),
}

impl From<ProcessError> for Failure {
    fn from(error: ProcessError) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => error.fmt(f),
            Self::Panic(message) => write!(f, "the processor panicked: {message}"),
        }
    }
}

enum Remedy {
    /// Not the FlowFiles' fault: they keep their places, and the processor pauses this long.
    Pause(Duration),
    /// One of these is at fault.
    SingleOut,
    Penalize,
    Divert {
        relationship: Option<usize>,
    },
}

impl Run {
    pub(super) fn handle_failure(&self, session: &mut Session, failure: &Failure) {
        use ProcessError::*;
        let undone = session.undo();
        let (count, first) = (undone.flowfiles().len(), undone.flowfiles().next().cloned());
        let (guard, wanted) = (&self.engine.guard, session.refused_content());
        let is_little = (1..=guard.commit_size()).contains(&wanted);
        let hopeless = match (failure, &first) {
            (Failure::Error(NoRoom(_)), Some(alone)) if count == 1 => {
                guard.check_fits(alone.size() + wanted).err()
            }
            _ => None,
        };
        let hopeless = hopeless.map(|too_large| Failure::Error(too_large.into()));
        let failure = hopeless.as_ref().unwrap_or(failure);
        let remedy = match (failure, &first) {
            (Failure::Error(Terminated | StateConflict(_)), _) => {
                return session.give_back(undone, None);
            }
            (Failure::Error(Repository(_)), _) | (Failure::Error(NoRoom(_)), None) => {
                Remedy::Pause(REPOSITORY_PAUSE)
            }
            // Where not even a little fits, the next FlowFile would fare no better.
            (Failure::Error(NoRoom(_)), _) if count == 1 && is_little => {
                Remedy::Pause(REPOSITORY_PAUSE)
            }
            (Failure::Panic(_), None) => {
                Remedy::Pause(self.engine.settings.administrative_yield.duration())
            }
            (_, None) => Remedy::Pause(self.config.yield_duration),
            _ if count > 1 => Remedy::SingleOut,
            (Failure::Error(TooLarge(_) | OverLimit(_)), _) => {
                Remedy::Divert { relationship: self.failure_route() }
            }
            (Failure::Error(Damaged(_)), _) => Remedy::Divert { relationship: None },
            (Failure::Panic(_), Some(culprit)) => match self.count_panic(culprit.id) {
                ..MOST_PANICS => Remedy::SingleOut,
                _ => Remedy::Divert { relationship: None },
            },
            (Failure::Error(_), _) => Remedy::Penalize,
        };

        let mut control = self.control.lock();
        control.suspects = match remedy {
            Remedy::SingleOut => control.suspects.max(count),
            Remedy::Pause(_) => control.suspects,
            _ => control.suspects.saturating_sub(1),
        };
        drop(control);
        let uuid =
            first.as_ref().and_then(|flowfile| flowfile.attribute("uuid")).unwrap_or_default();
        let outcome = match remedy {
            Remedy::Pause(pause) => {
                self.yield_for(pause);
                session.give_back(undone, None);
                String::new()
            }
            Remedy::SingleOut => {
                session.give_back(undone, None);
                match count {
                    1 => format!("; the FlowFile {uuid} is tried again"),
                    _ => {
                        format!("; the {count} FlowFiles that it had taken are tried one at a time")
                    }
                }
            }
            Remedy::Penalize => {
                let until = clock::now().saturating_add(self.config.penalty.as_millis() as Millis);
                session.give_back(undone, Some(until));
                format!("; the FlowFile {uuid} is penalized")
            }
            Remedy::Divert { relationship } => {
                let reason = failure.to_string();
                let reason = &reason[..reason.floor_char_boundary(LONGEST_REASON)];
                session.divert(undone, relationship, reason);
                let place = if relationship.is_some() { "failure" } else { "the dead letters" };
                format!("; the FlowFile {uuid} goes to {place}")
            }
        };
        let is_passing = matches!(failure, Failure::Error(NoRoom(_)));
        let level = if is_passing { LogLevel::Warn } else { LogLevel::Error };
        self.complain(level, &format_args!("{failure}{outcome}"));
    }

    /// `failure`, unless that drops the FlowFile or only leads back here to fail again.
    fn failure_route(&self) -> Option<usize> {
        let (relationship, wiring) = (self.relationship("failure")?, self.wiring());
        let leads_back =
            |output| wiring.inputs.iter().any(|i| std::sync::Arc::ptr_eq(&i.connection, output));
        let route = wiring.routes.get(relationship)?;
        (!route.is_empty() && !route.iter().any(leads_back)).then_some(relationship)
    }

    fn count_panic(&self, flowfile: u64) -> u32 {
        let panics = &mut self.control.lock().panics;
        let count = panics.remove(&flowfile).unwrap_or(0) + 1;
        if panics.len() >= REMEMBERED_PANICS {
            panics.clear();
        }
        if count < MOST_PANICS {
            panics.insert(flowfile, count);
        }
        count
    }
}
