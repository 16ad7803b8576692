//! The `stoplog` program, run as its users run it.

#![allow(clippy::unwrap_used)]

mod place;
mod run;
