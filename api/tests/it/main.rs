//! Tests of the public API.
#![allow(clippy::unwrap_used)]

mod stored;
