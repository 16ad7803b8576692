//! What only the repositories know. Asking them may take as long as the disk does.

use std::time::{Duration, Instant};

use stoplog_storage::Space;

use super::ExportStatus;
use crate::engine::Engine;
use crate::repository::Tally;
use crate::{RepositoryStatus, VolumeStatus};

/// The last answers.
pub(crate) struct Measurement {
    pub(crate) taken: Instant,
    pub(crate) journal: stoplog_repository_wal::Stats,
    pub(crate) swap: stoplog_swap::StoreStats,
    pub(crate) provenance: stoplog_provenance::Stats,
    pub(crate) volumes: Vec<VolumeStatus>,
    pub(crate) repositories: [RepositoryStatus; 3],
    pub(crate) failure: Option<String>,
    pub(crate) export: Option<ExportStatus>,
    pub(crate) lost: Loss,
    pub(crate) lost_events: Loss,
}

/// A count that never falls, and when it was first seen to be what it is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Loss {
    pub(crate) count: u64,
    /// What it was before the node was opened.
    pub(crate) at_first: u64,
    pub(crate) seen: Instant,
}

impl Loss {
    fn after(earlier: Option<Self>, count: u64) -> Self {
        let at_first = earlier.map_or(count, |earlier| earlier.at_first);
        let new = Self { count, at_first, seen: Instant::now() };
        earlier.filter(|earlier| earlier.count >= count).unwrap_or(new)
    }
}

impl Measurement {
    pub(super) fn take(engine: &Engine, earlier: Option<&Self>) -> Self {
        let repository = &engine.repository;
        let provenance = repository.provenance().stats();
        let export = engine.monitor.export.lock().clone();
        let lost = Loss::after(earlier.map(|it| it.lost), repository.tally(Tally::Lost));
        Self {
            journal: repository.journal().stats(),
            swap: repository.swap().stats(),
            volumes: engine.guard.status(),
            repositories: repositories(engine),
            failure: engine.failure().map(|cause| cause.to_string()),
            export: export.and_then(|ask| ask()),
            lost: Loss { at_first: lost.count.saturating_sub(repository.newly_lost()), ..lost },
            lost_events: Loss::after(earlier.map(|it| it.lost_events), provenance.lost_events),
            provenance,
            taken: Instant::now(),
        }
    }
}

fn repositories(engine: &Engine) -> [RepositoryStatus; 3] {
    let settings = &engine.settings;
    let spaces = [settings.flowfile_path(), settings.content_path(), settings.provenance_path()]
        .map(|directory| settings.disk.space(&directory));
    let archive_volume = spaces[1].as_ref().ok().map(|space| space.volume);
    let archived = engine.repository.content().archived_bytes();
    // A sixth of how far ahead it looks: ten minutes for the hour.
    let span = (settings.alert_fill_time.duration() / 6).max(Duration::from_millis(1));
    let mut trends = engine.monitor.trends.lock();
    std::array::from_fn(|at| {
        let name = ["flowfile", "content", "provenance"][at];
        match &spaces[at] {
            &Ok(Space { volume, total, available }) => {
                let archived = if Some(volume) == archive_volume { archived } else { 0 };
                let full_in =
                    trends[at].note(Instant::now(), available.saturating_add(archived), span);
                RepositoryStatus {
                    name,
                    volume,
                    total,
                    available,
                    archived,
                    full_in,
                    problem: None,
                }
            }
            Err(cause) => {
                RepositoryStatus { name, problem: Some(cause.to_string()), ..Default::default() }
            }
        }
    })
}
