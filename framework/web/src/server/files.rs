//! The server's small files in the data directory.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use stoplog_framework::Settings;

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

/// Replaces a file durably, and returns it locked. A node has to start on a full volume, to drain
/// it, so that is only a warning, which says what follows `otherwise`.
pub(crate) fn write(
    path: &Path,
    text: &str,
    mode: u32,
    otherwise: &str,
) -> Result<Option<File>, ServerError> {
    let (directory, draft) = (path.parent().unwrap_or(path), path.with_extension("new"));
    let write = || -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let _ = fs::remove_file(&draft);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        file.lock()?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(directory)?.sync_all()?;
        Ok(file)
    };
    match write().inspect_err(|_| drop(fs::remove_file(&draft))) {
        Ok(file) => Ok(Some(file)),
        Err(cause) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            tracing::warn!("cannot write {}: {cause}; {otherwise}", path.display());
            Ok(None)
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
        let otherwise = "until the next start, commands need --url to find this node";
        write(&Self::path(settings), &serde_json::json!(self).to_string(), PRIVATE, otherwise)
    }
}
