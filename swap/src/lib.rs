//! A queue that spills to disk by estimated heap size and keeps exact order.
//!
//! A [`SwapQueue`] keeps the items that come first in memory, up to its budget. What overflows is
//! written to compressed swap files in sorted batches and merged back as it falls due, so the
//! order is exact however much is on disk. The queues of one [`SwapStore`] also share its memory
//! budget, to which the coldest give way first.
//!
//! ```
//! use stoplog_swap::Options;
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Options::new(dir.path()).open()?;
//! let queue = store.queue(0);
//! queue.set_budget(64 * 1024);
//! for number in 0..100_000 {
//!     queue.push(format!("line {number}"))?;
//! }
//! assert!(queue.stats().swapped_items > 0);
//! assert_eq!(queue.pop()?.as_deref(), Some("line 0"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Memory
//!
//! A queue holds its budget plus up to one batch of overflow. The store's budget also covers
//! read-ahead, taken items and about 600 bytes for every batch on disk. It can be passed by what
//! each thread adds or reads at a time, so that any item gets through, and by what cannot be
//! evicted: taken items, [`Charge`]s and those summaries.
//!
//! # Without a journal
//!
//! On its own the store bounds memory, keeps order and checksums what it writes, but it is **not
//! durable**: it syncs nothing, and opening it discards the swap files of an earlier run.
//!
//! # With one
//!
//! Give the store a [`Ledger`]. Each batch is then synced before the ledger hears of it, and stays
//! on disk until you [`release`](SwapStore::release) it. Record in your journal which items have
//! left a [`Batch`], and [`restore`](SwapQueue::restore) it after a restart.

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
