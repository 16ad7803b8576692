//! Tests of the content store, most of them on the simulated disk.
#![allow(clippy::unwrap_used)]

mod archive;
mod damage;
mod faults;
mod model;
mod node;
mod reclaim;
mod streams;
mod usage;
