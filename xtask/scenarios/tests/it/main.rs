//! Whole nodes under the failures that users of NiFi and its peers have met.

#![allow(clippy::unwrap_used)]

mod sessions;
