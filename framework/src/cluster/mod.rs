//! A node's part in a cluster, but for ZooKeeper and the network, which `stoplog-cluster` has.
//!
//! # Handing FlowFiles over exactly once
//!
//! The sender [moves](Dispatch) a batch to the peer's outbox under rising numbers, and syncs. The
//! receiver [commits](Delivery) the batch together with its *mark*, the highest of those numbers,
//! and answers after its sync. Only then does the sender drop the batch. Every turn begins with the
//! receiver telling its mark and refusing all that is left of earlier turns, so after any crash or
//! lost reply the sender knows which FlowFiles of the outbox the peer has, and that it will never
//! commit the others.

mod alerts;
mod coordinator;
mod delivery;
mod dispatch;
mod figures;
mod membership;
mod moving;
mod peer;
mod primary;
mod rebalance;
mod roster;
mod seat;
mod transit;

pub use coordinator::{ApiHandler, ClusterError, Condition, Coordinator, Fetched, Stamp};
pub use delivery::{Arrival, Delivery, Grant, Offer};
pub use dispatch::{Batch, Dispatch};
pub use figures::{Holdings, Waiting, all_at_once};
pub use membership::Membership;
pub use peer::Peer;
pub(crate) use rebalance::Rebalancing;
pub use roster::{Member, Roster, Standing};
pub(crate) use seat::Seat;
