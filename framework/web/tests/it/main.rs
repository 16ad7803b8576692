//! The REST API, on nodes with simulated disks.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod flow;
mod generated;
mod harness;
mod https;
mod observe;
mod queues;
mod server;
