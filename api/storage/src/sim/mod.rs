//! A disk in memory that loses power, fills up, fails and rots on demand.
//!
//! It keeps apart what was written and what was synced, for bytes, lengths and names. Syncing a
//! file does not make its name durable, and a directory whose own name is lost takes its contents
//! with it. Only two things are trusted: a rename is atomic, and a power cut harms no byte that
//! was not being changed.
//!
//! ```
//! use std::path::Path;
//! use stoplog_storage::OpenMode;
//! use stoplog_storage::sim::{SimDisk, Survival};
//!
//! let sim = SimDisk::new(1);
//! let file = sim.disk().open(Path::new("/log"), OpenMode::CreateNew)?;
//! file.write_all_at(b"safe", 0)?;
//! file.sync()?;
//! assert!(sim.image(Survival::Nothing).files_under("/").is_empty());
//!
//! sim.disk().sync_directory(Path::new("/"))?;
//! file.write_all_at(b" and not", 4)?;
//! assert_eq!(sim.power_cut(Survival::Nothing).read("/log"), b"safe");
//! # Ok::<(), stoplog_storage::StorageError>(())
//! ```

mod contents;
mod hook;
mod system;
mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use parking_lot::Mutex;

use self::contents::{Change, Contents};
pub use self::hook::{Fault, OpKind, Operation, Verdict};
use self::system::{State, Traffic, absolute};
use self::tree::Tree;
use crate::{Disk, EntryKind, Metadata};

/// How much of what was not synced outlives a cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Survival {
    /// None of it.
    Nothing,
    /// All of it, still unsynced, as after `kill -9`.
    Everything,
    /// Any subset of the sectors, lengths, holes and names, torn or out of order. The same seed on
    /// the same disk leaves the same.
    Random(u64),
}

/// A shared handle to a simulated disk. Relative paths are under `/`.
///
/// The methods that look at the disk or damage it pass no hook, count as no operation, work on a
/// dead disk, and panic if their file is missing.
#[derive(Clone)]
pub struct SimDisk {
    seed: u64,
    state: Arc<Mutex<State>>,
}

#[track_caller]
fn demand<T>(result: io::Result<T>, path: &Path) -> T {
    match result {
        Ok(value) => value,
        Err(cause) => panic!("{} on the simulated disk: {cause}", path.display()),
    }
}

impl SimDisk {
    /// An empty disk of 1 TiB. The seed orders listings and varies [`Survival::Random`].
    pub fn new(seed: u64) -> Self {
        Self { seed, state: State::shared(Tree::new()) }
    }

