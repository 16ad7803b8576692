//! The server's small files in the data directory.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stoplog_framework::Settings;
use stoplog_storage::Disk;

use crate::ServerError;

pub(crate) const PRIVATE: u32 = 0o600;
pub(super) const PUBLIC: u32 = 0o644;
const LARGEST: u64 = 1 << 20;

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> ServerError {
    ServerError::new(format!("cannot read {}", path.display()), cause)
}

fn open(path: &Path) -> Result<Option<File>, ServerError> {
    match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(|cause| unreadable(path, cause)),
    }
}

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>, ServerError> {
    let (Some(file), mut bytes) = (open(path)?, Vec::new()) else { return Ok(None) };
    match file.take(LARGEST + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 > LARGEST => Err(unreadable(path, "it is larger than 1 MB")),
        outcome => outcome.map(|_| Some(bytes)).map_err(|cause| unreadable(path, cause)),
    }
}

/// Replaces a file durably, and says whether it could. A node has to start on a full volume, to
/// drain it, so that is only a warning, which says what follows `otherwise`.
pub(crate) fn write(
    path: &Path,
    text: &str,
    mode: u32,
    otherwise: &str,
) -> Result<bool, ServerError> {
    let (disk, directory) = (Disk::real(), path.parent().unwrap_or(path));
    let made = match mode {
        PRIVATE => disk.create_private_directory(directory),
        _ => disk.create_directories(directory),
    };
    match made.and_then(|()| disk.replace_file(path, text.as_bytes(), Some(mode))) {
        Ok(()) => Ok(true),
        Err(cause) if cause.is_full() => {
            tracing::warn!("{cause}; {otherwise}");
            Ok(false)
        }
        Err(cause) => Err(ServerError::new(format!("cannot write {}", path.display()), cause)),
    }
}

/// How whoever may read a running node's secrets can call it, as its operator.
#[derive(Serialize, Deserialize)]
pub struct LocalAccess {
    /// The node's address, without a path.
    pub url: String,
    /// A bearer token.
    pub token: String,
    /// With HTTPS, the [`fingerprint`](Self::fingerprint) of the node's certificate.
    pub certificate: Option<String>,
}

impl LocalAccess {
    fn path(settings: &Settings) -> PathBuf {
        settings.secrets_path().join("api.json")
    }

    /// The SHA-256 of a certificate's DER, in hexadecimal.
    pub fn fingerprint(certificate: &[u8]) -> String {
        hex::encode(ring::digest::digest(&ring::digest::SHA256, certificate))
    }

    /// `None` if no node serves from this data directory.
    pub fn find(settings: &Settings) -> Result<Option<Self>, ServerError> {
        let path = Self::path(settings);
        let Some(file) = open(&path)? else { return Ok(None) };
        match file.try_lock_shared() {
            // Its node has ended, and the port may be anyone's by now.
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                serde_json::from_reader(file).map_err(|cause| unreadable(&path, cause))
            }
            Err(TryLockError::Error(cause)) => Err(unreadable(&path, cause)),
        }
    }

    /// It can be found for as long as the returned file is open.
    pub(super) fn publish(&self, settings: &Settings) -> Result<Option<File>, ServerError> {
        let otherwise = "commands need --url to find this node, unless it has run here before";
        let (path, text) = (Self::path(settings), serde_json::json!(self).to_string());
        // Writing over that of the last run takes no space, and it need not survive a crash.
        let overwrite = || {
            let mut file = File::options().write(true).open(&path)?;
            file.write_all(text.as_bytes())?;
            file.set_len(text.len() as u64).map(|()| file)
        };
        let is_new = write(&path, &text, PRIVATE, otherwise)?;
        let file = if is_new { open(&path)? } else { overwrite().ok() };
        file.as_ref().map_or(Ok(()), File::lock).map_err(|cause| unreadable(&path, cause))?;
        Ok(file)
    }
}
