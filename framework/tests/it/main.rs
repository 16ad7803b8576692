//! The framework's own tests. Those of a whole node are in `xtask/scenarios`.

#![allow(clippy::unwrap_used)]

mod settings;
