//! One file on its way in.

use std::hash::Hash;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use stoplog_api::{FlowFile, ProcessError, ProcessSession, SizeLimits, Transit};
use stoplog_storage::{Disk, Metadata, OpenMode, StorageError};

use super::memory::digest;
use crate::common::SUCCESS;
use crate::file_text::{self, AccountNames, format_mode, format_time};

const BLOCK: usize = 256 * 1024;

/// Why a file does not become a FlowFile just now.
pub(super) enum Setback {
    /// It is gone or is being written, which needs no telling.
    Changed,
    /// Something about this file, which the operator should hear once.
    File(String),
    /// Something about the node.
    Node(ProcessError),
}

impl From<StorageError> for Setback {
    fn from(cause: StorageError) -> Self {
        if cause.is_not_found() { Self::Changed } else { Self::File(cause.to_string()) }
    }
}

impl From<ProcessError> for Setback {
    fn from(cause: ProcessError) -> Self {
        let cause = match cause {
            ProcessError::Io(cause) => {
                cause.downcast().map_or_else(ProcessError::Io, ProcessError::TooLarge)
            }
            cause => cause,
        };
        match cause {
            ProcessError::TooLarge(_) | ProcessError::Property { .. } => {
                Self::File(cause.to_string())
            }
            cause => Self::Node(cause),
        }
    }
}

/// A file as it was before it was read.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) metadata: Metadata,
}

fn version(file: &Metadata) -> impl Hash + Eq + use<> {
    (file.identity, file.len, file.modified, file.changed)
}

impl Source {
    /// Stands for this version of the file under this name.
    pub(super) fn digest(&self) -> u64 {
        digest((&self.path, version(&self.metadata)))
    }

    fn is_unchanged(&self, disk: &Disk) -> Result<bool, StorageError> {
        match disk.metadata(&self.path) {
            Err(cause) if cause.is_not_found() => Ok(false),
            now => Ok(version(&now?) == version(&self.metadata)),
        }
    }

    /// Deletes the file unless it has changed, in which case a later listing takes it again.
    pub(super) fn delete(&self, disk: &Disk) -> Result<(), StorageError> {
        if self.is_unchanged(disk)? { disk.remove_file(&self.path) } else { Ok(()) }
    }
}

pub(super) struct Importer {
    disk: Disk,
    limits: SizeLimits,
    absolute_root: PathBuf,
    zone: TimeZone,
    accounts: AccountNames,
    buffer: Vec<u8>,
}

impl Importer {
    pub(super) fn new(disk: Disk, root: &Path, limits: SizeLimits) -> Self {
        let (absolute_root, zone) = (file_text::absolute(root), TimeZone::system());
        let (accounts, buffer) = (AccountNames::default(), vec![0; BLOCK]);
        Self { disk, limits, absolute_root, zone, accounts, buffer }
    }

    /// Adds the file to the session, or after a setback leaves the session as it was.
    pub(super) fn import(
        &mut self,
        session: &mut dyn ProcessSession,
        source: &Source,
        subdirectory: &str,
        name: &str,
    ) -> Result<(), Setback> {
        let directory = self.absolute_root.join(subdirectory);
        let mut flowfile =
            self.create(session, &source.metadata, &directory, subdirectory, name)?;
        if let Err(setback) = self.copy(session, source, &mut flowfile) {
            session.remove(flowfile)?;
            return Err(setback);
        }
        session.report(&flowfile, Transit::Receive, &file_text::uri(&directory.join(name)));
        Ok(session.transfer(flowfile, SUCCESS)?)
    }

    fn create(
        &mut self,
        session: &mut dyn ProcessSession,
        file: &Metadata,
        directory: &Path,
        subdirectory: &str,
        name: &str,
    ) -> Result<FlowFile, ProcessError> {
        let (owner, group) = self.accounts.of(file.owner, file.group);
        let (path, absolute_path) = (format!("{subdirectory}/"), directory.join(""));
        let (absolute_path, permissions) =
            (absolute_path.to_string_lossy(), format_mode(file.mode));
        let times = [
            ("file.creationTime", file.created.unwrap_or(file.modified)),
            ("file.lastAccessTime", file.accessed),
            ("file.lastModifiedTime", file.modified),
        ];
        let times = times.map(|(name, time)| (name, format_time(time, &self.zone)));
        let mut attributes = vec![
            (FlowFile::FILENAME, name),
            (FlowFile::PATH, &path),
            ("absolute.path", &absolute_path),
            ("file.owner", owner),
            ("file.group", group),
            ("file.permissions", &permissions),
        ];
        attributes.extend(times.iter().filter_map(|(name, time)| Some((*name, time.as_deref()?))));
        session.create(&attributes)
    }

    fn copy(
        &mut self,
        session: &mut dyn ProcessSession,
        source: &Source,
        flowfile: &mut FlowFile,
    ) -> Result<(), Setback> {
        let size = source.metadata.len;
        self.limits.check(&flowfile.attributes, size).map_err(ProcessError::from)?;
        let file = self.disk.open(&source.path, OpenMode::Read)?;
        let mut writer = session.new_content()?;
        for offset in (0..size).step_by(BLOCK) {
            let block = &mut self.buffer[..(size - offset).min(BLOCK as u64) as usize];
            if file.read_at(block, offset)? < block.len() {
                return Err(Setback::Changed);
            }
            writer.write_all(block).map_err(ProcessError::from)?;
        }
        if !source.is_unchanged(&self.disk)? {
            return Err(Setback::Changed);
        }
        Ok(session.set_content(flowfile, writer.finish()?)?)
    }
}
