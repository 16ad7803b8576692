//! Stoplog's content repository: streamed, checksummed and packed.
//!
//! Small items share numbered pack files, and a large item has a pack to itself. The store keeps
//! no reference counts. They are a value, a [`PackUsage`] for each pack, that its owner changes in
//! the same commit as whatever refers to the items, and shows to [`ContentStore::reclaim`].
//!
//! ```
//! use std::io::Read;
//! use stoplog_content::{ContentStore, PackUsage, UsageChanges};
//! use stoplog_storage::Disk;
//!
//! # let dir = tempfile::tempdir()?;
//! let store = ContentStore::open(Disk::real(), dir.path())?;
//! let written = store.put(b"hello")?.ok_or("only empty content has no claim")?;
//! let range = written.range();
//!
//! // A commit: flush, count the reference, let go of the pin.
//! store.flush()?;
//! let (mut usage, mut changes) = (PackUsage::default(), UsageChanges::default());
//! changes.add(range.claim);
//! changes.for_each_pack(|_pack, delta| usage.apply(delta).unwrap());
//! drop(written);
//! store.sync()?;
//!
//! let mut text = String::new();
//! store.read(range)?.read_to_string(&mut text)?;
//! assert_eq!((text.as_str(), usage.live_bytes()), ("hello", 5));
//!
//! // Once nothing refers to the pack, it goes.
//! while store.reclaim(|_pack| None, || store.sync())?.again {}
//! assert_eq!(store.disk_bytes(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod appender;
mod archive;
mod blocks;
mod cache;
mod changes;
mod compact;
mod directory;
mod error;
mod offline;
mod pack_file;
mod pin;
mod reader;
mod reclaim;
mod store;
mod usage;
mod writer;

pub use archive::ArchiveLimits;
pub use changes::UsageChanges;
pub use error::ContentError;
pub use offline::OfflinePacks;
pub use pin::Written;
pub use reader::ItemReader;
pub use reclaim::Reclaimed;
pub use store::ContentStore;
pub use usage::PackUsage;
pub use writer::ItemWriter;