    /// The handle that stores take.
    pub fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()))
    }

    /// A new disk that holds what a cut would leave right now, while this one runs on. It has the
    /// same volumes, no hook, no locks, and counters at zero.
    pub fn image(&self, survival: Survival) -> Self {
        self.image_of(&self.state.lock().tree, survival)
    }

    /// Like [`image`](Self::image), but every later operation on this disk fails with `EIO`.
    pub fn power_cut(&self, survival: Survival) -> Self {
        let mut state = self.state.lock();
        state.dead = true;
        let (image, hook) = (self.image_of(&state.tree, survival), state.hook.take());
        // A hook may own files, which lock the disk as they close.
        drop((state, hook));
        image
    }

    fn image_of(&self, tree: &Tree, survival: Survival) -> Self {
        let tree = match survival {
            Survival::Nothing => tree.after_cut(None),
            Survival::Everything => tree.after_kill(),
            Survival::Random(seed) => {
                tree.after_cut(Some(Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ seed)))
            }
        };
        Self { seed: self.seed, state: State::shared(tree) }
    }

    /// Has `hook` called before every operation, on the caller's thread and with the disk
    /// unlocked: it may block to stall the caller, or take an [`image`](Self::image) of that step.
    /// A hook that owns a handle to this disk keeps it in memory until the hook is cleared.
    pub fn set_hook(&self, hook: impl Fn(&Operation) -> Verdict + Send + Sync + 'static) {
        let _former = self.state.lock().hook.replace(Arc::new(hook));
    }

    /// Lets every later operation proceed.
    pub fn clear_hook(&self) {
        let _former = self.state.lock().hook.take();
    }

    /// Sizes the volume of `/`, in whole blocks of 4 KiB. A write past that is cut short, and the
    /// next fails with `ENOSPC`. Names and holes take no space.
    pub fn set_capacity(&self, bytes: u64) {
        self.state.lock().tree.set_capacity(0, bytes);
    }

    /// Puts a further volume on a directory that is empty or missing, or resizes the one there.
    #[track_caller]
    pub fn mount(&self, path: impl AsRef<Path>, capacity: u64) {
        let path = absolute(path.as_ref());
        demand(self.state.lock().tree.mount(&path, capacity), &path);
    }

    /// How many operations were asked for, which is the number of the next.
    pub fn operations(&self) -> u64 {
        self.state.lock().operations
    }

    /// How many operations met `ENOSPC`, from a full volume or from the hook.
    pub fn no_space_count(&self) -> u64 {
        self.state.lock().no_space_count
    }

    /// The space taken on all volumes, also by removed files that are still open.
    pub fn used_bytes(&self) -> u64 {
        self.state.lock().tree.used()
    }

    /// The space taken by the files at or under `path`.
    pub fn used_bytes_under(&self, path: impl AsRef<Path>) -> u64 {
        self.files(path.as_ref()).map(|(_, metadata)| metadata.allocated).sum()
    }

    /// The files at or under `path`, absolute and sorted.
    pub fn files_under(&self, path: impl AsRef<Path>) -> Vec<PathBuf> {
        self.files(path.as_ref()).map(|(path, _)| path).collect()
    }

    fn files(&self, path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
        let tree = &self.state.lock().tree;
        let nodes = tree.walk(&absolute(path)).into_iter();
        let nodes: Vec<_> = nodes.map(|(path, inode)| (path, tree.metadata(inode))).collect();
        nodes.into_iter().filter(|(_, metadata)| metadata.kind == EntryKind::File)
    }

    /// All the bytes of a file, as a reader would see them.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        let (path, tree) = (absolute(path.as_ref()), &self.state.lock().tree);
        let pages = tree.contents(demand(tree.find_file(&path), &path)).written();
        let mut bytes = vec![0; pages.len() as usize];
        pages.read(&mut bytes, 0);
        bytes
    }

    /// Replaces bytes of a file, and syncs it so that the damage lasts.
    #[track_caller]
    pub fn overwrite(&self, path: impl AsRef<Path>, offset: u64, bytes: &[u8]) {
        self.damage(path.as_ref(), |contents| contents.write(offset, bytes));
    }

    /// Flips bit `bit_offset % 8` of byte `bit_offset / 8`, and syncs the file.
    #[track_caller]
    pub fn flip_bit(&self, path: impl AsRef<Path>, bit_offset: u64) {
        self.damage(path.as_ref(), |contents| {
            let mut byte = [0];
            let count = contents.written().read(&mut byte, bit_offset / 8);
            assert!(count == 1, "bit {bit_offset} is past the end of the file");
            contents.write(bit_offset / 8, &[byte[0] ^ (1 << (bit_offset % 8))]);
        });
    }

    /// Sets the length of a file, and syncs it.
    #[track_caller]
    pub fn truncate(&self, path: impl AsRef<Path>, len: u64) {
        self.damage(path.as_ref(), |contents| contents.change(Change::Resize(len)));
    }

    #[track_caller]
    fn damage(&self, path: &Path, change: impl FnOnce(&mut Contents)) {
        let (path, tree) = (absolute(path), &mut self.state.lock().tree);
        let inode = demand(tree.find_file(&path), &path);
        tree.edit(inode, change);
        tree.contents_mut(inode).sync();
    }

    /// How many files are open.
    pub fn open_files(&self) -> usize {
        self.state.lock().open_files
    }

    /// The most files that were ever open at once.
    pub fn peak_open_files(&self) -> usize {
        self.state.lock().peak_open_files
    }

    /// All bytes ever written to files that were opened at or under `path`.
    pub fn bytes_written_under(&self, path: impl AsRef<Path>) -> u64 {
        self.traffic(path.as_ref(), |traffic| &traffic.written)
    }

    /// All bytes ever read or mapped from files that were opened at or under `path`.
    pub fn bytes_read_under(&self, path: impl AsRef<Path>) -> u64 {
        self.traffic(path.as_ref(), |traffic| &traffic.read)
    }

    fn traffic(&self, path: &Path, counter: fn(&Traffic) -> &AtomicU64) -> u64 {
        let (path, state) = (absolute(path), self.state.lock());
        let under = state.traffic.iter().filter(|(file, _)| file.starts_with(&path));
        under.map(|(_, traffic)| counter(traffic).load(Relaxed)).sum()
    }
}
