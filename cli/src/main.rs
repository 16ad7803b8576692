//! A dataflow engine for NiFi flows, with bounded memory and disk.

fn main() {}
