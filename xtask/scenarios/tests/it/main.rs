//! Whole nodes under the failures that users of NiFi and its peers have met.

#![allow(clippy::unwrap_used)]

mod editing;
mod guard;
mod ordering;
mod parameters;
mod provenance;
mod reclaim;
mod scheduling;
mod sessions;
mod sketch;
mod swapping;
