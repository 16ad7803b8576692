//! One file on its way in.

use std::hash::Hash;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use stoplog_api::{ContentWriter, FlowFile, ProcessError, ProcessSession, SizeLimits, Transit};
use stoplog_kit::files::{format_mode, format_time};
use stoplog_kit::{SUCCESS, borrowed, digest, receive, weigh};
use stoplog_storage::{Disk, DiskFile, Metadata, OpenMode, StorageError};

use crate::files::text::{self as file_text, AccountNames};

const BLOCK: usize = 256 * 1024;

/// Why a file does not become a FlowFile just now.
pub(crate) enum Setback {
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
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
}

fn version(file: &Metadata) -> impl Hash + Eq + use<> {
    (file.identity, file.len, file.modified, file.changed)
}

impl Source {
    /// Stands for this version of the file under this name.
    pub(crate) fn digest(&self) -> u64 {
        digest((&self.path, version(&self.metadata)))
    }

    pub(crate) fn is_unchanged(&self, disk: &Disk) -> Result<bool, StorageError> {
        match disk.metadata(&self.path) {
            Err(cause) if cause.is_not_found() => Ok(false),
            now => Ok(version(&now?) == version(&self.metadata)),
        }
    }

    /// All of the file, unless it has changed.
    pub(crate) fn read(
        &self,
        disk: &Disk,
        session: &mut dyn ProcessSession,
    ) -> Result<Box<dyn ContentWriter>, Setback> {
        let writer = copy(session, &disk.open(&self.path, OpenMode::Read)?, 0..self.metadata.len)?;
        if self.is_unchanged(disk)? { Ok(writer) } else { Err(Setback::Changed) }
    }

    /// Deletes the file unless it has changed, in which case a later listing takes it again.
    pub(crate) fn delete(&self, disk: &Disk) -> Result<(), StorageError> {
        if self.is_unchanged(disk)? { disk.remove_file(&self.path) } else { Ok(()) }
    }
}

/// Makes attributes of a file's metadata.
pub(crate) struct Describer {
    zone: TimeZone,
    accounts: AccountNames,
}

impl Describer {
    pub(crate) fn new() -> Self {
        Self { zone: TimeZone::system(), accounts: AccountNames::default() }
    }

    pub(crate) fn describe(&mut self, file: &Metadata) -> Vec<(&'static str, String)> {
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
}

/// Copies part of a file to new content, unless the file turns out to be shorter.
pub(crate) fn copy(
    session: &mut dyn ProcessSession,
    file: &DiskFile,
    range: Range<u64>,
) -> Result<Box<dyn ContentWriter>, Setback> {
    let mut buffer = vec![0; (range.end - range.start).min(BLOCK as u64) as usize];
    let mut writer = session.new_content()?;
    for offset in range.clone().step_by(BLOCK) {
        let block = &mut buffer[..(range.end - offset).min(BLOCK as u64) as usize];
        if file.read_at(block, offset)? < block.len() {
            return Err(Setback::Changed);
        }
        writer.write_all(block).map_err(ProcessError::from)?;
    }
    Ok(writer)
}

pub(crate) struct Importer {
    disk: Disk,
    limits: SizeLimits,
    absolute_root: PathBuf,
    describer: Describer,
}

impl Importer {
    pub(crate) fn new(disk: Disk, root: &Path, limits: SizeLimits) -> Self {
        Self { disk, limits, absolute_root: file_text::absolute(root), describer: Describer::new() }
    }

    /// Adds the file to the session. A FlowFile is created only once all of the file has been
    /// read, so that a trigger that takes nothing is seen to have created nothing.
    pub(crate) fn import(
        &mut self,
        session: &mut dyn ProcessSession,
        source: &Source,
        subdirectory: &str,
        name: &str,
    ) -> Result<(), Setback> {
        let directory = self.absolute_root.join(subdirectory).join("");
        let mut attributes = self.describer.describe(&source.metadata);
        attributes.extend([
            (FlowFile::FILENAME, name.to_owned()),
            (FlowFile::PATH, format!("{subdirectory}/")),
            ("absolute.path", directory.display().to_string()),
        ]);
        let attributes = borrowed(&attributes);
        weigh(self.limits, &attributes, source.metadata.len)?;

        let content = source.read(&self.disk, session)?;
        let flowfile = receive(session, &attributes, content)?;
        session.report(&flowfile, Transit::Receive, &file_text::uri(&directory.join(name)));
        Ok(session.transfer(flowfile, SUCCESS)?)
    }
}
