//! One pass over a directory tree, which can pause between files and holds little of it at once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use stoplog_storage::{DirEntry, Disk, EntryKind, StorageError};

/// How many names of one directory are held, and sorted, at a time.
const RUN: usize = 4096;
const DEEPEST: usize = 100;
const MOST_LINKED_DIRECTORIES: usize = 100_000;

type Identity = (u64, u64);

pub(crate) enum Found {
    /// The path of a file, relative to the root.
    File(PathBuf),
    /// Why a part of the tree is passed over.
    Trouble(String),
}

struct Directory {
    relative: PathBuf,
    identity: Identity,
    unread: Option<Box<dyn Iterator<Item = Result<DirEntry, StorageError>> + Send>>,
    /// The first name is last.
    run: Vec<DirEntry>,
}

impl Directory {
    fn next(&mut self) -> Result<Option<DirEntry>, StorageError> {
        if self.run.is_empty()
            && let Some(mut unread) = self.unread.take()
        {
            for entry in unread.by_ref().take(RUN) {
                self.run.push(entry?);
            }
            self.run.sort_unstable_by(|a, b| b.name.cmp(&a.name));
            self.unread = (self.run.len() == RUN).then_some(unread);
        }
        Ok(self.run.pop())
    }
}

pub(crate) struct Listing {
    disk: Disk,
    root: PathBuf,
    recurse: bool,
    /// From the root down to the directory that is being read.
    open: Vec<Directory>,
    /// Where no link is followed: above the root, or where another link has led.
    barred: HashSet<Identity>,
    /// The node's own directories.
    own: Vec<Identity>,
}

pub(crate) fn identities(disk: &Disk, directories: &[PathBuf]) -> Vec<Identity> {
    directories.iter().filter_map(|path| Some(disk.metadata(path).ok()?.identity)).collect()
}

/// Whether a directory is one of these, or below one.
pub(crate) fn is_within(disk: &Disk, directory: &Path, these: &[Identity]) -> bool {
    let (mut path, mut met) = (directory.to_owned(), HashSet::new());
    while disk.metadata(&path).is_ok_and(|found| met.insert(found.identity)) {
        path.push("..");
    }
    these.iter().any(|identity| met.contains(identity))
}

impl Listing {
    pub(crate) fn begin(
        disk: &Disk,
        root: &Path,
        recurse: bool,
        own: Vec<Identity>,
    ) -> Result<Self, StorageError> {
        let (open, barred) = (Vec::new(), HashSet::new());
        let mut listing =
            Self { disk: disk.clone(), root: root.to_owned(), recurse, open, barred, own };
        listing.enter(PathBuf::new(), disk.metadata(root)?.identity)?;
        Ok(listing)
    }

    fn enter(&mut self, relative: PathBuf, identity: Identity) -> Result<(), StorageError> {
        let unread = Box::new(self.disk.list(&self.root.join(&relative))?);
        self.open.push(Directory { relative, identity, unread: Some(unread), run: Vec::new() });
        Ok(())
    }

    fn may_follow(&mut self, target: Identity) -> bool {
        if self.barred.is_empty() {
            let mut above = self.root.join("..");
            while self.disk.metadata(&above).is_ok_and(|found| self.barred.insert(found.identity)) {
                above.push("..");
            }
        }
        self.barred.insert(target)
    }

    /// Enters a directory, or finds that a link leads to a file.
    fn resolve(&mut self, relative: PathBuf, is_link: bool) -> Result<Option<Found>, StorageError> {
        let path = self.root.join(&relative);
        let target = self.disk.metadata(&path)?;
        let reason = match target.kind {
            EntryKind::File => return Ok(Some(Found::File(relative))),
            kind if kind != EntryKind::Directory || !self.recurse => return Ok(None),
            _ if self.own.contains(&target.identity)
                || is_link && is_within(&self.disk, &path, &self.own) =>
            {
                "it holds the node's own data".to_owned()
            }
            _ if self.open.len() > DEEPEST => format!("it is more than {DEEPEST} directories deep"),
            _ if is_link && self.barred.len() >= MOST_LINKED_DIRECTORIES => {
                format!("more than {MOST_LINKED_DIRECTORIES} links lead to directories")
            }
            _ if self.open.iter().any(|open| open.identity == target.identity)
                || is_link && !self.may_follow(target.identity) =>
            {
                "it leads in a loop, or to where another link has led".to_owned()
            }
            _ => return self.enter(relative, target.identity).map(|()| None),
        };
        Ok(Some(Found::Trouble(format!("{} is not searched: {reason}", path.display()))))
    }
}

impl Iterator for Listing {
    type Item = Found;

    fn next(&mut self) -> Option<Found> {
        loop {
            let directory = self.open.last_mut()?;
            let step = match directory.next() {
                Ok(Some(DirEntry { name, kind })) => {
                    let relative = directory.relative.join(name);
                    match kind {
                        EntryKind::File => return Some(Found::File(relative)),
                        EntryKind::Link => self.resolve(relative, true),
                        EntryKind::Directory if self.recurse => self.resolve(relative, false),
                        EntryKind::Directory | EntryKind::Other => continue,
                    }
                }
                Ok(None) => {
                    self.open.pop();
                    continue;
                }
                Err(cause) => Err(cause),
            };
            match step {
                Ok(Some(found)) => return Some(found),
                Err(cause) if !cause.is_not_found() => {
                    return Some(Found::Trouble(cause.to_string()));
                }
                _ => {}
            }
        }
    }
}
