//! The key that a node makes for itself when the settings give none.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, MetadataChange, OpenMode};

use super::SecretsError;
use super::cipher::random;
use crate::settings::SensitiveKey;

const LONGEST_KEY: usize = 4096;

pub(super) struct KeyFile {
    pub(super) disk: Disk,
    pub(super) directory: PathBuf,
}

impl KeyFile {
    pub(super) fn path(&self) -> PathBuf {
        self.directory.join("sensitive.key")
    }

    pub(super) fn read(&self) -> Result<Option<String>, SecretsError> {
        let path = self.path();
        let file = match self.disk.open(&path, OpenMode::Read) {
            Err(cause) if cause.io_kind() == Some(ErrorKind::NotFound) => return Ok(None),
            opened => opened?,
        };
        // Whoever made it may have died before this, and what it seals must not outlive it.
        self.disk.sync_directory(&self.directory)?;
        let is_shared = |path: &Path| self.disk.metadata(path).map(|it| it.mode & 0o077 != 0);
        if is_shared(&path)? && is_shared(&self.directory)? {
            tracing::warn!("{} is open to other users; give it the mode 600", path.display());
        }
        let mut bytes = vec![0; LONGEST_KEY];
        let length = file.read_at(&mut bytes, 0)?;
        let text = str::from_utf8(&bytes[..length]).unwrap_or_default();
        let key = text.trim_start_matches('\u{feff}').trim();
        match SensitiveKey::is_long_enough(key) && length < LONGEST_KEY {
            true => Ok(Some(key.to_owned())),
            false => Err(SecretsError::NotAKey(path)),
        }
    }

    /// Makes a key, which is durable before it is used. It never replaces one.
    pub(super) fn create(&self) -> Result<String, SecretsError> {
        let (disk, path, key) = (&self.disk, self.path(), hex::encode(random::<32>()?));
        let only = |mode| MetadataChange { mode: Some(mode), ..MetadataChange::default() };
        // The directory is closed first, so that nobody can open the file before it is.
        disk.create_directories(&self.directory)?;
        disk.change_metadata(&self.directory, &only(0o700))?;
        let draft = path.with_extension("new");
        disk.remove_file(&draft)?;
        let file = disk.open(&draft, OpenMode::CreateNew)?;
        file.change_metadata(&only(0o600))?;
        file.write_all_at(format!("{key}\n").as_bytes(), 0)?;
        file.sync_all()?;
        disk.rename_new(&draft, &path)?;
        disk.sync_directory(&self.directory)?;
        tracing::info!("made a key for the flow's sensitive values: back up {}", path.display());
        Ok(key)
    }
}
