//! The log on a simulated disk.

#![allow(clippy::unwrap_used)]

mod bounds;
mod checkpoints;
mod commits;
mod damage;
mod flowfiles;
mod follower;
mod model;
mod recovery;
mod support;
mod syncs;
