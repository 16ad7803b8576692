//! A durable keyed log with deltas, group commit and a bounded journal.
//!
//! A [`Wal`] maps `u64` keys to records of your type. A [`Commit`] changes any number of them
//! atomically and journals only what changed. Checkpoints run in the background, so the journal
//! never passes twice its maximum size plus one commit. After a crash the state is a prefix of
//! the commits that holds every one that was reported durable.
//!
//! ```
//! use stoplog_repository_wal::{Commit, Options, Wal};
//!
//! # let dir = tempfile::tempdir()?;
//! let wal: Wal<String> = Options::new(dir.path()).open()?;
//! let mut commit = Commit::new();
//! commit.put(1, "first".to_owned());
//! commit.put(2, "second".to_owned());
//! wal.commit(&mut commit)?; // Returns once it would survive a power cut.
//! drop(wal);
//!
//! let wal: Wal<String> = Options::new(dir.path()).open()?;
//! assert_eq!(wal.get(2).as_deref(), Some("second"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The log holds a clone of each live record, so a record should be a cheap handle such as an
//! `Arc`. Records that do not fit in memory can be moved to a store of your own: see
//! [`Wal::spill`], [`Commit::adopt`] and [`Companion`].

mod checkpoint;
mod commit;
mod error;
mod follower;
mod journal;
mod neighbourly;
mod op;
mod options;
mod record;
mod recovery;
mod shared;
mod stats;
mod sync;
mod table;
mod wal;

pub use commit::Commit;
pub use error::WalError;
pub use follower::{Followed, Follower};
pub use options::Options;
pub use record::{Companion, CompanionError, Record};
pub use recovery::{Cost, Damage, Fate, Loss, Offline, Progress, Recovery, Retraced, Rewrite};
pub use stats::{CheckpointCause, Stats};
pub use stoplog_api::codec::DecodeError;
pub use wal::{Durability, Position, Wal};
