#![doc = include_str!("../README.md")]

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
