//! One file on its way in.

use std::hash::Hash;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use stoplog_api::{ContentRange, FlowFile, ProcessError, ProcessSession, SizeLimits, Transit};
use stoplog_storage::{Disk, Metadata, OpenMode, StorageError};

use super::memory::digest;
use crate::common::SUCCESS;
use crate::file_text::{self, AccountNames, format_mode, format_time};

const BLOCK: usize = 256 * 1024;
/// Weighs as much as the one that a FlowFile will get.
const ANY_UUID: &str = "00000000-0000-0000-0000-000000000000";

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

    /// Adds the file to the session. A FlowFile is created only once all of the file has been
    /// read, so that a trigger that takes nothing is seen to have created nothing.
    pub(super) fn import(
        &mut self,
        session: &mut dyn ProcessSession,
        source: &Source,
        subdirectory: &str,
        name: &str,
    ) -> Result<(), Setback> {
        let directory = self.absolute_root.join(subdirectory).join("");
        let mut attributes = self.describe(&source.metadata);
        attributes.extend([
            (FlowFile::FILENAME, name.to_owned()),
            (FlowFile::PATH, format!("{subdirectory}/")),
            ("absolute.path", directory.display().to_string()),
        ]);
        let attributes: Vec<_> = attributes.iter().map(|(name, value)| (*name, &**value)).collect();
        let weighed = attributes.iter().copied().chain([(FlowFile::UUID, ANY_UUID)]).collect();
        self.limits.check(&weighed, source.metadata.len).map_err(ProcessError::from)?;

        let content = self.copy(session, source)?;
        let mut flowfile = session.create(&attributes)?;
        if let Err(cause) = session.set_content(&mut flowfile, content) {
            session.remove(flowfile)?;
            return Err(cause.into());
        }
        session.report(&flowfile, Transit::Receive, &file_text::uri(&directory.join(name)));
        Ok(session.transfer(flowfile, SUCCESS)?)
    }

    fn describe(&mut self, file: &Metadata) -> Vec<(&'static str, String)> {
        let (owner, group) = self.accounts.of(file.owner, file.group).clone();
        let times = [
            ("file.creationTime", file.created.unwrap_or(file.modified)),
            ("file.lastAccessTime", file.accessed),
            ("file.lastModifiedTime", file.modified),
        ];
        (times.into_iter().filter_map(|(name, time)| Some((name, format_time(time, &self.zone)?))))
            .chain([("file.owner", owner), ("file.group", group)])
            .chain([("file.permissions", format_mode(file.mode))])
            .collect()
    }

    fn copy(
        &mut self,
        session: &mut dyn ProcessSession,
        source: &Source,
    ) -> Result<Option<ContentRange>, Setback> {
        let (file, size) = (self.disk.open(&source.path, OpenMode::Read)?, source.metadata.len);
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
        Ok(writer.finish()?)
    }
}
