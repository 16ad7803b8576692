//! A node's settings, from `nifi.properties` and from single overrides.

mod keys;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use stoplog_api::{DataSize, SizeLimits};

pub use keys::Settings;
pub use table::SecretSetting;

const SWAP_THRESHOLD: &str = "nifi.queue.swap.threshold";

/// Where the keys that are not at their defaults were set.
#[derive(Debug, Clone, Default)]
struct Given {
    places: BTreeMap<&'static str, String>,
}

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
            source: self.given.places.get(key.name).cloned(),
        })
    }

    /// Sets one key; a blank value restores its default. `place` says where it came from.
    pub fn set(&mut self, key: &str, value: &str, place: &str) -> Result<(), SettingsError> {
        if !self.set_known(key.trim(), value, place)? {
            let hint = suggestion(key).unwrap_or_default();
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
                && let Some(hint) = suggestion(&key)
            {
                tracing::warn!("{place}: the key {key:?} has no effect{hint}");
            }
        }
        Ok(())
    }

    fn set_known(&mut self, key: &str, value: &str, place: &str) -> Result<bool, SettingsError> {
        let refuse = |problem| SettingsError { place: place.to_owned(), problem };
        if key == SWAP_THRESHOLD {
            let successor = keys::SWAP_BUDGET;
            tracing::warn!("{place}: {key} is ignored; queues swap by size, set by {successor}");
        } else if let Some(known) = keys::ALL.iter().find(|known| known.name == key) {
            (known.set)(self, value.trim()).map_err(|cause| refuse(format!("{key}: {cause}")))?;
            match value.trim() {
                "" => self.given.places.remove(known.name),
                _ => self.given.places.insert(known.name, place.to_owned()),
            };
        } else if key.starts_with("stoplog.") {
            let hint = suggestion(key).unwrap_or_default();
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

/// The end of a message about an unknown key, if a known one is a slip of the hand away.
fn suggestion(unknown: &str) -> Option<String> {
    let distance = |key: &table::Key| strsim::damerau_levenshtein(key.name, unknown);
    let near = keys::ALL.iter().filter(|key| key.name.len().abs_diff(unknown.len()) <= 2);
    // NiFi's own `https` keys are one letter from its `http` ones.
    let near = near.filter(|key| distance(key) <= 2 && !unknown.contains(".https."));
    Some(format!("; did you mean {}?", near.min_by_key(|key| distance(key))?.name))
}
