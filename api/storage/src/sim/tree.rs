//! Directories, files and volumes, and which of their names are durable.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use fastrand::Rng;
use rustix::io::Errno;

use super::contents::{Contents, PAGE};
use crate::{EntryKind, Metadata, MetadataChange, Space};

pub(super) type Inode = u64;
type Name = (Inode, OsString);
type Entries = BTreeMap<OsString, Inode>;

const ROOT: Inode = 0;
const DEFAULT_CAPACITY: u64 = 1 << 40;

#[derive(Debug, Clone, Default)]
struct Directory {
    entries: Entries,
    synced: Entries,
}

/// A file, or a directory with no contents.
#[derive(Debug, Clone)]
struct Node {
    volume: usize,
    modified: SystemTime,
    changed: SystemTime,
    mode: u32,
    owner: u32,
    group: u32,
    contents: Arc<Contents>,
    directory: Option<Arc<Directory>>,
    handles: usize,
    /// It has lost its name, which a power cut may still bring back.
    removed: bool,
    /// No power cut can bring it back.
    gone: bool,
}

/// A creation, a removal or, with both names, a rename. It survives wholly or not at all.
#[derive(Debug, Clone)]
struct Naming {
    inode: Inode,
    from: Option<Name>,
    to: Option<Name>,
}

impl Naming {
    fn names(&self) -> impl Iterator<Item = &Name> {
        self.from.iter().chain(&self.to)
    }
}

#[derive(Debug, Clone)]
struct Volume {
    capacity: u64,
    used: u64,
}

/// All paths given to it are absolute and free of `.` and `..`.
#[derive(Debug, Clone)]
pub(super) struct Tree {
    nodes: BTreeMap<Inode, Node>,
    next_inode: Inode,
    unsynced: Vec<Naming>,
    volumes: Vec<Volume>,
}

impl Tree {
    pub(super) fn new() -> Self {
        let volumes = vec![Volume { capacity: DEFAULT_CAPACITY, used: 0 }];
        let mut tree = Self { nodes: BTreeMap::new(), next_inode: ROOT, unsynced: vec![], volumes };
        tree.add_node(0, EntryKind::Directory);
        tree
    }

    fn add_node(&mut self, volume: usize, kind: EntryKind) -> Inode {
        let node = Node {
            volume,
            modified: SystemTime::now(),
            changed: SystemTime::now(),
            mode: if kind == EntryKind::Directory { 0o755 } else { 0o644 },
            owner: 0,
            group: 0,
            contents: Arc::default(),
            directory: (kind == EntryKind::Directory).then(Arc::default),
            handles: 0,
            removed: false,
            gone: false,
        };
        self.nodes.insert(self.next_inode, node);
        self.next_inode += 1;
        self.next_inode - 1
    }

    fn node_mut(&mut self, inode: Inode) -> &mut Node {
        let node = self.nodes.get_mut(&inode);
        node.unwrap_or_else(|| unreachable!("a node lives while a name or a handle leads to it"))
    }

    fn directory_mut(&mut self, inode: Inode) -> &mut Directory {
        Arc::make_mut(self.node_mut(inode).directory.get_or_insert_default())
    }

