//! Reads, checks and writes Stoplog flows.
//!
//! [`read_flow`] reads Stoplog's YAML and the formats of NiFi and MiNiFi, and
//! [`FlowDocument::check`] says what in the flow cannot run, and where that is. [`read_yaml`] does
//! both for a flow that must run as a whole. [`write_yaml`] and [`write_json`] go the other way.
//! [`validate`] is the check alone, for a flow that is edited while it runs.
//!
//! ```
//! use stoplog_api::ExtensionRegistry;
//! use stoplog_versioned_flow::{read_yaml, write_yaml};
//!
//! let text = "\
//! flowContents:
//!   funnels:
//!   - name: Gather
//!   - name: Parked
//!   connections:
//!   - source: Gather
//!     destination: Parked
//!     metadataHeapSwapBudget: 2 MB
//! ";
//! let registry = ExtensionRegistry::default();
//! let flow = read_yaml("flow.yaml", text, &registry)?;
//! let root = &flow.flow_contents;
//! assert_eq!(root.connections[0].destination.id, root.funnels[1].identifier);
//! assert_eq!(write_yaml(&flow, &registry), text);
//!
//! let misspelt = text.replace("destination: Parked", "destination: Praked");
//! let mistakes = read_yaml("flow.yaml", &misspelt, &registry).unwrap_err();
//! assert_eq!((mistakes.list()[0].line, mistakes.list()[0].column), (7, 18));
//! assert_eq!(mistakes.list()[0].suggestion.as_deref(), Some("did you mean 'Parked'?"));
//! # Ok::<(), stoplog_versioned_flow::Diagnostics>(())
//! ```

mod diagnostics;
pub mod diff;
mod document;
mod identity;
mod index;
mod input;
pub mod lint;
mod minifi;
mod names;
mod nifi;
mod outline;
mod parameters;
mod places;
mod schedule;
pub mod sensitive;
mod tree;
mod validate;
mod verdict;
mod wording;
mod yaml;

pub use diagnostics::{Diagnostic, Diagnostics, Severity, Subject};
pub use document::{FlowDocument, Format, parse_yaml, read_flow, read_yaml};
pub use input::{MAX_FILE_SIZE, MAX_JSON_SIZE};
pub use nifi::write_json;
pub use parameters::{Binder, Bound, Source, Surroundings, check_context};
pub use places::Location;
pub use schedule::{CronSchedule, Schedule, ScheduleError};
pub use sensitive::strip_secrets;
pub use validate::{Effect, Problem, validate};
pub use verdict::Verdict;
pub use yaml::{json_schema, write_yaml};
