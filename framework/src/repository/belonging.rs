//! Whether the repositories belong together.

use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, StorageError};

use super::Entry;
use crate::{NodeError, Settings};

/// A new log refers to nothing, so a node that began one beside the rest of an earlier node's data
/// would free it all. A volume that is not mounted looks just like that.
pub(super) fn check_log_is_there(settings: &Settings) -> Result<(), NodeError> {
    let (disk, repository) = (&settings.disk, settings.flowfile_path());
    let has = |directory, extension| has_file(disk, &repository.join(directory), extension);
    if has("journals", "journal")? || has("checkpoints", "checkpoint")? {
        return Ok(());
    }
    let others: [(PathBuf, _); 3] = [
        (repository.join("swap"), "swap"),
        (settings.content_path(), "pack"),
        (settings.provenance_path(), "events"),
    ];
    for (other, extension) in others {
        if has_file(disk, &other, extension)? {
            return Err(NodeError::MissingLog { repository, other });
        }
    }
    Ok(())
}

/// Gives a check for each record of the log. Without it, a content volume that is not mounted would
/// turn every queued FlowFile into a dead letter.
pub(super) fn check_content_is_there(
    settings: &Settings,
) -> Result<impl Fn(&Entry) -> Result<(), NodeError>, NodeError> {
    let is_empty = !has_file(&settings.disk, &settings.content_path(), "pack")?;
    Ok(move |entry: &Entry| match entry {
        Entry::Pack(usage) if is_empty && !usage.is_empty() => {
            Err(NodeError::MissingContent(settings.content_path()))
        }
        _ => Ok(()),
    })
}

fn has_file(disk: &Disk, directory: &Path, extension: &str) -> Result<bool, StorageError> {
    let entries = match disk.list(directory) {
        Err(error) if error.is_not_found() => return Ok(false),
        entries => entries?,
    };
    for entry in entries {
        if Path::new(&entry?.name).extension().is_some_and(|found| found == extension) {
            return Ok(true);
        }
    }
    Ok(false)
}
