//! Whole nodes under failure: the rig for the scenario tests, and the crash simulation.

// All of it is test code, whose way to fail is to panic.
#![allow(clippy::unwrap_used, clippy::expect_used)]

pub mod cluster;
pub mod fixture;
mod items;
pub mod kills;
mod process;
mod rig;
pub mod simulation;
pub mod soak;

pub use items::{Item, take_one, take_some};
pub use process::{Answer, Client, Process};
pub use rig::{Rig, eventually};
pub use rustix::process::Signal;
