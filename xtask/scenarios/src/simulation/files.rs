//! The files that go through GetFile and PutFile. Their delivery is at least once.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use stoplog_storage::sim::SimDisk;
use stoplog_storage::{OpenMode, StorageError};

use super::mix;
use super::model::{Expected, History};
use crate::Item;

pub(super) const INPUT: &str = "/in";
pub(super) const OUTPUT: &str = "/out";

/// A name tells the output directory, and all of the content.
pub(super) fn name(directory: usize, size: usize, rng: &mut Rng) -> String {
    format!("{directory}-{:x}-{size}", rng.u64(..))
}

fn content_of(name: &str) -> Option<Vec<u8>> {
    Some(Item::content(mix(name), name.rsplit('-').next()?.parse().ok()?))
}

/// Leaves a file for GetFile, as a careful producer does.
pub(super) fn leave(disk: &SimDisk, name: &str) -> Result<(), StorageError> {
    let (disk, input) = (disk.disk(), Path::new(INPUT));
    let file = disk.open(&input.join(format!(".{name}")), OpenMode::CreateNew)?;
    file.write_all_at(&content_of(name).unwrap(), 0)?;
    file.sync()?;
    disk.rename(file.path(), &input.join(name))?;
    disk.sync_directory(input)
}

/// The files under a directory that are not hidden.
pub(super) fn visible(disk: &SimDisk, directory: &str) -> Vec<(String, Vec<u8>)> {
    let files = disk.files_under(directory).into_iter();
    let named = files.map(|path| (path.file_name().unwrap().to_string_lossy().into_owned(), path));
    let shown = named.filter(|(name, _)| !name.starts_with('.'));
    shown.map(|(name, path)| (name, disk.read(path))).collect()
}

/// Every file is still in the input, or in the flow, or delivered; and whole wherever it is.
pub(super) fn check(disk: &SimDisk, queued: &[Expected], history: &History) -> Result<()> {
    let stored = [INPUT, OUTPUT].map(|directory| (directory, visible(disk, directory)));
    let stored = stored.iter().flat_map(|(place, files)| {
        files.iter().map(move |(name, content)| (*place, name.as_str(), content))
    });
    let queued = queued.iter().map(|flowfile| ("the flow", flowfile.name(), &*flowfile.content));
    let mut found = BTreeSet::new();
    for (place, name, content) in stored.chain(queued) {
        ensure!(content_of(name).as_ref() == Some(content), "{name} is not whole in {place}");
        found.insert(name);
    }
    for name in &history.files {
        ensure!(found.contains(&**name), "{name} was deleted, and is neither queued nor delivered");
    }
    Ok(())
}
