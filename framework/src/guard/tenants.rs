//! The repositories as the guard sees them: where each is, and what it may take unasked.

use std::path::PathBuf;

use stoplog_api::{DataSize, TimePeriod};
use stoplog_content::ArchiveLimits;
use stoplog_storage::StorageError;

use super::account::Load;
use super::size;
use super::volume::{LARGEST_RESERVE, Volume, default_reserve};
use crate::{NodeError, Settings, SettingsError};

/// One repository.
pub(super) struct Tenant {
    /// For messages that may reach a sender, who is shown no path.
    pub(super) name: &'static str,
    pub(super) directory: PathBuf,
    /// What sources are charged for in it. A volume with no such repository pauses none.
    load: Option<Load>,
    /// Lowers its settings to suit a volume of this size.
    fit: fn(&mut Settings, u64) -> Option<Allowance>,
}

/// Space that a repository grows into by itself. What it has yet to take is in no source's share.
pub(super) struct Allowance {
    pub(super) limit: u64,
    /// Asked up to a hundred times a second, so it must be cheap and must wait for no write.
    pub(super) used: Box<dyn Fn() -> u64 + Send + Sync>,
}

fn tenants(settings: &Settings) -> Vec<Tenant> {
    vec![
        Tenant {
            name: "FlowFile",
            directory: settings.flowfile_path(),
            load: Some(Load::Metadata),
            fit: fit_flowfile_repository,
        },
        Tenant {
            name: "content",
            directory: settings.content_path(),
            load: Some(Load::Content),
            fit: |_, _| None,
        },
        Tenant {
            name: "provenance",
            directory: settings.provenance_path(),
            load: None,
            fit: fit_provenance,
        },
    ]
}

/// Groups the repositories by volume, and fits their settings to it.
pub(super) fn settle(settings: &mut Settings) -> Result<Vec<Volume>, NodeError> {
    let mut volumes = Vec::<Volume>::new();
    for tenant in tenants(settings) {
        let space = settings.space_for(&tenant.directory)?;
        let place =
            volumes.iter().position(|known| known.id == space.volume).unwrap_or_else(|| {
                volumes.push(Volume::new(settings, &tenant, space));
                volumes.len() - 1
            });
        let volume = &mut volumes[place];
        volume.loads.extend(tenant.load);
        volume.allowances.extend((tenant.fit)(settings, space.total));
        if let Some(reserve) = settings.storage_reserve
            && tenant.load.is_some()
            && volume.capacity() == 0
        {
            let (total, directory) = (size(space.total), tenant.directory.display());
            let problem = format!("{reserve} leaves no room on the {total} volume of {directory}");
            return Err(SettingsError { place: "stoplog.storage.reserve".into(), problem }.into());
        }
    }
    Ok(volumes)
}

/// Lowers a setting to `most` on a small volume, and says so.
fn shrink_to_fit(what: &str, setting: &mut DataSize, most: u64, volume: u64) {
    // From the largest reserve on, what the operator has asked for is their own affair.
    if default_reserve(volume) < LARGEST_RESERVE {
        lower(what, setting, most, volume);
    }
}

fn lower(what: &str, setting: &mut DataSize, most: u64, volume: u64) {
    let most = DataSize::from_kb((most / 1024).max(256));
    if *setting > most {
        let (volume, to) = (size(volume), most.approximate());
        tracing::warn!("{what} is lowered from {setting} to {to} to fit a volume of {volume}");
        *setting = most;
    }
}

/// The reserve has to cover both journal files and a checkpoint of all that is resident.
fn fit_flowfile_repository(settings: &mut Settings, volume: u64) -> Option<Allowance> {
    let reserve = default_reserve(volume);
    let Settings { max_journal_size, memory_budget, max_attributes_size, .. } = settings;
    shrink_to_fit("the maximum journal size", max_journal_size, reserve / 4, volume);
    shrink_to_fit("the memory budget", memory_budget, (reserve / 2).max(1 << 20), volume);
    let half_budget = memory_budget.bytes() / 2;
    shrink_to_fit("the limit on a FlowFile's attributes", max_attributes_size, half_budget, volume);

    // Room for one more checkpoint is always set aside, so only the journals count as used.
    let limit = (2 * max_journal_size.bytes()).saturating_add(memory_budget.bytes()).min(reserve);
    let (disk, journals) = (settings.disk.clone(), settings.flowfile_path().join("journals"));
    let used = move || {
        let files = disk.list(&journals).into_iter().flatten().flatten();
        files.filter_map(|file| disk.metadata(&journals.join(file.name)).ok()).map(|m| m.len).sum()
    };
    Some(Allowance { limit, used: Box::new(used) })
}

/// It has no allowance, since it gives way by itself as the volume fills.
fn fit_provenance(settings: &mut Settings, volume: u64) -> Option<Allowance> {
    let id = |directory: PathBuf| settings.space_for(&directory).ok().map(|space| space.volume);
    let is_shared = [settings.flowfile_path(), settings.content_path()]
        .map(id)
        .contains(&id(settings.provenance_path()));
    let most = if is_shared { volume / 10 } else { volume - default_reserve(volume) };
    if settings.provenance_max_size != Settings::ALL_HISTORY {
        lower("the limit on provenance", &mut settings.provenance_max_size, most, volume);
    }
    None
}

/// What the archive and provenance leave free on a volume of this size.
pub(crate) fn kept_for_flows(settings: &Settings, volume: u64) -> u64 {
    let headroom = default_reserve(volume);
    settings.storage_reserve.map_or(headroom, DataSize::bytes).saturating_add(headroom)
}

pub(crate) fn archive_limits(settings: &Settings) -> Result<ArchiveLimits, StorageError> {
    let volume = settings.space_for(&settings.content_path())?.total;
    let above_limit = volume - settings.archive_max_usage.of(volume);
    let max_age =
        if settings.archive_enabled { settings.archive_max_age } else { TimePeriod::ZERO };
    Ok(ArchiveLimits {
        max_age: max_age.duration(),
        keep_free: above_limit.max(kept_for_flows(settings, volume)),
    })
}
