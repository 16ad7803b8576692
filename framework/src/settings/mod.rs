//! A node's settings, from `nifi.properties` and from single overrides.

mod cluster;
mod history;
mod keys;
mod nifi;
mod reading;
mod sensitive;
mod survey;
mod table;
mod web;

use std::path::{Path, PathBuf};

use stoplog_api::{DataSize, SizeLimits};

pub use history::{Names, Percentage};
pub use keys::Settings;
use reading::Given;
pub use reading::IgnoredKey;
pub use sensitive::{SensitiveAlgorithm, SensitiveKey};
pub use survey::{Survey, SurveyedVolume};
pub use table::{SecretSetting, UrlSetting};

/// One setting as it stands.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Setting {
    /// Its key.
    pub key: &'static str,
    /// What it does, in a line of Markdown.
    #[serde(skip)]
    pub description: &'static str,
    /// Its value, with a secret hidden; `None` if it is unset.
    pub value: Option<String>,
    /// The file and line or the option that set it; `None` for a default.
    pub source: Option<String>,
}

/// A setting that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct SettingsError {
    /// The file and line, the option or the key that it came from.
    pub place: String,
    /// What is wrong.
    pub problem: String,
}

impl Settings {
    /// Every setting that has a key.
    pub fn list(&self) -> impl Iterator<Item = Setting> {
        keys::ALL.iter().map(|key| Setting {
            key: key.name,
            description: key.description,
            value: (key.show)(self),
            source: self.given.get(key.name).map(|given| given.place.clone()),
        })
    }

    /// Refuses the first of the [`problems`](Self::problems).
    pub fn check(&self) -> Result<(), SettingsError> {
        self.problems().next().map_or(Ok(()), Err)
    }

    /// Why no node may start with these settings: they ask for protection that it cannot give, are
    /// out of range, contradict each other, or point at NiFi's own repositories.
    pub fn problems(&self) -> impl Iterator<Item = SettingsError> {
        let ranges = self.check_ranges().err().into_iter().chain(self.web_problems());
        let ranges = ranges.chain(self.cluster_problems());
        self.missing_protections().chain(ranges).chain(self.foreign_repositories())
    }

    fn refusal(&self, key: &str, problem: String) -> SettingsError {
        let source = self.given.get(key).map(|given| format!("{}: ", given.place));
        SettingsError { place: source.unwrap_or_default() + key, problem }
    }

    fn check_ranges(&self) -> Result<(), SettingsError> {
        let refuse = |key: &str, problem| Err(self.refusal(key, problem));
        let (budget, attributes) = (self.memory_budget, self.max_attributes_size);
        let journals = DataSize::from_kb(4)..=DataSize::from_gb(1024);
        if !journals.contains(&self.max_journal_size) {
            let (size, least, most) = (self.max_journal_size, journals.start(), journals.end());
            return refuse(keys::MAX_JOURNAL, format!("{size} is not from {least} to {most}"));
        }
        if self.checkpoint_interval.millis() == 0 {
            return refuse(keys::CHECKPOINT_INTERVAL, "it must be at least 1 ms".to_owned());
        }
        let pauses = [
            (keys::SAMPLE_INTERVAL, self.sample_interval),
            (keys::SNAPSHOT_FREQUENCY, self.snapshot_frequency),
        ];
        if let Some((key, _)) = pauses.into_iter().find(|(_, pause)| pause.millis() < 10) {
            return refuse(key, "it must be at least 10 ms".to_owned());
        }
        if self.workers == Some(0) {
            return refuse(keys::WORKERS, "it must be at least 1".to_owned());
        }
        if budget < DataSize::from_mb(1) {
            return refuse(keys::MEMORY_BUDGET, format!("{budget} is less than 1 MB"));
        }
        let allowed = DataSize::from_kb(1)..=DataSize::from_mb(256);
        if !allowed.contains(&attributes) {
            let problem = format!("{attributes} is not from 1 KB to {}", allowed.end());
            return refuse(SizeLimits::ATTRIBUTES_SETTING, problem);
        }
        if attributes.bytes() > budget.bytes() / 2 {
            let other = keys::MEMORY_BUDGET;
            let problem = format!(
                "a FlowFile with {attributes} of attributes could not be worked on within \
                 {other} ({budget}); make the budget at least twice this limit"
            );
            return refuse(SizeLimits::ATTRIBUTES_SETTING, problem);
        }
        if self.flowfile_path() == self.content_path() {
            return refuse(
                keys::CONTENT_DIRECTORY,
                "it is also the FlowFile repository".to_owned(),
            );
        }
        self.check_history()
    }

    /// The FlowFile repository's directory.
    pub fn flowfile_path(&self) -> PathBuf {
        self.resolve(&self.flowfile_directory)
    }

    /// The content repository's directory.
    pub fn content_path(&self) -> PathBuf {
        self.resolve(&self.content_directory)
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        self.data_directory.join(path).components().collect()
    }

    pub(crate) fn always_sync(&self) -> bool {
        self.always_sync_flowfiles || self.always_sync_content
    }

    pub(crate) fn size_limits(&self) -> SizeLimits {
        let total = self.max_flowfile_size.map(DataSize::bytes);
        SizeLimits { attributes: self.max_attributes_size.bytes(), total, ..SizeLimits::default() }
    }
}
