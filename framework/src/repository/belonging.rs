//! Whether the repositories belong together.

use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, StorageError};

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
