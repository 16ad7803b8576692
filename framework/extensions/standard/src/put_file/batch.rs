//! Writing several files so that they share the cost of becoming durable.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use stoplog_storage::{EntryKind, StorageError};

use super::settings::{Conflict, MOST_FILES, Target, is_temporary};
use super::staged::Staged;
use super::{PutFile, Reason};

/// A FlowFile that has not failed so far.
pub(super) struct Delivery<'a> {
    pub(super) target: Target,
    /// Whether a file of that name is there already and stands in for it.
    pub(super) is_ignored: bool,
    staged: Option<Staged<'a>>,
}

pub(super) type Outcome<'a> = Result<Delivery<'a>, Reason>;

/// What the batch knows of one directory.
#[derive(Default)]
struct Directory {
    /// Its names, if they are limited.
    count: usize,
    /// The files that the batch adds to them.
    added: HashSet<PathBuf>,
}

pub(super) struct Batch<'a> {
    of: &'a PutFile,
    directories: HashMap<PathBuf, Directory>,
    items: Vec<(FlowFile, Outcome<'a>)>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(of: &'a PutFile) -> Self {
        Self { of, directories: HashMap::new(), items: Vec::new() }
    }

    /// Writes a FlowFile under its temporary name. Only the repository's errors are returned.
    pub(super) fn stage(
        &mut self,
        session: &mut dyn ProcessSession,
        flowfile: FlowFile,
    ) -> Result<(), ProcessError> {
        let mut outcome = self.begin(&flowfile);
        if let Ok(Delivery { staged: Some(staged), .. }) = &mut outcome {
            let mut content = session.read(&flowfile)?;
            while let block @ [_, ..] = content.fill_buf()? {
                if let Err(cause) = staged.append(block) {
                    outcome = Err(cause.into());
                    break;
                }
                let length = block.len();
                content.consume(length);
            }
        }
        self.items.push((flowfile, outcome));
        Ok(())
    }

    fn begin(&mut self, flowfile: &FlowFile) -> Outcome<'a> {
        let (disk, target) = (&self.of.disk, self.of.settings.target(flowfile)?);
        if !self.directories.contains_key(&target.directory) {
            self.of.directories.lock().prepare(&target.directory, &target.metadata)?;
            let count = self.count(&target.directory)?;
            self.directories
                .insert(target.directory.clone(), Directory { count, ..<_>::default() });
        }
        let wanted = self.is_wanted(&target);
        if !matches!(wanted, Ok(true)) {
            disk.remove_file(&target.temporary)?;
        }
        let staged = wanted?.then(|| Staged::create(disk, &target)).transpose()?;
        Ok(Delivery { target, is_ignored: staged.is_none(), staged })
    }

    fn count(&self, directory: &Path) -> Result<usize, StorageError> {
        let Some(most) = self.of.settings.most_files else { return Ok(0) };
        let mut count = 0;
        for entry in self.of.disk.list(directory)? {
            count += usize::from(!is_temporary(entry?.name.as_bytes()));
            if count > most {
                break;
            }
        }
        Ok(count)
    }

    /// Saves writing what could not be published. The rename has the last word on conflicts.
    fn is_wanted(&mut self, target: &Target) -> Result<bool, Reason> {
        let (conflict, most_files) = (self.of.settings.conflict, self.of.settings.most_files);
        if conflict == Conflict::Replace && most_files.is_none() {
            return Ok(true);
        }
        let exists = match self.of.disk.metadata(&target.path) {
            Ok(found) if found.kind == EntryKind::Directory => {
                return Err(format!("{} is a directory", target.path.display()).into());
            }
            Err(cause) if !cause.is_not_found() => return Err(cause.into()),
            found => found.is_ok(),
        };
        if exists && conflict != Conflict::Replace {
            return resolve(conflict, target).map(|()| false);
        }
        if let Some((most, directory)) = most_files.zip(self.directories.get_mut(&target.directory))
        {
            let is_new = !exists && !directory.added.contains(&target.path);
            if directory.count + directory.added.len() + usize::from(is_new) > most {
                let directory = target.directory.display();
                return Err(format!("{directory} has reached its '{MOST_FILES}' of {most}").into());
            }
            directory.added.extend(is_new.then(|| target.path.clone()));
        }
        Ok(true)
    }

    /// Makes the files durable under their names, in the order in which they were staged.
    pub(super) fn publish(mut self) -> Vec<(FlowFile, Outcome<'a>)> {
        let (disk, conflict) = (&self.of.disk, self.of.settings.conflict);
        if self.items.len() > 1 {
            let deliveries = self.items.iter().flat_map(|(_, outcome)| outcome);
            deliveries.flat_map(|delivery| &delivery.staged).for_each(Staged::start_sync);
        }
        self.advance(|Delivery { staged, target, .. }| {
            Ok(staged.iter().try_for_each(|staged| staged.sync(target))?)
        });
        self.advance(|Delivery { staged, target, is_ignored }| {
            let Some(staged) = staged.take() else { return Ok(()) };
            *is_ignored = !staged.publish(target, conflict == Conflict::Replace)?;
            if *is_ignored { resolve(conflict, target) } else { Ok(()) }
        });
        // Also for an ignored FlowFile: the file may be its own, from a run that died just here.
        let mut synced = HashMap::new();
        self.advance(|Delivery { target: Target { directory, .. }, .. }| {
            let result = synced.entry(directory.clone());
            Ok(result.or_insert_with(|| disk.sync_directory(directory)).clone()?)
        });
        self.items
    }

    fn advance(&mut self, mut step: impl FnMut(&mut Delivery<'a>) -> Result<(), Reason>) {
        for (_, outcome) in &mut self.items {
            if let Ok(Err(reason)) = outcome.as_mut().map(&mut step) {
                *outcome = Err(reason);
            }
        }
    }
}

/// What a taken name means for a FlowFile that may not replace it.
fn resolve(conflict: Conflict, target: &Target) -> Result<(), Reason> {
    match conflict {
        Conflict::Fail => Err(format!("{} already exists", target.path.display()).into()),
        Conflict::Ignore | Conflict::Replace => Ok(()),
    }
}
