//! What a node with these settings would find on this machine, without touching anything.

use std::path::{Path, PathBuf};

use stoplog_storage::{Space, StorageError};

use super::{Settings, SettingsError, nifi};
use crate::NodeError;
use crate::guard::Guard;

/// The volumes that a node would use, and the settings that it would then run with.
#[derive(Debug, Clone)]
pub struct Survey {
    /// Each volume once.
    pub volumes: Vec<SurveyedVolume>,
    /// The settings, lowered where the volume is too small for them.
    pub fitted: Settings,
    /// Why they cannot be made to fit, if that is so.
    pub problem: Option<SettingsError>,
}

/// One volume, and the repositories on it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct SurveyedVolume {
    /// Their names: `flowfile`, `content` and so on.
    pub repositories: Vec<&'static str>,
    /// Their directories, in the same order.
    pub directories: Vec<String>,
    /// All its bytes.
    pub total: u64,
    /// The bytes that are free.
    pub available: u64,
    /// The bytes that sources leave free.
    pub reserve: u64,
    #[serde(skip)]
    id: u64,
}

impl Settings {
    /// Measures the volumes. A directory that is not there yet is on its nearest parent's.
    pub fn survey(&self) -> Result<Survey, NodeError> {
        let (mut volumes, mut fitted) = (Vec::<SurveyedVolume>::new(), self.clone());
        let (guarded, problem) = match Guard::survey(&mut fitted) {
            Err(NodeError::Settings(problem)) => (Vec::new(), Some(problem)),
            guard => (guard?.status(), None),
        };
        for (name, directory) in self.repositories() {
            let Space { volume: id, total, available } = self.space_for(&directory)?;
            let place = volumes.iter().position(|volume| volume.id == id).unwrap_or(volumes.len());
            if place == volumes.len() {
                let guarded = guarded.iter().find(|volume| volume.directory == directory);
                let reserve = guarded.map_or(0, |volume| volume.reserve);
                let (repositories, directories) = Default::default();
                volumes.push(SurveyedVolume {
                    repositories,
                    directories,
                    total,
                    available,
                    reserve,
                    id,
                });
            }
            volumes[place].repositories.push(name);
            volumes[place].directories.push(directory.display().to_string());
        }
        Ok(Survey { volumes, fitted, problem })
    }

    /// The volume that a directory is on, or will be on once it is made.
    pub(crate) fn space_for(&self, directory: &Path) -> Result<Space, StorageError> {
        let space = self.disk.space(directory);
        match directory.parent().filter(|_| space.as_ref().is_err_and(|it| it.is_not_found())) {
            Some(parent) if parent.as_os_str().is_empty() => self.disk.space(Path::new(".")),
            Some(parent) => self.space_for(parent),
            None => space,
        }
    }

    /// The name and directory of each repository, which NiFi's keys all give in one way.
    pub(super) fn repositories(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        self.list().filter_map(|setting| {
            let (name, _) =
                setting.key.strip_prefix("nifi.")?.split_once(".repository.directory")?;
            Some((name, self.resolve(Path::new(&setting.value?))))
        })
    }

    /// An error for each repository that NiFi has written. Opening it would harm NiFi's data.
    pub(super) fn foreign_repositories(&self) -> impl Iterator<Item = SettingsError> {
        self.repositories().filter_map(|(name, directory)| {
            let trace = nifi::trace(&self.disk, name, &directory)?;
            let problem = format!(
                "this {name} repository is Apache NiFi's (it holds '{trace}'), which Stoplog \
                 cannot read and has not touched; let NiFi drain it, and give Stoplog a directory \
                 of its own"
            );
            Some(SettingsError { place: directory.display().to_string(), problem })
        })
    }
}
