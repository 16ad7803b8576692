use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};

/// The properties that a flow sets on a processor or service, in the order of the file.
///
/// Order is part of equality. NiFi's `null` means "not set", so such an entry is not kept.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub struct PropertyValues(IndexMap<String, String>);

impl PropertyValues {
    /// The value of one property.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Sets a property, in its old place or else last, and returns the value that it had.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<String>) -> Option<String> {
        self.0.insert(name.into(), value.into())
    }

    /// Unsets a property and returns the value that it had.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.0.shift_remove(name)
    }

    /// The names and values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Whether no property is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Shows only the names, as any value may be a password.
impl std::fmt::Debug for PropertyValues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl PartialEq for PropertyValues {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for PropertyValues {}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for PropertyValues {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl<'de> Deserialize<'de> for PropertyValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = IndexMap::<String, Option<String>>::deserialize(deserializer)?;
        Ok(entries.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}
