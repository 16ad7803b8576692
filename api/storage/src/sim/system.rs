//! The simulated disk behind the seam.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io;
use std::panic::Location;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use super::contents::Change;
use super::tree::{Inode, Tree};
use super::{Fault, OpKind, Operation, SimDisk, Verdict};
use crate::{
    DirEntry, EntryKind, File, FileSystem, Metadata, MetadataChange, OpenMode, Space, Window,
};

type Hook = Arc<dyn Fn(&Operation) -> Verdict + Send + Sync>;

/// The bytes that went through the files opened under one path.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) read: AtomicU64,
    pub(super) written: AtomicU64,
}

pub(super) struct State {
    pub(super) tree: Tree,
    pub(super) hook: Option<Hook>,
    pub(super) dead: bool,
    pub(super) operations: u64,
    pub(super) no_space_count: u64,
    pub(super) open_files: usize,
    pub(super) peak_open_files: usize,
    pub(super) traffic: BTreeMap<PathBuf, Arc<Traffic>>,
    locked: BTreeSet<Inode>,
}

impl State {
    pub(super) fn shared(tree: Tree) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self {
            tree,
            hook: None,
            dead: false,
            operations: 0,
            no_space_count: 0,
            open_files: 0,
            peak_open_files: 0,
            traffic: BTreeMap::new(),
            locked: BTreeSet::new(),
        }))
    }

    fn fail(&mut self, fault: Fault) -> io::Error {
        self.no_space_count += u64::from(fault == Fault::NoSpace);
        fault.into()
    }

    /// Whether an operation is to have its effect.
    fn obey(&mut self, verdict: Verdict) -> io::Result<bool> {
        match verdict {
            Verdict::Fail(fault) | Verdict::PartialWrite(_, fault) => Err(self.fail(fault)),
            verdict => Ok(verdict != Verdict::Ignore),
        }
    }
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    let mut absolute = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => absolute.push(name),
            Component::ParentDir => drop(absolute.pop()),
            _ => {}
        }
    }
    absolute
}

/// What a hook is told: the kind, the path, the offset and the length.
type Request<'a> = (OpKind, &'a Path, u64, u64);

impl SimDisk {
    /// Puts an operation to the hook, which runs unlocked and may itself cut the power.
    #[track_caller]
    fn consult(&self, request: Request<'_>) -> io::Result<(MutexGuard<'_, State>, Verdict)> {
        let mut state = self.state.lock();
        let (number, mut verdict) = (state.operations, Verdict::Proceed);
        state.operations += 1;
        if let Some(hook) = state.hook.clone() {
            let (kind, path, offset, len) = request;
            let is_sync = matches!(kind, OpKind::Sync | OpKind::SyncDirectory);
            let caller = is_sync.then_some(Location::caller());
            let operation = Operation { number, kind, path: path.to_owned(), offset, len, caller };
            verdict = MutexGuard::unlocked(&mut state, move || hook(&operation));
        }
        if state.dead { Err(Fault::Io.into()) } else { Ok((state, verdict)) }
    }

