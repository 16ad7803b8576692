#![doc = include_str!("../README.md")]
//!
//! Records that do not fit in memory can be moved to a store of your own: see [`Wal::spill`],
//! [`Commit::adopt`] and [`Companion`].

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
