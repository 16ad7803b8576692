//! The `stoplog` program, run as its users run it.

#![allow(clippy::unwrap_used)]

mod checks;
mod cluster;
mod dist;
mod import;
mod kills;
#[cfg(target_os = "linux")]
mod memory;
mod mishaps;
mod monitoring;
#[cfg(all(feature = "database", feature = "file-transfer"))]
mod outage;
mod parameters;
mod place;
mod provenance;
mod queue;
#[cfg(all(feature = "http", feature = "record"))]
mod records;
mod remote_flow;
mod repo;
mod run;
mod serving;
mod ui;
