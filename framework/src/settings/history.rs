//! The settings for provenance and the content archive.

use std::path::PathBuf;

use stoplog_api::{DataSize, TimePeriod};
use stoplog_provenance::Options;

use super::table::Value;
use super::{Settings, SettingsError, keys};

/// A list that is written with commas.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

/// A share from 0% to 100%.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Percentage(u8);

impl Value for Names {
    fn read(text: &str) -> Result<Self, String> {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(Self(names.map(str::to_owned).collect()))
    }

    fn show(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.join(", "))
    }
}

impl Percentage {
    /// A share of this many hundredths, but at most all.
    pub const fn new(percent: u8) -> Self {
        Self(if percent < 100 { percent } else { 100 })
    }

    /// That share of `whole`.
    pub fn of(self, whole: u64) -> u64 {
        (u128::from(whole) * u128::from(self.0) / 100) as u64
    }
}

impl Value for Percentage {
    fn read(text: &str) -> Result<Self, String> {
        let percent = text.trim_end_matches('%').trim_end().parse().ok().filter(|it| *it <= 100);
        percent.map(Self).ok_or_else(|| format!("{text:?} is not a whole percentage such as 90%"))
    }

    fn show(&self) -> Option<String> {
        Some(format!("{}%", self.0))
    }
}

impl Settings {
    /// A limit on provenance that no volume lowers.
    pub(crate) const ALL_HISTORY: DataSize = DataSize::from_bytes(u64::MAX);

    /// The provenance repository's directory.
    pub fn provenance_path(&self) -> PathBuf {
        self.resolve(&self.provenance_directory)
    }

    /// These settings with no limit on history, for working on the data of a stopped node whose own
    /// limits may be higher.
    #[must_use]
    pub fn keeping_all_history(mut self) -> Self {
        let for_ever = TimePeriod::from_secs(100 * 365 * 86_400);
        (self.provenance_max_time, self.provenance_max_size) = (for_ever, Self::ALL_HISTORY);
        (self.archive_max_age, self.archive_max_usage) = (for_ever, Percentage(100));
        self
    }

    pub(crate) fn provenance_options(&self) -> Options {
        let mut options = Options::new(self.provenance_path());
        options.disk = self.disk.clone();
        options.max_size = self.provenance_max_size.bytes();
        options.max_time = self.provenance_max_time.duration();
        options.max_attribute_length = self.provenance_max_attribute_length;
        options.indexed_attributes = self.provenance_indexed_attributes.0.clone();
        options
    }

    pub(super) fn check_history(&self) -> Result<(), SettingsError> {
        let is_taken =
            [self.flowfile_path(), self.content_path()].contains(&self.provenance_path());
        let faults = [
            (is_taken, keys::PROVENANCE_DIRECTORY, "it is also another repository"),
            (
                self.provenance_max_size < DataSize::from_kb(256),
                keys::PROVENANCE_SIZE,
                "it must be at least 256 KB",
            ),
            (
                self.provenance_max_time.millis() < 1000,
                keys::PROVENANCE_TIME,
                "it must be at least 1 sec",
            ),
            (
                self.export_interval.millis() < 1000,
                keys::EXPORT_INTERVAL,
                "it must be at least 1 sec",
            ),
        ];
        let fault = faults.into_iter().find(|(is_so, ..)| *is_so);
        fault.map_or(Ok(()), |(_, key, problem)| {
            Err(SettingsError { place: key.into(), problem: problem.into() })
        })
    }
}
