#![doc = include_str!("../README.md")]

mod content;
mod context;
mod node;
#[cfg(unix)]
mod programs;
mod runner;
mod server;
mod session;
mod setup;

pub use node::{Conditions, Observed, Output};
#[cfg(unix)]
pub use programs::{OpenSsh, Postgres};
pub use runner::{TestRunner, assert_has};
pub use server::{Relay, Server, certify, eventually};
pub use setup::Setup;
