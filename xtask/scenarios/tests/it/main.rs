//! Whole nodes under the failures that users of NiFi and its peers have met.

#![allow(clippy::unwrap_used)]

mod damage;
mod disk_faults;
mod editing;
mod formats;
mod guard;
mod ordering;
mod parameters;
mod power_cuts;
mod processors;
mod provenance;
mod queues;
mod reclaim;
mod repair;
mod scheduling;
mod sessions;
mod sketch;
mod swapping;
