#![doc = include_str!("../README.md")]

mod block;
mod catalog;
mod error;
mod event;
mod inbox;
mod index;
mod keeper;
mod lineage;
mod options;
mod reader;
mod search;
mod segment;
mod store;
mod stream;
mod writer;

pub use catalog::{Gap, History, Stats};
pub use error::ProvenanceError;
pub use event::{Component, Event, EventType, Step, Steps};
pub use lineage::Lineage;
pub use options::{Host, Options};
pub use search::{Page, Query};
pub use store::ProvenanceStore;
