//! What is worth waking someone for.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoplog_api::DataSize;

use super::causes::Causes;
use crate::{NodeStatus, RepositoryStatus, Settings};

/// The repositories are taken to hang when a measurement is this much overdue.
const OVERDUE: Duration = Duration::from_mins(1);

/// How bad it is, as monitoring plugins grade it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Someone should look.
    Warning,
    /// Data is being refused or has been lost, or soon will be refused.
    Critical,
}

/// What an alert is about. `docs/monitoring.md` says when each is raised.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum AlertKind {
    JournalStopped,
    CheckpointFailing,
    StorageHung,
    LowSpace,
    VolumeFilling,
    BackPressure,
    SourcePaused,
    DeadLetters,
    Orphans,
    LostFlowfiles,
    ProvenanceGap,
    ExportFailing,
    NodeDisconnected,
    NodeUnreachable,
    ZookeeperLost,
}

/// Something that is wrong just now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Alert {
    /// What it is about.
    pub kind: AlertKind,
    /// How bad it is.
    pub severity: Severity,
    /// A component's identifier, the names of repositories, another node's id, or `node`.
    pub subject: String,
    /// What the subject is called.
    pub subject_name: String,
    /// What back pressure comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Culprit>,
    /// One line that says it all.
    pub message: String,
}

/// What an alert blames: a processor, port or funnel, or a connection that waits for other nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Culprit {
    /// Its identifier.
    pub id: String,
    /// Its name, after those of the groups around it.
    pub name: String,
}

impl Alert {
    pub(crate) fn new(
        kind: AlertKind,
        severity: Severity,
        subject: (&str, &str),
        message: &str,
    ) -> Self {
        let (subject, subject_name) = (subject.0.to_owned(), subject.1.to_owned());
        let message = message.replace(char::is_control, " ");
        Self { kind, severity, subject, subject_name, cause: None, message }
    }

    /// The component that its bulletin is filed under, if any.
    pub(super) fn source(&self) -> &str {
        use AlertKind::*;
        match self.kind {
            BackPressure | SourcePaused | DeadLetters => &self.subject,
            _ => "",
        }
    }
}

pub(super) fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

impl NodeStatus {
    /// What is wrong, by the thresholds in these settings; the worst first.
    pub fn alerts(&self, settings: &Settings) -> Vec<Alert> {
        let mut alerts = self.node_alerts(settings);
        alerts.extend_from_slice(&self.cluster_alerts);
        for (place, first) in self.repositories.iter().enumerate() {
            let beside = |other: &&RepositoryStatus| {
                (other.volume, &other.problem) == (first.volume, &first.problem)
            };
            if !self.repositories[..place].iter().any(|other| beside(&other)) {
                let names = Vec::from_iter(self.repositories.iter().filter(beside).map(|r| r.name));
                alerts.extend(volume_alerts(first, &names.join(", "), settings));
            }
        }
        alerts.extend(self.pressure_alerts(settings));
        alerts.extend(self.processors.iter().filter(|it| it.paused).map(|it| {
            let message = format!("{} is paused: {}", it.name, it.waiting.as_deref().unwrap_or(""));
            let subject = (it.identifier.as_str(), it.name.as_str());
            Alert::new(AlertKind::SourcePaused, Severity::Critical, subject, &message)
        }));
        let held = [
            (AlertKind::DeadLetters, &self.dead_letters, settings.alert_dead_letters),
            (AlertKind::Orphans, &self.orphans, settings.alert_orphans),
        ];
        for (kind, lots, allowed) in held {
            alerts.extend(lots.iter().filter(|lot| lot.count > allowed).map(|lot| {
                let (name, count) = (&lot.name, lot.count);
                let message = match kind {
                    AlertKind::DeadLetters => format!("{name} has dead letters: {count}"),
                    _ => format!("the removed connection {name} has orphaned FlowFiles: {count}"),
                };
                Alert::new(kind, Severity::Warning, (&lot.identifier, name), &message)
            }));
        }
        alerts.sort_by_key(|alert| Reverse(alert.severity));
        alerts
    }

