//! Flow files as their authors meet them, and live flows as the engine checks them.

#![allow(clippy::unwrap_used)]

mod diff;
mod limits;
mod lint;
mod messages;
mod nifi;
mod parameters;
mod reading;
mod round_trip;
mod schedule;
mod secrets;
mod types;
mod validation;

use stoplog_api::flow::FlowSnapshot;
use stoplog_versioned_flow::{Diagnostics, parse_yaml, read_yaml};

/// A valid flow that uses most of the format.
const ORDERS: &str = include_str!("orders.yaml");

fn read(text: &str) -> Result<FlowSnapshot, Diagnostics> {
    read_yaml("flow.yaml", text, &types::registry())
}

fn parse(text: &str) -> FlowSnapshot {
    parse_yaml("flow.yaml", text, &types::registry()).unwrap_or_else(|error| panic!("{error}"))
}

/// [`ORDERS`] with one piece of text replaced.
fn orders_with(old: &str, new: &str) -> String {
    assert!(ORDERS.contains(old), "{old}");
    ORDERS.replacen(old, new, 1)
}
