//! The keys that have an effect, and how each one's value is read.

use std::fmt::Display;
use std::str::FromStr;

use stoplog_api::SizeLimits;

use super::Settings;

pub(super) const SWAP_THRESHOLD: &str = "nifi.queue.swap.threshold";
pub(super) const SWAP_BUDGET: &str = "nifi.queue.metadata.heap.swap.budget";
pub(super) const MAX_JOURNAL: &str = "nifi.flowfile.repository.checkpoint.max.journal.size";
pub(super) const CHECKPOINT_INTERVAL: &str = "nifi.flowfile.repository.checkpoint.interval";
pub(super) const CONTENT_DIRECTORY: &str = "nifi.content.repository.directory.default";
pub(super) const MEMORY_BUDGET: &str = "stoplog.memory.budget";
pub(super) const WORKERS: &str = "stoplog.scheduler.workers";

pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) set: fn(&mut Settings, &str) -> Result<(), String>,
}

macro_rules! keys {
    ($($name:expr => $field:ident: $read:ident,)+) => {
        &[$(Key {
            name: $name,
            set: |settings, value| {
                settings.$field = match value {
                    "" => Settings::new("").$field,
                    value => $read(value)?,
                };
                Ok(())
            },
        }),+]
    };
}

pub(super) const ALL: &[Key] = keys! {
    "nifi.flowfile.repository.directory" => flowfile_directory: parsed,
    CONTENT_DIRECTORY => content_directory: parsed,
    CHECKPOINT_INTERVAL => checkpoint_interval: parsed,
    MAX_JOURNAL => max_journal_size: parsed,
    "nifi.flowfile.repository.always.sync" => always_sync_flowfiles: flag,
    "nifi.content.repository.always.sync" => always_sync_content: flag,
    SWAP_BUDGET => swap_budget: parsed,
    "nifi.queue.backpressure.count" => back_pressure_count: number,
    "nifi.queue.backpressure.size" => back_pressure_size: parsed,
    MEMORY_BUDGET => memory_budget: parsed,
    SizeLimits::ATTRIBUTES_SETTING => max_attributes_size: parsed,
    SizeLimits::TOTAL_SETTING => max_flowfile_size: optional,
    "stoplog.storage.reserve" => storage_reserve: optional,
    WORKERS => workers: optional_number,
    "nifi.web.http.host" => web_host: parsed,
    "stoplog.listen.host" => listen_host: optional,
    "nifi.administrative.yield.duration" => administrative_yield: parsed,
    "nifi.bored.yield.duration" => bored_yield: parsed,
    "nifi.flowcontroller.graceful.shutdown.period" => shutdown_grace: parsed,
    "nifi.flowcontroller.autoResumeState" => auto_resume: flag,
};

fn parsed<T: FromStr<Err: Display>>(value: &str) -> Result<T, String> {
    value.parse().map_err(|cause: T::Err| cause.to_string())
}

fn optional<T: FromStr<Err: Display>>(value: &str) -> Result<Option<T>, String> {
    parsed(value).map(Some)
}

fn number<T: FromStr>(value: &str) -> Result<T, String> {
    value.parse().map_err(|_| format!("{value:?} is not a whole number written in digits alone"))
}

fn optional_number<T: FromStr>(value: &str) -> Result<Option<T>, String> {
    number(value).map(Some)
}

fn flag(value: &str) -> Result<bool, String> {
    value.to_lowercase().parse().map_err(|_| format!("{value:?} is neither true nor false"))
}

/// The end of a message about an unknown key, if a known one is a slip of the hand away.
pub(super) fn suggestion(unknown: &str) -> Option<String> {
    let distance = |key: &Key| strsim::damerau_levenshtein(key.name, unknown);
    let near = ALL.iter().filter(|key| key.name.len().abs_diff(unknown.len()) <= 2);
    // NiFi's own `https` keys are one letter from its `http` ones.
    let near = near.filter(|key| distance(key) <= 2 && !unknown.contains(".https."));
    Some(format!("; did you mean {}?", near.min_by_key(|key| distance(key))?.name))
}