    /// Begins an operation that cannot be ignored.
    fn begin(&self, request: Request<'_>) -> io::Result<MutexGuard<'_, State>> {
        let (mut state, verdict) = self.consult(request)?;
        state.obey(verdict)?;
        Ok(state)
    }

    #[track_caller]
    fn change(
        &self,
        kind: OpKind,
        path: &Path,
        change: impl FnOnce(&mut Tree, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = absolute(path);
        let (mut state, verdict) = self.consult((kind, &path, 0, 0))?;
        if state.obey(verdict)? { change(&mut state.tree, &path) } else { Ok(()) }
    }

    fn inspect<T>(
        &self,
        kind: OpKind,
        path: &Path,
        look: impl FnOnce(&Tree, Inode) -> T,
    ) -> io::Result<T> {
        let path = absolute(path);
        let state = self.begin((kind, &path, 0, 0))?;
        Ok(look(&state.tree, state.tree.find(&path)?))
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SimDisk").field("seed", &self.seed).finish_non_exhaustive()
    }
}

impl FileSystem for SimDisk {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn File>> {
        let (path, create) = (absolute(path), mode == OpenMode::CreateNew);
        let kind = if create { OpKind::Create } else { OpKind::Open };
        let mut state = self.begin((kind, &path, 0, 0))?;
        let tree = &mut state.tree;
        let inode =
            if create { tree.create(&path, EntryKind::File) } else { tree.find_file(&path) }?;
        tree.open(inode);
        state.open_files += 1;
        state.peak_open_files = state.peak_open_files.max(state.open_files);
        let traffic = state.traffic.entry(path.clone()).or_default().clone();
        let holds_lock = AtomicBool::new(false);
        Ok(Box::new(SimFile { disk: self.clone(), inode, path, mode, traffic, holds_lock }))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change(OpKind::Remove, path, Tree::remove)
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        self.change(OpKind::Rename, to, |tree, to| tree.rename(&absolute(from), to, replace))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.change(OpKind::CreateDirectory, path, |tree, path| {
            tree.create(path, EntryKind::Directory).map(drop)
        })
    }

    fn list(
        &self,
        path: &Path,
    ) -> io::Result<Box<dyn Iterator<Item = io::Result<DirEntry>> + Send>> {
        let mut entries = self.inspect(OpKind::List, path, |tree, inode| {
            let entries = tree.entries(inode)?.iter().map(|(name, inode)| {
                Ok(DirEntry { name: name.clone(), kind: tree.metadata(*inode).kind })
            });
            io::Result::Ok(entries.collect::<Vec<_>>())
        })??;
        Rng::with_seed(self.seed).shuffle(&mut entries);
        Ok(Box::new(entries.into_iter()))
    }

    fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        self.inspect(OpKind::Inspect, path, Tree::metadata)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.change(OpKind::SyncDirectory, path, Tree::sync_directory)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        self.inspect(OpKind::Inspect, path, Tree::space)
    }

    fn change_metadata(&self, path: &Path, change: &MetadataChange) -> io::Result<()> {
        self.change(OpKind::ChangeMetadata, path, |tree, path| {
            tree.find(path).map(|inode| tree.change_metadata(inode, change))
        })
    }

    fn check_writable(&self, path: &Path) -> io::Result<()> {
        let mode = self.metadata(path)?.mode;
        if mode & 0o200 == 0 { Err(Errno::ACCESS.into()) } else { Ok(()) }
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    inode: Inode,
    path: PathBuf,
    mode: OpenMode,
    traffic: Arc<Traffic>,
    holds_lock: AtomicBool,
}

impl SimFile {
    fn check_writable(&self, offset: u64, len: u64) -> io::Result<()> {
        match self.mode {
            OpenMode::Read => Err(Errno::BADF.into()),
            _ if i64::try_from(offset.saturating_add(len)).is_err() => Err(Errno::FBIG.into()),
            _ => Ok(()),
        }
    }

    fn change(&self, kind: OpKind, offset: u64, len: u64, change: Change) -> io::Result<()> {
        self.check_writable(offset, len)?;
        let (mut state, verdict) = self.disk.consult((kind, &self.path, offset, len))?;
        if state.obey(verdict)? {
            state.tree.edit(self.inode, |contents| contents.change(change));
        }
        Ok(())
    }
}

impl File for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.disk.begin((OpKind::Read, &self.path, offset, buffer.len() as u64))?;
        let count = state.tree.contents(self.inode).written().read(buffer, offset);
        self.traffic.read.fetch_add(count as u64, Relaxed);
        Ok(count)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let len = bytes.len();
        self.check_writable(offset, len as u64)?;
        let (mut state, verdict) =
            self.disk.consult((OpKind::Write, &self.path, offset, len as u64))?;
        let wanted = match verdict {
            Verdict::Proceed => len,
            Verdict::ShortWrite(count) | Verdict::PartialWrite(count, _) => count.min(len),
            Verdict::Fail(fault) => return Err(state.fail(fault)),
            Verdict::Ignore => return Ok(len),
        };
        let available = state.tree.space(self.inode).available;
        let count = state.tree.contents(self.inode).written().fitting(offset, wanted, available);
        state.tree.edit(self.inode, |contents| contents.write(offset, &bytes[..count]));
        self.traffic.written.fetch_add(count as u64, Relaxed);
        state.obey(verdict)?;
        if count == 0 && wanted > 0 { Err(state.fail(Fault::NoSpace)) } else { Ok(count) }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.begin((OpKind::Inspect, &self.path, 0, 0))?.tree.metadata(self.inode).len)
    }

    fn identity(&self) -> io::Result<(u64, u64)> {
        Ok(self.disk.begin((OpKind::Inspect, &self.path, 0, 0))?.tree.metadata(self.inode).identity)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.change(OpKind::SetSize, 0, size, Change::Resize(size))
    }

    fn sync(&self) -> io::Result<()> {
        let (mut state, verdict) = self.disk.consult((OpKind::Sync, &self.path, 0, 0))?;
        let outcome = state.obey(verdict);
        match outcome {
            Ok(true) => state.tree.contents_mut(self.inode).sync(),
            Ok(false) => {}
            Err(_) => state.tree.contents_mut(self.inode).fail_sync(),
        }
        outcome.map(drop)
    }

    fn punch_hole(&self, offset: u64, len: u64) -> io::Result<()> {
        let range = offset..offset.saturating_add(len);
        self.change(OpKind::PunchHole, offset, len, Change::Punch(range))
    }

    fn map(&self, offset: u64, len: usize) -> io::Result<Window> {
        let state = self.disk.begin((OpKind::Read, &self.path, offset, len as u64))?;
        let pages = state.tree.contents(self.inode).written();
        if offset.saturating_add(len as u64) > pages.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; len];
        pages.read(&mut bytes, offset);
        self.traffic.read.fetch_add(len as u64, Relaxed);
        Ok(Box::new(bytes))
    }

    fn change_metadata(&self, change: &MetadataChange) -> io::Result<()> {
        let change = |tree: &mut Tree, _: &Path| {
            tree.change_metadata(self.inode, change);
            Ok(())
        };
        self.disk.change(OpKind::ChangeMetadata, &self.path, change)
    }

    fn try_lock(&self) -> io::Result<bool> {
        let mut state = self.disk.begin((OpKind::Lock, &self.path, 0, 0))?;
        let taken = state.locked.insert(self.inode);
        Ok(self.holds_lock.fetch_or(taken, Relaxed) || taken)
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        let mut state = self.disk.state.lock();
        if *self.holds_lock.get_mut() {
            state.locked.remove(&self.inode);
        }
        state.open_files -= 1;
        state.tree.close(self.inode);
    }
}
