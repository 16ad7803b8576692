//! Takes keys from a file or one at a time, and remembers where each came from.

use std::collections::{BTreeMap, HashMap};

use java_properties::{LineContent, PropertiesIter};

use super::nifi::{self, Protection};
use super::table::Key;
use super::{Settings, SettingsError, keys};

/// The keys that have a value. It keeps no value, as any may be a password.
pub(super) type Given = BTreeMap<String, GivenKey>;

#[derive(Debug, Clone)]
pub(super) struct GivenKey {
    pub(super) place: String,
    is_false: bool,
    protection: Option<Protection>,
}

/// A key that was given a value and has no effect.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct IgnoredKey {
    /// The key.
    pub key: String,
    /// The file and line or the option that set it.
    pub source: String,
    /// What may have been meant.
    pub advice: Option<String>,
}

impl Settings {
    /// Sets one key; a blank value restores its default. `place` says where it came from.
    pub fn set(&mut self, key: &str, value: &str, place: &str) -> Result<(), SettingsError> {
        let key = key.trim();
        self.take(key, value.trim(), place)?;
        if known(key).is_none() {
            warn_of(key, place, advice(key));
        }
        Ok(())
    }

    /// Sets the keys of a `nifi.properties` file. Those that only NiFi knows are passed over.
    ///
    /// The file is UTF-8 unless a byte order mark says otherwise. Bytes that are not matter only
    /// in a value that is used.
    pub fn read_properties(
        &mut self,
        file_name: &str,
        content: impl AsRef<[u8]>,
    ) -> Result<(), SettingsError> {
        let place = |line: Option<usize>| match line {
            Some(line) => format!("{file_name}:{line}"),
            None => file_name.to_owned(),
        };
        // Without a line after it, the parser drops a last line that ends in a backslash.
        let text = encoding_rs::UTF_8.decode(content.as_ref()).0 + "\n";
        let (mut earlier, mut is_ours) = (HashMap::<String, String>::new(), None);
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|cause| SettingsError {
                place: place(cause.line_number()),
                problem: format!("{cause}; a backslash is written \\\\"),
            })?;
            let place = place(Some(line.line_number()));
            let LineContent::KVPair(key, value) = line.consume_content() else { continue };
            let (key, value) = (key.trim(), value.trim());
            is_ours = is_ours.max(Some(key.starts_with("nifi.") || key.starts_with("stoplog.")));
            if earlier.get(key).is_some_and(|earlier| earlier != value)
                && let Some(first) = self.given.get(key)
            {
                let problem =
                    format!("{} has another value at {}", key.escape_debug(), first.place);
                return Err(SettingsError { place, problem });
            }
            self.take(key, value, &place)?;
            if value.is_empty() {
                continue;
            }
            if known(key).is_some() || nifi::protection(key, value).is_some() {
                earlier.insert(key.to_owned(), value.to_owned());
            } else if let advice @ Some(_) = advice(key) {
                warn_of(key, &place, advice);
            }
        }
        if is_ours == Some(false) {
            let problem = "none of its keys starts with 'nifi.' or 'stoplog.'".to_owned();
            return Err(SettingsError { place: place(None), problem });
        }
        Ok(())
    }

    fn take(&mut self, key: &str, value: &str, place: &str) -> Result<(), SettingsError> {
        let refuse = |problem| Err(SettingsError { place: place.to_owned(), problem });
        let mut protection = None;
        if let Some(known) = known(key) {
            if let Err(cause) = check_text(value).and_then(|()| (known.set)(self, value)) {
                return refuse(format!("{key}: {cause}"));
            }
        } else if key.starts_with("stoplog.") {
            let hint = suggestion(key).map(|hint| format!("; {hint}")).unwrap_or_default();
            return refuse(format!("there is no setting {key:?}{hint}"));
        } else if key.strip_suffix(".protected").and_then(known).is_some() {
            let what = "a setting to be stored encrypted and not in plain text";
            protection = Some(Protection { what, only_with: None });
        } else {
            protection = nifi::protection(key, value);
        }
        if value.is_empty() {
            self.given.remove(key);
        } else {
            let (place, is_false) = (place.to_owned(), value.eq_ignore_ascii_case("false"));
            self.given.insert(key.to_owned(), GivenKey { place, is_false, protection });
        }
        Ok(())
    }

    /// The keys that were given a value and have no effect, in alphabetical order.
    pub fn ignored(&self) -> impl Iterator<Item = IgnoredKey> {
        let unknown = self.given.iter().filter(|(key, _)| known(key).is_none());
        unknown.filter(|(_, given)| self.asks_for(given).is_none()).map(|(key, given)| IgnoredKey {
            key: key.clone(),
            source: given.place.clone(),
            advice: advice(key),
        })
    }

    /// An error for each key that asks for protection which Stoplog cannot give.
    pub(super) fn missing_protections(&self) -> impl Iterator<Item = SettingsError> {
        self.given.iter().filter_map(|(key, given)| {
            let (key, what) = (key.escape_debug(), self.asks_for(given)?);
            let problem = format!(
                "{key} asks for {what}, which Stoplog cannot give; to run without it, leave the \
                 key blank"
            );
            Some(SettingsError { place: given.place.clone(), problem })
        })
    }

    fn asks_for(&self, given: &GivenKey) -> Option<&'static str> {
        let is_on = |key| self.given.get(key).is_some_and(|given| !given.is_false);
        given.protection.filter(|it| it.only_with.is_none_or(is_on)).map(|it| it.what)
    }
}

fn known(key: &str) -> Option<&'static Key> {
    keys::ALL.iter().find(|known| known.name == key)
}

/// Its messages leave the value out, as it may be a secret.
fn check_text(value: &str) -> Result<(), String> {
    let problem = if value.contains(char::REPLACEMENT_CHARACTER) {
        "the value is not UTF-8; save the file as UTF-8, or write é as \\u00e9"
    } else if value.contains(char::is_control) {
        "the value holds a control character; in a file, a backslash is written \\\\"
    } else {
        return Ok(());
    };
    Err(problem.to_owned())
}

fn warn_of(key: &str, place: &str, advice: Option<String>) {
    let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
    tracing::warn!("{place}: {} is ignored{advice}", key.escape_debug());
}

fn advice(key: &str) -> Option<String> {
    suggestion(key).or_else(|| nifi::advice(key))
}

/// A question about an unknown key, if a known one is a slip of the hand away.
fn suggestion(unknown: &str) -> Option<String> {
    let unknown = unknown.to_lowercase();
    let near = keys::ALL.iter().filter(|key| key.name.len().abs_diff(unknown.len()) <= 2);
    // NiFi's own keys differ as little: `http` and `https`, `host` and `port`.
    let family = |key: &str| [".https.", ".port"].map(|part| key.contains(part));
    let near = near.filter(|key| family(key.name) == family(&unknown));
    let near = near.map(|key| (strsim::osa_distance(&key.name.to_lowercase(), &unknown), key.name));
    let (_, name) = near.min().filter(|(distance, _)| *distance <= 2)?;
    Some(format!("did you mean {name}?"))
}