    fn node_alerts(&self, settings: &Settings) -> Vec<Alert> {
        use {AlertKind::*, Severity::*};
        let mut alerts = Vec::new();
        let mut raise = |kind, severity, message: String| {
            alerts.push(Alert::new(kind, severity, ("node", "node"), &message));
        };
        if let Some(cause) = &self.failure {
            raise(JournalStopped, Critical, format!("nothing can be committed: {cause}"));
        }
        if self.journal.is_checkpoint_failing && self.failure.is_none() {
            let message = "checkpoints are failing; commits are refused after a start, or once the \
                           journal is full";
            raise(CheckpointFailing, Critical, message.to_owned());
        }
        if self.measured_ago > settings.sample_interval.duration().saturating_add(OVERDUE) {
            let time = span(self.measured_ago);
            raise(StorageHung, Critical, format!("the repositories have not answered for {time}"));
        }
        let losses = [
            (LostFlowfiles, self.losses[0], Critical, "FlowFiles lost to damage"),
            (ProvenanceGap, self.losses[1], Warning, "events missing from provenance"),
        ];
        for (kind, loss, severity, what) in losses {
            let (ever, new) = (loss.count, loss.count - loss.at_first);
            if ever > 0 && loss.seen.elapsed() < settings.alert_loss_time.duration() {
                let message = format!("{what}: {new} since the node started, {ever} in all");
                raise(kind, if new > 0 { severity } else { Warning }, message);
            }
        }
        if let Some(cause) = self.export.as_ref().and_then(|export| export.failure.as_ref()) {
            raise(ExportFailing, Warning, format!("provenance cannot be exported: {cause}"));
        }
        alerts
    }

    fn pressure_alerts(&self, settings: &Settings) -> impl Iterator<Item = Alert> {
        let (patience, mut causes) = (settings.alert_back_pressure_time.duration(), None);
        self.connections.iter().filter_map(move |connection| {
            let time = connection.pressed_for.filter(|time| *time > patience)?;
            let (cause, why) = causes.get_or_insert_with(|| Causes::new(self)).of(connection)?;
            let (name, time) = (&connection.name, span(time));
            let message = format!(
                "{name} has been under back pressure for {time}; the cause is {}, which {why}",
                cause.name
            );
            let subject = (connection.identifier.as_str(), name.as_str());
            let alert = Alert::new(AlertKind::BackPressure, Severity::Critical, subject, &message);
            Some(Alert { cause: Some(cause), ..alert })
        })
    }
}

/// `names` are those of all the repositories on the volume.
fn volume_alerts(volume: &RepositoryStatus, names: &str, settings: &Settings) -> Vec<Alert> {
    let alert = |kind, severity, state: &str| {
        let noun = if names.contains(',') { "repositories" } else { "repository" };
        let message = format!("the volume of the {names} {noun} {state}");
        Alert::new(kind, severity, (names, names), &message)
    };
    if let Some(cause) = &volume.problem {
        let state = format!("cannot be measured: {cause}");
        return vec![alert(AlertKind::LowSpace, Severity::Critical, &state)];
    }
    let (free, size) = (volume.free(), |bytes| DataSize::from_bytes(bytes).approximate());
    let grades = [
        (settings.alert_free_critical, Severity::Critical),
        (settings.alert_free_warning, Severity::Warning),
    ];
    let low = grades.into_iter().find(|(least, _)| free < least.of(volume.total));
    let low = low.map(|(_, severity)| {
        let percent = u128::from(free) * 100 / u128::from(volume.total.max(1));
        let mut state = format!("is {percent}% free: {} of {}", size(free), size(volume.total));
        if volume.archived > 0 {
            state += &format!(", counting {} of archived content as free", size(volume.archived));
        }
        alert(AlertKind::LowSpace, severity, &state)
    });
    let soon = volume.full_in.filter(|left| *left < settings.alert_fill_time.duration());
    let filling = soon.map(|left| {
        let state = format!("is on course to be full in {}", span(left));
        alert(AlertKind::VolumeFilling, Severity::Warning, &state)
    });
    low.into_iter().chain(filling).collect()
}
