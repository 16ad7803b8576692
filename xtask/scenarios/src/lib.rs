//! Whole nodes under failure: the rig for the scenario tests, and the crash simulation.

// All of it is test code, whose way to fail is to panic.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod process;
mod rig;

pub use process::{Answer, Client, Process};
mod items;
mod rig;

pub use items::{Item, take_one, take_some};
pub use rig::{Rig, eventually};
