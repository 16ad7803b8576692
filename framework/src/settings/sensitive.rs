//! The settings for encrypting a flow's sensitive values.

use std::path::PathBuf;

use super::table::Value;
use super::{SecretSetting, Settings};

const SHORTEST_KEY: usize = 12;

/// The password from which the key for sensitive values is derived.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SensitiveKey(SecretSetting);

/// How the key for sensitive values is derived. Both encrypt with AES-256-GCM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SensitiveAlgorithm {
    /// `NIFI_PBKDF2_AES_GCM_256`
    Pbkdf2,
    /// `NIFI_ARGON2_AES_GCM_256`
    Argon2,
}

impl Settings {
    /// The nodes of a cluster need the same key, so none makes its own.
    pub(crate) fn key_for_sensitive_values(&self) -> Option<SensitiveKey> {
        let is_wanted = self.is_cluster_node || self.leaves_cluster;
        let shared = self.cluster_secret.clone().filter(|_| is_wanted).map(SensitiveKey);
        self.sensitive_key.clone().or(shared)
    }

    /// The directory for the node's own keys and credentials. No parameter can read a file in it.
    pub fn secrets_path(&self) -> PathBuf {
        self.data_directory.join("secrets")
    }
}

impl SensitiveKey {
    pub(crate) fn expose(&self) -> &str {
        self.0.expose()
    }

    /// As Java counts.
    pub(crate) fn is_long_enough(text: &str) -> bool {
        text.encode_utf16().count() >= SHORTEST_KEY
    }
}

impl Value for SensitiveKey {
    fn read(text: &str) -> Result<Self, String> {
        match Self::is_long_enough(text) {
            true => SecretSetting::read(text).map(Self),
            false => Err(format!("it needs at least {SHORTEST_KEY} characters")),
        }
    }

    fn show(&self) -> Option<String> {
        self.0.show()
    }
}

impl SensitiveAlgorithm {
    pub(crate) fn other(self) -> Self {
        if self == Self::Pbkdf2 { Self::Argon2 } else { Self::Pbkdf2 }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Pbkdf2 => "NIFI_PBKDF2_AES_GCM_256",
            Self::Argon2 => "NIFI_ARGON2_AES_GCM_256",
        }
    }
}

impl Value for SensitiveAlgorithm {
    fn read(text: &str) -> Result<Self, String> {
        let (usual, upper) = (Self::Pbkdf2, text.to_ascii_uppercase());
        let is_weaker =
            ["PBEWITH", "NIFI_BCRYPT_", "NIFI_SCRYPT_"].iter().any(|it| upper.starts_with(it))
                || upper.starts_with("NIFI_") && upper.ends_with("_AES_GCM_128");
        match [usual, usual.other()].into_iter().find(|known| known.name() == upper) {
            Some(known) => Ok(known),
            // Most 1.x files name one of these and have no value that depends on it.
            None if is_weaker => {
                let usual = usual.name();
                tracing::warn!(
                    "{text:?} is an algorithm of NiFi 1.x, so {usual} is used; to keep values \
                     that NiFi encrypted, first run nifi.sh set-sensitive-properties-algorithm {usual}"
                );
                Ok(Self::Pbkdf2)
            }
            None => {
                Err(format!("{text:?} is neither {} nor {}", usual.name(), usual.other().name()))
            }
        }
    }

    fn show(&self) -> Option<String> {
        Some(self.name().to_owned())
    }
}
