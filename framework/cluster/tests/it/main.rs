//! Clusters of nodes on simulated disks, in one process. `cli/tests` has those of real processes.
#![allow(clippy::unwrap_used)]

mod coordination;
mod handover;
mod stores;
mod transfer;
mod trio;
