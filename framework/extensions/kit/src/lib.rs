//! What processors share: reading their properties, working on one FlowFile at a time, reading
//! lines, splitting in several commits, filling bins, and listing each item of a source once.
//!
//! ```
//! use stoplog_api::{FlowFile, ProcessError, ProcessSession, RelationshipDescriptor};
//! use stoplog_kit::{Context, Route, SUCCESS, Transform};
//!
//! struct Weigh;
//!
//! impl Transform for Weigh {
//!     fn start(_: &Context) -> Result<Self, ProcessError> {
//!         Ok(Self)
//!     }
//!
//!     fn apply(
//!         &self,
//!         session: &mut dyn ProcessSession,
//!         flowfile: &mut FlowFile,
//!     ) -> Result<Route<'_>, ProcessError> {
//!         session.put_attribute(flowfile, "weight", &flowfile.size().to_string())?;
//!         Ok(Route::To(SUCCESS))
//!     }
//! }
//!
//! let descriptor = Weigh::describe("org.example.Weigh", "Notes the size.", &[], |_| {
//!     vec![RelationshipDescriptor::new(SUCCESS, "Every FlowFile.")]
//! });
//! assert!(descriptor.supports_batching);
//! ```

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
