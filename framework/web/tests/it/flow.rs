//! The flow: its components, parameters and versions.
