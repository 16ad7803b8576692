#![doc = include_str!("../README.md")]
//!
//! # With a ledger
//!
//! Given a [`Ledger`], the store syncs each batch before the ledger hears of it, and keeps it on
//! disk until you [`release`](SwapStore::release) it. Record in your journal which items have left
//! a [`Batch`], and [`restore`](SwapQueue::restore) it after a restart.
//!
//! # Memory
//!
//! A queue holds its budget plus up to one batch of overflow. The store's budget also covers
//! read-ahead, taken items and about 600 bytes for every batch on disk. It can be passed by what
//! each thread adds or reads at a time, so that any item gets through, and by what cannot be
//! evicted: taken items, [`Charge`]s and those summaries.

mod batch;
mod entry;
mod error;
mod files;
mod format;
mod item;
mod memory;
mod merger;
mod offline;
mod options;
mod pool;
mod queue;
mod ranges;
mod run;
mod runs;
mod store;
mod writer;

pub use batch::{Batch, BatchId, Origin};
pub use entry::{Receipt, Taken};
pub use error::SwapError;
pub use item::{Item, Key, Ledger, LedgerError, Loss, Order};
pub use memory::Charge;
pub use offline::OfflineBatches;
pub use options::Options;
pub use queue::{Bookmark, Limit, Page, QueueStats, Readiness, SwapQueue};
pub use stoplog_api::Millis;
pub use stoplog_api::codec::DecodeError;
pub use store::{StoreStats, SwapStore};
