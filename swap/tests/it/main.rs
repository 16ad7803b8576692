//! The swapping queue on a simulated disk.

#![allow(clippy::unwrap_used)]

mod browsing;
mod budget;
mod damage;
mod durability;
mod ledger;
mod merging;
mod model;
mod rig;
mod space;
mod threads;
