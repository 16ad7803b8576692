#![doc = include_str!("../README.md")]

mod batch;
mod binning;
mod bins;
mod compiled;
mod context;
mod descriptors;
mod escaped;
pub mod files;
pub mod fragments;
mod lines;
pub mod listing;
mod memory;
pub mod property;
pub mod proxy;
mod source;
mod streams;
mod transform;

pub use batch::take_batch;
pub use binning::{Binning, Merger};
pub use bins::{Bin, BinLimits, Closing, Placing, Reason};
pub use compiled::{Compiled, Pattern};
pub use context::{Context, Setting, Value, evaluate, evaluate_as};
pub use descriptors::{poller, unbatched};
pub use escaped::Escaped;
pub use lines::{Line, Lines};
pub use memory::{Memory, digest, fingerprint};
pub use source::{borrowed, receive, weigh};
pub use streams::{Watch, Watched, copy, read_start, rewrite, without_bom};
pub use transform::{
    FAILURE, REASON_ATTRIBUTE, Route, SUCCESS, Transform, bad_input, is_input_fault, reject,
    relationships, try_later, uuid,
};