    pub(super) fn entries(&self, inode: Inode) -> io::Result<&Entries> {
        Ok(&self.nodes[&inode].directory.as_ref().ok_or(Errno::NOTDIR)?.entries)
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<Inode> {
        let step = |inode, name: &OsStr| Ok(*self.entries(inode)?.get(name).ok_or(Errno::NOENT)?);
        path.iter().skip(1).try_fold(ROOT, step)
    }

    pub(super) fn find_file(&self, path: &Path) -> io::Result<Inode> {
        let inode = self.find(path)?;
        if self.nodes[&inode].directory.is_some() { Err(Errno::ISDIR.into()) } else { Ok(inode) }
    }

    /// The place of `path` in its directory, and what is there now.
    fn place(&self, path: &Path) -> io::Result<(Name, Option<Inode>)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EXIST)?;
        let parent = self.find(parent)?;
        Ok(((parent, name.to_owned()), self.entries(parent)?.get(name).copied()))
    }

    pub(super) fn create(&mut self, path: &Path, kind: EntryKind) -> io::Result<Inode> {
        let (name, None) = self.place(path)? else { return Err(Errno::EXIST.into()) };
        let inode = self.add_node(self.nodes[&name.0].volume, kind);
        self.name(Naming { inode, from: None, to: Some(name) });
        Ok(inode)
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        let inode = self.find_file(path)?;
        self.name(Naming { inode, from: Some(self.place(path)?.0), to: None });
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let inode = self.find(from)?;
        let ((source, _), (target, occupant)) = (self.place(from)?, self.place(to)?);
        let is_directory = |inode| self.nodes[&inode].directory.is_some();
        let refusal = match occupant {
            _ if self.nodes[&inode].volume != self.nodes[&target.0].volume => Errno::XDEV,
            Some(_) if !replace => Errno::EXIST,
            Some(occupant) if occupant == inode => return Ok(()),
            Some(occupant) if is_directory(occupant) => Errno::ISDIR,
            Some(_) if is_directory(inode) => Errno::NOTDIR,
            _ if to.starts_with(from) => Errno::INVAL,
            _ => {
                self.name(Naming { inode, from: Some(source), to: Some(target) });
                return Ok(());
            }
        };
        Err(refusal.into())
    }

    fn name(&mut self, naming: Naming) {
        if let Some(inode) = self.apply(&naming, |directory| &mut directory.entries) {
            self.update(inode, |node| node.removed = true);
        }
        self.unsynced.push(naming);
    }

    /// Changes one side of the directories, and returns the file that is left without a name.
    fn apply(
        &mut self,
        naming: &Naming,
        side: fn(&mut Directory) -> &mut Entries,
    ) -> Option<Inode> {
        if let Some((directory, name)) = &naming.from {
            side(self.directory_mut(*directory)).remove(name);
        }
        let Some((directory, name)) = &naming.to else { return Some(naming.inode) };
        side(self.directory_mut(*directory)).insert(name.clone(), naming.inode)
    }

    pub(super) fn sync_directory(&mut self, path: &Path) -> io::Result<()> {
        let inode = self.find(path)?;
        self.entries(inode)?;
        self.make_durable(|naming| naming.names().any(|name| name.0 == inode));
        Ok(())
    }

    /// Makes the chosen namings durable, and with each the earlier ones of the same names:
    /// no file system lets a name be reused on disk before the rename that freed it.
    fn make_durable(&mut self, mut chosen: impl FnMut(&Naming) -> bool) {
        let (mut needed, mut durable) = (BTreeSet::new(), Vec::new());
        for naming in std::mem::take(&mut self.unsynced).into_iter().rev() {
            if chosen(&naming) || naming.names().any(|name| needed.contains(name)) {
                needed.extend(naming.names().cloned());
                durable.push(naming);
            } else {
                self.unsynced.push(naming);
            }
        }
        self.unsynced.reverse();
        for naming in durable.iter().rev() {
            if let Some(inode) = self.apply(naming, |directory| &mut directory.synced) {
                self.update(inode, |node| node.gone = true);
            }
        }
    }

    /// Changes a node, and keeps its volume's use in step.
    fn update(&mut self, inode: Inode, change: impl FnOnce(&mut Node)) {
        let node = self.node_mut(inode);
        let before = node.charge();
        change(node);
        let (volume, after) = (node.volume, node.charge());
        if node.gone && node.handles == 0 {
            self.nodes.remove(&inode);
        }
        self.volumes[volume].used = self.volumes[volume].used + after - before;
    }

    pub(super) fn open(&mut self, inode: Inode) {
        self.update(inode, |node| node.handles += 1);
    }

    pub(super) fn close(&mut self, inode: Inode) {
        self.update(inode, |node| node.handles -= 1);
    }

    pub(super) fn contents(&self, inode: Inode) -> &Contents {
        &self.nodes[&inode].contents
    }

    pub(super) fn contents_mut(&mut self, inode: Inode) -> &mut Contents {
        Arc::make_mut(&mut self.node_mut(inode).contents)
    }

    /// Changes what readers of a file see.
    pub(super) fn edit(&mut self, inode: Inode, change: impl FnOnce(&mut Contents)) {
        self.update(inode, |node| {
            node.modified = SystemTime::now();
            node.changed = node.modified;
            change(Arc::make_mut(&mut node.contents));
        });
    }

    pub(super) fn metadata(&self, inode: Inode) -> Metadata {
        let node = &self.nodes[&inode];
        let kind = if node.directory.is_some() { EntryKind::Directory } else { EntryKind::File };
        let pages = node.contents.written();
        Metadata {
            kind,
            len: pages.len(),
            allocated: pages.allocated(),
            modified: node.modified,
            changed: node.changed,
            accessed: node.modified,
            created: None,
            identity: (node.volume as u64, inode),
            mode: node.mode,
            owner: node.owner,
            group: node.group,
        }
    }

    pub(super) fn change_metadata(&mut self, inode: Inode, change: &MetadataChange) {
        let node = self.node_mut(inode);
        node.modified = change.modified.unwrap_or(node.modified);
        node.changed = SystemTime::now();
        node.mode = change.mode.unwrap_or(node.mode);
        node.owner = change.owner.unwrap_or(node.owner);
        node.group = change.group.unwrap_or(node.group);
    }

    pub(super) fn space(&self, inode: Inode) -> Space {
        let volume = self.nodes[&inode].volume;
        let Volume { capacity, used } = self.volumes[volume];
        Space { volume: volume as u64, total: capacity, available: capacity.saturating_sub(used) }
    }

    pub(super) fn used(&self) -> u64 {
        self.volumes.iter().map(|volume| volume.used).sum()
    }

    pub(super) fn set_capacity(&mut self, volume: usize, bytes: u64) {
        self.volumes[volume].capacity = bytes / PAGE * PAGE;
    }

    pub(super) fn mount(&mut self, path: &Path, capacity: u64) -> io::Result<()> {
        for ancestor in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let inode = self.find(ancestor);
            let inode = inode.or_else(|_| self.create(ancestor, EntryKind::Directory))?;
            self.make_durable(|naming| naming.inode == inode);
        }
        let (inode, parent) = (self.find(path)?, self.find(path.parent().ok_or(Errno::BUSY)?)?);
        if self.nodes[&inode].volume == self.nodes[&parent].volume {
            if !self.entries(inode)?.is_empty() {
                return Err(Errno::NOTEMPTY.into());
            }
            self.node_mut(inode).volume = self.volumes.len();
            self.volumes.push(Volume { capacity, used: 0 });
        }
        self.set_capacity(self.nodes[&inode].volume, capacity);
        Ok(())
    }

    /// Everything at or under `path`, in the order of the names.
    pub(super) fn walk(&self, path: &Path) -> Vec<(PathBuf, Inode)> {
        let mut found = Vec::new();
        let mut stack = Vec::from_iter(self.find(path).map(|inode| (path.to_owned(), inode)));
        while let Some((path, inode)) = stack.pop() {
            let entries = self.entries(inode).into_iter().flatten().rev();
            stack.extend(entries.map(|(name, inode)| (path.join(name), *inode)));
            found.push((path, inode));
        }
        found
    }

    /// What the death of the process leaves.
    pub(super) fn after_kill(&self) -> Self {
        let mut tree = self.clone();
        for (inode, _) in self.nodes.iter().filter(|(_, node)| node.handles > 0) {
            tree.update(*inode, |node| node.handles = 0);
        }
        tree
    }

    /// What a power cut leaves: what was synced and, with `chance`, some of the rest.
    pub(super) fn after_cut(&self, mut chance: Option<Rng>) -> Self {
        let mut tree = self.after_kill();
        if let Some(rng) = &mut chance {
            let odds = [0.0, 0.3, 0.5, 0.8, 1.0][rng.usize(..5)];
            tree.make_durable(|_| rng.f64() < odds);
        }
        tree.unsynced.clear();
        tree.volumes.iter_mut().for_each(|volume| volume.used = 0);
        let (mut old, mut reachable) = (std::mem::take(&mut tree.nodes), vec![ROOT]);
        while let Some(inode) = reachable.pop() {
            let Some(mut node) = old.remove(&inode) else { continue };
            if let Some(directory) = node.directory.as_mut().map(Arc::make_mut) {
                directory.entries = directory.synced.clone();
                reachable.extend(directory.entries.values());
            }
            node.contents = Arc::new(node.contents.after_cut(chance.as_mut()));
            node.removed = false;
            tree.volumes[node.volume].used += node.charge();
            tree.nodes.insert(inode, node);
        }
        tree
    }
}

impl Node {
    /// The space that it takes from its volume.
    fn charge(&self) -> u64 {
        if self.removed && self.handles == 0 { 0 } else { self.contents.written().allocated() }
    }
}
