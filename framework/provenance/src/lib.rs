//! Stoplog's provenance repository: what happened to each FlowFile, searchable and capped.
//!
//! The store is not a log of record. Its [`Host`] journals each commit's [`Steps`] and numbers
//! them; the store keeps only what the host has made durable, and after a crash is given again all
//! from its [cursor](ProvenanceStore::cursor) on.
//!
//! ```
//! use std::sync::Arc;
//! use stoplog_api::{Attributes, FlowFile, FlowFileRecord};
//! use stoplog_provenance::{Component, EventType, Options, Query, Step, Steps};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Options::new(dir.path()).open(Arc::new(()))?;
//! let attributes = Attributes::from_iter([("uuid", "1"), ("filename", "a.csv")]);
//! let after = FlowFile::from(FlowFileRecord { attributes, ..Default::default() });
//!
//! let mut steps = Steps::new(Arc::new(Component::default()), stoplog_api::now());
//! let (kind, detail) = (EventType::Receive, "file:///in/a.csv");
//! steps.push(Step { kind, before: None, after: &after, relationship: "success", detail });
//! store.record(store.cursor(), steps);
//!
//! let attributes = vec![("filename".to_owned(), "a.csv".to_owned())];
//! let page = store.search(&Query { attributes, ..Query::default() })?;
//! assert_eq!(page.events[0].detail, "file:///in/a.csv");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
