//! Keeps a flow's secrets encrypted on disk and out of messages.

mod cipher;
mod key_file;
mod redactor;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use stoplog_api::ExtensionRegistry;
use stoplog_storage::StorageError;
use stoplog_versioned_flow::sensitive::{Secrets, is_encrypted};

use crate::Settings;
use crate::settings::{SensitiveAlgorithm, SensitiveKey};
use cipher::Cipher;
use key_file::KeyFile;
pub(crate) use redactor::Redactor;

/// Why sensitive values cannot be encrypted.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum SecretsError {
    #[error("the key for sensitive values: {0}")]
    Storage(#[from] StorageError),
    #[error("{} holds no key of 12 or more characters; restore it, or move it away", .0.display())]
    NotAKey(PathBuf),
    #[error("cannot encrypt sensitive values: {0}")]
    Cipher(String),
}

impl SecretsError {
    fn cipher(cause: impl ToString) -> Self {
        Self::Cipher(cause.to_string())
    }
}

/// A node's keys. It reads and derives nothing until it meets a secret.
pub(crate) struct Keyring {
    given: Option<SensitiveKey>,
    algorithm: SensitiveAlgorithm,
    file: KeyFile,
    /// The first one seals. The others only open what was sealed before the settings changed.
    keys: Vec<Key>,
}

struct Key {
    password: String,
    algorithm: SensitiveAlgorithm,
    cipher: Option<Cipher>,
}

impl Key {
    fn cipher(&mut self) -> Result<&Cipher, SecretsError> {
        let cipher = self
            .cipher
            .take()
            .map_or_else(|| Cipher::derive(&self.password, self.algorithm), Ok)?;
        Ok(self.cipher.insert(cipher))
    }
}

impl Keyring {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            given: settings.key_for_sensitive_values(),
            algorithm: settings.sensitive_algorithm,
            file: KeyFile { disk: settings.disk.clone(), directory: settings.secrets_path() },
            keys: Vec::new(),
        }
    }

    /// Where the key that seals comes from, in words.
    pub(crate) fn origin(&self) -> String {
        let path = self.file.path();
        match (&self.given, self.file.read()) {
            (Some(_), _) => "the key in nifi.sensitive.props.key".to_owned(),
            (None, Ok(Some(_))) => format!("the key in {}", path.display()),
            (None, Ok(None)) => format!("any key: none is set, and {} is missing", path.display()),
            (None, Err(cause)) => format!("any key: {cause}"),
        }
    }

    fn load(&mut self, may_create: bool) -> Result<(), SecretsError> {
        if !self.keys.is_empty() {
            return Ok(());
        }
        let passwords = match (&self.given, self.file.read()) {
            (Some(key), former) => [Some(key.expose().to_owned()), former.ok().flatten()],
            (None, Ok(None)) if may_create => [Some(self.file.create()?), None],
            (None, own) => [own?, None],
        };
        for algorithm in [self.algorithm, self.algorithm.other()] {
            let key =
                |password: &String| Key { password: password.clone(), algorithm, cipher: None };
            self.keys.extend(passwords.iter().flatten().map(key));
        }
        Ok(())
    }

    /// The plain text and the place of the key that opened it, if one did. A key that cannot be
    /// read is like a wrong one: it stops only what needs it.
    fn try_keys(&mut self, sealed: &str) -> Option<(String, usize)> {
        self.load(false).ok()?;
        let mut keys = self.keys.iter_mut().enumerate();
        keys.find_map(|(place, key)| Some((key.cipher().ok()?.open(sealed)?, place)))
    }

    /// The plain text of a value. One that no key opens stays as it is.
    pub(crate) fn open_value(&mut self, value: &str) -> String {
        let opened = if is_encrypted(value) { self.try_keys(value) } else { None };
        opened.map_or_else(|| value.to_owned(), |(plain, _)| plain)
    }

    /// A value under the current key. One that is so already, or that no key opens, stays as it is.
    pub(crate) fn seal_value(&mut self, value: &str) -> Result<String, SecretsError> {
        let plain = match is_encrypted(value) {
            false => value.to_owned(),
            true => match self.try_keys(value) {
                Some((plain, 1..)) => plain,
                _ => return Ok(value.to_owned()),
            },
        };
        self.load(true)?;
        self.keys[0].cipher()?.seal(&plain)
    }

    /// A copy with its secrets in plain text.
    pub(crate) fn opened<T: Secrets + Clone>(
        &mut self,
        item: &T,
        registry: &ExtensionRegistry,
    ) -> T {
        let mut copy = item.clone();
        copy.rewrite_secrets(registry, &mut |value| Some(self.open_value(value)));
        copy
    }

    /// A copy with its secrets sealed.
    pub(crate) fn sealed<T: Secrets + Clone>(
        &mut self,
        item: &T,
        registry: &ExtensionRegistry,
    ) -> Result<T, SecretsError> {
        let (mut copy, mut result) = (item.clone(), Ok(()));
        copy.rewrite_secrets(registry, &mut |value| {
            result.as_ref().ok()?;
            self.seal_value(value).map_err(|cause| result = Err(cause)).ok()
        });
        result.map(|()| copy)
    }

    /// Seals what is to replace `stored`. Sealing gives another text each time, so if the two mean
    /// the same it becomes `stored`, and is seen to be no change.
    pub(crate) fn seal_like<T: Secrets + Clone + PartialEq>(
        &mut self,
        item: &mut T,
        stored: Option<&T>,
        registry: &ExtensionRegistry,
    ) -> Result<(), SecretsError> {
        *item = match stored {
            Some(stored) if stored == item => return Ok(()),
            Some(stored) if self.opened(stored, registry) == self.opened(item, registry) => {
                stored.clone()
            }
            _ => self.sealed(item, registry)?,
        };
        Ok(())
    }
}
