//! A node's settings, from `nifi.properties` and from single overrides.

mod keys;

use std::path::{Path, PathBuf};
use std::time::Duration;

use stoplog_api::{DataSize, SizeLimits, TimePeriod};
use stoplog_storage::Disk;

/// A node's settings. Each field names the key that sets it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The file system that the repositories are on.
    pub disk: Disk,
    /// What relative repository paths start from.
    pub data_directory: PathBuf,
    /// `nifi.flowfile.repository.directory`
    pub flowfile_directory: PathBuf,
    /// `nifi.content.repository.directory.default`
    pub content_directory: PathBuf,
    /// `nifi.flowfile.repository.checkpoint.interval`
    pub checkpoint_interval: TimePeriod,
    /// `nifi.flowfile.repository.checkpoint.max.journal.size`
    pub max_journal_size: DataSize,
    /// `nifi.flowfile.repository.always.sync`
    pub always_sync_flowfiles: bool,
    /// `nifi.content.repository.always.sync`
    pub always_sync_content: bool,
    /// How long after a commit that nobody waits for a sync begins. It has no key.
    pub sync_interval: Option<Duration>,
    /// The least time between the background's rounds of freeing space. It has no key.
    pub reclaim_interval: Duration,
    /// The heap of the FlowFiles that are swapped out together. It has no key.
    pub swap_batch_size: DataSize,
    /// `nifi.queue.metadata.heap.swap.budget`
    pub swap_budget: DataSize,
    /// `nifi.queue.backpressure.count`
    pub back_pressure_count: u64,
    /// `nifi.queue.backpressure.size`
    pub back_pressure_size: DataSize,
    /// `stoplog.memory.budget`
    pub memory_budget: DataSize,
    /// `stoplog.flowfile.max.attributes.size`
    pub max_attributes_size: DataSize,
    /// `stoplog.flowfile.max.size`
    pub max_flowfile_size: Option<DataSize>,
    /// `stoplog.storage.reserve`; by default a tenth of each volume, at most 2 GB.
    pub storage_reserve: Option<DataSize>,
    /// `stoplog.scheduler.workers`; by default twice the number of cores.
    pub workers: Option<usize>,
    /// `nifi.web.http.host`
    pub web_host: String,
    /// `stoplog.listen.host`; by default the web host.
    pub listen_host: Option<String>,
    /// `nifi.administrative.yield.duration`
    pub administrative_yield: TimePeriod,
    /// `nifi.bored.yield.duration`
    pub bored_yield: TimePeriod,
    /// `nifi.flowcontroller.graceful.shutdown.period`
    pub shutdown_grace: TimePeriod,
    /// `nifi.flowcontroller.autoResumeState`
    pub auto_resume: bool,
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
    /// The defaults, with the repositories in `data_directory`.
    pub fn new(data_directory: impl Into<PathBuf>) -> Self {
        Self {
            disk: Disk::real(),
            data_directory: data_directory.into(),
            flowfile_directory: "flowfile_repository".into(),
            content_directory: "content_repository".into(),
            checkpoint_interval: TimePeriod::from_secs(20),
            max_journal_size: DataSize::from_mb(256),
            always_sync_flowfiles: false,
            always_sync_content: false,
            // Half of the promised 100 ms, which leaves the other half to the sync itself.
            sync_interval: Some(Duration::from_millis(50)),
            reclaim_interval: Duration::from_millis(200),
            swap_batch_size: DataSize::from_mb(1),
            swap_budget: DataSize::from_mb(10),
            back_pressure_count: 10_000,
            back_pressure_size: DataSize::from_gb(1),
            memory_budget: DataSize::from_mb(256),
            max_attributes_size: DataSize::from_bytes(SizeLimits::default().attributes),
            max_flowfile_size: None,
            storage_reserve: None,
            workers: None,
            web_host: "127.0.0.1".to_owned(),
            listen_host: None,
            administrative_yield: TimePeriod::from_secs(30),
            bored_yield: TimePeriod::from_millis(10),
            shutdown_grace: TimePeriod::from_secs(10),
            auto_resume: true,
        }
    }

    /// Sets one key; a blank value restores its default. `place` says where it came from.
    pub fn set(&mut self, key: &str, value: &str, place: &str) -> Result<(), SettingsError> {
        if !self.set_known(key.trim(), value, place)? {
            let hint = keys::suggestion(key).unwrap_or_default();
            tracing::warn!("{place}: the key {key:?} has no effect{hint}");
        }
        Ok(())
    }

    /// Sets the keys in the text of a `nifi.properties` file. Those that only NiFi knows are
    /// passed over.
    pub fn read_properties(&mut self, file_name: &str, text: &str) -> Result<(), SettingsError> {
        let place = |line: Option<usize>| match line {
            Some(line) => format!("{file_name}:{line}"),
            None => file_name.to_owned(),
        };
        let text = text.trim_start_matches('\u{feff}');
        let utf8 = encoding_rs::UTF_8;
        for line in java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), utf8) {
            let line = line.map_err(|cause| SettingsError {
                place: place(cause.line_number()),
                problem: cause.to_string(),
            })?;
            let place = place(Some(line.line_number()));
            if let java_properties::LineContent::KVPair(key, value) = line.consume_content()
                && !self.set_known(&key, &value, &place)?
                && let Some(hint) = keys::suggestion(&key)
            {
                tracing::warn!("{place}: the key {key:?} has no effect{hint}");
            }
        }
        Ok(())
    }

    fn set_known(&mut self, key: &str, value: &str, place: &str) -> Result<bool, SettingsError> {
        let refuse = |problem| SettingsError { place: place.to_owned(), problem };
        if key == keys::SWAP_THRESHOLD {
            let successor = keys::SWAP_BUDGET;
            tracing::warn!("{place}: {key} is ignored; queues swap by size, set by {successor}");
        } else if let Some(known) = keys::ALL.iter().find(|known| known.name == key) {
            (known.set)(self, value.trim()).map_err(|cause| refuse(format!("{key}: {cause}")))?;
        } else if key.starts_with("stoplog.") {
            let hint = keys::suggestion(key).unwrap_or_default();
            return Err(refuse(format!("there is no setting {key:?}{hint}")));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Refuses settings that are out of range or contradict each other.
    pub fn check(&self) -> Result<(), SettingsError> {
        let refuse = |key: &str, problem| Err(SettingsError { place: key.to_owned(), problem });
        let (budget, attributes) = (self.memory_budget, self.max_attributes_size);
        let journals = DataSize::from_kb(4)..=DataSize::from_gb(1024);
        if !journals.contains(&self.max_journal_size) {
            let (size, least, most) = (self.max_journal_size, journals.start(), journals.end());
            return refuse(keys::MAX_JOURNAL, format!("{size} is not from {least} to {most}"));
        }
        if self.checkpoint_interval.millis() == 0 {
            return refuse(keys::CHECKPOINT_INTERVAL, "it must be at least 1 ms".to_owned());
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
        Ok(())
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
        SizeLimits { attributes: self.max_attributes_size.bytes(), total }
    }
}
