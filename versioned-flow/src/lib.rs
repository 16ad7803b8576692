#![doc = include_str!("../README.md")]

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
